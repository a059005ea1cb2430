//! The local store's file operations on Windows. Files inherit the access list of the user's profile.

use std::fs::{self, File, Metadata, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::time::{Duration, SystemTime};

use windows_sys::Win32::Storage::FileSystem::LockFile;

use super::disk::FileId;

const DELETE: u32 = 0x1_0000;
const FILE_WRITE_ATTRIBUTES: u32 = 0x100;
/// Needed to open a directory.
const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;
const ERROR_ACCESS_DENIED: i32 = 5;
const ERROR_SHARING_VIOLATION: i32 = 32;

pub fn create_directory(path: &Path) -> io::Result<()> {
    fs::create_dir(path)
}

pub fn restrict_to_owner(_: &Path, _: &Metadata) {}

pub fn inherit_directory_owner(_: &Path, _: &Metadata, _: &Path) {}

pub fn inherit_file_owner(_: &File, _: &Path) {}

/// Writable until [`publish`], because some filesystems refuse to delete a read-only file.
pub fn create_file(path: &Path) -> io::Result<File> {
    File::create_new(path)
}

/// Opened for sharing, deletion included, so that a reader never blocks a repair.
pub fn open(path: &Path) -> io::Result<File> {
    File::open(path)
}

/// Some network filesystems report the index 0 for every file.
pub fn get_file_id(path: &Path, _: &Metadata) -> Option<FileId> {
    let file = OpenOptions::new().access_mode(0).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path).ok()?;
    let information = winapi_util::file::information(&file).ok()?;
    (information.file_index() != 0)
        .then(|| FileId { device: information.volume_serial_number(), inode: information.file_index() })
}

pub fn try_lock(file: &File) -> Result<(), TryLockError> {
    file.try_lock()
}

/// Locks the byte at `offset`, until `file` is closed.
#[allow(unsafe_code, reason = "the standard library locks only whole files")]
pub fn try_lock_from(file: &File, offset: u64) -> io::Result<()> {
    // SAFETY: the handle is open, and the call takes no pointer to memory.
    let status = unsafe { LockFile(file.as_raw_handle(), offset as u32, (offset >> 32) as u32, 1, 0) };
    if status == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Whether another handle has locked any byte. If not, `file` holds a shared lock until it is closed.
pub fn is_locked(file: &File) -> bool {
    matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
}

pub fn sync(file: &File) -> io::Result<()> {
    file.sync_all()
}

/// Flushing needs write access. Both backends flush an object before they make it read-only.
pub fn sync_existing(path: &Path) -> io::Result<()> {
    if is_read_only(path) {
        return Ok(());
    }
    match retry_while_busy(|| OpenOptions::new().write(true).open(path), &[ERROR_SHARING_VIOLATION]) {
        Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ResourceBusy) => Ok(()),
        file => sync_and_set_read_only(&file?),
    }
}

/// Best effort: NTFS can flush a directory, but not every filesystem can.
pub fn sync_directory(path: &Path) -> io::Result<()> {
    let directory = OpenOptions::new().write(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path);
    let _ = directory.and_then(|directory| directory.sync_all());
    Ok(())
}

/// Nothing to do for a staged file; see [`create_file`].
pub fn set_writable(_: &File, _: bool) {}

/// Asks for no more than the right to set times, which a read-only file grants too.
pub fn touch(path: &Path) -> io::Result<()> {
    OpenOptions::new().access_mode(FILE_WRITE_ATTRIBUTES).open(path)?.set_modified(SystemTime::now())
}

pub fn publish(file: &File, from: &Path, to: &Path) -> io::Result<()> {
    rename(from, to)?;
    sync_and_set_read_only(file)
}

pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let attempt = || retry_without_read_only(to, || fs::rename(from, to));
    retry_while_busy(attempt, &[ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION])
}

/// Fails immediately if another program has the file open.
pub fn try_remove(path: &Path) -> io::Result<()> {
    retry_without_read_only(path, || fs::remove_file(path))
}

pub fn remove(path: &Path) -> io::Result<()> {
    retry_while_busy(|| try_remove(path), &[ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION]).map_err(|error| {
        // A file that is mapped into a program's memory is denied too, though this user may delete it.
        let may_delete = || OpenOptions::new().access_mode(DELETE).open(path).is_ok();
        if error.kind() == ErrorKind::PermissionDenied && may_delete() { create_busy_error() } else { error }
    })
}

/// Flushes a file with its name. Then it is read-only, because host paths are handed to a model that has
/// tools.
fn sync_and_set_read_only(file: &File) -> io::Result<()> {
    file.sync_all()?;
    let mut permissions = file.metadata()?.permissions();
    permissions.set_readonly(true);
    let _ = file.set_permissions(permissions);
    Ok(())
}

fn is_read_only(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| metadata.permissions().readonly())
}

/// Clears the read-only attribute if that is what stops a file from being removed or replaced.
fn retry_without_read_only(path: &Path, change: impl Fn() -> io::Result<()>) -> io::Result<()> {
    let set_read_only = |read_only| {
        let mut permissions = fs::metadata(path)?.permissions();
        permissions.set_readonly(read_only);
        fs::set_permissions(path, permissions)
    };
    match change() {
        Err(error) if error.kind() == ErrorKind::PermissionDenied && is_read_only(path) => {
            let _ = set_read_only(false);
            change().inspect_err(|_| drop(set_read_only(true)))
        }
        result => result,
    }
}

/// Virus scanners and indexers hold new files briefly, so errors in `busy_codes` are retried for a second.
fn retry_while_busy<T>(attempt: impl Fn() -> io::Result<T>, busy_codes: &[i32]) -> io::Result<T> {
    for delay in (0..10).map(|exponent| Duration::from_millis(1 << exponent)) {
        match attempt() {
            Err(error) if error.raw_os_error().is_some_and(|code| busy_codes.contains(&code)) => {
                std::thread::sleep(delay)
            }
            result => return result,
        }
    }
    attempt().map_err(|error| {
        if error.raw_os_error() == Some(ERROR_SHARING_VIOLATION) { create_busy_error() } else { error }
    })
}

fn create_busy_error() -> io::Error {
    io::Error::new(ErrorKind::ResourceBusy, "another program has the file open")
}
