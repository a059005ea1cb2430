//! Saves, reads, request images, views and files. Each job is a type that has only the state that it needs.

mod admission;
mod digest_lru;
mod files;
mod host_paths;
mod placeholder;
mod previews;
mod reads;
mod recent;
mod request_target;
mod requests;
mod reuse;
mod saves;
mod sources;
mod upload;
mod views;

pub use files::{FileService, FileWriter, InputChunk, ObjectReader};
pub use host_paths::HostPathResolver;
pub use previews::{PreviewRenderer, PreviewSize};
pub use reads::{CallerKind, ImageReader, StoredImage};
pub use request_target::parse_request_fields;
pub use requests::RequestImage;
pub use saves::{ImageSaver, inspect_image};
pub use upload::{InputDescriptor, Upload};
pub use views::{ImageViewer, SourceInspection, ViewedImage};

use std::sync::Arc;

use crate::options::Options;
use crate::runtime::WorkerPools;
use crate::store::Store;
use admission::create_storage_target;
use requests::RequestImageBuilder;
use reuse::ReusableWork;

/// The components of one configured store.
pub struct Service {
    /// Validates and saves images.
    pub saver: Arc<ImageSaver>,
    /// Reads stored images and request images.
    pub reader: Arc<ImageReader>,
    /// Makes views.
    pub viewer: Arc<ImageViewer>,
    /// Writes and reads files as streams.
    pub files: FileService,
    /// Resolves the paths that a model's tools open.
    pub host_paths: Arc<HostPathResolver>,
    /// Renders images for the plugin's page.
    pub previews: Arc<PreviewRenderer>,
    workers: Arc<WorkerPools>,
}

impl Service {
    /// Starts no thread and does no I/O.
    pub fn new(options: Arc<Options>, store: Arc<Store>, caller_kind: CallerKind) -> Self {
        let workers = Arc::new(WorkerPools::new(options.image_compression_concurrency));
        let mut storage_target = create_storage_target(&options);
        if caller_kind == CallerKind::HostWithoutRequestImages {
            storage_target = storage_target.with_model_limits();
        }
        let reusable_work = Arc::new(ReusableWork::new(options.normalize.then_some(storage_target)));
        let builder =
            Arc::new(RequestImageBuilder::new(store.clone(), workers.clone(), reusable_work.clone()));
        Self {
            viewer: Arc::new(ImageViewer::new(&options, store.clone(), workers.clone())),
            saver: Arc::new(ImageSaver::new(
                options.clone(),
                store.clone(),
                workers.clone(),
                reusable_work,
                storage_target,
            )),
            previews: Arc::new(PreviewRenderer::new(builder.clone())),
            reader: Arc::new(ImageReader::new(options, store.clone(), builder, caller_kind, storage_target)),
            files: FileService::new(store.clone()),
            host_paths: Arc::new(HostPathResolver::new(store)),
            workers,
        }
    }

    /// Stops the worker threads once their jobs finish. A later call starts new ones.
    pub fn release_threads(&self) {
        self.workers.release_threads();
    }
}
