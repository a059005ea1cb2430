//! Decodes a sequential scan on several threads, in chunks.
//!
//! A chunk starts at a restart marker if the scan has them. Otherwise its start is speculative: a
//! Huffman decoder that starts at an arbitrary offset soon synchronizes with the true MCU boundaries.
//! A speculative chunk is used only if the previous chunk ends exactly at its start, so the result
//! equals that of a serial decode.

use std::collections::VecDeque;
use std::io;

use rayon::prelude::*;

use super::coefficients::{BlockBuffer, GroupLayout};
use super::mcu_reader::{Cursor, McuReader, ScanExtent, UnusedRanges};
use super::scans::Scan;
use super::segments::{RST0, find_marker};
use super::sequential::{McuBlock, SequentialDecoder, SequentialValidator};
use crate::format::{Result, Strictness};

const TARGET_CHUNK_BLOCKS: usize = 8192;
/// A chunk has capacity for this many times the blocks that its length holds on average.
pub const CHUNK_CAPACITY_FACTOR: usize = 4;
const MIN_CHUNK_CAPACITY_BLOCKS: usize = 1024;
pub const MAX_CHUNK_BLOCKS: usize = CHUNK_CAPACITY_FACTOR * TARGET_CHUNK_BLOCKS;
pub const MAX_CONCURRENT_CHUNKS: usize = 8;
/// Synchronization starts about this many blocks before a speculative chunk.
const SYNC_BLOCKS: usize = 160;
const MIN_SYNC_BYTES: usize = 128;
/// Lenient decoding abandons a scan after this many errors.
const MAX_RECOVERED_ERRORS: usize = 64;

pub struct ParallelScanDecoder<'a> {
    chunk_decoder: ChunkDecoder<'a>,
    strictness: Strictness,
    /// The first MCU that has not been output.
    cursor: Cursor,
    dc_predictors: [i16; 4],
    speculative_chunks: VecDeque<Chunk>,
    error_count: usize,
    pub unused_ranges: UnusedRanges,
}

struct ChunkDecoder<'a> {
    data: &'a [u8],
    scan: &'a Scan<'a>,
    mcu_blocks: &'a [McuBlock<'a>],
    /// `None` validates without storing coefficients.
    layout: Option<GroupLayout>,
}

struct Chunk {
    start: Cursor,
    end: Cursor,
    result: Result<()>,
    unused_ranges: UnusedRanges,
    /// The predictors at `end`.
    dc_predictors: [i16; 4],
    buffers: [BlockBuffer; 4],
}

