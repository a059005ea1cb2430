//! Decodes arithmetic-coded scans to coefficients (ITU T.81 sections F.2.4 and G.2).

use std::io;
use std::ops::Range;

use super::coefficients::{BlockBuffer, GroupLayout, refine_coefficient};
use super::frame::Frame;
use super::mcu_reader::ensure_restart_sequence;
use super::qm_decoder::QmDecoder;
use super::scans::{SLOT_COUNT, Scan};
use super::segments::find_marker;
use crate::format::{Result, Strictness, bail, ensure};

/// Quantized coefficients in zigzag order.
type Block = [i16; 64];

/// An encoder omits trailing zero bytes, so reading past the end does not prove truncation. A complete
/// stream needs at most three such bytes, except while the code register is zero, which is not counted.
const MAX_IMPLIED_BYTES: u32 = 6;
/// The overhead of a block, in binary decisions of equal CPU time.
const DECISIONS_PER_BLOCK: u64 = 16;

/// The first context of the magnitude categories (X1 in table F.4, and X2 in table F.5).
const DC_MAGNITUDE_CONTEXT: usize = 20;
const LOW_AC_MAGNITUDE_CONTEXT: usize = 189;
const HIGH_AC_MAGNITUDE_CONTEXT: usize = 217;

/// Bounds CPU time, because a few bytes can code billions of binary decisions.
struct DecisionBudget {
    used: u64,
    limit: u64,
}

/// Returns all coefficients of each component, with the blocks in row-major order.
pub fn decode_scans(
    data: &[u8],
    frame: &Frame,
    scans: &[Scan],
    strictness: Strictness,
) -> Result<Vec<BlockBuffer>> {
    let layout = GroupLayout::new(8);
    let mut budget = DecisionBudget { used: 0, limit: 300_000_000 + 64 * data.len() as u64 };
    let mut buffers = frame
        .sampling_factors()
        .map(|sampling| BlockBuffer::new(frame.compute_block_grid(sampling).pixel_count() as usize, &layout))
        .collect::<io::Result<Vec<_>>>()?;
    match scans.iter().try_for_each(|scan| decode_scan(data, scan, &mut buffers, &layout, &mut budget)) {
        Err(error) if strictness == Strictness::Strict => Err(error),
        _ => Ok(buffers),
    }
}

fn decode_scan(
    data: &[u8],
    scan: &Scan,
    buffers: &mut [BlockBuffer],
    layout: &GroupLayout,
    budget: &mut DecisionBudget,
) -> Result<()> {
    let Range { start: mut offset, end: scan_end } = scan.extent.entropy_range;
    let mcu_count = scan.extent.mcu_count;
    let band = usize::from(scan.spectral_start)..=usize::from(scan.spectral_end);
    for (interval_index, mcu_range) in scan.extent.intervals().enumerate() {
        // Trailing zeros are implied only before a marker.
        let Some(marker) = find_marker(data, offset) else {
            bail!("scan data is truncated: no marker follows offset {offset}");
        };
        if mcu_range.end < mcu_count {
            ensure_restart_sequence(marker, interval_index)?;
        }
        let mut decoder = IntervalDecoder::new(scan, &data[offset..marker.start]);
        offset = marker.end.min(scan_end);

        for mcu_index in mcu_range {
            let result = scan.try_for_each_block(mcu_index, |component_index, block_index| {
                let buffer = &mut buffers[scan.components[component_index].frame_index];
                let mut block = [0; 64];
                let Some(block_index) = block_index else {
                    return decoder.decode_block(component_index, &mut block);
                };
                band.clone()
                    .for_each(|index| block[index] = *buffer.coefficient_mut(layout, block_index, index));
                decoder.decode_block(component_index, &mut block)?;
                band.clone()
                    .for_each(|index| *buffer.coefficient_mut(layout, block_index, index) = block[index]);
                Some(())
            });
            budget.used += (band.end() - band.start()) as u64 / 2;
            budget.used += std::mem::take(&mut decoder.qm_decoder.decision_count);
            ensure!(
                decoder.qm_decoder.implied_byte_count <= MAX_IMPLIED_BYTES,
                "scan data is truncated at offset {}, in MCU {} of {mcu_count}",
                marker.start,
                mcu_index + 1
            );
            ensure!(
                result.is_some(),
                "scan data is damaged: invalid coefficient in MCU {} of {mcu_count}",
                mcu_index + 1
            );
            ensure!(
                budget.used < budget.limit,
                "arithmetic coding exceeds the limit of {} binary decisions for a file of {} bytes",
                budget.limit,
                data.len()
            );
        }
    }
    Ok(())
}

#[derive(Clone, Copy, Default)]
struct DcState {
    predictor: i16,
    /// The first context for the next difference, which depends on the previous difference.
    context_index: usize,
}

/// An absolute value minus one.
#[derive(Default)]
struct Magnitude {
    value: u16,
    /// The most significant set bit of `value`.
    high_bit: u16,
}

/// Decodes the blocks of one restart interval.
struct IntervalDecoder<'a> {
    scan: &'a Scan<'a>,
    qm_decoder: QmDecoder<'a>,
    contexts: [[u8; 256]; SLOT_COUNT],
    dc_states: [DcState; 4],
}

