//! The file that views are made from, and the encoding of a kept source.
//!
//! A kept source is an image file without metadata, and a trailer with the two things that only its EXIF said:
//! the orientation, and whether the colour space is Adobe RGB.

use super::crop::Surface;
use crate::format::{self, Error, Header, Image, Orientation, Profile, Result, Size, Strictness};

/// A parsed file with every frame or page.
pub struct Source<'a> {
    pub(super) header: Header,
    pub(super) image: Box<dyn Image + 'a>,
    pub(super) strictness: Strictness,
    orientation: Orientation,
    is_adobe_rgb: bool,
}

/// The properties of a [`Source`] that need no decoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SourceInfo {
    /// The upright size of the frames, or of the first page.
    pub size: Size,
    /// The number of frames or pages.
    pub frame_count: u32,
    /// Whether there are several frames, as opposed to one frame or several pages.
    pub is_animated: bool,
}

impl SourceInfo {
    /// Whether a model that gets the first frame at `sent_width` misses enough to need views.
    pub fn is_partial_at(&self, sent_width: f64) -> bool {
        self.frame_count > 1 || 2.0 * sent_width < f64::from(self.size.width)
    }
}

impl<'a> Source<'a> {
    /// Parses an image file.
    pub fn from_file(data: &'a [u8], strictness: Strictness) -> Result<Self> {
        let header = Header::probe(data)?;
        let image = header.parse(data)?;
        Ok(Self { header, orientation: image.info().orientation, image, strictness, is_adobe_rgb: false })
    }

    /// Parses the output of [`encode`](Self::encode).
    pub fn from_encoded(data: &'a [u8]) -> Result<Self> {
        if let [file @ .., orientation, is_adobe_rgb] = data
            && let Some(orientation) = Orientation::from_exif((*orientation).into())
        {
            return Ok(Self {
                orientation,
                is_adobe_rgb: *is_adobe_rgb == 1,
                ..Self::from_file(file, Strictness::Lenient)?
            });
        }
        Err(Error::Invalid(format!("source of {} bytes has no valid trailer", data.len())))
    }

    /// Encodes the image file `data` as a source, without decoding its pixels. Fails if a location remains,
    /// which is possible only inside the image data or the colour profile.
    pub fn encode(data: &[u8]) -> Result<Vec<u8>> {
        let header = Header::probe(data)?;
        let image = header.parse(data)?;
        let mut output = header.copy_image_data(data)?;
        if format::inspect(&output)?.has_location {
            return Err(Error::Invalid("the image data contains a location".to_owned()));
        }
        let is_adobe_rgb = matches!(image.colour_profile(), Some(Profile::AdobeRgb));
        let trailer = [image.info().orientation.to_exif(), is_adobe_rgb.into()];
        output.try_reserve_exact(trailer.len()).map_err(std::io::Error::from)?;
        output.extend(trailer);
        Ok(output)
    }

    /// Counts the frames, which takes a pass over the container.
    pub fn describe(&self) -> SourceInfo {
        let info = self.image.info();
        let frame_count = self.image.count_frames();
        SourceInfo {
            size: self.orientation.apply(info.size),
            frame_count,
            is_animated: info.is_animated && frame_count > 1,
        }
    }

    /// `image` is the source's own, or one of its composited frames.
    pub(super) fn create_surface<'b>(&self, image: &'b dyn Image) -> Surface<'b> {
        let profile = self.image.colour_profile().or(self.is_adobe_rgb.then_some(Profile::AdobeRgb));
        Surface { image, orientation: self.orientation, profile }
    }
}
