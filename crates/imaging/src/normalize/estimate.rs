//! Estimates the memory and work of normalizing an image, from its headers.

use super::convolution::{STRIP_ROWS, TILE_WIDTH};
use super::decoded::MAX_DECODED_PIXELS;
use super::render::choose_decode_scales;
use super::{Region, Target};
use crate::format::animation::Compositor;
use crate::format::{Header, Image, JobEstimate, MemoryEstimate, Result, Size};

/// A colour profile with its tables, and the encoders' state.
const FIXED_BYTES: u64 = 20 << 20;
/// Per output pixel: two rasters, and an encoder's tokens and output for incompressible input.
const BYTES_PER_OPAQUE_PIXEL: u64 = 32;
/// Higher, because libwebp compresses alpha with its lossless encoder.
const BYTES_PER_TRANSPARENT_PIXEL: u64 = 56;
/// The filter weights for one source row or column, in up to three planes.
const WEIGHT_BYTES_PER_LINE: u64 = 192;
/// The scratch vectors for one source row or column of a tile.
const SCRATCH_BYTES_PER_LINE: u64 = 2 * 80;

/// The estimate for [`normalize_image`](super::normalize_image) on a pool of `thread_count` threads.
/// Fails if the headers are invalid.
pub fn estimate_job(
    data: &[u8],
    header: Header,
    target: &Target,
    thread_count: usize,
) -> Result<JobEstimate> {
    estimate_parsed_job(&*header.parse(data)?, target, thread_count)
}

/// As [`estimate_job`], for a parsed image.
pub fn estimate_parsed_job(image: &dyn Image, target: &Target, thread_count: usize) -> Result<JobEstimate> {
    let info = image.info();
    let upright_size = info.orientation.apply(info.size);
    let is_valid_size = |size: &Size| size.fits_at(0, 0, upright_size) && size.pixel_count() > 0;
    let region_size = target.region.map(Region::size).filter(is_valid_size).unwrap_or(upright_size);
    let output_size = target.bounds.fit_size(region_size);
    let scale = choose_decode_scales(info, region_size, output_size).graphics;
    let estimate = image.estimate_memory(scale, thread_count.max(1))?;

    // The search for a non-blank frame holds a compositor as well as the first frame's output.
    let frame_search_bytes = if info.is_animated {
        Compositor::BYTES_PER_PIXEL * info.size.pixel_count() + 8 * output_size.pixel_count()
    } else {
        0
    };
    let resample_bytes = estimate_resample_bytes(
        &estimate,
        scale.apply(info.size),
        info.orientation.apply(output_size),
        thread_count,
    );
    let render_bytes = estimate.decode_bytes + frame_search_bytes + resample_bytes;
    let output_pixels = target.pad_size(output_size).pixel_count();
    let bytes_per_pixel = if info.has_alpha && !target.is_for_model {
        BYTES_PER_TRANSPARENT_PIXEL
    } else {
        BYTES_PER_OPAQUE_PIXEL
    };
    let encode_bytes = output_pixels.saturating_mul(bytes_per_pixel);
    // Stripping a small file also decodes it.
    let kept_decode_bytes =
        if info.size.pixel_count() <= MAX_DECODED_PIXELS { estimate.decode_bytes } else { 0 };
    let strip_bytes = estimate.strip_bytes + kept_decode_bytes + 4 * output_pixels;
    Ok(JobEstimate {
        memory_bytes: FIXED_BYTES + strip_bytes.max(render_bytes).max(encode_bytes),
        pixel_count: estimate.pixel_count,
    })
}

/// Covers the buffered bands, each thread's scratch space, the filter weights and the output.
fn estimate_resample_bytes(
    estimate: &MemoryEstimate,
    source_size: Size,
    output_size: Size,
    thread_count: usize,
) -> u64 {
    /// How far the filter extends beyond a strip or a tile, in output pixels.
    const FILTER_MARGIN: u64 = 8;
    let [width, height] = [source_size.width, source_size.height].map(u64::from);
    let band_height = u64::from(estimate.band_height);
    let strip_source_rows = (STRIP_ROWS as u64 + FILTER_MARGIN) * height.div_ceil(output_size.height.into());
    // A band that is the whole frame is already in the decoder's estimate.
    let buffered_rows = if band_height >= height { 0 } else { height.min(band_height + strip_source_rows) };
    let tile_source_columns =
        (2 * width).min((TILE_WIDTH as u64 + FILTER_MARGIN) * width.div_ceil(output_size.width.into()));
    let concurrent_strips =
        (thread_count as u64).min(u64::from(output_size.height).div_ceil(STRIP_ROWS as u64));
    let scratch_bytes =
        (tile_source_columns + height.min(strip_source_rows)) * concurrent_strips * SCRATCH_BYTES_PER_LINE;
    let bytes_per_channel = width * buffered_rows + scratch_bytes + output_size.pixel_count();
    bytes_per_channel * estimate.bytes_per_pixel + (width + height) * WEIGHT_BYTES_PER_LINE
}
