//! The header of a frame, and the table of contents that follows it.

use jxl_bitstream::{Bitstream, U};
use jxl_coding::Decoder;

use super::fields::{FLOAT_BITS, skip_bytes, skip_extensions, skip_name, skip_optional_bits};
use super::image_header::ImageHeader;
use crate::format::{Result, Size, ensure};

// Frame types. The other two are displayed, alone or as a layer.
const LOW_FREQUENCY: u32 = 1;
const REFERENCE_ONLY: u32 = 2;

const USES_LOW_FREQUENCY_FRAME: u64 = 0x20;
const BLOCK_SIDE: u32 = 8;
const REFERENCE_SLOT_COUNT: usize = 4;
/// The slots for reference frames, and then one for each level of low-frequency frames.
pub const SLOT_COUNT: usize = REFERENCE_SLOT_COUNT + 4;

pub struct FrameHeader {
    /// After upsampling.
    pub size: Size,
    upsampling_factor: u32,
    pub is_modular: bool,
    pub group_side: u32,
    pub pass_count: u32,
    pub is_visible: bool,
    pub is_last: bool,
    /// Where the decoder keeps the pixels for later frames.
    pub slot: Option<usize>,
    /// The size of the kept pixels, which is the canvas's if they are kept after blending.
    pub kept_size: Size,
}

impl FrameHeader {
    /// `canvas_size` is the size of the image or of its preview.
    pub fn read(bits: &mut Bitstream, image: &ImageHeader, canvas_size: Size) -> Result<Self> {
        let mut frame = Self {
            size: canvas_size,
            upsampling_factor: 1,
            is_modular: false,
            group_side: 256,
            pass_count: 1,
            is_visible: true,
            is_last: true,
            slot: None,
            kept_size: canvas_size,
        };
        bits.zero_pad_to_byte()?;
        let is_default = bits.read_bool()?;
        if is_default {
            return Ok(frame);
        }
        let frame_type = bits.read_bits(2)?;
        frame.read_encoding(bits, image)?;
        if frame_type != REFERENCE_ONLY {
            frame.pass_count = read_pass_count(bits)?;
        }
        (frame.is_visible, frame.is_last) = (false, false);
        match frame_type {
            LOW_FREQUENCY => {
                let level_index = bits.read_bits(2)?;
                frame.size = divide_size(canvas_size, BLOCK_SIDE.pow(level_index + 1));
                frame.kept_size = frame.size;
                frame.slot = Some(REFERENCE_SLOT_COUNT + level_index as usize);
            }
            REFERENCE_ONLY => {
                if bits.read_bool()? {
                    frame.size = read_crop_size(bits)?;
                }
                frame.slot = Some(bits.read_bits(2)? as usize);
                frame.read_kept_size(bits)?;
            }
            _ => frame.read_placement(bits, image)?,
        }
        skip_name(bits)?;
        skip_restoration_filter(bits, frame.is_modular)?;
        skip_extensions(bits)?;
        Ok(frame)
    }

    /// The size before upsampling.
    pub fn coded_size(&self) -> Size {
        divide_size(self.size, self.upsampling_factor)
    }

    /// Skips the table of contents and the sections that it lists, in a codestream of `codestream_len` bytes.
    pub fn skip_sections(&self, bits: &mut Bitstream, codestream_len: usize) -> Result<()> {
        const MIN_ENTRY_BITS: u64 = 12;
        let section_count = self.count_sections();
        let max_count = (8 * codestream_len - bits.num_read_bits()) as u64 / MIN_ENTRY_BITS;
        ensure!(
            section_count <= max_count,
            "JPEG XL codestream is truncated: a frame has {section_count} sections, but its remaining length \
             can list only {max_count}"
        );
        let is_permuted = bits.read_bool()?;
        if is_permuted {
            skip_permutation(bits, section_count as u32)?;
        }
        bits.zero_pad_to_byte()?;
        let mut total_len = 0;
        for _ in 0..section_count {
            total_len += u64::from(bits.read_u32(U(10), 1024 + U(14), 17_408 + U(22), 4_211_712 + U(30))?);
        }
        bits.zero_pad_to_byte()?;
        skip_bytes(bits, total_len)
    }

    pub fn count_groups(&self) -> u64 {
        divide_size(self.coded_size(), self.group_side).pixel_count()
    }

    fn count_sections(&self) -> u64 {
        let group_count = self.count_groups();
        if group_count == 1 && self.pass_count == 1 {
            return 1;
        }
        let low_frequency_group_count =
            divide_size(self.coded_size(), BLOCK_SIDE * self.group_side).pixel_count();
        2 + low_frequency_group_count + group_count * u64::from(self.pass_count)
    }

    fn read_encoding(&mut self, bits: &mut Bitstream, image: &ImageHeader) -> Result<()> {
        self.is_modular = bits.read_bool()?;
        let flags = bits.read_u64()?;
        let is_ycbcr = !image.is_xyb && bits.read_bool()?;
        if flags & USES_LOW_FREQUENCY_FRAME == 0 {
            let subsampling_field_bits = if is_ycbcr { 6 } else { 0 };
            bits.skip_bits(subsampling_field_bits)?;
            self.upsampling_factor = 1 << bits.read_bits(2)?;
            bits.skip_bits(2 * image.extra_channel_types.len())?;
        }
        if self.is_modular {
            self.group_side = 128 << bits.read_bits(2)?;
        } else if image.is_xyb {
            let _quantization_scales = bits.read_bits(6)?;
        }
        Ok(())
    }

