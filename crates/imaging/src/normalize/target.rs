//! The limits that a normalized image must meet, for storage and for each request shape that hosts send.

use super::geometry::{BoundingBox, Bounds, Region};
use crate::format::Size;

/// Providers reject a longer side. Hosts that send `width` and `height` apply this limit themselves.
const MAX_SIDE_FOR_MODEL: u64 = 4096;

/// How an image is downscaled when its encoding exceeds the hard byte limit.
#[derive(Clone, Copy, Debug)]
pub struct ShrinkPolicy {
    /// The minimum divisor of the long side in each iteration. Above 1.
    pub min_shrink_factor: f64,
    /// The fraction of the hard limit that the next size aims for, in (0, 1].
    pub byte_headroom: f64,
}

impl ShrinkPolicy {
    /// The built-in backend's defaults. Stored images always use them.
    pub const DEFAULT: Self = Self { min_shrink_factor: 1.1, byte_headroom: 0.95 };

    /// Assumes that `encoded_bytes` is proportional to the pixel count. The result is below
    /// `long_side` unless that is 1, so the iteration terminates.
    pub(super) fn compute_next_long_side(self, long_side: u32, encoded_bytes: u64, max_bytes: u64) -> u32 {
        let byte_ratio = encoded_bytes as f64 / (self.byte_headroom * max_bytes as f64);
        let divisor = byte_ratio.sqrt().max(self.min_shrink_factor);
        ((f64::from(long_side) / divisor) as u32).min(long_side - 1).max(1)
    }
}

/// The limits and output options for one image.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// The limits on width and height.
    pub bounds: Bounds,
    /// Quality is reduced to meet this limit.
    pub soft_max_bytes: u64,
    /// The image is downscaled to meet this limit.
    pub hard_max_bytes: u64,
    /// The step by which the image is downscaled to meet `hard_max_bytes`.
    pub shrink_policy: ShrinkPolicy,
    /// `false` restricts the output to PNG and JPEG, as for every model: llama.cpp does not read WebP.
    pub allow_webp: bool,
    /// The crop, in the coordinates of the upright image.
    pub region: Option<Region>,
    /// The output is sent to a model, so it is made opaque, padded for providers and limited in bytes.
    pub is_for_model: bool,
}

impl Target {
    /// The target for an image that will be stored.
    pub fn for_storage(max_pixels: u64, max_side: u64, max_bytes: u64, allow_webp: bool) -> Self {
        Self {
            bounds: Bounds { max_pixels: Some(max_pixels), max_side: Some(max_side), ..Bounds::default() },
            soft_max_bytes: max_bytes,
            hard_max_bytes: max_bytes,
            shrink_policy: ShrinkPolicy::DEFAULT,
            allow_webp,
            region: None,
            is_for_model: false,
        }
    }

    /// Adds the providers' limits, for a host that sends stored images to a model unchanged.
    pub fn with_model_limits(self) -> Self {
        let max_side = self.bounds.max_side.unwrap_or(u64::MAX).min(MAX_SIDE_FOR_MODEL);
        Self {
            bounds: Bounds { max_side: Some(max_side), ..self.bounds },
            allow_webp: false,
            is_for_model: true,
            ..self
        }
    }

    /// The size of the output for an image of `size`, including any padding.
    pub(super) fn pad_size(&self, size: Size) -> Size {
        if self.is_for_model { self.bounds.pad_size(size) } else { size }
    }

    pub(super) fn is_within_soft_limit(&self, file: &[u8]) -> bool {
        file.len() as u64 <= self.soft_max_bytes
    }

    /// Every field as `name=value`, in a fixed order and separated by spaces, with 0 for an absent limit.
    /// Only equal targets have the same fingerprint.
    pub fn fingerprint(&self) -> String {
        let Self {
            bounds: Bounds { max_pixels, max_side, long_edge, bounding_box },
            soft_max_bytes,
            hard_max_bytes,
            shrink_policy: ShrinkPolicy { min_shrink_factor, byte_headroom },
            allow_webp,
            region,
            is_for_model,
        } = *self;
        let [max_pixels, max_side, long_edge] =
            [max_pixels, max_side, long_edge].map(|limit| limit.unwrap_or(0));
        let BoundingBox { width: box_width, height: box_height } = bounding_box.unwrap_or_default();
        let Region { left, top, width, height } = region.unwrap_or(Region::from_size(Size::new(0u8, 0u8)));
        format!(
            "pixels={max_pixels} side={max_side} long-edge={long_edge} frame={box_width}x{box_height} \
             soft-bytes={soft_max_bytes} hard-bytes={hard_max_bytes} webp={allow_webp} \
             region={width}x{height}+{left}+{top} for-model={is_for_model} \
             min-shrink-factor={min_shrink_factor} byte-headroom={byte_headroom}"
        )
    }
}

