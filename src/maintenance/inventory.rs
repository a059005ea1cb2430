//! Opens the stores of a scope, and lists their entries.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;

use super::scope::{Location, SELECTED_DIRECTORY, Scope, StoreIndex};
use super::{Maintenance, ObjectId};
use crate::error::{Error, Result};
use crate::reference::Digest;
use crate::store::{Backend, Collection, Entry, Key, Kind, Local, create_bucket_backend};

const CONNECTION_REMEDY: &str = "Check the connection and the credentials";

/// A snapshot of some of one store's entries.
#[derive(Clone, Default)]
pub struct Inventory(BTreeMap<Key, Entry>);

impl Inventory {
    pub fn get(&self, key: Key) -> Option<&Entry> {
        self.0.get(&key)
    }

    pub fn contains(&self, key: Key) -> bool {
        self.0.contains_key(&key)
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.0.values()
    }

    pub fn list_collection(&self, collection: Collection) -> impl Iterator<Item = &Entry> {
        let entries = self.0.range(Key::new(collection, Digest([0; 32]))..).map(|(_, entry)| entry);
        entries.take_while(move |entry| entry.key.collection == collection)
    }

    /// The stored images, then the stored files.
    pub fn list_objects(&self) -> impl Iterator<Item = (ObjectId, &Entry)> {
        Kind::ALL.into_iter().flat_map(move |kind| {
            let entries = self.list_collection(Collection::Objects(kind));
            entries.map(move |entry| (ObjectId { kind, digest: entry.key.digest }, entry))
        })
    }

    pub fn find_erased_marker(&self, ObjectId { kind, digest }: ObjectId) -> Option<&Entry> {
        Key::list_erased_markers(kind, digest)
            .filter_map(|key| self.get(key))
            .find(|marker| marker.erases(kind))
    }
}

impl Extend<Entry> for Inventory {
    fn extend<I: IntoIterator<Item = Entry>>(&mut self, entries: I) {
        self.0.extend(entries.into_iter().map(|entry| (entry.key, entry)));
    }
}

#[derive(Clone)]
pub enum StoreHandle {
    Directory(Local),
    Bucket(Arc<dyn Backend>),
    /// A bucket in a build without the `s3` feature.
    Unsupported(Error),
}

impl StoreHandle {
    pub fn backend(&self) -> Result<&dyn Backend> {
        match self {
            Self::Directory(local) => Ok(local),
            Self::Bucket(bucket) => Ok(&**bucket),
            Self::Unsupported(error) => Err(error.clone()),
        }
    }

    /// Whether this type of store has `collection`.
    pub fn has_collection(&self, collection: Collection) -> bool {
        matches!(self, Self::Directory(_))
            || matches!(collection, Collection::Objects(_) | Collection::Erased(_) | Collection::Derivations)
    }

    pub async fn list_inventory(&self, collections: &[Collection]) -> Result<Inventory> {
        let mut inventory = Inventory::default();
        for &collection in collections.iter().filter(|&&collection| self.has_collection(collection)) {
            inventory.extend(self.backend()?.list(collection).await?);
        }
        Ok(inventory)
    }
}

/// The backends of a scope's stores, at the same indexes. Cloning is cheap.
#[derive(Clone)]
pub struct StoreHandles {
    /// The handle at `SELECTED_DIRECTORY`.
    pub local: Local,
    handles: Arc<[StoreHandle]>,
}

impl StoreHandles {
    pub fn get(&self, index: StoreIndex) -> &StoreHandle {
        &self.handles[index]
    }

    /// Returns an inventory for each store of `scope`. A store that fails is marked unreachable, and the
    /// inventory of an unreachable store is empty.
    pub async fn list_inventories(&self, scope: &mut Scope, collections: &[Collection]) -> Vec<Inventory> {
        let indexes = scope.find_stores(|_| true);
        let results =
            join_all(indexes.iter().map(|&index| self.get(index).list_inventory(collections))).await;
        let mut inventories = vec![Inventory::default(); scope.stores.len()];
        for (index, result) in indexes.into_iter().zip(results) {
            match result {
                Ok(inventory) => inventories[index] = inventory,
                Err(error) => {
                    let remedy = match (self.get(index), &scope.stores[index].record_path) {
                        (StoreHandle::Directory(_), _) => "Check its permissions and its disk.".to_owned(),
                        (_, Some(path)) => {
                            format!("{CONNECTION_REMEDY} or, if it holds no copy, delete {path:?}.")
                        }
                        (_, None) => {
                            format!("{CONNECTION_REMEDY}, or remove the bucket from the configuration.")
                        }
                    };
                    let cause = error.cause.as_ref().map_or(error.message.clone(), ToString::to_string);
                    scope.mark_unreachable(index, cause, remedy);
                }
            }
        }
        inventories
    }
}

impl Maintenance {
    /// Does no I/O. The selected store's own backends are reused, so that their concurrency limits hold.
    pub(super) fn open_stores(&self, scope: &Scope) -> StoreHandles {
        let local = self.store.local_backend().clone();
        let handles = scope.stores.iter().enumerate().map(|(index, store)| match &store.location {
            Location::Directory(_) if index == SELECTED_DIRECTORY => StoreHandle::Directory(local.clone()),
            Location::Directory(home) => StoreHandle::Directory(Local::new(home.clone())),
            Location::Bucket(s3) => match self.store.bucket_backend() {
                Some(bucket) if self.options.s3.as_ref() == Some(s3) => StoreHandle::Bucket(bucket.clone()),
                _ => create_bucket_backend(s3, &self.environment).map_or_else(
                    |error| StoreHandle::Unsupported(Error::read_failed(error)),
                    StoreHandle::Bucket,
                ),
            },
        });
        StoreHandles { handles: handles.collect(), local }
    }

    /// Lists the selected directory and, with `options.s3`, that bucket. A local entry replaces the bucket's.
    pub(super) async fn list_merged_inventory(&self, collections: &[Collection]) -> Result<Inventory> {
        let scope = self.create_store_scope();
        let stores = self.open_stores(&scope);
        let mut merged = Inventory::default();
        for index in (0..scope.stores.len()).rev() {
            merged.0.append(&mut stores.get(index).list_inventory(collections).await?.0);
        }
        Ok(merged)
    }
}
