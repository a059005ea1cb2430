//! Pure functions from a scope, its references and its inventories to a plan. Nothing here does I/O.

mod doctor;
mod erase;
mod family;
mod gallery;
mod gc;
mod list;
mod push;
#[cfg(test)]
mod tests;

pub use doctor::{BucketCopy, CopyState, Finding, FindingKind, ObjectCheck, check_doctor_scope, plan_doctor};
pub use erase::{EraseRequest, check_erase_scope, plan_erase};
pub use family::DerivationGraph;
pub use gallery::{GalleryOrder, matches_search, order_rows};
pub use gc::{GcOptions, plan_gc};
pub use list::{ListOptions, SortOrder, select_objects};
pub use push::{plan_push, plan_push_rollback};

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::ObjectId;
use super::scope::StoreIndex;
use crate::reference::Digest;
use crate::store::{Entry, ErasureRecord, Key};

const SECONDS_PER_DAY: f64 = 86_400.0;

/// One change. A step without a `store` or a `bucket` acts on the selected directory. The executor skips a
/// step whose precondition no longer holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Writes the erased markers of both kinds.
    MarkErased {
        store: StoreIndex,
        digest: Digest,
        record: ErasureRecord,
    },
    /// Deletes every copy of both kinds. `names` are aliases that logs give.
    DeleteCopies {
        store: StoreIndex,
        digest: Digest,
        names: BTreeSet<String>,
    },
    /// Deletes every cached request image, and the kept sources of `images`.
    ClearCache {
        store: StoreIndex,
        images: BTreeSet<Digest>,
    },
    /// Precondition: the object was last saved before `cutoff`.
    MoveToTrash {
        object: ObjectId,
        bytes: u64,
        cutoff: SystemTime,
    },
    /// Deletes an entry of the trash or a derivation record. Precondition: it is older than `cutoff`.
    DeleteExpired {
        key: Key,
        cutoff: SystemTime,
    },
    /// Moves an object out of the trash, with its earlier aliases and `names`. Precondition: it is absent and
    /// not erased.
    RestoreFromTrash {
        object: ObjectId,
        names: BTreeSet<String>,
        /// Names from path references. Used only if no other name is known, since 0.2.0 recorded none.
        cited_names: BTreeSet<String>,
    },
    /// Replaces a missing or damaged file with an intact alias. Precondition: it is not erased.
    RestoreFromAlias {
        digest: Digest,
    },
    /// Replaces a missing or damaged object with the entry `source_key`. Precondition: it is not erased.
    ReplaceObject {
        object: ObjectId,
        source_store: StoreIndex,
        source_key: Key,
    },
    AddAliases {
        digest: Digest,
        names: BTreeSet<String>,
    },
    /// Marks the object, and quarantines a damaged copy. Precondition: there is still no intact one.
    MarkUnavailable {
        object: ObjectId,
    },
    /// Marks the reference with this fingerprint, and not its object.
    MarkMismatched {
        digest: Digest,
        fingerprint: Digest,
    },
    /// Precondition: the marker is unchanged, so that a concurrent erasure keeps its own.
    ClearMarker {
        store: StoreIndex,
        marker: Entry,
    },
    /// Copies an object or a derivation record to a bucket.
    Upload {
        bucket: StoreIndex,
        key: Key,
    },
    /// Deletes an uploaded object. Precondition: the bucket has an erased marker for it.
    RollBackUpload {
        bucket: StoreIndex,
        object: ObjectId,
    },
}

/// Steps that are independent of each other, and may run concurrently.
#[derive(Debug, PartialEq, Eq)]
pub struct Stage {
    pub steps: Vec<Step>,
    /// Whether the later stages run only if every step of this one succeeds.
    pub is_required: bool,
}

impl Stage {
    fn required(steps: Vec<Step>) -> Self {
        Self { steps, is_required: true }
    }

    fn best_effort(steps: Vec<Step>) -> Self {
        Self { steps, is_required: false }
    }
}

/// Stages, in the order in which they run.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Plan {
    pub stages: Vec<Stage>,
}

impl Plan {
    pub fn into_steps(self) -> Vec<Step> {
        self.stages.into_iter().flat_map(|stage| stage.steps).collect()
    }
}

/// Saturates at the epoch.
fn subtract_days(time: SystemTime, days: f64) -> SystemTime {
    let age = Duration::try_from_secs_f64(days * SECONDS_PER_DAY).ok();
    age.and_then(|age| time.checked_sub(age)).unwrap_or(UNIX_EPOCH)
}
