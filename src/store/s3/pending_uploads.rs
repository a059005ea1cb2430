//! Joins concurrent uploads of one key. Providers limit the rate of writes to a key, R2 to one a second.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::OnceCell;

use crate::error::{Code, Result};
use crate::lock_mutex;
use crate::store::{Collection, Key};

/// Empty while the upload runs. If its caller is cancelled, a waiting caller uploads its own content.
type UploadResult = OnceCell<Result<()>>;

#[derive(Default)]
pub struct PendingUploads(Mutex<HashMap<Key, Weak<UploadResult>>>);

impl PendingUploads {
    /// Runs `upload`, unless one of `key` that is in progress fails, or succeeds and `is_stored` confirms that.
    pub async fn run_or_join(
        &self,
        key: Key,
        upload: impl Future<Output = Result<()>>,
        is_stored: impl Future<Output = bool>,
    ) -> Result<()> {
        // The key of a marker does not determine its content.
        if matches!(key.collection, Collection::Erased(_)) {
            return upload.await;
        }
        let mut upload = pin!(upload);
        let mut has_uploaded = false;
        let run_upload = async {
            has_uploaded = true;
            match upload.as_mut().await {
                // This caller's content is damaged or gone, which says nothing of another caller's.
                Err(error) if error.code != Code::WriteFailed => Err(error),
                result => Ok(result),
            }
        };
        self.get_or_insert(key).get_or_try_init(|| run_upload).await?.clone()?;
        if has_uploaded || is_stored.await { Ok(()) } else { upload.await }
    }

    fn get_or_insert(&self, key: Key) -> Arc<UploadResult> {
        let mut uploads = lock_mutex(&self.0);
        if let Some(result) = uploads.get(&key).and_then(Weak::upgrade).filter(|result| !result.initialized())
        {
            return result;
        }
        // Finished uploads are removed when the map is full, which takes amortized constant time.
        if uploads.len() == uploads.capacity() {
            uploads.retain(|_, result| result.strong_count() > 0);
            let pending_count = uploads.len();
            uploads.reserve(pending_count);
        }
        let result = Arc::default();
        uploads.insert(key, Arc::downgrade(&result));
        result
    }
}