    /// Reads the crop, the blending and the timing of a frame that is displayed.
    fn read_placement(&mut self, bits: &mut Bitstream, image: &ImageHeader) -> Result<()> {
        let canvas_size = self.size;
        let mut covers_canvas = true;
        if bits.read_bool()? {
            let left = read_crop_offset(bits)?;
            let top = read_crop_offset(bits)?;
            self.size = read_crop_size(bits)?;
            let covers_axis =
                |start: i64, len: u32, side: u32| start <= 0 && start + i64::from(len) >= side.into();
            covers_canvas = covers_axis(left, self.size.width, canvas_size.width)
                && covers_axis(top, self.size.height, canvas_size.height);
        }
        let replaces_canvas = read_blending(bits, image, covers_canvas)?;
        for _ in &image.extra_channel_types {
            read_blending(bits, image, covers_canvas)?;
        }
        let duration = if image.has_animation { bits.read_u32(0, 1, U(8), U(32))? } else { 0 };
        bits.skip_bits(if image.has_timecodes { 32 } else { 0 })?;
        self.is_last = bits.read_bool()?;
        self.is_visible = self.is_last || duration > 0;
        if !self.is_last {
            self.slot = Some(bits.read_bits(2)? as usize).filter(|&slot| duration == 0 || slot != 0);
        }
        if self.slot.is_some() && replaces_canvas {
            self.read_kept_size(bits)?;
        }
        Ok(())
    }

    fn read_kept_size(&mut self, bits: &mut Bitstream) -> Result<()> {
        let is_kept_before_blending = bits.read_bool()?;
        if is_kept_before_blending {
            self.kept_size = self.size;
        }
        Ok(())
    }
}

fn divide_size(size: Size, divisor: u32) -> Size {
    size.div_ceil(Size::new(divisor, divisor))
}

fn read_pass_count(bits: &mut Bitstream) -> Result<u32> {
    let pass_count = bits.read_u32(1, 2, 3, 4 + U(3))?;
    if pass_count > 1 {
        let downsampling_count = bits.read_u32(0, 1, 2, 3 + U(1))?;
        // A shift for each pass but the last, and the downsampling factors.
        bits.skip_bits(2 * (pass_count - 1 + downsampling_count) as usize)?;
        for _ in 0..downsampling_count {
            let _last_pass = bits.read_u32(0, 1, 2, U(3))?;
        }
    }
    Ok(pass_count)
}

fn read_crop_field(bits: &mut Bitstream) -> Result<u32> {
    Ok(bits.read_u32(U(8), 256 + U(11), 2304 + U(14), 18_688 + U(30))?)
}

/// The least significant bit is the sign.
fn read_crop_offset(bits: &mut Bitstream) -> Result<i64> {
    let packed = i64::from(read_crop_field(bits)?);
    Ok((packed >> 1) ^ -(packed & 1))
}

fn read_crop_size(bits: &mut Bitstream) -> Result<Size> {
    let size = Size::new(read_crop_field(bits)?, read_crop_field(bits)?);
    size.ensure_nonzero("frame").map(|()| size)
}

/// Returns whether the frame replaces all of the channel.
fn read_blending(bits: &mut Bitstream, image: &ImageHeader, covers_canvas: bool) -> Result<bool> {
    const REPLACE: u32 = 0;
    const BLEND: u32 = 2;
    const ALPHA_WEIGHTED_ADD: u32 = 3;
    const MULTIPLY: u32 = 4;
    let mode = bits.read_u32(0, 1, 2, 3 + U(2))?;
    let uses_alpha = matches!(mode, BLEND | ALPHA_WEIGHTED_ADD) && !image.extra_channel_types.is_empty();
    if uses_alpha {
        let _alpha_channel = bits.read_u32(0, 1, 2, 3 + U(3))?;
    }
    if uses_alpha || mode == MULTIPLY {
        let _is_clamped = bits.read_bool()?;
    }
    let replaces_canvas = covers_canvas && mode == REPLACE;
    if !replaces_canvas {
        let _source_slot = bits.read_bits(2)?;
    }
    Ok(replaces_canvas)
}

fn skip_restoration_filter(bits: &mut Bitstream, is_modular: bool) -> Result<()> {
    let is_default = bits.read_bool()?;
    if is_default {
        return Ok(());
    }
    let has_gabor_filter = bits.read_bool()?;
    if has_gabor_filter {
        skip_optional_bits(bits, 6 * FLOAT_BITS)?;
    }
    // The edge-preserving filter has custom sharpness values, weights and sigma parameters.
    let iteration_count = bits.read_bits(2)?;
    if iteration_count > 0 {
        if !is_modular {
            skip_optional_bits(bits, 8 * FLOAT_BITS)?;
        }
        skip_optional_bits(bits, 5 * FLOAT_BITS)?;
        skip_optional_bits(bits, if is_modular { 3 } else { 4 } * FLOAT_BITS)?;
        bits.skip_bits(if is_modular { FLOAT_BITS } else { 0 })?;
    }
    skip_extensions(bits)
}

/// Skips the Lehmer code of the section order. `jxl_coding::read_permutation` would take quadratic time.
fn skip_permutation(bits: &mut Bitstream, section_count: u32) -> Result<()> {
    const CONTEXT_COUNT: u32 = 8;
    let get_context = |value: u32| (u32::BITS - value.leading_zeros()).min(CONTEXT_COUNT - 1);
    let mut decoder = Decoder::parse(bits, CONTEXT_COUNT)?;
    decoder.begin(bits)?;
    let len = decoder.read_varint(bits, get_context(section_count))?;
    ensure!(len <= section_count, "section permutation: length is {len}, expected at most {section_count}");
    (0..len).try_fold(0, |previous, _| decoder.read_varint(bits, get_context(previous)))?;
    Ok(decoder.finalize()?)
}
