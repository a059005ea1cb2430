//! The request image cache. Entries are not synced, so each ends in a checksum of its variant and its bytes.
//!
//! The cache directory may be a symlink to a directory that holds other files. So it is never walked: only
//! `request-images/hh/` and `tmp/` are listed, and only names that either backend generates are deleted.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::disk::{Disk, delete_files, get_parent};
use super::inventory::{FileInfo, list_recursive};
use super::staging::is_uuid;
use super::{Local, directories, ignore_not_found, platform};
use crate::error::{Result, collect_first_error};
use crate::lock_mutex;
use crate::reference::Digest;
use crate::store::layout::REQUEST_IMAGE_DIRECTORY;
use crate::store::{Checksum, Kind};
use imaging::memory;

const CHECKSUM_BYTES: usize = 16;
/// Eviction frees `max_bytes / EVICTION_DIVISOR`. The cache is measured again after as many bytes have been
/// written, because other processes write to it too.
const EVICTION_DIVISOR: u64 = 10;

type FileLister = fn(&Disk) -> io::Result<Vec<FileInfo>>;

/// Keeps a cache within its limit without listing it on every write.
pub struct CacheQuota {
    max_bytes: u64,
    list_files: FileLister,
    bytes_until_measurement: Mutex<u64>,
}

impl CacheQuota {
    pub fn new(max_bytes: u64, list_files: FileLister) -> Self {
        Self { max_bytes, list_files, bytes_until_measurement: Mutex::new(0) }
    }

    /// Counts a new entry, and evicts the least recently used ones if the cache exceeds `max_bytes`.
    fn record_write(&self, disk: &Disk, written_bytes: u64) -> io::Result<()> {
        let mut bytes_until_measurement = lock_mutex(&self.bytes_until_measurement);
        if let Some(remaining) = bytes_until_measurement.checked_sub(written_bytes) {
            *bytes_until_measurement = remaining;
            return Ok(());
        }
        let mut files = (self.list_files)(disk)?;
        let mut total_bytes: u64 = files.iter().map(|file| file.metadata.len()).sum();
        let headroom = self.max_bytes / EVICTION_DIVISOR;
        if total_bytes > self.max_bytes {
            files.sort_unstable_by_key(|file| file.metadata.modified().ok());
            // The newest entry fits the limit, though perhaps not the headroom.
            files.pop();
            for FileInfo { path, metadata } in files {
                if total_bytes > self.max_bytes - headroom
                    && ignore_not_found(platform::try_remove(&path)).is_ok()
                {
                    total_bytes -= metadata.len();
                }
            }
        }
        *bytes_until_measurement = self.max_bytes.saturating_sub(total_bytes).min(headroom);
        Ok(())
    }
}

impl Local {
    pub(in crate::store) async fn read_cache_entry(
        &self,
        variant: Digest,
        max_bytes: u64,
    ) -> Option<Vec<u8>> {
        self.run_read(|disk| {
            let path = disk.layout.request_image_path(variant);
            let file = platform::open(&path).ok()?;
            let len = file.metadata().ok().filter(|metadata| metadata.is_file())?.len();
            let data_len = len.checked_sub(CHECKSUM_BYTES as u64).filter(|&len| len <= max_bytes)? as usize;
            let mut data = memory::try_with_capacity(len as usize).ok()?;
            file.take(len).read_to_end(&mut data).ok()?;
            let (content, checksum) = data.split_at_checked(data_len)?;
            if checksum != compute_checksum(variant, content) {
                return None;
            }
            data.truncate(data_len);
            let _ = platform::touch(&path);
            Some(data)
        })
        .await
    }

    pub(in crate::store) async fn write_cache_entry(&self, source: Digest, variant: Digest, data: &[u8]) {
        let checksum = compute_checksum(variant, data);
        let target = self.layout().request_image_path(variant);
        self.write_cache_file(source, &target, &[data, &checksum], &self.0.cache_quota).await;
    }

