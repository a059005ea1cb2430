//! Composites an animation, and chooses the frames that summarize it.

use std::io;

use crate::format::animation::{CompositedFrame, Compositor, find_first_nonblank_frame};
use crate::format::{Error, Image, Orientation, Plane, Raster, Region, Result, Scale, Size};
use crate::normalize::{CancellationCheck, Downscaler};

/// The most frames in a summary. It equals the default `limit`, so that one call reaches the last frame.
pub const MAX_SAMPLE_COUNT: u32 = 6;
/// The most frames that are kept besides the evenly spaced ones, to replace duplicates among those.
const MAX_SPARE_COUNT: usize = 8;
/// The most frames that [`sample_frames`] holds, including the one that it is adding.
pub const MAX_RETAINED_COUNT: u64 = MAX_SAMPLE_COUNT as u64 + MAX_SPARE_COUNT as u64 + 1;

/// A composited frame, downscaled.
pub struct Sample {
    pub index: u32,
    pub raster: Raster,
    /// The CRC-32 of the canvas.
    checksum: u32,
    /// For a spare, the number of changes that precede it.
    change_index: Option<u32>,
}

/// Returns the frame at `index`. The default is the one that a save stores: the first that is not blank.
pub fn composite_frame(
    image: &dyn Image,
    index: Option<u32>,
    check_cancellation: CancellationCheck,
) -> Result<CompositedFrame> {
    let size = image.info().size;
    if index.is_none() {
        let frames = image.decode_frames().take_while(|_| check_cancellation().is_ok());
        if let Some(frame) = find_first_nonblank_frame(size, Box::new(frames)) {
            return Ok(frame);
        }
    }
    let index = index.unwrap_or(0);
    Ok(CompositedFrame { index, canvas: draw_frames(image, index, check_cancellation, |_, _, _| Ok(()))? })
}

/// Returns up to [`MAX_SAMPLE_COUNT`] distinct frames of `output_size`, in order and ending with the last.
///
/// It takes evenly spaced frames. If some are equal, it adds the spare frames that are farthest from the chosen
/// ones. Spares are taken at every `spare_stride`th change, and the stride doubles whenever there are too many,
/// so one pass is enough.
pub fn sample_frames(
    image: &dyn Image,
    frame_count: u32,
    output_size: Size,
    check_cancellation: CancellationCheck,
) -> Result<Vec<Sample>> {
    let last_index = frame_count - 1;
    let spaced_indices: Vec<_> =
        (0..MAX_SAMPLE_COUNT).map(|step| step * last_index / (MAX_SAMPLE_COUNT - 1)).collect();
    let mut samples: Vec<Sample> = Vec::new();
    let mut change_count = 0;
    let mut spare_stride = 1;
    draw_frames(image, last_index, check_cancellation, |index, canvas, is_changed| {
        let is_spaced = spaced_indices.contains(&index);
        let change_index = (!is_spaced).then_some(change_count);
        let is_spare = is_changed && change_count % spare_stride == 0;
        change_count += u32::from(is_changed);
        if !is_spaced && !is_spare {
            return Ok(());
        }
        let checksum = libdeflater::crc32(&canvas.data);
        match samples.iter_mut().find(|sample| sample.checksum == checksum) {
            Some(duplicate) if index == last_index || (is_spaced && duplicate.change_index.is_some()) => {
                duplicate.index = index;
                duplicate.change_index = None;
            }
            Some(_) => {}
            None => samples.push(Sample {
                index,
                raster: downscale_canvas(canvas, output_size)?,
                checksum,
                change_index,
            }),
        }
        while samples.iter().filter(|sample| sample.change_index.is_some()).count() > MAX_SPARE_COUNT {
            spare_stride *= 2;
            samples.retain(|sample| sample.change_index.is_none_or(|change| change % spare_stride == 0));
        }
        Ok(())
    })?;

    let mut spares: Vec<_> = samples.extract_if(.., |sample| sample.change_index.is_some()).collect();
    while samples.len() < MAX_SAMPLE_COUNT as usize {
        let measure_distance = |&position: &usize| {
            samples.iter().map(|sample| sample.index.abs_diff(spares[position].index)).min()
        };
        let Some(farthest) = (0..spares.len()).max_by_key(measure_distance) else { break };
        samples.push(spares.remove(farthest));
    }
    samples.sort_unstable_by_key(|sample| sample.index);
    Ok(samples)
}

/// Draws the frames up to `last_index` and returns the canvas. `on_frame` receives each frame's index, the
/// canvas, and whether that may have changed.
fn draw_frames(
    image: &dyn Image,
    last_index: u32,
    check_cancellation: CancellationCheck,
    mut on_frame: impl FnMut(u32, &Plane, bool) -> io::Result<()>,
) -> Result<Plane> {
    let mut compositor = Compositor::new(image.info().size)?;
    let mut frames = image.decode_frames();
    for index in 0..=last_index {
        check_cancellation()?;
        let frame = frames.next().ok_or_else(|| Error::Invalid(format!("frame {index} is missing")))??;
        let is_changed = compositor.draw_frame(&frame)?;
        drop(frame);
        on_frame(index, &compositor.canvas, is_changed)?;
    }
    Ok(compositor.canvas)
}

fn downscale_canvas(canvas: &Plane, output_size: Size) -> io::Result<Raster> {
    let region = Region::from_size(canvas.size);
    let mut downscaler = Downscaler::new(region, Scale::FULL, output_size, Orientation::UPRIGHT, true);
    downscaler.push_band(Raster::Packed(canvas.copy_region(region)?))?;
    downscaler.into_raster()
}
