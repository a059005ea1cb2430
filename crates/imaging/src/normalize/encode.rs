//! Chooses the format, the quality and, if necessary, a smaller size to meet the byte limits.

use std::borrow::Cow;

use super::Error;
use super::background::{WHITE, choose_background, flatten_alpha, pad_plane};
use super::classifier::ContentClass;
use super::downscaler::Downscaler;
use super::encode_context::EncodeContext;
use super::geometry::{Region, scale_long_side};
use super::graphics::encode_stored_graphics;
use super::photograph::{LOSSY_QUALITIES, encode_request_photograph};
use super::pixels::{expect_packed, pack_raster};
use super::request_graphics::encode_request_graphics;
use crate::format::png::CompressionLevel;
use crate::format::{self, Orientation, Raster, Scale, Size, jpeg, png, webp};

pub struct EncodedImage {
    pub data: Vec<u8>,
    pub unpadded_size: Size,
    /// The raster that `data` decodes to, if that is the source.
    pub exact_raster: Option<Raster>,
}

#[derive(Clone, Copy)]
enum Encoding {
    Png,
    Jpeg { quality: u8 },
    Webp { quality: u8 },
}

/// Encodes `source`, downscaling it until the result meets the target's hard limit.
pub fn encode_within_limits(mut source: Raster, mut context: EncodeContext) -> Result<EncodedImage, Error> {
    let target = context.target;
    let mut background = WHITE;
    if let Raster::Packed(plane) = &mut source
        && target.is_for_model
        && plane.channels.has_alpha()
    {
        background = choose_background(plane);
        *plane = flatten_alpha(plane, background)?;
    }
    let mut raster = Cow::Borrowed(&source);
    let mut is_padding_allowed = true;
    loop {
        let size = raster.size();
        let padded_size = if is_padding_allowed { target.pad_size(size) } else { size };
        if padded_size != size {
            let plane = pack_raster(raster.into_owned())?;
            raster = Cow::Owned(Raster::Packed(pad_plane(&plane, padded_size, background)?));
        }
        let data = encode_at_best_quality(&raster, &context)?;
        let encoded_bytes = data.len() as u64;
        if encoded_bytes <= target.hard_max_bytes {
            let is_exact = matches!(raster, Cow::Borrowed(_))
                && !target.is_for_model
                && !(context.content_class == ContentClass::Bilevel && context.is_resized)
                && data.starts_with(png::SIGNATURE);
            return Ok(EncodedImage { data, unpadded_size: size, exact_raster: is_exact.then_some(source) });
        }
        if padded_size.pixel_count() == 1 {
            return Err(Error::TooLarge(encoded_bytes));
        }
        is_padding_allowed = size.pixel_count() > 1;
        let long_side = target.shrink_policy.compute_next_long_side(
            size.long_side(),
            encoded_bytes,
            target.hard_max_bytes,
        );
        let next_size = scale_long_side(source.size(), long_side.into());
        let mut downscaler = Downscaler::new(
            Region::from_size(source.size()),
            Scale::FULL,
            next_size,
            Orientation::UPRIGHT,
            false,
        );
        downscaler.push_band(source.clone())?;
        raster = Cow::Owned(downscaler.into_raster()?);
        context.is_resized = true;
        context.passthrough = None;
    }
}

/// Returns the highest-quality encoding within the soft limit, or else the smallest.
fn encode_at_best_quality(raster: &Raster, context: &EncodeContext) -> format::Result<Vec<u8>> {
    (context.check_cancellation)()?;
    let long_side = raster.size().long_side();
    let is_graphics = context.content_class != ContentClass::Photograph;
    let mut encodings = Vec::new();
    if raster.has_alpha() {
        if context.target.allow_webp && long_side <= webp::MAX_SIDE {
            encodings.extend(LOSSY_QUALITIES.map(|quality| Encoding::Webp { quality }));
        }
    } else if long_side <= jpeg::MAX_SIDE {
        match (is_graphics, context.target.is_for_model) {
            (true, true) => return encode_request_graphics(raster, context),
            (true, false) => return encode_stored_graphics(expect_packed(raster), context),
            (false, true) => return encode_request_photograph(raster, context),
            (false, false) => encodings.extend(LOSSY_QUALITIES.map(|quality| Encoding::Jpeg { quality })),
        }
    }
    let prefers_lossless = context.is_source_lossless && (is_graphics || !context.is_resized);
    if prefers_lossless || encodings.is_empty() {
        encodings.insert(0, Encoding::Png);
    }
    context.encode_first_within_limit(encodings, |encoding| {
        Ok(match encoding {
            Encoding::Jpeg { quality } => jpeg::encode(raster, quality)?,
            Encoding::Png => png::encode(expect_packed(raster), CompressionLevel::Fast)?,
            Encoding::Webp { quality } => webp::encode(expect_packed(raster), quality)?,
        })
    })
}
