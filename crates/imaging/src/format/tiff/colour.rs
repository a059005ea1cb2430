//! Converts a page's 8-bit samples to grey, RGB or CMYK pixels.

use std::io;
use std::sync::LazyLock;

use super::page::{AlphaMode, Compression, Page, Photometric};
use super::tags;
use crate::format::alpha::unpremultiply_alpha;
use crate::format::ifd::Ifd;
use crate::format::{Channels, Plane, Result, Size, bail, ycbcr};

/// The luma weights of red, green and blue in JFIF.
const JFIF_COEFFICIENTS: [f64; 3] = [0.299, 0.587, 0.114];
/// The codes of black and white for Y, and of zero and the maximum for Cb and Cr.
const JFIF_REFERENCES: [f64; 6] = [0.0, 255.0, 128.0, 255.0, 128.0, 255.0];

/// From XYZ relative to the D50 white to linear sRGB, with Bradford adaptation. Each row sums to 1.
const RELATIVE_XYZ_TO_SRGB: [[f32; 3]; 3] =
    [[3.021_73, -1.616_87, -0.404_86], [-0.943_75, 1.916_14, 0.027_61], [0.069_37, -0.228_99, 1.159_62]];
const LINEAR_LEVEL_COUNT: usize = 1 << 13;
static LINEAR_TO_SRGB: LazyLock<[u8; LINEAR_LEVEL_COUNT]> = LazyLock::new(|| {
    std::array::from_fn(|level| {
        let linear = level as f64 / (LINEAR_LEVEL_COUNT - 1) as f64;
        (255.0 * moxcms::TransferCharacteristics::Srgb.gamma(linear) + 0.5) as u8
    })
});

pub struct PixelConverter<'a> {
    page: &'a Page<'a>,
    palette: Vec<[u8; 3]>,
    ycbcr_converter: Option<YCbCrConverter>,
}

impl<'a> PixelConverter<'a> {
    pub fn new(page: &'a Page) -> Result<Self> {
        let palette = if page.photometric == Photometric::Palette { read_palette(page)? } else { Vec::new() };
        Ok(Self { page, palette, ycbcr_converter: YCbCrConverter::read(page.ifd) })
    }

    /// `samples` has every decoded sample of `size` pixels, interleaved.
    pub fn convert_samples(&self, mut samples: Vec<u8>, size: Size) -> io::Result<Plane> {
        let page = self.page;
        let stride = page.samples_per_pixel();
        match (page.photometric, &self.ycbcr_converter) {
            (Photometric::WhiteIsZero, _) if stride == 1 => {
                samples.iter_mut().for_each(|grey| *grey = !*grey)
            }
            (Photometric::WhiteIsZero, _) => {
                samples.iter_mut().step_by(stride).for_each(|grey| *grey = !*grey)
            }
            // `Channels::Cmyk` has no alpha, so the pixels are composited over white by scaling their ink.
            (Photometric::Cmyk, _) if page.alpha_mode == AlphaMode::Straight => {
                for pixel in samples.chunks_exact_mut(stride) {
                    let alpha = u16::from(pixel[4]);
                    pixel[..4].iter_mut().for_each(|ink| *ink = (u16::from(*ink) * alpha / 255) as u8);
                }
            }
            // The JPEG decoder has converted interleaved samples.
            (Photometric::YCbCr { .. }, _)
                if page.compression == Compression::Jpeg && page.plane_count == 1 => {}
            (Photometric::YCbCr { .. }, Some(converter)) => {
                map_colours(&mut samples, stride, |colour| converter.convert_pixel(colour));
            }
            (Photometric::YCbCr { .. }, None) => {
                map_colours(&mut samples, stride, |[luma, cb, cr]| ycbcr::pixel_to_rgb(luma, cb, cr));
            }
            (Photometric::Lab { .. }, _) => {
                let table = &*LINEAR_TO_SRGB;
                map_colours(&mut samples, stride, |colour| convert_lab(colour, table));
            }
            _ => {}
        }
        let channels = page.channels();
        let mut plane = if self.palette.is_empty() && stride == channels.count() {
            Plane { size, channels, data: samples }
        } else {
            let mut plane = Plane::new(size, channels)?;
            for (output, input) in
                plane.data.chunks_exact_mut(channels.count()).zip(samples.chunks_exact(stride))
            {
                if let Some(colour) = self.palette.get(usize::from(input[0])) {
                    output[..3].copy_from_slice(colour);
                    if let [_, _, _, alpha] = output {
                        *alpha = input[1];
                    }
                } else {
                    output.copy_from_slice(&input[..output.len()]);
                }
            }
            plane
        };
        if page.alpha_mode == AlphaMode::Premultiplied {
            unpremultiply_alpha(&mut plane);
        }
        Ok(plane)
    }
}

/// Replaces the first three samples of each pixel.
fn map_colours(samples: &mut [u8], stride: usize, convert: impl Fn([u8; 3]) -> [u8; 3]) {
    for colour in samples.chunks_exact_mut(stride).filter_map(<[u8]>::first_chunk_mut) {
        *colour = convert(*colour);
    }
}

/// `ColorMap` lists all red values, then all green values, then all blue values.
fn read_palette(page: &Page) -> Result<Vec<[u8; 3]>> {
    let colour_count = 1 << page.bits_per_sample;
    let colour_map = page.ifd.read_values(tags::COLOUR_MAP)?;
    let Some(colour_map) = colour_map.filter(|values| values.iter().len() == 3 * colour_count) else {
        let value_count = colour_map.map_or(0, |values| values.iter().len());
        bail!("ColorMap has {value_count} values, expected {}", 3 * colour_count);
    };
    // Some old encoders store 8-bit values in the 16-bit fields.
    let shift = if colour_map.iter().all(|value| value < 256) { 0 } else { 8 };
    let get_sample =
        |channel: usize, index| (colour_map.get(channel * colour_count + index).unwrap_or(0) >> shift) as u8;
    Ok((0..colour_count).map(|index| [0, 1, 2].map(|channel| get_sample(channel, index))).collect())
}

