//! Converts a failed request to an error that names the cause. A response body can echo the access key,
//! so only its error code is used.

use std::error::Error;
use std::fmt::{self, Display};
use std::io::{self, ErrorKind};

use bytes::Bytes;
use object_store::RetryError;
use object_store::client::HttpError;
use rustls::CertificateError;

use super::credential_sources::CredentialsError;

const MAX_ERROR_CODE_LEN: usize = 40;
const WRONG_REGION_MESSAGE: &str = "the bucket is in another region; set s3.region";

/// The error code of the last response to a request whose back-off has timed out.
#[derive(Debug)]
pub struct ThrottlingError(String);

/// The kind is [`ErrorKind::NotFound`] only if the server reports that the key or upload does not exist.
pub fn convert_request_error(error: &object_store::Error) -> io::Error {
    if let Some(credentials_error) = find_cause::<CredentialsError>(error) {
        return io::Error::new(ErrorKind::PermissionDenied, credentials_error.clone());
    }
    if let Some(throttling_error) = find_cause::<ThrottlingError>(error) {
        return io::Error::other(throttling_error.to_string());
    }
    match find_error_code(error) {
        Some(code) => convert_error_code(&code),
        None if matches!(error, object_store::Error::NotFound { .. }) => ErrorKind::NotFound.into(),
        None => io::Error::other(describe_transport_error(error)),
    }
}

pub fn create_timeout_error() -> io::Error {
    io::Error::new(ErrorKind::TimedOut, "the bucket cannot be reached (no answer before the timeout)")
}

pub fn create_stall_error() -> io::Error {
    io::Error::new(ErrorKind::TimedOut, "the request made no progress before the timeout")
}

pub fn create_throttling_error(response: &http::Response<Bytes>) -> ThrottlingError {
    ThrottlingError(parse_error_code(response.body()).unwrap_or(response.status().as_str()).to_owned())
}

/// A listing gets `NoSuchKey` if the server parses the bucket's name in its path as an object key.
pub fn convert_listing_error(error: &object_store::Error) -> io::Error {
    if find_error_code(error).as_deref() != Some("NoSuchKey") {
        return convert_request_error(error);
    }
    io::Error::other(
        "the endpoint stands for the bucket itself; set s3.addressingStyle to custom-domain and, if objects \
         were already saved, put the bucket's name in front of s3.prefix (NoSuchKey)",
    )
}

/// A client builder's error names settings but not their values, so it is safe to include.
pub fn convert_setup_error(error: impl Display) -> io::Error {
    io::Error::other(format!("the S3 client cannot be set up ({error})"))
}

/// Returns the `<Code>` element of the response body, or else the HTTP status code.
pub fn find_error_code(error: &object_store::Error) -> Option<String> {
    let error = find_cause::<RetryError>(error)?;
    match error.body().and_then(|body| parse_error_code(body.as_bytes())) {
        Some(code) => Some(code.to_owned()),
        None => Some(error.status()?.as_str().to_owned()),
    }
}

/// Returns the `<Code>` element of a response body.
pub fn parse_error_code(body: &[u8]) -> Option<&str> {
    const START_TAG: &[u8] = b"<Code>";
    let element = &body[memchr::memmem::find(body, START_TAG)? + START_TAG.len()..];
    let code = element.split(|byte| !byte.is_ascii_alphanumeric()).next()?;
    str::from_utf8(code).ok().filter(|code| (1..=MAX_ERROR_CODE_LEN).contains(&code.len()))
}

fn convert_error_code(code: &str) -> io::Error {
    let (kind, description) = match code {
        "NoSuchKey" => (ErrorKind::NotFound, "the bucket has no such object"),
        "NoSuchUpload" => (ErrorKind::NotFound, "the multipart upload no longer exists"),
        "NoSuchBucket" | "InvalidBucketName" => (ErrorKind::Other, "the bucket does not exist"),
        "InvalidAccessKeyId" => (ErrorKind::PermissionDenied, "the access key is not known to the server"),
        "SignatureDoesNotMatch" => (ErrorKind::PermissionDenied, "the secret key is wrong"),
        "ExpiredToken" | "InvalidToken" => (ErrorKind::PermissionDenied, "the session token is not valid"),
        "AccessDenied" | "403" => (ErrorKind::PermissionDenied, "access to the bucket is denied"),
        "AuthorizationHeaderMalformed" | "PermanentRedirect" | "301" | "307" => {
            (ErrorKind::Other, WRONG_REGION_MESSAGE)
        }
        "PathStyleDomainForbidden" | "SecondLevelDomainForbidden" => {
            (ErrorKind::Other, "the server needs s3.addressingStyle to be virtual")
        }
        "PublicEndpointForbidden" => (
            ErrorKind::PermissionDenied,
            "this account cannot use the provider's public endpoint; bind a custom domain to the bucket, and \
             set s3.endpoint to it and s3.addressingStyle to custom-domain",
        ),
        "RequestTimeTooSkewed" => (ErrorKind::Other, "the system clock is wrong"),
        _ => (ErrorKind::Other, "the bucket's server rejected the request"),
    };
    io::Error::new(kind, format!("{description} ({code})"))
}

/// Describes an error that has no HTTP status.
fn describe_transport_error(error: &object_store::Error) -> String {
    // The only `RetryError` with neither a status nor an `HttpError` is a redirect without `Location`.
    if find_cause::<RetryError>(error).is_some() && find_cause::<HttpError>(error).is_none() {
        return WRONG_REGION_MESSAGE.to_owned();
    }
    if let Some(cause) = find_cause::<io::Error>(error) {
        return describe_certificate_error(cause)
            .map_or_else(|| format!("the bucket cannot be reached ({cause})"), str::to_owned);
    }
    // hyper-util does not export its `TunnelError` type.
    if iterate_causes(error).any(|cause| cause.to_string().starts_with("tunnel error")) {
        return "the proxy refused to connect to the bucket's server".to_owned();
    }
    "the bucket's server sent no valid response".to_owned()
}

/// Returns a remedy for the certificate errors that have one.
fn describe_certificate_error(error: &io::Error) -> Option<&'static str> {
    // `io::Error::source` skips the wrapped error, so each layer is unwrapped with `get_ref`.
    let innermost_error =
        std::iter::successors(Some(error), |error| error.get_ref()?.downcast_ref()).last()?;
    let rustls::Error::InvalidCertificate(certificate_error) = innermost_error.get_ref()?.downcast_ref()?
    else {
        return None;
    };
    match certificate_error {
        CertificateError::UnknownIssuer | CertificateError::BadSignature => {
            Some("the server's certificate is from an unknown authority; name that in AWS_CA_BUNDLE")
        }
        CertificateError::Other(other)
            if matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity)) =>
        {
            Some("the server presents a CA certificate as its own; issue it one with CA:FALSE")
        }
        _ => None,
    }
}

/// Returns the innermost cause of type `T`.
fn find_cause<T: Error + 'static>(error: &object_store::Error) -> Option<&T> {
    iterate_causes(error).filter_map(<dyn Error>::downcast_ref).last()
}

fn iterate_causes(error: &object_store::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(error.source(), |&cause| cause.source())
}

impl Display for ThrottlingError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "the bucket's server is overloaded or unavailable ({})", self.0)
    }
}

impl Error for ThrottlingError {}
