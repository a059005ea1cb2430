//! The RIFF container (RFC 9649), parsed as strictly as libwebp's demuxer parses it.

use std::io;

use super::libwebp;
use crate::format::animation::{self, Disposal};
use crate::format::bytes::take_bytes;
use crate::format::{Error, Result, Size, bail, ensure, format_err, get_array, read_array};
use crate::memory;

const ANIMATION_FLAG: u8 = 0x02;
pub const ALPHA_FLAG: u8 = 0x10;
const KNOWN_FLAGS: u8 = 0x3e;
const RIFF_HEADER_LEN: usize = 12;
const CHUNK_HEADER_LEN: usize = 8;
/// The fields of an `ANMF` chunk that precede its subchunks.
const FRAME_HEADER_LEN: usize = 16;

pub struct Container<'a> {
    pub canvas_size: Size,
    pub is_animated: bool,
    /// Never empty.
    pub frames: Vec<Frame<'a>>,
}

pub struct Frame<'a> {
    pub left: u32,
    pub top: u32,
    pub size: Size,
    pub has_alpha: bool,
    /// Whether the frame is alpha-blended with the canvas.
    pub is_blended: bool,
    pub disposal: Disposal,
    /// The `ALPH` chunk, if any, and the `VP8 ` or `VP8L` chunk, including their headers and padding.
    pub chunks: &'a [u8],
    /// The body of the `ALPH` chunk.
    pub alpha_stream: Option<&'a [u8]>,
    /// The body of the `VP8 ` or `VP8L` chunk.
    pub image_stream: &'a [u8],
    /// The offset in `chunks` at which `image_stream` ends.
    pub image_stream_end: usize,
}

pub struct Chunk<'a> {
    pub fourcc: &'a [u8; 4],
    pub body: &'a [u8],
}

/// Iterates over all chunks and the subchunks of frames, without validation. The last may be truncated.
pub fn iter_chunks(data: &[u8]) -> impl Iterator<Item = Chunk<'_>> {
    let mut remaining = data.get(RIFF_HEADER_LEN..).unwrap_or_default();
    std::iter::from_fn(move || {
        let fourcc = remaining.first_chunk()?;
        let declared_len = u32::from_le_bytes(get_array(remaining, 4)?) as usize;
        let len = if fourcc == b"ANMF" { FRAME_HEADER_LEN } else { declared_len };
        let available = &remaining[CHUNK_HEADER_LEN..];
        remaining = available.get(len.next_multiple_of(2)..).unwrap_or_default();
        Some(Chunk { fourcc, body: available.get(..len).unwrap_or(available) })
    })
}

/// Returns the body of the first `fourcc` chunk. Only the extended format can have metadata.
pub fn find_metadata<'a>(data: &'a [u8], fourcc: &[u8; 4]) -> Option<&'a [u8]> {
    let mut chunks = iter_chunks(data);
    chunks.next().filter(|chunk| chunk.fourcc == b"VP8X")?;
    chunks.find(|chunk| chunk.fourcc == fourcc).map(|chunk| chunk.body)
}

/// Reads the canvas size from the first chunk.
pub fn read_canvas_size(data: &[u8]) -> Result<Size> {
    if &read_array(data, RIFF_HEADER_LEN, "WebP header")? == b"VP8X" {
        return read_size(data, 24, "WebP header");
    }
    // libwebp reads the bitstream header even if the chunk is truncated.
    Ok(libwebp::read_features(&data[RIFF_HEADER_LEN..])?.size)
}

/// Returns the bytes after the RIFF chunk.
pub fn get_trailer(data: &[u8]) -> &[u8] {
    read_riff_len(data).ok().and_then(|len| data.get(len..)).unwrap_or_default()
}

impl<'a> Container<'a> {
    pub fn parse(data: &'a [u8]) -> Result<Self> {
        let canvas_size = read_canvas_size(data)?;
        let riff_len = read_riff_len(data)?;
        ensure!(
            riff_len >= RIFF_HEADER_LEN,
            "RIFF chunk is truncated: it declares a file length of {riff_len}"
        );
        let remaining = data
            .get(RIFF_HEADER_LEN..riff_len)
            .ok_or_else(|| Error::short_read("RIFF chunk", riff_len, data.len()))?;
        let reader = ChunkReader { remaining };
        match reader.peek_fourcc() {
            Some(b"VP8X") => Self::parse_extended(reader, canvas_size),
            _ => Self::parse_simple(reader, canvas_size),
        }
    }

