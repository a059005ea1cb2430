//! Validates the chunk sequence, and collects the compressed data of each frame.

use super::chunks::{Chunk, ImageHeader, PALETTE, iter_chunks};
use super::scanlines::ScanlineValidator;
use crate::format::{Result, Size, animation, bail, ensure, get_array};

pub struct Frame<'a> {
    /// `IDAT` or `fdAT`, for error messages.
    pub chunk_name: &'static str,
    pub size: Size,
    /// The chunk bodies whose concatenation is the zlib stream.
    pub fragments: Vec<&'a [u8]>,
    pub split_point: Option<SplitPoint>,
    /// The first chunk whose wrong CRC is acceptable only if the stream's Adler-32 holds.
    unverified_chunk: Option<Chunk<'a>>,
}

/// Where the file claims that a deflate block starts which refers to no earlier byte.
#[derive(Clone, Copy)]
pub struct SplitPoint {
    /// Within the zlib stream.
    pub stream_offset: usize,
    /// The start of a scanline other than the first.
    pub inflated_offset: u64,
}

/// Reads Apple's `iDOT` chunk: a count, and then the first row, the row count and the offset of each part.
/// The offset is that of an `IDAT` chunk, from the start of `iDOT`.
fn find_split_point(data: &[u8], header: &ImageHeader) -> Option<SplitPoint> {
    let mut chunks = iter_chunks(data);
    let index_chunk = chunks.find(|chunk| matches!(chunk.chunk_type, b"iDOT" | b"IDAT"))?;
    let parts = index_chunk.body.get(4..).filter(|_| index_chunk.chunk_type == b"iDOT")?.as_chunks::<12>().0;
    let middle_part = parts.get(parts.len() / 2)?;
    let first_row = u32::from_be_bytes(get_array(middle_part, 0)?);
    let part_offset = u32::from_be_bytes(get_array(middle_part, 8)?) as usize;
    let mut chunk_offset = index_chunk.raw_bytes.len();
    let mut stream_offset = 0;
    while chunk_offset < part_offset {
        let chunk = chunks.next()?;
        chunk_offset += chunk.raw_bytes.len();
        stream_offset += if chunk.chunk_type == b"IDAT" { chunk.body.len() } else { 0 };
    }
    let inflated_offset =
        ScanlineValidator::new(header, Size::new(header.size.width, first_row)).expected_len;
    (!header.is_interlaced && (1..header.size.height).contains(&first_row))
        .then_some(SplitPoint { stream_offset, inflated_offset })
}

impl<'a> Frame<'a> {
    /// A frame of an animation.
    pub fn new(size: Size, fragments: Vec<&'a [u8]>) -> Self {
        Self { chunk_name: "fdAT", size, fragments, split_point: None, unverified_chunk: None }
    }

    /// The default image of the file `data`.
    pub fn for_default_image(data: &[u8], header: &ImageHeader, fragments: Vec<&'a [u8]>) -> Self {
        Self {
            chunk_name: "IDAT",
            split_point: find_split_point(data, header),
            ..Self::new(header.size, fragments)
        }
    }

    /// Fails if [`collect_frames`] found a wrong CRC.
    pub fn verify_crcs(&self) -> Result<()> {
        self.unverified_chunk.as_ref().map_or(Ok(()), Chunk::verify_crc)
    }

    fn record_crc(&mut self, chunk: &Chunk<'a>) {
        if self.unverified_chunk.is_none() && !chunk.has_valid_crc() {
            self.unverified_chunk = Some(*chunk);
        }
    }

    fn append_chunk(&mut self, chunk: &Chunk<'a>, data_offset: usize) {
        self.record_crc(chunk);
        self.fragments.extend(chunk.body.get(data_offset..).filter(|fragment| !fragment.is_empty()));
    }
}

/// The area of the canvas that a `fcTL` chunk declares.
pub struct FrameRectangle {
    pub left: u32,
    pub top: u32,
    pub size: Size,
}

