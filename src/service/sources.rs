//! Normalizes an input and extracts its source, if that drops pixels or frames.
//!
//! A reference cannot name its source: the harness drops or rejects unknown fields, and its tools pass an id
//! alone. So the stored file is tagged with the source's checksum, and its id then identifies the source too.
//! The tag does not depend on `keepSources`, so neither does the id.

use crate::store::SourceEntry;
use imaging::format::tag::{MAX_ADDED_BYTES, embed_tag};
use imaging::format::{Header, Strictness};
use imaging::normalize::{CancellationCheck, Error, NormalizedImage, Target, normalize_image};
use imaging::view::Source;

/// The result of [`normalize_input`].
pub struct NormalizedInput {
    pub image: NormalizedImage,
    /// `None` if `image` has every pixel and frame, or no source could be made.
    pub source: Option<SourceEntry>,
}

/// Validates `data`, which has `header`, and converts it to meet `target`.
pub fn normalize_input(
    data: &[u8],
    header: Header,
    target: &Target,
    check_cancellation: CancellationCheck,
) -> Result<NormalizedInput, Error> {
    let normalize = |target| normalize_image(data, header, Strictness::Strict, target, check_cancellation);
    let mut image = normalize(target)?;
    let is_reduced = image.original_size.is_some()
        || Source::from_file(data, Strictness::Strict).is_ok_and(|source| source.describe().frame_count > 1);
    // Copied last, so that it does not add to the decoder's peak memory.
    let Some(source) = is_reduced.then(|| Source::encode(data).ok()).flatten().map(SourceEntry::new) else {
        return Ok(NormalizedInput { image, source: None });
    };

    let max_bytes = target.hard_max_bytes.saturating_sub(MAX_ADDED_BYTES);
    let reduced_target = Target { soft_max_bytes: max_bytes, hard_max_bytes: max_bytes, ..*target };
    if image.data.len() as u64 > max_bytes {
        match normalize(&reduced_target) {
            Err(Error::TooLarge(_)) => return Ok(NormalizedInput { image, source: None }),
            result => image = result?,
        }
    }
    let Ok(data) = embed_tag(&image.data, image.media_type, source.checksum_prefix()) else {
        return Ok(NormalizedInput { image, source: None });
    };
    Ok(NormalizedInput { image: NormalizedImage { data, ..image }, source: Some(source) })
}
