//! Decodes a page in bands, and the tiles of each band in parallel. A large strip is streamed over several bands.

use std::sync::OnceLock;

use rayon::prelude::*;

use super::colour::PixelConverter;
use super::compression;
use super::page::{Compression, Page};
use super::range::{SampleRange, SampleStatistics};
use super::tile_reader::TileReader;
use super::tile_table::Tiles;
use super::work_limit::check_work;
use crate::format::{MemoryEstimate, Plane, Raster, Region, Result, Sink, Size, bands};

/// A larger strip is streamed. It is larger than a band, so a band overlaps at most two.
const MAX_BUFFERED_STRIP_PIXELS: u64 = 2 << 20;
/// A multiple of every vertical subsampling factor.
const STREAMED_ROW_ALIGNMENT: u32 = 4;
/// A thread that blocks inside the JPEG decoder can start another task, so their number is limited.
const JPEG_TASKS_PER_THREAD: usize = 3;

pub struct TileDecoder<'a> {
    pub page: Page<'a>,
    /// Measured once, over the whole page, so that every region has the same range.
    colour_range: OnceLock<SampleRange>,
}

/// The rows of one tile that are in a band.
struct TilePart<'a> {
    tile_index: usize,
    /// In the coordinates of the band.
    region: Region,
    /// Set between the parts of a streamed strip.
    reader: Option<TileReader<'a>>,
}

impl<'a> TileDecoder<'a> {
    pub fn new(page: Page<'a>) -> Self {
        Self { page, colour_range: OnceLock::new() }
    }

    fn is_streamed(&self) -> bool {
        let page = &self.page;
        let has_whole_units = page.tile_size.height.is_multiple_of(page.get_plane_subsampling(1).height);
        page.tile_size.pixel_count() > MAX_BUFFERED_STRIP_PIXELS
            && page.tile_size.width == page.size.width
            && page.compression != Compression::Jpeg
            && (has_whole_units || page.tiles_per_plane() == 1)
    }

    fn row_alignment(&self) -> u32 {
        if self.is_streamed() { STREAMED_ROW_ALIGNMENT } else { self.page.tile_size.height }
    }

    fn compute_band_height(&self) -> u32 {
        bands::compute_band_height(self.page.size, self.row_alignment())
    }

    pub fn estimate_memory(&self, thread_count: usize) -> MemoryEstimate {
        let page = &self.page;
        let band_height = self.compute_band_height();
        let (part_size, part_count, concurrency) = if self.is_streamed() {
            let part_count = page.tiles_per_plane().min(2);
            (Size::new(page.size.width, band_height), part_count, part_count)
        } else {
            let part_count =
                Size::new(page.size.width, band_height).div_ceil(page.tile_size).pixel_count() as usize;
            let concurrency = match page.compression {
                Compression::Jpeg => part_count.min(JPEG_TASKS_PER_THREAD * thread_count),
                _ => page.tiles_per_plane().min(thread_count),
            };
            (page.tile_size, part_count, concurrency)
        };
        let reader_bytes = page.plane_count as u64
            * (compression::estimate_memory(page, self.is_streamed()) + 512)
            + page.compute_plane_len(0, part_size.height + 16) as u64
            + 2 * part_size.pixel_count() * page.samples_per_pixel() as u64
            + 8 * u64::from(part_size.width) * page.samples_per_plane as u64;
        // The parts, the band that they form, and the previous band.
        let band_bytes =
            part_count as u64 * (3 * part_size.pixel_count() * page.channels().count() as u64 + 512);
        let fixed_bytes = page.tile_table.estimate_memory(page.tile_count()) + (64 << 10);
        MemoryEstimate::from_decode_bytes(
            concurrency as u64 * reader_bytes + band_bytes + fixed_bytes,
            page.size,
            band_height,
        )
    }

