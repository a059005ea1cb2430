//! A resumable deflate decoder (RFC 1951) that accepts the streams that zlib does, and reserved lengths.
//!
//! It writes to a buffer that also holds the window, and may overshoot, so it never suspends inside a match.
//! The runs of one pixel that make up most of a screenshot are filled with vector stores.

use std::sync::LazyLock;

use fearless_simd::{Simd, prelude::*, u8x16};

use super::huffman_table::{Alphabet, END_OF_BLOCK, Entry, HuffmanTable};
use crate::simd::vectorized;

/// The longest distance of a match.
pub const WINDOW_LEN: usize = 1 << 15;
/// How far [`Inflater::inflate_until`] may write past `end`: four literals, a match and a vector.
pub const MAX_OVERSHOOT: usize = 4 + 258 + 2 * VECTOR_LEN;
const VECTOR_LEN: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InflateError {
    Truncated,
    Damaged(&'static str),
}

type Result<T> = std::result::Result<T, InflateError>;

/// Reads bits from the least significant. Past the end of `input` it reads zeros.
#[derive(Clone, Copy)]
struct BitReader<'a> {
    input: &'a [u8],
    byte_offset: usize,
    buffer: u64,
    buffered_count: u32,
}

impl<'a> BitReader<'a> {
    fn new(input: &'a [u8], byte_offset: usize) -> Self {
        Self { input, byte_offset, buffer: 0, buffered_count: 0 }
    }

    /// Leaves at least 56 bits in the buffer.
    #[inline(always)]
    fn refill_buffer(&mut self) {
        #[cold]
        fn pad_with_zeros(input: &[u8], offset: usize) -> [u8; 8] {
            std::array::from_fn(|index| input.get(offset + index).copied().unwrap_or(0))
        }
        let word = match self.input.get(self.byte_offset..self.byte_offset + 8) {
            Some(bytes) => bytes.try_into().unwrap_or_default(),
            None => pad_with_zeros(self.input, self.byte_offset),
        };
        self.buffer |= u64::from_le_bytes(word).wrapping_shl(self.buffered_count);
        self.byte_offset += (63 - self.buffered_count as usize) / 8;
        self.buffered_count |= 56;
    }

    #[inline(always)]
    fn consume_bits(&mut self, count: u32) {
        self.buffer = self.buffer.wrapping_shr(count);
        self.buffered_count -= count;
    }

    #[inline(always)]
    fn consume_value(&mut self, entry: Entry) -> usize {
        let value = entry.decode_value(self.buffer);
        self.consume_bits(entry.bit_count());
        value
    }

    fn read_bits(&mut self, count: u32) -> usize {
        self.refill_buffer();
        let value = self.buffer as usize & ((1 << count) - 1);
        self.consume_bits(count);
        value
    }

    fn bit_offset(&self) -> u64 {
        self.byte_offset as u64 * 8 - u64::from(self.buffered_count)
    }
}

struct BlockTables {
    literals: HuffmanTable<2048>,
    distances: HuffmanTable<512>,
}

impl BlockTables {
    const EMPTY: Self = Self {
        literals: HuffmanTable::new(Alphabet::LiteralLength),
        distances: HuffmanTable::new(Alphabet::Distance),
    };
}

static FIXED_TABLES: LazyLock<Box<BlockTables>> = LazyLock::new(|| {
    let mut tables = Box::new(BlockTables::EMPTY);
    tables.literals.set_code_lengths(&[&[8; 144][..], &[9; 112], &[7; 24], &[8; 8]].concat());
    tables.distances.set_code_lengths(&[5; 32]);
    tables
});

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    BetweenBlocks,
    Stored { remaining_len: usize },
    Fixed,
    Dynamic,
}

