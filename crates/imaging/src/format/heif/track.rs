//! The `moov` box: the colour and alpha tracks of an image sequence.

use super::extent::Extent;
use super::field_reader::FieldReader;
use super::properties::{Property, is_alpha_type};
use super::sample_table::read_samples;
use crate::format::boxes::{IsoBox, find_box, iter_boxes};
use crate::format::{Result, Size, bail, ensure, format_err};

/// The offset of the width and height in a visual sample entry.
pub const ENTRY_SIZE_OFFSET: usize = 24;
/// The length of the fields of a visual sample entry, which precede its boxes.
pub const ENTRY_FIELDS_LEN: usize = 78;

pub struct Sequence<'a> {
    pub colour: Track<'a>,
    pub alpha: Option<Track<'a>>,
    pub is_premultiplied: bool,
}

impl<'a> Sequence<'a> {
    /// Selects the first image track that is neither a thumbnail nor auxiliary.
    pub fn parse(file: &'a [u8], moov_box: IsoBox<'a>) -> Result<Self> {
        moov_box.ensure_complete()?;
        let iter_tracks =
            || iter_boxes(moov_box.body).filter(|child| child.box_type == b"trak").map(|child| child.body);
        let colour_body = iter_tracks().find(|&body| {
            read_handler_type(body) == Some(b"pict")
                && [b"auxl", b"thmb"].into_iter().all(|box_type| find_references(body, box_type).is_empty())
        });
        let Some(colour_body) = colour_body else {
            let is_video = iter_tracks().any(|body| read_handler_type(body) == Some(b"vide"));
            ensure!(!is_video, "the file is a video: it has a video track, and no image item or image track");
            bail!("the file has no image item and no image track");
        };
        let colour = Track::parse(file, colour_body)?;
        // A depth map is auxiliary too. Early encoders wrote no `auxi` box for alpha.
        let alpha_body = iter_tracks().find(|&body| {
            find_references(body, b"auxl").contains(&colour.header.id.try_into().unwrap_or_default())
                && SampleEntry::parse(body).is_ok_and(|entry| {
                    find_box(entry.boxes, b"auxi").is_none_or(|aux_type| is_alpha_type(aux_type.body))
                })
        });
        let alpha = alpha_body.map(|body| Track::parse(file, body)).transpose()?;
        Ok(Self { is_premultiplied: !find_references(colour_body, b"prem").is_empty(), colour, alpha })
    }

    pub fn iter_tracks(&self) -> impl Iterator<Item = &Track<'a>> {
        [&self.colour].into_iter().chain(&self.alpha)
    }
}

pub struct Track<'a> {
    /// The body of the `trak` box.
    pub body: &'a [u8],
    pub header: TrackHeader<'a>,
    pub entry: SampleEntry<'a>,
    /// At least one.
    pub samples: Vec<Extent<'a>>,
}

impl<'a> Track<'a> {
    fn parse(file: &'a [u8], body: &'a [u8]) -> Result<Self> {
        Ok(Self {
            body,
            header: TrackHeader::parse(require_descendant(body, &[b"tkhd"])?)?,
            entry: SampleEntry::parse(body)?,
            samples: read_samples(file, require_descendant(body, &[b"mdia", b"minf", b"stbl"])?)?,
        })
    }

    /// Returns the boxes of the sample entry, and the track's matrix as the equivalent properties.
    pub fn collect_properties(&self) -> Vec<Property<'a>> {
        /// As many as an item can have.
        const MAX_COUNT: usize = 255;
        let boxes = iter_boxes(self.entry.boxes).take(MAX_COUNT);
        let mut properties: Vec<_> = boxes.map(|child| Property::from_box(child, false)).collect();
        if !properties.iter().any(|property| matches!(property.box_type, b"imir" | b"irot")) {
            properties.extend(self.header.convert_matrix());
        }
        properties
    }

    pub fn read_sample(&self, index: usize) -> Result<&'a [u8]> {
        let sample = self.samples.get(index).ok_or_else(|| {
            format_err!("sample {index} is missing: the track has {} samples", self.samples.len())
        })?;
        sample.read_bytes(format_args!("sample {index}"))
    }
}

