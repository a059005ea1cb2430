//! Resolves a request against a source's headers, then estimates or renders its views.

use std::ops::Range;

use super::crop::{BufferedImage, Surface};
use super::frames::{MAX_RETAINED_COUNT, MAX_SAMPLE_COUNT, Sample, composite_frame, sample_frames};
use super::render::{BUFFER_BYTES_PER_PIXEL, ViewRenderer};
use super::tiles::TileGrid;
use super::{Error, Source, SourceInfo, View, ViewRequest, Views};
use crate::format::animation::{CompositedFrame, Compositor};
use crate::format::{self, Image, JobEstimate, Raster, Region, Scale, Size, Strictness};
use crate::normalize::CancellationCheck;

/// The views that a request selects from a source. Creating it decodes no pixels.
pub struct ViewPlan<'a> {
    source: &'a Source<'a>,
    info: SourceInfo,
    request: ViewRequest,
    /// The request's `frame`, validated.
    frame: Option<u32>,
    /// The pages that are decoded, if the source has several.
    pages: Vec<Box<dyn Image + 'a>>,
    layout: Layout,
}

enum Layout {
    /// One region, or tiles, of one frame or page of the upright `size`.
    Regions { size: Size, view_count: u64, regions: Vec<Region> },
    /// One view of each page, from `first_index`.
    Pages { first_index: u32 },
    /// Distinct frames of an animation. Only decoding shows how many there are.
    Samples,
}

impl<'a> ViewPlan<'a> {
    /// Fails if an option is out of range.
    pub fn new(source: &'a Source, request: ViewRequest) -> Result<Self, Error> {
        let info = source.describe();
        let has_pages = info.frame_count > 1 && !info.is_animated;
        let frame = request.check_frame(info.frame_count, if has_pages { "page" } else { "frame" })?;
        let mut pages = Vec::new();
        let layout = if info.frame_count == 1 || frame.is_some() || request.region.is_some() {
            if has_pages {
                let index = frame.unwrap_or(0);
                pages = parse_pages(source, index..index + 1)?;
            }
            plan_regions(
                pages.first().map_or(info.size, |page| create_page_surface(&**page).upright_size()),
                &request,
            )?
        } else if has_pages {
            let indices = request.select_views(info.frame_count.into(), request.max_view_pixels())?;
            pages = parse_pages(source, indices.start as u32..indices.end as u32)?;
            Layout::Pages { first_index: indices.start as u32 }
        } else {
            Layout::Samples
        };
        Ok(Self { source, info, request, frame, pages, layout })
    }

    /// The size of each selected page. [`Header::probe`](format::Header::probe) reports only the first page's.
    pub fn iter_page_sizes(&self) -> impl Iterator<Item = Size> {
        self.pages.iter().map(|page| page.info().size)
    }

    /// The estimate for [`render_views`](Self::render_views) on a pool of `thread_count` threads.
    pub fn estimate_job(&self, thread_count: usize) -> Result<JobEstimate, Error> {
        let renderer = self.create_renderer(thread_count, &|| Ok(()));
        let image = &*self.source.image;
        let (frame_size, retained_count) = match &self.layout {
            Layout::Pages { .. } => {
                let JobEstimate { memory_bytes, pixel_count } = self.estimate_largest_page(&renderer)?;
                let page_count = self.pages.len();
                let output_bytes =
                    page_count as u64 * self.request.max_view_pixels() * BUFFER_BYTES_PER_PIXEL;
                return Ok(JobEstimate {
                    memory_bytes: renderer.estimate_concurrent_bytes(page_count, memory_bytes) + output_bytes,
                    pixel_count: pixel_count * page_count as u64,
                });
            }
            Layout::Regions { regions, .. } if !self.info.is_animated => {
                return renderer.estimate_regions(&self.create_still_surface(), regions);
            }
            Layout::Regions { .. } => (image.info().size, 1),
            Layout::Samples => (self.compute_sample_size(), MAX_RETAINED_COUNT),
        };
        let decoding = image.estimate_memory(Scale::FULL, thread_count)?;
        let frame = BufferedImage::from_frame(image.info(), frame_size, None);
        let surface = self.source.create_surface(&frame);
        let encode_bytes = match &self.layout {
            Layout::Regions { regions, .. } => renderer.estimate_regions(&surface, regions)?.memory_bytes,
            _ => renderer.estimate_concurrent_bytes(
                MAX_SAMPLE_COUNT as usize,
                estimate_whole(&renderer, &surface)?.memory_bytes,
            ),
        };
        let composite_bytes =
            decoding.decode_bytes + Compositor::BYTES_PER_PIXEL * self.info.size.pixel_count();
        let retained_bytes = retained_count * frame_size.pixel_count() * BUFFER_BYTES_PER_PIXEL;
        Ok(JobEstimate {
            memory_bytes: retained_bytes + composite_bytes + encode_bytes,
            pixel_count: decoding.pixel_count,
        })
    }

    /// Decodes the source once and encodes the views, on the current rayon pool.
    pub fn render_views(&self, check_cancellation: CancellationCheck) -> Result<Views, Error> {
        let renderer = self.create_renderer(rayon::current_num_threads(), check_cancellation);
        let SourceInfo { size, frame_count, .. } = self.info;
        match self.layout {
            Layout::Regions { size, view_count, ref regions } => {
                Ok(Views { size, frame_count, view_count, views: self.render_regions(&renderer, regions)? })
            }
            Layout::Pages { first_index } => {
                let page_bytes = self.estimate_largest_page(&renderer)?.memory_bytes;
                let views = renderer.map_concurrently(
                    self.pages.iter().collect(),
                    page_bytes,
                    |position, page| {
                        let index = first_index + position as u32;
                        render_whole(&renderer, &create_page_surface(&**page), index)
                            .map_err(|error| add_page_index(error, index))
                    },
                )?;
                Ok(Views { size, frame_count, view_count: frame_count.into(), views })
            }
            Layout::Samples => self.render_samples(&renderer),
        }
    }

