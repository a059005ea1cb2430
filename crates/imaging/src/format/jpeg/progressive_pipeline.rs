//! Decodes the scans of a progressive frame in parallel, one stripe of MCU rows at a time.
//!
//! Each stripe must pass through the scans in order, so the scans are partitioned into pipeline
//! stages. While one thread runs a stage on a stripe, another runs the next stage on the previous stripe.

use std::collections::VecDeque;
use std::io;

use rayon::prelude::*;

use super::coefficients::{BlockBuffer, GroupLayout};
use super::frame::Frame;
use super::huffman::HuffmanTable;
use super::mcu_reader::{Cursor, McuReader, UnusedRanges};
use super::progressive::{AcDecoder, DcDecoder, IntervalState, Stripe};
use super::scans::Scan;
use crate::format::{Result, Size, Strictness};
use crate::memory;

/// A stripe is the smallest number of MCU rows that has at least this many blocks.
const MIN_STRIPE_BLOCKS: u32 = 4096;
pub const MAX_STAGES: usize = 4;

pub struct ProgressivePipeline<'a> {
    frame: &'a Frame,
    /// `None` validates without storing coefficients.
    layout: Option<GroupLayout>,
    strictness: Strictness,
    stages: Vec<Vec<ScanDecoder<'a>>>,
    /// The next input of each stage, or `None` if the stage is idle.
    jobs: VecDeque<Option<StripeJob>>,
    /// The first MCU row that has not entered the pipeline.
    next_input_row: u32,
    /// The first MCU row that has not left the pipeline.
    next_output_row: u32,
}

struct StripeJob {
    /// One for each of the frame's components.
    stripes: Vec<Stripe>,
    /// The first error in these rows.
    result: Result<()>,
}

struct ScanDecoder<'a> {
    data: &'a [u8],
    scan: &'a Scan<'a>,
    /// One for each of the scan's components. Empty in a DC refinement scan.
    tables: Vec<HuffmanTable>,
    /// `None` after an error.
    cursor: Option<Cursor>,
    state: IntervalState,
    unused_ranges: UnusedRanges,
}

impl<'a> ProgressivePipeline<'a> {
    pub fn new(
        data: &'a [u8],
        frame: &'a Frame,
        scans: &'a [Scan],
        layout: Option<GroupLayout>,
        strictness: Strictness,
    ) -> Result<Self> {
        // The stages are balanced by the length of their entropy-coded data.
        let stage_count = rayon::current_num_threads().min(MAX_STAGES);
        let total_len: usize = scans.iter().map(|scan| scan.extent.entropy_range.len()).sum();
        let mut stages = Vec::from_iter((0..stage_count).map(|_| Vec::new()));
        let mut preceding_len = 0;
        for scan in scans {
            let len = scan.extent.entropy_range.len();
            match ScanDecoder::new(data, scan) {
                Err(_) if strictness == Strictness::Lenient => break,
                decoder => stages[(preceding_len + len / 2) * stage_count / (total_len + 1)].push(decoder?),
            }
            preceding_len += len;
        }
        stages.retain(|stage| !stage.is_empty());
        let jobs = (1..stages.len()).map(|_| None).collect();
        Ok(Self { frame, layout, strictness, stages, jobs, next_input_row: 0, next_output_row: 0 })
    }

    /// Decodes at least the MCU rows before `end_row`. `emit_blocks` receives an index into
    /// [`Frame::components`] and the next blocks of that component, in row-major order.
    pub fn decode_until(
        &mut self,
        end_row: u32,
        mut emit_blocks: impl FnMut(usize, BlockBuffer),
    ) -> Result<()> {
        let row_count = self.frame.mcu_grid().height;
        let stripe_rows = count_stripe_rows(self.frame);
        while self.next_output_row < end_row.min(row_count) {
            let new_job = (self.next_input_row < row_count)
                .then(|| self.create_job(self.next_input_row, stripe_rows))
                .transpose()?;
            self.next_input_row += stripe_rows;
            self.jobs.push_front(new_job);
            self.stages.par_iter_mut().zip(&mut self.jobs).for_each(|(stage, job)| {
                let Some(job) = job else { return };
                for decoder in stage {
                    let result = decoder.decode_stripes(&mut job.stripes);
                    if job.result.is_ok() {
                        job.result = result;
                    }
                }
            });
            let Some(Some(StripeJob { stripes, result })) = self.jobs.pop_back() else { continue };
            if self.strictness == Strictness::Strict {
                result?;
            }
            self.next_output_row += stripe_rows;
            stripes.into_iter().enumerate().for_each(|(index, stripe)| emit_blocks(index, stripe.blocks));
        }
        Ok(())
    }

