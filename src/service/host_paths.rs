//! The paths that a model's tools open.
//!
//! The harness asks for a path synchronously while it builds a request, and does not read the file. An
//! object that is only in the bucket is therefore fetched in the background, while the model responds.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use tokio::sync::Semaphore;

use crate::error::{Code, Result};
use crate::lock_mutex;
use crate::reference::{Digest, FileRef};
use crate::runtime::spawn_call;
use crate::store::{ANY_LENGTH, Key, Store};

/// Low, so that foreground downloads keep most of the bandwidth.
const MAX_CONCURRENT_FETCHES: usize = 4;
static FETCH_SLOTS: Semaphore = Semaphore::const_new(MAX_CONCURRENT_FETCHES);

/// Maps references to local paths, and fetches the objects that are only in the bucket.
pub struct HostPathResolver {
    store: Arc<Store>,
    /// Has an entry for each path whose fetch is running or has failed.
    fetch_states: Mutex<BTreeMap<PathBuf, FetchState>>,
}

#[derive(Clone, Copy, Default)]
struct FetchState {
    is_running: bool,
    has_failed: bool,
}

impl HostPathResolver {
    pub(super) fn new(store: Arc<Store>) -> Self {
        Self { store, fetch_states: Mutex::default() }
    }

    /// Returns the object's path, or `None` if the last fetch from the bucket failed.
    pub fn resolve_image_path(self: &Arc<Self>, digest: Digest) -> Option<PathBuf> {
        let store = self.store.clone();
        let key = Key::image(digest);
        let fetch = async move { store.verify(key, ANY_LENGTH).await.map(drop) };
        self.resolve_path(self.store.layout().entry_path(key), fetch)
    }

    /// As [`resolve_image_path`](Self::resolve_image_path), for the alias that has the file's name.
    pub fn resolve_file_path(self: &Arc<Self>, file: FileRef) -> Option<PathBuf> {
        let store = self.store.clone();
        let path = store.layout().alias_path(&file);
        self.resolve_path(path, async move {
            store.verify(Key::file(file.digest), file.length_range()).await?;
            store.add_alias(&file).await
        })
    }

    fn resolve_path(
        self: &Arc<Self>,
        path: PathBuf,
        fetch: impl Future<Output = Result<()>> + Send + 'static,
    ) -> Option<PathBuf> {
        if !self.store.has_bucket() || path.is_file() {
            return Some(path);
        }
        let previous_state = {
            let mut states = lock_mutex(&self.fetch_states);
            let state = states.entry(path.clone()).or_default();
            std::mem::replace(state, FetchState { is_running: true, ..*state })
        };
        if !previous_state.is_running {
            self.clone().spawn_fetch(path.clone(), fetch);
        }
        (!previous_state.has_failed).then_some(path)
    }

    fn spawn_fetch(self: Arc<Self>, path: PathBuf, fetch: impl Future<Output = Result<()>> + Send + 'static) {
        let queued_fetch = async {
            let _permit = FETCH_SLOTS.acquire().await;
            fetch.await
        };
        spawn_call(Code::ReadFailed, Box::pin(queued_fetch), move |result| {
            let mut states = lock_mutex(&self.fetch_states);
            match result {
                Ok(()) => states.remove(&path),
                Err(_) => states.insert(path, FetchState { is_running: false, has_failed: true }),
            };
        });
    }
}
