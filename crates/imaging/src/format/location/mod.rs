//! Detects GPS coordinates in metadata.
//!
//! Metadata can be nested: a thumbnail in EXIF, EXIF in a Photoshop resource, a video after a photo.
//! Each format therefore passes in everything but its pixel data, which is scanned for signatures.

mod flir;
mod video;

use memchr::memmem;

use super::exif;
use super::ifd::Ifd;

/// The limit, for one file, on decompressed bytes plus directory entries.
const WORK_BUDGET: usize = 8 << 20;
/// No encoding of a coordinate is shorter.
const MIN_METADATA_LEN: usize = 12;

/// Scans the metadata of one file. A file that exhausts the budget is reported as having a location.
pub struct LocationScanner {
    remaining_budget: usize,
}

impl LocationScanner {
    pub fn new() -> Self {
        Self { remaining_budget: WORK_BUDGET }
    }

    pub fn contains_location(&mut self, metadata: &[u8]) -> bool {
        metadata.len() >= MIN_METADATA_LEN
            && (self.has_exif_location(metadata)
                || has_xmp_location(metadata)
                || video::has_video_location(metadata)
                || flir::has_flir_location(metadata, self))
    }

    /// The number of bytes that may still be decompressed.
    pub fn remaining_budget(&self) -> usize {
        self.remaining_budget
    }

    /// Subtracts `cost` from the budget. Returns true if the budget is exhausted.
    pub fn consume_budget(&mut self, cost: usize) -> bool {
        self.remaining_budget = self.remaining_budget.saturating_sub(cost);
        self.remaining_budget == 0
    }

    /// Whether `parent` points to a GPS IFD that has coordinates.
    pub fn has_gps_location(&mut self, parent: Ifd) -> bool {
        exif::read_sub_ifd(parent, exif::GPS_IFD).is_some_and(|gps_ifd| {
            self.consume_budget(gps_ifd.entry_count()) || exif::has_coordinates(gps_ifd)
        })
    }

    fn has_exif_location(&mut self, metadata: &[u8]) -> bool {
        let offsets =
            exif::SIGNATURES.into_iter().flat_map(|signature| memmem::find_iter(metadata, signature));
        offsets
            .flat_map(|offset| exif::list_gps_parents(&metadata[offset..]))
            .any(|parent| self.consume_budget(parent.entry_count()) || self.has_gps_location(parent))
    }
}

/// Returns the suffix of `haystack` after each occurrence of `needle`.
fn find_suffixes<'a>(haystack: &'a [u8], needle: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    memmem::find_iter(haystack, needle).map(|offset| &haystack[offset + needle.len()..])
}

/// Detects a property such as `exif:GPSLatitude` or `drone-dji:GpsLongitude` with a nonzero value.
fn has_xmp_location(metadata: &[u8]) -> bool {
    const MAX_PROPERTY_BYTES: usize = 128;
    let suffixes = find_suffixes(metadata, b"atitude").chain(find_suffixes(metadata, b"ongitude"));
    let mut values =
        suffixes.filter_map(|suffix| find_property_value(&suffix[..suffix.len().min(MAX_PROPERTY_BYTES)]));
    values.any(|value| {
        let text = value.iter().take_while(|byte| !b"\"'<".contains(byte));
        text.take_while(|byte| !byte.is_ascii_alphabetic()).any(|byte| (b'1'..=b'9').contains(byte))
    })
}

/// Skips to the value in `suffix`, the text after an attribute name, element name or PNG keyword.
fn find_property_value(suffix: &[u8]) -> Option<&[u8]> {
    match suffix.trim_ascii_start() {
        [b'=', quoted @ ..] => quoted.trim_ascii_start().get(1..),
        [b'>' | 0, value @ ..] => Some(value),
        attributes if attributes.starts_with(b"rdf:") || attributes.starts_with(b"xml") => {
            attributes.splitn(2, |&byte| byte == b'>').nth(1)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn detects_xmp_coordinates_in_attributes_and_elements() {
        for xmp in [
            r#"<x exif:GPSLatitude="51,30.04N"/>"#,
            r"<x drone-dji:GpsLongitude = '-0.1246'/>",
            "<exif:GPSLatitude>\n  0,30.04N</exif:GPSLatitude>",
            r#"<exif:GPSLongitude rdf:datatype="text">7,1W</exif:GPSLongitude>"#,
        ] {
            assert!(LocationScanner::new().contains_location(xmp.as_bytes()), "{xmp}");
        }
    }

    #[test]
    fn ignores_xmp_property_without_value() {
        for xmp in [
            r#"<x exif:GPSLatitude="" exif:GPSVersionID="2.2"/>"#,
            r#"<x exif:GPSLatitudeRef="N" exif:GPSLongitude="0,0.0E"/>"#,
            "<exif:GPSLatitude></exif:GPSLatitude><a>1</a>",
            "Dell Latitude 5420",
        ] {
            assert!(!LocationScanner::new().contains_location(xmp.as_bytes()), "{xmp}");
        }
    }

    #[test]
    fn reports_location_when_budget_is_exhausted() {
        let overlapping_ifds = b"MM\0*\0\0\0\x08\xff\xff".repeat(100_000);
        assert!(LocationScanner::new().contains_location(&overlapping_ifds));
        assert!(!LocationScanner::new().contains_location(&overlapping_ifds[..1000]));
    }
}