    pub fn into_unused_ranges(self) -> UnusedRanges {
        self.stages.into_iter().flatten().flat_map(|decoder| decoder.unused_ranges).collect()
    }

    fn create_job(&self, start_row: u32, row_count: u32) -> io::Result<StripeJob> {
        let end_row = start_row + row_count;
        let create_stripe = |sampling: Size| {
            let grid = self.frame.compute_block_grid(sampling);
            let [first_block, end_block] = [start_row, end_row]
                .map(|row| ((row * sampling.height).min(grid.height) * grid.width) as usize);
            let blocks = match &self.layout {
                Some(layout) => BlockBuffer::new(end_block - first_block, layout)?,
                None => BlockBuffer::default(),
            };
            let non_zero_masks = memory::try_alloc_zeroed(end_block - first_block)?;
            Ok(Stripe {
                end_row,
                non_zero_masks,
                layout: self.layout,
                blocks: BlockBuffer { first_block, ..blocks },
            })
        };
        let stripes = self.frame.sampling_factors().map(create_stripe).collect::<io::Result<_>>()?;
        Ok(StripeJob { stripes, result: Ok(()) })
    }
}

/// The number of MCU rows in a stripe.
pub fn count_stripe_rows(frame: &Frame) -> u32 {
    let blocks_per_mcu: u64 = frame.sampling_factors().map(Size::pixel_count).sum();
    MIN_STRIPE_BLOCKS.div_ceil(frame.mcu_grid().width * blocks_per_mcu as u32)
}

impl<'a> ScanDecoder<'a> {
    fn new(data: &'a [u8], scan: &'a Scan) -> Result<Self> {
        let is_dc = scan.spectral_start == 0;
        let components = scan.components.iter().filter(|_| !(is_dc && scan.is_refinement));
        let tables = components
            .map(|component| {
                if is_dc { component.dc_table } else { component.ac_table }.build_huffman_table()
            })
            .collect::<Result<_>>()?;
        let cursor = Some(scan.extent.start_cursor());
        Ok(Self { data, scan, tables, cursor, state: IntervalState::default(), unused_ranges: Vec::new() })
    }

    fn decode_stripes(&mut self, stripes: &mut [Stripe]) -> Result<()> {
        let Self { scan, tables, state, .. } = self;
        let Some(cursor) = self.cursor.take() else { return Ok(()) };
        let mut reader = McuReader::new(self.data, &scan.extent, cursor);
        let stripe = &mut stripes[scan.components[0].frame_index];
        let end_mcu = match scan.components.len() {
            1 => stripe.blocks.first_block + stripe.non_zero_masks.len(),
            _ => scan.extent.mcu_count.min(stripe.end_row as usize * scan.extent.mcus_per_row),
        };
        let stores_values =
            stripe.layout.is_some_and(|layout| layout.stored_mask >> scan.spectral_start != 0);
        macro_rules! decode_ac {
            ($is_refinement:literal, $stores_values:literal) => {{
                let mut decoder =
                    AcDecoder::<$is_refinement, $stores_values>::new(scan, tables, state, stripe);
                reader.read_mcus(&mut decoder, usize::MAX, end_mcu)
            }};
        }
        match (scan.spectral_start, scan.is_refinement, stores_values) {
            (0, ..) => reader.read_mcus(&mut DcDecoder { scan, tables, state, stripes }, usize::MAX, end_mcu),
            (_, false, false) => decode_ac!(false, false),
            (_, false, true) => decode_ac!(false, true),
            (_, true, false) => decode_ac!(true, false),
            (_, true, true) => decode_ac!(true, true),
        }?;
        self.cursor = Some(reader.cursor);
        self.unused_ranges.append(&mut reader.unused_ranges);
        Ok(())
    }
}
