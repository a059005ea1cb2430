//! Copies a HEIF file as a source. Everything that the primary image and the frames do not need becomes zeros:
//! EXIF, XMP, thumbnails, depth and gain maps, names, descriptions, dates, audio and video.

use std::sync::Arc;

use super::container::Container;
use super::field_reader::FieldReader;
use super::primary_image::{Derivation, PrimaryImage};
use super::properties::DECODED_TYPES;
use super::track::{ENTRY_FIELDS_LEN, ENTRY_SIZE_OFFSET, Track};
use crate::format::Result;
use crate::format::boxes::{IsoBox, find_box, iter_boxes};
use crate::format::sparse_copy::SparseCopy;

const METADATA_ITEM_TYPES: [&[u8; 4]; 3] = [b"Exif", b"mime", b"uri "];
/// The version and the flags.
const FULL_BOX_HEADER_LEN: usize = 4;

pub fn copy_image_data(data: &[u8]) -> Result<Vec<u8>> {
    let container = Arc::new(Container::parse(data)?);
    let image = PrimaryImage::new(container.clone(), Derivation::resolve(&container)?)?;
    let mut copy = SparseCopy::new(data);
    let grid_ids = container.iter_item_ids().filter(|&id| container.get_item_type(id) == b"grid");
    for slice in grid_ids.chain(image.iter_tile_ids()).flat_map(|id| container.iter_item_slices(id)) {
        copy.keep_slice(slice)?;
    }
    // The decoder requires every item and these boxes to be in bounds. An empty slice extends the file.
    for slice in container.iter_item_ids().flat_map(|id| container.iter_item_slices(id)) {
        copy.keep_slice(&slice[slice.len()..])?;
    }
    for iso_box in iter_boxes(data) {
        copy.keep_slice(iso_box.header)?;
        match iso_box.box_type {
            b"ftyp" => copy.keep_slice(iso_box.body)?,
            b"meta" | b"mdat" | b"moov" => copy.keep_slice(&iso_box.body[iso_box.body.len()..])?,
            _ => {}
        }
    }
    if container.sequence.is_none() {
        let meta_body = find_box(data, b"meta").and_then(|meta_box| meta_box.body.get(FULL_BOX_HEADER_LEN..));
        iter_boxes(meta_body.unwrap_or_default()).try_for_each(|child| keep_meta_child(&mut copy, child))?;
    }
    let animation = image.animation.as_ref();
    for track in animation.map_or(&container, |animation| &animation.container).iter_tracks() {
        keep_track(&mut copy, track)?;
        for sample in track.samples.iter().filter_map(|sample| sample.bytes) {
            copy.keep_slice(if animation.is_some() { sample } else { &sample[sample.len()..] })?;
        }
    }
    if animation.is_some() || container.sequence.is_some() {
        let moov_body = find_box(data, b"moov").map_or(&[][..], |moov_box| moov_box.body);
        iter_boxes(moov_body).try_for_each(|child| copy.keep_slice(child.header))?;
    }
    Ok(copy.into_file()?)
}

fn keep_meta_child<'a>(copy: &mut SparseCopy<'a>, child: IsoBox<'a>) -> Result<()> {
    copy.keep_slice(child.header)?;
    match child.box_type {
        b"pitm" | b"iloc" | b"iref" => copy.keep_slice(child.body),
        b"iinf" => keep_item_types(copy, child.body),
        b"iprp" => iter_boxes(child.body).try_for_each(|table| keep_property_table(copy, table)),
        _ => Ok(()),
    }
}

fn keep_item_types<'a>(copy: &mut SparseCopy<'a>, body: &'a [u8]) -> Result<()> {
    let mut reader = FieldReader::new(body, "iinf box");
    let version = reader.read_full_box_header()?.version;
    let _entry_count = reader.read_u16_or_u32(version > 0)?;
    copy.keep_slice(&body[..body.len() - reader.remaining.len()])?;
    iter_boxes(reader.remaining).try_for_each(|entry| {
        // The id, the protection index and the type precede the item's name.
        let fields_len = FULL_BOX_HEADER_LEN + if entry.body.first() > Some(&2) { 10 } else { 8 };
        let fields = entry.body.get(..fields_len).unwrap_or(entry.body);
        let is_metadata = METADATA_ITEM_TYPES.iter().any(|item_type| fields.ends_with(*item_type));
        copy.keep_slice(entry.header)?;
        // An item of version 0 is ignored.
        if is_metadata { Ok(()) } else { copy.keep_slice(fields) }
    })
}

fn keep_property_table<'a>(copy: &mut SparseCopy<'a>, table: IsoBox<'a>) -> Result<()> {
    copy.keep_slice(table.header)?;
    match table.box_type {
        b"ipma" => copy.keep_slice(table.body),
        b"ipco" => keep_properties(copy, table.body),
        _ => Ok(()),
    }
}

fn keep_properties<'a>(copy: &mut SparseCopy<'a>, boxes: &'a [u8]) -> Result<()> {
    iter_boxes(boxes).try_for_each(|property| {
        copy.keep_slice(property.header)?;
        if DECODED_TYPES.contains(&property.box_type) || property.box_type == b"auxi" {
            copy.keep_slice(property.body)
        } else {
            Ok(())
        }
    })
}

fn keep_track<'a>(copy: &mut SparseCopy<'a>, track: &Track<'a>) -> Result<()> {
    let header = &track.header;
    [header.version, header.id, header.matrix].into_iter().try_for_each(|field| copy.keep_slice(field))?;
    let mut parent_body = track.body;
    for next_parent_type in [Some(b"mdia"), Some(b"minf"), Some(b"stbl"), None] {
        iter_boxes(parent_body).try_for_each(|child| keep_track_descendant(copy, child))?;
        let next_parent = next_parent_type.and_then(|box_type| find_box(parent_body, box_type));
        parent_body = next_parent.map_or(&[], |parent| parent.body);
    }
    Ok(())
}

fn keep_track_descendant<'a>(copy: &mut SparseCopy<'a>, child: IsoBox<'a>) -> Result<()> {
    copy.keep_slice(child.header)?;
    match child.box_type {
        b"co64" | b"stco" | b"stsc" | b"stsz" | b"tref" => copy.keep_slice(child.body),
        // The handler's name follows its type.
        b"hdlr" => child.body.get(..12).map_or(Ok(()), |fields| copy.keep_slice(fields)),
        b"stsd" => {
            let entry = child.body.get(8..).and_then(|entries| iter_boxes(entries).next());
            let Some(entry) = entry.filter(|entry| entry.body.len() >= ENTRY_FIELDS_LEN) else {
                return Ok(());
            };
            copy.keep_slice(entry.header)?;
            copy.keep_slice(&entry.body[ENTRY_SIZE_OFFSET..][..4])?;
            keep_properties(copy, &entry.body[ENTRY_FIELDS_LEN..])
        }
        _ => Ok(()),
    }
}
