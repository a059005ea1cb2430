//! Inflates a frame in segments, and validates its Adler-32 and filter types. Unfiltering cannot fail, so
//! validation skips it.

use std::borrow::Cow;
use std::ops::Range;

use super::chunks::ImageHeader;
use super::frames::{Frame, SplitPoint};
use super::inflater::{InflateError, Inflater, MAX_OVERSHOOT, WINDOW_LEN};
use super::scanlines::ScanlineValidator;
use crate::format::{Error, Result, Strictness, ensure, format_err, get_array};
use crate::memory;

/// The most bytes after a split point that are inflated ahead of their use.
pub const MAX_SPECULATIVE_BYTES: u64 = 64 << 20;
/// Small enough to stay in the CPU cache.
pub const VALIDATION_SEGMENT_LEN: usize = 256 << 10;
/// Some encoders write extra scanlines. The inflated length may be twice the expected length plus this.
const MAX_EXCESS_BYTES: u64 = 64 << 10;
const MAX_DEFLATE_RATIO: u64 = 1032;
const ZLIB_HEADER_LEN: usize = 2;

/// The compressed data of one frame.
pub struct ZlibStream<'a> {
    chunk_name: &'static str,
    bytes: Cow<'a, [u8]>,
    /// False for CgBI, which omits the zlib header and checksum.
    has_zlib_wrapper: bool,
    scanlines: ScanlineValidator,
    frame: &'a Frame<'a>,
    strictness: Strictness,
}

/// The properties of a valid stream.
#[derive(Default)]
pub struct StreamSummary {
    /// Whether zlib accepts it, its CRCs hold, it has no excess bytes, and it declares a window that covers every
    /// possible distance.
    pub is_conforming: bool,
    /// Set if either the CRCs or the Adler-32 do not hold. The other then shows that the data is intact.
    pub checksum_error: Option<Error>,
    /// Whether any scanline has a filter type other than None.
    pub uses_filters: bool,
}

/// Receives consecutive segments of filtered scanlines.
pub type SegmentSink<'a> = &'a mut (dyn FnMut(&[u8]) -> Result<()> + Send);

impl<'a> ZlibStream<'a> {
    /// With `Strictness::Lenient`, only the scanlines themselves must be intact.
    pub fn new(header: &ImageHeader, frame: &'a Frame<'a>, strictness: Strictness) -> Result<Self> {
        let Frame { chunk_name, size, .. } = *frame;
        let bytes = match frame.fragments[..] {
            [fragment] => Cow::Borrowed(fragment),
            _ => Cow::Owned(memory::try_concat(&frame.fragments)?),
        };
        let scanlines = ScanlineValidator::new(header, size);
        // Rejects an impossible size before the output is allocated.
        let min_len = (scanlines.expected_len / MAX_DEFLATE_RATIO).max(ZLIB_HEADER_LEN as u64);
        ensure!(
            bytes.len() as u64 >= min_len,
            "{chunk_name} data is truncated: length is {}, expected at least {min_len} for size {size}",
            bytes.len()
        );
        let has_zlib_wrapper = !header.is_cgbi;
        let zlib_header = u16::from_be_bytes([bytes[0], bytes[1]]);
        // Deflate, a window of at most 32 KiB, and no preset dictionary.
        let is_valid_header = zlib_header & 0x8f20 == 0x0800 && zlib_header.is_multiple_of(31);
        ensure!(
            is_valid_header || !has_zlib_wrapper || strictness == Strictness::Lenient,
            "{chunk_name} data is damaged: zlib header {zlib_header:#06x} is invalid"
        );
        Ok(Self { chunk_name, bytes, has_zlib_wrapper, scanlines, frame, strictness })
    }

    /// Validates the stream, and passes the inflated bytes to `on_segment` on the same thread.
    pub fn validate(&self, on_segment: SegmentSink) -> Result<StreamSummary> {
        self.inflate_segments(VALIDATION_SEGMENT_LEN, false, on_segment)
    }

