//! Builds request images: stored images fitted to the limits of a model route.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, WeakShared};
use tokio_util::task::AbortOnDropHandle;

use super::admission::{convert_normalize_error, require_storable_type};
use super::digest_lru::DigestLruSet;
use super::reuse::ReusableWork;
use crate::error::{Code, Error, Result};
use crate::lock_mutex;
use crate::options::MIB;
use crate::reference::Digest;
use crate::runtime::{IDLE_IMAGE_BUDGET, JobPermit, WorkerPools, parse_headers};
use crate::store::{Key, LengthRange, Store, register_derivative};
use imaging::format::{Header, JobEstimate, MediaType, Size};
use imaging::normalize::{self, DecodedImage, Target};

/// Part of every variant id. Providers reuse uploads by that id, and any release may encode differently.
const TRANSFORM_VERSION: &str = concat!("dsh-attachment-native/", env!("CARGO_PKG_VERSION"));
/// An object that is longer than both this and its reference's `bytes` is reported as corrupt without a read.
pub const MAX_UNDECLARED_BYTES: u64 = 256 * MIB;

/// An image in the form that is sent to a model.
#[derive(Clone)]
pub struct RequestImage {
    /// The digest of the source digest, the target and [`TRANSFORM_VERSION`].
    pub variant_id: Digest,
    /// The encoded image.
    pub data: Vec<u8>,
    /// The media type of `data`.
    pub media_type: MediaType,
    /// The size in pixels, including any padding.
    pub size: Size,
    /// Whether the header declares transparency.
    pub has_alpha: bool,
}

impl RequestImage {
    fn from_encoded(variant_id: Digest, data: Vec<u8>) -> Result<Self> {
        let header = Header::probe(&data)?;
        let media_type = require_storable_type(header.format)?;
        let has_alpha = header.parse(&data)?.info().has_alpha;
        Ok(Self { variant_id, media_type, size: header.size, has_alpha, data })
    }
}

/// A source object and the target to fit it to.
#[derive(Clone, Copy)]
pub struct ImageRequest {
    pub digest: Digest,
    /// The reference's `bytes`, which is not verified.
    pub declared_bytes: Option<u64>,
    pub target: Target,
    /// The code for a hard byte limit that cannot be met.
    pub too_large_code: Code,
}

impl ImageRequest {
    fn compute_variant_id(&self) -> Digest {
        Digest::of(format!("{TRANSFORM_VERSION} {} {}", self.digest, self.target.fingerprint()).as_bytes())
    }

    fn length_range(&self) -> LengthRange {
        0..=self.declared_bytes.unwrap_or(0).max(MAX_UNDECLARED_BYTES)
    }
}

type Job = BoxFuture<'static, Result<RequestImage>>;

/// Builds request images, with a disk cache and one job for equal concurrent requests.
pub struct RequestImageBuilder {
    store: Arc<Store>,
    workers: Arc<WorkerPools>,
    reusable_work: Arc<ReusableWork>,
    /// By variant id. Only waiters hold strong references, so a job is dropped with its last waiter.
    running_jobs: Mutex<HashMap<Digest, WeakShared<Job>>>,
    /// Variants that are byte-identical to their stored object, and so are not cached on disk.
    passthrough_variants: DigestLruSet,
}

struct JobOutput {
    image: RequestImage,
    is_passthrough: bool,
}

/// Removes a job from `running_jobs` when it finishes or is dropped.
struct JobGuard {
    builder: Arc<RequestImageBuilder>,
    variant_id: Digest,
}

impl Drop for JobGuard {
    fn drop(&mut self) {
        lock_mutex(&self.builder.running_jobs).remove(&self.variant_id);
    }
}

impl JobGuard {
    /// The job is a separate task, so that a waiter that aborts is never blocked inside it.
    async fn run_job(self, request: ImageRequest) -> Result<RequestImage> {
        let builder = self.builder.clone();
        let task = tokio::spawn(async move { builder.build_request_image(request).await });
        AbortOnDropHandle::new(task).await.map_err(|error| Error::read_failed(error.into()))?
    }
}

impl RequestImageBuilder {
    pub fn new(store: Arc<Store>, workers: Arc<WorkerPools>, reusable_work: Arc<ReusableWork>) -> Self {
        Self {
            store,
            workers,
            reusable_work,
            running_jobs: Mutex::default(),
            passthrough_variants: DigestLruSet::default(),
        }
    }

