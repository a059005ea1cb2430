//! Fixed-point Lanczos 3 filter weights for one axis.

use std::f64::consts::PI;
use std::ops::Range;
use std::sync::LazyLock;

const KERNEL_RADIUS: f64 = 3.0;
/// The weights of each filter window sum to `1 << FRACTION_BITS`.
pub const FRACTION_BITS: u32 = 14;

/// The interval of an axis that is resampled, in source pixels.
#[derive(Clone, Copy, PartialEq)]
pub struct Span {
    pub start: f64,
    pub len: f64,
}

impl Span {
    pub fn from_len(len: u32) -> Self {
        Self { start: 0.0, len: len.into() }
    }
}

pub struct FilterWeights {
    /// For each output pixel, the first source pixel of its filter window.
    pub window_starts: Vec<u32>,
    /// Each packs the `i16` weights of two adjacent source pixels. Weights beyond the source are zero.
    weight_pairs: Vec<u32>,
    pub pairs_per_window: usize,
}

impl FilterWeights {
    /// Resamples `span` of an axis of `source_len` pixels to `output_len` pixels. Each window starts
    /// at an even pixel.
    pub fn new(source_len: u32, span: Span, output_len: u32) -> Self {
        let scale = span.len / f64::from(output_len);
        let filter_scale = scale.max(1.0);
        let radius = KERNEL_RADIUS * filter_scale;
        let kernel = &*KERNEL;
        let inverse_scale = filter_scale.recip();
        let pairs_per_window = ((radius + 0.5).ceil() as usize).min(source_len.div_ceil(2) as usize);
        let mut window_starts = Vec::with_capacity(output_len as usize);
        let mut weight_pairs = Vec::with_capacity(output_len as usize * pairs_per_window);
        let mut prefix_sums = vec![0.0; 2 * pairs_per_window];
        for output_index in 0..output_len {
            let centre = span.start + (f64::from(output_index) + 0.5) * scale - 0.5;
            let start = ((centre - radius + 1.0) as u32).min(source_len - 1) & !1;
            let mut total = 0.0;
            for (source_index, prefix_sum) in (start..).zip(&mut prefix_sums) {
                let distance = (f64::from(source_index) - centre) * inverse_scale;
                total += if source_index < source_len { kernel.interpolate_value(distance) } else { 0.0 };
                *prefix_sum = total;
            }
            // Rounding the prefix sums instead of the weights keeps the total exact.
            let factor = f64::from(1 << FRACTION_BITS) / total;
            let mut previous_sum = 0;
            let mut quantize_weight = |prefix_sum: f64| {
                let rounded_sum = (prefix_sum * factor + 65_536.5) as i32 - 65_536;
                u32::from((rounded_sum - std::mem::replace(&mut previous_sum, rounded_sum)) as u16)
            };
            let sum_pairs = prefix_sums.as_chunks().0.iter();
            weight_pairs
                .extend(sum_pairs.map(|&[low, high]| quantize_weight(low) | quantize_weight(high) << 16));
            window_starts.push(start);
        }
        Self { window_starts, weight_pairs, pairs_per_window }
    }

    #[inline(always)]
    pub fn get_weight_pairs(&self, output_index: usize) -> &[u32] {
        &self.weight_pairs[output_index * self.pairs_per_window..][..self.pairs_per_window]
    }

    /// The source pixels that `output_range` depends on. The range may extend beyond the source.
    pub fn get_source_range(&self, output_range: Range<usize>) -> Range<usize> {
        let last_start = self.window_starts[output_range.end - 1] as usize;
        self.window_starts[output_range.start] as usize..last_start + 2 * self.pairs_per_window
    }
}

/// The kernel as a lookup table, because evaluating `sin` for every weight is slow.
struct KernelTable(Vec<f64>);

const SAMPLES_PER_PIXEL: f64 = 512.0;

static KERNEL: LazyLock<KernelTable> = LazyLock::new(|| {
    let sinc = |x: f64| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) };
    let distances =
        (0..=(KERNEL_RADIUS * SAMPLES_PER_PIXEL) as u32).map(|index| f64::from(index) / SAMPLES_PER_PIXEL);
    KernelTable(distances.map(|x| sinc(x) * sinc(x / KERNEL_RADIUS)).collect())
});

impl KernelTable {
    fn interpolate_value(&self, distance: f64) -> f64 {
        let position = distance.abs() * SAMPLES_PER_PIXEL;
        let index = position as u32;
        match self.0.get(index as usize..) {
            Some(&[left, right, ..]) => left + (right - left) * (position - f64::from(index)),
            _ => 0.0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weights_of_each_window_sum_to_one() {
        for (source_len, output_len) in [(1, 1), (2, 5), (100, 99), (1000, 3), (70_000, 1)] {
            let filter = FilterWeights::new(source_len, Span::from_len(source_len), output_len);
            for output_index in 0..output_len as usize {
                let pairs = filter.get_weight_pairs(output_index).iter();
                let weights = pairs.flat_map(|&pair| [pair as i16, (pair >> 16) as i16]);
                assert_eq!(weights.map(i32::from).sum::<i32>(), 1 << FRACTION_BITS);
            }
        }
    }
}
