//! Inspects the symlinks and mount points on the way to a store's directories. Blocking.

use std::path::{Path, PathBuf};

use super::{Collection, Layout};

impl Layout {
    /// Returns a path that leads to the store's objects, and whose disk appears not to be mounted.
    pub fn find_unmounted_path(&self) -> Option<PathBuf> {
        // No backend leaves `attachments` empty, but a missing disk does.
        if let Some(parent) = self.root.parent().filter(|parent| is_empty_directory(parent)) {
            return Some(parent.to_owned());
        }
        let mut collections = Collection::OBJECTS.into_iter().chain(Collection::TRASH);
        collections.find_map(|collection| find_unmounted_link(&self.collection_directory(collection)))
    }

    /// As [`find_unmounted_path`](Self::find_unmounted_path), for the cache.
    pub fn find_unmounted_cache_path(&self) -> Option<PathBuf> {
        find_unmounted_link(&self.cache_root.join(super::layout::REQUEST_IMAGE_DIRECTORY))
            .or_else(|| find_unmounted_link(&self.source_directory()))
    }

    /// Returns the object directories that are symlinks.
    pub fn list_object_links(&self) -> Vec<ObjectLink> {
        let create_link = |collection| {
            let path = Some(self.collection_directory(collection)).filter(|path| path.is_symlink())?;
            let target = path.canonicalize().ok()?;
            let is_owner =
                |home: &PathBuf| Layout::new(home.clone()).collection_directory(collection) == target;
            Some(ObjectLink {
                path,
                target_home: target.ancestors().nth(3).map(Path::to_owned).filter(is_owner),
            })
        };
        Collection::OBJECTS.into_iter().filter_map(create_link).collect()
    }
}

/// An object directory that is a symlink.
pub struct ObjectLink {
    /// The path of the symlink.
    pub path: PathBuf,
    /// The home of the store that contains the target. `None` if the target is in no store.
    pub target_home: Option<PathBuf>,
}

/// A symlink to a disk that is not mounted is dangling, or leads to the empty mount point.
fn find_unmounted_link(path: &Path) -> Option<PathBuf> {
    let is_unmounted = |path: &&Path| path.is_symlink() && (!path.exists() || is_empty_directory(path));
    path.ancestors().find(is_unmounted).map(Path::to_owned)
}

/// Whether `name` is one that a file manager or a file system creates in any directory.
pub fn is_system_file_name(name: &str) -> bool {
    [".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"]
        .iter()
        .any(|known| known.eq_ignore_ascii_case(name))
}

/// Ignores the files that a file manager creates. `lost+found` counts, since it shows that a disk is mounted.
pub fn is_empty_directory(path: &Path) -> bool {
    let is_ignored = |name: &str| name != "lost+found" && is_system_file_name(name);
    path.read_dir().is_ok_and(|mut entries| {
        entries.all(|entry| entry.is_ok_and(|entry| entry.file_name().to_str().is_some_and(is_ignored)))
    })
}
