//! Copies a call's images, after the checks that need no image data, in the harness's order.

use std::sync::Arc;

use super::admission::Limit;
use crate::error::{Code, Error, Result};
use crate::names::sanitize_display_name;
use crate::options::Options;
use crate::runtime::{MemoryReservation, reserve_input_memory};
use imaging::format::{self, MediaType};
use imaging::memory;

/// What is known of an input before its bytes are copied.
pub struct InputDescriptor {
    /// The length of the input's `data`.
    pub bytes: u64,
    /// The declared MIME type.
    pub media_type: Option<String>,
    /// An unsanitized name or path.
    pub name: Option<String>,
}

/// The images of one call.
#[derive(Default)]
pub struct Upload {
    /// A member over `maxImageBytes` is an `Err` here, so that errors are reported in index order.
    pub(super) members: Vec<Result<ImageInput>>,
    pub(super) is_batch: bool,
}

/// A copy of an input that is within `maxImageBytes`.
pub(super) struct ImageInput {
    pub data: Vec<u8>,
    pub declared_type: Option<MediaType>,
    pub name: Option<String>,
    pub reservation: Arc<MemoryReservation>,
}

impl AsRef<[u8]> for ImageInput {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

impl Upload {
    /// Checks `inputs` against the limits in `options`, and allocates their buffers.
    pub fn new(inputs: &[InputDescriptor], is_batch: bool, options: &Options) -> Result<Self> {
        if is_batch {
            check_batch_limits(inputs, options)?;
        }
        let declared_types = inputs.iter().enumerate().map(|(index, input)| {
            parse_declared_type(input.media_type.as_deref().unwrap_or_default(), options.normalize)
                .map_err(|error| if is_batch { error.with_batch_index(index, inputs.len()) } else { error })
        });
        let declared_types = declared_types.collect::<Result<Vec<_>>>()?;
        let byte_limit = Limit {
            option_name: "maxImageBytes",
            maximum: options.max_image_bytes,
            unit: "bytes",
            error_code: Code::ImageTooLarge,
        };
        let lengths = inputs.iter().map(|input| input.bytes).filter(|&bytes| bytes <= byte_limit.maximum);
        let reservation = Arc::new(reserve_input_memory(lengths.sum())?);
        let members = inputs.iter().zip(declared_types).map(|(input, declared_type)| {
            byte_limit.check_value("The image has", input.bytes)?;
            Ok(ImageInput {
                data: memory::try_with_capacity(input.bytes as usize).map_err(Error::write_failed)?,
                declared_type,
                name: input.name.as_deref().and_then(sanitize_display_name),
                reservation: reservation.clone(),
            })
        });
        Ok(Self { members: members.collect(), is_batch })
    }

    /// Appends `bytes` to the member at `index`, and returns whether it needs more. A rejected one needs none.
    pub fn append_bytes(&mut self, index: usize, bytes: &[u8]) -> bool {
        let Some(Ok(ImageInput { data, .. })) = self.members.get_mut(index) else { return false };
        data.extend_from_slice(&bytes[..bytes.len().min(data.capacity() - data.len())]);
        data.len() < data.capacity()
    }

    pub(super) fn into_single_input(mut self) -> Result<ImageInput> {
        self.members.pop().unwrap_or_else(|| Err(Error::cancelled()))
    }
}

fn check_batch_limits(inputs: &[InputDescriptor], options: &Options) -> Result<()> {
    let count_limit = Limit {
        option_name: "maxImagesPerMessage",
        maximum: options.max_images_per_message,
        unit: "images",
        error_code: Code::TooManyImages,
    };
    count_limit.check_value("The message has", inputs.len() as u64)?;
    let byte_limit = Limit {
        option_name: "maxMessageImageBytes",
        maximum: options.max_message_image_bytes,
        unit: "bytes",
        error_code: Code::ImagesTooLarge,
    };
    let total_bytes = inputs.iter().map(|input| input.bytes).fold(0, u64::saturating_add);
    byte_limit.check_value("The message's images have", total_bytes)
}

/// Parses a MIME type, with the aliases that browsers and servers send. `None` means "detect the type".
fn parse_declared_type(mime_type: &str, is_normalizing: bool) -> Result<Option<MediaType>> {
    let essence = mime_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    let canonical_type = match essence.as_str() {
        "" | "application/octet-stream" => return Ok(None),
        "image/jpg" | "image/pjpeg" => "image/jpeg",
        "image/x-png" | "image/apng" => "image/png",
        other if is_normalizing && format::is_converted_type(other) => return Ok(None),
        other => other,
    };
    MediaType::parse(canonical_type).map(Some).ok_or_else(|| {
        let truncated_type: String = mime_type.chars().take(64).collect();
        let supported_types = MediaType::ALL.map(MediaType::as_str).join(", ");
        let hint = match is_normalizing {
            true => " Nor is it a type that normalize converts. Omit mediaType to detect the format.",
            false if format::is_converted_type(canonical_type) => " It requires the normalize option.",
            false => "",
        };
        let message = format!("mediaType {truncated_type:?} is not one of {supported_types}.{hint}");
        Error::new(Code::UnsupportedImageType, message)
    })
}
