//! `viewImage` and `inspectSource`, and the objects that they take and return.

use std::mem::take;

use futures_util::TryFutureExt;
use napi::{Env, Result, Unknown};
use napi_derive::napi;

use super::call::{Call, Promise};
use super::errors::{create_range_error, create_type_error, read_object};
use super::images::{Upload, read_digest};
use super::options::reject_unknown_keys;
use super::{ImageBytes, NativeStore};
use crate::options::to_safe_integer;
use crate::options::validation::validate_positive;
use crate::service::{SourceInspection, ViewedImage};
use imaging::format;
use imaging::view::{RequestedRegion, View, ViewRequest, Views};

const OPTION_NAMES: [&str; 6] = ["region", "relative_region", "frame", "max_pixels", "offset", "limit"];

/// A rectangle of an upright image.
#[napi(object)]
pub struct Region {
    pub left: f64,
    pub top: f64,
    pub width: f64,
    pub height: f64,
}

impl Region {
    fn into_requested(self, is_relative: bool) -> RequestedRegion {
        let Self { left, top, width, height } = self;
        RequestedRegion { left, top, width, height, is_relative }
    }
}

/// Selects the views of one call.
#[napi(object, object_to_js = false)]
pub struct ViewOptions {
    /// One view of this rectangle, in the source's pixels. It is clamped to the image.
    pub region: Option<Region>,
    /// As `region`, in fractions of the image's width and height.
    pub relative_region: Option<Region>,
    /// The frame or page to tile or crop, counted from 0.
    pub frame: Option<f64>,
    /// Maximum width times height of each view. Default: 1,640,000.
    pub max_pixels: Option<f64>,
    /// The index of the first view. Default: 0.
    pub offset: Option<f64>,
    /// Maximum views in the result. Default: 6.
    pub limit: Option<f64>,
}

/// A part of a source, encoded as a request image is.
#[napi(object, object_from_js = false)]
pub struct ImageView {
    pub data: ImageBytes,
    #[napi(ts_type = "Exclude<ImageMediaType, 'image/gif'>")]
    pub media_type: &'static str,
    pub width: u32,
    pub height: u32,
    /// What the view shows, in the source's pixels.
    pub region: Region,
    /// The frame or page, counted from 0.
    pub frame: u32,
}

impl From<View> for ImageView {
    fn from(View { data, media_type, size, region, frame }: View) -> Self {
        let format::Region { left, top, width, height } = region;
        let [left, top, width, height] = [left, top, width, height].map(f64::from);
        Self {
            data: data.into(),
            media_type: media_type.as_str(),
            width: size.width,
            height: size.height,
            region: Region { left, top, width, height },
            frame,
        }
    }
}

/// `width` and `height` are the upright source's; for a TIFF, those of the page that `frame` selects.
#[napi(object, object_from_js = false)]
pub struct ImageViews {
    pub width: u32,
    pub height: u32,
    /// The number of frames or pages.
    pub frame_count: u32,
    /// The number of views before `offset` and `limit` apply.
    pub view_count: f64,
    pub views: Vec<ImageView>,
}

impl From<Views> for ImageViews {
    fn from(Views { size, frame_count, view_count, views }: Views) -> Self {
        let views = views.into_iter().map(Into::into).collect();
        Self { width: size.width, height: size.height, frame_count, view_count: view_count as f64, views }
    }
}

/// Describes what views are made from. `width` and `height` are upright.
#[napi(object, object_from_js = false)]
pub struct SourceInfo {
    pub width: u32,
    pub height: u32,
    /// The number of frames or pages.
    pub frame_count: u32,
    /// Whether there are several frames, as opposed to one frame or several pages.
    pub is_animated: bool,
    /// Whether a source is kept. If not, the other fields describe the stored image or the input.
    pub has_source: bool,
    /// Whether there are more frames or pages, or `sentWidth` is under half of `width`.
    pub is_partial: bool,
}

/// The options of `inspectSource`.
#[napi(object, object_to_js = false)]
pub struct InspectSourceOptions {
    /// The width at which a model gets the image. Default: the full width.
    pub sent_width: Option<f64>,
}

#[napi]
impl NativeStore {
    /// `upload` holds the image if it is an input. Otherwise `reference` names it.
    #[napi]
    pub fn view_image(
        &self,
        call: &Call,
        reference: Unknown,
        upload: Option<&mut Upload>,
        options: Unknown,
    ) -> Result<Promise<ImageViews>> {
        let image = take_viewed_image(call.env, reference, upload)?;
        let request = parse_view_options(call.env, options)?;
        call.spawn_read(self.service.viewer.clone().view_image(image, request), ImageViews::from)
    }

    #[napi]
    pub fn inspect_source(
        &self,
        call: &Call,
        reference: Unknown,
        upload: Option<&mut Upload>,
        options: Unknown,
    ) -> Result<Promise<SourceInfo>> {
        let image = take_viewed_image(call.env, reference, upload)?;
        reject_unknown_keys(call.env, options, "options", &["sent_width"])?;
        let InspectSourceOptions { sent_width } = read_object(call.env, options, "options")?;
        let convert_output = move |SourceInspection { info, has_source }| SourceInfo {
            width: info.size.width,
            height: info.size.height,
            frame_count: info.frame_count,
            is_animated: info.is_animated,
            has_source,
            is_partial: info.is_partial_at(sent_width.unwrap_or(f64::INFINITY)),
        };
        call.spawn_read(self.service.viewer.clone().inspect_source(image).map_ok(convert_output), |info| info)
    }
}

fn take_viewed_image(env: Env, reference: Unknown, upload: Option<&mut Upload>) -> Result<ViewedImage> {
    match upload {
        Some(upload) => Ok(ViewedImage::Input(take(&mut upload.0))),
        None => read_digest(env, reference).map(ViewedImage::Stored),
    }
}

/// The ranges of `region`, `frame` and `offset` depend on the image, so they are checked later.
fn parse_view_options(env: Env, value: Unknown) -> Result<ViewRequest> {
    reject_unknown_keys(env, value, "options", &OPTION_NAMES)?;
    let ViewOptions { region, relative_region, frame, max_pixels, offset, limit } =
        read_object(env, value, "options")?;
    let region = match (region, relative_region) {
        (Some(_), Some(_)) => {
            return Err(create_type_error(
                env,
                "options.region and options.relativeRegion exclude each other.".to_owned(),
            ));
        }
        (Some(region), None) => Some(region.into_requested(false)),
        (None, relative_region) => relative_region.map(|region| region.into_requested(true)),
    };
    let defaults = ViewRequest::default();
    let max_pixels = max_pixels
        .map_or(Ok(defaults.max_pixels), validate_positive)
        .map_err(|message| create_range_error(env, format!("options.maxPixels{message}.")))?;
    let limit = match limit {
        None => defaults.limit,
        Some(f64::INFINITY) => u64::MAX,
        Some(limit) => to_safe_integer(limit).ok_or_else(|| {
            create_range_error(env, format!("options.limit must be an integer of 0 or more, got {limit}."))
        })?,
    };
    Ok(ViewRequest { region, frame, max_pixels, offset: offset.unwrap_or(defaults.offset), limit })
}
