//! Decodes Group 3 and Group 4 fax rows (ITU-T T.4 and T.6), with the code tables of the `fax` crate.

use std::convert::Infallible;

use fax::BitReader;
use fax::maps::{Mode, black, mode, white};

use super::page::Compression;
use crate::format::{Result, Size, bail, ensure};

/// An EOL code is this many zeros, or more with fill bits, and a one.
const EOL_ZERO_COUNT: usize = 11;
/// A strip may have this many undecodable rows, or half of its rows if that is more.
const MIN_INVALID_ROW_LIMIT: u32 = 16;
/// Noise that damages a row can also destroy the EOL codes of this many rows.
const MAX_LOST_ROWS_PER_ERROR: u32 = 2;

pub struct FaxDecoder {
    compression: Compression,
    size: Size,
    bit_offset: usize,
    row_index: u32,
    /// The columns at which the previous row changes colour, starting from white. Those of zero-length runs
    /// are kept, because the encoders that write such runs refer to them in the next row.
    reference_changes: Vec<u32>,
    changes: Vec<u32>,
    has_eol_codes: bool,
    is_previous_row_damaged: bool,
    invalid_row_count: u32,
    /// The number of rows that may be missing at the end of the data.
    lost_row_allowance: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum RowError {
    InvalidCode,
    WrongLength,
}

type RowResult<T = ()> = std::result::Result<T, RowError>;

impl FaxDecoder {
    pub fn new(compression: Compression, size: Size) -> Self {
        Self {
            compression,
            size,
            bit_offset: 0,
            row_index: 0,
            reference_changes: Vec::new(),
            changes: Vec::new(),
            has_eol_codes: false,
            is_previous_row_damaged: false,
            invalid_row_count: 0,
            lost_row_allowance: 0,
        }
    }

    /// Two vectors of changes, each of which can grow to twice its length and be reallocated.
    pub fn estimate_memory(width: u32) -> u64 {
        2 * 3 * 4 * (compute_max_change_count(width) as u64 + 2)
    }

    /// Sets the bits of the black pixels in `output`, which is whole rows of zeros.
    pub fn decode_rows(&mut self, input: &[u8], output: &mut [u8]) -> Result<()> {
        let mut cursor = BitCursor { data: input, offset: self.bit_offset };
        for row in output.chunks_mut(self.size.width.div_ceil(8) as usize) {
            self.changes.clear();
            match self.compression {
                Compression::Group3 { is_two_dimensional } => {
                    self.decode_group_3_row(&mut cursor, is_two_dimensional)?;
                }
                _ => self.decode_unsynchronized_row(&mut cursor)?,
            }
            std::mem::swap(&mut self.changes, &mut self.reference_changes);
            for run in self.reference_changes.chunks(2) {
                set_bits(row, run[0] as usize, *run.get(1).unwrap_or(&self.size.width) as usize);
            }
            self.row_index += 1;
        }
        self.bit_offset = cursor.offset;
        Ok(())
    }

    /// Without EOL codes, no later row can be found after an error.
    fn decode_unsynchronized_row(&mut self, cursor: &mut BitCursor) -> Result<()> {
        let result = if self.compression == Compression::Group4 {
            cursor.skip_eol();
            self.decode_two_dimensional_row(cursor)
        } else {
            cursor.offset = cursor.offset.next_multiple_of(8);
            self.decode_one_dimensional_row(cursor)
        };
        if cursor.is_past_end() || result.is_err() && cursor.count_zeros() >= EOL_ZERO_COUNT {
            return self.fail_as_truncated();
        }
        let Self { row_index, size, .. } = *self;
        match result {
            Ok(()) => Ok(()),
            Err(RowError::InvalidCode) => bail!("fax data is damaged: row {row_index} has an invalid code"),
            Err(RowError::WrongLength) => {
                bail!("fax data is damaged: row {row_index} does not have {} pixels", size.width)
            }
        }
    }

