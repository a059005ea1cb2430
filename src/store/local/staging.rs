//! Files that are still being written, and the removal of those whose writer died.

use std::fs::{self, File, Metadata};
use std::io::{self, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use tempfile::{NamedTempFile, TempPath};

use super::inventory::{FileInfo, list_recursive};
use super::{directories, platform};
use crate::lock_mutex;

/// Age protects the built-in backend's writers, which take no lock.
const STALE_AGE: Duration = Duration::from_hours(1);
/// The number of random letters and digits in the name of a staging file.
const NAME_LENGTH: usize = 24;
/// Beyond any content. Locks are mandatory on Windows and on SMB, so a lock on the content would block
/// the upload, `erase` and the first readers of the published object.
const LOCK_OFFSET: u64 = 1 << 62;

pub struct StagingDirectory {
    directory: PathBuf,
    home: PathBuf,
    last_sweep: Mutex<Option<Instant>>,
}

/// Removed when dropped, unless it has been moved into place.
pub struct StagedFile(NamedTempFile);

/// A staged file whose bytes would survive a power cut.
pub struct SyncedFile(StagedFile);

impl StagingDirectory {
    pub fn new(directory: PathBuf, home: PathBuf) -> Self {
        Self { directory, home, last_sweep: Mutex::new(None) }
    }

    pub fn create_file(&self) -> io::Result<StagedFile> {
        directories::ensure_directory(&self.directory, &self.home)?;
        self.sweep_if_due();
        let staged = tempfile::Builder::new()
            .prefix("")
            .rand_bytes(NAME_LENGTH)
            .make_in(&self.directory, platform::create_file)?;
        platform::inherit_file_owner(staged.as_file(), &self.directory);
        // The lock marks a live writer, however long it stalls, and dies with its process.
        let _ = platform::try_lock_from(staged.as_file(), LOCK_OFFSET);
        Ok(StagedFile(staged))
    }

    fn sweep_if_due(&self) {
        {
            let mut last_sweep = lock_mutex(&self.last_sweep);
            if last_sweep.is_some_and(|last| last.elapsed() < STALE_AGE) {
                return;
            }
            *last_sweep = Some(Instant::now());
        }
        // A failed sweep only wastes space, so it must not fail the write.
        let _ = self.remove_stale_files();
    }

    pub fn path(&self) -> &Path {
        &self.directory
    }

    /// The files whose names either backend generates. Other files are not ours to delete.
    pub fn list_files(&self) -> io::Result<Vec<FileInfo>> {
        let mut files = list_recursive(&self.directory, 1)?;
        files.retain(|file| file.metadata.is_file() && file.name().is_some_and(is_staging_name));
        Ok(files)
    }

    /// Removes the files of dead writers, skipping those that are in use.
    pub fn remove_stale_files(&self) -> io::Result<()> {
        for FileInfo { path, metadata } in self.list_files()? {
            if is_stale(&path, &metadata).unwrap_or(false) {
                let _ = platform::try_remove(&path);
            }
        }
        Ok(())
    }
}

fn is_staging_name(name: &str) -> bool {
    (name.len() == NAME_LENGTH && name.bytes().all(|byte| byte.is_ascii_alphanumeric())) || is_uuid(name)
}

/// The built-in backend names its temporary files with UUIDs.
pub fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
}

fn is_stale(path: &Path, metadata: &Metadata) -> io::Result<bool> {
    let is_old = metadata.modified()?.elapsed().is_ok_and(|age| age >= STALE_AGE);
    Ok(is_old && !platform::is_locked(&platform::open(path)?))
}

impl StagedFile {
    /// Errors from the `File` hold no path, unlike those from `NamedTempFile`.
    pub fn file(&self) -> &File {
        self.0.as_file()
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Closes the file, which releases its lock. Until `reopen`, only its age protects it from a sweep.
    pub fn close(self) -> TempPath {
        platform::set_writable(self.file(), true);
        self.0.into_temp_path()
    }

    pub fn reopen(path: TempPath) -> io::Result<Self> {
        let mut file = File::options().write(true).open(&path)?;
        file.seek(SeekFrom::End(0))?;
        platform::set_writable(&file, false);
        Ok(Self(NamedTempFile::from_parts(file, path)))
    }

    /// Without this, a power cut could leave the published name on an empty file.
    pub fn sync(self) -> io::Result<SyncedFile> {
        platform::sync(self.file()).map(|()| SyncedFile(self))
    }

    /// Atomically replaces whatever is at `target`.
    pub fn move_to(mut self, target: &Path) -> io::Result<()> {
        let rename = || platform::publish(self.file(), self.path(), target);
        match rename() {
            Err(_) if fs::remove_dir(target).is_ok() => rename()?,
            result => result?,
        }
        self.0.disable_cleanup(true);
        Ok(())
    }
}

impl SyncedFile {
    pub fn move_to(self, target: &Path) -> io::Result<()> {
        self.0.move_to(target)
    }
}
