//! The chunks that declare a colour space.

use super::chunks::{ImageHeader, iter_chunks};
use crate::format::Profile;

/// `gAMA` and `cHRM` store their values multiplied by this.
const FIXED_POINT_SCALE: f32 = 100_000.0;
const SRGB_GAMMA: [u32; 1] = [45_455];
const SRGB_CHROMATICITIES: [u32; 8] = [31_270, 32_900, 64_000, 33_000, 30_000, 60_000, 15_000, 6000];

/// Reads the colour space with the precedence that browsers use: `cICP`, `iCCP`, `sRGB`, then `gAMA`
/// and `cHRM`.
pub fn read_profile(data: &[u8], header: &ImageHeader) -> Option<Profile> {
    let find_body = |chunk_type: &[u8; 4]| {
        let mut preamble = iter_chunks(data).take_while(|chunk| chunk.chunk_type != b"IDAT");
        preamble
            .find(|chunk| chunk.chunk_type == chunk_type)
            .filter(|chunk| header.verify_chunk(chunk).is_ok())
            .map(|chunk| chunk.body)
    };
    // Requires known primaries, a known transfer function, the identity matrix and full range.
    if let Some(&[primaries @ (1 | 4..=12 | 22), transfer @ (1 | 4..=18), 0, 1]) = find_body(b"cICP") {
        return Some(Profile::Cicp { primaries, transfer });
    }
    if let Some(profile) = find_body(b"iCCP").and_then(inflate_icc_profile) {
        return Some(profile);
    }
    if find_body(b"sRGB").is_some() {
        return None;
    }
    let find_non_srgb = |chunk_type| find_body(chunk_type).filter(|body| !has_srgb_values(chunk_type, body));
    let gamma = find_non_srgb(b"gAMA")
        .and_then(parse_u32_array)
        .map(|[inverse_gamma]| FIXED_POINT_SCALE / inverse_gamma as f32)
        .filter(|gamma| (0.1..=10.0).contains(gamma));
    let chromaticities = find_non_srgb(b"cHRM")
        .and_then(parse_u32_array::<8>)
        .map(|values| values.map(|value| value as f32 / FIXED_POINT_SCALE))
        .map(|values| [0, 2, 4, 6].map(|index| [values[index], values[index + 1]]))
        .filter(is_valid_gamut);
    (gamma.is_some() || chromaticities.is_some()).then_some(Profile::Calibrated { gamma, chromaticities })
}

/// Whether the chunk is `gAMA` or `cHRM` and has the sRGB values, within a rounding tolerance.
pub fn has_srgb_values(chunk_type: &[u8; 4], body: &[u8]) -> bool {
    fn is_within_tolerance<const N: usize>(body: &[u8], expected: [u32; N]) -> bool {
        parse_u32_array::<N>(body).is_some_and(|values| {
            values.iter().zip(expected).all(|(actual, expected)| actual.abs_diff(expected) <= 100)
        })
    }
    (chunk_type == b"gAMA" && is_within_tolerance(body, SRGB_GAMMA))
        || (chunk_type == b"cHRM" && is_within_tolerance(body, SRGB_CHROMATICITIES))
}

/// Whether the primaries are valid chromaticities whose triangle contains the white point.
fn is_valid_gamut(&[[white_x, white_y], red, green, blue]: &[[f32; 2]; 4]) -> bool {
    let cross_product = |[x1, y1]: [f32; 2], [x2, y2]: [f32; 2]| {
        (x1 - white_x) * (y2 - white_y) - (y1 - white_y) * (x2 - white_x)
    };
    let products = [cross_product(red, green), cross_product(green, blue), cross_product(blue, red)];
    [red, green, blue].iter().all(|&[x, y]| y > 0.0 && x + y <= 1.001)
        && (products.iter().all(|&product| product > 1e-3) || products.iter().all(|&product| product < -1e-3))
}

fn parse_u32_array<const N: usize>(body: &[u8]) -> Option<[u32; N]> {
    let words: [[u8; 4]; N] = body.as_chunks().0.try_into().ok()?;
    (body.len() == 4 * N).then(|| words.map(u32::from_be_bytes))
}

fn inflate_icc_profile(body: &[u8]) -> Option<Profile> {
    // Skips the null-terminated profile name and the compression method.
    let compressed = body.get(memchr::memchr(0, body)? + 2..)?;
    let mut inflater = libdeflater::Decompressor::new();
    [64 << 10, Profile::MAX_ICC_BYTES].into_iter().find_map(|capacity| {
        let mut profile = vec![0; capacity];
        let len = inflater.zlib_decompress(compressed, &mut profile).ok()?;
        profile.truncate(len);
        Some(Profile::Icc(profile))
    })
}
