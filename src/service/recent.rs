//! Keeps the result of one call briefly, for the call that usually follows it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use crate::lock_mutex;
use crate::runtime::{IDLE_IMAGE_BUDGET, MemoryReservation};

/// Long enough to type a short message after pasting an image.
const LIFETIME: Duration = Duration::from_secs(30);
/// Above the default number of images in a message.
const MAX_ENTRY_COUNT: usize = 32;
/// The rest of the budget is left to other results and to queued jobs.
const MAX_TOTAL_BYTES: u64 = 24 << 20;

/// Each value can be taken once. The oldest are evicted first, and none outlives its lifetime.
pub struct RecentResults<T> {
    lifetime: Duration,
    state: Arc<Mutex<State<T>>>,
}

struct State<T> {
    /// From the oldest.
    entries: VecDeque<Entry<T>>,
    has_expiry_task: bool,
}

struct Entry<T> {
    value: T,
    byte_count: u64,
    expires_at: Instant,
    _reservation: MemoryReservation,
}

impl<T> Default for RecentResults<T> {
    fn default() -> Self {
        let state = State { entries: VecDeque::new(), has_expiry_task: false };
        Self { lifetime: LIFETIME, state: Arc::new(Mutex::new(state)) }
    }
}

impl<T: Send + 'static> RecentResults<T> {
    /// Drops `value` if its `byte_count` does not fit. Must be called on the I/O runtime.
    pub fn insert(&self, value: T, byte_count: u64) {
        let Some(max_other_bytes) = MAX_TOTAL_BYTES.checked_sub(byte_count) else { return };
        let mut state = lock_mutex(&self.state);
        let entries = &mut state.entries;
        while entries.len() >= MAX_ENTRY_COUNT
            || entries.iter().map(|entry| entry.byte_count).sum::<u64>() > max_other_bytes
        {
            entries.pop_front();
        }
        let Some(_reservation) = IDLE_IMAGE_BUDGET.try_reserve(byte_count) else { return };
        entries.push_back(Entry {
            value,
            byte_count,
            expires_at: Instant::now() + self.lifetime,
            _reservation,
        });
        if !std::mem::replace(&mut state.has_expiry_task, true) {
            tokio::spawn(remove_expired_entries(Arc::downgrade(&self.state)));
        }
    }

    /// The total size of the values that `is_match` accepts.
    pub fn count_bytes(&self, is_match: impl Fn(&T) -> bool) -> u64 {
        let entries = &lock_mutex(&self.state).entries;
        entries.iter().filter(|entry| is_match(&entry.value)).map(|entry| entry.byte_count).sum()
    }

    /// Removes and returns the newest value that `is_match` accepts.
    pub fn take(&self, is_match: impl Fn(&T) -> bool) -> Option<T> {
        let entries = &mut lock_mutex(&self.state).entries;
        let index = entries.iter().rposition(|entry| is_match(&entry.value))?;
        entries.remove(index).map(|entry| entry.value)
    }
}

/// Ends once there is no entry, or the store is dropped.
async fn remove_expired_entries<T>(state: Weak<Mutex<State<T>>>) {
    let find_next_expiry = || {
        let state = state.upgrade()?;
        let mut state = lock_mutex(&state);
        state.entries.retain(|entry| entry.expires_at > Instant::now());
        state.has_expiry_task = !state.entries.is_empty();
        state.entries.front().map(|entry| entry.expires_at)
    };
    while let Some(expires_at) = find_next_expiry() {
        tokio::time::sleep_until(expires_at.into()).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run_on_runtime(test: impl Future<Output = ()>) {
        tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(test);
    }

    fn take_all(results: &RecentResults<usize>) -> Vec<usize> {
        std::iter::from_fn(|| results.take(|_| true)).collect()
    }

    #[test]
    fn oldest_values_are_evicted_by_bytes_and_by_count() {
        run_on_runtime(async {
            let results = RecentResults::default();
            (0..3).for_each(|value| results.insert(value, MAX_TOTAL_BYTES / 2));
            results.insert(3, MAX_TOTAL_BYTES + 1);
            assert_eq!(take_all(&results), [2, 1]);
            (0..=MAX_ENTRY_COUNT).for_each(|value| results.insert(value, 1));
            assert!(take_all(&results).into_iter().eq((1..=MAX_ENTRY_COUNT).rev()));
        });
    }

    #[test]
    fn value_is_freed_after_its_lifetime_without_another_call() {
        run_on_runtime(async {
            let results = RecentResults { lifetime: Duration::from_millis(1), ..RecentResults::default() };
            for _ in 0..2 {
                let (sender, receiver) = tokio::sync::oneshot::channel::<()>();
                results.insert(sender, 1);
                assert!(tokio::time::timeout(Duration::from_secs(10), receiver).await.is_ok());
            }
        });
    }
}
