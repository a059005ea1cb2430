//! Detects bytes after the last symbol of a stream. Decoders never read them, so they can hide data.
//!
//! libwebp does not report how many bytes it consumed, but it fails on truncated input. A stream
//! therefore has trailing bytes if it still decodes with its last few bytes removed.

use super::container::Frame;
use super::libwebp;
use crate::format::{Error, Plane, Result, Size, read_array};
use crate::memory;

/// libwebp's encoder writes fewer bytes than this when it flushes and pads a stream.
const MIN_TRAILING_BYTES: usize = 5;
const VP8_HEADER_LEN: usize = 10;

/// Validates `frame`, and returns whether any of its streams has trailing bytes. If none has, the frame has been
/// decoded to `canvas`, which must have its size.
pub fn has_trailing_bytes(frame: &Frame, canvas: Option<&mut Plane>) -> Result<bool> {
    let (last_stream_result, other_streams_result) = rayon::join(
        || decodes_when_shortened(frame.chunks, frame.image_stream_end, frame.size, canvas),
        || {
            Result::Ok(
                has_trailing_alpha_bytes(frame)? || (!frame.is_lossless() && has_trailing_mode_bytes(frame)?),
            )
        },
    );
    Ok(last_stream_result? | other_streams_result?)
}

/// Validates `bitstream`, and returns whether it decodes without the last bytes before `stream_end`.
fn decodes_when_shortened(
    bitstream: &[u8],
    stream_end: usize,
    size: Size,
    canvas: Option<&mut Plane>,
) -> Result<bool> {
    match libwebp::validate_incrementally(
        bitstream,
        stream_end.saturating_sub(MIN_TRAILING_BYTES),
        size,
        canvas,
    ) {
        Some(is_prefix_sufficient) => Ok(is_prefix_sufficient),
        None => libwebp::validate_bitstream(bitstream, size, false).map(|()| true),
    }
}

fn has_trailing_alpha_bytes(frame: &Frame) -> Result<bool> {
    const UNCOMPRESSED: u8 = 0;
    const VP8L_SIGNATURE: u8 = 0x2f;
    let Some([header, stream @ ..]) = frame.alpha_stream else { return Ok(false) };
    if header & 3 == UNCOMPRESSED {
        return Ok(stream.len() as u64 > frame.size.pixel_count());
    }
    // Compressed alpha is a VP8L bitstream without its header.
    let packed_size = (frame.size.width - 1) | (frame.size.height - 1) << 14;
    let vp8l_chunk = memory::try_concat(&[
        b"VP8L",
        &(5 + stream.len() as u32).to_le_bytes(),
        &[VP8L_SIGNATURE],
        &packed_size.to_le_bytes(),
        stream,
    ])?;
    // An invalid alpha stream is reported by the validation of the entire frame.
    Ok(decodes_when_shortened(&vp8l_chunk, vp8l_chunk.len(), frame.size, None).unwrap_or(true))
}

/// Checks the first partition of a lossy frame, which holds the prediction modes. Also returns true for
/// a frame with several coefficient partitions, which few encoders write.
fn has_trailing_mode_bytes(frame: &Frame) -> Result<bool> {
    let [low, middle, high, ..] = read_array::<VP8_HEADER_LEN>(frame.image_stream, 0, "VP8 frame header")?;
    let partition_len = u32::from_le_bytes([low, middle, high, 0]) as usize >> 5;
    // With several partitions, the substituted zeros are read as their lengths, and decoding fails.
    Ok(!can_decode_modes(frame, partition_len, Size::PIXEL)?
        || can_decode_modes(frame, partition_len.saturating_sub(MIN_TRAILING_BYTES), frame.size)?)
}

/// Whether the first `partition_len` bytes of the first partition suffice for a frame of `size`. The
/// coefficients are replaced with zeros, which decode quickly as empty blocks of at most one byte each.
fn can_decode_modes(frame: &Frame, partition_len: usize, size: Size) -> Result<bool> {
    const BLOCKS_PER_MACROBLOCK: usize = 25;
    let Some(prefix) = frame.image_stream.get(..VP8_HEADER_LEN + partition_len) else { return Ok(false) };
    let macroblock_count = size.div_ceil(Size::new(16u8, 16u8)).pixel_count() as usize;
    let mut bitstream =
        memory::try_alloc_zeroed(prefix.len() + BLOCKS_PER_MACROBLOCK * (macroblock_count + 2))?;
    bitstream[..prefix.len()].copy_from_slice(prefix);
    let frame_tag = (partition_len as u32) << 5 | u32::from(prefix[0] & 0x1f);
    bitstream[..3].copy_from_slice(&frame_tag.to_le_bytes()[..3]);
    bitstream[6..VP8_HEADER_LEN].copy_from_slice(&(size.width | size.height << 16).to_le_bytes());
    match libwebp::validate_bitstream(&bitstream, size, false) {
        Err(error @ Error::Io(_)) => Err(error),
        result => Ok(result.is_ok()),
    }
}
