//! Aliases: a stored file under its own names. A model's tools may create other files in the same directory,
//! and those are never verified, changed or removed.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use super::disk::{self, Disk, FileId, file_matches_digest, get_parent, has_sync_failed, read_file_id};
use super::source::FileLocation;
use super::{Local, directories, ignore_not_found, platform};
use crate::error::{Code, Error, Result};
use crate::reference::{Digest, FileRef};
use crate::store::{Key, Reader};

/// An attempt fails only if `gc` collects the same file during it.
const MAX_LINK_ATTEMPTS: usize = 16;

impl Local {
    /// Makes a stored file's bytes appear, durably, under its name.
    pub async fn add_alias(&self, file: &FileRef) -> Result<()> {
        self.run_write(|disk| {
            let create_alias = || {
                disk.link_object(file.digest, &disk.layout.alias_path(file))?;
                let name_record = disk.layout.alias_name_directory(file.digest).join(file.name());
                directories::ensure_directory(&name_record, &disk.layout.home)
            };
            // `gc` may remove the directories between any two steps.
            (1..MAX_LINK_ATTEMPTS)
                .find_map(|_| ignore_not_found(create_alias()).transpose())
                .unwrap_or_else(create_alias)
        })
        .await
    }

    pub(crate) async fn open_alias(&self, file: &FileRef) -> Result<Reader> {
        self.open_reader(FileLocation::Path(self.layout().alias_path(file)), file.digest).await
    }

    /// Returns the names that a file was saved under.
    pub async fn list_alias_names(&self, digest: Digest) -> Result<BTreeSet<String>> {
        self.run_read(|disk| disk.list_alias_names(digest)).await.map_err(Error::read_failed)
    }

    /// Returns an alias that has the file's bytes. A copy, unlike a hard link, survives damage to the object.
    pub async fn find_intact_alias(&self, digest: Digest) -> Result<Option<FileRef>> {
        let find_alias = |disk: &Disk| {
            io::Result::Ok(disk.list_alias_names(digest)?.iter().find_map(|name| {
                let path = disk.layout.alias_directory(digest).join(name);
                let byte_count = fs::metadata(&path).ok()?.len();
                let file = FileRef::new(digest, byte_count, Some(name));
                (disk.layout.alias_path(&file) == path && file_matches_digest(&path, digest, byte_count))
                    .then_some(file)
            }))
        };
        self.run_read(find_alias).await.map_err(Error::read_failed)
    }

    /// Verifies one alias of a file whose object is intact.
    pub async fn verify_alias(&self, file: &FileRef) -> Result<()> {
        let alias_path = self.layout().alias_path(file);
        let object_path = self.layout().entry_path(Key::file(file.digest));
        if self.run_read(|_| is_same_file(&alias_path, &object_path)).await {
            return Ok(());
        }
        let verify =
            async { self.open_alias(file).await?.check_length(&file.length_range())?.verify().await };
        verify.await.map(drop).map_err(|error| {
            let problem = if error.code == Code::NotFound { "is missing" } else { "does not hold its bytes" };
            Error {
                message: format!("The file is intact, but its name {:?} {problem}.", file.name()),
                ..error
            }
        })
    }

    /// Records the names of a file that is about to move to the trash. A reference by path gives no usable
    /// name.
    pub async fn record_trashed_names(&self, digest: Digest) -> Result<()> {
        self.run_write(|disk| {
            let directory = disk.layout.trashed_name_directory(digest);
            for name in disk.list_alias_names(digest)? {
                // A concurrent erasure may remove the directories.
                ignore_not_found(directories::ensure_directory(&directory.join(name), &disk.layout.home))?;
            }
            Ok(())
        })
        .await
    }

    /// Returns the names that [`record_trashed_names`](Self::record_trashed_names) recorded.
    pub async fn list_trashed_names(&self, digest: Digest) -> Result<BTreeSet<String>> {
        let list_names = |disk: &Disk| list_file_names(&disk.layout.trashed_name_directory(digest));
        self.run_read(list_names).await.map_err(Error::read_failed)
    }

