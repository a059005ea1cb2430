//! Memoizes facts that depend only on a digest. Every read still hashes the object's bytes.

use std::num::NonZero;
use std::sync::Mutex;

use lru::LruCache;

use crate::lock_mutex;
use crate::reference::Digest;

const CAPACITY: NonZero<usize> = NonZero::new(4096).unwrap();

/// Holds up to [`CAPACITY`] digests, and evicts the least recently used.
pub struct DigestLruSet(Mutex<LruCache<Digest, ()>>);

impl Default for DigestLruSet {
    fn default() -> Self {
        Self(Mutex::new(LruCache::sparse(CAPACITY)))
    }
}

impl DigestLruSet {
    pub fn contains(&self, digest: Digest) -> bool {
        lock_mutex(&self.0).get(&digest).is_some()
    }

    pub fn insert(&self, digest: Digest) {
        lock_mutex(&self.0).put(digest, ());
    }
}
