//! Upper bounds on the memory that validating, stripping and decoding a JPEG allocate.

use super::coefficients::GroupLayout;
use super::frame::Frame;
use super::parallel_scan::{CHUNK_CAPACITY_FACTOR, MAX_CHUNK_BLOCKS, MAX_CONCURRENT_CHUNKS};
use super::progressive_pipeline::{MAX_STAGES, count_stripe_rows};
use super::segments::{SOS, Segments};
use crate::format::{MemoryEstimate, Scale, bands};

/// The Huffman tables and the windows of unstuffed bytes.
const FIXED_BYTES: u64 = 1 << 20;
/// The tables of a progressive frame with the maximum number of scans.
const PROGRESSIVE_TABLE_BYTES: u64 = 3 << 20;
/// One unused range per restart interval, in a vector that grows and is then copied.
const BYTES_PER_INTERVAL: u64 = 48;

pub fn estimate_memory(data: &[u8], frame: &Frame, scale: Scale, thread_count: usize) -> MemoryEstimate {
    let file_len = data.len() as u64;
    let pixel_count = frame.size.pixel_count();
    let component_count = frame.components.len() as u64;
    if frame.ensure_supported().is_err() {
        // Validation fails without allocating. Lenient decoding holds 16-bit samples and the result.
        let decode_bytes = FIXED_BYTES + file_len + pixel_count * (4 * component_count.min(4) + 3);
        return MemoryEstimate {
            validate_bytes: 0,
            strip_bytes: 0,
            decode_bytes,
            band_height: frame.size.height,
            bytes_per_pixel: 3,
            pixel_count,
        };
    }
    let block_count: u64 =
        frame.sampling_factors().map(|sampling| frame.compute_block_grid(sampling).pixel_count()).sum();
    let is_single_scan = frame.is_sequential() && count_first_scan_components(data) == component_count;
    // A restart interval has at least one byte and a two-byte marker.
    let interval_count = (file_len / 3).min(if is_single_scan { block_count } else { u64::MAX });

    let size = scale.apply(frame.size);
    let layout = GroupLayout::new(scale.eighths() as usize);
    let band_height = bands::compute_band_height(size, scale.apply(frame.mcu_size()).height);
    let band_blocks = (block_count * u64::from(band_height)).div_ceil(size.height.into());
    let mut validate_bytes = FIXED_BYTES + BYTES_PER_INTERVAL * interval_count;
    let coefficient_bytes = if frame.is_arithmetic() {
        // Validation already stores every coefficient.
        validate_bytes += layout.count_bytes(block_count);
        0
    } else if frame.is_progressive() {
        let stripe_blocks =
            block_count * u64::from(count_stripe_rows(frame)) / u64::from(frame.mcu_grid().height);
        let pipeline_blocks = block_count.min(stripe_blocks * (MAX_STAGES as u64 + 1));
        validate_bytes += 8 * pipeline_blocks + PROGRESSIVE_TABLE_BYTES;
        layout.count_bytes(band_blocks + pipeline_blocks)
    } else {
        let scan_count = if is_single_scan { 1 } else { component_count };
        let chunk_count = 1 + MAX_CONCURRENT_CHUNKS.min(2 * thread_count);
        let read_ahead_blocks = (MAX_CHUNK_BLOCKS * chunk_count) as u64 * scan_count;
        // A single thread fills each chunk to its capacity.
        let capacity_factor = if thread_count > 1 { CHUNK_CAPACITY_FACTOR as u64 } else { 1 };
        layout.count_bytes(
            (capacity_factor * band_blocks + read_ahead_blocks).min((capacity_factor + 2) * block_count),
        )
    };
    // Two bands are live, and every colour model but YCbCr and grey is interleaved into a second buffer.
    let live_rows = (2 * u64::from(band_height)).min(size.height.into());
    let band_bytes = u64::from(size.width) * live_rows * 2 * component_count;
    MemoryEstimate {
        validate_bytes,
        strip_bytes: validate_bytes + file_len,
        decode_bytes: validate_bytes + coefficient_bytes + band_bytes,
        band_height,
        bytes_per_pixel: component_count,
        pixel_count,
    }
}

/// Reads the count from the SOS header, without searching for the end of the scan.
fn count_first_scan_components(data: &[u8]) -> u64 {
    let mut segments = Segments::with_stop_marker(data, SOS);
    segments.by_ref().take_while(Result::is_ok).for_each(drop);
    segments.remaining_bytes().get(2).map_or(0, |&count| count.into())
}
