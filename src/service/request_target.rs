//! Parses the `target` argument of `readImageRequest`.

use crate::error::{Error, Result};
use crate::options::to_safe_integer;
use crate::options::validation::validate_positive;
use imaging::normalize::{Region, RequestFields};

/// `get_number` returns the value at a property path, such as `maxBytes` or `region.top`, if it is present.
pub fn parse_request_fields(get_number: impl Fn(&str) -> Option<f64>) -> Result<RequestFields> {
    let parse_limit = |key: &str| {
        let limit = get_number(key).map(validate_positive).transpose();
        limit.map_err(|message| Error::invalid_target(format!("{key}{message}")))
    };
    Ok(RequestFields {
        region: get_number("region").map(|_| parse_region(&get_number)).transpose()?,
        max_pixels: parse_limit("maxPixels")?,
        max_bytes: parse_limit("maxBytes")?,
        width: parse_limit("width")?,
        height: parse_limit("height")?,
        max_image_bytes: parse_limit("maxImageBytes")?,
        image_target_bytes: parse_limit("imageTargetBytes")?,
    })
}

fn parse_region(get_number: impl Fn(&str) -> Option<f64>) -> Result<Region> {
    let parse_pixels = |path: &str| {
        let value = get_number(path).ok_or_else(|| Error::invalid_target(format!("{path} is missing")))?;
        let pixels = to_safe_integer(value).and_then(|pixels| u32::try_from(pixels).ok());
        pixels.ok_or_else(|| {
            Error::invalid_target(format!("{path} must be an integer from 0 to {}, got {value}", u32::MAX))
        })
    };
    Ok(Region {
        left: parse_pixels("region.left")?,
        top: parse_pixels("region.top")?,
        width: parse_pixels("region.width")?,
        height: parse_pixels("region.height")?,
    })
}
