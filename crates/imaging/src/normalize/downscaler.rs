//! Crops and downscales a frame band by band, and then applies its orientation.

use std::io;

use rayon::prelude::*;

use super::geometry::Region;
use super::lanczos::Span;
use super::orientation::apply_orientation;
use super::resampler::Resampler;
use crate::format::{Orientation, Plane, Raster, Scale, Size};

pub struct Downscaler {
    /// In source coordinates, before orientation.
    region: Region,
    /// Before orientation.
    output_size: Size,
    /// The scale at which the bands were decoded.
    input_scale: Scale,
    orientation: Orientation,
    /// The subsampling factor of YCbCr output, on both axes.
    chroma_factor: u32,
    /// Empty until the first band determines the number of planes.
    planes: Vec<PlaneScaler>,
}

impl Downscaler {
    /// `upright_size` is the output size. YCbCr output is 4:4:4 if `has_full_chroma`, else 4:2:0.
    pub fn new(
        region: Region,
        input_scale: Scale,
        upright_size: Size,
        orientation: Orientation,
        has_full_chroma: bool,
    ) -> Self {
        Self {
            region,
            output_size: orientation.apply(upright_size),
            input_scale,
            orientation,
            chroma_factor: if has_full_chroma { 1 } else { 2 },
            planes: Vec::new(),
        }
    }

    pub fn push_band(&mut self, band: Raster) -> io::Result<()> {
        if self.planes.is_empty() {
            self.planes.push(self.create_plane_scaler(Size::PIXEL, 1));
            if let Raster::YCbCr { subsampling, .. } = band {
                self.planes
                    .extend([(); 2].map(|()| self.create_plane_scaler(subsampling, self.chroma_factor)));
            }
        }
        let band_planes = match band {
            Raster::Packed(plane) => vec![plane],
            Raster::YCbCr { planes, .. } => planes.into(),
        };
        self.planes.par_iter_mut().zip(band_planes).try_for_each(|(scaler, band)| scaler.push_band(band))
    }

    pub fn into_raster(self) -> io::Result<Raster> {
        let scalers = self.planes.into_iter();
        let mut planes =
            scalers.map(|scaler| apply_orientation(scaler.resampler.into_plane()?, self.orientation));
        let first_plane = planes.next().ok_or(io::ErrorKind::UnexpectedEof)??;
        let (Some(blue), Some(red)) = (planes.next(), planes.next()) else {
            return Ok(Raster::Packed(first_plane));
        };
        let subsampling = Size::new(self.chroma_factor, self.chroma_factor);
        let chroma_size = first_plane.size.div_ceil(subsampling);
        let planes = [first_plane, replicate_edges(blue?, chroma_size)?, replicate_edges(red?, chroma_size)?];
        Ok(Raster::YCbCr { planes, subsampling })
    }

    /// The plane is subsampled by `input_subsampling` in the source, and by `output_factor` in the output.
    fn create_plane_scaler(&self, input_subsampling: Size, output_factor: u32) -> PlaneScaler {
        let Self { region, output_size, input_scale, orientation, .. } = *self;
        let x_axis = AxisSpec {
            source_start: region.left,
            source_len: region.width,
            input_factor: input_subsampling.width,
            output_len: output_size.width,
            is_mirrored: orientation.mirrors_x(),
        };
        let y_axis = AxisSpec {
            source_start: region.top,
            source_len: region.height,
            input_factor: input_subsampling.height,
            output_len: output_size.height,
            is_mirrored: orientation.mirrors_y(),
        };
        let [x, y] = [x_axis, y_axis].map(|axis| axis.map_to_samples(input_scale, output_factor));
        let crop = Region { left: x.crop_start, top: y.crop_start, width: x.crop_len, height: y.crop_len };
        let resampler = Resampler::new(crop.size(), x.span, y.span, Size::new(x.output_len, y.output_len));
        PlaneScaler { crop, input_row_count: 0, resampler }
    }
}

/// One axis of a plane, in full-resolution pixels.
struct AxisSpec {
    source_start: u32,
    source_len: u32,
    /// The plane's subsampling factor in the source.
    input_factor: u32,
    output_len: u32,
    is_mirrored: bool,
}

/// One axis of a plane, in the plane's own samples.
struct AxisMapping {
    crop_start: u32,
    crop_len: u32,
    /// Relative to `crop_start`.
    span: Span,
    output_len: u32,
}

impl AxisSpec {
    /// If `output_factor` does not divide `output_len`, the span omits the pixel that is last after
    /// orientation, so that chroma stays aligned with luma.
    fn map_to_samples(self, input_scale: Scale, output_factor: u32) -> AxisMapping {
        // Positions in samples are fractions with this denominator.
        let denominator = 8 * self.input_factor;
        let start = self.source_start * input_scale.eighths();
        let len = self.source_len * input_scale.eighths();
        let crop_start = start / denominator;
        let output_len = (self.output_len / output_factor).max(1);
        let [offset, full_len] =
            [start % denominator, len].map(|numerator| f64::from(numerator) / f64::from(denominator));
        let span_len =
            full_len * (f64::from(output_factor * output_len) / f64::from(self.output_len)).min(1.0);
        let span =
            Span { start: offset + if self.is_mirrored { full_len - span_len } else { 0.0 }, len: span_len };
        AxisMapping {
            crop_start,
            crop_len: (start + len).div_ceil(denominator) - crop_start,
            span,
            output_len,
        }
    }
}

/// Crops and resamples one plane.
struct PlaneScaler {
    crop: Region,
    input_row_count: u32,
    resampler: Resampler,
}

impl PlaneScaler {
    fn push_band(&mut self, band: Plane) -> io::Result<()> {
        let Region { left, top, width, height } = self.crop;
        let band_top = self.input_row_count;
        self.input_row_count += band.size.height;
        let rows = top.max(band_top)..(top + height).min(self.input_row_count);
        if rows.is_empty() {
            return Ok(());
        }
        self.resampler.push_band(band.crop(left, rows.start - band_top, Size::new(width, rows.len() as u32)))
    }
}

/// Extends a one-channel plane to `size` by replicating its last column and row.
fn replicate_edges(plane: Plane, size: Size) -> io::Result<Plane> {
    if plane.size == size {
        return Ok(plane);
    }
    let mut extended = Plane::new(size, plane.channels)?;
    let source_rows = plane.data.chunks_exact(plane.row_len());
    let source_rows = source_rows.clone().chain(source_rows.last());
    for (output_row, source_row) in extended.data.chunks_exact_mut(size.width as usize).zip(source_rows) {
        output_row[..source_row.len()].copy_from_slice(source_row);
        output_row[source_row.len()..].fill(source_row[source_row.len() - 1]);
    }
    Ok(extended)
}
