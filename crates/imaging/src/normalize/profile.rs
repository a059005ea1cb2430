//! Converts each kind of colour space declaration to a moxcms profile, tone-mapping HDR.

use moxcms::{Chromaticity, CicpProfile, ColorPrimaries, ColorProfile, MatrixCoefficients};
use moxcms::{ToneReprCurve, TransferCharacteristics};

use super::icc::parse_icc_profile;
use crate::format::Profile;

/// The luminance, relative to reference white, above which HDR is compressed.
const KNEE_LUMINANCE: f64 = 0.6;

/// Returns `None` if `declared_profile` is invalid.
pub fn resolve_profile(declared_profile: &Profile) -> Option<ColorProfile> {
    let profile = match *declared_profile {
        Profile::Icc(ref icc) => parse_icc_profile(icc)?,
        Profile::AdobeRgb => ColorProfile::new_adobe_rgb(),
        Profile::Cicp { primaries, transfer } => ColorProfile::new_from_cicp(CicpProfile {
            color_primaries: primaries.try_into().ok()?,
            transfer_characteristics: transfer.try_into().ok()?,
            matrix_coefficients: MatrixCoefficients::Identity,
            full_range: true,
        }),
        Profile::Calibrated { gamma, chromaticities } => {
            let mut profile = ColorProfile::new_srgb();
            if let Some(points) = chromaticities {
                let [white, red, green, blue] = points.map(|[x, y]| Chromaticity::new(x, y));
                profile.update_rgb_colorimetry(white.to_xyyb(), ColorPrimaries { red, green, blue });
            }
            if let Some(gamma) = gamma {
                set_tone_curve(&mut profile, ToneReprCurve::Parametric(vec![gamma]));
            }
            profile
        }
    };
    Some(apply_tone_mapping(profile))
}

/// HDR reference white is far below the peak. Normalizing to the peak would make the image nearly
/// black, and normalizing to reference white would clip highlights, so highlights are compressed.
fn apply_tone_mapping(mut profile: ColorProfile) -> ColorProfile {
    // The signal levels of reference white are from ITU-R BT.2408.
    let (transfer, white_signal) = match profile.cicp.map(|cicp| cicp.transfer_characteristics) {
        Some(pq @ TransferCharacteristics::Smpte2084) => (pq, 0.58),
        Some(hlg @ TransferCharacteristics::Hlg) => (hlg, 0.75),
        _ => return profile,
    };
    let compute_luminance =
        |sample: u8| transfer.linearize(f64::from(sample) / 255.0) / transfer.linearize(white_signal);
    let map_luminance = create_tone_mapper(compute_luminance(u8::MAX));
    let table = (0..=255).map(|sample| (map_luminance(compute_luminance(sample)) * 65_535.0) as u16);
    set_tone_curve(&mut profile, ToneReprCurve::Lut(table.collect()));
    profile
}

/// Returns a curve that is the identity up to the knee, logarithmic above it, and 1 at `peak_luminance`.
fn create_tone_mapper(peak_luminance: f64) -> impl Fn(f64) -> f64 {
    let compress_highlight =
        |luminance: f64, strength: f64| (strength * (luminance - KNEE_LUMINANCE)).ln_1p();
    // Fixed-point iteration finds the strength that maps the peak to 1.
    let strength = (0..20)
        .fold(1.0, |strength, _| compress_highlight(peak_luminance, strength) / (1.0 - KNEE_LUMINANCE));
    move |luminance| {
        if luminance <= KNEE_LUMINANCE {
            luminance
        } else {
            KNEE_LUMINANCE + compress_highlight(luminance, strength) / strength
        }
    }
}

fn set_tone_curve(profile: &mut ColorProfile, curve: ToneReprCurve) {
    [profile.red_trc, profile.green_trc, profile.blue_trc] = [(); 3].map(|()| Some(curve.clone()));
    profile.cicp = None;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tone_curve_is_smooth_at_the_knee_and_maps_the_peak_to_one() {
        for peak_luminance in [3.8, 49.0] {
            let map_luminance = create_tone_mapper(peak_luminance);
            assert_eq!(map_luminance(0.18), 0.18);
            assert!((map_luminance(KNEE_LUMINANCE + 0.001) - KNEE_LUMINANCE - 0.001).abs() < 1e-4);
            assert!((map_luminance(peak_luminance) - 1.0).abs() < 1e-6);
        }
    }
}
