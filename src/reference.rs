//! Digests, and the references that identify stored images and files.

use std::fmt;
use std::ops::RangeInclusive;

use sha2::{Digest as _, Sha256};

use crate::names::sanitize_file_name;
use imaging::format::{Header, MediaType, Size};

/// The malformed field of a reference.
#[derive(Clone, Copy, Debug)]
pub enum InvalidReference {
    /// `attachmentId` is not `sha256:` and 64 lowercase hex digits.
    Id,
    /// `name` is not a sanitized file name.
    FileName,
}

/// Describes how an object's header differs from its reference.
#[derive(Clone, Debug)]
pub struct HeaderMismatch(pub String);

/// The SHA-256 of an object's bytes. It displays as an id: `sha256:` and 64 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    /// Hashes `data`.
    pub fn of(data: &[u8]) -> Self {
        Sha256::new_with_prefix(data).into()
    }

    /// Parses an attachment id. No other caller input becomes part of an object's path.
    pub fn parse(id: &str) -> Result<Self, InvalidReference> {
        id.strip_prefix("sha256:").and_then(Self::from_hex).ok_or(InvalidReference::Id)
    }

    pub(crate) fn from_hex(text: &str) -> Option<Self> {
        let digest = Self(hex::FromHex::from_hex(text).ok()?);
        (!text.bytes().any(|byte| byte.is_ascii_uppercase())).then_some(digest)
    }

    pub(crate) fn to_hex(self) -> String {
        hex::encode(self.0)
    }
}

impl From<Sha256> for Digest {
    fn from(hasher: Sha256) -> Self {
        Self(hasher.finalize().into())
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "sha256:{}", self.to_hex())
    }
}

/// A reference to a stored image.
pub struct ImageRef {
    /// The digest of the stored bytes, which normalization makes different from the input.
    pub digest: Digest,
    /// The media type of the stored bytes.
    pub media_type: MediaType,
    /// The stored raster's size, before any EXIF orientation.
    pub size: Size,
    /// The stored length in bytes.
    pub bytes: u64,
    /// For display only.
    pub name: Option<String>,
    /// The upright source's size, if normalization downscaled it.
    pub original_size: Option<Size>,
}

/// An image reference as a caller passes it. A field is `None` if its value is not a non-negative
/// integer, and then matches no object.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct UnverifiedImageRef {
    /// Parsed from `attachmentId`.
    pub digest: Digest,
    /// The expected MIME type.
    pub media_type: String,
    /// The expected length in bytes.
    pub bytes: Option<u64>,
    /// The expected width in pixels.
    pub width: Option<u64>,
    /// The expected height in pixels.
    pub height: Option<u64>,
}

impl UnverifiedImageRef {
    /// The accepted object lengths: exactly `bytes`, or none.
    pub fn length_range(&self) -> RangeInclusive<u64> {
        to_exact_range(self.bytes)
    }

    /// A digest of every field. It names the reference's marker on disk, so its input must not change.
    pub fn fingerprint(&self) -> Digest {
        let fields =
            serde_json::json!([self.digest.to_hex(), self.media_type, self.bytes, self.width, self.height]);
        Digest::of(fields.to_string().as_bytes())
    }

    /// `width` and `height`, with 0 for an invalid value.
    pub fn size(&self) -> Size {
        let [width, height] = [self.width, self.height].map(|side| side.unwrap_or(0) as u32);
        Size::new(width, height)
    }

    /// Compares `media_type`, `width` and `height` with the header of `data`.
    pub fn verify_header(&self, data: &[u8]) -> Result<(), HeaderMismatch> {
        let header =
            Header::probe(data).map_err(|_| HeaderMismatch("it has no valid image header".to_owned()))?;
        let media_type = header.format.media_type().map_or(header.format.name(), MediaType::as_str);
        if media_type != self.media_type {
            return Err(HeaderMismatch(format!(
                "its type is {media_type}, which differs from ref.mediaType"
            )));
        }
        if self.has_size(header.size) || self.has_size(header.read_libvips_size(data)) {
            return Ok(());
        }
        Err(HeaderMismatch(format!("its size is {}, but the reference has {}", header.size, self.size())))
    }

    fn has_size(&self, size: Size) -> bool {
        self.width == Some(size.width.into()) && self.height == Some(size.height.into())
    }
}

/// The range is empty for `None`.
fn to_exact_range(bytes: Option<u64>) -> RangeInclusive<u64> {
    bytes.unwrap_or(1)..=bytes.unwrap_or(0)
}

/// A reference to a stored file.
#[derive(Clone)]
pub struct FileRef {
    /// The digest of the file's content.
    pub digest: Digest,
    /// The length in bytes; `None` as in [`UnverifiedImageRef`].
    pub bytes: Option<u64>,
    name: String,
}

impl FileRef {
    /// Creates the reference of a new file, sanitizing `name`.
    pub fn new(digest: Digest, bytes: u64, name: Option<&str>) -> Self {
        Self { digest, bytes: Some(bytes), name: sanitize_file_name(name.unwrap_or_default()) }
    }

    /// Converts a caller's reference, whose `name` must already be sanitized.
    pub fn from_reference(
        digest: Digest,
        bytes: Option<u64>,
        name: String,
    ) -> Result<Self, InvalidReference> {
        if sanitize_file_name(&name) != name {
            return Err(InvalidReference::FileName);
        }
        Ok(Self { digest, bytes, name })
    }

    /// The accepted object lengths: exactly `bytes`, or none.
    pub fn length_range(&self) -> RangeInclusive<u64> {
        to_exact_range(self.bytes)
    }

    /// The sanitized name, which is safe as a path component.
    pub fn name(&self) -> &str {
        &self.name
    }
}
