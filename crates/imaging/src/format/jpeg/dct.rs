//! The discrete cosine transform of 16 blocks in parallel, one in each SIMD lane.
//!
//! Multiplications and additions are never fused, so every CPU rounds identically. As in ITU T.81,
//! `u` and `v` are the horizontal and vertical frequencies.

use std::f64::consts::PI;
use std::sync::LazyLock;

use fearless_simd::{f32x16, i16x16, i32x16, prelude::*, u8x64, u32x16};

use super::coefficients::{CoefficientVector, Frequency, LANES};

/// Cosines, indexed by frequency and then by sample.
type Basis = [[f32; 8]; 8];

/// The basis of each transform size from 1 to 8.
static BASES: LazyLock<[Basis; 8]> = LazyLock::new(|| {
    let compute_cosine =
        |sample_count, u, x| (((2 * x + 1) * u) as f64 * PI / (2 * sample_count) as f64).cos();
    std::array::from_fn(|index| {
        std::array::from_fn(|u| std::array::from_fn(|x| compute_cosine(index + 1, u, x) as f32))
    })
});

/// The normalization factor C(u) C(v) / 4. The transforms omit it, and quantization applies it.
pub fn get_normalization_factor(Frequency { vertical, horizontal }: Frequency) -> f32 {
    [0.25, 0.25 * std::f32::consts::FRAC_1_SQRT_2, 0.125]
        [usize::from(vertical == 0) + usize::from(horizontal == 0)]
}

/// The same row of each block in a group.
pub type GroupRow = [[u8; 8]; LANES];

/// Computes `N` by `N` samples of each block from its lowest `N` by `N` coefficients. Each of
/// `multipliers` is a quantization step times its [normalization factor](get_normalization_factor).
/// `columns` is scratch space.
#[inline(always)]
pub fn compute_inverse_dct<S: Simd, const N: usize>(
    simd: S,
    group: &[CoefficientVector],
    multipliers: &[f32],
    dc_offset: i16,
    columns: &mut [[f32x16<S>; N]; N],
    output: &mut [GroupRow; N],
) {
    let basis = &BASES[N - 1];
    let group = &group[..N * N];
    let multipliers = &multipliers[..N * N];
    let zeros = [f32x16::splat(simd, 0.0); N];
    for u in 0..N {
        let mut column = zeros;
        for v in 0..N {
            let offset = if u + v == 0 { dc_offset } else { 0 };
            let (low, high) = (i16x16::load_array_ref(simd, &group[v * N + u]) + offset).widen();
            column[v] = low.combine(high).to_float::<f32x16<S>>() * multipliers[v * N + u];
        }
        columns[u] = compute_inverse_1d(basis, column);
    }
    for y in 0..N {
        let mut row = zeros;
        for u in 0..N {
            row[u] = columns[u][y];
        }
        row[0] += 128.5;
        let mut words = [i32x16::splat(simd, 0); 2];
        for (x, sample) in compute_inverse_1d(basis, row).into_iter().enumerate() {
            words[x / 4] |= sample.max(0.0).min(255.0).to_int::<i32x16<S>>() << (8 * (x as u32 % 4));
        }
        let (first_half, second_half) = words[0].interleave(words[1]);
        let bytes = output[y].as_flattened_mut();
        first_half.to_bytes().store_slice(&mut bytes[..64]);
        second_half.to_bytes().store_slice(&mut bytes[64..]);
    }
}

/// Even frequencies are symmetric and odd ones antisymmetric, which halves the multiplications.
#[inline(always)]
fn compute_inverse_1d<S: Simd, const N: usize>(basis: &Basis, input: [f32x16<S>; N]) -> [f32x16<S>; N] {
    let mut output = input;
    for x in 0..N.div_ceil(2) {
        let mut even_sum = input[0];
        for index in 1..N.div_ceil(2) {
            even_sum += input[2 * index] * basis[2 * index][x];
        }
        output[x] = even_sum;
        if x < N / 2 {
            let mut odd_sum = input[1] * basis[1][x];
            for index in 1..N / 2 {
                odd_sum += input[2 * index + 1] * basis[2 * index + 1][x];
            }
            (output[x], output[N - 1 - x]) = (even_sum + odd_sum, even_sum - odd_sum);
        }
    }
    output
}

/// Returns unnormalized coefficients, indexed by `u` and then `v`. `rows` holds the 8 rows of 16
/// horizontally adjacent blocks.
#[inline(always)]
pub fn compute_forward_dct<S: Simd>(simd: S, rows: [&[u8; 8 * LANES]; 8]) -> [[f32x16<S>; 8]; 8] {
    let basis = &BASES[7];
    let zeros = [f32x16::splat(simd, 0.0); 8];
    let mut transformed_rows = [zeros; 8];
    for y in 0..8 {
        let first_half: u32x16<S> = u8x64::from_slice(simd, &rows[y][..64]).bitcast();
        let second_half: u32x16<S> = u8x64::from_slice(simd, &rows[y][64..]).bitcast();
        let (left, right) = first_half.deinterleave(second_half);
        let mut row = zeros;
        for (x, sample) in row.iter_mut().enumerate() {
            let word = if x < 4 { left } else { right };
            *sample = ((word >> (8 * (x as u32 % 4))) & 0xff).cast_signed().to_float();
        }
        transformed_rows[y] = compute_forward_1d(basis, row);
        transformed_rows[y][0] -= 8.0 * 128.0;
    }
    let mut output = [zeros; 8];
    for u in 0..8 {
        let mut column = zeros;
        for y in 0..8 {
            column[y] = transformed_rows[y][u];
        }
        output[u] = compute_forward_1d(basis, column);
    }
    output
}

#[inline(always)]
fn compute_forward_1d<S: Simd>(basis: &Basis, input: [f32x16<S>; 8]) -> [f32x16<S>; 8] {
    let [x0, x1, x2, x3, x4, x5, x6, x7] = input;
    let sums = [x0 + x7, x1 + x6, x2 + x5, x3 + x4];
    let differences = [x0 - x7, x1 - x6, x2 - x5, x3 - x4];
    let mut output = input;
    let outer_sum = sums[0] + sums[3];
    let inner_sum = sums[1] + sums[2];
    output[0] = outer_sum + inner_sum;
    output[4] = (outer_sum - inner_sum) * basis[4][0];
    for u in [2, 6] {
        output[u] = (sums[0] - sums[3]) * basis[u][0] + (sums[1] - sums[2]) * basis[u][1];
    }
    for u in [1, 3, 5, 7] {
        let cosines = &basis[u];
        output[u] = (differences[0] * cosines[0] + differences[1] * cosines[1])
            + (differences[2] * cosines[2] + differences[3] * cosines[3]);
    }
    output
}
