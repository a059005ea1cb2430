//! Converts a plane with at most 256 colours to indexed colour.

use std::io;

use rayon::prelude::*;

use crate::format::Plane;
use crate::memory;

/// A load factor of at most 1/4 keeps probe sequences short.
const HASH_TABLE_LEN: usize = 1024;
/// A run of this many equal pixels takes one lookup.
const PIXELS_PER_RUN: usize = 32;
const PIXELS_PER_TASK: usize = 1 << 17;

pub struct IndexedImage {
    pub bit_depth: u8,
    /// RGBA, sorted by alpha and then by brightness, which makes filtering more effective.
    pub palette: Vec<[u8; 4]>,
    /// Rows of indices, packed at `bit_depth` bits each.
    pub rows: Vec<u8>,
}

impl IndexedImage {
    /// Returns `None` if `plane`, which must be RGB or RGBA, has more than 256 colours.
    pub fn from_plane(plane: &Plane) -> io::Result<Option<Self>> {
        let indexed = match plane.channels.has_alpha() {
            true => assign_indices::<4>(&plane.data)?,
            false => assign_indices::<3>(&plane.data)?,
        };
        let Some(IndexedPixels { colours, mut indices }) = indexed else { return Ok(None) };

        let mut palette = colours.clone();
        palette.sort_by_key(|&[red, green, blue, alpha]| {
            (alpha, u16::from(red) + u16::from(green) + u16::from(blue))
        });
        let mut sorted_indices = [0; 256];
        for (sorted_index, colour) in sorted_indices.iter_mut().zip(&colours) {
            *sorted_index = palette.iter().position(|sorted| sorted == colour).unwrap_or(0) as u8;
        }
        let bit_depth = [1, 2, 4].into_iter().find(|bit_depth| palette.len() <= 1 << bit_depth).unwrap_or(8);
        indices.par_chunks_mut(PIXELS_PER_TASK).for_each(|chunk| {
            chunk.iter_mut().for_each(|index| *index = sorted_indices[usize::from(*index)]);
        });
        let width = plane.size.width as usize;
        let rows = match bit_depth {
            1 => pack_rows::<8>(&indices, width)?,
            2 => pack_rows::<4>(&indices, width)?,
            4 => pack_rows::<2>(&indices, width)?,
            _ => indices,
        };
        Ok(Some(Self { bit_depth, palette, rows }))
    }
}

/// Packs `N` indices into each byte. A row starts a new byte.
fn pack_rows<const N: usize>(indices: &[u8], width: usize) -> io::Result<Vec<u8>> {
    let pack_group = |group: &[u8]| {
        let shifts = (0..N).rev().map(|position| position * (8 / N));
        group.iter().zip(shifts).fold(0, |packed, (index, shift)| packed | index << shift)
    };
    let mut rows = memory::try_with_capacity(width.div_ceil(N) * (indices.len() / width))?;
    for row in indices.chunks(width) {
        let (groups, remainder) = row.as_chunks::<N>();
        rows.extend(groups.iter().map(|group| pack_group(group)));
        rows.extend((!remainder.is_empty()).then(|| pack_group(remainder)));
    }
    Ok(rows)
}

struct IndexedPixels {
    /// RGBA, in order of first occurrence.
    colours: Vec<[u8; 4]>,
    indices: Vec<u8>,
}

/// `samples` has `N` channels. Returns `None` if it has over 256 colours.
fn assign_indices<const N: usize>(samples: &[u8]) -> io::Result<Option<IndexedPixels>> {
    let pixels = samples.as_chunks::<N>().0;
    let mut colours = Vec::new();
    let mut table = [None::<([u8; 4], u8)>; HASH_TABLE_LEN];
    let mut find_index = |pixel: &[u8; N]| {
        let pixel = std::array::from_fn(|channel| pixel.get(channel).copied().unwrap_or(u8::MAX));
        let mut slot =
            (u32::from_le_bytes(pixel).wrapping_mul(0x9e37_79b1) >> (32 - HASH_TABLE_LEN.ilog2())) as usize;
        loop {
            match table[slot] {
                Some((colour, index)) if colour == pixel => return Some(index),
                Some(_) => slot = (slot + 1) % HASH_TABLE_LEN,
                None => {
                    table[slot] = Some((pixel, colours.len().try_into().ok()?));
                    colours.push(pixel);
                }
            }
        }
    };
    // Not zeroed, since most images have too many colours within their first rows.
    let mut indices = memory::try_with_capacity(pixels.len())?;
    for run in pixels.chunks(PIXELS_PER_RUN) {
        let mut run_indices = [0; PIXELS_PER_RUN];
        let is_solid = run[1..] == run[..run.len() - 1];
        for (index, pixel) in run_indices.iter_mut().zip(if is_solid { &run[..1] } else { run }) {
            let Some(found_index) = find_index(pixel) else { return Ok(None) };
            *index = found_index;
        }
        if is_solid {
            run_indices = [run_indices[0]; _];
        }
        indices.extend_from_slice(&run_indices[..run.len()]);
    }
    Ok(Some(IndexedPixels { colours, indices }))
}
