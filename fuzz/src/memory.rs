//! Compares an operation's peak heap usage with its estimate.
//!
//! AddressSanitizer's hooks see every `malloc`. A `#[global_allocator]` would miss those of C libraries.

use std::ffi::{c_int, c_void};
use std::sync::Once;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

/// Covers what does not depend on the input, such as error messages and a decoder's tables.
const TOLERANCE_BYTES: u64 = 128 << 10;

/// Relative to the installation of the hooks, so it may be negative.
static LIVE_BYTES: AtomicI64 = AtomicI64::new(0);
static PEAK_BYTES: AtomicI64 = AtomicI64::new(0);

// SAFETY: these are the declarations of `sanitizer/allocator_interface.h`.
unsafe extern "C" {
    safe fn __sanitizer_install_malloc_and_free_hooks(
        on_malloc: extern "C" fn(*const c_void, usize),
        on_free: extern "C" fn(*const c_void),
    ) -> c_int;
    safe fn __sanitizer_get_ownership(pointer: *const c_void) -> c_int;
    fn __sanitizer_get_allocated_size(pointer: *const c_void) -> usize;
}

extern "C" fn record_malloc(_: *const c_void, size: usize) {
    PEAK_BYTES.fetch_max(LIVE_BYTES.fetch_add(size as i64, Relaxed) + size as i64, Relaxed);
}

extern "C" fn record_free(pointer: *const c_void) {
    if __sanitizer_get_ownership(pointer) != 0 {
        // SAFETY: `pointer` is a live allocation, since the hook runs before it is freed.
        LIVE_BYTES.fetch_sub(unsafe { __sanitizer_get_allocated_size(pointer) } as i64, Relaxed);
    }
}

/// Runs `operation`, and asserts that it has at most `estimated_bytes` allocated at any time. Calls must not
/// be nested.
pub fn check_peak_memory<T>(operation_name: &str, estimated_bytes: u64, operation: impl FnOnce() -> T) -> T {
    static INSTALL_HOOKS: Once = Once::new();
    INSTALL_HOOKS.call_once(|| {
        assert_ne!(__sanitizer_install_malloc_and_free_hooks(record_malloc, record_free), 0);
        let (_, peak_bytes) = measure_peak_memory(|| drop(std::hint::black_box(vec![1u8; 1 << 20])));
        assert!(peak_bytes >= 1 << 20, "the hooks counted {peak_bytes} bytes of a 1 MiB allocation");
    });
    let (result, peak_bytes) = measure_peak_memory(operation);
    assert!(
        peak_bytes <= estimated_bytes + TOLERANCE_BYTES,
        "{operation_name}: peak memory is {peak_bytes} bytes, but the estimate is {estimated_bytes}"
    );
    result
}

fn measure_peak_memory<T>(operation: impl FnOnce() -> T) -> (T, u64) {
    let initial_bytes = LIVE_BYTES.load(Relaxed);
    PEAK_BYTES.store(initial_bytes, Relaxed);
    let result = operation();
    (result, (PEAK_BYTES.load(Relaxed) - initial_bytes) as u64)
}
