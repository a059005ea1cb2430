//! Reads the index in which the DeepSeek provider records the images that it has uploaded.

use std::io;
use std::path::Path;

use serde::Deserialize;

use super::{Unreadable, create_data_error, files};
use crate::reference::Digest;

pub(super) const INDEX_DIRECTORY: &str = "llm-deepseek";
const INDEX_FILE_NAME: &str = "files-v3.json";
const MAX_INDEX_BYTES: u64 = 256 << 20;

/// A request image that the provider holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProviderUpload {
    /// The digest of the stored image that the request image was made from.
    pub digest: Digest,
    /// The provider's id of the upload.
    pub file_id: String,
    /// When the provider deletes it, in milliseconds since the Unix epoch.
    pub expires_at: u64,
}

#[derive(Deserialize)]
struct UploadIndex {
    records: Vec<UploadRecord>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct UploadRecord {
    attachment_id: String,
    file_id: String,
    expires_at: u64,
}

/// Returns the uploads that the index of `home` records, including expired ones. An absent index has none.
pub fn read_provider_uploads(home: &Path) -> Result<Vec<ProviderUpload>, Unreadable> {
    let path = home.join(INDEX_DIRECTORY).join(INDEX_FILE_NAME);
    read_index(&path).map_err(|error| Unreadable { path, error })
}

fn read_index(path: &Path) -> io::Result<Vec<ProviderUpload>> {
    let Some(text) = files::read_text_file(path, MAX_INDEX_BYTES)? else { return Ok(Vec::new()) };
    let index: UploadIndex = serde_json::from_str(&text).map_err(create_data_error)?;
    let convert_record = |record: UploadRecord| match Digest::parse(&record.attachment_id) {
        Ok(digest) => Ok(ProviderUpload { digest, file_id: record.file_id, expires_at: record.expires_at }),
        Err(_) => Err(create_data_error(format!("attachmentId {:?} is not an id", record.attachment_id))),
    };
    index.records.into_iter().map(convert_record).collect()
}
