//! The transformative properties: `clap` (crop), `irot` (rotation) and `imir` (mirroring).

use std::ops::Range;

use super::container::{Container, ItemId};
use super::field_reader::FieldReader;
use crate::format::{Orientation, Size};

/// A crop, then mirroring, then transposition. The crop is in the coordinates of the coded image.
#[derive(Clone, Copy)]
pub struct Transform {
    pub left: u32,
    pub top: u32,
    pub size: Size,
    /// Indexed by axis: x, then y.
    is_mirrored: [bool; 2],
    is_transposed: bool,
}

impl Transform {
    pub fn identity(size: Size) -> Self {
        Self { left: 0, top: 0, size, is_mirrored: [false; 2], is_transposed: false }
    }

    /// Composes this transform with each property of item `id`, in order.
    pub fn apply_properties(mut self, container: &Container, id: ItemId) -> Self {
        for property in container.iter_properties(id) {
            match (property.box_type, property.body) {
                (b"clap", body) => self = self.apply_crop(body).unwrap_or(self),
                (b"imir", [mode, ..]) => self.apply_mirror(mode & 1 == 1),
                (b"irot", [quarter_turns, ..]) => (0..quarter_turns & 3).for_each(|_| {
                    self.apply_mirror(true);
                    self.is_transposed ^= true;
                }),
                _ => {}
            }
        }
        self
    }

    pub fn to_orientation(self) -> Orientation {
        let is_equivalent = |orientation: &Orientation| {
            [orientation.mirrors_x(), orientation.mirrors_y()] == self.is_mirrored
                && orientation.transposes() == self.is_transposed
        };
        (1..=8).filter_map(Orientation::from_exif).find(is_equivalent).unwrap_or(Orientation::UPRIGHT)
    }

    fn apply_mirror(&mut self, is_horizontal: bool) {
        self.is_mirrored[usize::from(is_horizontal == self.is_transposed)] ^= true;
    }

    /// Returns `None` for an invalid `clap` box, which viewers ignore.
    fn apply_crop(self, body: &[u8]) -> Option<Self> {
        let mut reader = FieldReader::new(body, "clap box");
        let mut read_fraction = || {
            let numerator = reader.read_uint(4).ok()? as i32;
            let denominator = reader.read_uint(4).ok()?;
            (denominator > 0).then(|| f64::from(numerator) / denominator as f64)
        };
        let crop_lens = [read_fraction()?, read_fraction()?];
        let centre_offsets = [read_fraction()?, read_fraction()?];
        let crop_axis = |axis: usize, full_len: u32| -> Option<Range<u32>> {
            let display_axis = axis ^ usize::from(self.is_transposed);
            let len = (crop_lens[display_axis].round() as u32).min(full_len);
            let margin = full_len - len;
            let display_start = ((centre_offsets[display_axis] + f64::from(margin) / 2.0) as u32).min(margin);
            let start = if self.is_mirrored[axis] { margin - display_start } else { display_start };
            (len > 0).then_some(start..start + len)
        };
        let columns = crop_axis(0, self.size.width)?;
        let rows = crop_axis(1, self.size.height)?;
        let size = Size::new(columns.len() as u32, rows.len() as u32);
        Some(Self { left: self.left + columns.start, top: self.top + rows.start, size, ..self })
    }
}
