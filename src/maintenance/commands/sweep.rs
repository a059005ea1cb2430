//! `verify` and `push`: passes over every object of the selected store. They read no log.

use std::io;
use std::sync::Arc;

use crate::error::{Code, Error, Result};
use crate::maintenance::executor::{FailedStep, execute_plan};
use crate::maintenance::inventory::StoreHandle;
use crate::maintenance::plan::{Step, plan_push, plan_push_rollback};
use crate::maintenance::progress::{ignore_progress, map_concurrently};
use crate::maintenance::scope::SELECTED_DIRECTORY;
use crate::maintenance::{Failure, Maintenance, ObjectId, Progress};
use crate::reference::FileRef;
use crate::store::{ANY_LENGTH, Backend, Collection, Key, Kind, Local};

/// What a pass over every object found.
#[derive(Default)]
pub struct SweepReport {
    /// The number of objects in the pass.
    pub checked_count: u64,
    /// The bytes that were found intact or, by `push`, uploaded.
    pub bytes: u64,
    /// The objects that failed, images first, in order of digest.
    pub damaged: Vec<DamagedObject>,
    /// The objects that `push` kept out of the bucket because they are erased.
    pub erased: Vec<ObjectId>,
}

/// An object that a read would fail on.
pub struct DamagedObject {
    /// The kind and the digest.
    pub object: ObjectId,
    /// The error that the read would give.
    pub error: Error,
}

impl Maintenance {
    /// Hashes every local object, and each alias of a file.
    pub async fn verify_directory(self: Arc<Self>, progress: Progress) -> Result<SweepReport> {
        self.check_selected_directory(Code::ReadFailed, "Nothing was checked.").map_err(Failure::from)?;
        let local = self.store.local_backend();
        let inventory = StoreHandle::Directory(local.clone()).list_inventory(&Collection::OBJECTS).await?;
        let objects = inventory.list_objects().map(|(object, _)| object).collect();
        verify_objects(objects, &progress, |object| {
            let local = local.clone();
            async move { Ok(verify_with_aliases(&local, object).await) }
        })
        .await
    }

    /// Downloads and hashes every object. One that only this machine has counts as missing.
    pub async fn verify_bucket(self: Arc<Self>, progress: Progress) -> Result<SweepReport> {
        let bucket =
            self.store.bucket_backend().ok_or_else(|| Error::read_failed(create_no_bucket_error()))?;
        let inventory = self.list_merged_inventory(&Collection::OBJECTS).await?;
        let objects = inventory.list_objects().map(|(object, _)| object).collect();
        verify_objects(objects, &progress, |object| {
            let bucket = bucket.clone();
            async move {
                match bucket.verify(object.key(), ANY_LENGTH).await {
                    // A failure of the bucket would repeat for every other object.
                    Err(error) if error.code == Code::ReadFailed => Err(error),
                    result => Ok(result),
                }
            }
        })
        .await
    }

    /// Uploads each object that the bucket lacks, or has with another length, unless it is erased.
    pub async fn push_objects(self: Arc<Self>, progress: Progress) -> Result<SweepReport> {
        let scope = self.create_store_scope();
        let bucket = scope.find_stores(|store| store.is_bucket()).pop();
        let bucket = bucket.ok_or_else(|| Error::write_failed(create_no_bucket_error()))?;
        self.check_selected_directory(Code::WriteFailed, "Nothing was uploaded.").map_err(Failure::from)?;
        let stores = self.open_stores(&scope);
        let list_bucket = async |collections: &[Collection]| {
            let listing = stores.get(bucket).list_inventory(collections).await;
            listing.map_err(|error| Error { code: Code::WriteFailed, ..error })
        };
        let collections =
            [&Collection::OBJECTS[..], &Collection::ERASED, &[Collection::Derivations]].concat();
        let remote = list_bucket(&collections).await?;
        let local = stores.get(SELECTED_DIRECTORY).list_inventory(&collections).await?;
        let push_plan = plan_push(&local, bucket, &remote);
        if local.list_objects().next().is_some() {
            self.store.record_bucket().await?;
        }

        // Progress counts every local object, as `checked_count` does, also those that need no upload.
        let checked_count = local.list_objects().count() as u64;
        let report_progress = progress.clone();
        let step_progress: Progress = Arc::new(move |done, total| {
            report_progress(checked_count.saturating_sub(total - done), checked_count)
        });
        let execution = execute_plan(push_plan.plan, &stores, &step_progress).await;
        let mut report = SweepReport { checked_count, erased: push_plan.erased, ..SweepReport::default() };
        for FailedStep { step, error } in execution.failed {
            match get_uploaded_object(&step) {
                Some(object) if error.code != Code::WriteFailed => {
                    report.damaged.push(DamagedObject { object, error })
                }
                _ => return Err(error),
            }
        }

        let mut uploaded: Vec<_> = execution.completed.iter().filter_map(get_uploaded_object).collect();
        if uploaded.is_empty() {
            progress(checked_count, checked_count);
            return Ok(report);
        }
        let rollback_plan = plan_push_rollback(&uploaded, bucket, &list_bucket(&Collection::ERASED).await?);
        let mut rollback = execute_plan(rollback_plan, &stores, &ignore_progress()).await;
        if let Some(FailedStep { error, .. }) = rollback.failed.pop() {
            return Err(error);
        }
        for step in rollback.completed {
            if let Step::RollBackUpload { object, .. } = step {
                uploaded.retain(|&other| other != object);
                report.erased.push(object);
            }
        }
        report.bytes =
            uploaded.iter().filter_map(|object| local.get(object.key())).map(|entry| entry.bytes).sum();
        Ok(report)
    }
}

fn get_uploaded_object(step: &Step) -> Option<ObjectId> {
    let Step::Upload { key: key @ Key { digest, .. }, .. } = *step else { return None };
    Some(ObjectId { kind: key.kind()?, digest })
}

fn create_no_bucket_error() -> io::Error {
    io::Error::other("this store has no s3 option")
}

async fn verify_with_aliases(local: &Local, object: ObjectId) -> Result<u64> {
    let byte_count = local.verify(object.key(), ANY_LENGTH).await?;
    if object.kind == Kind::File {
        for name in local.list_alias_names(object.digest).await? {
            local.verify_alias(&FileRef::new(object.digest, byte_count, Some(&name))).await?;
        }
    }
    Ok(byte_count)
}

/// The outer error of `verify_object` ends the pass. The inner result is the object's length or its own
/// failure.
async fn verify_objects<F>(
    objects: Vec<ObjectId>,
    progress: &Progress,
    verify_object: impl Fn(ObjectId) -> F,
) -> Result<SweepReport>
where
    F: Future<Output = Result<Result<u64>>> + Send + 'static,
{
    let results = map_concurrently(objects.clone(), progress, verify_object).await?;
    let mut report = SweepReport { checked_count: objects.len() as u64, ..SweepReport::default() };
    for (object, result) in objects.into_iter().zip(results) {
        match result {
            Ok(byte_count) => report.bytes += byte_count,
            Err(error) if error.code == Code::Erased => {}
            Err(error) => report.damaged.push(DamagedObject { object, error }),
        }
    }
    Ok(report)
}
