//! The primary image: its colour and alpha grids, and its crop and orientation.

use std::sync::Arc;

use super::animation::Animation;
use super::band_converter::BandConverter;
use super::colour::{self, Cicp};
use super::container::{Container, ItemId};
use super::grid::{self, Grid};
use super::properties::check_essential_properties;
use super::transform::Transform;
use crate::format::animation::Frames;
use crate::format::converted::check_tile_size;
use crate::format::{Channels, Image, ImageInfo, MemoryEstimate, Plane, Profile, Raster, Result, Scale};
use crate::format::{Region, Sink, Size, Strictness, ensure};
use crate::memory;

const MAX_DERIVATION_DEPTH: usize = 4;

/// How the primary item is derived from a grid or coded image. Resolving it reads no bitstream.
pub struct Derivation {
    /// The primary item, then each item that it is derived from, ending with a grid or coded image.
    item_ids: Vec<ItemId>,
    /// The size of the last item, before cropping.
    pub canvas_size: Size,
    pub transform: Transform,
}

impl Derivation {
    pub fn resolve(container: &Container) -> Result<Self> {
        let find_input = |id, item_type: &[u8]| {
            container
                .get_referenced_ids(b"dimg", id)
                .first()
                .filter(|_| container.get_item_type(id) == item_type)
        };
        // The first input of a tone-mapped image is its base image, which an SDR display shows.
        let mut id = *find_input(container.primary_id, b"tmap").unwrap_or(&container.primary_id);
        let mut item_ids = vec![id];
        while let Some(&input_id) = find_input(id, b"iden") {
            ensure!(
                item_ids.len() <= MAX_DERIVATION_DEPTH,
                "item {} is derived through more than {MAX_DERIVATION_DEPTH} iden items",
                container.primary_id
            );
            id = input_id;
            item_ids.push(id);
        }
        let canvas_size = grid::read_canvas_size(container, id)?;
        let transform = item_ids.iter().rfold(Transform::identity(canvas_size), |transform, &id| {
            transform.apply_properties(container, id)
        });
        Ok(Self { item_ids, canvas_size, transform })
    }
}

pub struct PrimaryImage<'a> {
    container: Arc<Container<'a>>,
    derivation: Derivation,
    colour_grid: Grid<'a>,
    alpha_grid: Option<Grid<'a>>,
    converter: BandConverter,
    pub animation: Option<Animation<'a>>,
    info: ImageInfo,
}

impl<'a> PrimaryImage<'a> {
    pub fn new(container: Arc<Container<'a>>, derivation: Derivation) -> Result<Self> {
        let Derivation { ref item_ids, canvas_size, transform } = derivation;
        let declared_cicp = Cicp::from_properties(&container, item_ids);
        let colour_grid = Grid::new(&container, item_ids[item_ids.len() - 1], declared_cicp)?;
        item_ids.iter().try_for_each(|&id| check_essential_properties(&container, id))?;
        // An alpha image is attached either to the entire image or to each of its tiles.
        let alpha_ids = container.map_alpha_images();
        let alpha_grid = match item_ids.iter().find_map(|id| alpha_ids.get(id)) {
            Some(&alpha_id) => Some(Grid::new(&container, alpha_id, None)?),
            None => {
                let tile_ids: Option<_> =
                    colour_grid.tile_ids.iter().map(|id| alpha_ids.get(id).copied()).collect();
                tile_ids.map(|tile_ids| colour_grid.with_tiles(tile_ids)).transpose()?
            }
        };
        if let Some(alpha_grid) = &alpha_grid {
            check_tile_size(alpha_grid.canvas_size, colour_grid.canvas_size)?;
        }
        let is_premultiplied =
            item_ids.iter().any(|&id| !container.get_referenced_ids(b"prem", id).is_empty());
        let converter =
            BandConverter { canvas_size, transform, is_rgb: colour_grid.cicp.is_rgb(), is_premultiplied };
        let animation = Animation::new(container.file, converter);
        let info = ImageInfo {
            // The EXIF orientation only duplicates the transform properties, so it is ignored.
            orientation: transform.to_orientation(),
            // Encoders use the identity matrix only for lossless output.
            is_lossless: colour_grid.cicp.is_rgb(),
            has_alpha: alpha_grid.is_some() || animation.as_ref().is_some_and(Animation::has_alpha),
            is_animated: animation.is_some(),
            ..ImageInfo::new(transform.size)
        };
        Ok(Self { container, derivation, colour_grid, alpha_grid, converter, animation, info })
    }

