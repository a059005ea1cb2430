//! Decodes one JPEG-compressed tile of a page that does not form a single JPEG.

use super::jpeg_stream::{SOI_MARKER, create_prefix, read_ycbcr_converter};
use super::page::Page;
use crate::format::converted::convert_to_rgb;
use crate::format::jpeg::JpegImage;
use crate::format::{Channels, Image, Raster, Result, Scale, Size, Strictness, bail, ensure};
use crate::memory;

/// A tile's JPEG may be larger than the tile by this many pixels on each axis.
const MAX_PADDING: u32 = 16;

/// Covers the JPEG decoder's tables, coefficients and bands, the copy of the input, and its restart intervals.
pub fn estimate_memory(page: &Page, max_input_len: u64) -> u64 {
    let padded_size =
        Size::new(page.tile_size.width + 3 * MAX_PADDING, page.tile_size.height + 3 * MAX_PADDING);
    (4 << 20) + 32 * padded_size.pixel_count() + 18 * (max_input_len + page.jpeg_tables.len() as u64)
}

/// Returns at least `row_count` rows. Only interleaved YCbCr is colour-converted, to RGB.
pub fn decompress_tile(page: &Page, plane_index: usize, input: &[u8], row_count: u32) -> Result<Vec<u8>> {
    let Some(segments) = input.strip_prefix(SOI_MARKER) else {
        bail!("JPEG strip or tile starts with {:02x?}, expected [ff, d8]", &input[..input.len().min(2)]);
    };
    let file = memory::try_concat(&[&create_prefix(page)?, segments])?;
    let image = JpegImage::parse(&file)?;
    let size = image.info().size;
    let min_size =
        Size::new(page.tile_size.width, row_count).div_ceil(page.get_plane_subsampling(plane_index));
    let max_size = Size::new(page.tile_size.width + MAX_PADDING, page.tile_size.height + MAX_PADDING);
    ensure!(
        min_size.fits_at(0, 0, size) && size.fits_at(0, 0, max_size),
        "embedded JPEG has another size than its strip or tile: {size}, expected {min_size} to {max_size}"
    );
    let converter = read_ycbcr_converter(page.ifd, &file);
    let row_len = page.compute_plane_len(plane_index, 1);
    let mut output = memory::try_with_capacity(row_len * size.height as usize)?;
    let mut component_count = page.samples_per_plane;
    image.decode(Strictness::Strict, Scale::FULL, &mut |band| {
        let mut plane = match (band, &converter) {
            (Raster::Packed(plane), _) => plane,
            (Raster::YCbCr { planes, subsampling }, None) => convert_to_rgb(&planes, subsampling)?,
            (Raster::YCbCr { planes, subsampling }, Some(converter)) => {
                converter.convert_planes(&planes, subsampling)?
            }
        };
        component_count = plane.channels.count();
        // The decoder inverts CMYK, as Adobe JPEG files require, but TIFF stores it uninverted.
        if plane.channels == Channels::Cmyk {
            plane.data.iter_mut().for_each(|ink| *ink = !*ink);
        }
        let rows = plane.data.chunks(plane.row_len()).filter(|_| component_count == page.samples_per_plane);
        rows.for_each(|row| output.extend_from_slice(&row[..row_len]));
        Ok(())
    })?;
    ensure!(
        component_count == page.samples_per_plane,
        "embedded JPEG has {component_count} components, expected {}",
        page.samples_per_plane
    );
    Ok(output)
}
