//! Validates, stores and reads image attachments for DeepSeek Harness.
//!
//! Imports run one way: `node` → [`service`] and [`maintenance`] → `history`, `store` and the `imaging` crate.

pub mod error;
pub mod history;
pub mod maintenance;
pub mod names;
#[cfg(feature = "node")]
mod node;
pub mod options;
#[cfg(test)]
mod property_tests;
#[cfg(unix)]
mod range_lock;
pub mod reference;
pub mod runtime;
pub mod service;
pub mod store;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning: no mutex in this crate guards a multi-step update, so a panic leaves its data valid.
fn lock_mutex<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
