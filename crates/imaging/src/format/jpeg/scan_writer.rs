//! Writes a JPEG from tokens, with optimized Huffman tables. Each strip of the image is a restart interval,
//! so strips are encoded in parallel.

use std::io;

use rayon::prelude::*;

use super::entropy_encoder::{SymbolArray, TokenCode, TokenStream, get_amplitude_size};
use super::frame::{Component, Frame};
use super::huffman::{Codeword, TableDefinition};
use super::huffman_optimizer::{OptimalTable, build_optimal_table};
use super::quantizer::StepTable;
use super::segment_writer::{write_frame_header, write_segment};
use super::segments::{DHT, DQT, DRI, EOI, SOI, SOS, get_restart_code};
use super::standard_tables::HUFFMAN_TABLES;
use crate::format::Size;
use crate::memory;

/// Constant, so that the output does not depend on the thread count.
const PIXELS_PER_STRIP: usize = 1 << 16;

/// How an image is divided into MCUs and strips.
#[derive(Clone, Copy)]
pub struct StripLayout {
    pub size: Size,
    /// An MCU has `luma_sampling` by `luma_sampling` luma blocks.
    pub luma_sampling: usize,
    /// In pixels.
    pub strip_height: usize,
    mcus_per_strip: usize,
}

impl StripLayout {
    pub fn new(size: Size, luma_sampling: usize) -> Self {
        let mcu_side = 8 * luma_sampling;
        let mcus_per_row = (size.width as usize).div_ceil(mcu_side);
        let mcu_rows = PIXELS_PER_STRIP.div_ceil(mcus_per_row * mcu_side * mcu_side);
        Self {
            size,
            luma_sampling,
            strip_height: mcu_rows * mcu_side,
            mcus_per_strip: mcu_rows * mcus_per_row,
        }
    }

    /// Calls `process_strip(top, bottom)` for each strip, in parallel.
    pub fn map_strips<T: Send>(
        &self,
        process_strip: impl Fn(usize, usize) -> io::Result<T> + Sync,
    ) -> io::Result<Vec<T>> {
        let height = self.size.height as usize;
        let tops = (0..height).into_par_iter().step_by(self.strip_height);
        tops.map(|top| process_strip(top, height.min(top + self.strip_height))).collect()
    }
}

/// One scan, with its segments serialized and its tokens not yet encoded.
struct Scan<'a> {
    /// The DHT and SOS segments.
    headers: Vec<u8>,
    codes: SymbolArray<TokenCode>,
    intervals: Vec<&'a TokenStream>,
}

pub struct FileWriter<'a> {
    headers: Vec<u8>,
    scans: Vec<Scan<'a>>,
}

impl<'a> FileWriter<'a> {
    /// Chroma uses the last of `tables`. The file has no JFIF segment, since its component ids imply YCbCr.
    pub fn new(frame_marker: u8, layout: &StripLayout, tables: &[StepTable]) -> Self {
        let mut headers = vec![0xff, SOI];
        let definitions = tables.iter().zip(0..).map(|(steps, id)| [&[id], &steps[..]].concat());
        write_segment(&mut headers, DQT, &[&definitions.collect::<Vec<_>>().concat()]);
        let sampling = Size::new(layout.luma_sampling as u8, layout.luma_sampling as u8);
        let luma = Component { id: 1, sampling, quantization_table: 0 };
        let quantization_table = tables.len() as u8 - 1;
        let [blue, red] = [2, 3].map(|id| Component { id, sampling: Size::PIXEL, quantization_table });
        let components = vec![luma, blue, red];
        write_frame_header(
            &mut headers,
            &Frame { marker: frame_marker, precision: 8, size: layout.size, components },
        );
        if layout.strip_height < layout.size.height as usize {
            write_segment(&mut headers, DRI, &[&(layout.mcus_per_strip as u16).to_be_bytes()]);
        }
        Self { headers, scans: Vec::new() }
    }

    /// `scan_header` is the payload of the SOS segment, and `intervals` has one stream for each strip.
    pub fn add_scan(&mut self, scan_header: &[u8], intervals: Vec<&'a TokenStream>) {
        let mut codes = [TokenCode::default(); _];
        let mut definitions = Vec::new();
        for (table_index, slot) in HUFFMAN_TABLES.map(|table| table.slot).into_iter().enumerate() {
            let mut frequencies = [0; 256];
            for interval in &intervals {
                let counts = &interval.frequencies[table_index * 256..][..256];
                frequencies.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
            }
            if frequencies == [0; 256] {
                continue;
            }
            let OptimalTable { code_counts, symbols } = build_optimal_table(&frequencies);
            definitions.extend([&[slot], &code_counts[..], &symbols].concat());
            let definition = TableDefinition { slot, code_counts: &code_counts, symbols: &symbols };
            for Codeword { symbol, code, length } in definition.codewords() {
                let amplitude_size = get_amplitude_size(symbol);
                codes[table_index * 256 + usize::from(symbol)] =
                    TokenCode { bits: code << amplitude_size, length: length + amplitude_size };
            }
        }
        let mut headers = Vec::new();
        write_segment(&mut headers, DHT, &[&definitions]);
        write_segment(&mut headers, SOS, &[scan_header]);
        self.scans.push(Scan { headers, codes, intervals });
    }

    /// The file's length without restart markers and byte stuffing, which add less than 1%.
    pub fn compute_min_len(&self) -> usize {
        let compute_scan_len = |scan: &Scan| {
            let bit_count: usize = scan.intervals.iter().map(|tokens| tokens.count_bits(&scan.codes)).sum();
            scan.headers.len() + bit_count / 8
        };
        self.headers.len() + self.scans.iter().map(compute_scan_len).sum::<usize>()
    }

    pub fn write_file(&self) -> io::Result<Vec<u8>> {
        let encode_scan = |scan: &Scan| -> Vec<Vec<u8>> {
            let encode_interval = |(index, tokens): (usize, &&TokenStream)| {
                let mut bytes = tokens.encode_tokens(&scan.codes);
                if index + 1 < scan.intervals.len() {
                    bytes.extend([0xff, get_restart_code(index)]);
                }
                bytes
            };
            scan.intervals.par_iter().enumerate().map(encode_interval).collect()
        };
        let encoded_scans: Vec<_> = self.scans.par_iter().map(encode_scan).collect();
        let mut parts = vec![&self.headers[..]];
        for (scan, intervals) in self.scans.iter().zip(&encoded_scans) {
            parts.push(&scan.headers);
            parts.extend(intervals.iter().map(Vec::as_slice));
        }
        parts.push(&[0xff, EOI]);
        memory::try_concat(&parts)
    }
}
