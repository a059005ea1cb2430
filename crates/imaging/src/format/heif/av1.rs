//! AV1, decoded by heifer on the calling thread.

use heifer_av1_dec::{CodedFrame, ColorConfig, Decoder, FrameParser, NativePicture, ObuType, SamplePlanes};
use heifer_av1_dec::{SequenceHeader, obus};

use super::codec::{Codec, Tile, TileCost, TrackDecoder};
use super::colour::Cicp;
use super::samples::{DecodedTile, FrameView, PlaneView};
use crate::format::converted::catch_decoder_panic;
use crate::format::{Result, Size, bail, ensure, format_err};
use crate::memory::Headroom;

/// An interrupted copy leaves trailing zeros, which decode as valid symbols.
const TRUNCATION_ZERO_COUNT: usize = 32;
/// AVIF allows one frame for each of four layers.
const MAX_LAYER_COUNT: usize = 4;
/// Encoders put the hidden frames of a whole group in one sample of a track.
const MAX_FRAMES_PER_SAMPLE: usize = 16;
const REFERENCE_SLOT_COUNT: u64 = 8;

pub struct Av1;

impl Codec for Av1 {
    fn config_box_type(&self) -> &'static [u8; 4] {
        b"av1C"
    }

    fn read_cicp(&self, tile: &Tile) -> Option<Cicp> {
        let colour = read_sequence_header(tile)?.color;
        Some(Cicp {
            primaries: colour.color_primaries,
            transfer: colour.transfer_characteristics,
            matrix: colour.matrix_coefficients,
            is_full_range: colour.full_range,
        })
    }

    fn estimate_cost(&self, tile: &Tile) -> Result<TileCost> {
        let frames = parse_layers(tile)?;
        let lower_layers = frames.iter().rev().skip(1);
        // A lower layer is retained as a reference, and copied as an output.
        let retained_bytes: u64 =
            lower_layers.clone().map(|frame| 2 * estimate_frame(frame).retained_bytes).sum();
        let working_bytes = frames.iter().map(|frame| estimate_frame(frame).working_bytes).max().unwrap_or(0);
        Ok(TileCost {
            memory_bytes: retained_bytes + working_bytes + tile.data.len() as u64,
            lower_layer_pixel_count: lower_layers.map(|frame| get_frame_size(frame).pixel_count()).sum(),
        })
    }

    fn decode_tile(&self, tile: &Tile, cicp: Cicp) -> Result<DecodedTile> {
        let picture = decode_last_picture(&mut create_decoder(), &parse_layers(tile)?)?;
        convert_picture(&picture, tile.size, cicp)
    }

    fn create_track_decoder(&self, first_sample: &Tile) -> Option<Box<dyn TrackDecoder>> {
        let header = read_sequence_header(first_sample)?;
        let max_frame_size = Size::new(header.max_frame_width, header.max_frame_height);
        first_sample.check_coded_size(max_frame_size).ok()?;
        Some(Box::new(Av1TrackDecoder {
            parser: create_parser(first_sample),
            decoder: create_decoder(),
            output_size: first_sample.size,
            max_frame_size,
            colour: header.color,
            frame_allowance: MAX_FRAMES_PER_SAMPLE,
        }))
    }
}

struct Av1TrackDecoder {
    parser: FrameParser,
    decoder: Decoder,
    output_size: Size,
    max_frame_size: Size,
    colour: ColorConfig,
    /// The limit on the next sample's frames. It bounds the average to `MAX_LAYER_COUNT`.
    frame_allowance: usize,
}

impl TrackDecoder for Av1TrackDecoder {
    fn estimate_memory(&self) -> u64 {
        let frame = FrameEstimate::new(self.max_frame_size, self.colour, true);
        // Besides the slots, there are a spare buffer and the previous output of the same sample.
        (REFERENCE_SLOT_COUNT + 2) * frame.retained_bytes + frame.working_bytes
    }

