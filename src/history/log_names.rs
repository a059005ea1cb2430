//! Classifies a file by its name, which tells whether unreadable content is a damaged log.

use std::path::Path;

/// Ordered by how certain it is that the file is a log.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum NameClass {
    Other,
    /// An extension that logs have, and other files too.
    LogExtension,
    /// A name that the harness gives to a log, a cold archive or a session database.
    HarnessLog,
}

impl NameClass {
    /// `is_home_entry` is whether the parent of `path` is a home, where early releases keep their database.
    pub fn from_path(path: &Path, is_home_entry: bool) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        let is_database = matches!(&*extension, "db" | "sqlite" | "sqlite3");
        let is_jsonl = name.contains(".jsonl");
        let directory = path.parent().unwrap_or(path);
        let is_in_cold_directory = directory.extension().is_some_and(|suffix| suffix == "cold");
        // `._` starts the name of an AppleDouble file. A crash may leave an empty temporary file.
        if name.starts_with("._") || matches!(&*extension, "tmp" | "lock") {
            Self::Other
        } else if (is_jsonl && (name.starts_with("session.") || is_in_cold_directory))
            || (is_database
                && name.starts_with("sessions.")
                && (is_home_entry || directory.ends_with(".segments")))
        {
            Self::HarnessLog
        } else if is_jsonl || is_database || matches!(&*extension, "zst" | "zstd") {
            Self::LogExtension
        } else {
            Self::Other
        }
    }
}

/// Whether the harness writes a file of this name incrementally, so that its last frame may be incomplete.
pub(super) fn is_append_target(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.contains(".jsonl.zstd") || name.ends_with(".tmp")
}