pub struct Inflater<'a> {
    reader: BitReader<'a>,
    state: State,
    has_read_final_header: bool,
    dynamic_tables: Box<BlockTables>,
    /// Whether a symbol so far would have made zlib fail.
    pub has_reserved_length: bool,
    /// If a block starts at this offset of the input, inflating pauses before it.
    pub pause_offset: Option<usize>,
}

impl<'a> Inflater<'a> {
    /// Starts at the block at `offset` of `input`.
    pub fn new(input: &'a [u8], offset: usize) -> Self {
        Self {
            reader: BitReader::new(input, offset),
            state: State::BetweenBlocks,
            has_read_final_header: false,
            dynamic_tables: Box::new(BlockTables::EMPTY),
            has_reserved_length: false,
            pause_offset: None,
        }
    }

    pub fn is_finished(&self) -> bool {
        self.state == State::BetweenBlocks && self.has_read_final_header
    }

    pub fn is_paused(&self) -> bool {
        self.state == State::BetweenBlocks
            && !self.has_read_final_header
            && self.pause_offset.map(|offset| offset as u64 * 8) == Some(self.reader.bit_offset())
    }

    /// The offset of the first input byte of which no bit was consumed.
    pub fn input_offset(&self) -> usize {
        self.reader.bit_offset().div_ceil(8) as usize
    }

    /// Appends to `output[..position]`, the window, until it reaches `end`, finishes or pauses. Returns the
    /// new position. `output` must have [`MAX_OVERSHOOT`] bytes after `end`.
    pub fn inflate_until(&mut self, output: &mut [u8], mut position: usize, end: usize) -> Result<usize> {
        while position < end && !self.is_finished() && !self.is_paused() {
            let result = match self.state {
                State::BetweenBlocks => self.read_block_header().map(|()| position),
                State::Stored { remaining_len } => {
                    self.copy_stored(remaining_len, &mut output[position..end]).map(|len| position + len)
                }
                State::Fixed | State::Dynamic => self.decode_symbols(output, position, end),
            };
            if self.input_offset() > self.reader.input.len() {
                return Err(InflateError::Truncated);
            }
            position = result?;
        }
        Ok(position)
    }

    fn read_block_header(&mut self) -> Result<()> {
        self.has_read_final_header = self.reader.read_bits(1) == 1;
        self.state = match self.reader.read_bits(2) {
            0 => {
                self.reader = BitReader::new(self.reader.input, self.input_offset());
                let remaining_len = self.reader.read_bits(16);
                if self.reader.read_bits(16) != remaining_len ^ 0xffff {
                    return Err(InflateError::Damaged("stored block length differs from its complement"));
                }
                State::Stored { remaining_len }
            }
            1 => State::Fixed,
            2 => self.read_dynamic_tables().map(|()| State::Dynamic)?,
            _ => return Err(InflateError::Damaged("block type is 3, expected 0 to 2")),
        };
        Ok(())
    }

