//! Converts decompressed rows to numbers, and to one byte per sample.

use std::io;

use super::page::{FLOAT_PREDICTOR, HORIZONTAL_PREDICTOR, Page, Photometric, SampleFormat};
use super::range::SampleRange;
use crate::format::Size;
use crate::memory;

/// Reads rows of any sample type.
pub struct RowParser<'a> {
    page: &'a Page<'a>,
    /// The bits of each sample of the current row.
    values: Vec<u64>,
}

impl<'a> RowParser<'a> {
    pub fn new(page: &'a Page, width: u32) -> Self {
        Self { page, values: vec![0; width as usize * page.samples_per_plane] }
    }

    /// Reverses the predictor, which may overwrite `row`, and returns the bits of each sample.
    pub fn parse_row(&mut self, row: &mut [u8]) -> &[u64] {
        let Self { page, values } = self;
        let is_little_endian = page.ifd.reader.is_little_endian;
        match (page.predictor, page.bits_per_sample) {
            // This predictor splits a row into byte planes, most significant first, and differences the bytes.
            (FLOAT_PREDICTOR, _) => {
                reverse_byte_differencing(row, page.samples_per_plane);
                values.fill(0);
                for plane in row.chunks(values.len()) {
                    values
                        .iter_mut()
                        .zip(plane)
                        .for_each(|(value, &byte)| *value = *value << 8 | u64::from(byte));
                }
            }
            (_, 8) => decode_integers::<1>(row, is_little_endian, values),
            (_, 16) => decode_integers::<2>(row, is_little_endian, values),
            (_, 24) => decode_integers::<3>(row, is_little_endian, values),
            (_, 32) => decode_integers::<4>(row, is_little_endian, values),
            (_, 64) => decode_integers::<8>(row, is_little_endian, values),
            (_, bit_count) => split_bits(row, bit_count, values),
        }
        if page.predictor == HORIZONTAL_PREDICTOR {
            let mask = u64::MAX >> (64 - page.bits_per_sample);
            reverse_differencing(values, page.samples_per_plane, |left, right| {
                left.wrapping_add(right) & mask
            });
        }
        values
    }
}

/// Calls `visit` with the index and the number of every `stride`th of `values`, which have `bit_count` bits.
#[inline]
pub fn for_each_number(
    values: &[u64],
    stride: usize,
    format: SampleFormat,
    bit_count: usize,
    mut visit: impl FnMut(usize, f64),
) {
    let samples = values.iter().copied().enumerate().step_by(stride);
    let sign_bit = if format == SampleFormat::Signed { 1 << (bit_count - 1) } else { 0 };
    match (format, bit_count) {
        (SampleFormat::Float, 16) => {
            samples.for_each(|(index, bits)| visit(index, decode_half_float(bits as u16)))
        }
        (SampleFormat::Float, 32) => {
            samples.for_each(|(index, bits)| visit(index, f32::from_bits(bits as u32).into()))
        }
        (SampleFormat::Float, _) => samples.for_each(|(index, bits)| visit(index, f64::from_bits(bits))),
        _ => samples.for_each(|(index, bits)| visit(index, ((bits as i64 ^ sign_bit) - sign_bit) as f64)),
    }
}

#[inline]
fn decode_half_float(bits: u16) -> f64 {
    let (exponent, fraction) = (u64::from(bits >> 10 & 31), bits & 1023);
    let magnitude = match exponent {
        0 => f64::from(fraction) * (1.0 / f64::from(1 << 24)),
        31 if fraction == 0 => f64::INFINITY,
        31 => f64::NAN,
        _ => f64::from_bits((exponent + 1023 - 15) << 52 | u64::from(fraction) << 42),
    };
    if bits >> 15 == 1 { -magnitude } else { magnitude }
}

