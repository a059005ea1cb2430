//! Finds the cells of a grid that share a bitstream, so that it is decoded once, and bounds the remaining work.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use super::container::{Container, ItemId};
use super::properties::LayerSelection;
use crate::format::converted::check_tile_overlap;
use crate::format::{Result, Size, ensure};

/// A decoded tile has up to three 8-bit planes.
pub const DECODED_BYTES_PER_PIXEL: u64 = 3;
/// The limit on the decoded tiles that are retained from one band to the next.
const MAX_RETAINED_BYTES: u64 = 64 << 20;

pub struct TilePlan {
    /// One for each distinct bitstream. The first is that of the first cell.
    pub tiles: Vec<PlannedTile>,
    /// For each cell in row-major order, its index in `tiles`.
    pub tile_indices: Vec<usize>,
}

pub struct PlannedTile {
    pub id: ItemId,
    /// Whether the decoded tile is kept for later bands.
    pub is_retained: bool,
    cell_count: u64,
    data_len: u64,
    config_len: u64,
}

impl PlannedTile {
    /// An upper bound.
    pub fn count_decodes(&self) -> u64 {
        if self.is_retained { 1 } else { self.cell_count }
    }
}

/// Items with equal keys decode to the same pixels. Bytes are identified by their position in the file.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct BitstreamKey {
    /// The start and end addresses of the configuration, and of each extent.
    addresses: Vec<[usize; 2]>,
    layers: LayerSelection,
}

impl TilePlan {
    pub fn new(
        container: &Container,
        cell_ids: &[ItemId],
        config_type: &[u8; 4],
        tile_size: Size,
    ) -> Result<Self> {
        let mut tiles: Vec<PlannedTile> = Vec::new();
        let mut indices_by_id = BTreeMap::new();
        let mut indices_by_key = BTreeMap::new();
        let mut tile_indices = Vec::with_capacity(cell_ids.len());
        for &id in cell_ids {
            let index = *indices_by_id.entry(id).or_insert_with(|| {
                let config = container.find_property(id, config_type).unwrap_or_default();
                let slices = [config].into_iter().chain(container.iter_item_slices(id));
                let key = BitstreamKey {
                    addresses: slices.map(get_addresses).collect(),
                    layers: LayerSelection::from_properties(container, id),
                };
                *indices_by_key.entry(key).or_insert_with(|| {
                    let data_len = container.compute_item_len(id);
                    let config_len = config.len() as u64;
                    tiles.push(PlannedTile { id, is_retained: false, cell_count: 0, data_len, config_len });
                    tiles.len() - 1
                })
            });
            tiles[index].cell_count += 1;
            tile_indices.push(index);
        }

        let mut shared_tiles: Vec<_> = tiles.iter_mut().filter(|tile| tile.cell_count > 1).collect();
        shared_tiles.sort_by_key(|tile| Reverse(tile.cell_count.saturating_mul(tile.data_len)));
        let max_retained_count = MAX_RETAINED_BYTES / (DECODED_BYTES_PER_PIXEL * tile_size.pixel_count());
        shared_tiles.into_iter().take(max_retained_count as usize).for_each(|tile| tile.is_retained = true);

        let sum_lens = |get_len: fn(&PlannedTile) -> u64| {
            tiles
                .iter()
                .map(|tile| tile.count_decodes().saturating_mul(get_len(tile)))
                .fold(0, u64::saturating_add)
        };
        check_decoded_len("tiles", sum_lens(|tile| tile.data_len), container.file.len())?;
        // Tiles normally share their configuration, which takes little time to parse.
        check_tile_overlap(sum_lens(|tile| tile.config_len), container.file.len())?;
        Ok(Self { tiles, tile_indices })
    }
}

/// Bounds the `total_len` of the bitstreams that are decoded, whose byte ranges may overlap. `subject` names them.
pub fn check_decoded_len(subject: &str, total_len: u64, file_len: usize) -> Result<()> {
    let limit = 4 * file_len as u64 + (1 << 20);
    ensure!(
        total_len <= limit,
        "{subject} overlap: total length {total_len} exceeds the limit of {limit} for file length {file_len}"
    );
    Ok(())
}

/// Bounds the pixels that are decoded besides the image's own, to which the store's pixel limit applies.
pub fn check_lower_layer_pixels(pixel_count: u64, file_len: usize) -> Result<()> {
    let limit = (100 * file_len as u64).max(64_000_000);
    ensure!(
        pixel_count <= limit,
        "lower layers: total pixel count {pixel_count} exceeds the limit of {limit} for file length {file_len}"
    );
    Ok(())
}

fn get_addresses(slice: &[u8]) -> [usize; 2] {
    let Range { start, end } = slice.as_ptr_range();
    [start.addr(), end.addr()]
}
