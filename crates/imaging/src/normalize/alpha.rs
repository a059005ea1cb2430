//! Premultiplies colour by alpha before resampling, and reverses that afterwards.

use rayon::prelude::*;

use super::pixels::is_opaque;
use crate::format::{Channels, Plane, unpremultiply_sample};
use crate::simd::vectorized;

const BYTES_PER_TASK: usize = 1 << 16;

/// Returns whether `plane` has a transparent pixel. An opaque plane is unchanged.
pub fn premultiply_alpha(plane: &mut Plane) -> bool {
    let has_transparency = !is_opaque(plane);
    if has_transparency {
        map_colour_samples(plane, |colour, alpha| {
            let product = colour * alpha + 128;
            (product + (product >> 8)) >> 8
        });
    }
    has_transparency
}

pub fn unpremultiply_alpha(plane: &mut Plane) {
    map_colour_samples(plane, unpremultiply_sample);
}

/// Replaces each colour sample with `map_sample(sample, alpha)`.
fn map_colour_samples(plane: &mut Plane, map_sample: impl Fn(u32, u32) -> u32 + Sync) {
    let is_grey = plane.channels == Channels::GreyAlpha;
    plane.data.par_chunks_mut(BYTES_PER_TASK).for_each(|chunk| {
        if is_grey {
            for [grey, alpha] in chunk.as_chunks_mut().0 {
                *grey = map_sample((*grey).into(), (*alpha).into()) as u8;
            }
            return;
        }
        vectorized!(_ => for pixel in chunk.as_chunks_mut().0 {
            let word = u32::from_le_bytes(*pixel);
            let map_channel = |shift: u32| map_sample(word >> shift & 0xff, word >> 24) << shift;
            *pixel = (word & 0xff00_0000 | map_channel(16) | map_channel(8) | map_channel(0)).to_le_bytes();
        });
    });
}
