//! Safe wrappers around libwebp.

#![allow(unsafe_code, reason = "libwebp is a C library")]

use std::io::{self, ErrorKind};
use std::ptr::{self, NonNull};
use std::{mem, slice};

use libwebp_sys::{self as sys, VP8StatusCode, WEBP_CSP_MODE, WebPDecoderConfig};

use super::container::Frame;
use crate::format::{Channels, Error, Plane, Result, Size, bail};

/// The maximum width or height of a WebP.
pub const MAX_SIDE: u32 = 16_383;
/// Below this pixel count, starting libwebp's worker thread costs more time than it saves.
const MIN_THREADED_PIXELS: u64 = 200_000;

/// The properties in a VP8 or VP8L header.
pub struct Features {
    pub size: Size,
    pub has_alpha: bool,
}

pub fn read_features(data: &[u8]) -> Result<Features> {
    let mut features = create_decoder_config()?.input;
    // SAFETY: the pointer and length are one live slice, and `features` is a valid struct.
    let status = unsafe { sys::WebPGetFeatures(data.as_ptr(), data.len(), &raw mut features) };
    check_status(status, data)?;
    Ok(Features {
        size: Size::new(features.width as u32, features.height as u32),
        has_alpha: features.has_alpha != 0,
    })
}

/// Estimates libwebp's peak memory for decoding `frame`.
pub fn estimate_memory(frame: &Frame) -> u64 {
    /// The shortest prefix code group occupies 20 bits of the file and expands to 6 KiB of tables.
    const TABLE_BYTES_PER_BYTE: u64 = (6 << 10) * 8 / 20;
    const MAX_TABLE_BYTES: u64 = 21 << 10;
    let pixel_count = frame.size.pixel_count();
    let lossy_bytes = (1 << 20) + 256 * u64::from(frame.size.width);
    let Some(stream) = frame.alpha_stream.or(frame.is_lossless().then_some(frame.image_stream)) else {
        return lossy_bytes;
    };
    let group_count = frame.size.div_ceil(Size::new(4u8, 4u8)).pixel_count().clamp(1000, 1 << 16);
    let table_bytes = (group_count * MAX_TABLE_BYTES).min(stream.len() as u64 * TABLE_BYTES_PER_BYTE);
    // The ARGB image, three transform images at 1/16 of its size, and the alpha plane.
    lossy_bytes
        + table_bytes
        + 4 * pixel_count
        + 3 * pixel_count / 4
        + if frame.alpha_stream.is_some() { pixel_count } else { 0 }
}

/// Decodes `bitstream`, whose header declares `size`, and discards the pixels.
pub fn validate_bitstream(bitstream: &[u8], size: Size, allow_thread: bool) -> Result<()> {
    let mut last_pixels = [0; 16];
    run_decoder(bitstream, create_validation_config(size, allow_thread, &mut last_pixels)?)
}

/// Like [`validate_bitstream`], and returns whether the first `prefix_len` bytes were sufficient.
/// Returns `None` on any failure. The pixels go to `canvas`, if there is one.
pub fn validate_incrementally(
    bitstream: &[u8],
    prefix_len: usize,
    size: Size,
    canvas: Option<&mut Plane>,
) -> Option<bool> {
    let mut last_pixels = [0; 16];
    let config = match canvas {
        Some(canvas) => create_canvas_config(canvas, 0, false),
        None => create_validation_config(size, false, &mut last_pixels),
    };
    let mut config = config.ok()?;
    let prefix = &bitstream[..prefix_len];
    // SAFETY: the decoder is deleted before the configuration, its output and the input are dropped.
    // Each update passes a live slice that starts at the same address.
    let (prefix_status, status) = unsafe {
        let decoder = NonNull::new(sys::WebPIDecode(ptr::null(), 0, &raw mut config))?.as_ptr();
        let prefix_status = sys::WebPIUpdate(decoder, bitstream.as_ptr(), prefix.len());
        let status = sys::WebPIUpdate(decoder, bitstream.as_ptr(), bitstream.len());
        sys::WebPIDelete(decoder);
        (prefix_status, status)
    };
    (status == VP8StatusCode::VP8_STATUS_OK).then_some(prefix_status == VP8StatusCode::VP8_STATUS_OK)
}

