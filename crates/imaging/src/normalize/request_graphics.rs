//! Encodes graphics for a model, within the length of the baseline: the 4:2:0 JPEG at quality 85 that the
//! built-in backend would send.

use std::io;

use super::encode_context::EncodeContext;
use super::palette::encode_with_palette;
use super::photograph::encode_request_photograph;
use super::pixels::expect_packed;
use super::planner::{Encoding, Planner};
use crate::format::{Raster, Result, jpeg};

/// Graphics may be this long whatever the baseline's length, because a request then reaches the harness's
/// limit on the number of images before its limit on bytes.
const FREE_BYTES: usize = 200 << 10;
/// A lossless source is exact, so it is replaced only if it is this many times as long as a new encoding.
const MAX_LOSSLESS_RATIO: f64 = 2.0;

/// Returns a file that is at most as long as the baseline or [`FREE_BYTES`], and if possible is within the
/// soft limit. `raster` must be RGB.
pub fn encode_request_graphics(raster: &Raster, context: &EncodeContext) -> Result<Vec<u8>> {
    let rgb = expect_packed(raster);
    let planner = Planner::new(rgb)?;
    let soft_max_len = context.target.soft_max_bytes as f64;
    let mut max_len = planner.baseline_len().max(FREE_BYTES as f64).min(soft_max_len);
    let mut plan = planner.choose_plan(max_len)?;
    let mut limit = ByteLimit { raster, baseline_len: None };
    if let Some(source) = context.passthrough
        && (!context.is_source_lossless || source.len as f64 <= MAX_LOSSLESS_RATIO * plan.len)
        && let Some(file) = context.try_passthrough(limit.clamp_len(source.len)?)?
    {
        return Ok(file);
    }
    loop {
        (context.check_cancellation)()?;
        let file = match plan.encoding {
            Encoding::Palette { error_per_bit } => {
                encode_with_palette(rgb, error_per_bit)?.map(|file| file.png)
            }
            Encoding::Flat { step } => Some(jpeg::encode_flat(rgb, step)?),
        };
        if let Some(file) = file {
            let allowed_len = limit.clamp_len(file.len())?;
            let is_last_plan = matches!(plan.encoding, Encoding::Flat { step: jpeg::MAX_FLAT_STEP });
            if file.len() == allowed_len && (is_last_plan || context.target.is_within_soft_limit(&file)) {
                return Ok(file);
            }
            if is_last_plan {
                return encode_request_photograph(raster, context);
            }
            // The sample was not representative, so the limit is scaled by the error of its prediction.
            max_len = soft_max_len.min(allowed_len as f64) * plan.len / file.len() as f64;
        }
        plan = planner.choose_flat_plan(max_len)?;
    }
}

/// The greater of [`FREE_BYTES`] and the length of the whole image's baseline, which is computed on demand.
struct ByteLimit<'a> {
    raster: &'a Raster,
    baseline_len: Option<usize>,
}

impl ByteLimit<'_> {
    /// Returns the lesser of `len` and the limit.
    fn clamp_len(&mut self, len: usize) -> io::Result<usize> {
        if len > FREE_BYTES && self.baseline_len.is_none() {
            self.baseline_len = Some(jpeg::compute_libjpeg_len(self.raster, jpeg::BASELINE_QUALITY)?);
        }
        Ok(len.min(self.baseline_len.unwrap_or(0).max(FREE_BYTES)))
    }
}
