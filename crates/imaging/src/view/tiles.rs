//! Splits an image into overlapping tiles at full resolution.

use crate::format::{Region, Size};

/// Providers reject a longer side.
pub const MAX_VIEW_SIDE: u32 = 4096;
/// Some providers downscale an image with a longer side.
const PREFERRED_MAX_SIDE: u32 = 2000;
/// A shorter tile would be padded.
const MIN_FULL_WIDTH_TILE_HEIGHT: u64 = 32;
/// The height of a line of text, with a margin, at the lowest screen densities.
const MIN_OVERLAP: u32 = 64;
/// Text grows with the image's resolution, so the overlap is at least its short side divided by this.
const OVERLAP_DIVISOR: u32 = 16;

/// Tiles of one size, numbered in reading order.
pub struct TileGrid {
    columns: Axis,
    rows: Axis,
}

/// Evenly spaced intervals that cover `total_len`.
struct Axis {
    total_len: u32,
    tile_len: u32,
    tile_count: u32,
}

impl Axis {
    /// The overlap is reduced if it would exceed a third of `max_tile_len`.
    fn new(total_len: u32, max_tile_len: u32, overlap: u32) -> Self {
        if total_len <= max_tile_len {
            return Self { total_len, tile_len: total_len, tile_count: 1 };
        }
        let overlap = overlap.min(max_tile_len / 3);
        let tile_count = (total_len - overlap).div_ceil(max_tile_len - overlap);
        Self { total_len, tile_len: (total_len - overlap).div_ceil(tile_count) + overlap, tile_count }
    }

    fn compute_start(&self, index: u64) -> u32 {
        (index * u64::from(self.total_len - self.tile_len) / u64::from(self.tile_count - 1).max(1)) as u32
    }
}

impl TileGrid {
    /// No tile has more than `max_pixels`, which must be positive.
    pub fn new(size: Size, max_pixels: u64) -> Self {
        let Size { width, height } = size;
        let square_side = max_pixels.isqrt().min(MAX_VIEW_SIDE.into()) as u32;
        let is_single_tile = size.pixel_count() <= max_pixels && size.long_side() <= MAX_VIEW_SIDE;
        let max_side = if is_single_tile { MAX_VIEW_SIDE } else { square_side.max(PREFERRED_MAX_SIDE) };
        let fit_other_side = |side: u32| (max_pixels / u64::from(side)).min(max_side.into()) as u32;
        let overlap = (width.min(height) / OVERLAP_DIVISOR).max(MIN_OVERLAP);

        // Lines of text stay whole if the tiles have the full width.
        let keeps_full_width = width <= if height > width { MAX_VIEW_SIDE } else { max_side }
            && max_pixels / u64::from(width) >= MIN_FULL_WIDTH_TILE_HEIGHT;
        let max_tile_width = if keeps_full_width { width } else { square_side.max(fit_other_side(height)) };
        // A word is wider than it is high.
        let columns = Axis::new(width, max_tile_width, overlap.max(2 * MIN_OVERLAP));
        Self { rows: Axis::new(height, fit_other_side(columns.tile_len), overlap), columns }
    }

    pub fn tile_count(&self) -> u64 {
        u64::from(self.columns.tile_count) * u64::from(self.rows.tile_count)
    }

    /// `index` must be below [`tile_count`](Self::tile_count).
    pub fn get_tile(&self, index: u64) -> Region {
        let column_count = u64::from(self.columns.tile_count);
        Region {
            left: self.columns.compute_start(index % column_count),
            top: self.rows.compute_start(index / column_count),
            width: self.columns.tile_len,
            height: self.rows.tile_len,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tiles_cover_the_image_within_the_limits() {
        let sides = [1, 2, 31, 400, 1280, 1281, 1440, 2001, 4096, 4097, 14_000, 65_535];
        for size in sides.into_iter().flat_map(|width| sides.map(|height| Size { width, height })) {
            for max_pixels in [1, 2, 1000, 100_000, 1_640_000, 1 << 40] {
                let TileGrid { columns, rows } = TileGrid::new(size, max_pixels);
                let tile_size = Size::new(columns.tile_len, rows.tile_len);
                assert!(tile_size.pixel_count() <= max_pixels, "{tile_size} from {size}");
                assert!(tile_size.long_side() <= MAX_VIEW_SIDE, "{tile_size} from {size}");
                for axis in [columns, rows] {
                    let min_overlap = if max_pixels >= 1_640_000 { MIN_OVERLAP } else { 0 };
                    let starts: Vec<_> =
                        (0..axis.tile_count.into()).map(|index| axis.compute_start(index)).collect();
                    assert_eq!((starts[0], starts[starts.len() - 1] + axis.tile_len), (0, axis.total_len));
                    for [start, next_start] in starts.array_windows() {
                        assert!(
                            start < next_start && next_start + min_overlap <= start + axis.tile_len,
                            "{size}"
                        );
                    }
                }
            }
        }
    }

    #[test]
    fn a_long_capture_keeps_its_width() {
        for width in [390, 1440, 2880, 4096] {
            assert_eq!(TileGrid::new(Size::new(width, 14_000u32), 1_640_000).get_tile(1).width, width);
        }
    }
}
