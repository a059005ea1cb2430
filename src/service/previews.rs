//! Renders images for the plugin's page. Nothing is cached, and no derivation is registered.

use std::sync::Arc;

use super::admission::{check_memory_estimate, probe_header};
use super::requests::RequestImageBuilder;
use crate::error::{Code, Result};
use crate::options::{MIB, Options};
use imaging::format::{Format, MediaType};
use imaging::normalize::Target;

/// A gallery tile at twice its CSS size.
const THUMBNAIL_PIXELS: u64 = 320 * 240;
/// The size of a converted image, such as an attached HEIC file.
const FULL_SIZE_PIXELS: u64 = 4096 * 4096;
const MAX_SIDE: u64 = 8192;
const MAX_BYTES: u64 = 32 * MIB;

/// The size of a [`Preview`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PreviewSize {
    /// Downscaled for the gallery.
    Thumbnail,
    /// The stored bytes, or a conversion if a browser cannot decode them.
    Full,
}

/// An image that a browser can decode.
pub struct Preview {
    /// The encoded image.
    pub data: Vec<u8>,
    /// The media type of `data`.
    pub media_type: MediaType,
}

/// Renders previews on the store's worker pools.
pub struct PreviewRenderer {
    builder: Arc<RequestImageBuilder>,
}

impl PreviewRenderer {
    pub(super) fn new(builder: Arc<RequestImageBuilder>) -> Self {
        Self { builder }
    }

    /// An attached file has passed no admission, so `data` is checked against the default limits. The
    /// configured limits do not apply to reads.
    pub async fn render_preview(&self, data: Vec<u8>, size: PreviewSize) -> Result<Preview> {
        let limits = Options { normalize: true, ..Options::default() };
        let header = probe_header(&data, &limits)?;
        let max_pixels = match (size, Format::detect(&data)?.media_type()) {
            (PreviewSize::Full, Some(media_type)) => return Ok(Preview { data, media_type }),
            (PreviewSize::Full, None) => FULL_SIZE_PIXELS,
            (PreviewSize::Thumbnail, _) => THUMBNAIL_PIXELS,
        };
        let target = Target::for_storage(max_pixels, MAX_SIDE, MAX_BYTES, false);
        let (data, estimate) = self.builder.estimate_job(data, target).await?;
        check_memory_estimate(header.size, estimate, &limits)?;
        let image = self.builder.build_from_bytes(data, target, Code::ImageTooLarge).await?;
        Ok(Preview { data: image.data, media_type: image.media_type })
    }
}
