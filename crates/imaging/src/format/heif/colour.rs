//! The colour description in an item's `colr` properties.

use super::container::{Container, ItemId};
use crate::format::Profile;

/// ITU-T H.273 code points.
#[derive(Clone, Copy)]
pub struct Cicp {
    pub primaries: u8,
    pub transfer: u8,
    pub matrix: u8,
    pub is_full_range: bool,
}

impl Cicp {
    pub const UNSPECIFIED: Self = Self { primaries: 2, transfer: 2, matrix: 2, is_full_range: false };

    /// Reads the first `nclx` property among the items `item_ids`.
    pub fn from_properties(container: &Container, item_ids: &[ItemId]) -> Option<Self> {
        iter_colr_bodies(container, item_ids).find_map(|body| match *body.strip_prefix(b"nclx")? {
            [0, primaries, 0, transfer, 0, matrix, range_flag, ..] => {
                Some(Self { primaries, transfer, matrix, is_full_range: range_flag >= 0x80 })
            }
            _ => None,
        })
    }

    /// Whether the matrix is the identity, so that the planes are green, blue and red.
    pub fn is_rgb(self) -> bool {
        self.matrix == 0
    }
}

/// An ICC profile takes precedence unless `cicp` declares HDR, which few profiles can represent.
pub fn read_profile(container: &Container, item_ids: &[ItemId], cicp: Cicp) -> Option<Profile> {
    const SRGB_PRIMARIES: u8 = 1;
    const SRGB_TRANSFER: u8 = 13;
    let mut profiles = iter_colr_bodies(container, item_ids).filter_map(|body| {
        Profile::from_icc_parts(&[body.strip_prefix(b"prof").or(body.strip_prefix(b"rICC"))?])
    });
    if !matches!(cicp.transfer, 16 | 18)
        && let Some(icc) = profiles.next()
    {
        return Some(icc);
    }
    let primaries = if matches!(cicp.primaries, 4..=12 | 22) { cicp.primaries } else { SRGB_PRIMARIES };
    // Browsers treat the BT.709 family of transfer functions as sRGB in still images.
    let transfer = if matches!(cicp.transfer, 4 | 5 | 8 | 16..=18) { cicp.transfer } else { SRGB_TRANSFER };
    (primaries != SRGB_PRIMARIES || transfer != SRGB_TRANSFER)
        .then_some(Profile::Cicp { primaries, transfer })
}

fn iter_colr_bodies<'a>(container: &Container<'a>, item_ids: &[ItemId]) -> impl Iterator<Item = &'a [u8]> {
    let properties = item_ids.iter().flat_map(|&id| container.iter_properties(id));
    properties.filter(|property| property.box_type == b"colr").map(|property| property.body)
}
