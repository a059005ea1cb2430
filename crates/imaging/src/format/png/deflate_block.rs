//! Encodes literals and matches as one deflate block with dynamic Huffman codes (RFC 1951).

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::match_finder::{Match, Segment};

const END_OF_BLOCK: usize = 256;
const FIRST_LENGTH_SYMBOL: usize = 257;
/// Both alphabets share one table, in which distance symbols follow the literal and length symbols.
const FIRST_DISTANCE_SYMBOL: usize = 286;
const SYMBOL_COUNT: usize = FIRST_DISTANCE_SYMBOL + 30;
const MAX_CODE_BITS: u32 = 15;
/// The block type, the three code counts, the code length code, and 4 bits for each code length.
const HEADER_BITS: usize = 3 + 14 + 19 * 3 + SYMBOL_COUNT * 4;

pub struct DeflateBlock<'a> {
    segment: Segment<'a>,
    matches: Vec<Match>,
    code_lengths: Vec<u32>,
    bit_count: usize,
}

/// A run of literals, and the match that follows it unless it ends the block.
struct Sequence<'a> {
    literals: &'a [u8],
    next_match: Option<&'a Match>,
}

/// The low `len` bits of `value`.
#[derive(Clone, Copy)]
struct BitField {
    value: u32,
    len: u32,
}

impl BitField {
    const fn new(value: u32, len: u32) -> Self {
        Self { value, len }
    }
}

/// The encoding of a match length or distance.
struct MatchCode {
    symbol: usize,
    extra_bits: BitField,
}

impl<'a> DeflateBlock<'a> {
    pub fn new(segment: Segment<'a>) -> Self {
        let block = Self { segment, matches: segment.find_matches(), code_lengths: Vec::new(), bit_count: 0 };
        // A complete Huffman code needs at least two symbols.
        let mut frequencies = [0; SYMBOL_COUNT];
        for symbol in [END_OF_BLOCK, FIRST_DISTANCE_SYMBOL, FIRST_DISTANCE_SYMBOL + 1] {
            frequencies[symbol] = 1;
        }
        // Adjacent literals are often equal, so three histograms avoid store-to-load dependencies.
        let mut histograms = [[0; 256]; 3];
        let mut extra_bit_count = 0;
        for Sequence { literals, next_match } in block.iter_sequences() {
            let (triples, remainder) = literals.as_chunks::<3>();
            for triple in triples {
                (0..3).for_each(|index| histograms[index][usize::from(triple[index])] += 1);
            }
            remainder.iter().for_each(|&byte| histograms[0][usize::from(byte)] += 1);
            for MatchCode { symbol, extra_bits } in next_match.into_iter().flat_map(encode_match) {
                frequencies[symbol] += 1;
                extra_bit_count += extra_bits.len as usize;
            }
        }
        (0..256)
            .for_each(|byte| frequencies[byte] = histograms.iter().map(|histogram| histogram[byte]).sum());
        let (literal_frequencies, distance_frequencies) = frequencies.split_at(FIRST_DISTANCE_SYMBOL);
        let code_lengths = [literal_frequencies, distance_frequencies].map(compute_code_lengths).concat();
        let code_bit_count: usize =
            frequencies.iter().zip(&code_lengths).map(|(&frequency, &len)| frequency * len as usize).sum();
        Self { code_lengths, bit_count: HEADER_BITS + extra_bit_count + code_bit_count, ..block }
    }

