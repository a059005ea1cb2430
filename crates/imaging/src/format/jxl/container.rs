//! The boxes around a codestream.

use std::borrow::Cow;

use crate::format::boxes::iter_boxes;
use crate::format::{Result, ensure};
use crate::memory;

pub const CONTAINER_SIGNATURE: &[u8] = b"\0\0\0\x0cJXL \r\n\x87\n";
/// Set in the index of the last `jxlp` box.
const LAST_PART_FLAG: u32 = 1 << 31;

/// Returns the boxes after the signature, or an empty slice for a bare codestream.
pub fn get_container(data: &[u8]) -> &[u8] {
    data.strip_prefix(CONTAINER_SIGNATURE).unwrap_or_default()
}

/// Returns the codestream of the file `data`, or a prefix of at least `min_len` bytes.
pub fn read_codestream(data: &[u8], min_len: usize) -> Result<Cow<'_, [u8]>> {
    if !data.starts_with(CONTAINER_SIGNATURE) {
        return Ok(data.into());
    }
    let mut indexed_parts = Vec::new();
    for iso_box in iter_boxes(get_container(data)) {
        match (iso_box.box_type, iso_box.body.split_first_chunk()) {
            (b"jxlc", _) if indexed_parts.is_empty() => return Ok(iso_box.body.into()),
            (b"jxlp", Some((index, part))) => {
                indexed_parts.push((u32::from_be_bytes(*index) & !LAST_PART_FLAG, part));
            }
            _ => {}
        }
    }
    indexed_parts.sort_by_key(|&(index, _)| index);
    let mut parts = Vec::new();
    let mut len = 0;
    for (expected_index, (index, part)) in (0..).zip(indexed_parts) {
        if len >= min_len {
            break;
        }
        ensure!(index == expected_index, "jxlp box: index is {index}, expected {expected_index}");
        let part = &part[..part.len().min(min_len - len)];
        len += part.len();
        parts.push(part);
    }
    Ok(memory::try_concat(&parts)?.into())
}
