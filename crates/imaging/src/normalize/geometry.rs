//! Output sizes by the harness's rules: halves round up, each side is at least 1, and nothing is upscaled.

pub use crate::format::Region;
use crate::format::{Orientation, Size};

/// Providers reject an image with a shorter side.
const MIN_SIDE: u32 = 32;
/// Providers reject an image with a higher ratio of long side to short side.
const MAX_ASPECT_RATIO: u32 = 200;

impl Region {
    /// Maps this region of the upright image to a raster of `raster_size` that has `orientation`.
    pub(crate) fn to_raster_coordinates(self, raster_size: Size, orientation: Orientation) -> Self {
        let Size { width, height } = orientation.apply(self.size());
        let (left, top) =
            if orientation.transposes() { (self.top, self.left) } else { (self.left, self.top) };
        let left = if orientation.mirrors_x() { raster_size.width - left - width } else { left };
        let top = if orientation.mirrors_y() { raster_size.height - top - height } else { top };
        Self { left, top, width, height }
    }
}

/// A maximum width and height. Unlike a [`Size`], it takes any value that a request can hold.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs, reason = "the field names are complete descriptions")]
pub struct BoundingBox {
    pub width: u64,
    pub height: u64,
}

/// Limits on the output size. Every limit that is present applies.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bounds {
    /// The maximum of width times height.
    pub max_pixels: Option<u64>,
    /// The maximum long side. It applies after `max_pixels`, and rounds down.
    pub max_side: Option<u64>,
    /// The long side to scale to. The short side is rounded to the nearest pixel.
    pub long_edge: Option<u64>,
    /// The box that the output must fit in.
    pub bounding_box: Option<BoundingBox>,
}

impl Bounds {
    /// Returns the size that an image of size `source` is downscaled to.
    pub fn fit_size(&self, source: Size) -> Size {
        let pixel_limited =
            self.max_pixels.map_or(source, |max_pixels| limit_pixel_count(source, max_pixels));
        let side_limited =
            self.max_side.map_or(pixel_limited, |max_side| limit_long_side(pixel_limited, max_side));
        let candidates = [
            scale_to_fit(source, side_limited),
            self.long_edge.map_or(source, |long_edge| scale_long_side(source, long_edge)),
            self.bounding_box.map_or(source, |bounding_box| find_largest_size(source, bounding_box)),
        ];
        candidates.into_iter().min_by_key(|size| size.pixel_count()).unwrap_or(source)
    }

    /// Pads `size` to the minimum side and maximum aspect ratio that providers accept. If that would
    /// exceed a limit, pads only for the aspect ratio, or else not at all.
    pub fn pad_size(&self, size: Size) -> Size {
        let min_short_side = size.long_side().div_ceil(MAX_ASPECT_RATIO);
        let candidates = [min_short_side.max(MIN_SIDE), min_short_side]
            .map(|min_side| Size::new(size.width.max(min_side), size.height.max(min_side)));
        candidates.into_iter().find(|&padded| self.fit_size(padded) == padded).unwrap_or(size)
    }
}

/// Scales `source` so that its long side is at most `long_side`.
pub fn scale_long_side(source: Size, long_side: u64) -> Size {
    let source_long_side = u64::from(source.long_side());
    scale_size(source, long_side.min(source_long_side), source_long_side)
}

fn limit_pixel_count(source: Size, max_pixels: u64) -> Size {
    if source.pixel_count() <= max_pixels {
        return source;
    }
    let factor = (max_pixels as f64 / source.pixel_count() as f64).sqrt();
    let max_long_side = ((f64::from(source.long_side()) * factor) as u64).min(max_pixels);
    let mut candidates = (2..=max_long_side).rev().map(|long_side| scale_long_side(source, long_side));
    candidates.find(|size| size.pixel_count() <= max_pixels).unwrap_or(scale_long_side(source, 1))
}

fn limit_long_side(size: Size, max_side: u64) -> Size {
    let long_side = u64::from(size.long_side());
    let scale_side = |side: u32| (u64::from(side) * max_side.min(long_side) / long_side).max(1) as u32;
    Size::new(scale_side(size.width), scale_side(size.height))
}

