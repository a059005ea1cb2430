//! Separable convolution of a strip of 16 output rows: a vertical pass, then a horizontal pass.
//!
//! SIMD filters efficiently across vectors, not across lanes. The strip is therefore transposed
//! between the passes, so that each lane holds one row. A lane has a pair of 16-bit samples from adjacent
//! pixels, so that one multiply-add covers two taps.

use std::ops::Range;

use fearless_simd::{Simd, i16x32, i32x16, prelude::*, u8x64, u32x16};

use super::lanczos::{FRACTION_BITS, FilterWeights};
use crate::simd::{prefetch, prefetch_ahead, transpose, vectorized};

pub const STRIP_ROWS: usize = 16;
/// In output pixels. A strip is processed in tiles so that the working set stays in the cache.
pub const TILE_WIDTH: usize = 128;
const VECTOR_BYTES: usize = 64;
/// The horizontal pass makes this many pixels at a time, which are whole words for any channel count.
const GROUP_WIDTH: usize = 4;

pub struct Strip<'a> {
    pub horizontal: &'a FilterWeights,
    pub vertical: &'a FilterWeights,
    pub output_rows: Range<usize>,
    /// The rows that `output_rows` depend on. A slice may extend beyond its row.
    pub source_rows: &'a [&'a [u8]],
    pub channel_count: usize,
}

/// The filter window of one output row.
struct RowWindow<'a> {
    /// Relative to the strip's source rows.
    pair_range: Range<usize>,
    weight_pairs: &'a [u32],
}

