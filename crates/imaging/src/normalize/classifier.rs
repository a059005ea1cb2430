//! Classifies a frame as a photograph or as graphics, from statistics of its bands.

use fearless_simd::{Simd, prelude::*, u8x16};

use super::pixels::{blend_sample, compute_brightness};
use crate::format::{Channels, Plane, Raster, Size};
use crate::simd::vectorized;

/// The approximate number of pixels in the sampled rows.
const SAMPLED_PIXELS: u64 = 200_000;
/// Rows are analysed in runs of this many pixels.
const RUN_LEN: usize = 16;
/// The largest brightness gradient that counts as flat.
const MAX_FLAT_GRADIENT: u8 = 1;
/// The smallest brightness gradient that counts as an edge.
const MIN_EDGE_GRADIENT: u8 = 48;
/// An edge is sharp if its run also has this many flat gradients.
const MIN_FLAT_GRADIENTS_FOR_SHARP_EDGE: u32 = 6;

/// Determines the encoding strategy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContentClass {
    Photograph,
    /// A screenshot, a diagram or a scan.
    Graphics,
    /// Graphics in pure black and white.
    Bilevel,
}

#[derive(Default)]
pub struct ContentClassifier {
    row_step: usize,
    input_row_count: usize,
    /// The sampled runs that are not fully transparent. The next three fields count subsets of them.
    run_count: u32,
    flat_count: u32,
    edge_count: u32,
    sharp_edge_count: u32,
    brightness_histogram: [u32; 32],
    has_midtones: bool,
    first_pixel: Vec<u8>,
    is_uniform: bool,
    is_fully_transparent: bool,
    has_unused_alpha: bool,
}

impl ContentClassifier {
    pub fn new(size: Size) -> Self {
        // An odd step avoids aliasing with the 8x8 blocks of a JPEG.
        let row_step = (size.pixel_count() / SAMPLED_PIXELS) as usize | 1;
        Self { row_step, is_uniform: true, is_fully_transparent: true, ..Self::default() }
    }

    pub fn push_band(&mut self, band: &Raster) {
        let (Raster::Packed(plane) | Raster::YCbCr { planes: [plane, ..], .. }) = band;
        let channel_count = plane.channels.count();
        if self.first_pixel.is_empty() {
            self.first_pixel = plane.data[..channel_count].to_vec();
        }
        self.is_uniform = self.is_uniform && plane.is_filled_with(&self.first_pixel);
        let mut pixels = plane.data.chunks_exact(channel_count);
        self.is_fully_transparent = self.is_fully_transparent
            && plane.channels.has_alpha()
            && pixels.clone().all(|pixel| pixel[channel_count - 1] == 0);
        self.has_unused_alpha = self.is_fully_transparent
            && (self.has_unused_alpha || pixels.any(|pixel| pixel != self.first_pixel));

        // Both black and white have contrast against grey.
        let blend_on_grey = |value, alpha| blend_sample(value, alpha, 128);
        match plane.channels {
            Channels::Grey => self.sample_rows(plane, |[grey]| grey),
            Channels::GreyAlpha => self.sample_rows(plane, |[grey, alpha]| blend_on_grey(grey, alpha)),
            Channels::Rgb => self.sample_rows(plane, compute_brightness),
            Channels::Rgba => self.sample_rows(plane, |[red, green, blue, alpha]| {
                blend_on_grey(compute_brightness([red, green, blue]), alpha)
            }),
            Channels::Cmyk => self.sample_rows(plane, |[cyan, magenta, yellow, black]| {
                compute_brightness([cyan, magenta, yellow]).saturating_add(black)
            }),
        }
        self.input_row_count += plane.size.height as usize;
    }

    /// Whether every pixel has the same colour.
    pub fn is_uniform(&self) -> bool {
        self.is_uniform
    }

    /// Whether alpha is zero everywhere while the colour varies, as in some clipboard images.
    pub fn has_unused_alpha(&self) -> bool {
        self.has_unused_alpha
    }

    /// Graphics have edges next to flat areas. Lossy coding, dithering and paper texture add noise to
    /// those areas, but one background brightness still dominates the histogram.
    pub fn classify_content(&self) -> ContentClass {
        let compute_ratio = |count: u32, total: u32| f64::from(count) / f64::from(total.max(1));
        let flat_ratio = compute_ratio(self.flat_count, self.run_count);
        let edge_ratio = compute_ratio(self.edge_count, self.run_count);
        let sharp_ratio = compute_ratio(self.sharp_edge_count, self.edge_count);
        let peak_count = self.brightness_histogram.array_windows().map(|[lower, upper]| lower + upper).max();
        let has_background = compute_ratio(peak_count.unwrap_or(0), self.run_count) >= 0.45;
        let has_synthetic_edges = sharp_ratio >= 0.5
            || (sharp_ratio >= 0.25 && flat_ratio >= 0.6)
            || (has_background && (sharp_ratio >= 0.2 || edge_ratio >= 0.03));
        match flat_ratio >= 0.95 || (edge_ratio >= 0.002 && has_synthetic_edges) {
            false => ContentClass::Photograph,
            true if self.has_midtones => ContentClass::Graphics,
            true => ContentClass::Bilevel,
        }
    }

    /// Whether the bands so far are graphics with at least one sharp edge.
    pub fn has_text(&self) -> bool {
        self.sharp_edge_count > 0 && self.classify_content() != ContentClass::Photograph
    }

    fn sample_rows<const N: usize>(&mut self, plane: &Plane, get_brightness: impl Fn([u8; N]) -> u8) {
        let rows = plane.data.as_chunks::<N>().0.chunks_exact(plane.size.width as usize);
        let first_row = self.input_row_count.next_multiple_of(self.row_step) - self.input_row_count;
        let has_alpha = plane.channels.has_alpha();
        let mut brightness_row = vec![0; plane.size.width as usize];
        vectorized!(simd => for row in rows.skip(first_row).step_by(self.row_step) {
            for (brightness, &pixel) in brightness_row.iter_mut().zip(row) {
                *brightness = get_brightness(pixel);
            }
            for (run, pixels) in brightness_row.as_chunks().0.iter().zip(row.as_chunks::<RUN_LEN>().0) {
                if !has_alpha || pixels.iter().any(|pixel| pixel[N - 1] > 0) {
                    self.record_run(u8x16::load_array_ref(simd, run));
                }
            }
        });
    }

    #[inline(always)]
    fn record_run<S: Simd>(&mut self, run: u8x16<S>) {
        let rotated = run.rotate_elements_left::<1>();
        let gradients = run.max(rotated) - run.min(rotated);
        // The last lane wraps around to the first pixel, so it is masked out.
        let [flat_mask, edge_mask] =
            [gradients.simd_le(MAX_FLAT_GRADIENT), gradients.simd_ge(MIN_EDGE_GRADIENT)]
                .map(|mask| mask.to_bitmask() & 0x7fff);
        self.run_count += 1;
        self.flat_count += u32::from(flat_mask == 0x7fff);
        self.edge_count += u32::from(edge_mask != 0);
        self.sharp_edge_count +=
            u32::from(edge_mask != 0 && flat_mask.count_ones() >= MIN_FLAT_GRADIENTS_FOR_SHARP_EDGE);
        self.brightness_histogram[usize::from(run[0] / 8)] += 1;
        self.has_midtones |= (run - 1).simd_lt(u8::MAX - 1).any_true();
    }
}