/// Crops the output to the last 2x2 pixels, and disables the deblocking filter.
fn create_validation_config(
    size: Size,
    allow_thread: bool,
    last_pixels: &mut [u8; 16],
) -> io::Result<WebPDecoderConfig> {
    let mut config = create_decoder_config()?;
    let options = &mut config.options;
    options.bypass_filtering = 1;
    options.no_fancy_upsampling = 1;
    options.use_threads = i32::from(allow_thread && should_use_thread(size));
    options.use_cropping = 1;
    // libwebp rounds the crop origin down to even coordinates.
    options.crop_left = (size.width as i32 - 1) & !1;
    options.crop_top = (size.height as i32 - 1) & !1;
    options.crop_width = size.width as i32 - options.crop_left;
    options.crop_height = size.height as i32 - options.crop_top;
    Ok(with_output(config, WEBP_CSP_MODE::MODE_RGBA, last_pixels, 8))
}

/// Decodes `frame` at its offset in `canvas`, which must be RGB or RGBA.
pub fn decode_frame(frame: &Frame, canvas: &mut Plane) -> Result<()> {
    let origin_offset = frame.top as usize * canvas.row_len() + frame.left as usize * canvas.channels.count();
    run_decoder(frame.chunks, create_canvas_config(canvas, origin_offset, should_use_thread(frame.size))?)
}

/// `canvas` must outlive every use of the result.
fn create_canvas_config(
    canvas: &mut Plane,
    origin_offset: usize,
    use_thread: bool,
) -> io::Result<WebPDecoderConfig> {
    let mut config = create_decoder_config()?;
    config.options.use_threads = use_thread.into();
    let mode = if canvas.channels.has_alpha() { WEBP_CSP_MODE::MODE_RGBA } else { WEBP_CSP_MODE::MODE_RGB };
    let stride = canvas.row_len();
    Ok(with_output(config, mode, &mut canvas.data[origin_offset..], stride))
}

/// Decodes a lossy `frame` to limited-range 4:2:0 YCbCr.
pub fn decode_planes(frame: &Frame) -> Result<[Plane; 3]> {
    let create_plane =
        |factor: u8| Plane::new(frame.size.div_ceil(Size::new(factor, factor)), Channels::Grey);
    let (mut luma, mut cb, mut cr) = (create_plane(1)?, create_plane(2)?, create_plane(2)?);
    let mut config = create_decoder_config()?;
    config.options.use_threads = should_use_thread(frame.size).into();
    config.output.colorspace = WEBP_CSP_MODE::MODE_YUV;
    config.output.is_external_memory = 1;
    config.output.u.YUVA = sys::WebPYUVABuffer {
        y_stride: luma.row_len() as i32,
        u_stride: cb.row_len() as i32,
        v_stride: cr.row_len() as i32,
        a_stride: 0,
        y_size: luma.data.len(),
        u_size: cb.data.len(),
        v_size: cr.data.len(),
        a_size: 0,
        y: luma.data.as_mut_ptr(),
        u: cb.data.as_mut_ptr(),
        v: cr.data.as_mut_ptr(),
        a: ptr::null_mut(),
    };
    run_decoder(frame.chunks, config).map(|()| [luma, cb, cr])
}

/// `output` must outlive every use of the result.
fn with_output(
    mut config: WebPDecoderConfig,
    mode: WEBP_CSP_MODE,
    output: &mut [u8],
    stride: usize,
) -> WebPDecoderConfig {
    config.output.colorspace = mode;
    config.output.is_external_memory = 1;
    config.output.u.RGBA =
        sys::WebPRGBABuffer { rgba: output.as_mut_ptr(), stride: stride as i32, size: output.len() };
    config
}