    /// Passes the scanlines to `on_segment` in segments of `segment_len` bytes. One that ends at the split
    /// point or the last scanline is shorter. If `is_pipelined`, the next segment is inflated meanwhile.
    pub fn inflate_segments(
        &self,
        segment_len: usize,
        is_pipelined: bool,
        on_segment: SegmentSink,
    ) -> Result<StreamSummary> {
        let expected_len = self.scanlines.expected_len;
        let mut reader = self.create_reader();
        let mut validator = self.create_validator();
        let mut consume_segment =
            |segment: &[u8]| validator.update(segment).and_then(|()| on_segment(segment));
        let split_point = self.frame.split_point.filter(|split_point| {
            rayon::current_num_threads() > 1
                && expected_len - split_point.inflated_offset <= MAX_SPECULATIVE_BYTES
        });
        if let Some(SplitPoint { stream_offset, inflated_offset }) = split_point {
            let mut tail_reader = SegmentReader::new(self, stream_offset, inflated_offset);
            let (head_result, tail_segments) = rayon::join(
                || reader.stream_segments(inflated_offset, segment_len, is_pipelined, &mut consume_segment),
                || tail_reader.collect_segments(segment_len),
            );
            head_result?;
            // The file's claim is used only if it gives the result of inflating serially.
            if let Ok(segments) = tail_segments
                && reader.is_at_block_start(stream_offset)?
            {
                segments.into_iter().try_for_each(|segment| consume_segment(segment.bytes()))?;
                reader.continue_from(tail_reader);
            }
        }
        reader.stream_segments(expected_len, segment_len, is_pipelined, &mut consume_segment)?;
        validator.finish(reader)
    }

    pub fn create_reader(&self) -> SegmentReader<'_> {
        SegmentReader::new(self, if self.has_zlib_wrapper { ZLIB_HEADER_LEN } else { 0 }, 0)
    }

    pub fn create_validator(&self) -> StreamValidator<'_> {
        StreamValidator {
            stream: self,
            scanlines: self.scanlines.clone(),
            checksum: libdeflater::Adler32::new(),
        }
    }
}

/// Inflated bytes, in a buffer that also has their window.
#[derive(Default)]
pub struct Segment {
    buffer: Vec<u8>,
    range: Range<usize>,
}

impl Segment {
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.range.clone()]
    }
}

pub struct SegmentReader<'a> {
    stream: &'a ZlibStream<'a>,
    inflater: Inflater<'a>,
    /// The window, and then `pending_len` bytes that were inflated but not returned.
    history: Vec<u8>,
    pending_len: usize,
    inflated_offset: u64,
}

impl<'a> SegmentReader<'a> {
    fn new(stream: &'a ZlibStream<'a>, stream_offset: usize, inflated_offset: u64) -> Self {
        let inflater = Inflater::new(&stream.bytes, stream_offset);
        Self { stream, inflater, history: Vec::new(), pending_len: 0, inflated_offset }
    }

    /// Replaces `segment` with the next `len` bytes of the scanlines, or with those that remain.
    pub fn read_scanlines(&mut self, len: usize, segment: &mut Segment) -> Result<()> {
        let ZlibStream { chunk_name, scanlines: ScanlineValidator { expected_len, .. }, .. } = self.stream;
        let len = (expected_len - self.inflated_offset).min(len as u64) as usize;
        self.read_segment(len, segment)?;
        ensure!(
            segment.range.len() == len,
            "{chunk_name} data is truncated: inflated length is {}, expected {expected_len}",
            self.inflated_offset
        );
        Ok(())
    }

    /// Replaces `segment` with the next `len` bytes, or with fewer if the inflater finishes or pauses.
    fn read_segment(&mut self, len: usize, segment: &mut Segment) -> Result<()> {
        let start = self.history.len() - self.pending_len;
        if segment.buffer.len() < WINDOW_LEN + len + MAX_OVERSHOOT {
            segment.buffer = memory::try_alloc_zeroed(WINDOW_LEN + len + MAX_OVERSHOOT)?;
        }
        segment.buffer[..self.history.len()].copy_from_slice(&self.history);
        let result = self.inflater.inflate_until(&mut segment.buffer, self.history.len(), start + len);
        let position = result.map_err(|error| self.convert_error(error))?;
        segment.range = start..position.min(start + len);
        self.pending_len = position - segment.range.end;
        self.history.clear();
        self.history
            .extend_from_slice(&segment.buffer[segment.range.end.saturating_sub(WINDOW_LEN)..position]);
        self.inflated_offset += segment.range.len() as u64;
        Ok(())
    }

    fn convert_error(&self, error: InflateError) -> Error {
        let ZlibStream { chunk_name, bytes, .. } = self.stream;
        let len = bytes.len();
        match error {
            InflateError::Truncated => {
                format_err!(
                    "{chunk_name} data is truncated: the zlib stream is unterminated after {len} bytes"
                )
            }
            InflateError::Damaged(reason) => format_err!(
                "{chunk_name} data is damaged: {reason} at offset {} of {len}",
                self.inflater.input_offset()
            ),
        }
    }

