//! Detects a JPEG's colour model, and combines its decoded components into a raster.

use std::io;

use super::frame::Frame;
use super::metadata::{ADOBE_TRANSFORM_OFFSET, parse_adobe_header, parse_jfif_header};
use super::segments::read_header_segments;
use crate::format::{Channels, Plane, Raster, Size, ycbcr};

#[derive(Clone, Copy)]
pub enum ColourModel {
    Grey,
    YCbCr,
    Rgb,
    Cmyk,
    Ycck,
}

/// The standard does not define the colour model, so this applies libjpeg's heuristics in its order.
pub fn detect_colour_model(data: &[u8], frame: &Frame) -> ColourModel {
    let adobe_header = read_header_segments(data).find_map(|segment| parse_adobe_header(&segment));
    let has_transform = adobe_header.map(|header| header[ADOBE_TRANSFORM_OFFSET] != 0);
    let has_rgb_ids = frame.component_ids().eq(*b"RGB");
    match frame.components.len() {
        1 => ColourModel::Grey,
        4 if has_transform == Some(true) => ColourModel::Ycck,
        4 => ColourModel::Cmyk,
        _ if read_header_segments(data).any(|segment| parse_jfif_header(&segment).is_some()) => {
            ColourModel::YCbCr
        }
        _ if has_transform.unwrap_or(!has_rgb_ids) => ColourModel::YCbCr,
        _ => ColourModel::Rgb,
    }
}

impl ColourModel {
    /// `planes` holds each component of a band of `band_size` pixels, at the component's own resolution.
    pub fn combine_planes(
        self,
        mut planes: Vec<Plane>,
        frame: &Frame,
        band_size: Size,
    ) -> io::Result<Raster> {
        let mut ratios = frame.subsampling_ratios();
        let is_planar = matches!((self, &ratios[..]), (Self::YCbCr, [Size::PIXEL, blue, red]) if blue == red);
        if !is_planar {
            for (plane, ratio) in
                planes.iter_mut().zip(&mut ratios).filter(|(_, ratio)| **ratio != Size::PIXEL)
            {
                *plane = upsample_plane(plane, *ratio, band_size)?;
                *ratio = Size::PIXEL;
            }
        }
        Ok(Raster::Packed(match self {
            Self::YCbCr => {
                let planes = planes.try_into().map_err(|_| io::ErrorKind::InvalidData)?;
                return Ok(Raster::YCbCr { planes, subsampling: ratios[1] });
            }
            Self::Grey => planes.swap_remove(0),
            Self::Rgb => interleave_planes(&planes, Channels::Rgb, |rgb: [u8; 3]| rgb)?,
            // Photoshop stores CMYK inverted, and every other encoder follows it.
            Self::Cmyk => {
                interleave_planes(&planes, Channels::Cmyk, |cmyk: [u8; 4]| cmyk.map(|sample| !sample))?
            }
            Self::Ycck => interleave_planes(&planes, Channels::Cmyk, |[luma, blue, red, black]| {
                let [cyan, magenta, yellow] = ycbcr::pixel_to_rgb(luma, blue, red);
                [cyan, magenta, yellow, !black]
            })?,
        }))
    }
}

/// Nearest-neighbour upsampling by the integer factors in `ratio`.
fn upsample_plane(source: &Plane, ratio: Size, output_size: Size) -> io::Result<Plane> {
    let mut output = Plane::new(output_size, Channels::Grey)?;
    let output_width = output.row_len();
    for (y, row) in output.data.chunks_exact_mut(output_width).enumerate() {
        let samples = &source.data[y / ratio.height as usize * source.row_len()..];
        row.chunks_mut(ratio.width as usize).zip(samples).for_each(|(chunk, &sample)| chunk.fill(sample));
    }
    Ok(output)
}

fn interleave_planes<const N: usize>(
    planes: &[Plane],
    channels: Channels,
    convert_pixel: impl Fn([u8; N]) -> [u8; N],
) -> io::Result<Plane> {
    let mut output = Plane::new(planes[0].size, channels)?;
    let samples: [&[u8]; N] = std::array::from_fn(|index| &planes[index].data[..]);
    for (index, pixel) in output.data.as_chunks_mut().0.iter_mut().enumerate() {
        *pixel = convert_pixel(samples.map(|plane| plane[index]));
    }
    Ok(output)
}
