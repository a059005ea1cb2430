//! A fast hash for data that needs no protection from forgery. An object's id is always SHA-256.

use twox_hash::XxHash3_128;

/// The 128-bit XXH3 of some bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checksum(pub(super) u128);

impl Checksum {
    /// Hashes `data`.
    pub fn of(data: &[u8]) -> Self {
        Self(XxHash3_128::oneshot(data))
    }

    /// The same on every platform.
    pub fn to_bytes(self) -> [u8; 16] {
        self.0.to_le_bytes()
    }
}