    /// Verifies the object and returns its request image. Dropping the future does not affect other waiters.
    pub async fn get_or_join_job(self: &Arc<Self>, request: ImageRequest) -> Result<RequestImage> {
        let variant_id = request.compute_variant_id();
        if self.passthrough_variants.contains(variant_id) {
            let data = self.read_source(&request).await?;
            register_derivative(request.digest, variant_id, &data);
            return RequestImage::from_encoded(variant_id, data);
        }
        let job = {
            let mut jobs = lock_mutex(&self.running_jobs);
            jobs.get(&variant_id).and_then(WeakShared::upgrade).unwrap_or_else(|| {
                let job = JobGuard { builder: self.clone(), variant_id }.run_job(request).boxed().shared();
                jobs.extend(job.downgrade().map(|weak_job| (variant_id, weak_job)));
                job
            })
        };
        job.await
    }

    /// Fits `data`, which is not a stored object, to `target`. Nothing is cached.
    pub async fn build_from_bytes(
        &self,
        data: Vec<u8>,
        target: Target,
        too_large_code: Code,
    ) -> Result<RequestImage> {
        let request =
            ImageRequest { digest: Digest::of(&data), declared_bytes: None, target, too_large_code };
        let (data, estimate) = self.estimate_job(data, target).await?;
        let permit = self.workers.acquire_permit(estimate, data.len()).await;
        Ok(fit_to_target(permit, data, None, request).await?.image)
    }

    async fn build_request_image(&self, request: ImageRequest) -> Result<RequestImage> {
        let variant_id = request.compute_variant_id();
        let max_cached_len = request.target.hard_max_bytes.min(MAX_UNDECLARED_BYTES);
        if let Some(data) = self.store.read_cache_entry(variant_id, max_cached_len).await {
            // The object is verified on a cache hit too.
            self.store.verify(Key::image(request.digest), request.length_range()).await?;
            register_derivative(request.digest, variant_id, &data);
            return RequestImage::from_encoded(variant_id, data);
        }

        let source = self.read_source(&request).await?;
        let (source, mut estimate) = self.estimate_job(source, request.target).await?;
        let source_len = source.len();
        estimate.memory_bytes += self.reusable_work.count_decoded_bytes(request.digest);
        let reservation = IDLE_IMAGE_BUDGET.try_reserve(source_len as u64);
        let retained_source = reservation.is_some().then_some(source);
        let permit = self.workers.acquire_permit(estimate, source_len).await;
        drop(reservation);
        let source = match retained_source {
            Some(source) => source,
            None => self.read_source(&request).await?,
        };
        let decoded = self.reusable_work.take_decoded_image(request.digest);
        let JobOutput { image, is_passthrough } = fit_to_target(permit, source, decoded, request).await?;
        self.reusable_work.keep_request_image(&image);
        register_derivative(request.digest, variant_id, &image.data);
        if is_passthrough {
            self.passthrough_variants.insert(variant_id);
        } else {
            self.store.write_cache_entry(request.digest, variant_id, &image.data).await;
        }
        Ok(image)
    }

    async fn read_source(&self, request: &ImageRequest) -> Result<Vec<u8>> {
        self.store.read(Key::image(request.digest), request.length_range()).await
    }

    /// Returns `source` with an estimate that includes it, since no save has charged it to the input budget.
    pub async fn estimate_job(&self, source: Vec<u8>, target: Target) -> Result<(Vec<u8>, JobEstimate)> {
        let thread_count = self.workers.thread_count();
        let job = parse_headers(source, Code::ReadFailed, move |source| {
            let estimate = normalize::estimate_job(source, Header::probe(source)?, &target, thread_count)?;
            let memory_bytes = estimate.memory_bytes.saturating_add(source.len() as u64);
            Ok(JobEstimate { memory_bytes, ..estimate })
        });
        job.await
    }
}

async fn fit_to_target(
    permit: JobPermit<'_>,
    source: Vec<u8>,
    decoded: Option<DecodedImage>,
    request: ImageRequest,
) -> Result<JobOutput> {
    let job = permit.run_job(Code::WriteFailed, move |check_cancellation| {
        let ImageRequest { target, too_large_code, .. } = &request;
        let normalize::NormalizedImage { data, media_type, size, has_alpha, .. } =
            normalize::normalize_stored_image(&source, decoded, target, check_cancellation)
                .map_err(|error| convert_normalize_error(error, target, *too_large_code))?;
        let is_passthrough = data == source;
        let image =
            RequestImage { variant_id: request.compute_variant_id(), data, media_type, size, has_alpha };
        Ok(JobOutput { image, is_passthrough })
    });
    job.await
}
