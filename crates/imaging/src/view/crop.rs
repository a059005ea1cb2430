//! Presents a rectangle of a frame as an [`Image`] of its own. Normalization then classifies and encodes it as
//! it does any request image.

use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use crate::format::{Image, ImageInfo, MemoryEstimate, Orientation, Plane, Profile, Raster, Region, Result};
use crate::format::{Scale, Sink, Size, Strictness};
use crate::normalize::CancellationCheck;

/// Every chroma subsampling factor divides this, so a crop at a multiple of it starts at a whole sample.
const CHROMA_ALIGNMENT: u32 = 12;
/// The same at every [`Scale`].
const SCALED_ALIGNMENT: u32 = 8 * CHROMA_ALIGNMENT;

/// A frame or page, and how it is displayed.
pub struct Surface<'a> {
    pub image: &'a dyn Image,
    pub orientation: Orientation,
    pub profile: Option<Profile>,
}

/// A rectangle of a surface's raster that contains one view.
#[derive(Clone, Copy)]
pub struct Crop {
    /// In raster coordinates.
    raster_region: Region,
    /// The view's region in the upright crop.
    pub view_region: Region,
}

impl Surface<'_> {
    pub fn upright_size(&self) -> Size {
        self.orientation.apply(self.image.info().size)
    }

    /// Returns the smallest aligned crop that contains `region` of the upright surface.
    pub fn create_crop(&self, region: Region) -> Crop {
        let info = self.image.info();
        let alignment = match info {
            ImageInfo { supports_scaling: true, .. } => SCALED_ALIGNMENT,
            ImageInfo { is_lossless: true, .. } => 1,
            _ => CHROMA_ALIGNMENT,
        };
        let Region { left, top, width, height } = region.to_raster_coordinates(info.size, self.orientation);
        let margin = Size::new(left % alignment, top % alignment);
        let raster_region = Region {
            left: left - margin.width,
            top: top - margin.height,
            width: width + margin.width,
            height: height + margin.height,
        };
        // Mirroring moves a margin to the far side.
        let upright_margin = self.orientation.apply(Size::new(
            if self.orientation.mirrors_x() { 0 } else { margin.width },
            if self.orientation.mirrors_y() { 0 } else { margin.height },
        ));
        Crop {
            raster_region,
            view_region: Region { left: upright_margin.width, top: upright_margin.height, ..region },
        }
    }

    /// Decodes the surface once, and returns each of `crops` in memory.
    pub fn decode_crops(
        &self,
        crops: &[Crop],
        strictness: Strictness,
        check_cancellation: CancellationCheck,
    ) -> Result<Vec<BufferedImage>> {
        let mut rasters = vec![None; crops.len()];
        let has_visible_pixel =
            self.decode_bands(crops, strictness, Scale::FULL, &mut |band, band_top| {
                check_cancellation()?;
                for (crop, raster) in crops.iter().zip(&mut rasters) {
                    if let Some(region) = crop.intersect_band(&band, band_top, Scale::FULL) {
                        *raster =
                            Some(append_region(raster.take(), crop.raster_region.size(), &band, region)?);
                    }
                }
                Ok(())
            })?;
        let create_image = |(crop, raster)| BufferedImage {
            raster: Mutex::new(raster),
            is_crop_of_visible_image: has_visible_pixel,
            ..self.create_empty_buffer(crop)
        };
        Ok(crops.iter().zip(rasters).map(create_image).collect())
    }

    /// The image that [`decode_crops`](Self::decode_crops) returns for `crop`, without its pixels.
    pub fn create_empty_buffer(&self, crop: &Crop) -> BufferedImage {
        BufferedImage {
            info: ImageInfo { supports_scaling: false, ..self.describe_crop(crop) },
            profile: self.profile.clone(),
            raster: Mutex::default(),
            is_crop_of_visible_image: false,
        }
    }

    fn describe_crop(&self, crop: &Crop) -> ImageInfo {
        ImageInfo {
            size: crop.raster_region.size(),
            orientation: self.orientation,
            supports_passthrough: false,
            is_animated: false,
            ..*self.image.info()
        }
    }

    /// Passes each band and its first row to `on_band`, and stops the decoder after the last row of `crops`.
    /// Returns whether the surface has a visible pixel; it decodes further until that is known.
    fn decode_bands(
        &self,
        crops: &[Crop],
        strictness: Strictness,
        scale: Scale,
        on_band: &mut (dyn FnMut(Raster, u32) -> io::Result<()> + Send),
    ) -> Result<bool> {
        let info = self.image.info();
        let bounds = crops.iter().map(|crop| crop.raster_region).reduce(compute_bounding_box);
        let Some(bounds) = bounds else { return Ok(false) };
        let end_row = scale.apply(Size::new(1u32, bounds.bottom())).height;
        let last_row = scale.apply(info.size).height;
        let mut row_count = 0;
        let mut has_visible_pixel = false;
        let mut is_stopped = false;
        let region = if info.has_alpha { Region::from_size(info.size) } else { bounds };
        let result = self.image.decode_region(strictness, scale, region, &mut |band| {
            let band_top = row_count;
            row_count += band.size().height;
            has_visible_pixel = has_visible_pixel || !is_fully_transparent(&band);
            on_band(band, band_top)?;
            is_stopped = has_visible_pixel && (end_row..last_row).contains(&row_count);
            if is_stopped { Err(ErrorKind::Interrupted.into()) } else { Ok(()) }
        });
        if is_stopped { Ok(true) } else { result.map(|()| has_visible_pixel) }
    }
}

