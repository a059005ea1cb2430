//! Copies a WebP as a source, and tags a stored one.

use super::container::{Container, find_metadata, iter_chunks};
use crate::format::Result;
use crate::format::tag::Tag;
use crate::memory;

const EXIF_AND_XMP_FLAGS: u8 = 0x0c;
const TAG_FOURCC: &[u8; 4] = b"dshT";

pub fn copy_image_data(data: &[u8]) -> Result<Vec<u8>> {
    let Container { is_animated, frames, .. } = Container::parse(data)?;
    let mut output = memory::try_with_capacity(data.len())?;
    output.extend(b"RIFF\0\0\0\0WEBP");
    if let Some([flags, fields @ ..]) =
        iter_chunks(data).next().filter(|chunk| chunk.fourcc == b"VP8X").map(|chunk| chunk.body)
    {
        write_chunk(&mut output, b"VP8X", &[&[flags & !EXIF_AND_XMP_FLAGS], fields]);
    }
    if let Some(profile) = find_metadata(data, b"ICCP") {
        write_chunk(&mut output, b"ICCP", &[profile]);
    }
    if is_animated {
        write_chunk(&mut output, b"ANIM", &[&[0; 6]]);
        let headers = iter_chunks(data).filter(|chunk| chunk.fourcc == b"ANMF");
        for (header, frame) in headers.zip(&frames) {
            write_chunk(&mut output, b"ANMF", &[header.body, frame.chunks]);
        }
    } else {
        output.extend_from_slice(frames[0].chunks);
    }
    update_riff_len(&mut output);
    Ok(output)
}

/// Appends a private chunk, which decoders skip.
pub fn embed_tag(file: &[u8], tag: Tag) -> Result<Vec<u8>> {
    let mut chunk = Vec::new();
    write_chunk(&mut chunk, TAG_FOURCC, &[&tag]);
    let mut output = memory::try_concat(&[file, &chunk])?;
    update_riff_len(&mut output);
    Ok(output)
}

/// Returns the tag that [`embed_tag`] added to `file`.
pub fn find_tag(file: &[u8]) -> Option<Tag> {
    iter_chunks(file).find(|chunk| chunk.fourcc == TAG_FOURCC)?.body.try_into().ok()
}

/// The body is the concatenation of `parts`.
fn write_chunk(output: &mut Vec<u8>, fourcc: &[u8; 4], parts: &[&[u8]]) {
    let len: usize = parts.iter().map(|part| part.len()).sum();
    output.extend(fourcc);
    output.extend((len as u32).to_le_bytes());
    parts.iter().for_each(|part| output.extend_from_slice(part));
    output.resize(output.len() + len % 2, 0);
}

fn update_riff_len(file: &mut [u8]) {
    let (header, body) = file.split_at_mut(8);
    header[4..].copy_from_slice(&(body.len() as u32).to_le_bytes());
}
