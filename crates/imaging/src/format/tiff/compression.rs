//! Decompresses one plane of a tile, whole or a few rows at a time.

use std::borrow::Cow;

use weezl::{BitOrder, LzwStatus};
use zlib_rs::{Inflate, InflateFlush, Status};
use zstd::stream::raw::{DParameter, Decoder as ZstdDecoder, Operation};

use super::fax::FaxDecoder;
use super::jpeg_tile;
use super::page::{Compression, Page};
use crate::format::converted::catch_decoder_panic;
use crate::format::{Error, Result, ensure};
use crate::memory;

/// The window of Zstandard's highest level.
const MAX_ZSTD_WINDOW_LOG: u32 = 27;

pub struct Decompressor<'a> {
    page: &'a Page<'a>,
    plane_index: usize,
    input: Cow<'a, [u8]>,
    input_offset: usize,
    /// `None` if the tile is decompressed by one call.
    stream: Option<Stream>,
}

enum Stream {
    Uncompressed,
    Fax(FaxDecoder),
    Lzw(weezl::decode::Decoder),
    PackBits(PackBitsRun),
    Deflate(Box<Inflate>),
    Zstd(ZstdDecoder<'static>),
}

/// The result of one call to a streaming decoder.
struct Progress {
    input_len: usize,
    output_len: usize,
    is_finished: bool,
}

/// Bounds the memory of a [`Decompressor`], excluding its output.
pub fn estimate_memory(page: &Page, is_streamed: bool) -> u64 {
    let max_input_len = || page.tile_table.compute_max_len(page.tile_count());
    let state_bytes = match page.compression {
        Compression::None | Compression::PackBits => 0,
        Compression::Jpeg => jpeg_tile::estimate_memory(page, max_input_len()),
        Compression::Zstd if is_streamed => (1 << MAX_ZSTD_WINDOW_LOG) + (1 << 20),
        Compression::Lzw | Compression::Deflate | Compression::Zstd => 256 << 10,
        Compression::ModifiedHuffman | Compression::Group3 { .. } | Compression::Group4 => {
            FaxDecoder::estimate_memory(page.tile_size.width)
        }
    };
    state_bytes + if page.is_lsb_first { max_input_len() } else { 0 }
}

impl<'a> Decompressor<'a> {
    /// Unless `is_streamed`, [`read_rows`](Self::read_rows) may be called only once, which is faster.
    pub fn new(page: &'a Page, plane_index: usize, input: &'a [u8], is_streamed: bool) -> Result<Self> {
        let mut input = Cow::Borrowed(input);
        if page.is_lsb_first {
            let mut reversed = memory::try_concat(&[&input])?;
            reversed.iter_mut().for_each(|byte| *byte = byte.reverse_bits());
            input = reversed.into();
        }
        let stream = match page.compression {
            Compression::None => Some(Stream::Uncompressed),
            Compression::ModifiedHuffman | Compression::Group3 { .. } | Compression::Group4 => {
                Some(Stream::Fax(FaxDecoder::new(page.compression, page.tile_size)))
            }
            // Before TIFF 6.0 the codes were LSB-first, which is detectable from the initial clear code.
            Compression::Lzw => Some(Stream::Lzw(match *input {
                [0, second_byte, ..] if second_byte & 1 == 1 => weezl::decode::Decoder::new(BitOrder::Lsb, 8),
                _ => weezl::decode::Decoder::with_tiff_size_switch(BitOrder::Msb, 8),
            })),
            Compression::PackBits => Some(Stream::PackBits(PackBitsRun::default())),
            Compression::Deflate if is_streamed => Some(Stream::Deflate(Box::new(Inflate::new(true, 15)))),
            Compression::Zstd if is_streamed => {
                let mut decoder = ZstdDecoder::new()?;
                decoder.set_parameter(DParameter::WindowLogMax(MAX_ZSTD_WINDOW_LOG))?;
                Some(Stream::Zstd(decoder))
            }
            Compression::Deflate | Compression::Zstd | Compression::Jpeg => None,
        };
        Ok(Self { page, plane_index, input, input_offset: 0, stream })
    }

    /// Decompresses the next `row_count` rows of the tile.
    pub fn read_rows(&mut self, row_count: u32) -> Result<Vec<u8>> {
        let expected_len = self.page.compute_plane_len(self.plane_index, row_count);
        let mut output = if self.stream.is_some() {
            let mut output = memory::try_alloc_zeroed(expected_len)?;
            let output_len = self.fill_buffer(&mut output)?.output_len;
            output.truncate(output_len);
            output
        } else if self.page.compression == Compression::Jpeg {
            jpeg_tile::decompress_tile(self.page, self.plane_index, &self.input, row_count)?
        } else {
            self.decompress_whole()?
        };
        if output.len() < expected_len {
            return Err(Error::short_read("decompressed strip or tile", expected_len, output.len()));
        }
        output.truncate(expected_len);
        Ok(output)
    }

