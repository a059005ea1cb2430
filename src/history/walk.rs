//! Lists the files that a scan reads.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::files::{self, FileVersion, append_suffix};
use super::log_names::NameClass;
use super::profile::{ReferenceRoot, RootKind};
use super::progress::Progress;
use super::{ScanTargets, Unreadable, create_data_error, sqlite, uploads};
use crate::store::{is_empty_directory, is_system_file_name};

#[derive(Default)]
pub(super) struct Listing {
    pub files: Vec<SourceFile>,
    pub unreadable: Vec<Unreadable>,
    pub skipped: Vec<Unreadable>,
}

#[derive(Clone)]
pub(super) struct SourceFile {
    /// Canonical.
    pub path: PathBuf,
    pub version: FileVersion,
    /// A commit to a database in WAL mode changes only its `-wal` file.
    pub wal_version: Option<FileVersion>,
    /// The maximum over the paths that lead to the file, as is `name_class`.
    pub area: Area,
    pub name_class: NameClass,
    /// The indexes of the `keep` paths that contain the file.
    pub keep_indexes: BTreeSet<usize>,
    /// Whether a resolved log root or storage root contains the file.
    pub is_in_root: bool,
}

/// Where a file was found, in increasing order of strictness.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Area {
    /// A Git clone in a home. It is searched for references only: a log in it is a test fixture.
    GitClone,
    /// The rest of a home. Only a conversation log must be searchable.
    Home,
    /// A storage root. A file in a supported format must also be intact, and an archive is refused.
    Storage,
    /// A `keep` path. Every file must be searchable.
    Keep,
    /// A log root. A file with the name of a log must also have a session header.
    Logs,
}

pub(super) fn list_files(targets: &ScanTargets, progress: &Progress) -> Listing {
    // `add_tree` reports a home that cannot be canonicalized.
    let homes: Vec<_> = targets.homes.iter().filter_map(|home| home.canonicalize().ok()).collect();
    let mut walker = Walker {
        progress,
        homes: &homes,
        keep_index: None,
        visited_directories: HashSet::new(),
        clone_directories: Vec::new(),
        files: BTreeMap::new(),
        unreadable: Vec::new(),
    };
    // A directory is visited once, so the stricter areas come first.
    for kind in [RootKind::Logs, RootKind::Storage] {
        targets
            .roots
            .iter()
            .filter(|root| root.kind == kind)
            .for_each(|root| walker.add_reference_root(root));
    }
    for home in &targets.homes {
        let outcome = walker.add_tree(home, Area::Home);
        walker.record_error(home, outcome);
    }
    let mut skipped = Vec::new();
    for (index, path) in targets.keep.iter().enumerate() {
        // Each `keep` path is walked completely, to tell whether it holds a log.
        walker.keep_index = Some(index);
        walker.visited_directories.clear();
        let outcome = walker.add_tree(path, Area::Keep);
        walker.record_error(path, outcome);
        if is_empty_directory(path) {
            skipped.push(Unreadable { path: path.clone(), error: create_empty_directory_error() });
        }
    }
    Listing { files: walker.files.into_values().collect(), unreadable: walker.unreadable, skipped }
}

/// Follows symlinks, and stores canonical paths to detect cycles and duplicates.
struct Walker<'a> {
    progress: &'a Progress<'a>,
    homes: &'a [PathBuf],
    keep_index: Option<usize>,
    visited_directories: HashSet<PathBuf>,
    clone_directories: Vec<PathBuf>,
    files: BTreeMap<PathBuf, SourceFile>,
    unreadable: Vec<Unreadable>,
}