    fn render_regions(&self, renderer: &ViewRenderer, regions: &[Region]) -> Result<Vec<View>, Error> {
        if !self.info.is_animated || regions.is_empty() {
            return renderer.render_regions(&self.create_still_surface(), self.frame.unwrap_or(0), regions);
        }
        let image = &*self.source.image;
        let CompositedFrame { index, canvas } =
            composite_frame(image, self.frame, renderer.check_cancellation)?;
        let frame = BufferedImage::from_frame(image.info(), canvas.size, Some(Raster::Packed(canvas)));
        renderer.render_regions(&self.source.create_surface(&frame), index, regions)
    }

    fn render_samples(&self, renderer: &ViewRenderer) -> Result<Views, Error> {
        let SourceInfo { size, frame_count, .. } = self.info;
        let image = &*self.source.image;
        let sample_size = self.compute_sample_size();
        let samples = sample_frames(image, frame_count, sample_size, renderer.check_cancellation)?;
        let view_count = samples.len() as u64;
        let indices = self.request.select_views(view_count, sample_size.pixel_count())?;
        let selected = samples.into_iter().take(indices.end as usize).skip(indices.start as usize).collect();
        let empty_frame = BufferedImage::from_frame(image.info(), sample_size, None);
        let sample_bytes = estimate_whole(renderer, &self.source.create_surface(&empty_frame))?.memory_bytes;
        let views =
            renderer.map_concurrently(selected, sample_bytes, |_, Sample { index, raster, .. }| {
                let frame = BufferedImage::from_frame(image.info(), sample_size, Some(raster));
                let view = render_whole(renderer, &self.source.create_surface(&frame), index)?;
                Ok(View { region: Region::from_size(size), ..view })
            })?;
        Ok(Views { size, frame_count, view_count, views })
    }

    /// Before orientation.
    fn compute_sample_size(&self) -> Size {
        self.request.to_target().bounds.fit_size(self.source.image.info().size)
    }

    fn create_still_surface(&self) -> Surface<'_> {
        match self.pages.first() {
            Some(page) => create_page_surface(&**page),
            None => self.source.create_surface(&*self.source.image),
        }
    }

    fn estimate_largest_page(&self, renderer: &ViewRenderer) -> Result<JobEstimate, Error> {
        self.pages.iter().try_fold(JobEstimate::default(), |largest, page| {
            let JobEstimate { memory_bytes, pixel_count } =
                estimate_whole(renderer, &create_page_surface(&**page))?;
            Ok(JobEstimate {
                memory_bytes: memory_bytes.max(largest.memory_bytes),
                pixel_count: pixel_count.max(largest.pixel_count),
            })
        })
    }

    fn create_renderer<'b>(
        &self,
        thread_count: usize,
        check_cancellation: CancellationCheck<'b>,
    ) -> ViewRenderer<'b> {
        ViewRenderer {
            format: self.source.header.format,
            target: self.request.to_target(),
            // Strict decoding of a page would check every later page again.
            strictness: if self.pages.is_empty() { self.source.strictness } else { Strictness::Lenient },
            thread_count,
            check_cancellation,
        }
    }
}

fn plan_regions(size: Size, request: &ViewRequest) -> Result<Layout, Error> {
    if let Some(region) = request.region {
        let region = region.clamp_to_image(size)?;
        let regions = request.select_views(1, request.max_view_pixels())?.map(|_| region).collect();
        return Ok(Layout::Regions { size, view_count: 1, regions });
    }
    let grid = TileGrid::new(size, request.max_pixels);
    let indices = request.select_views(grid.tile_count(), grid.get_tile(0).size().pixel_count())?;
    Ok(Layout::Regions {
        size,
        view_count: grid.tile_count(),
        regions: indices.map(|index| grid.get_tile(index)).collect(),
    })
}

fn parse_pages<'a>(source: &'a Source, indices: Range<u32>) -> Result<Vec<Box<dyn Image + 'a>>, Error> {
    let pages = source.image.parse_pages(indices.clone()).into_iter().zip(indices);
    pages.map(|(page, index)| page.map_err(|error| add_page_index(error.into(), index))).collect()
}

/// Names the page in an error about its data, so that the caller can select the others.
fn add_page_index(error: Error, index: u32) -> Error {
    match error {
        Error::Normalize(crate::normalize::Error::Format(format::Error::Invalid(reason))) => {
            format::Error::Invalid(format!("the page at frame {index}: {reason}")).into()
        }
        error => error,
    }
}

fn create_page_surface(page: &dyn Image) -> Surface<'_> {
    Surface { image: page, orientation: page.info().orientation, profile: page.colour_profile() }
}

fn render_whole(renderer: &ViewRenderer, surface: &Surface, frame: u32) -> Result<View, Error> {
    Ok(renderer.render_regions(surface, frame, &[Region::from_size(surface.upright_size())])?.remove(0))
}

fn estimate_whole(renderer: &ViewRenderer, surface: &Surface) -> Result<JobEstimate, Error> {
    renderer.estimate_regions(surface, &[Region::from_size(surface.upright_size())])
}
