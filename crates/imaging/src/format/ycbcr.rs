//! Conversion between RGB and JFIF YCbCr.

use std::io;

use rayon::prelude::*;

use super::{Channels, Plane, Size};
use crate::simd::vectorized;

/// Rows of one component.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub samples: &'a [u8],
    pub width: usize,
}

/// Returns luma rows `top..bottom` and the matching chroma rows. `top` must be even if `is_subsampled`.
pub fn slice_rows(
    [luma, cb, cr]: &[Plane; 3],
    top: usize,
    bottom: usize,
    is_subsampled: bool,
) -> [Rows<'_>; 3] {
    let factor = 1 + usize::from(is_subsampled);
    [(luma, 1), (cb, factor), (cr, factor)].map(|(plane, factor)| {
        let width = plane.row_len();
        Rows { samples: &plane.data[top / factor * width..bottom.div_ceil(factor) * width], width }
    })
}

/// Converts one pixel. The arithmetic is 16-bit, to maximize the number of SIMD lanes.
#[inline(always)]
pub fn pixel_to_rgb(luma: u8, cb: u8, cr: u8) -> [u8; 3] {
    // The factors have 13 fractional bits, and the products 5.
    let multiply =
        |chroma: u8, factor: i32| ((i32::from((i16::from(chroma) - 128) << 8) * factor) >> 16) as i16;
    let add_to_luma = |offset: i16| ((i16::from(luma) * 32 + 16 + offset) >> 5).clamp(0, 255) as u8;
    [
        add_to_luma(multiply(cr, 11_485)),
        add_to_luma(multiply(cb, -2_819) + multiply(cr, -5_850)),
        add_to_luma(multiply(cb, 14_516)),
    ]
}

/// If `is_subsampled`, each chroma sample is replicated over 2x2 pixels, which [`from_rgb`] inverts.
pub fn to_rgb([luma, cb, cr]: [Rows; 3], is_subsampled: bool, rgb: &mut [u8]) {
    let mut upsampled = [(); 2].map(|()| vec![[0; 2]; cb.width]);
    vectorized!(_ => for (y, row) in rgb.as_chunks_mut::<3>().0.chunks_mut(luma.width).enumerate() {
        let mut chroma = [cb, cr].map(|rows| &rows.samples[(y >> u8::from(is_subsampled)) * rows.width..]);
        for (samples, upsampled) in chroma.iter_mut().zip(&mut upsampled).filter(|_| is_subsampled) {
            for (pair, &sample) in upsampled.iter_mut().zip(*samples) {
                *pair = [sample; 2];
            }
            *samples = upsampled.as_flattened();
        }
        let [luma, cb, cr] =
            [&luma.samples[y * luma.width..], chroma[0], chroma[1]].map(|samples| &samples[..row.len()]);
        for (x, pixel) in row.iter_mut().enumerate() {
            *pixel = pixel_to_rgb(luma[x], cb[x], cr[x]);
        }
    });
}

/// Converts RGB rows of `width` pixels to planes, with 4:2:0 chroma if `is_subsampled`.
pub fn from_rgb(rgb: &[u8], width: u32, is_subsampled: bool) -> io::Result<[Plane; 3]> {
    let pixels = rgb.as_chunks::<3>().0;
    let create_plane =
        || Plane::new(Size::new(width, (pixels.len() / width as usize) as u32), Channels::Grey);
    let (mut luma, mut cb, mut cr) = (create_plane()?, create_plane()?, create_plane()?);
    let planes = luma.data.iter_mut().zip(&mut cb.data).zip(&mut cr.data);
    // The factors have 16 fractional bits, and the products 8.
    let multiply = |sample: u8, factor: u32| ((u32::from(u16::from(sample) << 8) * factor) >> 16) as u16;
    vectorized!(_ => for (((luma, cb), cr), &[red, green, blue]) in planes.zip(pixels) {
        // The chroma rounding offset is just under 0.5, so that pure blue and red do not exceed 255.
        *luma = ((multiply(red, 19_595) + multiply(green, 38_470) + multiply(blue, 7_471) + 129) >> 8) as u8;
        *cb = ((u16::from(blue) * 128 + 0x807f - multiply(red, 11_059) - multiply(green, 21_709)) >> 8) as u8;
        *cr = ((u16::from(red) * 128 + 0x807f - multiply(green, 27_439) - multiply(blue, 5_329)) >> 8) as u8;
    });
    Ok(if is_subsampled { [luma, downsample_2x2(&cb)?, downsample_2x2(&cr)?] } else { [luma, cb, cr] })
}

/// Expands limited-range luma (16 to 235) and chroma (16 to 240) to the range 0 to 255.
pub fn to_full_range(mut planes: [Plane; 3]) -> [Plane; 3] {
    struct RangeMapping {
        input_origin: i16,
        output_origin: i16,
        /// The scale factor minus 1, with 8 fractional bits.
        gain: i16,
    }
    const LUMA: RangeMapping = RangeMapping { input_origin: 16, output_origin: 0, gain: 42 };
    const CHROMA: RangeMapping = RangeMapping { input_origin: 128, output_origin: 128, gain: 35 };
    for (plane, mapping) in planes.iter_mut().zip([LUMA, CHROMA, CHROMA]) {
        let RangeMapping { input_origin, output_origin, gain } = mapping;
        plane.data.par_chunks_mut(1 << 18).for_each(|samples| {
            vectorized!(_ => for sample in samples {
                let offset = i16::from(*sample) - input_origin;
                *sample = (output_origin + offset + ((offset * gain + 128) >> 8)).clamp(0, 255) as u8;
            })
        });
    }
    planes
}

/// Averages each 2x2 block. The last row or column is duplicated if the dimension is odd.
fn downsample_2x2(plane: &Plane) -> io::Result<Plane> {
    let mut downsampled = Plane::new(plane.size.div_ceil(Size::new(2u8, 2u8)), Channels::Grey)?;
    let width = plane.row_len();
    let output_width = downsampled.row_len();
    let output_rows = downsampled.data.chunks_mut(output_width);
    vectorized!(_ => for (output_row, rows) in output_rows.zip(plane.data.chunks(2 * width)) {
        let (upper, lower) = (&rows[..width], &rows[rows.len() - width..]);
        output_row[output_width - 1] = upper[width - 1].midpoint(lower[width - 1]);
        let pairs = upper.as_chunks::<2>().0.iter().zip(lower.as_chunks::<2>().0);
        for (x, (output, (top, bottom))) in output_row.iter_mut().zip(pairs).enumerate() {
            let sum = u16::from(top[0]) + u16::from(top[1]) + u16::from(bottom[0]) + u16::from(bottom[1]);
            // The rounding bias alternates between columns, to avoid a colour shift.
            *output = ((sum + 1 + (x as u16 & 1)) / 4) as u8;
        }
    });
    Ok(downsampled)
}
