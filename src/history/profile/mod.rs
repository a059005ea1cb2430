//! Resolves the profiles of a home to their stores and to the roots of their logs, without running the harness.

mod expression;
mod layers;
mod roots;
mod rows;
mod stores;
mod yaml;

use std::path::{Path, PathBuf};
use std::{fmt, io};

use super::{create_data_error, files};
use crate::options::S3Options;
use crate::reference::Digest;

/// The result of [`resolve_configuration`].
#[derive(Clone, Debug, Default)]
pub struct HomeConfiguration {
    /// The stores of each profile. Profiles that share a store each have an entry.
    pub stores: Vec<ProfileStore>,
    /// Always includes `sessions` and `storages` in the home.
    pub roots: Vec<ReferenceRoot>,
    /// The settings that may hide more stores or roots.
    pub unresolved: Vec<Unresolved>,
}

/// A store that this plugin's row or the built-in backend's row configures.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProfileStore {
    /// `None` for the patch of a home that has no profile.
    pub profile: Option<String>,
    /// The absolute directory that contains `attachments/v1`.
    pub home: PathBuf,
    /// The validated bucket settings.
    pub s3: Option<S3Options>,
    /// Whether the profile saves to this store. An inactive store may hold older objects, or not exist.
    pub is_active: bool,
    /// Whether only a config that a later layer replaces names this store.
    pub is_replaced: bool,
}

/// A directory or database in which the harness keeps references.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReferenceRoot {
    /// An absolute path.
    pub path: PathBuf,
    /// Selects the rules for files that cannot be searched.
    pub kind: RootKind,
    /// `false` if the row is disabled or a later layer replaces the setting. The root may hold older files.
    pub is_required: bool,
}

/// The content of a [`ReferenceRoot`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RootKind {
    /// Conversation logs.
    Logs,
    /// Workspaces, automation tasks and other plugin data.
    Storage,
}

/// A configuration file that cannot be read, or a setting whose value is known only to a running harness.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unresolved {
    /// `None` if the entry is not specific to a profile.
    pub profile: Option<String>,
    /// The file that cannot be read, or that holds the setting.
    pub file: PathBuf,
    /// What the entry may hide.
    pub kind: UnresolvedKind,
    /// A clause without a final period. It never quotes an expression, which may hold a secret.
    pub cause: String,
}

/// What an [`Unresolved`] entry may hide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnresolvedKind {
    /// Both stores and roots.
    Configuration,
    /// A store's directory or bucket.
    Store,
    /// A log root or a storage root.
    Root(UnresolvedRoot),
}

/// Identifies a root whose path is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct UnresolvedRoot {
    /// The content of the root.
    pub kind: RootKind,
    /// The digest of the setting, so that profiles with the same setting share one root.
    pub fingerprint: Digest,
}

impl fmt::Display for Unresolved {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = match self.kind {
            UnresolvedKind::Configuration => "The configuration",
            UnresolvedKind::Store => "A store",
            UnresolvedKind::Root(_) => "A log or storage root",
        };
        let owner = self.profile.as_ref().map_or("the home".into(), |name| format!("profile {name:?}"));
        let file = self.file.display().to_string();
        write!(formatter, "{subject} of {owner} cannot be resolved from {file:?}: {}.", self.cause)
    }
}

/// Resolves every profile of `home`, which must be absolute. Without a profile, resolves the home's patch.
pub fn resolve_configuration(home: &Path) -> HomeConfiguration {
    let mut configuration = HomeConfiguration::default();
    for (name, kind) in [("sessions", RootKind::Logs), ("storages", RootKind::Storage)] {
        configuration.roots.push(ReferenceRoot { path: home.join(name), kind, is_required: true });
    }
    let directories = list_profile_directories(home).unwrap_or_else(|error| {
        let mut resolver = ProfileResolver { home, directory: None, configuration: &mut configuration };
        resolver.add_unresolved(UnresolvedKind::Configuration, &home.join("profiles"), error);
        Vec::new()
    });
    for directory in
        directories.iter().map(|path| Some(path.as_path())).chain(directories.is_empty().then_some(None))
    {
        ProfileResolver { home, directory, configuration: &mut configuration }.resolve_profile();
    }
    configuration
}

/// Returns the store that the harness saves to under `profile`.
///
/// Fails with [`io::ErrorKind::NotFound`] for an unknown profile, and `InvalidData` for an unresolved store.
pub fn resolve_active_store(home: &Path, profile: &str) -> io::Result<ProfileStore> {
    let directories = list_profile_directories(home)?;
    let Some(directory) = directories.iter().find(|directory| get_profile_name(directory) == profile) else {
        let names: Vec<_> = directories.iter().map(|directory| get_profile_name(directory)).collect();
        let names = if names.is_empty() { "none".into() } else { names.join(", ") };
        let message = format!("There is no profile {profile:?}. This home has: {names}.");
        return Err(io::Error::new(io::ErrorKind::NotFound, message));
    };
    let mut configuration = HomeConfiguration::default();
    ProfileResolver { home, directory: Some(directory), configuration: &mut configuration }.resolve_profile();
    configuration.stores.into_iter().find(|store| store.is_active).ok_or_else(|| {
        let entries =
            configuration.unresolved.iter().filter(|entry| !matches!(entry.kind, UnresolvedKind::Root(_)));
        create_data_error(entries.map(Unresolved::to_string).collect::<Vec<_>>().join(" "))
    })
}

/// Returns the directories in sorted order, including dangling symlinks.
fn list_profile_directories(home: &Path) -> io::Result<Vec<PathBuf>> {
    let parent = home.join("profiles");
    let mut directories = match parent.read_dir() {
        Err(error) if files::is_absent(&parent, &error) => return Ok(Vec::new()),
        entries => entries?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?,
    };
    directories.retain(|path| !path.is_file() && !path.ends_with("node_modules"));
    directories.sort();
    Ok(directories)
}

fn get_profile_name(directory: &Path) -> String {
    directory.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Adds the stores, roots and unresolved entries of one profile to `configuration`.
struct ProfileResolver<'a> {
    home: &'a Path,
    /// `None` resolves only the home's patch.
    directory: Option<&'a Path>,
    configuration: &'a mut HomeConfiguration,
}

impl ProfileResolver<'_> {
    fn resolve_profile(&mut self) {
        let composition = layers::compose_rows(self);
        stores::add_stores(self, &composition);
        for row in &composition.rows {
            roots::add_roots(self, row);
        }
    }

    fn profile_name(&self) -> Option<String> {
        self.directory.map(get_profile_name)
    }

    fn add_unresolved(&mut self, kind: UnresolvedKind, file: &Path, cause: impl fmt::Display) {
        let entry = Unresolved {
            profile: self.profile_name(),
            file: file.to_owned(),
            kind,
            cause: cause.to_string(),
        };
        if !self.configuration.unresolved.contains(&entry) {
            self.configuration.unresolved.push(entry);
        }
    }
}
