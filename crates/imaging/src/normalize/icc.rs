//! Parses an ICC profile in time and memory proportional to its length.
//!
//! Tags and their records are offsets, so any number of them can alias the same bytes, and moxcms
//! copies each. It is therefore given only the first instance of each tag that affects conversion.

use moxcms::ColorProfile;

const HEADER_BYTES: usize = 128;
const TAG_ENTRY_BYTES: usize = 12;
const MATRIX_AND_CURVE_TAGS: [&[u8; 4]; 10] =
    [b"rXYZ", b"gXYZ", b"bXYZ", b"rTRC", b"gTRC", b"bTRC", b"kTRC", b"wtpt", b"chad", b"cicp"];
/// The lookup table for the perceptual rendering intent, which viewers use.
const PERCEPTUAL_LUT_TAG: &[u8; 4] = b"A2B0";

/// Returns `None` if the profile is invalid.
pub fn parse_icc_profile(icc: &[u8]) -> Option<ColorProfile> {
    let tag_count = u32::from_be_bytes(*icc.get(HEADER_BYTES..)?.first_chunk()?) as usize;
    let entries = icc[HEADER_BYTES + 4..].as_chunks::<TAG_ENTRY_BYTES>().0.get(..tag_count)?;
    let find_entry = |tag: &[u8; 4]| entries.iter().find(|entry| entry.starts_with(tag));
    let lut_entry = find_entry(PERCEPTUAL_LUT_TAG);
    if lut_entry.is_some_and(|entry| !has_supported_channels(icc, entry)) {
        return None;
    }
    let used_entries: Vec<_> =
        MATRIX_AND_CURVE_TAGS.into_iter().filter_map(find_entry).chain(lut_entry).copied().collect();
    let mut filtered_icc = icc.to_vec();
    filtered_icc[HEADER_BYTES..][..4].copy_from_slice(&(used_entries.len() as u32).to_be_bytes());
    filtered_icc[HEADER_BYTES + 4..][..used_entries.len() * TAG_ENTRY_BYTES]
        .copy_from_slice(used_entries.as_flattened());
    ColorProfile::new_from_slice(&filtered_icc).ok()
}

/// Whether the lookup table has 1, 3 or 4 input channels and 3 output channels.
fn has_supported_channels(icc: &[u8], lut_entry: &[u8; TAG_ENTRY_BYTES]) -> bool {
    let offset = u32::from_be_bytes(lut_entry.as_chunks().0[1]) as usize;
    matches!(icc.get(offset..).and_then(|lut| lut.get(8..10)), Some([1 | 3 | 4, 3]))
}
