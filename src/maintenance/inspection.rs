//! Reads objects for `list` and `doctor`. Nothing is fetched into a store or restored from the trash.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::ObjectId;
use super::inventory::StoreHandles;
use super::plan::{BucketCopy, CopyState, ObjectCheck};
use super::references::Block;
use super::scope::StoreIndex;
use crate::error::{Code, Result};
use crate::options::MIB;
use crate::reference::FileRef;
use crate::runtime::inspect_file;
use crate::store::{ANY_LENGTH, Backend, Entry, Key, Kind, Local};
use imaging::format::{Format, Header, MediaType, Size};

/// A longer object is not read into memory, so it is not searched for a location.
const MAX_INSPECTED_BYTES: u64 = 1024 * MIB;
/// Enough of a file to detect an image format.
const SIGNATURE_BYTES: u64 = 4096;

/// What the headers and the metadata of an image say.
#[derive(Clone, Copy)]
pub struct ImageMetadata {
    /// `None` for a format that is not stored as an image, such as HEIC.
    pub media_type: Option<MediaType>,
    pub size: Size,
    pub has_location: bool,
}

/// Returns `None` unless the local copy is a readable image, which a file may be too. Nothing is hashed. An
/// image is read whole, since a location may follow its pixels.
pub async fn read_image_metadata(local: &Local, object: ObjectId) -> Option<ImageMetadata> {
    check_signature(local, object).await.ok()?;
    local.stat(object.key()).await.ok()?.filter(|entry| entry.bytes <= MAX_INSPECTED_BYTES)?;
    parse_image_metadata(local.read_unverified(object.key(), MAX_INSPECTED_BYTES).await.ok()?.into()).await
}

/// Fails for a file that does not start like an image, without reading the rest of it.
pub async fn check_signature(local: &Local, object: ObjectId) -> Result<()> {
    if object.kind == Kind::File {
        Format::detect(&local.read_unverified(object.key(), SIGNATURE_BYTES).await?)?;
    }
    Ok(())
}

async fn parse_image_metadata(data: Bytes) -> Option<ImageMetadata> {
    let header = Header::probe(&data).ok()?;
    let (_, inspection) = inspect_file(data).await.ok()?;
    let has_location = inspection.ok()?.has_location;
    Some(ImageMetadata { media_type: header.format.media_type(), size: header.size, has_location })
}

/// What the inventory of a bucket has for an object.
pub struct BucketListing {
    pub store: StoreIndex,
    pub copy: Option<Entry>,
    pub has_marker: bool,
}

/// The inputs of [`check_object`].
pub struct CheckRequest {
    pub object: ObjectId,
    pub blocks: Vec<Block>,
    /// The key of the local erased marker, if there is one.
    pub erased_marker: Option<Key>,
    pub has_unavailable_marker: bool,
    pub buckets: Vec<BucketListing>,
}

/// The bytes of an intact image, or only the length of an intact file.
struct VerifiedContent {
    byte_count: u64,
    image_data: Option<Bytes>,
}

/// Hashes the copies that decide the diagnosis, which for an attached object include each bucket's. Fails if a
/// bucket does, since that would repeat for every other object.
pub async fn check_object(stores: StoreHandles, request: CheckRequest) -> Result<ObjectCheck> {
    let CheckRequest { object, blocks, erased_marker, has_unavailable_marker, buckets } = request;
    let local = &stores.local;
    let mut check = ObjectCheck::new(object);
    let must_verify = !blocks.is_empty() || erased_marker.is_some() || has_unavailable_marker;
    let mut content = None;

    if local.stat(object.key()).await?.is_some() {
        check.local = CopyState::Unverified;
        if must_verify {
            check.local = classify_copy(verify_copy(local, object.kind, object.key()).await, &mut content);
        }
        let metadata = match content.as_ref().and_then(|content: &VerifiedContent| content.image_data.clone())
        {
            Some(data) => parse_image_metadata(data).await,
            None => read_image_metadata(local, object).await,
        };
        check.has_location = metadata.is_some_and(|metadata| metadata.has_location);
    }
    if matches!(check.local, CopyState::Absent | CopyState::Damaged | CopyState::Unreadable) {
        check.trash = classify_copy(verify_copy(local, object.kind, object.trash_key()).await, &mut content);
    }
    if object.kind == Kind::File
        && must_verify
        && content.is_none()
        && let Ok(Some(alias)) = local.find_intact_alias(object.digest).await
    {
        check.has_intact_alias = true;
        content = Some(VerifiedContent { byte_count: alias.bytes.unwrap_or_default(), image_data: None });
    }
    for BucketListing { store, copy, has_marker } in buckets {
        let local_byte_count =
            content.as_ref().filter(|_| check.local == CopyState::Intact).map(|content| content.byte_count);
        let state = match (copy, local_byte_count) {
            (None, _) => CopyState::Absent,
            (Some(copy), Some(byte_count)) if copy.bytes != byte_count => CopyState::Damaged,
            (Some(_), _)
                if !has_marker && blocks.is_empty() && (local_byte_count.is_some() || !must_verify) =>
            {
                CopyState::Unverified
            }
            (Some(_), _) => {
                match verify_copy(stores.get(store).backend()?, object.kind, object.key()).await {
                    Err(error) if error.code == Code::ReadFailed => {
                        return Err(error.with_digest(object.digest));
                    }
                    result => classify_copy(result, &mut content),
                }
            }
        };
        check.buckets.push(BucketCopy { store, state });
    }
    if let Some(key) = erased_marker {
        // Without the record the marker stays, which is the safe result.
        check.erasure_record = local.read_erasure_record(key).await.unwrap_or_default();
    }

    let Some(content) = content else { return Ok(check) };
    let mut matching_names = BTreeSet::new();
    for block in &blocks {
        let reference = block.to_reference();
        let has_header = |data: &[u8]| reference.verify_header(data).is_ok();
        if reference.bytes != Some(content.byte_count)
            || !content.image_data.as_deref().is_none_or(has_header)
        {
            check.mismatched_fingerprints.insert(reference.fingerprint());
        } else if object.kind == Kind::File && check.local == CopyState::Intact {
            matching_names.insert(block.attachment.name.clone().unwrap_or_default());
        }
    }
    for name in matching_names {
        if local.verify_alias(&FileRef::new(object.digest, content.byte_count, Some(&name))).await.is_err() {
            check.broken_aliases.insert(name);
        }
    }
    Ok(check)
}

async fn verify_copy(backend: &dyn Backend, kind: Kind, key: Key) -> Result<VerifiedContent> {
    if kind == Kind::File {
        return Ok(VerifiedContent { byte_count: backend.verify(key, ANY_LENGTH).await?, image_data: None });
    }
    let data = backend.read(key, 0..=MAX_INSPECTED_BYTES).await?;
    Ok(VerifiedContent { byte_count: data.len() as u64, image_data: Some(data.into()) })
}

/// Moves the content of an intact copy to `content`.
fn classify_copy(result: Result<VerifiedContent>, content: &mut Option<VerifiedContent>) -> CopyState {
    match result.map_err(|error| error.code) {
        Ok(verified) => {
            *content = Some(verified);
            CopyState::Intact
        }
        Err(Code::NotFound | Code::Erased) => CopyState::Absent,
        Err(Code::Corrupt) => CopyState::Damaged,
        Err(_) => CopyState::Unreadable,
    }
}
