//! Chooses between a palette PNG and a 4:4:4 JPEG with a flat table, by trying them on a sample. Lengths and
//! errors are judged relative to the sample's baseline, which cancels most of the sampling error.

use std::io;

use super::palette::encode_with_palette;
use super::pixels::expect_packed;
use super::sample::sample_tiles;
use crate::format::jpeg::{self, BASELINE_QUALITY, FlatChoice, FlatPredictor, Prediction};
use crate::format::{Plane, Raster};

/// The fraction of a byte limit that a plan may take, which leaves room for the sampling error.
const LIMIT_HEADROOM: f64 = 0.95;
/// The fraction of the baseline's length that a JPEG aims for.
const GOAL_LENGTH_RATIO: f64 = 0.75;
/// Quality is not traded for bytes below this length.
const NEGLIGIBLE_LEN: f64 = 4096.0;
/// A JPEG exceeds the goal length until its error is this many times below the baseline's: 2 dB.
const MIN_GAIN: f64 = 1.6;
/// A JPEG is shorter than the goal length if its error is this many times below the baseline's: 7 dB.
const MAX_GAIN: f64 = 5.0;
/// The step at which a JPEG is compared with a palette.
const TRIAL_STEP: u8 = 14;
/// The fraction of the baseline's error below which a lower error is worth little.
const NEGLIGIBLE_ERROR_RATIO: f64 = 0.05;
/// A palette's `error_per_bit` is one of these times the baseline's RMS error in the blocks that are not
/// solid. The second is for a palette that is longer than the baseline with the first.
const PALETTE_COARSENESS: [f64; 2] = [7.0, 14.0];
/// The baseline blurs coloured text far more than this, which must not posterize a photograph on the page.
const MAX_DETAIL_ERROR: f64 = 6.0;

#[derive(Clone, Copy)]
pub enum Encoding {
    Palette { error_per_bit: f64 },
    Flat { step: u8 },
}

pub struct Plan {
    pub encoding: Encoding,
    /// The predicted length of the whole image's file.
    pub len: f64,
}

pub struct Planner {
    /// RGB.
    sample: Raster,
    /// The image's pixel count divided by the sample's.
    area_ratio: f64,
    predictor: FlatPredictor,
    baseline: Prediction,
}

impl Planner {
    pub fn new(rgb: &Plane) -> io::Result<Self> {
        let sample = Raster::Packed(sample_tiles(rgb)?);
        let (predictor, baseline_len) = rayon::join(
            || FlatPredictor::new(expect_packed(&sample)),
            || jpeg::compute_libjpeg_len(&sample, BASELINE_QUALITY),
        );
        let predictor = predictor?;
        let baseline =
            Prediction { len: baseline_len?, error: predictor.predict_subsampled_error(BASELINE_QUALITY) };
        let area_ratio = rgb.size.pixel_count() as f64 / sample.size().pixel_count() as f64;
        Ok(Self { sample, area_ratio, predictor, baseline })
    }

    /// The predicted length of the whole image's baseline.
    pub fn baseline_len(&self) -> f64 {
        self.scale_len(self.baseline)
    }

    /// If no plan is within `max_len`, returns the shortest JPEG.
    pub fn choose_plan(&self, max_len: f64) -> io::Result<Plan> {
        let detail_error = (self.baseline.error / self.predictor.detail_share().max(0.001)).sqrt();
        let [fine, coarse] =
            PALETTE_COARSENESS.map(|coarseness| coarseness * detail_error.min(MAX_DETAIL_ERROR));
        let (flat, palette) =
            rayon::join(|| self.predictor.predict_step(TRIAL_STEP), || self.predict_palette(fine));
        let flat_cost = self.compute_cost(flat?);
        let is_better = |palette: &Prediction| {
            self.compute_cost(*palette) <= flat_cost && palette.error * MIN_GAIN <= self.baseline.error
        };
        let create_plan = |error_per_bit, prediction| {
            let plan =
                Plan { encoding: Encoding::Palette { error_per_bit }, len: self.scale_len(prediction) };
            (plan.len <= LIMIT_HEADROOM * self.baseline_len().max(NEGLIGIBLE_LEN).min(max_len))
                .then_some(plan)
        };
        if let Some(prediction) = palette?.filter(is_better) {
            if let Some(plan) = create_plan(fine, prediction) {
                return Ok(plan);
            }
            let coarse_prediction = self.predict_palette(coarse)?.filter(is_better);
            if let Some(plan) = coarse_prediction.and_then(|prediction| create_plan(coarse, prediction)) {
                return Ok(plan);
            }
        }
        self.choose_flat_plan(max_len)
    }

    /// If no JPEG is within `max_len`, returns the shortest.
    pub fn choose_flat_plan(&self, max_len: f64) -> io::Result<Plan> {
        let goal_len = GOAL_LENGTH_RATIO * self.baseline_len();
        let FlatChoice { step, prediction } = self.predictor.find_finest_step(|prediction| {
            let len = self.scale_len(prediction);
            let max_gain = if len <= goal_len { MAX_GAIN } else { MIN_GAIN };
            len <= LIMIT_HEADROOM * max_len
                && (len <= NEGLIGIBLE_LEN || prediction.error * max_gain >= self.baseline.error)
        })?;
        Ok(Plan { encoding: Encoding::Flat { step }, len: self.scale_len(prediction) })
    }

    fn predict_palette(&self, error_per_bit: f64) -> io::Result<Option<Prediction>> {
        let file = encode_with_palette(expect_packed(&self.sample), error_per_bit)?;
        Ok(file.map(|file| Prediction { len: file.png.len(), error: file.error }))
    }

    /// A JPEG's error falls with about the cube of its length, so this cost varies little with its step.
    fn compute_cost(&self, Prediction { len, error }: Prediction) -> f64 {
        let len = len as f64;
        (error + NEGLIGIBLE_ERROR_RATIO * self.baseline.error) * len * len * len
    }

    fn scale_len(&self, prediction: Prediction) -> f64 {
        prediction.len as f64 * self.area_ratio
    }
}
