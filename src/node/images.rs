//! The image methods, and the objects that they take and return.

use std::{mem::take, path::PathBuf};

use napi::bindgen_prelude::{FromNapiValue, JsObjectValue, Object};
use napi::{Env, Result, Unknown};
use napi_derive::napi;

use super::call::{Call, Promise};
use super::errors::{read_object, throw_on_error};
use super::{AttachmentId, ImageBytes, ImageMediaType, NativeStore};
use crate::options::to_safe_integer;
use crate::reference::{Digest, ImageRef, UnverifiedImageRef};
use crate::service::{self, RequestImage};
use imaging::format::{Inspection, Size};

/// A size in pixels.
#[napi(object, object_from_js = false)]
pub struct Dimensions {
    pub width: u32,
    pub height: u32,
}

/// A plain JSON reference to a stored image. `width` and `height` are before any EXIF orientation.
#[napi(object, object_from_js = false)]
pub struct ImageAttachmentRef {
    pub attachment_id: AttachmentId,
    pub media_type: ImageMediaType,
    /// The stored length, which normalization makes different from the input's.
    pub bytes: f64,
    pub width: u32,
    pub height: u32,
    pub name: Option<String>,
    /// The upright source's size; present only if normalization downscaled it.
    pub original_dimensions: Option<Dimensions>,
}

impl From<ImageRef> for ImageAttachmentRef {
    fn from(image: ImageRef) -> Self {
        Self {
            attachment_id: image.digest.to_string(),
            media_type: image.media_type.as_str(),
            bytes: image.bytes as f64,
            width: image.size.width,
            height: image.size.height,
            name: image.name,
            original_dimensions: image
                .original_size
                .map(|Size { width, height }| Dimensions { width, height }),
        }
    }
}

/// The properties in an image's headers. `width` and `height` are before any orientation.
#[napi(object, object_from_js = false)]
pub struct ImageInfo {
    /// In lower case, such as `jpeg`.
    pub format: &'static str,
    pub width: u32,
    pub height: u32,
    /// 1 for a still image.
    pub frames: u32,
    /// The header declares transparency, whether or not a pixel uses it.
    pub has_alpha: bool,
    /// The EXIF or XMP metadata contains GPS coordinates.
    pub has_location: bool,
    /// The EXIF value, from 1 to 8.
    pub orientation: u8,
}

impl From<Inspection> for ImageInfo {
    fn from(
        Inspection { format, size, frame_count: frames, has_alpha, has_location, orientation }: Inspection,
    ) -> Self {
        Self { format, width: size.width, height: size.height, frames, has_alpha, has_location, orientation }
    }
}

/// One upright 8-bit sRGB frame with no metadata, ready to send to a model.
#[napi(object, object_from_js = false)]
pub struct NativeRequestImage {
    /// Has the format of an attachment id. Equal ids always have equal bytes.
    pub variant_id: String,
    pub data: ImageBytes,
    #[napi(ts_type = "Exclude<ImageMediaType, 'image/gif'>")]
    pub media_type: &'static str,
    pub bytes: f64,
    pub width: u32,
    pub height: u32,
    pub has_alpha: bool,
}

impl From<RequestImage> for NativeRequestImage {
    fn from(image: RequestImage) -> Self {
        Self {
            variant_id: image.variant_id.to_string(),
            bytes: image.data.len() as f64,
            data: image.data.into(),
            media_type: image.media_type.as_str(),
            width: image.size.width,
            height: image.size.height,
            has_alpha: image.has_alpha,
        }
    }
}

#[napi(object, object_from_js = false)]
pub struct NativeStoredImage {
    pub data: ImageBytes,
    /// Describes `data` if it is not the stored object.
    pub substitute: Option<ImageAttachmentRef>,
}

/// The fields of a caller's image reference that `readImage` verifies, besides the id.
#[napi(object, object_to_js = false)]
pub struct ImageRefFields {
    pub media_type: String,
    pub bytes: f64,
    pub width: f64,
    pub height: f64,
}

/// What is known of an input before its bytes are copied.
#[napi(object, object_to_js = false)]
pub struct InputDescriptor {
    pub bytes: f64,
    #[napi(ts_type = "string | undefined")]
    pub media_type: Option<String>,
    #[napi(ts_type = "string | undefined")]
    pub name: Option<String>,
}

