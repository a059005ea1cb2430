//! Splits a JPEG into marker segments. As in libjpeg, extraneous bytes between them are skipped.

use std::ops::Range;

use crate::format::{Result, bail, ensure, format_err};

pub const DHT: u8 = 0xc4;
pub const DAC: u8 = 0xcc;
pub const RST0: u8 = 0xd0;
pub const RST7: u8 = 0xd7;
pub const SOI: u8 = 0xd8;
pub const EOI: u8 = 0xd9;
pub const SOS: u8 = 0xda;
pub const DQT: u8 = 0xdb;
pub const DNL: u8 = 0xdc;
pub const DRI: u8 = 0xdd;
pub const APP0: u8 = 0xe0;
pub const APP1: u8 = 0xe1;
pub const APP2: u8 = 0xe2;
pub const APP14: u8 = 0xee;
const TEM: u8 = 0x01;
const COM: u8 = 0xfe;

pub struct Segment<'a> {
    pub marker: u8,
    /// The bytes after the length field.
    pub payload: &'a [u8],
    /// The file offsets of a scan's entropy-coded data. Empty unless `marker` is SOS.
    pub entropy_range: Range<usize>,
}

impl Segment<'_> {
    pub fn is_frame_header(&self) -> bool {
        matches!(self.marker, 0xc0..=0xcf) && !matches!(self.marker, DHT | DAC)
    }
}

/// Yields the segments before EOI, or an error if the file ends without that marker.
pub struct Segments<'a> {
    data: &'a [u8],
    offset: usize,
    stop_marker: u8,
}

impl<'a> Segments<'a> {
    pub fn new(data: &'a [u8]) -> Self {
        Self::with_stop_marker(data, EOI)
    }

    pub fn with_stop_marker(data: &'a [u8], stop_marker: u8) -> Self {
        Self { data, offset: 2, stop_marker }
    }

    /// The bytes after the last marker or segment that was read.
    pub fn remaining_bytes(&self) -> &'a [u8] {
        &self.data[self.offset..]
    }

    fn read_segment(&mut self) -> Result<Option<Segment<'a>>> {
        let data = self.data;
        let marker = loop {
            let Some(Marker { start, code, end }) = find_marker(data, self.offset) else {
                bail!("the file is truncated at {} bytes, before its EOI marker", data.len());
            };
            self.offset = end;
            match code {
                _ if code == EOI || code == self.stop_marker => return Ok(None),
                TEM | RST0..=RST7 => {}
                0xc0..=0xc7 | 0xc9..=0xcf | SOS..=DRI | APP0..=0xef | COM => break code,
                _ => bail!("unexpected marker 0xff{code:02x} at offset {start}"),
            }
        };
        let offset = self.offset;
        let read_bytes = |len: usize| {
            let available = data.len() - offset;
            data.get(offset..offset + len).ok_or_else(|| {
                format_err!("segment 0xff{marker:02x} at offset {offset} is truncated to {available} bytes, expected at least {len}")
            })
        };
        let length_field = read_bytes(2)?;
        let len = usize::from(u16::from_be_bytes([length_field[0], length_field[1]]));
        ensure!(
            len >= 2,
            "segment 0xff{marker:02x} at offset {offset} is damaged: length is {len}, expected at least 2"
        );
        let payload = &read_bytes(len)?[2..];
        let payload_end = offset + len;
        self.offset = if marker == SOS { find_scan_end(data, payload_end) } else { payload_end };
        Ok(Some(Segment { marker, payload, entropy_range: payload_end..self.offset }))
    }
}

impl<'a> Iterator for Segments<'a> {
    type Item = Result<Segment<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read_segment().transpose()
    }
}

/// Yields the segments before the first scan. Stops at a malformed one, which validation reports.
pub fn read_header_segments(data: &[u8]) -> impl Iterator<Item = Segment<'_>> {
    Segments::with_stop_marker(data, SOS).map_while(Result::ok)
}

/// One or more 0xFF bytes and the code that follows them.
#[derive(Clone, Copy)]
pub struct Marker {
    /// The offset of the first 0xFF.
    pub start: usize,
    pub code: u8,
    /// The offset after `code`.
    pub end: usize,
}

/// The code of the restart marker that follows restart interval `interval_index`.
pub fn get_restart_code(interval_index: usize) -> u8 {
    RST0 + (interval_index % 8) as u8
}

/// Finds the next marker at or after `offset`, counting a stuffed 0xFF as a marker with code 0.
pub fn find_escape(data: &[u8], offset: usize) -> Option<Marker> {
    let start = offset + memchr::memchr(0xff, data.get(offset..)?)?;
    let code_offset = start + data[start..].iter().position(|&byte| byte != 0xff)?;
    Some(Marker { start, code: data[code_offset], end: code_offset + 1 })
}

/// Finds the next marker at or after `offset`, skipping stuffed bytes.
pub fn find_marker(data: &[u8], mut offset: usize) -> Option<Marker> {
    loop {
        match find_escape(data, offset)? {
            Marker { code: 0, end, .. } => offset = skip_entropy_data(data, end),
            marker => return Some(marker),
        }
    }
}

/// Skips whole chunks in which no marker starts, which is much faster than stopping at each stuffed byte.
fn skip_entropy_data(data: &[u8], offset: usize) -> usize {
    const CHUNK_LEN: usize = 64;
    let chunks = data[offset..].as_chunks::<CHUNK_LEN>().0;
    let shifted_chunks = data.get(offset + 1..).unwrap_or_default().as_chunks::<CHUNK_LEN>().0;
    let has_no_marker = |&(chunk, shifted): &(&[u8; CHUNK_LEN], &[u8; CHUNK_LEN])| {
        let pairs = chunk.iter().zip(shifted);
        pairs.fold(0, |codes, (&byte, &next)| codes | if byte == 0xff { next } else { 0 }) == 0
    };
    offset + CHUNK_LEN * chunks.iter().zip(shifted_chunks).take_while(has_no_marker).count()
}

fn find_scan_end(data: &[u8], mut offset: usize) -> usize {
    loop {
        match find_marker(data, offset) {
            Some(Marker { code: RST0..=RST7, end, .. }) => offset = end,
            Some(marker) => return marker.start,
            None => return data.len(),
        }
    }
}
