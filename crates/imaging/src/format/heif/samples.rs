//! Converts decoded samples of any bit depth, range and matrix to 8-bit JFIF YCbCr.

use std::fmt;

use super::colour::Cicp;
use crate::format::{Channels, Plane, Raster, Result, Size, bail, ensure};
use crate::simd::vectorized;

/// The number of fractional bits in a fixed-point factor.
const FRACTION_BITS: u32 = 20;

/// A frame that borrows its decoder's buffers.
pub struct FrameView<'a, T> {
    /// One plane for monochrome, and otherwise three.
    pub planes: Vec<PlaneView<'a, T>>,
    pub size: Size,
    pub subsampling: Size,
    pub luma_bit_depth: u8,
    pub chroma_bit_depth: u8,
}

pub struct PlaneView<'a, T> {
    pub samples: &'a [T],
    /// The distance between rows, in samples.
    pub stride: usize,
}

/// 8-bit planes: grey, JFIF YCbCr, or green, blue and red.
pub struct DecodedTile {
    pub planes: Vec<Plane>,
    pub subsampling: Size,
}

/// The properties that all tiles of a grid must share.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PlaneLayout {
    plane_count: usize,
    pub subsampling: Size,
}

impl DecodedTile {
    pub fn layout(&self) -> PlaneLayout {
        PlaneLayout { plane_count: self.planes.len(), subsampling: self.subsampling }
    }

    pub fn into_raster(self) -> Raster {
        match <[Plane; 3]>::try_from(self.planes) {
            Ok(planes) => Raster::YCbCr { planes, subsampling: self.subsampling },
            Err(mut planes) => Raster::Packed(planes.swap_remove(0)),
        }
    }
}

impl fmt::Display for PlaneLayout {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} planes with subsampling {}", self.plane_count, self.subsampling)
    }
}

impl<T: Copy + Into<i32>> FrameView<'_, T> {
    /// Converts the top-left `size` pixels, whose colour description is `cicp`.
    pub fn convert_to_jfif(&self, size: Size, cicp: Cicp) -> Result<DecodedTile> {
        ensure!(
            size.fits_at(0, 0, self.size),
            "coded image is smaller than it declares: size is {}, expected at least {size}",
            self.size
        );
        let compute_scale = |bit_depth: u8, limited_range: u32| {
            let range =
                if cicp.is_full_range { (1u32 << bit_depth) - 1 } else { limited_range << (bit_depth - 8) };
            255.0 / f64::from(range)
        };
        let luma_scale = to_fixed_point(compute_scale(self.luma_bit_depth, 219));
        let black_level = if cicp.is_full_range { 0 } else { 16 << (self.luma_bit_depth - 8) };
        let rescale_plane =
            |plane_index| self.map_plane(plane_index, size, |sample| (sample - black_level) * luma_scale);
        if self.planes.len() == 1 || (cicp.is_rgb() && self.subsampling == Size::PIXEL) {
            let planes = (0..self.planes.len()).map(rescale_plane).collect::<Result<_>>()?;
            return Ok(DecodedTile { planes, subsampling: Size::PIXEL });
        }

        let chroma_midpoint = 1 << (self.chroma_bit_depth - 1);
        let chroma_scale = compute_scale(self.chroma_bit_depth, 224);
        let [luma_factors, cb_factors, cr_factors] = compute_jfif_matrix(cicp)?
            .map(|factors| factors.map(|factor| to_fixed_point(factor * chroma_scale)));
        let weight_chroma = |[cb_factor, cr_factor]: [i32; 2], cb: T, cr: T| {
            (cb.into() - chroma_midpoint) * cb_factor + (cr.into() - chroma_midpoint) * cr_factor
        };
        let convert_chroma = |factors| {
            build_plane(size.div_ceil(self.subsampling), |y, row| {
                let pairs = self.get_row(1, y).iter().zip(self.get_row(2, y));
                vectorized!(_ => for (output, (&cb, &cr)) in row.iter_mut().zip(pairs) {
                    *output = round_to_u8(weight_chroma(factors, cb, cr) + (128 << FRACTION_BITS));
                });
            })
        };
        let luma = if luma_factors == [0, 0] {
            rescale_plane(0)?
        } else {
            let chroma_shift = self.subsampling.width / 2;
            build_plane(size, |y, row| {
                let [cb, cr] =
                    [1, 2].map(|plane_index| self.get_row(plane_index, y / self.subsampling.height as usize));
                for (x, (output, &luma)) in row.iter_mut().zip(self.get_row(0, y)).enumerate() {
                    let chroma_term =
                        weight_chroma(luma_factors, cb[x >> chroma_shift], cr[x >> chroma_shift]);
                    *output = round_to_u8((luma.into() - black_level) * luma_scale + chroma_term);
                }
            })?
        };
        let planes = vec![luma, convert_chroma(cb_factors)?, convert_chroma(cr_factors)?];
        Ok(DecodedTile { planes, subsampling: self.subsampling })
    }

    /// Returns the samples from the start of row `y` to the end of the plane.
    fn get_row(&self, plane_index: usize, y: usize) -> &[T] {
        let PlaneView { samples, stride } = self.planes[plane_index];
        &samples[y * stride..]
    }

    /// `map_sample` returns a fixed-point value.
    fn map_plane(&self, plane_index: usize, size: Size, map_sample: impl Fn(i32) -> i32) -> Result<Plane> {
        build_plane(size, |y, row| {
            vectorized!(_ => for (output, &sample) in row.iter_mut().zip(self.get_row(plane_index, y)) {
                *output = round_to_u8(map_sample(sample.into()));
            });
        })
    }
}

