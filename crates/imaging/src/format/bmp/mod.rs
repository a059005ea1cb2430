//! BMP, with or without its file header.

pub(super) mod bitmap;
mod pixels;

use super::sparse_copy::SparseCopy;
use super::{Format, Image, ImageInfo, MemoryEstimate, Profile, Raster, Result, Scale, Sink, Strictness};
use super::{bands, read_array};
use bitmap::Bitmap;

const SIGNATURE: &[u8] = b"BM";
const FILE_HEADER_LEN: usize = 14;

pub(super) static FORMAT: Format = Format {
    name: "bmp",
    display_name: "BMP",
    media_type: None,
    converted_types: &["image/bmp", "image/x-bmp", "image/x-ms-bmp"],
    has_signature: |data| data.starts_with(SIGNATURE) || Bitmap::has_valid_header(data),
    read_size: |data| Ok(BmpImage::parse(data)?.info.size),
    inspect: |data, inspection| {
        inspection.has_alpha = BmpImage::parse(data).is_ok_and(|image| image.info.has_alpha)
    },
    parse: |data| Ok(Box::new(BmpImage::parse(data)?)),
    may_decode_when_parsed: false,
    copy_image_data,
};

struct BmpImage<'a> {
    bitmap: Bitmap<'a>,
    info: ImageInfo,
}

impl<'a> BmpImage<'a> {
    fn parse(data: &'a [u8]) -> Result<Self> {
        let bitmap = parse_bitmap(data)?;
        let info = ImageInfo {
            is_lossless: true,
            has_alpha: bitmap.declares_alpha(),
            ..ImageInfo::new(bitmap.size)
        };
        Ok(Self { bitmap, info })
    }
}

impl Image for BmpImage<'_> {
    fn info(&self) -> &ImageInfo {
        &self.info
    }

    fn colour_profile(&self) -> Option<Profile> {
        // `decode` reports a truncated profile.
        Profile::from_icc_parts(&[self.bitmap.read_icc_profile().ok()??])
    }

    fn estimate_memory(&self, _: Scale, _: usize) -> Result<MemoryEstimate> {
        self.bitmap.estimate_memory(self.bitmap.row_alignment())
    }

    fn decode(&self, _: Strictness, _: Scale, sink: Sink) -> Result<()> {
        let bitmap = &self.bitmap;
        bitmap.read_pixel_data()?;
        bitmap.read_icc_profile()?;
        let has_alpha = bitmap.uses_alpha()?;
        let mut top = 0;
        bands::stream_bands(bitmap.size, bitmap.row_alignment(), sink, |band_size| {
            let band = bitmap.decode_rows(top, band_size.height, has_alpha)?;
            top += band_size.height;
            Ok(Raster::Packed(band))
        })
    }
}

fn parse_bitmap(data: &[u8]) -> Result<Bitmap<'_>> {
    if !data.starts_with(SIGNATURE) {
        return Bitmap::parse_packed(data);
    }
    let pixel_offset = u32::from_le_bytes(read_array(data, 10, "BMP file header")?) as usize;
    // Some clipboard tools write an offset of 0.
    if pixel_offset <= FILE_HEADER_LEN {
        return Bitmap::parse_packed(&data[FILE_HEADER_LEN..]);
    }
    let mut bitmap = Bitmap::parse(&data[FILE_HEADER_LEN..])?;
    bitmap.pixel_offset = pixel_offset - FILE_HEADER_LEN;
    Ok(bitmap)
}

fn copy_image_data(data: &[u8]) -> Result<Vec<u8>> {
    let bitmap = parse_bitmap(data)?;
    let file_header = &data[..data.len() - bitmap.data.len()];
    let mut copy = SparseCopy::new(data);
    for part in [file_header, bitmap.header_and_palette(), bitmap.read_pixel_data()?] {
        copy.keep_slice(part)?;
    }
    bitmap.read_icc_profile()?.map_or(Ok(()), |profile| copy.keep_slice(profile))?;
    Ok(copy.into_file()?)
}
