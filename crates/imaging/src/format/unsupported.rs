//! Identifies common unsupported file types, so that the error message can name them.

use memchr::memmem;

use super::{Error, FORMATS, format_err};

/// The number of leading bytes that identify a file.
const MAX_SNIFFED_BYTES: usize = 1024;

/// Creates the error for `data`, which has no supported signature.
pub fn create_error(data: &[u8]) -> Error {
    let mut names: Vec<_> = FORMATS.iter().map(|format| format.display_name).collect();
    let last_name = names.pop().unwrap_or_default();
    let supported = format!("only {} and {last_name} are supported", names.join(", "));
    match sniff_file_type(&data[..data.len().min(MAX_SNIFFED_BYTES)]) {
        _ if data.is_empty() => format_err!("the file is empty"),
        Some(file_type) => format_err!("the file is {file_type}, and {supported}"),
        None => format_err!("the file has no known signature, and {supported}"),
    }
}

/// Identifies an ISO base media file from the brands in its `ftyp` box.
pub(super) fn identify_by_brand(data: &[u8]) -> Option<&'static str> {
    let box_len = u32::from_be_bytes(*data.first_chunk()?) as usize;
    let ftyp_box = &data[..box_len.min(data.len()).min(MAX_SNIFFED_BYTES)];
    let brands = ftyp_box.get(4..)?.strip_prefix(b"ftyp")?.as_chunks::<4>().0;
    let has_any_brand = |expected: &[&[u8; 4]]| brands.iter().any(|brand| expected.contains(&brand));
    Some(if has_any_brand(&[b"avif", b"avis", b"avio"]) {
        "AVIF"
    } else if has_any_brand(&[b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"hevm", b"hevs"])
        || has_any_brand(&[b"mif1", b"mif2", b"mif3", b"msf1"])
    {
        "HEIC"
    } else if has_any_brand(&[b"crx "]) {
        "camera raw (Canon CR3)"
    } else {
        "a video"
    })
}

/// Identifies the camera raw containers that are neither TIFF nor ISO base media files.
fn identify_camera_raw(prefix: &[u8]) -> Option<&'static str> {
    const SIGNATURES: [(&[u8], &str); 8] = [
        (b"FUJIFILMCCD-RAW", "camera raw (Fujifilm RAF)"),
        (b"IIRO", "camera raw (Olympus ORF)"),
        (b"IIRS", "camera raw (Olympus ORF)"),
        (b"MMOR", "camera raw (Olympus ORF)"),
        (b"IIU\0", "camera raw (Panasonic RW2)"),
        (b"II\x1a\0\0\0HEAPCCDR", "camera raw (Canon CRW)"),
        (b"FOVb", "camera raw (Sigma X3F)"),
        (b"\0MRM", "camera raw (Minolta MRW)"),
    ];
    SIGNATURES.iter().find(|(signature, _)| prefix.starts_with(signature)).map(|&(_, name)| name)
}

/// Also identifies the optional formats, for builds that disable their Cargo features.
fn sniff_file_type(prefix: &[u8]) -> Option<&'static str> {
    let lowercase = prefix.to_ascii_lowercase();
    let contains = |needle: &str| memmem::find(&lowercase, needle.as_bytes()).is_some();
    identify_by_brand(prefix).or_else(|| identify_camera_raw(prefix)).or_else(|| match prefix {
        [b'B', b'M', ..] => Some("BMP"),
        [b'I', b'I', b'*' | b'+', 0, ..] | [b'M', b'M', 0, b'*' | b'+', ..] => Some("TIFF"),
        [0, 0, 1, 0, ..] => Some("ICO"),
        [0xff, 0x0a, ..] | [_, _, _, _, b'J', b'X', b'L', b' ', ..] => Some("JPEG XL"),
        _ if contains("%pdf-") => Some("PDF"),
        _ if contains("<!doctype html") || contains("<html") => Some("HTML"),
        _ if contains("<svg") || contains("<!doctype svg") => Some("SVG"),
        _ => None,
    })
}
