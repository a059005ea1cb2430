//! Detects an unreachable server.
//!
//! A fixed timeout cannot distinguish a slow transfer from an unreachable server. A call therefore fails only
//! after a period without contact: no response, no progress on any transfer, and no answer to a probe.

use std::io;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::future::{Either, select};
use reqwest::{Client, Url};
use tokio::time::sleep;

use super::errors::create_timeout_error;
use crate::lock_mutex;

/// Idle time is counted in these intervals, so that the time for which the process was suspended is not.
pub const POLL_INTERVAL: Duration = Duration::from_secs(1);
const PROBE_INTERVAL: Duration = Duration::from_secs(3);
/// Long enough for three probes.
const CONTACT_TIMEOUT: Duration = Duration::from_secs(12);

#[derive(Default)]
pub struct LivenessMonitor {
    /// `None` only for the in-memory client of tests.
    probe_target: Option<ProbeTarget>,
    last_probe_start: Mutex<Option<Instant>>,
    contact_count: AtomicU64,
    has_timed_out: AtomicBool,
}

struct ProbeTarget {
    http_client: Client,
    url: Url,
}

impl LivenessMonitor {
    pub fn new(http_client: Client, url: Url) -> Self {
        Self { probe_target: Some(ProbeTarget { http_client, url }), ..Self::default() }
    }

    pub fn record_contact(&self) {
        self.contact_count.fetch_add(1, Ordering::Relaxed);
        self.has_timed_out.store(false, Ordering::Relaxed);
    }

    /// Whether a call has timed out since the last contact.
    pub fn has_timed_out(&self) -> bool {
        self.has_timed_out.load(Ordering::Relaxed)
    }

    /// Drops `future` and fails after [`CONTACT_TIMEOUT`] without contact.
    pub async fn run_while_reachable<T>(self: &Arc<Self>, future: impl Future<Output = T>) -> io::Result<T> {
        match select(pin!(future), pin!(self.wait_until_unreachable())).await {
            Either::Left((output, _)) => Ok(output),
            Either::Right(_) => Err(create_timeout_error()),
        }
    }

    async fn wait_until_unreachable(self: &Arc<Self>) {
        let mut idle_time = Duration::ZERO;
        while idle_time < CONTACT_TIMEOUT {
            let contact_count = self.contact_count.load(Ordering::Relaxed);
            if idle_time >= PROBE_INTERVAL {
                self.start_probe_if_due();
            }
            sleep(POLL_INTERVAL).await;
            let is_idle = self.contact_count.load(Ordering::Relaxed) == contact_count;
            idle_time = if is_idle { idle_time + POLL_INTERVAL } else { Duration::ZERO };
        }
        self.has_timed_out.store(true, Ordering::Relaxed);
    }

    /// Pending calls share one probe for each [`PROBE_INTERVAL`], which does not wait for the previous one.
    ///
    /// A probe is an unsigned `HEAD`, so that it needs no credentials. Any status counts, including 403 and 503.
    fn start_probe_if_due(self: &Arc<Self>) {
        let Some(ProbeTarget { http_client, url }) = &self.probe_target else { return self.record_contact() };
        let mut last_probe_start = lock_mutex(&self.last_probe_start);
        if last_probe_start.is_some_and(|start| start.elapsed() < PROBE_INTERVAL) {
            return;
        }
        *last_probe_start = Some(Instant::now());
        let probe = http_client.head(url.clone()).timeout(CONTACT_TIMEOUT).send();
        let monitor = self.clone();
        tokio::spawn(async move { probe.await.map(|_| monitor.record_contact()) });
    }
}
