#![no_main]

use dsh_attachment_native_fuzz::fuzz_format;

libfuzzer_sys::fuzz_target!(|data: &[u8]| fuzz_format("ico", data));
