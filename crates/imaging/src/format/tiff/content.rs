//! Selects the decoder for the image data of one IFD.

use super::decode::TileDecoder;
use super::jpeg_stream::JpegStream;
use super::old_jpeg;
use super::page::{self, Compression, Page, Photometric};
use crate::format::ifd::Ifd;
use crate::format::{ImageInfo, MemoryEstimate, Profile, Region, Result, Scale, Sink, Size};

pub enum Content<'a> {
    /// Strips or tiles that are decoded separately.
    Tiles(TileDecoder<'a>),
    /// Data that forms one JPEG.
    Jpeg(JpegStream<'a>),
}

/// Reads the stored size. For old-style JPEG the size tags are often missing or wrong.
pub fn read_size(ifd: Ifd) -> Result<Size> {
    match old_jpeg::locate_stream(ifd)? {
        Some(stream) => Ok(stream.info.size),
        None => page::read_size(ifd),
    }
}

impl<'a> Content<'a> {
    pub fn parse(ifd: Ifd<'a>) -> Result<Self> {
        if let Some(stream) = old_jpeg::locate_stream(ifd)? {
            return Ok(Self::Jpeg(stream));
        }
        let page = Page::parse(ifd)?;
        Ok(JpegStream::from_page(&page).map_or_else(|| Self::Tiles(TileDecoder::new(page)), Self::Jpeg))
    }

    /// The properties of the stored raster. Its orientation is that in the EXIF of an embedded JPEG.
    pub fn describe(&self) -> ImageInfo {
        match self {
            Self::Tiles(TileDecoder { page, .. }) => ImageInfo {
                is_lossless: page.compression != Compression::Jpeg,
                has_alpha: page.channels().has_alpha(),
                ..ImageInfo::new(page.size)
            },
            Self::Jpeg(stream) => stream.info,
        }
    }

    /// Returns the profile of the decoded pixels, given the one in the IFD.
    pub fn select_profile(&self, ifd_profile: Option<Profile>) -> Option<Profile> {
        match self {
            // Lab is converted to sRGB during decoding.
            Self::Tiles(decoder) if matches!(decoder.page.photometric, Photometric::Lab { .. }) => None,
            Self::Tiles(_) => ifd_profile,
            Self::Jpeg(stream) => ifd_profile.or_else(|| stream.read_profile()),
        }
    }

    pub fn estimate_memory(&self, scale: Scale, thread_count: usize) -> Result<MemoryEstimate> {
        match self {
            Self::Tiles(decoder) => Ok(decoder.estimate_memory(thread_count)),
            Self::Jpeg(stream) => stream.estimate_memory(scale, thread_count),
        }
    }

    pub fn decode_region(&self, scale: Scale, region: Region, sink: Sink) -> Result<()> {
        match self {
            Self::Tiles(decoder) => decoder.decode_region(region, sink),
            Self::Jpeg(stream) => stream.decode_region(scale, region, sink),
        }
    }
}