fn build_plane(size: Size, fill_row: impl Fn(usize, &mut [u8])) -> Result<Plane> {
    let mut plane = Plane::new(size, Channels::Grey)?;
    plane.data.chunks_mut(size.width as usize).enumerate().for_each(|(y, row)| fill_row(y, row));
    Ok(plane)
}

fn to_fixed_point(factor: f64) -> i32 {
    (factor * f64::from(1 << FRACTION_BITS)).round() as i32
}

#[inline(always)]
fn round_to_u8(fixed_point: i32) -> u8 {
    ((fixed_point + (1 << (FRACTION_BITS - 1))) >> FRACTION_BITS).clamp(0, 255) as u8
}

/// Returns the contributions of the source's Cb and Cr to JFIF's Y, Cb and Cr. Every matrix maps grey to
/// zero chroma, so luma contributes nothing to chroma, and the chroma planes can stay subsampled.
fn compute_jfif_matrix(Cicp { matrix, primaries, .. }: Cicp) -> Result<[[f64; 2]; 3]> {
    // Returns the RGB contributions of Cb and Cr, given the luma weights of red and blue.
    let from_luma_weights = |kr: f64, kb: f64| {
        let kg = 1.0 - kr - kb;
        let [cr_to_red, cb_to_blue] = [2.0 - 2.0 * kr, 2.0 - 2.0 * kb];
        [[0.0, -kb * cb_to_blue / kg, cb_to_blue], [cr_to_red, -kr * cr_to_red / kg, 0.0]]
    };
    let chroma_to_rgb = match matrix {
        // Matrix 12 is derived from the primaries.
        12 if primaries == 12 => from_luma_weights(0.229, 0.0793),
        12 if primaries == 9 => from_luma_weights(0.2627, 0.0593),
        1 | 12 => from_luma_weights(0.2126, 0.0722),
        // RGB is never subsampled, so 0 here means that the encoder did not set the field.
        0 | 2..=6 => from_luma_weights(0.299, 0.114),
        7 => from_luma_weights(0.212, 0.087),
        // YCgCo.
        8 => [[-1.0, 1.0, -1.0], [1.0, 0.0, -1.0]],
        9 | 10 => from_luma_weights(0.2627, 0.0593),
        _ => bail!("matrix_coefficients {matrix} is not supported"),
    };
    let [cb_column, cr_column] = chroma_to_rgb.map(|[red, green, blue]| {
        let luma = 0.299 * red + 0.587 * green + 0.114 * blue;
        [luma, (blue - luma) / 1.772, (red - luma) / 1.402]
    });
    Ok([0, 1, 2].map(|component| [cb_column[component], cr_column[component]]))
}
