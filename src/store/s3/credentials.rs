//! Caches credentials until they are about to expire or the server rejects them.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use object_store::aws::AwsCredential;
use tokio::sync::Mutex;

use super::credential_sources::{CredentialChain, CredentialsError, LoadedCredentials};

/// Credentials are refreshed this long before they expire.
const REFRESH_MARGIN: Duration = Duration::from_secs(300);
/// After a load that returned the same credentials, rejections trigger no reload for this multiple of its
/// duration. A missing permission then does not keep a slow source busy.
const RELOAD_BACKOFF_FACTOR: u32 = 10;

type CredentialsResult = Result<Arc<AwsCredential>, CredentialsError>;

pub struct CredentialCache {
    chain: CredentialChain,
    entry: Arc<Mutex<Option<CacheEntry>>>,
}

/// The result of the most recent load.
struct CacheEntry {
    result: CredentialsResult,
    started_at: Instant,
    finished_at: Instant,
    is_unchanged: bool,
    expires_at: Option<SystemTime>,
    /// Wall-clock time, which unlike `Instant` advances while the system is suspended.
    refresh_at: Option<SystemTime>,
}

impl CredentialCache {
    pub fn new(chain: CredentialChain) -> Self {
        Self { chain, entry: Arc::default() }
    }

    pub async fn get_credentials(self: &Arc<Self>) -> CredentialsResult {
        let requested_at = Instant::now();
        let is_fresh = |entry: &CacheEntry| entry.result.is_ok() && is_before_deadline(entry.refresh_at);
        // Callers that waited for the same load share its result, even an error.
        self.get_or_reload(|entry| is_fresh(entry) || entry.finished_at > requested_at).await
    }

    /// Returns the credentials to use after the server rejected a request that was sent at `sent_at`.
    pub async fn reload_after_rejection(self: &Arc<Self>, sent_at: Instant) -> CredentialsResult {
        let is_backing_off = |entry: &CacheEntry| {
            let backoff = (entry.finished_at - entry.started_at) * RELOAD_BACKOFF_FACTOR;
            entry.is_unchanged && entry.finished_at.elapsed() < backoff
        };
        self.get_or_reload(|entry| entry.started_at > sent_at || is_backing_off(entry)).await
    }

    async fn get_or_reload(self: &Arc<Self>, is_reusable: impl Fn(&CacheEntry) -> bool) -> CredentialsResult {
        let mut slot = self.entry.clone().lock_owned().await;
        if let Some(entry) = slot.as_ref().filter(|entry| is_reusable(entry)) {
            return entry.result.clone();
        }
        let cache = self.clone();
        // A separate task, so that a `credential_process` that prompts the user survives this caller's abort.
        let task = tokio::spawn(async move {
            let started_at = Instant::now();
            let entry = CacheEntry::new(cache.chain.load_credentials().await, started_at, slot.take());
            slot.insert(entry).result.clone()
        });
        task.await.unwrap_or_else(|error| Err(CredentialsError(error.to_string())))
    }
}

impl CacheEntry {
    /// If `load_result` is an error, unexpired credentials from `previous_entry` are kept.
    fn new(
        load_result: Result<LoadedCredentials, CredentialsError>,
        started_at: Instant,
        previous_entry: Option<Self>,
    ) -> Self {
        let previous_expiry = previous_entry.as_ref().and_then(|entry| entry.expires_at);
        let previous_keys = previous_entry.and_then(|entry| entry.result.ok());
        let (result, expires_at) = match (load_result, &previous_keys) {
            (Ok(LoadedCredentials { keys, expires_at }), _) => (Ok(Arc::new(keys)), expires_at),
            (Err(_), Some(keys)) if is_before_deadline(previous_expiry) => {
                (Ok(keys.clone()), previous_expiry)
            }
            (Err(error), _) => (Err(error), None),
        };
        let is_unchanged = result.as_ref().ok() == previous_keys.as_ref();
        let refresh_at = expires_at.map(|expires_at| {
            let time_to_live = expires_at.duration_since(SystemTime::now()).unwrap_or_default();
            expires_at - REFRESH_MARGIN.min(time_to_live / 2)
        });
        Self { result, started_at, finished_at: Instant::now(), is_unchanged, expires_at, refresh_at }
    }
}

fn is_before_deadline(deadline: Option<SystemTime>) -> bool {
    deadline.is_none_or(|deadline| SystemTime::now() < deadline)
}