    fn read_dynamic_tables(&mut self) -> Result<()> {
        const CODE_LENGTH_ORDER: [usize; 19] =
            [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];
        const MAX_LITERAL_COUNT: usize = 286;
        const MAX_DISTANCE_COUNT: usize = 30;
        let ensure_valid =
            |is_valid: bool, reason| is_valid.then_some(()).ok_or(InflateError::Damaged(reason));
        let reader = &mut self.reader;
        let literal_count = 257 + reader.read_bits(5);
        let distance_count = 1 + reader.read_bits(5);
        let order = &CODE_LENGTH_ORDER[..4 + reader.read_bits(4)];
        ensure_valid(
            literal_count <= MAX_LITERAL_COUNT && distance_count <= MAX_DISTANCE_COUNT,
            "block declares over 286 length symbols or 30 distance symbols",
        )?;
        let mut header_lengths = [0; CODE_LENGTH_ORDER.len()];
        order.iter().for_each(|&symbol| header_lengths[symbol] = reader.read_bits(3) as u8);
        let mut header_table = HuffmanTable::<128>::new(Alphabet::CodeLength);
        ensure_valid(
            header_table.set_code_lengths(&header_lengths),
            "invalid Huffman code for code lengths",
        )?;

        let code_lengths = &mut [0; MAX_LITERAL_COUNT + MAX_DISTANCE_COUNT][..literal_count + distance_count];
        let mut count = 0;
        while count < code_lengths.len() {
            reader.refill_buffer();
            let symbol = reader.consume_value(header_table.get_entry(reader.buffer));
            let run_len = match symbol {
                16 => 3 + reader.read_bits(2),
                17 => 3 + reader.read_bits(3),
                18 => 11 + reader.read_bits(7),
                _ => {
                    code_lengths[count] = symbol as u8;
                    count += 1;
                    continue;
                }
            };
            ensure_valid(
                count + run_len <= code_lengths.len() && (symbol != 16 || count > 0),
                "code length repetition is out of range",
            )?;
            let code_bits = if symbol == 16 { code_lengths[count - 1] } else { 0 };
            code_lengths[count..][..run_len].fill(code_bits);
            count += run_len;
        }
        let (literal_lengths, distance_lengths) = code_lengths.split_at(literal_count);
        let BlockTables { literals, distances } = &mut *self.dynamic_tables;
        ensure_valid(literal_lengths[END_OF_BLOCK] > 0, "block has no end-of-block code")?;
        ensure_valid(literals.set_code_lengths(literal_lengths), "invalid Huffman code for literals")?;
        ensure_valid(distances.set_code_lengths(distance_lengths), "invalid Huffman code for distances")
    }

    /// Returns the number of bytes copied.
    fn copy_stored(&mut self, remaining_len: usize, output: &mut [u8]) -> Result<usize> {
        let len = remaining_len.min(output.len());
        let offset = self.input_offset();
        output[..len]
            .copy_from_slice(self.reader.input.get(offset..offset + len).ok_or(InflateError::Truncated)?);
        self.reader = BitReader::new(self.reader.input, offset + len);
        self.state = match remaining_len - len {
            0 => State::BetweenBlocks,
            remaining_len => State::Stored { remaining_len },
        };
        Ok(len)
    }

    /// Decodes until `end` or the end of the block, and returns the new position.
    fn decode_symbols(&mut self, output: &mut [u8], position: usize, end: usize) -> Result<usize> {
        let tables = if self.state == State::Fixed { &*FIXED_TABLES } else { &self.dynamic_tables };
        let has_reserved_length = &mut self.has_reserved_length;
        let shared_reader = &mut self.reader;
        let progress = vectorized!(simd => {
            // A local copy stays in registers.
            let mut reader = *shared_reader;
            let progress = decode_block(simd, &mut reader, tables, output, position, end, has_reserved_length);
            *shared_reader = reader;
            progress
        })?;
        if progress.is_block_complete {
            self.state = State::BetweenBlocks;
        }
        Ok(progress.position)
    }
}

struct BlockProgress {
    position: usize,
    is_block_complete: bool,
}

