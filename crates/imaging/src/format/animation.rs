//! Animation limits, parallel frame validation, and the choice of a representative frame.

use std::io;

use rayon::prelude::*;

use super::{Channels, Error, Plane, Region, Result, Size, ensure};

pub(super) const MAX_FRAMES: usize = 65_535;
/// The limit on the total pixel count of an APNG or WebP, whose decoding time depends on frame area.
const MAX_TOTAL_PIXELS: u64 = 1_000_000_000;
/// Raises that limit in proportion to the file length, for long recordings of full frames.
const MAX_PIXELS_PER_BYTE: u64 = 100;
/// Frames whose validation needs more memory than this are validated sequentially.
const MAX_PARALLEL_FRAME_BYTES: u64 = 48 << 20;

/// Fails if `frame_index`, counted from 0, exceeds the frame limit.
pub(super) fn check_frame_limit(frame_index: usize) -> Result<()> {
    ensure!(frame_index < MAX_FRAMES, "frame count exceeds the limit of {MAX_FRAMES} frames");
    Ok(())
}

/// Returns the total pixel count of `frame_sizes`. Fails if it exceeds the limit for `file_len`.
pub(super) fn check_total_pixels(
    frame_sizes: impl ExactSizeIterator<Item = Size>,
    file_len: usize,
) -> Result<u64> {
    let limit = MAX_TOTAL_PIXELS.max(MAX_PIXELS_PER_BYTE * file_len as u64);
    let is_animated = frame_sizes.len() > 1;
    let actual = frame_sizes.map(Size::pixel_count).fold(0, u64::saturating_add);
    if is_animated && actual > limit {
        return Err(Error::TooManyPixels { actual, limit });
    }
    Ok(actual)
}

/// Calls `validate_frame` on every frame. The error does not depend on the thread count.
pub(super) fn validate_frames<F: Sync>(
    frames: &[F],
    estimate_memory: impl Fn(&F) -> u64,
    validate_frame: impl Fn(&F) -> Result<()> + Sync,
) -> Result<()> {
    let (small_frames, large_frames): (Vec<_>, Vec<_>) =
        frames.iter().partition(|frame| estimate_memory(frame) <= MAX_PARALLEL_FRAME_BYTES);
    small_frames.par_iter().find_map_first(|frame| validate_frame(frame).err()).map_or(Ok(()), Err)?;
    large_frames.into_iter().try_for_each(validate_frame)
}

/// Estimates the peak memory of [`validate_frames`] from the estimate for each frame.
pub(super) fn estimate_peak_memory(
    frame_estimates: impl ExactSizeIterator<Item = u64>,
    thread_count: usize,
) -> u64 {
    /// The size of a frame's entries in the frame lists.
    const LIST_BYTES_PER_FRAME: u64 = 256;
    let frame_count = frame_estimates.len() as u64;
    let concurrency = frame_count.min(thread_count as u64);
    let peaks = frame_estimates
        .map(|bytes| if bytes <= MAX_PARALLEL_FRAME_BYTES { bytes * concurrency } else { bytes });
    peaks.max().unwrap_or(0) + frame_count * LIST_BYTES_PER_FRAME
}

/// The frames of an animation, in display order.
pub type Frames<'a> = Box<dyn Iterator<Item = Result<DecodedFrame>> + 'a>;

/// One frame before compositing.
pub struct DecodedFrame {
    /// RGBA. The part that extends beyond the canvas is ignored.
    pub pixels: Plane,
    /// The canvas column of the frame's first pixel.
    pub left: u32,
    /// The canvas row of the frame's first pixel.
    pub top: u32,
    /// Whether the frame is alpha-blended with the canvas. Otherwise it replaces its rectangle.
    pub is_blended: bool,
    /// The operation applied to the canvas before the next frame.
    pub disposal: Disposal,
}

/// A frame's disposal method.
#[derive(Clone, Copy)]
pub enum Disposal {
    /// Leave the canvas unchanged.
    Keep,
    /// Clear the frame's rectangle to transparent.
    Clear,
    /// Restore the canvas to its state before the frame.
    Restore,
}

/// Draws the frames of an animation in order. The work for a frame is proportional to its own area.
pub struct Compositor {
    /// RGBA, initially transparent.
    pub canvas: Plane,
    /// What the last frame's disposal draws before the next frame.
    pending_disposal: Option<DecodedFrame>,
}

