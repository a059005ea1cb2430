//! Fallible allocation of large buffers. `vec!` would abort the host process when memory runs out.

use std::hint::black_box;
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicU64, Ordering};

use bytemuck::Zeroable;

/// Allocates `len` zeroed elements.
pub fn try_alloc_zeroed<T: Zeroable>(len: usize) -> io::Result<Vec<T>> {
    let buffer = bytemuck::try_zeroed_vec(len).map_err(|()| ErrorKind::OutOfMemory)?;
    Headroom::check_after_allocation(size_of_val(&buffer[..]))?;
    advise_huge_pages(&buffer);
    Ok(buffer)
}

/// Allocates an empty buffer of exactly `capacity` bytes.
pub fn try_with_capacity(capacity: usize) -> io::Result<Vec<u8>> {
    let mut buffer = Vec::new();
    buffer.try_reserve_exact(capacity)?;
    Headroom::check_after_allocation(capacity)?;
    advise_huge_pages(&buffer);
    Ok(buffer)
}

/// Concatenates `slices` into a new buffer.
pub fn try_concat(slices: &[&[u8]]) -> io::Result<Vec<u8>> {
    let mut buffer = try_with_capacity(slices.iter().map(|slice| slice.len()).sum())?;
    slices.iter().for_each(|slice| buffer.extend_from_slice(slice));
    Ok(buffer)
}

/// The sum of the process's reservations.
static HEADROOM_BYTES: AtomicU64 = AtomicU64::new(0);

/// Keeps memory available for a library that aborts when an allocation fails. While a reservation exists, the
/// functions of this module fail instead of taking that memory. Other allocations can still take it.
#[must_use]
pub struct Headroom {
    byte_count: u64,
}

impl Headroom {
    /// Fails unless `byte_count` bytes can be allocated in addition to the other reservations.
    pub fn reserve(byte_count: u64) -> io::Result<Self> {
        let other_bytes = HEADROOM_BYTES.fetch_add(byte_count, Ordering::SeqCst);
        let headroom = Self { byte_count };
        probe_allocation(other_bytes + byte_count).map(|()| headroom)
    }

    fn check_after_allocation(allocated_bytes: usize) -> io::Result<()> {
        /// A smaller allocation is within the margin of an estimate, and not worth a system call.
        const MIN_CHECKED_BYTES: usize = 1 << 20;
        if allocated_bytes < MIN_CHECKED_BYTES {
            Ok(())
        } else {
            probe_allocation(HEADROOM_BYTES.load(Ordering::SeqCst))
        }
    }
}

impl Drop for Headroom {
    fn drop(&mut self) {
        HEADROOM_BYTES.fetch_sub(self.byte_count, Ordering::SeqCst);
    }
}

/// Allocates and frees `byte_count` bytes without touching them. The fuzz targets would count that as memory use.
#[allow(unexpected_cfgs, reason = "fuzz/run sets `fuzzing`")]
fn probe_allocation(byte_count: u64) -> io::Result<()> {
    if !cfg!(fuzzing) {
        let mut buffer = Vec::<u8>::new();
        buffer.try_reserve_exact(byte_count.try_into().unwrap_or(usize::MAX))?;
        // Otherwise the compiler may remove the allocation.
        black_box(buffer);
    }
    Ok(())
}

/// With 4 KiB pages, the page faults of a raster take about a third as long as decoding it.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "a system call")]
fn advise_huge_pages<T>(buffer: &Vec<T>) {
    const HUGE_PAGE_BYTES: usize = 2 << 20;
    let address = buffer.as_ptr().cast::<u8>();
    let align_offset = address.align_offset(HUGE_PAGE_BYTES);
    let capacity_bytes = buffer.capacity() * size_of::<T>();
    let len = capacity_bytes.saturating_sub(align_offset) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    if len > 0 {
        let start = address.wrapping_add(align_offset).cast_mut();
        // SAFETY: the range is page-aligned and inside the allocation, and this advice alters no data.
        let _ = unsafe { rustix::mm::madvise(start.cast(), len, rustix::mm::Advice::LinuxHugepage) };
    }
}

#[cfg(not(target_os = "linux"))]
fn advise_huge_pages<T>(_: &Vec<T>) {}