#[inline(always)]
fn decode_block<S: Simd>(
    simd: S,
    reader: &mut BitReader,
    BlockTables { literals, distances }: &BlockTables,
    output: &mut [u8],
    mut position: usize,
    end: usize,
    has_reserved_length: &mut bool,
) -> Result<BlockProgress> {
    reader.refill_buffer();
    let mut entry = literals.get_entry(reader.buffer);
    // Each lookup precedes the refill, so that it does not wait for it.
    macro_rules! write_literals {
        () => {
            output[position..position + 2].copy_from_slice(&entry.literals());
            position += entry.literal_count();
            reader.consume_bits(entry.bit_count());
            entry = literals.get_entry(reader.buffer);
        };
    }
    while position < end {
        if entry.is_literal() {
            write_literals!();
            if entry.is_literal() {
                write_literals!();
                if entry.is_literal() {
                    write_literals!();
                    reader.refill_buffer();
                    continue;
                }
            }
            reader.refill_buffer();
        }
        if entry.is_special() {
            std::hint::cold_path();
            if entry == Entry::UNRESOLVED {
                entry = literals.find_long_entry(reader.buffer);
            }
            if entry.is_literal() {
                continue;
            }
            if entry.is_end_of_block() {
                reader.consume_bits(entry.bit_count());
                return Ok(BlockProgress { position, is_block_complete: true });
            }
            if entry == Entry::UNRESOLVED {
                return Err(InflateError::Damaged("invalid literal or length code"));
            }
            *has_reserved_length |= entry.is_reserved_length();
        }
        let len = reader.consume_value(entry);
        entry = distances.get_entry(reader.buffer);
        if entry.is_special() {
            entry = distances.find_long_entry(reader.buffer);
            if entry.is_special() {
                return Err(InflateError::Damaged("invalid distance code"));
            }
        }
        let distance = reader.consume_value(entry);
        // A refill loads 64 bits, though it counts fewer, and a match takes at most 48 of them.
        entry = literals.get_entry(reader.buffer);
        reader.refill_buffer();
        let Some(source) = position.checked_sub(distance) else {
            return Err(InflateError::Damaged("match starts before the first byte"));
        };
        copy_match(simd, &mut output[source..position + len + 2 * VECTOR_LEN], distance, len);
        position += len;
    }
    Ok(BlockProgress { position, is_block_complete: false })
}

/// For each distance, the shuffle that repeats that many bytes over two vectors.
static REPEAT_INDICES: [[[u8; VECTOR_LEN]; 2]; VECTOR_LEN] = {
    let mut indices = [[[0; _]; _]; _];
    let mut count = 2 * VECTOR_LEN;
    while count < 2 * VECTOR_LEN * VECTOR_LEN {
        let distance = count / (2 * VECTOR_LEN);
        let lane = count % (2 * VECTOR_LEN);
        indices[distance][lane / VECTOR_LEN][lane % VECTOR_LEN] = (lane % distance) as u8;
        count += 1;
    }
    indices
};

/// Extends `bytes[..distance]` periodically by at least `len` bytes. `bytes` has two vectors more than that.
#[inline(always)]
fn copy_match<S: Simd>(simd: S, bytes: &mut [u8], distance: usize, len: usize) {
    let first_vector = u8x16::from_slice(simd, &bytes[..VECTOR_LEN]);
    if len <= distance.min(VECTOR_LEN) {
        first_vector.store_slice(&mut bytes[distance..distance + VECTOR_LEN]);
    } else if let Some(indices) = REPEAT_INDICES.get(distance) {
        let low = first_vector.swizzle_dyn_within_blocks(u8x16::load_array_ref(simd, &indices[0]));
        let high = first_vector.swizzle_dyn_within_blocks(u8x16::load_array_ref(simd, &indices[1]));
        let pattern = low.combine(high);
        let step = 2 * VECTOR_LEN - 1 - usize::from(indices[1][VECTOR_LEN - 1]);
        let mut remaining = &mut bytes[distance..];
        while let Some(chunk) = remaining.first_chunk_mut() {
            pattern.store_array(chunk);
            remaining = &mut remaining[step..];
        }
    } else if distance >= len + VECTOR_LEN {
        let (source, destination) = bytes.split_at_mut(distance);
        let sources = source.as_chunks::<VECTOR_LEN>().0.iter().take(len.div_ceil(VECTOR_LEN));
        for (destination, source) in destination.as_chunks_mut().0.iter_mut().zip(sources) {
            *destination = *std::hint::black_box(source);
        }
    } else {
        for offset in (0..len).step_by(VECTOR_LEN) {
            bytes.copy_within(offset..offset + VECTOR_LEN, offset + distance);
        }
    }
}

