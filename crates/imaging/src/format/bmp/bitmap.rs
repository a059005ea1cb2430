//! A device-independent bitmap (DIB): a BMP without its file header, or an entry of an icon.

use super::pixels::{BGRA_MASKS, Palette, PixelFormat, decode_rle};
use crate::format::bytes::{locate_subslice, read_slice};
use crate::format::converted::check_dimensions;
use crate::format::{Channels, Error, MemoryEstimate, Plane, Result, Size, bands};
use crate::format::{ensure, get_array, read_array};

const CORE_HEADER_LEN: usize = 12;
const SHORT_OS2_HEADER_LEN: usize = 16;
const INFO_HEADER_LEN: usize = 40;
const V2_HEADER_LEN: usize = 52;
const V3_HEADER_LEN: usize = 56;
const OS2_HEADER_LEN: usize = 64;
const V4_HEADER_LEN: usize = 108;
const V5_HEADER_LEN: usize = 124;
const WINDOWS_HEADER_LENS: [usize; 5] =
    [INFO_HEADER_LEN, V2_HEADER_LEN, V3_HEADER_LEN, V4_HEADER_LEN, V5_HEADER_LEN];
const OS2_HEADER_LENS: [usize; 3] = [CORE_HEADER_LEN, SHORT_OS2_HEADER_LEN, OS2_HEADER_LEN];

// Compression methods.
const UNCOMPRESSED: u32 = 0;
const RLE8: u32 = 1;
const RLE4: u32 = 2;
const BIT_FIELDS: u32 = 3;
const JPEG: u32 = 4;
const PNG: u32 = 5;
const ALPHA_BIT_FIELDS: u32 = 6;

const RGB555_MASKS: [u32; 3] = [0x7c00, 0x03e0, 0x001f];

pub struct Bitmap<'a> {
    /// Starts at the DIB header. All offsets are relative to it.
    pub data: &'a [u8],
    header_len: usize,
    pub size: Size,
    is_top_down: bool,
    pub bits_per_pixel: u16,
    compression: u32,
    /// The red, green, blue and alpha masks if `compression` is `BIT_FIELDS`, and otherwise zeros.
    masks: [u32; 4],
    palette_offset: usize,
    /// The end of the palette, unless the caller overrides it from a file header.
    pub pixel_offset: usize,
}

impl<'a> Bitmap<'a> {
    pub fn parse(data: &'a [u8]) -> Result<Self> {
        let header_len = u32::from_le_bytes(read_array(data, 0, "DIB header")?) as usize;
        ensure!(
            matches!(header_len, CORE_HEADER_LEN | SHORT_OS2_HEADER_LEN..=V5_HEADER_LEN),
            "DIB header length is {header_len}, expected {CORE_HEADER_LEN} or 16 to {V5_HEADER_LEN}"
        );
        let header = read_slice(data, 0, header_len as u64, "DIB header")?;
        // An OS/2 header may omit trailing fields, which default to 0.
        let read_u32 = |offset| get_array(header, offset).map_or(0, u32::from_le_bytes);
        let read_u16 = |offset| get_array(header, offset).map_or(0, u16::from_le_bytes);
        let is_core_header = header_len == CORE_HEADER_LEN;
        let width = if is_core_header { read_u16(4).into() } else { read_u32(4) };
        let height = if is_core_header { read_u16(6).into() } else { read_u32(8) as i32 };
        let bits_per_pixel = read_u16(if is_core_header { 10 } else { 14 });

        let is_windows_header = WINDOWS_HEADER_LENS.contains(&header_len);
        let mut compression = read_u32(16);
        let mut masks = [0; 4];
        let mut palette_offset = header_len;
        if is_windows_header && matches!(compression, BIT_FIELDS | ALPHA_BIT_FIELDS) {
            // The masks are at the same offset whether they are in the header or follow it.
            let mask_count =
                if compression == ALPHA_BIT_FIELDS || header_len >= V3_HEADER_LEN { 4 } else { 3 };
            for (index, mask) in masks[..mask_count].iter_mut().enumerate() {
                *mask = u32::from_le_bytes(read_array(
                    data,
                    INFO_HEADER_LEN + 4 * index,
                    "DIB header with masks",
                )?);
            }
            compression = BIT_FIELDS;
            palette_offset = header_len.max(INFO_HEADER_LEN + 4 * mask_count);
        } else if is_windows_header
            && compression == UNCOMPRESSED
            && bits_per_pixel == 32
            && read_u32(52) == BGRA_MASKS[3]
        {
            compression = BIT_FIELDS;
            masks = BGRA_MASKS;
        }
        let colour_count = match read_u32(32) {
            0 if bits_per_pixel <= 8 => 1 << bits_per_pixel,
            declared_count => declared_count.min(1 << 16) as usize,
        };
        Ok(Self {
            data,
            header_len,
            size: Size::new(width, height.unsigned_abs()),
            is_top_down: height < 0,
            bits_per_pixel,
            compression,
            masks,
            palette_offset,
            pixel_offset: palette_offset + colour_count * get_palette_entry_len(header_len),
        })
    }

