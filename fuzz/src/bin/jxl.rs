#![no_main]

use dsh_attachment_native_fuzz::{allow_caught_panics, exercise_converted};

libfuzzer_sys::fuzz_target!(init: allow_caught_panics(), |data: &[u8]| exercise_converted("jxl", data));
