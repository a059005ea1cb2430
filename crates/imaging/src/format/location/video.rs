//! Detects coordinates in the MP4 atoms of a motion photo's video.

use super::find_suffixes;

/// A `data` atom that holds UTF-8 text. A locale follows.
const TEXT_ATOM_PREFIX: &[u8] = b"data\0\0\0\x01";

/// A device without a fix writes zeros. An atom whose coordinates cannot be read counts as a location.
pub fn has_video_location(metadata: &[u8]) -> bool {
    let mut android_values = find_suffixes(metadata, b"\xa9xyz").filter_map(|atom| match atom {
        // The length of the text, and its language.
        [0, _, _, _, text @ ..] => parse_iso_6709(text),
        _ => None,
    });
    android_values.any(|is_nonzero| is_nonzero)
        || find_suffixes(metadata, b"loci\0\0\0\0").any(|atom| !has_zero_3gpp_coordinates(atom))
        || has_item_list_location(metadata)
}

/// Apple's key is in one atom, and its value in another.
fn has_item_list_location(metadata: &[u8]) -> bool {
    let has_key = |key| find_suffixes(metadata, key).next().is_some();
    let has_apple_key = has_key(b"location.ISO6709");
    if !has_apple_key && !has_key(b"ilst") {
        return false;
    }
    let values = find_suffixes(metadata, TEXT_ATOM_PREFIX).filter_map(|atom| parse_iso_6709(atom.get(4..)?));
    values.max().unwrap_or(has_apple_key)
}

/// Returns whether `text`, which starts like `+51.5007-000.1246`, has a nonzero latitude or longitude.
fn parse_iso_6709(mut text: &[u8]) -> Option<bool> {
    const MAX_COORDINATE_LEN: usize = 32;
    let mut read_coordinate = || {
        let [b'+' | b'-', digits @ ..] = text else { return None };
        let len = digits
            .iter()
            .take(MAX_COORDINATE_LEN)
            .take_while(|byte| matches!(byte, b'0'..=b'9' | b'.'))
            .count();
        text = &digits[len..];
        (len > 0).then(|| digits[..len].iter().any(|digit| matches!(digit, b'1'..=b'9')))
    };
    Some(read_coordinate()? | read_coordinate()?)
}

/// `atom` has a language, a null-terminated name in UTF-8 or UTF-16, a role, the longitude and the latitude.
fn has_zero_3gpp_coordinates(atom: &[u8]) -> bool {
    const LANGUAGE_LEN: usize = 2;
    const MAX_NAME_UNITS: usize = 256;
    let fields = atom.get(LANGUAGE_LEN..).unwrap_or_default();
    let terminator: &[u8] =
        if matches!(fields, [0xfe, 0xff, ..] | [0xff, 0xfe, ..]) { &[0, 0] } else { &[0] };
    let name_units = fields.chunks(terminator.len()).take(MAX_NAME_UNITS).position(|unit| unit == terminator);
    let after_name = name_units.and_then(|unit_count| fields.get((unit_count + 1) * terminator.len()..));
    matches!(after_name, Some([_role, coordinates @ ..]) if coordinates.starts_with(&[0; 8]))
}
