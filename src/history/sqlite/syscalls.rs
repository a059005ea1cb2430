//! Replaces three system calls of the bundled SQLite, so that it cannot release the application's locks.
//!
//! The application has its own copy of SQLite, and POSIX locks belong to the process, so an unlock or a
//! `close` by this copy would release that copy's locks. This copy therefore takes open file description
//! locks, which conflict with POSIX locks as another process's do, and closes through the descriptor pool.

#![allow(unsafe_code, reason = "SQLite calls these functions through C function pointers")]

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::fs::File;
use std::io;
use std::os::fd::{FromRawFd as _, IntoRawFd as _};
use std::os::unix::ffi::OsStrExt as _;
use std::sync::LazyLock;

use rusqlite::ffi;
use rustix::fs::{Mode, OFlags};

use crate::history::descriptors::{acquire_descriptor, release_descriptor};

/// Must succeed before a connection is opened.
pub(in crate::history) fn install_overrides() -> io::Result<()> {
    static IS_INSTALLED: LazyLock<bool> = LazyLock::new(|| {
        set_system_call(c"open", open_file as *const ())
            && set_system_call(c"close", close_file as *const ())
            && set_system_call(c"fcntl", control_file as *const ())
    });
    if *IS_INSTALLED { Ok(()) } else { Err(io::Error::other("SQLite's xSetSystemCall failed")) }
}

fn set_system_call(name: &CStr, function: *const ()) -> bool {
    // SAFETY: the default VFS is a static that no connection uses yet. SQLite casts `function` back to
    // the signature of the call `name`, which it has.
    unsafe {
        let vfs = ffi::sqlite3_vfs_find(std::ptr::null());
        let function = std::mem::transmute::<*const (), ffi::sqlite3_syscall_ptr>(function);
        let setter = vfs.as_ref().and_then(|vfs| vfs.xSetSystemCall);
        setter.is_some_and(|setter| setter(vfs, name.as_ptr(), function) == ffi::SQLITE_OK)
    }
}

unsafe extern "C" fn open_file(path: *const c_char, flags: c_int, mode: c_int) -> c_int {
    // SAFETY: SQLite passes a NUL-terminated path.
    let path = OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes());
    let flags = OFlags::from_bits_retain(flags.cast_unsigned());
    match acquire_descriptor(path.as_ref(), flags, Mode::from_bits_retain(mode as _)) {
        Ok(file) => file.into_raw_fd(),
        Err(error) => {
            errno::set_errno(errno::Errno(error.raw_os_error().unwrap_or(libc::EIO)));
            -1
        }
    }
}

unsafe extern "C" fn close_file(descriptor: c_int) -> c_int {
    // SAFETY: SQLite owns the descriptor, and does not use it after this call.
    release_descriptor(unsafe { File::from_raw_fd(descriptor) });
    0
}

/// `fcntl` is variadic. Apple's arm64 ABI passes a variadic argument on the stack, where the ninth
/// fixed argument is; the other supported ABIs pass it as a fixed one.
unsafe extern "C" fn control_file(
    descriptor: c_int,
    command: c_int,
    #[cfg(all(target_vendor = "apple", target_arch = "aarch64"))] _x2_x3: u128,
    #[cfg(all(target_vendor = "apple", target_arch = "aarch64"))] _x4_x5: u128,
    #[cfg(all(target_vendor = "apple", target_arch = "aarch64"))] _x6_x7: u128,
    argument: *mut c_void,
) -> c_int {
    let lock_command = match command {
        libc::F_GETLK => libc::F_OFD_GETLK,
        libc::F_SETLK => libc::F_OFD_SETLK,
        libc::F_SETLKW => libc::F_OFD_SETLKW,
        // SAFETY: the arguments are SQLite's, unchanged.
        _ => return unsafe { libc::fcntl(descriptor, command, argument) },
    };
    let lock = argument.cast::<libc::flock>();
    // SAFETY: with a lock command, SQLite passes a pointer to a writable `flock`.
    unsafe {
        // SQLite leaves `l_pid` uninitialized, and these commands require 0.
        (*lock).l_pid = 0;
        libc::fcntl(descriptor, lock_command, lock)
    }
}
