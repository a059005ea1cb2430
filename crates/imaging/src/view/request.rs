//! The options of a call, and their range checks. A model reads the messages, so each gives the valid range.

use std::ops::Range;

use super::Error;
use super::tiles::MAX_VIEW_SIDE;
use crate::format::{Region, Size};
use crate::normalize::{Bounds, ShrinkPolicy, Target};

/// A view of the default size meets the strictest provider's target, so a request need not encode it again.
const MIN_SOFT_MAX_BYTES: u64 = 768 << 10;
const SOFT_MAX_PIXELS_PER_BYTE: u64 = 3;
/// These two bound the memory that one call retains.
const MAX_VIEWS_PER_CALL: u64 = 1000;
const MAX_PIXELS_PER_CALL: u64 = 128_000_000;

/// Selects the views of one call.
#[derive(Clone, Copy, Debug)]
pub struct ViewRequest {
    /// Selects one view instead of tiles, frames or pages.
    pub region: Option<RequestedRegion>,
    /// The index of a frame or page. It is not validated, so that an error can give the valid range.
    pub frame: Option<f64>,
    /// The positive limit on each view's pixel count.
    pub max_pixels: u64,
    /// The index of the first view. It is not validated either.
    pub offset: f64,
    /// The maximum number of views.
    pub limit: u64,
}

impl Default for ViewRequest {
    fn default() -> Self {
        Self { region: None, frame: None, max_pixels: 1_640_000, offset: 0.0, limit: 6 }
    }
}

/// A rectangle of the upright image, which may extend beyond it.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the field names are complete descriptions")]
pub struct RequestedRegion {
    pub left: f64,
    pub top: f64,
    pub width: f64,
    pub height: f64,
    /// Whether the values are fractions of the image's width and height, rather than pixels.
    pub is_relative: bool,
}

impl RequestedRegion {
    /// Returns the pixels of an image of `size` that the region covers, at least partly.
    pub(super) fn clamp_to_image(self, size: Size) -> Result<Region, Error> {
        let Self { left, top, width, height, is_relative } = self;
        let clamp_axis = |start: f64, len: f64, side: u32| {
            /// Absorbs the rounding error of a fraction that denotes a whole pixel.
            const TOLERANCE: f64 = 1e-6;
            let is_in_range =
                if is_relative { (0.0..1.0).contains(&start) && len <= 1.0 } else { start.is_finite() };
            let unit = if is_relative { f64::from(side) } else { 1.0 };
            let first = (start * unit + TOLERANCE).floor() as u32;
            let end = (((start + len) * unit - TOLERANCE).ceil() as u32).min(side);
            (is_in_range && len > 0.0 && first < end).then_some(first..end)
        };
        if let Some((columns, rows)) =
            clamp_axis(left, width, size.width).zip(clamp_axis(top, height, size.height))
        {
            return Ok(Region {
                left: columns.start,
                top: rows.start,
                width: columns.len() as u32,
                height: rows.len() as u32,
            });
        }
        let valid_range = if is_relative {
            "it is in fractions of the image, so left and top must be at least 0 and below 1, and width and height \
             must be above 0 and at most 1"
                .to_owned()
        } else {
            format!(
                "the image is {size}, so left must be from 0 to {}, top from 0 to {}, and width and height above 0",
                size.width - 1,
                size.height - 1
            )
        };
        Err(Error::OutOfRange(format!(
            "region {{ left: {left}, top: {top}, width: {width}, height: {height} }} is out of range: {valid_range}"
        )))
    }
}

impl ViewRequest {
    /// `noun` is `frame` or `page`.
    pub(super) fn check_frame(&self, frame_count: u32, noun: &str) -> Result<Option<u32>, Error> {
        let index =
            self.frame.map(|frame| check_index("frame", frame, frame_count.into(), "the image has", noun));
        Ok(index.transpose()?.map(|index| index as u32))
    }

    /// Returns the indices that `offset` and `limit` select from `view_count` views of at most `view_pixels`.
    pub(super) fn select_views(&self, view_count: u64, view_pixels: u64) -> Result<Range<u64>, Error> {
        let first = check_index("offset", self.offset, view_count, "these options give", "view")?;
        let count = self.limit.min(view_count - first);
        let max_count = (MAX_PIXELS_PER_CALL / view_pixels).min(MAX_VIEWS_PER_CALL);
        if count > max_count {
            return Err(Error::OutOfRange(format!(
                "limit {} is out of range: one call returns at most {max_count} views of this size, so use a limit \
                 from 0 to {max_count}, and offset for the others",
                self.limit
            )));
        }
        Ok(first..first + count)
    }

    /// The largest pixel count that a view can have.
    pub(super) fn max_view_pixels(&self) -> u64 {
        self.max_pixels.min(u64::from(MAX_VIEW_SIDE).pow(2))
    }

    /// There is no hard byte limit, since meeting one would downscale a tile.
    pub(super) fn to_target(self) -> Target {
        Target {
            bounds: Bounds {
                max_pixels: Some(self.max_pixels),
                long_edge: Some(MAX_VIEW_SIDE.into()),
                ..Bounds::default()
            },
            soft_max_bytes: (self.max_view_pixels() / SOFT_MAX_PIXELS_PER_BYTE).max(MIN_SOFT_MAX_BYTES),
            hard_max_bytes: u64::MAX,
            shrink_policy: ShrinkPolicy::DEFAULT,
            allow_webp: false,
            region: None,
            is_for_model: true,
        }
    }
}

/// `subject`, `count` and `noun` form a clause such as "the image has 3 pages".
fn check_index(option_name: &str, value: f64, count: u64, subject: &str, noun: &str) -> Result<u64, Error> {
    if value.fract() == 0.0 && (0.0..count as f64).contains(&value) {
        return Ok(value as u64);
    }
    let valid_range = match count {
        1 => format!("1 {noun}, so {option_name} must be 0"),
        _ => format!("{count} {noun}s, so {option_name} must be an integer from 0 to {}", count - 1),
    };
    Err(Error::OutOfRange(format!("{option_name} {value} is out of range: {subject} {valid_range}")))
}
