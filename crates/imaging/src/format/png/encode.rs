//! Encodes RGB or RGBA as PNG, with a palette if that is lossless and with the best of four filters.

use std::borrow::Cow;
use std::io;

use rayon::prelude::*;

use super::chunks::{ImageHeader, PALETTE, RGB, RGBA, SIGNATURE, write_chunk};
use super::deflate::{CompressionLevel, ScanlineLayout, deflate_scanlines};
use super::palette::IndexedImage;
use super::scanlines::{NONE, PAETH, SUB, UP};
use crate::format::{Plane, Size};
use crate::memory;
use crate::simd::vectorized;

/// One filter type is used for every row. Unlike a choice per row, that keeps repeated glyphs as
/// repeated byte sequences.
const CANDIDATE_FILTERS: [u8; 4] = [NONE, SUB, UP, PAETH];
/// Filters are compared on strips of this height, which total about `SAMPLE_BYTES`.
const SAMPLE_STRIP_HEIGHT: usize = 8;
const SAMPLE_BYTES: usize = 130_000;

/// Encodes an RGB or RGBA plane.
pub fn encode(plane: &Plane, level: CompressionLevel) -> io::Result<Vec<u8>> {
    Encoder::new(plane)?.encode(level)
}

/// Encodes an image whose opaque `palette` is in no order of brightness, so that no filter would help.
/// `write_indices(y, output)` must fill `output` with the indices of row `y`.
pub fn encode_indexed(
    size: Size,
    palette: &[[u8; 3]],
    write_indices: &(dyn Fn(usize, &mut [u8]) + Sync),
) -> io::Result<Vec<u8>> {
    let layout =
        ScanlineLayout { count: size.height as usize, len: size.width as usize + 1, bytes_per_pixel: 1 };
    let stream = deflate_scanlines(layout, CompressionLevel::Fast, &|y, output| {
        output[0] = NONE;
        write_indices(y, &mut output[1..]);
    })?;
    write_file(&create_header(size, 8, PALETTE), palette.as_flattened(), &[], &stream)
}

/// `palette` and `alphas` are the bodies of the `PLTE` and `tRNS` chunks, and may be empty.
fn write_file(
    header: &ImageHeader,
    palette: &[u8],
    alphas: &[u8],
    stream: &[Vec<u8>],
) -> io::Result<Vec<u8>> {
    let stream_len = sum_lengths(stream);
    let mut output = memory::try_with_capacity(stream_len + 1200)?;
    output.extend(SIGNATURE);
    header.write_to(&mut output);
    for (chunk_type, body) in [(b"PLTE", palette), (b"tRNS", alphas)] {
        if !body.is_empty() {
            write_chunk(&mut output, chunk_type, body);
        }
    }
    output.extend((stream_len as u32).to_be_bytes());
    let checksum_start = output.len();
    output.extend(b"IDAT");
    stream.iter().for_each(|part| output.extend_from_slice(part));
    output.extend(libdeflater::crc32(&output[checksum_start..]).to_be_bytes());
    write_chunk(&mut output, b"IEND", &[]);
    Ok(output)
}

fn sum_lengths(parts: &[Vec<u8>]) -> usize {
    parts.iter().map(Vec::len).sum()
}

fn create_header(size: Size, bit_depth: u8, colour_type: u8) -> ImageHeader {
    ImageHeader { size, bit_depth, colour_type, is_interlaced: false, is_cgbi: false, has_crcs: true }
}

/// Selects the palette and filter first, so that the file length can be estimated before compression.
pub struct Encoder<'a> {
    header: ImageHeader,
    palette: Vec<[u8; 4]>,
    rows: Cow<'a, [u8]>,
    filter: u8,
    estimated_len: usize,
    prefers_zlib: bool,
    /// The stream of the best trial, if its sample had every row.
    trial_stream: Option<Vec<Vec<u8>>>,
}

#[derive(Default)]
struct FilterTrial {
    estimated_len: usize,
    filter: u8,
    stream: Vec<Vec<u8>>,
}

