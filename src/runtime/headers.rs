//! Chooses the thread that reads a file's headers, so that the I/O threads never decode or inflate.
//!
//! A job's estimate comes from the headers, so this work cannot wait for a [`JobPermit`](super::JobPermit).
//! It has a process-wide pool instead, whose thread count bounds its memory.

use std::sync::LazyLock;

use tokio::task::block_in_place;

use super::workers::WorkerPool;
use crate::error::{Code, Result};
use imaging::format::{self, Inspection};

const THREAD_COUNT: usize = 2;

pub(super) static HEADER_POOL: LazyLock<WorkerPool> = LazyLock::new(|| WorkerPool::new(THREAD_COUNT));

/// Calls `read_file` on the header pool, and returns `file` with the result. A panic, or a failure to start
/// the threads, becomes an error with `error_code`.
pub async fn run_header_job<F: Send + 'static, T: Send + 'static>(
    file: F,
    error_code: Code,
    read_file: impl FnOnce(&F) -> Result<T> + Send + 'static,
) -> Result<(F, T)> {
    let permit = HEADER_POOL.acquire_job_slot().await;
    permit.run_job(error_code, move |_| read_file(&file).map(|output| (file, output))).await
}

/// As [`run_header_job`], but stays on this thread if parsing `file` decodes nothing. `parse_file` may parse
/// and estimate it, but must not read its colour profile or its metadata.
pub async fn parse_headers<F: AsRef<[u8]> + Send + 'static, T: Send + 'static>(
    file: F,
    error_code: Code,
    parse_file: impl FnOnce(&F) -> Result<T> + Send + 'static,
) -> Result<(F, T)> {
    if format::may_decode_when_parsed(file.as_ref()) {
        return run_header_job(file, error_code, parse_file).await;
    }
    parse_file(&file).map(|output| (file, output))
}

/// Returns `file` with the result of [`format::inspect`]. The outer error is not about the file.
pub async fn inspect_file<F: AsRef<[u8]> + Send + 'static>(
    file: F,
) -> Result<(F, format::Result<Inspection>)> {
    let inspect_inline = || {
        let data = file.as_ref();
        (!format::may_decode_when_inspected(data)).then(|| format::inspect(data))
    };
    match block_in_place(inspect_inline) {
        Some(inspection) => Ok((file, inspection)),
        None => run_header_job(file, Code::ReadFailed, |file| Ok(format::inspect(file.as_ref()))).await,
    }
}
