//! The interface between the container and its codecs.

use std::borrow::Cow;

use super::colour::Cicp;
use super::properties::LayerSelection;
use super::samples::DecodedTile;
use crate::format::{Result, Size, bail, ensure};

/// One coded image.
pub struct Tile<'a> {
    /// The body of the codec's configuration property.
    pub config: &'a [u8],
    pub data: Cow<'a, [u8]>,
    /// The size that the container declares.
    pub size: Size,
    pub layers: LayerSelection,
}

impl Tile<'_> {
    /// The limit on the bitstream's pixel count, which allows for padding to a multiple of the block size.
    pub fn max_pixel_count(&self) -> u64 {
        Size::new(self.size.width + 128, self.size.height + 128).pixel_count()
    }

    /// Pixel limits apply to the declared size, so `coded_size` must not be far larger.
    pub fn check_coded_size(&self, coded_size: Size) -> Result<()> {
        ensure!(
            coded_size.pixel_count() <= self.max_pixel_count(),
            "coded image is larger than it declares: size is {coded_size}, expected {}",
            self.size
        );
        Ok(())
    }
}

/// What decoding one tile takes.
pub struct TileCost {
    /// The decoder's peak memory.
    pub memory_bytes: u64,
    /// The pixel count of the frames that are decoded before the one that is output.
    pub lower_layer_pixel_count: u64,
}

pub trait Codec: Sync {
    fn config_box_type(&self) -> &'static [u8; 4];

    /// Reads the colour description from the bitstream, if it has one.
    fn read_cicp(&self, tile: &Tile) -> Option<Cicp>;

    /// Reads only headers.
    fn estimate_cost(&self, tile: &Tile) -> Result<TileCost>;

    /// Fails before allocating if the bitstream exceeds [`Tile::max_pixel_count`].
    fn decode_tile(&self, tile: &Tile, cicp: Cicp) -> Result<DecodedTile>;

    /// Returns `None` if only the first sample of a track can be decoded.
    fn create_track_decoder(&self, _first_sample: &Tile) -> Option<Box<dyn TrackDecoder>> {
        None
    }
}

/// Decodes the samples of a track, in order from the first.
pub trait TrackDecoder {
    /// Estimates the decoder's peak memory over all samples.
    fn estimate_memory(&self) -> u64;

    fn decode_sample(&mut self, data: &[u8], cicp: Cicp) -> Result<DecodedTile>;
}

pub fn find_codec(item_type: &[u8]) -> Result<&'static dyn Codec> {
    let description = match item_type {
        #[cfg(feature = "heic")]
        b"hvc1" | b"hev1" => return Ok(&super::hevc::Hevc),
        #[cfg(feature = "avif")]
        b"av01" => return Ok(&super::av1::Av1),
        b"avc1" | b"avc3" => " (H.264)",
        b"iovl" => " (an overlay)",
        b"j2k1" => " (JPEG 2000)",
        b"lhv1" => " (layered HEVC)",
        b"unci" | b"uncv" => " (uncompressed)",
        b"vvc1" => " (VVC)",
        _ => "",
    };
    bail!("item type \"{}\"{description} is not supported", item_type.escape_ascii())
}
