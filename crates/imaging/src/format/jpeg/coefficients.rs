//! Quantized coefficients, interleaved so that a group of 16 blocks is transformed with SIMD.
//!
//! Decoding at `block_side` eighths of the full size needs only the lowest `block_side` by
//! `block_side` frequencies of each block, so only those are stored.

use std::io;

use crate::memory;

/// The number of blocks in a group.
pub const LANES: usize = 16;

/// The same coefficient of each block in a group.
pub type CoefficientVector = [i16; LANES];

/// A coefficient's position in its 8x8 block.
#[derive(Clone, Copy)]
pub struct Frequency {
    pub vertical: usize,
    pub horizontal: usize,
}

/// The frequency of each coefficient, by zigzag index.
pub const ZIGZAG: [Frequency; 64] = {
    let mut frequencies = [Frequency { vertical: 0, horizontal: 0 }; 64];
    let mut index = 0;
    let mut step = 0;
    while index < 64 {
        // The sequence follows the antidiagonals in alternating directions.
        let diagonal = step / 8;
        let offset = step % 8;
        if offset <= diagonal && diagonal - offset < 8 {
            let vertical = if diagonal % 2 == 0 { diagonal - offset } else { offset };
            frequencies[index] = Frequency { vertical, horizontal: diagonal - vertical };
            index += 1;
        }
        step += 1;
    }
    frequencies
};

/// Which coefficients are stored, and at which offset in a group.
#[derive(Clone, Copy)]
pub struct GroupLayout {
    /// The side of a decoded block in samples: 1 to 6, or 8.
    pub block_side: usize,
    /// Bit `i` is set if the coefficient with zigzag index `i` is stored.
    pub stored_mask: u64,
    /// By zigzag index. All discarded coefficients share the last offset.
    pub offsets: [u8; 64],
    zigzag_indices: [u8; 65],
}

impl GroupLayout {
    pub fn new(block_side: usize) -> Self {
        let discard_offset = block_side * block_side;
        let offsets = ZIGZAG.map(|Frequency { vertical, horizontal }| {
            let is_stored = vertical.max(horizontal) < block_side;
            (if is_stored { vertical * block_side + horizontal } else { discard_offset }) as u8
        });
        let stored_indices = (0..64).filter(|&index| usize::from(offsets[index]) < discard_offset);
        let stored_mask = stored_indices.map(|index| 1 << index).sum();
        let mut zigzag_indices = [63; _];
        offsets.iter().zip(0..).for_each(|(&offset, index)| zigzag_indices[usize::from(offset)] = index);
        Self { block_side, stored_mask, offsets, zigzag_indices }
    }

    /// The zigzag index of the coefficient at each offset in a group.
    pub fn zigzag_indices(&self) -> &[u8] {
        &self.zigzag_indices[..self.group_len()]
    }

    /// The number of vectors in a group.
    pub fn group_len(&self) -> usize {
        self.block_side * self.block_side + 1
    }

    /// The number of vectors that store `block_count` blocks.
    pub fn count_vectors(&self, block_count: usize) -> usize {
        block_count.div_ceil(LANES) * self.group_len()
    }

    /// The number of bytes that store `block_count` blocks.
    pub fn count_bytes(&self, block_count: u64) -> u64 {
        block_count.div_ceil(LANES as u64) * (self.group_len() * size_of::<CoefficientVector>()) as u64
    }
}

/// Consecutive blocks of one component.
#[derive(Default)]
pub struct BlockBuffer {
    /// The index of the first block within its component.
    pub first_block: usize,
    pub block_count: usize,
    /// Must be added to each DC coefficient.
    pub dc_offset: i16,
    pub vectors: Vec<CoefficientVector>,
}

impl BlockBuffer {
    /// Allocates `block_count` zeroed blocks.
    pub fn new(block_count: usize, layout: &GroupLayout) -> io::Result<Self> {
        let vectors = memory::try_alloc_zeroed(layout.count_vectors(block_count))?;
        Ok(Self { block_count, vectors, ..Self::default() })
    }

    /// `block_index` is relative to `first_block`.
    #[inline(always)]
    pub fn coefficient_mut(
        &mut self,
        layout: &GroupLayout,
        block_index: usize,
        zigzag_index: usize,
    ) -> &mut i16 {
        let offset = usize::from(layout.offsets[zigzag_index % 64]);
        &mut self.vectors[block_index / LANES * layout.group_len() + offset][block_index % LANES]
    }
}

/// Adds a refinement scan's `correction_bit` to the magnitude of `coefficient`, at position `low_bit`.
#[inline(always)]
pub fn refine_coefficient(coefficient: &mut i16, correction_bit: bool, low_bit: u8) {
    *coefficient = coefficient.wrapping_add((coefficient.signum() * i16::from(correction_bit)) << low_bit);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zigzag_follows_the_antidiagonals() {
        let positions = ZIGZAG.map(|frequency| (frequency.vertical, frequency.horizontal));
        assert_eq!(positions[..6], [(0, 0), (0, 1), (1, 0), (2, 0), (1, 1), (0, 2)]);
        assert_eq!(positions[61..], [(6, 7), (7, 6), (7, 7)]);
    }

    #[test]
    fn quarter_scale_stores_four_coefficients() {
        let layout = GroupLayout::new(2);
        assert_eq!(layout.stored_mask, 0b10111);
        assert_eq!(layout.offsets[..6], [0, 1, 2, 4, 3, 4]);
    }
}
