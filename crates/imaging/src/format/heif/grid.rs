//! A grid of coded images, decoded in bands. A single coded image is treated as a 1x1 grid.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rayon::prelude::*;

use super::codec::{self, Codec, Tile, TrackDecoder};
use super::colour::Cicp;
use super::container::{Container, ItemId};
use super::field_reader::FieldReader;
use super::properties::{LayerSelection, check_essential_properties};
use super::samples::DecodedTile;
use super::tile_plan::{DECODED_BYTES_PER_PIXEL, TilePlan, check_lower_layer_pixels};
use super::transform::Transform;
use crate::format::converted::{check_dimensions, check_tile_size};
use crate::format::{Channels, Plane, Raster, Region, Result, Sink, Size, bail, bands, ensure, format_err};

const MAX_GRID_ITEM_LEN: u64 = 64;

pub struct Grid<'a> {
    container: Arc<Container<'a>>,
    codec: &'static dyn Codec,
    pub canvas_size: Size,
    tile_size: Size,
    column_count: u32,
    /// In row-major order.
    pub tile_ids: Vec<ItemId>,
    plan: TilePlan,
    pub cicp: Cicp,
}

/// The data of a `grid` item.
struct GridDescriptor {
    /// The number of columns and rows.
    grid_size: Size,
    canvas_size: Size,
}

impl GridDescriptor {
    fn parse(container: &Container, id: ItemId) -> Result<Self> {
        let len = container.compute_item_len(id);
        ensure!(
            len <= MAX_GRID_ITEM_LEN,
            "grid item {id}: length is {len}, expected at most {MAX_GRID_ITEM_LEN}"
        );
        let data = container.read_item_data(id)?;
        let mut reader = FieldReader::new(&data, "grid item");
        let has_u32_size = reader.read_uint(2)? & 1 == 1;
        let row_count = reader.read_uint(1)? as u32 + 1;
        let column_count = reader.read_uint(1)? as u32 + 1;
        let canvas_size =
            Size::new(reader.read_u16_or_u32(has_u32_size)?, reader.read_u16_or_u32(has_u32_size)?);
        Ok(Self { grid_size: Size::new(column_count, row_count), canvas_size })
    }
}

/// Reads the size of a grid or coded image, before cropping. A grid whose descriptor is unreadable falls
/// back to `ispe`, so that a truncated file can be inspected.
pub fn read_canvas_size(container: &Container, id: ItemId) -> Result<Size> {
    let size = if container.get_item_type(id) == b"grid"
        && let Ok(descriptor) = GridDescriptor::parse(container, id)
    {
        descriptor.canvas_size
    } else if let Some(size) = container.get_track_size(id) {
        size
    } else {
        container.ensure_item_exists(id)?;
        // Early AVIF encoders wrote none for an alpha image, which has the size of the image that it refers to.
        let body = container
            .find_property(id, b"ispe")
            .or_else(|| container.find_property(*container.get_referenced_ids(b"auxl", id).first()?, b"ispe"))
            .ok_or_else(|| format_err!("item {id}: ispe property is missing"))?;
        let mut reader = FieldReader::new(body, "ispe box");
        reader.read_full_box_header()?;
        Size::new(reader.read_uint(4)? as u32, reader.read_uint(4)? as u32)
    };
    check_dimensions(size, "image")?;
    Ok(size)
}

impl<'a> Grid<'a> {
    /// `inherited_cicp` comes from an item that is derived from item `id`, and takes precedence.
    pub fn new(container: &Arc<Container<'a>>, id: ItemId, inherited_cicp: Option<Cicp>) -> Result<Self> {
        let is_grid = container.get_item_type(id) == b"grid";
        let grid_size = if is_grid { GridDescriptor::parse(container, id)?.grid_size } else { Size::PIXEL };
        let tile_ids = if is_grid { container.get_referenced_ids(b"dimg", id).to_vec() } else { vec![id] };
        ensure!(
            tile_ids.len() as u64 == grid_size.pixel_count(),
            "grid item {id}: tile count is {}, expected {grid_size}",
            tile_ids.len()
        );
        if is_grid {
            check_essential_properties(container, id)?;
        }
        let declared_cicp = inherited_cicp.or_else(|| Cicp::from_properties(container, &[id, tile_ids[0]]));
        Self::from_tiles(
            container,
            read_canvas_size(container, id)?,
            grid_size.width,
            tile_ids,
            declared_cicp,
        )
    }

    /// Creates a grid with the same layout and other tiles.
    pub fn with_tiles(&self, tile_ids: Vec<ItemId>) -> Result<Self> {
        let declared_cicp = Cicp::from_properties(&self.container, &tile_ids[..1]);
        Self::from_tiles(&self.container, self.canvas_size, self.column_count, tile_ids, declared_cicp)
    }

