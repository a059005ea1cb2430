//! The operations that the local disk and a bucket have in common.

use std::ops::RangeInclusive;
use std::time::SystemTime;

use async_trait::async_trait;
use bytes::Bytes;

use super::{Collection, Key, Reader, StagedWriter};
use crate::error::Result;

/// The lengths that an object may have. Any other is refused before a byte is read.
pub type LengthRange = RangeInclusive<u64>;

/// For an object that is known by its id alone.
pub const ANY_LENGTH: LengthRange = 0..=u64::MAX;

/// The bytes of an entry to store.
pub enum Content {
    /// In memory. The backend does not check them against the key.
    Bytes(Bytes),
    /// In a staging file. The backend does not check them against the key.
    Staged(StagedWriter),
    /// Another copy of the object, which is stored only if it verifies.
    Reader(Reader),
}

/// The metadata of a stored entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The entry's collection and digest.
    pub key: Key,
    /// The length of its content.
    pub bytes: u64,
    /// When it was last put, restored or moved to the trash.
    pub modified: SystemTime,
    /// Whether the server reported a version id, so that a deletion keeps the content. Set by `stat` only.
    pub is_versioned: bool,
}

/// Entries by key. A change is durable once its call returns, and dropping a call leaves no partial entry.
#[async_trait]
pub trait Backend: Send + Sync {
    /// Stores an entry, replacing a damaged one, and sets its modification time to now.
    async fn put(&self, key: Key, content: Content) -> Result<()>;

    /// Opens an entry. A missing object that has an erased marker fails with `Code::Erased`.
    async fn open(&self, key: Key) -> Result<Reader>;

    /// Lists the entries of `collection` in key order.
    async fn list(&self, collection: Collection) -> Result<Vec<Entry>>;

    /// Returns the metadata of an entry, or `None` if it does not exist.
    async fn stat(&self, key: Key) -> Result<Option<Entry>>;

    /// Removes an entry, if it exists.
    async fn delete(&self, key: Key) -> Result<()>;

    /// Returns an entry's verified bytes.
    async fn read(&self, key: Key, length_range: LengthRange) -> Result<Vec<u8>> {
        self.open(key).await?.check_length(&length_range)?.read_all().await
    }

    /// Verifies an entry without keeping its bytes, and returns its length.
    async fn verify(&self, key: Key, length_range: LengthRange) -> Result<u64> {
        self.open(key).await?.check_length(&length_range)?.verify().await
    }
}
