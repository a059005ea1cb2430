//! The error type, and the macros that build it. A message is formatted only on failure.

use std::{fmt, io};

/// The reason that an image cannot be processed.
#[derive(Debug)]
pub enum Error {
    /// The file is damaged, truncated or unsupported. The message names the field and its values.
    Invalid(String),
    /// The total pixel count of an animation's frames exceeds the limit.
    TooManyPixels {
        /// The sum of the frames' pixel counts.
        actual: u64,
        /// The maximum for a file of this length.
        limit: u64,
    },
    /// An allocation or a callback failed. The file may be valid.
    Io(io::Error),
}

/// A result whose error is [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    #[cold]
    pub(super) fn from_arguments(message: fmt::Arguments) -> Self {
        Self::Invalid(message.to_string())
    }

    /// The error for a `field` that requires `expected_len` bytes and has only `actual_len`.
    #[cold]
    pub(super) fn short_read(field: &str, expected_len: usize, actual_len: usize) -> Self {
        Self::Invalid(format!(
            "{field} is truncated: length is {actual_len}, expected at least {expected_len}"
        ))
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

/// Builds an [`Error::Invalid`] from a format string.
macro_rules! format_err {
    ($($message:tt)+) => {
        $crate::format::Error::from_arguments(format_args!($($message)+))
    };
}

/// Returns an [`Error::Invalid`] from the enclosing function.
macro_rules! bail {
    ($($message:tt)+) => {
        return Err($crate::format::format_err!($($message)+))
    };
}

/// Returns an [`Error::Invalid`] from the enclosing function unless `condition` is true.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            $crate::format::bail!($($message)+);
        }
    };
}

pub(super) use {bail, ensure, format_err};
