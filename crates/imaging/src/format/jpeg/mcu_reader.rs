//! Iterates over the MCUs of a scan, handling byte stuffing, restart markers and the end of the data.

use std::ops::Range;

use super::bit_reader::{BitReader, WINDOW_LEN, Window};
use super::segments::{Marker, find_escape, find_marker, get_restart_code};
use crate::format::{Result, bail, ensure};
use crate::simd::vectorized;

/// An upper bound on one MCU: 10 blocks of 64 symbols of 31 bits.
const MAX_MCU_BYTES: usize = 2560;
const MAX_BACKTRACK_BYTES: usize = 64;

/// File offsets that lie inside a scan but that no MCU uses.
pub type UnusedRanges = Vec<Range<usize>>;

/// Decodes the symbols of one type of scan.
pub trait McuDecoder {
    /// Returns `None` if the MCU has an invalid symbol.
    fn decode_mcu(&mut self, reader: &mut BitReader, mcu_index: usize) -> Option<()>;

    /// Called at each restart marker.
    fn reset_state(&mut self) {}
}

/// The location of a scan's data, and its division into MCUs and restart intervals.
#[derive(Clone)]
pub struct ScanExtent {
    /// The file offsets of the entropy-coded data.
    pub entropy_range: Range<usize>,
    pub mcu_count: usize,
    pub mcus_per_row: usize,
    /// The number of MCUs between restart markers, or zero if there are no markers.
    pub restart_interval: usize,
}

impl ScanExtent {
    /// The MCU indices of each restart interval.
    pub fn intervals(&self) -> impl Iterator<Item = Range<usize>> {
        let step = self.mcus_per_interval();
        (0..self.mcu_count).step_by(step).map(move |start| start..self.mcu_count.min(start + step))
    }

    pub fn start_cursor(&self) -> Cursor {
        Cursor { offset: self.entropy_range.start, bit: 0, mcu_index: 0 }
    }

    fn mcus_per_interval(&self) -> usize {
        if self.restart_interval == 0 { self.mcu_count } else { self.restart_interval }
    }
}

/// The position at which an MCU starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor {
    /// The byte offset in the file.
    pub offset: usize,
    /// The bit within that byte, from the most significant.
    pub bit: u32,
    pub mcu_index: usize,
}

impl Cursor {
    /// The offset in the file, in bits.
    pub fn bit_offset(self) -> u64 {
        self.offset as u64 * 8 + u64::from(self.bit)
    }
}

pub struct McuReader<'a> {
    data: &'a [u8],
    extent: &'a ScanExtent,
    /// After an error, this is past the MCU that caused it.
    pub cursor: Cursor,
    pub unused_ranges: UnusedRanges,
    window: Box<Window>,
}

impl<'a> McuReader<'a> {
    pub fn new(data: &'a [u8], extent: &'a ScanExtent, cursor: Cursor) -> Self {
        let data = &data[..extent.entropy_range.end];
        Self { data, extent, cursor, unused_ranges: Vec::new(), window: Box::new([0; _]) }
    }

    /// Stops before MCU `end_mcu`, or before the first MCU that starts at or after `end_offset`.
    pub fn read_mcus(
        &mut self,
        decoder: &mut impl McuDecoder,
        end_offset: usize,
        end_mcu: usize,
    ) -> Result<()> {
        let mcus_per_interval = self.extent.mcus_per_interval();
        while self.cursor.mcu_index < end_mcu && self.cursor.offset < end_offset {
            let interval_index = self.cursor.mcu_index / mcus_per_interval;
            let interval_end = self.extent.mcu_count.min((interval_index + 1) * mcus_per_interval);
            self.read_window(decoder, end_offset, end_mcu.min(interval_end))?;
            if self.cursor.mcu_index == interval_end {
                self.finish_interval(interval_index)?;
                decoder.reset_state();
            }
        }
        Ok(())
    }

    fn finish_interval(&mut self, interval_index: usize) -> Result<()> {
        let data = self.data;
        let Cursor { offset, bit, mcu_index } = self.cursor;
        let used_end = if bit == 0 { offset } else { skip_stuffed_byte(data, offset) };
        let marker_range = if mcu_index == self.extent.mcu_count {
            data.len()..data.len()
        } else {
            let Some(marker) = find_marker(data, used_end) else {
                bail!(
                    "scan data is truncated at offset {}: no restart marker follows MCU {mcu_index}",
                    data.len()
                );
            };
            ensure_restart_sequence(marker, interval_index)?;
            marker.start..marker.end
        };
        if used_end < marker_range.start {
            self.unused_ranges.push(used_end..marker_range.start);
        }
        self.cursor = Cursor { offset: marker_range.end, bit: 0, mcu_index };
        Ok(())
    }

