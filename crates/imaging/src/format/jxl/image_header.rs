//! The header at the start of a codestream, up to the ICC profile.

use jxl_bitstream::{Bitstream, U};

use super::fields::{FLOAT_BITS, read_enum, skip_extensions, skip_name};
use crate::format::{Orientation, Result, Size, ensure};

pub const CODESTREAM_SIGNATURE: &[u8] = &[0xff, 0x0a];
/// The signature and the longest encoding of the size.
pub const MAX_SIZE_FIELDS_LEN: usize = 11;
/// Enough for alpha, black, depth and a few spot colours.
const MAX_EXTRA_CHANNELS: u32 = 8;

// Extra channel types.
const ALPHA: u32 = 0;
const SPOT_COLOUR: u32 = 2;
const BLACK: u32 = 4;
const COLOUR_FILTER_ARRAY: u32 = 5;

pub struct ImageHeader {
    pub size: Size,
    pub orientation: Orientation,
    pub preview_size: Option<Size>,
    pub has_animation: bool,
    pub has_timecodes: bool,
    /// Whether a 16-bit integer can hold each modular sample.
    pub has_narrow_samples: bool,
    pub extra_channel_types: Vec<u32>,
    pub is_xyb: bool,
    pub has_icc_profile: bool,
}

impl ImageHeader {
    pub fn read(bits: &mut Bitstream) -> Result<Self> {
        let mut header = Self {
            size: read_image_size(bits)?,
            orientation: Orientation::UPRIGHT,
            preview_size: None,
            has_animation: false,
            has_timecodes: false,
            has_narrow_samples: true,
            extra_channel_types: Vec::new(),
            is_xyb: true,
            has_icc_profile: false,
        };
        let has_default_metadata = bits.read_bool()?;
        if !has_default_metadata {
            header.read_metadata(bits)?;
        }
        skip_transform_data(bits, header.is_xyb)?;
        Ok(header)
    }

    /// The decoder has no output format for CMYK with alpha.
    pub fn has_alpha(&self) -> bool {
        self.extra_channel_types.contains(&ALPHA)
            && (self.is_xyb || !self.extra_channel_types.contains(&BLACK))
    }

    /// The decoder has three colour channels even for a grey image.
    pub fn channel_count(&self) -> u64 {
        3 + self.extra_channel_types.len() as u64
    }

    fn read_metadata(&mut self, bits: &mut Bitstream) -> Result<()> {
        let has_extra_fields = bits.read_bool()?;
        if has_extra_fields {
            self.read_extra_fields(bits)?;
        }
        skip_bit_depth(bits)?;
        self.has_narrow_samples = bits.read_bool()?;
        let extra_channel_count = bits.read_u32(0, 1, 2 + U(4), 1 + U(12))?;
        ensure!(
            extra_channel_count <= MAX_EXTRA_CHANNELS,
            "extra channel count {extra_channel_count} exceeds the limit of {MAX_EXTRA_CHANNELS}"
        );
        for _ in 0..extra_channel_count {
            self.extra_channel_types.push(read_extra_channel_type(bits)?);
        }
        self.is_xyb = bits.read_bool()?;
        self.read_colour_encoding(bits)?;
        let has_default_tone_mapping = !has_extra_fields || bits.read_bool()?;
        if !has_default_tone_mapping {
            bits.skip_bits(3 * FLOAT_BITS + 1)?;
        }
        skip_extensions(bits)
    }

    fn read_extra_fields(&mut self, bits: &mut Bitstream) -> Result<()> {
        self.orientation = Orientation::from_exif(1 + bits.read_bits(3)?).unwrap_or(Orientation::UPRIGHT);
        let has_intrinsic_size = bits.read_bool()?;
        if has_intrinsic_size {
            read_size(bits, read_image_side)?;
        }
        self.preview_size = bits.read_bool()?.then(|| read_size(bits, read_preview_side)).transpose()?;
        self.has_animation = bits.read_bool()?;
        if self.has_animation {
            let _tick_rate_numerator = bits.read_u32(100, 1000, 1 + U(10), 1 + U(30))?;
            let _tick_rate_denominator = bits.read_u32(1, 1001, 1 + U(8), 1 + U(10))?;
            let _loop_count = bits.read_u32(0, U(3), U(16), U(32))?;
            self.has_timecodes = bits.read_bool()?;
        }
        Ok(())
    }

    fn read_colour_encoding(&mut self, bits: &mut Bitstream) -> Result<()> {
        const GREY: u32 = 1;
        const XYB: u32 = 2;
        let is_default = bits.read_bool()?;
        if is_default {
            return Ok(());
        }
        self.has_icc_profile = bits.read_bool()?;
        let colour_space = read_enum(bits)?;
        ensure!(colour_space < XYB, "colour space is {colour_space}, expected 0 (RGB) or 1 (grey)");
        if self.has_icc_profile {
            return Ok(());
        }
        // The white point, and then the primaries.
        skip_chromaticities(bits, 1)?;
        if colour_space != GREY {
            skip_chromaticities(bits, 3)?;
        }
        let has_gamma = bits.read_bool()?;
        let _transfer_function = if has_gamma { bits.read_bits(24)? } else { read_enum(bits)? };
        let _rendering_intent = read_enum(bits)?;
        Ok(())
    }
}

