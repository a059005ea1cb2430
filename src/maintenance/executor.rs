//! Runs a plan. Other processes use the stores meanwhile, so each step checks its precondition again.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::SystemTime;

use bytes::Bytes;
use futures_util::StreamExt;
use tokio::task::block_in_place;

use super::inventory::{StoreHandle, StoreHandles};
use super::plan::{Plan, Step};
use super::progress::{TaskResult, spawn_tasks};
use super::scope::{SELECTED_DIRECTORY, StoreIndex};
use super::{ObjectId, Progress};
use crate::error::{Code, Error, Result, collect_first_error};
use crate::reference::{Digest, FileRef};
use crate::store::{ANY_LENGTH, Backend, Collection, Content, Entry, Key, Kind, Local, find_erased_marker};

pub struct FailedStep {
    pub step: Step,
    pub error: Error,
}

/// What a run did. A step that was skipped or never started is in neither list.
#[derive(Default)]
pub struct Execution {
    /// In plan order.
    pub completed: Vec<Step>,
    pub failed: Vec<FailedStep>,
}

enum StepOutcome {
    Completed,
    /// The precondition no longer holds.
    Skipped,
}

use StepOutcome::{Completed, Skipped};

/// A failed write ends a required stage immediately, since it would repeat for every other step.
pub async fn execute_plan(plan: Plan, stores: &StoreHandles, progress: &Progress) -> Execution {
    let step_count: usize = plan.stages.iter().map(|stage| stage.steps.len()).sum();
    let mut finished_count = 0;
    let mut execution = Execution::default();
    for stage in plan.stages {
        let mut results = BTreeMap::new();
        let mut tasks = spawn_tasks(stage.steps.clone(), |step| execute_step(step, stores.clone()));
        while let Some(TaskResult { index, result }) = tasks.next().await {
            let is_fatal =
                stage.is_required && result.as_ref().is_err_and(|error| error.code == Code::WriteFailed);
            results.insert(index, result);
            if is_fatal {
                break;
            }
            finished_count += 1;
            progress(finished_count, step_count as u64);
        }
        drop(tasks);

        let has_failed = results.values().any(Result::is_err);
        for (index, step) in stage.steps.into_iter().enumerate() {
            match results.remove(&index) {
                Some(Ok(Completed)) => execution.completed.push(step),
                Some(Err(error)) => execution.failed.push(FailedStep { step, error }),
                Some(Ok(Skipped)) | None => {}
            }
        }
        if stage.is_required && has_failed {
            break;
        }
    }
    execution
}

async fn execute_step(step: Step, stores: StoreHandles) -> Result<StepOutcome> {
    let local = &stores.local;
    match step {
        Step::MarkErased { store, digest, record } => {
            for kind in Kind::ALL {
                let key = Key::new(Collection::Erased(kind), digest);
                stores.get(store).backend()?.put(key, record.to_content()?).await?;
            }
        }
        Step::DeleteCopies { store, digest, names } => {
            delete_copies(stores.get(store), digest, &names).await?
        }
        Step::ClearCache { store, images } => match stores.get(store) {
            StoreHandle::Directory(directory) => {
                collect_first_error([directory.clear_cache().await, directory.remove_sources(images).await])?
            }
            _ => return Ok(Skipped),
        },
        Step::MoveToTrash { object, cutoff, .. } => {
            return skip_if_busy(move_to_trash(local, object, cutoff).await);
        }
        Step::DeleteExpired { key, cutoff } => return skip_if_busy(delete_expired(local, key, cutoff).await),
        Step::RestoreFromTrash { object, names, cited_names } => {
            return restore_from_trash(local, object, &names, cited_names).await;
        }
        Step::RestoreFromAlias { digest } => {
            let Some(alias) = local.find_intact_alias(digest).await? else { return Ok(Skipped) };
            local.put_copy(Key::file(digest), Content::Reader(local.open_alias(&alias).await?)).await?;
        }
        Step::ReplaceObject { object, source_store, source_key } => {
            return replace_object(&stores, object, source_store, source_key).await;
        }
        Step::AddAliases { digest, names } => add_aliases(local, digest, &names).await?,
        Step::MarkUnavailable { object } => return mark_unavailable(local, object).await,
        Step::MarkMismatched { fingerprint, .. } => {
            put_empty_entry(local, Key::new(Collection::MismatchedReferences, fingerprint)).await?;
        }
        Step::ClearMarker { store, marker } => return clear_marker(stores.get(store), marker).await,
        Step::Upload { bucket, key } => return upload_entry(local, stores.get(bucket).backend()?, key).await,
        Step::RollBackUpload { bucket, object } => {
            let bucket = stores.get(bucket).backend()?;
            if !is_erased(bucket, object).await? {
                return Ok(Skipped);
            }
            bucket.delete(object.key()).await?;
        }
    }
    Ok(Completed)
}