    /// Decodes the MCUs that start in one window. A lookahead after the window completes the last one.
    fn read_window(
        &mut self,
        decoder: &mut impl McuDecoder,
        end_offset: usize,
        end_mcu: usize,
    ) -> Result<()> {
        let data = self.data;
        let start = self.cursor;
        let Unstuffed { len, source_end: mut offset } =
            unstuff_bytes(data, start.offset, end_offset, &mut self.window[..WINDOW_LEN - MAX_MCU_BYTES]);
        let lookahead = unstuff_bytes(data, offset, usize::MAX, &mut self.window[len..len + MAX_MCU_BYTES]);
        let valid_len = len + lookahead.len;
        // At the end of the data, the remaining MCUs may take no bits.
        let end_bit = len * 8 + usize::from(lookahead.len == 0);
        let WindowProgress { bit_position, mcu_index, is_valid } =
            decode_window(&self.window, start.bit, end_bit, start.mcu_index..end_mcu, decoder);

        // Map the window position to a file offset, starting from the nearer end of the window.
        let consumed_len = valid_len.min(bit_position / 8);
        if consumed_len + MAX_BACKTRACK_BYTES < len {
            offset =
                unstuff_bytes(data, start.offset, usize::MAX, &mut self.window[..consumed_len]).source_end;
        } else {
            (len..consumed_len).for_each(|_| offset = skip_stuffed_byte(data, offset));
            for &unread_byte in self.window[consumed_len.min(len)..len].iter().rev() {
                offset -= 1;
                while unread_byte == 0xff && offset > start.offset && data[offset - 1] == 0xff {
                    offset -= 1;
                }
            }
        }
        self.cursor = Cursor { offset, bit: bit_position as u32 % 8, mcu_index };
        // An invalid code within 16 bits of the end may be the prefix of a valid one.
        let required_bits = bit_position + if is_valid { 0 } else { 16 };
        let mcu_count = self.extent.mcu_count;
        ensure!(
            required_bits <= valid_len * 8,
            "scan data is truncated at offset {offset}, in MCU {mcu_index} of {mcu_count}"
        );
        // Without `offset`, because a validator and a decoder stop at different bits of an invalid MCU.
        ensure!(is_valid, "scan data is damaged: invalid symbol in MCU {mcu_index} of {mcu_count}");
        Ok(())
    }
}

/// Checks that `marker` is the restart marker that follows restart interval `interval_index`.
pub fn ensure_restart_sequence(marker: Marker, interval_index: usize) -> Result<()> {
    let Marker { start, code, .. } = marker;
    let expected_code = get_restart_code(interval_index);
    ensure!(
        code == expected_code,
        "a restart interval is missing: marker at offset {start} is 0xff{code:02x}, expected 0xff{expected_code:02x}"
    );
    Ok(())
}

/// The state after the last MCU that [`decode_window`] decoded.
struct WindowProgress {
    bit_position: usize,
    mcu_index: usize,
    is_valid: bool,
}

fn decode_window(
    window: &Window,
    first_bit: u32,
    end_bit: usize,
    mcu_range: Range<usize>,
    decoder: &mut impl McuDecoder,
) -> WindowProgress {
    vectorized!(_ => {
        let mut reader = BitReader::new(window, first_bit);
        let mut mcu_index = mcu_range.start;
        let mut is_valid = true;
        loop {
            is_valid &= decoder.decode_mcu(&mut reader, mcu_index).is_some();
            mcu_index += 1;
            if !is_valid || mcu_index == mcu_range.end || reader.position() >= end_bit {
                break WindowProgress { bit_position: reader.position(), mcu_index, is_valid };
            }
        }
    })
}

struct Unstuffed {
    /// The number of bytes written.
    len: usize,
    /// The offset of the first source byte that was not read.
    source_end: usize,
}