/// The input is L* scaled to 255, and a* and b* with 128 added.
#[inline]
fn convert_lab([lightness, a, b]: [u8; 3], linear_to_srgb: &[u8; LINEAR_LEVEL_COUNT]) -> [u8; 3] {
    const THRESHOLD: f32 = 6.0 / 29.0;
    let luminance_root = f32::from(lightness) * (100.0 / 255.0 / 116.0) + 16.0 / 116.0;
    let roots = [
        luminance_root + (f32::from(a) - 128.0) * (1.0 / 500.0),
        luminance_root,
        luminance_root - (f32::from(b) - 128.0) * (1.0 / 200.0),
    ];
    let [x, y, z] = roots.map(|root| {
        if root > THRESHOLD { root * root * root } else { 3.0 * THRESHOLD * THRESHOLD * (root - 4.0 / 29.0) }
    });
    RELATIVE_XYZ_TO_SRGB.map(|row| {
        let level = (row[0] * x + row[1] * y + row[2] * z) * (LINEAR_LEVEL_COUNT - 1) as f32 + 0.5;
        linear_to_srgb[usize::from(level as u16).min(LINEAR_LEVEL_COUNT - 1)]
    })
}

/// Converts YCbCr with the `YCbCrCoefficients` and `ReferenceBlackWhite` of an IFD.
pub struct YCbCrConverter {
    /// The codes of Y, Cb and Cr that mean zero.
    origins: [f32; 3],
    /// The contribution of one code of Y, Cb and Cr to red, green and blue.
    matrix: [[f32; 3]; 3],
}

impl YCbCrConverter {
    /// Returns `None` if the tags are absent, invalid, or equal to the values of JFIF.
    pub fn read(ifd: Ifd) -> Option<Self> {
        let coefficients = ifd.get_numbers(tags::YCBCR_COEFFICIENTS).filter(|weights: &[f64; 3]| {
            weights[1] > 0.0 && (weights.iter().sum::<f64>() - 1.0).abs() < 0.01
        });
        // Some encoders write the default for RGB, in which the chroma codes have no offset.
        let references = ifd.get_numbers(tags::REFERENCE_BLACK_WHITE).filter(|codes: &[f64; 6]| {
            codes[2] > 0.0
                && codes[4] > 0.0
                && codes.chunks(2).all(|pair| pair[0] < pair[1] && pair[1] <= 256.0)
        });
        let coefficients = coefficients.unwrap_or(JFIF_COEFFICIENTS);
        let references = references.unwrap_or(JFIF_REFERENCES);
        let is_near = |(actual, expected): (&f64, f64)| (actual - expected).abs() < 0.002;
        if coefficients
            .iter()
            .zip(JFIF_COEFFICIENTS)
            .chain(references.iter().zip(JFIF_REFERENCES))
            .all(is_near)
        {
            return None;
        }
        let [red, green, blue] = coefficients;
        let [luma_gain, cb_gain, cr_gain] = [(0, 255.0), (2, 127.0), (4, 127.0)]
            .map(|(index, extent)| extent / (references[index + 1] - references[index]));
        let (cb_to_blue, cr_to_red) = (cb_gain * (2.0 - 2.0 * blue), cr_gain * (2.0 - 2.0 * red));
        let matrix = [
            [luma_gain, 0.0, cr_to_red],
            [luma_gain, -cb_to_blue * blue / green, -cr_to_red * red / green],
            [luma_gain, cb_to_blue, 0.0],
        ];
        Some(Self {
            origins: [0, 2, 4].map(|index| references[index] as f32),
            matrix: matrix.map(|row| row.map(|weight| weight as f32)),
        })
    }

    fn convert_pixel(&self, codes: [u8; 3]) -> [u8; 3] {
        let [luma, cb, cr] = [0, 1, 2].map(|index| f32::from(codes[index]) - self.origins[index]);
        self.matrix.map(|row| (row[0] * luma + row[1] * cb + row[2] * cr + 0.5) as u8)
    }

    /// Converts planes to RGB, with nearest-neighbour chroma upsampling.
    pub fn convert_planes(&self, planes: &[Plane; 3], subsampling: Size) -> io::Result<Plane> {
        let mut rgb = Plane::new(planes[0].size, Channels::Rgb)?;
        for (index, plane) in planes.iter().enumerate() {
            let subsampling = if index == 0 { Size::PIXEL } else { subsampling };
            interleave_plane(&plane.data, subsampling, &mut rgb.data[index..], rgb.size.width, 3);
        }
        map_colours(&mut rgb.data, 3, |colour| self.convert_pixel(colour));
        Ok(rgb)
    }
}

/// Writes the samples of `plane` to every `stride`th byte of `output`, which has rows of `width` pixels. Each is
/// repeated over `subsampling` pixels.
pub fn interleave_plane(plane: &[u8], subsampling: Size, output: &mut [u8], width: u32, stride: usize) {
    let plane_width = width.div_ceil(subsampling.width) as usize;
    for (y, output_row) in output.chunks_mut(width as usize * stride).enumerate() {
        let row = &plane[y / subsampling.height as usize * plane_width..][..plane_width];
        for phase in 0..subsampling.width as usize {
            let outputs =
                output_row.iter_mut().skip(phase * stride).step_by(subsampling.width as usize * stride);
            outputs.zip(row).for_each(|(output, &sample)| *output = sample);
        }
    }
}
