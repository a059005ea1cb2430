//! Creates directories so that they survive a power cut.
//!
//! An existing directory may not be durable, if its creator has not synced the parent yet. So each process
//! syncs each directory's parent once, whoever created the directory.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use super::disk::FileId;
use super::platform;
use crate::lock_mutex;

/// Each saved file has a directory of its own, so `SYNCED_DIRECTORIES` is cleared at this size.
const MAX_CACHED_DIRECTORIES: usize = 4096;

/// Distinguishes a directory from a later one at the same path.
#[derive(PartialEq, Eq)]
struct DirectoryIdentity {
    file_id: Option<FileId>,
    created_at: Option<SystemTime>,
}

static SYNCED_DIRECTORIES: Mutex<BTreeMap<PathBuf, DirectoryIdentity>> = Mutex::new(BTreeMap::new());

/// Makes `directory` and its ancestors exist durably. From `home` down they are owner-only.
pub fn ensure_directory(directory: &Path, home: &Path) -> io::Result<()> {
    let Some(parent) = directory.parent() else { return Ok(()) };
    let existing = fs::metadata(directory).ok();
    {
        let mut synced = lock_mutex(&SYNCED_DIRECTORIES);
        if existing
            .as_ref()
            .is_some_and(|existing| synced.get(directory) == Some(&get_identity(directory, existing)))
        {
            return Ok(());
        }
        synced.remove(directory);
    }

    ensure_directory(parent, home)?;
    if existing.is_none() {
        match platform::create_directory(directory) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
    }
    let metadata = fs::metadata(directory)?;
    if !metadata.is_dir() {
        return Err(ErrorKind::NotADirectory.into());
    }
    // The target of a symlink below the home belongs to the user, and keeps its mode and owner.
    let is_symlink = directory.is_symlink();
    let is_managed = parent.starts_with(home) && !is_symlink;
    if is_managed || directory == home {
        platform::restrict_to_owner(directory, &metadata);
    }
    if is_managed || existing.is_none() {
        platform::inherit_directory_owner(directory, &metadata, parent);
    }
    if is_symlink {
        ensure_directory(&directory.canonicalize()?, home)?;
    }
    match platform::sync_directory(parent) {
        // On Android an app may pass through `/data` but not open it, and `/` is often read-only.
        Err(error)
            if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem)
                && !parent.starts_with(home) => {}
        Err(error) => {
            // A second sync of the same entry would prove nothing, so the next attempt recreates it.
            if existing.is_none() {
                let _ = fs::remove_dir(directory);
            }
            return Err(error);
        }
        Ok(()) => {}
    }

    let mut synced = lock_mutex(&SYNCED_DIRECTORIES);
    if synced.len() >= MAX_CACHED_DIRECTORIES {
        synced.clear();
    }
    synced.insert(directory.to_owned(), get_identity(directory, &metadata));
    Ok(())
}

fn get_identity(directory: &Path, metadata: &Metadata) -> DirectoryIdentity {
    DirectoryIdentity {
        file_id: platform::get_file_id(directory, metadata),
        created_at: metadata.created().ok(),
    }
}
