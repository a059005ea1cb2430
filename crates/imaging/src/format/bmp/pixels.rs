//! Decodes the pixel data of a bitmap: palette indices, bit fields and run-length encoding.

use crate::format::{Plane, Result, Size, bail, ensure};
use crate::simd::vectorized;

pub type Palette = [[u8; 3]; 256];

/// The red, green, blue and alpha masks of a pixel with one byte per channel.
pub const BGRA_MASKS: [u32; 4] = [0xff_0000, 0xff00, 0xff, 0xff00_0000];

/// One channel of a 16-bit or 32-bit pixel, reduced to at most its 8 most significant bits.
pub struct BitField {
    shift: u32,
    max_value: u8,
    /// Maps each value to the range 0 to 255.
    scaled_values: [u8; 256],
}

impl BitField {
    fn from_mask(mask: u32, bits_per_pixel: u16) -> Result<Self> {
        let end_bit = u32::BITS - mask.leading_zeros();
        let bit_count = mask.count_ones();
        ensure!(
            mask != 0 && mask.trailing_zeros() + bit_count == end_bit && end_bit <= bits_per_pixel.into(),
            "channel mask is {mask:#x}, expected contiguous bits within {bits_per_pixel} bits per pixel"
        );
        let used_bit_count = bit_count.min(8);
        let max_value = (1 << used_bit_count) - 1;
        let scaled_values = std::array::from_fn(|value| ((value * 255 + max_value / 2) / max_value) as u8);
        Ok(Self { shift: end_bit - used_bit_count, max_value: max_value as u8, scaled_values })
    }

    fn extract_sample(&self, pixel: u32) -> u8 {
        self.scaled_values[usize::from((pixel >> self.shift) as u8 & self.max_value)]
    }
}

/// The layout of an uncompressed row. Only `Bgra32` and four bit fields decode to RGBA, the rest to RGB.
pub enum PixelFormat {
    Indexed { bits_per_pixel: u16, palette: Box<Palette> },
    Bgr24,
    Bgrx32,
    Bgra32,
    BitFields { bits_per_pixel: u16, fields: Vec<BitField> },
}

impl PixelFormat {
    /// `masks` has the red, green and blue masks, and the alpha mask if the output is RGBA.
    pub fn from_masks(masks: &[u32], bits_per_pixel: u16) -> Result<Self> {
        Ok(match bits_per_pixel {
            32 if masks == BGRA_MASKS => Self::Bgra32,
            32 if masks == &BGRA_MASKS[..3] => Self::Bgrx32,
            _ => {
                let fields = masks.iter().map(|&mask| BitField::from_mask(mask, bits_per_pixel));
                Self::BitFields { bits_per_pixel, fields: fields.collect::<Result<_>>()? }
            }
        })
    }

    pub fn decode_row(&self, input: &[u8], output: &mut [u8]) {
        match self {
            Self::Indexed { bits_per_pixel, palette } => {
                let pixels = output.as_chunks_mut().0;
                match bits_per_pixel {
                    1 => expand_indices::<1>(input, palette, pixels),
                    2 => expand_indices::<2>(input, palette, pixels),
                    4 => expand_indices::<4>(input, palette, pixels),
                    _ => expand_indices::<8>(input, palette, pixels),
                }
            }
            Self::Bgr24 => map_pixels(input, output, |[blue, green, red]| [red, green, blue]),
            Self::Bgrx32 => map_pixels(input, output, |[blue, green, red, _]| [red, green, blue]),
            Self::Bgra32 => map_pixels(input, output, |[blue, green, red, alpha]| [red, green, blue, alpha]),
            Self::BitFields { bits_per_pixel: 16, fields } => {
                let pixels = input.as_chunks().0.iter().map(|&bytes| u16::from_le_bytes(bytes).into());
                extract_fields(pixels, fields, output);
            }
            Self::BitFields { fields, .. } => {
                extract_fields(input.as_chunks().0.iter().copied().map(u32::from_le_bytes), fields, output);
            }
        }
    }
}

fn map_pixels<const INPUT_BYTES: usize, const OUTPUT_BYTES: usize>(
    input: &[u8],
    output: &mut [u8],
    map_pixel: impl Fn([u8; INPUT_BYTES]) -> [u8; OUTPUT_BYTES],
) {
    vectorized!(_ => for (input, output) in input.as_chunks().0.iter().zip(output.as_chunks_mut().0) {
        *output = map_pixel(*input);
    });
}

fn extract_fields(pixels: impl Iterator<Item = u32>, fields: &[BitField], output: &mut [u8]) {
    for (pixel, samples) in pixels.zip(output.chunks_exact_mut(fields.len())) {
        samples.iter_mut().zip(fields).for_each(|(sample, field)| *sample = field.extract_sample(pixel));
    }
}

