//! Unfilters 8-bit RGB and RGBA, 16 rows at a time.
//!
//! A pixel depends on its left and upper neighbours, so a single row cannot be vectorized. Skewing each
//! row one pixel behind the previous row gives a wavefront of 16 independent pixels.

use std::ops::Range;

use fearless_simd::{Simd, prelude::*, u8x64, u32x16};

use super::scanlines::{AVERAGE, PAETH, SUB, UP, check_filter_type};
use crate::format::Result;
use crate::simd::{prefetch_ahead, transpose, vectorized};

pub const STRIP_HEIGHT: usize = 16;

/// Unfilters up to `STRIP_HEIGHT` scanlines of `N` bytes per pixel from `filtered` into `output`.
/// `previous_row` is the row above the strip, and is updated to the strip's last row.
pub fn unfilter_strip<const N: usize>(
    filtered: &[u8],
    previous_row: &mut [u8],
    output: &mut [u8],
) -> Result<()> {
    let mut filters = [0; STRIP_HEIGHT];
    for (filter, row) in filters.iter_mut().zip(filtered.chunks_exact(1 + previous_row.len())) {
        *filter = row[0];
    }
    let max_filter = filters.into_iter().fold(0, u8::max);
    check_filter_type(max_filter)?;
    if max_filter <= UP {
        vectorized!(simd => unfilter_wavefront::<_, N, true>(simd, filters, filtered, previous_row, output));
    } else {
        vectorized!(simd => unfilter_wavefront::<_, N, false>(simd, filters, filtered, previous_row, output));
    }
    previous_row.copy_from_slice(&output[output.len() - previous_row.len()..]);
    Ok(())
}

/// `SINGLE_NEIGHBOUR` selects a faster path for strips with no Average or Paeth filter.
#[inline(always)]
fn unfilter_wavefront<S: Simd, const N: usize, const SINGLE_NEIGHBOUR: bool>(
    simd: S,
    filters: [u8; STRIP_HEIGHT],
    filtered: &[u8],
    previous_row: &[u8],
    output: &mut [u8],
) {
    // The Paeth predictor equals None, Sub or Up if the unused neighbours are masked to zero.
    let [left_mask, up_mask, upper_left_mask, average_mask] =
        [&[SUB, PAETH][..], &[UP, PAETH], &[PAETH], &[AVERAGE]].map(|filter_types| {
            let lanes = filters.map(|filter| [if filter_types.contains(&filter) { u8::MAX } else { 0 }; 4]);
            u8x64::from_slice(simd, lanes.as_flattened())
        });
    let row_len = previous_row.len();
    let zero = u32x16::splat(simd, 0);
    let (mut left, mut upper_left) = (zero.to_bytes(), zero.to_bytes());
    for x in (0..row_len / N + STRIP_HEIGHT - 1).step_by(16) {
        let mut tile = [zero; STRIP_HEIGHT];
        for (skew, (pixels, row)) in tile.iter_mut().zip(filtered.chunks_exact(1 + row_len)).enumerate() {
            prefetch_ahead(row, x * N);
            *pixels = load_pixels::<S, N>(simd, &row[1..], x, skew);
        }
        tile = transpose(tile);
        for (diagonal, top) in tile.iter_mut().zip(load_pixels::<S, N>(simd, previous_row, x, 0).to_array()) {
            let up = left.bitcast::<u32x16<S>>().shift_elements_right::<1>(top).to_bytes();
            let predicted = if SINGLE_NEIGHBOUR {
                (left & left_mask) | (up & up_mask)
            } else {
                let average = ((left & up) + ((left ^ up) >> 1)) & average_mask;
                average | predict_paeth(left & left_mask, up & up_mask, upper_left & upper_left_mask)
            };
            left = diagonal.to_bytes() + predicted;
            *diagonal = left.bitcast();
            upper_left = up;
        }
        for (skew, (pixels, row)) in
            transpose(tile).into_iter().zip(output.chunks_exact_mut(row_len)).enumerate()
        {
            prefetch_ahead(row, x * N);
            store_pixels::<S, N>(pixels, row, x, skew);
        }
    }
}

/// `upper_left` is nearest to `left + up - upper_left` only in the middle third between `left` and `up`.
#[inline(always)]
fn predict_paeth<S: Simd>(left: u8x64<S>, up: u8x64<S>, upper_left: u8x64<S>) -> u8x64<S> {
    let (low, high) = (left.min(up), left.max(up));
    let (distance_to_low, distance_to_high) =
        (upper_left.saturating_sub(low), high.saturating_sub(upper_left));
    let low_or_upper_left =
        distance_to_high.simd_le(distance_to_low.saturating_sub(distance_to_high)).select(low, upper_left);
    distance_to_low.simd_le(distance_to_high.saturating_sub(distance_to_low)).select(high, low_or_upper_left)
}

