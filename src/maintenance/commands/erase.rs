//! `erase`: removes objects and their families from every store in scope.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use tokio::task::block_in_place;

use super::{COMMAND_END, CommandResult, Details, SCAN_END};
use crate::error::{Code, Error, Result};
use crate::history::{self, ProviderUpload};
use crate::maintenance::executor::{FailedStep, execute_plan};
use crate::maintenance::ids::{IdPrefix, list_id_collections};
use crate::maintenance::inventory::{Inventory, StoreHandle, StoreHandles};
use crate::maintenance::plan::{DerivationGraph, EraseRequest, Step, check_erase_scope, plan_erase};
use crate::maintenance::progress::{ignore_progress, map_concurrently, scale_progress};
use crate::maintenance::references::create_unreadable_gap;
use crate::maintenance::scope::{Extent, Scope, StoreIndex, StoreState};
use crate::maintenance::{GapKind, Maintenance, Progress};
use crate::reference::Digest;
use crate::store::{Collection, Entry, Key, Kind};

/// The options of `erase`.
pub struct EraseOptions {
    /// Only plans.
    pub dry_run: bool,
    /// The objects that a dry run listed. If set, the call fails rather than erase any other.
    pub confirmed: Option<BTreeSet<Digest>>,
}

/// A copy that `erase` knows of and cannot remove.
pub enum RemainingCopy {
    /// A versioned bucket keeps deleted objects as old versions.
    BucketVersions {
        /// The bucket's location.
        store: String,
    },
    /// The model's provider keeps an upload until it expires.
    ProviderUpload(ProviderUpload),
}

/// What `erase` did or, in a dry run, would do.
pub struct EraseReport {
    /// The named objects and their families.
    pub erased: BTreeSet<Digest>,
    /// The members of `erased` that were not named.
    pub related: BTreeSet<Digest>,
    /// The ids of the conversations that attach or mention any of `erased`.
    pub conversations: Vec<String>,
    /// What stays despite the erasure.
    pub remaining: Vec<RemainingCopy>,
}

/// What one store has of one digest.
struct StoreProbe {
    store: StoreIndex,
    digest: Digest,
    entries: Vec<Entry>,
    has_unlisted_copy: bool,
}

impl Maintenance {
    /// Erases nothing unless every id names an object. Running it again completes an interrupted erasure.
    pub async fn erase_objects(
        self: Arc<Self>,
        ids: Vec<String>,
        options: EraseOptions,
        progress: Progress,
    ) -> CommandResult<EraseReport> {
        let prefixes = ids.iter().map(|id| IdPrefix::parse(id)).collect::<Result<Vec<_>>>()?;
        let mut scope = self.resolve_scope(Extent::AllStores).await;
        scope.gaps.retain(|gap| !matches!(gap.kind, GapKind::UnselectedStore | GapKind::SkippedPath));
        check_erase_scope(&scope)?;
        let references =
            self.scan_references(&mut scope, &[], scale_progress(&progress, 0, SCAN_END)).await?;

        // Only a shortened id needs the listing of every object, which is slow in a large bucket.
        let mut collections = vec![Collection::Derivations];
        if prefixes.iter().any(|prefix| prefix.to_digest().is_none()) {
            collections.extend(list_id_collections());
        }
        let stores = self.open_stores(&scope);
        let mut inventories = stores.list_inventories(&mut scope, &collections).await;
        check_erase_scope(&scope)?;
        // A prefix that a conversation shows for a missing object must not select another object.
        let mut candidates: BTreeSet<_> =
            references.list_attached_objects().map(|object| object.digest).collect();
        candidates.extend(inventories.iter().flat_map(Inventory::entries).map(|entry| entry.key.digest));
        let targets =
            prefixes.iter().map(|prefix| prefix.resolve_digest(&candidates)).collect::<Result<_>>()?;

        let mut request =
            EraseRequest { targets, confirmed: options.confirmed, unlisted_copies: BTreeSet::new() };
        let family = DerivationGraph::new(&inventories).find_family(request.targets.iter().copied());
        for probe in probe_stores(&scope, &stores, &family).await? {
            inventories[probe.store].extend(probe.entries);
            request.unlisted_copies.extend(probe.has_unlisted_copy.then_some(probe.digest));
        }
        let erase_plan = plan_erase(&scope, &references, &inventories, &request)?;
        let erased = erase_plan.digests;

        if !options.dry_run {
            let progress = scale_progress(&progress, SCAN_END, COMMAND_END);
            if let Some(failed_step) = execute_plan(erase_plan.plan, &stores, &progress).await.failed.pop() {
                return Err(describe_failure(&scope, failed_step).into());
            }
            // An object that predates the bucket's versioning has no version id, but its new marker has one.
            for store in scope.find_stores(|store| store.is_bucket()) {
                let Some(&digest) = erased.first() else { break };
                let marker_key = Key::new(Collection::Erased(Kind::Image), digest);
                inventories[store].extend(stores.get(store).backend()?.stat(marker_key).await?);
            }
        }
        let report = EraseReport {
            related: &erased - &request.targets,
            conversations: references.find_conversation_ids(erased.iter().copied()),
            remaining: block_in_place(|| self.find_remaining_copies(&mut scope, &inventories, &family)),
            erased,
        };
        let covered_stores = scope.find_stores(|store| store.state == StoreState::Available);
        let details = Details::new(scope, &covered_stores, references, report.erased.iter().copied());
        Ok((report, details))
    }