impl<'a> IntervalDecoder<'a> {
    fn new(scan: &'a Scan, entropy_data: &'a [u8]) -> Self {
        Self {
            scan,
            qm_decoder: QmDecoder::new(entropy_data),
            contexts: [[0; _]; _],
            dc_states: Default::default(),
        }
    }

    fn decode_block(&mut self, component_index: usize, block: &mut Block) -> Option<()> {
        self.qm_decoder.decision_count += DECISIONS_PER_BLOCK;
        let Scan { spectral_start, spectral_end, low_bit, is_refinement, .. } = *self.scan;
        if spectral_start == 0 && is_refinement {
            block[0] |= i16::from(self.qm_decoder.decode_equiprobable_bit()) << low_bit;
        } else if spectral_start == 0 {
            block[0] = self.decode_dc(component_index)? << low_bit;
        }
        self.decode_ac(component_index, &mut block[..=spectral_end.into()], spectral_start.max(1).into())
    }

    fn decode_dc(&mut self, component_index: usize) -> Option<i16> {
        let slot = self.scan.components[component_index].dc_table.slot;
        let decoder = &mut self.qm_decoder;
        let contexts = &mut self.contexts[slot];
        let DcState { predictor, context_index } = &mut self.dc_states[component_index];
        if !decoder.decode_bit(&mut contexts[*context_index]) {
            *context_index = 0;
            return Some(*predictor);
        }
        let is_negative = decoder.decode_bit(&mut contexts[*context_index + 1]);
        let magnitude = if decoder.decode_bit(&mut contexts[*context_index + 2 + usize::from(is_negative)]) {
            decode_magnitude(decoder, contexts, DC_MAGNITUDE_CONTEXT, 1)?
        } else {
            Magnitude::default()
        };
        let bounds = self.scan.conditioning[slot];
        *context_index = if magnitude.high_bit < 1 << (bounds & 15) >> 1 {
            0
        } else if magnitude.high_bit > 1 << (bounds >> 4) >> 1 {
            12 + 4 * usize::from(is_negative)
        } else {
            4 + 4 * usize::from(is_negative)
        };
        *predictor = predictor.wrapping_add(apply_sign(magnitude.value, is_negative));
        Some(*predictor)
    }

    /// Decodes `coefficients[index..]`.
    fn decode_ac(
        &mut self,
        component_index: usize,
        coefficients: &mut [i16],
        mut index: usize,
    ) -> Option<()> {
        let Scan { low_bit, is_refinement, .. } = *self.scan;
        let slot = self.scan.components[component_index].ac_table.slot;
        let decoder = &mut self.qm_decoder;
        let contexts = &mut self.contexts[slot];
        let last_non_zero_index =
            if is_refinement { coefficients.iter().rposition(|&value| value != 0).unwrap_or(0) } else { 0 };
        // Each coefficient has three contexts: end of block, non-zero, and magnitude or correction bit.
        let get_context_index = |index: usize, offset: usize| 3 * (index - 1) + offset;
        while index < coefficients.len()
            && (index <= last_non_zero_index
                || !decoder.decode_bit(&mut contexts[get_context_index(index, 0)]))
        {
            while *coefficients.get(index)? == 0
                && !decoder.decode_bit(&mut contexts[get_context_index(index, 1)])
            {
                index += 1;
            }
            let context_index = get_context_index(index, 2);
            if coefficients[index] == 0 {
                let is_negative = decoder.decode_equiprobable_bit();
                let magnitude = if is_refinement || !decoder.decode_bit(&mut contexts[context_index]) {
                    0
                } else if !decoder.decode_bit(&mut contexts[context_index]) {
                    1
                } else if index <= self.scan.conditioning[slot].into() {
                    decode_magnitude(decoder, contexts, LOW_AC_MAGNITUDE_CONTEXT, 2)?.value
                } else {
                    decode_magnitude(decoder, contexts, HIGH_AC_MAGNITUDE_CONTEXT, 2)?.value
                };
                coefficients[index] = apply_sign(magnitude, is_negative) << low_bit;
            } else if decoder.decode_bit(&mut contexts[context_index]) {
                refine_coefficient(&mut coefficients[index], true, low_bit);
            }
            index += 1;
        }
        Some(())
    }
}

/// Decodes a magnitude of at least `high_bit`: its category in unary, with consecutive contexts from
/// `context_index`, and then its lower bits. Returns `None` on overflow.
fn decode_magnitude(
    decoder: &mut QmDecoder,
    contexts: &mut [u8],
    mut context_index: usize,
    mut high_bit: u16,
) -> Option<Magnitude> {
    while decoder.decode_bit(&mut contexts[context_index]) {
        high_bit = Some(high_bit << 1).filter(|&bit| bit < 0x8000)?;
        context_index += 1;
    }
    let low_bits = (0..high_bit.ilog2())
        .fold(0, |bits, _| bits << 1 | u16::from(decoder.decode_bit(&mut contexts[context_index + 14])));
    Some(Magnitude { value: high_bit | low_bits, high_bit })
}

/// `magnitude` is the absolute value minus one.
fn apply_sign(magnitude: u16, is_negative: bool) -> i16 {
    let value = (magnitude + 1) as i16;
    if is_negative { value.wrapping_neg() } else { value }
}