    /// Reads a stream that ends with a checksum to its end. At most `padding_row_count` rows may remain.
    pub fn verify_checksum(&mut self, padding_row_count: u32) -> Result<()> {
        if !matches!(self.stream, Some(Stream::Deflate(_) | Stream::Zstd(_))) {
            return Ok(());
        }
        let max_len = self.page.compute_plane_len(self.plane_index, padding_row_count);
        let mut buffer = [0; 4096];
        let mut total_len = 0;
        loop {
            let Progress { output_len, is_finished, .. } = self.fill_buffer(&mut buffer)?;
            total_len += output_len;
            ensure!(total_len <= max_len, "strip is too long: more than {max_len} bytes follow its last row");
            if is_finished {
                return Ok(());
            }
            ensure!(
                output_len > 0,
                "strip is truncated: its {} bytes end before the checksum",
                self.input.len()
            );
        }
    }

    /// The last strip may be padded to the full strip height.
    fn decompress_whole(&self) -> Result<Vec<u8>> {
        let capacity = self.page.compute_plane_len(self.plane_index, self.page.tile_size.height);
        let mut output = memory::try_alloc_zeroed(capacity)?;
        let input = &*self.input;
        let output_len = if self.page.compression == Compression::Zstd {
            let frame_len = zstd::zstd_safe::find_frame_compressed_size(input).unwrap_or(input.len());
            catch_decoder_panic("Zstandard", || {
                zstd::bulk::decompress_to_buffer(&input[..frame_len], &mut output[..])
            })?
        } else {
            catch_decoder_panic("Deflate", || {
                libdeflater::Decompressor::new().zlib_decompress(input, &mut output)
            })?
        };
        output.truncate(output_len);
        Ok(output)
    }

    /// Stops when `output` is full, or the stream has no more data.
    fn fill_buffer(&mut self, output: &mut [u8]) -> Result<Progress> {
        let mut total = Progress { input_len: 0, output_len: 0, is_finished: false };
        while !total.is_finished
            && total.output_len < output.len()
            && let Some(stream) = &mut self.stream
        {
            let step =
                stream.decode_bytes(&self.input[self.input_offset..], &mut output[total.output_len..])?;
            self.input_offset += step.input_len;
            total.input_len += step.input_len;
            total.output_len += step.output_len;
            total.is_finished = step.is_finished;
            // weezl can process a buffered code without reading or writing a byte.
            if step.input_len + step.output_len == 0 && !matches!(stream, Stream::Lzw(_)) {
                break;
            }
        }
        if total.is_finished {
            (self.stream, self.input_offset) = (Some(Stream::Uncompressed), self.input.len());
        }
        Ok(total)
    }
}

impl Stream {
    fn decode_bytes(&mut self, input: &[u8], output: &mut [u8]) -> Result<Progress> {
        let (input_len, output_len, is_finished) = match self {
            Self::Uncompressed => {
                let len = input.len().min(output.len());
                output[..len].copy_from_slice(&input[..len]);
                (len, len, false)
            }
            // The fax decoder tracks its own bit offset.
            Self::Fax(decoder) => decoder.decode_rows(input, output).map(|()| (0, output.len(), false))?,
            Self::Lzw(decoder) => {
                let result = decoder.decode_bytes(input, output);
                (result.consumed_in, result.consumed_out, !matches!(result.status, Ok(LzwStatus::Ok)))
            }
            Self::PackBits(run) => return Ok(run.decode_bytes(input, output)),
            Self::Deflate(inflater) => {
                let (total_in, total_out) = (inflater.total_in(), inflater.total_out());
                let status = catch_decoder_panic("Deflate", || {
                    inflater.decompress(input, output, InflateFlush::NoFlush).map_err(|error| error.as_str())
                })?;
                let input_len = (inflater.total_in() - total_in) as usize;
                (input_len, (inflater.total_out() - total_out) as usize, status == Status::StreamEnd)
            }
            Self::Zstd(decoder) => {
                let status = catch_decoder_panic("Zstandard", || decoder.run_on_buffers(input, output))?;
                (status.bytes_read, status.bytes_written, status.remaining == 0)
            }
        };
        Ok(Progress { input_len, output_len, is_finished })
    }
}

/// The part of a PackBits run that has not been output.
#[derive(Default)]
struct PackBitsRun {
    len: usize,
    is_literal: bool,
}

impl PackBitsRun {
    fn decode_bytes(&mut self, input: &[u8], output: &mut [u8]) -> Progress {
        let (mut input_len, mut output_len) = (0, 0);
        while output_len < output.len()
            && let Some(&byte) = input.get(input_len)
        {
            if self.len == 0 {
                self.is_literal = byte < 128;
                self.len = match usize::from(byte) {
                    count @ ..128 => count + 1,
                    128 => 0,
                    count => 257 - count,
                };
                input_len += 1;
                continue;
            }
            let mut len = self.len.min(output.len() - output_len);
            if self.is_literal {
                len = len.min(input.len() - input_len);
                output[output_len..][..len].copy_from_slice(&input[input_len..][..len]);
                input_len += len;
            } else {
                output[output_len..][..len].fill(byte);
                input_len += usize::from(len == self.len);
            }
            self.len -= len;
            output_len += len;
        }
        Progress { input_len, output_len, is_finished: false }
    }
}
