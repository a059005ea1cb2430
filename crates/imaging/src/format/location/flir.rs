//! Detects the GPS record of FLIR's FFF container, which thermal cameras embed in a JPEG.

use super::{LocationScanner, find_suffixes};
use crate::format::bytes::decode_big_endian;
use crate::format::get_array;

const SIGNATURE: &[u8] = b"FFF\0";
const GPS_RECORD_TYPE: u64 = 0x2b;
const DIRECTORY_ENTRY_LEN: usize = 32;

pub fn has_flir_location(metadata: &[u8], scanner: &mut LocationScanner) -> bool {
    find_suffixes(metadata, SIGNATURE).any(|suffix| {
        let container = &metadata[metadata.len() - suffix.len() - SIGNATURE.len()..];
        has_gps_record(container, scanner).unwrap_or(false)
    })
}

/// Returns `None` if the header is invalid.
fn has_gps_record(container: &[u8], scanner: &mut LocationScanner) -> Option<bool> {
    // The version is from 100 to 199, which shows the byte order.
    let is_big_endian = match get_array(container, 0x14)? {
        [0, 0, 0, 100..200] => true,
        [100..200, 0, 0, 0] => false,
        _ => return None,
    };
    let decode_integer = |bytes: &[u8]| {
        if is_big_endian { decode_big_endian(bytes) } else { decode_big_endian(bytes.iter().rev()) }
    };
    let directory = container.get(decode_integer(container.get(0x18..0x1c)?) as usize..)?;
    let entry_count = decode_integer(container.get(0x1c..0x20)?) as usize;
    let mut entries = directory.as_chunks::<DIRECTORY_ENTRY_LEN>().0.iter().take(entry_count);
    let has_location = |entry: &[u8; DIRECTORY_ENTRY_LEN]| {
        decode_integer(&entry[..2]) == GPS_RECORD_TYPE
            && container.get(decode_integer(&entry[12..16]) as usize..).is_some_and(has_coordinates)
    };
    Some(scanner.consume_budget(entries.len()) || entries.any(has_location))
}

/// A record has a flag for a valid fix, and the latitude and the longitude as doubles.
fn has_coordinates(record: &[u8]) -> bool {
    // Only the sign bit of a zero can be set, and the record's byte order need not be the directory's.
    let is_nonzero = |bytes: [u8; 8]| !matches!(bytes, [0 | 0x80, 0, 0, 0, 0, 0, 0, 0 | 0x80]);
    get_array(record, 0).is_some_and(|flag| flag != [0; 4])
        && [0x10, 0x18].into_iter().filter_map(|offset| get_array(record, offset)).any(is_nonzero)
}
