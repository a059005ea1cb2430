//! Content-addressed objects. This module knows nothing of images or conversations.
//!
//! `service` uses only [`Store`]. `maintenance` also addresses the disk and each bucket on their own.

mod backend;
mod checksum;
#[cfg(test)]
mod conformance;
mod derivations;
mod layout;
mod links;
mod local;
mod markers;
mod reader;
mod records;
mod rollback;
#[cfg_attr(feature = "s3", path = "s3/mod.rs")]
#[cfg_attr(not(feature = "s3"), path = "s3/disabled.rs")]
mod s3;
mod write_through;

pub use backend::{ANY_LENGTH, Backend, Content, Entry, LengthRange};
pub use checksum::Checksum;
pub use derivations::{find_sources, register_derivative};
pub use layout::{Collection, Key, Kind, Layout};
pub use links::{is_empty_directory, is_system_file_name};
pub use local::{Local, SourceEntry, StagedWriter, Stats, Tally};
pub use markers::{ErasureRecord, Marker, find_erased_marker};
pub use reader::Reader;
pub use s3::create_backend as create_bucket_backend;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::{join, try_join};

use crate::error::{Code, Error, Result};
use crate::options::{Environment, Options};
use crate::reference::{Digest, FileRef};
use records::{HomeRecorder, Record};
use rollback::SaveLocks;

/// A directory of objects and, optionally, the bucket that holds their durable copies.
pub struct Store {
    local: Local,
    bucket: Option<Arc<dyn Backend>>,
    home_recorder: HomeRecorder,
    bucket_record: Option<Record>,
    save_locks: SaveLocks,
}

impl Store {
    /// Opens the store under `home` for the harness in `harness_home`. Does no I/O.
    pub fn new(
        home: PathBuf,
        harness_home: PathBuf,
        options: &Options,
        environment: &Environment,
    ) -> io::Result<Self> {
        let local = Local::with_cache_limits(home, options.max_cache_bytes, options.max_source_bytes);
        let bucket_json = options.s3.as_ref().map(serde_json::to_vec).transpose()?;
        Ok(Self {
            bucket_record: bucket_json.map(|json| Record::new(local.clone(), Collection::Buckets, json)),
            local,
            bucket: options.s3.as_ref().map(|s3| s3::create_backend(s3, environment)).transpose()?,
            home_recorder: HomeRecorder::new(harness_home),
            save_locks: SaveLocks::new(),
        })
    }

    /// The store's directories.
    pub fn layout(&self) -> &Layout {
        self.local.layout()
    }

    /// The home that has the logs and the profiles. It differs from `layout().home` if `dshHome` moves the
    /// store.
    pub fn harness_home(&self) -> &Path {
        &self.home_recorder.harness_home
    }

    /// Whether objects that are missing locally can be fetched.
    pub fn has_bucket(&self) -> bool {
        self.bucket.is_some()
    }

    /// The disk alone, for `maintenance`.
    pub(crate) fn local_backend(&self) -> &Local {
        &self.local
    }

    /// The bucket alone, for `maintenance`.
    pub(crate) fn bucket_backend(&self) -> Option<&Arc<dyn Backend>> {
        self.bucket.as_ref()
    }

    /// Records the harness home in a store that exists already. A save also does so, creating the store.
    pub async fn record_harness_home(&self) -> Result<()> {
        let layout = self.layout();
        if tokio::task::block_in_place(|| layout.root.is_dir() && layout.find_unmounted_path().is_none()) {
            self.home_recorder.record_home(&self.local).await?;
        }
        Ok(())
    }

    /// Records the bucket in the directory, so that `erase` knows of it.
    pub(crate) async fn record_bucket(&self) -> Result<()> {
        match &self.bucket_record {
            Some(record) => record.ensure_written().await,
            None => Ok(()),
        }
    }

    /// Starts an object that arrives in chunks.
    pub async fn create_staged_writer(&self) -> Result<StagedWriter> {
        self.local.create_staged_writer().await
    }

