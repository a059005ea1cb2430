//! The image formats behind one interface.
//!
//! [`Header::probe`] reads the format and the size, so that the caller can check its limits first.
//! [`Header::parse`] then returns an [`Image`], which provides every other operation. [`inspect`] is
//! separate because it accepts files that do not parse.

mod alpha;
pub mod animation;
mod bands;
#[cfg(feature = "bmp")]
mod bmp;
#[cfg(any(feature = "avif", feature = "heic", feature = "jxl"))]
mod boxes;
mod bytes;
mod converted;
mod error;
mod exif;
mod gif;
#[cfg(any(feature = "avif", feature = "heic"))]
mod heif;
#[cfg(feature = "ico")]
mod ico;
mod ifd;
mod image;
pub mod jpeg;
#[cfg(feature = "jxl")]
mod jxl;
mod location;
mod media_type;
mod orientation;
mod panic_hook;
pub mod png;
mod raster;
mod scale;
#[cfg(any(feature = "avif", feature = "bmp", feature = "heic", feature = "tiff"))]
mod sparse_copy;
pub mod tag;
#[cfg(feature = "tiff")]
mod tiff;
mod unsupported;
pub mod webp;
pub(crate) mod ycbcr;

use std::fmt;

pub use self::image::{Image, ImageInfo, JobEstimate, MemoryEstimate, Profile, Strictness};
pub(crate) use alpha::unpremultiply_sample;
pub use bands::Sink;
pub use error::{Error, Result};
pub use media_type::MediaType;
pub use orientation::Orientation;
pub use panic_hook::get_panic_message;
pub use raster::{Channels, Plane, Raster, Region, Size};
pub use scale::Scale;

use bytes::{get_array, read_array};
use error::{bail, ensure, format_err};

static FORMATS: &[&Format] = &[
    &png::FORMAT,
    &jpeg::FORMAT,
    &webp::FORMAT,
    &gif::FORMAT,
    #[cfg(feature = "heic")]
    &heif::HEIC_FORMAT,
    #[cfg(feature = "avif")]
    &heif::AVIF_FORMAT,
    #[cfg(feature = "bmp")]
    &bmp::FORMAT,
    #[cfg(feature = "tiff")]
    &tiff::FORMAT,
    #[cfg(feature = "ico")]
    &ico::FORMAT,
    #[cfg(feature = "jxl")]
    &jxl::FORMAT,
];

/// The names and entry points of one file format.
pub struct Format {
    name: &'static str,
    display_name: &'static str,
    media_type: Option<MediaType>,
    /// The MIME types of a format that has no `media_type`.
    converted_types: &'static [&'static str],
    has_signature: fn(&[u8]) -> bool,
    /// Reads the raster size from the header alone.
    read_size: fn(&[u8]) -> Result<Size>,
    /// Sets the fields that it can read from the intact part of the file.
    inspect: fn(&[u8], &mut Inspection),
    parse: for<'a> fn(&'a [u8]) -> Result<Box<dyn Image + 'a>>,
    /// See [`may_decode_when_parsed`].
    may_decode_when_parsed: bool,
    /// Copies the frames and the colour profile to a file without metadata. It decodes no pixels.
    copy_image_data: fn(&[u8]) -> Result<Vec<u8>>,
}

impl Format {
    /// Returns the format whose signature `data` starts with.
    pub fn detect(data: &[u8]) -> Result<&'static Self> {
        let format = FORMATS.iter().find(|format| (format.has_signature)(data));
        format.copied().ok_or_else(|| unsupported::create_error(data))
    }

    /// The lowercase identifier, such as `jxl`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The name for messages, such as `JPEG XL`.
    pub fn display_name(&self) -> &'static str {
        self.display_name
    }

    /// The type that the format is stored as, or `None` if it must be converted.
    pub fn media_type(&self) -> Option<MediaType> {
        self.media_type
    }
}

impl PartialEq for Format {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Format {}

impl fmt::Debug for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name)
    }
}

