//! Buffers the symbols of one restart interval as tokens, and converts the tokens to entropy-coded bytes.

use std::io;

use super::quantizer::QuantizedGroup;
use crate::simd::vectorized;

/// Luma DC, luma AC, chroma DC and chroma AC.
pub const TABLE_COUNT: usize = 4;
/// Indexed by `table_index * 256 + symbol`.
pub type SymbolArray<T> = [T; TABLE_COUNT * 256];

/// A power of two that exceeds the token count of 16 MCUs.
const BATCH_CAPACITY: usize = 8192;
pub const END_OF_BLOCK: u32 = 0;
/// ZRL, a run of 16 zeros.
pub const ZERO_RUN: u8 = 0xf0;
/// An EOBRUN of up to 10 amplitude bits, so that its token is no longer than a coefficient's.
const MAX_END_OF_BAND_RUN: u32 = (1 << 11) - 1;

/// The [`SymbolArray`] index at which the DC table of `component` starts.
pub fn get_dc_offset(component: usize) -> u32 {
    512 * u32::from(component > 0)
}

/// The [`SymbolArray`] index at which the AC table of `component` starts.
pub fn get_ac_offset(component: usize) -> u32 {
    get_dc_offset(component) + 256
}

/// The number of amplitude bits that follow the code for `symbol`.
pub fn get_amplitude_size(symbol: u8) -> u32 {
    let is_end_of_band = symbol & 15 == 0 && symbol != ZERO_RUN;
    u32::from(if is_end_of_band { symbol >> 4 } else { symbol & 15 })
}

#[derive(Clone, Copy, Default)]
pub struct TokenCode {
    /// The Huffman code, shifted left by the size of the amplitude that follows it.
    pub bits: u32,
    /// The length of the code plus that of the amplitude.
    pub length: u32,
}

pub struct TokenStream {
    /// Each has a [`SymbolArray`] index in its low 16 bits, and the amplitude in its high 16 bits.
    tokens: Vec<u32>,
    pub frequencies: Box<SymbolArray<u32>>,
}

impl TokenStream {
    /// Collects the tokens that `write_tokens` pushes. It must flush the batch at least every 16 MCUs.
    #[inline(always)]
    pub fn collect_tokens(
        expected_count: usize,
        write_tokens: impl FnOnce(TokenBatch) -> io::Result<()>,
    ) -> io::Result<Self> {
        let mut stream = Self { tokens: Vec::new(), frequencies: Box::new([0; _]) };
        stream.tokens.try_reserve(expected_count)?;
        let Self { tokens: output, frequencies } = &mut stream;
        write_tokens(TokenBatch { tokens: &mut [0; _], len: 0, frequencies, output })?;
        Ok(stream)
    }

    /// The length of the entropy-coded data, without padding and byte stuffing.
    pub fn count_bits(&self, codes: &SymbolArray<TokenCode>) -> usize {
        let symbols = self.frequencies.iter().zip(codes);
        symbols.map(|(&frequency, code)| frequency as usize * code.length as usize).sum()
    }

    /// Returns the entropy-coded bytes, with byte stuffing.
    pub fn encode_tokens(&self, codes: &SymbolArray<TokenCode>) -> Vec<u8> {
        let total_bits = self.count_bits(codes);
        let mut output = vec![0; total_bits / 8 + 16];
        vectorized!(_ => {
            let mut len = 0;
            let mut buffer = 0u64;
            let mut buffered_count = 0;
            let encode_token = |token: u32| {
                let code = codes[token as usize % codes.len()];
                TokenCode { bits: code.bits | token >> 16, ..code }
            };
            // `length` is at most 54, the length of two tokens.
            let mut write_bits = |bits: u64, length: u32| {
                buffer = buffer << length | bits;
                buffered_count += length;
                // The partial last byte is padded with ones, and the next call overwrites it.
                output[len..len + 8].copy_from_slice(&(!(!buffer << (64 - buffered_count))).to_be_bytes());
                len += buffered_count as usize / 8;
                buffered_count %= 8;
            };
            let (pairs, remainder) = self.tokens.as_chunks();
            for &[first_token, second_token] in pairs {
                let first = encode_token(first_token);
                let second = encode_token(second_token);
                let bits = u64::from(first.bits) << second.length | u64::from(second.bits);
                write_bits(bits, first.length + second.length);
            }
            for &token in remainder {
                let code = encode_token(token);
                write_bits(code.bits.into(), code.length);
            }
        });
        stuff_bytes(&output[..total_bits.div_ceil(8)])
    }
}

/// Inserts a zero after each 0xFF.
fn stuff_bytes(bytes: &[u8]) -> Vec<u8> {
    let mut output = Vec::with_capacity(bytes.len() + bytes.len() / 64);
    let mut start = 0;
    for offset in memchr::memchr_iter(0xff, bytes) {
        output.extend_from_slice(&bytes[start..=offset]);
        output.push(0);
        start = offset + 1;
    }
    output.extend_from_slice(&bytes[start..]);
    output
}

/// A fixed buffer in front of a [`TokenStream`], so that pushing a token needs no capacity check.
pub struct TokenBatch<'a> {
    tokens: &'a mut [u32; BATCH_CAPACITY],
    len: usize,
    frequencies: &'a mut SymbolArray<u32>,
    output: &'a mut Vec<u32>,
}

impl TokenBatch<'_> {
    #[inline(always)]
    pub fn flush(&mut self) -> io::Result<()> {
        self.output.try_reserve(self.len)?;
        self.output.extend_from_slice(&self.tokens[..std::mem::take(&mut self.len)]);
        Ok(())
    }

    /// Pushes the AC coefficients of the block in `lane`. Returns whether zeros follow the last one.
    #[inline(always)]
    pub fn push_ac_coefficients(&mut self, group: &QuantizedGroup, lane: usize, ac_offset: u32) -> bool {
        let mut pending_mask = group.get_ac_mask(lane);
        let mut next_index = 1;
        while pending_mask != 0 {
            let index = pending_mask.trailing_zeros();
            while index - next_index > 15 {
                self.push_token(ac_offset + u32::from(ZERO_RUN));
                next_index += 16;
            }
            let value = group.coefficients[index as usize % 64][lane];
            self.push_value(ac_offset + (index - next_index) * 16, value);
            next_index = index + 1;
            pending_mask &= pending_mask - 1;
        }
        next_index < 64
    }

    /// Pushes the EOBRUN tokens that end `block_count` consecutive blocks of a progressive scan.
    #[inline(always)]
    pub fn push_end_of_band_run(&mut self, ac_offset: u32, mut block_count: u32) {
        while block_count > 0 {
            let run = block_count.min(MAX_END_OF_BAND_RUN);
            let size = run.ilog2();
            self.push_token((ac_offset + size * 16) | (run - (1 << size)) << 16);
            block_count -= run;
        }
    }

    /// Adds the size of `value` to `base_symbol`. A negative amplitude is coded in ones' complement.
    #[inline(always)]
    pub fn push_value(&mut self, base_symbol: u32, value: i32) {
        let size = u32::BITS - value.unsigned_abs().leading_zeros();
        self.push_token((base_symbol + size) | ((value + (value >> 31)) as u32 & ((1 << size) - 1)) << 16);
    }

    #[inline(always)]
    pub fn push_token(&mut self, token: u32) {
        self.tokens[self.len % BATCH_CAPACITY] = token;
        self.frequencies[token as usize % (TABLE_COUNT * 256)] += 1;
        self.len += 1;
    }
}
