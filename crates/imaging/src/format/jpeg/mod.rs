//! The JPEG codec. No library combines strict validation, scaled decoding and multithreading in one pass.

mod arithmetic;
mod bit_reader;
mod block_transform;
mod coefficients;
mod colour_model;
mod dct;
mod decode;
mod encode;
mod entropy_encoder;
mod flat_encoder;
mod frame;
mod huffman;
mod huffman_lookup;
mod huffman_optimizer;
mod lossless;
mod mcu_reader;
mod memory_estimate;
pub(super) mod metadata;
mod parallel_scan;
mod progressive;
mod progressive_pipeline;
mod qm_decoder;
mod quantizer;
mod reconstruction;
mod scan_header;
mod scan_writer;
mod scans;
pub(super) mod segment_writer;
pub(super) mod segments;
mod sequential;
mod source;
mod split_metadata;
mod standard_tables;
mod strip;
#[cfg(test)]
mod tests;

pub use encode::{BASELINE_QUALITY, MAX_SIDE, compute_libjpeg_len, encode};
pub use flat_encoder::{FlatChoice, FlatPredictor, MAX_FLAT_STEP, Prediction, encode_flat};
pub(super) use frame::Frame;
pub(super) use source::embed_tag;

use super::{Format, Image, ImageInfo, Inspection, MediaType, MemoryEstimate, Profile, Result, Scale, Sink};
use super::{Region, Strictness, exif};

pub(super) static FORMAT: Format = Format {
    name: "jpeg",
    display_name: "JPEG",
    media_type: Some(MediaType::Jpeg),
    converted_types: &[],
    has_signature: |data| data.starts_with(&[0xff, segments::SOI]),
    read_size: |data| Ok(Frame::parse(data)?.size),
    inspect: inspect_file,
    parse: |data| Ok(Box::new(JpegImage::parse(data)?)),
    may_decode_when_parsed: false,
    copy_image_data: source::copy_image_data,
};

pub(super) struct JpegImage<'a> {
    data: &'a [u8],
    frame: Frame,
    info: ImageInfo,
}

impl<'a> JpegImage<'a> {
    pub(super) fn parse(data: &'a [u8]) -> Result<Self> {
        let frame = Frame::parse(data)?;
        let is_supported = frame.ensure_supported().is_ok();
        let info = ImageInfo {
            orientation: exif::read_orientation(metadata::find_exif(data)),
            supports_passthrough: is_supported && frame.components.len() == 3 && frame.is_widely_supported(),
            passthrough_len: data.len(),
            is_compact_jpeg: encode::is_compact(data, &frame),
            supports_scaling: is_supported && !frame.is_arithmetic(),
            ..ImageInfo::new(frame.size)
        };
        Ok(Self { data, frame, info })
    }
}

impl Image for JpegImage<'_> {
    fn info(&self) -> &ImageInfo {
        &self.info
    }

    fn colour_profile(&self) -> Option<Profile> {
        metadata::read_profile(self.data)
    }

    fn estimate_memory(&self, scale: Scale, thread_count: usize) -> Result<MemoryEstimate> {
        Ok(memory_estimate::estimate_memory(self.data, &self.frame, scale, thread_count))
    }

    fn validate(&self) -> Result<()> {
        decode::validate_frame(self.data, &self.frame).map(drop)
    }

    fn strip_metadata(&self, sink: Option<Sink>) -> Result<Option<Vec<u8>>> {
        // Sequential scans are quick to read again, and a compact file is usually sent without being decoded.
        let is_worth_keeping = self.frame.is_progressive() && !self.info.is_compact_jpeg;
        let unused_ranges = match sink.filter(|_| is_worth_keeping) {
            Some(sink) => decode::decode_frame(
                self.data,
                &self.frame,
                Strictness::Strict,
                Scale::FULL,
                Region::from_size(self.frame.size),
                sink,
            )?,
            None => decode::validate_frame(self.data, &self.frame)?,
        };
        strip::strip_metadata(self.data, &self.frame, &unused_ranges).map(Some)
    }

    fn decode(&self, strictness: Strictness, scale: Scale, sink: Sink) -> Result<()> {
        self.decode_region(strictness, scale, Region::from_size(self.frame.size), sink)
    }

    fn decode_region(&self, strictness: Strictness, scale: Scale, region: Region, sink: Sink) -> Result<()> {
        match self.frame.ensure_supported() {
            Ok(()) => decode::decode_frame(self.data, &self.frame, strictness, scale, region, sink).map(drop),
            Err(_) if strictness == Strictness::Lenient => {
                lossless::decode_frame(self.data, &self.frame, sink)
            }
            Err(error) => Err(error),
        }
    }
}

fn inspect_file(data: &[u8], inspection: &mut Inspection) {
    inspection.orientation = exif::read_orientation(metadata::find_exif(data)).to_exif();
    inspection.has_location = metadata::has_location(data);
}