impl<'a> ParallelScanDecoder<'a> {
    pub fn new(
        data: &'a [u8],
        scan: &'a Scan,
        mcu_blocks: &'a [McuBlock<'a>],
        layout: Option<GroupLayout>,
        strictness: Strictness,
    ) -> Self {
        Self {
            chunk_decoder: ChunkDecoder {
                data: &data[..scan.extent.entropy_range.end],
                scan,
                mcu_blocks,
                layout,
            },
            strictness,
            cursor: scan.extent.start_cursor(),
            dc_predictors: [0; _],
            speculative_chunks: VecDeque::new(),
            error_count: 0,
            unused_ranges: Vec::new(),
        }
    }

    /// Decodes at least the MCUs before `end_mcu`. `emit_blocks` receives an index into
    /// [`Scan::components`] and the next blocks of that component.
    pub fn decode_until(
        &mut self,
        end_mcu: usize,
        mut emit_blocks: impl FnMut(usize, BlockBuffer),
    ) -> Result<()> {
        let Scan { extent, components, .. } = self.chunk_decoder.scan;
        while self.cursor.mcu_index < end_mcu.min(extent.mcu_count) {
            let Chunk { start, end, result, mut unused_ranges, dc_predictors, buffers } =
                self.take_next_chunk()?;
            // The MCU that failed may have been decoded from stale bytes in the window.
            let valid_mcu_count = end.mcu_index - start.mcu_index - usize::from(result.is_err());
            for (index, (component, buffer)) in components.iter().zip(buffers).enumerate() {
                let first_block = start.mcu_index * component.blocks_per_mcu();
                let block_count = valid_mcu_count * component.blocks_per_mcu();
                emit_blocks(index, BlockBuffer { first_block, block_count, ..buffer });
            }
            self.cursor = end;
            self.dc_predictors = dc_predictors;
            self.unused_ranges.append(&mut unused_ranges);
            match result {
                Err(_) if self.strictness == Strictness::Lenient => self.recover_from_error(),
                result => result?,
            }
        }
        Ok(())
    }

    fn take_next_chunk(&mut self) -> io::Result<Chunk> {
        let decoder = &self.chunk_decoder;
        let extent = &decoder.scan.extent;
        let cursor = self.cursor;
        while let Some(mut chunk) =
            self.speculative_chunks.pop_front_if(|chunk| chunk.start.bit_offset() <= cursor.bit_offset())
        {
            let end_mcu = cursor.mcu_index + chunk.end.mcu_index - chunk.start.mcu_index;
            let is_synchronized = chunk.start.bit_offset() == cursor.bit_offset()
                && (extent.restart_interval == 0 || cursor.mcu_index.is_multiple_of(extent.restart_interval));
            // A speculative chunk has no true MCU indices, so errors and the scan's end are decoded again.
            if is_synchronized && chunk.result.is_ok() && end_mcu < extent.mcu_count {
                for (index, predictor) in self.dc_predictors.into_iter().enumerate() {
                    chunk.buffers[index].dc_offset = predictor;
                    chunk.dc_predictors[index] = chunk.dc_predictors[index].wrapping_add(predictor);
                }
                return Ok(Chunk { start: cursor, end: Cursor { mcu_index: end_mcu, ..chunk.end }, ..chunk });
            }
        }
        if let Some(chunk) = self.speculative_chunks.front() {
            return decoder.decode_chunk(
                extent,
                cursor,
                self.dc_predictors,
                chunk.start.offset.max(cursor.offset + 1),
            );
        }

        let end_offsets = decoder.plan_chunk_ends(cursor);
        let decode_first = || decoder.decode_chunk(extent, cursor, self.dc_predictors, end_offsets[0]);
        if end_offsets.len() == 1 {
            return decode_first();
        }
        let decode_remaining = || {
            let chunk_bounds = end_offsets.par_windows(2);
            chunk_bounds
                .map(|bounds| decoder.decode_speculatively(bounds[0], bounds[1]))
                .collect::<io::Result<_>>()
        };
        let (first_chunk, speculative_chunks) = rayon::join(decode_first, decode_remaining);
        self.speculative_chunks = speculative_chunks?;
        first_chunk
    }

    /// Resumes at the next restart marker, or at the next byte if the scan has no markers.
    fn recover_from_error(&mut self) {
        let ChunkDecoder { data, scan, .. } = self.chunk_decoder;
        let Cursor { offset, mcu_index, .. } = self.cursor;
        let restart_interval = scan.extent.restart_interval;
        let end_cursor = Cursor { mcu_index: usize::MAX, ..self.cursor };
        self.error_count += 1;
        self.cursor = if self.error_count > MAX_RECOVERED_ERRORS || offset + 2 >= data.len() {
            end_cursor
        } else if restart_interval == 0 {
            Cursor { offset: offset + 1, bit: 0, mcu_index }
        } else if let Some(marker) = find_marker(data, offset) {
            self.dc_predictors = [0; _];
            let interval_index = (mcu_index - 1) / restart_interval;
            let skipped_count = (usize::from(marker.code - RST0) + 8 - interval_index % 8) % 8;
            Cursor {
                offset: marker.end,
                bit: 0,
                mcu_index: (interval_index + skipped_count + 1) * restart_interval,
            }
        } else {
            end_cursor
        };
    }
}

