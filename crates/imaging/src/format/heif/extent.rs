//! A byte range of an item's data, or a sample of a track.

use std::fmt::Display;

use crate::format::bytes::get_slice;
use crate::format::{Result, format_err};

#[derive(Clone, Copy)]
pub struct Extent<'a> {
    offset: u64,
    pub len: u64,
    /// `None` if the range is out of bounds, which is an error only when it is read.
    pub bytes: Option<&'a [u8]>,
}

impl<'a> Extent<'a> {
    pub fn new(source: &'a [u8], offset: u64, len: u64) -> Self {
        Self { offset, len, bytes: get_slice(source, offset, len) }
    }

    /// `subject` names the item or sample in the error message.
    pub fn read_bytes(&self, subject: impl Display) -> Result<&'a [u8]> {
        let Self { offset, len, bytes } = *self;
        bytes.ok_or_else(|| {
            format_err!("{subject} is truncated: {len} bytes at offset {offset} are out of bounds")
        })
    }
}
