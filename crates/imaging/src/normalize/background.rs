//! The grey background behind transparent pixels and in padding.

use std::io;

use super::pixels::{blend_sample, compute_brightness, map_plane};
use crate::format::{Channels, Plane, Size};
use crate::simd::vectorized;

pub const WHITE: u8 = 255;
const DARK_GREY: u8 = 32;
/// The smallest brightness difference between adjacent pixels that counts as a visible edge.
const MIN_EDGE_CONTRAST: u8 = 32;
const SAMPLED_PIXELS: u64 = 300_000;

/// Composites `rgba` over the grey level `background`, giving RGB.
pub fn flatten_alpha(rgba: &Plane, background: u8) -> io::Result<Plane> {
    map_plane(rgba, Channels::Rgb, move |[red, green, blue, alpha]| {
        [red, green, blue].map(|value| blend_sample(value, alpha, background))
    })
}

/// Returns white unless it hides more edges than dark grey does, and over a quarter of all edges.
/// The outline of a white window stays below that quarter.
pub fn choose_background(rgba: &Plane) -> u8 {
    let pixels = rgba.data.as_chunks::<4>().0;
    let width = rgba.size.width as usize;
    let height = rgba.size.height as usize;
    let row_step = (rgba.size.pixel_count() / SAMPLED_PIXELS) as usize | 1;
    let mut counts = EdgeCounts::default();
    let mut upper_row = [WHITE, DARK_GREY].map(|_| vec![0; width]);
    let mut lower_row = upper_row.clone();
    vectorized!(_ => for y in (0..height).step_by(row_step) {
        blend_row(&pixels[y * width..], &mut upper_row);
        let [on_white, on_dark] = &upper_row;
        counts.add_edges([on_white, on_dark], [&on_white[1..], &on_dark[1..]]);
        if y + 1 < height {
            blend_row(&pixels[(y + 1) * width..], &mut lower_row);
            counts.add_edges([on_white, on_dark], [&lower_row[0], &lower_row[1]]);
        }
    });
    let EdgeCounts { total, white_only, dark_only } = counts;
    if dark_only > white_only && dark_only > total / 4 { DARK_GREY } else { WHITE }
}

/// Writes the brightness of the first of `pixels` on white, and on dark grey.
#[inline(always)]
fn blend_row(pixels: &[[u8; 4]], [on_white, on_dark]: &mut [Vec<u8>; 2]) {
    for ((&[red, green, blue, alpha], on_white), on_dark) in pixels.iter().zip(on_white).zip(on_dark) {
        let brightness = compute_brightness([red, green, blue]);
        *on_white = blend_sample(brightness, alpha, WHITE);
        *on_dark = blend_sample(brightness, alpha, DARK_GREY);
    }
}

/// The pairs of adjacent pixels that are a visible edge on either background, or on only one.
#[derive(Default)]
struct EdgeCounts {
    total: u32,
    white_only: u32,
    dark_only: u32,
}

impl EdgeCounts {
    /// Each argument has the brightness on white, and on dark grey.
    #[inline(always)]
    fn add_edges(&mut self, pixels: [&[u8]; 2], neighbours: [&[u8]; 2]) {
        let is_edge = |(pixel, neighbour): (&u8, &u8)| pixel.abs_diff(*neighbour) >= MIN_EDGE_CONTRAST;
        let pairs_on_white = pixels[0].iter().zip(neighbours[0]);
        let pairs_on_dark = pixels[1].iter().zip(neighbours[1]);
        for (on_white, on_dark) in pairs_on_white.map(is_edge).zip(pairs_on_dark.map(is_edge)) {
            self.total += u32::from(on_white | on_dark);
            self.white_only += u32::from(on_white & !on_dark);
            self.dark_only += u32::from(on_dark & !on_white);
        }
    }
}

/// Pads `rgb` to `size` on the right and at the bottom, so that pixel coordinates are unchanged.
pub fn pad_plane(rgb: &Plane, size: Size, background: u8) -> io::Result<Plane> {
    let mut padded = Plane::new(size, Channels::Rgb)?;
    padded.data.fill(background);
    padded.paste(rgb, 0, 0);
    Ok(padded)
}
