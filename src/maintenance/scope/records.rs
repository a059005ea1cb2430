//! Adds the harness homes and the buckets that a store has recorded.

use std::path::PathBuf;

use tokio::task::block_in_place;

use super::{Location, ScopeResolver, ScopedStore, StoreState};
use crate::maintenance::{Gap, GapKind};
use crate::options::S3Options;
use crate::store::{Backend, Collection, Local};

const MAX_RECORD_BYTES: u64 = 64 << 10;

impl ScopeResolver<'_> {
    /// A record without an endpoint is not followed, since the server then depended on the environment.
    pub(super) async fn add_recorded_buckets(&mut self, local: &Local) {
        let records = local.list(Collection::Buckets).await.unwrap_or_else(|error| {
            let directory = local.layout().collection_directory(Collection::Buckets);
            let message = format!("The list of buckets in {directory:?} cannot be read: {error}");
            self.scope.add_gap(Gap::new(GapKind::UnreachableStore, message, "Check its permissions."));
            Vec::new()
        });
        for record in records {
            let record_path = local.layout().entry_path(record.key);
            let json = local.read(record.key, 0..=MAX_RECORD_BYTES).await.unwrap_or_default();
            let Ok(s3) = serde_json::from_slice::<S3Options>(&json) else {
                let message = format!("The record {record_path:?} of a bucket cannot be read");
                self.scope.add_gap(Gap::new(
                    GapKind::UnreachableStore,
                    message,
                    "Check its permissions, or delete it.",
                ));
                continue;
            };
            let has_endpoint = s3.endpoint.is_some();
            let location = Location::Bucket(s3);
            if self.scope.stores.iter().any(|store| store.location.to_string() == location.to_string()) {
                continue;
            }
            if has_endpoint {
                self.scope.stores.push(ScopedStore {
                    location,
                    state: StoreState::Available,
                    is_selected: false,
                    record_path: Some(record_path),
                });
            } else {
                let message = format!("The store has written to {location}, which no profile names");
                let remedy = format!("Add --s3 {location} or, if it holds no copy, delete {record_path:?}.");
                self.scope.add_gap(Gap::new(GapKind::UnreachableStore, message, remedy));
            }
        }
    }

    pub(super) async fn add_recorded_homes(&mut self, local: &Local) {
        let records = local.list(Collection::Homes).await.unwrap_or_else(|error| {
            let directory = local.layout().collection_directory(Collection::Homes);
            let message = format!("The list of homes in {directory:?} cannot be read: {error}");
            self.scope.add_gap(Gap::new(GapKind::UnreachableHome, message, "Check its permissions."));
            Vec::new()
        });
        for record in records {
            let home = match local.read(record.key, 0..=MAX_RECORD_BYTES).await {
                Ok(path) => block_in_place(|| check_recorded_home(&path)),
                Err(error) => {
                    Err(format!("The record of a home that uses the store cannot be read: {error}"))
                }
            };
            match home {
                Ok(home) => block_in_place(|| self.add_home(&home)),
                Err(message) => {
                    let record_path = local.layout().entry_path(record.key);
                    let remedy =
                        format!("Mount its disk or, if that home is gone for good, delete {record_path:?}.");
                    self.scope.add_gap(Gap::new(GapKind::UnreachableHome, message, remedy));
                }
            }
        }
    }
}

/// The error is the message of the gap. An empty directory may be the mount point of a missing disk.
fn check_recorded_home(record: &[u8]) -> Result<PathBuf, String> {
    let home = PathBuf::from(String::from_utf8_lossy(record).into_owned());
    let cause = match home.read_dir().map(|mut entries| entries.next()) {
        Ok(Some(_)) => return Ok(home),
        Ok(None) => "it is empty".to_owned(),
        Err(error) => error.to_string(),
    };
    Err(format!("The harness home {home:?} uses the store, and cannot be read: {cause}"))
}
