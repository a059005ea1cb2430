//! Encodes photographs for a model as the built-in backend does: as 4:2:0 JPEG at quality 85 or lower.

use super::encode_context::EncodeContext;
use crate::format::jpeg::{self, BASELINE_QUALITY};
use crate::format::{Raster, Result, png};

pub const LOSSY_QUALITIES: [u8; 3] = [BASELINE_QUALITY, 75, 60];
/// An image this small cannot be classified reliably and may be mostly padding, so a lossless PNG is tried too.
const MAX_PNG_TRIAL_PIXELS: u64 = 64 * 64;

/// Returns the source if it is no longer than a new encoding, or else the highest-quality encoding within the
/// soft limit, or else the smallest.
pub fn encode_request_photograph(raster: &Raster, context: &EncodeContext) -> Result<Vec<u8>> {
    let mut file =
        context.encode_first_within_limit(LOSSY_QUALITIES, |quality| Ok(jpeg::encode(raster, quality)?))?;
    if let Raster::Packed(rgb) = raster
        && rgb.size.pixel_count() <= MAX_PNG_TRIAL_PIXELS
    {
        file = std::cmp::min_by_key(png::encode(rgb, png::CompressionLevel::Best)?, file, Vec::len);
    }
    Ok(context.try_passthrough(file.len())?.unwrap_or(file))
}
