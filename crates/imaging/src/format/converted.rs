//! Code shared by the formats that must be converted before they are stored.
#![cfg_attr(
    not(all(feature = "avif", feature = "bmp", feature = "jxl", feature = "tiff")),
    allow(dead_code, reason = "each format uses a subset")
)]

use std::fmt::Display;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::panic_hook::{get_panic_message, run_with_silent_panics};
use super::{Channels, MemoryEstimate, Plane, Result, Size, bail, ensure, jpeg, ycbcr};

/// Calls another crate's decoder, and converts its error or panic to `Error::Invalid`. A task that the
/// decoder runs on another thread needs its own `run_with_silent_panics`.
pub fn catch_decoder_panic<T, E: Display>(
    codec_name: &str,
    decode: impl FnOnce() -> std::result::Result<T, E>,
) -> Result<T> {
    match run_with_silent_panics(|| catch_unwind(AssertUnwindSafe(decode))) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(error)) => bail!("{codec_name} data cannot be decoded ({error})"),
        Err(payload) => {
            let message = get_panic_message(&*payload);
            bail!("{codec_name} data cannot be decoded (the decoder panicked: {message})")
        }
    }
}

/// Limits `size` to what JPEG can encode, which also keeps arithmetic on dimensions from overflowing.
/// `subject` names the image or tile in the error message.
pub fn check_dimensions(size: Size, subject: &str) -> Result<()> {
    size.ensure_nonzero(subject)?;
    size.ensure_max_side(jpeg::MAX_SIDE, subject)
}

/// Bounds the area of the tiles by that of the image, because pixel limits apply only to `image_size`.
pub fn check_tile_size(tile_size: Size, image_size: Size) -> Result<()> {
    const MAX_PADDING_PIXELS: u64 = 2048 * 2048;
    check_dimensions(image_size, "image")?;
    check_dimensions(tile_size, "tile")?;
    let total_tile_pixels = image_size.div_ceil(tile_size).pixel_count() * tile_size.pixel_count();
    ensure!(
        tile_size.pixel_count() <= image_size.pixel_count() * 5 / 4 + MAX_PADDING_PIXELS
            && total_tile_pixels <= 4 * (image_size.pixel_count() + MAX_PADDING_PIXELS),
        "tiles are far larger than the image: tile size {tile_size} exceeds the limit for \
         image size {image_size}"
    );
    Ok(())
}

/// Bounds the total compressed length of the tiles, whose byte ranges may overlap.
pub fn check_tile_overlap(total_tile_bytes: u64, file_len: usize) -> Result<()> {
    let limit = 2 * file_len as u64 + (32 << 20);
    ensure!(
        total_tile_bytes <= limit,
        "tiles overlap: total length {total_tile_bytes} exceeds the limit of {limit} for \
         file length {file_len}"
    );
    Ok(())
}

/// Converts JFIF YCbCr planes to RGB, with nearest-neighbour chroma upsampling.
pub fn convert_to_rgb([luma, cb, cr]: &[Plane; 3], subsampling: Size) -> io::Result<Plane> {
    let mut rgb = Plane::new(luma.size, Channels::Rgb)?;
    let width = luma.row_len();
    let mut chroma_rows = [Vec::new(), Vec::new()];
    for (y, (rgb_row, luma_row)) in rgb.data.chunks_mut(3 * width).zip(luma.data.chunks(width)).enumerate() {
        if y.is_multiple_of(subsampling.height as usize) {
            for (upsampled, plane) in chroma_rows.iter_mut().zip([cb, cr]) {
                let source_row = &plane.data[y / subsampling.height as usize * plane.row_len()..];
                upsampled.resize(width, 0);
                for (run, &sample) in upsampled.chunks_mut(subsampling.width as usize).zip(source_row) {
                    run.fill(sample);
                }
            }
        }
        let rows = [luma_row, &chroma_rows[0], &chroma_rows[1]].map(|samples| ycbcr::Rows { samples, width });
        ycbcr::to_rgb(rows, false, rgb_row);
    }
    Ok(rgb)
}

impl MemoryEstimate {
    /// The estimate for a single frame of `size` that is validated by decoding it.
    pub(crate) fn from_decode_bytes(decode_bytes: u64, size: Size, band_height: u32) -> Self {
        Self {
            validate_bytes: decode_bytes,
            strip_bytes: 0,
            decode_bytes,
            band_height,
            bytes_per_pixel: 4,
            pixel_count: size.pixel_count(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::Error;

    #[test]
    fn converts_decoder_panic_to_error() {
        let result = catch_decoder_panic::<(), String>("HEVC", || panic!("index 3"));
        assert!(matches!(result, Err(Error::Invalid(message)) if message.ends_with("panicked: index 3)")));
    }
}