#[cfg(test)]
mod tests {
    use zlib_rs::{Deflate, DeflateFlush, Inflate, InflateFlush, Status};

    use super::*;

    const MAX_OUTPUT_LEN: usize = 1 << 17;

    fn create_random(mut state: u64) -> impl FnMut(usize) -> usize {
        move |limit| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            (state >> 33) as usize % limit
        }
    }

    /// Has skewed literals, which get long codes, and matches of every length at near and far distances.
    fn create_content(len: usize, next_random: &mut impl FnMut(usize) -> usize) -> Vec<u8> {
        let mut content = vec![0];
        while content.len() < len {
            if next_random(12) > 0 {
                let limit = 1 + (256 >> next_random(9) >> next_random(3));
                content.push(next_random(limit) as u8);
                continue;
            }
            let max_distance = content.len().min([40, WINDOW_LEN][next_random(2)]);
            let distance = 1 + next_random(max_distance);
            let max_len = [20, 300][next_random(2)];
            (0..next_random(max_len)).for_each(|_| content.push(content[content.len() - distance]));
        }
        content
    }

    fn deflate_with_zlib(content: &[u8], level: i32) -> Vec<u8> {
        let mut deflater = Deflate::new(level, false, 15);
        let mut stream = vec![0; 2 * content.len() + 99];
        deflater.compress(content, &mut stream, DeflateFlush::Finish).unwrap();
        stream[..deflater.total_out() as usize].to_vec()
    }

    fn inflate_with_zlib(stream: &[u8]) -> Option<Vec<u8>> {
        let mut inflater = Inflate::new(false, 15);
        let mut output = vec![0; MAX_OUTPUT_LEN];
        let status = inflater.decompress(stream, &mut output, InflateFlush::NoFlush);
        matches!(status, Ok(Status::StreamEnd)).then(|| output[..inflater.total_out() as usize].to_vec())
    }

    fn inflate_in_steps(stream: &[u8], step: usize) -> Option<Vec<u8>> {
        let mut inflater = Inflater::new(stream, 0);
        let mut output = vec![0; MAX_OUTPUT_LEN + MAX_OVERSHOOT];
        let mut position = 0;
        while !inflater.is_finished() && position < MAX_OUTPUT_LEN {
            let end = MAX_OUTPUT_LEN.min(position + step);
            position = inflater.inflate_until(&mut output[..end + MAX_OVERSHOOT], position, end).ok()?;
        }
        (inflater.is_finished() && !inflater.has_reserved_length).then(|| output[..position].to_vec())
    }

    #[test]
    fn inflates_every_block_type_in_steps_of_any_length() {
        let mut next_random = create_random(1);
        for (len, level) in [(30, 1), (5000, 1), (100_000, 0), (100_000, 2), (100_000, 9)] {
            let content = create_content(len, &mut next_random);
            let stream = deflate_with_zlib(&content, level);
            for step in [1, 777, MAX_OUTPUT_LEN] {
                assert!(inflate_in_steps(&stream, step).as_ref() == Some(&content), "{len} {level} {step}");
            }
        }
    }

    #[test]
    fn agrees_with_zlib_on_damaged_and_truncated_streams() {
        let mut next_random = create_random(2);
        let mut valid_count = 0;
        for index in 0..1500 {
            let content = create_content(20 + index, &mut next_random);
            let mut stream = deflate_with_zlib(&content, [0, 1, 6, 9][index % 4]);
            if index % 5 == 0 {
                stream.truncate(next_random(stream.len()));
            } else {
                let offset = next_random(stream.len().min([40, usize::MAX][index % 3 / 2]));
                stream[offset] ^= 1 << next_random(8);
            }
            let expected = inflate_with_zlib(&stream);
            assert!(inflate_in_steps(&stream, 4096) == expected, "{index}");
            valid_count += usize::from(expected.is_some());
        }
        assert!((100..1400).contains(&valid_count), "{valid_count}");
    }
}
