//! Decodes the text chunks that contain XMP or EXIF, to scan them for a location.

use zlib_rs::{Inflate, InflateFlush, Status};

use super::chunks::{Chunk, iter_chunks};
use crate::format::location::LocationScanner;

const XMP_KEYWORD: &[u8] = b"XML:com.adobe.xmp";
/// ImageMagick and ExifTool store JPEG segments in hexadecimal under keywords with this prefix.
const RAW_PROFILE_PREFIX: &[u8] = b"Raw profile type ";
/// Initializing a decompressor takes about as long as inflating this many bytes.
const MIN_INFLATE_COST: usize = 16 << 10;

/// A `tEXt`, `zTXt` or `iTXt` chunk.
struct TextChunk<'a> {
    keyword: &'a [u8],
    is_compressed: bool,
    text: &'a [u8],
}

impl<'a> TextChunk<'a> {
    fn parse(chunk: &Chunk<'a>) -> Option<Self> {
        let mut remaining = chunk.body;
        let keyword = take_null_terminated(&mut remaining)?;
        let is_compressed = match chunk.chunk_type {
            b"tEXt" => false,
            b"zTXt" => {
                let _compression_method = remaining.split_off_first()?;
                true
            }
            b"iTXt" => {
                let compression_flag = remaining.split_off(..2)?[0];
                let _language = take_null_terminated(&mut remaining)?;
                let _translated_keyword = take_null_terminated(&mut remaining)?;
                compression_flag != 0
            }
            _ => return None,
        };
        Some(Self { keyword, is_compressed, text: remaining })
    }
}

pub fn has_compressed_text(data: &[u8]) -> bool {
    let text_chunks = iter_chunks(data).filter(|chunk| matches!(chunk.chunk_type, b"zTXt" | b"iTXt"));
    text_chunks.filter_map(|chunk| TextChunk::parse(&chunk)).any(|chunk| chunk.is_compressed)
}

pub fn has_location(chunk: &Chunk, scanner: &mut LocationScanner) -> bool {
    let Some(TextChunk { keyword, is_compressed, text }) = TextChunk::parse(chunk) else { return false };
    let is_raw_profile = keyword
        .strip_prefix(RAW_PROFILE_PREFIX)
        .is_some_and(|profile_type| !matches!(profile_type, b"icc" | b"icm"));
    if !is_raw_profile && keyword != XMP_KEYWORD {
        return false;
    }
    let inflated = is_compressed.then(|| inflate_text(text, scanner.remaining_budget()));
    if inflated.as_ref().is_some_and(|text| scanner.consume_budget(text.len().max(MIN_INFLATE_COST))) {
        return true;
    }
    let text = inflated.as_deref().unwrap_or(text);
    if is_raw_profile {
        scanner.contains_location(&decode_raw_profile(text))
    } else {
        scanner.contains_location(text)
    }
}

fn take_null_terminated<'a>(remaining: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = memchr::memchr(0, remaining)?;
    remaining.split_off(..=len).map(|terminated| &terminated[..len])
}

/// Inflates `stream` until it ends, is damaged, or has produced at least `max_len` bytes.
fn inflate_text(stream: &[u8], max_len: usize) -> Vec<u8> {
    let mut inflater = Inflate::new(true, 15);
    let mut text = Vec::new();
    let mut buffer = [0; 16 << 10];
    while text.len() < max_len {
        let status =
            inflater.decompress(&stream[inflater.total_in() as usize..], &mut buffer, InflateFlush::NoFlush);
        let inflated_len = inflater.total_out() as usize - text.len();
        text.extend_from_slice(&buffer[..inflated_len]);
        if inflated_len == 0 || !matches!(status, Ok(Status::Ok)) {
            break;
        }
    }
    text
}

/// A raw profile has a line with its type, a line with its length, and then lines of hexadecimal digits.
fn decode_raw_profile(text: &[u8]) -> Vec<u8> {
    let hex_lines = text.trim_ascii_start().splitn(3, |&byte| byte == b'\n').nth(2).unwrap_or_default();
    let mut digits = hex_lines.iter().filter_map(|&byte| char::from(byte).to_digit(16));
    std::iter::from_fn(|| Some((digits.next()? << 4 | digits.next()?) as u8)).collect()
}
