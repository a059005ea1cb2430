//! Decodes a supported frame in one pass. Entropy decoding of every symbol is the complete
//! validation, and pixels are reconstructed only if the caller needs them.

use std::io;
use std::ops::Range;

use super::arithmetic;
use super::coefficients::GroupLayout;
use super::colour_model::detect_colour_model;
use super::frame::Frame;
use super::mcu_reader::UnusedRanges;
use super::parallel_scan::ParallelScanDecoder;
use super::progressive_pipeline::ProgressivePipeline;
use super::reconstruction::Reconstructor;
use super::scans::{Scan, parse_scans};
use super::sequential::{build_block_tables, list_mcu_blocks};
use crate::format::{Region, Result, Scale, Sink, Size, Strictness, bands, ensure};

/// An encoder may pad a scan with zeros before EOI, but with fewer than this many.
const MIN_ZERO_FILL_BYTES: usize = 16;

pub fn validate_frame(data: &[u8], frame: &Frame) -> Result<UnusedRanges> {
    FrameDecoder::new(data, frame, Strictness::Strict)?.decode_scans(None)
}

pub fn decode_frame(
    data: &[u8],
    frame: &Frame,
    strictness: Strictness,
    scale: Scale,
    region: Region,
    sink: Sink,
) -> Result<UnusedRanges> {
    FrameDecoder::new(data, frame, strictness)?.decode_scans(Some(PixelOutput { scale, region, sink }))
}

struct FrameDecoder<'a> {
    data: &'a [u8],
    frame: &'a Frame,
    scans: Vec<Scan<'a>>,
    strictness: Strictness,
}

struct PixelOutput<'a> {
    scale: Scale,
    /// At full scale. Blocks outside it are not transformed.
    region: Region,
    sink: Sink<'a>,
}

impl PixelOutput<'_> {
    fn group_layout(&self) -> GroupLayout {
        GroupLayout::new(self.scale.eighths() as usize)
    }
}

impl<'a> FrameDecoder<'a> {
    fn new(data: &'a [u8], frame: &'a Frame, strictness: Strictness) -> Result<Self> {
        Ok(Self { data, frame, scans: parse_scans(data, frame, strictness)?, strictness })
    }

    fn decode_scans(&self, output: Option<PixelOutput>) -> Result<UnusedRanges> {
        let mut unused_ranges = if self.frame.is_arithmetic() {
            self.decode_arithmetic_scans(output).map(|()| Vec::new())?
        } else if self.frame.is_progressive() {
            self.decode_progressive_scans(output)?
        } else {
            self.decode_sequential_scans(output)?
        };
        unused_ranges.sort_unstable_by_key(|range| range.start);
        if self.strictness == Strictness::Strict {
            self.ensure_no_zero_fill(&unused_ranges)?;
        }
        Ok(unused_ranges)
    }

    /// An interrupted download or copy leaves zeros, which decode as valid symbols.
    fn ensure_no_zero_fill(&self, unused_ranges: &[Range<usize>]) -> Result<()> {
        let end = self.scans.last().map_or(0, |scan| scan.extent.entropy_range.end);
        let tail = unused_ranges.last().filter(|range| range.end == end).map_or(end..end, Range::clone);
        let min_len = if end == self.data.len() { 1 } else { MIN_ZERO_FILL_BYTES };
        let is_zero_filled = tail.len() >= min_len && self.data[..=tail.start].ends_with(&[0; 4]);
        ensure!(
            !is_zero_filled,
            "scan data is truncated: the last MCU ends in zero fill at offset {}, and {} unused bytes follow",
            tail.start,
            tail.len()
        );
        Ok(())
    }

    fn decode_arithmetic_scans(&self, output: Option<PixelOutput>) -> Result<()> {
        let mut buffers = arithmetic::decode_scans(self.data, self.frame, &self.scans, self.strictness)?;
        self.emit_bands(output, |reconstructors, _| {
            for (reconstructor, buffer) in reconstructors.iter_mut().zip(buffers.drain(..)) {
                reconstructor.push_blocks(buffer);
            }
            Ok(())
        })
    }

    fn decode_progressive_scans(&self, output: Option<PixelOutput>) -> Result<UnusedRanges> {
        let layout = output.as_ref().map(PixelOutput::group_layout);
        let mut pipeline =
            ProgressivePipeline::new(self.data, self.frame, &self.scans, layout, self.strictness)?;
        self.emit_bands(output, |reconstructors, end_row| {
            pipeline.decode_until(end_row, |index, buffer| reconstructors[index].push_blocks(buffer))
        })?;
        pipeline.decode_until(u32::MAX, |_, _| ())?;
        Ok(pipeline.into_unused_ranges())
    }

