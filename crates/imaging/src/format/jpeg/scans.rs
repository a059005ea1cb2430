//! Parses a file's scan headers and tables, and checks that the scans code a complete image.

use super::frame::Frame;
use super::huffman::{self, AC_CLASS, HuffmanTable, TableDefinition, split_table_selector};
use super::mcu_reader::ScanExtent;
use super::scan_header::ScanHeader;
use super::segments::{DAC, DHT, DQT, DRI, SOS, Segment, Segments};
use super::standard_tables::HUFFMAN_TABLES;
use crate::format::{Result, Size, Strictness, bail, ensure, format_err};

/// Encoders write about ten scans. Each costs a pass over the image, regardless of its length.
pub const MAX_SCANS: usize = 256;
/// Only 13 distinct tables can be defined.
const MAX_TABLE_SEGMENTS_BETWEEN_SCANS: usize = 48;
const MAX_BLOCKS_PER_MCU: usize = 10;
/// The length of an array that is indexed by [slot](TableDefinition::slot).
pub const SLOT_COUNT: usize = 0x20;

pub struct Scan<'a> {
    pub extent: ScanExtent,
    pub components: Vec<ScanComponent<'a>>,
    /// The zigzag index of the first coefficient that the scan codes (Ss).
    pub spectral_start: u8,
    /// The zigzag index of the last coefficient that the scan codes (Se).
    pub spectral_end: u8,
    /// The least significant bit that the scan codes (Al).
    pub low_bit: u8,
    /// The scan adds one bit of precision to coefficients from an earlier scan.
    pub is_refinement: bool,
    /// The arithmetic conditioning value of each slot.
    pub conditioning: [u8; SLOT_COUNT],
}

impl Scan<'_> {
    /// Calls `visit_block` for each block of MCU `mcu_index`, with an index into `components` and the
    /// block's row-major index. The latter is `None` for a padding block outside the image.
    #[inline(always)]
    pub fn try_for_each_block(
        &self,
        mcu_index: usize,
        mut visit_block: impl FnMut(usize, Option<usize>) -> Option<()>,
    ) -> Option<()> {
        let mcus_per_row = self.extent.mcus_per_row as u32;
        let (column, row) = (mcu_index as u32 % mcus_per_row, mcu_index as u32 / mcus_per_row);
        for (index, ScanComponent { mcu_blocks, block_grid, .. }) in self.components.iter().enumerate() {
            for y in row * mcu_blocks.height..(row + 1) * mcu_blocks.height {
                for x in column * mcu_blocks.width..(column + 1) * mcu_blocks.width {
                    let is_inside = x < block_grid.width && y < block_grid.height;
                    visit_block(index, is_inside.then(|| (y * block_grid.width + x) as usize))?;
                }
            }
        }
        Some(())
    }
}

pub struct ScanComponent<'a> {
    /// An index into [`Frame::components`].
    pub frame_index: usize,
    /// The columns and rows of this component's blocks in one MCU of the scan.
    pub mcu_blocks: Size,
    /// The columns and rows of blocks that cover the image.
    pub block_grid: Size,
    pub dc_table: TableSelection<'a>,
    pub ac_table: TableSelection<'a>,
    /// 64 steps in zigzag order, each of one or two bytes.
    pub quantization_table: &'a [u8],
}

impl ScanComponent<'_> {
    pub fn blocks_per_mcu(&self) -> usize {
        self.mcu_blocks.pixel_count() as usize
    }
}

/// The entropy coding table that a scan selects for one component.
#[derive(Clone, Copy)]
pub struct TableSelection<'a> {
    pub slot: usize,
    /// The Huffman table in `slot` at the start of the scan, if one is defined.
    definition: Option<TableDefinition<'a>>,
}

impl TableSelection<'_> {
    pub fn build_huffman_table(self) -> Result<HuffmanTable> {
        let definition =
            self.definition.ok_or_else(|| format_err!("SOS: Huffman table {:#04x} is missing", self.slot))?;
        Ok(HuffmanTable::new(definition))
    }
}

/// With [`Strictness::Lenient`], returns the scans that precede the first error.
pub fn parse_scans<'a>(data: &'a [u8], frame: &Frame, strictness: Strictness) -> Result<Vec<Scan<'a>>> {
    let mut parser = ScanParser::new(frame);
    match parser.parse_segments(data) {
        Err(error) if strictness == Strictness::Strict => Err(error),
        _ => Ok(parser.scans),
    }
}

