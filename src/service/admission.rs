//! The admission checks that read an image's bytes, in the harness's order.

use super::sources::{NormalizedInput, normalize_input};
use crate::error::{Code, Error, Result};
use crate::options::{MIB, Options};
use crate::runtime::LARGE_JOB_BUDGET;
use crate::store::SourceEntry;
use imaging::format::{self, Format, Header, JobEstimate, MediaType, Size};
use imaging::normalize::{self, CancellationCheck, DecodedImage, Target};

/// An image that passed admission.
pub struct AdmittedImage {
    /// The bytes to store, or `None` if the input is stored unchanged.
    pub normalized_data: Option<Vec<u8>>,
    /// The media type of the bytes to store.
    pub media_type: MediaType,
    /// The stored raster's size, before any EXIF orientation.
    pub size: Size,
    /// The upright source's size, if normalization downscaled it.
    pub original_size: Option<Size>,
    /// What normalization dropped pixels or frames from.
    pub source: Option<SourceEntry>,
    /// The pixels of the bytes to store, if normalization had them.
    pub decoded: Option<DecodedImage>,
}

/// A limit option, with what an error message says about it.
pub struct Limit {
    pub option_name: &'static str,
    pub maximum: u64,
    pub unit: &'static str,
    pub error_code: Code,
}

impl Limit {
    /// Fails if `actual` exceeds `maximum`. The message starts with `subject`, such as "The image has".
    pub fn check_value(&self, subject: &str, actual: u64) -> Result<()> {
        let Self { option_name, maximum, unit, error_code } = *self;
        if actual <= maximum {
            return Ok(());
        }
        Err(Error::new(
            error_code,
            format!("{subject} {actual} {unit}; the limit is {maximum} ({option_name})."),
        ))
    }

    fn for_pixels(maximum: u64) -> Self {
        Self { option_name: "maxImagePixels", maximum, unit: "pixels", error_code: Code::ImageTooManyPixels }
    }
}

/// Creates the target for normalized images from the `normalizedImageMax*` options.
pub fn create_storage_target(options: &Options) -> Target {
    Target::for_storage(
        options.normalized_image_max_pixels,
        options.normalized_image_max_dimension,
        options.normalized_image_max_bytes,
        options.allow_webp,
    )
}

/// Parses the header of `data`, and runs the checks that need nothing else.
pub fn probe_header(data: &[u8], options: &Options) -> Result<Header> {
    if !options.normalize {
        require_storable_type(Format::detect(data)?)?;
    }
    let header = Header::probe(data)?;
    check_image_size(header.size, options).map(|()| header)
}

/// Applies `maxImagePixels` and `maxImageDimension`.
pub fn check_image_size(size: Size, options: &Options) -> Result<()> {
    let subject = format!("The {size} image has");
    Limit::for_pixels(options.pixel_limit()).check_value(&subject, size.pixel_count())?;
    let dimension_limit = Limit {
        option_name: "maxImageDimension",
        maximum: options.max_image_dimension,
        unit: "pixels on a side",
        error_code: Code::ImageDimensionTooLarge,
    };
    dimension_limit.check_value(&subject, size.long_side().into())
}

/// If `maxImagePixels` is not set, an image over `DEFAULT_MAX_PIXELS` must also fit the memory budget.
pub fn check_memory_estimate(size: Size, estimate: JobEstimate, options: &Options) -> Result<()> {
    if options.max_image_pixels.is_some() || estimate.memory_bytes <= LARGE_JOB_BUDGET.capacity {
        return Ok(());
    }
    let subject =
        format!("The {size} image would take {} MiB to decode, and has", estimate.memory_bytes / MIB);
    Limit::for_pixels(Options::DEFAULT_MAX_PIXELS).check_value(&subject, size.pixel_count())
}

/// Runs the checks that decode `data`. With a `target`, the same pass normalizes it.
pub fn admit_image(
    data: &[u8],
    header: Header,
    declared_type: Option<MediaType>,
    target: Option<&Target>,
    check_cancellation: CancellationCheck,
) -> Result<AdmittedImage> {
    if let Some(target) = target {
        let NormalizedInput { image, source } = normalize_input(data, header, target, check_cancellation)
            .map_err(|error| convert_normalize_error(error, target, Code::ImageTooLarge))?;
        let normalize::NormalizedImage { data, media_type, size, original_size, decoded, .. } = image;
        return Ok(AdmittedImage {
            normalized_data: Some(data),
            media_type,
            size,
            original_size,
            source,
            decoded,
        });
    }

    let media_type = require_storable_type(header.format)?;
    header.parse(data)?.validate()?;
    if let Some(declared_type) = declared_type.filter(|&declared_type| declared_type != media_type) {
        let message =
            format!("mediaType is {}, but the data is {}.", declared_type.as_str(), media_type.as_str());
        return Err(Error::new(Code::ImageTypeMismatch, message));
    }
    Ok(AdmittedImage {
        normalized_data: None,
        media_type,
        size: header.size,
        original_size: None,
        source: None,
        decoded: None,
    })
}

/// Fails for a format that is stored only after conversion.
pub fn require_storable_type(format: &Format) -> Result<MediaType> {
    format.media_type().ok_or_else(|| {
        let reason = format!("the file is {}, which requires the normalize option", format.display_name());
        format::Error::Invalid(reason).into()
    })
}

/// `too_large_code` is the code for a hard byte limit that cannot be met.
pub fn convert_normalize_error(error: normalize::Error, target: &Target, too_large_code: Code) -> Error {
    match error {
        normalize::Error::Format(error) => error.into(),
        normalize::Error::RegionOutside(size) => {
            Error::invalid_target(format!("region is empty or not inside the {size} image"))
        }
        normalize::Error::TooLarge(bytes) => Error::new(
            too_large_code,
            format!("Even at 1x1 the image takes {bytes} bytes; the limit is {}.", target.hard_max_bytes),
        ),
    }
}
