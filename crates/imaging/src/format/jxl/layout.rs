//! Lists the frames of a codestream from their headers, and estimates the memory that decoding them takes.
//!
//! The jxl crate cannot do this: it lists only the visible frames, and decodes the others to get past them.

use jxl_bitstream::Bitstream;

use super::container::read_codestream;
use super::frame_header::{FrameHeader, SLOT_COUNT};
use super::icc::skip_icc_profile;
use super::image_header::ImageHeader;
use crate::format::converted::check_dimensions;
use crate::format::{Result, Size, animation, ensure};

pub struct Layout {
    pub header: ImageHeader,
    icc_profile_len: u64,
    /// Includes hidden frames, but not the preview. Never empty.
    frames: Vec<FrameHeader>,
}

impl Layout {
    /// Fails if a frame of the file `data` is truncated or exceeds [`max_frame_samples`](Self::max_frame_samples).
    pub fn parse(data: &[u8]) -> Result<Self> {
        let codestream = read_codestream(data, usize::MAX)?;
        let bits = &mut Bitstream::new(&codestream);
        let header = ImageHeader::read(bits)?;
        check_dimensions(header.size, "image")?;
        let icc_profile_len = if header.has_icc_profile { skip_icc_profile(bits, data.len())? } else { 0 };
        let mut read_frames = |canvas_size| {
            let mut frames = Vec::new();
            while !frames.last().is_some_and(|frame: &FrameHeader| frame.is_last) {
                animation::check_frame_limit(frames.len())?;
                let frame = frames.push_mut(FrameHeader::read(bits, &header, canvas_size)?);
                ensure!(
                    count_padded_pixels(frame.size) < compute_max_frame_pixels(header.size),
                    "frame size {} exceeds the limit for image size {}",
                    frame.size,
                    header.size
                );
                frame.skip_sections(bits, codestream.len())?;
            }
            Ok(frames)
        };
        if let Some(preview_size) = header.preview_size {
            // The decoder would decode a hidden frame of the preview, which the estimate leaves out.
            let frame_count = read_frames(preview_size)?.len();
            ensure!(frame_count == 1, "preview frame count is {frame_count}, expected 1");
        }
        let frames = read_frames(header.size)?;
        Ok(Self { header, icc_profile_len, frames })
    }

    pub fn count_visible_frames(&self) -> u32 {
        self.frames.iter().filter(|frame| frame.is_visible).count() as u32
    }

    /// The sum of the frames' pixel counts. A visible frame is rendered at the size of the canvas.
    pub fn count_pixels(&self) -> u64 {
        let sizes =
            self.frames.iter().map(|frame| if frame.is_visible { self.header.size } else { frame.size });
        sizes.map(Size::pixel_count).sum()
    }

    pub fn max_frame_samples(&self) -> u64 {
        compute_max_frame_pixels(self.header.size) * self.header.channel_count()
    }

    /// The decoder's peak memory, without its input and its output.
    pub fn estimate_decoder_bytes(&self, thread_count: usize) -> u64 {
        /// The symbols in a vector that grows by doubling, the profile, and its copies.
        const ICC_COPY_COUNT: u64 = 8;
        let mut slot_bytes = [0; SLOT_COUNT];
        let mut max_kept_bytes = 0;
        for frame in &self.frames {
            let Some(slot) = frame.slot else { continue };
            let bytes =
                count_padded_pixels(frame.kept_size) * self.header.channel_count() * size_of::<f32>() as u64;
            // A slot's frame is freed only after the one that replaces it is complete.
            max_kept_bytes = max_kept_bytes.max(slot_bytes.iter().sum::<u64>() + bytes);
            slot_bytes[slot] = bytes;
        }
        let working_bytes = self.frames.iter().map(|frame| self.estimate_frame_bytes(frame, thread_count));
        ICC_COPY_COUNT * self.icc_profile_len + max_kept_bytes + working_bytes.max().unwrap_or(0)
    }

    /// The decoder renders a group as soon as it has every channel and the neighbouring groups' borders.
    fn estimate_frame_bytes(&self, frame: &FrameHeader, thread_count: usize) -> u64 {
        /// The low-frequency image, the block metadata, and the borders of the groups.
        const BASE_BYTES_PER_PIXEL: u64 = 2;
        /// Coefficients that wait for a later pass, or samples that wait for an extra channel.
        const PENDING_BYTES_PER_PIXEL: u64 = 12;
        /// The entropy codes, the quantization tables, an LZ77 window and the rows of the render pipeline.
        const BYTES_PER_THREAD: u64 = 8 << 20;
        /// The input, the scratch space and the output of the group that a thread decodes.
        const GROUP_BYTES_PER_SAMPLE: u64 = 12;
        let channel_count = self.header.channel_count();
        let extra_channel_count = self.header.extra_channel_types.len() as u64;
        let modular_channel_count = if frame.is_modular { channel_count } else { extra_channel_count };
        // A transform may need all of a channel, and part of its input at the same time.
        let modular_bytes_per_sample = if self.header.has_narrow_samples { 3 } else { 6 };
        let has_pending_groups = !frame.is_modular && (frame.pass_count > 1 || extra_channel_count > 0);
        let bytes_per_pixel = BASE_BYTES_PER_PIXEL
            + modular_channel_count * modular_bytes_per_sample
            + u64::from(has_pending_groups) * PENDING_BYTES_PER_PIXEL;
        let pixel_count = count_padded_pixels(frame.coded_size());
        let group_samples = u64::from(frame.group_side).pow(2).min(pixel_count) * channel_count;
        let thread_bytes = BYTES_PER_THREAD + group_samples * GROUP_BYTES_PER_SAMPLE;
        pixel_count * bytes_per_pixel + frame.count_groups().min(thread_count as u64) * thread_bytes
    }
}

/// Allows for layers that extend past the canvas.
fn compute_max_frame_pixels(canvas_size: Size) -> u64 {
    let pixel_count = count_padded_pixels(canvas_size);
    pixel_count + pixel_count / 8 + (1 << 20)
}

/// The decoder pads each row to a cache line.
fn count_padded_pixels(size: Size) -> u64 {
    u64::from(size.width).next_multiple_of(16) * u64::from(size.height)
}

#[cfg(test)]
mod tests {
    use super::*;

    macro_rules! parse_fixture {
        ($name:literal) => {
            Layout::parse(include_bytes!(concat!("../../../../../__test__/support/encoded/", $name))).unwrap()
        };
    }

    #[test]
    fn lists_hidden_frames_with_their_sizes() {
        let layout = parse_fixture!("layers.jxl");
        let frames: Vec<_> = layout.frames.iter().map(|frame| (frame.size.width, frame.is_visible)).collect();
        assert_eq!(frames, [(75, false), (600, true)]);
        assert_eq!(layout.count_pixels(), 75 * 50 + 600 * 400);
    }

    /// A counting allocator measures 18 MB on two threads.
    #[test]
    fn a_large_lossy_image_needs_less_than_its_raster() {
        let estimate = parse_fixture!("24-megapixels.jxl").estimate_decoder_bytes(2);
        assert!((18_000_000..3 * 24_000_000).contains(&estimate), "{estimate}");
    }
}
