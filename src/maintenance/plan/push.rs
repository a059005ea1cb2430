//! Plans the upload of what a bucket lacks.

use super::{Plan, Stage, Step};
use crate::maintenance::ObjectId;
use crate::maintenance::inventory::Inventory;
use crate::maintenance::scope::StoreIndex;
use crate::store::Collection;

pub struct PushPlan {
    pub plan: Plan,
    /// The objects that the bucket lacks, but that an erased marker keeps out of it.
    pub erased: Vec<ObjectId>,
}

/// An object is uploaded if the bucket has no copy of the same length.
pub fn plan_push(local: &Inventory, bucket: StoreIndex, remote: &Inventory) -> PushPlan {
    let records = local
        .list_collection(Collection::Derivations)
        .filter(|record| !remote.contains(record.key))
        .map(|record| Step::Upload { bucket, key: record.key });
    let mut uploads = Vec::new();
    let mut erased = Vec::new();
    for (object, entry) in local.list_objects() {
        if remote.get(entry.key).is_some_and(|copy| copy.bytes == entry.bytes) {
            continue;
        }
        // A legacy marker beside an intact object is void, and the upload verifies the object.
        let is_erased_locally =
            local.find_erased_marker(object).is_some_and(|marker| !marker.is_legacy_marker());
        if is_erased_locally || remote.find_erased_marker(object).is_some() {
            erased.push(object);
        } else {
            uploads.push(Step::Upload { bucket, key: entry.key });
        }
    }
    // Records come first, so that an erasure on another machine knows the family of every uploaded object.
    PushPlan {
        plan: Plan { stages: vec![Stage::required(records.collect()), Stage::required(uploads)] },
        erased,
    }
}

/// Plans the removal of `uploaded` objects that were erased during the push. `markers` was listed after it.
pub fn plan_push_rollback(uploaded: &[ObjectId], bucket: StoreIndex, markers: &Inventory) -> Plan {
    let erased = uploaded.iter().filter(|&&object| markers.find_erased_marker(object).is_some());
    Plan {
        stages: vec![Stage::best_effort(
            erased.map(|&object| Step::RollBackUpload { bucket, object }).collect(),
        )],
    }
}
