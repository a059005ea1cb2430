//! Validates an input, normalizes it, and asserts that normalization is idempotent.

#![no_main]

use dsh_attachment_native_fuzz::{
    MAX_PIXELS, THREAD_COUNT, check_peak_memory, is_checksum_error, repair_png_checksums,
};
use imaging::format::{Header, Strictness};
use imaging::normalize::{self, NormalizedImage, Target};

const MAX_SIDE: u64 = 8192;

fn normalize_file(data: &[u8], target: &Target) -> Result<NormalizedImage, normalize::Error> {
    let header = Header::probe(data)?;
    let estimate = normalize::estimate_job(data, header, target, THREAD_COUNT)?;
    check_peak_memory("normalize_image", estimate.memory_bytes, || {
        normalize::normalize_image(data, header, Strictness::Strict, target, &|| Ok(()))
    })
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let data = repair_png_checksums(data);
    let Ok(header) = Header::probe(&data) else { return };
    if header.size.pixel_count() > MAX_PIXELS {
        return;
    }
    let is_converted = header.format.media_type().is_none();
    let validation = (!is_converted).then(|| header.parse(&data)?.validate());
    let is_storable = matches!(validation, Some(Ok(())));

    // The limits are derived from the length, so that every input remains a plain image file.
    let allow_webp = data.len().is_multiple_of(2);
    let max_pixels = [150, 1000, 10_000][data.len() % 3];
    let max_bytes = if data.len().is_multiple_of(5) { 400 } else { 1 << 20 };
    let target = Target::for_storage(max_pixels, MAX_SIDE, max_bytes, allow_webp);
    match normalize_file(&data, &target) {
        Ok(normalized) => {
            if let Some(Err(error)) = validation {
                assert!(is_checksum_error(&error), "normalization accepted a file that fails validation");
            }
            assert!(normalized.data.len() as u64 <= max_bytes);
            assert!(normalized.size.pixel_count() <= max_pixels);
            let stored = Header::probe(&normalized.data).and_then(|header| header.parse(&normalized.data));
            stored.and_then(|image| image.validate()).expect("a normalized file passes validation");
            let renormalized =
                normalize_file(&normalized.data, &target).expect("a normalized file normalizes");
            assert!(renormalized.data == normalized.data);
        }
        Err(error) => assert!(!is_storable || matches!(error, normalize::Error::TooLarge(_)), "{error:?}"),
    }
});
