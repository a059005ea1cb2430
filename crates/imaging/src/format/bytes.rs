//! Bounds-checked reads from untrusted input. `field` names the structure in the error message.

use super::{Error, Result};

/// Returns the `N` bytes at `offset`, or `None` if they are out of bounds.
pub fn get_array<const N: usize>(data: &[u8], offset: usize) -> Option<[u8; N]> {
    data.get(offset..)?.first_chunk().copied()
}

/// Returns the `len` bytes at `offset`, or `None` if they are out of bounds.
pub fn get_slice(data: &[u8], offset: u64, len: u64) -> Option<&[u8]> {
    data.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(len).ok()?)
}

pub fn read_array<const N: usize>(data: &[u8], offset: usize, field: &str) -> Result<[u8; N]> {
    get_array(data, offset).ok_or_else(|| Error::short_read(field, offset.saturating_add(N), data.len()))
}

pub fn read_slice<'a>(data: &'a [u8], offset: u64, len: u64, field: &str) -> Result<&'a [u8]> {
    get_slice(data, offset, len).ok_or_else(|| {
        super::format_err!(
            "{field} is truncated: {len} bytes at offset {offset} exceed the data length {}",
            data.len()
        )
    })
}

/// Removes the first `len` bytes from `remaining` and returns them.
pub fn take_bytes<'a>(remaining: &mut &'a [u8], len: usize, field: &str) -> Result<&'a [u8]> {
    remaining.split_off(..len).ok_or_else(|| Error::short_read(field, len, remaining.len()))
}

/// Decodes an unsigned integer of up to 8 bytes.
pub fn decode_big_endian<'a>(bytes: impl IntoIterator<Item = &'a u8>) -> u64 {
    bytes.into_iter().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// The range of `data` that its subslice `part` occupies.
pub fn locate_subslice(data: &[u8], part: &[u8]) -> std::ops::Range<usize> {
    let start = part.as_ptr().addr() - data.as_ptr().addr();
    start..start + part.len()
}
