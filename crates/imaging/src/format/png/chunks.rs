//! The chunk structure and the `IHDR` chunk.

use crate::format::{Result, Size, bail, ensure, format_err, read_array};

/// The first bytes of every PNG file.
pub const SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";

// Colour types.
pub const GREY: u8 = 0;
pub const RGB: u8 = 2;
pub const PALETTE: u8 = 3;
pub const GREY_ALPHA: u8 = 4;
pub const RGBA: u8 = 6;

/// Row buffers and resampling weights grow with each dimension, so the pixel limit is not sufficient.
const MAX_SIDE: u32 = 1_000_000;

#[derive(Clone, Copy)]
pub struct Chunk<'a> {
    pub chunk_type: &'a [u8; 4],
    pub body: &'a [u8],
    /// The length, type, body and CRC fields.
    pub raw_bytes: &'a [u8],
}

impl Chunk<'_> {
    pub fn has_valid_crc(&self) -> bool {
        self.stored_crc() == self.compute_crc()
    }

    pub fn verify_crc(&self) -> Result<()> {
        ensure!(
            self.has_valid_crc(),
            "{} chunk: checksum is {:#010x}, expected {:#010x}",
            self.chunk_type.escape_ascii(),
            self.stored_crc(),
            self.compute_crc()
        );
        Ok(())
    }

    pub fn read_u32(&self, offset: usize, field: &str) -> Result<u32> {
        read_array(self.body, offset, field).map(u32::from_be_bytes)
    }

    fn stored_crc(&self) -> u32 {
        self.raw_bytes.last_chunk().copied().map_or(0, u32::from_be_bytes)
    }

    fn compute_crc(&self) -> u32 {
        libdeflater::crc32(&self.raw_bytes[4..][..4 + self.body.len()])
    }
}

/// Iterates over the complete chunks before `IEND` or the end of `data`.
pub fn iter_chunks(data: &[u8]) -> impl Iterator<Item = Chunk<'_>> {
    let mut remaining = data.get(SIGNATURE.len()..).unwrap_or_default();
    std::iter::from_fn(move || {
        let body_len = u32::from_be_bytes(*remaining.first_chunk()?) as usize;
        let raw_bytes = remaining.split_off(..body_len.checked_add(12)?)?;
        let chunk_type = raw_bytes[4..].first_chunk()?;
        (chunk_type != b"IEND").then(|| Chunk { chunk_type, body: &raw_bytes[8..][..body_len], raw_bytes })
    })
    .fuse()
}

/// Returns the body of the first chunk of `chunk_type`.
pub fn find_chunk<'a>(data: &'a [u8], chunk_type: &[u8; 4]) -> Option<&'a [u8]> {
    iter_chunks(data).find(|chunk| chunk.chunk_type == chunk_type).map(|chunk| chunk.body)
}

pub fn write_chunk(output: &mut Vec<u8>, chunk_type: &[u8; 4], body: &[u8]) {
    output.extend((body.len() as u32).to_be_bytes());
    let crc_start = output.len();
    output.extend(chunk_type);
    output.extend_from_slice(body);
    output.extend(libdeflater::crc32(&output[crc_start..]).to_be_bytes());
}

#[derive(Clone, Copy)]
pub struct ImageHeader {
    pub size: Size,
    pub bit_depth: u8,
    pub colour_type: u8,
    pub is_interlaced: bool,
    /// Whether the file is Apple's variant for iOS apps, which starts with a `CgBI` chunk.
    pub is_cgbi: bool,
    /// False if the encoder wrote zeros or miscomputed every CRC, so that a wrong one is no sign of damage.
    pub has_crcs: bool,
}

impl ImageHeader {
    pub fn parse(data: &[u8]) -> Result<Self> {
        let Some(first_chunk) = iter_chunks(data).next() else {
            bail!("IHDR chunk is truncated or missing: file length is {}", data.len());
        };
        let chunk = iter_chunks(data)
            .find(|chunk| matches!(chunk.chunk_type, b"IHDR" | b"IDAT"))
            .filter(|chunk| chunk.chunk_type == b"IHDR")
            .ok_or_else(|| {
                format_err!(
                    "IHDR chunk is missing: the first chunk is {}",
                    first_chunk.chunk_type.escape_ascii()
                )
            })?;
        ensure!(chunk.body.len() == 13, "IHDR chunk: length is {}, expected 13", chunk.body.len());
        let has_crcs = chunk.has_valid_crc()
            || (chunk.stored_crc() != 0 && iter_chunks(data).any(|chunk| chunk.has_valid_crc()));
        if has_crcs {
            chunk.verify_crc()?;
        }
        let [bit_depth, colour_type, compression, filter, interlace] =
            read_array(chunk.body, 8, "IHDR chunk")?;
        let is_valid_combination = matches!(
            (colour_type, bit_depth),
            (GREY | PALETTE, 1 | 2 | 4 | 8) | (GREY, 16) | (RGB | GREY_ALPHA | RGBA, 8 | 16)
        );
        ensure!(
            is_valid_combination,
            "IHDR chunk: colour type {colour_type} with bit depth {bit_depth} is invalid"
        );
        ensure!(compression == 0, "IHDR chunk: compression method is {compression}, expected 0");
        ensure!(filter == 0, "IHDR chunk: filter method is {filter}, expected 0");
        ensure!(interlace <= 1, "IHDR chunk: interlace method is {interlace}, expected 0 or 1");
        Ok(Self {
            size: Size::new(chunk.read_u32(0, "IHDR chunk")?, chunk.read_u32(4, "IHDR chunk")?),
            bit_depth,
            colour_type,
            is_interlaced: interlace == 1,
            is_cgbi: first_chunk.chunk_type == b"CgBI",
            has_crcs,
        })
    }

    /// Fails if the CRC of `chunk` shows damage.
    pub fn verify_chunk(&self, chunk: &Chunk) -> Result<()> {
        if self.has_crcs { chunk.verify_crc() } else { Ok(()) }
    }

    pub fn write_to(&self, output: &mut Vec<u8>) {
        let [width, height] = [self.size.width, self.size.height].map(u32::to_be_bytes);
        let format_fields = [self.bit_depth, self.colour_type, 0, 0, self.is_interlaced.into()];
        write_chunk(output, b"IHDR", &[&width[..], &height, &format_fields].concat());
    }

    pub fn ensure_supported(&self) -> Result<()> {
        self.size.ensure_max_side(MAX_SIDE, "PNG")
    }

    pub fn is_truecolour(&self) -> bool {
        matches!(self.colour_type, RGB | RGBA)
    }

    pub fn bits_per_pixel(&self) -> u64 {
        let sample_count = match self.colour_type {
            GREY_ALPHA => 2,
            RGB => 3,
            RGBA => 4,
            _ => 1,
        };
        sample_count * u64::from(self.bit_depth)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::Error;

    #[test]
    fn checksum_error_names_the_chunk_and_both_values() {
        let mut file = SIGNATURE.to_vec();
        write_chunk(&mut file, b"IHDR", &[0, 0, 0, 1, 0, 0, 0, 1, 8, RGBA, 0, 0, 0]);
        assert!(ImageHeader::parse(&file).is_ok());
        *file.last_chunk_mut().unwrap() = 1_u32.to_be_bytes();
        write_chunk(&mut file, b"IDAT", &[]);
        let Err(Error::Invalid(message)) = ImageHeader::parse(&file) else { panic!("expected an error") };
        assert_eq!(message, "IHDR chunk: checksum is 0x00000001, expected 0x1f15c489");
    }
}
