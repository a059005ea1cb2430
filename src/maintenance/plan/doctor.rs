//! Diagnoses objects from the state of their copies and markers, and plans the repair.

use std::collections::BTreeSet;

use super::{Plan, Stage, Step};
use crate::error::Code;
use crate::maintenance::inventory::Inventory;
use crate::maintenance::references::{Block, References};
use crate::maintenance::scope::{SELECTED_DIRECTORY, Scope, StoreIndex};
use crate::maintenance::{GapKind, ObjectId, Refusal};
use crate::reference::Digest;
use crate::store::{Collection, Entry, ErasureRecord, Key, Kind};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CopyState {
    #[default]
    Absent,
    Intact,
    Damaged,
    /// It may be intact, so it is never marked unavailable.
    Unreadable,
    /// It exists, and there was no reason to hash it.
    Unverified,
}

#[derive(Clone, Copy, Debug)]
pub struct BucketCopy {
    pub store: StoreIndex,
    pub state: CopyState,
}

/// What reading the copies of one object showed.
#[derive(Clone, Debug)]
pub struct ObjectCheck {
    pub object: ObjectId,
    pub local: CopyState,
    pub trash: CopyState,
    /// Whether an alias has the bytes of a file whose object is not intact.
    pub has_intact_alias: bool,
    /// One for each reachable bucket of the selected store.
    pub buckets: Vec<BucketCopy>,
    /// The content of the local erased marker.
    pub erasure_record: ErasureRecord,
    /// The fingerprints of the references that an intact copy contradicts.
    pub mismatched_fingerprints: BTreeSet<Digest>,
    /// The names, as blocks give them, whose alias is missing or has other content.
    pub broken_aliases: BTreeSet<String>,
    pub has_location: bool,
}

impl ObjectCheck {
    /// A check that found no copy.
    pub fn new(object: ObjectId) -> Self {
        Self {
            object,
            local: CopyState::Absent,
            trash: CopyState::Absent,
            has_intact_alias: false,
            buckets: Vec::new(),
            erasure_record: ErasureRecord::default(),
            mismatched_fingerprints: BTreeSet::new(),
            broken_aliases: BTreeSet::new(),
            has_location: false,
        }
    }

    fn find_bucket(&self, state: CopyState) -> Option<StoreIndex> {
        self.buckets.iter().find(|copy| copy.state == state).map(|copy| copy.store)
    }

    fn has_copy(&self, state: CopyState) -> bool {
        (self.has_intact_alias && state == CopyState::Intact)
            || self.local == state
            || self.trash == state
            || self.find_bucket(state).is_some()
    }
}

/// What `doctor` found about an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FindingKind {
    /// An image has no copy that the built-in backend can read.
    Missing,
    /// A copy or an alias has other bytes, or cannot be read.
    Damaged,
    /// The object is intact, but a reference gives another type, length or size.
    Mismatched,
    /// The object has an erased marker that no longer applies.
    StaleMarker,
    /// The object is erased, but a copy remains.
    IncompleteErasure,
    /// A file has no copy. That fails no turn.
    MissingFile,
    /// Only a store other than the selected one has the object.
    InOtherStore,
    /// Another machine erased the object from the bucket, and this one has a copy.
    ErasedInBucket,
}

impl FindingKind {
    /// The name in the JavaScript API.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Missing => "missing",
            Self::Damaged => "damaged",
            Self::Mismatched => "mismatched",
            Self::StaleMarker => "stale-marker",
            Self::IncompleteErasure => "incomplete-erasure",
            Self::MissingFile => "missing-file",
            Self::InOtherStore => "in-other-store",
            Self::ErasedInBucket => "erased-in-bucket",
        }
    }

    /// False for a note, which does not fail `doctor`.
    pub fn is_problem(self) -> bool {
        !matches!(self, Self::MissingFile | Self::InOtherStore | Self::ErasedInBucket)
    }
}

/// A problem or a note.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    /// The digest of the object.
    pub digest: Digest,
    /// The category.
    pub kind: FindingKind,
    /// The ids of the conversations that it affects.
    pub conversations: Vec<String>,
}

pub struct DoctorPlan {
    pub plan: Plan,
    /// Sorted by digest.
    pub findings: Vec<Finding>,
}

/// With a part of the selected store unreachable, its objects would be reported as missing. A repair also
/// refuses if an unresolved profile may name a bucket, since it would mark those objects unavailable.
pub fn check_doctor_scope(scope: &Scope, repair: bool) -> Result<(), Refusal> {
    let summary = if repair { "Nothing was repaired." } else { "Nothing was checked." };
    let gaps = scope.gaps.iter().filter(|gap| gap.hides_selected_store);
    Refusal::check_gaps(
        Code::ReadFailed,
        summary,
        gaps.clone().filter(|gap| gap.kind == GapKind::UnreachableStore),
    )?;
    Refusal::check_gaps(Code::WriteFailed, summary, gaps.filter(|_| repair))
}

