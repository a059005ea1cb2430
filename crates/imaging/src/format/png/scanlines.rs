//! The scanline layout of a frame's inflated data.

use super::chunks::ImageHeader;
use crate::format::{Result, Size, ensure};

// Filter types.
pub const NONE: u8 = 0;
pub const SUB: u8 = 1;
pub const UP: u8 = 2;
pub const AVERAGE: u8 = 3;
pub const PAETH: u8 = 4;

/// Validates the filter type at the start of each scanline, given the inflated data in segments.
#[derive(Clone)]
pub struct ScanlineValidator {
    /// A stack whose top is the current pass.
    remaining_passes: Vec<Pass>,
    next_scanline_offset: u64,
    /// The number of bytes passed to `update`.
    pub actual_len: u64,
    pub expected_len: u64,
    /// Whether any scanline so far has a filter type other than None.
    pub uses_filters: bool,
}

/// An Adam7 pass, or all of a non-interlaced frame.
#[derive(Clone)]
struct Pass {
    /// Includes the filter type byte.
    scanline_len: u64,
    remaining_scanlines: u32,
}

impl ScanlineValidator {
    pub fn new(header: &ImageHeader, frame_size: Size) -> Self {
        /// The first column, first row, column step and row step of each pass.
        const ADAM7: [[u32; 4]; 7] = [
            [0, 0, 8, 8],
            [4, 0, 8, 8],
            [0, 4, 4, 8],
            [2, 0, 4, 4],
            [0, 2, 2, 4],
            [1, 0, 2, 2],
            [0, 1, 1, 2],
        ];
        let grids: &[_] = if header.is_interlaced { &ADAM7 } else { &[[0, 0, 1, 1]] };
        let passes = grids.iter().rev().filter_map(|&[left, top, column_step, row_step]| {
            let column_count = frame_size.width.saturating_sub(left).div_ceil(column_step);
            let row_count = frame_size.height.saturating_sub(top).div_ceil(row_step);
            let scanline_len = 1 + (u64::from(column_count) * header.bits_per_pixel()).div_ceil(8);
            (column_count > 0 && row_count > 0)
                .then_some(Pass { scanline_len, remaining_scanlines: row_count })
        });
        let remaining_passes: Vec<_> = passes.collect();
        let expected_len = remaining_passes
            .iter()
            .map(|pass| pass.scanline_len.saturating_mul(pass.remaining_scanlines.into()))
            .fold(0, u64::saturating_add);
        Self { remaining_passes, next_scanline_offset: 0, actual_len: 0, expected_len, uses_filters: false }
    }

    /// Validates the next `segment` of inflated data.
    pub fn update(&mut self, segment: &[u8]) -> Result<()> {
        while let Some(pass) = self.remaining_passes.last_mut()
            && let Some(&filter_type) = segment.get((self.next_scanline_offset - self.actual_len) as usize)
        {
            check_filter_type(filter_type)?;
            self.uses_filters |= filter_type != NONE;
            self.next_scanline_offset += pass.scanline_len;
            pass.remaining_scanlines -= 1;
            if pass.remaining_scanlines == 0 {
                self.remaining_passes.pop();
            }
        }
        self.actual_len += segment.len() as u64;
        Ok(())
    }
}

pub fn check_filter_type(filter_type: u8) -> Result<()> {
    ensure!(filter_type <= PAETH, "scanline is damaged: filter type is {filter_type}, expected 0 to {PAETH}");
    Ok(())
}