/// A copy that cannot be deleted does not stop the deletion of the others.
async fn delete_copies(store: &StoreHandle, digest: Digest, names: &BTreeSet<String>) -> Result<()> {
    let backend = store.backend()?;
    let mut results = Vec::new();
    let mut collections = Collection::OBJECTS.to_vec();
    if let StoreHandle::Directory(directory) = store {
        results.push(directory.remove_aliases(digest, names).await);
        // Another process may be moving the object into the trash, or out of it.
        collections.extend(Collection::TRASH.into_iter().chain(Collection::OBJECTS));
    }
    for &collection in &collections {
        results.push(backend.delete(Key::new(collection, digest)).await);
    }
    if let StoreHandle::Directory(directory) = store {
        results.push(directory.remove_trashed_names(digest).await);
        results.push(directory.remove_staged_copies(digest).await);
        let unavailable_keys = Kind::ALL.map(|kind| ObjectId { kind, digest }.unavailable_key());
        for marker in directory.stat_all(unavailable_keys.into()).await? {
            results.push(directory.delete(marker.key).await);
        }
    }
    collect_first_error(results)?;

    for collection in BTreeSet::from_iter(collections) {
        if backend.stat(Key::new(collection, digest)).await?.is_some() {
            return Err(Error::write_failed(io::Error::other(format!(
                "{digest} was stored again during the erasure"
            ))));
        }
    }
    Ok(())
}

/// An entry that is gone, or that another program has open on Windows, is left for a later run.
fn skip_if_busy(result: Result<StepOutcome>) -> Result<StepOutcome> {
    match result {
        Err(error) if error.code == Code::NotFound || error.is_in_use() => Ok(Skipped),
        result => result,
    }
}

async fn is_older_than(local: &Local, key: Key, cutoff: SystemTime) -> Result<bool> {
    Ok(local.stat(key).await?.is_some_and(|entry| entry.modified < cutoff))
}

async fn is_erased(backend: &dyn Backend, object: ObjectId) -> Result<bool> {
    Ok(find_erased_marker(backend, object.kind, object.digest).await?.is_some())
}

async fn put_empty_entry(backend: &dyn Backend, key: Key) -> Result<()> {
    backend.put(key, Content::Bytes(Bytes::new())).await
}

async fn move_to_trash(local: &Local, object: ObjectId, cutoff: SystemTime) -> Result<StepOutcome> {
    if !is_older_than(local, object.key(), cutoff).await? {
        return Ok(Skipped);
    }
    // Before the move, so that no crash leaves the object in the trash already expired.
    local.touch(object.key()).await?;
    if object.kind == Kind::File {
        local.record_trashed_names(object.digest).await?;
        local.remove_aliases(object.digest, &BTreeSet::new()).await?;
    }
    local.move_to(object.key(), Collection::Trash(object.kind)).await.map(|()| Completed)
}

async fn delete_expired(local: &Local, key: Key, cutoff: SystemTime) -> Result<StepOutcome> {
    if !is_older_than(local, key, cutoff).await? {
        return Ok(Skipped);
    }
    local.delete(key).await?;
    if key.collection == Collection::Trash(Kind::File) {
        local.remove_trashed_names(key.digest).await?;
    }
    Ok(Completed)
}

