//! The backend on the local disk. This file limits concurrency; the other files do the blocking I/O.

mod aliases;
mod cache;
mod directories;
mod disk;
mod inventory;
mod lock;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;
mod source;
mod source_cache;
mod staged_writer;
mod staging;

pub use inventory::{Stats, Tally};
pub use source_cache::SourceEntry;
pub use staged_writer::StagedWriter;

use std::io::{self, ErrorKind, Read};
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Semaphore;
use tokio::task::{block_in_place, yield_now};

use super::{Backend, Collection, Content, Entry, ErasureRecord, Key, Layout, LengthRange, Reader};
use crate::error::{Error, Result};
use crate::reference::Digest;
use disk::Disk;
use imaging::memory;
use source::FileLocation;

/// Reads are CPU-bound by hashing, so a higher limit would only take cores from the host.
const MAX_CONCURRENT_READS: usize = 4;
/// Writes mostly wait for the disk, which serves concurrent syncs with one flush.
const MAX_CONCURRENT_WRITES: usize = 16;
/// A listing can take seconds, so listings have their own queue.
const MAX_CONCURRENT_LISTINGS: usize = 2;
const COPY_CHUNK_BYTES: u64 = 1 << 20;
const MAX_MARKER_BYTES: u64 = 1 << 20;

/// The objects under one home. No file is held open while its call waits for a permit.
#[derive(Clone)]
pub struct Local(Arc<LocalState>);

struct LocalState {
    disk: Disk,
    cache_quota: cache::CacheQuota,
    source_quota: cache::CacheQuota,
    read_permits: Semaphore,
    write_permits: Semaphore,
    listing_permits: Semaphore,
}

impl Local {
    /// Does no I/O. The backend adds nothing to its caches.
    pub fn new(home: PathBuf) -> Self {
        Self::with_cache_limits(home, 0, 0)
    }

    /// Does no I/O.
    pub fn with_cache_limits(home: PathBuf, max_cache_bytes: u64, max_source_bytes: u64) -> Self {
        Self(Arc::new(LocalState {
            disk: Disk::new(Layout::new(home)),
            cache_quota: cache::CacheQuota::new(max_cache_bytes, Disk::list_cache_files),
            source_quota: cache::CacheQuota::new(max_source_bytes, Disk::list_source_files),
            read_permits: Semaphore::new(MAX_CONCURRENT_READS),
            write_permits: Semaphore::new(MAX_CONCURRENT_WRITES),
            listing_permits: Semaphore::new(MAX_CONCURRENT_LISTINGS),
        }))
    }

    /// The store's directories.
    pub fn layout(&self) -> &Layout {
        &self.0.disk.layout
    }

    /// Counts the files of each category, and their bytes.
    pub async fn collect_stats(&self) -> Result<Stats> {
        self.run_listing(Disk::collect_stats).await
    }

    /// Returns the entries of `keys` that exist. Uses a write permit, so that saves never queue behind reads.
    pub async fn stat_all(&self, keys: Vec<Key>) -> Result<Vec<Entry>> {
        let stat_keys = |disk: &Disk| keys.into_iter().filter_map(|key| disk.stat(key).transpose()).collect();
        self.run_write(stat_keys).await.map_err(Error::into_read_error)
    }

    /// Returns up to `max_bytes` of an entry without hashing them, and without restoring it from the trash.
    pub async fn read_unverified(&self, key: Key, max_bytes: u64) -> Result<Vec<u8>> {
        let read = self.run_read(|disk| {
            let file = platform::open(&disk.layout.entry_path(key))?;
            let len = file.metadata()?.len().min(max_bytes);
            let mut data = memory::try_with_capacity(len as usize)?;
            file.take(len).read_to_end(&mut data).map(|_| data)
        });
        ignore_not_found(read.await).map_err(Error::read_failed)?.ok_or_else(Error::not_found)
    }

    /// Reads an erased marker. An empty or malformed one gives a record that names no bucket.
    pub async fn read_erasure_record(&self, key: Key) -> Result<ErasureRecord> {
        Ok(serde_json::from_slice(&self.read_unverified(key, MAX_MARKER_BYTES).await?).unwrap_or_default())
    }

    /// Stores an object from another copy of it. Unlike a save, this yields to a concurrent erasure.
    pub async fn put_copy(&self, key: Key, content: Content) -> Result<()> {
        self.put(key, content).await?;
        let Some(kind) = key.kind() else { return Ok(()) };
        self.run_write(|disk| {
            // An erasure writes its marker before it deletes, so either it or this call removes the copy.
            let is_erased = disk.is_erased(kind, key.digest)?;
            let obsolete_key =
                if is_erased { key } else { key.with_collection(Collection::Unavailable(kind)) };
            match disk.stat(obsolete_key)? {
                Some(_) => disk::delete_file(&disk.layout.entry_path(obsolete_key)),
                None => Ok(()),
            }
        })
        .await
    }

