//! Encodes graphics as 4:4:4 JPEG with one quantization step for every AC coefficient, which minimizes the
//! squared error for a given length. The file is progressive, with one AC scan for each component, because
//! only that coding process has a code for a run of empty blocks.

use std::io;

use fearless_simd::{Simd, f32x16, i32x16, prelude::*};

use super::block_transform::TransformedStrip;
use super::coefficients::{LANES, ZIGZAG};
use super::entropy_encoder::{TokenBatch, TokenStream, get_ac_offset, get_dc_offset};
use super::quantizer::{QuantizedGroup, Quantizer, StepTable, scale_standard_tables};
use super::scan_writer::{FileWriter, StripLayout};
use crate::format::Plane;
use crate::simd::vectorized;

const SOF_PROGRESSIVE: u8 = 0xc2;
/// About as coarse as the standard tables at quality 60.
pub const MAX_FLAT_STEP: u8 = 48;
const STEPS: [u8; 23] =
    [2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 16, 18, 20, 22, 25, 28, 32, 36, 42, MAX_FLAT_STEP];
/// One DC step is one sample level, so a solid block keeps its colour.
const DC_STEP: u8 = 8;
const ROUNDING_BIAS: f32 = 0.45;
/// By component, the mean squared error in RGB that a squared error of 1 causes.
const ERROR_WEIGHTS: [f64; 3] = [1.0, 1.086, 0.825];
/// The mean squared error of rounding to 8 bits in the conversions to and from YCbCr.
const ROUNDING_ERROR: f64 = 0.3;

/// Encodes `rgb` with the AC quantization step `step`, which must be positive.
pub fn encode_flat(rgb: &Plane, step: u8) -> io::Result<Vec<u8>> {
    let layout = StripLayout::new(rgb.size, 1);
    let quantizer = create_quantizer(step);
    let strips = layout.map_strips(|top, bottom| {
        let strip = TransformedStrip::new(rgb, top, bottom)?;
        Ok(StripTokens { dc: tokenize_dc(&strip)?, ac: tokenize_ac::<false>(&strip, &quantizer)?.streams })
    })?;
    create_writer(&layout, step, strips.iter().map(|strip| &strip.dc), strips.iter().map(|strip| &strip.ac))
        .write_file()
}

struct StripTokens {
    dc: TokenStream,
    ac: [TokenStream; 3],
}

/// The predicted result of an encoding.
#[derive(Clone, Copy, Debug)]
pub struct Prediction {
    /// The length of the file in bytes.
    pub len: usize,
    /// The mean squared error of an RGB sample.
    pub error: f64,
}

/// A quantization step and its prediction.
#[derive(Clone, Copy)]
pub struct FlatChoice {
    /// The step for [`encode_flat`].
    pub step: u8,
    /// The result on the predictor's sample.
    pub prediction: Prediction,
}

/// Predicts [`encode_flat`] at any step from coefficients that are computed once.
pub struct FlatPredictor {
    layout: StripLayout,
    strip: TransformedStrip,
    dc_tokens: TokenStream,
}

impl FlatPredictor {
    /// `rgb` should be a small sample: the predictor holds up to 12 bytes for each pixel.
    pub fn new(rgb: &Plane) -> io::Result<Self> {
        let strip = TransformedStrip::new(rgb, 0, rgb.size.height as usize)?;
        Ok(Self { layout: StripLayout::new(rgb.size, 1), dc_tokens: tokenize_dc(&strip)?, strip })
    }

    /// The fraction of the blocks that are not one colour.
    pub fn detail_share(&self) -> f64 {
        self.strip.detailed_blocks.len() as f64 / self.strip.means[0].len() as f64
    }

