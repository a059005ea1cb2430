//! Reads and writes of a [`Store`]. With a bucket, the local directory is a write-through cache of it.

use bytes::Bytes;
use tokio_util::task::AbortOnDropHandle;

use super::{Backend, Collection, Content, Key, LengthRange, Store, find_erased_marker};
use crate::error::{Code, Error, Result};

impl Store {
    /// Returns an object's verified bytes, fetching them if the local copy is missing or damaged.
    pub async fn read(&self, key: Key, length_range: LengthRange) -> Result<Vec<u8>> {
        let local_result = self.local.read(key, length_range.clone()).await;
        let Some(bucket) = &self.bucket else { return local_result };
        let fetch = async {
            let data = Bytes::from(bucket.read(key, length_range).await?);
            // A home that cannot be written must not fail the read.
            let _ = self.local.put_copy(key, Content::Bytes(data.clone())).await;
            Ok(data.into())
        };
        self.fetch_on_error(key, local_result, fetch).await
    }

    /// Ensures that the local copy of an object is intact, fetching it if not, and returns its length.
    pub async fn verify(&self, key: Key, length_range: LengthRange) -> Result<u64> {
        let local_result = self.local.verify(key, length_range.clone()).await;
        let Some(bucket) = &self.bucket else { return local_result };
        let fetch = async {
            let reader = bucket.open(key).await?.check_length(&length_range)?;
            let byte_count = reader.byte_count();
            self.local.put_copy(key, Content::Reader(reader)).await.map_err(Error::into_read_error)?;
            Ok(byte_count)
        };
        self.fetch_on_error(key, local_result, fetch).await
    }

    /// Always uploads, since only a download could show that the bucket's copy is intact.
    pub(super) async fn put(&self, key: Key, content: Content) -> Result<()> {
        let Some(bucket) = self.bucket.clone() else { return self.local.put(key, content).await };
        match content {
            Content::Bytes(data) => {
                let copy = Content::Bytes(data.clone());
                let upload = AbortOnDropHandle::new(tokio::spawn(async move { bucket.put(key, copy).await }));
                self.local.put(key, Content::Bytes(data)).await?;
                upload.await.map_err(|error| Error::write_failed(error.into()))?
            }
            // The upload comes first, so that a stream that is aborted during it leaves no object.
            Content::Staged(writer) => {
                bucket.put(key, Content::Reader(writer.create_reader())).await?;
                self.local.put(key, Content::Staged(writer)).await
            }
            Content::Reader(_) => {
                self.local.put(key, content).await?;
                bucket.put(key, Content::Reader(self.local.open(key).await?)).await
            }
        }
    }

    /// An object that is erased locally is never fetched. If the bucket has no copy, the local error stands.
    async fn fetch_on_error<T>(
        &self,
        key: Key,
        local_result: Result<T>,
        fetch: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let local_error = match local_result {
            Err(error) if error.code != Code::Erased => error,
            result => return result,
        };
        // `Code::NotFound` already implies that there is no marker.
        if let Some(kind) = key.kind().filter(|_| local_error.code != Code::NotFound)
            && matches!(find_erased_marker(&self.local, kind, key.digest).await, Ok(Some(_)))
        {
            return Err(local_error);
        }
        let fetch_error = match fetch.await {
            Err(error) => error,
            result => return result,
        };
        let is_absent = match (fetch_error.code, key.kind()) {
            (Code::NotFound, _) => true,
            // `doctor --repair` leaves a damaged copy in the bucket, where it cannot quarantine it.
            (Code::Corrupt, Some(kind)) => {
                matches!(
                    self.local.stat(key.with_collection(Collection::Unavailable(kind))).await,
                    Ok(Some(_))
                )
            }
            _ => false,
        };
        Err(if is_absent { local_error } else { fetch_error })
    }
}
