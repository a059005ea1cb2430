//! Converts any channel layout and colour space to sRGB, keeping alpha only if a pixel is transparent.

use std::io;
use std::sync::Arc;

use moxcms::{
    ColorProfile, DataColorSpace, Layout, TransferCharacteristics, Transform8BitExecutor, TransformOptions,
};
use rayon::prelude::*;

use super::pixels::{PIXELS_PER_TASK, ROWS_PER_TASK, convert_plane, is_opaque, map_plane, remove_alpha};
use super::profile::resolve_profile;
use crate::format::{Channels, Plane, Profile, Raster, ycbcr};

pub struct ColourConverter {
    /// `None` if the profile is absent, equivalent to sRGB, or invalid. Viewers then assume sRGB too.
    source_profile: Option<ColorProfile>,
    /// An ICC profile applies to one channel layout. The other kinds of profile also apply to grey.
    applies_to_grey: bool,
}

impl ColourConverter {
    pub fn new(declared_profile: Option<&Profile>) -> Self {
        let source_profile = declared_profile
            .and_then(resolve_profile)
            .filter(|profile| profile.color_space != DataColorSpace::Rgb || differs_from_srgb(profile));
        let applies_to_grey = source_profile.is_some() && !matches!(declared_profile, Some(Profile::Icc(_)));
        Self { source_profile, applies_to_grey }
    }

    pub fn is_identity_for_rgb(&self) -> bool {
        self.source_profile.as_ref().is_none_or(|profile| profile.color_space != DataColorSpace::Rgb)
    }

    /// YCbCr must be 4:2:0, and remains YCbCr. Every other layout becomes RGB or RGBA.
    pub fn convert_to_srgb(&self, raster: Raster) -> io::Result<Raster> {
        match raster {
            Raster::YCbCr { mut planes, subsampling } => {
                if let Some(transform) = self.create_transform(Channels::Rgb) {
                    transform_ycbcr(&mut planes, &*transform)?;
                }
                Ok(Raster::YCbCr { planes, subsampling })
            }
            Raster::Packed(plane) => self.convert_packed(plane).map(Raster::Packed),
        }
    }

    fn convert_packed(&self, mut plane: Plane) -> io::Result<Plane> {
        // Screenshots often have an alpha channel in which every pixel is opaque.
        if is_opaque(&plane) {
            plane = remove_alpha(plane)?;
        }
        if self.applies_to_grey && matches!(plane.channels, Channels::Grey | Channels::GreyAlpha) {
            plane = convert_without_profile(plane)?;
        }
        let Some(transform) = self.create_transform(plane.channels) else {
            return convert_without_profile(plane);
        };
        let channels = if plane.channels.has_alpha() { Channels::Rgba } else { Channels::Rgb };
        if channels == plane.channels {
            return transform_in_place(&mut plane, &*transform).map(|()| plane);
        }
        let black_point_curve =
            (plane.channels == Channels::Cmyk).then(|| build_black_point_curve(&*transform));
        convert_plane(&plane, channels, |input, output| {
            transform.transform(input, output).map_err(io::Error::other)?;
            if let Some(curve) = &black_point_curve {
                output.iter_mut().for_each(|sample| *sample = curve[usize::from(*sample)]);
            }
            Ok(())
        })
    }

    fn create_transform(&self, channels: Channels) -> Option<Arc<Transform8BitExecutor>> {
        create_srgb_transform(self.source_profile.as_ref()?, channels)
    }
}

fn convert_without_profile(plane: Plane) -> io::Result<Plane> {
    match plane.channels {
        Channels::Rgb | Channels::Rgba => Ok(plane),
        Channels::Cmyk => map_plane(&plane, Channels::Rgb, convert_untagged_cmyk),
        Channels::GreyAlpha => map_plane(&plane, Channels::Rgba, |[grey, alpha]| [grey, grey, grey, alpha]),
        Channels::Grey => map_plane(&plane, Channels::Rgb, |[grey]| [grey; 3]),
    }
}

/// Transforms only the runs that differ from the previous one, which are few in a screenshot. They are packed
/// into a buffer that stays in the cache, where a second plane would have to be paged in.
fn transform_in_place(plane: &mut Plane, transform: &Transform8BitExecutor) -> io::Result<()> {
    /// Whole pixels of either layout.
    const RUN_LEN: usize = 48;
    let chunk_len = PIXELS_PER_TASK * plane.channels.count();
    plane.data.par_chunks_mut(chunk_len).try_for_each_init(
        <[Vec<u8>; 2]>::default,
        |[input, output], samples| {
            let (runs, remainder) = samples.as_chunks_mut::<RUN_LEN>();
            let mut packed_indices = Vec::with_capacity(runs.len());
            input.clear();
            for run in &*runs {
                if input.last_chunk() != Some(run) {
                    input.extend_from_slice(run);
                }
                packed_indices.push(input.len() / RUN_LEN - 1);
            }
            input.extend_from_slice(remainder);
            output.resize(input.len(), 0);
            transform.transform(input, output).map_err(io::Error::other)?;
            let (transformed_runs, transformed_remainder) = output.as_chunks();
            runs.iter_mut().zip(packed_indices).for_each(|(run, index)| *run = transformed_runs[index]);
            remainder.copy_from_slice(transformed_remainder);
            Ok(())
        },
    )
}

