//! Finds the stores, harness homes and log roots that a command must cover.

mod records;

use std::fmt;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use tokio::task::block_in_place;

use super::{Gap, GapKind, Maintenance, Refusal};
use crate::error::Code;
use crate::history::profile::{self, ProfileStore, ReferenceRoot, Unresolved, UnresolvedKind};
use crate::options::S3Options;
use crate::store::{Layout, Local};

/// An index into [`Scope::stores`].
pub type StoreIndex = usize;

/// The index of the selected store's directory.
pub const SELECTED_DIRECTORY: StoreIndex = 0;

/// Where a store keeps its objects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    /// The home whose `attachments/v1` and `cache/attachments` hold them.
    Directory(PathBuf),
    Bucket(S3Options),
}

/// Equal for two spellings of a bucket's prefix or endpoint, so the text also identifies the bucket.
impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let s3 = match self {
            Self::Directory(home) => return Layout::new(home.clone()).root.display().fmt(formatter),
            Self::Bucket(s3) => s3,
        };
        write!(formatter, "s3://{}", s3.bucket)?;
        for segment in
            s3.prefix.as_deref().unwrap_or_default().split('/').filter(|segment| !segment.is_empty())
        {
            write!(formatter, "/{segment}")?;
        }
        // In another style, the same endpoint gives other keys.
        let qualifier = if s3.has_custom_domain() { "the custom domain " } else { "" };
        s3.endpoint
            .iter()
            .try_for_each(|endpoint| write!(formatter, " at {qualifier}{}", endpoint.trim_end_matches('/')))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreState {
    Available,
    /// A harness home's own store that has not been created yet.
    NotCreated,
    /// The scope has a gap for it.
    Unreachable,
}

#[derive(Clone, Debug)]
pub struct ScopedStore {
    pub location: Location,
    pub state: StoreState,
    /// The selected directory, or its bucket: that of the options, or else each that a profile pairs with it.
    pub is_selected: bool,
    /// The record of a bucket that no configuration names.
    pub record_path: Option<PathBuf>,
}

impl ScopedStore {
    pub fn is_bucket(&self) -> bool {
        matches!(self.location, Location::Bucket(_))
    }
}

/// Which harness homes a scope includes. It always includes every store of those homes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// The homes that use the selected store.
    SelectedStore,
    /// Transitively, the homes that use any store in the scope.
    AllStores,
}

#[derive(Debug, Default)]
pub struct Scope {
    /// The selected directory comes first, then the bucket of `options.s3`, if that is set.
    pub stores: Vec<ScopedStore>,
    /// The existing homes whose files may hold references.
    pub homes: Vec<PathBuf>,
    pub roots: Vec<ReferenceRoot>,
    pub gaps: Vec<Gap>,
}

impl Scope {
    pub fn add_gap(&mut self, gap: Gap) {
        if !self.gaps.contains(&gap) {
            self.gaps.push(gap);
        }
    }

    pub fn mark_unreachable(
        &mut self,
        index: StoreIndex,
        cause: impl fmt::Display,
        remedy: impl Into<String>,
    ) {
        let store = &mut self.stores[index];
        store.state = StoreState::Unreachable;
        let message = format!("The store {} cannot be reached: {cause}", store.location);
        let gap = Gap::new(GapKind::UnreachableStore, message, remedy);
        self.gaps.push(Gap { hides_selected_store: store.is_selected, ..gap });
    }

    /// The indexes of the stores for which `predicate` holds, without the unreachable ones.
    pub fn find_stores(&self, predicate: impl Fn(&ScopedStore) -> bool) -> Vec<StoreIndex> {
        let is_match = |store: &ScopedStore| store.state != StoreState::Unreachable && predicate(store);
        (0..self.stores.len()).filter(|&index| is_match(&self.stores[index])).collect()
    }

    fn add_store(&mut self, location: Location, is_selected: bool) {
        let is_same = |store: &&mut ScopedStore| match (&store.location, &location) {
            (Location::Directory(home), Location::Directory(other)) => is_same_path(home, other),
            (known, _) => known.to_string() == location.to_string(),
        };
        match self.stores.iter_mut().find(is_same) {
            Some(store) => store.is_selected |= is_selected,
            None => self.stores.push(ScopedStore {
                location,
                state: StoreState::Available,
                is_selected,
                record_path: None,
            }),
        }
    }
}

