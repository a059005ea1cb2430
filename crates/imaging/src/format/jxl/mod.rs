//! JPEG XL, as a bare codestream or in a container.

mod codestream;
mod container;
mod fields;
mod frame_header;
mod icc;
mod image_header;
mod layout;

use std::io::Read;

use jxl::api::{JxlColorEncoding, JxlColorProfile, JxlPrimaries, JxlTransferFunction};
use jxl_bitstream::Bitstream;

use super::animation::{self, DecodedFrame, Disposal, Frames};
use super::boxes::{IsoBox, find_box, iter_boxes};
use super::converted::catch_decoder_panic;
use super::location::LocationScanner;
use super::{Channels, Plane, Strictness};
use super::{Format, Image, ImageInfo, Inspection, MemoryEstimate, Profile, Raster, Result, Scale, Sink};
use crate::memory;
use codestream::Codestream;
use container::{CONTAINER_SIGNATURE, get_container, read_codestream};
use image_header::{CODESTREAM_SIGNATURE, ImageHeader, MAX_SIZE_FIELDS_LEN, read_image_size};
use layout::Layout;

pub(super) static FORMAT: Format = Format {
    name: "jxl",
    display_name: "JPEG XL",
    media_type: None,
    converted_types: &["image/jxl"],
    has_signature: |data| data.starts_with(CODESTREAM_SIGNATURE) || data.starts_with(CONTAINER_SIGNATURE),
    read_size: |data| read_image_size(&mut Bitstream::new(&read_codestream(data, MAX_SIZE_FIELDS_LEN)?)),
    inspect: inspect_file,
    parse: |data| Ok(Box::new(JxlImage::parse(data)?)),
    may_decode_when_parsed: true,
    copy_image_data,
};

struct JxlImage<'a> {
    data: &'a [u8],
    info: ImageInfo,
    profile: Option<Profile>,
    layout: Layout,
}

impl<'a> JxlImage<'a> {
    /// Reads the headers of the image and of every frame.
    fn parse(data: &'a [u8]) -> Result<Self> {
        let layout = Layout::parse(data)?;
        let codestream = Codestream::open(data, layout.max_frame_samples())?;
        let is_recompressed_jpeg = find_box(get_container(data), b"jbrd").is_some();
        let info = ImageInfo {
            orientation: layout.header.orientation,
            is_lossless: !layout.header.is_xyb && !is_recompressed_jpeg,
            has_alpha: codestream.channels.has_alpha(),
            // An animation's canvas is RGBA.
            is_animated: codestream.channels != Channels::Cmyk && layout.count_visible_frames() > 1,
            ..ImageInfo::new(layout.header.size)
        };
        Ok(Self { data, info, profile: codestream.output_profile().and_then(convert_profile), layout })
    }
}

impl Image for JxlImage<'_> {
    fn info(&self) -> &ImageInfo {
        &self.info
    }

    fn colour_profile(&self) -> Option<Profile> {
        self.profile.clone()
    }

    fn estimate_memory(&self, _: Scale, thread_count: usize) -> Result<MemoryEstimate> {
        let size = self.info.size;
        // The decoder copies each frame's sections.
        let decode_bytes = self.layout.estimate_decoder_bytes(thread_count)
            + 4 * size.pixel_count()
            + 2 * self.data.len() as u64;
        Ok(MemoryEstimate {
            pixel_count: self.layout.count_pixels(),
            ..MemoryEstimate::from_decode_bytes(decode_bytes, size, size.height)
        })
    }

    fn decode(&self, _: Strictness, _: Scale, sink: Sink) -> Result<()> {
        iter_boxes(get_container(self.data))
            .filter(|iso_box| {
                matches!(iso_box.box_type, b"jxlc" | b"jxlp" | b"Exif" | b"xml " | b"brob" | b"jbrd")
            })
            .try_for_each(|iso_box| iso_box.ensure_complete())?;
        let frame = Codestream::open(self.data, self.layout.max_frame_samples())?.decode_next_frame()?;
        Ok(sink(Raster::Packed(frame))?)
    }

    fn count_frames(&self) -> u32 {
        if self.info.is_animated { self.layout.count_visible_frames() } else { 1 }
    }

    /// The decoder composites the frames itself.
    fn decode_frames(&self) -> Frames<'_> {
        let frame_sizes = std::iter::repeat_n(self.info.size, self.layout.count_visible_frames() as usize);
        let codestream = animation::check_total_pixels(frame_sizes.clone(), self.data.len())
            .and_then(|_| Codestream::open(self.data, self.layout.max_frame_samples()));
        let mut codestream = match codestream {
            Ok(codestream) => codestream,
            Err(error) => return Box::new(std::iter::once(Err(error))),
        };
        Box::new(frame_sizes.map(move |size| {
            let mut pixels = Plane::new(size, Channels::Rgba)?;
            pixels.paste(&codestream.decode_next_frame()?, 0, 0);
            Ok(DecodedFrame { pixels, left: 0, top: 0, is_blended: false, disposal: Disposal::Keep })
        }))
    }
}