/// Transforms 4:2:0 planes in place, through a buffer of a few RGB rows.
fn transform_ycbcr([luma, blue, red]: &mut [Plane; 3], transform: &Transform8BitExecutor) -> io::Result<()> {
    let luma_width = luma.row_len();
    let chroma_width = blue.row_len();
    let [blue, red] = [blue, red].map(|plane| plane.data.par_chunks_mut(ROWS_PER_TASK / 2 * chroma_width));
    let chunks = luma.data.par_chunks_mut(ROWS_PER_TASK * luma_width).zip(blue).zip(red);
    chunks.try_for_each_init(Vec::new, |buffer, ((luma, blue), red)| {
        buffer.resize(6 * luma.len(), 0);
        let (source_rgb, srgb) = buffer.split_at_mut(3 * luma.len());
        let rows = [
            ycbcr::Rows { samples: luma, width: luma_width },
            ycbcr::Rows { samples: blue, width: chroma_width },
            ycbcr::Rows { samples: red, width: chroma_width },
        ];
        ycbcr::to_rgb(rows, true, source_rgb);
        transform.transform(source_rgb, srgb).map_err(io::Error::other)?;
        let converted_planes = ycbcr::from_rgb(srgb, luma_width as u32, true)?;
        for (output, plane) in [luma, blue, red].into_iter().zip(converted_planes) {
            output.copy_from_slice(&plane.data);
        }
        Ok(())
    })
}

/// Returns `None` if `profile` is for other channels, or if moxcms rejects it.
fn create_srgb_transform(profile: &ColorProfile, channels: Channels) -> Option<Arc<Transform8BitExecutor>> {
    let (input_layout, output_layout) = match (profile.color_space, channels) {
        (DataColorSpace::Gray, Channels::Grey) => (Layout::Gray, Layout::Rgb),
        (DataColorSpace::Gray, Channels::GreyAlpha) => (Layout::GrayAlpha, Layout::Rgba),
        (DataColorSpace::Rgb, Channels::Rgb) => (Layout::Rgb, Layout::Rgb),
        (DataColorSpace::Rgb, Channels::Rgba) => (Layout::Rgba, Layout::Rgba),
        (DataColorSpace::Cmyk, Channels::Cmyk) => (Layout::Rgba, Layout::Rgb),
        _ => return None,
    };
    let srgb = ColorProfile::new_srgb();
    profile.create_transform_8bit(input_layout, &srgb, output_layout, TransformOptions::default()).ok()
}

/// Black point compensation, which moxcms lacks: a curve that maps full ink coverage to black.
/// Without it, CMYK images have less contrast than viewers show.
fn build_black_point_curve(cmyk_transform: &Transform8BitExecutor) -> [u8; 256] {
    /// Middle grey. Only an invalid profile has a lighter black point.
    const MAX_BLACK_LUMINANCE: f64 = 0.18;
    let transfer = TransferCharacteristics::Srgb;
    let linearize_sample = |sample: u8| transfer.linearize(f64::from(sample) / 255.0);
    let mut darkest_rgb = [0; 3];
    // On failure the black point stays zero, and the curve is the identity.
    let _ = cmyk_transform.transform(&[255; 4], &mut darkest_rgb);
    let luminance: f64 = darkest_rgb
        .into_iter()
        .zip([0.2126, 0.7152, 0.0722])
        .map(|(sample, weight)| linearize_sample(sample) * weight)
        .sum();
    let black_point = luminance.min(MAX_BLACK_LUMINANCE);
    std::array::from_fn(|sample| {
        let compensated = (linearize_sample(sample as u8) - black_point) / (1.0 - black_point);
        (transfer.gamma(compensated.max(0.0)) * 255.0).round() as u8
    })
}

/// There are dozens of sRGB profiles, so this compares the transform's output on a grid of colours.
fn differs_from_srgb(profile: &ColorProfile) -> bool {
    const GRID_LEVELS: [u8; 7] = [0, 12, 40, 90, 150, 205, 255];
    /// sRGB profiles round their primaries differently, which affects the darkest channel.
    const TOLERANCE: u8 = 2;
    let grid: Vec<u8> = (0..343)
        .flat_map(|index| [index / 49, index / 7 % 7, index % 7].map(|level| GRID_LEVELS[level]))
        .collect();
    let mut converted = vec![0; grid.len()];
    create_srgb_transform(profile, Channels::Rgb)
        .is_some_and(|transform| transform.transform(&grid, &mut converted).is_ok())
        && grid.iter().zip(converted).any(|(input, output)| input.abs_diff(output) > TOLERANCE)
}

/// Converts CMYK that has no profile by multilinear interpolation. Inverting it to RGB would oversaturate.
fn convert_untagged_cmyk(cmyk: [u8; 4]) -> [u8; 3] {
    /// The sRGB value at each corner of the CMYK hypercube (index bits from 0: cyan, magenta, yellow,
    /// black), fitted to approximate a press profile for coated paper.
    #[rustfmt::skip]
    const CORNER_COLOURS: [[i16; 3]; 16] = [
        [255, 255, 255], [-74, 148, 222], [234, 26, 124], [56, 34, 121],
        [265, 231, 9], [-28, 140, 67], [230, 31, 46], [48, 34, 45],
        [28, 22, 28], [6, 26, 36], [34, 8, 31], [-7, -6, 25],
        [30, 31, 24], [0, 21, 18], [31, 0, 10], [3, -1, 18],
    ];
    std::array::from_fn(|channel| {
        let mut values = CORNER_COLOURS.map(|colour| f32::from(colour[channel]));
        for (axis, &coverage) in cmyk.iter().enumerate().rev() {
            for corner in 0..1 << axis {
                values[corner] +=
                    (values[corner + (1 << axis)] - values[corner]) * (f32::from(coverage) / 255.0);
            }
        }
        (values[0] + 0.5) as u8
    })
}
