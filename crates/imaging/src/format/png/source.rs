//! Copies a PNG as a source, and tags a stored one.

use super::chunks::{SIGNATURE, iter_chunks, write_chunk};
use crate::format::bytes::locate_subslice;
use crate::format::tag::{Tag, iter_nibbles};
use crate::format::{Result, format_err};
use crate::memory;

const IMAGE_CHUNK_TYPES: [&[u8; 4]; 13] = [
    b"CgBI", b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"acTL", b"fcTL", b"fdAT", b"cICP", b"iCCP", b"sRGB",
    b"gAMA", b"cHRM",
];
const ZLIB_HEADER_LEN: usize = 2;
/// The length, type and CRC fields.
const CHUNK_OVERHEAD: usize = 12;

pub fn copy_image_data(data: &[u8]) -> Result<Vec<u8>> {
    let mut output = memory::try_with_capacity(data.len() + CHUNK_OVERHEAD)?;
    output.extend(SIGNATURE);
    for chunk in iter_chunks(data).filter(|chunk| IMAGE_CHUNK_TYPES.contains(&chunk.chunk_type)) {
        output.extend_from_slice(chunk.raw_bytes);
    }
    write_chunk(&mut output, b"IEND", &[]);
    Ok(output)
}

/// Starts the deflate stream with empty stored blocks, whose three header bits are padded to a byte.
pub fn embed_tag(file: &[u8], tag: Tag) -> Result<Vec<u8>> {
    let chunk =
        iter_chunks(file).find(|chunk| chunk.chunk_type == b"IDAT" && chunk.body.len() >= ZLIB_HEADER_LEN);
    let chunk = chunk.ok_or_else(|| format_err!("IDAT chunk is missing"))?;
    let (zlib_header, deflate_data) = chunk.body.split_at(ZLIB_HEADER_LEN);
    let blocks: Vec<_> = iter_nibbles(tag).flat_map(|nibble| [nibble << 3, 0, 0, 0xff, 0xff]).collect();
    let chunk_range = locate_subslice(file, chunk.raw_bytes);
    let mut output = memory::try_with_capacity(file.len() + blocks.len())?;
    output.extend_from_slice(&file[..chunk_range.start]);
    write_chunk(&mut output, b"IDAT", &memory::try_concat(&[zlib_header, &blocks, deflate_data])?);
    output.extend_from_slice(&file[chunk_range.end..]);
    Ok(output)
}
