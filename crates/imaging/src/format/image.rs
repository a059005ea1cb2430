//! A parsed file, and the values that it reports.

use std::ops::Range;

use super::{Orientation, Region, Result, Scale, Sink, Size, animation};

/// A file whose container has been parsed. Its pixel data has not been validated.
pub trait Image: Send + Sync {
    /// The properties that the headers declare.
    fn info(&self) -> &ImageInfo;

    /// The colour space, if the file declares one.
    fn colour_profile(&self) -> Option<Profile> {
        None
    }

    /// Estimates each operation's peak memory on a pool of `thread_count` threads, decoding at `scale`.
    fn estimate_memory(&self, scale: Scale, thread_count: usize) -> Result<MemoryEstimate>;

    /// Runs every decoding step that can fail, on every frame, and discards the pixels.
    fn validate(&self) -> Result<()> {
        self.decode(Strictness::Strict, Scale::FULL, &mut |_| Ok(()))
    }

    /// Validates a file that [supports passthrough](ImageInfo::supports_passthrough), and returns a copy
    /// without metadata. Returns `None` if the copy would contain unused bytes, which can hide data, or
    /// would cause a warning in a strict decoder.
    ///
    /// If there is a copy, `sink` has received either no band, or those of [`Image::decode`] at full scale.
    fn strip_metadata(&self, _sink: Option<Sink>) -> Result<Option<Vec<u8>>> {
        self.validate().map(|()| None)
    }

    /// Decodes the first frame into `sink`. `scale` must be [`Scale::FULL`] unless the file
    /// [supports scaling](ImageInfo::supports_scaling).
    fn decode(&self, strictness: Strictness, scale: Scale, sink: Sink) -> Result<()>;

    /// As [`decode`](Self::decode), but the samples outside `region`, which is in the coordinates of the
    /// raster at full scale, are unspecified, and the rows below it may be missing.
    fn decode_region(&self, strictness: Strictness, scale: Scale, _region: Region, sink: Sink) -> Result<()> {
        self.decode(strictness, scale, sink)
    }

    /// Whether this is a crop of an image that is known to have a visible pixel. Its alpha then applies even
    /// if it is zero everywhere.
    fn is_crop_of_visible_image(&self) -> bool {
        false
    }

    /// The number of frames of an animation, or else the number of pages. At least 1.
    fn count_frames(&self) -> u32 {
        1
    }

    /// Parses the pages at `indices`, if the format has pages.
    fn parse_pages(&self, _indices: Range<u32>) -> Vec<Result<Box<dyn Image + '_>>> {
        Vec::new()
    }

    /// Lazily decodes the frames of an [animation](ImageInfo::is_animated).
    fn decode_frames(&self) -> animation::Frames<'_> {
        Box::new(std::iter::empty())
    }
}

/// The properties that a file's headers declare.
#[derive(Clone, Copy)]
pub struct ImageInfo {
    /// The output size of [`Image::decode`] at full scale.
    pub size: Size,
    /// The transform that makes the raster upright.
    pub orientation: Orientation,
    /// Whether the file is one frame of 8-bit RGB in an encoding that every consumer supports.
    pub supports_passthrough: bool,
    /// The length of a PNG or JPEG file, which a model may be sent unchanged. Otherwise 0.
    pub passthrough_len: usize,
    /// Whether the headers show that the file is no longer than the built-in backend's JPEG of it would be.
    pub is_compact_jpeg: bool,
    /// Whether the decoder can reduce the image to a smaller [`Scale`].
    pub supports_scaling: bool,
    /// Whether more frames may follow the first.
    pub is_animated: bool,
    /// Whether the compression is lossless.
    pub is_lossless: bool,
    /// Whether the file declares transparency, even if every pixel is opaque.
    pub has_alpha: bool,
}

impl ImageInfo {
    /// An upright image of `size` with every flag cleared.
    pub(super) fn new(size: Size) -> Self {
        Self {
            size,
            orientation: Orientation::UPRIGHT,
            supports_passthrough: false,
            passthrough_len: 0,
            is_compact_jpeg: false,
            supports_scaling: false,
            is_animated: false,
            is_lossless: false,
            has_alpha: false,
        }
    }
}

/// Upper bounds on the memory of each [`Image`] operation, including the allocations of libraries.
#[derive(Clone, Copy, Default)]
pub struct MemoryEstimate {
    /// The peak of [`Image::validate`].
    pub validate_bytes: u64,
    /// The peak of [`Image::strip_metadata`], including its result.
    pub strip_bytes: u64,
    /// The peak of [`Image::decode`], including the bands that it passes to the sink.
    pub decode_bytes: u64,
    /// The maximum number of rows in a band.
    pub band_height: u32,
    /// The maximum size of a pixel in a band.
    pub bytes_per_pixel: u64,
    /// The sum of the frames' pixel counts.
    pub pixel_count: u64,
}

/// The resources that a job requires, excluding its input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct JobEstimate {
    /// An upper bound on the peak memory.
    pub memory_bytes: u64,
    /// The sum of the frames' pixel counts, which approximates the running time.
    pub pixel_count: u64,
}

/// An embedded colour space.
#[derive(Clone)]
pub enum Profile {
    /// An ICC profile.
    Icc(Vec<u8>),
    /// Adobe RGB (1998), which cameras declare in EXIF.
    AdobeRgb,
    /// sRGB with its transfer function or primaries replaced.
    Calibrated {
        /// The exponent that converts samples to linear light.
        gamma: Option<f32>,
        /// The CIE xy coordinates of white, red, green and blue.
        chromaticities: Option<[[f32; 2]; 4]>,
    },
    /// ITU-T H.273 code points.
    Cicp {
        /// The `ColourPrimaries` value.
        primaries: u8,
        /// The `TransferCharacteristics` value.
        transfer: u8,
    },
}

impl Profile {
    /// The maximum length of an ICC profile. Press profiles, the largest in use, are under 3 MiB.
    pub const MAX_ICC_BYTES: usize = 4 << 20;

    /// Concatenates `parts`. Returns `None` if the result would be empty or exceed `MAX_ICC_BYTES`.
    pub(super) fn from_icc_parts(parts: &[&[u8]]) -> Option<Self> {
        let len = parts.iter().map(|part| part.len()).sum();
        (1..=Self::MAX_ICC_BYTES).contains(&len).then(|| Self::Icc(parts.concat()))
    }
}

/// How [`Image::decode`] handles damaged data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strictness {
    /// Fail wherever [`Image::validate`] fails, except on one of a PNG's two checksums. Used for uploads.
    Strict,
    /// Decode as much as possible. Used for stored objects, which another backend may have admitted.
    Lenient,
}
