//! TIFF, BigTIFF, and the previews of camera raw files that are TIFFs. The container is parsed here.

mod aspect;
mod camera_raw;
mod colour;
mod compression;
mod content;
mod decode;
mod document;
mod fax;
mod jpeg_stream;
mod jpeg_tile;
mod old_jpeg;
mod page;
mod range;
mod samples;
mod source;
mod tags;
mod tile_reader;
mod tile_table;
mod work_limit;

use std::ops::Range;

use super::ifd::{Ifd, TiffReader};
use super::location::LocationScanner;
use super::{Format, Image, ImageInfo, Inspection, MemoryEstimate, Orientation, Profile, Result, Scale};
use super::{Region, Sink, Size, Strictness, bail, exif};
use aspect::AspectCorrection;
use content::Content;
use document::{Subfile, iter_chain, iter_pages};

pub(super) static FORMAT: Format = Format {
    name: "tiff",
    display_name: "TIFF",
    media_type: None,
    converted_types: &[
        "image/tiff",
        "image/tif",
        "image/x-tiff",
        "image/dng",
        "image/x-adobe-dng",
        "image/x-canon-cr2",
        "image/x-nikon-nef",
        "image/x-pentax-pef",
        "image/x-sony-arw",
    ],
    has_signature: |data| TiffReader::new(data).is_some(),
    read_size: read_first_page_size,
    inspect: inspect_file,
    parse: |data| Ok(Box::new(TiffImage::parse_first_page(read_first_ifd(data)?)?)),
    may_decode_when_parsed: true,
    copy_image_data: |data| source::copy_image_data(&iter_pages(read_first_ifd(data)?)?.collect::<Vec<_>>()),
};

struct TiffImage<'a> {
    first_ifd: Ifd<'a>,
    subfile: Subfile<'a>,
    content: Content<'a>,
    aspect_correction: Option<AspectCorrection>,
    info: ImageInfo,
}

impl<'a> TiffImage<'a> {
    fn parse_first_page(first_ifd: Ifd<'a>) -> Result<Self> {
        Self::parse(first_ifd, document::find_first_page(first_ifd)?)
    }

    fn parse(first_ifd: Ifd<'a>, subfile: Subfile<'a>) -> Result<Self> {
        let content = Content::parse(subfile.ifd)?;
        let stored_info = content.describe();
        let aspect_correction = AspectCorrection::read(subfile.ifd, stored_info.size);
        // An unreadable orientation is ignored, as it is in EXIF.
        let orientation =
            subfile.find_entry(exif::ORIENTATION).and_then(|entry| entry.get_values(u64::MAX)?.get(0));
        let orientation = orientation.and_then(|value| Orientation::from_exif(value.try_into().ok()?));
        let default_orientation =
            if subfile.is_raw_preview { stored_info.orientation } else { Orientation::UPRIGHT };
        let info = ImageInfo {
            size: aspect_correction.map_or(stored_info.size, |correction| correction.output_size),
            orientation: orientation.unwrap_or(default_orientation),
            supports_scaling: stored_info.supports_scaling && aspect_correction.is_none(),
            ..stored_info
        };
        super::converted::check_dimensions(info.size, "image")?;
        Ok(Self { first_ifd, subfile, content, aspect_correction, info })
    }
}

impl Image for TiffImage<'_> {
    fn info(&self) -> &ImageInfo {
        &self.info
    }

    fn colour_profile(&self) -> Option<Profile> {
        // `decode` reports a truncated profile.
        let icc = self.subfile.find_entry(tags::ICC_PROFILE).and_then(|entry| entry.get_values(u64::MAX));
        let profile = self.content.select_profile(icc.and_then(|icc| Profile::from_icc_parts(&[icc.bytes])));
        profile.or_else(|| {
            (self.subfile.is_raw_preview && exif::declares_adobe_rgb(self.first_ifd.reader.data))
                .then_some(Profile::AdobeRgb)
        })
    }

    fn estimate_memory(&self, scale: Scale, thread_count: usize) -> Result<MemoryEstimate> {
        let mut estimate = self.content.estimate_memory(scale, thread_count)?;
        if let Some(correction) = self.aspect_correction {
            estimate = correction.extend_estimate(estimate);
        }
        let decode_bytes = estimate.decode_bytes + document::estimate_memory(self.first_ifd);
        Ok(MemoryEstimate::from_decode_bytes(decode_bytes, self.info.size, estimate.band_height))
    }

    fn decode(&self, strictness: Strictness, scale: Scale, sink: Sink) -> Result<()> {
        self.decode_region(strictness, scale, Region::from_size(self.info.size), sink)
    }

    fn decode_region(&self, strictness: Strictness, scale: Scale, region: Region, sink: Sink) -> Result<()> {
        if strictness == Strictness::Strict {
            document::check_truncation(self.first_ifd, self.subfile)?;
        }
        let Some(correction) = self.aspect_correction else {
            return self.content.decode_region(scale, region, sink);
        };
        let mut enlarger = correction.create_enlarger();
        self.content.decode_region(scale, correction.to_stored_region(region), &mut |band| {
            sink(enlarger.enlarge_band(band)?)
        })
    }

    fn count_frames(&self) -> u32 {
        iter_pages(self.first_ifd).map_or(1, Iterator::count) as u32
    }

    fn parse_pages(&self, indices: Range<u32>) -> Vec<Result<Box<dyn Image + '_>>> {
        let pages = iter_pages(self.first_ifd).into_iter().flatten();
        let selected = pages.take(indices.end as usize).skip(indices.start as usize);
        selected.map(|subfile| Ok(Box::new(TiffImage::parse(self.first_ifd, subfile)?) as _)).collect()
    }
}

fn read_first_page_size(data: &[u8]) -> Result<Size> {
    let first_ifd = read_first_ifd(data)?;
    match document::find_first_page(first_ifd) {
        Ok(Subfile { ifd, .. }) => {
            let size = content::read_size(ifd)?;
            Ok(AspectCorrection::read(ifd, size).map_or(size, |correction| correction.output_size))
        }
        // A camera raw file without a preview can still be inspected for a location.
        Err(error) => content::read_size(first_ifd).ok().filter(|size| size.pixel_count() > 0).ok_or(error),
    }
}

fn inspect_file(data: &[u8], inspection: &mut Inspection) {
    let mut scanner = LocationScanner::new();
    // Metadata can be anywhere between the strips. The scanner covers neither BigTIFF nor later pages.
    inspection.has_location = scanner.contains_location(data);
    let Ok(first_ifd) = read_first_ifd(data) else { return };
    inspection.has_location = inspection.has_location
        || iter_chain(first_ifd).map_while(Result::ok).any(|ifd| scanner.has_gps_location(ifd));
    inspection.frame_count = iter_pages(first_ifd).map_or(1, Iterator::count) as u32;
    if let Ok(image) = TiffImage::parse_first_page(first_ifd) {
        inspection.copy_info(&image.info);
    }
}

fn read_first_ifd(data: &[u8]) -> Result<Ifd<'_>> {
    if let Some(reader) = TiffReader::new(data)
        && let Some(offset) = reader.first_ifd_offset()
    {
        return reader.read_ifd(offset);
    }
    bail!("TIFF header is truncated: file length is {}", data.len())
}
