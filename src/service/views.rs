//! Makes views from an input, or from a stored image's source.

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::admission::{check_image_size, check_memory_estimate, probe_header};
use super::requests::MAX_UNDECLARED_BYTES;
use super::upload::{ImageInput, Upload};
use crate::error::{Code, Error, Result};
use crate::options::Options;
use crate::reference::Digest;
use crate::runtime::{WorkerPools, parse_headers, run_header_job};
use crate::store::{Checksum, Key, Store, register_derivative};
use imaging::format::{JobEstimate, Strictness};
use imaging::normalize;
use imaging::view::{self, Source, SourceInfo, ViewPlan, ViewRequest, Views};

/// A call holds its file while it waits for a worker, so the others wait before they read theirs.
const MAX_LOADED_FILES: usize = 4;

/// The `image` argument of a call.
pub enum ViewedImage {
    /// A stored image.
    Stored(Digest),
    /// One input, in any format.
    Input(Upload),
}

/// The result of `inspectSource`.
pub struct SourceInspection {
    /// Describes the kept source, or else the stored image or the input.
    pub info: SourceInfo,
    /// Whether a kept source was found.
    pub has_source: bool,
}

/// The verified bytes that views are made from.
enum LoadedFile {
    KeptSource { digest: Digest, data: Vec<u8> },
    Object { digest: Digest, data: Vec<u8> },
    Input(ImageInput),
}

impl AsRef<[u8]> for LoadedFile {
    fn as_ref(&self) -> &[u8] {
        let (Self::KeptSource { data, .. }
        | Self::Object { data, .. }
        | Self::Input(ImageInput { data, .. })) = self;
        data
    }
}

impl LoadedFile {
    fn parse_source(&self) -> Result<Source<'_>> {
        Ok(match self {
            Self::KeptSource { data, .. } => Source::from_encoded(data)?,
            Self::Object { data, .. } => Source::from_file(data, Strictness::Lenient)?,
            Self::Input(input) => Source::from_file(&input.data, Strictness::Strict)?,
        })
    }

    /// The object that a saved view is derived from. For an input, it is any object with the same bytes.
    fn compute_parent_digest(&self) -> Digest {
        match self {
            Self::KeptSource { digest, .. } | Self::Object { digest, .. } => *digest,
            Self::Input(input) => Digest::of(&input.data),
        }
    }
}

/// Implements `viewImage` and `inspectSource`.
pub struct ImageViewer {
    /// The store's options with `normalize` on, since a view converts its input.
    options: Options,
    store: Arc<Store>,
    workers: Arc<WorkerPools>,
    file_slots: Semaphore,
}

impl ImageViewer {
    pub(super) fn new(options: &Options, store: Arc<Store>, workers: Arc<WorkerPools>) -> Self {
        let options = Options { normalize: true, ..options.clone() };
        Self { options, store, workers, file_slots: Semaphore::new(MAX_LOADED_FILES) }
    }

    /// Decodes no pixels, so it does not wait for the jobs that do.
    pub async fn inspect_source(self: Arc<Self>, image: ViewedImage) -> Result<SourceInspection> {
        let file = self.load_file(image).await?;
        let (file, info) =
            parse_headers(file, Code::ReadFailed, |file| Ok(file.parse_source()?.describe())).await?;
        Ok(SourceInspection { info, has_source: matches!(file, LoadedFile::KeptSource { .. }) })
    }

    /// Dropping the future stops the job at its next band, frame or encoding.
    pub async fn view_image(self: Arc<Self>, image: ViewedImage, request: ViewRequest) -> Result<Views> {
        let file_slot = self.file_slots.acquire().await;
        let file = self.load_file(image).await?;
        // A plan reads the colour profile, which is compressed in a PNG too.
        let viewer = self.clone();
        let (file, estimate) =
            run_header_job(file, Code::ReadFailed, move |file| viewer.estimate_job(file, request)).await?;
        let permit = self.workers.acquire_permit(estimate, file.as_ref().len()).await;
        drop(file_slot);
        let job = permit.run_job(Code::ReadFailed, move |check_cancellation| {
            let source = file.parse_source()?;
            let render_views = || ViewPlan::new(&source, request)?.render_views(check_cancellation);
            let (views, parent) = rayon::join(render_views, || file.compute_parent_digest());
            let views = views?;
            for view in &views.views {
                let variant = Digest::of(&[&parent.0[..], &Checksum::of(&view.data).to_bytes()].concat());
                register_derivative(parent, variant, &view.data);
            }
            Ok(views)
        });
        job.await.map_err(Error::into_read_error)
    }

    async fn load_file(&self, image: ViewedImage) -> Result<LoadedFile> {
        let digest = match image {
            ViewedImage::Stored(digest) => digest,
            ViewedImage::Input(upload) => {
                let input = upload.into_single_input()?;
                return probe_header(&input.data, &self.options).map(|_| LoadedFile::Input(input));
            }
        };
        if let Some(data) = self.store.read_source(digest).await {
            return Ok(LoadedFile::KeptSource { digest, data });
        }
        let data = self.store.read(Key::image(digest), 0..=MAX_UNDECLARED_BYTES).await;
        Ok(LoadedFile::Object { digest, data: data.map_err(|error| error.with_digest(digest))? })
    }

    /// Applies the limits of a save to what no save has checked: an input, and the pages of a TIFF.
    fn estimate_job(&self, file: &LoadedFile, request: ViewRequest) -> Result<JobEstimate> {
        let source = file.parse_source()?;
        let plan = ViewPlan::new(&source, request)?;
        plan.iter_page_sizes().try_for_each(|size| check_image_size(size, &self.options))?;
        let estimate = plan.estimate_job(self.workers.thread_count())?;
        let input_size = matches!(file, LoadedFile::Input(_)).then(|| source.describe().size);
        for size in plan.iter_page_sizes().chain(input_size) {
            check_memory_estimate(size, estimate, &self.options)?;
        }
        Ok(JobEstimate { memory_bytes: estimate.memory_bytes + file.as_ref().len() as u64, ..estimate })
    }
}

impl From<view::Error> for Error {
    fn from(error: view::Error) -> Self {
        match error {
            view::Error::OutOfRange(message) => Self::new(Code::InvalidRef, format!("{message}.")),
            view::Error::Normalize(normalize::Error::Format(error)) => error.into(),
            view::Error::Normalize(error) => {
                unreachable!("a view has a valid region and no byte limit: {error:?}")
            }
        }
    }
}
