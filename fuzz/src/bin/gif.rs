#![no_main]

use dsh_attachment_native::format::MediaType;
use dsh_attachment_native_fuzz::exercise;

libfuzzer_sys::fuzz_target!(|data: &[u8]| exercise(MediaType::Gif, data));
