//! The backend that stores objects in an S3 bucket.

mod address;
mod attempt;
mod backoff;
mod bucket;
mod client;
mod connection;
mod credential_process;
mod credential_sources;
mod credentials;
mod download;
mod errors;
mod liveness;
mod multipart;
mod pending_uploads;
mod profile;
#[cfg(any(target_os = "linux", target_os = "android"))]
mod symbols;
mod transport;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use object_store::{ObjectMeta, ObjectStoreExt};

use super::{Backend, Collection, Content, Entry, Key, Reader, find_erased_marker};
use crate::error::{Error, Result};
use crate::options::{Environment, S3Options};
use bucket::{Bucket, Queue};
use connection::KeyPrefix;
use download::DownloadSource;
use errors::convert_listing_error;
use multipart::MIN_PART_LEN;
use pending_uploads::PendingUploads;

/// Opens no connection until the first call.
pub fn create_backend(options: &S3Options, environment: &Environment) -> io::Result<Arc<dyn Backend>> {
    Ok(Arc::new(S3Backend::new(Bucket::new(options.clone(), environment.clone()))))
}

/// The same backend, over object_store's in-memory client.
#[cfg(test)]
pub fn create_in_memory_backend() -> Arc<dyn Backend> {
    let options = S3Options { prefix: Some("team a/".to_owned()), ..S3Options::default() };
    Arc::new(S3Backend::new(Bucket::with_client(options, object_store::memory::InMemory::new())))
}

struct S3Backend {
    bucket: Arc<Bucket>,
    pending_uploads: PendingUploads,
}

impl S3Backend {
    fn new(bucket: Bucket) -> Self {
        Self { bucket: Arc::new(bucket), pending_uploads: PendingUploads::default() }
    }

    async fn upload_content(&self, key: Key, content: Content) -> Result<()> {
        match content {
            Content::Bytes(data) if data.len() as u64 <= MIN_PART_LEN => self.upload_bytes(key, data).await,
            Content::Bytes(data) => {
                let len = data.len() as u64;
                let source = DownloadSource::new(stream::iter([Ok(data)]).boxed());
                self.upload_reader(key, Reader::new(source, len, key.digest)).await
            }
            Content::Staged(writer) => self.upload_reader(key, writer.create_reader()).await,
            Content::Reader(reader) => self.upload_reader(key, reader).await,
        }
    }

    async fn upload_bytes(&self, key: Key, data: Bytes) -> Result<()> {
        let path = self.bucket.get_or_connect().await.map_err(Error::write_failed)?.prefix.object_path(key);
        let request =
            self.bucket.send_queued_request(Queue::Uploads, |client| client.put(&path, data.into()));
        request.await.map(drop).map_err(Error::write_failed)
    }

    async fn upload_reader(&self, key: Key, reader: Reader) -> Result<()> {
        // `reader` is read only under the permit, so that queued uploads hold no data in memory.
        let _permit = self.bucket.acquire_buffer_permit().await.map_err(Error::write_failed)?;
        if reader.byte_count() > MIN_PART_LEN {
            return multipart::upload_in_parts(self, key, reader).await;
        }
        self.upload_bytes(key, reader.read_all().await?.into()).await
    }

    async fn stat_under_prefix(&self, prefix: &KeyPrefix, key: Key) -> Result<Option<Entry>> {
        let path = prefix.object_path(key);
        let request =
            self.bucket.send_queued_request(Queue::Metadata, async |client| match client.head(&path).await {
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                result => result.map(Some),
            });
        Ok(request.await.map_err(Error::read_failed)?.response.map(|object| to_entry(key, &object)))
    }
}

#[async_trait]
impl Backend for S3Backend {
    async fn put(&self, key: Key, content: Content) -> Result<()> {
        // An erasure may have followed the upload that was joined, before this call started.
        let is_stored = async { matches!(self.stat(key).await, Ok(Some(_))) };
        self.pending_uploads.run_or_join(key, self.upload_content(key, content), is_stored).await
    }

    async fn open(&self, key: Key) -> Result<Reader> {
        for prefix in self.bucket.get_or_connect().await.map_err(Error::read_failed)?.list_prefixes() {
            match self.bucket.start_download(&prefix.object_path(key)).await {
                Ok(download) => return Ok(Reader::new(download.source, download.len, key.digest)),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(Error::read_failed(error)),
            }
        }
        Err(match key.kind() {
            Some(kind) if find_erased_marker(self, kind, key.digest).await?.is_some() => Error::erased(),
            _ => Error::not_found(),
        })
    }

    async fn list(&self, collection: Collection) -> Result<Vec<Entry>> {
        let connection = self.bucket.get_or_connect().await.map_err(Error::read_failed)?;
        let mut entries = BTreeMap::new();
        for prefix in connection.list_prefixes() {
            let mut listing = connection.client.list(Some(&prefix.collection_path(collection)));
            while let Some(object) =
                connection.liveness.run_while_reachable(listing.next()).await.map_err(Error::read_failed)?
            {
                let object = object.map_err(|error| Error::read_failed(convert_listing_error(&error)))?;
                if let Some(key) = object.location.filename().and_then(|name| Key::parse(collection, name))
                    && prefix.object_path(key) == object.location
                {
                    entries.entry(key).or_insert(to_entry(key, &object));
                }
            }
        }
        Ok(entries.into_values().collect())
    }

    async fn stat(&self, key: Key) -> Result<Option<Entry>> {
        for prefix in self.bucket.get_or_connect().await.map_err(Error::read_failed)?.list_prefixes() {
            if let Some(entry) = self.stat_under_prefix(prefix, key).await? {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    /// Checks for the key first, because in a versioned bucket deleting a missing key adds a delete marker.
    async fn delete(&self, key: Key) -> Result<()> {
        // In reverse, so that an interruption does not expose an older entry.
        for prefix in self.bucket.get_or_connect().await.map_err(Error::read_failed)?.list_prefixes().rev() {
            if self.stat_under_prefix(prefix, key).await?.is_some() {
                let path = prefix.object_path(key);
                let request = self.bucket.send_queued_request(Queue::Metadata, |client| client.delete(&path));
                drop(request.await.map_err(Error::write_failed)?);
            }
        }
        Ok(())
    }
}

fn to_entry(key: Key, object: &ObjectMeta) -> Entry {
    Entry {
        key,
        bytes: object.size,
        modified: object.last_modified.into(),
        is_versioned: object.version.is_some(),
    }
}