impl Crop {
    pub fn pixel_count(&self) -> u64 {
        self.raster_region.size().pixel_count()
    }

    /// Returns the part of `band`, which starts at row `band_top` of the raster at `scale`, that is in the crop.
    fn intersect_band(&self, band: &Raster, band_top: u32, scale: Scale) -> Option<Region> {
        let origin = scale.apply(Size::new(self.raster_region.left, self.raster_region.top));
        let size = scale.apply(self.raster_region.size());
        let rows =
            origin.height.max(band_top)..(origin.height + size.height).min(band_top + band.size().height);
        let region = Region {
            left: origin.width,
            top: rows.start - band_top,
            width: size.width,
            height: rows.len() as u32,
        };
        (!rows.is_empty()).then_some(region)
    }
}

/// A crop that is decoded on demand and never whole in memory, so it may be of any size.
pub struct StreamedImage<'a> {
    surface: &'a Surface<'a>,
    crop: Crop,
    info: ImageInfo,
    check_cancellation: CancellationCheck<'a>,
    has_visible_pixel: AtomicBool,
}

impl<'a> StreamedImage<'a> {
    pub fn new(surface: &'a Surface, crop: Crop, check_cancellation: CancellationCheck<'a>) -> Self {
        Self {
            surface,
            crop,
            info: surface.describe_crop(&crop),
            check_cancellation,
            has_visible_pixel: false.into(),
        }
    }
}

impl Image for StreamedImage<'_> {
    fn info(&self) -> &ImageInfo {
        &self.info
    }

    fn colour_profile(&self) -> Option<Profile> {
        self.surface.profile.clone()
    }

    fn estimate_memory(&self, scale: Scale, thread_count: usize) -> Result<MemoryEstimate> {
        let estimate = self.surface.image.estimate_memory(scale, thread_count)?;
        let Size { width, height } = scale.apply(self.info.size);
        let band_bytes =
            Size::new(width, height.min(estimate.band_height)).pixel_count() * estimate.bytes_per_pixel;
        Ok(MemoryEstimate { decode_bytes: estimate.decode_bytes + band_bytes, strip_bytes: 0, ..estimate })
    }

    fn decode(&self, strictness: Strictness, scale: Scale, sink: Sink) -> Result<()> {
        let has_visible_pixel =
            self.surface.decode_bands(&[self.crop], strictness, scale, &mut |band, band_top| {
                (self.check_cancellation)()?;
                match self.crop.intersect_band(&band, band_top, scale) {
                    Some(region) if region.size() == band.size() => sink(band),
                    Some(region) => sink(append_region(None, region.size(), &band, region)?),
                    None => Ok(()),
                }
            })?;
        self.has_visible_pixel.store(has_visible_pixel, Ordering::Relaxed);
        Ok(())
    }

    fn is_crop_of_visible_image(&self) -> bool {
        self.has_visible_pixel.load(Ordering::Relaxed)
    }
}

