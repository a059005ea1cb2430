//! Run-time SIMD dispatch. Every instruction set gives bit-identical results.

use fearless_simd::{Simd, prelude::*, u32x16};

const CACHE_LINE_BYTES: usize = 64;

/// Compiles `$body` for each instruction set and runs the best one that the CPU supports.
/// Only code that is inlined into `$body` is compiled for that instruction set.
macro_rules! vectorized {
    ($simd:pat => $body:expr) => {
        fearless_simd::dispatch!(fearless_simd::Level::new(), $simd => $body)
    };
}

pub(crate) use vectorized;

/// Transposes a 16x16 matrix: lane `x` of vector `y` becomes lane `y` of vector `x`.
#[inline(always)]
pub fn transpose<S: Simd>(mut rows: [u32x16<S>; 16]) -> [u32x16<S>; 16] {
    for _ in 0..4 {
        let previous = rows;
        for index in 0..8 {
            (rows[2 * index], rows[2 * index + 1]) = previous[index].interleave(previous[index + 8]);
        }
    }
    rows
}

/// Starts loading `bytes` into the cache. The processor predicts only a few sequential streams, and a strip
/// of rows is many.
#[inline(always)]
pub fn prefetch(bytes: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    if let Some(sse2) = fearless_simd::Level::baseline().as_sse2() {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        fearless_simd::kernel!(
            #[inline(always)]
            fn prefetch_line(_sse2: Sse2, byte: &u8) {
                _mm_prefetch::<_MM_HINT_T1>(std::ptr::from_ref(byte).cast());
            }
        );
        for byte in bytes.iter().step_by(CACHE_LINE_BYTES) {
            prefetch_line(sse2, byte);
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (bytes, CACHE_LINE_BYTES);
}

/// Prefetches the cache line that a loop at `offset` of `row` reaches a few vectors later.
#[inline(always)]
pub fn prefetch_ahead(row: &[u8], offset: usize) {
    if let Some(byte) = row.get(offset + 4 * CACHE_LINE_BYTES) {
        prefetch(std::slice::from_ref(byte));
    }
}
