//! The pixel layout of a page. A strip is treated as a tile with the width of the page.

use super::tags;
use super::tile_table::{TileTable, Tiles};
use crate::format::converted::check_tile_size;
use crate::format::ifd::Ifd;
use crate::format::{Channels, Result, Size, bail, ensure};

/// Enough for colour, alpha, and a few spot colours or masks.
const MAX_SAMPLES_PER_PIXEL: usize = 8;
pub const MAX_TILE_COUNT: usize = 1 << 20;

// Values of the `Predictor` tag.
pub const NO_PREDICTOR: u32 = 1;
pub const HORIZONTAL_PREDICTOR: u32 = 2;
pub const FLOAT_PREDICTOR: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    /// One-dimensional Group 3 coding with byte-aligned rows and no EOL codes.
    ModifiedHuffman,
    Group3 {
        is_two_dimensional: bool,
    },
    Group4,
    Lzw,
    Jpeg,
    Deflate,
    PackBits,
    Zstd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Photometric {
    WhiteIsZero,
    BlackIsZero,
    Rgb,
    Palette,
    Cmyk,
    YCbCr {
        subsampling: Size,
    },
    /// CIELab has signed a* and b*. ICCLab adds 128 to them.
    Lab {
        is_signed: bool,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AlphaMode {
    None,
    Straight,
    Premultiplied,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SampleFormat {
    Unsigned,
    Signed,
    Float,
}

pub struct Page<'a> {
    pub ifd: Ifd<'a>,
    pub size: Size,
    pub tile_size: Size,
    pub compression: Compression,
    pub photometric: Photometric,
    pub alpha_mode: AlphaMode,
    pub sample_format: SampleFormat,
    pub bits_per_sample: usize,
    /// The number of samples per pixel within one plane.
    pub samples_per_plane: usize,
    /// The number of planes that are decoded. Extra planes other than alpha are skipped.
    pub plane_count: usize,
    pub predictor: u32,
    pub is_lsb_first: bool,
    pub jpeg_tables: &'a [u8],
    pub tile_table: TileTable<'a>,
}

pub fn read_size(ifd: Ifd) -> Result<Size> {
    Ok(Size::new(ifd.read_u32(tags::WIDTH)?.unwrap_or(0), ifd.read_u32(tags::HEIGHT)?.unwrap_or(0)))
}

/// Reads and checks the tile size of a page of `size`.
pub fn read_tile_size(ifd: Ifd, size: Size) -> Result<Size> {
    let tile_size = match ifd.read_u32(tags::TILE_WIDTH)? {
        Some(width) => Size::new(width, ifd.read_u32(tags::TILE_HEIGHT)?.unwrap_or(0)),
        None => {
            let row_count = ifd.read_u32(tags::ROWS_PER_STRIP)?.filter(|&row_count| row_count > 0);
            Size::new(size.width, row_count.unwrap_or(u32::MAX).min(size.height))
        }
    };
    check_tile_size(tile_size, size).map(|()| tile_size)
}

pub fn read_subsampling(ifd: Ifd) -> Result<Size> {
    let factors = ifd.read_values(tags::YCBCR_SUBSAMPLING)?;
    let [horizontal, vertical] =
        [0, 1].map(|axis| factors.and_then(|factors| factors.get(axis)).unwrap_or(2));
    ensure!(
        matches!((horizontal, vertical), (1 | 2 | 4, 1 | 2 | 4)),
        "YCbCrSubSampling is {horizontal}x{vertical}, expected factors of 1, 2 or 4"
    );
    Ok(Size::new(horizontal as u32, vertical as u32))
}

impl<'a> Page<'a> {
    pub fn parse(ifd: Ifd<'a>) -> Result<Self> {
        let read_or = |tag, default| ifd.read_u32(tag).map(|value| value.unwrap_or(default));
        let size = read_size(ifd)?;
        let tile_size = read_tile_size(ifd, size)?;
        let samples_per_pixel = read_or(tags::SAMPLES_PER_PIXEL, 1)? as usize;
        let bits_per_sample = read_or(tags::BITS_PER_SAMPLE, 1)? as usize;
        let compression = read_compression(ifd)?;
        let is_planar = read_or(tags::PLANAR_CONFIGURATION, 1)? == 2;
        let photometric = read_photometric(ifd, samples_per_pixel, bits_per_sample)?;
        let colour_sample_count = photometric.sample_count();
        ensure!(
            (colour_sample_count..=MAX_SAMPLES_PER_PIXEL).contains(&samples_per_pixel),
            "SamplesPerPixel is {samples_per_pixel}, \
             expected {colour_sample_count} to {MAX_SAMPLES_PER_PIXEL}"
        );
        let alpha_mode = match ifd.read_u32(tags::EXTRA_SAMPLES)? {
            _ if samples_per_pixel == colour_sample_count => AlphaMode::None,
            Some(0) => AlphaMode::None,
            Some(1) => AlphaMode::Premultiplied,
            _ => AlphaMode::Straight,
        };
        let tile_table = TileTable::read(ifd)?;
        ensure!(tile_table.offset_count() > 0, "StripOffsets and TileOffsets are both missing");
        let page = Self {
            ifd,
            size,
            tile_size,
            compression,
            photometric,
            alpha_mode,
            sample_format: match read_or(tags::SAMPLE_FORMAT, 1)? {
                2 if !matches!(photometric, Photometric::Lab { .. }) => SampleFormat::Signed,
                3 => SampleFormat::Float,
                _ => SampleFormat::Unsigned,
            },
            bits_per_sample,
            samples_per_plane: if is_planar { 1 } else { samples_per_pixel },
            plane_count: if is_planar {
                colour_sample_count + usize::from(alpha_mode != AlphaMode::None)
            } else {
                1
            },
            predictor: match compression {
                Compression::Lzw | Compression::Deflate | Compression::Zstd => {
                    read_or(tags::PREDICTOR, NO_PREDICTOR)?
                }
                _ => NO_PREDICTOR,
            },
            is_lsb_first: read_or(tags::FILL_ORDER, 1)? == 2 && compression != Compression::Jpeg,
            jpeg_tables: ifd.read_values(tags::JPEG_TABLES)?.map_or(&[], |tables| tables.bytes),
            tile_table,
        };
        page.ensure_supported(samples_per_pixel)?;
        Ok(page)
    }

    /// The layout of a decoded pixel.
    pub fn channels(&self) -> Channels {
        match (self.photometric, self.alpha_mode) {
            (Photometric::Cmyk, _) => Channels::Cmyk,
            (Photometric::WhiteIsZero | Photometric::BlackIsZero, AlphaMode::None) => Channels::Grey,
            (Photometric::WhiteIsZero | Photometric::BlackIsZero, _) => Channels::GreyAlpha,
            (_, AlphaMode::None) => Channels::Rgb,
            _ => Channels::Rgba,
        }
    }

    /// The number of samples per pixel in the planes that are decoded.
    pub fn samples_per_pixel(&self) -> usize {
        self.samples_per_plane * self.plane_count
    }

    /// Whether the sample type has no fixed black and white, so that they depend on the page's values.
    pub fn has_measured_range(&self) -> bool {
        self.sample_format != SampleFormat::Unsigned || self.bits_per_sample == 32
    }

    /// The number of pixels that share a sample of the plane at `plane_index`.
    pub fn get_plane_subsampling(&self, plane_index: usize) -> Size {
        match self.photometric {
            Photometric::YCbCr { subsampling } if matches!(plane_index, 1 | 2) => subsampling,
            _ => Size::PIXEL,
        }
    }

    /// The size of a data unit, if subsampled YCbCr is interleaved. A unit holds the luma samples of its
    /// pixels, followed by one Cb and one Cr sample.
    pub fn ycbcr_unit_size(&self) -> Option<Size> {
        let is_interleaved = self.plane_count == 1 && self.compression != Compression::Jpeg;
        Some(self.get_plane_subsampling(1)).filter(|&size| is_interleaved && size != Size::PIXEL)
    }

    /// The decompressed length of `row_count` rows of a tile, in the plane at `plane_index`.
    pub fn compute_plane_len(&self, plane_index: usize, row_count: u32) -> usize {
        let size = Size::new(self.tile_size.width, row_count);
        if let Some(unit_size) = self.ycbcr_unit_size() {
            return (size.div_ceil(unit_size).pixel_count() * (unit_size.pixel_count() + 2)) as usize;
        }
        let Size { width, height } = size.div_ceil(self.get_plane_subsampling(plane_index));
        (width as usize * self.samples_per_plane * self.bits_per_sample).div_ceil(8) * height as usize
    }

    /// The columns and rows of tiles.
    pub fn tile_grid(&self) -> Size {
        self.size.div_ceil(self.tile_size)
    }

    pub fn tiles_per_plane(&self) -> usize {
        self.tile_grid().pixel_count() as usize
    }

    pub fn tile_count(&self) -> usize {
        self.tiles_per_plane() * self.plane_count
    }

    /// The size of the part of tile `index` that is inside the page.
    pub fn compute_visible_size(&self, index: usize) -> Size {
        let index = (index % self.tiles_per_plane()) as u32;
        let Size { width, height } = self.tile_size;
        let column_count = self.tile_grid().width;
        Size::new(
            width.min(self.size.width - index % column_count * width),
            height.min(self.size.height - index / column_count * height),
        )
    }

    /// The tiles of each plane in turn. An uncompressed tile ends after its last visible row.
    pub fn list_tiles(&self) -> Result<Tiles<'a>> {
        self.tile_table.list_tiles(self.tile_count(), |index| match self.compression {
            Compression::None => {
                let row_count = self.compute_visible_size(index).height;
                self.compute_plane_len(index / self.tiles_per_plane(), row_count) as u64
            }
            _ => u64::MAX,
        })
    }

    fn ensure_supported(&self, samples_per_pixel: usize) -> Result<()> {
        let Self {
            compression,
            photometric,
            sample_format,
            bits_per_sample,
            samples_per_plane,
            predictor,
            ..
        } = *self;
        let is_u8 = bits_per_sample == 8 && sample_format == SampleFormat::Unsigned;
        let is_compression_supported = match compression {
            Compression::ModifiedHuffman | Compression::Group3 { .. } | Compression::Group4 => {
                bits_per_sample * samples_per_plane == 1
            }
            Compression::Jpeg => is_u8,
            _ if sample_format == SampleFormat::Float => matches!(bits_per_sample, 16 | 32 | 64),
            _ => matches!(bits_per_sample, 1..=16 | 24 | 32),
        };
        let is_photometric_supported = match photometric {
            Photometric::YCbCr { .. } if self.ycbcr_unit_size().is_some() => {
                is_u8 && samples_per_plane == 3 && predictor == NO_PREDICTOR
            }
            Photometric::YCbCr { .. } if compression == Compression::Jpeg => samples_per_plane <= 3,
            Photometric::YCbCr { .. } => is_u8,
            Photometric::Palette => sample_format == SampleFormat::Unsigned && bits_per_sample <= 8,
            Photometric::Lab { .. } => !self.has_measured_range() && bits_per_sample >= 8,
            _ => true,
        };
        let is_predictor_supported = matches!(
            (predictor, bits_per_sample),
            (NO_PREDICTOR, _) | (HORIZONTAL_PREDICTOR, 8 | 16 | 32 | 64) | (FLOAT_PREDICTOR, 16 | 32 | 64)
        );
        ensure!(
            is_compression_supported && is_photometric_supported && is_predictor_supported,
            "sample layout is not supported: BitsPerSample {bits_per_sample}, \
             SampleFormat {sample_format:?}, {samples_per_plane} samples per plane, \
             Compression {compression:?}, Predictor {predictor}, PhotometricInterpretation {photometric:?}"
        );
        if let Some(bit_depths) = self.ifd.read_values(tags::BITS_PER_SAMPLE)?
            && let Some(other_depth) = bit_depths
                .iter()
                .take(samples_per_pixel)
                .find(|&bit_depth| bit_depth != bits_per_sample as u64)
        {
            bail!("BitsPerSample has both {bits_per_sample} and {other_depth}, which is not supported");
        }
        let tile_count = self.tile_count();
        ensure!(
            tile_count <= MAX_TILE_COUNT,
            "tile count {tile_count} exceeds the limit of {MAX_TILE_COUNT}"
        );
        Ok(())
    }
}

impl Photometric {
    /// The number of colour samples per pixel.
    pub fn sample_count(self) -> usize {
        match self {
            Self::WhiteIsZero | Self::BlackIsZero | Self::Palette => 1,
            Self::Rgb | Self::YCbCr { .. } | Self::Lab { .. } => 3,
            Self::Cmyk => 4,
        }
    }
}

fn read_compression(ifd: Ifd) -> Result<Compression> {
    Ok(match ifd.read_u32(tags::COMPRESSION)?.unwrap_or(1) {
        1 => Compression::None,
        2 => Compression::ModifiedHuffman,
        3 => {
            Compression::Group3 { is_two_dimensional: ifd.read_u32(tags::T4_OPTIONS)?.unwrap_or(0) & 1 == 1 }
        }
        4 => Compression::Group4,
        5 => Compression::Lzw,
        // Old-style JPEG is a page of tiles only if each is a complete JPEG.
        6 | 7 => Compression::Jpeg,
        8 | 32946 | 50013 => Compression::Deflate,
        32773 => Compression::PackBits,
        34926 | 50000 => Compression::Zstd,
        value => {
            let name = match value {
                33003..=33005 | 34712 => " (JPEG 2000)",
                34887 => " (LERC)",
                34925 => " (LZMA)",
                34927 | 50001 => " (WebP)",
                50002 | 52546 => " (JPEG XL)",
                _ => "",
            };
            bail!("compression {value}{name} is not supported")
        }
    })
}

fn read_photometric(ifd: Ifd, samples_per_pixel: usize, bits_per_sample: usize) -> Result<Photometric> {
    let default = if samples_per_pixel >= 3 { 2 } else { u32::from(bits_per_sample > 1) };
    Ok(match ifd.read_u32(tags::PHOTOMETRIC)?.unwrap_or(default) {
        0 => Photometric::WhiteIsZero,
        1 => Photometric::BlackIsZero,
        6 | 8 | 9 if samples_per_pixel == 1 => Photometric::BlackIsZero,
        2 => Photometric::Rgb,
        3 => Photometric::Palette,
        5 => Photometric::Cmyk,
        6 => Photometric::YCbCr { subsampling: read_subsampling(ifd)? },
        value @ (8 | 9) => Photometric::Lab { is_signed: value == 8 },
        10 => bail!("PhotometricInterpretation 10 (ITU Lab) is not supported"),
        value => bail!("PhotometricInterpretation {value} is not supported"),
    })
}
