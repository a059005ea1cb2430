//! Chooses the sample values that are black and white. Float, signed and 32-bit samples are often measurements,
//! such as heights, which the nominal range of their type would show as one colour.

use super::page::{Page, Photometric, SampleFormat};
use super::samples::for_each_number;
use super::tags;

/// Values that mean "no data" by convention, even without `GDAL_NODATA`.
const NO_DATA_VALUES: [f64; 5] = [-9999.0, -32767.0, -32768.0, -99999.0, i32::MIN as f64];
/// Larger floats are fill values, such as the maximum of `f32`.
const MAX_MAGNITUDE: f64 = 1e30;
/// Filtering overshoots the nominal range by up to this fraction.
const MAX_OVERSHOOT: f64 = 1.0 / 8.0;
/// An image that stays below this fraction of the nominal range would look black.
const MIN_BRIGHTNESS: f64 = 1.0 / 32.0;
/// The brightest HDR highlight, relative to white.
const MAX_HIGHLIGHT: f64 = 100.0;

/// A linear map from a sample's value to 0 through 255.
#[derive(Clone, Copy)]
pub struct SampleRange {
    format: SampleFormat,
    bit_count: usize,
    black: f64,
    white: f64,
    /// NaN if the page declares none.
    no_data: f64,
}

impl SampleRange {
    /// The range of the page's sample type: 0 to 1 for floats, and 0 to the maximum for integers.
    pub fn from_sample_type(page: &Page) -> Self {
        let bit_count = page.bits_per_sample;
        let white = match page.sample_format {
            SampleFormat::Unsigned => ((1u64 << bit_count) - 1) as f64,
            SampleFormat::Signed => ((1u64 << (bit_count - 1)) - 1).max(1) as f64,
            SampleFormat::Float => 1.0,
        };
        let no_data = if page.has_measured_range() { read_no_data(page) } else { None };
        Self {
            format: page.sample_format,
            bit_count,
            black: 0.0,
            white,
            no_data: no_data.unwrap_or(f64::NAN),
        }
    }

    /// Returns the range of the sample at `index` in a pixel, given that `self` is the page's colour range.
    pub fn for_sample(self, page: &Page, index: usize) -> Self {
        let lab_unit = 2f64.powi(self.bit_count as i32 - 8);
        match (page.photometric, index) {
            (Photometric::Palette, 0) => Self { white: 255.0, ..self },
            (Photometric::Lab { is_signed: true }, 1 | 2) => Self {
                format: SampleFormat::Signed,
                black: -128.0 * lab_unit,
                white: 127.0 * lab_unit,
                ..self
            },
            (Photometric::Lab { is_signed: false }, 0..3) => Self { white: 255.0 * lab_unit, ..self },
            _ if index < page.photometric.sample_count() => self,
            _ if page.has_measured_range() => Self { no_data: f64::NAN, ..Self::from_sample_type(page) },
            _ => Self::from_sample_type(page),
        }
    }

    /// NaN and the no-data value become 0. Both slices are visited at every `stride`th element.
    pub fn scale_samples(self, values: &[u64], output: &mut [u8], stride: usize) {
        let scale = 255.0 / (self.white - self.black);
        for_each_number(values, stride, self.format, self.bit_count, |index, number| {
            output[index] =
                if number == self.no_data { 0 } else { ((number - self.black) * scale + 0.5) as u8 };
        });
    }
}

/// Reads `GDAL_NODATA`, which is decimal text, and rounds it as the samples are rounded.
fn read_no_data(page: &Page) -> Option<f64> {
    let text = page.ifd.read_values(tags::GDAL_NO_DATA).ok()??.bytes;
    let value: f64 = str::from_utf8(text).ok()?.trim_end_matches('\0').trim().parse().ok()?;
    let is_f32 = (page.sample_format, page.bits_per_sample) == (SampleFormat::Float, 32);
    Some(if is_f32 { f64::from(value as f32) } else { value })
}

/// A summary of a page's colour samples, without those that hold no data.
#[derive(Clone, Copy)]
pub struct SampleStatistics {
    nominal_range: SampleRange,
    min: f64,
    max: f64,
    /// The number of nonzero samples inside the nominal range, minus the number outside it.
    inside_surplus: i64,
}

impl SampleStatistics {
    pub fn new(nominal_range: SampleRange) -> Self {
        Self { nominal_range, min: f64::INFINITY, max: f64::NEG_INFINITY, inside_surplus: 0 }
    }

    /// Adds every `stride`th of `values`.
    pub fn add_samples(&mut self, values: &[u64], stride: usize) {
        let Self { nominal_range, mut min, mut max, mut inside_surplus } = *self;
        let SampleRange { format, bit_count, white, no_data, .. } = nominal_range;
        for_each_number(values, stride, format, bit_count, |_, number| {
            if number == no_data {
                return;
            }
            // Few samples extend the range, so only those are compared with the fill values.
            if !(min..=max).contains(&number) {
                if number.is_nan() || number.abs() >= MAX_MAGNITUDE || NO_DATA_VALUES.contains(&number) {
                    return;
                }
                (min, max) = (min.min(number), max.max(number));
            }
            inside_surplus +=
                i64::from(number > 0.0) - 2 * i64::from(number > white) - i64::from(number < 0.0);
        });
        *self = Self { nominal_range, min, max, inside_surplus };
    }

    pub fn merge(self, other: Self) -> Self {
        let inside_surplus = self.inside_surplus + other.inside_surplus;
        Self { min: self.min.min(other.min), max: self.max.max(other.max), inside_surplus, ..self }
    }

    pub fn choose_range(self, page: &Page) -> SampleRange {
        let Self { nominal_range, min, max, inside_surplus } = self;
        let (low, high) = (min / nominal_range.white, max / nominal_range.white);
        let is_nominal = low >= -MAX_OVERSHOOT && (MIN_BRIGHTNESS..=1.0 + MAX_OVERSHOOT).contains(&high);
        // Stretching to the highlights of an HDR photograph or screenshot would darken the rest.
        let is_hdr = page.photometric == Photometric::Rgb
            && inside_surplus > 0
            && low >= -1.0
            && (1.0..=MAX_HIGHLIGHT).contains(&high);
        let is_signed = page.sample_format == SampleFormat::Signed;
        match (min, max) {
            _ if !is_signed && (is_nominal || is_hdr) => nominal_range,
            (black, white) if black < white => SampleRange { black, white, ..nominal_range },
            // A mask has one value besides "no data".
            (_, white) if is_signed && white > 0.0 => SampleRange { white, ..nominal_range },
            _ => nominal_range,
        }
    }
}