    /// Returns the smallest step whose prediction `is_acceptable`, or else [`MAX_FLAT_STEP`]. The predicate
    /// must also hold for every larger step.
    pub fn find_finest_step(&self, is_acceptable: impl Fn(Prediction) -> bool) -> io::Result<FlatChoice> {
        let mut candidates = &STEPS[..];
        let mut finest = None;
        while let Some(&step) = candidates.get(candidates.len() / 2) {
            let prediction = self.predict_step(step)?;
            let (finer, coarser) = candidates.split_at(candidates.len() / 2);
            candidates = &coarser[1..];
            if is_acceptable(prediction) || step == MAX_FLAT_STEP {
                finest = Some(FlatChoice { step, prediction });
                candidates = finer;
            }
        }
        Ok(finest.expect("the search reaches MAX_FLAT_STEP if it accepts no other step"))
    }

    /// Quantizes the coefficients with `step`, and counts their bits.
    pub fn predict_step(&self, step: u8) -> io::Result<Prediction> {
        let AcTokens { streams, squared_error } = tokenize_ac::<true>(&self.strip, &create_quantizer(step))?;
        let writer = create_writer(&self.layout, step, [&self.dc_tokens].into_iter(), [&streams].into_iter());
        let error = self.compute_mean_error(squared_error * f64::from(step).powi(2));
        Ok(Prediction { len: writer.compute_min_len(), error })
    }

    /// Predicts the mean squared error of a 4:2:0 JPEG at `quality`. Subsampling is modelled as discarding
    /// the upper half of the chroma frequencies on each axis.
    pub fn predict_subsampled_error(&self, quality: u8) -> f64 {
        let [luma_steps, subsampled_steps] = scale_standard_tables(quality);
        let chroma_steps = ZIGZAG.map(|frequency| {
            let position = ZIGZAG.iter().position(|subsampled| {
                subsampled.horizontal == 2 * frequency.horizontal
                    && subsampled.vertical == 2 * frequency.vertical
            });
            position.map_or(f32::from(u16::MAX), |index| 2.0 * f32::from(subsampled_steps[index]))
        });
        let normalizer = Quantizer::new(&[1; 64], 0.5);
        let mut squared_error = 0.0;
        for (component, groups) in self.strip.groups.iter().enumerate() {
            let steps = if component == 0 { luma_steps.map(f32::from) } else { chroma_steps };
            let reciprocals = steps.map(f32::recip);
            vectorized!(simd => for group in groups {
                let vectors = group.load_vectors(simd);
                let mut sums = f32x16::splat(simd, 0.0);
                for index in 1..64 {
                    let value = normalizer.scale_coefficient(&vectors, index);
                    let level = (value.abs() * reciprocals[index] + 0.5).to_int::<i32x16<_>>();
                    let error = value.abs() - level.to_float::<f32x16<_>>() * steps[index];
                    sums += error * error;
                }
                squared_error += ERROR_WEIGHTS[component] * sum_lanes(sums);
            });
        }
        self.compute_mean_error(squared_error)
    }

    fn compute_mean_error(&self, squared_error: f64) -> f64 {
        let rounding_error = ROUNDING_ERROR * self.strip.detailed_blocks.len() as f64;
        (squared_error / 64.0 + rounding_error) / self.strip.means[0].len() as f64
    }
}

fn create_table(step: u8) -> StepTable {
    std::array::from_fn(|index| if index == 0 { DC_STEP } else { step })
}

fn create_quantizer(step: u8) -> Quantizer {
    Quantizer::new(&create_table(step), ROUNDING_BIAS)
}

fn create_writer<'a>(
    layout: &StripLayout,
    step: u8,
    dc_streams: impl Iterator<Item = &'a TokenStream>,
    ac_streams: impl Iterator<Item = &'a [TokenStream; 3]> + Clone,
) -> FileWriter<'a> {
    let mut writer = FileWriter::new(SOF_PROGRESSIVE, layout, &[create_table(step)]);
    writer.add_scan(&[3, 1, 0x00, 2, 0x10, 3, 0x10, 0, 0, 0], dc_streams.collect());
    for component in 0..3 {
        let scan_header = [1, component as u8 + 1, u8::from(component > 0), 1, 63, 0];
        writer.add_scan(&scan_header, ac_streams.clone().map(|streams| &streams[component]).collect());
    }
    writer
}

