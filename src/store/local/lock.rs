//! Serializes the processes that move objects to the trash or delete them from it.

use std::fs::{File, TryLockError};
use std::time::Duration;

use super::{Local, ignore_not_found, platform};
use crate::error::{Error, Result};

const LOCK_FILE_NAME: &str = "gc.lock";
const RETRY_INTERVAL: Duration = Duration::from_millis(20);

impl Local {
    /// Waits for the lock, which is held until the file is dropped or its process dies. Returns `None`
    /// if the store does not exist yet, or its filesystem has no locks.
    pub async fn lock_trash(&self) -> Result<Option<File>> {
        let open_lock_file = self.run_write(|disk| {
            // A lock file would make an empty mount point look like a store.
            if disk.layout.find_unmounted_path().is_some() {
                return Ok(None);
            }
            let path = disk.layout.root.join(LOCK_FILE_NAME);
            let file = ignore_not_found(File::options().write(true).create(true).truncate(false).open(path))?;
            Ok(file.inspect(|file| {
                platform::set_writable(file, true);
                platform::inherit_file_owner(file, &disk.layout.root);
            }))
        });
        let describe_error = |error: Error| Error {
            message: format!("attachments/v1/{LOCK_FILE_NAME} cannot be opened; check its owner. {error}"),
            ..error
        };
        let Some(file) = open_lock_file.await.map_err(describe_error)? else { return Ok(None) };
        // Polls, because a blocking wait could not be cancelled.
        loop {
            match platform::try_lock(&file) {
                Err(TryLockError::WouldBlock) => tokio::time::sleep(RETRY_INTERVAL).await,
                result => return Ok(result.ok().map(|()| file)),
            }
        }
    }
}
