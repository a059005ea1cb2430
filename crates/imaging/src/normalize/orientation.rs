//! Applies an EXIF orientation to a plane.

use std::io;

use fearless_simd::{prelude::*, u8x16};
use rayon::prelude::*;

use crate::format::{Orientation, Plane};
use crate::simd::{prefetch, vectorized};

/// Pixels are copied in square tiles, so that a transpose stays in the cache.
const TILE_SIDE: usize = 32;
/// The side of the blocks of one-byte pixels that are transposed in registers.
const BLOCK_SIDE: usize = 16;

pub fn apply_orientation(source: Plane, orientation: Orientation) -> io::Result<Plane> {
    if orientation == Orientation::UPRIGHT {
        return Ok(source);
    }
    let mut output = Plane::new(orientation.apply(source.size), source.channels)?;
    match source.channels.count() {
        1 if orientation.transposes() && output.size.width.min(output.size.height) as usize >= BLOCK_SIDE => {
            transpose_samples(&source, &mut output, orientation);
        }
        1 => copy_oriented_pixels::<1>(&source, &mut output, orientation),
        2 => copy_oriented_pixels::<2>(&source, &mut output, orientation),
        3 => copy_oriented_pixels::<3>(&source, &mut output, orientation),
        _ => copy_oriented_pixels::<4>(&source, &mut output, orientation),
    }
    Ok(output)
}

/// For one channel, and an orientation that transposes. Both sides must be at least `BLOCK_SIDE`.
fn transpose_samples(source: &Plane, output: &mut Plane, orientation: Orientation) {
    /// A band reads whole cache lines of the source.
    const BAND_ROWS: usize = 64;
    let source_width = source.row_len();
    let output_width = output.row_len();
    // The last band is longer rather than shorter than a block.
    let last_top = (source_width - BLOCK_SIDE) / BAND_ROWS * BAND_ROWS;
    let (full_bands, last_band) = output.data.split_at_mut(last_top * output_width);
    let bands = full_bands.par_chunks_mut(BAND_ROWS * output_width).chain([last_band]);
    // The last block of an axis overlaps the one before it.
    let list_block_starts =
        |len: usize| (0..len).step_by(BLOCK_SIDE).map(move |start| start.min(len - BLOCK_SIDE));
    let get_source_row = |x: usize| {
        let y = if orientation.mirrors_y() { output_width - 1 - x } else { x };
        &source.data[y * source_width..][..source_width]
    };
    bands.enumerate().for_each(|(band_index, band)| {
        vectorized!(simd => for left in list_block_starts(output_width) {
            for top in list_block_starts(band.len() / output_width) {
                let y = band_index * BAND_ROWS + top;
                let source_left = if orientation.mirrors_x() { source_width - BLOCK_SIDE - y } else { y };
                let mut rows = [u8x16::splat(simd, 0); BLOCK_SIDE];
                for (x, row) in (left..).zip(&mut rows) {
                    *row = u8x16::from_slice(simd, &get_source_row(x)[source_left..][..BLOCK_SIDE]);
                    prefetch(&get_source_row((x + 2 * BLOCK_SIDE).min(output_width - 1))[source_left..][..1]);
                }
                for _ in 0..BLOCK_SIDE.ilog2() {
                    let previous = rows;
                    for index in 0..BLOCK_SIDE / 2 {
                        (rows[2 * index], rows[2 * index + 1]) =
                            previous[index].interleave(previous[index + BLOCK_SIDE / 2]);
                    }
                }
                for (index, row) in rows.into_iter().enumerate() {
                    let y = top + if orientation.mirrors_x() { BLOCK_SIDE - 1 - index } else { index };
                    row.store_slice(&mut band[y * output_width + left..][..BLOCK_SIDE]);
                }
            }
        });
    });
}

fn copy_oriented_pixels<const N: usize>(source: &Plane, output: &mut Plane, orientation: Orientation) {
    let source_pixels = source.data.as_chunks::<N>().0;
    let (width, height) = (source.size.width as isize, source.size.height as isize);
    let (x_origin, x_stride) = if orientation.mirrors_x() { (width - 1, -1) } else { (0, 1) };
    let (y_origin, y_stride) =
        if orientation.mirrors_y() { ((height - 1) * width, -width) } else { (0, width) };
    // The change in source index for each output column and row.
    let (column_stride, row_stride) =
        if orientation.transposes() { (y_stride, x_stride) } else { (x_stride, y_stride) };

    let output_width = output.size.width as usize;
    let bands = output.data.as_chunks_mut::<N>().0.par_chunks_mut(output_width * TILE_SIDE);
    bands.enumerate().for_each(|(band_index, band)| {
        for left in (0..output_width).step_by(TILE_SIDE) {
            for (y, row) in (band_index * TILE_SIDE..).zip(band.chunks_exact_mut(output_width)) {
                let mut source_index =
                    x_origin + y_origin + y as isize * row_stride + left as isize * column_stride;
                for pixel in &mut row[left..output_width.min(left + TILE_SIDE)] {
                    *pixel = source_pixels[source_index as usize];
                    source_index += column_stride;
                }
            }
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::{Channels, Size};

    #[test]
    fn transposing_blocks_equals_copying_pixels() {
        for size in [[16u32, 16], [17, 31], [79, 16], [80, 45], [150, 70]]
            .map(|[width, height]| Size::new(width, height))
        {
            let data = (0..size.pixel_count()).map(|index| (index * 7 % 251) as u8).collect();
            let source = Plane { size, channels: Channels::Grey, data };
            for orientation in (5..=8).filter_map(Orientation::from_exif) {
                let mut expected = Plane::new(size.transpose(), Channels::Grey).unwrap();
                copy_oriented_pixels::<1>(&source, &mut expected, orientation);
                assert!(
                    apply_orientation(source.clone(), orientation).unwrap().data == expected.data,
                    "{size}"
                );
            }
        }
    }
}
