//! The crate's error type. Messages never contain a path or image bytes.

use std::any::Any;
use std::{fmt, io, sync::Arc};

use crate::reference::{Digest, HeaderMismatch, InvalidReference};
use imaging::format;

/// The harness's closed set of error codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    /// A batch exceeds `maxImagesPerMessage`.
    TooManyImages,
    /// A batch exceeds `maxMessageImageBytes`.
    ImagesTooLarge,
    /// The declared media type is not supported.
    UnsupportedImageType,
    /// An image exceeds `maxImageBytes`, or cannot be encoded within a hard byte limit.
    ImageTooLarge,
    /// The data is truncated, malformed or in an unsupported format.
    InvalidImage,
    /// An image exceeds `maxImagePixels`.
    ImageTooManyPixels,
    /// An image exceeds `maxImageDimension`.
    ImageDimensionTooLarge,
    /// The declared media type differs from the detected one.
    ImageTypeMismatch,
    /// No request image fits the target's `maxImageBytes`.
    ImageRequestTooLarge,
    /// A reference or request target is malformed.
    InvalidRef,
    /// Converting or storing failed.
    WriteFailed,
    /// The object does not exist.
    NotFound,
    /// The user erased the object. JavaScript sees `ATTACHMENT_NOT_FOUND`.
    Erased,
    /// An I/O or network error prevented the read.
    ReadFailed,
    /// The object does not match its digest or its reference.
    Corrupt,
}

impl Code {
    /// The harness's name for this code.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::TooManyImages => "TOO_MANY_IMAGES",
            Self::ImagesTooLarge => "IMAGES_TOO_LARGE",
            Self::UnsupportedImageType => "UNSUPPORTED_IMAGE_TYPE",
            Self::ImageTooLarge => "IMAGE_TOO_LARGE",
            Self::InvalidImage => "INVALID_IMAGE",
            Self::ImageTooManyPixels => "IMAGE_TOO_MANY_PIXELS",
            Self::ImageDimensionTooLarge => "IMAGE_DIMENSION_TOO_LARGE",
            Self::ImageTypeMismatch => "IMAGE_TYPE_MISMATCH",
            Self::ImageRequestTooLarge => "IMAGE_REQUEST_TOO_LARGE",
            Self::InvalidRef => "INVALID_ATTACHMENT_REF",
            Self::WriteFailed => "ATTACHMENT_WRITE_FAILED",
            Self::NotFound | Self::Erased => "ATTACHMENT_NOT_FOUND",
            Self::ReadFailed => "ATTACHMENT_READ_FAILED",
            Self::Corrupt => "ATTACHMENT_CORRUPT",
        }
    }
}

/// A failure that reaches the caller as an `AttachmentError`.
#[derive(Clone, Debug)]
pub struct Error {
    /// Becomes `AttachmentError.code`.
    pub code: Code,
    /// One or more complete sentences.
    pub message: String,
    /// The underlying error. It is reference-counted because one job can fail several waiters.
    pub cause: Option<Arc<io::Error>>,
    /// The stored object that the call failed on.
    pub digest: Option<Digest>,
    /// The zero-based index of the batch member that failed.
    pub index: Option<usize>,
}

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// Consumes all of `results`, unlike `collect`, and returns the first error.
pub(crate) fn collect_first_error<E>(
    results: impl IntoIterator<Item = std::result::Result<(), E>>,
) -> std::result::Result<(), E> {
    results.into_iter().filter_map(std::result::Result::err).reduce(|first, _| first).map_or(Ok(()), Err)
}

