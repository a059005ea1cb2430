//! The work that one call leaves for the next: admitted inputs, and the pixels of saved images.
//!
//! Reuse never changes a result. An input must equal the admitted bytes, and pixels are used only after
//! their object has been read and verified.

use super::admission::AdmittedImage;
use super::recent::RecentResults;
use super::requests::RequestImage;
use super::upload::ImageInput;
use crate::reference::Digest;
use crate::store::SourceEntry;
use imaging::memory;
use imaging::normalize::{DecodedImage, Target};

pub struct ReusableWork {
    /// `None` if saves do not normalize.
    storage_target: Option<Target>,
    admissions: RecentResults<Admission>,
    decoded_objects: RecentResults<DecodedObject>,
}

struct Admission {
    input: Vec<u8>,
    image: AdmittedImage,
}

struct DecodedObject {
    digest: Digest,
    image: DecodedImage,
}

impl ReusableWork {
    pub fn new(storage_target: Option<Target>) -> Self {
        Self {
            storage_target,
            admissions: RecentResults::default(),
            decoded_objects: RecentResults::default(),
        }
    }

    /// Keeps the result of validating `input` for a save of the same bytes.
    pub fn keep_admission(&self, input: Vec<u8>, image: AdmittedImage) {
        let file_bytes = input.capacity() + image.normalized_data.as_ref().map_or(0, Vec::capacity);
        let byte_count = file_bytes as u64
            + image.decoded.as_ref().map_or(0, DecodedImage::byte_count)
            + image.source.as_ref().map_or(0, SourceEntry::byte_count);
        self.admissions.insert(Admission { input, image }, byte_count);
    }

    /// A new request image is valid and has no metadata, so a save stores it unchanged if it fits.
    pub fn keep_request_image(&self, image: &RequestImage) {
        let RequestImage { media_type, size, .. } = *image;
        if self.storage_target.is_none_or(|target| target.accepts_unchanged(media_type, size, &image.data))
            && let Ok(input) = memory::try_concat(&[&image.data])
        {
            let image = AdmittedImage {
                normalized_data: None,
                media_type,
                size,
                original_size: None,
                source: None,
                decoded: None,
            };
            self.keep_admission(input, image);
        }
    }

    pub fn take_admission(&self, input: &ImageInput) -> Option<AdmittedImage> {
        // Only a save that does not normalize checks the declared type.
        let checked_type = input.declared_type.filter(|_| self.storage_target.is_none());
        let is_match = |admission: &Admission| {
            admission.input == input.data
                && checked_type.is_none_or(|media_type| media_type == admission.image.media_type)
        };
        self.admissions.take(is_match).map(|admission| admission.image)
    }

    /// Keeps the pixels of the object `digest` for its first request image.
    pub fn keep_decoded_image(&self, digest: Digest, image: DecodedImage) {
        drop(self.take_decoded_image(digest));
        let byte_count = image.byte_count();
        self.decoded_objects.insert(DecodedObject { digest, image }, byte_count);
    }

    /// The memory that [`Self::take_decoded_image`] would hand over.
    pub fn count_decoded_bytes(&self, digest: Digest) -> u64 {
        self.decoded_objects.count_bytes(|object| object.digest == digest)
    }

    pub fn take_decoded_image(&self, digest: Digest) -> Option<DecodedImage> {
        self.decoded_objects.take(|object| object.digest == digest).map(|object| object.image)
    }
}
