//! Chooses the font, line breaks, scale and position of a label for a canvas size.

use super::font::{Font, SPACING};
use imaging::format::Size;
use imaging::normalize::Region;

/// Font pixels on each side of scaled text. Unscaled text may touch the edge of its area.
const MARGIN: u32 = 2;

/// The ways to break one text into lines, each list in order of preference.
#[derive(Clone, Copy)]
pub struct Label {
    pub unhyphenated: &'static [&'static str],
    pub hyphenated: &'static [&'static str],
}

/// Lines of text that are centred in `area`.
#[derive(Clone, Copy)]
pub struct TextBlock {
    text: &'static str,
    font: Font,
    /// Canvas pixels for each font pixel. It is an integer, so that strokes stay sharp.
    scale: u32,
    area: Region,
    /// Rotated 90 degrees clockwise.
    is_rotated: bool,
}

/// Places `label` in the centre square, which a thumbnail keeps. Where that square is too small for scaled
/// text, larger copies fill the two ends of the canvas. Returns no block if no text fits.
pub fn lay_out_label(label: Label, canvas_size: Size) -> Vec<TextBlock> {
    let square = find_centre_square(canvas_size);
    let Some(centre_block) = fit_label(label, square) else {
        return Vec::from_iter(fit_label(label, Region::from_size(canvas_size)));
    };
    let mut blocks = vec![centre_block];
    if centre_block.scale == 1 {
        let end_blocks = find_end_areas(square).into_iter().filter_map(|area| fit_label(label, area));
        blocks.extend(end_blocks.filter(|block| block.line_height() > centre_block.line_height()));
    }
    blocks
}

pub fn find_centre_square(Size { width, height }: Size) -> Region {
    let side = width.min(height);
    Region { left: (width - side) / 2, top: (height - side) / 2, width: side, height: side }
}

/// Returns the equal areas on the two sides of `square` along the canvas's long axis.
fn find_end_areas(square: Region) -> [Region; 2] {
    if square.left > 0 {
        [0, square.left + square.width].map(|left| Region { left, width: square.left, ..square })
    } else {
        [0, square.top + square.height].map(|top| Region { top, height: square.top, ..square })
    }
}

/// Prefers the regular font, then whole words, then the largest scale, then upright text.
fn fit_label(label: Label, area: Region) -> Option<TextBlock> {
    let fit_texts = |font: Font, texts: &[&'static str]| {
        let candidates = [false, true].into_iter().flat_map(|is_rotated| {
            texts.iter().filter_map(move |text| TextBlock::with_max_scale(text, font, area, is_rotated))
        });
        candidates.reduce(|best, block| if block.scale > best.scale { block } else { best })
    };
    [Font::Regular, Font::Compact]
        .into_iter()
        .find_map(|font| fit_texts(font, label.unhyphenated).or_else(|| fit_texts(font, label.hyphenated)))
}

impl TextBlock {
    /// Returns `None` if `text` does not fit `area` even unscaled.
    fn with_max_scale(text: &'static str, font: Font, area: Region, is_rotated: bool) -> Option<Self> {
        let block = Self { text, font, scale: 1, area, is_rotated };
        let text_size = block.measure_text();
        let area_size = block.oriented_area_size();
        let scale = u32::min(
            area_size.width / (text_size.width + 2 * MARGIN),
            area_size.height / (text_size.height + 2 * MARGIN),
        );
        text_size.fits_at(0, 0, area_size).then_some(Self { scale: scale.max(1), ..block })
    }

    /// Calls `set_pixel(x, y)` for each canvas pixel of the text.
    pub fn draw_text(&self, set_pixel: &mut impl FnMut(u32, u32)) {
        // Centring in font pixels keeps the strokes aligned when a thumbnail downscales by `scale`.
        let area_size = self.oriented_area_size();
        let mut top = (area_size.height / self.scale - self.measure_text().height) / 2;
        for line in self.text.lines() {
            let mut left = (area_size.width / self.scale - self.font.measure_line(line)) / 2;
            for glyph in line.chars().map(|character| self.font.get_glyph(character)) {
                glyph.draw_pixels(|x, y| self.draw_font_pixel(left + x, top + y, set_pixel));
                left += glyph.width() + SPACING;
            }
            top += self.font.line_height() + SPACING;
        }
    }

    fn draw_font_pixel(&self, column: u32, row: u32, set_pixel: &mut impl FnMut(u32, u32)) {
        let Region { left, top, width, .. } = self.area;
        for y in row * self.scale..(row + 1) * self.scale {
            for x in column * self.scale..(column + 1) * self.scale {
                if self.is_rotated {
                    set_pixel(left + width - 1 - y, top + x);
                } else {
                    set_pixel(left + x, top + y);
                }
            }
        }
    }

    /// Returns the size in font pixels, before rotation.
    fn measure_text(&self) -> Size {
        let width = self.text.lines().map(|line| self.font.measure_line(line)).max().unwrap_or(0);
        let line_count = self.text.lines().count() as u32;
        Size::new(width, line_count * (self.font.line_height() + SPACING) - SPACING)
    }

    /// The area's size with its width along the lines of text.
    fn oriented_area_size(&self) -> Size {
        if self.is_rotated { self.area.size().transpose() } else { self.area.size() }
    }

    /// In canvas pixels.
    fn line_height(&self) -> u32 {
        self.font.line_height() * self.scale
    }
}
