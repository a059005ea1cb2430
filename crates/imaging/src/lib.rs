//! Image formats, resampling, colour conversion and encoding. This crate does no I/O.

pub mod format;
pub mod memory;
pub mod normalize;
mod simd;
pub mod view;