pub fn plan_doctor(
    scope: &Scope,
    references: &References,
    inventories: &[Inventory],
    checks: &[ObjectCheck],
) -> DoctorPlan {
    let mut findings = BTreeSet::new();
    let mut stages: [Vec<Step>; 3] = Default::default();
    for check in checks {
        let mut diagnosis =
            Diagnosis { scope, references, inventories, check, findings: &mut findings, steps: Vec::new() };
        if diagnosis.diagnose_local_marker() {
            continue;
        }
        // A bucket that has erased the object is neither a source nor a target of a repair.
        let remaining_check = ObjectCheck { buckets: diagnosis.diagnose_bucket_markers(), ..check.clone() };
        let is_erased_everywhere = !check.buckets.is_empty() && remaining_check.buckets.is_empty();
        diagnosis.check = &remaining_check;
        if !is_erased_everywhere || check.local != CopyState::Absent {
            diagnosis.diagnose_copies();
        }
        for step in diagnosis.steps {
            // A marker would block a replacement, and aliases and uploads need the replaced object.
            let stage_index = match step {
                Step::ClearMarker { .. } => 0,
                Step::AddAliases { .. } | Step::Upload { .. } => 2,
                _ => 1,
            };
            stages[stage_index].push(step);
        }
    }
    DoctorPlan {
        plan: Plan { stages: stages.map(Stage::best_effort).into() },
        findings: Vec::from_iter(findings),
    }
}

/// The inputs and outputs of the diagnosis of one object.
struct Diagnosis<'a> {
    scope: &'a Scope,
    references: &'a References,
    inventories: &'a [Inventory],
    check: &'a ObjectCheck,
    findings: &'a mut BTreeSet<Finding>,
    steps: Vec<Step>,
}

