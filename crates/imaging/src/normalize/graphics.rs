//! Encodes opaque screenshots, diagrams and scans for storage, losslessly if possible.

use std::borrow::Cow;
use std::io;

use super::classifier::ContentClass;
use super::encode_context::EncodeContext;
use super::pixels::map_plane;
use super::sample::sample_tiles;
use crate::format::jpeg::{self, FlatPredictor};
use crate::format::png::{self, CompressionLevel};
use crate::format::{Channels, Plane, Result};

/// The mean squared error of a JPEG, 47 dB. It is low because each request resizes and encodes it again.
const JPEG_ERROR: f64 = 1.3;
/// The highest mean squared error, 42 dB, of a downscaled bilevel image that has fewer grey levels.
const MAX_GREY_LEVEL_ERROR: f64 = 4.1;
/// A lossless PNG is preferred if it is at most this many times the length of the JPEG.
const MAX_PNG_TO_JPEG_RATIO: f64 = 1.15;
/// The largest factor by which a PNG's length may be overestimated.
const PNG_ESTIMATE_MARGIN: f64 = 1.4;

/// Returns the highest-quality encoding within the soft limit, or else the smallest.
pub fn encode_stored_graphics(rgb: &Plane, context: &EncodeContext) -> Result<Vec<u8>> {
    let target = context.target;
    let png_input = if context.content_class == ContentClass::Bilevel && context.is_resized {
        quantize_grey_levels(rgb)?
    } else {
        Cow::Borrowed(rgb)
    };
    // A lossless source is stored losslessly if it fits, so that only the request encoding is lossy.
    let mut png_file = None;
    let (png_encoder, jpeg_file) = if context.is_source_lossless {
        let png_encoder = png::Encoder::new(&png_input)?;
        png_file = try_encode_png(&png_encoder, target.soft_max_bytes as f64 * PNG_ESTIMATE_MARGIN)?;
        if let Some(file) = png_file.take_if(|file| target.is_within_soft_limit(file)) {
            return Ok(file);
        }
        (png_encoder, encode_jpeg(rgb, context)?)
    } else {
        let (png_encoder, jpeg_file) =
            rayon::join(|| png::Encoder::new(&png_input), || encode_jpeg(rgb, context));
        (png_encoder?, jpeg_file?)
    };
    let max_png_bytes = (jpeg_file.len() as f64 * MAX_PNG_TO_JPEG_RATIO).min(target.soft_max_bytes as f64);
    // The PNG of a lossy source is no more exact, so it is not worth a trial that will probably fail.
    if !context.is_source_lossless {
        png_file = try_encode_png(&png_encoder, max_png_bytes)?;
    }
    let is_preferred = |file: &Vec<u8>| file.len() as f64 <= max_png_bytes || file.len() < jpeg_file.len();
    Ok(png_file.filter(is_preferred).unwrap_or(jpeg_file))
}

/// Skips the encoding if its estimated length exceeds `max_estimated_len`.
fn try_encode_png(encoder: &png::Encoder, max_estimated_len: f64) -> io::Result<Option<Vec<u8>>> {
    (encoder.estimated_len() as f64 <= max_estimated_len)
        .then(|| encoder.encode(CompressionLevel::Fast))
        .transpose()
}

/// Aims for [`JPEG_ERROR`], or for the soft limit if that is tighter.
fn encode_jpeg(rgb: &Plane, context: &EncodeContext) -> Result<Vec<u8>> {
    let sample = sample_tiles(rgb)?;
    let predictor = FlatPredictor::new(&sample)?;
    let soft_max_bytes = context.target.soft_max_bytes as f64;
    let mut max_sample_len = soft_max_bytes * sample.data.len() as f64 / rgb.data.len() as f64;
    // The error of a mostly blank page is concentrated in its text.
    let min_error = JPEG_ERROR * (3.0 * predictor.detail_share()).min(1.0) / 1.5;
    loop {
        (context.check_cancellation)()?;
        let choice = predictor.find_finest_step(|prediction| {
            prediction.error >= min_error && prediction.len as f64 <= max_sample_len
        })?;
        let file = jpeg::encode_flat(rgb, choice.step)?;
        if context.target.is_within_soft_limit(&file) || choice.step == jpeg::MAX_FLAT_STEP {
            return Ok(file);
        }
        max_sample_len = choice.prediction.len as f64 * soft_max_bytes / file.len() as f64;
    }
}

/// Downscaling a bilevel image produces 256 grey levels, but 16 or 32 are usually enough.
fn quantize_grey_levels(rgb: &Plane) -> io::Result<Cow<'_, Plane>> {
    if rgb.data.as_chunks().0.iter().all(|[red, green, blue]| red == green && green == blue) {
        for max_level in [15, 31] {
            let nearest_level: [u8; 256] = std::array::from_fn(|value| {
                (((value * max_level + 127) / 255 * 255 + max_level / 2) / max_level) as u8
            });
            let quantized =
                map_plane(rgb, Channels::Rgb, |[grey, _, _]| [nearest_level[usize::from(grey)]; 3])?;
            if compute_mean_squared_error(&rgb.data, &quantized.data) <= MAX_GREY_LEVEL_ERROR {
                return Ok(Cow::Owned(quantized));
            }
        }
    }
    Ok(Cow::Borrowed(rgb))
}

fn compute_mean_squared_error(reference: &[u8], actual: &[u8]) -> f64 {
    /// Small enough that a chunk's sum fits in an `i32`, which vectorizes well.
    const CHUNK_LEN: usize = 4096;
    let sum_squared_errors = |(reference, actual): (&[u8], &[u8])| {
        let errors = reference
            .iter()
            .zip(actual)
            .map(|(&reference, &actual)| i32::from(reference) - i32::from(actual));
        i64::from(errors.map(|error| error.pow(2)).sum::<i32>())
    };
    let total_error: i64 =
        reference.chunks(CHUNK_LEN).zip(actual.chunks(CHUNK_LEN)).map(sum_squared_errors).sum();
    total_error as f64 / reference.len() as f64
}
