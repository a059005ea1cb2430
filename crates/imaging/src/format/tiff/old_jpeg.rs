//! Locates the JPEG of an IFD with old-style JPEG compression (TIFF 6.0 section 22), which is also how camera
//! raw files store previews. Encoders disagree on the tags, so the data decides which of them are used.

use super::jpeg_stream::{JpegParts, JpegStream, SOI_MARKER, concat_header};
use super::page::{self, read_subsampling, read_tile_size};
use super::tags;
use super::tile_table::TileTable;
use crate::format::bytes::{locate_subslice, read_slice};
use crate::format::ifd::Ifd;
use crate::format::jpeg::segment_writer::write_segment;
use crate::format::jpeg::segments::{DHT, DQT, DRI};
use crate::format::jpeg::{Frame, MAX_SIDE};
use crate::format::{Result, Size, bail, ensure, format_err};

const OLD_JPEG_COMPRESSION: u32 = 6;
const BASELINE_PROCESS: u32 = 1;
const BASELINE_FRAME_MARKER: u8 = 0xc0;
const MAX_COMPONENT_COUNT: usize = 4;
/// An interchange stream with no more than this after its scan header is only a header, and padding.
const MAX_PADDING_LEN: usize = 16;

/// The parts of the file that an IFD refers to.
pub struct OldJpegData<'a> {
    /// A complete JPEG, or only its header.
    pub interchange_stream: Option<&'a [u8]>,
    pub strips: Vec<&'a [u8]>,
}

/// A table that a tag points to, as the payload of its JPEG segment.
pub struct TagTable<'a> {
    marker: u8,
    slot: u8,
    pub bytes: &'a [u8],
}

pub fn is_old_style(ifd: Ifd) -> bool {
    let has_tag = |tag| ifd.find_entry(tag).is_some();
    ifd.get_u32(tags::COMPRESSION) == Some(OLD_JPEG_COMPRESSION)
        || has_tag(tags::JPEG_INTERCHANGE_OFFSET)
            && !has_tag(tags::STRIP_OFFSETS)
            && !has_tag(tags::TILE_OFFSETS)
}

impl<'a> OldJpegData<'a> {
    pub fn read(ifd: Ifd<'a>) -> Result<Self> {
        let data = ifd.reader.data;
        let start = ifd.get_u32(tags::JPEG_INTERCHANGE_OFFSET).unwrap_or(0) as usize;
        let stream = data.get(start..).filter(|stream| stream.starts_with(SOI_MARKER));
        let table = TileTable::read(ifd)?;
        let strips = match table.offset_count().min(MAX_SIDE as usize) {
            0 => Ok(Vec::new()),
            strip_count => table.list_tiles(strip_count, |_| u64::MAX),
        };
        // The strip tags are not needed, and may be wrong, if the interchange stream is complete.
        let strips = if stream.is_some() { strips.unwrap_or_default() } else { strips? };
        let strips: Vec<_> = strips.into_iter().map(Option::unwrap_or_default).collect();
        let interchange_stream = stream.map(|stream| {
            let declared_len = ifd.get_u32(tags::JPEG_INTERCHANGE_LENGTH).filter(|&len| len > 0);
            let mut len = declared_len.map_or(stream.len(), |len| stream.len().min(len as usize));
            // Strips that start inside the stream are parts of it.
            if let [Some(first), Some(last)] = [strips.first(), strips.last()]
                && !(first.is_empty() || last.is_empty())
                && (start..start + len).contains(&locate_subslice(data, first).start)
            {
                len = len.max(locate_subslice(data, last).end.saturating_sub(start));
            }
            &stream[..len]
        });
        Ok(Self { interchange_stream, strips })
    }
}