impl<'a> Diagnosis<'a> {
    fn local_inventory(&self) -> &'a Inventory {
        &self.inventories[SELECTED_DIRECTORY]
    }

    fn blocks(&self) -> &'a [Block] {
        self.references.get_blocks(self.check.object)
    }

    fn add_finding(&mut self, kind: FindingKind) {
        self.add_finding_for_blocks(kind, self.blocks());
    }

    fn add_finding_for_blocks(&mut self, kind: FindingKind, blocks: impl IntoIterator<Item = &'a Block>) {
        let indexes = blocks.into_iter().map(|block| block.conversation_index);
        let conversations = self.references.to_conversation_ids(indexes);
        self.findings.insert(Finding { digest: self.check.object.digest, kind, conversations });
    }

    fn diagnose_copies(&mut self) {
        let check = self.check;
        let has_intact_copy = check.has_copy(CopyState::Intact);
        if let Some(&marker) =
            self.local_inventory().get(check.object.unavailable_key()).filter(|_| has_intact_copy)
        {
            self.steps.push(Step::ClearMarker { store: SELECTED_DIRECTORY, marker });
        }
        if self.blocks().is_empty() {
            return;
        }
        if has_intact_copy {
            self.diagnose_recoverable_object();
            self.diagnose_references();
        } else {
            self.diagnose_lost_object();
        }
    }

    /// Returns true if the object is erased on this machine.
    fn diagnose_local_marker(&mut self) -> bool {
        let check = self.check;
        let Some(&marker) = self.local_inventory().find_erased_marker(check.object) else { return false };
        if self.is_local_marker_stale(&marker) {
            self.add_finding(FindingKind::StaleMarker);
            self.steps.push(Step::ClearMarker { store: SELECTED_DIRECTORY, marker });
            return false;
        }
        let bucket_states = check.buckets.iter().map(|copy| copy.state);
        if bucket_states.chain([check.local, check.trash]).any(|state| state != CopyState::Absent) {
            self.add_finding(FindingKind::IncompleteErasure);
        }
        true
    }

    fn is_local_marker_stale(&self, marker: &Entry) -> bool {
        let check = self.check;
        let local_copy = self.local_inventory().get(check.object.key());
        let is_newer_than_marker = local_copy.is_some_and(|copy| copy.modified > marker.modified);
        // The built-in backend saves an object again without clearing its marker.
        if check.local == CopyState::Intact && (marker.is_legacy_marker() || is_newer_than_marker) {
            return true;
        }
        // A save on another machine clears only the bucket's marker. A bucket that this erasure did not mark may
        // have received the object by a push, and a legacy marker lists no bucket.
        check.buckets.iter().any(|&BucketCopy { store, state }| {
            let was_marked =
                check.erasure_record.buckets.contains(&self.scope.stores[store].location.to_string());
            state == CopyState::Intact
                && self.inventories[store].find_erased_marker(check.object).is_none()
                && was_marked
        })
    }

    /// Returns the buckets in which the object is not erased.
    fn diagnose_bucket_markers(&mut self) -> Vec<BucketCopy> {
        let check = self.check;
        let mut buckets = check.buckets.clone();
        for &BucketCopy { store, state } in &check.buckets {
            let Some(&marker) = self.inventories[store].find_erased_marker(check.object) else { continue };
            if marker.is_legacy_marker() && state == CopyState::Intact {
                self.add_finding(FindingKind::StaleMarker);
                self.steps.push(Step::ClearMarker { store, marker });
                continue;
            }
            buckets.retain(|copy| copy.store != store);
            if state != CopyState::Absent {
                self.add_finding(FindingKind::IncompleteErasure);
            } else if check.local != CopyState::Absent || check.trash != CopyState::Absent {
                self.add_finding(FindingKind::ErasedInBucket);
            }
        }
        buckets
    }

    /// The object is referenced, and some copy of it is intact.
    fn diagnose_recoverable_object(&mut self) {
        let check = self.check;
        let object = check.object;
        let intact_bucket = check.find_bucket(CopyState::Intact);
        let has_damaged_bucket = check.find_bucket(CopyState::Damaged).is_some();
        // A read fetches the object.
        if check.local == CopyState::Absent && intact_bucket.is_some() && !has_damaged_bucket {
            return;
        }

        let is_damaged =
            has_damaged_bucket || matches!(check.local, CopyState::Damaged | CopyState::Unreadable);
        if is_damaged {
            self.add_finding(FindingKind::Damaged);
        } else if check.local == CopyState::Absent {
            self.add_missing_finding();
        } else if !check.broken_aliases.is_empty() {
            let has_broken_alias = |block: &&Block| {
                check.broken_aliases.contains(block.attachment.name.as_deref().unwrap_or_default())
            };
            self.add_finding_for_blocks(FindingKind::Damaged, self.blocks().iter().filter(has_broken_alias));
        }

        let mut names = check.broken_aliases.clone();
        if check.local != CopyState::Intact {
            self.steps.push(match intact_bucket.filter(|_| check.trash != CopyState::Intact) {
                Some(source_store) => Step::ReplaceObject { object, source_store, source_key: object.key() },
                None if check.has_intact_alias => Step::RestoreFromAlias { digest: object.digest },
                None => Step::ReplaceObject {
                    object,
                    source_store: SELECTED_DIRECTORY,
                    source_key: object.trash_key(),
                },
            });
            names = self.references.list_names(object);
        }
        if object.kind == Kind::File && !names.is_empty() {
            self.steps.push(Step::AddAliases { digest: object.digest, names });
        }
        for copy in check.buckets.iter().filter(|copy| copy.state == CopyState::Damaged) {
            self.steps.push(Step::Upload { bucket: copy.store, key: object.key() });
        }
    }

    /// The object is referenced, and no copy of it is known to be intact.
    fn diagnose_lost_object(&mut self) {
        let check = self.check;
        let object = check.object;
        if check.has_copy(CopyState::Unreadable) {
            return self.add_finding(FindingKind::Damaged);
        }
        let is_marked = self.local_inventory().contains(object.unavailable_key());
        let has_damaged_bucket = check.find_bucket(CopyState::Damaged).is_some();
        let other_stores = self.scope.find_stores(|store| !store.is_selected);
        if check.local == CopyState::Damaged || (has_damaged_bucket && !is_marked) {
            self.add_finding(FindingKind::Damaged);
            self.steps.push(Step::MarkUnavailable { object });
        } else if other_stores.iter().any(|&store| self.inventories[store].contains(object.key())) {
            self.add_finding(FindingKind::InOtherStore);
        } else if object.kind == Kind::File {
            self.add_missing_finding();
        } else if !is_marked {
            self.add_missing_finding();
            self.steps.push(Step::MarkUnavailable { object });
        }
    }

    fn add_missing_finding(&mut self) {
        self.add_finding(match self.check.object.kind {
            Kind::Image => FindingKind::Missing,
            Kind::File => FindingKind::MissingFile,
        });
    }

    fn diagnose_references(&mut self) {
        let check = self.check;
        let inventory = self.local_inventory();
        let mut fingerprints = check.mismatched_fingerprints.clone();
        fingerprints.retain(|&fingerprint| {
            !inventory.contains(Key::new(Collection::MismatchedReferences, fingerprint))
        });
        if fingerprints.is_empty() {
            return;
        }
        let blocks =
            self.blocks().iter().filter(|block| fingerprints.contains(&block.to_reference().fingerprint()));
        self.add_finding_for_blocks(FindingKind::Mismatched, blocks);
        let digest = check.object.digest;
        self.steps
            .extend(fingerprints.into_iter().map(|fingerprint| Step::MarkMismatched { digest, fingerprint }));
    }
}