    /// Parses a bitmap whose pixel offset no file header gives, as the Windows clipboard holds it.
    pub fn parse_packed(data: &'a [u8]) -> Result<Self> {
        const COLOUR_MASKS_LEN: usize = 12;
        let mut bitmap = Self::parse(data)?;
        // Windows repeats the masks after a header that contains them, where other programs start the pixels.
        let repeats_masks = bitmap.compression == BIT_FIELDS
            && bitmap.header_len >= V2_HEADER_LEN
            && data[bitmap.header_len..].starts_with(&data[INFO_HEADER_LEN..][..COLOUR_MASKS_LEN])
            && (bitmap.pixel_offset + COLOUR_MASKS_LEN) as u64 + bitmap.min_pixel_data_len()
                <= data.len() as u64;
        if repeats_masks {
            bitmap.palette_offset += COLOUR_MASKS_LEN;
            bitmap.pixel_offset += COLOUR_MASKS_LEN;
        }
        // The profile usually follows the pixels.
        if let Ok(Some(profile)) = bitmap.read_icc_profile()
            && locate_subslice(data, profile).start == bitmap.pixel_offset
        {
            bitmap.pixel_offset += profile.len();
        }
        Ok(bitmap)
    }

    /// A bitmap has no signature, so this tests every header field that has few valid values. `data` may
    /// be a prefix of the file.
    pub fn has_valid_header(data: &[u8]) -> bool {
        /// Far above the supported size, so that a larger image gets the error for that.
        const MAX_PLAUSIBLE_SIDE: u32 = 1 << 20;
        let header_len = get_array(data, 0).map_or(0, u32::from_le_bytes) as usize;
        let plane_count =
            get_array(data, if header_len == CORE_HEADER_LEN { 8 } else { 12 }).map(u16::from_le_bytes);
        (WINDOWS_HEADER_LENS.contains(&header_len) || OS2_HEADER_LENS.contains(&header_len))
            && plane_count == Some(1)
            && Bitmap::parse(data).is_ok_and(|bitmap| {
                (bitmap.is_supported()
                    || matches!((bitmap.compression, bitmap.bits_per_pixel), (JPEG | PNG, 0)))
                    && bitmap.size.pixel_count() > 0
                    && bitmap.size.long_side() <= MAX_PLAUSIBLE_SIDE
            })
    }

    /// In an icon, the declared height includes the AND mask, and the fourth byte of a pixel is alpha.
    #[cfg(feature = "ico")]
    pub fn parse_icon_entry(data: &'a [u8]) -> Result<Self> {
        let mut bitmap = Self::parse(data)?;
        bitmap.size.height /= 2;
        if bitmap.compression == UNCOMPRESSED && bitmap.bits_per_pixel == 32 {
            bitmap.compression = BIT_FIELDS;
            bitmap.masks = BGRA_MASKS;
        }
        Ok(bitmap)
    }

    pub fn declares_alpha(&self) -> bool {
        self.masks[3] != 0
    }

    /// Whether any pixel has nonzero alpha. Many encoders declare an alpha mask and write only zeros.
    pub fn uses_alpha(&self) -> Result<bool> {
        let alpha_mask = self.masks[3].to_le_bytes();
        let bytes_per_pixel = usize::from(self.bits_per_pixel / 8).clamp(1, 4);
        let is_visible = |pixel: &[u8]| pixel.iter().zip(alpha_mask).any(|(byte, mask)| byte & mask != 0);
        Ok(self.declares_alpha() && self.read_pixel_data()?.chunks_exact(bytes_per_pixel).any(is_visible))
    }

