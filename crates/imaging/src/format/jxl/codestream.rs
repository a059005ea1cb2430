//! A wrapper around the jxl crate's decoder.

use std::sync::atomic::{AtomicU64, Ordering};

use jxl::api::{AlphaMode, Event, ExtraChannel, JxlColorProfile, JxlColorType, JxlDataFormat};
use jxl::api::{JxlDecoder, JxlDecoderOptions, JxlOutputBuffer, JxlParallelRunner, JxlParallelRunnerFun};
use jxl::api::{JxlPixelFormat, ProfileLevel};
use rayon::prelude::*;

use crate::format::converted::catch_decoder_panic;
use crate::format::panic_hook::run_with_silent_panics;
use crate::format::{Channels, Plane, Result, Size, bail};

/// A decoder that has read the image headers.
pub struct Codestream<'a> {
    decoder: JxlDecoder,
    remaining: &'a [u8],
    file_len: usize,
    size: Size,
    pub channels: Channels,
}

impl<'a> Codestream<'a> {
    /// `max_frame_samples` limits the product of each frame's pixel count and channel count.
    pub fn open(mut remaining: &'a [u8], max_frame_samples: u64) -> Result<Self> {
        let file_len = remaining.len();
        let mut options = JxlDecoderOptions::default();
        options.adjust_orientation = false;
        options.alpha_mode = AlphaMode::Unpremultiplied;
        // Required for 16-bit lossless files.
        options.max_profile_level = ProfileLevel::Main10;
        options.sample_limit = Some(max_frame_samples as usize);
        let mut decoder = JxlDecoder::new(options);
        catch_decoder_panic("JPEG XL", || decoder.process(&mut remaining, None, None))?;

        let (Some(basic_info), Some(profile)) = (decoder.basic_info(), decoder.embedded_color_profile())
        else {
            bail!("JPEG XL header is truncated: file length is {file_len}");
        };
        let has_extra_channel =
            |channel_type| basic_info.extra_channels.iter().any(|channel| channel.ec_type == channel_type);
        let (color_type, channels) = match (profile.channels(), has_extra_channel(ExtraChannel::Alpha)) {
            (1, false) => (JxlColorType::Grayscale, Channels::Grey),
            (1, true) => (JxlColorType::GrayscaleAlpha, Channels::GreyAlpha),
            _ if profile.is_cmyk()
                && basic_info.uses_original_profile
                && has_extra_channel(ExtraChannel::Black) =>
            {
                (JxlColorType::Cmyk, Channels::Cmyk)
            }
            (_, false) => (JxlColorType::Rgb, Channels::Rgb),
            (_, true) => (JxlColorType::Rgba, Channels::Rgba),
        };
        let pixel_format = JxlPixelFormat {
            color_type,
            color_data_format: Some(JxlDataFormat::U8 { bit_depth: 8 }),
            extra_channel_format: vec![None; basic_info.extra_channels.len()],
        };
        let [width, height] =
            [basic_info.size.0, basic_info.size.1].map(|side| side.try_into().unwrap_or(u32::MAX));
        catch_decoder_panic("JPEG XL", || decoder.set_pixel_format(pixel_format))?;
        Ok(Self { decoder, remaining, file_len, size: Size::new(width, height), channels })
    }

    /// The colour space of the decoded pixels.
    pub fn output_profile(&self) -> Option<&JxlColorProfile> {
        self.decoder.output_color_profile()
    }

    /// Decodes the next visible frame, with all its layers composited.
    pub fn decode_next_frame(&mut self) -> Result<Plane> {
        let mut plane = Plane::new(self.size, self.channels)?;
        let row_count = self.size.height as usize;
        let row_len = plane.row_len();
        let mut runner = RayonRunner::new(self.size);
        let mut buffers = [JxlOutputBuffer::new(&mut plane.data, row_count, row_len)];
        loop {
            match self.read_event(&mut buffers, &mut runner)? {
                Event::FrameComplete { .. } => break,
                Event::Complete => bail!("the codestream ends before the expected visible frame"),
                _ => {}
            }
        }
        // JPEG XL stores CMYK inverted: 0 is full ink coverage.
        if self.channels == Channels::Cmyk {
            plane.data.iter_mut().for_each(|ink| *ink = !*ink);
        }
        Ok(plane)
    }

    fn read_event(&mut self, buffers: &mut [JxlOutputBuffer], runner: &mut RayonRunner) -> Result<Event> {
        match catch_decoder_panic("JPEG XL", || {
            self.decoder.process(&mut self.remaining, Some(buffers), Some(runner))
        })? {
            Event::NeedMoreInput { .. } => {
                bail!("JPEG XL codestream is truncated: file length is {}", self.file_len)
            }
            event => Ok(event),
        }
    }
}

/// Runs the decoder's tasks on the current rayon pool, and limits their total count. A file can have any
/// number of canvas-sized layers, each encoded in a few bytes.
struct RayonRunner {
    canvas_size: Size,
    started_task_count: AtomicU64,
}

impl RayonRunner {
    const GROUP_SIZE: Size = Size { width: 256, height: 256 };
    const BASE_TASK_LIMIT: u64 = 4096;
    const TASKS_PER_GROUP: u64 = 64;

    fn new(canvas_size: Size) -> Self {
        Self { canvas_size, started_task_count: AtomicU64::new(0) }
    }
}

impl JxlParallelRunner for RayonRunner {
    fn run(&mut self, task_count: usize, task: &JxlParallelRunnerFun<'_>) -> jxl::error::Result<()> {
        (0..task_count)
            .into_par_iter()
            .with_max_len(1)
            .try_for_each(|index| run_with_silent_panics(|| task(index)))
    }

    fn num_threads(&self) -> usize {
        rayon::current_num_threads()
    }

    fn run_ordered(
        &mut self,
        task_count: usize,
        _: Option<usize>,
        task: &JxlParallelRunnerFun<'_>,
    ) -> jxl::error::Result<()> {
        let first_task_index = self.started_task_count.load(Ordering::Relaxed);
        let Size { width, height } = self.canvas_size;
        let limit = Self::BASE_TASK_LIMIT
            + Self::TASKS_PER_GROUP * self.canvas_size.div_ceil(Self::GROUP_SIZE).pixel_count();
        if first_task_index + task_count as u64 > limit {
            return Err(jxl::error::Error::ImageSizeTooLarge(width as usize, height as usize));
        }
        // Running tasks in index order minimizes the number of groups in memory.
        (0..task_count).into_par_iter().try_for_each(|_| {
            let index = self.started_task_count.fetch_add(1, Ordering::Relaxed) - first_task_index;
            run_with_silent_panics(|| task(index as usize))
        })
    }
}
