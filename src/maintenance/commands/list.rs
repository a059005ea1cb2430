//! `list`: the objects of the selected store, with the conversations that use them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::{COMMAND_END, CommandResult, Details, SCAN_END};
use crate::error::Result;
use crate::maintenance::inspection::{ImageMetadata, read_image_metadata};
use crate::maintenance::plan::select_objects;
use crate::maintenance::progress::{map_concurrently, scale_progress};
use crate::maintenance::references::Block;
use crate::maintenance::scope::Extent;
use crate::maintenance::{ListOptions, Maintenance, ObjectId, Progress};
use crate::store::{Collection, Kind, Local};
use imaging::format::{MediaType, Size};

/// The end of the year 9999, since RFC 3339 has four digits for the year.
const MAX_TIMESTAMP: Duration = Duration::from_secs(253_402_300_799);

/// One row of a listing.
#[derive(Clone)]
pub struct ListedObject {
    /// The kind and the digest.
    pub object: ObjectId,
    /// The stored length.
    pub bytes: u64,
    /// When it was last saved, in RFC 3339 format.
    pub saved_at: String,
    /// The names in its references and aliases.
    pub names: Vec<String>,
    /// The ids of the conversations that attach or mention it.
    pub conversations: Vec<String>,
    /// An image's type, from its bytes or else from a reference.
    pub media_type: Option<MediaType>,
    /// An image's size, from its bytes or else from a reference.
    pub size: Option<Size>,
    /// `None` unless this machine has a copy that is an image.
    pub has_location: Option<bool>,
}

impl ListedObject {
    /// Replaces what the references say of an image with what its bytes say.
    pub(super) fn with_metadata(self, metadata: Option<ImageMetadata>) -> Self {
        let image = metadata.filter(|_| self.object.kind == Kind::Image);
        Self {
            media_type: image.and_then(|image| image.media_type).or(self.media_type),
            size: image.map(|image| image.size).or(self.size),
            has_location: metadata.map(|metadata| metadata.has_location),
            ..self
        }
    }
}

/// Whether a listing reads the bytes of the local images.
#[derive(Clone, Copy)]
pub(super) enum Inspection {
    Read,
    Skip,
}

struct LocalMetadata {
    alias_names: BTreeSet<String>,
    image: Option<ImageMetadata>,
}

impl Maintenance {
    /// Lists the objects in the selected directory and in the bucket of `options.s3`. Only the former are
    /// read.
    pub async fn list_objects(
        self: Arc<Self>,
        options: ListOptions,
        progress: Progress,
    ) -> CommandResult<Vec<ListedObject>> {
        self.build_listing(options, Inspection::Read, progress).await
    }

    pub(super) async fn build_listing(
        &self,
        options: ListOptions,
        inspection: Inspection,
        progress: Progress,
    ) -> CommandResult<Vec<ListedObject>> {
        let mut scope = self.resolve_scope(Extent::SelectedStore).await;
        let references =
            self.scan_references(&mut scope, &options.keep, scale_progress(&progress, 0, SCAN_END)).await?;
        let inventory = self.list_merged_inventory(&Collection::OBJECTS).await?;
        let selected = select_objects(&references, &inventory, &options, SystemTime::now())?;

        let objects = selected.iter().map(|&(object, _)| object).collect();
        let read_metadata =
            |object| read_local_metadata(self.store.local_backend().clone(), object, inspection);
        let metadata =
            map_concurrently(objects, &scale_progress(&progress, SCAN_END, COMMAND_END), read_metadata)
                .await?;
        let mut listing = Vec::new();
        for ((object, entry), LocalMetadata { alias_names, image }) in selected.into_iter().zip(metadata) {
            if options.with_location && !image.is_some_and(|image| image.has_location) {
                continue;
            }
            let blocks = references.get_blocks(object);
            let parse_media_type = |block: &Block| MediaType::parse(block.attachment.media_type.as_deref()?);
            let listed = ListedObject {
                object,
                bytes: entry.bytes,
                saved_at: format_timestamp(entry.modified),
                names: references.list_names(object).union(&alias_names).cloned().collect(),
                conversations: references.find_conversation_ids([object.digest]),
                media_type: blocks.iter().find_map(parse_media_type),
                size: blocks.iter().find_map(get_block_size),
                has_location: None,
            };
            listing.push(listed.with_metadata(image));
        }
        // The stores of a store scope are the first of every scope.
        let covered_stores = self.create_store_scope().find_stores(|_| true);
        Ok((listing, Details::new(scope, &covered_stores, references, [])))
    }
}

async fn read_local_metadata(
    local: Local,
    object: ObjectId,
    inspection: Inspection,
) -> Result<LocalMetadata> {
    let alias_names = match object.kind {
        Kind::File => local.list_alias_names(object.digest).await?,
        Kind::Image => BTreeSet::new(),
    };
    let image = match inspection {
        Inspection::Read => read_image_metadata(&local, object).await,
        Inspection::Skip => None,
    };
    Ok(LocalMetadata { alias_names, image })
}

fn get_block_size(Block { attachment, .. }: &Block) -> Option<Size> {
    Some(Size::new(u32::try_from(attachment.width?).ok()?, u32::try_from(attachment.height?).ok()?))
}

fn format_timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time.clamp(UNIX_EPOCH, UNIX_EPOCH + MAX_TIMESTAMP)).to_string()
}
