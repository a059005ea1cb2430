//! Assertions and helpers shared by the fuzz targets.

mod memory;
mod views;

pub use memory::check_peak_memory;

use imaging::format::{self, Header, Image, MemoryEstimate, Raster, Scale, Strictness};

/// Larger images cover the same code paths more slowly.
pub const MAX_PIXELS: u64 = 1 << 19;
/// The `RAYON_NUM_THREADS` that `fuzz/run` sets.
pub const THREAD_COUNT: usize = 1;

/// Runs every operation on `data` if it has the format `format_name`, and asserts that the results agree.
pub fn fuzz_format(format_name: &str, data: &[u8]) {
    let Ok(header) = Header::probe(data) else { return };
    if header.format.name() != format_name {
        return;
    }
    format::inspect(data).expect("a file with a valid header can be inspected");
    header.read_libvips_size(data);
    let Ok(image) = header.parse(data) else { return };
    image.colour_profile();
    let estimate = image.estimate_memory(Scale::FULL, THREAD_COUNT);
    if header.size.pixel_count() > MAX_PIXELS {
        return;
    }
    let Ok(estimate) = estimate else {
        let result = image.decode(Strictness::Lenient, Scale::FULL, &mut |_| Ok(()));
        return assert!(result.is_err(), "a file that decodes has no estimate");
    };
    let is_valid = match header.format.media_type() {
        Some(_) => check_storable_image(&*image, header, estimate, data.len()),
        None => check_converted_image(&*image, header, estimate),
    };
    views::check_views(data, is_valid);
}

/// Asserts that validation, both decoding modes and stripping agree. Returns whether `image` is valid.
fn check_storable_image(
    image: &dyn Image,
    header: Header,
    estimate: MemoryEstimate,
    file_len: usize,
) -> bool {
    let info = image.info();
    // The scale is derived from `file_len`, so that every input remains a plain image file.
    let scale =
        Scale::from_min_fraction(if info.supports_scaling { (file_len % 8) as f64 / 7.0 } else { 1.0 });
    let decode_bytes =
        image.estimate_memory(scale, THREAD_COUNT).expect("every scale has an estimate").decode_bytes;
    let compute_row_checksums = |strictness| {
        let mut checksums = Vec::with_capacity(info.size.height as usize);
        let mut sink = |band| append_row_checksums(band, &mut checksums);
        check_peak_memory("decode", decode_bytes, || image.decode(strictness, scale, &mut sink))
            .map(|()| checksums)
    };
    let lenient_result = compute_row_checksums(Strictness::Lenient);
    let strict_result = compute_row_checksums(Strictness::Strict);
    if let Err(error) = check_peak_memory("validate", estimate.validate_bytes, || image.validate()) {
        if strict_result.is_ok() {
            assert!(is_checksum_error(&error), "strict decoding accepted a file that fails validation");
            assert!(lenient_result.ok() == strict_result.ok());
            let stripped = info.supports_passthrough.then(|| image.strip_metadata(None));
            assert!(matches!(stripped, None | Some(Ok(None))), "a wrong checksum passed through");
        }
        return false;
    }
    let checksums = strict_result.expect("a valid file decodes");
    assert_eq!(checksums.len(), scale.apply(info.size).height as usize);
    assert!(lenient_result.ok() == Some(checksums));
    if info.supports_passthrough
        && let Some(stripped) =
            check_peak_memory("strip_metadata", estimate.strip_bytes, || image.strip_metadata(None))
                .expect("a valid file can be stripped")
    {
        assert_eq!(Header::probe(&stripped).ok(), Some(header));
        let restripped = header.parse(&stripped).and_then(|image| image.strip_metadata(None));
        assert!(restripped.expect("a stripped file is valid").as_ref() == Some(&stripped));

        // The pixels that stripping gives stand in for those of the stripped file.
        let mut actual = Vec::new();
        let file = image.strip_metadata(Some(&mut |band| append_row_checksums(band, &mut actual)));
        assert!(file.expect("a valid file can be stripped").as_ref() == Some(&stripped));
        let mut expected = Vec::new();
        let mut sink = |band| append_row_checksums(band, &mut expected);
        let stripped_image = header.parse(&stripped).expect("a stripped file parses");
        stripped_image.decode(Strictness::Lenient, Scale::FULL, &mut sink).expect("a stripped file decodes");
        assert!(actual.is_empty() || actual == expected);
    }
    true
}

fn append_row_checksums(band: Raster, checksums: &mut Vec<u32>) -> std::io::Result<()> {
    let (Raster::Packed(plane) | Raster::YCbCr { planes: [plane, ..], .. }) = band;
    checksums.extend(plane.data.chunks(plane.row_len()).map(libdeflater::crc32));
    Ok(())
}

/// Asserts that the decoded bands have the declared size. Returns whether `image` is valid.
fn check_converted_image(image: &dyn Image, header: Header, estimate: MemoryEstimate) -> bool {
    let mut band_sizes = Vec::new();
    let mut sink = |band: Raster| {
        band_sizes.push(band.size());
        let (Raster::Packed(plane) | Raster::YCbCr { planes: [plane, ..], .. }) = band;
        assert_eq!(plane.data.len(), plane.row_len() * plane.size.height as usize);
        Ok(())
    };
    let decode = || image.decode(Strictness::Strict, Scale::FULL, &mut sink);
    if check_peak_memory("decode", estimate.decode_bytes, decode).is_err() {
        return false;
    }
    let size = image.info().size;
    assert!(size.fits_at(0, 0, header.size));
    assert!(band_sizes.iter().all(|band_size| band_size.width == size.width));
    assert_eq!(band_sizes.iter().map(|band_size| band_size.height).sum::<u32>(), size.height);
    true
}

/// Whether `error` is about one of a PNG's two checksums, which normalization tolerates.
pub fn is_checksum_error(error: &format::Error) -> bool {
    matches!(error, format::Error::Invalid(message) if message.contains("checksum is") || message.contains("Adler-32"))
}

/// Recomputes the chunk CRCs if `data` is a PNG, except those that are zero. Otherwise nearly every mutation would
/// fail on a CRC.
pub fn repair_png_checksums(data: &[u8]) -> Vec<u8> {
    let mut data = data.to_vec();
    let mut chunk_offset = if data.starts_with(b"\x89PNG") { data.len().min(8) } else { data.len() };
    while let Some(&length_field) = data[chunk_offset..].first_chunk()
        && let crc_offset = chunk_offset + 8 + u32::from_be_bytes(length_field) as usize
        && crc_offset + 4 <= data.len()
    {
        let crc = libdeflater::crc32(&data[chunk_offset + 4..crc_offset]);
        let crc_field = &mut data[crc_offset..crc_offset + 4];
        if crc_field != [0; 4] {
            crc_field.copy_from_slice(&crc.to_be_bytes());
        }
        chunk_offset = crc_offset + 4;
    }
    data
}
