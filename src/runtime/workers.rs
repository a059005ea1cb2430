//! The thread pools that decode and encode. Reads and writes never wait for them.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio_util::sync::CancellationToken;

use super::IDLE_TIMEOUT;
use super::budget::{LARGE_JOB_BUDGET, MemoryReservation, SMALL_JOB_BUDGET};
use super::headers::HEADER_POOL;
use crate::error::{Code, Error, Result};
use crate::lock_mutex;
use imaging::format::JobEstimate;
use imaging::normalize::CancellationCheck;

/// Includes a high-DPI screenshot, which takes some tens of milliseconds.
const MAX_SMALL_JOB_PIXELS: u64 = 6_000_000;
const MAX_SMALL_JOB_FILE_LEN: usize = 8 << 20;

/// Small jobs have their own pool, because a large job cannot be preempted.
pub struct WorkerPools {
    small_jobs: WorkerPool,
    large_jobs: WorkerPool,
}

/// Runs at most `thread_count` jobs concurrently. A job may also use the pool's idle threads.
pub(super) struct WorkerPool {
    thread_count: usize,
    job_slots: Arc<Semaphore>,
    /// `None` before the first job and after [`IDLE_TIMEOUT`].
    active_pool: Arc<Mutex<Option<ActivePool>>>,
}

struct ActivePool {
    threads: ThreadPool,
    last_job_at: Instant,
}

/// A job slot and the memory for one job, held until the job ends.
pub struct JobPermit<'a> {
    pool: &'a WorkerPool,
    job_slot: Option<OwnedSemaphorePermit>,
    reservation: Option<MemoryReservation>,
}

impl WorkerPools {
    pub fn new(thread_count: usize) -> Self {
        Self { small_jobs: WorkerPool::new(thread_count), large_jobs: WorkerPool::new(thread_count) }
    }

    /// The number of threads in each pool.
    pub fn thread_count(&self) -> usize {
        self.large_jobs.thread_count
    }

    /// Waits for a job slot, then for `estimate.memory_bytes`. A job that exceeds the large jobs' budget
    /// takes all of it, and none of the small jobs'.
    pub async fn acquire_permit(&self, estimate: JobEstimate, file_len: usize) -> JobPermit<'_> {
        let is_small = estimate.pixel_count <= MAX_SMALL_JOB_PIXELS
            && file_len <= MAX_SMALL_JOB_FILE_LEN
            && estimate.memory_bytes <= SMALL_JOB_BUDGET.capacity;
        let pool = if is_small { &self.small_jobs } else { &self.large_jobs };
        let budget = if is_small { &SMALL_JOB_BUDGET } else { &LARGE_JOB_BUDGET };
        let permit = pool.acquire_job_slot().await;
        JobPermit { reservation: budget.reserve(estimate.memory_bytes).await, ..permit }
    }

    /// Stops the threads once their jobs finish. The next job starts new ones.
    pub fn release_threads(&self) {
        for pool in [&self.small_jobs, &self.large_jobs, &HEADER_POOL] {
            lock_mutex(&pool.active_pool).take();
        }
    }
}

impl JobPermit<'_> {
    /// Runs `job`, whose cancellation check fails once this future is dropped. A panic, or a failure to
    /// start the threads, becomes an error with `error_code`.
    pub async fn run_job<T: Send + 'static>(
        self,
        error_code: Code,
        job: impl FnOnce(CancellationCheck) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let Self { pool, job_slot, reservation } = self;
        let (sender, receiver) = oneshot::channel();
        let cancel_token = CancellationToken::new();
        let _cancel_on_drop = cancel_token.clone().drop_guard();
        let task = move || {
            let check_cancellation =
                || if cancel_token.is_cancelled() { Err(io::ErrorKind::Interrupted.into()) } else { Ok(()) };
            let result = catch_unwind(AssertUnwindSafe(|| job(&check_cancellation)));
            let _ = sender.send(result.unwrap_or_else(|panic| Err(Error::from_panic(error_code, &*panic))));
            drop(job_slot);
            drop(reservation);
        };
        pool.spawn_task(task).map_err(|error| Error::thread_spawn_failed(error_code, error))?;
        receiver.await.unwrap_or_else(|_| Err(Error::cancelled()))
    }
}

impl WorkerPool {
    pub(super) fn new(thread_count: usize) -> Self {
        Self { thread_count, job_slots: Arc::new(Semaphore::new(thread_count)), active_pool: Arc::default() }
    }

    /// Reserves no memory.
    pub(super) async fn acquire_job_slot(&self) -> JobPermit<'_> {
        JobPermit {
            pool: self,
            job_slot: self.job_slots.clone().acquire_owned().await.ok(),
            reservation: None,
        }
    }

    fn spawn_task(&self, task: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let mut active_pool = lock_mutex(&self.active_pool);
        let threads = match active_pool.take() {
            Some(ActivePool { threads, .. }) => threads,
            None => {
                let builder = ThreadPoolBuilder::new().num_threads(self.thread_count);
                let threads = builder.thread_name(|_| "dsh-images".to_owned()).build();
                let threads = threads.map_err(|error| io::Error::new(io::ErrorKind::WouldBlock, error))?;
                tokio::spawn(drop_pool_when_idle(Arc::downgrade(&self.active_pool)));
                threads
            }
        };
        threads.spawn(task);
        *active_pool = Some(ActivePool { threads, last_job_at: Instant::now() });
        Ok(())
    }
}

/// A dropped `ThreadPool` finishes its jobs before its threads exit.
async fn drop_pool_when_idle(active_pool: Weak<Mutex<Option<ActivePool>>>) {
    loop {
        tokio::time::sleep(IDLE_TIMEOUT).await;
        let Some(active_pool) = active_pool.upgrade() else { return };
        let mut active_pool = lock_mutex(&active_pool);
        active_pool.take_if(|pool| pool.last_job_at.elapsed() >= IDLE_TIMEOUT);
        if active_pool.is_none() {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::options::MIB;

    fn try_acquire_permit(pools: &WorkerPools, memory_mib: u64, pixels: u64) -> Option<JobPermit<'_>> {
        pools
            .acquire_permit(JobEstimate { memory_bytes: memory_mib * MIB, pixel_count: pixels }, 0)
            .now_or_never()
    }

    /// A single test, because the budgets are process-wide.
    #[test]
    fn jobs_wait_for_memory_and_a_job_over_the_budget_blocks_only_large_jobs() {
        let first_store = WorkerPools::new(8);
        let second_store = WorkerPools::new(8);
        let can_start = |memory_mib, pixels| try_acquire_permit(&second_store, memory_mib, pixels).is_some();
        let permit = try_acquire_permit(&first_store, 500, 64_000_000).unwrap();
        assert!(!can_start(500, 64_000_000) && !can_start(5000, 64_000_000));
        assert!(can_start(300, 64_000_000) && can_start(1, 100));
        drop(permit);
        let _oversized_permit = try_acquire_permit(&second_store, 5000, 64_000_000).unwrap();
        assert!(!can_start(1, 64_000_000) && can_start(190, 100));
    }

    #[test]
    fn panic_is_not_reported_as_an_invalid_image() {
        let pools = WorkerPools::new(1);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let error = runtime.block_on(async {
            let permit = pools.acquire_permit(JobEstimate::default(), 0).await;
            permit.run_job::<()>(Code::WriteFailed, |_| panic!("index 3")).await.unwrap_err()
        });
        assert_eq!(error.code, Code::WriteFailed);
        assert_eq!(error.message, "A bug in dsh-attachment-native stopped the call: index 3.");
    }
}