impl FrameRectangle {
    pub fn parse(control: &Chunk, header: &ImageHeader) -> Result<Self> {
        header.verify_chunk(control)?;
        let canvas_size = header.size;
        let read_field = |offset| control.read_u32(offset, "fcTL chunk");
        let size = Size::new(read_field(4)?, read_field(8)?);
        let (left, top) = (read_field(12)?, read_field(16)?);
        size.ensure_nonzero("fcTL chunk: frame")?;
        ensure!(
            size.fits_at(left, top, canvas_size),
            "fcTL chunk: frame {size} at ({left}, {top}) is outside the canvas of {canvas_size}"
        );
        Ok(Self { left, top, size })
    }
}

/// Returns the default image, followed by the other frames. Only the frames' chunks must be in order.
/// A wrong CRC of image data is left to [`Frame::verify_crcs`].
pub fn collect_frames<'a>(data: &'a [u8], header: &ImageHeader) -> Result<Vec<Frame<'a>>> {
    header.ensure_supported()?;
    let mut frames = vec![Frame::for_default_image(data, header, Vec::new())];
    let mut header_count = 0;
    let mut has_palette = false;
    let mut is_after_idat = false;
    let mut declared_frame_count = None;
    let mut frame_control_count = 0;
    for chunk in iter_chunks(data) {
        let is_in_animation = is_after_idat && declared_frame_count.is_some();
        match chunk.chunk_type {
            b"IDAT" => {
                is_after_idat = true;
                frames[0].append_chunk(&chunk, 0);
            }
            b"fcTL" if is_in_animation => {
                animation::check_frame_limit(frames.len())?;
                let size = FrameRectangle::parse(&chunk, header)?.size;
                frames.push(Frame::new(size, Vec::new()));
                frame_control_count += 1;
            }
            b"fdAT" if is_in_animation => match frames[1..].last_mut() {
                // The body starts with a sequence number.
                Some(frame) => frame.append_chunk(&chunk, 4),
                None => bail!("fdAT chunk follows IDAT, expected a fcTL chunk between them"),
            },
            b"PLTE" if !is_after_idat || (header.colour_type == PALETTE && !has_palette) => {
                header.verify_chunk(&chunk)?;
                let len = chunk.body.len();
                ensure!(!has_palette, "PLTE chunk count is at least 2, expected 1");
                ensure!(
                    (3..=768).contains(&len) && len.is_multiple_of(3),
                    "PLTE chunk: length is {len}, expected a multiple of 3 from 3 to 768"
                );
                has_palette = true;
            }
            _ if is_after_idat => {}
            b"IHDR" => {
                header_count += 1;
                frames[0].record_crc(&chunk);
            }
            b"CgBI" if header.is_cgbi => {}
            b"acTL" => declared_frame_count = Some(chunk.read_u32(0, "acTL chunk")?),
            b"fcTL" => frame_control_count = 1,
            chunk_type => {
                let is_ancillary = chunk_type[0].is_ascii_lowercase();
                let is_valid_type =
                    chunk_type.iter().all(u8::is_ascii_alphabetic) && chunk_type[2].is_ascii_uppercase();
                ensure!(
                    is_ancillary && is_valid_type,
                    "chunk type \"{}\" is damaged, or is critical and unknown",
                    chunk_type.escape_ascii()
                );
            }
        }
    }
    ensure!(header_count == 1, "IHDR chunk count is {header_count}, expected 1");
    ensure!(
        !frames[0].fragments.is_empty(),
        "IDAT chunk is missing or truncated: file length is {}",
        data.len()
    );
    ensure!(
        has_palette || header.colour_type != PALETTE,
        "PLTE chunk is missing, but colour type 3 requires it"
    );
    let expected_count = declared_frame_count.unwrap_or(0);
    ensure!(
        frame_control_count >= expected_count,
        "animation is truncated: frame count is {frame_control_count}, but acTL declares {expected_count}"
    );
    animation::check_total_pixels(frames.iter().map(|frame| frame.size), data.len())?;
    Ok(frames)
}
