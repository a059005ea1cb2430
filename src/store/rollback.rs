//! Undoes the upload of a save whose object was erased meanwhile.
//!
//! A large or throttled upload can complete long after `erase` has found no copy in the bucket.

use tokio::sync::RwLock;

use super::{Entry, Key, Kind, Store, find_erased_marker};
use crate::error::Result;
use crate::reference::Digest;

const LOCK_COUNT: usize = 64;

/// Striped by digest. A save holds its lock shared, and a rollback holds it exclusively.
pub(super) struct SaveLocks([RwLock<()>; LOCK_COUNT]);

impl SaveLocks {
    pub fn new() -> Self {
        Self(std::array::from_fn(|_| RwLock::new(())))
    }

    pub fn get_lock(&self, digest: Digest) -> &RwLock<()> {
        &self.0[usize::from(digest.0[0]) % LOCK_COUNT]
    }
}

impl Store {
    /// Whether the disk has an erased marker for the object that is not among `earlier_markers`.
    pub(super) async fn has_new_erased_marker(
        &self,
        kind: Kind,
        digest: Digest,
        earlier_markers: &[Entry],
    ) -> bool {
        let marker = find_erased_marker(&self.local, kind, digest).await;
        matches!(marker, Ok(Some(marker)) if !earlier_markers.contains(&marker))
    }

    /// Deletes the bucket's copy of an erased object. The caller must not hold the save lock of `digest`.
    pub(super) async fn roll_back_upload(&self, kind: Kind, digest: Digest) -> Result<()> {
        let Some(bucket) = self.bucket.as_deref() else { return Ok(()) };
        // A save that started after the erasure may have joined this upload. It clears the markers.
        let _exclusive_guard = self.save_locks.get_lock(digest).write().await;
        if find_erased_marker(&self.local, kind, digest).await?.is_some()
            && find_erased_marker(bucket, kind, digest).await?.is_some()
        {
            bucket.delete(Key::object(kind, digest)).await?;
        }
        Ok(())
    }
}
