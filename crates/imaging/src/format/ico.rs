//! ICO: one image at several sizes, each a PNG or a bitmap with a mask. Only the largest is decoded.

use super::bmp::bitmap::Bitmap;
use super::bytes::read_slice;
use super::{Channels, Format, Image, ImageInfo, Inspection, MemoryEstimate, Plane, Profile, Raster, Result};
use super::{Scale, Sink, Size, Strictness, format_err, get_array, png, read_array};
use crate::memory;

const HEADER_LEN: u64 = 6;
const DIRECTORY_ENTRY_LEN: usize = 16;

pub(super) static FORMAT: Format = Format {
    name: "ico",
    display_name: "ICO",
    media_type: None,
    converted_types: &["image/vnd.microsoft.icon", "image/x-icon", "image/ico"],
    has_signature: |data| data.starts_with(&[0, 0, 1, 0]) && data.get(4..8) != Some(b"ftyp"),
    read_size: |data| find_largest_entry(data)?.read_size(),
    inspect: inspect_file,
    parse: |data| Ok(Box::new(IcoImage::parse(data)?)),
    may_decode_when_parsed: false,
    copy_image_data,
};

struct IcoImage<'a> {
    data: &'a [u8],
    largest_entry: Entry<'a, Box<dyn Image + 'a>>,
    info: ImageInfo,
}

/// `P` is the bytes of a PNG entry, or the parsed PNG once the entry has been selected.
enum Entry<'a, P = &'a [u8]> {
    Png(P),
    Bitmap(Bitmap<'a>),
}

/// The position of an entry's data in the file.
struct ByteRange {
    offset: u32,
    len: u32,
}

impl<'a> IcoImage<'a> {
    fn parse(data: &'a [u8]) -> Result<Self> {
        let largest_entry = match find_largest_entry(data)? {
            Entry::Png(png_data) => Entry::Png((png::FORMAT.parse)(png_data)?),
            Entry::Bitmap(bitmap) => Entry::Bitmap(bitmap),
        };
        let info = match &largest_entry {
            Entry::Png(png) => {
                ImageInfo { has_alpha: png.info().has_alpha, ..ImageInfo::new(png.info().size) }
            }
            Entry::Bitmap(bitmap) => ImageInfo { has_alpha: true, ..ImageInfo::new(bitmap.size) },
        };
        Ok(Self { data, largest_entry, info: ImageInfo { is_lossless: true, ..info } })
    }
}

impl Image for IcoImage<'_> {
    fn info(&self) -> &ImageInfo {
        &self.info
    }

    fn colour_profile(&self) -> Option<Profile> {
        match &self.largest_entry {
            Entry::Png(png) => png.colour_profile(),
            Entry::Bitmap(_) => None,
        }
    }

    fn estimate_memory(&self, scale: Scale, thread_count: usize) -> Result<MemoryEstimate> {
        match &self.largest_entry {
            Entry::Png(png) => png.estimate_memory(scale, thread_count),
            Entry::Bitmap(bitmap) => bitmap.estimate_memory(bitmap.size.height),
        }
    }

    fn decode(&self, _: Strictness, scale: Scale, sink: Sink) -> Result<()> {
        for ByteRange { offset, len } in read_directory(self.data)? {
            read_slice(self.data, offset.into(), len.into(), "icon entry")?;
        }
        match &self.largest_entry {
            Entry::Png(png) => png.decode(Strictness::Strict, scale, sink),
            Entry::Bitmap(bitmap) => Ok(sink(Raster::Packed(decode_masked_bitmap(bitmap)?))?),
        }
    }
}

impl<'a> Entry<'a> {
    fn parse(bytes: &'a [u8]) -> Result<Self> {
        if (png::FORMAT.has_signature)(bytes) {
            return Ok(Self::Png(bytes));
        }
        Bitmap::parse_icon_entry(bytes).map(Self::Bitmap)
    }

    fn read_size(&self) -> Result<Size> {
        match self {
            Self::Png(png_data) => (png::FORMAT.read_size)(png_data),
            Self::Bitmap(bitmap) => Ok(bitmap.size),
        }
    }
}