impl Compositor {
    /// The canvas, a decoded frame, and the pixels that the frame's disposal restores.
    pub const BYTES_PER_PIXEL: u64 = 12;

    /// Creates a transparent canvas of `size`.
    pub fn new(size: Size) -> io::Result<Self> {
        Ok(Self { canvas: Plane::new(size, Channels::Rgba)?, pending_disposal: None })
    }

    /// Disposes of the previous frame and draws `frame`. Returns `false` only if the canvas is unchanged.
    pub fn draw_frame(&mut self, frame: &DecodedFrame) -> io::Result<bool> {
        let was_disposed = self.pending_disposal.take().is_some_and(|disposal| self.draw_pixels(&disposal));
        let region = self.clip_frame(frame);
        let replacement = match frame.disposal {
            _ if region.size().pixel_count() == 0 => return Ok(was_disposed),
            Disposal::Keep => None,
            Disposal::Clear => Some(Plane::new(region.size(), Channels::Rgba)?),
            Disposal::Restore => Some(self.canvas.copy_region(region)?),
        };
        self.pending_disposal =
            replacement.map(|pixels| DecodedFrame { pixels, is_blended: false, ..*frame });
        Ok(self.draw_pixels(frame) || was_disposed)
    }

    fn clip_frame(&self, frame: &DecodedFrame) -> Region {
        let DecodedFrame { left, top, ref pixels, .. } = *frame;
        let width = pixels.size.width.min(self.canvas.size.width.saturating_sub(left));
        let height = pixels.size.height.min(self.canvas.size.height.saturating_sub(top));
        Region { left, top, width, height }
    }

    /// Returns whether a pixel changed.
    fn draw_pixels(&mut self, frame: &DecodedFrame) -> bool {
        let Region { left, top, width, .. } = self.clip_frame(frame);
        let canvas_rows = self.canvas.data.as_chunks_mut().0.chunks_mut(self.canvas.size.width as usize);
        let frame_rows = frame.pixels.data.as_chunks().0.chunks(frame.pixels.size.width as usize);
        let mut is_changed = false;
        for (canvas_row, frame_row) in canvas_rows.skip(top as usize).zip(frame_rows) {
            for (output, &input) in canvas_row[left as usize..][..width as usize].iter_mut().zip(frame_row) {
                let pixel = if frame.is_blended { composite_over(input, *output) } else { input };
                is_changed |= pixel != *output;
                *output = pixel;
            }
        }
        is_changed
    }
}

/// A frame as a viewer displays it.
pub struct CompositedFrame {
    /// Counted from 0.
    pub index: u32,
    /// RGBA.
    pub canvas: Plane,
}

/// Returns the first composited frame that is not a solid colour. Returns `None` if a frame fails to
/// decode or the search limit is reached first.
pub fn find_first_nonblank_frame(canvas_size: Size, frames: Frames) -> Option<CompositedFrame> {
    /// The search stops after this many canvas pixels, but not before the second frame.
    const MAX_SEARCHED_PIXELS: u64 = 50_000_000;
    let max_frame_count = MAX_SEARCHED_PIXELS.div_ceil(canvas_size.pixel_count()).clamp(2, MAX_FRAMES as u64);
    let mut compositor = Compositor::new(canvas_size).ok()?;
    for (index, frame) in (0..max_frame_count as u32).zip(frames) {
        compositor.draw_frame(&frame.ok()?).ok()?;
        if !compositor.canvas.is_filled_with(&compositor.canvas.data[..4]) {
            return Some(CompositedFrame { index, canvas: compositor.canvas });
        }
    }
    None
}

/// Applies the Porter-Duff source-over operator to RGBA pixels with straight alpha.
fn composite_over(source: [u8; 4], background: [u8; 4]) -> [u8; 4] {
    match source[3] {
        0 => background,
        u8::MAX => source,
        alpha => {
            let source_weight = u32::from(alpha) * 255;
            let background_weight = u32::from(background[3]) * u32::from(!alpha);
            let total_weight = source_weight + background_weight;
            let blend_channel = |channel: usize| {
                (u32::from(source[channel]) * source_weight
                    + u32::from(background[channel]) * background_weight)
                    / total_weight
            };
            [blend_channel(0), blend_channel(1), blend_channel(2), total_weight / 255]
                .map(|value| value as u8)
        }
    }
}
