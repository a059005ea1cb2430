//! Camera raw files that are TIFFs, such as DNG, NEF, ARW, CR2 and PEF. Their sensor data is not decoded.

use super::content::Content;
use super::document::{MAX_THUMBNAIL_SIDE, REDUCED_RESOLUTION, read_subfile_type};
use super::page::{self, Photometric};
use super::tags;
use super::tile_table::TileTable;
use crate::format::ifd::Ifd;
use crate::format::{Result, Size, bail};

/// Colour filter array, and linear raw.
const SENSOR_PHOTOMETRICS: [u32; 2] = [32803, 34892];
/// Sony, Epson, Samsung (two), Nikon, Kodak and Pentax.
const SENSOR_COMPRESSIONS: [u32; 7] = [32767, 32769, 32770, 32772, 34713, 65000, 65535];
/// An image with a side of this length is always a preview.
const MIN_PREVIEW_SIDE: u32 = 512;

/// `ifds` starts with the file's first IFD.
pub fn is_camera_raw(ifds: &[Ifd]) -> bool {
    let first_ifd = ifds[0];
    let is_cr2 = first_ifd.reader.data.get(8..12) == Some(b"CR\x02\0") && first_ifd.offset() != 8;
    // An editor can copy `DNGVersion` to an ordinary TIFF.
    let is_dng = first_ifd.find_entry(tags::DNG_VERSION).is_some()
        && read_subfile_type(first_ifd) & REDUCED_RESOLUTION != 0;
    is_cr2 || is_dng || ifds.iter().any(|&ifd| has_sensor_data(ifd))
}

fn has_sensor_data(ifd: Ifd) -> bool {
    ifd.get_u32(tags::PHOTOMETRIC).is_some_and(|value| SENSOR_PHOTOMETRICS.contains(&value))
        || ifd.get_u32(tags::COMPRESSION).is_some_and(|value| SENSOR_COMPRESSIONS.contains(&value))
}

/// Returns the largest colour preview or, for a monochrome camera, the largest grey one.
pub fn find_preview<'a>(ifds: &[Ifd<'a>]) -> Result<Ifd<'a>> {
    let full_side = ifds.iter().filter_map(|&ifd| page::read_size(ifd).ok()).map(Size::long_side).max();
    let min_side = (full_side.unwrap_or(0) / 4).clamp(MAX_THUMBNAIL_SIDE + 1, MIN_PREVIEW_SIDE);
    let images: Vec<_> = ifds.iter().filter_map(|&ifd| RenderedImage::parse(ifd)).collect();
    let previews = images.iter().rev().filter(|image| image.size.long_side() >= min_side);
    if let Some(preview) = previews.max_by_key(|image| (image.is_colour, image.size.pixel_count())) {
        return Ok(preview.ifd);
    }
    ifds.iter().try_for_each(|&ifd| TileTable::read(ifd)?.check_last_tile())?;
    let found = match images.iter().map(|image| image.size).max_by_key(|size| size.pixel_count()) {
        Some(size) => format!("only a {size} thumbnail"),
        None => "no readable preview".to_owned(),
    };
    bail!("the file is camera raw with {found}, and sensor data is not supported; export it as a JPEG")
}

/// A thumbnail or preview that can be decoded.
struct RenderedImage<'a> {
    ifd: Ifd<'a>,
    size: Size,
    is_colour: bool,
}

impl<'a> RenderedImage<'a> {
    fn parse(ifd: Ifd<'a>) -> Option<Self> {
        let content = Content::parse(ifd).ok().filter(|_| !has_sensor_data(ifd))?;
        let is_colour = match &content {
            Content::Tiles(decoder) => {
                matches!(decoder.page.photometric, Photometric::Rgb | Photometric::YCbCr { .. })
            }
            Content::Jpeg(stream) => stream.count_components().ok()? == 3,
        };
        // Other grey images are masks, depth maps or sensor data.
        let is_preview = is_colour || read_subfile_type(ifd) == REDUCED_RESOLUTION;
        is_preview.then(|| Self { ifd, size: content.describe().size, is_colour })
    }
}
