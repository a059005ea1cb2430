//! Opens and closes files without releasing the POSIX locks of this process.
//!
//! Closing any descriptor of a file releases every POSIX lock that the process holds on it, including
//! those of the application's own SQLite connections. So the descriptor of a locked file, or of one that
//! SQLite may lock at any moment, is not closed: it goes to a pool, and the next scan reuses it.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek as _};
use std::os::unix::fs::{FileExt as _, MetadataExt as _};
use std::path::Path;
use std::sync::Mutex;

use rustix::fs::{Mode, OFlags};

use super::format::Format;
use crate::lock_mutex;
use crate::range_lock::{is_locked, unlock_all};

/// Above this size the pool closes the oldest unlocked descriptors, so that it cannot exhaust the process's limit.
const MAX_POOL_SIZE: usize = 256;

static POOL: Mutex<Vec<PoolEntry>> = Mutex::new(Vec::new());

struct PoolEntry {
    file: File,
    key: PoolKey,
}

#[derive(PartialEq, Eq)]
struct PoolKey {
    device: u64,
    inode: u64,
    access_mode: OFlags,
}

impl PoolKey {
    fn new(metadata: &Metadata, flags: OFlags) -> Self {
        Self { device: metadata.dev(), inode: metadata.ino(), access_mode: flags & OFlags::RWMODE }
    }
}

/// A read-only file that is passed to [`release_descriptor`] when it is dropped.
pub(super) struct PooledFile(Option<File>);

impl PooledFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        // `NONBLOCK` prevents a hang if the file has been replaced by a FIFO.
        acquire_descriptor(path, OFlags::RDONLY | OFlags::NONBLOCK, Mode::empty())
            .map(|file| Self(Some(file)))
    }
}

impl Read for PooledFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.as_mut().map_or(Ok(0), |file| file.read(buffer))
    }
}

impl Drop for PooledFile {
    fn drop(&mut self) {
        if let Some(file) = self.0.take() {
            release_descriptor(file);
        }
    }
}

/// Takes a descriptor of `path` from the pool, or else opens it. Pass the result to [`release_descriptor`].
pub(super) fn acquire_descriptor(path: &Path, flags: OFlags, mode: Mode) -> io::Result<File> {
    // If `stat` fails, `open` reports the cause.
    if let Ok(metadata) = path.metadata() {
        let key = PoolKey::new(&metadata, flags);
        let mut pool = lock_mutex(&POOL);
        if let Some(index) = pool.iter().position(|entry| entry.key == key) {
            pool[index].file.rewind()?;
            return Ok(pool.remove(index).file);
        }
    }
    Ok(rustix::fs::open(path, flags | OFlags::CLOEXEC, mode)?.into())
}

/// Closes `file`, or adds it to the pool if closing it could release a lock.
pub(super) fn release_descriptor(file: File) {
    if !may_be_locked_by_sqlite(&file) && !is_locked(&file) {
        return;
    }
    let _ = unlock_all(&file);
    let (Ok(metadata), Ok(flags)) = (file.metadata(), rustix::fs::fcntl_getfl(&file)) else {
        // Without a key it cannot be reused, and closing it is still unsafe.
        return std::mem::forget(file);
    };
    let mut pool = lock_mutex(&POOL);
    pool.push(PoolEntry { file, key: PoolKey::new(&metadata, flags) });
    let mut excess_count = pool.len().saturating_sub(MAX_POOL_SIZE);
    pool.retain(|entry| {
        let is_deleted = entry.file.metadata().is_ok_and(|metadata| metadata.nlink() == 0);
        let can_close = (is_deleted || excess_count > 0) && !is_locked(&entry.file);
        excess_count = excess_count.saturating_sub(usize::from(can_close));
        !can_close
    });
}

/// Decides by content, so that it also holds for a hard link under another name. A new database or
/// `-shm` file is empty or starts with zeros.
fn may_be_locked_by_sqlite(file: &File) -> bool {
    let mut header = [0; 16];
    file.read_at(&mut header, 0).is_ok()
        && (header == [0; 16]
            || matches!(Format::from_header(&header), Format::Sqlite | Format::SqliteWalIndex))
}
