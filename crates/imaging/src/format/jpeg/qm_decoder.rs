//! The QM-coder's binary arithmetic decoder (ITU T.81 annex D).
//!
//! A context is one byte: the index of a probability state, with the more probable symbol (MPS) in bit 7.

use super::mcu_reader::skip_stuffed_byte;
use super::standard_tables::{EQUIPROBABLE_STATE, MPS_BIT, PROBABILITY_STATES};

pub struct QmDecoder<'a> {
    input: &'a [u8],
    /// The size of the probability interval (register A).
    interval: u32,
    /// The offset into the interval in the high 16 bits, and buffered input in the low 16 (register C).
    code: u32,
    buffered_bit_count: u32,
    /// The zero bytes that were read past the end of the input while `code` was non-zero.
    pub implied_byte_count: u32,
    pub decision_count: u64,
}

impl<'a> QmDecoder<'a> {
    pub fn new(entropy_data: &'a [u8]) -> Self {
        // Trailing zeros count as implied, because an interrupted download leaves them too.
        let len = entropy_data.iter().rposition(|&byte| byte != 0).map_or(0, |index| index + 1);
        let mut decoder = Self {
            input: &entropy_data[..len],
            interval: 1 << 16,
            code: 0,
            buffered_bit_count: 0,
            implied_byte_count: 0,
            decision_count: 0,
        };
        decoder.code = decoder.read_byte() << 24 | decoder.read_byte() << 16;
        decoder
    }

    fn read_byte(&mut self) -> u32 {
        let Some(&byte) = self.input.first() else {
            self.implied_byte_count += u32::from(self.code != 0);
            return 0;
        };
        self.input = &self.input[skip_stuffed_byte(self.input, 0)..];
        byte.into()
    }

    /// Decodes one binary decision, and updates the probability estimate in `context`.
    pub fn decode_bit(&mut self, context: &mut u8) -> bool {
        self.decision_count += 1;
        let state = PROBABILITY_STATES[usize::from(*context & !MPS_BIT)];
        let lps_interval = u32::from(state.lps_probability);
        let mps = *context & MPS_BIT;
        self.interval -= lps_interval;
        let is_in_lower_subinterval = self.code >> 16 < self.interval;
        if is_in_lower_subinterval && self.interval >= 0x8000 {
            return mps != 0;
        }
        // The MPS has the lower subinterval, unless that is the smaller one (conditional exchange).
        let is_mps = is_in_lower_subinterval == (self.interval >= lps_interval);
        if !is_in_lower_subinterval {
            self.code -= self.interval << 16;
            self.interval = lps_interval;
        }
        *context = mps ^ if is_mps { state.mps_transition } else { state.lps_transition };
        while self.interval < 0x8000 {
            if self.buffered_bit_count == 0 {
                self.code |= self.read_byte() << 8;
                self.buffered_bit_count = 8;
            }
            self.interval <<= 1;
            self.code <<= 1;
            self.buffered_bit_count -= 1;
        }
        is_mps == (mps != 0)
    }

    pub fn decode_equiprobable_bit(&mut self) -> bool {
        self.decode_bit(&mut { EQUIPROBABLE_STATE })
    }
}
