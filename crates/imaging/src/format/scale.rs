//! The reduction factor for scaled decoding.

use super::Size;

/// A scale in eighths: 1 to 6, or 8. Decoding at 7/8 is no faster than at full size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scale(u32);

impl Scale {
    /// No reduction.
    pub const FULL: Self = Self(8);

    /// Returns the smallest scale that is at least `fraction`.
    pub fn from_min_fraction(fraction: f64) -> Self {
        if fraction > 0.75 { Self::FULL } else { Self(((fraction * 8.0).ceil() as u32).max(1)) }
    }

    /// The numerator, from 1 to 8.
    pub fn eighths(self) -> u32 {
        self.0
    }

    /// Scales `size`, rounding up.
    pub fn apply(self, size: Size) -> Size {
        let [width, height] =
            [size.width, size.height].map(|side| (u64::from(side) * u64::from(self.0)).div_ceil(8));
        Size::new(width as u32, height as u32)
    }
}
