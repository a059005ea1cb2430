//! Parallel zlib compression. Each segment is produced and deflated while it is in the cache, and is flushed
//! to a byte boundary.

use std::io;

use rayon::prelude::*;
use zlib_rs::adler32::adler32_combine;
use zlib_rs::{Deflate, DeflateFlush};

use super::deflate_block::DeflateBlock;
use super::match_finder::{MAX_DISTANCE, PADDING_LEN, Segment};
use crate::memory;

/// A constant, so that the output does not depend on the thread count.
const SEGMENT_LEN: usize = 192 << 10;
const ZLIB_HEADER: [u8; 2] = [0x78, 0x5e];
const WINDOW_BITS: u8 = 15;
const ZLIB_LEVEL: i32 = 5;

/// The trade-off between compression time and file size.
#[derive(Clone, Copy)]
pub enum CompressionLevel {
    /// Uses the pixel-aligned match finder.
    Fast,
    /// Uses zlib, which is several times slower and about 10% smaller.
    Best,
}

/// The dimensions of the filtered scanlines.
#[derive(Clone, Copy)]
pub struct ScanlineLayout {
    pub count: usize,
    /// Including the filter type.
    pub len: usize,
    pub bytes_per_pixel: usize,
}

struct DeflatedSegment {
    bytes: Vec<u8>,
    input_len: usize,
    input_checksum: u32,
}

/// Returns a zlib stream in parts. `write_scanline(index, output)` must fill `output`.
pub fn deflate_scanlines(
    layout: ScanlineLayout,
    level: CompressionLevel,
    write_scanline: &(dyn Fn(usize, &mut [u8]) + Sync),
) -> io::Result<Vec<Vec<u8>>> {
    let segment_height = SEGMENT_LEN.div_ceil(layout.len);
    let context_height = match level {
        CompressionLevel::Fast => (MAX_DISTANCE / layout.len).min(1),
        CompressionLevel::Best => MAX_DISTANCE / layout.len,
    };
    let tops = (0..layout.count).into_par_iter().step_by(segment_height);
    let segments = tops.map_init(Vec::new, |buffer, top| {
        let rows = top.saturating_sub(context_height)..layout.count.min(top + segment_height);
        let padded_len = rows.len() * layout.len + PADDING_LEN;
        buffer.try_reserve_exact(padded_len.saturating_sub(buffer.len()))?;
        buffer.resize(padded_len, 0);
        rows.clone()
            .zip(buffer.chunks_mut(layout.len))
            .for_each(|(index, output)| write_scanline(index, output));
        let start = (top - rows.start) * layout.len;
        let segment = Segment {
            bytes: buffer,
            start,
            scanline_len: layout.len,
            bytes_per_pixel: layout.bytes_per_pixel,
        };
        let is_final = rows.end == layout.count;
        let bytes = match level {
            CompressionLevel::Fast => DeflateBlock::new(segment).encode(is_final),
            CompressionLevel::Best => deflate_with_zlib(segment, is_final)?,
        };
        let input = &buffer[start..segment.end()];
        Ok(DeflatedSegment { bytes, input_len: input.len(), input_checksum: libdeflater::adler32(input) })
    });
    let mut parts = vec![ZLIB_HEADER.to_vec()];
    let mut checksum = 1;
    for segment in segments.collect::<io::Result<Vec<_>>>()? {
        checksum = adler32_combine(checksum, segment.input_checksum, segment.input_len as u64);
        parts.push(segment.bytes);
    }
    parts.push(checksum.to_be_bytes().to_vec());
    Ok(parts)
}

fn deflate_with_zlib(segment: Segment, is_final: bool) -> io::Result<Vec<u8>> {
    let (dictionary, input) = segment.bytes[..segment.end()].split_at(segment.start);
    let mut deflater = Deflate::new(ZLIB_LEVEL, false, WINDOW_BITS);
    let flush = if is_final { DeflateFlush::Finish } else { DeflateFlush::SyncFlush };
    let mut output = memory::try_alloc_zeroed(zlib_rs::compress_bound(input.len()) + 16)?;
    let result =
        deflater.set_dictionary(dictionary).and_then(|_| deflater.compress(input, &mut output, flush));
    result.map_err(|error| io::Error::other(error.as_str()))?;
    Ok(output[..deflater.total_out() as usize].to_vec())
}