impl<'a> Encoder<'a> {
    /// `plane` must be RGB or RGBA.
    pub fn new(plane: &'a Plane) -> io::Result<Self> {
        let colour_type = if plane.channels.has_alpha() { RGBA } else { RGB };
        let mut encoder = Self {
            header: create_header(plane.size, 8, colour_type),
            palette: Vec::new(),
            rows: Cow::Borrowed(&plane.data),
            filter: NONE,
            estimated_len: 0,
            prefers_zlib: false,
            trial_stream: None,
        };
        if let Some(indexed) = IndexedImage::from_plane(plane)? {
            encoder.header = create_header(plane.size, indexed.bit_depth, PALETTE);
            encoder.palette = indexed.palette;
            encoder.rows = Cow::Owned(indexed.rows);
        }

        let height = plane.size.height as usize;
        let stride = encoder.rows.len() / SAMPLE_BYTES + 1;
        let sample_rows: Vec<_> = (0..height)
            .filter(|y| {
                y / SAMPLE_STRIP_HEIGHT % stride == stride.min(height.div_ceil(SAMPLE_STRIP_HEIGHT)) / 2
            })
            .collect();
        // For small or narrow images, zlib is fast enough and compresses much better, unless they are noisy.
        let row_len = encoder.rows.len() / height;
        let is_noisy = || {
            let stream = encoder.compress_rows(&sample_rows, PAETH, CompressionLevel::Fast)?;
            io::Result::Ok(2 * sum_lengths(&stream) > sample_rows.len() * row_len)
        };
        encoder.prefers_zlib = row_len < 256 || (encoder.rows.len() < 200_000 && !is_noisy()?);
        // Stripping pads a filtered image's palette. Padding it here keeps normalization idempotent.
        let full_palette_len =
            if encoder.header.colour_type == PALETTE { 1 << encoder.header.bit_depth } else { 0 };
        let trials = CANDIDATE_FILTERS.par_iter().map(|&filter| {
            let padding_len = if filter == NONE { 0 } else { 3 * (full_palette_len - encoder.palette.len()) };
            let stream = encoder.compress_rows(&sample_rows, filter, CompressionLevel::Fast)?;
            let estimated_len = sum_lengths(&stream) * height / sample_rows.len() + padding_len;
            Ok(FilterTrial { estimated_len, filter, stream })
        });
        let trials = trials.collect::<io::Result<Vec<_>>>()?;
        let FilterTrial { estimated_len, filter, stream } =
            trials.into_iter().min_by_key(|trial| trial.estimated_len).unwrap_or_default();
        if filter != NONE {
            encoder.palette.resize(full_palette_len, [0, 0, 0, u8::MAX]);
        }
        let trial_stream = (sample_rows.len() == height).then_some(stream);
        Ok(Self { filter, estimated_len, trial_stream, ..encoder })
    }

    /// The estimated file length, which is usually slightly too high.
    pub fn estimated_len(&self) -> usize {
        self.estimated_len
    }

    /// Compresses every row at `level`, and returns the PNG file.
    pub fn encode(&self, level: CompressionLevel) -> io::Result<Vec<u8>> {
        let stream = match &self.trial_stream {
            Some(stream) if self.prefers_zlib || matches!(level, CompressionLevel::Fast) => stream,
            _ => {
                let row_indices: Vec<_> = (0..self.header.size.height as usize).collect();
                &self.compress_rows(&row_indices, self.filter, level)?
            }
        };
        let colours: Vec<_> = self.palette.iter().flat_map(|rgba| &rgba[..3]).copied().collect();
        let alphas: Vec<_> =
            self.palette.iter().map(|rgba| rgba[3]).take_while(|&alpha| alpha < u8::MAX).collect();
        write_file(&self.header, &colours, &alphas, stream)
    }