fn inspect_file(data: &[u8], inspection: &mut Inspection) {
    let Ok(Entry::Png(png_data)) = find_largest_entry(data) else {
        inspection.has_alpha = true;
        return;
    };
    // An icon does not use the orientation or the animation of an embedded PNG.
    let mut png_inspection = *inspection;
    (png::FORMAT.inspect)(png_data, &mut png_inspection);
    inspection.has_alpha = png_inspection.has_alpha;
    inspection.has_location = png_inspection.has_location;
}

/// Builds an icon that has only the largest entry.
fn copy_image_data(data: &[u8]) -> Result<Vec<u8>> {
    let entry = match find_largest_entry(data)? {
        Entry::Png(png_data) => &(png::FORMAT.copy_image_data)(png_data)?,
        Entry::Bitmap(bitmap) => bitmap.data,
    };
    let [len, offset] =
        [entry.len() as u32, HEADER_LEN as u32 + DIRECTORY_ENTRY_LEN as u32].map(u32::to_le_bytes);
    Ok(memory::try_concat(&[&[0, 0, 1, 0, 1, 0], &[0; 8], &len, &offset, entry])?)
}

fn read_directory(data: &[u8]) -> Result<impl Iterator<Item = ByteRange>> {
    let entry_count = u16::from_le_bytes(read_array(data, 4, "ICO header")?);
    let directory_len = u64::from(entry_count) * DIRECTORY_ENTRY_LEN as u64;
    let entries =
        read_slice(data, HEADER_LEN, directory_len, "icon directory")?.as_chunks::<DIRECTORY_ENTRY_LEN>().0;
    Ok(entries.iter().map(|entry| {
        let [len, offset] =
            [8, 12].map(|field_offset| get_array(entry, field_offset).map_or(0, u32::from_le_bytes));
        ByteRange { offset, len }
    }))
}

/// Selects by pixel count, then by bit depth, skipping unreadable entries. Sizes come from each entry's
/// header, because the directory cannot represent a dimension above 256.
fn find_largest_entry(data: &[u8]) -> Result<Entry<'_>> {
    let mut entry_count = 0;
    let entries = read_directory(data)?.filter_map(|ByteRange { offset, len }| {
        entry_count += 1;
        let available = data.get(offset as usize..)?;
        Entry::parse(&available[..available.len().min(len as usize)]).ok()
    });
    let largest_entry = entries.max_by_key(|entry| {
        let bits_per_pixel = if let Entry::Bitmap(bitmap) = entry { bitmap.bits_per_pixel } else { 32 };
        (entry.read_size().map_or(0, Size::pixel_count), bits_per_pixel)
    });
    largest_entry.ok_or_else(|| format_err!("icon directory: 0 of {entry_count} entries have a valid header"))
}

/// Decodes `bitmap`. If it has no alpha, applies the 1-bit AND mask that follows its pixels.
fn decode_masked_bitmap(bitmap: &Bitmap) -> Result<Plane> {
    let size = bitmap.size;
    let has_alpha = bitmap.uses_alpha()?;
    let decoded = bitmap.decode_rows(0, size.height, has_alpha)?;
    if has_alpha {
        return Ok(decoded);
    }
    let mut plane = Plane::new(size, Channels::Rgba)?;
    plane.paste(&decoded, 0, 0);
    // Some encoders omit the mask, which leaves every pixel opaque.
    let mask = bitmap.trailing_data();
    let mask_rows = mask.chunks_exact(size.width.div_ceil(32) as usize * 4);
    for (row, mask_row) in plane.data.as_chunks_mut::<4>().0.rchunks_mut(size.width as usize).zip(mask_rows) {
        let masked_pixels = row.iter_mut().enumerate().filter(|(x, _)| mask_row[x / 8] << (x % 8) >= 0x80);
        masked_pixels.for_each(|(_, pixel)| *pixel = [0; 4]);
    }
    Ok(plane)
}