struct ScanParser<'a, 'f> {
    frame: &'f Frame,
    has_frame_header: bool,
    huffman_tables: [Option<TableDefinition<'a>>; SLOT_COUNT],
    conditioning: [u8; SLOT_COUNT],
    quantization_tables: [Option<&'a [u8]>; 4],
    restart_interval: usize,
    /// Counts from the last scan, and stays zero until the first.
    table_segment_count: usize,
    scans: Vec<Scan<'a>>,
    /// For each coefficient of each component, the least significant bit that has been coded.
    lowest_coded_bits: Vec<[Option<u8>; 64]>,
}

impl<'a, 'f> ScanParser<'a, 'f> {
    fn new(frame: &'f Frame) -> Self {
        let mut parser = Self {
            frame,
            has_frame_header: false,
            huffman_tables: [None; _],
            // The defaults of ITU T.81 section F.1.4.4.
            conditioning: std::array::from_fn(|slot| if slot < AC_CLASS.into() { 0x10 } else { 5 }),
            quantization_tables: [None; _],
            restart_interval: 0,
            table_segment_count: 0,
            scans: Vec::new(),
            lowest_coded_bits: vec![[None; 64]; frame.components.len()],
        };
        // Motion JPEG frames use the standard tables without defining them.
        if frame.is_sequential() {
            HUFFMAN_TABLES.into_iter().for_each(|table| parser.define_huffman_table(table));
        }
        parser
    }

    fn parse_segments(&mut self, data: &'a [u8]) -> Result<()> {
        self.frame.ensure_supported()?;
        for segment in Segments::new(data) {
            // EOI is optional once every coefficient is fully coded.
            if segment.is_err() && self.is_complete() {
                break;
            }
            self.parse_segment(&segment?)?;
            // Decoders stop here, so the remaining bytes are trailing data.
            if self.frame.is_sequential() && self.is_complete() {
                break;
            }
        }
        ensure!(
            self.is_complete() || self.is_intentionally_partial(),
            "image data is truncated: {} scans fully code {} of {} coefficients",
            self.scans.len(),
            self.lowest_coded_bits.as_flattened().iter().filter(|&&bit| bit == Some(0)).count(),
            self.lowest_coded_bits.as_flattened().len()
        );
        Ok(())
    }

    fn is_complete(&self) -> bool {
        self.lowest_coded_bits.as_flattened().iter().all(|&bit| bit == Some(0))
    }

    /// A progressive encoder may omit the last refinements. These heuristics distinguish that from a
    /// file that was truncated between scans and had EOI appended.
    fn is_intentionally_partial(&self) -> bool {
        let has_all_components = self.lowest_coded_bits.iter().all(|bits| bits[0].is_some());
        let has_ac_coefficients = self.lowest_coded_bits[0][1..].iter().any(Option::is_some);
        let has_trailing_tables = self.table_segment_count > 0;
        // libjpeg's default scan script, which nearly every encoder uses, refines DC to full precision.
        let has_libjpeg_script =
            matches!(self.scans.get(1), Some(Scan { spectral_start: 1, spectral_end: 5, low_bit: 2, .. }));
        let is_dc_complete = self.lowest_coded_bits.iter().all(|bits| bits[0] == Some(0));
        has_all_components
            && has_ac_coefficients
            && !has_trailing_tables
            && (is_dc_complete || !has_libjpeg_script)
    }

    fn parse_segment(&mut self, segment: &Segment<'a>) -> Result<()> {
        let Segment { marker, payload, .. } = *segment;
        if matches!(marker, DHT | DAC | DQT | DRI) && !self.scans.is_empty() {
            self.table_segment_count += 1;
            ensure!(
                self.table_segment_count <= MAX_TABLE_SEGMENTS_BETWEEN_SCANS,
                "too many tables follow scan {}: the limit is {MAX_TABLE_SEGMENTS_BETWEEN_SCANS} segments",
                self.scans.len()
            );
        }
        match marker {
            DHT => {
                for table in huffman::parse_definitions(payload)? {
                    table.ensure_valid()?;
                    self.define_huffman_table(table);
                }
            }
            DAC => self.parse_conditioning(payload)?,
            DQT => self.parse_quantization_tables(payload)?,
            DRI => {
                let &[high, low] = payload else {
                    bail!("DRI is damaged: payload has {} bytes, expected 2", payload.len());
                };
                self.restart_interval = u16::from_be_bytes([high, low]).into();
            }
            SOS => self.parse_scan_header(segment)?,
            _ if segment.is_frame_header() => {
                ensure!(
                    !self.has_frame_header,
                    "SOF{}: a second frame header ends at offset {}, expected only one",
                    marker & 15,
                    segment.entropy_range.start
                );
                self.has_frame_header = true;
            }
            _ => {}
        }
        Ok(())
    }

    fn define_huffman_table(&mut self, table: TableDefinition<'a>) {
        self.huffman_tables[usize::from(table.slot)] = Some(table);
    }

    fn parse_conditioning(&mut self, payload: &[u8]) -> Result<()> {
        ensure!(
            self.frame.is_arithmetic(),
            "DAC: arithmetic conditioning in a Huffman-coded frame (SOF{})",
            self.frame.marker & 15
        );
        for &[slot, value] in payload.as_chunks().0 {
            ensure!(
                usize::from(slot) < SLOT_COUNT,
                "DAC is damaged: table class is {}, expected 0 or 1",
                slot >> 4
            );
            let (lower_bound, upper_bound) = (value & 15, value >> 4);
            ensure!(
                slot >= AC_CLASS || lower_bound <= upper_bound,
                "DAC is damaged: lower bound {lower_bound} of DC table {slot} exceeds upper bound {upper_bound}"
            );
            self.conditioning[usize::from(slot)] = value;
        }
        Ok(())
    }

    fn parse_quantization_tables(&mut self, mut payload: &'a [u8]) -> Result<()> {
        while let [header, remaining @ ..] = payload {
            let (precision, id) = (header >> 4, header & 15);
            ensure!(
                precision <= 1 && id <= 3,
                "DQT is damaged: precision is {precision} and table id is {id}, expected 0 or 1 and 0 to 3"
            );
            let len = 64 << precision;
            ensure!(
                len <= remaining.len(),
                "DQT is damaged: table {id} has {} bytes, expected {len}",
                remaining.len()
            );
            self.quantization_tables[usize::from(id)] = Some(&remaining[..len]);
            payload = &remaining[len..];
        }
        Ok(())
    }

    fn parse_scan_header(&mut self, segment: &Segment<'a>) -> Result<()> {
        let frame = self.frame;
        ensure!(self.scans.len() < MAX_SCANS, "SOS: the scan count exceeds the limit of {MAX_SCANS} scans");
        let offset = segment.entropy_range.start - segment.payload.len();
        ensure!(self.has_frame_header, "SOS at offset {offset} is damaged: it precedes the SOF frame header");
        let header = ScanHeader::parse(segment.payload, frame)?;
        let is_interleaved = header.selectors.len() > 1;

        let component_ids = header.selectors.iter().map(|&[id, _]| id);
        let Some(frame_indices) = frame.find_component_indices(component_ids.clone()) else {
            bail!(
                "SOS is damaged: component ids are {:?}, expected a subsequence of {:?}",
                Vec::from_iter(component_ids),
                Vec::from_iter(frame.component_ids())
            );
        };
        let mut components = Vec::new();
        for (frame_index, &[id, table_selector]) in frame_indices.into_iter().zip(header.selectors) {
            let component = &frame.components[frame_index];
            let table_id = component.quantization_table;
            let Some(&Some(quantization_table)) = self.quantization_tables.get(usize::from(table_id)) else {
                bail!("SOS: quantization table {table_id} of component {id} is missing");
            };
            self.record_progression(frame_index, &header)?;
            let [dc_table, ac_table] = split_table_selector(table_selector)
                .map(usize::from)
                .map(|slot| TableSelection { slot, definition: self.huffman_tables[slot] });
            components.push(ScanComponent {
                frame_index,
                mcu_blocks: if is_interleaved { component.sampling } else { Size::PIXEL },
                block_grid: frame.compute_block_grid(component.sampling),
                dc_table,
                ac_table,
                quantization_table,
            });
        }
        let blocks_per_mcu: usize = components.iter().map(ScanComponent::blocks_per_mcu).sum();
        ensure!(
            blocks_per_mcu <= MAX_BLOCKS_PER_MCU,
            "SOS is damaged: an MCU has {blocks_per_mcu} blocks, expected at most {MAX_BLOCKS_PER_MCU}"
        );
        let mcu_grid = if is_interleaved { frame.mcu_grid() } else { components[0].block_grid };
        self.scans.push(Scan {
            extent: ScanExtent {
                entropy_range: segment.entropy_range.clone(),
                mcu_count: mcu_grid.pixel_count() as usize,
                mcus_per_row: mcu_grid.width as usize,
                restart_interval: self.restart_interval,
            },
            components,
            spectral_start: header.spectral_start,
            spectral_end: header.spectral_end,
            low_bit: header.low_bit,
            is_refinement: header.high_bit > 0,
            conditioning: self.conditioning,
        });
        self.table_segment_count = 0;
        Ok(())
    }

    /// Checks that the scan continues from the bits that earlier scans coded for this component.
    fn record_progression(&mut self, frame_index: usize, header: &ScanHeader) -> Result<()> {
        let ScanHeader { spectral_start, spectral_end, high_bit, low_bit, .. } = *header;
        let id = self.frame.components[frame_index].id;
        let coded_bits = &mut self.lowest_coded_bits[frame_index];
        ensure!(
            spectral_start == 0 || coded_bits[0].is_some(),
            "SOS: scans are out of order: Ss is {spectral_start} before any DC scan of component {id}"
        );
        for index in spectral_start..=spectral_end {
            let previous_bit = coded_bits[usize::from(index)].replace(low_bit);
            ensure!(
                previous_bit == (high_bit > 0).then_some(high_bit),
                "SOS: scans are out of order: Ah is {high_bit}, but coefficient {index} of component {id} is {}",
                previous_bit.map_or("not coded yet".to_owned(), |bit| format!("already coded to bit {bit}"))
            );
        }
        Ok(())
    }
}
