//! Decides whether a response asks the client to slow down, and for how long to wait.

use std::time::Duration;

use bytes::Bytes;
use http::header::RETRY_AFTER;
use http::{Method, Response};

use super::errors::parse_error_code;

/// The total delay after which a throttled request fails.
const THROTTLING_TIMEOUT: Duration = Duration::from_secs(30);
/// The same for a 503 without an S3 error code, which a load balancer also sends if its servers are down.
const UNAVAILABLE_TIMEOUT: Duration = Duration::from_secs(10);
const INITIAL_DELAY: Duration = Duration::from_millis(500);
const MAX_DELAY: Duration = Duration::from_secs(4);

/// Returns the total delay that is allowed for `response`, or `None` if it calls for no back-off.
pub fn get_backoff_timeout(method: &Method, response: &Response<Bytes>) -> Option<Duration> {
    match (response.status().as_u16(), parse_error_code(response.body())) {
        // The response to a `HEAD` has no body.
        (503, None) if method != Method::HEAD => Some(UNAVAILABLE_TIMEOUT),
        (429 | 503, _)
        | (409, Some("OperationAborted" | "ConditionalRequestConflict"))
        // CompleteMultipartUpload sends its status before it has a result.
        | (200, Some("SlowDown" | "ServiceUnavailable")) => Some(THROTTLING_TIMEOUT),
        _ => None,
    }
}

/// The delays between the attempts of one request.
#[derive(Default)]
pub struct Backoff {
    total_delay: Duration,
}

impl Backoff {
    /// Returns `None` once the delays add up to `timeout`, or if `Retry-After` would exceed that.
    pub fn next_delay(&mut self, response: &Response<Bytes>, timeout: Duration) -> Option<Duration> {
        let retry_after =
            response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let min_delay = Duration::from_secs(retry_after.unwrap_or_default());
        let remaining_time = timeout.saturating_sub(self.total_delay);
        if remaining_time.is_zero() || min_delay > remaining_time {
            return None;
        }
        // The total grows exponentially. The jitter separates clients that were throttled together.
        let delay = (INITIAL_DELAY + self.total_delay).min(MAX_DELAY).mul_f64(0.5 + fastrand::f64() / 2.0);
        let delay = delay.clamp(min_delay, remaining_time);
        self.total_delay += delay;
        Some(delay)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_delays(method: &Method, status: u16, code: &str, retry_after: &str) -> Vec<Duration> {
        let body = Bytes::from(format!("<Error><Code>{code}</Code></Error>"));
        let response =
            Response::builder().status(status).header(RETRY_AFTER, retry_after).body(body).unwrap();
        let mut backoff = Backoff::default();
        std::iter::from_fn(|| backoff.next_delay(&response, get_backoff_timeout(method, &response)?))
            .collect()
    }

    #[test]
    fn the_total_delay_depends_on_the_status_and_the_error_code() {
        fastrand::seed(1);
        for (method, status, code, expected_seconds) in [
            (Method::PUT, 503, "SlowDown", 30),
            (Method::PUT, 429, "", 30),
            (Method::PUT, 409, "OperationAborted", 30),
            (Method::POST, 200, "SlowDown", 30),
            (Method::HEAD, 503, "", 30),
            (Method::GET, 503, "", 10),
            (Method::PUT, 409, "ObjectLockedByBucketPolicy", 0),
            (Method::PUT, 502, "", 0),
        ] {
            let delays = list_delays(&method, status, code, "");
            assert_eq!(
                delays.iter().sum::<Duration>(),
                Duration::from_secs(expected_seconds),
                "{status} {code}"
            );
            assert!(delays.len() <= 20 && delays.iter().all(|&delay| delay <= MAX_DELAY), "{delays:?}");
        }
    }

    #[test]
    fn retry_after_is_the_minimum_delay() {
        assert_eq!(list_delays(&Method::PUT, 429, "", "12"), [Duration::from_secs(12); 2]);
        assert_eq!(list_delays(&Method::PUT, 429, "", "18446744073709551615"), []);
    }
}