/// Loads 16 pixels starting at column `x - skew`, one per lane. Pixels outside `row` are zero.
#[inline(always)]
fn load_pixels<S: Simd, const N: usize>(simd: S, row: &[u8], x: usize, skew: usize) -> u32x16<S> {
    let bytes = match x.checked_sub(skew).and_then(|start| row.get(start * N..)?.first_chunk()) {
        Some(bytes) => u8x64::load_array_ref(simd, bytes),
        None => {
            let ClippedRange { row_range, vector_offset } = clip_to_row::<N>(row.len(), x, skew);
            let mut padded = [0; 64];
            padded[vector_offset..][..row_range.len()].copy_from_slice(&row[row_range]);
            u8x64::load_array(simd, padded)
        }
    };
    let expand_indices = const { build_shuffle_indices(N, 4) };
    if N == 4 {
        bytes.bitcast()
    } else {
        bytes.swizzle_dyn(u8x64::load_array(simd, expand_indices)).bitcast()
    }
}

/// The inverse of [`load_pixels`]. It may also overwrite the following pixels of `row`.
#[inline(always)]
fn store_pixels<S: Simd, const N: usize>(pixels: u32x16<S>, row: &mut [u8], x: usize, skew: usize) {
    let pack_indices = u8x64::load_array(pixels.simd, const { build_shuffle_indices(4, N) });
    let bytes = if N == 4 { pixels.to_bytes() } else { pixels.to_bytes().swizzle_dyn(pack_indices) };
    match x.checked_sub(skew).and_then(|start| row.get_mut(start * N..)?.first_chunk_mut()) {
        Some(output) => bytes.store_array(output),
        None => {
            let ClippedRange { row_range, vector_offset } = clip_to_row::<N>(row.len(), x, skew);
            row[row_range.clone()].copy_from_slice(&bytes.to_array()[vector_offset..][..row_range.len()]);
        }
    }
}

/// The intersection of a row with a vector of 16 pixels.
struct ClippedRange {
    row_range: Range<usize>,
    /// The byte offset of `row_range` in the vector.
    vector_offset: usize,
}

/// Clips the 16 pixels starting at column `x - skew` to a row of `row_len` bytes.
fn clip_to_row<const N: usize>(row_len: usize, x: usize, skew: usize) -> ClippedRange {
    let [start, end] = [x, x + 16].map(|x| (x.saturating_sub(skew) * N).min(row_len));
    ClippedRange { row_range: start..end, vector_offset: skew.saturating_sub(x) * N }
}

/// Builds the shuffle indices that convert pixels of `input_stride` bytes to `output_stride` bytes.
const fn build_shuffle_indices(input_stride: usize, output_stride: usize) -> [u8; 64] {
    let mut indices = [0; 64];
    let mut index = 0;
    while index < 16 * output_stride {
        indices[index] = (index / output_stride * input_stride + index % output_stride) as u8;
        index += 1;
    }
    indices
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::super::chunks::{ImageHeader, RGB, RGBA, SIGNATURE, write_chunk};
    use super::{STRIP_HEIGHT, unfilter_strip};
    use crate::format::Size;

    fn unfilter_with_png_crate(size: Size, colour_type: u8, filtered: &[u8]) -> Vec<u8> {
        let mut file = SIGNATURE.to_vec();
        ImageHeader { size, bit_depth: 8, colour_type, is_interlaced: false, is_cgbi: false, has_crcs: true }
            .write_to(&mut file);
        let mut stream = vec![0; 2 * filtered.len() + 99];
        let len = libdeflater::Compressor::default().zlib_compress(filtered, &mut stream).unwrap();
        write_chunk(&mut file, b"IDAT", &stream[..len]);
        write_chunk(&mut file, b"IEND", &[]);
        let mut reader = png::Decoder::new(Cursor::new(file)).read_info().unwrap();
        let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
        reader.next_frame(&mut pixels).unwrap();
        pixels
    }

    fn assert_matches_png_crate<const N: usize>(colour_type: u8) {
        let mut state = 1_u32;
        let mut next_random = || {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            (state >> 24) as u8
        };
        for width in (1..52).chain([200]) {
            let height = 1 + usize::from(next_random() % 50);
            let row_len = width * N;
            // Small differences produce ties, which the Paeth predictor must break in the specified order.
            let value_mask = if width % 2 == 0 { 3 } else { u8::MAX };
            let filtered: Vec<_> =
                (0..height * (1 + row_len))
                    .map(|index| {
                        if index % (1 + row_len) == 0 {
                            next_random() % 5
                        } else {
                            next_random() & value_mask
                        }
                    })
                    .collect();
            let mut previous_row = vec![0; row_len];
            let mut pixels = vec![0; height * row_len];
            let strips = filtered.chunks(STRIP_HEIGHT * (1 + row_len));
            for (filtered, output) in strips.zip(pixels.chunks_mut(STRIP_HEIGHT * row_len)) {
                unfilter_strip::<N>(filtered, &mut previous_row, output).unwrap();
            }
            assert!(
                pixels
                    == unfilter_with_png_crate(
                        Size::new(width as u32, height as u32),
                        colour_type,
                        &filtered
                    ),
                "{width}"
            );
        }
    }

    #[test]
    fn matches_png_crate_for_random_filter_types() {
        assert_matches_png_crate::<3>(RGB);
        assert_matches_png_crate::<4>(RGBA);
    }

    #[test]
    fn rejects_unknown_filter_type() {
        assert!(unfilter_strip::<3>(&[5, 0, 0, 0], &mut [0; 3], &mut [0; 3]).is_err());
    }
}
