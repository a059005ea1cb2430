//! Reads bits from a window of a scan's unstuffed bytes.

/// A power of two, so that masking replaces a bounds check.
pub const WINDOW_LEN: usize = 1 << 15;
pub type Window = [u8; WINDOW_LEN + 8];

/// Reading past the valid bytes yields unspecified bits. The caller detects that from the position.
pub struct BitReader<'a> {
    window: &'a Window,
    byte_offset: usize,
    buffer: u64,
    buffered_count: u32,
}

impl<'a> BitReader<'a> {
    /// Starts at bit `first_bit` of the window's first byte.
    #[inline(always)]
    pub fn new(window: &'a Window, first_bit: u32) -> Self {
        let mut reader = Self { window, byte_offset: 0, buffer: 0, buffered_count: 0 };
        reader.skip_bits(first_bit);
        reader
    }

    /// Refills the buffer to at least 56 bits and returns it, left-aligned.
    #[inline(always)]
    pub fn refill_buffer(&mut self) -> u64 {
        let word = self.window[self.byte_offset % WINDOW_LEN..].first_chunk().copied().unwrap_or_default();
        self.buffer |= u64::from_be_bytes(word) >> self.buffered_count;
        self.byte_offset += (63 - self.buffered_count as usize) / 8;
        self.buffered_count |= 56;
        self.buffer
    }

    /// The bits that remain from the last refill. A table lookup on them does not wait for the next refill.
    #[inline(always)]
    pub fn buffer(&self) -> u64 {
        self.buffer
    }

    /// Discards `count` bits, which must be buffered.
    #[inline(always)]
    pub fn consume_bits(&mut self, count: u32) {
        self.buffer <<= count;
        self.buffered_count -= count;
    }

    /// Discards up to 112 bits, refilling as needed.
    #[inline(always)]
    pub fn skip_bits(&mut self, count: u32) {
        if count > 56 {
            self.refill_buffer();
            self.consume_bits(56);
        }
        self.refill_buffer();
        self.consume_bits(if count > 56 { count - 56 } else { count });
    }

    /// Reads up to 63 bits as an integer, and leaves at least 24 bits buffered.
    #[inline(always)]
    pub fn read_bits(&mut self, mut count: u32) -> u64 {
        let mut high_bits = 0;
        if count > 56 {
            count -= 32;
            high_bits = self.refill_buffer() >> 32 << count;
            self.consume_bits(32);
        }
        let low_bits = extract_high_bits(self.refill_buffer(), count);
        self.consume_bits(count);
        if count > 32 {
            self.refill_buffer();
        }
        high_bits | low_bits
    }

    /// The offset from the window's start, in bits.
    #[inline(always)]
    pub fn position(&self) -> usize {
        self.byte_offset * 8 - self.buffered_count as usize
    }
}

/// Returns the `count` most significant bits. `count` is from 0 to 63.
#[inline(always)]
pub fn extract_high_bits(bits: u64, count: u32) -> u64 {
    bits >> 1 >> (63 - count)
}

/// Decodes the `size` most significant bits as a signed value (EXTEND in ITU T.81 section F.2.2.1).
#[inline(always)]
pub fn decode_amplitude(bits: u64, size: u32) -> i16 {
    let sign_mask = (!bits as i64 >> 63) as u64;
    (extract_high_bits(bits ^ sign_mask, size) ^ sign_mask).wrapping_sub(sign_mask) as i16
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amplitude_with_leading_zero_is_negative() {
        let cases = [(0, 0, 0), (7, 0, 0), (0b011, 1, -1), (0b100, 1, 1), (3, 3, -4), (4, 3, 4)];
        for (bits, size, expected) in cases {
            assert_eq!(decode_amplitude(bits << 61, size), expected);
        }
    }

    #[test]
    fn read_bits_reads_more_than_one_refill() {
        let mut window = [0; _];
        window[..8].copy_from_slice(&0xf123_4567_89ab_cdef_u64.to_be_bytes());
        assert_eq!(BitReader::new(&window, 4).read_bits(60), 0x123_4567_89ab_cdef);
    }
}
