//! Makes pixels square by enlarging the axis with the lower resolution, as for a fax at 204x98 dpi.

use std::io;
use std::ops::RangeInclusive;

use super::tags;
use crate::format::converted::convert_to_rgb;
use crate::format::ifd::Ifd;
use crate::format::{MemoryEstimate, Plane, Raster, Region, Size};

/// A lower ratio, such as a fine fax's 204x196, is not worth resampling. A higher one is an encoder's error.
const CORRECTED_RATIOS: RangeInclusive<f64> = 1.1..=4.5;
/// The weight of a whole pixel.
const FULL_WEIGHT: u32 = 256;

#[derive(Clone, Copy)]
pub struct AspectCorrection {
    stored_size: Size,
    pub output_size: Size,
    /// A bilevel image stays bilevel, which compresses far better.
    is_bilevel: bool,
}

/// Enlarges the bands of one pass.
pub struct Enlarger {
    correction: AspectCorrection,
    stored_row_count: u32,
    output_row_count: u32,
    /// The last row of the previous band.
    previous_row: Vec<u8>,
}

/// An output pixel covers stored pixel `index`, and the one before it by `previous_weight`.
#[derive(Clone, Copy)]
struct Coverage {
    index: usize,
    previous_weight: u32,
}

impl AspectCorrection {
    /// Returns `None` if the pixels are square, or if the resolution is missing or invalid.
    pub fn read(ifd: Ifd, stored_size: Size) -> Option<Self> {
        let [x_resolution] = ifd.get_numbers(tags::X_RESOLUTION)?;
        let [y_resolution] = ifd.get_numbers(tags::Y_RESOLUTION)?;
        let enlarge_side = |side: u32, ratio: f64| {
            if CORRECTED_RATIOS.contains(&ratio) { (f64::from(side) * ratio).round() as u32 } else { side }
        };
        let output_size = Size::new(
            enlarge_side(stored_size.width, y_resolution / x_resolution),
            enlarge_side(stored_size.height, x_resolution / y_resolution),
        );
        let is_bilevel = ifd.get_u32(tags::BITS_PER_SAMPLE).unwrap_or(1) == 1;
        (output_size != stored_size).then_some(Self { stored_size, output_size, is_bilevel })
    }

    /// Returns the stored pixels that `region` of the output depends on.
    pub fn to_stored_region(self, region: Region) -> Region {
        let Self { stored_size, output_size, .. } = self;
        let map_axis = |start: u32, end: u32, stored_len: u32, output_len: u32| {
            let start = start * stored_len / output_len;
            (start, (end * stored_len).div_ceil(output_len) - start)
        };
        let (left, width) = map_axis(region.left, region.right(), stored_size.width, output_size.width);
        let (top, height) = map_axis(region.top, region.bottom(), stored_size.height, output_size.height);
        Region { left, top, width, height }
    }

    /// Adds an enlarged band, the RGB form of a stored band, and a coverage for each column.
    pub fn extend_estimate(self, estimate: MemoryEstimate) -> MemoryEstimate {
        let Self { stored_size, output_size, .. } = self;
        let band_height = (estimate.band_height * output_size.height).div_ceil(stored_size.height);
        let band_bytes = u64::from(output_size.width) * (7 * u64::from(band_height) + 32);
        MemoryEstimate::from_decode_bytes(estimate.decode_bytes + band_bytes, output_size, band_height)
    }

    pub fn create_enlarger(self) -> Enlarger {
        Enlarger { correction: self, stored_row_count: 0, output_row_count: 0, previous_row: Vec::new() }
    }

    fn compute_coverage(self, output_index: u32, stored_len: u32, output_len: u32) -> Coverage {
        let start = output_index * stored_len;
        let index = (start + stored_len - 1) / output_len;
        let weight = (index * output_len).saturating_sub(start) * FULL_WEIGHT / stored_len;
        let rounded_weight = if 2 * weight > FULL_WEIGHT { FULL_WEIGHT } else { 0 };
        Coverage {
            index: index as usize,
            previous_weight: if self.is_bilevel { rounded_weight } else { weight },
        }
    }
}

impl Coverage {
    fn blend_samples(self, previous: &[u8], current: &[u8], output: &mut [u8]) {
        let (previous_weight, weight) =
            (self.previous_weight as u16, (FULL_WEIGHT - self.previous_weight) as u16);
        for ((output, &previous), &current) in output.iter_mut().zip(previous).zip(current) {
            *output =
                ((u16::from(previous) * previous_weight + u16::from(current) * weight + 128) >> 8) as u8;
        }
    }
}

impl Enlarger {
    /// Returns the output rows that end inside `band`.
    pub fn enlarge_band(&mut self, band: Raster) -> io::Result<Raster> {
        let band = match band {
            Raster::Packed(plane) => plane,
            Raster::YCbCr { planes, subsampling } => convert_to_rgb(&planes, subsampling)?,
        };
        let is_wider = self.correction.output_size.width > band.size.width;
        Ok(Raster::Packed(if is_wider { self.enlarge_width(&band) } else { self.enlarge_height(&band) }?))
    }

    fn enlarge_width(&self, band: &Plane) -> io::Result<Plane> {
        let width = self.correction.output_size.width;
        let coverages: Vec<_> =
            (0..width).map(|x| self.correction.compute_coverage(x, band.size.width, width)).collect();
        let mut output = Plane::new(Size { width, ..band.size }, band.channels)?;
        let pixel_len = band.channels.count();
        for (output_row, row) in
            output.data.chunks_mut(width as usize * pixel_len).zip(band.data.chunks(band.row_len()))
        {
            for (pixel, coverage) in output_row.chunks_mut(pixel_len).zip(&coverages) {
                let previous = &row[coverage.index.saturating_sub(1) * pixel_len..];
                coverage.blend_samples(previous, &row[coverage.index * pixel_len..], pixel);
            }
        }
        Ok(output)
    }

    fn enlarge_height(&mut self, band: &Plane) -> io::Result<Plane> {
        let AspectCorrection { stored_size, output_size, .. } = self.correction;
        let band_top = self.stored_row_count as usize;
        self.stored_row_count += band.size.height;
        let output_rows =
            self.output_row_count..self.stored_row_count * output_size.height / stored_size.height;
        self.output_row_count = output_rows.end;
        let mut output = Plane::new(Size { height: output_rows.len() as u32, ..band.size }, band.channels)?;
        let row_len = band.row_len();
        self.previous_row.resize(row_len, 0);
        for (output_row, y) in output.data.chunks_mut(row_len).zip(output_rows) {
            let coverage = self.correction.compute_coverage(y, stored_size.height, output_size.height);
            let (above, current) = band.data.split_at((coverage.index - band_top) * row_len);
            coverage.blend_samples(
                above.rchunks(row_len).next().unwrap_or(&self.previous_row),
                current,
                output_row,
            );
        }
        self.previous_row.copy_from_slice(&band.data[band.data.len() - row_len..]);
        Ok(output)
    }
}
