//! Progress reports, and bounded concurrency over many objects.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::{FutureExt, Stream, StreamExt, stream};
use tokio_util::task::AbortOnDropHandle;

use crate::error::{Error, Result};

const MAX_CONCURRENT_TASKS: usize = 8;
/// The `total` that the commands which read logs report.
const PROGRESS_TOTAL: u64 = 1000;

/// A callback that receives `done` and `total`.
pub type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;

/// Maps one phase of a command to `start..=end` of `PROGRESS_TOTAL`. Only increases are reported.
pub fn scale_progress(progress: &Progress, start: u64, end: u64) -> Progress {
    let progress = progress.clone();
    let reported = AtomicU64::new(start);
    Arc::new(move |done, total| {
        let scaled = start + done.min(total) * (end - start) / total.max(1);
        if reported.fetch_max(scaled, Ordering::Relaxed) < scaled {
            progress(scaled, PROGRESS_TOTAL);
        }
    })
}

pub fn ignore_progress() -> Progress {
    Arc::new(|_, _| {})
}

/// The result of one task of [`spawn_tasks`].
pub struct TaskResult<T> {
    /// The index of the task's item.
    pub index: usize,
    pub result: Result<T>,
}

/// Spawns a task for each item, a few at a time, and yields the results as they complete. Dropping the stream
/// aborts the tasks.
pub fn spawn_tasks<I, T, F>(items: Vec<I>, create_task: impl Fn(I) -> F) -> impl Stream<Item = TaskResult<T>>
where
    T: Send + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    let tasks = stream::iter(items.into_iter().enumerate()).map(move |(index, item)| {
        AbortOnDropHandle::new(tokio::spawn(create_task(item))).map(move |joined| TaskResult {
            index,
            result: joined.unwrap_or_else(|error| Err(Error::read_failed(error.into()))),
        })
    });
    tasks.buffer_unordered(MAX_CONCURRENT_TASKS)
}

/// As [`spawn_tasks`], but returns the values in the order of `items`, or the first error.
pub async fn map_concurrently<I, T, F>(
    items: Vec<I>,
    progress: &Progress,
    create_task: impl Fn(I) -> F,
) -> Result<Vec<T>>
where
    T: Send + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    let total = items.len() as u64;
    let mut tasks = spawn_tasks(items, create_task);
    let mut values = BTreeMap::new();
    while let Some(TaskResult { index, result }) = tasks.next().await {
        values.insert(index, result?);
        progress(values.len() as u64, total);
    }
    Ok(values.into_values().collect())
}
