//! The block structure: the logical screen, extensions and frames.

use std::ops::Range;

use memchr::memmem;

use crate::format::animation::Disposal;
use crate::format::bytes::take_bytes;
use crate::format::{Result, Size, bail, ensure, format_err, read_array};
use crate::memory;

/// A frame is clipped to the canvas. Its extent may have the canvas's pixel count, or this if greater.
const MAX_OVERSIZED_FRAME_PIXELS: u64 = 2048 * 2048;
const HEADER_LEN: usize = 13;

const EXTENSION_INTRODUCER: u8 = b'!';
const IMAGE_SEPARATOR: u8 = b',';
const TRAILER: u8 = b';';
const GRAPHIC_CONTROL_LABEL: u8 = 0xf9;
const PLAIN_TEXT_LABEL: u8 = 0x01;

pub struct Frame<'a> {
    pub left: u32,
    pub top: u32,
    pub size: Size,
    pub is_interlaced: bool,
    /// RGB triples. Empty if there is no local or global colour table.
    pub palette: &'a [u8],
    pub transparent_index: Option<u8>,
    pub disposal: Disposal,
    pub min_code_size: u8,
    control: GraphicControl,
    /// The offset of the image separator in the file.
    offset: usize,
    /// The position of `sub_blocks` in the file.
    pub data_range: Range<usize>,
    /// The LZW data, in length-prefixed sub-blocks.
    sub_blocks: &'a [u8],
}

impl Frame<'_> {
    /// Replaces the contents of `output` with the concatenated sub-blocks.
    pub fn copy_lzw_data(&self, output: &mut Vec<u8>) {
        output.clear();
        let mut remaining = self.sub_blocks;
        while let Some(&len) = remaining.split_off_first() {
            output.extend_from_slice(remaining.split_off(..usize::from(len)).unwrap_or_default());
        }
    }

    /// The size of the smallest canvas that contains the frame.
    pub fn extent(&self) -> Size {
        Size::new(self.left + self.size.width, self.top + self.size.height)
    }

    pub fn check_extent(&self, canvas_size: Size) -> Result<()> {
        let limit = canvas_size.pixel_count().max(MAX_OVERSIZED_FRAME_PIXELS);
        ensure!(
            self.extent().pixel_count() <= limit,
            "frame extends to {}, beyond its {canvas_size} canvas and the limit of {limit} pixels",
            self.extent()
        );
        Ok(())
    }
}

/// The fields of a graphic control extension that affect pixels.
#[derive(Clone, Copy, Default)]
struct GraphicControl {
    flags: u8,
    transparent_index: u8,
}

#[derive(Clone)]
pub struct FrameReader<'a> {
    pub screen_size: Size,
    global_palette: &'a [u8],
    remaining: &'a [u8],
    file_len: usize,
    has_read_frame: bool,
}

impl<'a> FrameReader<'a> {
    pub fn new(data: &'a [u8]) -> Result<Self> {
        let header: [u8; HEADER_LEN] = read_array(data, 0, "GIF header")?;
        let mut reader = Self {
            screen_size: Size::new(decode_u16(&header, 6), decode_u16(&header, 8)),
            global_palette: &[],
            remaining: &data[HEADER_LEN..],
            file_len: data.len(),
            has_read_frame: false,
        };
        reader.global_palette = reader.read_palette(header[10])?.unwrap_or_default();
        Ok(reader)
    }

    /// Returns the logical screen size or, if that is zero, the first frame's extent.
    pub fn read_canvas_size(&self) -> Result<Size> {
        if self.screen_size.pixel_count() > 0 {
            return Ok(self.screen_size);
        }
        Ok(self.clone().read_first_frame()?.extent())
    }

