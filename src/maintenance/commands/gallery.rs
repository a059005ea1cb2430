//! `list`, one page at a time. The logs are scanned once, and only the objects of a page are read.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::task::block_in_place;

use super::list::Inspection;
use super::{COMMAND_END, Details, ListedObject, SCAN_END};
use crate::error::{Code, Error, Result};
use crate::history::Conversation;
use crate::lock_mutex;
use crate::maintenance::inspection::{ImageMetadata, check_signature, read_image_metadata};
use crate::maintenance::plan::{matches_search, order_rows};
use crate::maintenance::progress::{ignore_progress, map_concurrently, scale_progress};
use crate::maintenance::{GalleryOrder, Gap, ListOptions, Maintenance, ObjectId, Progress};
use crate::options::MIB;
use crate::reference::Digest;
use crate::store::{Backend, Collection, Key, Kind};

/// The time for which later pages reuse a scan.
const SNAPSHOT_LIFETIME: Duration = Duration::from_mins(10);
/// A longer object is not read into memory for a preview.
const MAX_PREVIEW_SOURCE_BYTES: u64 = 256 * MIB;

/// Selects one page. An object is selected if it passes every filter that is set.
pub struct GalleryQuery {
    /// Part of a name, in any case, or the start of an id. Empty matches everything.
    pub search: String,
    /// Only objects that carry coordinates. This reads every local image.
    pub with_location: bool,
    /// Only objects that no conversation attaches or mentions.
    pub without_conversation: bool,
    /// The order of the rows.
    pub order: GalleryOrder,
    /// The number of rows to skip.
    pub offset: usize,
    /// The maximum number of rows.
    pub limit: usize,
    /// Scans again, even if an earlier call's scan has not expired.
    pub rescan: bool,
}

/// One tile.
pub struct GalleryRow {
    /// The object that it shows.
    pub object: ListedObject,
    /// The id of the conversation that it is listed under.
    pub group: Option<String>,
}

/// The result of a [`GalleryQuery`].
pub struct GalleryPage {
    /// At most `limit` rows.
    pub rows: Vec<GalleryRow>,
    /// The conversations that `rows` name.
    pub conversations: Vec<Conversation>,
    /// The rows of all pages.
    pub row_count: usize,
    /// The distinct objects of all pages.
    pub object_count: usize,
    /// Their total length.
    pub bytes: u64,
    /// What the scan could not see.
    pub gaps: Vec<Gap>,
}

/// The result of one scan.
pub struct GallerySnapshot {
    objects: Vec<ListedObject>,
    /// Parallel to `objects`, and filled on demand.
    metadata: Vec<OnceLock<Option<ImageMetadata>>>,
    details: Details,
}

impl Maintenance {
    /// Changes nothing in the store.
    pub async fn read_gallery(
        self: Arc<Self>,
        query: GalleryQuery,
        progress: Progress,
    ) -> Result<GalleryPage> {
        let snapshot = self.load_snapshot(query.rescan, scale_progress(&progress, 0, SCAN_END)).await?;
        let GallerySnapshot { objects, metadata, details } = &*snapshot;
        let get_metadata = |index: usize| metadata[index].get().copied().flatten();

        let search = query.search.trim().to_lowercase();
        let is_selected = |listed: &ListedObject| {
            (!query.without_conversation || listed.conversations.is_empty())
                && matches_search(listed, &search)
        };
        let mut selected: Vec<_> =
            block_in_place(|| (0..objects.len()).filter(|&index| is_selected(&objects[index])).collect());
        if query.with_location {
            self.inspect_objects(&snapshot, &selected, scale_progress(&progress, SCAN_END, COMMAND_END))
                .await?;
            selected.retain(|&index| get_metadata(index).is_some_and(|image| image.has_location));
        }
        let all_rows = block_in_place(|| order_rows(objects, &selected, &details.conversations, query.order));
        let page_rows: Vec<_> = all_rows.iter().skip(query.offset).take(query.limit).collect();
        let page_objects: Vec<_> = page_rows.iter().map(|row| row.object).collect();
        self.inspect_objects(&snapshot, &page_objects, ignore_progress()).await?;

        let conversation_ids: BTreeSet<_> =
            page_objects.iter().flat_map(|&index| &objects[index].conversations).collect();
        let conversations =
            details.conversations.iter().filter(|conversation| conversation_ids.contains(&conversation.id));
        let rows = page_rows.into_iter().map(|row| GalleryRow {
            object: objects[row.object].clone().with_metadata(get_metadata(row.object)),
            group: row.conversation.map(|index| details.conversations[index].id.clone()),
        });
        Ok(GalleryPage {
            rows: rows.collect(),
            conversations: conversations.cloned().collect(),
            row_count: all_rows.len(),
            object_count: selected.len(),
            bytes: selected.iter().map(|&index| objects[index].bytes).sum(),
            gaps: details.gaps.clone(),
        })
    }

