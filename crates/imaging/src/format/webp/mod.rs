//! WebP. The container is parsed here, and libwebp decodes and encodes the bitstreams.

mod container;
mod libwebp;
mod source;
mod trailing_bytes;

pub use libwebp::{MAX_SIDE, encode};
pub(super) use source::embed_tag;

use super::animation::{self, DecodedFrame, Frames};
use super::location::LocationScanner;
use super::{Channels, Format, Image, ImageInfo, Inspection, MediaType, MemoryEstimate, Plane, Profile};
use super::{Raster, Result, Scale, Sink, Size, Strictness, exif, ycbcr};
use container::{Chunk, Container};

/// A larger lossy image is decoded to YCbCr planes, which are half the size of RGB. For a smaller one
/// that saves little time, and the sharper chroma makes the output JPEG larger.
const MAX_RGB_PIXELS: u64 = 4_194_304;

pub(super) static FORMAT: Format = Format {
    name: "webp",
    display_name: "WebP",
    media_type: Some(MediaType::Webp),
    converted_types: &[],
    has_signature: |data| data.starts_with(b"RIFF") && data.get(8..12) == Some(b"WEBP"),
    read_size: container::read_canvas_size,
    inspect: inspect_file,
    parse: |data| Ok(Box::new(WebpImage::parse(data)?)),
    may_decode_when_parsed: false,
    copy_image_data: source::copy_image_data,
};

struct WebpImage<'a> {
    data: &'a [u8],
    /// Never empty.
    frames: Vec<container::Frame<'a>>,
    info: ImageInfo,
}

impl<'a> WebpImage<'a> {
    fn parse(data: &'a [u8]) -> Result<Self> {
        let Container { canvas_size, is_animated, frames } = Container::parse(data)?;
        let info = ImageInfo {
            orientation: exif::read_orientation(container::find_metadata(data, b"EXIF")),
            supports_passthrough: !is_animated,
            is_animated,
            is_lossless: frames[0].is_lossless(),
            has_alpha: frames[0].has_alpha,
            ..ImageInfo::new(canvas_size)
        };
        Ok(Self { data, frames, info })
    }

    fn check_total_pixels(&self) -> Result<u64> {
        animation::check_total_pixels(self.frames.iter().map(|frame| frame.size), self.data.len())
    }

    fn create_canvas(&self) -> std::io::Result<Plane> {
        Plane::new(self.info.size, if self.is_first_frame_opaque() { Channels::Rgb } else { Channels::Rgba })
    }

    fn is_first_frame_opaque(&self) -> bool {
        !self.info.has_alpha && self.frames[0].size == self.info.size
    }
}

impl Image for WebpImage<'_> {
    fn info(&self) -> &ImageInfo {
        &self.info
    }

    fn colour_profile(&self) -> Option<Profile> {
        Profile::from_icc_parts(&[container::find_metadata(self.data, b"ICCP")?])
    }

    fn estimate_memory(&self, _: Scale, thread_count: usize) -> Result<MemoryEstimate> {
        // The first frame of a stored animation can be decoded even if the total exceeds the limit.
        let pixel_count = self.frames.iter().map(|frame| frame.size.pixel_count()).sum();
        let canvas_pixels = self.info.size.pixel_count();
        let validate_bytes =
            animation::estimate_peak_memory(self.frames.iter().map(libwebp::estimate_memory), thread_count);
        // Stripping decodes the alpha stream twice, concurrently.
        let strip_decoder_count = if self.frames[0].alpha_stream.is_some() { 2 } else { 1 };
        let bytes_per_pixel = if self.is_first_frame_opaque() { 3 } else { 4 };
        Ok(MemoryEstimate {
            validate_bytes,
            strip_bytes: validate_bytes * strip_decoder_count + self.data.len() as u64 + canvas_pixels / 8,
            decode_bytes: validate_bytes + canvas_pixels * bytes_per_pixel,
            band_height: self.info.size.height,
            bytes_per_pixel,
            pixel_count,
        })
    }

    fn validate(&self) -> Result<()> {
        self.check_total_pixels()?;
        let allow_thread = self.frames.len() == 1;
        animation::validate_frames(&self.frames, libwebp::estimate_memory, |frame| {
            libwebp::validate_bitstream(frame.chunks, frame.size, allow_thread)
        })
    }

    fn strip_metadata(&self, sink: Option<Sink>) -> Result<Option<Vec<u8>>> {
        let frame = &self.frames[0];
        let sink = sink.filter(|_| self.info.size.pixel_count() <= MAX_RGB_PIXELS);
        let mut canvas = sink.is_some().then(|| self.create_canvas()).transpose()?;
        if trailing_bytes::has_trailing_bytes(frame, canvas.as_mut())? {
            return Ok(None);
        }
        sink.zip(canvas).map_or(Ok(()), |(sink, canvas)| sink(Raster::Packed(canvas)))?;
        let file = frame.to_file()?;
        Ok(Some(match source::find_tag(self.data) {
            Some(tag) => embed_tag(&file, tag)?,
            None => file,
        }))
    }

    fn decode(&self, strictness: Strictness, _: Scale, sink: Sink) -> Result<()> {
        let ImageInfo { size, is_animated, is_lossless, .. } = self.info;
        // Decoding a still image also validates it.
        if strictness == Strictness::Strict && is_animated {
            self.validate()?;
        }
        let frame = &self.frames[0];
        let is_opaque = self.is_first_frame_opaque();
        if is_opaque && !is_lossless && !is_animated && size.pixel_count() > MAX_RGB_PIXELS {
            let planes = ycbcr::to_full_range(libwebp::decode_planes(frame)?);
            return Ok(sink(Raster::YCbCr { planes, subsampling: Size::new(2u8, 2u8) })?);
        }
        let mut canvas = self.create_canvas()?;
        libwebp::decode_frame(frame, &mut canvas)?;
        Ok(sink(Raster::Packed(canvas))?)
    }

    fn count_frames(&self) -> u32 {
        self.frames.len() as u32
    }

    fn decode_frames(&self) -> Frames<'_> {
        if let Err(error) = self.check_total_pixels() {
            return Box::new(std::iter::once(Err(error)));
        }
        Box::new(self.frames.iter().map(|frame| {
            let container::Frame { left, top, size, is_blended, disposal, .. } = *frame;
            let mut pixels = Plane::new(size, Channels::Rgba)?;
            libwebp::decode_frame(&container::Frame { left: 0, top: 0, ..*frame }, &mut pixels)?;
            Ok(DecodedFrame { pixels, left, top, is_blended, disposal })
        }))
    }
}

fn inspect_file(data: &[u8], inspection: &mut Inspection) {
    const VP8L_ALPHA_FLAG: u8 = 0x10;
    if let Ok(image) = WebpImage::parse(data) {
        inspection.orientation = image.info.orientation.to_exif();
    }
    let mut scanner = LocationScanner::new();
    for Chunk { fourcc, body } in container::iter_chunks(data) {
        match (fourcc, body) {
            (b"ANMF", _) => inspection.frame_count += 1,
            (b"VP8X", [flags, ..]) => inspection.has_alpha |= flags & container::ALPHA_FLAG != 0,
            (b"VP8L", [_, _, _, _, flags, ..]) => inspection.has_alpha |= flags & VP8L_ALPHA_FLAG != 0,
            (b"ALPH", _) => inspection.has_alpha = true,
            (b"VP8 ", _) => {}
            _ => inspection.has_location = inspection.has_location || scanner.contains_location(body),
        }
    }
    inspection.has_location |= scanner.contains_location(container::get_trailer(data));
}