impl Maintenance {
    /// The selected directory and the bucket of `options.s3` only, for commands that read no log.
    pub(super) fn create_store_scope(&self) -> Scope {
        let mut scope = Scope::default();
        scope.add_store(Location::Directory(self.store.layout().home.clone()), true);
        if let Some(s3) = &self.options.s3 {
            scope.add_store(Location::Bucket(s3.clone()), true);
        }
        scope
    }

    /// Refuses if the selected directory cannot be reached, since it would be listed as empty.
    pub(super) fn check_selected_directory(&self, code: Code, summary: &'static str) -> Result<(), Refusal> {
        let mut resolver = ScopeResolver { maintenance: self, scope: self.create_store_scope() };
        block_in_place(|| resolver.check_directory(SELECTED_DIRECTORY, &self.store.layout().home));
        Refusal::check_gaps(code, summary, resolver.scope.gaps.iter().filter(|gap| gap.hides_selected_store))
    }

    /// Reads configuration and directories, but contacts no bucket.
    pub(super) async fn resolve_scope(&self, extent: Extent) -> Scope {
        // Best effort: a save repeats this and fails with the error, and a read-only store needs no record.
        let _ = self.store.record_harness_home().await;
        let mut resolver = ScopeResolver { maintenance: self, scope: self.create_store_scope() };
        block_in_place(|| resolver.add_home(self.store.harness_home()));
        // Each home appends its stores, so this loop is a breadth-first search.
        let mut index = SELECTED_DIRECTORY;
        while let Some(store) = resolver.scope.stores.get(index) {
            if let Location::Directory(home) = store.location.clone() {
                block_in_place(|| resolver.check_directory(index, &home));
                let is_reachable = resolver.scope.stores[index].state != StoreState::Unreachable;
                if is_reachable && (index == SELECTED_DIRECTORY || extent == Extent::AllStores) {
                    resolver.add_users(index, &home).await;
                }
            }
            index += 1;
        }
        // Last, so that a record is used only for a bucket that no configuration names.
        for index in resolver.scope.find_stores(|_| extent == Extent::AllStores) {
            if let Location::Directory(home) = resolver.scope.stores[index].location.clone() {
                resolver.add_recorded_buckets(&Local::new(home)).await;
            }
        }
        resolver.scope
    }
}

struct ScopeResolver<'a> {
    maintenance: &'a Maintenance,
    scope: Scope,
}

