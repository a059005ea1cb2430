//! Reassembles the metadata that continues over several application segments, to scan it for a location.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::metadata::{EXIF_SIGNATURE, ICC_SIGNATURE};
use super::segments::Segment;
use crate::format::location::LocationScanner;

const EXTENDED_XMP_SIGNATURE: &[u8] = b"http://ns.adobe.com/xmp/extension/\0";
/// A digest, the total length and the chunk's offset follow the signature.
const EXTENDED_XMP_HEADER_LEN: usize = EXTENDED_XMP_SIGNATURE.len() + 40;
/// Each signature, with the length of the header that it starts in every segment.
const KNOWN_HEADERS: [(&[u8], usize); 5] = [
    (EXIF_SIGNATURE, 6),
    (EXTENDED_XMP_SIGNATURE, EXTENDED_XMP_HEADER_LEN),
    (ICC_SIGNATURE, 14),
    (b"FLIR\0", 8),
    (b"Photoshop 3.0\0", 14),
];
/// Another vendor's segments belong together if they have this many leading bytes in common.
const MIN_SIGNATURE_LEN: usize = 3;
const MAX_SIGNATURE_LEN: usize = 64;
/// The most bytes of terminators, versions and counters after such a signature.
const MAX_COUNTER_LEN: usize = 14;

/// The payloads of a file's application segments, by marker and signature.
#[derive(Default)]
pub struct SegmentGroups<'a>(BTreeMap<(u8, &'a [u8]), Vec<&'a [u8]>>);

impl<'a> SegmentGroups<'a> {
    pub fn add_segment(&mut self, &Segment { marker, payload, .. }: &Segment<'a>) {
        let known_signature = find_known_header(payload).map(|(signature, _)| signature);
        if let Some(signature) = known_signature.or(payload.get(..MIN_SIGNATURE_LEN)) {
            self.0.entry((marker, signature)).or_default().push(payload);
        }
    }

    /// Scans each group of several segments as a whole.
    pub fn contains_location(self, scanner: &mut LocationScanner) -> bool {
        let mut groups = self.0.into_values().filter(|payloads| payloads.len() > 1);
        groups.any(|mut payloads| {
            if payloads[0].starts_with(EXTENDED_XMP_SIGNATURE) {
                payloads.sort_by_key(|payload| payload.get(..EXTENDED_XMP_HEADER_LEN));
            }
            list_header_lens(&payloads).any(|header_len| {
                let chunks: Vec<_> =
                    payloads.iter().filter_map(|payload| payload.get(header_len..)).collect();
                scanner.contains_location(&chunks.concat())
            })
        })
    }
}

fn find_known_header(payload: &[u8]) -> Option<(&'static [u8], usize)> {
    KNOWN_HEADERS.into_iter().find(|(signature, _)| payload.starts_with(signature))
}

/// Returns each length that the header of `payloads` may have. An unknown one starts with their common text.
fn list_header_lens(payloads: &[&[u8]]) -> RangeInclusive<usize> {
    if let Some((_, header_len)) = find_known_header(payloads[0]) {
        return header_len..=header_len;
    }
    let is_common_text = |&(index, byte): &(usize, &u8)| {
        matches!(byte, b' '..=b'~') && payloads.iter().all(|payload| payload.get(index) == Some(byte))
    };
    let signature_len =
        payloads[0].iter().enumerate().take(MAX_SIGNATURE_LEN).take_while(is_common_text).count();
    signature_len..=signature_len + MAX_COUNTER_LEN
}
