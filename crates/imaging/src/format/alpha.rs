//! Converts premultiplied alpha to straight alpha.

use super::Plane;

/// Returns `colour * 255 / alpha`, rounded and clamped to 255, or 0 if `alpha` is 0.
#[inline(always)]
pub fn unpremultiply_sample(colour: u32, alpha: u32) -> u32 {
    let quotient = (colour.min(alpha) * 255) as i32 as f32 / alpha.max(1) as i32 as f32;
    // Adding 2^23 rounds the quotient into the low mantissa bits, which vectorizes better than a cast.
    (quotient + 8_388_608.0).to_bits() & 0xff
}

/// Unpremultiplies a decoded plane, if it has alpha. Fully transparent pixels keep their colour, because
/// normalization discards an alpha channel that is zero everywhere.
pub fn unpremultiply_alpha(plane: &mut Plane) {
    if !plane.channels.has_alpha() {
        return;
    }
    for pixel in plane.data.chunks_exact_mut(plane.channels.count()) {
        if let [colour @ .., alpha @ 1..=254] = pixel {
            for sample in colour {
                *sample = unpremultiply_sample((*sample).into(), (*alpha).into()) as u8;
            }
        }
    }
}
