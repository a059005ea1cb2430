//! The maintenance methods and their options.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::FutureExt;
use napi::bindgen_prelude::{Either, FnArgs, Function};
use napi::threadsafe_function::ThreadsafeFunctionCallMode::NonBlocking;
use napi::{Env, Result, Unknown};
use napi_derive::napi;

use super::call::{Call, CallOutput, Promise};
use super::errors::{ErrorFields, create_range_error, read_object, throw_on_error};
use super::reports::{
    DoctorReport, EraseReport, GcReport, HomeDetails, ListedObject, StoreStats, SweepReport,
};
use super::{AttachmentId, NativeStore};
use crate::maintenance::{self, CommandResult, Failure, Progress, SortOrder};
use crate::reference::Digest;

#[napi]
pub type OnProgress<'env> = Function<'env, FnArgs<(f64, f64)>, ()>;

/// An object is listed if it passes every filter that is set.
#[napi(object, object_to_js = false)]
pub struct ListOptions {
    /// Newest or largest first. Default: `date`.
    #[napi(ts_type = "'date' | 'size'")]
    pub sort: Option<String>,
    /// Only objects of the conversations whose id contains this.
    pub conversation: Option<String>,
    /// Only objects that nothing refers to.
    pub unreferenced: Option<bool>,
    /// Only images and attached files that carry coordinates.
    pub with_location: Option<bool>,
    /// Only objects that were last saved more than this many days ago.
    pub older_than: Option<f64>,
    /// More files and directories to search for references.
    pub keep: Option<Vec<String>>,
}

#[napi(object, object_to_js = false)]
pub struct DoctorOptions {
    /// Restore each object from the trash or the bucket, or else mark it as unavailable.
    pub repair: Option<bool>,
}

#[napi(object, object_to_js = false)]
pub struct EraseOptions {
    /// Only report what would be erased.
    pub dry_run: Option<bool>,
    /// The `erased` ids of a dry run. The call fails rather than erase any other object.
    pub confirmed: Option<Vec<String>>,
}

#[napi(object, object_to_js = false)]
pub struct GcOptions {
    /// Execute the plan. Without it, nothing changes.
    pub apply: Option<bool>,
    /// The minimum number of days since an object was last saved. Default: 35.
    pub older_than: Option<f64>,
    /// More files and directories to search for references.
    pub keep: Option<Vec<String>>,
    /// Also delete what has been in the trash for 30 days.
    pub empty_trash: Option<bool>,
    /// The `collected` and `dropped` ids of a dry run. No other object is moved or deleted.
    pub confirmed: Option<Vec<String>>,
}

/// A refusal resolves to the fields of its error, which unlike other errors has `gaps`.
type ReportPromise<Report> = Promise<Either<(Report, HomeDetails), ErrorFields>>;

#[napi]
impl NativeStore {
    #[napi(ts_return_type = "Promise<[ListedObject[], HomeDetails] | ErrorFields>")]
    pub fn list(
        &self,
        call: &Call,
        options: Unknown,
        on_progress: OnProgress,
    ) -> Result<ReportPromise<Vec<ListedObject>>> {
        let options: ListOptions = read_object(call.env, options, "options")?;
        let options = maintenance::ListOptions {
            sort: match options.sort.as_deref() {
                None | Some("date") => SortOrder::Date,
                Some("size") => SortOrder::Size,
                Some(_) => {
                    return Err(create_range_error(
                        call.env,
                        "options.sort must be date or size.".to_owned(),
                    ));
                }
            },
            conversation: options.conversation,
            unreferenced: options.unreferenced.unwrap_or_default(),
            with_location: options.with_location.unwrap_or_default(),
            older_than: validate_age(call.env, options.older_than)?,
            keep: to_paths(options.keep),
        };
        let listing = self.maintenance.clone().list_objects(options, create_progress(on_progress)?);
        spawn_command(call, listing, |objects| objects.into_iter().map(ListedObject::from).collect())
    }

    #[napi(ts_return_type = "Promise<[DoctorReport, HomeDetails] | ErrorFields>")]
    pub fn doctor(
        &self,
        call: &Call,
        options: Unknown,
        on_progress: OnProgress,
    ) -> Result<ReportPromise<DoctorReport>> {
        let DoctorOptions { repair } = read_object(call.env, options, "options")?;
        let diagnosis = self
            .maintenance
            .clone()
            .diagnose_store(repair.unwrap_or_default(), create_progress(on_progress)?);
        spawn_command(call, diagnosis, DoctorReport::from)
    }

