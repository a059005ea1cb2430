//! Reconstructs the samples of one component: dequantization and the inverse DCT.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;

use fearless_simd::{Simd, f32x16, prelude::*};
use rayon::prelude::*;

use super::coefficients::{BlockBuffer, GroupLayout, LANES, ZIGZAG};
use super::dct::{self, GroupRow};
use crate::format::{Channels, Plane, Region, Size};
use crate::simd::{prefetch, vectorized};

/// The sample value of blocks that are missing from a damaged file.
const MISSING_BLOCK_VALUE: u8 = 128;
/// Below this, scheduling a task on another thread costs more than it saves.
const MIN_BLOCKS_PER_TASK: usize = 1024;

/// A block's top left sample, relative to its MCU row.
#[derive(Clone, Copy)]
struct BlockOrigin {
    left: u32,
    top: u32,
}

pub struct Reconstructor {
    layout: GroupLayout,
    /// The dequantization multiplier at each offset in a group.
    multipliers: [f32; 65],
    /// The height of an MCU row in samples.
    mcu_height: usize,
    /// One for each block of an MCU row, in coding order.
    block_origins: Vec<BlockOrigin>,
    /// The size of an MCU in blocks.
    mcu_blocks: Size,
    /// The blocks of an MCU row that are transformed, as indices of `block_origins`.
    visible_blocks: Range<usize>,
    /// The MCU rows above this one are not transformed.
    first_visible_row: usize,
    /// In block order, with gaps only in a damaged file.
    buffers: VecDeque<BlockBuffer>,
}

impl Reconstructor {
    /// Blocks arrive in rows of `mcus_per_row` MCUs, each of `mcu_blocks` blocks. `quantization_table`
    /// has 64 steps in zigzag order, each of one or two bytes.
    pub fn new(layout: GroupLayout, quantization_table: &[u8], mcu_blocks: Size, mcus_per_row: u32) -> Self {
        let mut multipliers = [0.0; _];
        let bytes_per_step = quantization_table.len().div_ceil(64).max(1);
        for (index, step_bytes) in quantization_table.chunks(bytes_per_step).enumerate() {
            let step = step_bytes.iter().fold(0.0, |high, &byte| high * 256.0 + f32::from(byte));
            multipliers[usize::from(layout.offsets[index])] =
                step * dct::get_normalization_factor(ZIGZAG[index]);
        }
        let block_side = layout.block_side as u32;
        let mut block_origins = Vec::new();
        for mcu_column in 0..mcus_per_row {
            for y in 0..mcu_blocks.height {
                let columns = mcu_column * mcu_blocks.width..(mcu_column + 1) * mcu_blocks.width;
                block_origins
                    .extend(columns.map(|x| BlockOrigin { left: x * block_side, top: y * block_side }));
            }
        }
        let mcu_height = (mcu_blocks.height * block_side) as usize;
        Self {
            layout,
            multipliers,
            mcu_height,
            mcu_blocks,
            visible_blocks: 0..block_origins.len(),
            first_visible_row: 0,
            block_origins,
            buffers: VecDeque::new(),
        }
    }

    /// Skips the MCUs outside `region`, which is in pixels at full scale. `ratio` is the component's subsampling.
    pub fn restrict_to_region(&mut self, region: Region, ratio: Size) {
        let mcu_size = self.mcu_blocks.multiply(ratio).multiply(Size::new(8u8, 8u8));
        let count_blocks = |mcu_count: u32| mcu_count as usize * self.mcu_blocks.pixel_count() as usize;
        self.visible_blocks =
            count_blocks(region.left / mcu_size.width)..count_blocks(region.right().div_ceil(mcu_size.width));
        self.first_visible_row = (region.top / mcu_size.height) as usize;
    }

    pub fn push_blocks(&mut self, buffer: BlockBuffer) {
        self.buffers.push_back(buffer);
    }

