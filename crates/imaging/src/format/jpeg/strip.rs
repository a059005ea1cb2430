//! Copies only the segments that decoding needs, and repairs the fields that make libjpeg warn.

use std::ops::Range;

use super::frame::Frame;
use super::huffman::{self, TableDefinition, split_table_selector};
use super::metadata::{ADOBE_TRANSFORM_OFFSET, parse_adobe_header, parse_jfif_header};
use super::segment_writer::{write_frame_header, write_huffman_table, write_segment};
use super::segments::{APP0, APP14, DAC, DHT, DQT, DRI, EOI, SOI, SOS, Segment, Segments};
use super::standard_tables::HUFFMAN_TABLES;
use crate::format::Result;
use crate::memory;

/// Omits `unused_ranges` from the scans. A damaged file is copied up to its first malformed segment.
pub fn strip_metadata(data: &[u8], frame: &Frame, unused_ranges: &[Range<usize>]) -> Result<Vec<u8>> {
    copy_segments(data, frame, unused_ranges, |_| false)
}

/// As [`strip_metadata`], but also copies the other segments for which `should_keep` is true.
pub fn copy_segments(
    data: &[u8],
    frame: &Frame,
    unused_ranges: &[Range<usize>],
    should_keep: fn(&Segment) -> bool,
) -> Result<Vec<u8>> {
    let should_renumber = frame.has_duplicate_ids();
    let mut output = memory::try_with_capacity(data.len() + 512)?;
    output.extend([0xff, SOI]);
    // The standard tables whose slots no DHT segment has defined yet.
    let mut implicit_tables = HUFFMAN_TABLES.to_vec();
    let mut is_jfif_allowed = true;
    let mut is_adobe_allowed = true;
    let mut unused_ranges = unused_ranges.iter().peekable();
    let mut last_scan_end = 0;
    let mut scanned_component_count = 0;
    for segment in Segments::new(data).map_while(Result::ok) {
        let marker = segment.marker;
        match marker {
            // The JFIF and Adobe headers determine the colour model.
            APP0 if is_jfif_allowed && let Some(mut header) = parse_jfif_header(&segment) => {
                is_jfif_allowed = false;
                // An unknown major version becomes 1.01.
                if header[5] != 1 {
                    header[5..7].fill(1);
                }
                write_segment(&mut output, marker, &[&header, &[0, 0]]);
            }
            APP14 if is_adobe_allowed && let Some(mut header) = parse_adobe_header(&segment) => {
                is_adobe_allowed = false;
                if header[ADOBE_TRANSFORM_OFFSET] != 0 {
                    header[ADOBE_TRANSFORM_OFFSET] = if frame.components.len() == 4 { 2 } else { 1 };
                }
                write_segment(&mut output, marker, &[&header]);
            }
            DHT => {
                let definitions = huffman::parse_definitions(segment.payload)?;
                implicit_tables
                    .retain(|table| definitions.iter().all(|definition| definition.slot != table.slot));
                write_segment(&mut output, marker, &[segment.payload]);
            }
            SOS => {
                is_jfif_allowed = false;
                is_adobe_allowed = false;
                let mut header = segment.payload.to_vec();
                let Some(([_, selectors @ ..], progression)) = header.split_last_chunk_mut::<3>() else {
                    break;
                };
                let selectors = selectors.as_chunks_mut().0;
                if should_renumber {
                    let indices =
                        frame.find_component_indices(selectors.iter().map(|&[id, _]| id)).unwrap_or_default();
                    selectors.iter_mut().zip(indices).for_each(|([id, _], index)| *id = index as u8 + 1);
                }
                if frame.is_sequential() {
                    let is_used = |table: &mut TableDefinition| {
                        selectors
                            .iter()
                            .any(|&[_, selector]| split_table_selector(selector).contains(&table.slot))
                    };
                    implicit_tables
                        .extract_if(.., is_used)
                        .for_each(|table| write_huffman_table(&mut output, &table));
                    // Sequential decoding ignores these fields, and some phones write invalid values.
                    *progression = [0, 63, 0];
                }
                scanned_component_count += selectors.len();
                write_segment(&mut output, marker, &[&header]);

                let Range { start: mut offset, end } = segment.entropy_range;
                while let Some(range) = unused_ranges.next_if(|range| range.end <= end) {
                    output.extend_from_slice(&data[offset..range.start]);
                    offset = range.end;
                }
                output.extend_from_slice(&data[offset..end]);
                last_scan_end = output.len();
                if !frame.is_progressive() && scanned_component_count >= frame.components.len() {
                    break;
                }
            }
            DQT | DRI | DAC => write_segment(&mut output, marker, &[segment.payload]),
            _ if segment.is_frame_header() => write_frame_header(&mut output, frame),
            _ if should_keep(&segment) => write_segment(&mut output, marker, &[segment.payload]),
            _ => {}
        }
    }
    output.truncate(last_scan_end);
    output.extend([0xff, EOI]);
    Ok(output)
}
