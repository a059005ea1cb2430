//! The frame header (SOF): image size, coding process and components.

use super::MAX_SIDE;
use super::segments::{DNL, Segments};
use crate::format::{Result, Size, bail, ensure, format_err};

pub struct Frame {
    /// The SOF marker, which identifies the coding process.
    pub marker: u8,
    /// Bits per sample.
    pub precision: u8,
    pub size: Size,
    pub components: Vec<Component>,
}

pub struct Component {
    pub id: u8,
    /// The sampling factors: this component's blocks in one interleaved MCU.
    pub sampling: Size,
    pub quantization_table: u8,
}

impl Frame {
    /// Finds and parses the first frame header in the file `data`.
    pub fn parse(data: &[u8]) -> Result<Self> {
        let mut segments = Segments::new(data);
        let header = loop {
            let segment = segments
                .next()
                .ok_or_else(|| format_err!("no SOF frame header precedes the EOI marker"))??;
            if segment.is_frame_header() {
                break segment;
            }
        };
        let mut frame = Self::from_payload(header.marker, header.payload)?;
        // A scanner writes the height in a DNL segment after the scan.
        if !(1..=MAX_SIDE).contains(&frame.size.height)
            && let Some(segment) = segments.map_while(Result::ok).find(|segment| segment.marker == DNL)
        {
            let &[high, low, ..] = segment.payload else {
                bail!("DNL: payload is truncated to {} bytes, expected 2", segment.payload.len());
            };
            frame.size.height = u16::from_be_bytes([high, low]).into();
        }
        Ok(frame)
    }

    fn from_payload(marker: u8, payload: &[u8]) -> Result<Self> {
        let len = payload.len();
        let &[precision, height_high, height_low, width_high, width_low, component_count, ref entries @ ..] =
            payload
        else {
            bail!("SOF: payload is truncated to {len} bytes, expected at least 6");
        };
        let expected_len = 6 + 3 * usize::from(component_count);
        ensure!(
            len == expected_len,
            "SOF is damaged: payload has {len} bytes, expected {expected_len} for {component_count} components"
        );
        let components = entries.as_chunks().0.iter().map(|&[id, factors, quantization_table]| {
            // A single component is never interleaved, so its sampling factors have no effect.
            let is_valid = |factor| (1..=4).contains(&factor);
            let is_ignored = component_count == 1 && is_valid(factors >> 4) && is_valid(factors & 15);
            let sampling = if is_ignored { Size::PIXEL } else { Size::new(factors >> 4, factors & 15) };
            Component { id, sampling, quantization_table }
        });
        let width = u16::from_be_bytes([width_high, width_low]);
        let height = u16::from_be_bytes([height_high, height_low]);
        Ok(Self { marker, precision, size: Size::new(width, height), components: components.collect() })
    }

    /// Rejects the frames that neither browsers nor the usual builds of libjpeg decode.
    pub fn ensure_supported(&self) -> Result<()> {
        const REMEDY: &str = "save it as an 8-bit baseline JPEG or a PNG";
        let Self { marker, precision, size, .. } = *self;
        ensure!(
            matches!(marker, 0xc0..=0xc2 | 0xc9 | 0xca),
            "SOF{}: lossless or hierarchical JPEG is not supported; {REMEDY}",
            marker & 15
        );
        ensure!(precision == 8, "SOF: {precision}-bit JPEG is not supported; {REMEDY}");
        ensure!(
            size.long_side() <= MAX_SIDE,
            "SOF: size {size} exceeds the JPEG limit of {MAX_SIDE} pixels a side"
        );
        let component_count = self.components.len();
        ensure!(
            matches!(component_count, 1 | 3 | 4),
            "SOF: component count is {component_count}, expected 1 (grey), 3 (colour) or 4 (CMYK)"
        );
        let max_sampling = self.max_sampling();
        let is_valid =
            |factor, max_factor: u32| (1..=4).contains(&factor) && max_factor.is_multiple_of(factor);
        for Component { id, sampling, .. } in &self.components {
            ensure!(
                is_valid(sampling.width, max_sampling.width)
                    && is_valid(sampling.height, max_sampling.height),
                "SOF: sampling factors of component {id} are {sampling}, expected 1 to 4 and divisors of {max_sampling}"
            );
        }
        Ok(())
    }

    /// Whether every decoder reads this supported frame: it is Huffman-coded, the first component has
    /// full resolution, the others have equal sampling factors, and no factor is 3.
    pub fn is_widely_supported(&self) -> bool {
        let max_sampling = self.max_sampling();
        let chroma_sampling = self.sampling_factors().nth(1);
        !self.is_arithmetic()
            && max_sampling.pixel_count().is_power_of_two()
            && self.sampling_factors().next() == Some(max_sampling)
            && self.sampling_factors().skip(1).all(|sampling| Some(sampling) == chroma_sampling)
    }

    /// Whether the coding process is sequential and DCT-based.
    pub fn is_sequential(&self) -> bool {
        self.marker & 3 < 2
    }

    pub fn is_progressive(&self) -> bool {
        self.marker & 3 == 2
    }

    pub fn is_arithmetic(&self) -> bool {
        self.marker & 8 != 0
    }

    /// Maps a scan's component selectors to indices in `components`. They must be in frame order,
    /// which also disambiguates duplicate ids.
    pub fn find_component_indices(&self, ids: impl Iterator<Item = u8>) -> Option<Vec<usize>> {
        let mut remaining = self.component_ids().enumerate();
        ids.map(|id| remaining.find(|&(_, candidate)| candidate == id).map(|(index, _)| index)).collect()
    }

    pub fn has_duplicate_ids(&self) -> bool {
        let mut ids = self.component_ids().enumerate();
        ids.any(|(index, id)| self.component_ids().take(index).any(|previous_id| previous_id == id))
    }

    pub fn component_ids(&self) -> impl Iterator<Item = u8> {
        self.components.iter().map(|component| component.id)
    }

    pub fn sampling_factors(&self) -> impl Iterator<Item = Size> {
        self.components.iter().map(|component| component.sampling)
    }

    /// The largest sampling factors, which are the size of an interleaved MCU in blocks.
    fn max_sampling(&self) -> Size {
        self.sampling_factors().fold(Size::PIXEL, |max, sampling| {
            Size::new(max.width.max(sampling.width), max.height.max(sampling.height))
        })
    }

    /// The size of an interleaved MCU in pixels.
    pub fn mcu_size(&self) -> Size {
        self.max_sampling().multiply(Size::new(8u8, 8u8))
    }

    /// The columns and rows of interleaved MCUs that cover the image.
    pub fn mcu_grid(&self) -> Size {
        self.compute_block_grid(Size::PIXEL)
    }

    /// For each component, the pixels that one of its samples covers.
    pub fn subsampling_ratios(&self) -> Vec<Size> {
        self.sampling_factors().map(|sampling| self.max_sampling().div_ceil(sampling)).collect()
    }

    /// The columns and rows of blocks that cover the image in a component with factors `sampling`.
    pub fn compute_block_grid(&self, sampling: Size) -> Size {
        self.size.multiply(sampling).div_ceil(self.mcu_size())
    }
}
