//! Decodes the four types of progressive scan (ITU T.81 annex G).
//!
//! The length of a refinement scan depends only on which coefficients are already non-zero, so one
//! 64-bit mask per block replaces the coefficients that are not stored.

use super::bit_reader::{BitReader, decode_amplitude, extract_high_bits};
use super::coefficients::{BlockBuffer, GroupLayout, refine_coefficient};
use super::huffman::{DecodedSymbol, HuffmanTable};
use super::mcu_reader::McuDecoder;
use super::scans::Scan;

/// The coefficients of one component in a range of MCU rows, accumulated over the scans.
pub struct Stripe {
    /// The first MCU row after the stripe.
    pub end_row: u32,
    /// For each block, bit `i` is set if the AC coefficient with zigzag index `i` is non-zero.
    pub non_zero_masks: Vec<u64>,
    /// `None` validates without storing coefficients.
    pub layout: Option<GroupLayout>,
    pub blocks: BlockBuffer,
}

/// The decoder state that a restart marker resets.
#[derive(Default)]
pub struct IntervalState {
    /// Overflow is an error, as in libjpeg.
    dc_predictors: [i32; 4],
    /// The number of following blocks that have no new AC coefficient (EOBRUN).
    end_of_band_run: u32,
}

pub struct DcDecoder<'a> {
    pub scan: &'a Scan<'a>,
    /// One for each of the scan's components. Empty in a refinement scan.
    pub tables: &'a [HuffmanTable],
    pub state: &'a mut IntervalState,
    /// One for each of the frame's components.
    pub stripes: &'a mut [Stripe],
}

impl McuDecoder for DcDecoder<'_> {
    #[inline(always)]
    fn decode_mcu(&mut self, reader: &mut BitReader, mcu_index: usize) -> Option<()> {
        let Self { scan, tables, state: IntervalState { dc_predictors, .. }, stripes } = self;
        scan.try_for_each_block(
            mcu_index,
            #[inline(always)]
            |component_index, block_index| {
                let value = match tables.get(component_index) {
                    None => reader.read_bits(1) as i16,
                    Some(table) => {
                        let bits = reader.refill_buffer();
                        let DecodedSymbol { symbol: size, length } = table.decode_symbol(bits)?;
                        reader.consume_bits(length + size);
                        let predictor = &mut dc_predictors[component_index % 4];
                        *predictor = predictor.checked_add(decode_amplitude(bits << length, size).into())?;
                        *predictor as i16
                    }
                };
                let stripe = &mut stripes[scan.components[component_index].frame_index];
                if let Stripe { layout: Some(layout), blocks, .. } = stripe
                    && let Some(block_index) = block_index
                {
                    *blocks.coefficient_mut(layout, block_index - blocks.first_block, 0) |=
                        value << scan.low_bit;
                }
                Some(())
            },
        )
    }

    fn reset_state(&mut self) {
        *self.state = IntervalState::default();
    }
}

/// Decodes the AC coefficients `spectral_start..=spectral_end` of one component.
pub struct AcDecoder<'a, const IS_REFINEMENT: bool, const STORES_VALUES: bool> {
    table: &'a HuffmanTable,
    spectral_start: u32,
    spectral_end: u32,
    low_bit: u8,
    state: &'a mut IntervalState,
    stripe: &'a mut Stripe,
}

impl<'a, const IS_REFINEMENT: bool, const STORES_VALUES: bool> AcDecoder<'a, IS_REFINEMENT, STORES_VALUES> {
    pub fn new(
        scan: &Scan,
        tables: &'a [HuffmanTable],
        state: &'a mut IntervalState,
        stripe: &'a mut Stripe,
    ) -> Self {
        Self {
            table: &tables[0],
            spectral_start: scan.spectral_start.into(),
            spectral_end: scan.spectral_end.into(),
            low_bit: scan.low_bit,
            state,
            stripe,
        }
    }

    #[inline(always)]
    fn store_coefficient(&mut self, block_index: usize, zigzag_index: u32, value: i16) {
        if STORES_VALUES && let Stripe { layout: Some(layout), blocks, .. } = self.stripe {
            *blocks.coefficient_mut(layout, block_index, zigzag_index as usize) = value << self.low_bit;
        }
    }

    /// Decodes a block of the band's first scan, and returns the updated `non_zero_mask`.
    #[inline(always)]
    fn decode_initial_block(
        &mut self,
        reader: &mut BitReader,
        block_index: usize,
        mut non_zero_mask: u64,
    ) -> Option<u64> {
        let mut next_index = self.spectral_start;
        while next_index <= self.spectral_end {
            let code_bits = reader.buffer();
            let bits = reader.refill_buffer();
            let DecodedSymbol { symbol, length } = self.table.decode_symbol(code_bits)?;
            let (run_length, size) = (symbol >> 4, symbol & 15);
            reader.consume_bits(length + size);
            if size == 0 && run_length < 15 {
                self.state.end_of_band_run = (1 << run_length) + reader.read_bits(run_length) as u32 - 1;
                return Some(non_zero_mask);
            }
            next_index += run_length + 1;
            non_zero_mask |= u64::from(size != 0).wrapping_shl(next_index - 1);
            self.store_coefficient(block_index, next_index - 1, decode_amplitude(bits << length, size));
        }
        (next_index == self.spectral_end + 1).then_some(non_zero_mask)
    }

