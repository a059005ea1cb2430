//! Encodes photographs as baseline 4:2:0 JPEG, with the standard quantization tables.

use std::io;

use fearless_simd::Simd;

use super::coefficients::LANES;
use super::dct;
use super::entropy_encoder::{END_OF_BLOCK, TokenBatch, TokenStream, get_ac_offset, get_dc_offset};
use super::frame::Frame;
use super::huffman::parse_definitions;
use super::quantizer::{QuantizedGroup, Quantizer, TransformedGroup, scale_standard_tables};
use super::scan_writer::{FileWriter, StripLayout};
use super::segments::{DHT, DQT, DRI, read_header_segments};
use super::standard_tables::HUFFMAN_TABLES;
use crate::format::ycbcr::{self, Rows};
use crate::format::{Raster, Size};
use crate::simd::{prefetch, vectorized};

/// The maximum width and height that libjpeg decodes.
pub const MAX_SIDE: u32 = 65_500;
/// The quality of the built-in backend's 4:2:0 JPEG, whose length limits a request image.
pub const BASELINE_QUALITY: u8 = 85;
const SOF_BASELINE: u8 = 0xc0;
const GROUP_WIDTH: usize = 8 * LANES;
/// Slightly below one half, which lowers the bit rate by more than the added distortion costs.
const ROUNDING_BIAS: f32 = 0.46;
/// With fewer MCUs in a restart interval, the markers take a significant part of a file.
const MIN_EFFICIENT_RESTART_INTERVAL: u16 = 64;

/// A block's position in its MCU.
#[derive(Clone, Copy)]
struct BlockPosition {
    component: usize,
    x: usize,
    y: usize,
}

const MCU_BLOCKS: [BlockPosition; 6] = [
    BlockPosition { component: 0, x: 0, y: 0 },
    BlockPosition { component: 0, x: 1, y: 0 },
    BlockPosition { component: 0, x: 0, y: 1 },
    BlockPosition { component: 0, x: 1, y: 1 },
    BlockPosition { component: 1, x: 0, y: 0 },
    BlockPosition { component: 2, x: 0, y: 0 },
];

/// `raster` is RGB or 4:2:0 YCbCr. `quality` is from 1 to 100.
pub fn encode(raster: &Raster, quality: u8) -> io::Result<Vec<u8>> {
    tokenize_raster(raster, quality, ROUNDING_BIAS, |writer| writer.write_file())?
}

/// The length of libjpeg's 4:2:0 file at `quality` with optimized tables, underestimated by up to 1%.
pub fn compute_libjpeg_len(raster: &Raster, quality: u8) -> io::Result<usize> {
    tokenize_raster(raster, quality, 0.5, |writer| writer.compute_min_len())
}

/// Whether the headers show that `file` is a 4:2:0 JPEG at [`BASELINE_QUALITY`] or lower, whose Huffman
/// tables are not the standard ones.
pub fn is_compact(file: &[u8], frame: &Frame) -> bool {
    let mut tables = [[0; 64]; 4];
    let mut has_own_codes = false;
    for segment in read_header_segments(file) {
        match (segment.marker, segment.payload) {
            (DQT, payload) => {
                for [id, steps @ ..] in payload.as_chunks::<65>().0 {
                    // A table of 16-bit steps has a higher id.
                    let Some(table) = tables.get_mut(usize::from(*id)) else { return false };
                    *table = *steps;
                }
            }
            (DHT, payload) => {
                let mut definitions = parse_definitions(payload).unwrap_or_default().into_iter();
                if definitions.any(|definition| definition.symbols == HUFFMAN_TABLES[1].symbols) {
                    return false;
                }
                has_own_codes = true;
            }
            (DRI, &[high, low]) if u16::from_be_bytes([high, low]) < MIN_EFFICIENT_RESTART_INTERVAL => {
                return false;
            }
            _ => {}
        }
    }
    let min_tables = scale_standard_tables(BASELINE_QUALITY);
    let has_coarse_steps = frame.components.iter().enumerate().all(|(index, component)| {
        let steps = tables.get(usize::from(component.quantization_table));
        steps.is_some_and(|steps| steps.iter().zip(&min_tables[index.min(1)]).all(|(step, min)| step >= min))
    });
    let is_subsampled = frame.sampling_factors().eq([Size::new(2u8, 2u8), Size::PIXEL, Size::PIXEL]);
    has_own_codes && has_coarse_steps && is_subsampled
}

