//! Takes a sample of an image, on which encodings are compared.

use std::f64::consts::GOLDEN_RATIO;
use std::io;

use crate::format::{Plane, Size};

const SAMPLE_PIXELS: usize = 128 << 10;
/// Wide enough to contain repeated glyphs.
const TILE_WIDTH: usize = 192;
/// The height of a 4:2:0 MCU.
const TILE_HEIGHT: usize = 16;
const MAX_MOSAIC_WIDTH: usize = 4096;

/// Returns a mosaic of evenly distributed tiles, or a copy of `plane` if that is small.
pub fn sample_tiles(plane: &Plane) -> io::Result<Plane> {
    let [width, height] = [plane.size.width, plane.size.height].map(|side| side as usize);
    if width * height <= SAMPLE_PIXELS * 3 / 2 {
        return Ok(plane.clone());
    }
    let tile_width = TILE_WIDTH.min(width);
    let tile_height = TILE_HEIGHT.min(height);
    let source_columns = width / tile_width;
    let source_rows = height / tile_height;
    // Deflate's window spans as many rows in a mosaic that is as wide as the image.
    let tile_count = SAMPLE_PIXELS / (tile_width * tile_height);
    let columns = source_columns.min(tile_count).min(MAX_MOSAIC_WIDTH / tile_width);
    let rows = (tile_count + columns / 2) / columns;
    let size = Size::new((columns * tile_width) as u32, (rows * tile_height) as u32);
    let mut sample = Plane::new(size, plane.channels)?;

    let pixel_len = plane.channels.count();
    let tile_row_len = tile_width * pixel_len;
    let sample_row_len = sample.row_len();
    for index in 0..columns * rows {
        // A golden-ratio sequence avoids aliasing with the columns of a page layout.
        let column_fraction = (index as f64 * GOLDEN_RATIO).fract();
        let left =
            ((column_fraction * (width - tile_width + 16) as f64) as usize & !15).min(width - tile_width);
        let top = (2 * index + 1) * source_rows / (2 * columns * rows) * tile_height;
        let output_offset = index / columns * tile_height * sample_row_len + index % columns * tile_row_len;
        for y in 0..tile_height {
            let source = &plane.data[(top + y) * plane.row_len() + left * pixel_len..][..tile_row_len];
            sample.data[output_offset + y * sample_row_len..][..tile_row_len].copy_from_slice(source);
        }
    }
    Ok(sample)
}
