//! Opens files that may change, disappear, or not be regular files.

use std::fs::Metadata;
use std::io::{self, Read as _};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::create_data_error;
#[cfg(unix)]
pub(super) use super::descriptors::PooledFile as InputFile;

/// A lock on Windows belongs to its handle, so closing another handle does not release it.
#[cfg(windows)]
pub(super) type InputFile = std::fs::File;

/// The attributes that change when a file is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct FileVersion {
    pub length: u64,
    modified: Option<SystemTime>,
}

impl From<&Metadata> for FileVersion {
    fn from(metadata: &Metadata) -> Self {
        Self { length: metadata.len(), modified: metadata.modified().ok() }
    }
}

/// Opens a regular file. The reader ends at the current length, even if the file grows faster than it is read.
///
/// This module's callers open files in no other way, because `InputFile` preserves the process's locks.
pub(super) fn open_file(path: &Path) -> io::Result<io::Take<InputFile>> {
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(create_data_error("it is not a regular file"));
    }
    Ok(InputFile::open(path)?.take(metadata.len()))
}

/// Reads a UTF-8 file of at most `max_bytes`, without its byte order mark. `None` if it is absent.
pub(super) fn read_text_file(path: &Path, max_bytes: u64) -> io::Result<Option<String>> {
    let file = match open_file(path) {
        Err(error) if is_absent(path, &error) => return Ok(None),
        result => result?,
    };
    if file.limit() > max_bytes {
        return Err(create_data_error(format!("its {} bytes exceed the limit of {max_bytes}", file.limit())));
    }
    Ok(Some(io::read_to_string(file)?.trim_start_matches('\u{feff}').to_owned()))
}

/// Whether `error` means that `path` does not exist, as opposed to lying behind a dangling symlink.
pub(super) fn is_absent(path: &Path, error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
        && !path.ancestors().any(|ancestor| ancestor.is_symlink() && !ancestor.exists())
}

/// Like `canonicalize`, but `path` need not exist, so that it can be compared with other canonical paths.
pub(super) fn canonicalize_existing_prefix(path: &Path) -> PathBuf {
    let canonical_path = path
        .ancestors()
        .find_map(|prefix| Some(prefix.canonicalize().ok()?.join(path.strip_prefix(prefix).ok()?)));
    // Collecting the components removes the trailing separator that joining an empty suffix adds.
    canonical_path.as_deref().unwrap_or(path).components().collect()
}

pub(super) fn append_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
