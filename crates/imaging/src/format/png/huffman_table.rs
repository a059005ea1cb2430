//! Decoding tables for deflate's Huffman codes (RFC 1951 section 3.2.2).

const MAX_CODE_BITS: usize = 15;
const MAX_SYMBOL_COUNT: usize = 288;
pub const END_OF_BLOCK: usize = 256;

/// The meaning of one code, or of two literals' codes. From the least significant bit: the bit count with
/// any extra bits (8 bits), the code length or the literal count (4), the flags (4) and the value (16).
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Entry(u32);

impl Entry {
    const LITERAL_FLAG: u32 = 1 << 15;
    const SPECIAL_FLAG: u32 = 1 << 14;
    const END_FLAG: u32 = 1 << 13;
    const RESERVED_FLAG: u32 = 1 << 12;
    /// An unassigned code, a reserved distance, or a code that is longer than the table's index.
    pub const UNRESOLVED: Self = Self(Self::SPECIAL_FLAG);

    /// A value of `base` plus an integer of `extra_bits` bits.
    fn from_base(base: usize, extra_bits: usize, code_bits: usize) -> Self {
        Self((base << 16 | code_bits << 8 | (code_bits + extra_bits)) as u32)
    }

    fn from_literals(bytes: usize, count: usize, code_bits: usize) -> Self {
        Self(Self::LITERAL_FLAG | (bytes << 16 | count << 8 | code_bits) as u32)
    }

    #[inline(always)]
    pub fn is_literal(self) -> bool {
        self.0 & Self::LITERAL_FLAG != 0
    }

    /// Whether this is the end of the block, a reserved length or [`Self::UNRESOLVED`].
    #[inline(always)]
    pub fn is_special(self) -> bool {
        self.0 & Self::SPECIAL_FLAG != 0
    }

    #[inline(always)]
    pub fn is_end_of_block(self) -> bool {
        self.0 & Self::END_FLAG != 0
    }

    /// Whether this is one of the two unused length symbols, which libdeflate reads as the longest length.
    #[inline(always)]
    pub fn is_reserved_length(self) -> bool {
        self.0 & Self::RESERVED_FLAG != 0
    }

    #[inline(always)]
    pub fn bit_count(self) -> u32 {
        self.0 & 0xff
    }

    /// The second byte is unspecified if [`Self::literal_count`] is 1.
    #[inline(always)]
    pub fn literals(self) -> [u8; 2] {
        ((self.0 >> 16) as u16).to_le_bytes()
    }

    #[inline(always)]
    pub fn literal_count(self) -> usize {
        (self.0 >> 8 & 3) as usize
    }

