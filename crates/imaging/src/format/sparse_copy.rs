//! Copies parts of a file to the same offsets of a zero-filled one, for formats that store absolute offsets.

use std::io;
use std::ops::Range;

use super::bytes::locate_subslice;
use super::{Result, ensure};
use crate::memory;

/// Twice the tile limit of a TIFF page. Pages can share one table of tiles, so the file length is no bound.
const MAX_RANGE_COUNT: usize = 1 << 21;

pub struct SparseCopy<'a> {
    data: &'a [u8],
    ranges: Vec<Range<usize>>,
}

impl<'a> SparseCopy<'a> {
    pub fn new(data: &'a [u8]) -> Self {
        Self { data, ranges: Vec::new() }
    }

    /// `part` must be a subslice of the file.
    pub fn keep_slice(&mut self, part: &'a [u8]) -> Result<()> {
        ensure!(
            self.ranges.len() < MAX_RANGE_COUNT,
            "byte range count exceeds the limit of {MAX_RANGE_COUNT}"
        );
        self.ranges.push(locate_subslice(self.data, part));
        Ok(())
    }

    /// The file ends with the last kept slice. Overlapping slices are copied once.
    pub fn into_file(mut self) -> io::Result<Vec<u8>> {
        self.ranges.sort_unstable_by_key(|range| range.start);
        let mut output =
            memory::try_with_capacity(self.ranges.iter().map(|range| range.end).max().unwrap_or(0))?;
        for range in self.ranges {
            output.resize(output.len().max(range.start), 0);
            output.extend_from_slice(self.data.get(output.len()..range.end).unwrap_or_default());
        }
        Ok(output)
    }
}
