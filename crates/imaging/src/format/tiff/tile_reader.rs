//! Decodes the rows of one tile from top to bottom.

use std::io;

use super::colour::interleave_plane;
use super::compression::Decompressor;
use super::page::Page;
use super::range::{SampleRange, SampleStatistics};
use super::samples::{RowParser, unpack_rows};
use super::tile_table::Tiles;
use crate::format::{Result, Size};
use crate::memory;

pub struct TileReader<'a> {
    page: &'a Page<'a>,
    /// `None` for a sparse plane.
    planes: Vec<Option<Decompressor<'a>>>,
    visible_size: Size,
    next_row: u32,
}

impl<'a> TileReader<'a> {
    /// Unless `is_streamed`, all visible rows must be read by one call.
    pub fn new(page: &'a Page, tiles: &Tiles<'a>, tile_index: usize, is_streamed: bool) -> Result<Self> {
        let planes = (0..page.plane_count).map(|plane_index| {
            let input = tiles[plane_index * page.tiles_per_plane() + tile_index];
            input.map(|input| Decompressor::new(page, plane_index, input, is_streamed)).transpose()
        });
        let visible_size = page.compute_visible_size(tile_index);
        Ok(Self { page, planes: planes.collect::<Result<_>>()?, visible_size, next_row: 0 })
    }

    pub fn remaining_row_count(&self) -> u32 {
        self.visible_size.height - self.next_row
    }

    /// Decodes the next `row_count` rows to one byte per sample, with the planes interleaved.
    pub fn read_samples(&mut self, row_count: u32, colour_range: SampleRange) -> Result<Vec<u8>> {
        let page = self.page;
        let size = Size::new(page.tile_size.width, row_count);
        let allocate_samples =
            || memory::try_alloc_zeroed(size.pixel_count() as usize * page.samples_per_pixel());
        let mut interleaved = if page.plane_count > 1 { Some(allocate_samples()?) } else { None };
        self.read_planes(row_count, |plane_index, rows| {
            let subsampling = page.get_plane_subsampling(plane_index);
            let samples = match page.ycbcr_unit_size() {
                Some(unit_size) => unpack_ycbcr_units(&rows, unit_size, size)?,
                None => unpack_rows(page, plane_index, colour_range, rows, size.div_ceil(subsampling))?,
            };
            match &mut interleaved {
                Some(output) => {
                    interleave_plane(
                        &samples,
                        subsampling,
                        &mut output[plane_index..],
                        size.width,
                        page.plane_count,
                    );
                }
                None => interleaved = Some(samples),
            }
            Ok(())
        })?;
        Ok(interleaved.map_or_else(allocate_samples, Ok)?)
    }

    /// Adds the visible colour samples of the next `row_count` rows to `statistics`.
    pub fn measure_samples(&mut self, row_count: u32, statistics: &mut SampleStatistics) -> Result<()> {
        let page = self.page;
        let visible_width = self.visible_size.width as usize;
        let mut parser = RowParser::new(page, page.tile_size.width);
        self.read_planes(row_count, |plane_index, mut rows| {
            let colour_count = page.photometric.sample_count().saturating_sub(plane_index);
            for row in rows.chunks_mut(page.compute_plane_len(plane_index, 1)) {
                let values = &parser.parse_row(row)[..visible_width * page.samples_per_plane];
                for index in 0..colour_count.min(page.samples_per_plane) {
                    statistics.add_samples(&values[index..], page.samples_per_plane);
                }
            }
            Ok(())
        })
    }

    /// Passes the index and the next decompressed rows of each plane that is not sparse to `on_plane`.
    fn read_planes(
        &mut self,
        row_count: u32,
        mut on_plane: impl FnMut(usize, Vec<u8>) -> io::Result<()>,
    ) -> Result<()> {
        self.next_row += row_count;
        let is_complete = self.remaining_row_count() == 0;
        for (plane_index, decompressor) in self.planes.iter_mut().enumerate() {
            let Some(decompressor) = decompressor else { continue };
            on_plane(plane_index, decompressor.read_rows(row_count)?)?;
            if is_complete {
                decompressor.verify_checksum(self.page.tile_size.height - self.next_row)?;
            }
        }
        Ok(())
    }
}

/// Expands [data units](Page::ycbcr_unit_size) to Y, Cb and Cr for each of `size` pixels.
fn unpack_ycbcr_units(units: &[u8], unit_size: Size, size: Size) -> io::Result<Vec<u8>> {
    let [unit_width, unit_height] = [unit_size.width, unit_size.height].map(|side| side as usize);
    let luma_count = unit_width * unit_height;
    let unit_row_len = size.div_ceil(unit_size).width as usize * (luma_count + 2);
    let mut samples: Vec<u8> = memory::try_alloc_zeroed(3 * size.pixel_count() as usize)?;
    for (y, row) in samples.as_chunks_mut().0.chunks_mut(size.width as usize).enumerate() {
        let unit_row = units[y / unit_height * unit_row_len..].chunks_exact(luma_count + 2);
        for (pixels, unit) in row.chunks_mut(unit_width).zip(unit_row) {
            for (pixel, &luma) in pixels.iter_mut().zip(&unit[y % unit_height * unit_width..]) {
                *pixel = [luma, unit[luma_count], unit[luma_count + 1]];
            }
        }
    }
    Ok(samples)
}