/// Converts `rows` of the plane at `plane_index`, which have `size` pixels, to one byte per sample. Colour
/// samples are scaled from `colour_range`. Palette indices are not scaled, and a* and b* have 128 added.
pub fn unpack_rows(
    page: &Page,
    plane_index: usize,
    colour_range: SampleRange,
    mut rows: Vec<u8>,
    size: Size,
) -> io::Result<Vec<u8>> {
    let stride = page.samples_per_plane;
    let row_len = rows.len() / size.height as usize;
    let is_plain =
        page.sample_format == SampleFormat::Unsigned && !matches!(page.photometric, Photometric::Lab { .. });
    if is_plain && page.bits_per_sample == 8 {
        if page.predictor == HORIZONTAL_PREDICTOR {
            rows.chunks_mut(row_len).for_each(|row| reverse_byte_differencing(row, stride));
        }
        return Ok(rows);
    }

    let mut samples = memory::try_alloc_zeroed(size.pixel_count() as usize * stride)?;
    let row_pairs = samples.chunks_mut(size.width as usize * stride).zip(rows.chunks_mut(row_len));
    if is_plain && page.bits_per_sample == 1 && page.photometric != Photometric::Palette {
        row_pairs.for_each(|(output, row)| expand_bits(row, output));
        return Ok(samples);
    }
    let ranges: Vec<_> =
        (0..stride).map(|index| colour_range.for_sample(page, plane_index + index)).collect();
    let mut parser = RowParser::new(page, size.width);
    for (output, row) in row_pairs {
        let values = parser.parse_row(row);
        if is_plain && page.bits_per_sample == 16 {
            output
                .iter_mut()
                .zip(values)
                .for_each(|(sample, &value)| *sample = ((value as u32 + 128) / 257) as u8);
            continue;
        }
        for (index, range) in ranges.iter().enumerate() {
            range.scale_samples(&values[index..], &mut output[index..], stride);
        }
    }
    Ok(samples)
}

/// Expands each bit to 0 or 255.
fn expand_bits(row: &[u8], output: &mut [u8]) {
    let expand_byte = |byte: u8| {
        let isolated_bits = (u64::from(byte) * 0x0101_0101_0101_0101) & 0x8040_2010_0804_0201;
        (((isolated_bits + 0x7f7f_7f7f_7f7f_7f7f) >> 7 & 0x0101_0101_0101_0101) * 255).to_be_bytes()
    };
    let (groups, remainder) = output.as_chunks_mut::<8>();
    groups.iter_mut().zip(row).for_each(|(group, &byte)| *group = expand_byte(byte));
    remainder.copy_from_slice(&expand_byte(row[row.len() - 1])[..remainder.len()]);
}

fn decode_integers<const N: usize>(row: &[u8], is_little_endian: bool, values: &mut [u64]) {
    for (value, bytes) in values.iter_mut().zip(row.as_chunks::<N>().0) {
        let mut padded = [0; 8];
        padded[..N].copy_from_slice(bytes);
        *value = if is_little_endian {
            u64::from_le_bytes(padded)
        } else {
            u64::from_be_bytes(padded) >> (64 - 8 * N)
        };
    }
}

/// Reverses horizontal differencing, in which each value is relative to the one `stride` positions earlier.
fn reverse_differencing<T: Copy>(values: &mut [T], stride: usize, add: impl Fn(T, T) -> T) {
    for index in stride..values.len() {
        values[index] = add(values[index], values[index - stride]);
    }
}

/// As [`reverse_differencing`], but keeps the previous pixel in registers for the usual strides.
fn reverse_byte_differencing(row: &mut [u8], stride: usize) {
    fn accumulate_pixels<const N: usize>(row: &mut [u8]) {
        let mut sum = [0u8; N];
        for pixel in row.as_chunks_mut::<N>().0 {
            sum = std::array::from_fn(|index| sum[index].wrapping_add(pixel[index]));
            *pixel = sum;
        }
    }
    match stride {
        1 => accumulate_pixels::<1>(row),
        3 => accumulate_pixels::<3>(row),
        4 => accumulate_pixels::<4>(row),
        _ => reverse_differencing(row, stride, u8::wrapping_add),
    }
}

/// Splits `row` into values of up to 16 bits, most significant first.
fn split_bits(row: &[u8], bit_count: usize, values: &mut [u64]) {
    let mut bytes = row.iter();
    let (mut buffer, mut buffered_count) = (0, 0);
    for value in values {
        while buffered_count < bit_count {
            buffer = buffer << 8 | u64::from(*bytes.next().unwrap_or(&0));
            buffered_count += 8;
        }
        buffered_count -= bit_count;
        *value = buffer >> buffered_count & ((1 << bit_count) - 1);
    }
}