    /// Passes the scanlines before `end_offset` to `on_segment`.
    fn stream_segments(
        &mut self,
        end_offset: u64,
        segment_len: usize,
        is_pipelined: bool,
        on_segment: SegmentSink,
    ) -> Result<()> {
        let mut read_next = |segment: &mut Segment| {
            self.read_scanlines((end_offset - self.inflated_offset).min(segment_len as u64) as usize, segment)
        };
        let mut segment = Segment::default();
        let mut next_segment = Segment::default();
        read_next(&mut segment)?;
        while !segment.range.is_empty() {
            if is_pipelined && segment.range.len() == segment_len {
                let (read_result, sink_result) =
                    rayon::join(|| read_next(&mut next_segment), || on_segment(segment.bytes()));
                sink_result.and(read_result)?;
                std::mem::swap(&mut segment, &mut next_segment);
            } else {
                on_segment(segment.bytes())?;
                read_next(&mut segment)?;
            }
        }
        Ok(())
    }

    fn collect_segments(&mut self, segment_len: usize) -> Result<Vec<Segment>> {
        let mut segments = Vec::new();
        while self.inflated_offset < self.stream.scanlines.expected_len {
            self.read_scanlines(segment_len, segments.push_mut(Segment::default()))?;
        }
        Ok(segments)
    }

    /// Whether a block starts at `stream_offset`, with no output before it that has not been read.
    fn is_at_block_start(&mut self, stream_offset: usize) -> Result<bool> {
        let mut segment = Segment::default();
        self.inflater.pause_offset = Some(stream_offset);
        self.read_segment(1, &mut segment)?;
        let is_paused = self.inflater.is_paused() && segment.range.is_empty();
        self.inflater.pause_offset = None;
        self.pending_len += segment.range.len();
        self.inflated_offset -= segment.range.len() as u64;
        Ok(is_paused)
    }

    /// Takes the state of a reader that started where this one is.
    fn continue_from(&mut self, mut tail_reader: Self) {
        let missing_len = WINDOW_LEN - (tail_reader.history.len() - tail_reader.pending_len);
        tail_reader.history.splice(..0, self.history.drain(self.history.len().saturating_sub(missing_len)..));
        tail_reader.inflater.has_reserved_length |= self.inflater.has_reserved_length;
        *self = tail_reader;
    }
}

/// Checks the inflated bytes of a stream, and what follows its scanlines.
pub struct StreamValidator<'a> {
    stream: &'a ZlibStream<'a>,
    scanlines: ScanlineValidator,
    checksum: libdeflater::Adler32,
}

impl StreamValidator<'_> {
    pub fn update(&mut self, segment: &[u8]) -> Result<()> {
        if self.stream.strictness == Strictness::Lenient {
            return Ok(());
        }
        self.checksum.update(segment);
        self.scanlines.update(segment)
    }

    /// Validates the bytes that `reader` has not returned.
    pub fn finish(mut self, mut reader: SegmentReader) -> Result<StreamSummary> {
        let ZlibStream { chunk_name, bytes, has_zlib_wrapper, frame, strictness, .. } = self.stream;
        if *strictness == Strictness::Lenient {
            return Ok(StreamSummary::default());
        }
        let expected_len = self.scanlines.expected_len;
        let max_len = expected_len * 2 + MAX_EXCESS_BYTES;
        let mut segment = Segment::default();
        while reader.pending_len > 0 || !reader.inflater.is_finished() {
            reader.read_segment(WINDOW_LEN, &mut segment)?;
            self.update(segment.bytes())?;
            ensure!(
                self.scanlines.actual_len <= max_len,
                "{chunk_name} has far more data than its size requires: inflated length exceeds {max_len}, \
                 expected {expected_len}"
            );
        }
        let mut end_offset = reader.inflater.input_offset();
        let mut checksum_error = frame.verify_crcs().err();
        let mut has_valid_adler = false;
        if *has_zlib_wrapper {
            let stored = get_array(bytes, end_offset).map(u32::from_be_bytes);
            let stored = stored.ok_or_else(|| reader.convert_error(InflateError::Truncated))?;
            let actual = self.checksum.sum();
            has_valid_adler = stored == actual;
            if !has_valid_adler {
                checksum_error = Some(format_err!(
                    "{chunk_name} data is damaged: Adler-32 is {stored:#010x}, expected {actual:#010x}"
                ));
            }
            end_offset += size_of::<u32>();
        }
        if !has_valid_adler {
            frame.verify_crcs()?;
        }
        // libpng allocates only the window that the zlib header declares.
        let window_len = 256 << (bytes[0] >> 4);
        let is_conforming = checksum_error.is_none()
            && self.scanlines.actual_len == expected_len
            && !reader.inflater.has_reserved_length
            && end_offset == bytes.len()
            && window_len >= expected_len.min(WINDOW_LEN as u64);
        Ok(StreamSummary { is_conforming, checksum_error, uses_filters: self.scanlines.uses_filters })
    }
}
