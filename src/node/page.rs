//! The methods that only the plugin's page calls.

use napi::{Env, Result, Unknown};
use napi_derive::napi;

use super::call::{Call, Promise};
use super::errors::{create_range_error, read_object, throw_on_error};
use super::maintenance::{OnProgress, create_progress};
use super::plugin_context::PluginContext;
use super::reports::{Conversation, ListedObject, ScopeGap};
use super::{ImageBytes, ImageMediaType, NativeStore};
use crate::maintenance::{self, GalleryOrder};
use crate::reference::Digest;
use crate::service::PreviewSize;

/// Bounds the time for which the conversion of a page blocks the event loop.
const MAX_PAGE_ROWS: u32 = 200;

/// Selects one page of the gallery.
#[napi(object, object_to_js = false)]
pub struct GalleryQuery {
    /// Part of a name, in any case, or 8 or more digits of an id.
    pub search: Option<String>,
    pub with_location: Option<bool>,
    pub without_conversation: Option<bool>,
    /// Default: `conversation`, which repeats an object under each of its conversations.
    #[napi(ts_type = "'conversation' | 'date' | 'size' | 'name'")]
    pub order: Option<String>,
    pub offset: Option<u32>,
    /// At most 200, which is the default.
    pub limit: Option<u32>,
    /// Scan the logs and the store again, instead of reusing a recent scan.
    pub rescan: Option<bool>,
}

#[napi(object, object_from_js = false)]
pub struct GalleryRow {
    pub object: ListedObject,
    /// The id of the conversation that the row is listed under.
    pub group: Option<String>,
}

#[napi(object, object_from_js = false)]
pub struct GalleryPage {
    pub rows: Vec<GalleryRow>,
    /// The conversations that `rows` name.
    pub conversations: Vec<Conversation>,
    /// This, `objectCount` and `bytes` cover all pages.
    pub row_count: f64,
    pub object_count: f64,
    pub bytes: f64,
    pub gaps: Vec<ScopeGap>,
}

impl From<maintenance::GalleryPage> for GalleryPage {
    fn from(page: maintenance::GalleryPage) -> Self {
        let rows =
            page.rows.into_iter().map(|row| GalleryRow { object: row.object.into(), group: row.group });
        Self {
            rows: rows.collect(),
            conversations: page.conversations.into_iter().map(Conversation::from).collect(),
            row_count: page.row_count as f64,
            object_count: page.object_count as f64,
            bytes: page.bytes as f64,
            gaps: page.gaps.into_iter().map(ScopeGap::from).collect(),
        }
    }
}

/// An image that a browser can decode.
#[napi(object, object_from_js = false)]
pub struct Preview {
    pub data: ImageBytes,
    pub media_type: ImageMediaType,
}

/// The effective values of the options that the settings form has, except `s3`.
#[napi(object, object_from_js = false)]
pub struct Settings {
    pub max_image_bytes: f64,
    pub max_images_per_message: f64,
    pub max_message_image_bytes: f64,
    pub normalized_image_max_pixels: f64,
    pub allow_webp: bool,
    pub max_cache_bytes: f64,
    pub keep_sources: bool,
    pub max_source_bytes: f64,
}

/// Validates `config` as the plugin does when it starts, and opens no store.
#[napi]
pub fn resolve_settings(env: Env, config: Unknown, plugin_context: PluginContext) -> Result<Settings> {
    let options = plugin_context.resolve_options(env, config)?;
    Ok(Settings {
        max_image_bytes: options.max_image_bytes as f64,
        max_images_per_message: options.max_images_per_message as f64,
        max_message_image_bytes: options.max_message_image_bytes as f64,
        normalized_image_max_pixels: options.normalized_image_max_pixels as f64,
        allow_webp: options.allow_webp,
        max_cache_bytes: options.max_cache_bytes as f64,
        keep_sources: options.keep_sources,
        max_source_bytes: options.max_source_bytes as f64,
    })
}

#[napi]
impl NativeStore {
    #[napi(getter)]
    pub fn bucket_name(&self) -> Option<String> {
        self.options.s3.as_ref().map(|s3| s3.bucket.clone())
    }

    #[napi]
    pub fn probe_bucket(&self, call: &Call) -> Result<Promise<()>> {
        call.spawn_read(self.maintenance.clone().probe_bucket(), std::convert::identity)
    }

    #[napi]
    pub fn read_gallery(
        &self,
        call: &Call,
        query: Unknown,
        on_progress: OnProgress,
    ) -> Result<Promise<GalleryPage>> {
        let query: GalleryQuery = read_object(call.env, query, "query")?;
        let query = maintenance::GalleryQuery {
            search: query.search.unwrap_or_default(),
            with_location: query.with_location.unwrap_or_default(),
            without_conversation: query.without_conversation.unwrap_or_default(),
            order: match query.order.as_deref() {
                None | Some("conversation") => GalleryOrder::Conversation,
                Some("date") => GalleryOrder::Date,
                Some("size") => GalleryOrder::Size,
                Some("name") => GalleryOrder::Name,
                Some(order) => {
                    let message =
                        format!("query.order must be conversation, date, size or name, got {order:?}.");
                    return Err(create_range_error(call.env, message));
                }
            },
            offset: query.offset.unwrap_or_default() as usize,
            limit: query.limit.unwrap_or(MAX_PAGE_ROWS).min(MAX_PAGE_ROWS) as usize,
            rescan: query.rescan.unwrap_or_default(),
        };
        let page = self.maintenance.clone().read_gallery(query, create_progress(on_progress)?);
        call.spawn_read(page, GalleryPage::from)
    }

    #[napi]
    pub fn read_preview(&self, call: &Call, id: String, is_thumbnail: bool) -> Result<Promise<Preview>> {
        let digest = throw_on_error(call.env, Digest::parse(&id))?;
        let size = if is_thumbnail { PreviewSize::Thumbnail } else { PreviewSize::Full };
        let maintenance = self.maintenance.clone();
        let renderer = self.service.previews.clone();
        let preview = async move {
            renderer.render_preview(maintenance.read_preview_source(digest).await?, size).await
        };
        call.spawn_read(preview, |preview| Preview {
            data: preview.data.into(),
            media_type: preview.media_type.as_str(),
        })
    }
}
