//! Reads an object's bytes from a response body.

use std::io;
use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::{BoxStream, StreamExt};
use sha2::{Digest as _, Sha256};
use tokio::sync::Mutex;

use crate::error::{Error, Result};
use crate::store::reader::Source;

pub type ChunkStream = BoxStream<'static, io::Result<Bytes>>;

pub struct DownloadSource {
    /// Never contended; the mutex only makes this type `Sync`.
    chunks: Mutex<ChunkStream>,
    buffered_bytes: Bytes,
}

impl DownloadSource {
    pub fn new(chunks: ChunkStream) -> Self {
        Self { chunks: Mutex::new(chunks), buffered_bytes: Bytes::new() }
    }
}

#[async_trait]
impl Source for DownloadSource {
    async fn read(
        &mut self,
        range: Range<u64>,
        hasher: &mut Sha256,
        mut output: Option<&mut Vec<u8>>,
    ) -> Result<()> {
        let mut remaining_len = (range.end - range.start) as usize;
        if let Some(output) = &mut output {
            output.try_reserve_exact(remaining_len).map_err(|error| Error::read_failed(error.into()))?;
        }
        while remaining_len > 0 {
            if self.buffered_bytes.is_empty() {
                let Some(chunk) = self.chunks.get_mut().next().await else { break };
                self.buffered_bytes = chunk.map_err(Error::read_failed)?;
            }
            let part = self.buffered_bytes.split_to(remaining_len.min(self.buffered_bytes.len()));
            hasher.update(&part);
            if let Some(output) = &mut output {
                output.extend_from_slice(&part);
            }
            remaining_len -= part.len();
        }
        Ok(())
    }
}
