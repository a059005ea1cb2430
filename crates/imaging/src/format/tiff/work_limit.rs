//! Bounds a page's decoding time by the file length. Pixel limits do not, because tiles can share their data,
//! and a pixel can have 64 bytes.
//!
//! The unit of work is one decompressed byte, or one sample if it is shorter.

use super::page::{Compression, Page, Photometric};
use super::tile_table::Tiles;
use crate::format::converted::check_tile_overlap;
use crate::format::jpeg::Frame;
use crate::format::{Result, ensure};

/// Allows 8-bit RGBA of 16384x16384 pixels with one shared blank tile.
const MIN_WORK_LIMIT: u64 = 1_200_000_000;
/// Allows two passes over data at Deflate's highest ratio, which is 1032.
const MAX_WORK_PER_BYTE: u64 = 2100;
const TILE_SETUP_WORK: u64 = 1 << 10;
const JPEG_SETUP_WORK: u64 = 32 << 10;
/// A progressive or arithmetic-coded tile can visit each block hundreds of times.
const MULTIPASS_JPEG_FACTOR: u64 = 32;
/// A sparse tile is not decompressed.
const SPARSE_DIVISOR: u64 = 4;

pub fn check_work(page: &Page, tiles: &Tiles) -> Result<()> {
    let file_len = page.ifd.reader.data.len();
    // The JPEG tables are parsed again for each tile. Typical tables are under 600 bytes.
    check_tile_overlap(page.jpeg_tables.len().saturating_sub(1024) as u64 * tiles.len() as u64, file_len)?;

    let sample_count = page.tile_size.pixel_count() * page.samples_per_plane as u64;
    // These take a second pass, or a conversion that costs as much.
    let is_slow = page.has_measured_range()
        || matches!(page.photometric, Photometric::Lab { .. })
        || !matches!(page.bits_per_sample, 1 | 8 | 16);
    let tile_work = sample_count * page.bits_per_sample.div_ceil(8) as u64 * (1 + u64::from(is_slow));
    let compute_work = |tile: &Option<&[u8]>| match tile {
        None => sample_count / SPARSE_DIVISOR,
        Some(_) if page.compression != Compression::Jpeg => TILE_SETUP_WORK + tile_work,
        Some(tile)
            if Frame::parse(tile).is_ok_and(|frame| frame.is_progressive() || frame.is_arithmetic()) =>
        {
            (JPEG_SETUP_WORK + tile_work) * MULTIPASS_JPEG_FACTOR
        }
        Some(_) => JPEG_SETUP_WORK + tile_work,
    };
    let work: u64 = tiles.iter().map(compute_work).sum();
    let limit = MIN_WORK_LIMIT.max(MAX_WORK_PER_BYTE * file_len as u64);
    ensure!(
        work <= limit,
        "strips or tiles expand too far: decoding {} of them processes {work} bytes, which exceeds the \
         limit of {limit} for file length {file_len}",
        tiles.len()
    );
    Ok(())
}