    /// Filters the rows at `row_indices`, and returns them as a zlib stream in parts.
    fn compress_rows(
        &self,
        row_indices: &[usize],
        filter: u8,
        level: CompressionLevel,
    ) -> io::Result<Vec<Vec<u8>>> {
        let row_len = self.rows.len() / self.header.size.height as usize;
        let zero_row = vec![0; row_len];
        let bytes_per_pixel = self.header.bits_per_pixel().div_ceil(8) as usize;
        let get_row = |y: usize| &self.rows[y * row_len..][..row_len];
        let layout = ScanlineLayout { count: row_indices.len(), len: row_len + 1, bytes_per_pixel };
        deflate_scanlines(
            layout,
            if self.prefers_zlib { CompressionLevel::Best } else { level },
            &|index, output| {
                let y = row_indices[index];
                output[0] = filter;
                let previous_row = y.checked_sub(1).map_or(&zero_row[..], get_row);
                vectorized!(_ => filter_row(filter, get_row(y), previous_row, bytes_per_pixel, &mut output[1..]));
            },
        )
    }
}

#[inline(always)]
fn filter_row(filter: u8, row: &[u8], previous_row: &[u8], bytes_per_pixel: usize, output: &mut [u8]) {
    #[inline(always)]
    fn subtract_prediction(
        row: &[u8],
        previous_row: &[u8],
        bytes_per_pixel: usize,
        output: &mut [u8],
        predict: impl Fn(u8, u8, u8) -> u8,
    ) {
        (0..bytes_per_pixel)
            .for_each(|index| output[index] = row[index].wrapping_sub(predict(0, previous_row[index], 0)));
        let neighbours = row.iter().zip(&previous_row[bytes_per_pixel..]).zip(previous_row);
        for ((output, sample), ((&left, &up), &upper_left)) in
            output[bytes_per_pixel..].iter_mut().zip(&row[bytes_per_pixel..]).zip(neighbours)
        {
            *output = sample.wrapping_sub(predict(left, up, upper_left));
        }
    }
    match filter {
        NONE => output.copy_from_slice(row),
        SUB => subtract_prediction(row, previous_row, bytes_per_pixel, output, |left, _, _| left),
        UP => subtract_prediction(row, previous_row, bytes_per_pixel, output, |_, up, _| up),
        _ => subtract_prediction(row, previous_row, bytes_per_pixel, output, predict_paeth),
    }
}

#[inline(always)]
fn predict_paeth(left: u8, up: u8, upper_left: u8) -> u8 {
    let horizontal_gradient = i16::from(up) - i16::from(upper_left);
    let vertical_gradient = i16::from(left) - i16::from(upper_left);
    let [left_distance, up_distance, upper_left_distance] =
        [horizontal_gradient.abs(), vertical_gradient.abs(), (horizontal_gradient + vertical_gradient).abs()];
    let up_or_upper_left = if up_distance <= upper_left_distance { up } else { upper_left };
    if left_distance <= up_distance.min(upper_left_distance) { left } else { up_or_upper_left }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::Channels;

    #[test]
    fn reusing_the_trial_stream_does_not_change_the_file() {
        let create_gradient: fn(usize) -> u8 = |index| (index / 3 % 97 + index / 700) as u8;
        let create_noise: fn(usize) -> u8 = |index| (index.pow(3) % 65_521) as u8;
        for (create_sample, prefers_zlib) in [(create_gradient, true), (create_noise, false)] {
            let mut plane = Plane::new(Size::new(300u32, 60u32), Channels::Rgb).unwrap();
            plane.data.iter_mut().enumerate().for_each(|(index, sample)| *sample = create_sample(index));
            let encoder = Encoder::new(&plane).unwrap();
            assert!(encoder.trial_stream.is_some());
            assert_eq!(encoder.prefers_zlib, prefers_zlib);
            let reference = Encoder { trial_stream: None, ..Encoder::new(&plane).unwrap() };
            for level in [CompressionLevel::Fast, CompressionLevel::Best] {
                assert_eq!(encoder.encode(level).unwrap(), reference.encode(level).unwrap());
            }
        }
    }
}
