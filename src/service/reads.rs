//! Reads stored images and request images, and chooses the substitute that a harness gets.

use std::sync::Arc;

use tokio::task::block_in_place;

use super::digest_lru::DigestLruSet;
use super::placeholder::Placeholder;
use super::requests::{ImageRequest, RequestImage, RequestImageBuilder};
use crate::error::{Code, Error, Result};
use crate::options::Options;
use crate::reference::{Digest, ImageRef, UnverifiedImageRef};
use crate::runtime::inspect_file;
use crate::store::{Key, Kind, Marker, Store};
use imaging::format::Size;
use imaging::normalize::{BoundingBox, Region, RequestFields, Target};

/// Who reads the images, which determines whether a substitute may replace one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallerKind {
    /// A program that uses the library. It gets the stored image or an error.
    Library,
    /// A harness that calls `readImageRequest`. Any error fails its turn.
    Host,
    /// A harness that sends the result of `readImage` to the model.
    HostWithoutRequestImages,
}

/// The result of `readImage`.
pub struct StoredImage {
    /// The encoded image.
    pub data: Vec<u8>,
    /// Describes `data` if it is not the stored object.
    pub substitute: Option<ImageRef>,
}

impl StoredImage {
    fn from_substitute(RequestImage { data, media_type, size, .. }: RequestImage) -> Self {
        let digest = block_in_place(|| Digest::of(&data));
        let bytes = data.len() as u64;
        let substitute = ImageRef { digest, media_type, size, bytes, name: None, original_size: None };
        Self { data, substitute: Some(substitute) }
    }
}

/// Implements `readImage` and `readImageRequest`.
pub struct ImageReader {
    options: Arc<Options>,
    store: Arc<Store>,
    builder: Arc<RequestImageBuilder>,
    caller_kind: CallerKind,
    /// The limits on a substitute that `read_image` returns.
    storage_target: Target,
    digests_without_location: DigestLruSet,
}

impl ImageReader {
    pub(super) fn new(
        options: Arc<Options>,
        store: Arc<Store>,
        builder: Arc<RequestImageBuilder>,
        caller_kind: CallerKind,
        storage_target: Target,
    ) -> Self {
        let digests_without_location = DigestLruSet::default();
        Self { options, store, builder, caller_kind, storage_target, digests_without_location }
    }

    /// Returns the stored bytes, verified against every field of `reference`.
    ///
    /// A harness gets a placeholder for an image that has a marker. A harness without request images gets the request
    /// image of an image that has a location.
    pub async fn read_image(self: Arc<Self>, reference: UnverifiedImageRef) -> Result<StoredImage> {
        let digest = reference.digest;
        let request = ImageRequest {
            digest,
            declared_bytes: reference.bytes,
            target: self.storage_target,
            too_large_code: Code::ImageTooLarge,
        };
        let substitute = match self.read_verified_object(&reference).await {
            Ok(data) if self.caller_kind == CallerKind::HostWithoutRequestImages => {
                if let Some(data) = self.filter_without_location(digest, data).await? {
                    return Ok(StoredImage { data, substitute: None });
                }
                self.get_request_image_or_placeholder(request, reference.size(), None).await?
            }
            Ok(data) => return Ok(StoredImage { data, substitute: None }),
            Err(error) => match self.find_marked_placeholder(&error, digest, Some(&reference)).await {
                Some(placeholder) => {
                    self.build_placeholder(placeholder, request, reference.size(), None).await?
                }
                None => return Err(error.with_digest(digest)),
            },
        };
        Ok(StoredImage::from_substitute(substitute))
    }

    /// Fits the image to the target in `fields`. Only the digest of `reference` is verified.
    pub async fn read_request_image(
        self: Arc<Self>,
        reference: UnverifiedImageRef,
        fields: RequestFields,
    ) -> Result<RequestImage> {
        let target = fields
            .to_target(reference.size(), self.options.shrink_policy())
            .map_err(Error::invalid_target)?;
        let too_large_code =
            if fields.max_image_bytes.is_some() { Code::ImageRequestTooLarge } else { Code::ImageTooLarge };
        let request = ImageRequest {
            digest: reference.digest,
            declared_bytes: reference.bytes,
            target,
            too_large_code,
        };
        let source_size = fields.region.map_or(reference.size(), Region::size);
        self.get_request_image_or_placeholder(
            request,
            source_size,
            fields.width.zip(fields.height).map(|(width, height)| BoundingBox { width, height }),
        )
        .await
    }

    async fn read_verified_object(&self, reference: &UnverifiedImageRef) -> Result<Vec<u8>> {
        let data = self.store.read(Key::image(reference.digest), reference.length_range()).await?;
        reference.verify_header(&data)?;
        Ok(data)
    }

    /// An I/O or network error is never replaced by a placeholder, since the object may be intact.
    async fn get_request_image_or_placeholder(
        &self,
        request: ImageRequest,
        source_size: Size,
        bounding_box: Option<BoundingBox>,
    ) -> Result<RequestImage> {
        let error = match self.builder.get_or_join_job(request).await {
            Ok(image) => return Ok(image),
            Err(error) => error,
        };
        let placeholder = match error.code {
            _ if self.caller_kind == CallerKind::Library => return Err(error.with_digest(request.digest)),
            _ if let Some(placeholder) = self.find_marked_placeholder(&error, request.digest, None).await => {
                placeholder
            }
            Code::NotFound | Code::Corrupt => Placeholder::Unavailable,
            Code::InvalidImage => Placeholder::Unreadable,
            _ => return Err(error.with_digest(request.digest)),
        };
        self.build_placeholder(placeholder, request, source_size, bounding_box).await
    }

    /// `bounding_box` is the target's `width` and `height`. Both limit a placeholder, even in the target
    /// shape where only one of them limits a stored image.
    async fn build_placeholder(
        &self,
        placeholder: Placeholder,
        request: ImageRequest,
        source_size: Size,
        bounding_box: Option<BoundingBox>,
    ) -> Result<RequestImage> {
        let mut target = Target { region: None, ..request.target };
        target.bounds.bounding_box = bounding_box;
        let png =
            block_in_place(|| placeholder.render_png(source_size, &target)).map_err(Error::read_failed)?;
        self.builder.build_from_bytes(png, target, request.too_large_code).await
    }

    /// Returns `data`, the object `digest`, unless it has a location.
    async fn filter_without_location(&self, digest: Digest, data: Vec<u8>) -> Result<Option<Vec<u8>>> {
        if self.digests_without_location.contains(digest) {
            return Ok(Some(data));
        }
        let (data, inspection) = inspect_file(data).await?;
        if inspection.is_ok_and(|inspection| inspection.has_location) {
            return Ok(None);
        }
        self.digests_without_location.insert(digest);
        Ok(Some(data))
    }

    /// Returns the placeholder that a marker, on the object or on `reference`, prescribes for a harness.
    async fn find_marked_placeholder(
        &self,
        error: &Error,
        digest: Digest,
        reference: Option<&UnverifiedImageRef>,
    ) -> Option<Placeholder> {
        let marker = match error.code {
            _ if self.caller_kind == CallerKind::Library => return None,
            Code::Erased => Marker::Erased,
            Code::NotFound | Code::Corrupt => {
                let fingerprint = reference.map(UnverifiedImageRef::fingerprint);
                self.store.find_marker(Kind::Image, digest, fingerprint).await.ok()??
            }
            _ => return None,
        };
        Some(match marker {
            Marker::Erased => Placeholder::Removed,
            Marker::Unavailable => Placeholder::Unavailable,
        })
    }
}