/// Whether the lowercase `mime_type` belongs to a format that must be converted.
pub fn is_converted_type(mime_type: &str) -> bool {
    FORMATS.iter().any(|format| format.converted_types.contains(&mime_type))
}

/// The format and size that a file's header declares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// The format detected from the signature.
    pub format: &'static Format,
    /// The raster size, before cropping and orientation.
    pub size: Size,
}

impl Header {
    /// Reads the header of `data` without decoding or allocating pixels.
    pub fn probe(data: &[u8]) -> Result<Self> {
        let format = Format::detect(data)?;
        let size = (format.read_size)(data)?;
        size.ensure_nonzero("image")?;
        Ok(Self { format, size })
    }

    /// Parses the container of `data`, the file that this header was probed from. Decodes no pixels.
    pub fn parse(self, data: &[u8]) -> Result<Box<dyn Image + '_>> {
        (self.format.parse)(data)
    }

    /// Returns a file that has every frame of `data` and its colour profile, but no EXIF or other metadata.
    pub(crate) fn copy_image_data(self, data: &[u8]) -> Result<Vec<u8>> {
        (self.format.copy_image_data)(data)
    }

    /// Returns the size that libvips reports for `data`, which the harness's built-in backend records.
    pub fn read_libvips_size(self, data: &[u8]) -> Size {
        match self.format.media_type {
            Some(MediaType::Gif) => gif::read_libvips_size(data).unwrap_or(self.size),
            _ => self.size,
        }
    }

    /// Estimates [`Image::validate`] on a pool of `thread_count` threads. Fails if the container is invalid.
    pub fn estimate_validation(self, data: &[u8], thread_count: usize) -> Result<JobEstimate> {
        let estimate = self.parse(data)?.estimate_memory(Scale::FULL, thread_count)?;
        Ok(JobEstimate { memory_bytes: estimate.validate_bytes, pixel_count: estimate.pixel_count })
    }
}

/// Whether [`Header::parse`] and [`Image::estimate_memory`] may decode a part of `data`, so that its length
/// does not bound their time. [`Header::probe`] never does.
pub fn may_decode_when_parsed(data: &[u8]) -> bool {
    Format::detect(data).is_ok_and(|format| format.may_decode_when_parsed)
}

/// As [`may_decode_when_parsed`], for [`inspect`].
pub fn may_decode_when_inspected(data: &[u8]) -> bool {
    Format::detect(data).is_ok_and(|format| format.media_type.is_none())
        || ((png::FORMAT.has_signature)(data) && png::has_compressed_text(data))
}

/// The result of [`inspect`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Inspection {
    /// The format's [name](Format::name).
    pub format: &'static str,
    /// The size after cropping and before orientation.
    pub size: Size,
    /// 1 for a still image.
    pub frame_count: u32,
    /// Whether the file declares transparency, even if every pixel is opaque.
    pub has_alpha: bool,
    /// Whether the metadata contains GPS coordinates.
    pub has_location: bool,
    /// The EXIF orientation, from 1 to 8.
    pub orientation: u8,
}

impl Inspection {
    /// Copies the orientation and the alpha flag from `info`.
    fn copy_info(&mut self, info: &ImageInfo) {
        self.orientation = info.orientation.to_exif();
        self.has_alpha = info.has_alpha;
    }
}

/// Reads the headers and metadata of `data` without decoding pixels. Everything after the first
/// header may be damaged or missing.
pub fn inspect(data: &[u8]) -> Result<Inspection> {
    let Header { format, size } = Header::probe(data)?;
    let mut inspection = Inspection {
        format: format.name,
        size,
        frame_count: 0,
        has_alpha: false,
        has_location: false,
        orientation: Orientation::UPRIGHT.to_exif(),
    };
    (format.inspect)(data, &mut inspection);
    inspection.frame_count = inspection.frame_count.max(1);
    Ok(inspection)
}