    /// Sets an entry's modification time to now.
    pub async fn touch(&self, key: Key) -> Result<()> {
        self.run_update(|disk| platform::touch(&disk.layout.entry_path(key))).await
    }

    /// Moves an entry to `collection`, replacing any entry that is there.
    pub async fn move_to(&self, key: Key, collection: Collection) -> Result<()> {
        self.run_update(|disk| disk.move_to(key, collection)).await
    }

    /// Whether a staging file has the content of the object `digest`.
    pub async fn has_staged_copy(&self, digest: Digest) -> Result<bool> {
        Ok(!self.run_listing(|disk| disk.find_staged_copies(digest)).await?.is_empty())
    }

    /// Removes the staging files that have the content of `digest`, and stale ones, which may have part of
    /// it.
    pub async fn remove_staged_copies(&self, digest: Digest) -> Result<()> {
        self.run_write(|disk| {
            disk.staging.remove_stale_files()?;
            disk::delete_files(disk.staging.path(), disk.find_staged_copies(digest)?)
        })
        .await
    }

    /// The sync can take seconds, so the call can be cancelled between it and the rename.
    async fn put_staged(&self, key: Key, writer: StagedWriter) -> io::Result<()> {
        let _permit = self.0.write_permits.acquire().await;
        let disk = &self.0.disk;
        let synced = block_in_place(|| match disk.reuse_existing(key, writer.byte_count())? {
            true => Ok(None),
            false => writer.into_staged()?.sync().map(Some),
        });
        let Some(synced) = synced? else { return Ok(()) };
        yield_now().await;
        block_in_place(|| disk.publish_object(synced, key))
    }

    async fn run_read<T>(&self, operation: impl FnOnce(&Disk) -> T) -> T {
        let _permit = self.0.read_permits.acquire().await;
        block_in_place(|| operation(&self.0.disk))
    }

    async fn run_write<T>(&self, operation: impl FnOnce(&Disk) -> io::Result<T>) -> Result<T> {
        let _permit = self.0.write_permits.acquire().await;
        block_in_place(|| operation(&self.0.disk)).map_err(Error::write_failed)
    }

    async fn run_listing<T>(&self, operation: impl FnOnce(&Disk) -> io::Result<T>) -> Result<T> {
        let _permit = self.0.listing_permits.acquire().await;
        block_in_place(|| operation(&self.0.disk)).map_err(Error::read_failed)
    }

    /// As `run_write`, but a missing entry fails with `Code::NotFound`.
    async fn run_update(&self, operation: impl FnOnce(&Disk) -> io::Result<()>) -> Result<()> {
        self.run_write(|disk| ignore_not_found(operation(disk))).await?.ok_or_else(Error::not_found)
    }
}

#[async_trait]
impl Backend for Local {
    async fn put(&self, key: Key, content: Content) -> Result<()> {
        let writer = match content {
            Content::Bytes(data) => return self.run_write(|disk| disk.put(key, &data)).await,
            Content::Staged(writer) => writer,
            Content::Reader(mut reader) => {
                let mut writer = self.create_staged_writer().await?;
                let mut chunk = Vec::new();
                while reader.read_chunk(COPY_CHUNK_BYTES, &mut chunk).await? {
                    writer = writer.append(&chunk).await?;
                }
                writer
            }
        };
        self.put_staged(key, writer).await.map_err(Error::write_failed)
    }

    async fn open(&self, key: Key) -> Result<Reader> {
        self.open_reader(FileLocation::Entry(key), key.digest).await
    }

    async fn list(&self, collection: Collection) -> Result<Vec<Entry>> {
        self.run_listing(|disk| disk.list_entries(collection)).await
    }

    async fn stat(&self, key: Key) -> Result<Option<Entry>> {
        Ok(self.stat_all(vec![key]).await?.pop())
    }

    async fn delete(&self, key: Key) -> Result<()> {
        self.run_write(|disk| disk::delete_file(&disk.layout.entry_path(key))).await
    }

    async fn read(&self, key: Key, length_range: LengthRange) -> Result<Vec<u8>> {
        let mut data = Vec::new();
        self.read_and_verify(key, &length_range, Some(&mut data)).await.map(|_| data)
    }

    async fn verify(&self, key: Key, length_range: LengthRange) -> Result<u64> {
        self.read_and_verify(key, &length_range, None).await
    }
}

/// Maps `ErrorKind::NotFound` to `None`.
fn ignore_not_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
