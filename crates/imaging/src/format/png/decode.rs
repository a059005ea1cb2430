//! Converts inflated scanlines to pixels. Non-interlaced 8-bit RGB and RGBA need only unfiltering.
//! The png crate handles every other layout.

use std::borrow::Cow;
use std::io::{self, BufRead, ErrorKind, Read, Seek, SeekFrom};

use png::{ColorType, Decoder, DecodingError, Limits, Transformations};

use super::chunks::{ImageHeader, RGB, RGBA, find_chunk};
use super::frames::Frame;
use super::inflate::{Segment, StreamSummary, ZlibStream};
use super::strip::build_preamble;
use super::unfilter::{STRIP_HEIGHT, unfilter_strip};
use crate::format::alpha::unpremultiply_alpha;
use crate::format::{Channels, Error, Plane, Raster, Result, Sink, Size, Strictness, bands, format_err};

/// The maximum length of an uncompressed deflate block.
const MAX_STORED_BLOCK_LEN: usize = u16::MAX as usize;

/// Filtered scanlines, split into segments of equal length except for the last.
type Segments<'a> = Box<dyn Iterator<Item = Vec<u8>> + 'a>;

impl From<DecodingError> for Error {
    fn from(error: DecodingError) -> Self {
        format_err!("PNG data cannot be decoded ({error})")
    }
}

/// Decodes `frame`, which belongs to the file `data`, into `sink`. The stream is validated in the same pass.
pub fn decode_frame(
    data: &[u8],
    file_header: &ImageHeader,
    frame: &Frame,
    strictness: Strictness,
    sink: Sink,
) -> Result<StreamSummary> {
    let header = &ImageHeader { size: frame.size, ..*file_header };
    let stream = ZlibStream::new(header, frame, strictness)?;
    let preamble = build_preamble(data, header, true);
    let has_fast_path = header.bit_depth == 8 && !header.is_interlaced && !header.is_cgbi;
    let channels = match header.colour_type {
        RGB if has_fast_path && find_chunk(&preamble, b"tRNS").is_none() => Channels::Rgb,
        RGBA if has_fast_path => Channels::Rgba,
        _ => return decode_other_layout(header, &preamble, &stream, sink),
    };

    let unfilter = if channels == Channels::Rgb { unfilter_strip::<3> } else { unfilter_strip::<4> };
    let row_len = header.size.width as usize * channels.count();
    let band_height = bands::compute_band_height(header.size, STRIP_HEIGHT as u32) as usize;
    let mut previous_row = vec![0; row_len];
    stream.inflate_segments(band_height * (1 + row_len), true, &mut |scanlines| {
        let row_count = scanlines.len() / (1 + row_len);
        let mut band = Plane::new(Size::new(header.size.width, row_count as u32), channels)?;
        let strips = scanlines.chunks(STRIP_HEIGHT * (1 + row_len));
        for (filtered, output) in strips.zip(band.data.chunks_mut(STRIP_HEIGHT * row_len)) {
            unfilter(filtered, &mut previous_row, output)?;
        }
        Ok(sink(Raster::Packed(band))?)
    })
}

fn decode_other_layout(
    header: &ImageHeader,
    preamble: &[u8],
    stream: &ZlibStream,
    sink: Sink,
) -> Result<StreamSummary> {
    let mut reader = stream.create_reader();
    let mut validator = stream.create_validator();
    let mut segment = Segment::default();
    let mut stream_result = Ok(());
    let scanlines = std::iter::from_fn(|| {
        stream_result = reader
            .read_scanlines(MAX_STORED_BLOCK_LEN, &mut segment)
            .and_then(|()| validator.update(segment.bytes()));
        (stream_result.is_ok() && !segment.bytes().is_empty()).then(|| segment.bytes().to_vec())
    });
    let decode_result = decode_with_png_crate(header, preamble, Box::new(scanlines.fuse()), sink);
    stream_result.and(decode_result)?;
    validator.finish(reader)
}

