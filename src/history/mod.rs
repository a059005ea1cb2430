//! Finds the objects that a home's conversations and other files refer to. Blocking and read-only.
//!
//! A missed reference could delete an object, so a file that may hide one is reported as unreadable.
//! Memory grows with the number of files and distinct ids, not with the size of the logs.

mod conversation;
#[cfg(unix)]
mod descriptors;
mod events;
mod files;
mod format;
mod json;
mod log_names;
pub mod profile;
mod progress;
mod reader;
mod references;
mod scanner;
mod sqlite;
#[cfg(test)]
mod tests;
mod uploads;
mod walk;
mod window;
mod zstd_frames;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::PathBuf;

pub use conversation::{Attachment, Conversation, Kind, Origin};
pub use progress::Observer;
pub use scanner::scan;
pub use uploads::{ProviderUpload, read_provider_uploads};

use crate::reference::Digest;
use profile::ReferenceRoot;

/// The paths that [`scan`] searches.
#[derive(Clone, Debug, Default)]
pub struct ScanTargets {
    /// Existing homes. Their stores, caches, installed packages and runtimes are excluded.
    pub homes: Vec<PathBuf>,
    /// The log and storage roots of those homes. Duplicates are searched once.
    pub roots: Vec<ReferenceRoot>,
    /// Additional files and directories that the user named.
    pub keep: Vec<PathBuf>,
}

/// The result of [`scan`].
#[derive(Debug, Default)]
pub struct History {
    /// Every digest that occurs as an id or a store path, except in the provider's upload index.
    pub referenced: HashSet<Digest>,
    /// Sorted by id. Several logs of one conversation give one entry.
    pub conversations: Vec<Conversation>,
    /// The paths that may hold more references. References found before a failure are counted.
    pub unreadable: Vec<Unreadable>,
    /// The number of files and databases that hold a conversation.
    pub log_count: usize,
    /// The paths that could not be searched, but are unlikely to hold references.
    pub skipped: Vec<Unreadable>,
    /// The names that follow a digest in a store path, such as `files/hh/h/<name>`. They are a best guess.
    pub cited_names: BTreeMap<Digest, BTreeSet<String>>,
    /// The entries of [`ScanTargets::keep`] that hold a conversation log outside the roots, and share none with
    /// an earlier entry.
    pub keep_paths_with_logs: Vec<PathBuf>,
    /// The same for files of any type.
    pub keep_paths_with_files: Vec<PathBuf>,
    /// The entries of [`ScanTargets::keep`] that hold at least one reference.
    pub keep_paths_with_references: Vec<PathBuf>,
}

/// A file or directory that could not be searched completely.
#[derive(Debug)]
pub struct Unreadable {
    /// An absolute path, or a `keep` path as it was given.
    pub path: PathBuf,
    /// The kind is `Unsupported` for a format that cannot be searched, and `InvalidData` for corrupt content.
    pub error: io::Error,
}

fn create_data_error(message: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message)
}