    /// Returns the base plus the extra bits. `bits` starts at this entry's code.
    #[inline(always)]
    pub fn decode_value(self, bits: u64) -> usize {
        let entry_bits = bits & 1u64.wrapping_shl(self.bit_count()).wrapping_sub(1);
        (self.0 >> 16) as usize + entry_bits.wrapping_shr(self.0 >> 8) as usize
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Alphabet {
    CodeLength,
    LiteralLength,
    Distance,
}

impl Alphabet {
    #[inline(always)]
    fn create_entry(self, symbol: usize, code_bits: usize) -> Entry {
        match (self, symbol) {
            (Self::CodeLength, _) => Entry::from_base(symbol, 0, code_bits),
            (Self::LiteralLength, ..END_OF_BLOCK) => Entry::from_literals(symbol, 1, code_bits),
            (Self::LiteralLength, END_OF_BLOCK) => {
                Entry(Entry::SPECIAL_FLAG | Entry::END_FLAG | code_bits as u32)
            }
            (Self::LiteralLength, 257..261) => Entry::from_base(symbol - 254, 0, code_bits),
            (Self::LiteralLength, 261..285) => {
                let extra_bits = (symbol - 261) / 4;
                Entry::from_base(3 + ((4 + (symbol - 261) % 4) << extra_bits), extra_bits, code_bits)
            }
            (Self::LiteralLength, 285) => Entry::from_base(258, 0, code_bits),
            (Self::LiteralLength, _) => {
                Entry(Entry::SPECIAL_FLAG | Entry::RESERVED_FLAG | Entry::from_base(258, 0, code_bits).0)
            }
            (Self::Distance, ..2) => Entry::from_base(symbol + 1, 0, code_bits),
            (Self::Distance, 2..30) => {
                let extra_bits = symbol / 2 - 1;
                Entry::from_base(1 + ((2 + symbol % 2) << extra_bits), extra_bits, code_bits)
            }
            _ => Entry::UNRESOLVED,
        }
    }
}

/// Decodes a code of up to `log2(LEN)` bits with one lookup, and a longer one by its canonical order.
pub struct HuffmanTable<const LEN: usize> {
    alphabet: Alphabet,
    entries: [Entry; LEN],
    /// In order of code length, then of value.
    sorted_symbols: [u16; MAX_SYMBOL_COUNT],
    /// For each code length, the index of its first symbol in `sorted_symbols`.
    first_indices: [usize; MAX_CODE_BITS + 2],
    /// For each code length, its lowest code.
    first_codes: [usize; MAX_CODE_BITS + 2],
}

impl<const LEN: usize> HuffmanTable<LEN> {
    const INDEX_BITS: usize = LEN.ilog2() as usize;

    /// Creates a table that has no codes.
    pub const fn new(alphabet: Alphabet) -> Self {
        Self {
            alphabet,
            entries: [Entry::UNRESOLVED; _],
            sorted_symbols: [0; _],
            first_indices: [0; _],
            first_codes: [0; _],
        }
    }

    /// Replaces the codes. Returns false for the `code_lengths` that zlib rejects: an oversubscribed code,
    /// or an incomplete one unless it is for literals or distances and has no code above one bit.
    pub fn set_code_lengths(&mut self, code_lengths: &[u8]) -> bool {
        let mut counts = [0; MAX_CODE_BITS + 1];
        code_lengths.iter().for_each(|&code_bits| counts[usize::from(code_bits)] += 1);
        for code_bits in 1..=MAX_CODE_BITS {
            self.first_indices[code_bits + 1] = self.first_indices[code_bits] + counts[code_bits];
            self.first_codes[code_bits + 1] = 2 * (self.first_codes[code_bits] + counts[code_bits]);
        }
        let code_count = self.first_indices[MAX_CODE_BITS + 1];
        let is_complete = self.first_codes[MAX_CODE_BITS + 1] == 2 << MAX_CODE_BITS;
        let is_degenerate = self.alphabet != Alphabet::CodeLength && code_count == counts[1].min(1);
        if !is_complete && !is_degenerate {
            return false;
        }
        let mut next_indices = self.first_indices;
        for (symbol, &code_bits) in code_lengths.iter().enumerate().filter(|(_, code_bits)| **code_bits > 0) {
            let index = &mut next_indices[usize::from(code_bits)];
            self.sorted_symbols[*index] = symbol as u16;
            *index += 1;
        }
        self.fill_entries();
        true
    }

    /// Doubles the table for each code length, and then adds the entries that have that many bits.
    fn fill_entries(&mut self) {
        let Self { alphabet, entries, sorted_symbols, first_indices, first_codes } = self;
        let mut reversed_codes = [0u16; MAX_SYMBOL_COUNT];
        // Literals sort before the other symbols of the same code length.
        let mut literal_ends = *first_indices;
        entries[0] = Entry::UNRESOLVED;
        for code_bits in 1..=Self::INDEX_BITS {
            entries.copy_within(..1 << (code_bits - 1), 1 << (code_bits - 1));
            let indices = first_indices[code_bits]..first_indices[code_bits + 1];
            for (index, code) in indices.zip(first_codes[code_bits]..) {
                let symbol = usize::from(sorted_symbols[index]);
                reversed_codes[index] = (code as u16).reverse_bits() >> (16 - code_bits);
                entries[usize::from(reversed_codes[index]) % LEN] = alphabet.create_entry(symbol, code_bits);
                literal_ends[code_bits] += usize::from(symbol < END_OF_BLOCK);
            }
            for first_bits in (1..code_bits).filter(|_| *alphabet == Alphabet::LiteralLength) {
                let [firsts, seconds] =
                    [first_bits, code_bits - first_bits].map(|bits| first_indices[bits]..literal_ends[bits]);
                for first in firsts {
                    for second in seconds.clone() {
                        let code = reversed_codes[first] | reversed_codes[second] << first_bits;
                        let bytes = sorted_symbols[first] | sorted_symbols[second] << 8;
                        entries[usize::from(code) % LEN] = Entry::from_literals(bytes.into(), 2, code_bits);
                    }
                }
            }
        }
    }

    /// Returns the entry of the code at the start of `bits`.
    #[inline(always)]
    pub fn get_entry(&self, bits: u64) -> Entry {
        self.entries[bits as usize % LEN]
    }

    /// Resolves a code for which [`Self::get_entry`] gave [`Entry::UNRESOLVED`]. An invalid code stays so.
    #[cold]
    pub fn find_long_entry(&self, bits: u64) -> Entry {
        let left_aligned_code = usize::from((bits as u16).reverse_bits());
        for code_bits in Self::INDEX_BITS + 1..=MAX_CODE_BITS {
            let symbols =
                &self.sorted_symbols[self.first_indices[code_bits]..self.first_indices[code_bits + 1]];
            let rank = (left_aligned_code >> (16 - code_bits)).wrapping_sub(self.first_codes[code_bits]);
            if let Some(&symbol) = symbols.get(rank) {
                return self.alphabet.create_entry(symbol.into(), code_bits);
            }
        }
        Entry::UNRESOLVED
    }
}
