//! Records what maintenance cannot find from a home's configuration: the harness homes that use a store from
//! outside, and the buckets that the store has written to.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use tokio::task::block_in_place;

use super::{Backend, Collection, Content, Key, Layout, Local};
use crate::error::Result;
use crate::reference::Digest;

/// An entry that is keyed by the digest of its content.
pub(super) struct Record {
    store: Local,
    key: Key,
    content: Bytes,
    has_synced: AtomicBool,
}

impl Record {
    pub fn new(store: Local, collection: Collection, content: Vec<u8>) -> Self {
        let key = Key::new(collection, Digest::of(&content));
        Self { store, key, content: content.into(), has_synced: AtomicBool::new(false) }
    }

    pub async fn ensure_written(&self) -> Result<()> {
        // The store may have been replaced, or the record deleted, since the last call.
        if !self.has_synced.load(Ordering::Acquire) || self.store.stat(self.key).await?.is_none() {
            self.store.put(self.key, Content::Bytes(self.content.clone())).await?;
            self.has_synced.store(true, Ordering::Release);
        }
        Ok(())
    }
}

/// Writes the records of one harness home.
pub(super) struct HomeRecorder {
    pub harness_home: PathBuf,
    records: OnceLock<Vec<Record>>,
}

impl HomeRecorder {
    pub fn new(harness_home: PathBuf) -> Self {
        Self { harness_home, records: OnceLock::new() }
    }

    /// Does no I/O after the first call, unless the objects are outside the harness home.
    pub async fn record_home(&self, local: &Local) -> Result<()> {
        for record in self.records.get_or_init(|| block_in_place(|| self.create_records(local))) {
            record.ensure_written().await?;
        }
        Ok(())
    }

    /// One for `local` if it is external, and one for each store into which its object directories link.
    fn create_records(&self, local: &Local) -> Vec<Record> {
        let links = local.layout().list_object_links().into_iter();
        let linked_stores = links.filter_map(|link| Some(Local::new(link.target_home?)));
        let own_store = is_external_store(local.layout(), &self.harness_home).then(|| local.clone());
        let path = self.harness_home.to_string_lossy();
        let create_record = |store| Record::new(store, Collection::Homes, path.as_bytes().to_vec());
        own_store.into_iter().chain(linked_stores).map(create_record).collect()
    }
}

/// A store behind a symlink counts as external, since several homes may link to it.
fn is_external_store(layout: &Layout, harness_home: &Path) -> bool {
    let is_same_home = layout.home == harness_home
        || layout
            .home
            .canonicalize()
            .is_ok_and(|home| harness_home.canonicalize().is_ok_and(|other| home == other));
    !is_same_home || layout.root.ancestors().take(2).any(Path::is_symlink)
}