    fn find_remaining_copies(
        &self,
        scope: &mut Scope,
        inventories: &[Inventory],
        digests: &BTreeSet<Digest>,
    ) -> Vec<RemainingCopy> {
        let mut remaining = Vec::new();
        for (store, inventory) in scope.stores.iter().zip(inventories) {
            if inventory.entries().any(|entry| entry.is_versioned) {
                remaining.push(RemainingCopy::BucketVersions { store: store.location.to_string() });
            }
        }
        let now_millis = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
        let is_remaining =
            |upload: &ProviderUpload| digests.contains(&upload.digest) && upload.expires_at > now_millis;
        for home in &scope.homes {
            match history::read_provider_uploads(home) {
                Ok(uploads) => remaining
                    .extend(uploads.into_iter().filter(is_remaining).map(RemainingCopy::ProviderUpload)),
                Err(unreadable) => {
                    scope.gaps.push(create_unreadable_gap(&unreadable, self.store.harness_home()))
                }
            }
        }
        remaining
    }
}

/// Looks up each digest by key, which also finds entries behind symlinks and gives their version ids.
async fn probe_stores(
    scope: &Scope,
    stores: &StoreHandles,
    digests: &BTreeSet<Digest>,
) -> Result<Vec<StoreProbe>> {
    let indexes = scope.find_stores(|_| true);
    let lookups =
        indexes.iter().flat_map(|&store| digests.iter().map(move |&digest| (store, digest))).collect();
    map_concurrently(lookups, &ignore_progress(), |(store, digest)| {
        let handle = stores.get(store).clone();
        let location = scope.stores[store].location.to_string();
        async move {
            probe_store(&handle, store, digest).await.map_err(|error| {
                let message = format!("Nothing was erased. The store {location} cannot be searched. {error}");
                Error { code: Code::WriteFailed, message, ..error }
            })
        }
    })
    .await
}

async fn probe_store(handle: &StoreHandle, store: StoreIndex, digest: Digest) -> Result<StoreProbe> {
    let mut entries = Vec::new();
    for collection in
        list_id_collections().into_iter().filter(|&collection| handle.has_collection(collection))
    {
        entries.extend(handle.backend()?.stat(Key::new(collection, digest)).await?);
    }
    let has_unlisted_copy = match handle {
        StoreHandle::Directory(local) if entries.is_empty() => {
            !local.list_alias_names(digest).await?.is_empty()
                || local.has_staged_copy(digest).await?
                || local.has_source(digest).await?
        }
        _ => false,
    };
    Ok(StoreProbe { store, digest, entries, has_unlisted_copy })
}

fn describe_failure(scope: &Scope, FailedStep { step, error }: FailedStep) -> Error {
    let cause = error.cause.as_ref().map_or(error.message.clone(), ToString::to_string);
    let message = match step {
        Step::MarkErased { store, .. } => format!(
            "Nothing was deleted, because {} cannot be marked: {cause}. Fix that, and erase again.",
            scope.stores[store].location
        ),
        Step::DeleteCopies { store, .. } | Step::ClearCache { store, .. } if !error.is_in_use() => format!(
            "A copy may be left in {} or its cache: {cause}. Fix that, and erase again.",
            scope.stores[store].location
        ),
        _ => "A copy is left, because another program has it open. Close that, and erase again.".to_owned(),
    };
    Error { code: Code::WriteFailed, message, ..error }
}
