//! The pixels of a file that was just normalized, which spare its first request image the decoding.

use std::sync::Mutex;

use super::Target;
use crate::format::{Image, ImageInfo, MemoryEstimate, Profile, Raster, Result, Scale, Sink, Strictness};
use crate::format::{MediaType, Size};
use crate::memory;

/// The default limit for a stored image. The pixels of a larger one are not kept.
pub const MAX_DECODED_PIXELS: u64 = 2048 * 2048;

/// What [`Image::decode`] gives for one still image at full scale.
pub struct DecodedImage {
    pub(super) bands: Vec<Raster>,
    /// Whether the file is a result of [`Image::strip_metadata`], which then returns it unchanged.
    pub(super) is_stripped: bool,
}

impl DecodedImage {
    /// The memory that the pixels take.
    pub fn byte_count(&self) -> u64 {
        let count_band_bytes = |band: &Raster| match band {
            Raster::Packed(plane) => plane.data.capacity(),
            Raster::YCbCr { planes, .. } => planes.iter().map(|plane| plane.data.capacity()).sum(),
        };
        self.bands.iter().map(count_band_bytes).sum::<usize>() as u64
    }
}

impl Target {
    /// Whether normalization returns `file` unchanged, given that it is a result of normalization.
    pub fn accepts_unchanged(&self, media_type: MediaType, size: Size, file: &[u8]) -> bool {
        !self.is_for_model
            && (self.allow_webp || media_type != MediaType::Webp)
            && self.bounds.fit_size(size) == size
            && self.is_within_soft_limit(file)
    }
}

/// Behaves as `image`, but answers the first full-scale decoding from memory.
pub struct PredecodedImage<'a> {
    image: &'a dyn Image,
    stripped_file: Option<&'a [u8]>,
    bands: Mutex<Option<Vec<Raster>>>,
}

impl<'a> PredecodedImage<'a> {
    /// `image` and `decoded` must both be of the file `data`.
    pub fn new(data: &'a [u8], image: &'a dyn Image, decoded: DecodedImage) -> Self {
        let DecodedImage { bands, is_stripped } = decoded;
        Self { image, stripped_file: is_stripped.then_some(data), bands: Mutex::new(Some(bands)) }
    }
}

impl Image for PredecodedImage<'_> {
    fn info(&self) -> &ImageInfo {
        self.image.info()
    }

    fn colour_profile(&self) -> Option<Profile> {
        self.image.colour_profile()
    }

    fn estimate_memory(&self, scale: Scale, thread_count: usize) -> Result<MemoryEstimate> {
        self.image.estimate_memory(scale, thread_count)
    }

    fn strip_metadata(&self, sink: Option<Sink>) -> Result<Option<Vec<u8>>> {
        match self.stripped_file {
            Some(file) => Ok(Some(memory::try_concat(&[file])?)),
            None => self.image.strip_metadata(sink),
        }
    }

    fn decode(&self, strictness: Strictness, scale: Scale, sink: Sink) -> Result<()> {
        let bands = self.bands.lock().ok().and_then(|mut bands| bands.take());
        match bands.filter(|_| scale == Scale::FULL) {
            Some(bands) => Ok(bands.into_iter().try_for_each(sink)?),
            None => self.image.decode(strictness, scale, sink),
        }
    }
}
