//! Decodes the blocks of a sequential Huffman-coded scan.

use std::iter::repeat_n;

use super::bit_reader::BitReader;
use super::coefficients::{BlockBuffer, CoefficientVector, GroupLayout, LANES};
use super::huffman_lookup::HuffmanLookup;
use super::mcu_reader::McuDecoder;
use super::scans::{Scan, ScanComponent};
use crate::format::Result;

pub struct BlockTables {
    slots: [usize; 2],
    dc: Box<HuffmanLookup>,
    ac: Box<HuffmanLookup>,
}

/// One block of an MCU.
#[derive(Clone, Copy)]
pub struct McuBlock<'a> {
    /// An index into [`Scan::components`].
    component_index: usize,
    tables: &'a BlockTables,
}

/// Components that select the same slots share one entry, which saves cache space.
pub fn build_block_tables(scan: &Scan) -> Result<Vec<BlockTables>> {
    let mut distinct_tables = Vec::new();
    for component in &scan.components {
        if find_tables(&distinct_tables, component).is_none() {
            distinct_tables.push(BlockTables {
                slots: [component.dc_table.slot, component.ac_table.slot],
                dc: HuffmanLookup::new(component.dc_table.build_huffman_table()?, false),
                ac: HuffmanLookup::new(component.ac_table.build_huffman_table()?, true),
            });
        }
    }
    Ok(distinct_tables)
}

/// `distinct_tables` is the result of [`build_block_tables`] for `scan`.
pub fn list_mcu_blocks<'a>(scan: &Scan, distinct_tables: &'a [BlockTables]) -> Vec<McuBlock<'a>> {
    let mut blocks = Vec::new();
    for (component_index, component) in scan.components.iter().enumerate() {
        let tables = find_tables(distinct_tables, component).expect("each component's tables were built");
        blocks.extend(repeat_n(McuBlock { component_index, tables }, component.blocks_per_mcu()));
    }
    blocks
}

fn find_tables<'a>(distinct_tables: &'a [BlockTables], component: &ScanComponent) -> Option<&'a BlockTables> {
    distinct_tables.iter().find(|tables| tables.slots == [component.dc_table.slot, component.ac_table.slot])
}

/// Decodes symbols and discards their values.
pub struct SequentialValidator<'a> {
    pub mcu_blocks: &'a [McuBlock<'a>],
    /// Continues after an invalid symbol, to synchronize after a start at an arbitrary offset.
    pub is_synchronizing: bool,
}

impl McuDecoder for SequentialValidator<'_> {
    #[inline(always)]
    fn decode_mcu(&mut self, reader: &mut BitReader, _: usize) -> Option<()> {
        for McuBlock { tables, .. } in self.mcu_blocks {
            if tables.dc.decode_dc(reader).is_none() || tables.ac.decode_ac(reader, |_, _| ()).is_none() {
                reader.skip_bits(1);
                return self.is_synchronizing.then_some(());
            }
        }
        Some(())
    }
}

struct ComponentOutput {
    /// The group that is being filled, by zigzag index. 256 entries remove the bounds check on a `u8`.
    pending_group: [CoefficientVector; 256],
    blocks: BlockBuffer,
}

impl ComponentOutput {
    /// Coefficients that `layout` discards are never read, so they are not cleared.
    #[inline(always)]
    fn flush_group(&mut self, layout: &GroupLayout) {
        let Self { pending_group, blocks } = self;
        let indices = layout.zigzag_indices().iter();
        blocks.vectors.extend(indices.map(|&index| std::mem::take(&mut pending_group[usize::from(index)])));
    }
}

/// Decodes symbols and stores the coefficients of each component.
pub struct SequentialDecoder<'a> {
    mcu_blocks: &'a [McuBlock<'a>],
    layout: &'a GroupLayout,
    pub dc_predictors: [i16; 4],
    outputs: Box<[ComponentOutput; 4]>,
}

impl<'a> SequentialDecoder<'a> {
    /// `buffers` must have capacity for every block that will be decoded.
    pub fn new(
        mcu_blocks: &'a [McuBlock<'a>],
        layout: &'a GroupLayout,
        dc_predictors: [i16; 4],
        buffers: [BlockBuffer; 4],
    ) -> Self {
        let outputs = Box::new(buffers.map(|blocks| ComponentOutput { pending_group: [[0; _]; _], blocks }));
        Self { mcu_blocks, layout, dc_predictors, outputs }
    }

    pub fn into_buffers(self) -> [BlockBuffer; 4] {
        self.outputs.map(|mut output| {
            if !output.blocks.block_count.is_multiple_of(LANES) {
                output.flush_group(self.layout);
            }
            output.blocks
        })
    }
}

impl McuDecoder for SequentialDecoder<'_> {
    #[inline(always)]
    fn decode_mcu(&mut self, reader: &mut BitReader, _: usize) -> Option<()> {
        for &McuBlock { component_index, tables } in self.mcu_blocks {
            let output = &mut self.outputs[component_index % 4];
            let predictor = &mut self.dc_predictors[component_index % 4];
            let lane = output.blocks.block_count % LANES;
            let group = &mut output.pending_group;
            *predictor = predictor.wrapping_add(tables.dc.decode_dc(reader)?);
            group[0][lane] = *predictor;
            tables.ac.decode_ac(reader, |index, value| group[usize::from(index)][lane] = value)?;
            output.blocks.block_count += 1;
            if lane == LANES - 1 {
                output.flush_group(self.layout);
            }
        }
        Some(())
    }

    fn reset_state(&mut self) {
        self.dc_predictors = [0; _];
    }
}