/// Scales `source` by the smaller of the two ratios of `limit` to `source`.
fn scale_to_fit(source: Size, limit: Size) -> Size {
    let [width, height, max_width, max_height] =
        [source.width, source.height, limit.width, limit.height].map(u64::from);
    if width * max_height >= height * max_width {
        scale_size(source, max_width, width)
    } else {
        scale_size(source, max_height, height)
    }
}

/// Binary-searches for the largest long side at which `source` fits in `bounding_box`.
fn find_largest_size(source: Size, bounding_box: BoundingBox) -> Size {
    let mut low = 1;
    let mut high = u64::from(source.long_side()) + 1;
    while high - low > 1 {
        let middle = low.midpoint(high);
        let size = scale_long_side(source, middle);
        if u64::from(size.width) <= bounding_box.width && u64::from(size.height) <= bounding_box.height {
            low = middle;
        } else {
            high = middle;
        }
    }
    scale_long_side(source, low)
}

fn scale_size(source: Size, numerator: u64, denominator: u64) -> Size {
    let scale_side =
        |side: u32| ((u64::from(side) * numerator + denominator / 2) / denominator).max(1) as u32;
    Size::new(scale_side(source.width), scale_side(source.height))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn max_pixels_matches_the_harness_sizes() {
        let fit_size = |max_pixels, width: u32, height: u32| {
            Bounds { max_pixels: Some(max_pixels), ..Bounds::default() }
                .fit_size(Size::new(width, height))
                .to_string()
        };
        assert_eq!(fit_size(640_000, 1920, 1080), "1066x600");
        assert_eq!(fit_size(640_000, 1179, 2556), "543x1177");
        assert_eq!(fit_size(10, 900, 1), "10x1");
        assert_eq!(fit_size(1, 7, 5), "1x1");
    }

    #[test]
    fn padding_never_exceeds_a_limit() {
        let pad_size =
            |bounds: Bounds, width: u32, height: u32| bounds.pad_size(Size::new(width, height)).to_string();
        let unlimited = Bounds::default();
        assert_eq!(pad_size(unlimited, 1, 1), "32x32");
        assert_eq!(pad_size(unlimited, 3000, 6), "3000x32");
        assert_eq!(pad_size(unlimited, 6, 8000), "40x8000");
        assert_eq!(pad_size(Bounds { max_pixels: Some(50_000), ..unlimited }, 3000, 6), "3000x15");
        let bounding_box = Some(BoundingBox { width: 3000, height: 6 });
        assert_eq!(pad_size(Bounds { bounding_box, ..unlimited }, 3000, 6), "3000x6");
        assert_eq!(pad_size(Bounds { long_edge: Some(31), ..unlimited }, 8, 8), "8x8");
    }

    #[test]
    fn region_maps_to_a_rotated_raster() {
        // A 90 degree clockwise rotation moves the raster's bottom left corner to the top left.
        let region = Region { left: 0, top: 0, width: 2, height: 3 };
        let mapped = region.to_raster_coordinates(Size::new(10u8, 20u8), Orientation::from_exif(6).unwrap());
        assert_eq!(mapped, Region { left: 0, top: 18, width: 3, height: 2 });
    }

    #[test]
    fn halves_round_up() {
        assert_eq!(scale_long_side(Size::new(64u8, 32u8), 33), Size::new(33u8, 17u8));
    }

    #[test]
    fn every_limit_applies_and_nothing_is_upscaled() {
        let sides = [1, 2, 3, 17, 100, 999, 4097, 65_535];
        for source in sides.into_iter().flat_map(|width| sides.map(|height| Size { width, height })) {
            for limit in [1, 2, 50, 1000, 1 << 40] {
                let bounds = Bounds {
                    max_pixels: Some(limit * 9),
                    max_side: Some(limit),
                    long_edge: None,
                    bounding_box: Some(BoundingBox { width: limit, height: 70 }),
                };
                let size = bounds.fit_size(source);
                assert!((1..=limit * 9).contains(&size.pixel_count()), "{size} from {source}");
                assert!(u64::from(size.long_side()) <= limit && size.height <= 70, "{size} from {source}");
                assert!(size.width <= source.width && size.height <= source.height);
            }
        }
    }
}