    /// Writes the concatenation of `parts`, which belongs to the image `source`, to `target`. Best effort.
    pub(super) async fn write_cache_file(
        &self,
        source: Digest,
        target: &Path,
        parts: &[&[u8]],
        quota: &CacheQuota,
    ) {
        let len = parts.iter().map(|part| part.len() as u64).sum();
        if len > quota.max_bytes {
            return;
        }
        let write = self.run_write(|disk| {
            let staged = disk.cache_staging.create_file()?;
            parts.iter().try_for_each(|part| staged.file().write_all(part))?;
            directories::ensure_directory(get_parent(target), &disk.layout.home)?;
            staged.move_to(target)?;
            // An erasure writes its marker before it clears the cache, so either it or this call removes the
            // entry.
            if disk.is_erased(Kind::Image, source).unwrap_or(true) {
                return platform::remove(target);
            }
            // The mtime that the kernel gives a write is too coarse to order it against a read.
            let _ = platform::touch(target);
            quota.record_write(disk, len)
        });
        let _ = write.await;
    }

    /// Durably removes every cached request image, since an entry's name does not identify its source.
    pub async fn clear_cache(&self) -> Result<()> {
        self.run_write(|disk| {
            // The directories stay, since other processes may be writing to them.
            let mut results = Vec::new();
            if disk.cache_staging.path().is_dir() {
                let files = disk.cache_staging.list_files()?;
                results.push(delete_files(disk.cache_staging.path(), files.iter().map(|file| &file.path)));
            }
            for shard in disk.list_cache_shards()? {
                let files = shard.list_entries();
                results.push(
                    files.and_then(|files| delete_files(&shard.path, files.iter().map(|file| &file.path))),
                );
            }
            collect_first_error(results)
        })
        .await
    }
}

/// A directory `request-images/hh`.
struct CacheShard {
    path: PathBuf,
    hex_prefix: String,
}

impl CacheShard {
    fn list_entries(&self) -> io::Result<Vec<FileInfo>> {
        let is_entry_name = |name: &str| name.starts_with(&self.hex_prefix) && is_cache_entry_name(name);
        let mut files = list_recursive(&self.path, 1)?;
        files.retain(|file| file.metadata.is_file() && file.name().is_some_and(is_entry_name));
        Ok(files)
    }
}

impl Disk {
    /// Lists the cached request images of every release of either backend.
    pub fn list_cache_files(&self) -> io::Result<Vec<FileInfo>> {
        let mut files = Vec::new();
        for shard in self.list_cache_shards()? {
            files.extend(shard.list_entries()?);
        }
        Ok(files)
    }

    fn list_cache_shards(&self) -> io::Result<Vec<CacheShard>> {
        let is_hex_prefix =
            |name: &&str| name.len() == 2 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        let mut shards = Vec::new();
        for root in [&self.layout.root, &self.layout.cache_root] {
            for file in list_recursive(&root.join(REQUEST_IMAGE_DIRECTORY), 1)? {
                if let Some(name) = file.name().filter(is_hex_prefix).filter(|_| file.metadata.is_dir()) {
                    shards.push(CacheShard { hex_prefix: name.to_owned(), path: file.path });
                }
            }
        }
        Ok(shards)
    }
}

/// Accepts `<digest>`, and `<digest>.<uuid>.tmp`, which the built-in backend writes before its rename.
fn is_cache_entry_name(name: &str) -> bool {
    match name.split_once('.') {
        None => Digest::from_hex(name).is_some(),
        Some((hex, suffix)) => {
            Digest::from_hex(hex).is_some() && suffix.strip_suffix(".tmp").is_some_and(is_uuid)
        }
    }
}

/// It only has to detect a torn write or a misplaced entry. Whoever can forge an entry can also checksum it.
fn compute_checksum(variant: Digest, data: &[u8]) -> [u8; CHECKSUM_BYTES] {
    (Checksum::of(&variant.0).0 ^ Checksum::of(data).0).to_le_bytes()
}
