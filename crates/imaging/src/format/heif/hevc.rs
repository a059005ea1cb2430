//! HEVC, decoded by heifer.
//!
//! Its `decode_picture` is not used. That allocates for parameter sets before it checks their picture size, and
//! lets each slice decode the whole picture again.

use heifer_hevc_dec::Error as HevcError;
use heifer_hevc_dec::nal::NalUnit;
use heifer_hevc_dec::params::{ParameterSets, Sps};
use heifer_hevc_dec::recon::{Frame, Reconstructor};
use heifer_hevc_dec::slice::SliceHeader;
use heifer_hevc_dec::syntax::{Picture, decode_slice_segment};

use super::codec::{Codec, Tile, TileCost};
use super::colour::Cicp;
use super::field_reader::FieldReader;
use super::samples::{DecodedTile, FrameView, PlaneView};
use crate::format::converted::catch_decoder_panic;
use crate::format::{Result, Size, bail, ensure, format_err};
use crate::memory::Headroom;

/// NAL unit types. The slice types precede these.
const VPS_NAL_TYPE: u8 = 32;
const SPS_NAL_TYPE: u8 = 33;
const PPS_NAL_TYPE: u8 = 34;
/// The highest level allows 600 slices.
const MAX_NAL_UNITS: usize = 2048;
/// Each SPS makes the decoder parse every PPS again.
const MAX_SPS_COUNT: usize = 16;

pub struct Hevc;

impl Codec for Hevc {
    fn config_box_type(&self) -> &'static [u8; 4] {
        b"hvcC"
    }

    fn read_cicp(&self, tile: &Tile) -> Option<Cicp> {
        let vui = parse_sps(Bitstream::split(tile).ok()?.iter_sps_units().next()?).ok()?.vui?;
        Some(Cicp {
            primaries: vui.colour_primaries,
            transfer: vui.transfer_characteristics,
            matrix: vui.matrix_coeffs,
            is_full_range: vui.video_full_range_flag,
        })
    }

    fn estimate_cost(&self, tile: &Tile) -> Result<TileCost> {
        Ok(TileCost { memory_bytes: estimate_memory(tile), lower_layer_pixel_count: 0 })
    }

    fn decode_tile(&self, tile: &Tile, cicp: Cicp) -> Result<DecodedTile> {
        if let Some(layer_id @ 1..) = tile.layers.layer_id {
            bail!("lsel property selects layer {layer_id}, and only HEVC's base layer is supported");
        }
        let bitstream = Bitstream::split(tile)?;
        let headroom = Headroom::reserve(estimate_memory(tile))?;
        for unit in bitstream.iter_sps_units() {
            let sps = parse_sps(unit)?;
            tile.check_coded_size(Size::new(sps.pic_width_in_luma_samples, sps.pic_height_in_luma_samples))?;
        }
        let (frame, crop_margins) = catch_decoder_panic("HEVC", || decode_frame(&bitstream))?;
        drop(headroom);
        borrow_frame(&frame, crop_margins)?.convert_to_jfif(tile.size, cicp)
    }
}

/// The NAL units of the base layer's first picture.
struct Bitstream<'a> {
    parameter_sets: Vec<&'a [u8]>,
    slices: Vec<&'a [u8]>,
}

impl<'a> Bitstream<'a> {
    fn split(tile: &'a Tile) -> Result<Self> {
        ensure!(!tile.config.is_empty(), "hvcC property is missing");
        let mut bitstream = Self { parameter_sets: Vec::new(), slices: Vec::new() };
        let mut unit_count = 0;
        let mut read_unit = |reader: &mut FieldReader<'a>, length_size, is_item_data: bool| {
            unit_count += 1;
            ensure!(unit_count <= MAX_NAL_UNITS, "HEVC NAL unit count exceeds the limit of {MAX_NAL_UNITS}");
            let len = reader.read_uint(length_size)?;
            let unit = reader.read_bytes(len as usize)?;
            match read_base_layer_type(unit) {
                // A later parameter set applies to the next picture.
                Some(VPS_NAL_TYPE..=PPS_NAL_TYPE) if bitstream.slices.is_empty() => {
                    bitstream.parameter_sets.push(unit);
                }
                Some(..VPS_NAL_TYPE) if is_item_data => bitstream.slices.push(unit),
                _ => {}
            }
            Ok(())
        };
        let mut reader = FieldReader::new(tile.config, "hvcC box");
        let length_size = usize::from(reader.read_bytes(22)?[21] & 3) + 1;
        for _ in 0..reader.read_uint(1)? {
            let _nal_type = reader.read_uint(1)?;
            for _ in 0..reader.read_uint(2)? {
                read_unit(&mut reader, 2, false)?;
            }
        }
        let mut reader = FieldReader::new(&tile.data, "HEVC NAL unit");
        while !reader.remaining.is_empty() {
            read_unit(&mut reader, length_size, true)?;
        }
        let sps_count = bitstream.iter_sps_units().count();
        ensure!(
            sps_count <= MAX_SPS_COUNT,
            "HEVC SPS count {sps_count} exceeds the limit of {MAX_SPS_COUNT}"
        );
        Ok(bitstream)
    }

    fn iter_sps_units(&self) -> impl Iterator<Item = &'a [u8]> {
        self.parameter_sets.iter().copied().filter(|unit| read_base_layer_type(unit) == Some(SPS_NAL_TYPE))
    }
}

