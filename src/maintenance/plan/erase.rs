//! Plans the removal of every copy of some objects, from every store in scope.

use std::collections::BTreeSet;

use super::{DerivationGraph, Plan, Stage, Step};
use crate::error::{Code, Error};
use crate::maintenance::inventory::Inventory;
use crate::maintenance::references::References;
use crate::maintenance::scope::{Scope, StoreIndex, StoreState};
use crate::maintenance::{Failure, ObjectId, Refusal};
use crate::names::sanitize_file_name;
use crate::reference::Digest;
use crate::store::{Collection, ErasureRecord, Kind};

#[derive(Default)]
pub struct EraseRequest {
    /// The objects that the caller named.
    pub targets: BTreeSet<Digest>,
    /// If set, the plan may erase only these.
    pub confirmed: Option<BTreeSet<Digest>>,
    /// Objects with a copy that no inventory shows: an alias, a staging file or a kept source.
    pub unlisted_copies: BTreeSet<Digest>,
}

pub struct ErasePlan {
    pub plan: Plan,
    /// The targets, and the members of their families that exist or were erased earlier.
    pub digests: BTreeSet<Digest>,
}

pub fn check_erase_scope(scope: &Scope) -> Result<(), Refusal> {
    let gaps = scope.gaps.iter().filter(|gap| gap.kind.hides_copies());
    Refusal::check_gaps(Code::WriteFailed, "Nothing was erased.", gaps)
}

/// `inventories` hold all derivation records, and the copies and erased markers of the targets' families.
pub fn plan_erase(
    scope: &Scope,
    references: &References,
    inventories: &[Inventory],
    request: &EraseRequest,
) -> Result<ErasePlan, Failure> {
    check_erase_scope(scope)?;
    let digests = select_digests(inventories, request)?;

    let buckets = scope.find_stores(|store| store.is_bucket());
    let directories = scope.find_stores(|store| !store.is_bucket());
    // A marker would create the store. Its cache is still cleared.
    let existing_directories = scope.find_stores(|store| {
        !store.is_bucket() && (store.is_selected || store.state == StoreState::Available)
    });
    let plan_for_each_digest = |stores: &[StoreIndex], create_step: &dyn Fn(StoreIndex, Digest) -> Step| {
        let steps =
            stores.iter().flat_map(|&store| digests.iter().map(move |&digest| create_step(store, digest)));
        steps.collect::<Vec<_>>()
    };
    let plan_markers = |stores: &[StoreIndex], record: ErasureRecord| {
        plan_for_each_digest(stores, &|store, digest| Step::MarkErased {
            store,
            digest,
            record: record.clone(),
        })
    };
    let plan_deletions = |stores: &[StoreIndex]| {
        plan_for_each_digest(stores, &|store, digest| {
            let names = references.list_names(ObjectId { kind: Kind::File, digest });
            Step::DeleteCopies {
                store,
                digest,
                names: names.iter().map(|name| sanitize_file_name(name)).collect(),
            }
        })
    };
    let bucket_names = buckets.iter().map(|&index| scope.stores[index].location.to_string()).collect();
    let caches = directories
        .iter()
        .filter(|_| !digests.is_empty())
        .map(|&store| Step::ClearCache { store, images: digests.clone() });

    // Markers come before deletions, so that a read never finds an object merely missing, and a concurrent
    // fetch or cache write removes its own copy. Buckets are marked first, since the local record lists them.
    let stages = vec![
        Stage::required(plan_markers(&buckets, ErasureRecord::default())),
        Stage::required(plan_markers(&existing_directories, ErasureRecord { buckets: bucket_names })),
        Stage::best_effort(plan_deletions(&existing_directories)),
        Stage::best_effort(caches.collect()),
        Stage::best_effort(plan_deletions(&buckets)),
    ];
    Ok(ErasePlan { plan: Plan { stages }, digests })
}

fn select_digests(inventories: &[Inventory], request: &EraseRequest) -> Result<BTreeSet<Digest>, Error> {
    let mut found = request.unlisted_copies.clone();
    for entry in inventories.iter().flat_map(Inventory::entries) {
        use Collection::{Damaged, Erased, Objects, Trash};
        if matches!(entry.key.collection, Objects(_) | Trash(_) | Damaged | Erased(_)) {
            found.insert(entry.key.digest);
        }
    }
    let graph = DerivationGraph::new(inventories);

    if let Some(&missing) = request.targets.difference(&found).next() {
        let mut message = format!("Nothing was erased. No store has a copy of {missing}, or has erased it.");
        if let Some(relative) = graph.find_family([missing]).intersection(&found).next() {
            message += &format!(" It is related to {relative}, which can be erased.");
        }
        return Err(Error::new(Code::NotFound, message));
    }
    let digests = &graph.find_family(request.targets.iter().copied()) & &found;
    if let Some(extra) = request.confirmed.as_ref().and_then(|confirmed| digests.difference(confirmed).next())
    {
        let message = format!("Nothing was erased. The plan now includes {extra}, which was not confirmed.");
        return Err(Error::new(Code::WriteFailed, message));
    }
    Ok(digests)
}
