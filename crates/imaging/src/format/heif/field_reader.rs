//! A cursor over the big-endian fields of a box or a bitstream header.

use crate::format::Result;
use crate::format::bytes::{decode_big_endian, take_bytes};

pub struct FieldReader<'a> {
    pub remaining: &'a [u8],
    /// Names the structure in error messages.
    structure_name: &'static str,
}

/// The first fields of an ISO base media `FullBox`.
pub struct FullBoxHeader {
    pub version: u8,
    pub flags: u32,
}

impl<'a> FieldReader<'a> {
    pub fn new(data: &'a [u8], structure_name: &'static str) -> Self {
        Self { remaining: data, structure_name }
    }

    pub fn read_bytes(&mut self, len: usize) -> Result<&'a [u8]> {
        take_bytes(&mut self.remaining, len, self.structure_name)
    }

    /// Reads an unsigned integer of `len` bytes.
    pub fn read_uint(&mut self, len: usize) -> Result<u64> {
        self.read_bytes(len).map(decode_big_endian)
    }

    /// Reads a field whose width depends on the version or flags of its box.
    pub fn read_u16_or_u32(&mut self, is_u32: bool) -> Result<u32> {
        Ok(self.read_uint(if is_u32 { 4 } else { 2 })? as u32)
    }

    pub fn read_full_box_header(&mut self) -> Result<FullBoxHeader> {
        let word = self.read_uint(4)? as u32;
        Ok(FullBoxHeader { version: (word >> 24) as u8, flags: word & 0xff_ffff })
    }
}