/// `indices` is packed with the first pixel in the most significant bits.
fn expand_indices<const BITS: usize>(indices: &[u8], palette: &Palette, output: &mut [[u8; 3]]) {
    for (&byte, pixels) in indices.iter().zip(output.chunks_mut(8 / BITS)) {
        for (position, pixel) in pixels.iter_mut().enumerate() {
            *pixel = palette[usize::from(byte << (position * BITS) >> (8 - BITS))];
        }
    }
}

/// Decodes bottom-up RLE4 or RLE8 data into a zeroed RGB `plane`. Skipped pixels stay black.
pub fn decode_rle(data: &[u8], bits_per_pixel: u16, palette: &Palette, plane: &mut Plane) -> Result<()> {
    const END_OF_LINE: u8 = 0;
    const END_OF_BITMAP: u8 = 1;
    const DELTA: u8 = 2;

    let size @ Size { width, height } = plane.size;
    let (width, height) = (width as usize, height as usize);
    let is_rle4 = bits_per_pixel == 4;
    let pixels = plane.data.as_chunks_mut::<3>().0;
    let mut remaining = data;
    // `y` counts from the bottom row.
    let (mut x, mut y) = (0, 0);
    while y < height {
        let mut read_bytes = |len: usize| match remaining.split_off(..len) {
            Some(bytes) => Ok(bytes),
            None => bail!("RLE data is truncated at {} bytes, in row {y} of {height}", data.len()),
        };
        let check_position = |x: usize, y: usize| {
            ensure!(
                x <= width && y < height,
                "RLE data is damaged: position ({x}, {y}) is outside image size {size}"
            );
            Ok(())
        };
        let row = &mut pixels[(height - 1 - y) * width..][..width];
        let command = read_bytes(2)?;
        match (command[0], command[1]) {
            (0, END_OF_LINE) => (x, y) = (0, y + 1),
            (0, END_OF_BITMAP) => break,
            (0, DELTA) => {
                let offsets = read_bytes(2)?;
                if offsets != [0, 0] {
                    (x, y) = (x + usize::from(offsets[0]), y + usize::from(offsets[1]));
                    check_position(x, y)?;
                }
            }
            (0, literal_count) => {
                let count = usize::from(literal_count);
                let indices = read_bytes(count.div_ceil(if is_rle4 { 2 } else { 1 }).next_multiple_of(2))?;
                check_position(x + count, y)?;
                let expand = if is_rle4 { expand_indices::<4> } else { expand_indices::<8> };
                expand(indices, palette, &mut row[x..x + count]);
                x += count;
            }
            (run_length, indices) => {
                let end = x + usize::from(run_length);
                if is_rle4 {
                    check_position(end, y)?;
                    expand_indices::<4>(&[indices; 128], palette, &mut row[x..end]);
                } else {
                    // Some encoders include the row's padding in an RLE8 run, so it is clipped.
                    row[x.min(width)..end.min(width)].fill(palette[usize::from(indices)]);
                }
                x = end;
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::Channels;

    /// Returns the palette index of each pixel of a 4x3 image, from the top row.
    fn decode_indices(data: &[u8], bits_per_pixel: u16) -> Result<Vec<u8>> {
        let mut plane = Plane::new(Size::new(4u8, 3u8), Channels::Rgb)?;
        decode_rle(data, bits_per_pixel, &std::array::from_fn(|index| [index as u8; 3]), &mut plane)?;
        Ok(plane.data.into_iter().step_by(3).collect())
    }

    #[test]
    fn rle_decodes_runs_literals_and_deltas() {
        let rle8 = [9, 7, 0, 0, 0, 2, 1, 1, 0, 3, 4, 5, 6, 0, 0, 1];
        assert_eq!(decode_indices(&rle8, 8).unwrap(), [0, 4, 5, 6, 0, 0, 0, 0, 7, 7, 7, 7]);
        let rle4 = [3, 0x12, 0, 0, 0, 3, 0x45, 0x60, 0, 1];
        assert_eq!(decode_indices(&rle4, 4).unwrap(), [0, 0, 0, 0, 4, 5, 6, 0, 1, 2, 1, 0]);
    }

    #[test]
    fn rle_rejects_truncation_and_positions_outside_the_image() {
        for data in
            [&[4, 1, 0, 0][..], &[0, 2, 0, 3, 0, 1], &[0, 2, 5, 0, 0, 1], &[2, 1, 0, 3, 1, 2, 3, 0, 0, 1]]
        {
            assert!(decode_indices(data, 8).is_err(), "{data:?}");
        }
    }

    #[test]
    fn bit_fields_scale_to_8_bits_and_must_be_contiguous() {
        let mut output = [0; 3];
        let format = PixelFormat::from_masks(&[0xf800, 0x07e0, 0x001f], 16).unwrap();
        format.decode_row(&0xfc03_u16.to_le_bytes(), &mut output);
        assert_eq!(output, [255, 130, 25]);
        for mask in [0, 0b101, 0x1_8000] {
            assert!(PixelFormat::from_masks(&[mask, 0x07e0, 0x001f], 16).is_err(), "{mask:#x}");
        }
    }
}
