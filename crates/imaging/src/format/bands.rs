//! Streams a frame in bands of rows, so that resizing overlaps decoding and memory stays bounded.

use std::io;

use super::{Raster, Result, Size};

/// Each band has a setup cost, so there are few, within limits that keep a band in the CPU cache.
const TARGET_BAND_COUNT: u64 = 6;
const MIN_BAND_PIXELS: u64 = 200_000;
const MAX_BAND_PIXELS: u64 = 1_500_000;

/// Receives a frame's rows from top to bottom, in one or more bands. An error stops the decoder.
pub type Sink<'a> = &'a mut (dyn FnMut(Raster) -> io::Result<()> + Send);

/// Calls `decode_band` for each band while `sink` processes the previous one. The height of every
/// band but the last is a multiple of `row_alignment`.
pub fn stream_bands(
    size: Size,
    row_alignment: u32,
    sink: Sink,
    decode_band: impl FnMut(Size) -> Result<Raster>,
) -> Result<()> {
    let band_height = compute_band_height(size, row_alignment);
    let top_rows = (0..size.height).step_by(band_height as usize);
    let band_sizes = top_rows.map(|top| Size::new(size.width, band_height.min(size.height - top)));
    let mut bands = band_sizes.map(decode_band);
    let mut next_band = bands.next();
    while let Some(band) = next_band.transpose()? {
        // Nothing is left to overlap with, so waking another thread would only add latency.
        if bands.len() == 0 {
            return Ok(sink(band)?);
        }
        let mut sink_result = Ok(());
        next_band = rayon::in_place_scope(|scope| {
            scope.spawn(|_| sink_result = sink(band));
            bands.next()
        });
        sink_result?;
    }
    Ok(())
}

/// Returns the height of every band but the last.
pub fn compute_band_height(size: Size, row_alignment: u32) -> u32 {
    let band_pixels = (size.pixel_count() / TARGET_BAND_COUNT).clamp(MIN_BAND_PIXELS, MAX_BAND_PIXELS) as u32;
    band_pixels.div_ceil(size.width).next_multiple_of(row_alignment).min(size.height)
}