/// Returns `None` if `ifd` is not old-style, or if each of its several strips or tiles is a complete JPEG.
pub fn locate_stream(ifd: Ifd<'_>) -> Result<Option<JpegStream<'_>>> {
    if !is_old_style(ifd) {
        return Ok(None);
    }
    let OldJpegData { interchange_stream, strips } = OldJpegData::read(ifd)?;
    let has_image_data =
        |file: &&[u8]| strips.is_empty() || JpegParts::split(file).entropy_data.len() > MAX_PADDING_LEN;
    let file = match strips[..] {
        [_, second, ..] if second.starts_with(SOI_MARKER) => return Ok(None),
        [file] if file.starts_with(SOI_MARKER) && Frame::parse(file).is_ok() => Some(file),
        _ => interchange_stream.filter(has_image_data),
    };
    match file {
        Some(file) => JpegStream::from_file(ifd, file),
        None => join_strips(ifd, interchange_stream, &strips),
    }
    .map(Some)
}

/// The header is in the interchange stream, in the first strip, or in neither.
fn join_strips<'a>(ifd: Ifd<'a>, stream: Option<&[u8]>, strips: &[&'a [u8]]) -> Result<JpegStream<'a>> {
    let Some(first_strip) = strips.first().map(|strip| JpegParts::split(strip)) else {
        bail!(
            "old-style JPEG is missing or truncated: there are no strips, and no JPEG at offset {} of {} bytes",
            ifd.get_u32(tags::JPEG_INTERCHANGE_OFFSET).unwrap_or(0),
            ifd.reader.data.len()
        );
    };
    let size = page::read_size(ifd)?;
    let tile_size = read_tile_size(ifd, size)?;
    let grid = size.div_ceil(tile_size);
    ensure!(grid.width == 1, "old-style JPEG with {} columns of tiles is not supported", grid.width);
    let Some(strips) = strips.get(..grid.height as usize) else {
        bail!("strip offsets are missing: offset count is {}, expected {}", strips.len(), grid.height);
    };

    let stream = JpegParts::split(stream.unwrap_or_default());
    let mut header = concat_header(&[SOI_MARKER, stream.tables, first_strip.tables])?;
    if Frame::parse(&header).is_err() {
        write_header_from_tags(ifd, size, tile_size, &mut header)?;
    }
    let frame = Frame::parse(&header)?;
    let selectors = frame.component_ids().zip(0..).flat_map(|(id, index): (u8, u32)| {
        // A header in the stream has one pair of tables for luma and one for chroma.
        let is_from_tags = stream.tables.is_empty() && first_strip.tables.is_empty();
        [id, 0x11 * index.min(if is_from_tags { 3 } else { 1 }) as u8]
    });
    let default_scan_header =
        [vec![frame.components.len() as u8], selectors.collect(), vec![0, 63, 0]].concat();
    let scan_header = first_strip.scan_header.or(stream.scan_header).unwrap_or(&default_scan_header);
    let entropy_data = strips.iter().map(|strip| JpegParts::split(strip).entropy_data).collect();
    JpegStream::from_strips(ifd, header, scan_header, entropy_data, [tile_size.height, size.height])
}

/// Appends the tables, the restart interval and the frame header that the tags describe.
fn write_header_from_tags(ifd: Ifd, size: Size, tile_size: Size, header: &mut Vec<u8>) -> Result<()> {
    let process = ifd.read_u32(tags::JPEG_PROCESS)?.unwrap_or(BASELINE_PROCESS);
    ensure!(process == BASELINE_PROCESS, "JPEGProc is {process}, expected {BASELINE_PROCESS} (baseline)");
    let component_count = ifd.read_u32(tags::SAMPLES_PER_PIXEL)?.unwrap_or(1);
    let is_planar = component_count > 1 && ifd.read_u32(tags::PLANAR_CONFIGURATION)? == Some(2);
    ensure!(
        matches!(component_count, 1 | 3) && !is_planar,
        "old-style JPEG has SamplesPerPixel {component_count}, expected 1, or 3 in one plane"
    );
    for TagTable { marker, slot, bytes } in read_tag_tables(ifd)? {
        write_segment(header, marker, &[&[slot], bytes]);
    }
    if let Some(interval) = ifd.read_u32(tags::JPEG_RESTART_INTERVAL)? {
        write_segment(header, DRI, &[&(interval as u16).to_be_bytes()]);
    }
    let sampling = if component_count == 3 { read_subsampling(ifd)? } else { Size::PIXEL };
    let mcu_width = 8 * sampling.width;
    ensure!(
        tile_size.width.div_ceil(mcu_width) == size.width.div_ceil(mcu_width),
        "old-style JPEG with tile size {tile_size} for image size {size} is not supported"
    );
    let components = [[1, (sampling.width << 4 | sampling.height) as u8, 0], [2, 0x11, 1], [3, 0x11, 2]];
    let [height, width] = [size.height, size.width].map(|side| (side as u16).to_be_bytes());
    let components = components[..component_count as usize].as_flattened();
    write_segment(
        header,
        BASELINE_FRAME_MARKER,
        &[&[8], &height, &width, &[component_count as u8], components],
    );
    Ok(())
}

/// Returns the tables of each component. If a tag has too few offsets, its last one is repeated.
pub fn read_tag_tables(ifd: Ifd<'_>) -> Result<Vec<TagTable<'_>>> {
    let data = ifd.reader.data;
    let component_count =
        (ifd.read_u32(tags::SAMPLES_PER_PIXEL)?.unwrap_or(1) as usize).min(MAX_COMPONENT_COUNT);
    let mut tables = Vec::new();
    for (tag, name, marker, class) in [
        (tags::JPEG_QUANTIZATION_TABLES, "JPEGQTables", DQT, 0),
        (tags::JPEG_DC_TABLES, "JPEGDCTables", DHT, 0),
        (tags::JPEG_AC_TABLES, "JPEGACTables", DHT, 0x10),
    ] {
        let offsets = ifd.read_values(tag)?;
        for index in 0..component_count {
            let offset = offsets.and_then(|offsets| offsets.get(index).or(offsets.iter().next_back()));
            let offset =
                offset.ok_or_else(|| format_err!("old-style JPEG has no header, and {name} is missing"))?;
            // A Huffman table is 16 code counts, and a symbol for each code.
            let len = match marker {
                DHT => {
                    16 + read_slice(data, offset, 16, name)?
                        .iter()
                        .map(|&count| u64::from(count))
                        .sum::<u64>()
                }
                _ => 64,
            };
            tables.push(TagTable {
                marker,
                slot: class | index as u8,
                bytes: read_slice(data, offset, len, name)?,
            });
        }
    }
    Ok(tables)
}
