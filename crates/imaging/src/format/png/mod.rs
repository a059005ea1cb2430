//! PNG and APNG.

mod animation;
mod chunks;
mod colour;
mod decode;
mod deflate;
mod deflate_block;
mod encode;
mod frames;
mod huffman_table;
mod inflate;
mod inflater;
mod match_finder;
mod palette;
mod scanlines;
mod source;
mod strip;
mod text;
mod unfilter;

pub use chunks::SIGNATURE;
pub use deflate::CompressionLevel;
pub use encode::{Encoder, encode, encode_indexed};
pub(super) use source::embed_tag;
pub(super) use text::has_compressed_text;

use super::animation::{Frames, MAX_FRAMES, check_total_pixels, estimate_peak_memory, validate_frames};
use super::location::LocationScanner;
use super::{Format, Image, ImageInfo, Inspection, MediaType, MemoryEstimate, Profile, Result, Scale, Sink};
use super::{Size, Strictness, bands, exif, get_array};
use chunks::{GREY_ALPHA, ImageHeader, PALETTE, RGB, RGBA, iter_chunks};
use frames::{Frame, FrameRectangle};
use inflate::{StreamSummary, ZlibStream};
use scanlines::ScanlineValidator;

pub(super) static FORMAT: Format = Format {
    name: "png",
    display_name: "PNG",
    media_type: Some(MediaType::Png),
    converted_types: &[],
    has_signature: |data| data.starts_with(SIGNATURE),
    read_size: |data| Ok(ImageHeader::parse(data)?.size),
    inspect: inspect_file,
    parse: |data| Ok(Box::new(PngImage::parse(data)?)),
    may_decode_when_parsed: false,
    copy_image_data: source::copy_image_data,
};

/// The inflater's state and its segment.
const FRAME_VALIDATION_BYTES: u64 = 1 << 20;

struct PngImage<'a> {
    data: &'a [u8],
    header: ImageHeader,
    info: ImageInfo,
    chunk_count: u64,
    /// The body of the first `acTL` chunk.
    animation_control: Option<&'a [u8]>,
    /// The size of the default image, then the size in each valid `fcTL` chunk.
    frame_sizes: Vec<Size>,
}

impl<'a> PngImage<'a> {
    /// Only the header must be valid. The chunk order and checksums are checked by `collect_frames`.
    fn parse(data: &'a [u8]) -> Result<Self> {
        let header = ImageHeader::parse(data)?;
        let mut chunk_count = 0;
        let mut animation_control = None;
        let mut exif = None;
        let mut has_alpha = matches!(header.colour_type, GREY_ALPHA | RGBA);
        let mut frame_sizes = vec![header.size];
        for chunk in iter_chunks(data) {
            chunk_count += 1;
            match chunk.chunk_type {
                b"acTL" => animation_control = animation_control.or(Some(chunk.body)),
                b"eXIf" => exif = exif.or(Some(chunk.body)),
                b"tRNS" => has_alpha = true,
                b"fcTL" if frame_sizes.len() <= MAX_FRAMES => {
                    if let Ok(rectangle) = FrameRectangle::parse(&chunk, &header) {
                        frame_sizes.push(rectangle.size);
                    }
                }
                _ => {}
            }
        }
        let is_animated = animation_control.is_some();
        let is_rgb8 = matches!((header.colour_type, header.bit_depth), (RGB | RGBA, 8) | (PALETTE, _));
        let info = ImageInfo {
            orientation: exif::read_orientation(exif),
            supports_passthrough: is_rgb8 && !header.is_cgbi && !is_animated,
            passthrough_len: data.len(),
            is_animated,
            is_lossless: true,
            has_alpha,
            ..ImageInfo::new(header.size)
        };
        Ok(Self { data, header, info, chunk_count, animation_control, frame_sizes })
    }

    /// `check_summary` decides whether one wrong checksum is an error.
    fn validate_frames(
        &self,
        frames: &[Frame],
        check_summary: fn(StreamSummary) -> Result<()>,
    ) -> Result<()> {
        validate_frames(
            frames,
            |_| FRAME_VALIDATION_BYTES,
            |frame| {
                check_summary(
                    ZlibStream::new(&self.header, frame, Strictness::Strict)?.validate(&mut |_| Ok(()))?,
                )
            },
        )
    }
}

