//! Memory budgets that all the stores of a process share.

use std::io::{self, ErrorKind};

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::error::{Error, Result};
use crate::options::MIB;

/// Running jobs share 1 GiB. It is partitioned so that a small job never waits for a large one.
pub static SMALL_JOB_BUDGET: MemoryBudget = MemoryBudget::new(192 * MIB);
pub static LARGE_JOB_BUDGET: MemoryBudget = MemoryBudget::new(832 * MIB);
/// Images that no job is using: the sources of queued request jobs, and recent results. One that does not
/// fit is dropped, and read or computed again.
pub static IDLE_IMAGE_BUDGET: MemoryBudget = MemoryBudget::new(64 * MIB);
/// Copies of callers' input, from the call until they are stored.
static INPUT_BUDGET: MemoryBudget = MemoryBudget::new(768 * MIB);

/// A semaphore's permit count is 32-bit, so one permit is 1 KiB.
const BYTES_PER_PERMIT: u64 = 1024;

/// Reserved bytes of a [`MemoryBudget`], released on drop.
pub type MemoryReservation = SemaphorePermit<'static>;

pub struct MemoryBudget {
    pub capacity: u64,
    semaphore: Semaphore,
}

impl MemoryBudget {
    const fn new(capacity: u64) -> Self {
        Self { capacity, semaphore: Semaphore::const_new((capacity / BYTES_PER_PERMIT) as usize) }
    }

    /// Waits in FIFO order. `bytes` is clamped to `capacity`.
    pub async fn reserve(&'static self, bytes: u64) -> Option<MemoryReservation> {
        self.semaphore.acquire_many(to_permit_count(bytes.min(self.capacity))).await.ok()
    }

    pub fn try_reserve(&'static self, bytes: u64) -> Option<MemoryReservation> {
        self.semaphore.try_acquire_many(to_permit_count(bytes)).ok()
    }
}

fn to_permit_count(bytes: u64) -> u32 {
    bytes.div_ceil(BYTES_PER_PERMIT).try_into().unwrap_or(u32::MAX)
}

/// Fails instead of waiting, because the caller may reuse its buffer as soon as the call returns.
pub fn reserve_input_memory(bytes: u64) -> Result<MemoryReservation> {
    // A file has no size limit, so one that exceeds the budget is accepted while no other input is waiting.
    INPUT_BUDGET.try_reserve(bytes.min(INPUT_BUDGET.capacity)).ok_or_else(|| {
        let limit_mib = INPUT_BUDGET.capacity / MIB;
        let reason = format!(
            "with this call, over {limit_mib} MiB of input is waiting to be saved; retry when earlier saves have \
             settled"
        );
        Error::write_failed(io::Error::new(ErrorKind::ResourceBusy, reason))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A single test, because the budget is process-wide.
    #[test]
    fn input_is_charged_in_full_and_one_over_the_budget_is_accepted_alone() {
        let reservation = reserve_input_memory(500 * MIB).unwrap();
        for mib in [269, 500, 2000] {
            assert_eq!(reserve_input_memory(mib * MIB).unwrap_err().system_code(), Some("EBUSY"));
        }
        assert!(reserve_input_memory(268 * MIB).is_ok());
        drop(reservation);
        let _oversized_reservation = reserve_input_memory(2000 * MIB).unwrap();
        assert!(reserve_input_memory(1).is_err());
    }
}
