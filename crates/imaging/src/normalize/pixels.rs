//! Per-pixel operations and conversions between channel layouts.

use std::io;

use rayon::prelude::*;

use crate::format::{Channels, Plane, Raster, Size, ycbcr};
use crate::simd::vectorized;

pub const PIXELS_PER_TASK: usize = 1 << 15;
pub const ROWS_PER_TASK: usize = 16;

/// Converts YCbCr, which must be 4:4:4 or 4:2:0, to RGB. A packed raster is returned unchanged.
pub fn pack_raster(raster: Raster) -> io::Result<Plane> {
    match raster {
        Raster::Packed(plane) => Ok(plane),
        Raster::YCbCr { planes, subsampling } => {
            let mut rgb = Plane::new(planes[0].size, Channels::Rgb)?;
            let is_subsampled = subsampling != Size::PIXEL;
            let row_len = rgb.row_len();
            rgb.data.par_chunks_mut(ROWS_PER_TASK * row_len).enumerate().for_each(|(index, output)| {
                let top = index * ROWS_PER_TASK;
                let rows = ycbcr::slice_rows(&planes, top, top + output.len() / row_len, is_subsampled);
                ycbcr::to_rgb(rows, is_subsampled, output);
            });
            Ok(rgb)
        }
    }
}

/// Panics on YCbCr, which only lossy photographs use, and those are always encoded as JPEG.
pub fn expect_packed(raster: &Raster) -> &Plane {
    match raster {
        Raster::Packed(plane) => plane,
        Raster::YCbCr { .. } => unreachable!("expected a packed raster, got YCbCr"),
    }
}

pub fn remove_alpha(plane: Plane) -> io::Result<Plane> {
    match plane.channels {
        Channels::GreyAlpha => map_plane(&plane, Channels::Grey, |[grey, _]| [grey]),
        Channels::Rgba => map_plane(&plane, Channels::Rgb, |[red, green, blue, _]| [red, green, blue]),
        _ => Ok(plane),
    }
}

/// Creates a plane with `channels`, calling `convert_chunk(input, output)` on whole pixels in parallel.
pub fn convert_plane(
    source: &Plane,
    channels: Channels,
    convert_chunk: impl Fn(&[u8], &mut [u8]) -> io::Result<()> + Sync,
) -> io::Result<Plane> {
    let mut converted = Plane::new(source.size, channels)?;
    let inputs = source.data.par_chunks(PIXELS_PER_TASK * source.channels.count());
    let outputs = converted.data.par_chunks_mut(PIXELS_PER_TASK * channels.count());
    inputs.zip(outputs).try_for_each(|(input, output)| convert_chunk(input, output))?;
    Ok(converted)
}

/// Creates a plane with `channels` by applying `map_pixel` to each pixel of `source`.
pub fn map_plane<const INPUT_CHANNELS: usize, const OUTPUT_CHANNELS: usize>(
    source: &Plane,
    channels: Channels,
    map_pixel: impl Fn([u8; INPUT_CHANNELS]) -> [u8; OUTPUT_CHANNELS] + Copy + Sync,
) -> io::Result<Plane> {
    convert_plane(source, channels, |input, output| {
        // A local copy lets the compiler keep the captured values in registers.
        let map_pixel = { map_pixel };
        vectorized!(_ => for (input, output) in input.as_chunks().0.iter().zip(output.as_chunks_mut().0) {
            *output = map_pixel(*input);
        });
        Ok(())
    })
}

pub fn is_opaque(plane: &Plane) -> bool {
    let channel_count = plane.channels.count();
    let has_full_alpha =
        |samples: &[u8]| samples.chunks_exact(channel_count).all(|pixel| pixel[channel_count - 1] == u8::MAX);
    // A word holds a whole number of pixels, so a bitwise AND of words keeps the channels aligned.
    let intersect_words = |words: &[[u8; 8]]| {
        words.iter().fold(u64::MAX, |bits, word| bits & u64::from_ne_bytes(*word)).to_ne_bytes()
    };
    let (words, remainder) = plane.data.as_chunks::<8>();
    !plane.channels.has_alpha()
        || (has_full_alpha(remainder)
            && words.chunks(PIXELS_PER_TASK).all(|chunk| has_full_alpha(&intersect_words(chunk))))
}

/// Weights every channel substantially, so that blue text on black has contrast too.
#[inline(always)]
pub fn compute_brightness([red, green, blue]: [u8; 3]) -> u8 {
    ((u16::from(red) + 2 * u16::from(green) + u16::from(blue)) / 4) as u8
}

/// Composites `value` over `background`.
#[inline(always)]
pub fn blend_sample(value: u8, alpha: u8, background: u8) -> u8 {
    ((u16::from(value) * u16::from(alpha) + u16::from(background) * u16::from(!alpha) + 127) / 255) as u8
}