/// The fields of a request target. Each limit is positive. Plugins may combine the shapes of several hosts.
#[derive(Clone, Copy, Default)]
pub struct RequestFields {
    /// Makes `max_bytes` a hard limit.
    pub max_pixels: Option<u64>,
    /// A soft limit unless `max_pixels` is present.
    pub max_bytes: Option<u64>,
    /// Requires `height`.
    pub width: Option<u64>,
    /// Requires `width`.
    pub height: Option<u64>,
    /// A hard limit. Without it, only the one of `width` and `height` that is on the long axis applies.
    pub max_image_bytes: Option<u64>,
    /// A soft limit.
    pub image_target_bytes: Option<u64>,
    /// The crop, which applies before the other fields.
    pub region: Option<Region>,
}

impl RequestFields {
    /// `stored_size` is the size in the image's reference. An error names the invalid field.
    pub fn to_target(&self, stored_size: Size, shrink_policy: ShrinkPolicy) -> Result<Target, &'static str> {
        let requested_box = match (self.width, self.height) {
            (Some(width), Some(height)) => Some(BoundingBox { width, height }),
            (Some(_), None) => return Err("height is missing"),
            (None, Some(_)) => return Err("width is missing"),
            (None, None) if self.max_pixels.is_some() => None,
            (None, None) => return Err("maxPixels, or width and height, are missing"),
        };
        match (self.image_target_bytes, self.max_image_bytes, self.max_bytes) {
            (Some(soft_limit), Some(hard_limit), _) if soft_limit > hard_limit => {
                return Err("imageTargetBytes is above maxImageBytes");
            }
            (Some(_), None, None) => return Err("maxImageBytes is missing"),
            (None, Some(_), None) => return Err("imageTargetBytes is missing"),
            (None, None, None) => return Err("maxBytes is missing"),
            _ => {}
        }

        let limits_both_sides = self.max_image_bytes.is_some();
        let source_size = self.region.map_or(stored_size, Region::size);
        let long_edge = requested_box.filter(|_| !limits_both_sides).map(|BoundingBox { width, height }| {
            if source_size.width >= source_size.height { width } else { height }
        });
        let find_min = |limits: &[Option<u64>]| limits.iter().filter_map(|&limit| limit).min();
        Ok(Target {
            bounds: Bounds {
                max_pixels: self.max_pixels,
                max_side: None,
                long_edge: find_min(&[long_edge, self.max_pixels.and(Some(MAX_SIDE_FOR_MODEL))]),
                bounding_box: requested_box.filter(|_| limits_both_sides),
            },
            soft_max_bytes: find_min(&[self.max_bytes, self.image_target_bytes, self.max_image_bytes])
                .unwrap_or(u64::MAX),
            hard_max_bytes: find_min(&[self.max_pixels.and(self.max_bytes), self.max_image_bytes])
                .unwrap_or(u64::MAX),
            shrink_policy,
            allow_webp: false,
            region: self.region,
            is_for_model: true,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fingerprint_includes_every_field() {
        assert_eq!(
            Target::for_storage(640_000, 8192, 1000, true).fingerprint(),
            "pixels=640000 side=8192 long-edge=0 frame=0x0 soft-bytes=1000 hard-bytes=1000 webp=true \
             region=0x0+0+0 for-model=false min-shrink-factor=1.1 byte-headroom=0.95"
        );
    }

    #[test]
    fn width_and_height_without_max_image_bytes_limit_only_the_long_side() {
        let fields =
            RequestFields { width: Some(30), height: Some(7), max_bytes: Some(9), ..Default::default() };
        let [landscape, portrait] = [Size::new(2u8, 1u8), Size::new(1u8, 2u8)]
            .map(|size| fields.to_target(size, ShrinkPolicy::DEFAULT).unwrap());
        assert_eq!((landscape.bounds.long_edge, portrait.bounds.long_edge), (Some(30), Some(7)));
        assert_eq!((landscape.soft_max_bytes, landscape.hard_max_bytes), (9, u64::MAX));
    }
}
