//! Resamples one plane incrementally, buffering only the bands that unwritten output rows depend on.

use std::collections::VecDeque;
use std::io;

use rayon::prelude::*;

use super::alpha::{premultiply_alpha, unpremultiply_alpha};
use super::convolution::{STRIP_ROWS, Strip};
use super::lanczos::{FilterWeights, Span};
use crate::format::{Plane, Size};

struct SeparableFilter {
    horizontal: FilterWeights,
    vertical: FilterWeights,
}

struct BufferedBand {
    first_row: usize,
    plane: Plane,
}

pub struct Resampler {
    source_size: Size,
    output_size: Size,
    /// `None` if the output is a copy of the source.
    filter: Option<SeparableFilter>,
    output: Option<Plane>,
    output_row_count: usize,
    bands: VecDeque<BufferedBand>,
    input_row_count: usize,
    is_premultiplied: bool,
}

impl Resampler {
    /// Resamples the area `x_span` by `y_span` of a plane of `source_size` to `output_size`.
    pub fn new(source_size: Size, x_span: Span, y_span: Span, output_size: Size) -> Self {
        let is_copy = output_size == source_size
            && x_span == Span::from_len(source_size.width)
            && y_span == Span::from_len(source_size.height);
        let filter = (!is_copy).then(|| {
            let (horizontal, vertical) = rayon::join(
                || FilterWeights::new(source_size.width, x_span, output_size.width),
                || FilterWeights::new(source_size.height, y_span, output_size.height),
            );
            SeparableFilter { horizontal, vertical }
        });
        Self {
            source_size,
            output_size,
            filter,
            output: None,
            output_row_count: 0,
            bands: VecDeque::new(),
            input_row_count: 0,
            is_premultiplied: false,
        }
    }

    pub fn push_band(&mut self, mut band: Plane) -> io::Result<()> {
        if self.filter.is_none() && band.size == self.output_size {
            self.output = Some(band);
            return Ok(());
        }
        let mut output =
            self.output.take().map_or_else(|| Plane::new(self.output_size, band.channels), Ok)?;
        let first_row = self.input_row_count;
        self.input_row_count += band.size.height as usize;
        if self.filter.is_none() {
            output.data[first_row * band.row_len()..][..band.data.len()].copy_from_slice(&band.data);
        } else {
            // Without premultiplication, the colour of transparent pixels would bleed into edges.
            self.is_premultiplied |= premultiply_alpha(&mut band);
            self.bands.push_back(BufferedBand { first_row, plane: band });
            self.write_ready_strips(&mut output);
        }
        self.output = Some(output);
        Ok(())
    }

    pub fn into_plane(self) -> io::Result<Plane> {
        let mut output = self.output.ok_or(io::ErrorKind::UnexpectedEof)?;
        if self.is_premultiplied {
            unpremultiply_alpha(&mut output);
        }
        Ok(output)
    }

    /// Writes each strip whose source rows are all buffered, and frees the bands that are no longer needed.
    fn write_ready_strips(&mut self, output: &mut Plane) {
        let Some(SeparableFilter { horizontal, vertical }) = &self.filter else { return };
        let height = self.output_size.height as usize;
        let last_source_row = self.source_size.height as usize - 1;
        let get_strip_rows = |top: usize| top..height.min(top + STRIP_ROWS);
        let is_incomplete = |&top: &usize| {
            (vertical.get_source_range(get_strip_rows(top)).end - 1).min(last_source_row)
                >= self.input_row_count
        };
        let start_row = self.output_row_count;
        let end_row = (start_row..height).step_by(STRIP_ROWS).find(is_incomplete).unwrap_or(height);

        let row_len = output.row_len();
        let channel_count = output.channels.count();
        let strips = output.data[start_row * row_len..end_row * row_len].par_chunks_mut(STRIP_ROWS * row_len);
        strips.enumerate().for_each(|(index, strip_output)| {
            let output_rows = get_strip_rows(start_row + index * STRIP_ROWS);
            let source_range = vertical.get_source_range(output_rows.clone());
            let source_rows: Vec<_> =
                source_range.map(|row| self.get_source_row(row.min(last_source_row))).collect();
            Strip { horizontal, vertical, output_rows, source_rows: &source_rows, channel_count }
                .write_rows(strip_output);
        });

        self.output_row_count = end_row;
        let first_needed_row = vertical.window_starts.get(end_row).map_or(usize::MAX, |&row| row as usize);
        self.bands.retain(|band| band.first_row + band.plane.size.height as usize > first_needed_row);
    }

    /// The slice extends to the end of the row's band.
    fn get_source_row(&self, row: usize) -> &[u8] {
        let band = &self.bands[self.bands.partition_point(|band| band.first_row <= row) - 1];
        &band.plane.data[(row - band.first_row) * band.plane.row_len()..]
    }
}