    fn from_tiles(
        container: &Arc<Container<'a>>,
        canvas_size: Size,
        column_count: u32,
        tile_ids: Vec<ItemId>,
        declared_cicp: Option<Cicp>,
    ) -> Result<Self> {
        let first_id = tile_ids[0];
        container.ensure_item_exists(first_id)?;
        let tile_type = container.get_item_type(first_id);
        let codec = codec::find_codec(tile_type)?;
        for &id in BTreeSet::from_iter(&tile_ids) {
            container.ensure_item_exists(id)?;
            let item_type = container.get_item_type(id);
            ensure!(
                item_type == tile_type,
                "item {id}: type is \"{}\", expected \"{}\" as in the first tile",
                item_type.escape_ascii(),
                tile_type.escape_ascii()
            );
            check_essential_properties(container, id)?;
        }
        let mut tile_size = read_canvas_size(container, first_id)?;
        // libheif pads a small tile, and adds a crop property that removes the padding.
        if tile_ids.len() > 1 {
            tile_size = Transform::identity(tile_size).apply_properties(container, first_id).size;
        }
        check_tile_size(tile_size, canvas_size)?;
        let grid_size = Size::new(column_count, tile_ids.len() as u32 / column_count);
        ensure!(
            canvas_size.div_ceil(tile_size).fits_at(0, 0, grid_size),
            "{grid_size} tiles of size {tile_size} do not cover the image size {canvas_size}"
        );
        let plan = TilePlan::new(container, &tile_ids, codec.config_box_type(), tile_size)?;

        let container = Arc::clone(container);
        let grid = Self {
            container,
            codec,
            canvas_size,
            tile_size,
            column_count,
            tile_ids,
            plan,
            cicp: Cicp::UNSPECIFIED,
        };
        // An unreadable tile is reported when it is decoded.
        let read_bitstream_cicp = || codec.read_cicp(&grid.read_tile(first_id).ok()?);
        let cicp = declared_cicp.or_else(read_bitstream_cicp).unwrap_or(Cicp::UNSPECIFIED);
        Ok(Self { cicp, ..grid })
    }

    pub fn band_height(&self) -> u32 {
        bands::compute_band_height(self.canvas_size, self.tile_size.height)
    }

    /// Iterates over one item for each distinct bitstream.
    pub fn iter_distinct_tile_ids(&self) -> impl Iterator<Item = ItemId> {
        self.plan.tiles.iter().map(|tile| tile.id)
    }

    /// Creates a decoder for the track whose first sample this image is.
    pub fn create_track_decoder(&self) -> Result<Box<dyn TrackDecoder>> {
        let decoder = self.codec.create_track_decoder(&self.read_tile(self.tile_ids[0])?);
        decoder.ok_or_else(|| format_err!("only the first sample of the track can be decoded"))
    }

    /// Covers the concurrent decoders, the decoded tiles of one band, those that are retained, and two assembled
    /// bands. Fails if the lower layers exceed their pixel limit.
    pub fn estimate_memory(&self, thread_count: usize) -> Result<u64> {
        /// A cell's entries in the lists of tiles, and the headers of its planes.
        const LIST_BYTES_PER_CELL: u64 = 512;
        let mut decoder_bytes = 0;
        let mut lower_layer_pixel_count = 0;
        for tile in &self.plan.tiles {
            let cost = self.codec.estimate_cost(&self.read_tile(tile.id)?)?;
            decoder_bytes = cost.memory_bytes.max(decoder_bytes);
            lower_layer_pixel_count += cost.lower_layer_pixel_count * tile.count_decodes();
        }
        check_lower_layer_pixels(lower_layer_pixel_count, self.container.file.len())?;

        let band_size = Size::new(self.canvas_size.width, self.band_height());
        let tiles_per_band =
            band_size.div_ceil(self.tile_size).pixel_count().min(self.plan.tiles.len() as u64);
        let retained_count = self.plan.tiles.iter().filter(|tile| tile.is_retained).count() as u64;
        let assembled_count = if self.tile_size == self.canvas_size { 0 } else { 2 };
        let pixel_count = (tiles_per_band + retained_count) * self.tile_size.pixel_count()
            + assembled_count * band_size.pixel_count();
        Ok(decoder_bytes * tiles_per_band.min(thread_count as u64)
            + DECODED_BYTES_PER_PIXEL * pixel_count
            + LIST_BYTES_PER_CELL * self.tile_ids.len() as u64)
    }

