//! Finds references in bytes: `sha256:<digest>`, and the `<hh>/<digest>` part of a store path.
//!
//! The search is for runs of 64 hex digits, so one pass finds every form. The bytes before a run
//! decide whether it is a reference.

use std::ops::Range;

use crate::reference::Digest;

const DIGEST_LENGTH: usize = 64;
const PROBE_LENGTH: usize = 8;
/// An escape sequence such as `\u002f` or `%252F` ends in hex digits, which extend the run.
const MAX_ESCAPE_DIGITS: usize = 4;
/// Each level of JSON quoting doubles a backslash.
const MAX_SEPARATOR_COUNT: usize = 256;

/// Literal, percent-encoded, JavaScript and HTML forms. A leading backslash is matched separately.
const SEPARATORS: &[&str] = &[
    "/", "\\", "%2f", "%5c", "%252f", "%255c", "u002f", "u005c", "x2f", "x5c", "&#47;", "&#92;", "&#x2f;",
    "&#x5c;",
];
const COLONS: &[&str] = &[":", "%3a", "%253a", "u003a", "x3a", "&#58;", "&#x3a;"];

static IS_HEX_DIGIT: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < table.len() {
        table[byte] = (byte as u8).is_ascii_hexdigit();
        byte += 1;
    }
    table
};

pub(super) struct ReferenceMatch {
    /// The index of the first hex digit of the digest.
    pub index: usize,
    pub digest: Digest,
}

/// Returns the references in `text` whose digest starts in `range`.
pub(super) fn find_references(text: &[u8], range: Range<usize>) -> Vec<ReferenceMatch> {
    let is_hex_digit = |byte: &u8| IS_HEX_DIGIT[usize::from(*byte)];
    let mut matches = Vec::new();
    let mut cursor = range.start;
    while cursor < range.end && cursor + DIGEST_LENGTH <= text.len() {
        // Every digest that starts between `cursor` and `probe_start` contains the probed bytes.
        let probe_start = cursor + DIGEST_LENGTH - PROBE_LENGTH;
        let probe = &text[probe_start..probe_start + PROBE_LENGTH];
        // `&` instead of `all`: in prose a branch on each byte is unpredictable.
        if !probe.iter().fold(true, |is_hex, byte| is_hex & is_hex_digit(byte)) {
            cursor = probe_start + 1;
            continue;
        }
        let run_start = probe_start
            - text[cursor..probe_start].iter().rev().take_while(|byte| is_hex_digit(byte)).count();
        let run_end = probe_start + text[probe_start..].iter().take_while(|byte| is_hex_digit(byte)).count();
        let candidates = (run_start..=run_start + MAX_ESCAPE_DIGITS)
            .filter(|&index| index < range.end && index + DIGEST_LENGTH <= run_end);
        matches.extend(candidates.filter_map(|index| parse_reference(text, index)));
        cursor = run_end + 1;
    }
    matches
}

/// Returns the references that `text` holds as UTF-16 or UTF-32 of either byte order.
pub(super) fn find_wide_references(text: &[u8]) -> Vec<Digest> {
    const WIDE_PROBE_LENGTH: usize = 16;
    let is_wide_hex = |probe: &[u8]| {
        probe.iter().all(|&byte| byte == 0 || IS_HEX_DIGIT[usize::from(byte)])
            && matches!(probe.iter().filter(|&&byte| byte != 0).count(), 4 | 8)
    };
    // A wide digest has at least 128 bytes, so it contains one of the probes.
    if !text.windows(WIDE_PROBE_LENGTH).step_by(2 * DIGEST_LENGTH - WIDE_PROBE_LENGTH).any(is_wide_hex) {
        return Vec::new();
    }
    let narrow_text: Vec<_> = text.iter().copied().filter(|&byte| byte != 0).collect();
    find_references(&narrow_text, 0..narrow_text.len())
        .into_iter()
        .map(|reference| reference.digest)
        .collect()
}

/// Returns the file name that follows `reference` in a path. Text does not delimit a name, so it is taken to end
/// with its first word that has an extension, or else with its first word.
pub(super) fn parse_cited_name(text: &[u8], reference: &ReferenceMatch) -> Option<String> {
    const MAX_NAME_BYTES: usize = 255;
    let tail = &text[reference.index + DIGEST_LENGTH..];
    let separator_count = match tail {
        [b'/', ..] => 1,
        [b'\\', b'/', ..] => 2,
        // Only a Windows path, since after another one a backslash starts an escape sequence.
        _ if text[..reference.index].ends_with(b"\\") => {
            tail.iter().take_while(|&&byte| byte == b'\\').count()
        }
        _ => 0,
    };
    if separator_count == 0 {
        return None;
    }
    let is_name_byte = |byte: &&u8| !byte.is_ascii_control() && !br#""`/\<>|"#.contains(byte);
    let bytes: Vec<_> =
        tail[separator_count..].iter().take(MAX_NAME_BYTES).take_while(is_name_byte).copied().collect();
    let phrase = bytes.utf8_chunks().next()?.valid();
    let word_ends = phrase.match_indices(' ').map(|(index, _)| index).chain([phrase.len()]);
    let mut names =
        word_ends.map(|end| phrase[..end].trim_end_matches(['.', ',', ';', ':', '!', '?', '\'', ')', ']']));
    let name = names.clone().find(|name| name.contains('.')).or_else(|| names.next())?;
    (!name.is_empty()).then(|| name.to_owned())
}

fn parse_reference(text: &[u8], index: usize) -> Option<ReferenceMatch> {
    let prefix = &text[..index];
    let digits = &text[index..index + DIGEST_LENGTH];
    if !has_id_prefix(prefix) && !has_shard_prefix(prefix, &digits[..2]) {
        return None;
    }
    Some(ReferenceMatch { index, digest: Digest(hex::FromHex::from_hex(digits).ok()?) })
}

fn has_id_prefix(prefix: &[u8]) -> bool {
    let Some(mut remainder) = strip_any_suffix(prefix, COLONS) else { return false };
    while let Some(unescaped) = remainder.strip_suffix(b"\\") {
        remainder = unescaped;
    }
    strip_suffix_ignoring_case(remainder, b"sha256").is_some()
}

/// The directory above the shard is not checked, so that a path relative to it is a reference too.
fn has_shard_prefix(prefix: &[u8], shard: &[u8]) -> bool {
    std::iter::successors(strip_any_suffix(prefix, SEPARATORS), |remainder| {
        strip_any_suffix(remainder, SEPARATORS)
    })
    .take(MAX_SEPARATOR_COUNT)
    .any(|remainder| strip_suffix_ignoring_case(remainder, shard).is_some())
}

fn strip_any_suffix<'a>(text: &'a [u8], suffixes: &[&str]) -> Option<&'a [u8]> {
    suffixes.iter().find_map(|suffix| strip_suffix_ignoring_case(text, suffix.as_bytes()))
}

fn strip_suffix_ignoring_case<'a>(text: &'a [u8], suffix: &[u8]) -> Option<&'a [u8]> {
    let (head, tail) = text.split_at(text.len().checked_sub(suffix.len())?);
    tail.eq_ignore_ascii_case(suffix).then_some(head)
}