fn tokenize_raster<T>(
    raster: &Raster,
    quality: u8,
    rounding_bias: f32,
    use_writer: fn(&FileWriter) -> T,
) -> io::Result<T> {
    let tables = scale_standard_tables(quality);
    let quantizers = tables.each_ref().map(|steps| Quantizer::new(steps, rounding_bias));
    let layout = StripLayout::new(raster.size(), 2);
    let strips = layout.map_strips(|top, bottom| match raster {
        Raster::YCbCr { planes, .. } => {
            tokenize_strip(ycbcr::slice_rows(planes, top, bottom, true), &quantizers)
        }
        Raster::Packed(rgb) => {
            let rgb_rows = &rgb.data[top * rgb.row_len()..bottom * rgb.row_len()];
            let planes = ycbcr::from_rgb(rgb_rows, rgb.size.width, true)?;
            tokenize_strip(ycbcr::slice_rows(&planes, 0, bottom - top, true), &quantizers)
        }
    })?;
    let mut writer = FileWriter::new(SOF_BASELINE, &layout, &tables);
    writer.add_scan(&[3, 1, 0x00, 2, 0x11, 3, 0x11, 0, 63, 0], strips.iter().collect());
    Ok(use_writer(&writer))
}

/// `quantizers` are for luma and chroma.
fn tokenize_strip(planes: [Rows; 3], quantizers: &[Quantizer; 2]) -> io::Result<TokenStream> {
    planes.iter().for_each(|rows| prefetch(rows.samples));
    TokenStream::collect_tokens(
        planes[0].samples.len() / 4,
        |batch| vectorized!(simd => push_mcus(simd, batch, planes, quantizers)),
    )
}

#[inline(always)]
fn push_mcus<S: Simd>(
    simd: S,
    mut batch: TokenBatch,
    planes: [Rows; 3],
    quantizers: &[Quantizer; 2],
) -> io::Result<()> {
    let height = planes[0].samples.len() / planes[0].width;
    let mcus_per_row = planes[0].width.div_ceil(16);
    // libjpeg codes a luma block that is wholly outside the image as empty.
    let luma_grid = Size::new(planes[0].width as u32, height as u32).div_ceil(Size::new(8u8, 8u8));
    let mut groups = Box::new([QuantizedGroup::ZERO; 6]);
    let mut padded_rows = [[0; GROUP_WIDTH]; 8];
    let mut dc_predictors = [0; 3];
    for mcu_row in 0..height.div_ceil(16) {
        for first_mcu in (0..mcus_per_row).step_by(LANES) {
            for (group, BlockPosition { component, x, y }) in groups.iter_mut().zip(MCU_BLOCKS) {
                let sampling = if component == 0 { 2 } else { 1 };
                let left = first_mcu * 8 * sampling + x * GROUP_WIDTH;
                if left < planes[component].width {
                    let top = (mcu_row * sampling + y) * 8;
                    let transformed = transform_blocks(simd, planes[component], left, top, &mut padded_rows);
                    group.quantize_blocks::<S, false>(simd, &transformed, &quantizers[component.min(1)]);
                }
            }
            for mcu_index in 0..LANES.min(mcus_per_row - first_mcu) {
                for (index, BlockPosition { component, x, y }) in MCU_BLOCKS.into_iter().enumerate() {
                    let column = if component == 0 { mcu_index * 2 + x } else { mcu_index };
                    let group = &groups[if component == 0 { y * 2 + column / LANES } else { index }];
                    let is_outside = component == 0
                        && (first_mcu * 2 + column >= luma_grid.width as usize
                            || mcu_row * 2 + y >= luma_grid.height as usize);
                    let predictor = dc_predictors[component];
                    if !is_outside {
                        dc_predictors[component] = group.coefficients[0][column % LANES];
                    }
                    batch.push_value(get_dc_offset(component), dc_predictors[component] - predictor);
                    let ac_offset = get_ac_offset(component);
                    if is_outside || batch.push_ac_coefficients(group, column % LANES, ac_offset) {
                        batch.push_token(ac_offset + END_OF_BLOCK);
                    }
                }
            }
            batch.flush()?;
        }
    }
    Ok(())
}

/// Transforms the 16 horizontally adjacent blocks at `left` and `top`. The plane's last row and column are
/// replicated beyond its edges, the column in `padded_rows`.
#[inline(always)]
fn transform_blocks<S: Simd>(
    simd: S,
    plane: Rows,
    left: usize,
    top: usize,
    padded_rows: &mut [[u8; GROUP_WIDTH]; 8],
) -> TransformedGroup<S> {
    let get_row = |y: usize| {
        let start = ((top + y) * plane.width).min(plane.samples.len() - plane.width);
        &plane.samples[start..][left..plane.width]
    };
    let mut rows = [&[0; GROUP_WIDTH]; 8];
    for (y, padded_row) in padded_rows.iter_mut().enumerate() {
        let row = get_row(y);
        rows[y] = row.first_chunk().unwrap_or_else(|| {
            padded_row[..row.len()].copy_from_slice(row);
            padded_row[row.len()..].fill(row[row.len() - 1]);
            padded_row
        });
    }
    dct::compute_forward_dct(simd, rows)
}