fn run_decoder(bitstream: &[u8], mut config: WebPDecoderConfig) -> Result<()> {
    let mut config_copy = config;
    // SAFETY: input and output outlive the call, and libwebp checks the output's size before writing.
    match unsafe { sys::WebPDecode(bitstream.as_ptr(), bitstream.len(), &raw mut config_copy) } {
        // libwebp also returns this status if its thread fails to start.
        VP8StatusCode::VP8_STATUS_OUT_OF_MEMORY if config.options.use_threads != 0 => {
            config.options.use_threads = 0;
            run_decoder(bitstream, config)
        }
        // It also returns this status for an invalid alpha header.
        VP8StatusCode::VP8_STATUS_OUT_OF_MEMORY if bitstream.starts_with(b"ALPH") => {
            bail!(
                "ALPH chunk is damaged: libwebp rejects its header in a bitstream of {} bytes",
                bitstream.len()
            )
        }
        status => check_status(status, bitstream),
    }
}

/// Encodes an RGBA `plane` with lossy colour at `quality` and lossless alpha.
pub fn encode(plane: &Plane, quality: u8) -> io::Result<Vec<u8>> {
    let try_encode = |use_thread| run_encoder(plane, quality, use_thread);
    // The worker thread may fail to start. The output is identical without it.
    if should_use_thread(plane.size) {
        try_encode(true).or_else(|_| try_encode(false))
    } else {
        try_encode(false)
    }
}

fn run_encoder(plane: &Plane, quality: u8, use_thread: bool) -> io::Result<Vec<u8>> {
    assert_eq!(plane.data.len() as u64, plane.size.pixel_count() * 4);
    let mut config = sys::WebPConfig::new().map_err(create_abi_error)?;
    config.quality = quality.into();
    config.method = 2;
    config.alpha_filtering = 0;
    config.thread_level = use_thread.into();
    let mut webp_picture = sys::WebPPicture::new().map_err(create_abi_error)?;
    webp_picture.width = plane.size.width as i32;
    webp_picture.height = plane.size.height as i32;
    // SAFETY: the plane holds `height` rows of `width` RGBA pixels, as asserted. The writer is
    // initialized before use, outlives the encoder, and its bytes are copied before it is freed.
    unsafe {
        let mut writer: sys::WebPMemoryWriter = mem::zeroed();
        sys::WebPMemoryWriterInit(&raw mut writer);
        webp_picture.writer = Some(sys::WebPMemoryWrite);
        webp_picture.custom_ptr = (&raw mut writer).cast();
        let is_success =
            sys::WebPPictureImportRGBA(&raw mut webp_picture, plane.data.as_ptr(), plane.row_len() as i32)
                != 0
                && sys::WebPEncode(&raw const config, &raw mut webp_picture) != 0;
        let file = is_success.then(|| slice::from_raw_parts(writer.mem, writer.size).to_vec());
        sys::WebPPictureFree(&raw mut webp_picture);
        sys::WebPMemoryWriterClear(&raw mut writer);
        file.ok_or_else(|| io::Error::other(format!("libwebp failed with {:?}", webp_picture.error_code)))
    }
}

fn should_use_thread(size: Size) -> bool {
    size.pixel_count() >= MIN_THREADED_PIXELS && rayon::current_num_threads() > 1
}

fn create_decoder_config() -> io::Result<WebPDecoderConfig> {
    WebPDecoderConfig::new().map_err(create_abi_error)
}

fn create_abi_error((): ()) -> io::Error {
    io::Error::other("the libwebp ABI version does not match its bindings")
}

fn check_status(status: VP8StatusCode, bitstream: &[u8]) -> Result<()> {
    match status {
        VP8StatusCode::VP8_STATUS_OK => Ok(()),
        VP8StatusCode::VP8_STATUS_OUT_OF_MEMORY => Err(Error::Io(ErrorKind::OutOfMemory.into())),
        VP8StatusCode::VP8_STATUS_NOT_ENOUGH_DATA | VP8StatusCode::VP8_STATUS_SUSPENDED => {
            bail!("WebP bitstream of {} bytes is truncated: libwebp returned {status:?}", bitstream.len())
        }
        _ => bail!("WebP bitstream of {} bytes is damaged: libwebp returned {status:?}", bitstream.len()),
    }
}
