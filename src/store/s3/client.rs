//! Builds the S3 client, which signs each attempt of a request with the current credentials.
//!
//! object_store retries after a transport error or a server error. This file retries a request that hangs or
//! is throttled, since those need other limits.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use bytes::Bytes;
use http::{HeaderValue, Method, StatusCode};
use http_body_util::BodyExt;
use md5::{Digest as _, Md5};
use object_store::aws::{AmazonS3, AmazonS3Builder, AwsAuthorizer, AwsCredential};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::{BackoffConfig, ClientOptions, RetryConfig};
use reqwest::Url;
use tokio::task::block_in_place;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::attempt::{AttemptSender, Response};
use super::backoff::{Backoff, get_backoff_timeout};
use super::credentials::CredentialCache;
use super::errors::{convert_setup_error, create_stall_error, create_throttling_error, parse_error_code};

const RETRY_CONFIG: RetryConfig = RetryConfig {
    backoff: BackoffConfig {
        init_backoff: Duration::from_millis(100),
        max_backoff: Duration::from_secs(1),
        base: 3.0,
    },
    max_retries: 4,
    // A slow transfer can fail at any time. `LivenessMonitor` detects an unreachable server.
    retry_timeout: Duration::MAX,
};
/// How long each attempt may make no progress. They grow, because the server may be only slow.
const IDLE_TIMEOUTS_SECONDS: [u64; 3] = [15, 45, 120];

/// `bucket_url` is the URL to which object keys are appended.
pub fn build_client(bucket: &str, bucket_url: &Url, service: SigningService) -> io::Result<AmazonS3> {
    let builder = AmazonS3Builder::new()
        .with_bucket_name(bucket)
        // This makes object_store use the endpoint as the bucket URL, in every addressing style.
        .with_virtual_hosted_style_request(true)
        .with_endpoint(bucket_url.as_str().trim_end_matches('/'))
        // object_store hashes a body only if it signs. `service` reuses that hash, and replaces the signature.
        .with_access_key_id("unused")
        .with_secret_access_key("unused")
        .with_http_connector(service)
        // Bulk deletion requires a checksum, and providers differ in the algorithms that they accept.
        .with_disable_bulk_delete(true)
        .with_retry(RETRY_CONFIG);
    builder.build().map_err(convert_setup_error)
}

#[derive(Clone)]
pub struct SigningService {
    pub sender: Arc<AttemptSender>,
    pub region: String,
    pub credentials: Arc<CredentialCache>,
}

impl SigningService {
    /// A rejected request is retried once if reloading returns different credentials.
    async fn send_with_current_keys(&self, request: &HttpRequest) -> Result<Response, HttpError> {
        let keys = self.credentials.get_credentials().await;
        let keys = keys.map_err(|error| HttpError::new(HttpErrorKind::InvalidRequest, error))?;
        let sent_at = Instant::now();
        let response = self.sign_and_send(request, &keys).await?;
        // An expired session token gets 400.
        if matches!(&response, Response::Buffered(response) if matches!(response.status().as_u16(), 400 | 401 | 403))
            && let Ok(new_keys) = self.credentials.reload_after_rejection(sent_at).await
            && new_keys != keys
        {
            return self.sign_and_send(request, &new_keys).await;
        }
        Ok(response)
    }

    /// Repeats an attempt that hangs.
    async fn sign_and_send(
        &self,
        request: &HttpRequest,
        keys: &AwsCredential,
    ) -> Result<Response, HttpError> {
        let payload_hash =
            request.headers().get("x-amz-content-sha256").and_then(|hash| hex::decode(hash).ok());
        for idle_timeout in IDLE_TIMEOUTS_SECONDS.map(Duration::from_secs) {
            let mut request = request.clone();
            AwsAuthorizer::new(keys, "s3", &self.region)
                .try_authorize(&mut request, payload_hash.as_deref())
                .map_err(|error| HttpError::new(HttpErrorKind::InvalidRequest, error))?;
            if let Some(response) = self.sender.send_attempt(request, idle_timeout).await? {
                return Ok(response);
            }
        }
        Err(HttpError::new(HttpErrorKind::Unknown, create_stall_error()))
    }
}

#[async_trait]
impl HttpService for SigningService {
    /// object_store does not retry an error of the kind `Unknown`.
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let request = add_checksum(request).await?;
        // A request that outlives its caller has a token. Any other is cancelled by being dropped.
        let cancel_token: CancellationToken = request.extensions().get().cloned().unwrap_or_default();
        let mut backoff = Backoff::default();
        loop {
            let response = match self.send_with_current_keys(&request).await? {
                Response::Download(response) => return Ok(response),
                Response::Buffered(response) => response,
            };
            let Some(timeout) = get_backoff_timeout(request.method(), &response) else {
                return Ok(remap_timeout_status(response).map(Into::into));
            };
            let Some(delay) = backoff.next_delay(&response, timeout) else {
                return Err(HttpError::new(HttpErrorKind::Unknown, create_throttling_error(&response)));
            };
            if cancel_token.run_until_cancelled(sleep(delay)).await.is_none() {
                return Err(HttpError::new(
                    HttpErrorKind::Unknown,
                    io::Error::from(io::ErrorKind::Interrupted),
                ));
            }
        }
    }
}

/// Makes the body contiguous, and gives a `PUT` the checksum that Object Lock requires. Some providers reject
/// the newer `x-amz-checksum-` headers.
async fn add_checksum(request: HttpRequest) -> Result<HttpRequest, HttpError> {
    let (mut head, body) = request.into_parts();
    let data = body.collect().await?.to_bytes();
    if head.method == Method::PUT {
        let checksum = HeaderValue::try_from(BASE64_STANDARD.encode(block_in_place(|| Md5::digest(&data))));
        let checksum = checksum.map_err(|error| HttpError::new(HttpErrorKind::InvalidRequest, error))?;
        head.headers.insert("content-md5", checksum);
    }
    Ok(HttpRequest::from_parts(head, data.into()))
}

/// S3 reports a stalled upload as 400 `RequestTimeout`. Maps that to 408, which object_store retries.
fn remap_timeout_status(mut response: http::Response<Bytes>) -> http::Response<Bytes> {
    if response.status() == StatusCode::BAD_REQUEST
        && parse_error_code(response.body()) == Some("RequestTimeout")
    {
        *response.status_mut() = StatusCode::REQUEST_TIMEOUT;
    }
    response
}

impl HttpConnector for SigningService {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

impl std::fmt::Debug for SigningService {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("SigningService")
    }
}