/// The fields of a `tkhd` box that are read.
pub struct TrackHeader<'a> {
    pub version: &'a [u8],
    pub id: &'a [u8],
    pub matrix: &'a [u8],
}

impl<'a> TrackHeader<'a> {
    fn parse(body: &'a [u8]) -> Result<Self> {
        let mut reader = FieldReader::new(body, "tkhd box");
        let version = reader.read_bytes(1)?;
        let time_len = if version == [0] { 4 } else { 8 };
        let _flags_and_dates = reader.read_bytes(3 + 2 * time_len)?;
        let id = reader.read_bytes(4)?;
        let _duration_and_mixing = reader.read_bytes(20 + time_len)?;
        Ok(Self { version, id, matrix: reader.read_bytes(36)? })
    }

    /// Returns the mirroring and the rotation that are nearest to the matrix.
    fn convert_matrix(&self) -> [Property<'static>; 2] {
        let elements = self.matrix.as_chunks().0;
        let [a, b, c, d] = [0, 1, 3, 4].map(|index| i64::from(i32::from_be_bytes(elements[index])));
        let is_mirrored = a * d < b * c;
        // The direction of the x axis after the mirroring, with y pointing down.
        let [x, y] = if is_mirrored { [-a, -b] } else { [a, b] };
        let quarter_turns: &[u8] = match (x.abs() >= y.abs(), x >= 0, y >= 0) {
            (true, true, _) => &[0],
            (false, _, false) => &[1],
            (true, false, _) => &[2],
            (false, _, true) => &[3],
        };
        [
            Property { box_type: b"imir", body: if is_mirrored { &[1] } else { &[] }, is_essential: false },
            Property { box_type: b"irot", body: quarter_turns, is_essential: false },
        ]
    }
}

/// The first entry of a track's `stsd` box.
pub struct SampleEntry<'a> {
    pub entry_type: &'a [u8; 4],
    pub size: Size,
    /// They correspond to an item's properties.
    boxes: &'a [u8],
}

impl<'a> SampleEntry<'a> {
    fn parse(track_body: &'a [u8]) -> Result<Self> {
        let body = require_descendant(track_body, &[b"mdia", b"minf", b"stbl", b"stsd"])?;
        let entry = body.get(8..).and_then(|entries| iter_boxes(entries).next());
        let entry = entry.ok_or_else(|| format_err!("stsd box has no sample entry"))?;
        let mut reader = FieldReader::new(entry.body, "sample entry");
        let fields = reader.read_bytes(ENTRY_FIELDS_LEN)?;
        let [width, height] =
            [0, 1].map(|index| u16::from_be_bytes(fields[ENTRY_SIZE_OFFSET..].as_chunks().0[index]));
        Ok(Self { entry_type: entry.box_type, size: Size::new(width, height), boxes: reader.remaining })
    }
}

/// Returns the body of the box at `path` under the `trak` box.
fn require_descendant<'a>(track_body: &'a [u8], path: &[&[u8; 4]]) -> Result<&'a [u8]> {
    path.iter().try_fold(track_body, |body, box_type| {
        let child = find_box(body, box_type).map(|child| child.body);
        child.ok_or_else(|| format_err!("{} box is missing from the track", box_type.escape_ascii()))
    })
}

fn read_handler_type(track_body: &[u8]) -> Option<&[u8; 4]> {
    require_descendant(track_body, &[b"mdia", b"hdlr"]).ok()?.get(8..)?.first_chunk()
}

/// Returns the ids of the tracks that a track refers to with `reference_type`.
fn find_references<'a>(track_body: &'a [u8], reference_type: &[u8; 4]) -> &'a [[u8; 4]] {
    require_descendant(track_body, &[b"tref", reference_type]).unwrap_or_default().as_chunks().0
}