    fn parse_simple(mut reader: ChunkReader<'a>, canvas_size: Size) -> Result<Self> {
        ensure!(
            reader.peek_fourcc() != Some(b"ALPH"),
            "container is damaged: ALPH chunk without a VP8X chunk"
        );
        let frame = reader.read_frame()?;
        // libwebp also parses the next chunk, and fails if it is invalid.
        if let Some(fourcc @ (b"ALPH" | b"VP8L")) = reader.peek_fourcc() {
            return Err(create_order_error(fourcc, "after the image"));
        }
        if !reader.remaining.is_empty() {
            reader.read_chunk_body()?;
        }
        Ok(Self { canvas_size, is_animated: false, frames: vec![frame] })
    }

    fn parse_extended(mut reader: ChunkReader<'a>, canvas_size: Size) -> Result<Self> {
        let header = reader.read_chunk_body()?;
        ensure!(header.len() == 10, "VP8X chunk is damaged: length is {}, expected 10", header.len());
        let flags = header[0];
        ensure!(
            flags & !KNOWN_FLAGS == 0,
            "VP8X chunk is damaged: flags {flags:#04x} have a reserved bit set"
        );
        canvas_size.ensure_max_side(libwebp::MAX_SIDE, "WebP")?;
        let is_animated = flags & ANIMATION_FLAG != 0;
        let mut has_anim_chunk = false;
        let mut frames = Vec::new();
        while !reader.remaining.is_empty() {
            match reader.peek_fourcc() {
                Some(fourcc @ (b"ALPH" | b"VP8 " | b"VP8L")) => {
                    if is_animated || has_anim_chunk || !frames.is_empty() {
                        return Err(create_order_error(fourcc, "in an animation or after the image"));
                    }
                    let frame = reader.read_frame()?;
                    ensure!(
                        frame.size == canvas_size,
                        "image size is {}, expected the canvas size {canvas_size}",
                        frame.size
                    );
                    frames.push(frame);
                }
                Some(b"ANIM") => {
                    let len = reader.read_chunk_body()?.len();
                    ensure!(len >= 6, "ANIM chunk is damaged: length is {len}, expected at least 6");
                    has_anim_chunk = true;
                }
                Some(fourcc @ b"ANMF") => {
                    if !is_animated || !has_anim_chunk {
                        return Err(create_order_error(
                            fourcc,
                            "without the animation flag and an ANIM chunk",
                        ));
                    }
                    animation::check_frame_limit(frames.len())?;
                    frames.push(parse_animation_frame(reader.read_chunk_body()?, canvas_size)?);
                }
                Some(fourcc @ b"VP8X") => return Err(create_order_error(fourcc, "after the first chunk")),
                _ => drop(reader.read_chunk_body()?),
            }
        }
        ensure!(!frames.is_empty(), "frame count is 0, expected at least 1");
        Ok(Self { canvas_size, is_animated, frames })
    }
}

fn parse_animation_frame(body: &[u8], canvas_size: Size) -> Result<Frame<'_>> {
    const FIELD: &str = "ANMF chunk";
    let mut reader = ChunkReader { remaining: body };
    let header = take_bytes(&mut reader.remaining, FRAME_HEADER_LEN, FIELD)?;
    let frame = reader.read_frame()?;
    while !reader.remaining.is_empty() {
        if let Some(fourcc @ ([b'V', b'P', b'8', _] | b"ALPH" | b"ANIM" | b"ANMF")) = reader.peek_fourcc() {
            return Err(create_order_error(fourcc, "after the image in an ANMF chunk"));
        }
        reader.read_chunk_body()?;
    }
    let (left, top) = (2 * read_u24(header, 0, FIELD)?, 2 * read_u24(header, 3, FIELD)?);
    let size = frame.size;
    ensure!(
        size.fits_at(left, top, canvas_size),
        "ANMF chunk: frame {size} at ({left}, {top}) is outside the canvas of {canvas_size}"
    );
    let declared_size = read_size(header, 6, FIELD)?;
    ensure!(size == declared_size, "ANMF chunk: bitstream size is {size}, expected {declared_size}");
    let flags = header[15];
    let disposal = if flags & 1 == 0 { Disposal::Keep } else { Disposal::Clear };
    Ok(Frame { left, top, is_blended: flags & 2 == 0, disposal, ..frame })
}

