//! Locates the compressed data of an IFD's strips or tiles.

use super::tags;
use crate::format::bytes::{locate_subslice, read_slice};
use crate::format::converted::check_tile_overlap;
use crate::format::ifd::{Ifd, Values};
use crate::format::{Result, bail, ensure, exif};

/// The data of each tile. A sparse tile has none, and its samples are zero.
pub type Tiles<'a> = Vec<Option<&'a [u8]>>;

#[derive(Clone, Copy)]
pub struct TileTable<'a> {
    ifd: Ifd<'a>,
    offsets: Option<Values<'a>>,
    byte_counts: Option<Values<'a>>,
}

impl<'a> TileTable<'a> {
    /// Falls back to the strip tags, which some encoders also use for tiles.
    pub fn read(ifd: Ifd<'a>) -> Result<Self> {
        Ok(Self {
            ifd,
            offsets: ifd.read_values(tags::TILE_OFFSETS)?.or(ifd.read_values(tags::STRIP_OFFSETS)?),
            byte_counts: ifd
                .read_values(tags::TILE_BYTE_COUNTS)?
                .or(ifd.read_values(tags::STRIP_BYTE_COUNTS)?),
        })
    }

    pub fn offset_count(self) -> usize {
        self.offsets.map_or(0, |offsets| offsets.iter().len())
    }

    /// Returns `None` if the byte count is missing or zero, as some scanners write it.
    fn get_byte_count(self, index: usize) -> Option<u64> {
        self.byte_counts?.get(index).filter(|&byte_count| byte_count > 0)
    }

    /// An upper bound on the length of each of the first `tile_count` tiles.
    pub fn compute_max_len(self, tile_count: usize) -> u64 {
        let lengths = (0..tile_count).map(|index| self.get_byte_count(index).unwrap_or(u64::MAX));
        lengths.max().unwrap_or(0).min(self.ifd.reader.data.len() as u64)
    }

    /// Bounds the memory of [`list_tiles`](Self::list_tiles).
    pub fn estimate_memory(self, tile_count: usize) -> u64 {
        // An entry takes at least 12 bytes of the file, and each of three IFDs may list it.
        40 * tile_count as u64 + (6 * self.ifd.reader.data.len() as u64).min(6 << 20)
    }

    pub fn check_last_tile(self) -> Result<()> {
        let [offset, len] = [self.offsets, self.byte_counts]
            .map(|values| values.and_then(|values| values.iter().next_back()));
        read_slice(self.ifd.reader.data, offset.unwrap_or(0), len.unwrap_or(0), "last strip or tile")
            .map(drop)
    }

    /// Returns the first `tile_count` tiles, each cut to `get_max_len` of its index. Fails if one is outside
    /// the file, or if they overlap excessively.
    pub fn list_tiles(self, tile_count: usize, get_max_len: impl Fn(usize) -> u64) -> Result<Tiles<'a>> {
        let data = self.ifd.reader.data;
        let offset_count = self.offset_count();
        let Some(offsets) = self.offsets.filter(|_| offset_count >= tile_count) else {
            bail!("strip or tile offsets are missing: offset count is {offset_count}, expected {tile_count}");
        };
        // GDAL omits empty tiles. Elsewhere, a strip without an offset was never written.
        let allows_sparse =
            [tags::TILE_WIDTH, tags::GDAL_NO_DATA].iter().any(|&tag| self.ifd.find_entry(tag).is_some());
        let mut boundaries = None;
        let mut tiles = Vec::new();
        tiles.try_reserve_exact(tile_count).map_err(std::io::Error::from)?;
        for (index, offset) in offsets.iter().take(tile_count).enumerate() {
            let len = match self.get_byte_count(index) {
                Some(byte_count) => byte_count,
                None if offset == 0 => {
                    ensure!(allows_sparse, "strip {index} is missing: its offset and byte count are 0");
                    tiles.push(None);
                    continue;
                }
                None => {
                    let boundaries = boundaries.get_or_insert_with(|| self.list_boundaries(tile_count));
                    let next = boundaries.get(boundaries.partition_point(|&boundary| boundary <= offset));
                    next.map_or(u64::MAX, |&end| end).min(data.len() as u64).saturating_sub(offset)
                }
            };
            tiles.push(Some(read_slice(data, offset, len.min(get_max_len(index)), "strip or tile")?));
        }
        ensure!(tiles.iter().any(Option::is_some), "image data is missing: all {tile_count} offsets are 0");
        check_tile_overlap(tiles.iter().flatten().map(|tile| tile.len() as u64).sum(), data.len())?;
        Ok(tiles)
    }

    /// The ascending offsets of the structures that can follow a tile. Ending a tile there keeps metadata
    /// out of the pixels and the source.
    fn list_boundaries(self, tile_count: usize) -> Vec<u64> {
        let ifd = self.ifd;
        let mut boundaries = Vec::with_capacity(tile_count);
        boundaries.extend(self.offsets.into_iter().flat_map(Values::iter).take(tile_count));
        boundaries.extend(ifd.reader.first_ifd_offset().into_iter().chain([ifd.next_offset]));
        let metadata_ifds = [exif::EXIF_IFD, exif::GPS_IFD].map(|tag| exif::read_sub_ifd(ifd, tag));
        for ifd in metadata_ifds.into_iter().flatten().chain([ifd]) {
            let values = ifd.entries().take(1 << 16).filter_map(|entry| entry.get_values(1));
            boundaries
                .extend(values.map(|values| locate_subslice(ifd.reader.data, values.bytes).start as u64));
            boundaries.push(ifd.offset());
        }
        boundaries.sort_unstable();
        boundaries
    }
}
