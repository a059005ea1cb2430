//! Decoded pixels, with 8 bits per sample.

use std::{fmt, io};

use super::{Result, ensure};
use crate::memory;

/// A width and a height in pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    /// The number of columns.
    pub width: u32,
    /// The number of rows.
    pub height: u32,
}

impl Size {
    /// 1x1.
    pub const PIXEL: Self = Self { width: 1, height: 1 };

    /// Creates a size from unsigned integers of up to 32 bits.
    pub fn new(width: impl Into<u32>, height: impl Into<u32>) -> Self {
        Self { width: width.into(), height: height.into() }
    }

    /// `width * height`.
    pub fn pixel_count(self) -> u64 {
        u64::from(self.width) * u64::from(self.height)
    }

    /// The larger of `width` and `height`.
    pub fn long_side(self) -> u32 {
        self.width.max(self.height)
    }

    /// Swaps `width` and `height`.
    pub fn transpose(self) -> Self {
        Self::new(self.height, self.width)
    }

    /// Multiplies each dimension by that of `factor`.
    pub fn multiply(self, factor: Self) -> Self {
        Self::new(self.width * factor.width, self.height * factor.height)
    }

    /// Divides each dimension by that of `divisor`, rounding up.
    pub fn div_ceil(self, divisor: Self) -> Self {
        Self::new(self.width.div_ceil(divisor.width), self.height.div_ceil(divisor.height))
    }

    /// Whether a rectangle of this size, at offset (`left`, `top`), lies inside `canvas`.
    pub fn fits_at(self, left: u32, top: u32, canvas: Self) -> bool {
        left.saturating_add(self.width) <= canvas.width && top.saturating_add(self.height) <= canvas.height
    }

    /// Fails if a dimension is zero. `subject` names the image, frame or tile in the error message.
    pub(super) fn ensure_nonzero(self, subject: &str) -> Result<()> {
        ensure!(self.pixel_count() > 0, "{subject} size is {self}, expected a width and height above zero");
        Ok(())
    }

    /// Fails if a dimension exceeds `max_side`.
    pub(super) fn ensure_max_side(self, max_side: u32, subject: &str) -> Result<()> {
        ensure!(
            self.long_side() <= max_side,
            "{subject} size {self} exceeds the limit of {max_side} pixels a side"
        );
        Ok(())
    }
}

impl fmt::Display for Size {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}x{}", self.width, self.height)
    }
}

/// A rectangle in an image, in pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the field names are complete descriptions")]
pub struct Region {
    pub left: u32,
    pub top: u32,
    pub width: u32,
    pub height: u32,
}

impl Region {
    /// The region that covers an entire image of the given size.
    pub fn from_size(Size { width, height }: Size) -> Self {
        Self { left: 0, top: 0, width, height }
    }

    /// The width and height, without the offset.
    pub fn size(self) -> Size {
        Size::new(self.width, self.height)
    }

    /// The index of the first column after the region.
    pub fn right(self) -> u32 {
        self.left + self.width
    }

    /// The index of the first row after the region.
    pub fn bottom(self) -> u32 {
        self.top + self.height
    }

    /// Whether the region overlaps the tile at `column` and `row` of a grid with tiles of `tile_size`.
    pub fn overlaps_tile(self, column: u32, row: u32, tile_size: Size) -> bool {
        (self.left / tile_size.width..self.right().div_ceil(tile_size.width)).contains(&column)
            && (self.top / tile_size.height..self.bottom().div_ceil(tile_size.height)).contains(&row)
    }
}

/// The samples of one pixel, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channels {
    /// Grey, or one plane of YCbCr.
    Grey,
    /// Grey and straight alpha.
    GreyAlpha,
    /// Red, green, blue.
    Rgb,
    /// Red, green, blue and straight alpha.
    Rgba,
    /// Cyan, magenta, yellow and black, where 255 is full ink coverage.
    Cmyk,
}

impl Channels {
    /// The number of samples per pixel.
    pub fn count(self) -> usize {
        match self {
            Self::Grey => 1,
            Self::GreyAlpha => 2,
            Self::Rgb => 3,
            Self::Rgba | Self::Cmyk => 4,
        }
    }

    /// Whether the last sample is alpha.
    pub fn has_alpha(self) -> bool {
        matches!(self, Self::GreyAlpha | Self::Rgba)
    }
}

/// Rows of interleaved samples, without padding.
#[derive(Clone)]
pub struct Plane {
    /// The dimensions in pixels.
    pub size: Size,
    /// The layout of each pixel.
    pub channels: Channels,
    /// The samples in row-major order.
    pub data: Vec<u8>,
}