    /// Removes those records.
    pub async fn remove_trashed_names(&self, digest: Digest) -> Result<()> {
        self.run_write(|disk| remove_name_records(&disk.layout.trashed_name_directory(digest))).await
    }

    /// Removes the aliases in [`list_alias_names`](Self::list_alias_names) and in `extra_names`.
    pub async fn remove_aliases(&self, digest: Digest, extra_names: &BTreeSet<String>) -> Result<()> {
        self.run_write(|disk| {
            let directory = disk.layout.alias_directory(digest);
            let names = &disk.list_alias_names(digest)? | extra_names;
            let paths = names.iter().map(|name| directory.join(name));
            disk::delete_files(&directory, paths.filter(|path| !path.is_dir()))?;
            // Fails, as it should, if the directory holds other files.
            let _ = fs::remove_dir(directory);
            remove_name_records(&disk.layout.alias_name_directory(digest))
        })
        .await
    }
}

impl Disk {
    /// The built-in backend records no names, so its aliases are recognized by their content.
    fn list_alias_names(&self, digest: Digest) -> io::Result<BTreeSet<String>> {
        let object_path = self.layout.entry_path(Key::file(digest));
        let is_alias = |path: &Path| {
            is_same_file(path, &object_path)
                || fs::metadata(path).is_ok_and(|metadata| file_matches_digest(path, digest, metadata.len()))
        };
        let directory = self.layout.alias_directory(digest);
        let mut names = list_file_names(&self.layout.alias_name_directory(digest))?;
        let unrecorded_names = &list_file_names(&directory)? - &names;
        names.extend(unrecorded_names.into_iter().filter(|name| is_alias(&directory.join(name))));
        Ok(names)
    }

    /// Links the aliases that were hard links of the file `replaced_id` to the current object.
    pub(super) fn relink_aliases(&self, digest: Digest, replaced_id: FileId) -> io::Result<()> {
        let directory = self.layout.alias_directory(digest);
        list_file_names(&directory)?
            .into_iter()
            .map(|name| directory.join(name))
            .filter(|path| read_file_id(path) == Some(replaced_id))
            .try_for_each(|path| self.link_object(digest, &path))
    }

    fn link_object(&self, digest: Digest, alias_path: &Path) -> io::Result<()> {
        let object_path = self.layout.entry_path(Key::file(digest));
        directories::ensure_directory(get_parent(alias_path), &self.layout.home)?;
        // The alias may exist already. Where links are refused, as on exFAT and Android, it is copied below.
        let _ = fs::hard_link(&object_path, alias_path);
        let is_copy = || {
            fs::metadata(&object_path)
                .is_ok_and(|object| file_matches_digest(alias_path, digest, object.len()))
        };
        if (is_same_file(alias_path, &object_path) || is_copy())
            && !has_sync_failed(alias_path)
            && ignore_not_found(self.sync_published(alias_path))?.is_some()
        {
            return Ok(());
        }
        // If `gc` has just moved the object to the trash, `Disk::open` restores it.
        let mut source =
            platform::open(&object_path).or_else(|error| self.open(Key::file(digest)).or(Err(error)))?;
        let staged = self.staging.create_file()?;
        io::copy(&mut source, &mut staged.file())?;
        self.publish(staged.sync()?, alias_path)
    }
}

fn remove_name_records(directory: &Path) -> io::Result<()> {
    match fs::remove_dir_all(directory) {
        // Another process has just added a name.
        Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => Ok(()),
        result => ignore_not_found(result).map(drop),
    }
}

/// Skips names that are not UTF-8, which no alias has. A missing `directory` is empty.
fn list_file_names(directory: &Path) -> io::Result<BTreeSet<String>> {
    let Some(entries) = ignore_not_found(fs::read_dir(directory))? else { return Ok(BTreeSet::new()) };
    entries.filter_map(|entry| entry.map(|entry| entry.file_name().into_string().ok()).transpose()).collect()
}

/// False if the platform cannot tell.
fn is_same_file(path: &Path, other_path: &Path) -> bool {
    read_file_id(path).is_some_and(|file_id| Some(file_id) == read_file_id(other_path))
}
