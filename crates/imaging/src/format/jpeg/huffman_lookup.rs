//! Lookup tables that decode a sequential scan's symbols with their amplitudes, often two per lookup.

use super::bit_reader::{BitReader, decode_amplitude, extract_high_bits};
use super::huffman::{DecodedSymbol, HuffmanTable, LOOKUP_BITS};

/// Added to the coefficient count of a symbol that ends the block.
const END_OF_BLOCK_FLAG: u32 = 128;
/// Lets two entries and the lookup that follows them share one refill.
const MAX_ENTRY_BITS: u32 = (56 - LOOKUP_BITS) / 2;

/// Describes one or two symbols. The code and sign bit of the last must fit in the lookup index.
#[derive(Clone, Copy)]
struct LookupEntry {
    /// The total length of the codes and amplitudes.
    bit_count: u8,
    /// How far the symbols advance the zigzag index.
    coefficient_count: u8,
}

/// The values of a [`LookupEntry`]. They are in a separate array because validation does not read them.
#[derive(Clone, Copy, Default)]
struct EntryValues {
    /// The last symbol's value is this plus the entry's bits, read as an integer.
    last_value_bias: i16,
    /// Zero if the entry has only one symbol.
    first_value: i8,
    first_run_length: u8,
}

/// Its coefficient count overflows any block, which selects the slow path.
const SLOW_PATH_ENTRY: LookupEntry = LookupEntry { bit_count: 0, coefficient_count: 64 };

/// A symbol within a lookup index.
struct IndexedSymbol {
    symbol: u32,
    /// The bit position after its code.
    code_end: u32,
    amplitude_size: u32,
}

struct SymbolValue {
    symbol: u32,
    value: i16,
}

pub struct HuffmanLookup {
    entries: [LookupEntry; 1 << LOOKUP_BITS],
    values: [EntryValues; 1 << LOOKUP_BITS],
    table: HuffmanTable,
}

impl HuffmanLookup {
    pub fn new(table: HuffmanTable, is_ac: bool) -> Box<Self> {
        let mut lookup =
            Box::new(Self { entries: [SLOW_PATH_ENTRY; _], values: [EntryValues::default(); _], table });
        let mut index = 0;
        while index < 1 << LOOKUP_BITS {
            let bits = (index as u64) << (64 - LOOKUP_BITS);
            let decode_symbol = |start_bit: u32| {
                let entry = lookup.table.decode_short_code(bits << start_bit)?;
                let symbol = u32::from(entry.symbol);
                let code_end = start_bit + u32::from(entry.length);
                let amplitude_size = symbol & 15;
                (code_end + amplitude_size.min(1) <= LOOKUP_BITS
                    && code_end + amplitude_size <= MAX_ENTRY_BITS)
                    .then_some(IndexedSymbol { symbol, code_end, amplitude_size })
            };
            let Some(mut last) = decode_symbol(0) else {
                index += 1;
                continue;
            };
            let mut coefficient_count = count_coefficients(last.symbol);
            let mut values = EntryValues::default();
            let can_pair = is_ac && (1..8).contains(&last.amplitude_size);
            let second = can_pair.then(|| decode_symbol(last.code_end + last.amplitude_size)).flatten();
            let is_unpaired = can_pair && second.is_none();
            if let Some(second) = second {
                values.first_value = decode_amplitude(bits << last.code_end, last.amplitude_size) as i8;
                values.first_run_length = (last.symbol >> 4) as u8;
                coefficient_count += count_coefficients(second.symbol);
                last = second;
            }
            let bit_count = last.code_end + last.amplitude_size;
            let last_value = decode_amplitude(bits << last.code_end, last.amplitude_size);
            values.last_value_bias = last_value.wrapping_sub(extract_high_bits(bits, bit_count) as i16);
            // The indices that differ only after the last sign bit have the same entry.
            let used_bits =
                if is_unpaired { LOOKUP_BITS } else { last.code_end + last.amplitude_size.min(1) };
            let indices = index..(index | ((1 << (LOOKUP_BITS - used_bits)) - 1)) + 1;
            index = indices.end;
            lookup.entries[indices.clone()]
                .fill(LookupEntry { bit_count: bit_count as u8, coefficient_count: coefficient_count as u8 });
            lookup.values[indices].fill(values);
        }
        lookup
    }