impl Walker<'_> {
    fn record_error(&mut self, path: &Path, outcome: io::Result<()>) {
        if let Err(error) = outcome {
            self.unreadable.push(Unreadable { path: path.to_owned(), error });
        }
    }

    /// The harness creates a root on first use. Outside a home, however, a missing or empty root cannot
    /// be distinguished from an unmounted disk.
    fn add_reference_root(&mut self, root: &ReferenceRoot) {
        let canonical_path = files::canonicalize_existing_prefix(&root.path);
        let must_have_files =
            root.is_required && !self.homes.iter().any(|home| canonical_path.starts_with(home));
        let area = if root.kind == RootKind::Logs { Area::Logs } else { Area::Storage };
        let outcome = match self.add_tree(&root.path, area) {
            Err(error) if !must_have_files && files::is_absent(&root.path, &error) => Ok(()),
            Ok(()) if must_have_files && is_empty_directory(&canonical_path) => {
                Err(create_empty_directory_error())
            }
            outcome => outcome,
        };
        self.record_error(&root.path, outcome);
    }

    /// Adds a file or a directory tree. Returns only the error of `path` itself, and records the others.
    fn add_tree(&mut self, path: &Path, area: Area) -> io::Result<()> {
        let canonical_path = path.canonicalize()?;
        let metadata = canonical_path.metadata()?;
        let mut pending_directories = Vec::new();
        if metadata.is_dir() {
            pending_directories.push(canonical_path);
        } else if metadata.is_file() {
            // Without a cold directory, the database's own rows report any archive that is missing.
            let cold_directory = append_suffix(&canonical_path, sqlite::COLD_DIRECTORY_SUFFIX);
            pending_directories.extend(cold_directory.canonicalize().ok());
            self.add_file(canonical_path, &metadata, area, NameClass::from_path(path, false));
        } else {
            return Err(create_data_error("it is neither a regular file nor a directory"));
        }
        while let Some(directory) = pending_directories.pop() {
            if self.visited_directories.insert(directory.clone())
                && let Err(error) = self.add_directory(&directory, area, &mut pending_directories)
                && !files::is_absent(&directory, &error)
            {
                self.unreadable.push(Unreadable { path: directory, error });
            }
        }
        Ok(())
    }

    fn add_directory(
        &mut self,
        directory: &Path,
        area: Area,
        pending_directories: &mut Vec<PathBuf>,
    ) -> io::Result<()> {
        self.progress.check_cancellation()?;
        let area = if area == Area::Home && self.detect_git_clone(directory) { Area::GitClone } else { area };
        for entry in directory.read_dir()? {
            let entry = entry?;
            let path = entry.path();
            if self.is_excluded(&path, area) {
                continue;
            }
            let name_class = match area {
                Area::GitClone => NameClass::Other,
                _ => NameClass::from_path(&path, self.is_home(directory)),
            };
            // Skills and plugins leave broken symlinks in their own directories.
            let may_lead_to_logs =
                area > Area::Home || name_class != NameClass::Other || self.is_home(directory);
            match resolve_entry(&entry) {
                Ok(target)
                    if matches!(area, Area::Storage | Area::Logs)
                        && target.path != path
                        && is_empty_directory(&target.path) =>
                {
                    self.unreadable.push(Unreadable { path, error: create_empty_directory_error() });
                }
                Ok(target) if target.metadata.is_dir() => pending_directories.push(target.path),
                Ok(target) if target.metadata.is_file() => {
                    self.add_file(target.path, &target.metadata, area, name_class)
                }
                // FIFOs, sockets and devices store no data.
                Ok(_) => {}
                Err(error) if files::is_absent(&path, &error) => {}
                Err(error)
                    if !may_lead_to_logs
                        && path.is_symlink()
                        && error.kind() != io::ErrorKind::PermissionDenied => {}
                Err(error) => self.unreadable.push(Unreadable { path, error }),
            }
        }
        Ok(())
    }

    fn add_file(&mut self, path: PathBuf, metadata: &fs::Metadata, area: Area, name_class: NameClass) {
        let file = self.files.entry(path).or_insert_with_key(|path| SourceFile {
            path: path.clone(),
            version: metadata.into(),
            wal_version: append_suffix(path, sqlite::WAL_SUFFIX)
                .metadata()
                .ok()
                .as_ref()
                .map(FileVersion::from),
            area,
            name_class,
            keep_indexes: BTreeSet::new(),
            is_in_root: false,
        });
        file.area = file.area.max(area);
        file.is_in_root |= matches!(area, Area::Storage | Area::Logs);
        file.name_class = file.name_class.max(name_class);
        file.keep_indexes.extend(self.keep_index);
    }

    /// Returns whether `directory` is in a clone. A repository that holds a whole home is not one.
    fn detect_git_clone(&mut self, directory: &Path) -> bool {
        if self.clone_directories.iter().any(|clone| directory.starts_with(clone)) {
            return true;
        }
        let is_clone =
            directory.join(".git").exists() && !self.homes.iter().any(|home| home.starts_with(directory));
        self.clone_directories.extend(is_clone.then(|| directory.to_owned()));
        is_clone
    }

    fn is_home(&self, directory: &Path) -> bool {
        self.homes.iter().any(|home| home == directory)
    }

    fn is_excluded(&self, path: &Path, area: Area) -> bool {
        let (Some(directory), Some(name)) = (path.parent(), path.file_name().and_then(|name| name.to_str()))
        else {
            return false;
        };
        // A `keep` path may be a copy of a home.
        let is_home_or_copy = || self.is_home(directory) || directory.join("attachments/v1").is_dir();
        match name {
            "attachments" | "cache" if self.is_home(directory) => true,
            "v1" => {
                directory.ends_with("attachments")
                    && ["objects", "file-objects"].iter().any(|name| path.join(name).is_dir())
            }
            "attachments" => {
                directory.ends_with("cache") && directory.with_file_name("attachments").join("v1").is_dir()
            }
            "dsh-runtimes" => is_home_or_copy(),
            _ if is_system_file_name(name) => true,
            // Git compresses its objects.
            ".git" => area <= Area::Home,
            "node_modules" => {
                area <= Area::Home
                    || directory.ancestors().take(2).any(|ancestor| ancestor.ends_with("profiles"))
            }
            _ if name.starts_with("files-v") && directory.ends_with(uploads::INDEX_DIRECTORY) => true,
            // Sidecars are read through their database, because their raw bytes include deleted rows.
            _ => sqlite::SIDECAR_SUFFIXES
                .iter()
                .filter_map(|suffix| name.strip_suffix(suffix))
                .any(|database_name| sqlite::is_database(&directory.join(database_name))),
        }
    }
}

struct EntryTarget {
    path: PathBuf,
    metadata: fs::Metadata,
}

fn resolve_entry(entry: &fs::DirEntry) -> io::Result<EntryTarget> {
    if entry.file_type()?.is_symlink() {
        let path = entry.path().canonicalize()?;
        Ok(EntryTarget { metadata: path.metadata()?, path })
    } else {
        Ok(EntryTarget { path: entry.path(), metadata: entry.metadata()? })
    }
}

fn create_empty_directory_error() -> io::Error {
    io::Error::new(io::ErrorKind::NotFound, "the directory is empty, so its disk may not be mounted")
}