impl ChunkDecoder<'_> {
    /// The mean coded length of `block_count` blocks in this scan.
    fn estimate_bytes(&self, block_count: usize) -> usize {
        let ScanExtent { entropy_range, mcu_count, .. } = &self.scan.extent;
        (entropy_range.len() as u64 * block_count as u64 / (mcu_count * self.mcu_blocks.len()) as u64)
            as usize
    }

    /// The most blocks that are decoded from the `chunk_len` bytes of one chunk.
    fn compute_chunk_capacity(&self, chunk_len: usize) -> usize {
        let max_chunk_len = self.estimate_bytes(TARGET_CHUNK_BLOCKS).max(1);
        (MAX_CHUNK_BLOCKS * chunk_len.min(max_chunk_len) / max_chunk_len).max(MIN_CHUNK_CAPACITY_BLOCKS)
    }

    fn sync_len(&self) -> usize {
        self.estimate_bytes(SYNC_BLOCKS).max(MIN_SYNC_BYTES)
    }

    /// Returns the end offset of each chunk in the batch that begins at `start`.
    fn plan_chunk_ends(&self, start: Cursor) -> Vec<usize> {
        let thread_count = rayon::current_num_threads();
        let min_chunk_len = 8 * self.sync_len();
        // The last bytes are excluded, because decoding them requires the true MCU index.
        let remaining_len = self.data.len().saturating_sub(start.offset + MIN_SYNC_BYTES);
        let chunk_count = (2 * thread_count).min(MAX_CONCURRENT_CHUNKS).min(remaining_len / min_chunk_len);
        if thread_count == 1 || chunk_count < 2 {
            return vec![usize::MAX];
        }
        let batch_count =
            remaining_len.div_ceil(chunk_count * self.estimate_bytes(TARGET_CHUNK_BLOCKS).max(min_chunk_len));
        let chunk_len = remaining_len / batch_count / chunk_count;
        let end_offsets = (1..=chunk_count).map(|count| start.offset + count * chunk_len);
        if self.scan.extent.restart_interval == 0 {
            return end_offsets.collect();
        }
        let align_to_marker = |offset: usize| {
            Some(find_marker(&self.data[..self.data.len().min(offset + chunk_len)], offset)?.end)
        };
        let mut end_offsets: Vec<_> = end_offsets.map_while(align_to_marker).collect();
        if end_offsets.len() < chunk_count {
            end_offsets.push(self.data.len().min(start.offset + (end_offsets.len() + 1) * chunk_len));
        }
        end_offsets
    }

    fn decode_speculatively(&self, start_offset: usize, end_offset: usize) -> io::Result<Chunk> {
        let unbounded_extent = ScanExtent { mcu_count: usize::MAX / 2, ..self.scan.extent.clone() };
        let mut start = Cursor { offset: start_offset, bit: 0, mcu_index: 0 };
        if unbounded_extent.restart_interval == 0 {
            let sync_start = Cursor { offset: start_offset - self.sync_len(), ..start };
            let mut reader = McuReader::new(self.data, &unbounded_extent, sync_start);
            let mut validator = SequentialValidator { mcu_blocks: self.mcu_blocks, is_synchronizing: true };
            // An error leaves a cursor that matches no chunk's end, so this chunk will be discarded.
            let _ = reader.read_mcus(&mut validator, start_offset, unbounded_extent.mcu_count);
            start = reader.cursor;
        } else {
            let restart_code = self.data[start_offset - 1];
            start.mcu_index = (usize::from(restart_code - RST0) + 1) * unbounded_extent.restart_interval;
        }
        self.decode_chunk(&unbounded_extent, start, [0; _], end_offset)
    }

    fn decode_chunk(
        &self,
        extent: &ScanExtent,
        start: Cursor,
        mut dc_predictors: [i16; 4],
        end_offset: usize,
    ) -> io::Result<Chunk> {
        let mut reader = McuReader::new(self.data, extent, start);
        let mut buffers: [BlockBuffer; 4] = Default::default();
        let result = if let Some(layout) = &self.layout {
            let max_block_count = self.compute_chunk_capacity(end_offset.saturating_sub(start.offset));
            let max_mcu_count =
                (max_block_count / self.mcu_blocks.len()).min(extent.mcu_count - start.mcu_index);
            for (buffer, component) in buffers.iter_mut().zip(&self.scan.components) {
                buffer
                    .vectors
                    .try_reserve_exact(layout.count_vectors(max_mcu_count * component.blocks_per_mcu()))?;
            }
            let mut decoder = SequentialDecoder::new(self.mcu_blocks, layout, dc_predictors, buffers);
            let result = reader.read_mcus(&mut decoder, end_offset, start.mcu_index + max_mcu_count);
            dc_predictors = decoder.dc_predictors;
            buffers = decoder.into_buffers();
            // Lenient decoding keeps the blocks before each error, which would add up to many capacities.
            if result.is_err() {
                buffers.iter_mut().for_each(|buffer| buffer.vectors.shrink_to_fit());
            }
            result
        } else {
            let mut validator = SequentialValidator { mcu_blocks: self.mcu_blocks, is_synchronizing: false };
            reader.read_mcus(&mut validator, end_offset, extent.mcu_count)
        };
        Ok(Chunk {
            start,
            end: reader.cursor,
            result,
            unused_ranges: reader.unused_ranges,
            dc_predictors,
            buffers,
        })
    }
}
