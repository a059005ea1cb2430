//! Detects the format of a file or a database cell from its first bytes.

pub(super) const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
const SAMPLE_BYTES: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Utf8Text,
    /// Text in another encoding that extends ASCII, such as Windows-1252 or GBK.
    LegacyText,
    /// UTF-16 or UTF-32 with a byte order mark.
    WideText,
    Gzip,
    Zstd,
    Sqlite,
    /// The `-shm` file of an SQLite database.
    SqliteWalIndex,
    /// An image or file manager metadata: binary formats that do not contain other files.
    ImageOrMetadata,
    /// An archive or a compression format that is not decoded, by name.
    Archive(&'static str),
    /// Unrecognized, so it may be a compression format without a signature, such as Brotli.
    Binary,
}

impl Format {
    pub fn from_header(header: &[u8]) -> Self {
        let sample = &header[..header.len().min(SAMPLE_BYTES)];
        let has_signature = |offset: usize, signature: &[u8]| {
            sample.get(offset..).is_some_and(|tail| tail.starts_with(signature))
        };
        match sample {
            [0x1f, 0x8b, 8, ..] => Self::Gzip,
            // A skippable frame.
            [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            [0x28, 0xb5, ..] if sample.iter().zip(ZSTD_MAGIC).all(|(byte, magic)| byte == magic) => {
                Self::Zstd
            }
            _ if has_signature(0, b"SQLite format 3\0") => Self::Sqlite,
            _ if has_signature(0, &3_007_000_u32.to_ne_bytes()) => Self::SqliteWalIndex,
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, 0, 0xfe, 0xff, ..] => Self::WideText,
            _ if let Some(format) = detect_text_format(sample) => format,
            _ if has_signature(257, b"ustar") => Self::Archive("tar"),
            [b'P', b'K', 3, 4, ..] => Self::Archive("zip"),
            [0xfd, b'7', b'z', b'X', b'Z', ..] => Self::Archive("xz"),
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Self::Archive("bzip2"),
            [b'7', b'z', 0xbc, 0xaf, ..] => Self::Archive("7z"),
            [b'R', b'a', b'r', b'!', ..] => Self::Archive("RAR"),
            [0x04, 0x22, 0x4d, 0x18, ..] => Self::Archive("LZ4"),
            [0x89, b'P', b'N', b'G', ..] | [0xff, 0xd8, 0xff, ..] | [b'G', b'I', b'F', b'8', ..] => {
                Self::ImageOrMetadata
            }
            // WebP, HEIF and AVIF, `.DS_Store`, and the AppleDouble files that macOS writes on other file systems.
            _ if has_signature(8, b"WEBP")
                || has_signature(4, b"ftyp")
                || has_signature(0, b"\0\0\0\x01Bud1")
                || has_signature(0, b"\0\x05\x16\x07") =>
            {
                Self::ImageOrMetadata
            }
            _ => Self::Binary,
        }
    }
}

fn detect_text_format(sample: &[u8]) -> Option<Format> {
    if memchr::memchr(0, sample).is_some() {
        return None;
    }
    // `error_len` is `None` when the sample ends inside a character.
    if !str::from_utf8(sample).is_err_and(|error| error.error_len().is_some()) {
        return Some(Format::Utf8Text);
    }
    let has_control_byte = sample.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace());
    // A PDF starts with text, and compresses its content.
    (!has_control_byte && !sample.starts_with(b"%PDF")).then_some(Format::LegacyText)
}
