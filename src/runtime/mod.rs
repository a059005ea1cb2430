//! The process-wide I/O runtime and memory budgets, and each store's worker pools.
//!
//! Futures are passed boxed, because each async wrapper would double the kilobytes that a call copies.

mod budget;
mod headers;
mod workers;

pub(crate) use budget::{IDLE_IMAGE_BUDGET, LARGE_JOB_BUDGET, MemoryReservation, reserve_input_memory};
pub(crate) use headers::{inspect_file, parse_headers, run_header_job};
pub(crate) use workers::{JobPermit, WorkerPools};

use std::future::poll_fn;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::runtime::{Builder, Runtime};
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use crate::error::{Code, Error, Result};
use crate::lock_mutex;

/// Enough for the concurrent reads and writes of two stores. Tokio starts a thread whenever none is idle,
/// so without a limit a burst of short calls starts hundreds.
const MAX_BLOCKING_THREADS: usize = 40;
/// An idle I/O or worker thread exits after this time.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);

/// Runs `call` on the I/O runtime and passes its result to `on_complete`. A panic, or a failure to start
/// the runtime, becomes an error with `error_code`.
pub fn spawn_call<T: 'static>(
    error_code: Code,
    call: BoxFuture<'static, Result<T>>,
    on_complete: impl FnOnce(Result<T>) + Send + 'static,
) {
    let call = AssertUnwindSafe(call).catch_unwind();
    let call =
        call.map(move |result| result.unwrap_or_else(|panic| Err(Error::from_panic(error_code, &*panic))));
    match get_or_start_runtime() {
        // Boxed, so that Tokio's task code is compiled once and not for each `T`.
        Ok(runtime) => drop(runtime.spawn(call.map(on_complete).boxed())),
        Err(error) => on_complete(Err(Error::thread_spawn_failed(error_code, error))),
    }
}

/// Drops `future` at its next await point once `cancel_token` is cancelled. A completed one keeps its result.
pub async fn run_until_cancelled<T>(
    cancel_token: &CancellationToken,
    future: BoxFuture<'_, Result<T>>,
) -> Result<T> {
    cancel_token.run_until_cancelled(future).await.unwrap_or_else(|| Err(Error::cancelled()))
}

/// Runs `future` up to its first wait inside one `block_in_place`. That call wakes another thread to take over
/// the worker, and the nested ones then do not.
pub async fn start_in_place<T>(mut future: BoxFuture<'_, T>) -> T {
    match poll_fn(|context| Poll::Ready(block_in_place(|| future.poll_unpin(context)))).await {
        Poll::Ready(output) => output,
        Poll::Pending => future.await,
    }
}

/// The runtime is never shut down, so a Node worker thread that exits cannot stop another thread's saves.
fn get_or_start_runtime() -> io::Result<&'static Runtime> {
    static RUNTIME: Mutex<Option<&Runtime>> = Mutex::new(None);
    let mut slot = lock_mutex(&RUNTIME);
    if let Some(runtime) = *slot {
        return Ok(runtime);
    }
    // Tokio panics if it cannot start its initial threads.
    let runtime = catch_unwind(start_runtime).map_err(|_| io::ErrorKind::WouldBlock)??;
    Ok(slot.insert(Box::leak(Box::new(runtime))))
}

fn start_runtime() -> io::Result<Runtime> {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(2).max_blocking_threads(MAX_BLOCKING_THREADS).thread_keep_alive(IDLE_TIMEOUT);
    let runtime = builder.thread_name("dsh-attachments").enable_all().build()?;
    // At the process's thread limit, `block_in_place` panics and permanently loses its worker, unless
    // the runtime already has a blocking thread.
    runtime.spawn_blocking(|| {
        loop {
            std::thread::park();
        }
    });
    Ok(runtime)
}