/// The png crate accepts only files, so this wraps `scanlines` in a file of uncompressed deflate
/// blocks. Inflating the original stream a second time would more than double the decoding time.
fn decode_with_png_crate<'a>(
    header: &ImageHeader,
    preamble: &'a [u8],
    scanlines: Segments<'a>,
    sink: Sink,
) -> Result<()> {
    // Each fragment begins with the previous chunk's CRC field, which the decoder ignores.
    const ZLIB_HEADER: &[u8] = b"\0\0\0\x02IDAT\x78\x01";
    const FINAL_BLOCK_AND_IEND: &[u8] =
        b"\0\0\0\0\0\0\0\x09IDAT\x01\0\0\xff\xff\0\0\0\0\0\0\0\0\0\0\0\0IEND\0\0\0\0";
    let blocks = scanlines.flat_map(|segment| {
        let [len_low, len_high] = (segment.len() as u16).to_le_bytes();
        let block_header = [0, len_low, len_high, !len_low, !len_high];
        let chunk_len = (block_header.len() + segment.len()) as u32;
        let prefix = [&[0; 4][..], &chunk_len.to_be_bytes(), b"IDAT", &block_header].concat();
        [prefix, segment].map(Cow::Owned)
    });
    let remaining = [ZLIB_HEADER.into()].into_iter().chain(blocks).chain([FINAL_BLOCK_AND_IEND.into()]);
    let file = ChainReader { current: preamble.into(), position: 0, remaining };

    let mut decoder = Decoder::new_with_limits(file, Limits { bytes: usize::MAX });
    decoder.ignore_checksums(true);
    decoder.set_transformations(Transformations::normalize_to_color8());
    let mut reader = decoder.read_info()?;
    let channels = match reader.output_color_type().0 {
        ColorType::Grayscale => Channels::Grey,
        ColorType::GrayscaleAlpha => Channels::GreyAlpha,
        ColorType::Rgb | ColorType::Indexed => Channels::Rgb,
        ColorType::Rgba => Channels::Rgba,
    };
    let to_raster = |mut plane| {
        if header.is_cgbi && header.is_truecolour() {
            convert_cgbi_pixels(&mut plane);
        }
        Raster::Packed(plane)
    };
    if header.is_interlaced {
        let mut plane = Plane::new(header.size, channels)?;
        reader.next_frame(&mut plane.data)?;
        return Ok(sink(to_raster(plane))?);
    }
    bands::stream_bands(header.size, 1, sink, |band_size| {
        let mut band = Plane::new(band_size, channels)?;
        let row_len = band.row_len();
        for row in band.data.chunks_exact_mut(row_len) {
            reader.read_row(row)?.ok_or_else(|| {
                format_err!("image data is truncated: expected {} scanlines", header.size.height)
            })?;
        }
        Ok(to_raster(band))
    })
}

/// Converts CgBI's BGR order and premultiplied alpha to RGB order and straight alpha.
fn convert_cgbi_pixels(plane: &mut Plane) {
    plane.data.chunks_exact_mut(plane.channels.count()).for_each(|pixel| pixel.swap(0, 2));
    unpremultiply_alpha(plane);
}

/// Reads a sequence of non-empty slices as one stream.
struct ChainReader<'a, I> {
    current: Cow<'a, [u8]>,
    position: usize,
    remaining: I,
}

impl<'a, I: Iterator<Item = Cow<'a, [u8]>>> BufRead for ChainReader<'a, I> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.position == self.current.len() {
            self.current = self.remaining.next().unwrap_or_default();
            self.position = 0;
        }
        Ok(&self.current[self.position..])
    }

    fn consume(&mut self, len: usize) {
        self.position += len;
    }
}

impl<'a, I: Iterator<Item = Cow<'a, [u8]>>> Read for ChainReader<'a, I> {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(output).inspect(|&len| self.consume(len))
    }
}

/// The png crate requires `Seek`, but never calls it.
impl<I> Seek for ChainReader<'_, I> {
    fn seek(&mut self, _: SeekFrom) -> io::Result<u64> {
        Err(ErrorKind::Unsupported.into())
    }
}