    /// Returns `size` samples from row `top`, which must start an MCU row, and frees the consumed blocks.
    pub fn reconstruct_band(&mut self, top: u32, size: Size) -> io::Result<Plane> {
        let mut plane = Plane::new(size, Channels::Grey)?;
        let width = plane.row_len();
        let first_row = self.count_mcu_rows(top);
        let blocks_per_row = self.block_origins.len();
        let rows = plane.data.par_chunks_mut(width * self.mcu_height).enumerate();
        let rows = rows.skip(self.first_visible_row.saturating_sub(first_row));
        rows.with_min_len(MIN_BLOCKS_PER_TASK.div_ceil(blocks_per_row)).for_each(|(row, output)| {
            let first_block = (first_row + row) * blocks_per_row;
            vectorized!(simd => match self.layout.block_side {
                1 => self.reconstruct_mcu_row::<_, 1>(simd, first_block, output, width),
                2 => self.reconstruct_mcu_row::<_, 2>(simd, first_block, output, width),
                3 => self.reconstruct_mcu_row::<_, 3>(simd, first_block, output, width),
                4 => self.reconstruct_mcu_row::<_, 4>(simd, first_block, output, width),
                5 => self.reconstruct_mcu_row::<_, 5>(simd, first_block, output, width),
                6 => self.reconstruct_mcu_row::<_, 6>(simd, first_block, output, width),
                _ => self.reconstruct_mcu_row::<_, 8>(simd, first_block, output, width),
            });
        });
        let end_block = self.count_mcu_rows(top + size.height) * blocks_per_row;
        self.buffers.retain(|buffer| buffer.first_block + buffer.block_count > end_block);
        Ok(plane)
    }

    /// The number of MCU rows that cover `sample_rows` rows of samples.
    fn count_mcu_rows(&self, sample_rows: u32) -> usize {
        (sample_rows as usize).div_ceil(self.mcu_height)
    }

    /// `N` is the layout's `block_side`.
    #[inline(always)]
    fn reconstruct_mcu_row<S: Simd, const N: usize>(
        &self,
        simd: S,
        first_block: usize,
        output: &mut [u8],
        width: usize,
    ) {
        let intersect_with_row = |buffer: &BlockBuffer| {
            buffer.first_block.max(first_block + self.visible_blocks.start)
                ..(buffer.first_block + buffer.block_count).min(first_block + self.visible_blocks.end)
        };
        let block_count: usize = self.buffers.iter().map(|buffer| intersect_with_row(buffer).len()).sum();
        let is_row_complete = block_count >= self.visible_blocks.len();
        if !is_row_complete {
            output.fill(MISSING_BLOCK_VALUE);
        }
        let height = output.len() / width;
        let mut columns = [[f32x16::splat(simd, 0.0); N]; N];
        let mut group_rows = [[[0; 8]; LANES]; N];
        for buffer in &self.buffers {
            let mut block_range = intersect_with_row(buffer);
            while !block_range.is_empty() {
                let block_index = block_range.start - buffer.first_block;
                let first_lane = block_index % LANES;
                let group = &buffer.vectors[block_index / LANES * (N * N + 1)..];
                if let Some(later_group) = group.get(2 * (N * N + 1)..3 * (N * N + 1)) {
                    prefetch(bytemuck::cast_slice(later_group));
                }
                dct::compute_inverse_dct(
                    simd,
                    group,
                    &self.multipliers,
                    buffer.dc_offset,
                    &mut columns,
                    &mut group_rows,
                );
                let origins =
                    &self.block_origins[block_range.start - first_block..block_range.end - first_block];
                for (lane, origin) in (first_lane..LANES).zip(origins) {
                    let (left, top) = (origin.left as usize, origin.top as usize);
                    // A whole word is one store. The blocks to the right come later, and overwrite its excess.
                    let store_len = N.next_power_of_two();
                    if left + store_len <= width && top + N <= height && is_row_complete {
                        let mut offset = top * width + left;
                        for group_row in &group_rows {
                            output[offset..offset + store_len].copy_from_slice(&group_row[lane][..store_len]);
                            offset += width;
                        }
                    } else if left < width {
                        copy_clipped_block(&group_rows, lane, output.chunks_mut(width).skip(top), left);
                    }
                }
                block_range.start += LANES - first_lane;
            }
        }
    }
}

/// Copies a block that is at the right or bottom edge of the image, or in a damaged row.
#[cold]
fn copy_clipped_block<'a>(
    group_rows: &[GroupRow],
    lane: usize,
    output_rows: impl Iterator<Item = &'a mut [u8]>,
    left: usize,
) {
    for (output_row, group_row) in output_rows.zip(group_rows) {
        let samples = &group_row[lane][..group_rows.len()];
        output_row[left..].iter_mut().zip(samples).for_each(|(output, sample)| *output = *sample);
    }
}
