//! Decodes a page as one JPEG, which is streamed and can be scaled. Several strips are joined as the restart
//! intervals of one scan, so that the decoder is set up once.

use std::io;

use super::colour::YCbCrConverter;
use super::page::{Compression, Page, Photometric};
use crate::format::bytes::locate_subslice;
use crate::format::ifd::Ifd;
use crate::format::jpeg::metadata::{parse_jfif_header, read_profile};
use crate::format::jpeg::segment_writer::write_segment;
use crate::format::jpeg::segments::{DRI, EOI, RST0, RST7, SOI, SOS, Segments};
use crate::format::jpeg::segments::{get_restart_code, read_header_segments};
use crate::format::jpeg::{Frame, JpegImage};
use crate::format::{Image, ImageInfo, MemoryEstimate, Profile, Raster, Region, Result, Scale, Sink, Size};
use crate::format::{Strictness, ensure, format_err};
use crate::memory;

pub const SOI_MARKER: &[u8] = &[0xff, SOI];
/// Tables and metadata are copied while parsing, before memory is reserved.
const MAX_HEADER_LEN: usize = 1 << 20;

pub struct JpegStream<'a> {
    pub info: ImageInfo,
    layout: Layout<'a>,
    ycbcr_converter: Option<YCbCrConverter>,
    /// Whether the samples are the inverse of what the JPEG decoder outputs.
    is_inverted: bool,
}

enum Layout<'a> {
    /// `prefix` replaces the SOI marker of `file`.
    Single { prefix: Vec<u8>, file: &'a [u8] },
    /// `header` ends with the scan header, and `strips` are entropy-coded data.
    Joined { header: Vec<u8>, strips: Vec<&'a [u8]>, intervals_per_strip: usize },
}

/// A JPEG, or a part of one, split at its first scan header.
pub struct JpegParts<'a> {
    /// The segments after SOI and before SOS.
    pub tables: &'a [u8],
    /// The payload of SOS.
    pub scan_header: Option<&'a [u8]>,
    pub entropy_data: &'a [u8],
}

impl<'a> JpegParts<'a> {
    /// `data` starts with SOI, SOS or entropy-coded data.
    pub fn split(data: &'a [u8]) -> Self {
        let (tables, remaining) = match data {
            [0xff, SOI, ..] => {
                let mut segments = Segments::with_stop_marker(data, SOS);
                let last_segment = segments.by_ref().map_while(Result::ok).last();
                let end = last_segment.map_or(2, |segment| segment.entropy_range.start);
                let remaining = segments.remaining_bytes();
                (&data[2..end], &data[data.len() - remaining.len() - 2..])
            }
            _ => (&data[..0], data),
        };
        if let [0xff, SOS, high, low, rest @ ..] = remaining
            && let Some(len) = usize::from(u16::from_be_bytes([*high, *low])).checked_sub(2)
            && let Some((scan_header, entropy_data)) = rest.split_at_checked(len)
        {
            return Self { tables, scan_header: Some(scan_header), entropy_data };
        }
        let entropy_data = if data.starts_with(SOI_MARKER) { &data[..0] } else { data };
        Self { tables, scan_header: None, entropy_data }
    }
}

/// The segments that precede those of each tile: SOI, the colour transform, and the page's tables.
pub fn create_prefix(page: &Page) -> Result<Vec<u8>> {
    let transform = [u8::from(matches!(page.photometric, Photometric::YCbCr { .. }))];
    let tables = page.jpeg_tables.get(2..page.jpeg_tables.len().saturating_sub(2)).unwrap_or_default();
    concat_header(&[b"\xff\xd8\xff\xee\0\x0eAdobe\0\x64\0\0\0\0", &transform, tables])
}

pub fn concat_header(parts: &[&[u8]]) -> Result<Vec<u8>> {
    let len: usize = parts.iter().map(|part| part.len()).sum();
    ensure!(len <= MAX_HEADER_LEN, "JPEG header length {len} exceeds the limit of {MAX_HEADER_LEN}");
    Ok(memory::try_concat(parts)?)
}

/// Returns `None` if `file` is to be converted as JFIF specifies. A JFIF header overrides the tags.
pub fn read_ycbcr_converter(ifd: Ifd, file: &[u8]) -> Option<YCbCrConverter> {
    YCbCrConverter::read(ifd)
        .filter(|_| read_header_segments(file).all(|segment| parse_jfif_header(&segment).is_none()))
}

impl<'a> JpegStream<'a> {
    /// `file` starts with SOI.
    pub fn from_file(ifd: Ifd, file: &'a [u8]) -> Result<Self> {
        Self::new(ifd, Layout::Single { prefix: SOI_MARKER.to_vec(), file })
    }