impl Strip<'_> {
    pub fn write_rows(&self, output: &mut [u8]) {
        vectorized!(simd => self.write_tiles(simd, output));
    }

    #[inline(always)]
    fn write_tiles<S: Simd>(&self, simd: S, output: &mut [u8]) {
        let Self { horizontal, vertical, channel_count, .. } = *self;
        let width = horizontal.window_starts.len();
        let first_source_row = vertical.window_starts[self.output_rows.start];
        let create_window = |row| {
            let first_pair = (vertical.window_starts[row] - first_source_row) as usize / 2;
            let weight_pairs = vertical.get_weight_pairs(row);
            RowWindow { pair_range: first_pair..first_pair + weight_pairs.len(), weight_pairs }
        };
        let row_windows: Vec<_> = self.output_rows.clone().map(create_window).collect();
        let zero = u32x16::splat(simd, 0);
        let mut row_pairs = vec![[zero; 4]; self.source_rows.len() / 2];
        let mut halves = [[zero; STRIP_ROWS]; 2];
        let mut columns = Vec::new();
        let mut words = [zero; TILE_WIDTH];
        for left in (0..width).step_by(TILE_WIDTH) {
            let tile = left..width.min(left + TILE_WIDTH);
            let source_range = horizontal.get_source_range(tile.clone());
            let byte_range = source_range.start * channel_count..source_range.end * channel_count;
            let output_range = tile.start * channel_count..tile.end * channel_count;
            for row in output.chunks(width * channel_count) {
                prefetch(&row[output_range.clone()]);
            }
            let output_rows =
                output.chunks_mut(width * channel_count).map(|row| &mut row[output_range.clone()]);
            if let Some(samples) = self.find_solid_samples(byte_range.clone(), output_range.len()) {
                output_rows.for_each(|row| row.copy_from_slice(samples));
                continue;
            }
            columns.resize(byte_range.len().next_multiple_of(VECTOR_BYTES) / 2, zero);
            let offsets = (byte_range.start..).step_by(VECTOR_BYTES);
            for (columns, offset) in columns.as_chunks_mut().0.iter_mut().zip(offsets) {
                self.pair_rows(simd, offset, &mut row_pairs);
                filter_vertically(simd, &row_pairs, &row_windows, &mut halves, columns);
            }
            match channel_count {
                1 => self.filter_horizontally::<S, 1>(simd, &mut columns, tile, &mut words),
                2 => self.filter_horizontally::<S, 2>(simd, &mut columns, tile, &mut words),
                3 => self.filter_horizontally::<S, 3>(simd, &mut columns, tile, &mut words),
                _ => self.filter_horizontally::<S, 4>(simd, &mut columns, tile, &mut words),
            }
            let blocks = &mut words.as_chunks_mut().0[..output_range.len().div_ceil(VECTOR_BYTES)];
            for block in &mut *blocks {
                *block = transpose(*block);
            }
            for (y, row) in output_rows.enumerate() {
                let (chunks, remainder) = row.as_chunks_mut();
                for (chunk, block) in chunks.iter_mut().zip(&*blocks) {
                    block[y % STRIP_ROWS].to_bytes().store_array(chunk);
                }
                if let Some(block) = blocks.get(chunks.len()) {
                    remainder.copy_from_slice(&block[y].to_bytes().as_slice()[..remainder.len()]);
                }
            }
        }
    }

    /// Returns `len` samples if `byte_range` of every source row has one colour, as in much of a screenshot.
    /// The weights sum to one, so filtering would give that colour.
    fn find_solid_samples(&self, byte_range: Range<usize>, len: usize) -> Option<&[u8]> {
        let samples = self.source_rows[0].get(byte_range.clone())?;
        let is_solid = samples[self.channel_count..] == samples[..samples.len() - self.channel_count]
            && self.source_rows.iter().all(|row| row.get(byte_range.clone()) == Some(samples));
        samples.get(..len).filter(|_| is_solid)
    }

    /// Pairs each of the 64 samples from `offset` with the one below it. Vector `n` of a pair has byte `n`
    /// of each word.
    #[inline(always)]
    fn pair_rows<S: Simd>(&self, simd: S, offset: usize, row_pairs: &mut [[u32x16<S>; 4]]) {
        for (pair, &[upper_row, lower_row]) in row_pairs.iter_mut().zip(self.source_rows.as_chunks().0) {
            let upper = load_vector(simd, upper_row, offset);
            let lower = load_vector(simd, lower_row, offset);
            let low = (upper & 0xffff) | lower << 16;
            let high = upper >> 16 | (lower & 0xffff_0000);
            *pair =
                [low & 0x00ff_00ff, (low >> 8) & 0x00ff_00ff, high & 0x00ff_00ff, (high >> 8) & 0x00ff_00ff];
        }
    }

    /// Writes the samples of `tile` to `words`, four to a lane. `N` is the channel count.
    #[inline(always)]
    fn filter_horizontally<S: Simd, const N: usize>(
        &self,
        simd: S,
        columns: &mut [u32x16<S>],
        tile: Range<usize>,
        words: &mut [u32x16<S>],
    ) {
        let pixel_pairs = columns.as_chunks_mut::<N>().0;
        for pixel_pair in pixel_pairs.iter_mut().filter(|_| N > 1) {
            *pixel_pair = pair_channels(*pixel_pair);
        }
        let window_starts = &self.horizontal.window_starts[tile.clone()];
        let pair_count = self.horizontal.pairs_per_window;
        for (left, words) in (0..tile.len()).step_by(GROUP_WIDTH).zip(words.as_chunks_mut::<N>().0) {
            let mut windows = [&[][..]; GROUP_WIDTH];
            let mut weights = [&[][..]; GROUP_WIDTH];
            for index in 0..GROUP_WIDTH {
                let x = (left + index).min(window_starts.len() - 1);
                windows[index] =
                    &pixel_pairs[(window_starts[x] - window_starts[0]) as usize / 2..][..pair_count];
                weights[index] = &self.horizontal.get_weight_pairs(tile.start + x)[..pair_count];
            }
            let mut sums = [[i32x16::splat(simd, 1 << (FRACTION_BITS - 1)); N]; GROUP_WIDTH];
            for pair_index in 0..pair_count {
                for index in 0..GROUP_WIDTH {
                    for channel in 0..N {
                        sums[index][channel] +=
                            multiply_pairs(windows[index][pair_index][channel], weights[index][pair_index]);
                    }
                }
            }
            let sums = sums.as_flattened().as_chunks::<4>().0;
            for index in 0..N {
                let [first, second, third, fourth] = sums[index];
                words[index] = pack_sums(first, third) | pack_sums(second, fourth) << 8;
            }
        }
    }
}

