//! Multipart uploads. One that does not complete is aborted, which deletes its parts.

use std::io::{self, ErrorKind};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{Either, select};
use object_store::{MultipartUpload, PutMultipartOptions};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::S3Backend;
use super::attempt::STALL_TIMEOUT;
use super::bucket::{Bucket, Queue};
use crate::error::{Error, Result};
use crate::store::{Backend, Key, Reader};

pub const MIN_PART_LEN: u64 = 8 << 20;
const MAX_PART_COUNT: u64 = 10_000;
const MAX_CONCURRENT_PARTS: usize = 2;
/// The delay before each attempt to abort an upload, since the server may be temporarily unreachable.
const ABORT_DELAYS_SECONDS: [u64; 8] = [0, 1, 2, 4, 8, 30, 120, 600];
const ABORT_WAIT_TIMEOUT: Duration = Duration::from_secs(2);

/// Uploads all of `reader`. If its bytes fail verification, no object is created.
pub async fn upload_in_parts(backend: &S3Backend, key: Key, mut reader: Reader) -> Result<()> {
    let len = reader.byte_count();
    let part_len = len.div_ceil(MAX_PART_COUNT).max(MIN_PART_LEN);
    let mut session = UploadSession::start_upload(&backend.bucket, key).await?;
    let upload = async {
        let mut part = Vec::new();
        while reader.read_chunk(part_len, &mut part).await? {
            part = session.send_part(part).await?;
        }
        while session.wait_for_next_part().await?.is_some() {}
        complete_or_verify(backend, key, len, session.complete_upload()).await
    };
    let result = upload.await;
    session.close().await;
    result
}

/// The response to `completion` can be lost after the upload succeeded, and a retry then gets `NoSuchUpload`.
/// The object is therefore downloaded and hashed, which also distinguishes it from an older, corrupt copy.
async fn complete_or_verify(
    backend: &S3Backend,
    key: Key,
    len: u64,
    completion: impl Future<Output = Result<()>>,
) -> Result<()> {
    let is_stored = async || !backend.bucket.has_timed_out() && backend.verify(key, len..=len).await.is_ok();
    let until_stored = async {
        sleep(STALL_TIMEOUT).await;
        while !is_stored().await {
            sleep(STALL_TIMEOUT).await;
        }
    };
    let result = match select(pin!(completion), pin!(until_stored)).await {
        Either::Left((result, _)) => result,
        Either::Right(_) => Ok(()),
    };
    if result.is_err() && is_stored().await { Ok(()) } else { result }
}

struct UploadSession {
    bucket: Arc<Bucket>,
    /// `None` once the upload is completed or being aborted.
    upload: Option<Box<dyn MultipartUpload>>,
    /// Each task returns its buffer after sending it.
    part_tasks: JoinSet<io::Result<Bytes>>,
}

impl UploadSession {
    async fn start_upload(bucket: &Arc<Bucket>, key: Key) -> Result<Self> {
        let bucket = bucket.clone();
        let cancel_token = CancellationToken::new();
        let _cancel_on_drop = cancel_token.clone().drop_guard();
        let mut options = PutMultipartOptions::default();
        options.extensions.insert(cancel_token);
        // A separate task, so that the upload is still aborted if the caller is cancelled during this request.
        let task = tokio::spawn(async move {
            let path = bucket.get_or_connect().await?.prefix.object_path(key);
            let upload = Some(bucket.send_request(|client| client.put_multipart_opts(&path, options)).await?);
            Ok(Self { bucket, upload, part_tasks: JoinSet::new() })
        });
        task.await.unwrap_or_else(|error| Err(error.into())).map_err(Error::write_failed)
    }

    /// Waits until fewer than [`MAX_CONCURRENT_PARTS`] are in flight, and returns a buffer for the next part.
    ///
    /// Buffers are reused because the allocator retains a freed one for each thread that allocated one.
    async fn send_part(&mut self, part: Vec<u8>) -> Result<Vec<u8>> {
        let free_buffer = if self.part_tasks.len() < MAX_CONCURRENT_PARTS {
            None
        } else {
            self.wait_for_next_part().await?
        };
        let part = Bytes::from(part);
        let bucket = self.bucket.clone();
        let request = self.upload_mut()?.put_part(part.clone().into());
        self.part_tasks.spawn(async move {
            bucket.send_queued_request(Queue::Uploads, |_| request).await.map(|_| part)
        });
        Ok(free_buffer.map(Vec::from).unwrap_or_default())
    }

    async fn complete_upload(&mut self) -> Result<()> {
        let bucket = self.bucket.clone();
        let upload = self.upload_mut()?;
        bucket.send_request(|_| upload.complete()).await.map_err(Error::write_failed)?;
        self.upload = None;
        Ok(())
    }

    /// As `drop`, but waits up to [`ABORT_WAIT_TIMEOUT`] for the abort, since the process may be about to exit.
    async fn close(mut self) {
        if let Some(abort_task) = self.spawn_abort() {
            let _ = timeout(ABORT_WAIT_TIMEOUT, abort_task).await;
        }
    }

    fn upload_mut(&mut self) -> Result<&mut Box<dyn MultipartUpload>> {
        self.upload.as_mut().ok_or_else(Error::cancelled)
    }

    async fn wait_for_next_part(&mut self) -> Result<Option<Bytes>> {
        let result =
            self.part_tasks.join_next().await.map(|result| result.unwrap_or_else(|error| Err(error.into())));
        result.transpose().map_err(Error::write_failed)
    }

    fn spawn_abort(&mut self) -> Option<JoinHandle<()>> {
        let mut upload = self.upload.take()?;
        let bucket = self.bucket.clone();
        let mut part_tasks = std::mem::take(&mut self.part_tasks);
        Some(tokio::spawn(async move {
            part_tasks.shutdown().await;
            for seconds in ABORT_DELAYS_SECONDS {
                sleep(Duration::from_secs(seconds)).await;
                let result = bucket.send_request(|_| upload.abort()).await;
                if !result.is_err_and(|error| error.kind() != ErrorKind::NotFound) {
                    break;
                }
            }
        }))
    }
}

impl Drop for UploadSession {
    fn drop(&mut self) {
        self.spawn_abort();
    }
}