    pub fn read_first_frame(&mut self) -> Result<Frame<'a>> {
        self.read_next_frame()?.ok_or_else(|| format_err!("frame count is 0, expected at least 1"))
    }

    fn offset(&self) -> usize {
        self.file_len - self.remaining.len()
    }

    fn read_next_frame(&mut self) -> Result<Option<Frame<'a>>> {
        let mut control = None;
        loop {
            match self.remaining.split_off_first() {
                // Some encoders write an unused graphic control extension, but only before a trailer.
                None if control.is_some() => {
                    bail!(
                        "file is truncated at offset {}: expected a frame after the graphic control",
                        self.file_len
                    )
                }
                None | Some(&TRAILER) => return Ok(None),
                // Some encoders write a second block terminator.
                Some(0) if self.has_read_frame => {}
                Some(&EXTENSION_INTRODUCER) => {
                    let label = take_bytes(&mut self.remaining, 1, "extension label")?[0];
                    match (label, self.read_sub_blocks("extension")?) {
                        (GRAPHIC_CONTROL_LABEL, &[4, flags, _, _, transparent_index, ..]) => {
                            control = Some(GraphicControl { flags, transparent_index });
                        }
                        // A plain text extension consumes the graphic control, as a frame does.
                        (PLAIN_TEXT_LABEL, _) => control = None,
                        _ => {}
                    }
                }
                Some(&IMAGE_SEPARATOR) => return self.read_frame(control.unwrap_or_default()).map(Some),
                // Trailing data may replace the trailer, unless it contains a graphic control extension.
                Some(_)
                    if self.has_read_frame
                        && control.is_none()
                        && memmem::find(self.remaining, b"!\xf9\x04").is_none() =>
                {
                    return Ok(None);
                }
                Some(introducer) => bail!(
                    "block at offset {} is of no known kind: introducer is {introducer:#04x}, \
                     expected 0x21, 0x2c or 0x3b",
                    self.offset() - 1
                ),
            }
        }
    }

    fn read_frame(&mut self, control: GraphicControl) -> Result<Frame<'a>> {
        self.has_read_frame = true;
        let offset = self.offset() - 1;
        let descriptor = take_bytes(&mut self.remaining, 9, "image descriptor")?;
        let [left, top, width, height] = [0, 2, 4, 6].map(|offset| decode_u16(descriptor, offset));
        let size = Size::new(width, height);
        let palette = self.read_palette(descriptor[8])?.unwrap_or(self.global_palette);
        let min_code_size = take_bytes(&mut self.remaining, 1, "LZW minimum code size")?[0];
        size.ensure_nonzero("frame")?;
        ensure!(
            (2..=11).contains(&min_code_size),
            "LZW minimum code size is {min_code_size}, expected 2 to 11"
        );
        let data_start = self.offset();
        let sub_blocks = self.read_sub_blocks("LZW data")?;
        Ok(Frame {
            left,
            top,
            size,
            is_interlaced: descriptor[8] & 0x40 != 0,
            palette,
            transparent_index: (control.flags & 1 == 1).then_some(control.transparent_index),
            disposal: match control.flags >> 2 & 7 {
                2 => Disposal::Clear,
                3 => Disposal::Restore,
                _ => Disposal::Keep,
            },
            min_code_size,
            control,
            offset,
            data_range: data_start..self.offset(),
            sub_blocks,
        })
    }

    /// Reads the colour table, if the descriptor's `flags` declare one.
    fn read_palette(&mut self, flags: u8) -> Result<Option<&'a [u8]>> {
        (flags & 0x80 != 0)
            .then(|| take_bytes(&mut self.remaining, 6 << (flags & 7), "colour table"))
            .transpose()
    }

    /// Reads sub-blocks up to and including the block terminator.
    fn read_sub_blocks(&mut self, field: &str) -> Result<&'a [u8]> {
        let mut offset = 0;
        while let Some(&len @ 1..) = self.remaining.get(offset) {
            offset += 1 + usize::from(len);
        }
        take_bytes(&mut self.remaining, offset + 1, field)
    }
}

impl<'a> Iterator for FrameReader<'a> {
    type Item = Result<Frame<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read_next_frame().transpose()
    }
}

/// Omits every extension but the graphic controls.
pub fn copy_image_data(data: &[u8]) -> Result<Vec<u8>> {
    let reader = FrameReader::new(data)?;
    let mut output = memory::try_with_capacity(data.len() + 1)?;
    output.extend_from_slice(&data[..reader.offset()]);
    for frame in reader {
        let Frame { control: GraphicControl { flags, transparent_index }, offset, data_range, .. } = frame?;
        if flags != 0 {
            output.extend([
                EXTENSION_INTRODUCER,
                GRAPHIC_CONTROL_LABEL,
                4,
                flags,
                0,
                0,
                transparent_index,
                0,
            ]);
        }
        output.extend_from_slice(&data[offset..data_range.end]);
    }
    output.push(TRAILER);
    Ok(output)
}

fn decode_u16(bytes: &[u8], offset: usize) -> u32 {
    u16::from_le_bytes([bytes[offset], bytes[offset + 1]]).into()
}