    /// A received fax often has damaged rows. Decoding resumes at the next EOL code.
    fn decode_group_3_row(&mut self, cursor: &mut BitCursor, is_two_dimensional: bool) -> Result<()> {
        let mut has_row = true;
        if cursor.skip_eol() {
            self.has_eol_codes = true;
        } else if self.has_eol_codes || self.is_previous_row_damaged {
            let has_stray_bits = cursor.offset + cursor.count_zeros() < cursor.len();
            has_row = cursor.seek_past_eol();
            self.lost_row_allowance += if has_stray_bits && has_row { MAX_LOST_ROWS_PER_ERROR } else { 0 };
        }
        if !has_row {
            let Some(allowance) = self.lost_row_allowance.checked_sub(1) else {
                return self.fail_as_truncated();
            };
            self.lost_row_allowance = allowance;
            return Ok(());
        }

        let row_start = cursor.offset;
        let result = if is_two_dimensional && !cursor.read_bit() {
            self.decode_two_dimensional_row(cursor)
        } else {
            self.decode_one_dimensional_row(cursor)
        };
        if cursor.is_past_end() || result.is_err() && cursor.offset + cursor.count_zeros() >= cursor.len() {
            return self.fail_as_truncated();
        }
        if let Err(error) = result {
            // A wrong code can have consumed the first zeros of the next EOL code.
            cursor.offset = row_start;
            self.conceal_row(error)?;
        }
        self.is_previous_row_damaged = result.is_err();
        Ok(())
    }

    /// Repeats the previous row if it is intact, and otherwise completes the decoded part with white.
    fn conceal_row(&mut self, error: RowError) -> Result<()> {
        self.invalid_row_count += u32::from(error == RowError::InvalidCode || self.changes.is_empty());
        let limit = MIN_INVALID_ROW_LIMIT.max(self.size.height / 2).min(self.size.height.max(2) - 1);
        ensure!(self.invalid_row_count <= limit, "fax data is damaged: more than {limit} rows are invalid");
        if !self.is_previous_row_damaged {
            self.changes.clone_from(&self.reference_changes);
        } else if self.changes.len() % 2 == 1 {
            self.changes.pop();
        }
        Ok(())
    }

    fn fail_as_truncated(&self) -> Result<()> {
        bail!("fax data is truncated: it ends in row {} of {}", self.row_index, self.size.height)
    }

    fn decode_one_dimensional_row(&mut self, cursor: &mut BitCursor) -> RowResult {
        while self.decode_run(cursor, self.changes.last().copied().unwrap_or(0))? < self.size.width {}
        Ok(())
    }

    fn decode_two_dimensional_row(&mut self, cursor: &mut BitCursor) -> RowResult {
        let width = self.size.width;
        // In the terms of T.4, `column` is a0, and `index` selects b1.
        let (mut column, mut index) = (0, 0);
        while column < width {
            let get_reference = |index: usize| self.reference_changes.get(index).copied().unwrap_or(width);
            while !self.changes.is_empty() && get_reference(index) <= column {
                index += 2;
            }
            column = match cursor.decode_code(mode::decode)? {
                Mode::Pass => {
                    index += 2;
                    get_reference(index - 1)
                }
                Mode::Horizontal => {
                    let middle = self.decode_run(cursor, column)?;
                    self.decode_run(cursor, middle)?
                }
                Mode::Vertical(shift) => {
                    let change = get_reference(index).checked_add_signed(shift.into());
                    let change = change.filter(|&change| change >= column).ok_or(RowError::InvalidCode)?;
                    index = if shift < 0 && index > 0 { index - 1 } else { index + 1 };
                    self.push_change(change)?
                }
                Mode::Extension | Mode::EOF => return Err(RowError::InvalidCode),
            };
        }
        Ok(())
    }

    /// Decodes a run that begins at column `start`, and returns its end.
    fn decode_run(&mut self, cursor: &mut BitCursor, start: u32) -> RowResult<u32> {
        let is_white = self.changes.len().is_multiple_of(2);
        let mut end = start;
        loop {
            let len =
                if is_white { cursor.decode_code(white::decode) } else { cursor.decode_code(black::decode) }?;
            end += u32::from(len);
            if len < 64 || end > self.size.width {
                return self.push_change(end);
            }
        }
    }

