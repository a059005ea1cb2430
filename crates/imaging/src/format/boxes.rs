//! Boxes of the ISO base media file format, the container of HEIF and JPEG XL.

use super::bytes::decode_big_endian;
use super::{Result, ensure};

#[derive(Clone, Copy)]
pub struct IsoBox<'a> {
    pub box_type: &'a [u8; 4],
    /// The length and type fields.
    pub header: &'a [u8],
    /// Shorter than declared if the file is truncated.
    pub body: &'a [u8],
    declared_body_len: u64,
}

impl IsoBox<'_> {
    pub fn ensure_complete(&self) -> Result<()> {
        ensure!(
            self.body.len() as u64 == self.declared_body_len,
            "{} box is truncated: length is {}, expected {}",
            self.box_type.escape_ascii(),
            self.body.len(),
            self.declared_body_len
        );
        Ok(())
    }
}

/// Iterates over the boxes in `remaining`, stopping at an incomplete or invalid box header.
pub fn iter_boxes(mut remaining: &[u8]) -> impl Iterator<Item = IsoBox<'_>> {
    std::iter::from_fn(move || {
        let box_type = remaining.get(4..)?.first_chunk()?;
        let (header_len, box_len) = match decode_big_endian(&remaining[..4]) {
            0 => (8, remaining.len() as u64),
            1 => (16, decode_big_endian(remaining.get(8..16)?)),
            len => (8, len),
        };
        let end = box_len.min(remaining.len() as u64) as usize;
        let body = remaining.get(header_len..end)?;
        let header = &remaining[..header_len];
        remaining = &remaining[end..];
        Some(IsoBox { box_type, header, body, declared_body_len: box_len - header_len as u64 })
    })
}

/// Returns the first box of `box_type` in `data`.
pub fn find_box<'a>(data: &'a [u8], box_type: &[u8; 4]) -> Option<IsoBox<'a>> {
    iter_boxes(data).find(|iso_box| iso_box.box_type == box_type)
}
