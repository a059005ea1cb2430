//! Copies the chunks that a still image requires, in a form that causes no libpng warning.

use super::chunks::{Chunk, GREY, ImageHeader, PALETTE, RGB, RGBA, SIGNATURE};
use super::chunks::{find_chunk, iter_chunks, write_chunk};
use super::colour::has_srgb_values;
use super::decode::decode_frame;
use super::frames::Frame;
use super::inflate::ZlibStream;
use crate::format::{Result, Sink, Strictness};
use crate::memory;

/// Returns `None` if the image must be re-encoded. The pixels go to `sink`, unless the palette is partial.
pub fn strip_metadata(
    data: &[u8],
    header: &ImageHeader,
    default_image: &Frame,
    sink: Option<Sink>,
) -> Result<Option<Vec<u8>>> {
    let colour_count = read_palette(data, header).len() / 3;
    let is_partial_palette = header.colour_type == PALETTE && colour_count < 1 << header.bit_depth;
    let mut max_index = 0;
    let summary = match sink.filter(|_| !is_partial_palette) {
        Some(sink) => decode_frame(data, header, default_image, Strictness::Strict, sink)?,
        None => ZlibStream::new(header, default_image, Strictness::Strict)?.validate(&mut |segment| {
            if is_partial_palette {
                max_index = max_index.max(find_max_index(segment, header.bit_depth));
            }
            Ok(())
        })?,
    };
    if !summary.is_conforming {
        return Ok(None);
    }
    // Filtered bytes are not indices, so with filters any index may occur.
    let pad_palette = is_partial_palette && (summary.uses_filters || usize::from(max_index) >= colour_count);
    let preamble = build_preamble(data, header, pad_palette);
    let mut output = memory::try_with_capacity(preamble.len() + data.len())?;
    output.extend(preamble);
    for chunk in iter_chunks(data).filter(|chunk| chunk.chunk_type == b"IDAT") {
        output.extend_from_slice(chunk.raw_bytes);
    }
    write_chunk(&mut output, b"IEND", &[]);
    Ok(Some(output))
}

/// Builds the part of the file before `IDAT`, from the required chunks and a few of fixed length.
/// `pad_palette` extends the palette with black, which is how viewers show an out-of-range index.
pub fn build_preamble(data: &[u8], header: &ImageHeader, pad_palette: bool) -> Vec<u8> {
    let mut output = SIGNATURE.to_vec();
    header.write_to(&mut output);
    let mut palette = read_palette(data, header).to_vec();
    let colour_count = palette.len() / 3;
    if pad_palette && header.colour_type == PALETTE {
        palette.resize(3 << header.bit_depth, 0);
    }
    let mut written_types = Vec::new();
    for chunk in iter_chunks(data).take_while(|chunk| chunk.chunk_type != b"IDAT") {
        let palette_len = written_types.contains(&b"PLTE").then_some(colour_count);
        if written_types.contains(&chunk.chunk_type)
            || !is_allowed(&chunk, header, palette_len)
            || header.verify_chunk(&chunk).is_err()
        {
            continue;
        }
        written_types.push(chunk.chunk_type);
        match (chunk.chunk_type, chunk.body) {
            (b"PLTE", _) => write_chunk(&mut output, b"PLTE", &palette),
            // Decoders ignore the high bytes of an 8-bit colour key.
            (b"tRNS", &[_, red, _, green, _, blue]) if (header.colour_type, header.bit_depth) == (RGB, 8) => {
                write_chunk(&mut output, b"tRNS", &[0, red, 0, green, 0, blue]);
            }
            _ => output.extend_from_slice(chunk.raw_bytes),
        }
    }
    if header.colour_type == PALETTE && !written_types.contains(&b"PLTE") {
        write_chunk(&mut output, b"PLTE", &palette);
    }
    output
}

/// Whether `chunk` is on the allowlist and valid at its position. `palette_len` is the number of
/// palette entries, or `None` before the `PLTE` chunk.
fn is_allowed(chunk: &Chunk, header: &ImageHeader, palette_len: Option<usize>) -> bool {
    let Chunk { chunk_type, body, .. } = *chunk;
    match (chunk_type, header.colour_type, palette_len, body) {
        (b"PLTE", PALETTE, ..) | (b"pHYs", .., [_, _, _, _, _, _, _, _, 0 | 1]) => true,
        (b"sRGB", _, None, [0..=3]) => true,
        (b"gAMA" | b"cHRM", _, None, _) => has_srgb_values(chunk_type, body),
        (b"sBIT", PALETTE | RGB, None, [_, _, _]) | (b"sBIT", RGBA, _, [_, _, _, _]) => {
            body.iter().all(|bit_count| (1..=8).contains(bit_count))
        }
        (b"bKGD", PALETTE, Some(palette_len), &[index]) => usize::from(index) < palette_len,
        (b"bKGD", RGB | RGBA, _, [0, _, 0, _, 0, _]) => true,
        (b"tRNS", PALETTE, Some(palette_len), _) => (1..=palette_len).contains(&body.len()),
        (b"tRNS", GREY, _, [_, _]) | (b"tRNS", RGB, _, [_, _, _, _, _, _]) => true,
        _ => false,
    }
}

/// Returns the palette entries that are addressable at the header's bit depth.
fn read_palette<'a>(data: &'a [u8], header: &ImageHeader) -> &'a [u8] {
    let entries = find_chunk(data, b"PLTE").unwrap_or_default();
    &entries[..(entries.len() / 3).min(1 << header.bit_depth) * 3]
}

fn find_max_index(packed_indices: &[u8], bit_depth: u8) -> u8 {
    let mask = u8::MAX >> (8 - bit_depth);
    let find_max_at_shift =
        |shift: u8| packed_indices.iter().fold(0, |max, byte| max.max(byte & mask << shift)) >> shift;
    (0..8).step_by(bit_depth.into()).map(find_max_at_shift).max().unwrap_or(0)
}
