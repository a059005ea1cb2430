//! Decodes each frame of an APNG to RGBA.

use super::chunks::{Chunk, ImageHeader, iter_chunks};
use super::decode::decode_frame;
use super::frames::{Frame, FrameRectangle};
use crate::format::animation::{DecodedFrame, Disposal};
use crate::format::{Channels, Plane, Raster, Result, Strictness, read_array};

const BLEND_OP_SOURCE: u8 = 0;

pub fn decode_frames(data: &[u8], header: ImageHeader) -> impl Iterator<Item = Result<DecodedFrame>> {
    let mut chunks = iter_chunks(data).peekable();
    std::iter::from_fn(move || {
        let control = chunks.find(|chunk| chunk.chunk_type == b"fcTL")?;
        let frame_chunks = std::iter::from_fn(|| chunks.next_if(|chunk| chunk.chunk_type != b"fcTL"));
        let fragments = frame_chunks.filter_map(|chunk| match chunk.chunk_type {
            b"IDAT" => Some(chunk.body),
            b"fdAT" => chunk.body.get(4..),
            _ => None,
        });
        Some(decode_to_rgba(data, &header, &control, fragments.collect()))
    })
}

fn decode_to_rgba(
    data: &[u8],
    header: &ImageHeader,
    control: &Chunk,
    fragments: Vec<&[u8]>,
) -> Result<DecodedFrame> {
    let FrameRectangle { left, top, size } = FrameRectangle::parse(control, header)?;
    let [dispose_op, blend_op] = read_array(control.body, 24, "fcTL chunk")?;
    let mut pixels = Plane::new(size, Channels::Rgba)?;
    let mut row_count = 0;
    let frame = Frame::new(size, fragments);
    decode_frame(data, header, &frame, Strictness::Lenient, &mut |band| {
        let (Raster::Packed(rows) | Raster::YCbCr { planes: [rows, ..], .. }) = band;
        pixels.paste(&rows, 0, row_count);
        row_count += rows.size.height;
        Ok(())
    })?;
    let disposal = match dispose_op {
        1 => Disposal::Clear,
        2 => Disposal::Restore,
        _ => Disposal::Keep,
    };
    Ok(DecodedFrame { pixels, left, top, is_blended: blend_op != BLEND_OP_SOURCE, disposal })
}
