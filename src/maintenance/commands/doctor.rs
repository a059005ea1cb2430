//! `doctor`: checks each attachment block against the selected store, and repairs what it can.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{COMMAND_END, CommandResult, Details, SCAN_END};
use crate::error::Result;
use crate::maintenance::executor::{Execution, execute_plan};
use crate::maintenance::ids::list_id_collections;
use crate::maintenance::inspection::{BucketListing, CheckRequest, check_object};
use crate::maintenance::inventory::{Inventory, StoreHandles};
use crate::maintenance::plan::{ObjectCheck, Step, check_doctor_scope, plan_doctor};
use crate::maintenance::progress::{ignore_progress, map_concurrently, scale_progress};
use crate::maintenance::references::References;
use crate::maintenance::scope::{Extent, SELECTED_DIRECTORY, Scope};
use crate::maintenance::{Finding, Maintenance, ObjectId, Progress};
use crate::reference::Digest;
use crate::store::{Collection, Kind};

/// The progress value at which the checks end and a repair starts.
const CHECK_END: u64 = 900;

/// What `doctor` found and did not repair.
pub struct DoctorReport {
    /// Problems and notes, in order of digest.
    pub findings: Vec<Finding>,
    /// The local images and files that carry coordinates, whether or not anything refers to them.
    pub with_location: BTreeSet<Digest>,
}

impl Maintenance {
    /// Changes nothing unless `repair` is set.
    pub async fn diagnose_store(
        self: Arc<Self>,
        repair: bool,
        progress: Progress,
    ) -> CommandResult<DoctorReport> {
        let mut scope = self.resolve_scope(Extent::SelectedStore).await;
        let references =
            self.scan_references(&mut scope, &[], scale_progress(&progress, 0, SCAN_END)).await?;
        let stores = self.open_stores(&scope);
        let inventories = stores.list_inventories(&mut scope, &list_checked_collections()).await;
        check_doctor_scope(&scope, repair)?;

        let objects = list_objects_to_check(&scope, &references, &inventories);
        let check_progress =
            scale_progress(&progress, SCAN_END, if repair { CHECK_END } else { COMMAND_END });
        let checks =
            check_objects(objects, &scope, &stores, &references, &inventories, &check_progress).await?;
        let with_location =
            checks.iter().filter(|check| check.has_location).map(|check| check.object.digest).collect();
        let doctor_plan = plan_doctor(&scope, &references, &inventories, &checks);
        let mut findings = doctor_plan.findings;
        let reported_digests: BTreeSet<_> = findings.iter().map(|finding| finding.digest).collect();

        let mut execution = Execution::default();
        if repair && doctor_plan.plan.stages.iter().any(|stage| !stage.steps.is_empty()) {
            execution =
                execute_plan(doctor_plan.plan, &stores, &scale_progress(&progress, CHECK_END, COMMAND_END))
                    .await;
            // The report states what a new check finds, not what the plan intended.
            let inventories = stores.list_inventories(&mut scope, &list_checked_collections()).await;
            let objects = checks
                .iter()
                .map(|check| check.object)
                .filter(|object| reported_digests.contains(&object.digest));
            let checks = check_objects(
                objects.collect(),
                &scope,
                &stores,
                &references,
                &inventories,
                &ignore_progress(),
            )
            .await?;
            findings = plan_doctor(&scope, &references, &inventories, &checks).findings;
        }

        let covered_stores = scope.find_stores(|store| store.is_selected);
        let mut details = Details::new(scope, &covered_stores, references, reported_digests);
        record_repairs(execution, &mut details);
        Ok((DoctorReport { findings, with_location }, details))
    }
}

fn list_checked_collections() -> Vec<Collection> {
    let mut collections = list_id_collections();
    collections.extend(Kind::ALL.map(Collection::Unavailable));
    collections.push(Collection::MismatchedReferences);
    collections
}

/// The attached objects, the local ones, and those that have both a copy and a marker.
fn list_objects_to_check(
    scope: &Scope,
    references: &References,
    inventories: &[Inventory],
) -> BTreeSet<ObjectId> {
    let local = &inventories[SELECTED_DIRECTORY];
    let mut objects: BTreeSet<_> = references.list_attached_objects().collect();
    objects.extend(local.list_objects().map(|(object, _)| object));

    let selected: Vec<_> =
        scope.find_stores(|store| store.is_selected).into_iter().map(|index| &inventories[index]).collect();
    for entry in selected.iter().flat_map(|inventory| inventory.entries()) {
        if let Collection::Objects(kind) | Collection::Trash(kind) = entry.key.collection {
            let object = ObjectId { kind, digest: entry.key.digest };
            if selected.iter().any(|inventory| inventory.find_erased_marker(object).is_some()) {
                objects.insert(object);
            }
        }
    }
    objects
}

async fn check_objects(
    objects: BTreeSet<ObjectId>,
    scope: &Scope,
    stores: &StoreHandles,
    references: &References,
    inventories: &[Inventory],
    progress: &Progress,
) -> Result<Vec<ObjectCheck>> {
    let local = &inventories[SELECTED_DIRECTORY];
    let buckets = scope.find_stores(|store| store.is_selected && store.is_bucket());
    map_concurrently(Vec::from_iter(objects), progress, |object| {
        let listings = buckets.iter().map(|&store| BucketListing {
            store,
            copy: inventories[store].get(object.key()).copied(),
            has_marker: inventories[store].find_erased_marker(object).is_some(),
        });
        let request = CheckRequest {
            object,
            blocks: references.get_blocks(object).to_vec(),
            erased_marker: local.find_erased_marker(object).map(|marker| marker.key),
            has_unavailable_marker: local.contains(object.unavailable_key()),
            buckets: listings.collect(),
        };
        check_object(stores.clone(), request)
    })
    .await
}

fn record_repairs(Execution { completed, failed }: Execution, details: &mut Details) {
    for step in completed {
        match step {
            Step::MarkUnavailable { object } => details.dropped.insert(object.digest),
            Step::MarkMismatched { digest, .. } => {
                details.mismatched.insert(digest);
                details.dropped.insert(digest)
            }
            Step::ReplaceObject { object: ObjectId { digest, .. }, .. }
            | Step::AddAliases { digest, .. }
            | Step::RestoreFromAlias { digest } => details.restored.insert(digest),
            Step::Upload { key, .. } => details.restored.insert(key.digest),
            Step::ClearMarker { marker, .. } => details.restored.insert(marker.key.digest),
            _ => continue,
        };
    }
    details
        .step_errors
        .extend(failed.iter().map(|failed_step| format!("A repair failed. {}", failed_step.error)));
}