    fn decode_sample(&mut self, data: &[u8], cicp: Cicp) -> Result<DecodedTile> {
        let frames = parse_frames(&mut self.parser, data, self.frame_allowance)?;
        self.frame_allowance =
            (self.frame_allowance - frames.len() + MAX_LAYER_COUNT).min(MAX_FRAMES_PER_SAMPLE);
        for frame in &frames {
            let size = get_frame_size(frame);
            ensure!(
                size.fits_at(0, 0, self.max_frame_size),
                "AV1 frame size {size} exceeds the first sample's maximum of {}",
                self.max_frame_size
            );
            ensure!(frame.sequence.color == self.colour, "AV1 color_config differs from the first sample's");
        }
        convert_picture(&decode_last_picture(&mut self.decoder, &frames)?, self.output_size, cicp)
    }
}

/// Upper bounds on the decoder's memory for one frame.
struct FrameEstimate {
    /// While the frame is a reference.
    retained_bytes: u64,
    /// While it is decoded.
    working_bytes: u64,
}

impl FrameEstimate {
    /// `is_copied` is true if the planes are upscaled, or output while they remain a reference.
    fn new(size: Size, colour: ColorConfig, is_copied: bool) -> Self {
        const SUPERBLOCK_SIZE: Size = Size { width: 128, height: 128 };
        /// The probability tables, and the parsed headers with up to 4,096 tiles.
        const FIXED_BYTES: u64 = 256 << 10;
        /// The rows that the filters and the film grain hold, and the scratch space for a block.
        const SCRATCH_BYTES_PER_COLUMN: u64 = 1024;
        let padded_size = size.div_ceil(SUPERBLOCK_SIZE).multiply(SUPERBLOCK_SIZE);
        let pixel_count = padded_size.pixel_count();
        let chroma_count = if colour.monochrome {
            0
        } else {
            2 * padded_size
                .div_ceil(get_subsampling(colour.subsampling_x, colour.subsampling_y))
                .pixel_count()
        };
        let plane_bytes = (pixel_count + chroma_count) * u64::from(colour.bit_depth.div_ceil(8));
        // The filters copy 12 of every 64 rows, and each 4x4 block has up to 32 bytes of state.
        let state_bytes = plane_bytes / 4 + 2 * pixel_count;
        let scratch_bytes = SCRATCH_BYTES_PER_COLUMN * u64::from(padded_size.width) + 4 * FIXED_BYTES;
        Self {
            // Motion vectors and segment ids take up to half a byte a pixel.
            retained_bytes: plane_bytes + pixel_count / 2 + FIXED_BYTES,
            working_bytes: plane_bytes * (1 + u64::from(is_copied)) + state_bytes + scratch_bytes,
        }
    }
}

fn estimate_frame(frame: &CodedFrame) -> FrameEstimate {
    let header = &frame.header;
    let is_copied = header.refresh_frame_flags != 0 || header.upscaled_width != header.frame_width;
    FrameEstimate::new(get_frame_size(frame), frame.sequence.color, is_copied)
}

fn get_frame_size(frame: &CodedFrame) -> Size {
    Size::new(frame.header.upscaled_width, frame.header.frame_height)
}

fn get_subsampling(is_width_halved: bool, is_height_halved: bool) -> Size {
    Size::new(1 + u8::from(is_width_halved), 1 + u8::from(is_height_halved))
}

/// The OBUs follow four bytes of fields.
fn get_config_obus<'a>(tile: &Tile<'a>) -> &'a [u8] {
    tile.config.get(4..).unwrap_or_default()
}

fn read_sequence_header(tile: &Tile) -> Option<SequenceHeader> {
    let header_obu = [&tile.data, get_config_obus(tile)]
        .into_iter()
        .find_map(|data| obus(data).flatten().find(|obu| obu.obu_type == ObuType::SequenceHeader))?;
    catch_decoder_panic("AV1", || SequenceHeader::parse(header_obu.payload)).ok()
}

/// Sizes are checked before decoding, so the decoder's own pixel limit is lifted.
fn create_decoder() -> Decoder {
    Decoder::new().with_max_pixels(u64::MAX)
}