impl Plane {
    /// Allocates a zero-filled plane.
    pub fn new(size: Size, channels: Channels) -> io::Result<Self> {
        let len = (size.pixel_count() as usize).saturating_mul(channels.count());
        Ok(Self { size, channels, data: memory::try_alloc_zeroed(len)? })
    }

    /// The length of a row in bytes.
    pub fn row_len(&self) -> usize {
        self.size.width as usize * self.channels.count()
    }

    /// Whether every pixel equals `colour`, within a tolerance for lossy compression.
    pub fn is_filled_with(&self, colour: &[u8]) -> bool {
        const TOLERANCE: u8 = 3;
        let is_transparent = |pixel: &[u8]| self.channels.has_alpha() && pixel.last() == Some(&0);
        let is_within_tolerance = |pixel: &[u8]| {
            pixel.iter().zip(colour).all(|(actual, expected)| actual.abs_diff(*expected) <= TOLERANCE)
        };
        let solid_row = colour.repeat(self.size.width as usize);
        let mut pixels = self
            .data
            .chunks(self.row_len())
            .filter(|row| *row != solid_row)
            .flat_map(|row| row.chunks(colour.len()));
        pixels.all(|pixel| is_within_tolerance(pixel) || (is_transparent(pixel) && is_transparent(colour)))
    }

    /// Crops in place to the rectangle of `size` at (`left`, `top`), which must be in bounds.
    pub fn crop(mut self, left: u32, top: u32, size: Size) -> Self {
        if size != self.size {
            let channel_count = self.channels.count();
            let row_len = self.row_len();
            let cropped_row_len = size.width as usize * channel_count;
            for y in 0..size.height as usize {
                let start = (top as usize + y) * row_len + left as usize * channel_count;
                self.data.copy_within(start..start + cropped_row_len, y * cropped_row_len);
            }
            self.data.truncate(size.height as usize * cropped_row_len);
        }
        Self { size, ..self }
    }

    /// Allocates a plane of `size` that has no rows yet, for [`append_region`](Self::append_region).
    pub fn with_capacity(size: Size, channels: Channels) -> io::Result<Self> {
        let data = memory::try_with_capacity(size.pixel_count() as usize * channels.count())?;
        Ok(Self { size: Size { height: 0, ..size }, channels, data })
    }

    /// Appends `region` of `source` as new rows. It must be in bounds, and have this plane's width and channels.
    pub fn append_region(&mut self, source: &Self, region: Region) {
        let channel_count = self.channels.count();
        let columns = region.left as usize * channel_count..region.right() as usize * channel_count;
        for row in
            source.data.chunks(source.row_len()).take(region.bottom() as usize).skip(region.top as usize)
        {
            self.data.extend_from_slice(&row[columns.clone()]);
        }
        self.size.height += region.height;
    }

    /// Copies the pixels of `region`, which must be in bounds.
    pub fn copy_region(&self, region: Region) -> io::Result<Self> {
        let mut copy = Self::with_capacity(region.size(), self.channels)?;
        copy.append_region(self, region);
        Ok(copy)
    }

    /// Copies `source` to offset (`left`, `top`), where it must be in bounds. If the channel layouts
    /// differ, this plane must be RGBA.
    pub fn paste(&mut self, source: &Self, left: u32, top: u32) {
        let row_len = self.row_len();
        let row_offset = left as usize * self.channels.count();
        for (output_row, source_row) in
            self.data.chunks_mut(row_len).skip(top as usize).zip(source.data.chunks(source.row_len()))
        {
            let output_row = &mut output_row[row_offset..];
            if self.channels == source.channels {
                output_row[..source_row.len()].copy_from_slice(source_row);
                continue;
            }
            for (output, input) in
                output_row.as_chunks_mut().0.iter_mut().zip(source_row.chunks(source.channels.count()))
            {
                *output = match *input {
                    [grey] => [grey, grey, grey, u8::MAX],
                    [grey, alpha] => [grey, grey, grey, alpha],
                    _ => [input[0], input[1], input[2], u8::MAX],
                };
            }
        }
    }
}

/// A decoded frame, or a band of one.
#[derive(Clone)]
pub enum Raster {
    /// All channels interleaved in one plane.
    Packed(Plane),
    /// Planar YCbCr. With 4:2:0 subsampling it is half the size of RGB.
    YCbCr {
        /// Y, Cb and Cr.
        planes: [Plane; 3],
        /// The horizontal and vertical chroma subsampling factors.
        subsampling: Size,
    },
}

impl Raster {
    /// The size of the packed plane or the luma plane.
    pub fn size(&self) -> Size {
        match self {
            Self::Packed(plane) | Self::YCbCr { planes: [plane, ..], .. } => plane.size,
        }
    }

    /// Whether there is an alpha channel.
    pub fn has_alpha(&self) -> bool {
        matches!(self, Self::Packed(plane) if plane.channels.has_alpha())
    }
}
