//! Views: request images of a source's regions, tiles, frames and pages.

mod crop;
mod frames;
mod plan;
mod render;
mod request;
mod source;
mod tiles;

pub use plan::ViewPlan;
pub use request::{RequestedRegion, ViewRequest};
pub use source::{Source, SourceInfo};

use crate::format::{MediaType, Region, Size};
use crate::normalize;

/// One part of a source, encoded for a model.
pub struct View {
    /// The encoded file.
    pub data: Vec<u8>,
    /// The format of `data`.
    pub media_type: MediaType,
    /// The size of `data`, including any padding.
    pub size: Size,
    /// The part of the upright frame that `data` shows.
    pub region: Region,
    /// The index of the frame or page.
    pub frame: u32,
}

/// The result of one call.
pub struct Views {
    /// The upright size of the selected page, or else of the first frame or page.
    pub size: Size,
    /// The number of frames or pages.
    pub frame_count: u32,
    /// The number of views before `offset` and `limit` apply.
    pub view_count: u64,
    /// The selected views, in order.
    pub views: Vec<View>,
}

/// The errors of a [`ViewPlan`].
#[derive(Debug)]
pub enum Error {
    /// The source is invalid, or the job was cancelled or ran out of memory.
    Normalize(normalize::Error),
    /// An option is out of range. The message names it and gives the valid range.
    OutOfRange(String),
}

impl<E: Into<normalize::Error>> From<E> for Error {
    fn from(error: E) -> Self {
        Self::Normalize(error.into())
    }
}