impl Error {
    pub(crate) fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), cause: None, digest: None, index: None }
    }

    pub(crate) fn with_cause(code: Code, summary: &str, cause: io::Error) -> Self {
        let message = format!("{summary}: {cause}.");
        Self { cause: Some(Arc::new(cause)), ..Self::new(code, message) }
    }

    pub(crate) fn write_failed(cause: io::Error) -> Self {
        Self::with_cause(Code::WriteFailed, "The attachment could not be stored", cause)
    }

    pub(crate) fn read_failed(cause: io::Error) -> Self {
        Self::with_cause(Code::ReadFailed, "The attachment could not be read", cause)
    }

    pub(crate) fn not_found() -> Self {
        Self::new(Code::NotFound, "The attachment is not in the store.")
    }

    pub(crate) fn erased() -> Self {
        Self::new(Code::Erased, "The attachment has been erased.")
    }

    pub(crate) fn corrupt(reason: impl fmt::Display) -> Self {
        Self::new(Code::Corrupt, format!("The stored attachment failed verification: {reason}."))
    }

    pub(crate) fn invalid_target(reason: impl fmt::Display) -> Self {
        Self::new(Code::InvalidRef, format!("The request target is invalid: {reason}."))
    }

    /// JavaScript replaces this error with the abort signal's reason.
    pub(crate) fn cancelled() -> Self {
        Self::new(Code::ReadFailed, "The call was cancelled.")
    }

    pub(crate) fn from_panic(code: Code, payload: &(dyn Any + Send)) -> Self {
        let message = format::get_panic_message(payload);
        Self::with_cause(code, "A bug in dsh-attachment-native stopped the call", io::Error::other(message))
    }

    pub(crate) fn thread_spawn_failed(code: Code, cause: io::Error) -> Self {
        Self::with_cause(code, "No thread could be started; the process may be at its thread limit", cause)
    }

    /// Maps `WriteFailed` to `ReadFailed`, for a write that is part of a read.
    pub(crate) fn into_read_error(self) -> Self {
        if self.code == Code::WriteFailed { Self { code: Code::ReadFailed, ..self } } else { self }
    }

    /// Whether another process has the file open, which on Windows prevents a rename or a deletion.
    pub(crate) fn is_in_use(&self) -> bool {
        self.cause.as_ref().is_some_and(|cause| cause.kind() == io::ErrorKind::ResourceBusy)
    }

    /// Adds `digest` to an error about a stored object. Other errors are returned unchanged.
    pub(crate) fn with_digest(self, digest: Digest) -> Self {
        let hint = match self.code {
            Code::NotFound | Code::Corrupt => " Run \"dsh-attachments doctor\".",
            Code::Erased | Code::ReadFailed | Code::InvalidImage => "",
            _ => return self,
        };
        Self { message: format!("{digest}: {}{hint}", self.message), digest: Some(digest), ..self }
    }

    /// Adds the `index` of the member that failed in a batch of `batch_size` images.
    pub(crate) fn with_batch_index(self, index: usize, batch_size: usize) -> Self {
        let prefix =
            if batch_size == 1 { String::new() } else { format!("Image {} of {batch_size}: ", index + 1) };
        Self { message: prefix + &self.message, index: Some(index), ..self }
    }

    /// Node's `code` for the cause, such as `ENOSPC`.
    pub fn system_code(&self) -> Option<&'static str> {
        use io::ErrorKind::*;
        let cause = self.cause.as_deref()?;
        #[cfg(unix)]
        {
            use rustix::io::Errno;
            // `io::ErrorKind` has no distinct variants for these.
            match Errno::from_io_error(cause) {
                Some(Errno::IO) => return Some("EIO"),
                Some(Errno::MFILE) => return Some("EMFILE"),
                Some(Errno::NFILE) => return Some("ENFILE"),
                Some(Errno::PERM) => return Some("EPERM"),
                Some(Errno::LOOP) => return Some("ELOOP"),
                _ => {}
            }
        }
        Some(match cause.kind() {
            NotFound => "ENOENT",
            PermissionDenied => "EACCES",
            AlreadyExists => "EEXIST",
            NotADirectory => "ENOTDIR",
            IsADirectory => "EISDIR",
            ReadOnlyFilesystem => "EROFS",
            StorageFull => "ENOSPC",
            QuotaExceeded => "EDQUOT",
            FileTooLarge => "EFBIG",
            CrossesDevices => "EXDEV",
            InvalidFilename => "ENAMETOOLONG",
            OutOfMemory => "ENOMEM",
            ResourceBusy => "EBUSY",
            WouldBlock => "EAGAIN",
            TimedOut => "ETIMEDOUT",
            _ => return None,
        })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<InvalidReference> for Error {
    fn from(error: InvalidReference) -> Self {
        let message = match error {
            InvalidReference::Id => "attachmentId must be \"sha256:\" and 64 lowercase hex digits.",
            InvalidReference::FileName => "ref.name must be a sanitized file name, as saveFile returns it.",
        };
        Self::new(Code::InvalidRef, message)
    }
}

impl From<HeaderMismatch> for Error {
    fn from(HeaderMismatch(reason): HeaderMismatch) -> Self {
        Self::corrupt(reason)
    }
}

impl From<format::Error> for Error {
    fn from(error: format::Error) -> Self {
        match error {
            format::Error::Invalid(reason) => {
                Self::with_cause(Code::InvalidImage, "The image is invalid", io::Error::other(reason))
            }
            format::Error::TooManyPixels { actual, limit } => Self::new(
                Code::ImageTooManyPixels,
                format!("The animation's frames have {actual} pixels; the limit is {limit}."),
            ),
            format::Error::Io(cause) => {
                Self::with_cause(Code::WriteFailed, "The image could not be processed", cause)
            }
        }
    }
}
