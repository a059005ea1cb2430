//! Turns decoded planes into output bands: the crop, the identity matrix and alpha.

use std::io;

use super::transform::Transform;
use crate::format::alpha::unpremultiply_alpha;
use crate::format::converted::convert_to_rgb;
use crate::format::{Channels, Plane, Raster, Size};

#[derive(Clone, Copy)]
pub struct BandConverter {
    /// The size before cropping.
    pub canvas_size: Size,
    pub transform: Transform,
    /// Whether the planes are green, blue and red.
    pub is_rgb: bool,
    pub is_premultiplied: bool,
}

impl BandConverter {
    /// Crops `band`, which starts at canvas row `band_top`, and merges `alpha` into it. Returns `None`
    /// if the band is outside the crop.
    pub fn convert_band(
        &self,
        band: Raster,
        band_top: u32,
        alpha: Option<&Plane>,
    ) -> io::Result<Option<Raster>> {
        let Transform { left, top: crop_top, size: crop_size, .. } = self.transform;
        let visible_rows =
            crop_top.max(band_top)..(crop_top + crop_size.height).min(band_top + band.size().height);
        if visible_rows.is_empty() {
            return Ok(None);
        }
        let top = visible_rows.start - band_top;
        let size = Size::new(crop_size.width, visible_rows.len() as u32);
        let colour = match band {
            Raster::Packed(grey) => grey,
            Raster::YCbCr { planes, subsampling: Size::PIXEL } if self.is_rgb => {
                interleave_gbr_planes(&planes)?
            }
            Raster::YCbCr { planes: [luma, cb, cr], subsampling }
                if alpha.is_none()
                    && !self.is_rgb
                    && left.is_multiple_of(subsampling.width)
                    && crop_top.is_multiple_of(subsampling.height) =>
            {
                let [cb, cr] = [cb, cr].map(|plane| {
                    plane.crop(left / subsampling.width, top / subsampling.height, size.div_ceil(subsampling))
                });
                return Ok(Some(Raster::YCbCr { planes: [luma.crop(left, top, size), cb, cr], subsampling }));
            }
            Raster::YCbCr { planes, subsampling } => convert_to_rgb(&planes, subsampling)?,
        };
        let colour = colour.crop(left, top, size);
        Ok(Some(Raster::Packed(match alpha {
            Some(alpha) => self.merge_alpha(&colour, visible_rows.start, alpha)?,
            None => colour,
        })))
    }

    /// `colour` starts at canvas row `top`. `alpha` is scaled to the canvas by nearest-neighbour sampling.
    fn merge_alpha(&self, colour: &Plane, top: u32, alpha: &Plane) -> io::Result<Plane> {
        let canvas_size = self.canvas_size;
        let channel_count = colour.channels.count();
        let mut merged =
            Plane::new(colour.size, if channel_count == 1 { Channels::GreyAlpha } else { Channels::Rgba })?;
        let scale_position =
            |position: u32, alpha_len: u32, canvas_len: u32| (position * alpha_len / canvas_len) as usize;
        let alpha_columns: Vec<_> = (self.transform.left..canvas_size.width)
            .map(|x| scale_position(x, alpha.size.width, canvas_size.width))
            .collect();
        let row_len = merged.row_len();
        let rows = merged.data.chunks_mut(row_len).zip(colour.data.chunks(colour.row_len()));
        for ((output_row, colour_row), y) in rows.zip(top..) {
            let alpha_row =
                &alpha.data[scale_position(y, alpha.size.height, canvas_size.height) * alpha.row_len()..];
            let pixels =
                output_row.chunks_exact_mut(channel_count + 1).zip(colour_row.chunks_exact(channel_count));
            for ((output, input), &x) in pixels.zip(&alpha_columns) {
                match *input {
                    [red, green, blue] => output.copy_from_slice(&[red, green, blue, alpha_row[x]]),
                    _ => output.copy_from_slice(&[input[0], alpha_row[x]]),
                }
            }
        }
        if self.is_premultiplied {
            unpremultiply_alpha(&mut merged);
        }
        Ok(merged)
    }
}

fn interleave_gbr_planes([green, blue, red]: &[Plane; 3]) -> io::Result<Plane> {
    let mut rgb = Plane::new(green.size, Channels::Rgb)?;
    for (index, pixel) in rgb.data.as_chunks_mut().0.iter_mut().enumerate() {
        *pixel = [red.data[index], green.data[index], blue.data[index]];
    }
    Ok(rgb)
}