/// Reads the signature and the size, with which a codestream starts.
pub fn read_image_size(bits: &mut Bitstream) -> Result<Size> {
    let signature = (bits.read_bits(16)? as u16).to_le_bytes();
    ensure!(signature == CODESTREAM_SIGNATURE, "codestream signature is {signature:02x?}, expected [ff, 0a]");
    read_size(bits, read_image_side)
}

fn read_size(bits: &mut Bitstream, read_side: fn(&mut Bitstream, bool) -> Result<u32>) -> Result<Size> {
    const ASPECT_RATIOS: [[u64; 2]; 7] = [[1, 1], [6, 5], [4, 3], [3, 2], [16, 9], [5, 4], [2, 1]];
    let is_multiple_of_8 = bits.read_bool()?;
    let height = read_side(bits, is_multiple_of_8)?;
    let width = match bits.read_bits(3)?.checked_sub(1).map(|index| ASPECT_RATIOS[index as usize]) {
        Some([numerator, denominator]) => (u64::from(height) * numerator / denominator) as u32,
        None => read_side(bits, is_multiple_of_8)?,
    };
    Ok(Size { width, height })
}

fn read_image_side(bits: &mut Bitstream, is_multiple_of_8: bool) -> Result<u32> {
    Ok(match is_multiple_of_8 {
        true => 8 * (1 + bits.read_bits(5)?),
        false => 1 + bits.read_u32(U(9), U(13), U(18), U(30))?,
    })
}

fn read_preview_side(bits: &mut Bitstream, is_multiple_of_8: bool) -> Result<u32> {
    Ok(match is_multiple_of_8 {
        true => 8 * bits.read_u32(16, 32, 1 + U(5), 33 + U(9))?,
        false => 1 + bits.read_u32(U(6), 64 + U(8), 320 + U(10), 1344 + U(12))?,
    })
}

fn skip_bit_depth(bits: &mut Bitstream) -> Result<()> {
    let is_float = bits.read_bool()?;
    // The values differ for floats, but their encodings have the same lengths.
    let _bits_per_sample = bits.read_u32(8, 10, 12, 1 + U(6))?;
    let exponent_field_bits = if is_float { 4 } else { 0 };
    Ok(bits.skip_bits(exponent_field_bits)?)
}

fn read_extra_channel_type(bits: &mut Bitstream) -> Result<u32> {
    let is_default = bits.read_bool()?;
    if is_default {
        return Ok(ALPHA);
    }
    let channel_type = read_enum(bits)?;
    skip_bit_depth(bits)?;
    let _dimension_shift = bits.read_u32(0, 3, 4, 1 + U(3))?;
    skip_name(bits)?;
    match channel_type {
        ALPHA => bits.skip_bits(1)?,
        SPOT_COLOUR => bits.skip_bits(4 * FLOAT_BITS)?,
        COLOUR_FILTER_ARRAY => bits.read_u32(1, U(2), 3 + U(4), 19 + U(8)).map(drop)?,
        _ => {}
    }
    Ok(channel_type)
}

/// Skips an enumerated value, or `point_count` custom xy coordinates.
fn skip_chromaticities(bits: &mut Bitstream, point_count: u32) -> Result<()> {
    const CUSTOM: u32 = 2;
    if read_enum(bits)? == CUSTOM {
        for _ in 0..2 * point_count {
            bits.read_u32(U(19), U(19), U(20), U(21))?;
        }
    }
    Ok(())
}

/// Skips the inverse opsin matrix with its biases, and the weights of the three upsampling kernels.
fn skip_transform_data(bits: &mut Bitstream, is_xyb: bool) -> Result<()> {
    const OPSIN_VALUE_COUNT: usize = 16;
    const KERNEL_WEIGHT_COUNTS: [usize; 3] = [15, 55, 210];
    let is_default = bits.read_bool()?;
    if is_default {
        return Ok(());
    }
    let has_default_matrix = !is_xyb || bits.read_bool()?;
    if !has_default_matrix {
        bits.skip_bits(OPSIN_VALUE_COUNT * FLOAT_BITS)?;
    }
    let mut weight_count = 0;
    for kernel_weight_count in KERNEL_WEIGHT_COUNTS {
        weight_count += usize::from(bits.read_bool()?) * kernel_weight_count;
    }
    Ok(bits.skip_bits(weight_count * FLOAT_BITS)?)
}
