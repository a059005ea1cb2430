//! Decompresses a sequence of zstd frames.

use std::io::{self, BufRead, Read};

use memchr::memmem;
use zstd::stream::raw::{Decoder, Operation as _};

use super::create_data_error;
use super::format::ZSTD_MAGIC;

/// A zstd block is at most 128 KiB, so a corrupt block length consumes at most this much of later frames.
const MAX_TAIL_BYTES: usize = 132 << 10;

/// Whether a stream may end inside its last frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Truncation {
    /// A log is truncated while the harness appends to it, and after a crash.
    Allowed,
    Rejected,
}

/// Unlike the zstd crate's reader, this distinguishes a truncated last frame from a corrupt earlier one.
pub(super) struct ZstdFrameReader<'a, R> {
    source: R,
    decoder: &'a mut Decoder<'static>,
    truncation: Truncation,
    /// The last bytes of the incomplete frame.
    frame_tail: Vec<u8>,
}

impl<'a, R: BufRead> ZstdFrameReader<'a, R> {
    pub fn new(source: R, decoder: &'a mut Decoder<'static>, truncation: Truncation) -> io::Result<Self> {
        decoder.reinit()?;
        Ok(Self { source, decoder, truncation, frame_tail: Vec::new() })
    }

    fn check_last_frame(&self) -> io::Result<()> {
        let Some((_, tail)) = self.frame_tail.split_first() else { return Ok(()) };
        if self.truncation == Truncation::Allowed && memmem::find(tail, ZSTD_MAGIC).is_none() {
            return Ok(());
        }
        Err(create_data_error("a zstd frame is incomplete"))
    }
}

impl<R: BufRead> Read for ZstdFrameReader<'_, R> {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        loop {
            let input = self.source.fill_buf()?;
            let is_at_end = input.is_empty();
            let status = self
                .decoder
                .run_on_buffers(input, output)
                .map_err(|error| create_data_error(format!("a zstd frame cannot be decoded: {error}")))?;
            if status.remaining == 0 {
                self.frame_tail.clear();
            } else {
                if self.frame_tail.len() > 2 * MAX_TAIL_BYTES {
                    self.frame_tail.drain(..self.frame_tail.len() - MAX_TAIL_BYTES);
                }
                self.frame_tail.extend_from_slice(&input[..status.bytes_read]);
            }
            self.source.consume(status.bytes_read);
            if status.bytes_written > 0 {
                return Ok(status.bytes_written);
            }
            if is_at_end {
                return self.check_last_frame().map(|()| 0);
            }
        }
    }
}
