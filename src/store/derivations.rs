//! Recognizes the input of a save as bytes that this process produced from a stored object.
//!
//! The index is keyed by length, so a save hashes its input only if a recent derivative has that length.

use std::collections::VecDeque;
use std::num::NonZero;
use std::sync::{LazyLock, Mutex};

use lru::LruCache;

use super::Checksum;
use crate::lock_mutex;
use crate::reference::Digest;

const MAX_LENGTH_COUNT: NonZero<usize> = NonZero::new(4096).unwrap();
const MAX_DERIVATIVES_PER_LENGTH: usize = 256;

/// Shared by all stores, because a plugin's store is replaced when its options change.
static RECENT_DERIVATIVES: LazyLock<Mutex<LruCache<u64, VecDeque<Derivative>>>> =
    LazyLock::new(|| Mutex::new(LruCache::new(MAX_LENGTH_COUNT)));

#[derive(Clone, Copy)]
struct Derivative {
    variant: Digest,
    checksum: Checksum,
    source: Digest,
}

/// Registers `data`, which was produced from the object `source`. `variant` identifies the source and the
/// transform, so `data` is hashed only the first time.
pub fn register_derivative(source: Digest, variant: Digest, data: &[u8]) {
    let byte_count = data.len() as u64;
    let is_registered = lock_mutex(&RECENT_DERIVATIVES)
        .get(&byte_count)
        .is_some_and(|derivatives| derivatives.iter().any(|derivative| derivative.variant == variant));
    if is_registered {
        return;
    }
    let derivative = Derivative { variant, checksum: Checksum::of(data), source };
    let mut index = lock_mutex(&RECENT_DERIVATIVES);
    let derivatives = index.get_or_insert_mut(byte_count, VecDeque::new);
    derivatives.truncate(MAX_DERIVATIVES_PER_LENGTH - 1);
    derivatives.push_front(derivative);
}

/// Returns the objects from which the bytes with this length and checksum were produced.
pub fn find_sources(byte_count: u64, compute_checksum: impl FnOnce() -> Checksum) -> Vec<Digest> {
    let Some(candidates) = lock_mutex(&RECENT_DERIVATIVES).peek(&byte_count).cloned() else {
        return Vec::new();
    };
    let checksum = compute_checksum();
    let matches = candidates.iter().filter(|candidate| candidate.checksum == checksum);
    let mut sources: Vec<_> = matches.map(|derivative| derivative.source).collect();
    sources.sort_unstable();
    sources.dedup();
    sources
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_identical_bytes_match_and_other_lengths_are_not_hashed() {
        let [source, variant] = [b"s", b"v"].map(|data| Digest::of(data));
        let [content, other] = [[1; 77_777], [2; 77_777]];
        let byte_count = content.len() as u64;
        register_derivative(source, variant, &content);
        register_derivative(source, variant, &other);
        assert_eq!(find_sources(byte_count, || Checksum::of(&content)), [source]);
        assert_eq!(find_sources(byte_count, || Checksum::of(&other)), []);
        assert_eq!(find_sources(byte_count - 1, || panic!("an input of another length was hashed")), []);
    }
}