    async fn load_snapshot(
        self: &Arc<Self>,
        rescan: bool,
        progress: Progress,
    ) -> Result<Arc<GallerySnapshot>> {
        if let Some(snapshot) = lock_mutex(&self.gallery_snapshot).clone().filter(|_| !rescan) {
            return Ok(snapshot);
        }
        let (objects, details) =
            self.build_listing(ListOptions::default(), Inspection::Skip, progress).await?;
        let metadata = objects.iter().map(|_| OnceLock::new()).collect();
        let snapshot = Arc::new(GallerySnapshot { objects, metadata, details });
        *lock_mutex(&self.gallery_snapshot) = Some(snapshot.clone());

        let maintenance = Arc::downgrade(self);
        let expiring = Arc::downgrade(&snapshot);
        tokio::spawn(async move {
            tokio::time::sleep(SNAPSHOT_LIFETIME).await;
            if let Some(maintenance) = maintenance.upgrade() {
                lock_mutex(&maintenance.gallery_snapshot)
                    .take_if(|current| Arc::downgrade(current).ptr_eq(&expiring));
            }
        });
        Ok(snapshot)
    }

    async fn inspect_objects(
        &self,
        snapshot: &Arc<GallerySnapshot>,
        indexes: &[usize],
        progress: Progress,
    ) -> Result<()> {
        let pending = indexes.iter().copied().filter(|&index| snapshot.metadata[index].get().is_none());
        let inspect_object = |index: usize| {
            let local = self.store.local_backend().clone();
            let snapshot = snapshot.clone();
            async move {
                let metadata = read_image_metadata(&local, snapshot.objects[index].object).await;
                snapshot.metadata[index].get_or_init(|| metadata);
                Ok(())
            }
        };
        map_concurrently(pending.collect(), &progress, inspect_object).await.map(drop)
    }

    /// Returns the verified bytes of an image, or of an attached file that may be one. Unlike a store's own
    /// reads, it neither restores from the trash nor keeps a copy of the bucket's object.
    pub async fn read_preview_source(&self, digest: Digest) -> Result<Vec<u8>> {
        let local = self.store.local_backend();
        let length_range = 0..=MAX_PREVIEW_SOURCE_BYTES;
        for kind in Kind::ALL {
            let object = ObjectId { kind, digest };
            if local.stat(object.key()).await?.is_some() {
                check_signature(local, object).await?;
                return local.read(object.key(), length_range).await;
            }
        }
        let markers = Collection::ERASED.map(|collection| Key::new(collection, digest));
        if let Some(bucket) = self.store.bucket_backend()
            && local.stat_all(markers.into()).await?.is_empty()
        {
            for kind in Kind::ALL {
                match bucket.read(Key::object(kind, digest), length_range.clone()).await {
                    Err(error) if error.code == Code::NotFound => {}
                    result => return result,
                }
            }
        }
        Err(Error::not_found().with_digest(digest))
    }

    /// Fails if the store has a bucket that cannot be listed.
    pub async fn probe_bucket(self: Arc<Self>) -> Result<()> {
        match self.store.bucket_backend() {
            Some(bucket) => bucket.list(Collection::Erased(Kind::File)).await.map(drop),
            None => Ok(()),
        }
    }
}