    /// Encodes the block, followed by an empty stored block that aligns the output to a byte boundary.
    /// `is_final` sets BFINAL on the stored block.
    pub fn encode(&self, is_final: bool) -> Vec<u8> {
        let mut codes = [BitField::new(0, 0); SYMBOL_COUNT];
        assign_codes(&self.code_lengths[..FIRST_DISTANCE_SYMBOL], &mut codes);
        assign_codes(&self.code_lengths[FIRST_DISTANCE_SYMBOL..], &mut codes[FIRST_DISTANCE_SYMBOL..]);
        let mut output = vec![0; self.bit_count / 8 + 16];
        let mut writer = BitWriter { output: &mut output, position: 0, buffer: 0, buffered_bits: 0 };
        writer.write_fields(&[
            BitField::new(0b100, 3), // BFINAL and BTYPE
            BitField::new((FIRST_DISTANCE_SYMBOL - FIRST_LENGTH_SYMBOL) as u32, 5), // HLIT
            BitField::new(29, 5),    // HDIST
            BitField::new(15, 4),    // HCLEN
            BitField::new(0, 9),     // The three repeat codes are unused.
        ]);
        (0..16).for_each(|_| writer.write_fields(&[BitField::new(4, 3)]));
        for len in &self.code_lengths {
            writer.write_fields(&[BitField::new(len.reverse_bits() >> 28, 4)]);
        }
        for Sequence { literals, next_match } in self.iter_sequences() {
            let (triples, remainder) = literals.as_chunks::<3>();
            for &[first, second, third] in triples {
                writer.write_fields(&[
                    codes[usize::from(first)],
                    codes[usize::from(second)],
                    codes[usize::from(third)],
                ]);
            }
            remainder.iter().for_each(|&byte| writer.write_fields(&[codes[usize::from(byte)]]));
            if let Some([len, distance]) = next_match.map(encode_match) {
                writer.write_fields(&[
                    codes[len.symbol],
                    len.extra_bits,
                    codes[distance.symbol],
                    distance.extra_bits,
                ]);
            }
        }
        writer.write_fields(&[codes[END_OF_BLOCK], BitField::new(is_final.into(), 3)]);
        let padding = BitField::new(0, (8 - writer.buffered_bits) % 8);
        writer.write_fields(&[padding, BitField::new(0xffff_0000, 32)]);
        let output_len = writer.position;
        output.truncate(output_len);
        output
    }

    fn iter_sequences(&self) -> impl Iterator<Item = Sequence<'_>> {
        let mut position = self.segment.start;
        (0..=self.matches.len()).map(move |index| {
            let next_match = self.matches.get(index);
            let literals_end = next_match.map_or(self.segment.end(), |next_match| next_match.start as usize);
            let literals = &self.segment.bytes[position..literals_end];
            position = literals_end + next_match.map_or(0, |next_match| usize::from(next_match.len));
            Sequence { literals, next_match }
        })
    }
}

/// Returns the codes for the length and the distance.
#[inline(always)]
fn encode_match(&Match { len, distance, .. }: &Match) -> [MatchCode; 2] {
    // Each power-of-two range of `value` has `1 << mantissa_bits` symbols.
    let encode_value = |value: u32, mantissa_bits: u32, first_symbol: usize| {
        let extra_len = (value | 1).ilog2().saturating_sub(mantissa_bits);
        MatchCode {
            symbol: first_symbol + ((extra_len << mantissa_bits) + (value >> extra_len)) as usize,
            extra_bits: BitField::new(value & ((1 << extra_len) - 1), extra_len),
        }
    };
    let length_code = match len {
        258 => MatchCode { symbol: FIRST_DISTANCE_SYMBOL - 1, extra_bits: BitField::new(0, 0) },
        _ => encode_value(u32::from(len) - 3, 2, FIRST_LENGTH_SYMBOL),
    };
    [length_code, encode_value(u32::from(distance) - 1, 1, FIRST_DISTANCE_SYMBOL)]
}