fn create_order_error(fourcc: &[u8; 4], context: &str) -> Error {
    format_err!("container is damaged: unexpected \"{}\" chunk {context}", fourcc.escape_ascii())
}

impl Frame<'_> {
    pub fn is_lossless(&self) -> bool {
        self.chunks.starts_with(b"VP8L")
    }

    /// Builds a WebP file that contains only this frame.
    pub fn to_file(&self) -> io::Result<Vec<u8>> {
        let mut vp8x_chunk = Vec::new();
        if self.alpha_stream.is_some() {
            vp8x_chunk.extend(b"VP8X\x0a\0\0\0");
            vp8x_chunk.extend([ALPHA_FLAG, 0, 0, 0]);
            vp8x_chunk.extend(&(self.size.width - 1).to_le_bytes()[..3]);
            vp8x_chunk.extend(&(self.size.height - 1).to_le_bytes()[..3]);
        }
        let riff_body_len = (4 + vp8x_chunk.len() + self.chunks.len()) as u32;
        memory::try_concat(&[b"RIFF", &riff_body_len.to_le_bytes(), b"WEBP", &vp8x_chunk, self.chunks])
    }
}

struct ChunkReader<'a> {
    remaining: &'a [u8],
}

impl<'a> ChunkReader<'a> {
    fn peek_fourcc(&self) -> Option<&'a [u8; 4]> {
        self.remaining.first_chunk()
    }

    fn read_chunk_body(&mut self) -> Result<&'a [u8]> {
        let len = u32::from_le_bytes(read_array(self.remaining, 4, "chunk header")?) as usize;
        let padded_len = CHUNK_HEADER_LEN + len.next_multiple_of(2);
        let Some(chunk) = self.remaining.split_off(..padded_len) else {
            let field = format!("\"{}\" chunk", self.remaining[..4].escape_ascii());
            return Err(Error::short_read(&field, padded_len, self.remaining.len()));
        };
        Ok(&chunk[CHUNK_HEADER_LEN..][..len])
    }

    /// Reads the chunks of one image, as a frame at the origin.
    fn read_frame(&mut self) -> Result<Frame<'a>> {
        let frame_bytes = self.remaining;
        let alpha_stream =
            (self.peek_fourcc() == Some(b"ALPH")).then(|| self.read_chunk_body()).transpose()?;
        match self.peek_fourcc() {
            Some(b"VP8 ") => {}
            Some(b"VP8L") if alpha_stream.is_none() => {}
            Some(fourcc) => return Err(create_order_error(fourcc, "in place of the image")),
            None => bail!(
                "container is damaged: {} bytes remain, expected a VP8 or VP8L chunk",
                self.remaining.len()
            ),
        }
        let image_chunk_offset = frame_bytes.len() - self.remaining.len();
        let image_stream = self.read_chunk_body()?;
        let chunks = &frame_bytes[..frame_bytes.len() - self.remaining.len()];
        let features = libwebp::read_features(&chunks[image_chunk_offset..])?;
        Ok(Frame {
            left: 0,
            top: 0,
            size: features.size,
            has_alpha: features.has_alpha || alpha_stream.is_some(),
            is_blended: false,
            disposal: Disposal::Keep,
            chunks,
            alpha_stream,
            image_stream,
            image_stream_end: image_chunk_offset + CHUNK_HEADER_LEN + image_stream.len(),
        })
    }
}

/// Reads the length of the RIFF chunk, including its header.
fn read_riff_len(data: &[u8]) -> Result<usize> {
    Ok(CHUNK_HEADER_LEN + u32::from_le_bytes(read_array(data, 4, "RIFF header")?) as usize)
}

fn read_u24(data: &[u8], offset: usize, field: &str) -> Result<u32> {
    read_array(data, offset, field).map(|[low, middle, high]| u32::from_le_bytes([low, middle, high, 0]))
}

/// Reads a width and a height that are each stored minus one.
fn read_size(data: &[u8], offset: usize, field: &str) -> Result<Size> {
    Ok(Size::new(read_u24(data, offset, field)? + 1, read_u24(data, offset + 3, field)? + 1))
}