impl Image for PngImage<'_> {
    fn info(&self) -> &ImageInfo {
        &self.info
    }

    fn colour_profile(&self) -> Option<Profile> {
        colour::read_profile(self.data, &self.header)
    }

    fn estimate_memory(&self, _: Scale, thread_count: usize) -> Result<MemoryEstimate> {
        /// One slice in a vector that grows by doubling.
        const LIST_BYTES_PER_CHUNK: u64 = 48;
        /// The png crate's row buffers, at up to 8 bytes per pixel.
        const ROW_BUFFER_BYTES_PER_COLUMN: u64 = 72;
        let Self { header, frame_sizes, .. } = self;
        header.ensure_supported()?;
        let file_len = self.data.len() as u64;
        let frame_estimates = frame_sizes.iter().map(|_| FRAME_VALIDATION_BYTES);
        let split_point = Frame::for_default_image(self.data, header, Vec::new()).split_point;
        let inflated_len = ScanlineValidator::new(header, header.size).expected_len;
        // A quarter more covers the window that each segment has.
        let speculative_bytes = split_point
            .map_or(0, |split_point| inflated_len - split_point.inflated_offset)
            .min(inflate::MAX_SPECULATIVE_BYTES)
            * 5
            / 4;
        // `file_len` covers the concatenation of the data chunks.
        let validate_bytes = LIST_BYTES_PER_CHUNK * self.chunk_count
            + file_len
            + speculative_bytes
            + estimate_peak_memory(frame_estimates, thread_count);

        let colour_channel_count = if matches!(header.colour_type, RGB | RGBA | PALETTE) { 3 } else { 1 };
        let bytes_per_pixel = colour_channel_count + u64::from(self.info.has_alpha);
        let band_height = match header.is_interlaced {
            true => header.size.height,
            false => bands::compute_band_height(header.size, unfilter::STRIP_HEIGHT as u32),
        };
        // Two bands of scanlines and one of pixels.
        let buffered_rows = u64::from(band_height) * if header.is_interlaced { 1 } else { 3 };
        let bytes_per_column = buffered_rows * (bytes_per_pixel + 1) + ROW_BUFFER_BYTES_PER_COLUMN;
        Ok(MemoryEstimate {
            validate_bytes,
            strip_bytes: validate_bytes + file_len,
            decode_bytes: validate_bytes + u64::from(header.size.width) * bytes_per_column,
            band_height,
            bytes_per_pixel,
            pixel_count: frame_sizes.iter().map(|size| size.pixel_count()).sum(),
        })
    }

    fn validate(&self) -> Result<()> {
        let frames = frames::collect_frames(self.data, &self.header)?;
        frames.iter().try_for_each(Frame::verify_crcs)?;
        self.validate_frames(&frames, |summary| summary.checksum_error.map_or(Ok(()), Err))
    }

    fn strip_metadata(&self, sink: Option<Sink>) -> Result<Option<Vec<u8>>> {
        let frames = frames::collect_frames(self.data, &self.header)?;
        strip::strip_metadata(self.data, &self.header, &frames[0], sink)
    }

    fn decode(&self, strictness: Strictness, _: Scale, sink: Sink) -> Result<()> {
        self.header.ensure_supported()?;
        let default_image = if strictness == Strictness::Strict {
            let mut frames = frames::collect_frames(self.data, &self.header)?;
            self.validate_frames(&frames[1..], |_| Ok(()))?;
            frames.swap_remove(0)
        } else {
            let data_chunks = iter_chunks(self.data).filter(|chunk| chunk.chunk_type == b"IDAT");
            let fragments = data_chunks.map(|chunk| chunk.body).collect();
            Frame::for_default_image(self.data, &self.header, fragments)
        };
        decode::decode_frame(self.data, &self.header, &default_image, strictness, sink).map(drop)
    }

    fn count_frames(&self) -> u32 {
        if self.info.is_animated { (self.frame_sizes.len() as u32 - 1).max(1) } else { 1 }
    }

    fn decode_frames(&self) -> Frames<'_> {
        if let Err(error) = check_total_pixels(self.frame_sizes[1..].iter().copied(), self.data.len()) {
            return Box::new(std::iter::once(Err(error)));
        }
        Box::new(animation::decode_frames(self.data, self.header))
    }
}

fn inspect_file(data: &[u8], inspection: &mut Inspection) {
    if let Ok(image) = PngImage::parse(data) {
        inspection.copy_info(&image.info);
        let frame_count = image.animation_control.and_then(|body| get_array(body, 0));
        inspection.frame_count = frame_count.map_or(1, u32::from_be_bytes);
    }
    let mut scanner = LocationScanner::new();
    let mut end_offset = SIGNATURE.len();
    let has_location_chunk = iter_chunks(data).any(|chunk| {
        end_offset += chunk.raw_bytes.len();
        let is_pixel_data = matches!(chunk.chunk_type, b"IDAT" | b"fdAT");
        !is_pixel_data && (scanner.contains_location(chunk.body) || text::has_location(&chunk, &mut scanner))
    });
    inspection.has_location = has_location_chunk || scanner.contains_location(&data[end_offset..]);
}