    /// Decodes a block of a refinement scan, and returns its new non-zero mask. Each coefficient in
    /// `previous_mask` has one correction bit, which follows the symbol whose run skips it.
    #[inline(always)]
    fn decode_refinement_block(
        &mut self,
        reader: &mut BitReader,
        block_index: usize,
        previous_mask: u64,
    ) -> Option<u64> {
        let mut next_index = self.spectral_start;
        let mut non_zero_mask = previous_mask;
        let mut correction_bits = 0;
        let mut zero_indices = [0; _];
        let zero_count = list_set_bits(!previous_mask & self.make_band_mask(next_index), &mut zero_indices);
        let mut consumed_zero_count = 0;
        while next_index <= self.spectral_end {
            let code_bits = reader.buffer();
            let bits = reader.refill_buffer();
            let DecodedSymbol { symbol, length } = self.table.decode_symbol(code_bits)?;
            let (run_length, size) = (symbol >> 4, symbol & 15);
            if size == 0 && run_length < 15 {
                reader.consume_bits(length);
                self.state.end_of_band_run = (1 << run_length) + reader.read_bits(run_length) as u32 - 1;
                let correction_count = (previous_mask & self.make_band_mask(next_index)).count_ones();
                correction_bits = correction_bits << correction_count | reader.read_bits(correction_count);
                break;
            }
            consumed_zero_count += run_length + 1;
            if size > 1 || consumed_zero_count > zero_count {
                return None;
            }
            let target_index = u32::from(zero_indices[(consumed_zero_count as usize - 1) % 64]);
            let correction_count = target_index - next_index - run_length;
            let new_bits = if correction_count <= 23 {
                reader.consume_bits(length + size + correction_count);
                extract_high_bits(bits << (length + size), correction_count)
            } else {
                reader.consume_bits(length + size);
                reader.read_bits(correction_count)
            };
            correction_bits = correction_bits << correction_count | new_bits;
            non_zero_mask |= u64::from(size) << target_index;
            self.store_coefficient(block_index, target_index, decode_amplitude(bits << length, size));
            next_index = target_index + 1;
        }
        self.apply_corrections(block_index, previous_mask, correction_bits);
        Some(non_zero_mask)
    }

    /// `correction_bits` has one bit for each coefficient of the band in `non_zero_mask`. The least
    /// significant belongs to the highest zigzag index.
    #[inline(always)]
    fn apply_corrections(&mut self, block_index: usize, non_zero_mask: u64, correction_bits: u64) {
        let corrected_mask = non_zero_mask & self.make_band_mask(self.spectral_start);
        let Stripe { layout: Some(layout), blocks, .. } = self.stripe else { return };
        let mut pending_mask = if STORES_VALUES { corrected_mask & layout.stored_mask } else { 0 };
        while pending_mask != 0 {
            let index = pending_mask.trailing_zeros();
            let bit = correction_bits >> (corrected_mask >> index >> 1).count_ones() & 1;
            refine_coefficient(
                blocks.coefficient_mut(layout, block_index, index as usize),
                bit == 1,
                self.low_bit,
            );
            pending_mask &= pending_mask - 1;
        }
    }

    /// Sets bits `start_index..=spectral_end`.
    #[inline(always)]
    fn make_band_mask(&self, start_index: u32) -> u64 {
        (u64::MAX << start_index) & (u64::MAX >> (63 - self.spectral_end))
    }
}

impl<const IS_REFINEMENT: bool, const STORES_VALUES: bool> McuDecoder
    for AcDecoder<'_, IS_REFINEMENT, STORES_VALUES>
{
    #[inline(always)]
    fn decode_mcu(&mut self, reader: &mut BitReader, mcu_index: usize) -> Option<()> {
        let block_index = mcu_index - self.stripe.blocks.first_block;
        let mask = *self.stripe.non_zero_masks.get(block_index)?;
        if self.state.end_of_band_run > 0 {
            self.state.end_of_band_run -= 1;
            let correction_count = (mask & self.make_band_mask(self.spectral_start)).count_ones();
            if IS_REFINEMENT && correction_count > 0 {
                self.apply_corrections(block_index, mask, reader.read_bits(correction_count));
            }
        } else if IS_REFINEMENT {
            self.stripe.non_zero_masks[block_index] =
                self.decode_refinement_block(reader, block_index, mask)?;
        } else {
            self.stripe.non_zero_masks[block_index] = self.decode_initial_block(reader, block_index, mask)?;
        }
        Some(())
    }

    fn reset_state(&mut self) {
        self.state.end_of_band_run = 0;
    }
}

/// Writes the index of each set bit of `mask` to `indices`, and returns their count. A table lookup
/// per byte avoids the branch mispredictions of a loop over the bits.
#[inline(always)]
fn list_set_bits(mask: u64, indices: &mut [u8; 72]) -> u32 {
    static INDICES_BY_BYTE: [u64; 256] = {
        let mut table = [0; 256];
        let mut byte = 1_usize;
        while byte < 256 {
            table[byte] = table[byte & (byte - 1)] << 8 | byte.trailing_zeros() as u64;
            byte += 1;
        }
        table
    };
    let mut count = 0;
    for (byte, byte_index) in mask.to_le_bytes().into_iter().zip(0..) {
        let packed_indices = INDICES_BY_BYTE[usize::from(byte)] + 0x0808_0808_0808_0808 * byte_index;
        indices[count as usize % 64..][..8].copy_from_slice(&packed_indices.to_le_bytes());
        count += byte.count_ones();
    }
    count
}
