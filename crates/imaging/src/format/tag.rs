//! Makes files with equal pixels differ, so that their digests do.
//!
//! A tag goes where decoders skip it and stripping keeps it, because saving a stored image again must give the
//! same bytes.

use super::{MediaType, Result, bail, jpeg, png, webp};

/// The bytes that distinguish one file from another.
pub type Tag = [u8; 8];

/// The most that [`embed_tag`] adds to a file's length.
pub const MAX_ADDED_BYTES: u64 = 80;

/// Returns a copy of `file`, which this crate must have encoded, that contains `tag`.
pub fn embed_tag(file: &[u8], media_type: MediaType, tag: Tag) -> Result<Vec<u8>> {
    match media_type {
        MediaType::Png => png::embed_tag(file, tag),
        MediaType::Jpeg => jpeg::embed_tag(file, tag),
        MediaType::Webp => webp::embed_tag(file, tag),
        MediaType::Gif => bail!("a GIF cannot be tagged"),
    }
}

pub(super) fn iter_nibbles(tag: Tag) -> impl Iterator<Item = u8> {
    tag.into_iter().flat_map(|byte| [byte >> 4, byte & 15])
}
