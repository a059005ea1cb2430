//! The items of a file, with their properties, references and data extents.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::extent::Extent;
use super::field_reader::{FieldReader, FullBoxHeader};
use super::properties::{Property, is_alpha_type};
use super::track::{Sequence, Track};
use crate::format::boxes::{IsoBox, find_box, iter_boxes};
use crate::format::{Result, Size, bail, ensure, format_err};
use crate::memory;

/// The limit on the entries of all tables combined. A 200-megapixel photo has about 6,000.
const MAX_ENTRY_COUNT: usize = 200_000;
/// A property index has 15 bits.
const MAX_PROPERTY_COUNT: usize = 1 << 15;

pub type ItemId = u32;

/// The items of a container that is made [from tracks](Container::from_tracks).
pub const COLOUR_TRACK_ID: ItemId = 1;
pub const ALPHA_TRACK_ID: ItemId = 2;

#[derive(Default)]
pub struct Container<'a> {
    pub file: &'a [u8],
    pub primary_id: ItemId,
    items: BTreeMap<ItemId, Item<'a>>,
    references: BTreeMap<ReferenceKey<'a>, Vec<ItemId>>,
    /// Present if the items are the first samples of its tracks.
    pub sequence: Option<Sequence<'a>>,
    entry_count: usize,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ReferenceKey<'a> {
    reference_type: &'a [u8; 4],
    source_id: ItemId,
}

#[derive(Default)]
struct Item<'a> {
    item_type: &'a [u8],
    properties: Vec<Property<'a>>,
    extents: Vec<Extent<'a>>,
    /// Why the data cannot be read, which is an error only if the image needs it.
    unsupported_reason: Option<&'static str>,
}

impl<'a> Container<'a> {
    /// Reads the `meta` box, or the tracks if that has no primary item.
    pub fn parse(file: &'a [u8]) -> Result<Self> {
        let meta_box = find_box(file, b"meta");
        meta_box.iter().try_for_each(IsoBox::ensure_complete)?;
        match meta_box.map(|meta_box| meta_box.body.get(4..).unwrap_or_default()) {
            Some(children) if find_box(children, b"pitm").is_some() || find_box(file, b"moov").is_none() => {
                Self::from_meta_box(file, children)
            }
            _ => Self::from_tracks(file),
        }
    }

    /// Makes an item of the first sample of the colour track, and one of that of any alpha track.
    pub fn from_tracks(file: &'a [u8]) -> Result<Self> {
        let Some(moov_box) = find_box(file, b"moov") else {
            ensure!(
                find_box(file, b"mini").is_none(),
                "the file has a mini box, and that experimental low-overhead header is not supported"
            );
            iter_boxes(file).try_for_each(|iso_box| iso_box.ensure_complete())?;
            bail!("meta box is missing or truncated: file length is {}", file.len());
        };
        let sequence = Sequence::parse(file, moov_box)?;
        let mut container = Self { file, primary_id: COLOUR_TRACK_ID, ..Self::default() };
        for (track, id) in sequence.iter_tracks().zip([COLOUR_TRACK_ID, ALPHA_TRACK_ID]) {
            let item = Item {
                item_type: track.entry.entry_type,
                properties: track.collect_properties(),
                extents: vec![track.samples[0]],
                unsupported_reason: None,
            };
            container.entry_count += item.properties.len();
            container.items.insert(id, item);
        }
        if sequence.is_premultiplied {
            let key = ReferenceKey { reference_type: b"prem", source_id: COLOUR_TRACK_ID };
            container.references.insert(key, vec![ALPHA_TRACK_ID]);
        }
        Ok(Self { sequence: Some(sequence), ..container })
    }

    fn from_meta_box(file: &'a [u8], children: &'a [u8]) -> Result<Self> {
        let find_child = |box_type| find_box(children, box_type).map(|child| child.body);
        let require_child = |box_type: &'static [u8; 4]| {
            find_child(box_type)
                .ok_or_else(|| format_err!("{} box is missing from the meta box", box_type.escape_ascii()))
        };

