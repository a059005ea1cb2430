//! A greedy LZ77 match finder for scanlines. It advances one pixel at a time, where a general compressor tries
//! every byte, and has three candidates: the left pixel, the upper pixel, and the last one with the same hash.

use fearless_simd::{Simd, prelude::*, u8x32};

use crate::simd::vectorized;

// The limits of RFC 1951.
pub const MAX_DISTANCE: usize = 1 << 15;
const MAX_MATCH_LEN: usize = 258;
const HASH_BITS: u32 = 13;
/// After this many pixels without a match, as in a photograph, the search skips one more at each step.
const MISSES_PER_SKIP: usize = 16;
const MAX_SKIP: usize = 8;
/// The number of bytes that are compared in one step.
const VECTOR_LEN: usize = 32;
/// The number of bytes after the last scanline, so that no comparison needs a special case.
pub const PADDING_LEN: usize = MAX_MATCH_LEN + VECTOR_LEN;

/// Filtered scanlines, each starting with its filter type.
#[derive(Clone, Copy)]
pub struct Segment<'a> {
    /// Ends with [`PADDING_LEN`] arbitrary bytes.
    pub bytes: &'a [u8],
    /// The offset of the first scanline to compress. Matches may refer to those before it.
    pub start: usize,
    pub scanline_len: usize,
    pub bytes_per_pixel: usize,
}

pub struct Match {
    pub start: u32,
    pub len: u16,
    pub distance: u16,
}

impl Segment<'_> {
    /// The offset after the last scanline.
    pub fn end(&self) -> usize {
        self.bytes.len() - PADDING_LEN
    }

    pub fn find_matches(self) -> Vec<Match> {
        let Self { bytes, start, scanline_len, bytes_per_pixel } = self;
        let mut finder = MatchFinder {
            segment: self,
            // A shorter match costs more bits than its literals, especially when filtering makes them small.
            min_len: match (bytes_per_pixel, bytes[start]) {
                (1, _) => 5,
                (3, 0) => 6,
                (_, 0) => 4,
                _ => 8,
            },
            positions: Box::new([0; _]),
            matches: Vec::with_capacity((self.end() - start) / 16),
        };
        vectorized!(simd => {
            if bytes_per_pixel == 1 {
                finder.search_range::<_, true>(simd, start.max(1), self.end());
            } else {
                // The filter type shifts the pixels of each scanline, so no match spans two.
                for offset in (start..self.end()).step_by(scanline_len) {
                    finder.search_range::<_, false>(simd, (offset + 1).max(1 + bytes_per_pixel), offset + scanline_len);
                }
            }
        });
        finder.matches
    }
}

struct MatchFinder<'a> {
    segment: Segment<'a>,
    /// From 4 to 8.
    min_len: usize,
    /// By the hash of `min_len` bytes, the low 16 bits of their last position.
    positions: Box<[u16; 1 << HASH_BITS]>,
    matches: Vec<Match>,
}

impl MatchFinder<'_> {
    /// `position` must have a pixel to its left.
    #[inline(always)]
    fn search_range<S: Simd, const IS_INDEXED: bool>(&mut self, simd: S, mut position: usize, end: usize) {
        let Segment { bytes, scanline_len, bytes_per_pixel, .. } = self.segment;
        let step = if IS_INDEXED { 1 } else { bytes_per_pixel };
        let min_len = self.min_len;
        let key_shift = 64 - 8 * min_len;
        let load_key = |position: usize| u64::from_le_bytes(*load_array(bytes, position)) << key_shift;
        let compute_hash = |key: u64| (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - HASH_BITS)) as usize;
        let positions = &mut *self.positions;
        let mut miss_count = 0;
        while position + min_len <= end {
            let key = load_key(position);
            let previous = std::mem::replace(&mut positions[compute_hash(key)], position as u16);
            let max_distance = position.min(MAX_DISTANCE);
            let or_left =
                |distance: usize| if distance.wrapping_sub(1) < max_distance { distance } else { step };
            let distances =
                [step, or_left(scanline_len), or_left((position as u16).wrapping_sub(previous).into())];
            let [left, up, hashed] = distances.map(|distance| load_key(position - distance) ^ key);
            if left.min(up).min(hashed) != 0 {
                miss_count += 1;
                position +=
                    if IS_INDEXED { 1 } else { step * (1 + miss_count / MISSES_PER_SKIP).min(MAX_SKIP) };
                continue;
            }
            miss_count = 0;
            let max_len = MAX_MATCH_LEN.min(end - position);
            let mut best_score = 0;
            let mut best_len = 0;
            let mut best_distance = 0;
            // A nearer match has a shorter code.
            for (distance, penalty) in distances.into_iter().zip([0, 1, 2]) {
                let len = count_equal_bytes(simd, bytes, position, distance, max_len);
                let score = if len >= min_len { len - penalty } else { 0 };
                best_len = std::hint::select_unpredictable(score > best_score, len, best_len);
                best_distance = std::hint::select_unpredictable(score > best_score, distance, best_distance);
                best_score = best_score.max(score);
                if len == MAX_MATCH_LEN {
                    break;
                }
            }
            self.matches.push(Match {
                start: position as u32,
                len: best_len as u16,
                distance: best_distance as u16,
            });
            // Hashing the end of a match finds the repeated glyphs that start inside it.
            if IS_INDEXED {
                for offset in 1..min_len {
                    let inside = position + best_len - offset;
                    positions[compute_hash(load_key(inside))] = inside as u16;
                }
            }
            position += match step {
                1 => best_len,
                3 => best_len.next_multiple_of(3),
                _ => best_len.next_multiple_of(4),
            };
        }
    }
}

#[inline(always)]
fn load_array<const N: usize>(bytes: &[u8], offset: usize) -> &[u8; N] {
    bytes[offset..offset + N].try_into().expect("the slice has N bytes")
}

#[inline(always)]
fn count_equal_bytes<S: Simd>(
    simd: S,
    bytes: &[u8],
    position: usize,
    distance: usize,
    max_len: usize,
) -> usize {
    let mut len = 0;
    loop {
        let current = u8x32::load_array_ref(simd, load_array(bytes, position + len));
        let earlier = u8x32::load_array_ref(simd, load_array(bytes, position + len - distance));
        let equal_count = current.simd_eq(earlier).to_bitmask().trailing_ones() as usize;
        len += equal_count;
        if equal_count < VECTOR_LEN || len >= max_len {
            return len.min(max_len);
        }
    }
}
