//! Copies a JPEG as a source, and tags a stored one.

use super::frame::Frame;
use super::metadata::ICC_SIGNATURE;
use super::segment_writer::write_segment;
use super::segments::{APP2, DQT, Segment, read_header_segments};
use super::strip::copy_segments;
use crate::format::bytes::locate_subslice;
use crate::format::tag::{Tag, iter_nibbles};
use crate::format::{Result, format_err};
use crate::memory;

/// The encoder uses no quantization table above 1.
const UNUSED_TABLE_SLOT: u8 = 3;

pub fn copy_image_data(data: &[u8]) -> Result<Vec<u8>> {
    let is_profile = |segment: &Segment| segment.marker == APP2 && segment.payload.starts_with(ICC_SIGNATURE);
    copy_segments(data, &Frame::parse(data)?, &[], is_profile)
}

/// Adds a quantization table that no component refers to.
pub fn embed_tag(file: &[u8], tag: Tag) -> Result<Vec<u8>> {
    let last_table = read_header_segments(file).filter(|segment| segment.marker == DQT).last();
    let last_table = last_table.ok_or_else(|| format_err!("DQT segment is missing"))?;
    let (head, tail) = file.split_at(locate_subslice(file, last_table.payload).end);
    // A quantization step must not be 0.
    let mut steps: Vec<_> = iter_nibbles(tag).map(|nibble| nibble + 1).collect();
    steps.resize(64, 1);
    let mut segment = Vec::new();
    write_segment(&mut segment, DQT, &[&[UNUSED_TABLE_SLOT], &steps]);
    Ok(memory::try_concat(&[head, &segment, tail])?)
}
