//! The fields of a scan header (SOS), and the checks that do not depend on earlier scans.

use super::frame::Frame;
use crate::format::{Result, bail, ensure};

const MAX_LOW_BIT: u8 = 13;

pub struct ScanHeader<'a> {
    /// A component id and a table selector for each component.
    pub selectors: &'a [[u8; 2]],
    /// Ss in ITU T.81.
    pub spectral_start: u8,
    /// Se in ITU T.81.
    pub spectral_end: u8,
    /// Ah in ITU T.81.
    pub high_bit: u8,
    /// Al in ITU T.81.
    pub low_bit: u8,
}

impl<'a> ScanHeader<'a> {
    pub fn parse(payload: &'a [u8], frame: &Frame) -> Result<Self> {
        let len = payload.len();
        let &[component_count, ref selectors @ .., spectral_start, spectral_end, approximation] = payload
        else {
            bail!("SOS is damaged: payload has {len} bytes, expected at least 6");
        };
        ensure!(component_count > 0, "SOS is damaged: component count is 0, expected at least 1");
        let expected_len = 4 + 2 * usize::from(component_count);
        ensure!(
            len == expected_len,
            "SOS is damaged: payload has {len} bytes, expected {expected_len} for {component_count} components"
        );
        let selectors = selectors.as_chunks().0;
        // Sequential decoding ignores the last three bytes, and some phones write zeros there.
        if !frame.is_progressive() {
            return Ok(Self { selectors, spectral_start: 0, spectral_end: 63, high_bit: 0, low_bit: 0 });
        }

        let is_dc = spectral_start == 0;
        let max_spectral_end = if is_dc { 0 } else { 63 };
        ensure!(
            (spectral_start..=max_spectral_end).contains(&spectral_end),
            "SOS is damaged: Ss is {spectral_start} and Se is {spectral_end}, expected Ss <= Se <= {max_spectral_end}"
        );
        ensure!(
            is_dc || component_count == 1,
            "SOS is damaged: an AC scan has {component_count} components, expected 1"
        );
        let (high_bit, low_bit) = (approximation >> 4, approximation & 15);
        ensure!(low_bit <= MAX_LOW_BIT, "SOS is damaged: Al is {low_bit}, expected at most {MAX_LOW_BIT}");
        ensure!(
            high_bit == 0 || high_bit == low_bit + 1,
            "SOS is damaged: Ah is {high_bit}, expected 0 or {}",
            low_bit + 1
        );
        Ok(Self { selectors, spectral_start, spectral_end, high_bit, low_bit })
    }
}
