#![no_main]

use dsh_attachment_native_fuzz::{allow_caught_panics, fuzz_format};

libfuzzer_sys::fuzz_target!(init: allow_caught_panics(), |data: &[u8]| fuzz_format("bmp", data));