    /// Tiles outside `region` are zero-filled.
    pub fn decode_region(&self, region: Region, sink: Sink) -> Result<()> {
        let page = &self.page;
        let tiles = page.list_tiles()?;
        check_work(page, &tiles)?;
        let converter = PixelConverter::new(page)?;
        let colour_range = self.resolve_colour_range(&tiles)?;
        let column_count = page.tile_grid().width;
        let decode_part = |part: &mut TilePart<'_>| -> Result<Plane> {
            let size = part.region.size();
            let Some(reader) = &mut part.reader else { return Ok(Plane::new(size, page.channels())?) };
            let samples = reader.read_samples(size.height, colour_range)?;
            part.reader.take_if(|reader| reader.remaining_row_count() == 0);
            Ok(converter
                .convert_samples(samples, Size::new(page.tile_size.width, size.height))?
                .crop(0, 0, size))
        };
        let mut band_top = 0;
        let mut unfinished_reader = None;
        bands::stream_bands(page.size, self.row_alignment(), sink, |band_size| {
            let mut parts = self.list_parts(band_top, band_size.height);
            band_top += band_size.height;
            parts[0].reader = unfinished_reader.take();
            let min_task_len = match page.compression {
                Compression::Jpeg => {
                    parts.len().div_ceil(JPEG_TASKS_PER_THREAD * rayon::current_num_threads())
                }
                _ => 1,
            };
            let planes = parts.par_iter_mut().with_min_len(min_task_len).map(|part| {
                let index = part.tile_index as u32;
                if part.reader.is_none()
                    && region.overlaps_tile(index % column_count, index / column_count, page.tile_size)
                {
                    part.reader = Some(TileReader::new(page, &tiles, part.tile_index, self.is_streamed())?);
                }
                decode_part(part).inspect_err(|_| part.reader = None)
            });
            let mut planes = planes.collect::<Result<Vec<_>>>()?;
            unfinished_reader = parts.last_mut().and_then(|part| part.reader.take());
            if planes.len() == 1 {
                return Ok(Raster::Packed(planes.swap_remove(0)));
            }
            let mut band = Plane::new(band_size, page.channels())?;
            for (plane, part) in planes.iter().zip(&parts) {
                band.paste(plane, part.region.left, part.region.top);
            }
            Ok(Raster::Packed(band))
        })
    }

    fn list_parts<'r>(&self, band_top: u32, band_height: u32) -> Vec<TilePart<'r>> {
        let page = &self.page;
        let Size { width: tile_width, height: tile_height } = page.tile_size;
        let column_count = page.tile_grid().width;
        let band_bottom = band_top + band_height;
        let indices = band_top / tile_height * column_count..band_bottom.div_ceil(tile_height) * column_count;
        let create_part = |index: u32| {
            let tile_top = index / column_count * tile_height;
            let top = tile_top.max(band_top);
            let region = Region {
                left: index % column_count * tile_width,
                top: top - band_top,
                width: page.compute_visible_size(index as usize).width,
                height: (tile_top + tile_height).min(band_bottom) - top,
            };
            TilePart { tile_index: index as usize, region, reader: None }
        };
        indices.map(create_part).collect()
    }

    /// Decodes the page once without output, if its range depends on its samples.
    fn resolve_colour_range(&self, tiles: &Tiles) -> Result<SampleRange> {
        let page = &self.page;
        let nominal_range = SampleRange::from_sample_type(page);
        if !page.has_measured_range() {
            return Ok(nominal_range);
        }
        if let Some(&range) = self.colour_range.get() {
            return Ok(range);
        }
        let empty = SampleStatistics::new(nominal_range);
        let max_row_count = self.compute_band_height();
        let measure_tile = |tile_index| -> Result<SampleStatistics> {
            let mut statistics = empty;
            let mut reader = TileReader::new(page, tiles, tile_index, self.is_streamed())?;
            while reader.remaining_row_count() > 0 {
                reader.measure_samples(reader.remaining_row_count().min(max_row_count), &mut statistics)?;
            }
            Ok(statistics)
        };
        // The estimate covers only two streamed strips at a time.
        let min_task_len = if self.is_streamed() { page.tiles_per_plane().div_ceil(2) } else { 1 };
        let tile_indices = (0..page.tiles_per_plane()).into_par_iter().with_min_len(min_task_len);
        let statistics =
            tile_indices.map(measure_tile).try_reduce(|| empty, |left, right| Ok(left.merge(right)))?;
        Ok(*self.colour_range.get_or_init(|| statistics.choose_range(page)))
    }
}
