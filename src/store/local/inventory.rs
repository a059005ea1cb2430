//! Lists and counts the files of a store.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::disk::file_matches_digest;
use super::{Disk, ignore_not_found};
use crate::reference::Digest;
use crate::store::Entry;
use crate::store::layout::{ALIAS_DIRECTORY, Collection, Key, Kind};

/// A number of files and their total length.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    /// The number of files.
    pub count: u64,
    /// The sum of their lengths.
    pub bytes: u64,
}

/// The disk usage of a store.
pub struct Stats {
    /// Image objects.
    pub images: Tally,
    /// File objects.
    pub files: Tally,
    /// File names. Most are hard links, which take no space of their own.
    pub aliases: Tally,
    /// Request images, the built-in backend's included.
    pub cache: Tally,
    /// Sources that are kept for views.
    pub sources: Tally,
    /// Writes in progress or abandoned.
    pub staging: Tally,
    /// Objects that `gc` collected, and damaged ones that `doctor` quarantined.
    pub trash: Tally,
}

/// A directory entry. A symlink has its own metadata, not its target's.
pub struct FileInfo {
    pub path: PathBuf,
    pub metadata: Metadata,
}

impl FileInfo {
    pub fn name(&self) -> Option<&str> {
        self.path.file_name()?.to_str()
    }
}

impl Disk {
    /// Skips files that the store did not name, such as `.DS_Store`.
    pub fn list_entries(&self, collection: Collection) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for file in list_recursive(&self.layout.collection_directory(collection), 2)? {
            let key = file.name().and_then(|name| Key::parse(collection, name));
            if let Some(key) = key.filter(|&key| self.layout.entry_path(key) == file.path) {
                entries.push(create_entry(key, &file.metadata)?);
            }
        }
        entries.sort_unstable_by_key(|entry| entry.key);
        Ok(entries)
    }

    pub fn stat(&self, key: Key) -> io::Result<Option<Entry>> {
        let metadata = ignore_not_found(fs::symlink_metadata(self.layout.entry_path(key)))?;
        metadata.map(|metadata| create_entry(key, &metadata)).transpose()
    }

    /// Matches by content. Behind a symlink, where the user's own files may be, the name must match too.
    pub fn find_staged_copies(&self, digest: Digest) -> io::Result<Vec<PathBuf>> {
        let directory = self.staging.path();
        let files =
            if directory.is_symlink() { self.staging.list_files()? } else { list_recursive(directory, 1)? };
        let copies =
            files.into_iter().filter(|file| file_matches_digest(&file.path, digest, file.metadata.len()));
        Ok(copies.map(|file| file.path).collect())
    }

    pub fn collect_stats(&self) -> io::Result<Stats> {
        let list_collection = |collection| list_recursive(&self.layout.collection_directory(collection), 2);
        let mut staging_files = list_recursive(self.staging.path(), 1)?;
        staging_files.extend(self.cache_staging.list_files()?);
        let mut trash_files = Vec::new();
        for collection in Collection::TRASH {
            trash_files.extend(list_collection(collection)?);
        }
        Ok(Stats {
            images: count_files(&list_collection(Collection::Objects(Kind::Image))?),
            files: count_files(&list_collection(Collection::Objects(Kind::File))?),
            aliases: count_files(&list_recursive(&self.layout.root.join(ALIAS_DIRECTORY), 3)?),
            cache: count_files(&self.list_cache_files()?),
            sources: count_files(&self.list_source_files()?),
            staging: count_files(&staging_files),
            trash: count_files(&trash_files),
        })
    }
}

fn count_files(files: &[FileInfo]) -> Tally {
    Tally { count: files.len() as u64, bytes: files.iter().map(|file| file.metadata.len()).sum() }
}

fn create_entry(key: Key, metadata: &Metadata) -> io::Result<Entry> {
    Ok(Entry { key, bytes: metadata.len(), modified: metadata.modified()?, is_versioned: false })
}

/// Returns the entries `depth` levels below `directory`, and the non-directories above that level. Symlinks
/// below `directory` are not followed. A missing `directory` is empty.
pub fn list_recursive(directory: &Path, depth: u32) -> io::Result<Vec<FileInfo>> {
    let entries = match fs::read_dir(directory) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(Vec::new());
        }
        entries => entries?,
    };
    let mut files = Vec::new();
    for entry in entries {
        let entry = entry?;
        match ignore_not_found(entry.metadata())? {
            Some(metadata) if metadata.is_dir() && depth > 1 => {
                files.extend(list_recursive(&entry.path(), depth - 1)?)
            }
            Some(metadata) => files.push(FileInfo { path: entry.path(), metadata }),
            None => {}
        }
    }
    Ok(files)
}