    /// Stores an object durably and clears its markers. `sources` are the objects that it was derived from.
    pub async fn save(&self, kind: Kind, digest: Digest, content: Content, sources: &[Digest]) -> Result<()> {
        // Records come first: `gc` and `erase` must know of them whenever the object exists.
        self.home_recorder.record_home(&self.local).await?;

        for &source in sources.iter().filter(|&&source| source != digest) {
            self.put(Key::derivation(digest, source), Content::Bytes(Bytes::new())).await?;
        }

        let shared_guard = self.save_locks.get_lock(digest).read().await;
        let unavailable_key = Key::new(Collection::Unavailable(kind), digest);
        let marker_keys = Key::list_erased_markers(kind, digest).chain([unavailable_key]);
        let find_bucket_marker = async {
            let bucket = self.bucket.as_deref()?;
            Some((bucket, find_erased_marker(bucket, kind, digest).await.ok()??))
        };
        let put = self.put(Key::object(kind, digest), content);
        // A failed upload does not wait for the bucket's lookup, which may be retried for longer.
        let put_and_lookup = try_join(async { Ok(find_bucket_marker.await) }, put);
        let (local_markers, put_result) =
            join(self.local.stat_all(marker_keys.collect()), put_and_lookup).await;
        // Also after an error, since `erase` deletes the staging file of a pending upload.
        if self.has_bucket()
            && let Ok(earlier_markers) = &local_markers
            && self.has_new_erased_marker(kind, digest, earlier_markers).await
        {
            drop(shared_guard);
            let outcome = match self.roll_back_upload(kind, digest).await {
                Ok(()) => "",
                Err(_) => ", and its upload could not be deleted; erase it again",
            };
            return Err(Error::write_failed(io::Error::other(format!(
                "{digest} was erased during the save{outcome}"
            ))));
        }
        let (bucket_marker, ()) = put_result?;
        // After the upload, so that a misspelt bucket leaves no record that would block `erase`.
        self.record_bucket().await?;

        // Best effort: an object that exists is read despite its marker, and `doctor` reports the pair.
        for marker in local_markers.unwrap_or_default() {
            let _ = markers::clear_marker(&self.local, marker, kind).await;
        }
        if let Some((bucket, marker)) = bucket_marker {
            let _ = markers::clear_marker(bucket, marker, kind).await;
        }
        Ok(())
    }

    /// Makes a stored file's bytes appear, durably, under its name.
    pub async fn add_alias(&self, file: &FileRef) -> Result<()> {
        self.local.add_alias(file).await
    }

    /// Opens a file by its name. A missing alias is recreated, and with a bucket so is a damaged one.
    pub async fn open_file(&self, file: &FileRef) -> Result<Reader> {
        let open_alias = async || self.local.open_alias(file).await?.check_length(&file.length_range());
        match open_alias().await {
            Err(error) if error.code != Code::NotFound && self.bucket.is_none() => return Err(error),
            Ok(reader) if self.bucket.is_none() => return Ok(reader),
            // Verified first, because damage that shows at the end of a stream cannot be repaired.
            Ok(reader) => {
                if reader.verify().await.is_ok() {
                    return open_alias().await;
                }
            }
            Err(_) => {}
        }
        let key = Key::file(file.digest);
        self.verify(key, file.length_range()).await?;
        // The object can be read without its alias, as in a read-only home.
        let _ = self.local.add_alias(file).await;
        self.local.open(key).await
    }

    /// Verifies the image or file with this digest, and opens it.
    pub async fn open_object(&self, digest: Digest) -> Result<Reader> {
        let mut keys = [Key::image(digest), Key::file(digest)];
        // A local copy of either kind is preferred to a request to the bucket.
        if self.local.stat(keys[0]).await?.is_none() && self.local.stat(keys[1]).await?.is_some() {
            keys.reverse();
        }
        let mut failure = Error::not_found();
        for key in keys {
            match self.verify(key, ANY_LENGTH).await {
                Ok(_) => return self.local.open(key).await,
                Err(error) if error.code == Code::ReadFailed => return Err(error),
                Err(error) if error.code != Code::NotFound => failure = error,
                Err(_) => {}
            }
        }
        Err(failure)
    }

    /// Returns the local marker of an object, or of the one reference to it that has `reference_fingerprint`.
    pub async fn find_marker(
        &self,
        kind: Kind,
        digest: Digest,
        reference_fingerprint: Option<Digest>,
    ) -> Result<Option<Marker>> {
        if find_erased_marker(&self.local, kind, digest).await?.is_some() {
            return Ok(Some(Marker::Erased));
        }
        let mut keys = vec![Key::new(Collection::Unavailable(kind), digest)];
        keys.extend(reference_fingerprint.map(|digest| Key::new(Collection::MismatchedReferences, digest)));
        Ok((!self.local.stat_all(keys).await?.is_empty()).then_some(Marker::Unavailable))
    }

    /// Returns the digest of `data` if the disk has a file with those bytes.
    pub async fn find_local_file(&self, data: &[u8]) -> Result<Option<Digest>> {
        let directory = self.layout().collection_directory(Collection::Objects(Kind::File));
        let Some(digest) = tokio::task::block_in_place(|| directory.is_dir().then(|| Digest::of(data)))
        else {
            return Ok(None);
        };
        Ok(self.local.stat(Key::file(digest)).await?.map(|_| digest))
    }

    /// Returns the source of `image`, if an intact one is kept.
    pub async fn read_source(&self, image: Digest) -> Option<Vec<u8>> {
        self.local.read_source(image).await
    }

    /// Keeps the source of `image`, which has just been saved. Best effort.
    pub async fn write_source(&self, image: Digest, entry: &SourceEntry) {
        self.local.write_source(image, entry).await;
    }

    /// Returns the cache entry for `variant`, if it is intact and has at most `max_bytes`.
    pub async fn read_cache_entry(&self, variant: Digest, max_bytes: u64) -> Option<Vec<u8>> {
        self.local.read_cache_entry(variant, max_bytes).await
    }

    /// Caches `data`, which was produced from the image `source`. Best effort.
    pub async fn write_cache_entry(&self, source: Digest, variant: Digest, data: &[u8]) {
        self.local.write_cache_entry(source, variant, data).await;
    }
}
