//! The media types that can be stored and sent to a model.

/// The media type of a stored image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MediaType {
    /// PNG and APNG.
    Png,
    /// Sequential and progressive JPEG.
    Jpeg,
    /// Lossy, lossless and animated WebP.
    Webp,
    /// Still and animated GIF.
    Gif,
}

impl MediaType {
    /// Every variant.
    pub const ALL: [Self; 4] = [Self::Png, Self::Jpeg, Self::Webp, Self::Gif];

    /// The MIME type, such as `image/png`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Png => "image/png",
            Self::Jpeg => "image/jpeg",
            Self::Webp => "image/webp",
            Self::Gif => "image/gif",
        }
    }

    /// Parses `mime_type`, which is case-sensitive.
    pub fn parse(mime_type: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|media_type| media_type.as_str() == mime_type)
    }
}
