//! Converts an image to one upright 8-bit sRGB frame without metadata, re-encoding only if necessary.

mod alpha;
mod background;
mod classifier;
mod colour;
mod convolution;
mod decoded;
mod downscaler;
mod encode;
mod encode_context;
mod estimate;
mod geometry;
mod graphics;
mod icc;
mod lanczos;
mod orientation;
mod palette;
mod photograph;
mod pixels;
mod planner;
mod profile;
mod render;
mod request_graphics;
mod resampler;
mod sample;
mod target;

pub use decoded::DecodedImage;
pub(crate) use downscaler::Downscaler;
pub use estimate::estimate_job;
pub(crate) use estimate::estimate_parsed_job;
pub use geometry::{BoundingBox, Bounds, Region};
pub use target::{RequestFields, ShrinkPolicy, Target};

use std::io;

use crate::format::{self, Format, Header, Image, MediaType, Orientation, Size, Strictness};
use colour::ColourConverter;
use decoded::{MAX_DECODED_PIXELS, PredecodedImage};
use encode::encode_within_limits;
use encode_context::{EncodeContext, Passthrough};
use render::Renderer;

/// An image that meets a [`Target`].
pub struct NormalizedImage {
    /// The encoded file.
    pub data: Vec<u8>,
    /// The format of `data`.
    pub media_type: MediaType,
    /// The size of `data`, including any padding.
    pub size: Size,
    /// Whether `data` declares transparency.
    pub has_alpha: bool,
    /// The size of the upright source, if it was cropped or downscaled.
    pub original_size: Option<Size>,
    /// The pixels of `data`, if it is for storage and they were at hand.
    pub decoded: Option<DecodedImage>,
}

impl NormalizedImage {
    fn new(data: Vec<u8>, original_size: Option<Size>) -> Result<Self, Error> {
        let header = Header::probe(&data)?;
        let media_type =
            header.format.media_type().expect("only storable formats are passed through or encoded");
        let has_alpha = header.parse(&data)?.info().has_alpha;
        Ok(Self { data, media_type, size: header.size, has_alpha, original_size, decoded: None })
    }
}

/// The errors of [`normalize_image`].
#[derive(Debug)]
pub enum Error {
    /// The source is invalid, or the job was cancelled or ran out of memory.
    Format(format::Error),
    /// A 1x1 image exceeds the hard limit. Holds its length in bytes.
    TooLarge(u64),
    /// The region is empty or exceeds the upright image. Holds the size of that image.
    RegionOutside(Size),
}

impl<E: Into<format::Error>> From<E> for Error {
    fn from(error: E) -> Self {
        Self::Format(error.into())
    }
}

/// Called between the steps of a job. An error cancels the job.
pub type CancellationCheck<'a> = &'a (dyn Fn() -> io::Result<()> + Sync);

/// Returns the image's size after its crop and orientation, or `header.size` if it does not parse.
pub fn read_upright_size(data: &[u8], header: Header) -> Size {
    header.parse(data).map_or(header.size, |image| image.info().orientation.apply(image.info().size))
}

/// Converts the file `data`, which has `header`, to meet `target`.
pub fn normalize_image(
    data: &[u8],
    header: Header,
    strictness: Strictness,
    target: &Target,
    check_cancellation: CancellationCheck,
) -> Result<NormalizedImage, Error> {
    normalize_parsed_image(header.format, &*header.parse(data)?, strictness, target, check_cancellation)
}

/// Gives the result of [`normalize_image`] for a stored file. `decoded` must be the pixels of `data`.
pub fn normalize_stored_image(
    data: &[u8],
    decoded: Option<DecodedImage>,
    target: &Target,
    check_cancellation: CancellationCheck,
) -> Result<NormalizedImage, Error> {
    let header = Header::probe(data)?;
    let parsed = header.parse(data)?;
    let image: &dyn Image = match decoded {
        Some(decoded) => &PredecodedImage::new(data, &*parsed, decoded),
        None => &*parsed,
    };
    normalize_parsed_image(header.format, image, Strictness::Lenient, target, check_cancellation)
}

/// As [`normalize_image`], for `image`, which was parsed from a file of `format`.
pub(crate) fn normalize_parsed_image(
    format: &Format,
    image: &dyn Image,
    strictness: Strictness,
    target: &Target,
    check_cancellation: CancellationCheck,
) -> Result<NormalizedImage, Error> {
    let info = image.info();
    let converter = ColourConverter::new(image.colour_profile().as_ref());
    let upright_size = info.orientation.apply(info.size);
    let region = target.region.unwrap_or(Region::from_size(upright_size));
    if region.size().pixel_count() == 0 || !region.size().fits_at(region.left, region.top, upright_size) {
        return Err(Error::RegionOutside(upright_size));
    }
    let output_size = target.bounds.fit_size(region.size());

    let can_pass_through = info.supports_passthrough
        && info.orientation == Orientation::UPRIGHT
        && output_size == upright_size
        && target.pad_size(output_size) == upright_size
        && converter.is_identity_for_rgb()
        && format.media_type().is_some_and(|media_type| target.allow_webp || media_type != MediaType::Webp);
    let keeps_pixels = !target.is_for_model && output_size.pixel_count() <= MAX_DECODED_PIXELS;
    let try_passthrough = |sink: Option<format::Sink>| match image.strip_metadata(sink) {
        Ok(file) => Ok(file.filter(|file| target.is_within_soft_limit(file))),
        Err(error) if strictness == Strictness::Strict => Err(error),
        // A damaged stored object is re-encoded from the part that decodes.
        Err(_) => Ok(None),
    };
    // A model needs an opaque image within a byte limit that depends on the pixels.
    let needs_pixels = target.is_for_model && !info.is_compact_jpeg;
    let strips_before_decoding = can_pass_through && !needs_pixels;
    if strips_before_decoding {
        let mut bands = Vec::new();
        let mut collect_band = |band| check_cancellation().map(|()| bands.push(band));
        if let Some(file) = try_passthrough(keeps_pixels.then_some(&mut collect_band))? {
            let decoded = (!bands.is_empty()).then_some(DecodedImage { bands, is_stripped: true });
            return Ok(NormalizedImage { decoded, ..NormalizedImage::new(file, None)? });
        }
    }

    // Stripping has already validated the file.
    let strictness = if strips_before_decoding { Strictness::Lenient } else { strictness };
    let renderer = Renderer { format, image, region, output_size, check_cancellation };
    let rendered = renderer.render_image(strictness, &converter)?;
    let strip_metadata = || try_passthrough(None);
    let context = EncodeContext {
        target,
        check_cancellation,
        content_class: rendered.content_class,
        is_source_lossless: info.is_lossless,
        is_resized: output_size != region.size(),
        passthrough: (can_pass_through && needs_pixels && rendered.is_source_opaque)
            .then_some(Passthrough { len: info.passthrough_len, strip_metadata: &strip_metadata }),
    };
    let encoded = encode_within_limits(rendered.raster, context)?;
    let original_size = (encoded.unpadded_size != upright_size).then_some(upright_size);
    let decoded = encoded.exact_raster.filter(|_| keeps_pixels);
    let decoded = decoded.map(|raster| DecodedImage { bands: vec![raster], is_stripped: false });
    Ok(NormalizedImage { decoded, ..NormalizedImage::new(encoded.data, original_size)? })
}
