//! The field encodings of JPEG XL's headers (ISO/IEC 18181-1).

use jxl_bitstream::{Bitstream, U};

use crate::format::{Error, Result, format_err};

/// The length of a half-precision float.
pub const FLOAT_BITS: usize = 16;

impl From<jxl_bitstream::Error> for Error {
    fn from(error: jxl_bitstream::Error) -> Self {
        let problem = if error.unexpected_eof() { "truncated" } else { "damaged" };
        format_err!("JPEG XL codestream is {problem} ({error})")
    }
}

impl From<jxl_coding::Error> for Error {
    fn from(error: jxl_coding::Error) -> Self {
        match error {
            jxl_coding::Error::Bitstream(error) => error.into(),
            _ => format_err!("JPEG XL codestream is damaged ({error})"),
        }
    }
}

pub fn read_enum(bits: &mut Bitstream) -> Result<u32> {
    Ok(bits.read_u32(0, 1, 2 + U(4), 18 + U(6))?)
}

/// Skips a flag, and `bit_count` bits more if it is set.
pub fn skip_optional_bits(bits: &mut Bitstream, bit_count: usize) -> Result<()> {
    if bits.read_bool()? {
        bits.skip_bits(bit_count)?;
    }
    Ok(())
}

pub fn skip_bytes(bits: &mut Bitstream, len: u64) -> Result<()> {
    skip_bits(bits, len.saturating_mul(8))
}

pub fn skip_name(bits: &mut Bitstream) -> Result<()> {
    let len = bits.read_u32(0, U(4), 16 + U(5), 48 + U(10))?;
    skip_bytes(bits, len.into())
}

pub fn skip_extensions(bits: &mut Bitstream) -> Result<()> {
    let mut bit_count = 0u64;
    for _ in 0..bits.read_u64()?.count_ones() {
        bit_count = bit_count.saturating_add(bits.read_u64()?);
    }
    skip_bits(bits, bit_count)
}

fn skip_bits(bits: &mut Bitstream, bit_count: u64) -> Result<()> {
    Ok(bits.skip_bits(bit_count.try_into().unwrap_or(usize::MAX))?)
}