    #[napi(ts_return_type = "Promise<[EraseReport, HomeDetails] | ErrorFields>")]
    pub fn erase(
        &self,
        call: &Call,
        ids: Vec<String>,
        options: Unknown,
        on_progress: OnProgress,
    ) -> Result<ReportPromise<EraseReport>> {
        let EraseOptions { dry_run, confirmed } = read_object(call.env, options, "options")?;
        let options = maintenance::EraseOptions {
            dry_run: dry_run.unwrap_or_default(),
            confirmed: parse_confirmed_ids(call.env, confirmed)?,
        };
        let erasure = self.maintenance.clone().erase_objects(ids, options, create_progress(on_progress)?);
        spawn_command(call, erasure, EraseReport::from)
    }

    #[napi(ts_return_type = "Promise<[GcReport, HomeDetails] | ErrorFields>")]
    pub fn gc(
        &self,
        call: &Call,
        options: Unknown,
        on_progress: OnProgress,
    ) -> Result<ReportPromise<GcReport>> {
        let options: GcOptions = read_object(call.env, options, "options")?;
        let options = maintenance::GcOptions {
            apply: options.apply.unwrap_or_default(),
            older_than: validate_age(call.env, options.older_than)?,
            keep: to_paths(options.keep),
            empty_trash: options.empty_trash.unwrap_or_default(),
            confirmed: parse_confirmed_ids(call.env, options.confirmed)?,
        };
        spawn_command(
            call,
            self.maintenance.clone().collect_garbage(options, create_progress(on_progress)?),
            GcReport::from,
        )
    }

    #[napi]
    pub fn verify(&self, call: &Call, on_progress: OnProgress) -> Result<Promise<SweepReport>> {
        let progress = create_progress(on_progress)?;
        call.spawn_read(self.maintenance.clone().verify_directory(progress), SweepReport::from)
    }

    #[napi]
    pub fn verify_bucket(&self, call: &Call, on_progress: OnProgress) -> Result<Promise<SweepReport>> {
        let progress = create_progress(on_progress)?;
        call.spawn_read(self.maintenance.clone().verify_bucket(progress), SweepReport::from)
    }

    #[napi]
    pub fn push(&self, call: &Call, on_progress: OnProgress) -> Result<Promise<SweepReport>> {
        let progress = create_progress(on_progress)?;
        call.spawn_read(self.maintenance.clone().push_objects(progress), SweepReport::from)
    }

    #[napi]
    pub fn stats(&self, call: &Call) -> Result<Promise<StoreStats>> {
        call.spawn_read(self.maintenance.clone().collect_stats(), StoreStats::from)
    }

    #[napi]
    pub fn resolve_id(&self, call: &Call, prefix: String) -> Result<Promise<AttachmentId>> {
        call.spawn_read(self.maintenance.clone().resolve_id(prefix), |digest| digest.to_string())
    }
}

fn validate_age(env: Env, days: Option<f64>) -> Result<Option<f64>> {
    match days {
        Some(days) if days < 0.0 || days.is_nan() => {
            Err(create_range_error(env, format!("options.olderThan must be 0 or more, but is {days}.")))
        }
        _ => Ok(days),
    }
}

fn parse_confirmed_ids(env: Env, ids: Option<Vec<String>>) -> Result<Option<BTreeSet<Digest>>> {
    throw_on_error(env, ids.map(|ids| ids.iter().map(|id| Digest::parse(id)).collect()).transpose())
}

fn to_paths(paths: Option<Vec<String>>) -> Vec<PathBuf> {
    paths.unwrap_or_default().into_iter().map(expand_path).collect()
}

/// Expands a leading `~`, which a shell leaves in `--flag=~/path`.
#[napi]
pub fn expand_path(path: String) -> PathBuf {
    crate::options::expand_home(&path).unwrap_or_else(|| path.into())
}

pub(super) fn create_progress(callback: OnProgress) -> Result<Progress> {
    let callback = callback.build_threadsafe_function().build()?;
    Ok(Arc::new(move |done, total| _ = callback.call((done as f64, total as f64).into(), NonBlocking)))
}

fn spawn_command<T: 'static, Report: CallOutput>(
    call: &Call,
    command: impl Future<Output = CommandResult<T>> + Send + 'static,
    convert_report: fn(T) -> Report,
) -> Result<ReportPromise<Report>> {
    let future = command.map(move |result| match result {
        Ok((report, details)) => Ok(Either::A((convert_report(report), HomeDetails::from(details)))),
        Err(Failure::Refused(refusal)) => Ok(Either::B(ErrorFields::from(refusal))),
        Err(Failure::Error(error)) => Err(error),
    });
    call.spawn_read(future, std::convert::identity)
}