    /// `header` is SOI, the tables and the frame header, whose height is replaced with `page_height`.
    pub fn from_strips(
        ifd: Ifd,
        mut header: Vec<u8>,
        scan_header: &[u8],
        strips: Vec<&'a [u8]>,
        [strip_height, page_height]: [u32; 2],
    ) -> Result<Self> {
        set_frame_height(&mut header, page_height)?;
        let frame = Frame::parse(&header)?;
        frame.ensure_supported()?;
        let component_count = frame.components.len();
        ensure!(
            frame.is_sequential()
                && !frame.is_arithmetic()
                && scan_header.first() == Some(&(component_count as u8)),
            "JPEG strips are not one sequential Huffman-coded scan of {component_count} components"
        );
        let mut intervals_per_strip = 1;
        if strips.len() > 1 {
            let mcu_height = frame.mcu_size().height;
            let mcu_count = strip_height / mcu_height * frame.mcu_grid().width;
            let interval = read_restart_interval(&header).map_or(mcu_count, u32::from);
            ensure!(
                strip_height.is_multiple_of(mcu_height)
                    && mcu_count.is_multiple_of(interval)
                    && interval <= 0xffff,
                "JPEG strips of {strip_height} rows are not whole restart intervals of {interval} MCUs \
                 with {mcu_height} rows"
            );
            write_segment(&mut header, DRI, &[&(interval as u16).to_be_bytes()]);
            intervals_per_strip = (mcu_count / interval) as usize;
        }
        write_segment(&mut header, SOS, &[scan_header]);
        Self::new(ifd, Layout::Joined { header, strips, intervals_per_strip })
    }

    /// Returns `None` unless the page's strips form one JPEG of its size. Any error is left to the tile decoder.
    pub fn from_page(page: &Page<'a>) -> Option<Self> {
        let is_inverted = match page.photometric {
            Photometric::WhiteIsZero | Photometric::Cmyk => true,
            Photometric::BlackIsZero | Photometric::Rgb | Photometric::YCbCr { .. } => false,
            Photometric::Palette | Photometric::Lab { .. } => return None,
        };
        let component_count = page.photometric.sample_count();
        let is_candidate = page.compression == Compression::Jpeg
            && page.tile_grid().width == 1
            && (page.plane_count, page.samples_per_plane) == (1, component_count)
            && (page.tile_count() == 1 || page.tile_size.height.is_multiple_of(8));
        let strips = is_candidate.then(|| page.list_tiles().ok())??.into_iter();
        let strips: Vec<_> =
            strips.map(|strip| strip.filter(|strip| strip.starts_with(SOI_MARKER))).collect::<Option<_>>()?;
        let prefix = create_prefix(page).ok()?;
        let stream = match strips[..] {
            [file] if Frame::parse(file).ok()?.size == page.size => {
                Self::new(page.ifd, Layout::Single { prefix, file }).ok()?
            }
            _ => Self::join_complete_strips(page, &prefix, &strips)?,
        };
        (stream.info.size == page.size && stream.count_components().ok()? == component_count)
            .then_some(Self { is_inverted, ..stream })
    }