/// A bare codestream has no metadata.
fn copy_image_data(data: &[u8]) -> Result<Vec<u8>> {
    let mut output = memory::try_with_capacity(data.len())?;
    output.extend_from_slice(&data[..data.len() - get_container(data).len()]);
    for IsoBox { box_type, header, body, .. } in iter_boxes(get_container(data)) {
        if matches!(box_type, b"ftyp" | b"jxll" | b"jxlc" | b"jxlp") {
            output.extend_from_slice(header);
            output.extend_from_slice(body);
        } else if box_type == b"jbrd" {
            // Its presence shows that the image is lossy, but its body holds the JPEG's comments.
            output.extend(b"\0\0\0\x08jbrd");
        }
    }
    Ok(output)
}

/// Converts HDR to H.273 code points, because the crate's ICC profile for it applies its own tone mapping.
fn convert_profile(profile: &JxlColorProfile) -> Option<Profile> {
    let transfer = match profile.transfer_function() {
        Some(JxlTransferFunction::PQ) => 16,
        Some(JxlTransferFunction::HLG) => 18,
        _ => {
            let icc = catch_decoder_panic("JPEG XL", || profile.try_as_icc().ok_or("no ICC profile")).ok()?;
            return Profile::from_icc_parts(&[&icc]);
        }
    };
    let primaries = match profile {
        JxlColorProfile::Simple(JxlColorEncoding::RgbColorSpace { primaries, .. }) => match primaries {
            JxlPrimaries::SRGB => 1,
            JxlPrimaries::P3 => 12,
            _ => 9,
        },
        _ => 1,
    };
    Some(Profile::Cicp { primaries, transfer })
}

fn inspect_file(data: &[u8], inspection: &mut Inspection) {
    /// Covers every field of the image header at its longest, apart from extensions.
    const MAX_HEADER_LEN: usize = 64 << 10;
    if let Ok(codestream) = read_codestream(data, MAX_HEADER_LEN)
        && let Ok(header) = ImageHeader::read(&mut Bitstream::new(&codestream))
    {
        inspection.orientation = header.orientation.to_exif();
        inspection.has_alpha = header.has_alpha();
        if header.has_animation {
            inspection.frame_count = Layout::parse(data).map_or(1, |layout| layout.count_visible_frames());
        }
    }
    let mut scanner = LocationScanner::new();
    inspection.has_location =
        iter_boxes(get_container(data)).any(|iso_box| has_location(iso_box, &mut scanner));
}

fn has_location(iso_box: IsoBox, scanner: &mut LocationScanner) -> bool {
    /// Initializing a Brotli decoder takes about as long as decompressing this many bytes.
    const MIN_DECOMPRESSION_COST: usize = 64 << 10;
    match (iso_box.box_type, iso_box.body) {
        (b"jxlc" | b"jxlp", _) => false,
        // The body starts with the type of the compressed box.
        (b"brob", [_, _, _, _, compressed @ ..]) => {
            let mut decompressed = Vec::new();
            let mut reader = brotli_decompressor::Decompressor::new(compressed, 4096)
                .take(scanner.remaining_budget() as u64);
            // On an error, the output so far is still scanned.
            let _ = catch_decoder_panic("Brotli", || reader.read_to_end(&mut decompressed));
            scanner.consume_budget(decompressed.len().max(MIN_DECOMPRESSION_COST))
                || scanner.contains_location(&decompressed)
        }
        (_, body) => scanner.contains_location(body),
    }
}