impl From<InputDescriptor> for service::InputDescriptor {
    fn from(InputDescriptor { bytes, media_type, name }: InputDescriptor) -> Self {
        Self { bytes: bytes as u64, media_type, name }
    }
}

/// Buffers for the images of one call. The method that it is passed to takes them.
#[napi]
pub struct Upload(pub(super) service::Upload);

#[napi]
impl Upload {
    /// Returns whether the member at `index` needs more bytes.
    #[napi]
    pub fn append_bytes(&mut self, index: u32, bytes: &[u8]) -> bool {
        self.0.append_bytes(index as usize, bytes)
    }

    #[napi]
    pub fn discard(&mut self) {
        take(&mut self.0);
    }
}

#[napi]
impl NativeStore {
    #[napi]
    pub fn create_upload(&self, env: Env, inputs: Vec<InputDescriptor>, is_batch: bool) -> Result<Upload> {
        let inputs: Vec<_> = inputs.into_iter().map(Into::into).collect();
        throw_on_error(env, service::Upload::new(&inputs, is_batch, &self.options).map(Upload))
    }

    #[napi]
    pub fn inspect_image(&self, call: &Call, upload: &mut Upload) -> Result<Promise<ImageInfo>> {
        call.spawn_read(service::inspect_image(take(&mut upload.0)), ImageInfo::from)
    }

    #[napi]
    pub fn validate_image(&self, call: &Call, upload: &mut Upload) -> Result<Promise<()>> {
        call.spawn_write(self.service.saver.clone().validate_image(take(&mut upload.0), call.token.clone()))
    }

    #[napi]
    pub fn save_images(&self, call: &Call, upload: &mut Upload) -> Result<Promise<Vec<ImageAttachmentRef>>> {
        let save = self.service.saver.clone().save_images(take(&mut upload.0), call.token.clone());
        call.spawn_write(async move { Ok(save.await?.into_iter().map(Into::into).collect()) })
    }

    #[napi]
    pub fn read_image(&self, call: &Call, reference: Unknown) -> Result<Promise<NativeStoredImage>> {
        let read = self.service.reader.clone().read_image(read_image_ref(call.env, reference)?);
        call.spawn_read(read, |image| NativeStoredImage {
            data: image.data.into(),
            substitute: image.substitute.map(Into::into),
        })
    }

    #[napi]
    pub fn read_image_request(
        &self,
        call: &Call,
        reference: Unknown,
        target: Unknown,
    ) -> Result<Promise<NativeRequestImage>> {
        let reference = read_image_ref(call.env, reference)?;
        let target: Object = read_object(call.env, target, "target")?;
        let fields = service::parse_request_fields(|path| read_number_at_path(call.env, target, path));
        let read =
            self.service.reader.clone().read_request_image(reference, throw_on_error(call.env, fields)?);
        call.spawn_read(read, NativeRequestImage::from)
    }

    #[napi]
    pub fn resolve_image_host_path(&self, env: Env, reference: Unknown) -> Result<Option<PathBuf>> {
        Ok(self.service.host_paths.resolve_image_path(read_digest(env, reference)?))
    }
}

/// Parses the `attachmentId` of an image or file reference.
pub fn read_digest(env: Env, reference: Unknown) -> Result<Digest> {
    let id = read_object::<Object>(env, reference, "ref")?.get_named_property("attachmentId")?;
    throw_on_error(env, Digest::parse(&String::from_unknown(id).unwrap_or_default()))
}

fn read_image_ref(env: Env, reference: Unknown) -> Result<UnverifiedImageRef> {
    let digest = read_digest(env, reference)?;
    let ImageRefFields { media_type, bytes, width, height } = read_object(env, reference, "ref")?;
    let [bytes, width, height] = [bytes, width, height].map(to_safe_integer);
    Ok(UnverifiedImageRef { digest, media_type, bytes, width, height })
}

/// `path` is `key` or `parent.key`. A value that is not a number becomes NaN, which every validator rejects.
fn read_number_at_path(env: Env, root: Object, path: &str) -> Option<f64> {
    let (object, key) = match path.split_once('.') {
        Some((parent_key, key)) => (read_object(env, root.get(parent_key).ok()??, parent_key).ok()?, key),
        None => (root, path),
    };
    let value = object.get(key).ok()??;
    Some(f64::from_unknown(value).unwrap_or(f64::NAN))
}
