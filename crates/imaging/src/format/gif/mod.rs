//! GIF. Validation follows every LZW code but tracks only string lengths. weezl decodes the pixels.

mod blocks;
mod decode;
mod lzw;

use rayon::prelude::*;

use super::animation::{self, DecodedFrame, Frames};
use super::location::LocationScanner;
use super::{Format, Image, ImageInfo, Inspection, MediaType, MemoryEstimate, Raster, Result, Scale, Sink};
use super::{Region, Size, Strictness};
use blocks::{Frame, FrameReader};
use lzw::LzwValidator;

/// libvips ignores a logical screen with a longer side, and uses the first frame's extent.
const MAX_TRUSTED_SCREEN_SIDE: u32 = 2048;
/// A larger canvas is allocated only after validation, because a small file can declare a huge one.
const MAX_SPECULATIVE_PIXELS: u64 = 16_000_000;

pub(super) static FORMAT: Format = Format {
    name: "gif",
    display_name: "GIF",
    media_type: Some(MediaType::Gif),
    converted_types: &[],
    has_signature: |data| data.starts_with(b"GIF87a") || data.starts_with(b"GIF89a"),
    read_size: |data| FrameReader::new(data)?.read_canvas_size(),
    inspect: inspect_file,
    parse: |data| Ok(Box::new(GifImage::parse(data)?)),
    may_decode_when_parsed: false,
    copy_image_data: blocks::copy_image_data,
};

struct GifImage<'a> {
    /// Positioned before the first frame.
    reader: FrameReader<'a>,
    canvas_size: Size,
    first_frame: Frame<'a>,
    info: ImageInfo,
}

impl<'a> GifImage<'a> {
    /// Reads up to the second frame. Later frames are read on demand, so they may be damaged.
    fn parse(data: &'a [u8]) -> Result<Self> {
        let reader = FrameReader::new(data)?;
        let canvas_size = reader.read_canvas_size()?;
        let mut frames = reader.clone();
        let first_frame = frames.read_first_frame()?;
        let mut size = canvas_size;
        // The built-in backend admits such a file by the size of its first frame.
        if size.long_side() > MAX_TRUSTED_SCREEN_SIDE {
            let extent = first_frame.extent();
            size = Size::new(size.width.min(extent.width), size.height.min(extent.height));
        }
        let is_animated = matches!(frames.next(), Some(Ok(_)));
        let info = ImageInfo { is_animated, is_lossless: true, has_alpha: true, ..ImageInfo::new(size) };
        Ok(Self { reader, canvas_size, first_frame, info })
    }

    fn decode_frame(&self, frame: &Frame) -> Result<DecodedFrame> {
        frame.check_extent(self.canvas_size)?;
        let Frame { left, top, size, disposal, .. } = *frame;
        let pixels =
            decode::decode_frame(frame, Region { left, top, width: size.width, height: size.height })?;
        Ok(DecodedFrame { pixels, left, top, is_blended: true, disposal })
    }
}

impl Image for GifImage<'_> {
    fn info(&self) -> &ImageInfo {
        &self.info
    }

    fn estimate_memory(&self, _: Scale, thread_count: usize) -> Result<MemoryEstimate> {
        let mut frame_estimates = Vec::new();
        let mut pixel_count = 0;
        let mut max_frame_pixels = 0;
        // No operation reads past a damaged frame.
        for frame in self.reader.clone().map_while(Result::ok).take(animation::MAX_FRAMES) {
            frame_estimates.push(lzw::estimate_memory(&frame));
            pixel_count += frame.size.pixel_count();
            max_frame_pixels = frame.size.pixel_count().max(max_frame_pixels);
        }
        let validate_bytes = animation::estimate_peak_memory(frame_estimates.into_iter(), thread_count);
        Ok(MemoryEstimate {
            validate_bytes,
            strip_bytes: validate_bytes,
            decode_bytes: validate_bytes
                + max_frame_pixels
                + u64::from(self.canvas_size.height) * size_of::<&[u8]>() as u64
                + max_frame_pixels.max(self.info.size.pixel_count()) * 4,
            band_height: self.info.size.height,
            bytes_per_pixel: 4,
            pixel_count,
        })
    }

    fn validate(&self) -> Result<()> {
        let mut frames = Vec::new();
        for frame in self.reader.clone() {
            animation::check_frame_limit(frames.len())?;
            frames.push(frame?);
        }
        frames.iter().try_for_each(|frame| frame.check_extent(self.canvas_size))?;
        let results = frames.par_iter().map_init(LzwValidator::new, LzwValidator::validate_frame);
        results.find_map_first(Result::err).map_or(Ok(()), Err)
    }

    fn decode(&self, strictness: Strictness, _: Scale, sink: Sink) -> Result<()> {
        let validate = || if strictness == Strictness::Strict { self.validate() } else { Ok(()) };
        let mut decode_first_frame = || {
            self.first_frame.check_extent(self.canvas_size)?;
            Ok(sink(Raster::Packed(decode::decode_frame(
                &self.first_frame,
                Region::from_size(self.info.size),
            )?))?)
        };
        if self.canvas_size.pixel_count() > MAX_SPECULATIVE_PIXELS {
            return validate().and_then(|()| decode_first_frame());
        }
        let (decode_result, validate_result) = rayon::join(decode_first_frame, validate);
        validate_result.and(decode_result)
    }

    fn count_frames(&self) -> u32 {
        self.reader.clone().map_while(Result::ok).take(animation::MAX_FRAMES).count() as u32
    }

    fn decode_frames(&self) -> Frames<'_> {
        Box::new(self.reader.clone().map(|frame| self.decode_frame(&frame?)))
    }
}

/// libvips extends the screen to contain the first frame. It ignores a screen that is large or has a
/// common monitor resolution.
pub(super) fn read_libvips_size(data: &[u8]) -> Result<Size> {
    const MONITOR_RESOLUTIONS: [[u32; 2]; 6] =
        [[640, 480], [640, 512], [800, 600], [1024, 768], [1280, 1024], [1600, 1200]];
    let mut reader = FrameReader::new(data)?;
    let screen = reader.screen_size;
    let extent = reader.read_first_frame()?.extent();
    if screen.long_side() > MAX_TRUSTED_SCREEN_SIDE
        || MONITOR_RESOLUTIONS.contains(&[screen.width, screen.height])
    {
        return Ok(extent);
    }
    Ok(Size::new(screen.width.max(extent.width), screen.height.max(extent.height)))
}

fn inspect_file(data: &[u8], inspection: &mut Inspection) {
    let Ok(reader) = FrameReader::new(data) else { return };
    let mut scanner = LocationScanner::new();
    let mut metadata_start = 0;
    for frame in reader.map_while(Result::ok) {
        inspection.frame_count += 1;
        inspection.has_alpha |= frame.transparent_index.is_some();
        // XMP is stored contiguously, without sub-block length prefixes.
        inspection.has_location |= scanner.contains_location(&data[metadata_start..frame.data_range.start]);
        metadata_start = frame.data_range.end;
    }
    inspection.has_location |= scanner.contains_location(&data[metadata_start..]);
}
