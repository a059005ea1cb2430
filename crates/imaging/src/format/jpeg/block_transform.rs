//! Transforms a strip of graphics to 4:4:4 coefficients. Most blocks of a screenshot are one colour, so only
//! the others are packed into SIMD groups and transformed.

use std::io;

use fearless_simd::{Simd, f32x16, prelude::*};

use super::coefficients::LANES;
use super::dct;
use super::quantizer::TransformedGroup;
use crate::format::{Plane, ycbcr};
use crate::memory;
use crate::simd::vectorized;

const GROUP_WIDTH: usize = 8 * LANES;
const GROUP_SAMPLES: usize = 8 * GROUP_WIDTH;
const BLOCK_ROW_BYTES: usize = 8 * 3;

type BlockRow = [u8; BLOCK_ROW_BYTES];

/// One component of up to 16 blocks that are not solid.
pub struct CoefficientGroup {
    /// The position of the first block in [`TransformedStrip::detailed_blocks`].
    pub first_block: usize,
    coefficients: [[[f32; LANES]; 8]; 8],
}

impl CoefficientGroup {
    #[inline(always)]
    pub fn load_vectors<S: Simd>(&self, simd: S) -> TransformedGroup<S> {
        let mut vectors = [[f32x16::splat(simd, 0.0); 8]; 8];
        for (vector, lanes) in vectors.as_flattened_mut().iter_mut().zip(self.coefficients.as_flattened()) {
            *vector = f32x16::load_array_ref(simd, lanes);
        }
        vectors
    }
}

pub struct TransformedStrip {
    /// By component, each block's mean sample.
    pub means: [Vec<u8>; 3],
    /// The indices of the blocks that are not solid, in ascending order.
    pub detailed_blocks: Vec<u32>,
    /// By component. A group is omitted if it has no AC energy, like the chroma of grey text.
    pub groups: [Vec<CoefficientGroup>; 3],
}

impl TransformedStrip {
    /// Transforms rows `top..bottom` of `rgb`. Its last row and column are replicated to fill a block.
    pub fn new(rgb: &Plane, top: usize, bottom: usize) -> io::Result<Self> {
        let PackedBlocks { first_pixels, detailed_blocks, detailed_rows } = pack_blocks(rgb, top, bottom)?;
        let mut means = ycbcr::from_rgb(first_pixels.as_flattened(), 1, false)?.map(|plane| plane.data);
        let planes = ycbcr::from_rgb(detailed_rows.as_flattened(), GROUP_WIDTH as u32, false)?;
        let mut groups = [const { Vec::new() }; 3];
        for ((plane, groups), means) in planes.iter().zip(&mut groups).zip(&mut means) {
            groups.try_reserve_exact(detailed_blocks.len().div_ceil(LANES))?;
            vectorized!(simd => transform_groups(simd, &plane.data, &detailed_blocks, groups, means));
        }
        Ok(Self { means, detailed_blocks, groups })
    }
}

struct PackedBlocks {
    /// The top left pixel of every block.
    first_pixels: Vec<[u8; 3]>,
    detailed_blocks: Vec<u32>,
    /// An RGB image that is 16 blocks wide and holds `detailed_blocks`. Unused blocks are black.
    detailed_rows: Vec<BlockRow>,
}

fn pack_blocks(rgb: &Plane, top: usize, bottom: usize) -> io::Result<PackedBlocks> {
    let row_len = rgb.row_len();
    let column_count = row_len.div_ceil(BLOCK_ROW_BYTES);
    let block_count = column_count * (bottom - top).div_ceil(8);
    let mut first_pixels = memory::try_alloc_zeroed::<[u8; 3]>(block_count)?;
    let mut detailed_blocks = Vec::new();
    let mut detailed_rows = Vec::new();
    detailed_rows.try_reserve_exact(8 * block_count.next_multiple_of(LANES))?;
    for (block_row, first_pixels) in first_pixels.chunks_mut(column_count).enumerate() {
        let rows: [&[u8]; 8] = std::array::from_fn(|y| {
            &rgb.data[(top + block_row * 8 + y).min(bottom - 1) * row_len..][..row_len]
        });
        for (column, first_pixel) in first_pixels.iter_mut().enumerate() {
            let mut block = [[0; BLOCK_ROW_BYTES]; 8];
            for (block_row, row) in block.iter_mut().zip(rows) {
                let samples = &row[column * BLOCK_ROW_BYTES..];
                *block_row = samples.first_chunk().copied().unwrap_or_else(|| pad_block_row(samples));
            }
            first_pixel.copy_from_slice(&block[0][..3]);
            if is_solid(&block) {
                continue;
            }
            let lane = detailed_blocks.len() % LANES;
            if lane == 0 {
                detailed_rows.resize(detailed_rows.len() + 8 * LANES, [0; _]);
            }
            let group_start = detailed_rows.len() - 8 * LANES;
            for (y, row) in block.into_iter().enumerate() {
                detailed_rows[group_start + y * LANES + lane] = row;
            }
            detailed_blocks.push((block_row * column_count + column) as u32);
        }
    }
    Ok(PackedBlocks { first_pixels, detailed_blocks, detailed_rows })
}

#[cold]
fn pad_block_row(samples: &[u8]) -> BlockRow {
    std::array::from_fn(|index| samples[index.min(samples.len() - 3 + index % 3)])
}

#[inline(always)]
fn is_solid(block: &[BlockRow; 8]) -> bool {
    let load_word = |row: &BlockRow, offset: usize| {
        row[offset..].first_chunk().map_or(0, |&bytes| u64::from_ne_bytes(bytes))
    };
    let first_row = &block[0];
    let mut differences = 0;
    for offset in [0, 8, 13] {
        differences |= load_word(first_row, offset) ^ load_word(first_row, offset + 3);
    }
    for row in &block[1..] {
        for offset in [0, 8, 16] {
            differences |= load_word(row, offset) ^ load_word(first_row, offset);
        }
    }
    differences == 0
}

/// Appends to `groups`, and sets the `means` of the blocks that it transforms.
#[inline(always)]
fn transform_groups<S: Simd>(
    simd: S,
    samples: &[u8],
    detailed_blocks: &[u32],
    groups: &mut Vec<CoefficientGroup>,
    means: &mut [u8],
) {
    let group_samples = samples.as_chunks::<GROUP_SAMPLES>().0;
    for (index, (samples, blocks)) in group_samples.iter().zip(detailed_blocks.chunks(LANES)).enumerate() {
        if samples.iter().fold(0, |differences, sample| differences | (sample ^ samples[0])) == 0 {
            continue;
        }
        let rows = samples.as_chunks().0;
        let transformed = dct::compute_forward_dct(simd, std::array::from_fn(|y| &rows[y]));
        let mut group = CoefficientGroup { first_block: index * LANES, coefficients: [[[0.0; _]; _]; _] };
        for (lanes, vector) in
            group.coefficients.as_flattened_mut().iter_mut().zip(transformed.as_flattened())
        {
            vector.store_array(lanes);
        }
        for (&block, sum) in blocks.iter().zip(group.coefficients[0][0]) {
            means[block as usize] = (sum / 64.0 + 128.5) as u8;
        }
        groups.push(group);
    }
}
