//! The eight EXIF orientations.

use super::Size;

/// The transform that makes a raster upright: mirror its axes, then transpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Orientation(u8);

impl Orientation {
    /// The identity transform.
    pub const UPRIGHT: Self = Self(1);

    /// Returns `None` unless `value` is from 1 to 8.
    pub fn from_exif(value: u32) -> Option<Self> {
        (1..=8).contains(&value).then_some(Self(value as u8))
    }

    /// The value of the EXIF tag.
    pub fn to_exif(self) -> u8 {
        self.0
    }

    /// Whether the stored columns are reversed.
    pub fn mirrors_x(self) -> bool {
        matches!(self.0, 2 | 3 | 7 | 8)
    }

    /// Whether the stored rows are reversed.
    pub fn mirrors_y(self) -> bool {
        matches!(self.0, 3 | 4 | 6 | 7)
    }

    /// Whether rows become columns.
    pub fn transposes(self) -> bool {
        self.0 >= 5
    }

    /// Swaps the dimensions of `size` if the transform transposes. This is its own inverse.
    pub fn apply(self, size: Size) -> Size {
        if self.transposes() { size.transpose() } else { size }
    }
}