/// Decoded pixels: a tile, or a composited frame.
pub struct BufferedImage {
    info: ImageInfo,
    profile: Option<Profile>,
    raster: Mutex<Option<Raster>>,
    is_crop_of_visible_image: bool,
}

impl BufferedImage {
    /// A frame of the animation that `info` describes, in RGBA. Without `raster`, it serves only for estimates.
    pub fn from_frame(info: &ImageInfo, size: Size, raster: Option<Raster>) -> Self {
        let info = ImageInfo { size, has_alpha: true, is_animated: false, ..*info };
        Self { info, profile: None, raster: Mutex::new(raster), is_crop_of_visible_image: false }
    }
}

impl Image for BufferedImage {
    fn info(&self) -> &ImageInfo {
        &self.info
    }

    fn colour_profile(&self) -> Option<Profile> {
        self.profile.clone()
    }

    /// Covers the copy that `decode` makes, and not the buffer itself.
    fn estimate_memory(&self, _: Scale, _: usize) -> Result<MemoryEstimate> {
        let size = self.info.size;
        Ok(MemoryEstimate::from_decode_bytes(4 * size.pixel_count(), size, size.height))
    }

    fn decode(&self, _: Strictness, _: Scale, sink: Sink) -> Result<()> {
        let mut slot = self.raster.lock().unwrap_or_else(PoisonError::into_inner);
        let raster = match slot.take().ok_or(io::Error::from(ErrorKind::UnexpectedEof))? {
            // Normalization repeats a pass only for chroma or for unused alpha, so this needs no copy.
            raster @ Raster::Packed(_) if self.is_crop_of_visible_image => raster,
            raster => {
                append_region(None, raster.size(), slot.insert(raster), Region::from_size(self.info.size))?
            }
        };
        drop(slot);
        Ok(sink(raster)?)
    }

    fn is_crop_of_visible_image(&self) -> bool {
        self.is_crop_of_visible_image
    }
}

/// Appends `region` of `source`, which must start at a whole chroma sample, to `output`. If that is `None`, a
/// raster is allocated that will have `final_size`.
fn append_region(
    output: Option<Raster>,
    final_size: Size,
    source: &Raster,
    region: Region,
) -> io::Result<Raster> {
    let mut output_planes = match output {
        None => Vec::new(),
        Some(Raster::Packed(plane)) => vec![plane],
        Some(Raster::YCbCr { planes, .. }) => planes.into(),
    }
    .into_iter();
    let mut append_plane = |source: &Plane, subsampling: Size| {
        let allocate_plane = || Plane::with_capacity(final_size.div_ceil(subsampling), source.channels);
        let mut plane = output_planes.next().map_or_else(allocate_plane, Ok)?;
        let Size { width, height } = region.size().div_ceil(subsampling);
        plane.append_region(
            source,
            Region {
                left: region.left / subsampling.width,
                top: region.top / subsampling.height,
                width,
                height,
            },
        );
        io::Result::Ok(plane)
    };
    Ok(match *source {
        Raster::Packed(ref plane) => Raster::Packed(append_plane(plane, Size::PIXEL)?),
        Raster::YCbCr { planes: [ref luma, ref blue, ref red], subsampling } => Raster::YCbCr {
            planes: [
                append_plane(luma, Size::PIXEL)?,
                append_plane(blue, subsampling)?,
                append_plane(red, subsampling)?,
            ],
            subsampling,
        },
    })
}

fn compute_bounding_box(first: Region, second: Region) -> Region {
    let left = first.left.min(second.left);
    let top = first.top.min(second.top);
    Region {
        left,
        top,
        width: first.right().max(second.right()) - left,
        height: first.bottom().max(second.bottom()) - top,
    }
}

fn is_fully_transparent(band: &Raster) -> bool {
    matches!(band, Raster::Packed(plane) if plane.channels.has_alpha()
        && plane.data.chunks_exact(plane.channels.count()).all(|pixel| pixel.last() == Some(&0)))
}