    /// Emits grey or three-plane bands. The planes are green, blue and red if [`Cicp::is_rgb`]. Tiles
    /// outside `region` are not decoded, and a band of only those is grey.
    pub fn decode_bands(&self, region: Region, sink: Sink) -> Result<()> {
        let mut first_row = 0;
        let mut first_tile_layout = None;
        // The keys are indices into `self.plan.tiles`.
        let mut decoded_tiles = BTreeMap::new();
        bands::stream_bands(self.canvas_size, self.tile_size.height, sink, |band_size| {
            let grid_size = band_size.div_ceil(self.tile_size);
            let cells = (first_row..first_row + grid_size.height).flat_map(|row| {
                (0..grid_size.width).map(move |column| {
                    let is_needed = region.overlaps_tile(column, row, self.tile_size);
                    is_needed.then(|| self.plan.tile_indices[(row * self.column_count + column) as usize])
                })
            });
            let cells: Vec<_> = cells.collect();
            first_row += grid_size.height;
            self.decode_missing_tiles(cells.iter().flatten().copied(), &mut decoded_tiles)?;

            let tiles: Vec<_> = cells.iter().map(|cell| cell.map(|index| &decoded_tiles[&index])).collect();
            let mut layouts = tiles.iter().flatten().map(|tile| tile.layout()).peekable();
            let Some(&layout) = layouts.peek() else {
                return Ok(Raster::Packed(Plane::new(band_size, Channels::Grey)?));
            };
            let expected = *first_tile_layout.get_or_insert(layout);
            if let Some(actual) = layouts.find(|&layout| layout != expected) {
                bail!("tile has {actual}, expected {expected} as in the first tile");
            }
            let band = if self.tile_size == self.canvas_size {
                decoded_tiles.remove(&0).expect("the only tile is decoded")
            } else {
                self.assemble_band(&tiles, band_size)?
            };
            decoded_tiles.retain(|&index, _| self.plan.tiles[index].is_retained);
            Ok(band.into_raster())
        })
    }

    /// Adds the tiles at `indices` that are not in `decoded_tiles` yet.
    fn decode_missing_tiles(
        &self,
        indices: impl Iterator<Item = usize>,
        decoded_tiles: &mut BTreeMap<usize, DecodedTile>,
    ) -> Result<()> {
        let missing_indices = BTreeSet::from_iter(indices.filter(|index| !decoded_tiles.contains_key(index)));
        let tiles = Vec::from_iter(missing_indices).into_par_iter().with_max_len(1).map(|index| {
            Ok((index, self.codec.decode_tile(&self.read_tile(self.plan.tiles[index].id)?, self.cicp)?))
        });
        decoded_tiles.extend(tiles.collect::<Result<Vec<_>>>()?);
        Ok(())
    }

    /// Copies `tiles`, of which at least one is present, into the planes of one band.
    fn assemble_band(&self, tiles: &[Option<&DecodedTile>], band_size: Size) -> Result<DecodedTile> {
        let first_tile = tiles.iter().flatten().next().expect("a band has a decoded tile");
        let subsampling = first_tile.subsampling;
        let grid_size = self.canvas_size.div_ceil(self.tile_size);
        ensure!(
            (grid_size.width == 1 || self.tile_size.width.is_multiple_of(subsampling.width))
                && (grid_size.height == 1 || self.tile_size.height.is_multiple_of(subsampling.height)),
            "tile size {} is not a multiple of the chroma subsampling {subsampling}",
            self.tile_size
        );
        let assemble_plane = |plane_index: usize| {
            let size = if plane_index == 0 { band_size } else { band_size.div_ceil(subsampling) };
            let mut plane = Plane::new(size, Channels::Grey)?;
            let row_len = plane.row_len();
            let tile_size = first_tile.planes[plane_index].size;
            let tile_width = tile_size.width as usize;
            let strips = plane.data.chunks_mut(row_len * tile_size.height as usize);
            for (strip, tile_row) in strips.zip(tiles.chunks(grid_size.width as usize)) {
                for (y, row) in strip.chunks_mut(row_len).enumerate() {
                    for (output, tile) in row.chunks_mut(tile_width).zip(tile_row) {
                        let Some(tile) = tile else { continue };
                        output.copy_from_slice(
                            &tile.planes[plane_index].data[y * tile_width..][..output.len()],
                        );
                    }
                }
            }
            Ok(plane)
        };
        let planes = (0..first_tile.planes.len()).map(assemble_plane).collect::<Result<_>>()?;
        Ok(DecodedTile { planes, subsampling })
    }

    fn read_tile(&self, id: ItemId) -> Result<Tile<'a>> {
        let config = self.container.find_property(id, self.codec.config_box_type()).unwrap_or_default();
        let layers = LayerSelection::from_properties(&self.container, id);
        Ok(Tile { config, data: self.container.read_item_data(id)?, size: self.tile_size, layers })
    }
}
