//! Quantizes the coefficients of 16 blocks in parallel, one block in each SIMD lane.

use fearless_simd::{Simd, f32x16, i32x16, prelude::*};

use super::coefficients::{LANES, ZIGZAG};
use super::dct;
use super::standard_tables::QUANTIZATION_TABLES;

/// The magnitude, in steps, below which a coefficient that follows a non-zero one is dropped.
const MIN_DEAD_ZONE: f32 = 0.6;
/// Added to that magnitude for each preceding zero.
const DEAD_ZONE_INCREMENT: f32 = 0.02;
const MAX_DEAD_ZONE: f32 = 0.8;

/// The quantization step of each coefficient, in zigzag order.
pub type StepTable = [u8; 64];

/// Unnormalized coefficients, indexed by horizontal and then vertical frequency.
pub type TransformedGroup<S> = [[f32x16<S>; 8]; 8];

/// The luma and chroma tables for `quality`, from 1 to 100, on the conventional (IJG) curve.
pub fn scale_standard_tables(quality: u8) -> [StepTable; 2] {
    let percentage = match u32::from(quality.clamp(1, 100)) {
        quality @ ..50 => 5000 / quality,
        quality => 2 * (100 - quality),
    };
    QUANTIZATION_TABLES.each_ref().map(|table| {
        ZIGZAG.map(|frequency| {
            let base_step = u32::from(table[frequency.vertical][frequency.horizontal]);
            ((base_step * percentage + 50) / 100).clamp(1, 255) as u8
        })
    })
}

pub struct Quantizer {
    /// In zigzag order.
    multipliers: [f32; 64],
    /// Added to a magnitude before it is truncated. A value below one half trades distortion for bits.
    rounding_bias: f32,
}

impl Quantizer {
    pub fn new(steps: &StepTable, rounding_bias: f32) -> Self {
        let compute_multiplier =
            |index: usize| dct::get_normalization_factor(ZIGZAG[index]) / f32::from(steps[index]);
        Self { multipliers: std::array::from_fn(compute_multiplier), rounding_bias }
    }

    /// Returns the coefficient at zigzag position `index`, in steps.
    #[inline(always)]
    pub fn scale_coefficient<S: Simd>(&self, group: &TransformedGroup<S>, index: usize) -> f32x16<S> {
        group[ZIGZAG[index].horizontal % 8][ZIGZAG[index].vertical % 8] * self.multipliers[index]
    }
}

/// The quantized coefficients of 16 blocks.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct QuantizedGroup {
    /// In zigzag order.
    pub coefficients: [[i32; LANES]; 64],
    /// The low and high 32 bits of each block's mask of non-zero coefficients.
    non_zero_masks: [[i32; LANES]; 2],
}

impl QuantizedGroup {
    pub const ZERO: Self = Self { coefficients: [[0; _]; _], non_zero_masks: [[0; _]; _] };

    /// With `HAS_DEAD_ZONE`, a coefficient must be larger to be kept the more zeros precede it, because its
    /// code is then longer. That approximates rate-distortion optimization without a trellis search.
    #[inline(always)]
    pub fn quantize_blocks<S: Simd, const HAS_DEAD_ZONE: bool>(
        &mut self,
        simd: S,
        group: &TransformedGroup<S>,
        quantizer: &Quantizer,
    ) {
        let zero = i32x16::splat(simd, 0);
        let bias = f32x16::splat(simd, quantizer.rounding_bias);
        let min_threshold = f32x16::splat(simd, MIN_DEAD_ZONE);
        let mut threshold = f32x16::splat(simd, 0.0);
        for word_index in 0..2 {
            let mut mask = zero;
            for bit in 0..32 {
                let index = word_index * 32 + bit;
                let scaled = quantizer.scale_coefficient(group, index);
                let mut rounded: i32x16<S> = (scaled + bias.copysign(scaled)).to_int();
                if HAS_DEAD_ZONE {
                    let is_dropped = scaled.abs().simd_lt(threshold);
                    rounded = is_dropped.select(zero, rounded);
                    threshold = is_dropped
                        .select((threshold + DEAD_ZONE_INCREMENT).min(MAX_DEAD_ZONE), min_threshold);
                }
                rounded.store_array(&mut self.coefficients[index]);
                mask = rounded.simd_eq(zero).select(mask, mask | 1 << bit);
            }
            mask.store_array(&mut self.non_zero_masks[word_index]);
        }
    }

    /// Bit `i` is set if the block in `lane` has a non-zero AC coefficient at zigzag position `i`.
    #[inline(always)]
    pub fn get_ac_mask(&self, lane: usize) -> u64 {
        let [low, high] = [0, 1].map(|word_index| u64::from(self.non_zero_masks[word_index][lane] as u32));
        (high << 32 | low) & !1
    }
}
