//! The file system operations of the local store on Unix.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown, lchown};
use std::path::Path;
use std::time::SystemTime;

use rustix::fs::{FlockOperation, OFlags};
use rustix::io::Errno;

use super::disk::FileId;
use crate::range_lock;
pub use crate::range_lock::is_locked;

const PRIVATE_DIRECTORY_MODE: u32 = 0o700;
const STICKY_BIT: u32 = 0o1000;
const ROOT_UID: u32 = 0;

pub fn create_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(PRIVATE_DIRECTORY_MODE).create(path)
}

/// Best effort: exFAT has no modes, and a directory may belong to someone else. A sticky directory, such
/// as `/tmp`, is shared on purpose.
pub fn restrict_to_owner(directory: &Path, metadata: &Metadata) {
    if metadata.mode() & 0o077 != 0 && metadata.mode() & STICKY_BIT == 0 {
        let _ =
            fs::set_permissions(directory, Permissions::from_mode(metadata.mode() & PRIVATE_DIRECTORY_MODE));
    }
}

/// Gives a directory that root created, as under `sudo`, the owner of `parent`. Only root can do so.
pub fn inherit_directory_owner(directory: &Path, metadata: &Metadata, parent: &Path) {
    if let Some(owner) = find_inherited_owner(metadata, parent) {
        let _ = lchown(directory, Some(owner.uid()), Some(owner.gid()));
    }
}

/// As [`inherit_directory_owner`], for a new file.
pub fn inherit_file_owner(file: &File, parent: &Path) {
    if let Some(owner) = file.metadata().ok().and_then(|metadata| find_inherited_owner(&metadata, parent)) {
        let _ = fchown(file, Some(owner.uid()), Some(owner.gid()));
    }
}

/// Returns the metadata of `parent`, if root owns the child but not `parent`.
fn find_inherited_owner(child: &Metadata, parent: &Path) -> Option<Metadata> {
    if child.uid() != ROOT_UID {
        return None;
    }
    fs::metadata(parent).ok().filter(|parent| parent.uid() != ROOT_UID)
}

/// Read-only from the start, because host paths are handed to a model that has tools.
pub fn create_file(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).create_new(true).mode(0o400).open(path)
}

/// Does not wait for a writer if the path is a FIFO.
pub fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(OFlags::NONBLOCK.bits() as i32).open(path)
}

pub fn get_file_id(_: &Path, metadata: &Metadata) -> Option<FileId> {
    Some(FileId { device: metadata.dev(), inode: metadata.ino() })
}

/// Locks the bytes from `offset` on, until `file` is closed.
pub fn try_lock_from(file: &File, offset: u64) -> io::Result<()> {
    range_lock::try_lock_from(file, offset.cast_signed())
}

/// The standard library's locks always fail on Android, though its kernel has them.
pub fn try_lock(file: &File) -> Result<(), TryLockError> {
    rustix::fs::flock(file, FlockOperation::NonBlockingLockExclusive).map_err(|errno| match errno {
        Errno::WOULDBLOCK => TryLockError::WouldBlock,
        errno => TryLockError::Error(errno.into()),
    })
}

/// On macOS `sync_all` is `F_FULLFSYNC`, which reaches past the drive's cache but which network
/// and FAT volumes refuse.
pub fn sync(file: &File) -> io::Result<()> {
    match file.sync_all() {
        Err(error) if cfg!(target_vendor = "apple") && is_unsupported(&error) => Ok(rustix::fs::fsync(file)?),
        result => result,
    }
}

pub fn sync_existing(path: &Path) -> io::Result<()> {
    sync(&open(path)?)
}

/// Some filesystems, such as SMB shares and read-only images, do not support a directory sync.
pub fn sync_directory(path: &Path) -> io::Result<()> {
    match sync(&File::open(path)?) {
        Err(error) if is_unsupported(&error) => Ok(()),
        result => result,
    }
}

/// Best effort, as [`restrict_to_owner`].
pub fn set_writable(file: &File, writable: bool) {
    let _ = file.set_permissions(Permissions::from_mode(if writable { 0o600 } else { 0o400 }));
}

pub fn touch(path: &Path) -> io::Result<()> {
    open(path)?.set_modified(SystemTime::now())
}

pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)
}

pub fn publish(_: &File, from: &Path, to: &Path) -> io::Result<()> {
    rename(from, to)
}

pub fn try_remove(path: &Path) -> io::Result<()> {
    remove(path)
}

pub fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
}

fn is_unsupported(error: &io::Error) -> bool {
    Errno::from_io_error(error)
        .is_some_and(|errno| [Errno::INVAL, Errno::NOTSUP, Errno::NOTTY].contains(&errno))
}
