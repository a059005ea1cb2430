//! Plans the move of unreferenced objects to the trash, and the emptying of the trash.
//!
//! Saves and reads take no lock, so an object may gain a reference at any moment. The trash makes that safe:
//! a read or a save restores an object, and only one that has stayed there unreferenced is deleted.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::time::SystemTime;

use super::{DerivationGraph, Plan, Stage, Step, subtract_days};
use crate::error::Code;
use crate::history::profile::RootKind;
use crate::maintenance::inventory::Inventory;
use crate::maintenance::references::References;
use crate::maintenance::scope::{SELECTED_DIRECTORY, Scope, StoreState};
use crate::maintenance::{Gap, GapKind, ObjectId, Refusal};
use crate::reference::Digest;
use crate::store::{Collection, Entry, Key, Kind};

/// The harness cites images for 30 days from temporary files, which no scan covers.
const DEFAULT_MIN_AGE_DAYS: f64 = 35.0;
const TRASH_RETENTION_DAYS: f64 = 30.0;

/// The options of `gc`.
#[derive(Default)]
pub struct GcOptions {
    /// Executes the plan. Without it, nothing changes.
    pub apply: bool,
    /// The minimum number of days since an object was last saved.
    pub older_than: Option<f64>,
    /// More files and directories to search for references.
    pub keep: Vec<PathBuf>,
    /// Also deletes what has been in the trash for 30 days.
    pub empty_trash: bool,
    /// The objects that a dry run listed. If set, no other object is moved or deleted.
    pub confirmed: Option<BTreeSet<Digest>>,
}

/// `inventory` is the selected directory's. `start_time` precedes the scan, so that an object saved during
/// the scan is never old.
pub fn plan_gc(
    scope: &Scope,
    references: &References,
    inventory: &Inventory,
    options: &GcOptions,
    start_time: SystemTime,
) -> Result<Plan, Refusal> {
    check_gc_scope(scope, references)?;

    let is_confirmed =
        |entry: &Entry| options.confirmed.as_ref().is_none_or(|ids| ids.contains(&entry.key.digest));
    let trash_cutoff = subtract_days(start_time, TRASH_RETENTION_DAYS);
    let plan_expiry = |entry: &Entry| {
        let is_expired = options.empty_trash && entry.modified < trash_cutoff;
        is_expired.then_some(Step::DeleteExpired { key: entry.key, cutoff: trash_cutoff })
    };
    let mut restorations = Vec::new();
    let mut deletions = Vec::new();
    for entry in Collection::TRASH.into_iter().flat_map(|collection| inventory.list_collection(collection)) {
        match entry.key.collection {
            // The built-in backend and the readers of a host path do not look in the trash.
            Collection::Trash(kind) if references.is_referenced(entry.key.digest) => {
                let object = ObjectId { kind, digest: entry.key.digest };
                if !inventory.contains(object.key()) && inventory.find_erased_marker(object).is_none() {
                    let cited_names =
                        references.history.cited_names.get(&object.digest).cloned().unwrap_or_default();
                    restorations.push(Step::RestoreFromTrash {
                        object,
                        names: references.list_names(object),
                        cited_names,
                    });
                }
            }
            _ => deletions.extend(plan_expiry(entry).filter(|_| is_confirmed(entry))),
        }
    }
    // A request image is not keyed by its source, and `erase` could not find it once the object is deleted.
    let get_deleted_image = |step: &Step| match step {
        Step::DeleteExpired { key, .. } if key.collection != Collection::Trash(Kind::File) => {
            Some(key.digest)
        }
        _ => None,
    };
    let mut images: BTreeSet<_> = deletions.iter().filter_map(get_deleted_image).collect();
    let caches = scope.find_stores(|store| !images.is_empty() && !store.is_bucket());
    // An image that was saved again keeps its source.
    images.retain(|&digest| !inventory.contains(Key::image(digest)));
    let cache_steps =
        caches.into_iter().map(|store| Step::ClearCache { store, images: images.clone() }).collect();
    deletions.extend(find_unused_derivations(inventory).filter_map(plan_expiry));

    let cutoff = subtract_days(start_time, options.older_than.unwrap_or(DEFAULT_MIN_AGE_DAYS));
    let moves = inventory
        .list_objects()
        .filter(|(object, entry)| entry.modified < cutoff && !references.is_referenced(object.digest))
        .filter(|(_, entry)| is_confirmed(entry))
        .map(|(object, entry)| Step::MoveToTrash { object, bytes: entry.bytes, cutoff });
    // Deletions precede moves, since a move may replace an expired entry of the same object.
    Ok(Plan {
        stages: [restorations, cache_steps, deletions, moves.collect()].map(Stage::best_effort).into(),
    })
}

/// A reference that cannot be seen looks like no reference.
fn check_gc_scope(scope: &Scope, references: &References) -> Result<(), Refusal> {
    let history = &references.history;
    let is_directory_unreachable = scope.stores[SELECTED_DIRECTORY].state == StoreState::Unreachable;
    // Each distinct root needs a `keep` path of its own, which for a log root must hold a log.
    let roots: HashSet<_> = scope.gaps.iter().filter_map(|gap| gap.root).collect();
    let log_root_count = roots.iter().filter(|root| root.kind == RootKind::Logs).count();
    let are_roots_kept = history.keep_paths_with_logs.len() >= log_root_count
        && history.keep_paths_with_files.len() >= roots.len();
    let is_blocking = |gap: &&Gap| match gap.kind {
        GapKind::UnresolvedRoot => !are_roots_kept,
        GapKind::UnreachableStore => gap.hides_selected_store && is_directory_unreachable,
        kind => kind.hides_references(),
    };
    let mut gaps: Vec<_> = scope.gaps.iter().filter(is_blocking).collect();
    let no_logs = Gap::new(
        GapKind::NoLogs,
        "This home has no conversation log",
        "Name the files that hold references with --keep.",
    );
    if gaps.is_empty() && history.log_count == 0 && history.keep_paths_with_references.is_empty() {
        gaps.push(&no_logs);
    }
    Refusal::check_gaps(Code::ReadFailed, "Nothing was collected.", gaps)
}

/// The derivation records that are in the family of no object or erased marker.
fn find_unused_derivations(inventory: &Inventory) -> impl Iterator<Item = &Entry> {
    let has_records = inventory.list_collection(Collection::Derivations).next().is_some();
    let entries = inventory.entries().filter(|entry| has_records && entry.key.source.is_none());
    let family = DerivationGraph::new([inventory]).find_family(entries.map(|entry| entry.key.digest));
    inventory
        .list_collection(Collection::Derivations)
        .filter(move |record| !family.contains(&record.key.digest))
}