    /// Decodes a DC difference, and leaves enough bits buffered for one AC entry.
    #[inline(always)]
    pub fn decode_dc(&self, reader: &mut BitReader) -> Option<i16> {
        let index = peek_index(reader);
        reader.refill_buffer();
        if self.entries[index].bit_count == 0 {
            std::hint::cold_path();
            return Some(self.decode_single_symbol(reader)?.value);
        }
        Some(self.consume_entry(reader, index))
    }

    /// Calls `store_coefficient` with the zigzag index and value of each non-zero AC coefficient. It
    /// also passes some zero values, whose index may include [`END_OF_BLOCK_FLAG`].
    #[inline(always)]
    pub fn decode_ac(
        &self,
        reader: &mut BitReader,
        mut store_coefficient: impl FnMut(u8, i16),
    ) -> Option<()> {
        // The range of zigzag indices that the current entry covers is `start..end`.
        let mut start = 1;
        loop {
            let mut index = peek_index(reader);
            let mut end = start + u32::from(self.entries[index].coefficient_count);
            if end < 64 {
                self.store_entry(reader, index, start, end, &mut store_coefficient);
                start = end;
                index = peek_index(reader);
                end += u32::from(self.entries[index].coefficient_count);
                reader.refill_buffer();
                if end < 64 {
                    self.store_entry(reader, index, start, end, &mut store_coefficient);
                    start = end;
                    continue;
                }
            }
            if end % END_OF_BLOCK_FLAG <= 64 {
                self.store_entry(reader, index, start, end, &mut store_coefficient);
                return Some(());
            }
            // The code is long, or the entry's second symbol belongs to the next block.
            std::hint::cold_path();
            let SymbolValue { symbol, value } = self.decode_single_symbol(reader)?;
            start += count_coefficients(symbol);
            store_coefficient((start - 1) as u8, value);
            if start >= 64 {
                return (start % END_OF_BLOCK_FLAG <= 64).then_some(());
            }
        }
    }

    /// Consumes entry `index`, which covers the zigzag indices `start..end`, and stores its values.
    #[inline(always)]
    fn store_entry(
        &self,
        reader: &mut BitReader,
        index: usize,
        start: u32,
        end: u32,
        store_coefficient: &mut impl FnMut(u8, i16),
    ) {
        let EntryValues { first_value, first_run_length, .. } = self.values[index];
        store_coefficient((start as u8).wrapping_add(first_run_length), first_value.into());
        store_coefficient((end - 1) as u8, self.consume_entry(reader, index));
    }

    /// Consumes the bits of entry `index`, and returns its last value.
    #[inline(always)]
    fn consume_entry(&self, reader: &mut BitReader, index: usize) -> i16 {
        let bit_count = u32::from(self.entries[index].bit_count);
        let entry_bits = reader.buffer().wrapping_shr(bit_count.wrapping_neg());
        reader.consume_bits(bit_count);
        (entry_bits as i16).wrapping_add(self.values[index].last_value_bias)
    }

    #[inline(always)]
    fn decode_single_symbol(&self, reader: &mut BitReader) -> Option<SymbolValue> {
        let bits = reader.refill_buffer();
        let DecodedSymbol { symbol, length } = self.table.decode_symbol(bits)?;
        reader.consume_bits(length + (symbol & 15));
        reader.refill_buffer();
        Some(SymbolValue { symbol, value: decode_amplitude(bits << length, symbol & 15) })
    }
}

#[inline(always)]
fn peek_index(reader: &BitReader) -> usize {
    (reader.buffer() >> (64 - LOOKUP_BITS)) as usize
}

/// How far an AC symbol advances the zigzag index. End-of-block counts as one zero, plus the flag.
#[inline(always)]
fn count_coefficients(symbol: u32) -> u32 {
    if symbol & 15 == 0 && symbol != 0xf0 { 1 + END_OF_BLOCK_FLAG } else { 1 + (symbol >> 4) }
}
