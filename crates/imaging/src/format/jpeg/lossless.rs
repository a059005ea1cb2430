//! Decodes, with zune-jpeg, the frames that admission rejects but another backend may have stored.

use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::{bytestream::ZCursor, colorspace::ColorSpace, options::DecoderOptions};

use super::frame::Frame;
use super::scans::MAX_SCANS;
use super::strip::strip_metadata;
use crate::format::{Channels, Plane, Raster, Result, Sink, format_err};

pub fn decode_frame(data: &[u8], frame: &Frame, sink: Sink) -> Result<()> {
    let is_grey = frame.components.len() == 1;
    let options = DecoderOptions::default()
        .set_strict_mode(false)
        .set_max_width(usize::MAX)
        .set_max_height(usize::MAX)
        .jpeg_set_max_scans(MAX_SCANS)
        .jpeg_set_out_colorspace(if is_grey { ColorSpace::Luma } else { ColorSpace::RGB });
    let convert_error = |error: DecodeErrors| {
        let Frame { marker, precision, .. } = frame;
        format_err!(
            "SOF{}: {precision}-bit image data does not decode ({})",
            marker & 15,
            error.to_string().trim()
        )
    };
    // Stripping removes the extraneous bytes and malformed metadata that zune-jpeg would reject.
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(strip_metadata(data, frame, &[])?), options);
    decoder.decode_headers().map_err(convert_error)?;
    let mut plane = Plane::new(frame.size, if is_grey { Channels::Grey } else { Channels::Rgb })?;
    decoder.decode_into(&mut plane.data).map_err(convert_error)?;
    Ok(sink(Raster::Packed(plane))?)
}
