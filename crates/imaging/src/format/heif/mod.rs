//! HEIC and AVIF: the HEIF container with the HEVC or AV1 codec.

mod animation;
#[cfg(feature = "avif")]
mod av1;
mod band_converter;
mod codec;
mod colour;
mod container;
mod extent;
mod field_reader;
mod grid;
#[cfg(feature = "heic")]
mod hevc;
mod primary_image;
mod properties;
mod sample_table;
mod samples;
mod source;
mod tile_plan;
mod track;
mod transform;

use std::sync::Arc;

use super::location::LocationScanner;
use super::unsupported::identify_by_brand;
use super::{Format, Image, Inspection, Result, Size};
use container::Container;
use primary_image::{Derivation, PrimaryImage};

#[cfg(feature = "avif")]
pub(super) static AVIF_FORMAT: Format = Format {
    name: "avif",
    display_name: "AVIF",
    media_type: None,
    converted_types: &["image/avif"],
    has_signature: |data| identify_by_brand(data) == Some("AVIF"),
    read_size,
    inspect: inspect_file,
    parse: parse_file,
    may_decode_when_parsed: true,
    copy_image_data: source::copy_image_data,
};

#[cfg(feature = "heic")]
pub(super) static HEIC_FORMAT: Format = Format {
    name: "heic",
    display_name: "HEIC",
    media_type: None,
    converted_types: &["image/heic", "image/heif", "image/heic-sequence", "image/heif-sequence"],
    has_signature: |data| identify_by_brand(data) == Some("HEIC"),
    read_size,
    inspect: inspect_file,
    parse: parse_file,
    may_decode_when_parsed: true,
    copy_image_data: source::copy_image_data,
};

fn read_size(data: &[u8]) -> Result<Size> {
    Ok(Derivation::resolve(&Container::parse(data)?)?.canvas_size)
}

fn parse_file(data: &[u8]) -> Result<Box<dyn Image + '_>> {
    let container = Arc::new(Container::parse(data)?);
    let derivation = Derivation::resolve(&container)?;
    Ok(Box::new(PrimaryImage::new(container, derivation)?))
}

fn inspect_file(data: &[u8], inspection: &mut Inspection) {
    if let Ok(container) = Container::parse(data)
        && let Ok(derivation) = Derivation::resolve(&container)
    {
        inspection.size = derivation.transform.size;
        if let Ok(image) = PrimaryImage::new(Arc::new(container), derivation) {
            inspection.copy_info(image.info());
            inspection.frame_count = image.count_frames();
        }
    }
    // Metadata, and the video of a motion photo, can be anywhere between the coded images.
    inspection.has_location = LocationScanner::new().contains_location(data);
}