        let mut container = Self { file, ..Self::default() };
        let mut reader = FieldReader::new(require_child(b"pitm")?, "pitm box");
        let version = reader.read_full_box_header()?.version;
        container.primary_id = reader.read_u16_or_u32(version > 0)?;
        container.parse_item_types(require_child(b"iinf")?)?;
        container.parse_item_locations(require_child(b"iloc")?, find_child(b"idat").unwrap_or_default())?;
        if let Some(body) = find_child(b"iref") {
            container.parse_references(body)?;
        }
        let property_tables = require_child(b"iprp")?;
        let property_boxes = find_box(property_tables, b"ipco").map_or(&[][..], |child| child.body);
        let property_boxes: Vec<_> = iter_boxes(property_boxes).take(MAX_PROPERTY_COUNT).collect();
        for table in iter_boxes(property_tables).filter(|table| table.box_type == b"ipma") {
            container.parse_property_associations(table.body, &property_boxes)?;
        }
        Ok(container)
    }

    /// Detects truncation, also in data that is not decoded: thumbnails, EXIF and sequence frames.
    pub fn ensure_complete(&self) -> Result<()> {
        iter_boxes(self.file)
            .filter(|iso_box| matches!(iso_box.box_type, b"mdat" | b"moov"))
            .try_for_each(|iso_box| iso_box.ensure_complete())?;
        for (&id, item) in &self.items {
            item.extents
                .iter()
                .try_for_each(|extent| extent.read_bytes(format_args!("item {id}")).map(drop))?;
        }
        for track in self.iter_tracks() {
            (0..track.samples.len()).try_for_each(|index| track.read_sample(index).map(drop))?;
        }
        Ok(())
    }

    /// An upper bound on the memory of the container, and of the maps that are derived from it.
    pub fn estimate_memory(&self) -> u64 {
        const BYTES_PER_ENTRY: usize = 256;
        let sample_count: usize = self.iter_tracks().map(|track| track.samples.len()).sum();
        ((16 << 10) + BYTES_PER_ENTRY * self.entry_count + size_of::<Extent>() * sample_count) as u64
    }

    /// Iterates over the colour track and any alpha track, if the items are made from those.
    pub fn iter_tracks(&self) -> impl Iterator<Item = &Track<'a>> {
        self.sequence.iter().flat_map(Sequence::iter_tracks)
    }

    /// Returns the size of item `id`, if it is made from a track.
    pub fn get_track_size(&self, id: ItemId) -> Option<Size> {
        self.iter_tracks().nth(id.checked_sub(COLOUR_TRACK_ID)? as usize).map(|track| track.entry.size)
    }

    pub fn ensure_item_exists(&self, id: ItemId) -> Result<()> {
        ensure!(!self.get_item_type(id).is_empty(), "item {id} is missing from the iinf box");
        Ok(())
    }

    /// Returns an empty slice if item `id` does not exist.
    pub fn get_item_type(&self, id: ItemId) -> &'a [u8] {
        self.items.get(&id).map_or(&[], |item| item.item_type)
    }

    /// Iterates over the properties of item `id`, in the order in which they apply.
    pub fn iter_properties(&self, id: ItemId) -> impl Iterator<Item = Property<'a>> {
        self.items.get(&id).into_iter().flat_map(|item| item.properties.iter().copied())
    }

    /// Returns the body of the first property of item `id` that has `box_type`.
    pub fn find_property(&self, id: ItemId, box_type: &[u8; 4]) -> Option<&'a [u8]> {
        self.iter_properties(id).find(|property| property.box_type == box_type).map(|property| property.body)
    }

    pub fn get_referenced_ids(&self, reference_type: &'a [u8; 4], source_id: ItemId) -> &[ItemId] {
        self.references.get(&ReferenceKey { reference_type, source_id }).map_or(&[], Vec::as_slice)
    }

    /// Maps the id of each image that has an auxiliary alpha image to the id of that alpha image.
    pub fn map_alpha_images(&self) -> BTreeMap<ItemId, ItemId> {
        if let Some(sequence) = &self.sequence {
            return sequence.alpha.iter().map(|_| (COLOUR_TRACK_ID, ALPHA_TRACK_ID)).collect();
        }
        let is_alpha = |id| self.find_property(id, b"auxC").is_some_and(is_alpha_type);
        self.references
            .iter()
            .filter(|(key, _)| key.reference_type == b"auxl" && is_alpha(key.source_id))
            .flat_map(|(key, image_ids)| image_ids.iter().map(|&image_id| (image_id, key.source_id)))
            .collect()
    }

    /// Sums the lengths of the extents that are in bounds. `read_item_data` reports the others.
    pub fn compute_item_len(&self, id: ItemId) -> u64 {
        self.get_extents(id).iter().filter(|extent| extent.bytes.is_some()).map(|extent| extent.len).sum()
    }

    pub fn read_item_data(&self, id: ItemId) -> Result<Cow<'a, [u8]>> {
        if let Some(reason) = self.items.get(&id).and_then(|item| item.unsupported_reason) {
            bail!("item {id} {reason}, which is not supported");
        }
        ensure!(!self.get_extents(id).is_empty(), "item {id} has no data in the iloc box");
        let len = self.compute_item_len(id);
        ensure!(
            len <= self.file.len() as u64,
            "item {id}: length {len} exceeds the file length {}",
            self.file.len()
        );
        let parts = self
            .get_extents(id)
            .iter()
            .map(|extent| extent.read_bytes(format_args!("item {id}")))
            .collect::<Result<Vec<_>>>()?;
        match parts[..] {
            [part] => Ok(part.into()),
            _ => Ok(memory::try_concat(&parts)?.into()),
        }
    }

    pub fn iter_item_ids(&self) -> impl Iterator<Item = ItemId> {
        self.items.keys().copied()
    }

    /// Iterates over the parts of the file that hold the data of item `id`.
    pub fn iter_item_slices(&self, id: ItemId) -> impl Iterator<Item = &'a [u8]> {
        self.get_extents(id).iter().filter_map(|extent| extent.bytes).filter(|bytes| !bytes.is_empty())
    }

    fn get_extents(&self, id: ItemId) -> &[Extent<'a>] {
        self.items.get(&id).map_or(&[], |item| &item.extents)
    }

    /// Enforces `MAX_ENTRY_COUNT`. An entry can occupy zero bytes, so the file length is no bound.
    fn add_entries(&mut self, count: usize) -> Result<()> {
        self.entry_count += count;
        ensure!(
            self.entry_count <= MAX_ENTRY_COUNT,
            "meta box: entry count {} exceeds the limit of {MAX_ENTRY_COUNT}",
            self.entry_count
        );
        Ok(())
    }

    fn parse_item_types(&mut self, body: &'a [u8]) -> Result<()> {
        let mut reader = FieldReader::new(body, "iinf box");
        let version = reader.read_full_box_header()?.version;
        let _entry_count = reader.read_u16_or_u32(version > 0)?;
        for entry in iter_boxes(reader.remaining) {
            self.add_entries(1)?;
            let mut reader = FieldReader::new(entry.body, "infe box");
            // Versions 0 and 1 have no item type, so they cannot describe an image.
            if let version @ 2.. = reader.read_full_box_header()?.version {
                let id = reader.read_u16_or_u32(version > 2)?;
                let item = self.items.entry(id).or_default();
                let is_protected = reader.read_uint(2)? > 0;
                item.unsupported_reason = is_protected.then_some("is encrypted");
                item.item_type = reader.read_bytes(4)?;
            }
        }
        Ok(())
    }

    fn parse_item_locations(&mut self, body: &'a [u8], idat_body: &'a [u8]) -> Result<()> {
        let mut reader = FieldReader::new(body, "iloc box");
        let version = reader.read_full_box_header()?.version;
        let field_sizes = reader.read_uint(2)? as usize;
        let [offset_size, length_size, base_offset_size, index_size] =
            [12, 8, 4, 0].map(|shift| field_sizes >> shift & 15);
        for _ in 0..reader.read_u16_or_u32(version > 1)? {
            let id = reader.read_u16_or_u32(version > 1)?;
            let construction_method = if version > 0 { reader.read_uint(2)? & 15 } else { 0 };
            let source = if construction_method == 0 { self.file } else { idat_body };
            let _data_reference_index = reader.read_uint(2)?;
            let base_offset = reader.read_uint(base_offset_size)?;
            let extent_count = reader.read_uint(2)?;
            self.add_entries(1 + extent_count as usize)?;
            let extents = (0..extent_count).map(|_| {
                let _extent_index = reader.read_bytes(if version > 0 { index_size } else { 0 })?;
                let offset = base_offset.saturating_add(reader.read_uint(offset_size)?);
                let len = match reader.read_uint(length_size)? {
                    0 => (source.len() as u64).saturating_sub(offset),
                    len => len,
                };
                Ok(Extent::new(source, offset, len))
            });
            let extents = extents.collect::<Result<_>>()?;
            let item = self.items.entry(id).or_default();
            if construction_method > 1 {
                item.unsupported_reason = Some("is constructed from the data of other items");
            } else {
                item.extents = extents;
            }
        }
        Ok(())
    }

    fn parse_references(&mut self, body: &'a [u8]) -> Result<()> {
        let mut reader = FieldReader::new(body, "iref box");
        let has_u32_ids = reader.read_full_box_header()?.version > 0;
        for entry in iter_boxes(reader.remaining) {
            let mut reader = FieldReader::new(entry.body, "iref entry");
            let source_id = reader.read_u16_or_u32(has_u32_ids)?;
            let target_count = reader.read_uint(2)?;
            self.add_entries(1 + target_count as usize)?;
            let target_ids =
                (0..target_count).map(|_| reader.read_u16_or_u32(has_u32_ids)).collect::<Result<Vec<_>>>()?;
            let key = ReferenceKey { reference_type: entry.box_type, source_id };
            self.references.entry(key).or_default().extend(target_ids);
        }
        Ok(())
    }

    fn parse_property_associations(&mut self, body: &'a [u8], property_boxes: &[IsoBox<'a>]) -> Result<()> {
        let mut reader = FieldReader::new(body, "ipma box");
        let FullBoxHeader { version, flags } = reader.read_full_box_header()?;
        let association_size = if flags & 1 == 1 { 2 } else { 1 };
        let essential_flag = 1 << (8 * association_size - 1);
        for _ in 0..reader.read_uint(4)? {
            let id = reader.read_u16_or_u32(version > 0)?;
            let association_count = reader.read_uint(1)?;
            self.add_entries(1 + association_count as usize)?;
            let item = self.items.entry(id).or_default();
            item.properties.clear();
            for _ in 0..association_count {
                let association = reader.read_uint(association_size)? as usize;
                let is_essential = association & essential_flag != 0;
                // Indices count from 1, and 0 means no property.
                let Some(index) = (association & !essential_flag).checked_sub(1) else { continue };
                match property_boxes.get(index) {
                    Some(&property_box) => {
                        item.properties.push(Property::from_box(property_box, is_essential))
                    }
                    None if is_essential => {
                        item.unsupported_reason =
                            Some("has an essential property that is not in the ipco box")
                    }
                    None => {}
                }
            }
        }
        Ok(())
    }
}
