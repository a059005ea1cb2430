//! Finds the end of a compressed ICC profile, and bounds its length before the decoder expands it.

use jxl_bitstream::Bitstream;
use jxl_coding::Decoder;

use crate::format::{Result, ensure};

/// A symbol can take no bits, so the limit is this plus `MAX_BYTES_PER_FILE_BYTE` times the file length.
const BASE_LEN_LIMIT: u64 = 1 << 20;
const MAX_BYTES_PER_FILE_BYTE: u64 = 64;
/// The decoder's own limit on the symbol count.
const MAX_LEN: u64 = 1 << 24;
const CONTEXT_COUNT: u32 = 41;
/// The symbols of the profile's header, and one more, share a context.
const HEADER_SYMBOL_COUNT: u64 = 129;

/// Skips the profile. Returns its length or its symbol count, whichever is greater.
pub fn skip_icc_profile(bits: &mut Bitstream, file_len: usize) -> Result<u64> {
    let limit = MAX_LEN.min(BASE_LEN_LIMIT + MAX_BYTES_PER_FILE_BYTE * file_len as u64);
    let check_len = |len: u64| {
        ensure!(
            len <= limit,
            "ICC profile length {len} exceeds the limit of {limit} for file length {file_len}"
        );
        Ok(len)
    };
    let symbol_count = check_len(bits.read_u64()?)?;
    let mut decoder = Decoder::parse(bits, CONTEXT_COUNT)?;
    decoder.begin(bits)?;
    // The first symbols are the profile's length, in little-endian base 128.
    let mut profile_len = 0;
    let mut is_in_length = true;
    let mut previous_symbols = [0; 2];
    for index in 0..symbol_count {
        let context = if index < HEADER_SYMBOL_COUNT { 0 } else { get_context(previous_symbols) };
        let symbol = decoder.read_varint(bits, context)? as u8;
        if is_in_length {
            profile_len |= u64::from(symbol & 0x7f).unbounded_shl(7 * index as u32);
            is_in_length = symbol >= 0x80;
        }
        previous_symbols = [symbol, previous_symbols[0]];
    }
    decoder.finalize()?;
    check_len(profile_len.max(symbol_count))
}

fn get_context([last, second_last]: [u8; 2]) -> u32 {
    let [last_class, second_last_class] = [last, second_last].map(|symbol| match symbol {
        b'a'..=b'z' | b'A'..=b'Z' => 0,
        b'0'..=b'9' | b'.' | b',' => 1,
        0 => 2,
        1 => 3,
        2..16 => 4,
        241..255 => 5,
        255 => 6,
        _ => 7,
    });
    // The second last symbol has coarser classes.
    1 + last_class + 8 * [0, 1, 2, 2, 2, 3, 3, 4][second_last_class as usize]
}