    pub fn read_icc_profile(&self) -> Result<Option<&'a [u8]>> {
        /// `PROFILE_EMBEDDED`, in little-endian order.
        const EMBEDDED_PROFILE: [u8; 4] = *b"DEBM";
        if self.header_len != V5_HEADER_LEN || get_array(self.data, 56) != Some(EMBEDDED_PROFILE) {
            return Ok(None);
        }
        let read_u32 = |offset| read_array(self.data, offset, "DIB header").map(u32::from_le_bytes);
        read_slice(self.data, read_u32(112)?.into(), read_u32(116)?.into(), "ICC profile").map(Some)
    }

    /// The bytes before the pixel data that decoding reads.
    pub fn header_and_palette(&self) -> &'a [u8] {
        let max_colour_count = if self.bits_per_pixel <= 8 { 1 << self.bits_per_pixel } else { 0 };
        let palette_end = self.palette_offset + max_colour_count * get_palette_entry_len(self.header_len);
        &self.data[..palette_end.min(self.pixel_offset).max(self.palette_offset).min(self.data.len())]
    }

    /// The granularity of band heights. RLE data is not seekable, so it is decoded as one band.
    pub fn row_alignment(&self) -> u32 {
        if self.is_rle() { self.size.height } else { 1 }
    }

    /// Covers two decoded bands.
    pub fn estimate_memory(&self, row_alignment: u32) -> Result<MemoryEstimate> {
        self.read_pixel_data()?;
        let band_height = bands::compute_band_height(self.size, row_alignment);
        let decode_bytes = 8 * u64::from(self.size.width) * u64::from(band_height);
        Ok(MemoryEstimate::from_decode_bytes(decode_bytes, self.size, band_height))
    }

    /// Returns the encoded rows. Fails if they are truncated or their encoding is unsupported.
    pub fn read_pixel_data(&self) -> Result<&'a [u8]> {
        let Self { data, size, compression, bits_per_pixel, pixel_offset, .. } = *self;
        check_dimensions(size, "image")?;
        ensure!(
            self.is_supported(),
            "compression {compression} at {bits_per_pixel} bits per pixel is not supported"
        );
        if self.is_rle() {
            return data
                .get(pixel_offset..)
                .ok_or_else(|| Error::short_read("bitmap", pixel_offset, data.len()));
        }
        read_slice(data, pixel_offset as u64, self.min_pixel_data_len(), "pixel data")
    }

    /// The bytes after the padded rows, which in an icon are the AND mask.
    #[cfg(feature = "ico")]
    pub fn trailing_data(&self) -> &'a [u8] {
        let end_offset = self.pixel_offset + self.row_len() * self.size.height as usize;
        self.data.get(end_offset..).filter(|_| !self.is_rle()).unwrap_or_default()
    }

    /// Decodes `row_count` rows starting at `top`, which is counted from the top of the image.
    pub fn decode_rows(&self, top: u32, row_count: u32, has_alpha: bool) -> Result<Plane> {
        let pixel_data = self.read_pixel_data()?;
        let channels = if has_alpha { Channels::Rgba } else { Channels::Rgb };
        let mut plane = Plane::new(Size::new(self.size.width, row_count), channels)?;
        if self.is_rle() {
            ensure!(
                !self.is_top_down,
                "height is -{}, expected a positive height with RLE compression",
                self.size.height
            );
            decode_rle(pixel_data, self.bits_per_pixel, &self.read_palette(), &mut plane)?;
            return Ok(plane);
        }
        let pixel_format = match (self.compression, self.bits_per_pixel) {
            (BIT_FIELDS, bits_per_pixel) => {
                PixelFormat::from_masks(&self.masks[..channels.count()], bits_per_pixel)?
            }
            (_, 16) => PixelFormat::from_masks(&RGB555_MASKS, 16)?,
            (_, 24) => PixelFormat::Bgr24,
            (_, 32) => PixelFormat::Bgrx32,
            (_, bits_per_pixel) => {
                PixelFormat::Indexed { bits_per_pixel, palette: self.read_palette().into() }
            }
        };
        let output_row_len = plane.row_len();
        for (y, output) in (top..).zip(plane.data.chunks_exact_mut(output_row_len)) {
            let row_index = if self.is_top_down { y } else { self.size.height - 1 - y };
            let input = &pixel_data[row_index as usize * self.row_len()..][..self.unpadded_row_len()];
            pixel_format.decode_row(input, output);
        }
        Ok(plane)
    }

    /// Missing entries are black.
    fn read_palette(&self) -> Palette {
        let bytes = self.data.get(self.palette_offset..self.pixel_offset).unwrap_or_default();
        let mut entries = bytes.chunks_exact(get_palette_entry_len(self.header_len));
        std::array::from_fn(|_| entries.next().map_or([0; 3], |entry| [entry[2], entry[1], entry[0]]))
    }

    fn is_rle(&self) -> bool {
        matches!(self.compression, RLE8 | RLE4)
    }

    fn is_supported(&self) -> bool {
        matches!(
            (self.compression, self.bits_per_pixel),
            (UNCOMPRESSED, 1 | 2 | 4 | 8 | 16 | 24 | 32) | (BIT_FIELDS, 16 | 32) | (RLE8, 8) | (RLE4, 4)
        )
    }

    fn row_len(&self) -> usize {
        self.unpadded_row_len().next_multiple_of(4)
    }

    fn unpadded_row_len(&self) -> usize {
        (self.size.width as usize * usize::from(self.bits_per_pixel)).div_ceil(8)
    }

    /// Some encoders do not pad the last row.
    fn min_pixel_data_len(&self) -> u64 {
        let padded_row_count = u64::from(self.size.height.saturating_sub(1));
        padded_row_count.saturating_mul(self.row_len() as u64).min(i64::MAX as u64)
            + self.unpadded_row_len() as u64
    }
}

fn get_palette_entry_len(header_len: usize) -> usize {
    if header_len == CORE_HEADER_LEN { 3 } else { 4 }
}
