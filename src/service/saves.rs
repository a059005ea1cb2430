//! Inspects, validates and saves images.

use std::sync::Arc;

use futures_util::future::join_all;
use futures_util::{FutureExt, TryStreamExt, stream::FuturesOrdered};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::admission::{AdmittedImage, admit_image, check_memory_estimate, probe_header};
use super::reuse::ReusableWork;
use super::upload::{ImageInput, Upload};
use crate::error::{Code, Error, Result};
use crate::options::Options;
use crate::reference::{Digest, ImageRef};
use crate::runtime::{
    MemoryReservation, WorkerPools, inspect_file, parse_headers, run_until_cancelled, start_in_place,
};
use crate::store::{Checksum, Content, Kind, SourceEntry, Store, find_sources};
use imaging::format::{Format, Inspection, JobEstimate};
use imaging::normalize::{self, Target};

/// Reads only the headers, so no pixel limit applies.
pub async fn inspect_image(upload: Upload) -> Result<Inspection> {
    let (_, inspection) = inspect_file(upload.into_single_input()?).await?;
    Ok(inspection?)
}

/// Implements `validateImage`, `saveImage` and `saveImages`.
pub struct ImageSaver {
    options: Arc<Options>,
    store: Arc<Store>,
    workers: Arc<WorkerPools>,
    reusable_work: Arc<ReusableWork>,
    /// `None` if `options.normalize` is off.
    storage_target: Option<Target>,
}

struct AdmissionOutput {
    input: ImageInput,
    image: AdmittedImage,
    /// The digest of the bytes to store, if a worker computed it.
    digest: Option<Digest>,
}

/// An admitted image. `reference` must not be returned before `data` is stored.
struct PreparedImage {
    reference: ImageRef,
    data: Vec<u8>,
    /// The objects of which the input is a request image, a view or an unconverted copy.
    sources: Vec<Digest>,
    kept_source: Option<SourceEntry>,
    _reservation: Arc<MemoryReservation>,
}

impl ImageSaver {
    pub(super) fn new(
        options: Arc<Options>,
        store: Arc<Store>,
        workers: Arc<WorkerPools>,
        reusable_work: Arc<ReusableWork>,
        storage_target: Target,
    ) -> Self {
        Self {
            storage_target: options.normalize.then_some(storage_target),
            options,
            store,
            workers,
            reusable_work,
        }
    }

    /// Runs every step of a save except the write, so a save admits each image that passes.
    pub async fn validate_image(
        self: Arc<Self>,
        upload: Upload,
        cancel_token: CancellationToken,
    ) -> Result<()> {
        let admission = self.run_admission(upload.into_single_input()?, false);
        let AdmissionOutput { input, image, .. } =
            run_until_cancelled(&cancel_token, admission.boxed()).await?;
        self.reusable_work.keep_admission(input.data, image);
        Ok(())
    }

    /// Admits every member before storing any, and reports the error with the lowest index. No staging
    /// file is left when this returns, even after cancellation.
    pub async fn save_images(
        self: Arc<Self>,
        upload: Upload,
        cancel_token: CancellationToken,
    ) -> Result<Vec<ImageRef>> {
        if !upload.is_batch {
            let save = async {
                let admission = self.run_admission(upload.into_single_input()?, true).await?;
                let commit = async { self.commit_image(self.prepare_image(admission).await?).await };
                start_in_place(commit.boxed()).await
            };
            return Ok(vec![run_until_cancelled(&cancel_token, save.boxed()).await?]);
        }
        let images = run_until_cancelled(&cancel_token, self.prepare_batch(upload.members).boxed()).await?;
        self.commit_batch(images, cancel_token).await
    }

    async fn prepare_batch(&self, members: Vec<Result<ImageInput>>) -> Result<Vec<PreparedImage>> {
        let batch_size = members.len();
        // A batch queues at most one job for each thread, so that it cannot starve other callers.
        let queue_slots = &Semaphore::new(self.workers.thread_count());
        let admissions = members.into_iter().enumerate().map(|(index, input)| async move {
            let _permit = queue_slots.acquire().await;
            let result = async { self.prepare_image(self.run_admission(input?, true).await?).await }.await;
            result.map_err(|error| error.with_batch_index(index, batch_size))
        });
        admissions.collect::<FuturesOrdered<_>>().try_collect().await
    }