/// Runs Huffman's algorithm, raising the minimum frequency until no code exceeds `MAX_CODE_BITS`.
fn compute_code_lengths(frequencies: &[usize]) -> Vec<u32> {
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    struct Node {
        weight: usize,
        index: usize,
    }
    let mut min_frequency = frequencies.iter().sum::<usize>() >> MAX_CODE_BITS;
    loop {
        let used_symbols = frequencies.iter().enumerate().filter(|(_, frequency)| **frequency > 0);
        let mut heap: BinaryHeap<_> = used_symbols
            .map(|(index, &frequency)| Reverse(Node { weight: frequency.max(min_frequency), index }))
            .collect();
        let mut parents = vec![0; frequencies.len()];
        while let (Some(Reverse(left)), Some(Reverse(right))) = (heap.pop(), heap.pop()) {
            let parent = Node { weight: left.weight + right.weight, index: parents.len() };
            parents[left.index] = parent.index;
            parents[right.index] = parent.index;
            parents.push(0);
            heap.push(Reverse(parent));
        }
        let mut depths = vec![0; parents.len()];
        for index in (0..parents.len()).rev().filter(|&index| parents[index] > 0) {
            depths[index] = depths[parents[index]] + 1;
        }
        if depths.iter().all(|&depth| depth <= MAX_CODE_BITS) {
            depths.truncate(frequencies.len());
            return depths;
        }
        min_frequency = 2 * min_frequency + 1;
    }
}

/// Assigns canonical Huffman codes, bit-reversed for LSB-first output.
fn assign_codes(code_lengths: &[u32], codes: &mut [BitField]) {
    let mut next_code = 0_u32;
    for len in 1..=MAX_CODE_BITS {
        for (code, _) in codes.iter_mut().zip(code_lengths).filter(|(_, code_len)| **code_len == len) {
            *code = BitField::new(next_code.reverse_bits() >> (32 - len), len);
            next_code += 1;
        }
        next_code <<= 1;
    }
}

struct BitWriter<'a> {
    output: &'a mut [u8],
    position: usize,
    buffer: u64,
    buffered_bits: u32,
}

impl BitWriter<'_> {
    /// The lengths of `fields` must total at most 56 bits.
    #[inline(always)]
    fn write_fields(&mut self, fields: &[BitField]) {
        for &BitField { value, len } in fields {
            self.buffer |= u64::from(value) << self.buffered_bits;
            self.buffered_bits += len;
        }
        self.output[self.position..][..8].copy_from_slice(&self.buffer.to_le_bytes());
        self.position += self.buffered_bits as usize / 8;
        self.buffer >>= self.buffered_bits & !7;
        self.buffered_bits %= 8;
    }
}

#[cfg(test)]
mod tests {
    use super::super::match_finder::PADDING_LEN;
    use super::*;

    #[test]
    fn round_trips_random_scanlines_through_zlib() {
        let mut state = 1_u32;
        let mut next_random = |limit: usize| {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            (state >> 8) as usize % limit
        };
        for case in 0..60 {
            let bytes_per_pixel = [1, 3, 4][case % 3];
            let row_count = 1 + next_random(40);
            let scanline_len = 1 + bytes_per_pixel * (1 + next_random([3, 300, 12_000][case / 3 % 3]));
            let mut bytes = Vec::new();
            while bytes.len() < row_count * scanline_len {
                // A skewed distribution produces long codes.
                bytes.extend((0..=next_random(20)).map(|_| next_random(1 << 24).leading_zeros() as u8));
                let distance = 1 + next_random(bytes.len().min([4, 40_000][case % 2]));
                (0..next_random(400)).for_each(|_| bytes.push(bytes[bytes.len() - distance]));
            }
            bytes.truncate(row_count * scanline_len);
            let split_offset = row_count / 2 * scanline_len;
            let mut stream = Vec::new();
            for range in
                [0..split_offset, split_offset..bytes.len()].into_iter().filter(|range| !range.is_empty())
            {
                let padded = [&bytes[..range.end], &[bytes[range.end - 1]; PADDING_LEN]].concat();
                let segment = Segment { bytes: &padded, start: range.start, scanline_len, bytes_per_pixel };
                stream.extend(DeflateBlock::new(segment).encode(range.end == bytes.len()));
            }
            let mut inflater = zlib_rs::Inflate::new(false, 15);
            let mut inflated = vec![0; bytes.len() + 1];
            let status = inflater.decompress(&stream, &mut inflated, zlib_rs::InflateFlush::Finish);
            assert_eq!((status, inflater.total_in()), (Ok(zlib_rs::Status::StreamEnd), stream.len() as u64));
            assert!(inflated[..inflater.total_out() as usize] == bytes, "case {case}");
        }
    }
}
