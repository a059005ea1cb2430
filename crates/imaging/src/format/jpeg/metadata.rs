//! The application segments: JFIF, Adobe, EXIF, XMP and the ICC profile.

use super::segments::{APP0, APP1, APP2, APP14, SOS, Segment, Segments, read_header_segments};
use super::split_metadata::SegmentGroups;
use crate::format::Profile;
use crate::format::exif::declares_adobe_rgb;
use crate::format::location::LocationScanner;

pub const ADOBE_TRANSFORM_OFFSET: usize = 11;
pub const ICC_SIGNATURE: &[u8] = b"ICC_PROFILE\0";
pub const EXIF_SIGNATURE: &[u8] = b"Exif\0";

/// Returns the fields of a JFIF segment that precede its thumbnail.
pub fn parse_jfif_header(segment: &Segment) -> Option<[u8; 12]> {
    parse_application_header(segment, APP0, b"JFIF\0")
}

pub fn parse_adobe_header(segment: &Segment) -> Option<[u8; 12]> {
    parse_application_header(segment, APP14, b"Adobe")
}

fn parse_application_header(segment: &Segment, marker: u8, signature: &[u8]) -> Option<[u8; 12]> {
    segment
        .payload
        .first_chunk()
        .copied()
        .filter(|header| segment.marker == marker && header.starts_with(signature))
}

/// Returns the TIFF structure of the first EXIF segment.
pub fn find_exif(data: &[u8]) -> Option<&[u8]> {
    let is_exif = |segment: &Segment| segment.marker == APP1 && segment.payload.starts_with(EXIF_SIGNATURE);
    read_header_segments(data).find(is_exif)?.payload.get(6..)
}

pub fn read_profile(data: &[u8]) -> Option<Profile> {
    let mut chunks_by_sequence_number = [None; 256];
    for segment in read_header_segments(data).filter(|segment| segment.marker == APP2) {
        if let Some([sequence_number, _, chunk @ ..]) = segment.payload.strip_prefix(ICC_SIGNATURE) {
            chunks_by_sequence_number[usize::from(*sequence_number)].get_or_insert(chunk);
        }
    }
    let chunks: Vec<_> = chunks_by_sequence_number.into_iter().flatten().collect();
    Profile::from_icc_parts(&chunks)
        .or_else(|| find_exif(data).is_some_and(declares_adobe_rgb).then_some(Profile::AdobeRgb))
}

/// Searches every segment and the trailer, which may hold a gain map, other images or a video.
pub fn has_location(data: &[u8]) -> bool {
    let mut search = LocationScanner::new();
    let mut segments = Segments::new(data);
    let mut groups = SegmentGroups::default();
    let mut last_scan_offset = 0;
    let trailer = loop {
        let segment = match segments.next() {
            Some(Ok(segment)) => segment,
            // Without EOI, only decoding would find the end of the image.
            Some(Err(_)) => break &data[last_scan_offset..],
            None => break segments.remaining_bytes(),
        };
        match segment.marker {
            SOS => last_scan_offset = segment.entropy_range.start,
            APP0.. if search.contains_location(segment.payload) => return true,
            APP0.. => groups.add_segment(&segment),
            _ => {}
        }
    };
    groups.contains_location(&mut search) || search.contains_location(trailer)
}