/// Returns the type of the NAL unit `unit`, or `None` if it belongs to another layer.
fn read_base_layer_type(unit: &[u8]) -> Option<u8> {
    let header = u16::from_be_bytes(*unit.first_chunk()?);
    let layer_id = header >> 3 & 0x3f;
    (layer_id == 0).then_some((header >> 9) as u8)
}

fn parse_sps(unit: &[u8]) -> Result<Sps> {
    catch_decoder_panic("HEVC", || Sps::parse(&NalUnit::parse(unit)?.rbsp))
}

fn estimate_memory(tile: &Tile) -> u64 {
    /// Three 16-bit planes, a copy of one for a loop filter, and 60 bytes for each 4x4 block.
    const BYTES_PER_PIXEL: u64 = 13;
    /// The joined extents, a unit without its escapes, and the copy that is kept of a PPS.
    const BYTES_PER_INPUT_BYTE: u64 = 3;
    (1 << 20)
        + BYTES_PER_PIXEL * tile.max_pixel_count()
        + BYTES_PER_INPUT_BYTE * (tile.config.len() + tile.data.len()) as u64
}

/// Returns the uncropped frame, and its left, right, top and bottom margins in chroma samples.
fn decode_frame(bitstream: &Bitstream) -> std::result::Result<(Frame, [u32; 4]), HevcError> {
    let mut sets = ParameterSets::default();
    for unit in &bitstream.parameter_sets {
        sets.add(&NalUnit::parse(unit)?)?;
    }
    let first_unit =
        NalUnit::parse(bitstream.slices.first().ok_or(HevcError::Invalid("there is no slice"))?)?;
    let first_header = SliceHeader::parse(&first_unit.rbsp, &first_unit.header, &sets, None)?;
    drop(first_unit);
    let (pps, sps) = sets.get(first_header.slice_pic_parameter_set_id.into())?;
    let mut picture = Picture::new(sps, pps);
    let mut reconstructor = Reconstructor::new(sps, pps);
    let mut independent_header = None;
    let mut units = bitstream.slices.iter();
    while !picture.is_complete() {
        let unit =
            NalUnit::parse(units.next().ok_or(HevcError::Invalid("the slices end before the picture"))?)?;
        if !unit.header.unit_type.is_slice() {
            continue;
        }
        let header = SliceHeader::parse(&unit.rbsp, &unit.header, &sets, independent_header.as_ref())?;
        if picture.layout.rs_to_ts.get(header.slice_segment_address as usize) != Some(&picture.decoded_ctbs) {
            return Err(HevcError::Invalid("a slice does not start where the previous one ends"));
        }
        reconstructor.start_slice(&header);
        let data = &unit.rbsp[header.header_size..];
        decode_slice_segment(
            &mut picture,
            &header,
            header.slice_qp_y(&sets)?,
            data,
            None,
            &mut reconstructor,
        )?;
        reconstructor.error.take().map_or(Ok(()), Err)?;
        if !header.dependent_slice_segment_flag {
            independent_header = Some(header);
        }
    }
    drop(picture);
    Ok((reconstructor.finish(false), sps.conf_win_offsets))
}

fn borrow_frame(frame: &Frame, crop_margins: [u32; 4]) -> Result<FrameView<'_, u16>> {
    let subsampling = match frame.chroma_format {
        1 => Size::new(2u8, 2u8),
        2 => Size::new(2u8, 1u8),
        _ => Size::PIXEL,
    };
    let [left, right, top, bottom] = crop_margins;
    let crop_axis = |len: u32, start: u32, end: u32, factor: u32| {
        let cropped_len = len.checked_sub(start.saturating_add(end).saturating_mul(factor));
        cropped_len.filter(|&cropped_len| cropped_len > 0).ok_or_else(|| {
            format_err!("HEVC conformance window: offsets {start} and {end} leave nothing of {len} pixels")
        })
    };
    let size = Size::new(
        crop_axis(frame.widths[0], left, right, subsampling.width)?,
        crop_axis(frame.heights[0], top, bottom, subsampling.height)?,
    );
    let plane_count = if frame.chroma_format == 0 { 1 } else { 3 };
    let planes = (0..plane_count).map(|index| {
        let stride = frame.widths[index] as usize;
        let origin = Size::new(left, top).multiply(if index == 0 { subsampling } else { Size::PIXEL });
        PlaneView {
            samples: &frame.planes[index][origin.height as usize * stride + origin.width as usize..],
            stride,
        }
    });
    let [luma_bit_depth, chroma_bit_depth] = frame.bit_depth;
    Ok(FrameView { planes: planes.collect(), size, subsampling, luma_bit_depth, chroma_bit_depth })
}
