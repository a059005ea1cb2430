//! Reduces graphics to a palette of up to 256 colours, without dithering.

mod clustering;
mod histogram;

use std::io;

use fearless_simd::{Simd, prelude::*};

use crate::format::{Plane, png};
use crate::memory;
use crate::simd::vectorized;
use clustering::{Clustering, cluster_bins};
use histogram::{Histogram, KEY_COUNT, PIXELS_PER_RUN, compute_key, load_run, pack_pixel};

pub struct PaletteFile {
    pub png: Vec<u8>,
    /// The estimated mean squared error of a sample.
    pub error: f64,
}

/// A colour is added to the palette if it removes more than about `error_per_bit` of squared error for each
/// bit that it adds to the file. Returns `None` if `rgb` has so many colours that no palette suits it.
pub fn encode_with_palette(rgb: &Plane, error_per_bit: f64) -> io::Result<Option<PaletteFile>> {
    let pixels = rgb.data.as_chunks::<3>().0;
    let Some(histogram) = Histogram::from_pixels(pixels)? else { return Ok(None) };
    let Clustering { palette, bins, squared_error } = cluster_bins(histogram.into_bins(), error_per_bit);
    let mut index_by_key = memory::try_alloc_zeroed::<u8>(KEY_COUNT)?;
    bins.iter().for_each(|bin| index_by_key[bin.key as usize] = bin.palette_index);
    let width = rgb.size.width as usize;
    let png = png::encode_indexed(rgb.size, &palette, &|y, indices| {
        vectorized!(simd => map_row(simd, &pixels[y * width..][..width], &index_by_key, indices));
    })?;
    Ok(Some(PaletteFile { png, error: squared_error / rgb.data.len() as f64 }))
}

#[inline(always)]
fn map_row<S: Simd>(simd: S, pixels: &[[u8; 3]], index_by_key: &[u8], indices: &mut [u8]) {
    let index_by_key = &index_by_key[..KEY_COUNT];
    let get_index = |key: u32| index_by_key[key as usize % KEY_COUNT];
    let (index_runs, last_indices) = indices.as_chunks_mut::<PIXELS_PER_RUN>();
    let (runs, last_pixels) = pixels.as_chunks();
    for (indices, run) in index_runs.iter_mut().zip(runs) {
        let keys = compute_key(load_run(simd, run));
        let first_key = compute_key(pack_pixel(run[0]));
        *indices = [get_index(first_key); _];
        if keys.simd_ne(first_key).any_true() {
            for (index, key) in indices.iter_mut().zip(keys.to_array()) {
                *index = get_index(key);
            }
        }
    }
    for (index, &pixel) in last_indices.iter_mut().zip(last_pixels) {
        *index = get_index(compute_key(pack_pixel(pixel)));
    }
}