    /// Returns `None` unless the headers of `strips` are equal, apart from the height of the last.
    fn join_complete_strips(page: &Page, prefix: &[u8], strips: &[&'a [u8]]) -> Option<Self> {
        let parts: Vec<_> = strips.iter().map(|strip| JpegParts::split(strip)).collect();
        let (first, (last, others)) = (&parts[0], parts.split_last()?);
        let header = concat_header(&[prefix, first.tables]).ok()?;
        let mut last_header = concat_header(&[prefix, last.tables]).ok()?;
        let height = Frame::parse(&header).ok()?.size.height;
        let last_heights = page.compute_visible_size(others.len()).height..=height;
        let has_valid_heights = (others.is_empty() || height == page.tile_size.height)
            && last_heights.contains(&Frame::parse(&last_header).ok()?.size.height);
        set_frame_height(&mut last_header, height).ok()?;
        let can_join = has_valid_heights
            && last_header == header
            && others.iter().all(|part| part.tables == first.tables)
            && parts.iter().all(|part| part.scan_header == first.scan_header)
            // Each strip would number its own restart markers from 0.
            && read_restart_interval(&header).is_none();
        let scan_header = first.scan_header.filter(|_| can_join)?;
        let entropy_data = parts.iter().map(|part| part.entropy_data).collect();
        Self::from_strips(
            page.ifd,
            header,
            scan_header,
            entropy_data,
            [page.tile_size.height, page.size.height],
        )
        .ok()
    }

    fn new(ifd: Ifd, layout: Layout<'a>) -> Result<Self> {
        let ImageInfo { size, orientation, supports_scaling, .. } =
            *JpegImage::parse(layout.header())?.info();
        Ok(Self {
            info: ImageInfo { orientation, supports_scaling, ..ImageInfo::new(size) },
            ycbcr_converter: read_ycbcr_converter(ifd, layout.header()),
            layout,
            is_inverted: false,
        })
    }

    /// Fails if the JPEG's coding process is not supported.
    pub fn count_components(&self) -> Result<usize> {
        let frame = Frame::parse(self.layout.header())?;
        frame.ensure_supported().map(|()| frame.components.len())
    }

    pub fn read_profile(&self) -> Option<Profile> {
        read_profile(self.layout.header())
    }

    pub fn estimate_memory(&self, scale: Scale, thread_count: usize) -> Result<MemoryEstimate> {
        let estimate = JpegImage::parse(self.layout.header())?.estimate_memory(scale, thread_count)?;
        let file_len = self.layout.compute_max_len() as u64;
        // The decoder records 48 bytes for each restart interval, but has seen only the header's length.
        let interval_bytes = match self.layout {
            Layout::Single { .. } => 0,
            Layout::Joined { .. } => {
                48 * (file_len / 3).min(self.info.size.div_ceil(Size::new(8u8, 8u8)).pixel_count())
            }
        };
        let converted_band_bytes =
            3 * u64::from(scale.apply(self.info.size).width) * u64::from(estimate.band_height);
        let decode_bytes = estimate.decode_bytes + file_len + interval_bytes + converted_band_bytes;
        Ok(MemoryEstimate::from_decode_bytes(decode_bytes, self.info.size, estimate.band_height))
    }

    pub fn decode_region(&self, scale: Scale, region: Region, sink: Sink) -> Result<()> {
        let file = self.layout.assemble_file()?;
        let image = JpegImage::parse(&file)?;
        // The page's tables could hold another frame header.
        let (size, expected_size) = (image.info().size, self.info.size);
        ensure!(size == expected_size, "embedded JPEG has size {size}, expected {expected_size}");
        image.decode_region(Strictness::Strict, scale, region, &mut |band| {
            sink(match (band, &self.ycbcr_converter) {
                (Raster::YCbCr { planes, subsampling }, Some(converter)) => {
                    Raster::Packed(converter.convert_planes(&planes, subsampling)?)
                }
                (Raster::Packed(mut plane), _) if self.is_inverted => {
                    plane.data.iter_mut().for_each(|sample| *sample = !*sample);
                    Raster::Packed(plane)
                }
                (band, _) => band,
            })
        })
    }
}

impl Layout<'_> {
    /// Data that starts with SOI and includes the frame header.
    fn header(&self) -> &[u8] {
        match self {
            Self::Single { file, .. } => file,
            Self::Joined { header, .. } => header,
        }
    }

    fn compute_max_len(&self) -> usize {
        match self {
            Self::Single { prefix, file } => prefix.len() + file.len(),
            Self::Joined { header, strips, .. } => {
                header.len() + strips.iter().map(|strip| strip.len() + 2).sum::<usize>()
            }
        }
    }

    fn assemble_file(&self) -> io::Result<Vec<u8>> {
        let (header, strips, intervals_per_strip) = match self {
            Self::Single { prefix, file } => return memory::try_concat(&[prefix, &file[2..]]),
            Self::Joined { header, strips, intervals_per_strip } => (header, strips, intervals_per_strip),
        };
        let mut file = memory::try_with_capacity(self.compute_max_len())?;
        file.extend(header);
        for (strip, strip_count) in strips.iter().zip(1..) {
            let is_last = strip_count == strips.len();
            file.extend(trim_markers(strip));
            file.extend([
                0xff,
                if is_last { EOI } else { get_restart_code(strip_count * intervals_per_strip - 1) },
            ]);
        }
        Ok(file)
    }
}

/// Removes EOI and what follows it, and a restart marker at either end.
fn trim_markers(strip: &[u8]) -> &[u8] {
    let mut data = &strip[..memchr::memmem::find(strip, &[0xff, EOI]).unwrap_or(strip.len())];
    if let [0xff, RST0..=RST7, rest @ ..] = data {
        data = rest;
    }
    if let [rest @ .., 0xff, RST0..=RST7] = data { rest } else { data }
}

fn read_restart_interval(header: &[u8]) -> Option<u16> {
    let segment = read_header_segments(header).filter(|segment| segment.marker == DRI).last()?;
    Some(u16::from_be_bytes(*segment.payload.first_chunk()?)).filter(|&interval| interval > 0)
}

fn set_frame_height(header: &mut [u8], height: u32) -> Result<()> {
    let frame_header = read_header_segments(header).find(|segment| segment.is_frame_header());
    let field = frame_header.and_then(|segment| segment.payload.get(1..3));
    let field = field.ok_or_else(|| format_err!("JPEG strips have no SOF frame header"))?;
    let range = locate_subslice(header, field);
    header[range].copy_from_slice(&(height as u16).to_be_bytes());
    Ok(())
}