impl ScopeResolver<'_> {
    fn has_home(&self, home: &Path) -> bool {
        self.scope.homes.iter().any(|known| is_same_path(known, home))
    }

    /// Whether the options leave it open which bucket belongs to the selected directory.
    fn infers_bucket(&self) -> bool {
        self.maintenance.options.profile.is_none() && self.maintenance.options.s3.is_none()
    }

    /// Adds a home with its own store, and with the stores and roots of all its profiles.
    fn add_home(&mut self, home: &Path) {
        if self.has_home(home) || matches!(home.try_exists(), Ok(false)) {
            return;
        }
        self.scope.homes.push(home.to_owned());
        // Objects that were saved before a profile moved the store are still in the home's own.
        self.scope.add_store(Location::Directory(home.to_owned()), false);
        let configuration = profile::resolve_configuration(home);
        self.scope.roots.extend(configuration.roots);
        for store in configuration.stores {
            self.add_profile_store(home, store);
        }
        for unresolved in configuration.unresolved {
            self.add_unresolved(home, &unresolved);
        }
    }

    fn add_profile_store(&mut self, harness_home: &Path, store: ProfileStore) {
        let selected = &self.maintenance.store;
        let is_selected = is_same_path(&store.home, &selected.layout().home)
            || is_same_path(&Layout::new(store.home.clone()).root, &selected.layout().root);
        let options = &self.maintenance.options;
        let is_shown = is_selected && (store.s3.is_none() || options.s3.is_some());
        if let Some(name) = &store.profile
            && store.is_active
            && !is_shown
            && options.profile.is_none()
            && harness_home == selected.harness_home()
        {
            let message = format!("The profile {name:?} keeps its attachments elsewhere");
            let remedy = format!("Add --profile {name} to reach them.");
            self.scope.add_gap(Gap::new(GapKind::UnselectedStore, message, remedy));
        }
        self.scope.add_store(Location::Directory(store.home), false);
        if let Some(s3) = store.s3 {
            self.scope
                .add_store(Location::Bucket(s3), is_selected && !store.is_replaced && self.infers_bucket());
        }
    }

    fn add_unresolved(&mut self, harness_home: &Path, unresolved: &Unresolved) {
        let gap = match unresolved.kind {
            UnresolvedKind::Configuration => {
                Gap::new(GapKind::UnreadableConfiguration, unresolved, "Repair that file.")
            }
            UnresolvedKind::Store => Gap::new(
                GapKind::UnresolvedStore,
                unresolved,
                "It may name a bucket or a directory: set the variables that it reads, or write a literal value with an absolute path.",
            ),
            UnresolvedKind::Root(root) => {
                let remedy = "Name each such directory with its own --keep, or write an absolute path.";
                Gap { root: Some(root), ..Gap::new(GapKind::UnresolvedRoot, unresolved, remedy) }
            }
        };
        let hides_selected_store = gap.kind.hides_copies()
            && harness_home == self.maintenance.store.harness_home()
            && self.infers_bucket();
        self.scope.add_gap(Gap { hides_selected_store, ..gap });
    }

    /// A missing store outside the harness homes cannot be told from one on a disk that is not mounted.
    fn check_directory(&mut self, index: StoreIndex, home: &Path) {
        let layout = Layout::new(home.to_owned());
        if let Some(path) = layout.find_unmounted_path() {
            return self.scope.mark_unreachable(index, describe_unmounted_path(&path), MOUNT_REMEDY);
        }
        if let Some(path) = layout.find_unmounted_cache_path() {
            let message = format!("The cache cannot be reached: {}", describe_unmounted_path(&path));
            self.scope.add_gap(Gap::new(GapKind::UnreachableStore, message, MOUNT_REMEDY));
        }
        match layout.root.read_dir() {
            Ok(_) => {}
            Err(error) if error.kind() != ErrorKind::NotFound => {
                self.scope.mark_unreachable(index, error, "Check its permissions and its disk.");
            }
            Err(_) if self.has_home(home) || home == self.maintenance.store.harness_home() => {
                self.scope.stores[index].state = StoreState::NotCreated;
            }
            Err(_) => {
                let remedy = "Mount its disk or, if it holds no attachment, create that directory.";
                self.scope.mark_unreachable(index, "it does not exist", remedy);
            }
        }
    }

    /// Adds the home that contains the store, and the homes that the store records.
    async fn add_users(&mut self, index: StoreIndex, store_home: &Path) {
        let local = Local::new(store_home.to_owned());
        block_in_place(|| {
            if index == SELECTED_DIRECTORY || is_harness_home(store_home) {
                self.add_home(store_home);
            }
            if let Ok(root) = local.layout().root.canonicalize()
                && let Some(link_target_home) = root.ancestors().nth(2)
                && Layout::new(link_target_home.to_owned()).root == root
                && is_harness_home(link_target_home)
            {
                self.add_home(link_target_home);
            }
        });

        self.add_recorded_homes(&local).await;
        for link in block_in_place(|| local.layout().list_object_links()) {
            let Some(home) = link.target_home else {
                let message = format!(
                    "{:?} is a symlink, so other homes that link to its target are unknown",
                    link.path
                );
                self.scope.add_gap(Gap::new(
                    GapKind::SkippedPath,
                    message,
                    "If there are any, name them with --keep.",
                ));
                continue;
            };
            block_in_place(|| self.add_home(&home));
            self.add_recorded_homes(&Local::new(home)).await;
        }
    }
}

const MOUNT_REMEDY: &str =
    "Mount its disk or, if nothing was stored there, remove it or create a file in it.";

/// Whether a harness has run in `home`, as opposed to a directory that only holds a store.
pub fn is_harness_home(home: &Path) -> bool {
    ["profiles", "sessions"].iter().any(|name| home.join(name).symlink_metadata().is_ok())
}

fn describe_unmounted_path(path: &Path) -> String {
    if path.exists() {
        format!("the directory {path:?} is empty")
    } else {
        format!("the symlink {path:?} is dangling")
    }
}

fn is_same_path(path: &Path, other_path: &Path) -> bool {
    path == other_path || matches!((path.canonicalize(), other_path.canonicalize()), (Ok(a), Ok(b)) if a == b)
}
