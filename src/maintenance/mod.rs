//! `list`, `doctor`, `erase`, `gc`, `verify` and `push`.
//!
//! A command takes three steps. `scope` finds the stores, homes and log roots, and records each one that it
//! cannot see as a [`Gap`]. A function in `plan` turns the scope, the `references` and the `inventory` into
//! steps or a [`Refusal`], with no I/O. `executor` rechecks and runs the steps, and is the only code that
//! changes a store.

mod commands;
mod executor;
mod gaps;
mod ids;
mod inspection;
mod inventory;
mod plan;
mod progress;
mod references;
mod scope;

pub use commands::{
    CollectedObject, CommandResult, DamagedObject, Details, DoctorReport, EraseOptions, EraseReport,
    GalleryPage, GalleryQuery, GcReport, ListedObject, RemainingCopy, SweepReport,
};
pub use gaps::{Failure, Gap, GapKind, Refusal};
pub use plan::{Finding, FindingKind, GalleryOrder, GcOptions, ListOptions, SortOrder};
pub use progress::Progress;

use std::io;
use std::sync::{Arc, Mutex};

use crate::error::Result;
use crate::history::profile;
use crate::options::{Environment, Options, resolve_home};
use crate::reference::Digest;
use crate::store::{Collection, Key, Kind, Stats, Store};

/// An image and a file with the same bytes are different objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectId {
    /// Whether it was saved as an image or as a file.
    pub kind: Kind,
    /// The digest of its bytes.
    pub digest: Digest,
}

impl ObjectId {
    fn key(self) -> Key {
        Key::object(self.kind, self.digest)
    }

    fn trash_key(self) -> Key {
        Key::new(Collection::Trash(self.kind), self.digest)
    }

    fn unavailable_key(self) -> Key {
        Key::new(Collection::Unavailable(self.kind), self.digest)
    }
}

/// The maintenance commands of one store, which the code calls the selected store.
pub struct Maintenance {
    options: Arc<Options>,
    store: Arc<Store>,
    /// Supplies the credentials and the proxy for the buckets of other profiles.
    environment: Environment,
    /// The latest scan of `read_gallery`, until it expires.
    gallery_snapshot: Mutex<Option<Arc<commands::GallerySnapshot>>>,
}

impl Maintenance {
    /// Does no I/O.
    pub fn new(options: Arc<Options>, store: Arc<Store>, environment: Environment) -> Self {
        Self { options, store, environment, gallery_snapshot: Mutex::default() }
    }

    /// Counts the files in the store's directory.
    pub async fn collect_stats(self: Arc<Self>) -> Result<Stats> {
        self.store.local_backend().collect_stats().await
    }
}

/// Opens the store that `options` select. With `options.profile`, the profile supplies the store's home, and
/// `options.s3` unless that is set.
///
/// For the plugin, `options.dsh_home` moves only the store: the logs stay in the home of the running harness.
pub fn open_store(options: &mut Options, environment: &Environment, is_plugin: bool) -> io::Result<Store> {
    let mut store_home = resolve_home(options.dsh_home.as_deref(), environment)?;
    let mut harness_home = store_home.clone();
    if let Some(name) = &options.profile {
        let profile_store = profile::resolve_active_store(&harness_home, name)?;
        store_home = profile_store.home;
        options.s3 = options.s3.take().or(profile_store.s3);
    } else if is_plugin
        && let Ok(host_home) = resolve_home(None, environment)
        && host_home != store_home
        && scope::is_harness_home(&host_home)
    {
        harness_home = host_home;
    }
    Store::new(store_home, harness_home, options, environment)
}
