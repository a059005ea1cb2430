//! Each command: gathers the planner's inputs, runs the plan, and reports what happened.

mod doctor;
mod erase;
mod gallery;
mod gc;
mod list;
mod sweep;

pub use doctor::DoctorReport;
pub use erase::{EraseOptions, EraseReport, RemainingCopy};
pub use gallery::{GalleryPage, GalleryQuery, GallerySnapshot};
pub use gc::{CollectedObject, GcReport};
pub use list::ListedObject;
pub use sweep::{DamagedObject, SweepReport};

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::references::References;
use super::scope::{Scope, StoreIndex};
use super::{Failure, Gap, ObjectId};
use crate::history::Conversation;
use crate::reference::Digest;
use crate::store::Kind;

/// The progress value at which the scan of the logs ends.
const SCAN_END: u64 = 500;
/// The progress value at which a command ends.
const COMMAND_END: u64 = 1000;

/// What a user needs to interpret a report.
pub struct Details {
    /// Every conversation that was found.
    pub conversations: Vec<Conversation>,
    /// A name for each object in the report that has one.
    pub names: BTreeMap<Digest, String>,
    /// The harness homes that were searched.
    pub homes: Vec<PathBuf>,
    /// The directories and buckets that the command covered.
    pub stores: Vec<String>,
    /// What could not be seen, but did not block the command.
    pub gaps: Vec<Gap>,
    /// The messages of steps that failed without failing the command.
    pub step_errors: Vec<String>,
    /// Objects that `doctor` repaired, or that `gc` takes out of the trash.
    pub restored: BTreeSet<Digest>,
    /// Objects that `doctor` marked unavailable, or that `gc` deletes from the trash.
    pub dropped: BTreeSet<Digest>,
    /// The members of `dropped` that are intact: `doctor` marked only their mismatched references.
    pub mismatched: BTreeSet<Digest>,
}

impl Details {
    fn new(
        scope: Scope,
        covered_stores: &[StoreIndex],
        references: References,
        reported_digests: impl IntoIterator<Item = Digest>,
    ) -> Self {
        let find_name = |digest| {
            Kind::ALL
                .into_iter()
                .find_map(|kind| references.list_names(ObjectId { kind, digest }).pop_first())
        };
        Self {
            names: reported_digests
                .into_iter()
                .filter_map(|digest| Some((digest, find_name(digest)?)))
                .collect(),
            conversations: references.history.conversations,
            stores: covered_stores.iter().map(|&index| scope.stores[index].location.to_string()).collect(),
            homes: scope.homes,
            gaps: scope.gaps,
            step_errors: Vec::new(),
            restored: BTreeSet::new(),
            dropped: BTreeSet::new(),
            mismatched: BTreeSet::new(),
        }
    }
}

/// The result of a command that reads the logs.
pub type CommandResult<Report> = Result<(Report, Details), Failure>;
