//! Byte-range locks on Unix that belong to an open file description, and not to the process.

#![allow(unsafe_code, reason = "rustix has no open file description locks")]

use std::ffi::{c_int, c_short};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd as _;

/// Locks every byte from `offset` on, until `file` is closed. Fails if another lock covers one of them.
pub fn try_lock_from(file: &File, offset: libc::off_t) -> io::Result<()> {
    run_lock_command(file, libc::F_OFD_SETLK, libc::F_WRLCK as _, offset).map(drop)
}

/// Removes the locks that were taken through `file`, as closing it would.
pub fn unlock_all(file: &File) -> io::Result<()> {
    run_lock_command(file, libc::F_OFD_SETLK, libc::F_UNLCK as _, 0).map(drop)
}

/// Unlike `F_GETLK`, `F_OFD_GETLK` also reports the POSIX locks of this process. It fails only on a
/// file system without locks.
pub fn is_locked(file: &File) -> bool {
    run_lock_command(file, libc::F_OFD_GETLK, libc::F_WRLCK as _, 0)
        .is_ok_and(|lock| lock.l_type != libc::F_UNLCK as c_short)
}

/// Calls `fcntl` with a lock on every byte from `offset` on, and returns the lock as the call left it.
fn run_lock_command(
    file: &File,
    command: c_int,
    lock_type: c_short,
    offset: libc::off_t,
) -> io::Result<libc::flock> {
    let mut lock =
        libc::flock { l_type: lock_type, l_whence: libc::SEEK_SET as _, l_start: offset, l_len: 0, l_pid: 0 };
    // SAFETY: the descriptor is open, and both lock commands take a pointer to one `flock`.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(lock),
    }
}
