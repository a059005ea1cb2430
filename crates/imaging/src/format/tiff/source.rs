//! Copies a TIFF as a source. The tiles and the values of image tags keep their offsets, everything else
//! becomes zeros, and new IFDs with only those tags follow.

use super::document::Subfile;
use super::jpeg_stream::SOI_MARKER;
use super::old_jpeg::{self, OldJpegData};
use super::page::{Compression, MAX_TILE_COUNT, Page};
use super::tags::{IMAGE_TAGS, JPEG_TABLES};
use super::tile_table::TileTable;
use crate::format::bytes::locate_subslice;
use crate::format::converted::check_tile_overlap;
use crate::format::ifd::{Entry, Ifd, TiffReader};
use crate::format::jpeg::metadata::{ICC_SIGNATURE, parse_adobe_header, parse_jfif_header};
use crate::format::jpeg::segments::{APP0, APP2, Segments};
use crate::format::sparse_copy::SparseCopy;
use crate::format::{Result, ensure};

/// `pages` is not empty.
pub fn copy_image_data(pages: &[Subfile]) -> Result<Vec<u8>> {
    let reader = pages[0].ifd.reader;
    let mut copier = PageCopier {
        copy: SparseCopy::new(reader.data),
        tile_count: 0,
        jpeg_len: 0,
        file_len: reader.data.len(),
    };
    copier.copy.keep_slice(&reader.data[..2 * reader.offset_len()])?;
    pages.iter().try_for_each(|&page| copier.keep_page(page))?;

    let mut output = copier.copy.into_file()?;
    let mut pointer_offset = reader.offset_len();
    for &page in pages {
        let entries: Vec<_> = iter_image_entries(page).map(|entry| copy_entry(reader, entry)).collect();
        let pointer = encode_integer(reader, output.len(), reader.offset_len());
        output[pointer_offset..][..pointer.len()].copy_from_slice(&pointer);
        output.extend(encode_integer(reader, entries.len(), reader.count_len()));
        output.extend(entries.concat());
        pointer_offset = output.len();
        output.resize(pointer_offset + reader.offset_len(), 0);
    }
    Ok(output)
}

/// Pages can share tiles, so the totals over all pages are limited.
struct PageCopier<'a> {
    copy: SparseCopy<'a>,
    tile_count: usize,
    /// The length of the JPEG data that has been parsed.
    jpeg_len: u64,
    file_len: usize,
}

impl<'a> PageCopier<'a> {
    /// A page that cannot be decoded keeps its index, and fails when it is viewed.
    fn keep_page(&mut self, subfile: Subfile<'a>) -> Result<()> {
        for entry in iter_image_entries(subfile) {
            match entry.get_values(u64::MAX) {
                Some(values) if entry.tag() == JPEG_TABLES => self.keep_jpeg(values.bytes)?,
                Some(values) => self.copy.keep_slice(values.bytes)?,
                None => {}
            }
        }
        let ifd = subfile.ifd;
        self.tile_count += TileTable::read(ifd).map_or(0, TileTable::offset_count);
        let (tile_count, limit) = (self.tile_count, 2 * MAX_TILE_COUNT);
        ensure!(tile_count <= limit, "total tile count {tile_count} exceeds the limit of {limit}");
        if old_jpeg::is_old_style(ifd) {
            return self.keep_old_jpeg(ifd);
        }
        let Ok(page) = Page::parse(ifd) else { return Ok(()) };
        page.list_tiles().into_iter().flatten().flatten().try_for_each(|tile| match page.compression {
            Compression::Jpeg => self.keep_jpeg(tile),
            _ => self.copy.keep_slice(tile),
        })
    }

    fn keep_old_jpeg(&mut self, ifd: Ifd<'a>) -> Result<()> {
        let Ok(OldJpegData { interchange_stream, strips }) = OldJpegData::read(ifd) else { return Ok(()) };
        let has_header =
            interchange_stream.is_some() || strips.first().is_some_and(|strip| strip.starts_with(SOI_MARKER));
        // Beside a header, the table tags may point anywhere.
        for table in old_jpeg::read_tag_tables(ifd).into_iter().flatten().filter(|_| !has_header) {
            self.copy.keep_slice(table.bytes)?;
        }
        let parts = interchange_stream.into_iter().chain(strips);
        parts.filter(|part| !part.is_empty()).try_for_each(|part| self.keep_jpeg(part))
    }

    /// Omits comments, trailing data, and the payloads of application segments that do not affect the colours.
    fn keep_jpeg(&mut self, data: &'a [u8]) -> Result<()> {
        if !data.starts_with(SOI_MARKER) {
            return self.copy.keep_slice(data);
        }
        self.jpeg_len += data.len() as u64;
        check_tile_overlap(self.jpeg_len, self.file_len)?;
        self.copy.keep_slice(&data[..2])?;
        let mut segments = Segments::new(data);
        let mut has_end_marker = true;
        for segment in segments.by_ref() {
            let Ok(segment) = segment else {
                has_end_marker = false;
                break;
            };
            let payload_start = locate_subslice(data, segment.payload).start;
            let is_profile = segment.marker == APP2 && segment.payload.starts_with(ICC_SIGNATURE);
            let end = match parse_jfif_header(&segment).or(parse_adobe_header(&segment)) {
                Some(header) => payload_start + header.len(),
                None if segment.marker >= APP0 && !is_profile => payload_start,
                None => segment.entropy_range.end,
            };
            // The marker and the length field precede the payload.
            self.copy.keep_slice(&data[payload_start - 4..end])?;
        }
        let end = data.len() - segments.remaining_bytes().len();
        if has_end_marker {
            self.copy.keep_slice(&data[end - 2..end])?;
        }
        // The declared length must stay inside the file.
        self.copy.keep_slice(&data[data.len()..])
    }
}

fn iter_image_entries(page: Subfile<'_>) -> impl Iterator<Item = Entry<'_>> {
    IMAGE_TAGS.iter().filter_map(move |&tag| page.find_entry(tag))
}

/// Values that are out of bounds get the largest count, so that they stay so although the copy can be longer.
fn copy_entry(reader: TiffReader, entry: Entry) -> Vec<u8> {
    let mut bytes = entry.bytes.to_vec();
    if entry.get_values(u64::MAX).is_none() {
        bytes[4..][..reader.offset_len()].fill(u8::MAX);
    }
    bytes
}

/// Encodes `value` as `len` bytes in the file's byte order.
fn encode_integer(reader: TiffReader, value: usize, len: usize) -> Vec<u8> {
    let mut bytes = (value as u64).to_le_bytes()[..len].to_vec();
    if !reader.is_little_endian {
        bytes.reverse();
    }
    bytes
}
