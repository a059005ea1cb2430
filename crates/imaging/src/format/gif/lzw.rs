//! Validates that a frame's LZW codes are defined and cover every pixel, using only string lengths.

use super::blocks::Frame;
use crate::format::{Result, ensure};

const MAX_CODE_COUNT: usize = 4096;

/// Estimates the peak memory of validating or decoding `frame`, excluding its pixels.
pub fn estimate_memory(frame: &Frame) -> u64 {
    2 * frame.data_range.len() as u64 + (128 << 10)
}

/// Reuses its buffers across frames.
pub struct LzwValidator {
    lzw_data: Vec<u8>,
    string_lengths: Box<[u16; MAX_CODE_COUNT]>,
}

impl LzwValidator {
    pub fn new() -> Self {
        Self { lzw_data: Vec::new(), string_lengths: Box::new([0; MAX_CODE_COUNT]) }
    }

    pub fn validate_frame(&mut self, frame: &Frame) -> Result<()> {
        frame.copy_lzw_data(&mut self.lzw_data);
        let bit_count = self.lzw_data.len() * 8;
        self.lzw_data.extend([0; 4]);
        let lzw_data = &self.lzw_data[..];
        let string_lengths = &mut *self.string_lengths;
        let clear_code = 1usize << frame.min_code_size;
        string_lengths[..clear_code].fill(1);

        let mut remaining_pixels = frame.size.pixel_count() as i64;
        let mut bit_position = 0;
        // The entry under construction, which the next code may already use. Initially the end code.
        let mut max_code = clear_code + 1;
        let mut code_size = usize::from(frame.min_code_size) + 1;
        while remaining_pixels > 0 && bit_position + code_size <= bit_count {
            let word = lzw_data[bit_position / 8..].first_chunk().copied().unwrap_or_default();
            let code = (u32::from_le_bytes(word) as usize >> (bit_position % 8)) & ((1 << code_size) - 1);
            bit_position += code_size;
            if code & !1 == clear_code {
                if code != clear_code {
                    break;
                }
                max_code = clear_code + 1;
                code_size = usize::from(frame.min_code_size) + 1;
                continue;
            }
            // The braces copy the values, so that the loop can keep them in registers.
            ensure!(code <= max_code, "LZW data is damaged: code is {}, expected at most {}", { code }, {
                max_code
            });
            let string_len = string_lengths[code % MAX_CODE_COUNT];
            remaining_pixels -= i64::from(string_len);
            if max_code < MAX_CODE_COUNT - 1 {
                max_code += 1;
                string_lengths[max_code] = string_len + 1;
                if max_code == 1 << code_size {
                    code_size += 1;
                }
            }
        }
        ensure!(remaining_pixels <= 0, "LZW data is truncated: a {} frame lacks {} pixels", frame.size, {
            remaining_pixels
        });
        Ok(())
    }
}
