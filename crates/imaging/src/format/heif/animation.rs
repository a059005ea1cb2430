//! The frames of an image sequence.

use std::sync::Arc;

use super::band_converter::BandConverter;
use super::codec::TrackDecoder;
use super::colour::Cicp;
use super::container::{ALPHA_TRACK_ID, COLOUR_TRACK_ID, Container};
use super::grid::Grid;
use super::tile_plan::check_decoded_len;
use super::track::Track;
use crate::format::animation::{DecodedFrame, Disposal, Frames, check_total_pixels};
use crate::format::converted::convert_to_rgb;
use crate::format::{Channels, Plane, Raster, Result, format_err};

pub struct Animation<'a> {
    /// Its items are the first samples of the tracks.
    pub container: Arc<Container<'a>>,
    /// The first sample of the colour track, and that of any alpha track.
    first_samples: Vec<Grid<'a>>,
    converter: BandConverter,
}

impl<'a> Animation<'a> {
    /// Returns `None` unless `file` has several frames that can be decoded, of the size of the primary image.
    /// They get the crop of that image, from `converter`.
    pub fn new(file: &'a [u8], converter: BandConverter) -> Option<Self> {
        let container = Arc::new(Container::from_tracks(file).ok()?);
        let sequence = container.sequence.as_ref()?;
        let first_samples = sequence
            .iter_tracks()
            .zip([COLOUR_TRACK_ID, ALPHA_TRACK_ID])
            .map(|(track, id)| {
                let grid = Grid::new(&container, id, None).ok()?;
                let is_usable =
                    track.entry.size == converter.canvas_size && grid.create_track_decoder().is_ok();
                is_usable.then_some(grid)
            })
            .collect::<Option<Vec<_>>>()?;
        let converter = BandConverter {
            is_rgb: first_samples[0].cicp.is_rgb(),
            is_premultiplied: sequence.is_premultiplied,
            ..converter
        };
        let animation = Self { container, first_samples, converter };
        (animation.count_frames() > 1).then_some(animation)
    }

    pub fn count_frames(&self) -> u32 {
        self.container.iter_tracks().next().map_or(0, |track| track.samples.len() as u32)
    }

    pub fn has_alpha(&self) -> bool {
        self.first_samples.len() > 1
    }

    /// Covers [`decode_frames`](Self::decode_frames), without the frame that it returns.
    pub fn estimate_memory(&self) -> Result<u64> {
        /// The colour and alpha planes, and their conversion to RGB.
        const BYTES_PER_PIXEL: u64 = 9;
        let decoder_bytes: u64 =
            self.open_tracks()?.iter().map(|track| track.decoder.estimate_memory()).sum();
        Ok(decoder_bytes
            + self.container.estimate_memory()
            + BYTES_PER_PIXEL * self.converter.canvas_size.pixel_count())
    }

    pub fn decode_frames(&self) -> Frames<'_> {
        match self.check_limits().and_then(|()| self.open_tracks()) {
            Ok(mut tracks) => Box::new(
                (0..self.count_frames() as usize).map(move |index| self.decode_frame(&mut tracks, index)),
            ),
            Err(error) => Box::new(std::iter::once(Err(error))),
        }
    }

    fn check_limits(&self) -> Result<()> {
        let file_len = self.container.file.len();
        check_total_pixels((0..self.count_frames()).map(|_| self.converter.canvas_size), file_len)?;
        let samples = self.container.iter_tracks().flat_map(|track| &track.samples);
        check_decoded_len("samples", samples.map(|sample| sample.len).sum(), file_len)
    }

    fn open_tracks(&self) -> Result<Vec<TrackReader<'_>>> {
        let tracks = self.container.iter_tracks().zip(&self.first_samples);
        tracks
            .map(|(track, grid)| {
                Ok(TrackReader { track, cicp: grid.cicp, decoder: grid.create_track_decoder()? })
            })
            .collect()
    }

    fn decode_frame(&self, tracks: &mut [TrackReader], index: usize) -> Result<DecodedFrame> {
        let colour = tracks[0].decode_sample(index)?;
        let alpha = tracks.get_mut(1).map(|track| track.decode_sample(index)).transpose()?;
        let alpha = alpha.map(|(Raster::Packed(plane) | Raster::YCbCr { planes: [plane, ..], .. })| plane);
        let frame = match self.converter.convert_band(colour, 0, alpha.as_ref())? {
            Some(Raster::Packed(plane)) => plane,
            Some(Raster::YCbCr { planes, subsampling }) => convert_to_rgb(&planes, subsampling)?,
            None => return Err(format_err!("frame {index} is outside the crop")),
        };
        let pixels = if frame.channels == Channels::Rgba {
            frame
        } else {
            let mut pixels = Plane::new(frame.size, Channels::Rgba)?;
            pixels.paste(&frame, 0, 0);
            pixels
        };
        Ok(DecodedFrame { pixels, left: 0, top: 0, is_blended: false, disposal: Disposal::Keep })
    }
}

struct TrackReader<'a> {
    track: &'a Track<'a>,
    cicp: Cicp,
    decoder: Box<dyn TrackDecoder>,
}

impl TrackReader<'_> {
    fn decode_sample(&mut self, index: usize) -> Result<Raster> {
        let tile = self.decoder.decode_sample(self.track.read_sample(index)?, self.cicp)?;
        Ok(tile.into_raster())
    }
}
