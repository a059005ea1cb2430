//! Reads an object from any backend while hashing it.

use std::ops::Range;

use async_trait::async_trait;
use sha2::{Digest as _, Sha256};

use super::LengthRange;
use crate::error::{Error, Result};
use crate::reference::Digest;

/// `verify` releases its read permit after each chunk, so that it does not starve other reads.
const VERIFY_CHUNK_BYTES: u64 = 8 << 20;

/// A backend's unverified bytes.
#[async_trait]
pub(super) trait Source: Send + Sync {
    /// Hashes the bytes of `range` that exist, and appends them to `output`. Calls pass consecutive ranges.
    async fn read(
        &mut self,
        range: Range<u64>,
        hasher: &mut Sha256,
        output: Option<&mut Vec<u8>>,
    ) -> Result<()>;
}

/// An open object. The read that reaches its end fails unless all its bytes match its digest.
pub struct Reader {
    source: Box<dyn Source>,
    len: u64,
    position: u64,
    hasher: Sha256,
    expected: Digest,
}

impl Reader {
    pub(super) fn new(source: impl Source + 'static, len: u64, expected: Digest) -> Self {
        Self { source: Box::new(source), len, position: 0, hasher: Sha256::new(), expected }
    }

    pub(super) fn check_length(self, length_range: &LengthRange) -> Result<Self> {
        verify_length(self.len, length_range).map(|()| self)
    }

    /// The object's length in bytes.
    pub fn byte_count(&self) -> u64 {
        self.len
    }

    /// Replaces the content of `buffer` with up to `limit` more bytes. Returns false at the end of the
    /// object.
    pub async fn read_chunk(&mut self, limit: u64, buffer: &mut Vec<u8>) -> Result<bool> {
        buffer.clear();
        self.advance(limit, Some(buffer)).await
    }

    pub(super) async fn read_all(mut self) -> Result<Vec<u8>> {
        let mut data = Vec::new();
        self.read_chunk(self.len, &mut data).await.map(|_| data)
    }

    pub(super) async fn verify(mut self) -> Result<u64> {
        while self.advance(VERIFY_CHUNK_BYTES, None).await? {}
        Ok(self.len)
    }

    /// Reads to the end, and returns the length.
    pub(super) async fn read_to_end(self, output: Option<&mut Vec<u8>>) -> Result<u64> {
        let Some(output) = output else { return self.verify().await };
        *output = self.read_all().await?;
        Ok(output.len() as u64)
    }

    async fn advance(&mut self, limit: u64, output: Option<&mut Vec<u8>>) -> Result<bool> {
        let range = self.position..self.len.min(self.position.saturating_add(limit));
        if !range.is_empty() {
            self.source.read(range.clone(), &mut self.hasher, output).await?;
            self.position = range.end;
        }
        if self.position == self.len {
            verify_digest(self.hasher.clone(), self.expected)?;
        }
        Ok(!range.is_empty())
    }
}

pub(super) fn verify_length(len: u64, length_range: &LengthRange) -> Result<()> {
    if length_range.contains(&len) {
        return Ok(());
    }
    Err(Error::corrupt(format!("it has {len} bytes, which is not what its reference says")))
}

pub(super) fn verify_digest(hasher: Sha256, expected: Digest) -> Result<()> {
    (Digest::from(hasher) == expected)
        .then_some(())
        .ok_or_else(|| Error::corrupt("its bytes do not match its id"))
}
