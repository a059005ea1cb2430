//! The inputs that the photograph and graphics encoders share.

use super::classifier::ContentClass;
use super::{CancellationCheck, Target};
use crate::format::Result;

pub struct EncodeContext<'a> {
    pub target: &'a Target,
    pub check_cancellation: CancellationCheck<'a>,
    pub content_class: ContentClass,
    pub is_source_lossless: bool,
    pub is_resized: bool,
    /// The source, if a model can be sent it instead of a new encoding, provided that it is short enough.
    pub passthrough: Option<Passthrough<'a>>,
}

#[derive(Clone, Copy)]
pub struct Passthrough<'a> {
    /// The length of the source file, including any metadata.
    pub len: usize,
    /// Returns the file without metadata, unless it must be re-encoded. As slow as validation.
    pub strip_metadata: &'a (dyn Fn() -> Result<Option<Vec<u8>>> + Sync),
}

impl EncodeContext<'_> {
    /// Returns the source file if it can pass through, and has at most `max_len` bytes.
    pub fn try_passthrough(&self, max_len: usize) -> Result<Option<Vec<u8>>> {
        match self.passthrough {
            Some(source) if source.len <= max_len => {
                // Stripping may add a missing table.
                Ok((source.strip_metadata)()?.filter(|file| file.len() <= max_len))
            }
            _ => Ok(None),
        }
    }

    /// Returns the first of `encodings` that is within the soft limit, or else the smallest.
    pub fn encode_first_within_limit<T>(
        &self,
        encodings: impl IntoIterator<Item = T>,
        encode_file: impl Fn(T) -> Result<Vec<u8>>,
    ) -> Result<Vec<u8>> {
        let mut smallest_file = Vec::new();
        for encoding in encodings {
            (self.check_cancellation)()?;
            let file = encode_file(encoding)?;
            if self.target.is_within_soft_limit(&file) {
                return Ok(file);
            }
            if smallest_file.is_empty() || file.len() < smallest_file.len() {
                smallest_file = file;
            }
        }
        Ok(smallest_file)
    }
}
