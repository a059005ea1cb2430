//! Keeps the panics that are caught and reported as errors out of the host's standard error.

use std::any::Any;
use std::cell::Cell;
use std::panic;
use std::sync::Once;

thread_local! {
    static IS_SILENCED: Cell<bool> = const { Cell::new(false) };
}

/// Restores the previous value of `IS_SILENCED`, also while unwinding.
struct SilenceGuard {
    was_silenced: bool,
}

impl Drop for SilenceGuard {
    fn drop(&mut self) {
        IS_SILENCED.set(self.was_silenced);
    }
}

/// Calls `operation`. If it panics on this thread, it unwinds without printing. Other panics still reach the
/// previous hook. The addon links its own standard library, so no other library's hook is affected.
pub fn run_with_silent_panics<T>(operation: impl FnOnce() -> T) -> T {
    static INSTALL_HOOK: Once = Once::new();
    INSTALL_HOOK.call_once(|| {
        let previous_hook = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_SILENCED.get() {
                previous_hook(info);
            }
        }));
    });
    let _guard = SilenceGuard { was_silenced: IS_SILENCED.replace(true) };
    operation()
}

/// Returns the message in the `payload` of a caught panic.
pub fn get_panic_message(payload: &(dyn Any + Send)) -> &str {
    let message = payload.downcast_ref::<String>().map(String::as_str);
    message.or(payload.downcast_ref::<&str>().copied()).unwrap_or("a panic")
}

#[cfg(test)]
mod tests {
    use std::env;
    use std::process::Command;

    use super::*;
    use crate::format::converted::catch_decoder_panic;

    /// The hook belongs to the process, so the test runs itself in a child and reads its standard error.
    #[test]
    fn prints_only_panics_outside_a_decoder() {
        const CHILD_VARIABLE: &str = "PANIC_HOOK_TEST_CHILD";
        if env::var_os(CHILD_VARIABLE).is_some() {
            assert!(catch_decoder_panic::<(), String>("AV1", || panic!("inside the decoder")).is_err());
            assert!(panic::catch_unwind(|| panic!("outside the decoder")).is_err());
            return;
        }
        let output = Command::new(env::current_exe().unwrap())
            .args(["prints_only_panics_outside_a_decoder", "--no-capture"])
            .env(CHILD_VARIABLE, "1")
            .output()
            .unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{stderr}");
        assert!(stderr.contains("outside the decoder") && !stderr.contains("inside the decoder"), "{stderr}");
    }
}
