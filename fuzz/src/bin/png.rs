#![no_main]

use dsh_attachment_native_fuzz::{fuzz_format, repair_png_checksums};

libfuzzer_sys::fuzz_target!(|data: &[u8]| fuzz_format("png", &repair_png_checksums(data)));
