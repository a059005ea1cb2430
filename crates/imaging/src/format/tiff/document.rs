//! Finds the pages among a file's IFDs, which also hold thumbnails, pyramid levels and masks.

use std::collections::HashSet;
use std::iter;

use super::tile_table::TileTable;
use super::{camera_raw, content, page, tags};
use crate::format::ifd::{Entry, Ifd};
use crate::format::{Result, Size, animation, exif};

// Bits of `NewSubfileType`.
pub const REDUCED_RESOLUTION: u32 = 0b001;
const MASK: u32 = 0b100;

/// An image with no longer side may be a thumbnail, and is never a preview.
pub const MAX_THUMBNAIL_SIDE: u32 = 256;
/// More than the levels of any pyramid.
const MAX_SUB_IFD_COUNT: usize = 16;
/// The number of IFDs that are compared in a file that has only previews.
const MAX_PREVIEW_COUNT: usize = 24;

/// An IFD that is shown as a page.
#[derive(Clone, Copy)]
pub struct Subfile<'a> {
    pub ifd: Ifd<'a>,
    /// The IFD whose orientation and profile apply if `ifd` has none.
    pub parent: Ifd<'a>,
    pub is_raw_preview: bool,
}

impl<'a> Subfile<'a> {
    pub fn find_entry(self, tag: u16) -> Option<Entry<'a>> {
        let is_inherited = matches!(tag, exif::ORIENTATION | tags::ICC_PROFILE);
        self.ifd.find_entry(tag).or_else(|| self.parent.find_entry(tag).filter(|_| is_inherited))
    }
}

/// An IFD of the main chain, and its SubIFDs.
struct IfdGroup<'a> {
    parent: Ifd<'a>,
    children: Vec<Result<Ifd<'a>>>,
}

impl<'a> IfdGroup<'a> {
    fn into_readable_ifds(self) -> impl Iterator<Item = Ifd<'a>> {
        iter::once(self.parent).chain(self.children.into_iter().flatten())
    }
}

/// Follows the main chain. Stops at a cycle, or when the entries' total length exceeds the file length.
pub fn iter_chain(first_ifd: Ifd<'_>) -> impl Iterator<Item = Result<Ifd<'_>>> {
    let reader = first_ifd.reader;
    let mut visited_offsets: HashSet<_> = reader.first_ifd_offset().into_iter().collect();
    let mut remaining_bytes = reader.data.len();
    let ifds = iter::successors(Some(Ok(first_ifd)), move |previous: &Result<Ifd>| {
        let Ifd { entry_bytes, next_offset, .. } = *previous.as_ref().ok()?;
        remaining_bytes = remaining_bytes.checked_sub(entry_bytes.len())?;
        (next_offset != 0 && visited_offsets.insert(next_offset)).then(|| reader.read_ifd(next_offset))
    });
    ifds.take(animation::MAX_FRAMES)
}

/// Bounds the memory of [`iter_chain`]'s set of offsets, and of one group.
pub fn estimate_memory(first_ifd: Ifd) -> u64 {
    (64 * (first_ifd.reader.data.len() / 6).min(animation::MAX_FRAMES) + (16 << 10)) as u64
}

/// SubIFDs are omitted once their entries' total length exceeds the file length, because they can be shared.
fn iter_groups(first_ifd: Ifd<'_>) -> impl Iterator<Item = IfdGroup<'_>> {
    let reader = first_ifd.reader;
    let mut remaining_bytes = reader.data.len();
    iter_chain(first_ifd).map_while(Result::ok).map(move |parent| {
        let offsets = parent.find_entry(tags::SUB_IFDS).and_then(|entry| entry.get_values(u64::MAX));
        let offsets = offsets.into_iter().flat_map(|offsets| offsets.iter()).take(MAX_SUB_IFD_COUNT);
        let children = offsets.filter(|&offset| offset != 0).map_while(|offset| {
            let child = reader.read_ifd(offset);
            let len = child.as_ref().map_or(0, |child| child.entry_bytes.len());
            remaining_bytes = remaining_bytes.checked_sub(len)?;
            Some(child)
        });
        IfdGroup { parent, children: children.collect() }
    })
}

fn list_leading_ifds(first_ifd: Ifd<'_>) -> Vec<Ifd<'_>> {
    iter_groups(first_ifd).flat_map(IfdGroup::into_readable_ifds).take(MAX_PREVIEW_COUNT).collect()
}

/// Returns `NewSubfileType`, or its equivalent for the older `SubfileType`.
pub fn read_subfile_type(ifd: Ifd) -> u32 {
    let is_reduced = ifd.get_u32(tags::SUBFILE_TYPE) == Some(2);
    ifd.get_u32(tags::NEW_SUBFILE_TYPE).unwrap_or(if is_reduced { REDUCED_RESOLUTION } else { 0 })
}

/// Returns the first of the largest images that are not masks.
fn find_largest<'a>(ifds: &[Ifd<'a>], read_size: fn(Ifd) -> Result<Size>) -> Option<Ifd<'a>> {
    let images = ifds.iter().copied().filter(|&ifd| read_subfile_type(ifd) & MASK == 0);
    images.rev().max_by_key(|&ifd| read_size(ifd).map_or(0, Size::pixel_count))
}