    /// Iterates over the items that hold the coded colour and alpha tiles.
    pub fn iter_tile_ids(&self) -> impl Iterator<Item = ItemId> {
        self.alpha_grid.iter().chain([&self.colour_grid]).flat_map(|grid| grid.iter_distinct_tile_ids())
    }

    fn decode_canvas_region(&self, scale: Scale, region: Region, sink: Sink) -> Result<()> {
        self.container.ensure_complete()?;
        self.animation.iter().try_for_each(|animation| animation.container.ensure_complete())?;
        // The estimate enforces the limit on the pixels of all layers.
        self.estimate_memory(scale, 1)?;
        let alpha = self.alpha_grid.as_ref().map(decode_alpha_plane).transpose()?;
        let mut next_row = 0;
        self.colour_grid.decode_bands(region, &mut |band| {
            let band_top = next_row;
            next_row += band.size().height;
            self.converter.convert_band(band, band_top, alpha.as_ref())?.map_or(Ok(()), &mut *sink)
        })
    }
}

impl Image for PrimaryImage<'_> {
    fn info(&self) -> &ImageInfo {
        &self.info
    }

    fn colour_profile(&self) -> Option<Profile> {
        let item_ids = [&self.derivation.item_ids, &self.colour_grid.tile_ids[..1]].concat();
        colour::read_profile(&self.container, &item_ids, self.colour_grid.cicp)
    }

    fn estimate_memory(&self, _: Scale, thread_count: usize) -> Result<MemoryEstimate> {
        let canvas_size = self.colour_grid.canvas_size;
        let band_height = self.colour_grid.band_height();
        let mut decode_bytes = self.colour_grid.estimate_memory(thread_count)?;
        // The alpha grid is decoded first, and only its output is retained.
        if let Some(alpha_grid) = &self.alpha_grid {
            decode_bytes = decode_bytes.max(alpha_grid.estimate_memory(thread_count)?)
                + alpha_grid.canvas_size.pixel_count();
        }
        // One band as RGB and as RGBA.
        decode_bytes += 7 * Size::new(canvas_size.width, band_height).pixel_count();
        if let Some(animation) = &self.animation {
            decode_bytes = decode_bytes.max(animation.estimate_memory()?);
        }
        // The container, and the column indices and chroma rows of the conversion.
        decode_bytes += self.container.estimate_memory() + 16 * u64::from(canvas_size.width);
        Ok(MemoryEstimate {
            pixel_count: canvas_size.pixel_count() * u64::from(self.count_frames()),
            ..MemoryEstimate::from_decode_bytes(decode_bytes, canvas_size, band_height)
        })
    }

    fn count_frames(&self) -> u32 {
        self.animation.as_ref().map_or(1, Animation::count_frames)
    }

    fn decode_frames(&self) -> Frames<'_> {
        self.animation.as_ref().map_or_else(|| Box::new(std::iter::empty()), Animation::decode_frames)
    }

    fn decode(&self, _: Strictness, scale: Scale, sink: Sink) -> Result<()> {
        self.decode_canvas_region(scale, Region::from_size(self.derivation.canvas_size), sink)
    }

    fn decode_region(&self, _: Strictness, scale: Scale, region: Region, sink: Sink) -> Result<()> {
        let Transform { left, top, .. } = self.derivation.transform;
        self.decode_canvas_region(
            scale,
            Region { left: left + region.left, top: top + region.top, ..region },
            sink,
        )
    }
}

/// Decodes the luma plane of `grid`. An alpha image may have chroma planes, which are discarded.
fn decode_alpha_plane(grid: &Grid) -> Result<Plane> {
    let mut data = memory::try_with_capacity(grid.canvas_size.pixel_count() as usize)?;
    grid.decode_bands(
        Region::from_size(grid.canvas_size),
        &mut |(Raster::Packed(plane) | Raster::YCbCr { planes: [plane, ..], .. })| {
            data.extend_from_slice(&plane.data);
            Ok(())
        },
    )?;
    Ok(Plane { size: grid.canvas_size, channels: Channels::Grey, data })
}