    async fn commit_batch(
        self: Arc<Self>,
        images: Vec<PreparedImage>,
        cancel_token: CancellationToken,
    ) -> Result<Vec<ImageRef>> {
        let batch_size = images.len();
        let tasks = images.into_iter().map(|image| {
            let saver = self.clone();
            let cancel_token = cancel_token.clone();
            tokio::spawn(async move {
                run_until_cancelled(&cancel_token, saver.commit_image(image).boxed()).await
            })
        });
        // Every task is awaited even after an error, so that no write outlives the call.
        let results = join_all(tasks).await.into_iter().enumerate().map(|(index, result)| {
            let result = result.unwrap_or_else(|error| Err(Error::write_failed(error.into())));
            result.map_err(|error| error.with_batch_index(index, batch_size))
        });
        results.collect()
    }

    async fn run_admission(&self, input: ImageInput, is_saving: bool) -> Result<AdmissionOutput> {
        let header = probe_header(&input.data, &self.options)?;
        if is_saving && let Some(image) = self.reusable_work.take_admission(&input) {
            return Ok(AdmissionOutput { input, image, digest: None });
        }
        let target = self.storage_target;
        let thread_count = self.workers.thread_count();
        let estimate_job = move |input: &ImageInput| match &target {
            Some(target) => Ok(normalize::estimate_job(&input.data, header, target, thread_count)?),
            None => Ok(header.estimate_validation(&input.data, thread_count)?),
        };
        let (input, estimate) = parse_headers(input, Code::WriteFailed, estimate_job).await?;
        check_memory_estimate(header.size, estimate, &self.options)?;
        // A source is at most as long as the input.
        let estimate = JobEstimate {
            memory_bytes: estimate.memory_bytes + target.map_or(0, |_| input.data.len() as u64),
            ..estimate
        };
        let permit = self.workers.acquire_permit(estimate, input.data.len()).await;
        let job = permit.run_job(Code::WriteFailed, move |check_cancellation| {
            let admit_input =
                || admit_image(&input.data, header, input.declared_type, target.as_ref(), check_cancellation);
            if is_saving && target.is_none() {
                let (image, digest) = rayon::join(admit_input, || Digest::of(&input.data));
                return Ok(AdmissionOutput { input, image: image?, digest: Some(digest) });
            }
            let image = admit_input()?;
            let digest = image.normalized_data.as_deref().filter(|_| is_saving).map(Digest::of);
            Ok(AdmissionOutput { input, image, digest })
        });
        job.await
    }

    async fn prepare_image(&self, admission: AdmissionOutput) -> Result<PreparedImage> {
        let AdmissionOutput { input, image, digest } = admission;
        let AdmittedImage { normalized_data, media_type, size, original_size, source, decoded } = image;
        let hash_input = || tokio::task::block_in_place(|| Checksum::of(&input.data));
        let mut sources = find_sources(input.data.len() as u64, hash_input);
        // The harness attaches these formats as files, and the plugin then saves them as images too.
        if Format::detect(&input.data).is_ok_and(|format| format.media_type().is_none()) {
            sources.extend(self.store.find_local_file(&input.data).await?);
        }
        let kept_source = source.filter(|_| self.options.keep_sources);
        let data = normalized_data.unwrap_or(input.data);
        let digest = digest.unwrap_or_else(|| tokio::task::block_in_place(|| Digest::of(&data)));
        if let Some(decoded) = decoded {
            self.reusable_work.keep_decoded_image(digest, decoded);
        }
        let bytes = data.len() as u64;
        let reference = ImageRef { digest, media_type, size, bytes, name: input.name, original_size };
        Ok(PreparedImage { reference, data, sources, kept_source, _reservation: input.reservation })
    }

    async fn commit_image(&self, image: PreparedImage) -> Result<ImageRef> {
        let PreparedImage { reference, data, sources, kept_source, _reservation } = image;
        self.store.save(Kind::Image, reference.digest, Content::Bytes(data.into()), &sources).await?;
        if let Some(entry) = kept_source {
            self.store.write_source(reference.digest, &entry).await;
        }
        Ok(reference)
    }
}