/// A group is a page if it has a full-resolution image. In TIFF/EP that is a SubIFD of the thumbnail.
fn select_page((index, group): (usize, IfdGroup<'_>)) -> Option<Subfile<'_>> {
    let parent = group.parent;
    let ifds: Vec<_> = group.into_readable_ifds().collect();
    ifds.iter().find(|&&ifd| read_subfile_type(ifd) & (REDUCED_RESOLUTION | MASK) == 0)?;
    // Finding a JPEG's size can take a pass over the file, which is too slow for every page.
    let ifd = find_largest(&ifds, if index == 0 { content::read_size } else { page::read_size })?;
    Some(Subfile { ifd, parent, is_raw_preview: false })
}

/// Detects a thumbnail whose writer did not flag it. It is often 4:3, with bars if the image is 3:2.
fn is_thumbnail_of(ifd: Ifd, image_ifd: Ifd) -> bool {
    const MIN_REDUCTION: u32 = 4;
    const MAX_ASPECT_ERROR: f64 = 1.15;
    let (Ok(size), Ok(image_size)) = (page::read_size(ifd), page::read_size(image_ifd)) else { return false };
    let compute_aspect = |size: Size| f64::from(size.width) / f64::from(size.height);
    let aspect_error = compute_aspect(size) / compute_aspect(image_size);
    size.long_side() <= MAX_THUMBNAIL_SIDE
        && image_size.long_side() > MAX_THUMBNAIL_SIDE
        && image_size.long_side() >= MIN_REDUCTION * size.long_side()
        && (MAX_ASPECT_ERROR.recip()..=MAX_ASPECT_ERROR).contains(&aspect_error)
}

/// Returns the first page, and the others. A camera raw file has one page: its largest preview.
fn split_pages(first_ifd: Ifd<'_>) -> Result<(Subfile<'_>, Option<impl Iterator<Item = Subfile<'_>>>)> {
    let leading_ifds = list_leading_ifds(first_ifd);
    if camera_raw::is_camera_raw(&leading_ifds) {
        let ifd = camera_raw::find_preview(&leading_ifds)?;
        return Ok((Subfile { ifd, parent: first_ifd, is_raw_preview: true }, None));
    }
    let mut pages = iter_groups(first_ifd).enumerate().filter_map(select_page).peekable();
    if let Some(page) = pages.next() {
        let first_page = pages.next_if(|next_page| is_thumbnail_of(page.ifd, next_page.ifd)).unwrap_or(page);
        return Ok((first_page, Some(pages)));
    }
    // If a SubIFD is unreadable, the thumbnail must not replace the image that it described.
    iter_groups(first_ifd).take(1).flat_map(|group| group.children).try_for_each(|child| child.map(drop))?;
    let ifd = find_largest(&leading_ifds, content::read_size).unwrap_or(first_ifd);
    Ok((Subfile { ifd, parent: first_ifd, is_raw_preview: false }, None))
}

pub fn find_first_page(first_ifd: Ifd<'_>) -> Result<Subfile<'_>> {
    Ok(split_pages(first_ifd)?.0)
}

/// Yields at least one page.
pub fn iter_pages(first_ifd: Ifd<'_>) -> Result<impl Iterator<Item = Subfile<'_>>> {
    let (first_page, other_pages) = split_pages(first_ifd)?;
    Ok(iter::once(first_page).chain(other_pages.into_iter().flatten()))
}

/// Detects truncation from the data that an image usually ends with: its last tile, profile or XMP. The tiles
/// of `decoded_page` are left to its decoder.
pub fn check_truncation(first_ifd: Ifd, decoded_page: Subfile) -> Result<()> {
    let raw_ifds = if decoded_page.is_raw_preview { list_leading_ifds(first_ifd) } else { Vec::new() };
    iter_chain(first_ifd).chain(raw_ifds.into_iter().map(Ok)).try_for_each(|ifd| {
        let ifd = ifd?;
        ifd.read_values(tags::ICC_PROFILE)?;
        ifd.read_values(tags::XMP)?;
        let is_decoded = ifd.offset() == decoded_page.ifd.offset();
        if is_decoded { Ok(()) } else { TileTable::read(ifd)?.check_last_tile() }
    })
}