fn create_parser(tile: &Tile) -> FrameParser {
    // The data repeats the configuration's sequence header, so an invalid configuration is ignored.
    let parser = catch_decoder_panic("AV1", || FrameParser::from_config(get_config_obus(tile)));
    parser.unwrap_or_default().with_operating_point(tile.layers.operating_point.into())
}

/// Parses the frames of a still image up to the selected layer. Without a selection, that is the last, which
/// has the highest quality.
fn parse_layers<'a>(tile: &'a Tile) -> Result<Vec<CodedFrame<'a>>> {
    let mut frames = parse_frames(&mut create_parser(tile), &tile.data, MAX_LAYER_COUNT)?;
    if let Some(layer_id) = tile.layers.layer_id {
        let is_selected =
            |frame: &CodedFrame| frame.header.show_frame && u16::from(frame.spatial_id) == layer_id;
        let Some(index) = frames.iter().position(is_selected) else {
            bail!("lsel property selects layer {layer_id}, which the AV1 data does not have");
        };
        frames.truncate(index + 1);
    }
    frames.iter().try_for_each(|frame| tile.check_coded_size(get_frame_size(frame)))?;
    // Nothing refers to the last frame, so the decoder need not retain a copy of it.
    if let Some(last_frame) = frames.last_mut() {
        last_frame.header.refresh_frame_flags = 0;
    }
    Ok(frames)
}

fn parse_frames<'a>(
    parser: &mut FrameParser,
    data: &'a [u8],
    max_count: usize,
) -> Result<Vec<CodedFrame<'a>>> {
    ensure!(
        !data.ends_with(&[0; TRUNCATION_ZERO_COUNT]),
        "AV1 data is truncated: the last {TRUNCATION_ZERO_COUNT} of its {} bytes are zero",
        data.len()
    );
    // A parsed frame is far larger than its header, so the frames are counted first.
    let mut frame_count = 0;
    for obu in obus(data) {
        let obu = match obu {
            Err(heifer_av1_dec::Error::UnexpectedEof) => {
                bail!("AV1 data is truncated: its {} bytes end inside an OBU", data.len())
            }
            obu => obu.map_err(|error| format_err!("AV1 data cannot be decoded ({error})"))?,
        };
        frame_count += usize::from(matches!(
            obu.obu_type,
            ObuType::Frame | ObuType::FrameHeader | ObuType::RedundantFrameHeader
        ));
    }
    ensure!(frame_count <= max_count, "AV1 frame count {frame_count} exceeds the limit of {max_count}");
    catch_decoder_panic("AV1", || parser.parse(data))
}

fn decode_last_picture(decoder: &mut Decoder, frames: &[CodedFrame]) -> Result<NativePicture> {
    let mut last_picture = None;
    for frame in frames {
        let _headroom = Headroom::reserve(estimate_frame(frame).working_bytes)?;
        last_picture = catch_decoder_panic("AV1", || decoder.decode_native(frame))?.or(last_picture);
    }
    last_picture.ok_or_else(|| format_err!("AV1 data shows none of its {} frames", frames.len()))
}

fn convert_picture(picture: &NativePicture, size: Size, cicp: Cicp) -> Result<DecodedTile> {
    match &picture.planes {
        SamplePlanes::U8(planes) => borrow_frame(picture, planes).convert_to_jfif(size, cicp),
        SamplePlanes::U16(planes) => borrow_frame(picture, planes).convert_to_jfif(size, cicp),
    }
}

fn borrow_frame<'a, T>(picture: &NativePicture, planes: &'a [Vec<T>]) -> FrameView<'a, T> {
    let size = Size::new(picture.width, picture.height);
    let subsampling = get_subsampling(picture.subsampling_x, picture.subsampling_y);
    let chroma_width = size.div_ceil(subsampling).width;
    let planes = planes.iter().zip([size.width, chroma_width, chroma_width]);
    FrameView {
        planes: planes.map(|(samples, width)| PlaneView { samples, stride: width as usize }).collect(),
        size,
        subsampling,
        luma_bit_depth: picture.bit_depth,
        chroma_bit_depth: picture.bit_depth,
    }
}