/// Filters 64 samples of each output row. Column `n` gets samples `2n` and `2n + 1`. `halves` is scratch space.
#[inline(always)]
fn filter_vertically<S: Simd>(
    simd: S,
    row_pairs: &[[u32x16<S>; 4]],
    windows: &[RowWindow],
    halves: &mut [[u32x16<S>; STRIP_ROWS]; 2],
    columns: &mut [u32x16<S>; VECTOR_BYTES / 2],
) {
    for (y, window) in (0..STRIP_ROWS).zip(windows) {
        let mut sums = [i32x16::splat(simd, 1 << (FRACTION_BITS - 1)); 4];
        for (pair, &weights) in row_pairs[window.pair_range.clone()].iter().zip(window.weight_pairs) {
            for index in 0..4 {
                sums[index] += multiply_pairs(pair[index], weights);
            }
        }
        halves[0][y] = pack_sums(sums[0], sums[1]);
        halves[1][y] = pack_sums(sums[2], sums[3]);
    }
    for (half_index, half) in halves.iter().enumerate() {
        let transposed = transpose(*half);
        for index in 0..16 {
            columns[2 * index + half_index] = transposed[index];
        }
    }
}

/// Regroups the consecutive samples of two pixels into one pair for each channel.
#[inline(always)]
fn pair_channels<S: Simd, const N: usize>(consecutive: [u32x16<S>; N]) -> [u32x16<S>; N] {
    let mut pairs = consecutive;
    for (channel, pair) in pairs.iter_mut().enumerate() {
        let first = consecutive[channel / 2];
        let second = consecutive[(channel + N) / 2];
        let low = if channel.is_multiple_of(2) { first & 0xffff } else { first >> 16 };
        *pair = low | if (channel + N).is_multiple_of(2) { second << 16 } else { second & 0xffff_0000 };
    }
    pairs
}

/// Bytes beyond the end of `row` are zero.
#[inline(always)]
fn load_vector<S: Simd>(simd: S, row: &[u8], offset: usize) -> u32x16<S> {
    #[cold]
    fn pad_with_zeros(bytes: &[u8]) -> [u8; VECTOR_BYTES] {
        std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0))
    }
    prefetch_ahead(row, offset);
    match row.get(offset..offset + VECTOR_BYTES) {
        Some(bytes) => u8x64::from_slice(simd, bytes).bitcast(),
        None => u8x64::load_array(simd, pad_with_zeros(row.get(offset..).unwrap_or_default())).bitcast(),
    }
}

/// The dot product of each lane's two 16-bit samples with the two 16-bit `weights`.
#[inline(always)]
fn multiply_pairs<S: Simd>(samples: u32x16<S>, weights: u32) -> i32x16<S> {
    samples
        .bitcast::<i16x32<S>>()
        .pairwise_dot_product(u32x16::splat(samples.simd, weights).bitcast::<i16x32<S>>())
}

/// Converts each lane's two fixed-point sums to a pair of 16-bit samples from 0 to 255.
#[inline(always)]
fn pack_sums<S: Simd>(low: i32x16<S>, high: i32x16<S>) -> u32x16<S> {
    let pairs = ((low >> FRACTION_BITS) & 0xffff) | ((high << (16 - FRACTION_BITS)) & !0xffff);
    pairs.bitcast::<i16x32<S>>().max(0).min(255).bitcast()
}
