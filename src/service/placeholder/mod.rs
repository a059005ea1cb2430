//! Labelled images that replace an image that a harness cannot be given, so that its conversation continues.

mod font;
mod layout;

use std::io;

use imaging::format::{Channels, Plane, Size, png};
use imaging::normalize::{BoundingBox, Target};
use layout::{Label, lay_out_label};

const BACKGROUND_GREY: u8 = 235;
const FOREGROUND_GREY: u8 = 40;
/// The canvas's short side, before the target's bounds. A later one is used only if the PNG exceeds the
/// hard byte limit. At 256, a 64-pixel thumbnail has about one pixel for each font pixel.
const SHORT_SIDES: [u32; 3] = [256, 128, 64];
/// The range of the canvas's width divided by its height. The harness's web UI covers a box of the source's
/// aspect ratio, clamped to between 1:4 and 4:1, or a square. Two lines of text survive a 4:1 crop of a 2:1
/// canvas, but a tall box needs a canvas that is as narrow as itself.
const MIN_ASPECT_RATIO: f64 = 0.25;
const MAX_ASPECT_RATIO: f64 = 2.0;

#[derive(Clone, Copy)]
pub enum Placeholder {
    /// The user erased the image.
    Removed,
    /// Another backend stored the image, and it does not decode.
    Unreadable,
    /// The object is missing or corrupt.
    Unavailable,
}

impl Placeholder {
    /// Renders the replacement for an image of `source_size`, within the size limits of `target`.
    pub fn render_png(self, source_size: Size, target: &Target) -> io::Result<Vec<u8>> {
        let mut encoded = Vec::new();
        for short_side in SHORT_SIDES {
            let canvas = self.render_canvas(compute_canvas_size(source_size, short_side, target))?;
            encoded = png::encode(&canvas, png::CompressionLevel::Best)?;
            if encoded.len() as u64 <= target.hard_max_bytes {
                break;
            }
        }
        Ok(encoded)
    }

    fn render_canvas(self, size: Size) -> io::Result<Plane> {
        let blocks = lay_out_label(self.label(), size);
        let mut canvas = Plane::new(size, Channels::Rgb)?;
        canvas.data.fill(BACKGROUND_GREY);
        let pixels = canvas.data.as_chunks_mut::<3>().0;
        let mut set_pixel = |x: u32, y: u32| pixels[(y * size.width + x) as usize].fill(FOREGROUND_GREY);
        if blocks.is_empty() {
            draw_cross(size, &mut set_pixel);
        }
        blocks.iter().for_each(|block| block.draw_text(&mut set_pixel));
        Ok(canvas)
    }

    fn label(self) -> Label {
        match self {
            Self::Removed => Label {
                unhyphenated: &["image\nremoved", "image removed"],
                hyphenated: &["image\nre-\nmoved"],
            },
            Self::Unreadable => Label {
                unhyphenated: &["image\nunreadable", "image unreadable"],
                hyphenated: &["image\nunread-\nable", "image\nun-\nread-\nable"],
            },
            Self::Unavailable => Label {
                unhyphenated: &["image\nunavailable", "image unavailable"],
                hyphenated: &["image\nunavail-\nable", "image\nun-\navail-\nable"],
            },
        }
    }
}

/// The canvas may be larger than the source, so that a small image gets legible text if `target` allows it.
fn compute_canvas_size(source_size: Size, short_side: u32, target: &Target) -> Size {
    let source_ratio = f64::from(source_size.width.max(1)) / f64::from(source_size.height.max(1));
    let aspect_ratio = source_ratio.clamp(MIN_ASPECT_RATIO, MAX_ASPECT_RATIO);
    let width = (f64::from(short_side) * aspect_ratio.max(1.0)).round() as u64;
    let height = (f64::from(short_side) / aspect_ratio.min(1.0)).round() as u64;
    // Each side is clamped separately: preserving the aspect ratio would leave a thin target mostly unused.
    let limit = target.bounds.bounding_box.unwrap_or(BoundingBox { width, height });
    target.bounds.fit_size(Size::new(width.min(limit.width) as u32, height.min(limit.height) as u32))
}

/// Draws both diagonals of the centre square, for a canvas that is too small for any text.
fn draw_cross(size: Size, set_pixel: &mut impl FnMut(u32, u32)) {
    let square = layout::find_centre_square(size);
    for offset in 0..square.width {
        set_pixel(square.left + offset, square.top + offset);
        set_pixel(square.left + square.width - 1 - offset, square.top + offset);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLACEHOLDERS: [Placeholder; 3] =
        [Placeholder::Removed, Placeholder::Unreadable, Placeholder::Unavailable];

    #[test]
    fn text_stays_inside_the_canvas_and_fits_any_square_of_24_pixels() {
        let sides = (1..=70).chain([127, 256, 512]);
        for size in
            sides.clone().flat_map(|width: u32| sides.clone().map(move |height| Size::new(width, height)))
        {
            for placeholder in PLACEHOLDERS {
                let blocks = lay_out_label(placeholder.label(), size);
                assert!(!blocks.is_empty() || size.width.min(size.height) < 24, "no text at {size}");
                for block in blocks {
                    block.draw_text(&mut |x, y| {
                        assert!(x < size.width && y < size.height, "{x},{y} in {size}")
                    });
                }
            }
        }
    }
}
