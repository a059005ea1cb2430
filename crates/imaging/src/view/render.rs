//! Encodes regions of a surface as views, and estimates the memory for that.

use std::sync::Mutex;

use rayon::prelude::*;

use super::crop::{Crop, StreamedImage, Surface};
use super::{Error, View};
use crate::format::{Format, Image, JobEstimate, Region, Scale, Strictness};
use crate::normalize::{self, CancellationCheck, Target};

/// Fewer views than threads are encoded concurrently if they would need more than this.
const MAX_CONCURRENT_BYTES: u64 = 256 << 20;
/// A buffered pixel in RGBA. It also bounds the encoded view that replaces the buffer.
pub const BUFFER_BYTES_PER_PIXEL: u64 = 4;

/// What the views of one call share.
pub struct ViewRenderer<'a> {
    pub format: &'a Format,
    pub target: Target,
    pub strictness: Strictness,
    pub thread_count: usize,
    pub check_cancellation: CancellationCheck<'a>,
}

impl ViewRenderer<'_> {
    /// Returns a view of each of `regions` of the upright `surface`. Several regions must have one size, and
    /// share one decoding pass at full scale.
    pub fn render_regions(
        &self,
        surface: &Surface,
        frame: u32,
        regions: &[Region],
    ) -> Result<Vec<View>, Error> {
        let crops = create_crops(surface, regions);
        let encode_view = |image: &dyn Image, index: usize| {
            let target = Target { region: Some(crops[index].view_region), ..self.target };
            let image = normalize::normalize_parsed_image(
                self.format,
                image,
                self.strictness,
                &target,
                self.check_cancellation,
            )?;
            Ok(View {
                data: image.data,
                media_type: image.media_type,
                size: image.size,
                region: regions[index],
                frame,
            })
        };
        if let [crop] = crops[..] {
            return Ok(vec![encode_view(&StreamedImage::new(surface, crop, self.check_cancellation), 0)?]);
        }
        let tiles = surface.decode_crops(&crops, self.strictness, self.check_cancellation)?;
        self.map_concurrently(tiles, self.estimate_tile(surface, &crops)?, |index, tile| {
            encode_view(&tile, index)
        })
    }

    /// The estimate for [`render_regions`](Self::render_regions). It fails if the surface cannot be decoded.
    pub fn estimate_regions(&self, surface: &Surface, regions: &[Region]) -> Result<JobEstimate, Error> {
        let decoding = surface.image.estimate_memory(Scale::FULL, self.thread_count)?;
        let crops = create_crops(surface, regions);
        if let [crop] = crops[..] {
            return self.estimate_view(&StreamedImage::new(surface, crop, self.check_cancellation), &crop);
        }
        let buffer_bytes = BUFFER_BYTES_PER_PIXEL * crops.iter().map(Crop::pixel_count).sum::<u64>();
        let encode_bytes = self.estimate_concurrent_bytes(crops.len(), self.estimate_tile(surface, &crops)?);
        Ok(JobEstimate {
            memory_bytes: buffer_bytes + decoding.decode_bytes.max(encode_bytes),
            pixel_count: decoding.pixel_count,
        })
    }

    /// Calls `render_item` with each index and item, each of which needs `item_bytes`. A parallel iterator
    /// alone would not bound the calls in progress, since a thread that waits inside one can steal another.
    pub fn map_concurrently<T: Send>(
        &self,
        items: Vec<T>,
        item_bytes: u64,
        render_item: impl Fn(usize, T) -> Result<View, Error> + Sync,
    ) -> Result<Vec<View>, Error> {
        let worker_count = self.count_workers(items.len(), item_bytes);
        let queue = Mutex::new(items.into_iter().enumerate());
        let run_worker = |_| {
            let items = std::iter::from_fn(|| queue.lock().ok()?.next());
            items.map(|(index, item)| (index, render_item(index, item))).collect::<Vec<_>>()
        };
        let mut results: Vec<_> = (0..worker_count).into_par_iter().flat_map_iter(run_worker).collect();
        results.sort_unstable_by_key(|&(index, _)| index);
        results.into_iter().map(|(_, result)| result).collect()
    }

    /// The peak memory of [`map_concurrently`](Self::map_concurrently), without its items and results.
    pub fn estimate_concurrent_bytes(&self, item_count: usize, item_bytes: u64) -> u64 {
        self.count_workers(item_count, item_bytes) as u64 * item_bytes
    }

    fn count_workers(&self, item_count: usize, item_bytes: u64) -> usize {
        ((MAX_CONCURRENT_BYTES / item_bytes.max(1)).max(1) as usize).min(self.thread_count).min(item_count)
    }

    fn estimate_tile(&self, surface: &Surface, crops: &[Crop]) -> Result<u64, Error> {
        let Some(crop) = crops.iter().max_by_key(|crop| crop.pixel_count()) else { return Ok(0) };
        Ok(self.estimate_view(&surface.create_empty_buffer(crop), crop)?.memory_bytes)
    }

    fn estimate_view(&self, image: &dyn Image, crop: &Crop) -> Result<JobEstimate, Error> {
        let target = Target { region: Some(crop.view_region), ..self.target };
        Ok(normalize::estimate_parsed_job(image, &target, self.thread_count)?)
    }
}

fn create_crops(surface: &Surface, regions: &[Region]) -> Vec<Crop> {
    regions.iter().map(|&region| surface.create_crop(region)).collect()
}
