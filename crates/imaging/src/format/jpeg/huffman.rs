//! Huffman tables: parsing their definitions, and decoding one symbol.

use crate::format::{Result, bail, ensure};

/// Codes of up to this many bits are decoded with one table lookup.
pub const LOOKUP_BITS: u32 = 11;
pub const MAX_CODE_LENGTH: usize = 16;
/// The class bit of an AC table's slot.
pub const AC_CLASS: u8 = 0x10;

/// A table as a DHT segment defines it.
#[derive(Clone, Copy)]
pub struct TableDefinition<'a> {
    /// The class (0 for DC, 1 for AC) in the high nibble and the table id in the low nibble.
    pub slot: u8,
    /// The number of codes of each length from 1 to 16.
    pub code_counts: &'a [u8],
    pub symbols: &'a [u8],
}

pub struct Codeword {
    pub symbol: u8,
    pub code: u32,
    pub length: u32,
}

/// Parses the payload of a DHT segment.
pub fn parse_definitions(mut payload: &[u8]) -> Result<Vec<TableDefinition<'_>>> {
    let mut definitions = Vec::new();
    while let &[slot, ref body @ ..] = payload {
        let Some((code_counts, remaining)) = body.split_at_checked(MAX_CODE_LENGTH) else {
            bail!("DHT: Huffman table {slot:#04x} is truncated to {} code counts, expected 16", body.len());
        };
        ensure!(
            slot & !0x13 == 0,
            "DHT: Huffman table is damaged: class is {} and id is {}, expected 0 or 1 and 0 to 3",
            slot >> 4,
            slot & 15
        );
        let symbol_count: usize = code_counts.iter().copied().map(usize::from).sum();
        let max_symbol_count = remaining.len().min(256);
        ensure!(
            symbol_count <= max_symbol_count,
            "DHT: Huffman table {slot:#04x} is damaged: symbol count is {symbol_count}, expected at most {max_symbol_count}"
        );
        definitions.push(TableDefinition { slot, code_counts, symbols: &remaining[..symbol_count] });
        payload = &remaining[symbol_count..];
    }
    Ok(definitions)
}

/// The DC and AC slots that a scan header's table selector byte refers to.
pub fn split_table_selector(selector: u8) -> [u8; 2] {
    [selector >> 4, AC_CLASS | selector & 15]
}

impl TableDefinition<'_> {
    /// No code may be all ones, and a DC symbol is a magnitude category.
    pub fn ensure_valid(&self) -> Result<()> {
        let slot = self.slot;
        for Codeword { symbol, code, length } in self.codewords() {
            ensure!(
                code + 1 < 1 << length,
                "DHT: Huffman table {slot:#04x} is damaged: {length}-bit code is {code}, expected at most {}",
                (1 << length) - 2
            );
            ensure!(
                slot >= AC_CLASS || symbol <= 15,
                "DHT: Huffman table {slot:#04x} is damaged: DC symbol is {symbol}, expected at most 15"
            );
        }
        Ok(())
    }

    /// The canonical codes, in ascending order.
    pub fn codewords(&self) -> impl Iterator<Item = Codeword> {
        let mut next_code = 0;
        let codes = (1..=16).zip(self.code_counts).flat_map(move |(length, &count)| {
            let first_code = next_code;
            next_code = (first_code + u32::from(count)) << 1;
            (first_code..first_code + u32::from(count)).map(move |code| (code, length))
        });
        self.symbols.iter().zip(codes).map(|(&symbol, (code, length))| Codeword { symbol, code, length })
    }
}

/// A symbol and the length of its code, as the tables store them.
#[derive(Clone, Copy)]
pub struct TableEntry {
    pub symbol: u8,
    pub length: u8,
}

/// A [`TableEntry`] widened for arithmetic.
pub struct DecodedSymbol {
    pub symbol: u32,
    pub length: u32,
}

struct LongCode {
    /// The lowest 16-bit pattern that is above every pattern with this code as its prefix.
    upper_bound: u32,
    entry: TableEntry,
}

pub struct HuffmanTable {
    /// Indexed by the next [`LOOKUP_BITS`] bits. `length` is zero where the code is longer.
    short_codes: Box<[TableEntry; 1 << LOOKUP_BITS]>,
    /// In ascending order.
    long_codes: Vec<LongCode>,
}

impl HuffmanTable {
    /// `definition` must be [valid](TableDefinition::ensure_valid).
    pub fn new(definition: TableDefinition) -> Self {
        let mut short_codes = Box::new([TableEntry { symbol: 0, length: 0 }; 1 << LOOKUP_BITS]);
        let mut long_codes = Vec::new();
        for Codeword { symbol, code, length } in definition.codewords() {
            let entry = TableEntry { symbol, length: length as u8 };
            match LOOKUP_BITS.checked_sub(length) {
                Some(shift) => short_codes[(code << shift) as usize..][..1 << shift].fill(entry),
                None => long_codes.push(LongCode { upper_bound: (code + 1) << (16 - length), entry }),
            }
        }
        Self { short_codes, long_codes }
    }

    /// Decodes the code at the start of the left-aligned `bits`.
    #[inline(always)]
    pub fn decode_symbol(&self, bits: u64) -> Option<DecodedSymbol> {
        let entry = self.decode_short_code(bits).or_else(|| self.decode_long_code(bits))?;
        Some(DecodedSymbol { symbol: entry.symbol.into(), length: entry.length.into() })
    }

    /// Returns `None` unless `bits` starts with a code of at most [`LOOKUP_BITS`] bits.
    #[inline(always)]
    pub fn decode_short_code(&self, bits: u64) -> Option<TableEntry> {
        Some(self.short_codes[(bits >> (64 - LOOKUP_BITS)) as usize]).filter(|entry| entry.length > 0)
    }

    #[cold]
    fn decode_long_code(&self, bits: u64) -> Option<TableEntry> {
        let index = self.long_codes.partition_point(|code| code.upper_bound <= (bits >> 48) as u32);
        self.long_codes.get(index).map(|code| code.entry)
    }
}