    fn push_change(&mut self, column: u32) -> RowResult<u32> {
        let width = self.size.width;
        if self.changes.len() >= compute_max_change_count(width) {
            return Err(RowError::InvalidCode);
        }
        self.changes.push(column.min(width));
        if column > width { Err(RowError::WrongLength) } else { Ok(column) }
    }
}

/// Allows a zero-length run after each pixel.
fn compute_max_change_count(width: u32) -> usize {
    2 * width as usize + 4
}

/// Sets the bits `start..end` of `row`, most significant first.
fn set_bits(row: &mut [u8], start: usize, end: usize) {
    if start >= end {
        return;
    }
    let (first_mask, last_mask) = (0xff >> (start % 8), 0xff << (7 - (end - 1) % 8));
    match &mut row[start / 8..=(end - 1) / 8] {
        [first, middle @ .., last] => {
            *first |= first_mask;
            middle.fill(0xff);
            *last |= last_mask;
        }
        bytes => bytes[0] |= first_mask & last_mask,
    }
}

/// Reads bits most significant first. Those after the data are zeros, which form no code.
struct BitCursor<'a> {
    data: &'a [u8],
    offset: usize,
}

impl BitCursor<'_> {
    fn len(&self) -> usize {
        8 * self.data.len()
    }

    fn is_past_end(&self) -> bool {
        self.offset > self.len()
    }

    /// At least the first 25 bits of the result are valid.
    #[inline]
    fn peek_word(&self, offset: usize) -> u32 {
        let bytes = self.data.get(offset / 8..).unwrap_or_default();
        let pad_bytes = || std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0));
        u32::from_be_bytes(bytes.first_chunk().copied().unwrap_or_else(pad_bytes)) << (offset % 8)
    }

    fn read_bit(&mut self) -> bool {
        self.offset += 1;
        self.peek_word(self.offset - 1) >> 31 == 1
    }

    /// On failure nothing is consumed. An EOL code means that the row is too short.
    #[inline]
    fn decode_code<T>(&mut self, decode: impl Fn(&mut Self) -> Option<T>) -> RowResult<T> {
        let start = self.offset;
        if self.peek_word(start).leading_zeros() as usize >= EOL_ZERO_COUNT {
            return Err(RowError::WrongLength);
        }
        decode(self).ok_or_else(|| {
            self.offset = start;
            RowError::InvalidCode
        })
    }

    /// Counts the zeros before the next one. At the end of the data, the result is that of an EOL code.
    fn count_zeros(&self) -> usize {
        let mut end = self.offset;
        while end < self.len() {
            match self.peek_word(end).leading_zeros() as usize {
                count @ ..24 => return end + count - self.offset,
                _ => end += 24,
            }
        }
        (end - self.offset).max(EOL_ZERO_COUNT)
    }

    /// Consumes an EOL code if one is next.
    fn skip_eol(&mut self) -> bool {
        let zero_count = self.count_zeros();
        let is_eol = zero_count >= EOL_ZERO_COUNT && self.offset + zero_count < self.len();
        self.offset += if is_eol { zero_count + 1 } else { 0 };
        is_eol
    }

    /// Consumes everything up to the end of the next EOL code. Returns whether there is one.
    fn seek_past_eol(&mut self) -> bool {
        while self.offset < self.len() {
            if self.skip_eol() {
                return true;
            }
            self.offset += self.count_zeros() + 1;
        }
        false
    }
}

impl BitReader for BitCursor<'_> {
    type Error = Infallible;

    #[inline]
    fn peek(&self, bit_count: u8) -> Option<u16> {
        Some((u64::from(self.peek_word(self.offset)) >> (32 - bit_count)) as u16)
    }

    #[inline]
    fn consume(&mut self, bit_count: u8) -> std::result::Result<(), Infallible> {
        self.offset += usize::from(bit_count);
        Ok(())
    }

    fn bits_to_byte_boundary(&self) -> u8 {
        (self.offset.wrapping_neg() % 8) as u8
    }
}
