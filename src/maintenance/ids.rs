//! Ids as users type them: with or without `sha256:`, and shortened.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Maintenance;
use crate::error::{Code, Error, Result};
use crate::reference::Digest;
use crate::store::Collection;

const MIN_DIGIT_COUNT: usize = 8;
const DIGEST_DIGIT_COUNT: usize = 64;

/// The first hex digits of a digest, or all of them.
pub struct IdPrefix(String);

impl IdPrefix {
    pub fn parse(id: &str) -> Result<Self> {
        let digits = id.strip_prefix("sha256:").unwrap_or(id).to_ascii_lowercase();
        let is_hex = digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        if is_hex && (MIN_DIGIT_COUNT..=DIGEST_DIGIT_COUNT).contains(&digits.len()) {
            return Ok(Self(digits));
        }
        let message = format!("An id must have {MIN_DIGIT_COUNT} to {DIGEST_DIGIT_COUNT} hex digits.");
        Err(Error::new(Code::InvalidRef, message))
    }

    /// `None` if the prefix is shorter than a digest.
    pub fn to_digest(&self) -> Option<Digest> {
        Digest::from_hex(&self.0)
    }

    /// Returns the complete digest, or else the only one of `candidates` that starts with the prefix.
    pub fn resolve_digest(&self, candidates: &BTreeSet<Digest>) -> Result<Digest> {
        if let Some(digest) = self.to_digest() {
            return Ok(digest);
        }
        let lower_bound =
            Digest::from_hex(&format!("{:0<DIGEST_DIGIT_COUNT$}", self.0)).unwrap_or(Digest([0; 32]));
        let matches =
            candidates.range(lower_bound..).take_while(|digest| digest.to_hex().starts_with(&self.0));
        match matches.take(2).collect::<Vec<_>>()[..] {
            [digest] => Ok(*digest),
            [first, second] => Err(Error::new(
                Code::InvalidRef,
                format!("Both {first} and {second} start with {}; give more digits.", self.0),
            )),
            _ => Err(Error::new(Code::NotFound, format!("No attachment's id starts with {}.", self.0))),
        }
    }
}

/// The collections whose entries show that a store has an object, or has erased it.
pub fn list_id_collections() -> Vec<Collection> {
    [&Collection::OBJECTS[..], &Collection::TRASH, &Collection::ERASED].concat()
}

impl Maintenance {
    /// Returns the digest of the one object in the selected store whose id starts with `id`.
    pub async fn resolve_id(self: Arc<Self>, id: String) -> Result<Digest> {
        let prefix = IdPrefix::parse(&id)?;
        if let Some(digest) = prefix.to_digest() {
            return Ok(digest);
        }
        let inventory = self.list_merged_inventory(&list_id_collections()).await?;
        prefix.resolve_digest(&inventory.entries().map(|entry| entry.key.digest).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_resolves_to_one_digest_or_fails() {
        let create_digest =
            |fifth_byte| Digest(std::array::from_fn(|index| if index == 4 { fifth_byte } else { 0xab }));
        let candidates = BTreeSet::from([0x10, 0x1f, 0x20].map(create_digest));
        let resolve_id = |id| IdPrefix::parse(id)?.resolve_digest(&candidates);
        assert_eq!(resolve_id("sha256:ABABABAB2").unwrap(), create_digest(0x20));
        assert_eq!(resolve_id("abababab1f").unwrap(), create_digest(0x1f));
        let codes =
            ["abababab1", "abababa", "../../../a", "abababab3"].map(|id| resolve_id(id).unwrap_err().code);
        assert_eq!(codes, [Code::InvalidRef, Code::InvalidRef, Code::InvalidRef, Code::NotFound]);
    }
}
