//! Counts every pixel, so that no rare colour is missed, in bins of 4 red, 2 green and 4 blue levels.

use std::io;
use std::ops::{BitAnd, BitOr, Shr};

use fearless_simd::{Simd, prelude::*, u8x16, u8x64, u32x16};
use rayon::prelude::*;

use crate::memory;
use crate::simd::vectorized;

pub const KEY_COUNT: usize = 1 << 19;
/// Pixels are read in runs of this length, and those that share the key of its first take one step.
pub const PIXELS_PER_RUN: usize = 16;
/// Each task has its own table, which is not worth clearing and merging for fewer runs.
const MIN_RUNS_PER_TASK: usize = 1 << 14;

/// The bits of a packed pixel that its key omits.
const OMITTED_BITS: u32 = 0x03_0103;
/// Counts pixels in the byte above their omitted bits.
const ONE_PIXEL: u32 = 1 << 24;

type Run = [[u8; 3]; PIXELS_PER_RUN];

/// Red is the low byte.
#[inline(always)]
pub fn pack_pixel([red, green, blue]: [u8; 3]) -> u32 {
    u32::from_le_bytes([red, green, blue, 0])
}

/// The high 6 bits of blue, 7 of green and 6 of red, of one packed pixel or of a vector of them.
#[inline(always)]
pub fn compute_key<T>(pixel: T) -> T
where
    T: Copy + Shr<u32, Output = T> + BitAnd<u32, Output = T> + BitOr<Output = T>,
{
    pixel >> 5 & 0x7e000 | pixel >> 3 & 0x1fc0 | pixel >> 2 & 0x3f
}

/// Packs one pixel into each lane. Its high byte is arbitrary.
#[inline(always)]
pub fn load_run<S: Simd>(simd: S, run: &Run) -> u32x16<S> {
    // Each block of 16 bytes has 4 pixels. The last block starts 4 bytes early, to end with the run.
    const INDICES: [u8; 64] = {
        let mut indices = [0; _];
        let mut index = 0;
        while index < 64 {
            let channel = if index % 4 == 3 { 0 } else { index % 4 };
            indices[index] = (index % 16 / 4 * 3 + channel + index / 48 * 4) as u8;
            index += 1;
        }
        indices
    };
    let bytes = run.as_flattened();
    let low = u8x16::from_slice(simd, &bytes[..16]).combine(u8x16::from_slice(simd, &bytes[12..28]));
    let high = u8x16::from_slice(simd, &bytes[24..40]).combine(u8x16::from_slice(simd, &bytes[32..]));
    low.combine(high).swizzle_dyn_within_blocks(u8x64::load_array(simd, INDICES)).bitcast()
}

/// The indices of the set bits of `mask`, in ascending order.
#[inline(always)]
fn iter_lanes(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then_some(mask.trailing_zeros() as usize % PIXELS_PER_RUN);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// The pixels that share a key.
#[derive(Clone, Copy)]
pub struct Bin {
    pub key: u32,
    /// The mean colour.
    pub colour: [f32; 3],
    pub pixel_count: f32,
    /// The pixels whose key differs from the previous pixel's. Only those take a significant number of bits.
    pub transition_count: f32,
    pub palette_index: u8,
}

#[derive(Clone, Copy)]
#[repr(align(32))]
struct Entry {
    /// The sums of the red, green and blue bits that the key omits, and the pixel count.
    sums: [u32; 4],
    transition_count: u32,
    key: u32,
}

pub struct Histogram {
    /// By key, the index in `entries` plus 1, or 0.
    slots: Vec<u16>,
    /// In order of first occurrence, which does not depend on how the pixels are divided into tasks.
    entries: Vec<Entry>,
}

impl Histogram {
    /// Returns `None` if `pixels` occupy more than 65,535 bins.
    pub fn from_pixels(pixels: &[[u8; 3]]) -> io::Result<Option<Self>> {
        let run_count = pixels.len().div_ceil(PIXELS_PER_RUN);
        let runs_per_task = run_count.div_ceil(rayon::current_num_threads().min(8)).max(MIN_RUNS_PER_TASK);
        let parts = pixels.par_chunks(runs_per_task * PIXELS_PER_RUN).map(|pixels| {
            let mut part = Self { slots: memory::try_alloc_zeroed(KEY_COUNT)?, entries: Vec::new() };
            Ok(vectorized!(simd => part.add_pixels(simd, pixels)).map(|()| part))
        });
        let parts = parts.collect::<io::Result<Option<Vec<_>>>>()?;
        Ok(parts.and_then(|parts| {
            let mut parts = parts.into_iter();
            let mut merged = parts.next()?;
            parts.flat_map(|part| part.entries).try_for_each(|entry| merged.add_entry(entry))?;
            Some(merged)
        }))
    }

    pub fn into_bins(self) -> Vec<Bin> {
        let to_bin = |&Entry { sums, transition_count, key }: &Entry| {
            let pixel_count = sums[3] as f32;
            let origin = [(key & 63) << 2, (key >> 6 & 127) << 1, key >> 13 << 2];
            let colour = [0, 1, 2].map(|channel| origin[channel] as f32 + sums[channel] as f32 / pixel_count);
            Bin { key, colour, pixel_count, transition_count: transition_count as f32, palette_index: 0 }
        };
        self.entries.iter().map(to_bin).collect()
    }

    #[inline(always)]
    fn add_pixels<S: Simd>(&mut self, simd: S, pixels: &[[u8; 3]]) -> Option<()> {
        let (runs, remainder) = pixels.as_chunks();
        let zero = u32x16::splat(simd, 0);
        for run in runs {
            let pixels = load_run(simd, run);
            let keys = compute_key(pixels);
            let first_key = compute_key(pack_pixel(run[0]));
            let has_other_key = keys.simd_ne(first_key);
            // A run is compared only with itself, so that its counts do not depend on the task that has it.
            let transitions = keys.simd_ne(keys.rotate_elements_right::<1>()).to_bitmask() & !1;
            let other_lanes = has_other_key.to_bitmask();
            let addends = pixels & OMITTED_BITS | ONE_PIXEL;
            let first_addend = has_other_key.select(zero, addends).reduce_sum();
            self.add_packed(first_key, first_addend, (transitions & !other_lanes).count_ones())?;
            for lane in iter_lanes(other_lanes) {
                self.add_packed(keys[lane], addends[lane], (transitions >> lane) as u32 & 1)?;
            }
        }
        for pixel in remainder.iter().copied().map(pack_pixel) {
            self.add_packed(compute_key(pixel), pixel & OMITTED_BITS | ONE_PIXEL, 1)?;
        }
        Some(())
    }

    /// `sums` has one of [`Entry::sums`] in each byte.
    #[inline(always)]
    fn add_packed(&mut self, key: u32, sums: u32, transition_count: u32) -> Option<()> {
        self.add_entry(Entry { sums: sums.to_le_bytes().map(u32::from), transition_count, key })
    }

    #[inline(always)]
    fn add_entry(&mut self, addend: Entry) -> Option<()> {
        let slot = &mut self.slots[addend.key as usize];
        if let Some(entry) = self.entries.get_mut(usize::from(*slot).wrapping_sub(1)) {
            entry.sums = std::array::from_fn(|index| entry.sums[index] + addend.sums[index]);
            entry.transition_count += addend.transition_count;
        } else {
            self.entries.push(addend);
            *slot = self.entries.len().try_into().ok()?;
        }
        Some(())
    }
}
