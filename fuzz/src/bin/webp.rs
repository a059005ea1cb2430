#![no_main]

use dsh_attachment_native_fuzz::exercise;
use imaging::format::MediaType;

libfuzzer_sys::fuzz_target!(|data: &[u8]| exercise(MediaType::Webp, data));