    /// Advances all scans in lockstep, by as many rows as each band needs.
    fn decode_sequential_scans(&self, output: Option<PixelOutput>) -> Result<UnusedRanges> {
        let Self { data, frame, ref scans, strictness } = *self;
        let layout = output.as_ref().map(PixelOutput::group_layout);
        let tables = scans.iter().map(build_block_tables).collect::<Result<Vec<_>>>()?;
        let mcu_blocks: Vec<_> =
            scans.iter().zip(&tables).map(|(scan, tables)| list_mcu_blocks(scan, tables)).collect();
        let mut decoders: Vec<_> = scans
            .iter()
            .zip(&mcu_blocks)
            .map(|(scan, mcu_blocks)| ParallelScanDecoder::new(data, scan, mcu_blocks, layout, strictness))
            .collect();
        self.emit_bands(output, |reconstructors, end_row| {
            scans.iter().zip(&mut decoders).try_for_each(|(scan, decoder)| {
                let component = &scan.components[0];
                let block_rows = end_row * frame.components[component.frame_index].sampling.height;
                let end_mcu = (block_rows / component.mcu_blocks.height) as usize * scan.extent.mcus_per_row;
                decoder.decode_until(end_mcu, |index, buffer| {
                    reconstructors[scan.components[index].frame_index].push_blocks(buffer)
                })
            })
        })?;
        let mut unused_ranges = Vec::new();
        for mut decoder in decoders {
            decoder.decode_until(usize::MAX, |_, _| ())?;
            unused_ranges.append(&mut decoder.unused_ranges);
        }
        Ok(unused_ranges)
    }

    /// An interleaved sequential Huffman scan outputs blocks in MCU order. All others use row-major order.
    fn create_reconstructor(&self, frame_index: usize, layout: GroupLayout) -> Reconstructor {
        let frame = self.frame;
        let sampling = frame.components[frame_index].sampling;
        let (first_scan, component) = self
            .scans
            .iter()
            .find_map(|scan| {
                Some((scan, scan.components.iter().find(|component| component.frame_index == frame_index)?))
            })
            .unzip();
        let quantization_table = component.map(|component| component.quantization_table).unwrap_or_default();
        let is_interleaved = first_scan.is_some_and(|scan| scan.components.len() > 1);
        if is_interleaved && frame.is_sequential() && !frame.is_arithmetic() {
            Reconstructor::new(layout, quantization_table, sampling, frame.mcu_grid().width)
        } else {
            Reconstructor::new(
                layout,
                quantization_table,
                Size::PIXEL,
                frame.compute_block_grid(sampling).width,
            )
        }
    }

    /// Before each band, `supply_blocks` must push at least the blocks above the given MCU row.
    fn emit_bands(
        &self,
        output: Option<PixelOutput>,
        mut supply_blocks: impl FnMut(&mut [Reconstructor], u32) -> Result<()>,
    ) -> Result<()> {
        let Some(output) = output else { return Ok(()) };
        let frame = self.frame;
        let layout = output.group_layout();
        let mut reconstructors: Vec<_> =
            (0..frame.components.len()).map(|index| self.create_reconstructor(index, layout)).collect();
        let mcu_height = output.scale.apply(frame.mcu_size()).height;
        let colour_model = detect_colour_model(self.data, frame);
        let ratios = frame.subsampling_ratios();
        let mut top = 0;
        let end_row = output.region.bottom().next_multiple_of(frame.mcu_size().height).min(frame.size.height);
        let size = output.scale.apply(Size::new(frame.size.width, end_row));
        for (reconstructor, &ratio) in reconstructors.iter_mut().zip(&ratios) {
            reconstructor.restrict_to_region(output.region, ratio);
        }
        bands::stream_bands(size, mcu_height, output.sink, |band_size| {
            supply_blocks(&mut reconstructors, (top + band_size.height).div_ceil(mcu_height))?;
            let planes = reconstructors.iter_mut().zip(&ratios).map(|(reconstructor, &ratio)| {
                reconstructor.reconstruct_band(top / ratio.height, band_size.div_ceil(ratio))
            });
            let planes = planes.collect::<io::Result<_>>()?;
            top += band_size.height;
            Ok(colour_model.combine_planes(planes, frame, band_size)?)
        })
    }
}
