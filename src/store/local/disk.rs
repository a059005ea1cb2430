//! Blocking changes to the store directory, each ordered so that it survives a power cut.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use sha2::{Digest as _, Sha256};

use super::staging::{StagingDirectory, SyncedFile};
use super::{directories, ignore_not_found, platform, source};
use crate::error::{Error, Result, collect_first_error};
use crate::lock_mutex;
use crate::reference::Digest;
use crate::store::layout::{Collection, Key, Kind, Layout, STAGING_DIRECTORY};

/// Paths whose sync failed. The kernel reports that once, so a second sync would prove nothing:
/// these are rewritten instead.
static FAILED_SYNCS: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// Other processes may move an object into the trash and back while it is being looked for.
const MAX_LOOKUP_ATTEMPTS: usize = 3;

/// Equal for the hard links of one file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
}

pub struct Disk {
    pub layout: Layout,
    pub staging: StagingDirectory,
    pub cache_staging: StagingDirectory,
}

impl Disk {
    pub fn new(layout: Layout) -> Self {
        let create_staging =
            |root: &Path| StagingDirectory::new(root.join(STAGING_DIRECTORY), layout.home.clone());
        Self {
            staging: create_staging(&layout.root),
            cache_staging: create_staging(&layout.cache_root),
            layout,
        }
    }

    pub fn put(&self, key: Key, data: &[u8]) -> io::Result<()> {
        if self.reuse_existing(key, data.len() as u64)? {
            return Ok(());
        }
        let staged = self.staging.create_file()?;
        staged.file().write_all(data)?;
        self.publish_object(staged.sync()?, key)
    }

    /// Returns true if an intact copy exists, in the trash too. It is then published, synced and touched.
    pub fn reuse_existing(&self, key: Key, len: u64) -> io::Result<bool> {
        let path = self.layout.entry_path(key);
        if !path.exists() && !self.restore_from_trash(key) {
            return Ok(false);
        }
        if !file_matches_digest(&path, key.digest, len) || has_sync_failed(&path) {
            return Ok(false);
        }
        // Best effort: the mtime only delays `gc`, and cannot be set on another user's file.
        let _ = platform::touch(&path);
        Ok(ignore_not_found(self.sync_published(&path))?.is_some())
    }

    /// If this replaces a damaged file object, its hard-linked aliases are replaced too.
    pub fn publish_object(&self, synced: SyncedFile, key: Key) -> io::Result<()> {
        let path = self.layout.entry_path(key);
        let replaced = if key.kind() == Some(Kind::File) { read_file_id(&path) } else { None };
        self.publish(synced, &path)?;
        replaced.map_or(Ok(()), |file_id| self.relink_aliases(key.digest, file_id))
    }

    /// Writers that race hold the same bytes, so either may win.
    pub fn publish(&self, synced: SyncedFile, target: &Path) -> io::Result<()> {
        directories::ensure_directory(get_parent(target), &self.layout.home)?;
        // Without the directory's sync, a power cut could undo the rename.
        let published = synced.move_to(target).and_then(|()| platform::sync_directory(get_parent(target)));
        record_sync_result(target, published)
    }

    /// Syncs a file that is already published, since its writer may not have done so yet.
    pub fn sync_published(&self, target: &Path) -> io::Result<()> {
        directories::ensure_directory(get_parent(target), &self.layout.home)?;
        let synced =
            platform::sync_existing(target).and_then(|()| platform::sync_directory(get_parent(target)));
        synced.or_else(|error| record_sync_result(target, Err(error)))
    }

    /// Opens an entry. An object that is in the trash is restored, unless it has been erased.
    pub fn open(&self, key: Key) -> Result<File> {
        let open =
            |key| ignore_not_found(platform::open(&self.layout.entry_path(key))).map_err(Error::read_failed);
        for _ in 0..MAX_LOOKUP_ATTEMPTS {
            if let Some(file) = open(key)? {
                return Ok(file);
            }
            let Some(kind) = key.kind() else { break };
            if self.is_erased(kind, key.digest).map_err(Error::read_failed)? {
                return Err(Error::erased());
            }
            if let Some(file) = open(key.with_collection(Collection::Trash(kind)))? {
                self.restore_from_trash(key);
                return Ok(file);
            }
        }
        Err(Error::not_found())
    }

    pub fn is_erased(&self, kind: Kind, digest: Digest) -> io::Result<bool> {
        for key in Key::list_erased_markers(kind, digest) {
            if self.stat(key)?.is_some_and(|marker| marker.erases(kind)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Best effort, since an object can be read from the trash.
    fn restore_from_trash(&self, key: Key) -> bool {
        let Some(trashed) = key.kind().map(|kind| key.with_collection(Collection::Trash(kind))) else {
            return false;
        };
        let path = self.layout.entry_path(trashed);
        path.exists() && {
            let _ = platform::touch(&path);
            self.move_to(trashed, key.collection).is_ok()
        }
    }

    /// A power cut leaves the entry in exactly one of the two collections.
    pub fn move_to(&self, key: Key, collection: Collection) -> io::Result<()> {
        let [from, to] = [key, key.with_collection(collection)].map(|key| self.layout.entry_path(key));
        directories::ensure_directory(get_parent(&to), &self.layout.home)?;
        platform::rename(&from, &to)?;
        platform::sync_directory(get_parent(&to))?;
        platform::sync_directory(get_parent(&from))
    }
}

/// Removes a file if it is there, so that a power cut does not bring it back.
pub fn delete_file(path: &Path) -> io::Result<()> {
    delete_files(get_parent(path), [path])
}

/// As [`delete_file`], for files in one directory. A failure does not stop the other removals.
pub fn delete_files(directory: &Path, files: impl IntoIterator<Item: AsRef<Path>>) -> io::Result<()> {
    let removals = files.into_iter().map(|file| ignore_not_found(platform::remove(file.as_ref())).map(drop));
    let removed = collect_first_error(removals);
    // Synced even if no file existed: a process that removed them may have died before its sync.
    removed.and(ignore_not_found(platform::sync_directory(directory)).map(drop))
}

/// Whether `path` is a file with exactly these bytes.
pub fn file_matches_digest(path: &Path, digest: Digest, len: u64) -> bool {
    let mut hasher = Sha256::new();
    let hashed = platform::open(path).and_then(|file| {
        let has_length = file.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() == len);
        has_length.then(|| source::hash_range(&file, len, &mut hasher, None)).transpose()
    });
    matches!(hashed, Ok(Some(()))) && Digest::from(hasher) == digest
}

/// `None` if there is no such file, or the platform has no id for it.
pub fn read_file_id(path: &Path) -> Option<FileId> {
    platform::get_file_id(path, &fs::metadata(path).ok()?)
}

pub fn has_sync_failed(path: &Path) -> bool {
    lock_mutex(&FAILED_SYNCS).contains(path)
}

fn record_sync_result(path: &Path, result: io::Result<()>) -> io::Result<()> {
    match result {
        Ok(()) => lock_mutex(&FAILED_SYNCS).remove(path),
        Err(_) => lock_mutex(&FAILED_SYNCS).insert(path.to_owned()),
    };
    result
}

pub fn get_parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
