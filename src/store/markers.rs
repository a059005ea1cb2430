//! Markers, which record why an object is absent.
//!
//! Version 0.2.0 wrote one empty marker for both kinds, at the path that is now the image's erased marker.
//! A current erased marker is never empty, so the length in a listing distinguishes the two.

use serde::{Deserialize, Serialize};

use super::{Backend, Collection, Content, Entry, Key, Kind};
use crate::error::{Error, Result};
use crate::reference::Digest;

/// Why a read that failed may be answered with a placeholder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    /// The user erased the object.
    Erased,
    /// `doctor --repair` found no copy that satisfies the reference.
    Unavailable,
}

/// The JSON content of an erased marker.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct ErasureRecord {
    /// The buckets that were marked before this marker was written. If one of them later has the object and
    /// no marker, the object was saved again.
    pub buckets: Vec<String>,
}

impl ErasureRecord {
    /// Serializes the record for [`Backend::put`].
    pub fn to_content(&self) -> Result<Content> {
        let json = serde_json::to_vec(self).map_err(|error| Error::write_failed(error.into()))?;
        Ok(Content::Bytes(json.into()))
    }
}

impl Key {
    /// The keys of the markers that may apply to an object. [`Entry::erases`] decides for each.
    pub fn list_erased_markers(kind: Kind, digest: Digest) -> impl Iterator<Item = Self> {
        let legacy_kind = (kind == Kind::File).then_some(Kind::Image);
        [kind].into_iter().chain(legacy_kind).map(move |kind| Self::new(Collection::Erased(kind), digest))
    }
}

impl Entry {
    /// Whether this is a marker that 0.2.0 wrote, by `erase` or by `doctor --repair`.
    pub fn is_legacy_marker(&self) -> bool {
        self.key.collection == Collection::Erased(Kind::Image) && self.bytes == 0
    }

    /// Whether this is an erased marker that applies to objects of `kind`.
    pub fn erases(&self, kind: Kind) -> bool {
        self.key.collection == Collection::Erased(kind) || self.is_legacy_marker()
    }
}

/// Returns the erased marker that `backend` has for an object.
pub async fn find_erased_marker(backend: &dyn Backend, kind: Kind, digest: Digest) -> Result<Option<Entry>> {
    for key in Key::list_erased_markers(kind, digest) {
        if let Some(marker) = backend.stat(key).await?.filter(|marker| marker.erases(kind)) {
            return Ok(Some(marker));
        }
    }
    Ok(None)
}

/// Removes `marker` for an object of `kind` that was just stored. The other kind stays erased.
pub(super) async fn clear_marker(backend: &dyn Backend, marker: Entry, kind: Kind) -> Result<()> {
    let is_image_marker = marker.key.collection == Collection::Erased(Kind::Image);
    if kind == Kind::Image || !is_image_marker {
        return backend.delete(marker.key).await;
    }
    if !marker.is_legacy_marker() || backend.stat(Key::image(marker.key.digest)).await?.is_some() {
        return Ok(());
    }
    // Rewriting the legacy marker in the current format narrows it to the image.
    backend.put(marker.key, ErasureRecord::default().to_content()?).await
}
