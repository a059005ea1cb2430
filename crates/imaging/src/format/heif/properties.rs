//! Item properties: which ones are understood, and the selection of a layer.

use super::container::{Container, ItemId};
use crate::format::boxes::IsoBox;
use crate::format::{Result, bail, ensure};

/// The properties that decoding reads.
pub const DECODED_TYPES: [&[u8; 4]; 10] =
    [b"a1op", b"auxC", b"av1C", b"clap", b"colr", b"hvcC", b"imir", b"irot", b"ispe", b"lsel"];
/// The properties that describe the image, its mastering display or its camera, and change no pixel.
const DESCRIPTIVE_TYPES: [&[u8; 4]; 14] = [
    b"a1lx", b"altt", b"amve", b"cclv", b"clli", b"cmex", b"cmin", b"crtt", b"mdcv", b"mdft", b"ndwt",
    b"pixi", b"reve", b"udes",
];

#[derive(Clone, Copy)]
pub struct Property<'a> {
    pub box_type: &'a [u8; 4],
    pub body: &'a [u8],
    /// Whether a reader that does not understand the property must not show the item.
    pub is_essential: bool,
}

impl<'a> Property<'a> {
    pub fn from_box(IsoBox { box_type, body, .. }: IsoBox<'a>, is_essential: bool) -> Self {
        Self { box_type, body, is_essential }
    }
}

/// The part of a layered bitstream that an item shows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct LayerSelection {
    /// From `a1op`.
    pub operating_point: u8,
    /// From `lsel`. `None` selects the last layer.
    pub layer_id: Option<u16>,
}

impl LayerSelection {
    pub fn from_properties(container: &Container, id: ItemId) -> Self {
        let operating_point = container.find_property(id, b"a1op").and_then(<[u8]>::first);
        let layer_id = container.find_property(id, b"lsel").and_then(<[u8]>::first_chunk);
        Self {
            operating_point: operating_point.copied().unwrap_or(0),
            layer_id: layer_id.copied().map(u16::from_be_bytes).filter(|&layer_id| layer_id != u16::MAX),
        }
    }
}

/// Fails if item `id` has an essential property that decoding would ignore.
pub fn check_essential_properties(container: &Container, id: ItemId) -> Result<()> {
    for Property { box_type, body, .. } in
        container.iter_properties(id).filter(|property| property.is_essential)
    {
        if box_type == b"pasp" {
            if let ([horizontal, vertical, ..], _) = body.as_chunks()
                && horizontal != vertical
            {
                let [horizontal, vertical] = [*horizontal, *vertical].map(u32::from_be_bytes);
                bail!(
                    "item {id}: essential property \"pasp\" is {horizontal}:{vertical}, and only 1:1 is supported"
                );
            }
            continue;
        }
        ensure!(
            DECODED_TYPES.contains(&box_type) || DESCRIPTIVE_TYPES.contains(&box_type),
            "item {id}: essential property \"{}\" is not supported",
            box_type.escape_ascii()
        );
    }
    Ok(())
}

/// Whether `body`, of an `auxC` or `auxi` box, declares an alpha image.
pub fn is_alpha_type(body: &[u8]) -> bool {
    const ALPHA_URNS: [&[u8]; 2] =
        [b"urn:mpeg:hevc:2015:auxid:1\0", b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha\0"];
    body.get(4..).is_some_and(|aux_type| ALPHA_URNS.iter().any(|urn| aux_type.starts_with(urn)))
}