/// Copies from `offset` without stuffed zeros, until a marker, `end_offset` or the end of `output`.
fn unstuff_bytes(data: &[u8], mut offset: usize, end_offset: usize, output: &mut [u8]) -> Unstuffed {
    let mut len = 0;
    loop {
        let limit = data.len().min(end_offset).min(offset + output.len() - len).max(offset);
        let literal_len = memchr::memchr(0xff, &data[offset..limit]).unwrap_or(limit - offset);
        output[len..][..literal_len].copy_from_slice(&data[offset..][..literal_len]);
        len += literal_len;
        offset += literal_len;
        if offset == limit {
            break;
        }
        let Some(Marker { code: 0, end, .. }) = find_escape(data, offset) else { break };
        output[len] = 0xff;
        len += 1;
        offset = end;
    }
    Unstuffed { len, source_end: offset }
}

/// Returns the offset after the data byte at `offset` and any stuffing that follows it.
pub fn skip_stuffed_byte(data: &[u8], offset: usize) -> usize {
    if data[offset] == 0xff {
        find_escape(data, offset).map_or(data.len(), |escape| escape.end)
    } else {
        offset + 1
    }
}

#[cfg(test)]
mod tests {
    use super::super::segments::RST0;
    use super::*;

    /// Decodes each MCU as one integer of `bit_width` bits.
    struct FixedWidthDecoder {
        bit_width: u32,
        values: Vec<u64>,
    }

    impl McuDecoder for FixedWidthDecoder {
        fn decode_mcu(&mut self, reader: &mut BitReader, _: usize) -> Option<()> {
            self.values.push(reader.read_bits(self.bit_width));
            Some(())
        }
    }

    struct DecodedScan {
        values: Vec<u64>,
        unused_ranges: UnusedRanges,
    }

    fn decode_scan(
        data: &[u8],
        bit_width: u32,
        mcu_count: usize,
        restart_interval: usize,
    ) -> Result<DecodedScan> {
        let extent =
            ScanExtent { entropy_range: 0..data.len(), mcu_count, mcus_per_row: mcu_count, restart_interval };
        let mut decoder = FixedWidthDecoder { bit_width, values: Vec::new() };
        let mut reader = McuReader::new(data, &extent, extent.start_cursor());
        reader.read_mcus(&mut decoder, usize::MAX, mcu_count)?;
        Ok(DecodedScan { values: decoder.values, unused_ranges: reader.unused_ranges })
    }

    #[test]
    fn stuffed_zeros_are_skipped() {
        let scan = decode_scan(&[0x12, 0xff, 0, 0x34], 12, 2, 0).unwrap();
        assert_eq!(scan.values, [0x12f, 0xf34]);
        assert!(scan.unused_ranges.is_empty());
    }

    #[test]
    fn restart_intervals_are_byte_aligned_and_report_unused_bytes() {
        let scan = decode_scan(&[0xab, 0xff, 0, 7, 0xff, RST0, 0xcd, 9], 4, 2, 1).unwrap();
        assert_eq!(scan.values, [0xa, 0xc]);
        assert_eq!(scan.unused_ranges, [1..4, 7..8]);
    }

    #[test]
    fn truncation_and_skipped_restart_markers_are_reported_with_offsets() {
        let format_error = |result: Result<DecodedScan>| format!("{:?}", result.err());
        let message = format_error(decode_scan(&[0x12, 0x34], 9, 2, 0));
        assert!(message.contains("truncated at offset 2, in MCU 2 of 2"), "{message}");
        let message = format_error(decode_scan(&[0x12, 0xff, RST0 + 1, 0x34], 8, 2, 1));
        assert!(message.contains("marker at offset 1 is 0xffd1, expected 0xffd0"), "{message}");
    }

    #[test]
    fn bit_position_is_preserved_across_windows() {
        let unstuffed: Vec<u8> =
            (0..3 * WINDOW_LEN).map(|index| if index % 3 == 0 { 0xff } else { index as u8 }).collect();
        let stuffed: Vec<u8> = unstuffed
            .iter()
            .flat_map(|&byte| [byte, 0].into_iter().take(1 + usize::from(byte == 0xff)))
            .collect();
        let get_bit = |index: usize| u64::from(unstuffed[index / 8] >> (7 - index % 8) & 1);
        let mcu_count = unstuffed.len() * 8 / 13;
        let expected = (0..mcu_count)
            .map(|mcu_index| (0..13).fold(0, |value, bit| value << 1 | get_bit(13 * mcu_index + bit)));
        assert!(decode_scan(&stuffed, 13, mcu_count, 0).unwrap().values.into_iter().eq(expected));
    }
}
