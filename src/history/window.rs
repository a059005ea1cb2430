//! A sliding window over a stream, for searches that need the bytes around a match.

use std::io::{self, Read};
use std::ops::Range;

/// The maximum extent of a record on either side of a match. A name is at most 1.5 KiB of JSON.
pub(super) const CONTEXT_BYTES: usize = 8 << 10;
/// Small enough to stay in a core's cache between decompression and search.
pub(super) const WINDOW_BYTES: usize = 256 << 10;

pub(super) struct Window<'a> {
    /// The bytes of `range`, with the context on both sides.
    pub text: &'a [u8],
    /// The indexes at which a match may start. The ranges of all windows partition the stream.
    pub range: Range<usize>,
    /// The offset of `text` in the stream.
    pub stream_offset: u64,
}

impl<'a> Window<'a> {
    pub fn from_slice(text: &'a [u8]) -> Self {
        Self { text, range: 0..text.len(), stream_offset: 0 }
    }

    pub fn is_first(&self) -> bool {
        self.stream_offset == 0
    }
}

/// Calls `visit` with each window of `source`, including the bytes that were read before a failure.
pub(super) fn for_each_window(
    source: &mut dyn Read,
    buffer: &mut [u8],
    mut visit: impl FnMut(&Window) -> io::Result<()>,
) -> io::Result<()> {
    let mut stream_offset = 0;
    let mut range_start = 0;
    let mut length = 0;
    let outcome = loop {
        match source.read(&mut buffer[length..]) {
            Ok(0) => break Ok(()),
            Ok(byte_count) => length += byte_count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => break Err(error),
        }
        if length == buffer.len() {
            visit(&Window { text: buffer, range: range_start..length - CONTEXT_BYTES, stream_offset })?;
            let discarded_bytes = length - 2 * CONTEXT_BYTES;
            buffer.copy_within(discarded_bytes.., 0);
            stream_offset += discarded_bytes as u64;
            range_start = CONTEXT_BYTES;
            length -= discarded_bytes;
        }
    };
    visit(&Window { text: &buffer[..length], range: range_start..length, stream_offset }).and(outcome)
}