fn tokenize_dc(strip: &TransformedStrip) -> io::Result<TokenStream> {
    let [luma, blue, red] = &strip.means;
    TokenStream::collect_tokens(3 * luma.len(), |mut batch| {
        let mut predictors = [128; 3];
        for (index, ((&luma, &blue), &red)) in luma.iter().zip(blue).zip(red).enumerate() {
            let means = [luma, blue, red].map(i32::from);
            for component in 0..3 {
                batch.push_value(get_dc_offset(component), means[component] - predictors[component]);
            }
            predictors = means;
            if index % 1024 == 0 {
                batch.flush()?;
            }
        }
        batch.flush()
    })
}

struct AcTokens {
    /// By component.
    streams: [TokenStream; 3],
    /// The weighted sum of the squared errors, in steps. Zero unless it was requested.
    squared_error: f64,
}

fn tokenize_ac<const MEASURES_ERROR: bool>(
    strip: &TransformedStrip,
    quantizer: &Quantizer,
) -> io::Result<AcTokens> {
    let tokenize_component = |component: usize| {
        let mut squared_error = 0.0;
        let stream = TokenStream::collect_tokens(strip.groups[component].len() * LANES * 16, |batch| {
            squared_error = vectorized!(simd => {
                push_component::<_, MEASURES_ERROR>(simd, batch, strip, component, quantizer)
            })?;
            Ok(())
        });
        stream.map(|stream| (stream, ERROR_WEIGHTS[component] * squared_error))
    };
    // Luma has about as many tokens as both chroma components.
    let (luma, [blue, red]) = rayon::join(|| tokenize_component(0), || [1, 2].map(tokenize_component));
    let components = [luma?, blue?, red?];
    let squared_error = components.iter().map(|(_, squared_error)| squared_error).sum();
    Ok(AcTokens { streams: components.map(|(stream, _)| stream), squared_error })
}

/// Pushes the AC scan of `component`. With `MEASURES_ERROR`, returns the sum of the squared errors in steps.
#[inline(always)]
fn push_component<S: Simd, const MEASURES_ERROR: bool>(
    simd: S,
    mut batch: TokenBatch,
    strip: &TransformedStrip,
    component: usize,
    quantizer: &Quantizer,
) -> io::Result<f64> {
    let ac_offset = get_ac_offset(component);
    let mut quantized = QuantizedGroup::ZERO;
    let mut squared_error = 0.0;
    // The first block whose end is not yet coded.
    let mut run_start = 0;
    for group in &strip.groups[component] {
        let vectors = group.load_vectors(simd);
        quantized.quantize_blocks::<S, true>(simd, &vectors, quantizer);
        if MEASURES_ERROR {
            let mut sums = f32x16::splat(simd, 0.0);
            for (index, levels) in quantized.coefficients.iter().enumerate().skip(1) {
                let levels = i32x16::load_array_ref(simd, levels);
                let error = quantizer.scale_coefficient(&vectors, index) - levels.to_float::<f32x16<S>>();
                sums += error * error;
            }
            squared_error += sum_lanes(sums);
        }
        for (lane, &block) in strip.detailed_blocks[group.first_block..].iter().take(LANES).enumerate() {
            if quantized.get_ac_mask(lane) != 0 {
                batch.push_end_of_band_run(ac_offset, block - run_start);
                let has_trailing_zeros = batch.push_ac_coefficients(&quantized, lane, ac_offset);
                run_start = block + u32::from(!has_trailing_zeros);
            }
        }
        batch.flush()?;
    }
    batch.push_end_of_band_run(ac_offset, strip.means[0].len() as u32 - run_start);
    batch.flush()?;
    Ok(squared_error)
}

/// Adds in lane order, because the order of a SIMD reduction, and so its rounding, varies with the CPU.
#[inline(always)]
fn sum_lanes<S: Simd>(vector: f32x16<S>) -> f64 {
    vector.as_slice().iter().copied().map(f64::from).sum()
}