async fn restore_from_trash(
    local: &Local,
    object: ObjectId,
    names: &BTreeSet<String>,
    mut cited_names: BTreeSet<String>,
) -> Result<StepOutcome> {
    if local.stat(object.key()).await?.is_some() {
        return Ok(Skipped);
    }
    // Opening an object moves it out of the trash, unless it is erased or the move fails.
    match local.open(object.key()).await {
        Err(error) if matches!(error.code, Code::NotFound | Code::Erased) => return Ok(Skipped),
        result => drop(result?),
    }
    if local.stat(object.key()).await?.is_none() {
        return Ok(Skipped);
    }
    if object.kind == Kind::File {
        let known_names = names | &local.list_trashed_names(object.digest).await?;
        // A cited path may be that of another file, which a tool created beside the alias.
        let get_path = |name: &str| local.layout().alias_path(&FileRef::new(object.digest, 0, Some(name)));
        block_in_place(|| {
            cited_names.retain(|name| known_names.is_empty() && get_path(name).symlink_metadata().is_err())
        });
        add_aliases(local, object.digest, &(&known_names | &cited_names)).await?;
        local.remove_trashed_names(object.digest).await?;
    }
    Ok(Completed)
}

async fn replace_object(
    stores: &StoreHandles,
    object: ObjectId,
    source_store: StoreIndex,
    source_key: Key,
) -> Result<StepOutcome> {
    let local = &stores.local;
    if is_erased(local, object).await? {
        return Ok(Skipped);
    }
    let reader = stores.get(source_store).backend()?.open(source_key).await?;
    local.put_copy(object.key(), Content::Reader(reader)).await?;
    if source_store == SELECTED_DIRECTORY {
        // Holding the lock keeps `gc` from moving the only copy to the trash between the check and the
        // deletion.
        let _lock = local.lock_trash().await?;
        if local.stat(object.key()).await?.is_some() {
            local.delete(source_key).await?;
        }
    }
    Ok(Completed)
}

async fn add_aliases(local: &Local, digest: Digest, names: &BTreeSet<String>) -> Result<()> {
    let entry = local.stat(Key::file(digest)).await?.ok_or_else(Error::not_found)?;
    for name in names {
        local.add_alias(&FileRef::new(digest, entry.bytes, Some(name))).await?;
    }
    Ok(())
}

/// The marker is local: another machine may have an intact copy, and push it.
async fn mark_unavailable(local: &Local, object: ObjectId) -> Result<StepOutcome> {
    let is_damaged = match local.verify(object.key(), ANY_LENGTH).await.map_err(|error| (error.code, error)) {
        Ok(_) | Err((Code::Erased, _)) => return Ok(Skipped),
        Err((Code::NotFound, _)) => false,
        Err((Code::Corrupt, _)) => true,
        Err((_, error)) => return Err(error),
    };
    put_empty_entry(local, object.unavailable_key()).await?;
    if !is_damaged {
        return Ok(Completed);
    }
    // The mtime starts the retention period. Best effort, since another user may own the file.
    let _ = local.touch(object.key()).await;
    local.move_to(object.key(), Collection::Damaged).await?;
    // A save may have replaced the damaged file between the verification and the move.
    let quarantined_key = object.key().with_collection(Collection::Damaged);
    if local.verify(quarantined_key, ANY_LENGTH).await.is_ok() {
        local.move_to(quarantined_key, Collection::Objects(object.kind)).await?;
        return local.delete(object.unavailable_key()).await.map(|()| Skipped);
    }
    Ok(Completed)
}

async fn clear_marker(store: &StoreHandle, marker: Entry) -> Result<StepOutcome> {
    // A bucket's listing and its `stat` give times of different precision. Its only stale markers are legacy
    // ones, whose length an erasure changes.
    let is_directory = matches!(store, StoreHandle::Directory(_));
    let is_unchanged = |current: Entry| {
        current.bytes == marker.bytes && (!is_directory || current.modified == marker.modified)
    };
    if !store.backend()?.stat(marker.key).await?.is_some_and(is_unchanged) {
        return Ok(Skipped);
    }
    store.backend()?.delete(marker.key).await.map(|()| Completed)
}

async fn upload_entry(local: &Local, bucket: &dyn Backend, key: Key) -> Result<StepOutcome> {
    if key.collection == Collection::Derivations {
        return put_empty_entry(bucket, key).await.map(|()| Completed);
    }
    match async { bucket.put(key, Content::Reader(local.open(key).await?)).await }.await {
        Err(error) if error.code == Code::Erased => Ok(Skipped),
        result => result.map(|()| Completed),
    }
}
