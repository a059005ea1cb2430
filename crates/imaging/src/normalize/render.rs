//! Decodes an image as a viewer would display it, cropped and downscaled to the output size.

use std::io;

use super::CancellationCheck;
use super::classifier::{ContentClass, ContentClassifier};
use super::colour::ColourConverter;
use super::downscaler::Downscaler;
use super::geometry::Region;
use super::pixels::{pack_raster, remove_alpha};
use crate::format::{self, Format, Image, ImageInfo, Raster, Scale, Size, Strictness, animation};

/// An upright sRGB image.
pub struct RenderedImage {
    /// RGB, or RGBA if a pixel is transparent. A photograph from a lossy source may be 4:2:0 YCbCr.
    pub raster: Raster,
    pub content_class: ContentClass,
    pub is_source_opaque: bool,
}

pub struct Renderer<'a> {
    pub format: &'a Format,
    pub image: &'a dyn Image,
    /// In the coordinates of the upright source.
    pub region: Region,
    pub output_size: Size,
    pub check_cancellation: CancellationCheck<'a>,
}

#[derive(Clone, Copy)]
struct PassOptions {
    scale: Scale,
    /// Whether the first pass's scale is also sufficient for graphics.
    is_graphics_scale: bool,
    ignores_alpha: bool,
    has_full_chroma: bool,
}

struct PassOutput {
    raster: Raster,
    classifier: ContentClassifier,
}

/// The scale at which each class of content is decoded.
pub struct DecodeScales {
    pub photograph: Scale,
    pub graphics: Scale,
}

/// Each scale leaves a margin for Lanczos to downscale. With less, block edges cost up to 2 dB of PSNR.
pub fn choose_decode_scales(info: &ImageInfo, region_size: Size, output_size: Size) -> DecodeScales {
    let x_ratio = f64::from(output_size.width) / f64::from(region_size.width);
    let y_ratio = f64::from(output_size.height) / f64::from(region_size.height);
    let ratio = if info.supports_scaling { x_ratio.max(y_ratio) } else { 1.0 };
    let choose_scale = |margin: f64| Scale::from_min_fraction(margin * ratio + 1.0 / 16.0);
    DecodeScales { photograph: choose_scale(1.15), graphics: choose_scale(3.0) }
}

impl Renderer<'_> {
    /// The content class and unused alpha are known only after the last band. The source is decoded a
    /// second time if they require other options, so that the common case is one streaming pass.
    pub fn render_image(
        &self,
        strictness: Strictness,
        converter: &ColourConverter,
    ) -> format::Result<RenderedImage> {
        let info = self.image.info();
        let scales = choose_decode_scales(info, self.region.size(), self.output_size);
        let mut options = PassOptions {
            scale: scales.photograph,
            is_graphics_scale: scales.photograph == scales.graphics,
            ignores_alpha: false,
            has_full_chroma: false,
        };
        let mut output = self.run_pass(options, |sink| self.image.decode(strictness, options.scale, sink))?;
        if info.is_animated && output.classifier.is_uniform() && !output.classifier.has_unused_alpha() {
            (self.check_cancellation)()?;
            if let Some(frame) = animation::find_first_nonblank_frame(info.size, self.image.decode_frames()) {
                output = self.run_pass(options, |sink| Ok(sink(Raster::Packed(frame.canvas))?))?;
            }
        }
        options.ignores_alpha =
            output.classifier.has_unused_alpha() && !self.image.is_crop_of_visible_image();
        if output.classifier.classify_content() != ContentClass::Photograph {
            options.scale = scales.graphics;
            options.has_full_chroma = matches!(output.raster, Raster::YCbCr { .. });
        }
        if options.ignores_alpha || options.has_full_chroma || options.scale != scales.photograph {
            drop(output);
            output =
                self.run_pass(options, |sink| self.image.decode(Strictness::Lenient, options.scale, sink))?;
        }
        let raster = converter.convert_to_srgb(output.raster)?;
        let is_source_opaque = !(raster.has_alpha() || options.ignores_alpha);
        Ok(RenderedImage { raster, content_class: output.classifier.classify_content(), is_source_opaque })
    }

    /// Downscales while decoding, so that the later stages process fewer pixels.
    fn run_pass(
        &self,
        options: PassOptions,
        decode_bands: impl FnOnce(format::Sink) -> format::Result<()>,
    ) -> format::Result<PassOutput> {
        let ImageInfo { size, orientation, .. } = *self.image.info();
        let region = self.region.to_raster_coordinates(size, orientation);
        let mut classifier = ContentClassifier::new(options.scale.apply(size));
        let mut downscaler = None;
        decode_bands(&mut |band| {
            (self.check_cancellation)()?;
            let band = match band {
                Raster::Packed(plane) if options.ignores_alpha => Raster::Packed(remove_alpha(plane)?),
                band => band,
            };
            classifier.push_band(&band);
            // Text in the first band selects full chroma immediately, which avoids a second pass. Converted
            // formats always keep full chroma, because decoding HEVC or AV1 twice is too slow.
            let has_full_chroma = options.has_full_chroma
                || self.format.media_type().is_none()
                || (options.is_graphics_scale && classifier.has_text());
            downscaler
                .get_or_insert_with(|| {
                    Downscaler::new(region, options.scale, self.output_size, orientation, has_full_chroma)
                })
                .push_band(band)
        })?;
        let downscaler = downscaler.ok_or_else(|| io::Error::from(io::ErrorKind::UnexpectedEof))?;
        let raster = match downscaler.into_raster()? {
            raster @ Raster::YCbCr { subsampling: Size::PIXEL, .. } => Raster::Packed(pack_raster(raster)?),
            raster => raster,
        };
        Ok(PassOutput { raster, classifier })
    }
}
