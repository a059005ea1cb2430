//! Sends one attempt of a request, and ends it if it makes no progress.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{Either, select};
use futures_util::stream;
use http::Method;
use http_body_util::{BodyExt, StreamBody};
use object_store::client::{HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpResponseBody};
use reqwest::Body;
use tokio::time::{sleep, timeout};

use super::errors::create_stall_error;
use super::liveness::{LivenessMonitor, POLL_INTERVAL};

/// The maximum time between two chunks of a download, which then resumes on another connection.
pub const STALL_TIMEOUT: Duration = Duration::from_secs(9);
/// The granularity of an upload's progress.
const UPLOAD_CHUNK_LEN: usize = 64 << 10;
/// Socket buffers and proxies take megabytes at once, and forward them with no visible progress. They are
/// assumed to forward at least this much, for all uploads together.
const MIN_UPLOAD_BYTES_PER_SECOND: u64 = 256 << 10;

pub enum Response {
    /// An object's content, which is still to be received.
    Download(HttpResponse),
    Buffered(http::Response<Bytes>),
}

pub struct AttemptSender {
    http_client: reqwest::Client,
    liveness: Arc<LivenessMonitor>,
    /// The total length of the request bodies of all attempts in progress.
    pending_byte_count: AtomicU64,
}

impl AttemptSender {
    pub fn new(http_client: reqwest::Client, liveness: Arc<LivenessMonitor>) -> Self {
        Self { http_client, liveness, pending_byte_count: AtomicU64::new(0) }
    }

    /// Returns `None` if the attempt made no progress for `idle_timeout`, plus the time that buffered uploads
    /// need. The body of `request` must be contiguous.
    pub async fn send_attempt(
        &self,
        request: HttpRequest,
        idle_timeout: Duration,
    ) -> Result<Option<Response>, HttpError> {
        let data = request.body().as_bytes().cloned().unwrap_or_default();
        let _pending_bytes = PendingBytes::new(&self.pending_byte_count, data.len() as u64);
        let has_progressed = Arc::new(AtomicBool::new(false));
        let is_upload = request.method() == Method::PUT && !data.is_empty();
        let body = if is_upload { create_upload_body(data, has_progressed.clone()) } else { data.into() };
        let exchange = self.receive_response(request.map(|_| body), &has_progressed);
        let until_hung = self.wait_until_hung(&has_progressed, idle_timeout, is_upload);
        match select(pin!(exchange), pin!(until_hung)).await {
            Either::Left((result, _)) => result.map(Some).map_err(convert_transport_error),
            Either::Right(_) => Ok(None),
        }
    }

    async fn receive_response(
        &self,
        request: http::Request<Body>,
        has_progressed: &AtomicBool,
    ) -> reqwest::Result<Response> {
        // A listing has a query.
        let is_download = request.method() == Method::GET && request.uri().query().is_none();
        let response = http::Response::from(self.http_client.execute(request.try_into()?).await?);
        self.liveness.record_contact();
        if is_download && response.status().is_success() {
            return Ok(Response::Download(response.map(|body| self.monitor_download(body))));
        }
        let (head, body) = response.into_parts();
        let body = body.inspect_frame(|_| has_progressed.store(true, Ordering::Relaxed)).collect().await?;
        Ok(Response::Buffered(http::Response::from_parts(head, body.to_bytes())))
    }

    async fn wait_until_hung(&self, has_progressed: &AtomicBool, idle_timeout: Duration, is_upload: bool) {
        // The first chunks only fill the socket buffers, which they also do if the server hangs.
        sleep(POLL_INTERVAL).await;
        has_progressed.store(false, Ordering::Relaxed);
        let mut idle_time = POLL_INTERVAL;
        let mut drain_time = Duration::ZERO;
        while idle_time < idle_timeout + drain_time {
            if is_upload {
                let byte_count = self.pending_byte_count.load(Ordering::Relaxed);
                drain_time = drain_time.max(Duration::from_secs(byte_count / MIN_UPLOAD_BYTES_PER_SECOND));
            }
            sleep(POLL_INTERVAL).await;
            idle_time += POLL_INTERVAL;
            if has_progressed.swap(false, Ordering::Relaxed) {
                self.liveness.record_contact();
                idle_time = Duration::ZERO;
            }
        }
    }

    /// A stall becomes an error of the body, after which object_store requests the remaining range.
    fn monitor_download(&self, body: Body) -> HttpResponseBody {
        let frames = stream::unfold((body, self.liveness.clone()), |(mut body, liveness)| async move {
            let frame = match timeout(STALL_TIMEOUT, body.frame()).await {
                Ok(frame) => frame?.inspect(|_| liveness.record_contact()).map_err(convert_transport_error),
                Err(_) => Err(HttpError::new(HttpErrorKind::Timeout, create_stall_error())),
            };
            Some((frame, (body, liveness)))
        });
        HttpResponseBody::new(StreamBody::new(frames))
    }
}

/// The HTTP client takes a chunk when it has written an earlier one. The request has a `Content-Length`.
fn create_upload_body(mut data: Bytes, has_progressed: Arc<AtomicBool>) -> Body {
    Body::wrap_stream(stream::iter(std::iter::from_fn(move || {
        has_progressed.store(true, Ordering::Relaxed);
        (!data.is_empty()).then(|| io::Result::Ok(data.split_to(data.len().min(UPLOAD_CHUNK_LEN))))
    })))
}

/// Every request of this backend may be repeated, and `Request` is the kind that object_store always retries.
fn convert_transport_error(error: reqwest::Error) -> HttpError {
    let kind = if error.is_builder() { HttpErrorKind::InvalidRequest } else { HttpErrorKind::Request };
    HttpError::new(kind, error.without_url())
}

/// Adds a body's length to a total until it is dropped.
struct PendingBytes<'a> {
    total: &'a AtomicU64,
    len: u64,
}

impl<'a> PendingBytes<'a> {
    fn new(total: &'a AtomicU64, len: u64) -> Self {
        total.fetch_add(len, Ordering::Relaxed);
        Self { total, len }
    }
}

impl Drop for PendingBytes<'_> {
    fn drop(&mut self) {
        self.total.fetch_sub(self.len, Ordering::Relaxed);
    }
}
