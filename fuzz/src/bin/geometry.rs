//! Asserts that an output size satisfies every bound and never exceeds the source size.

#![no_main]

use imaging::format::Size;
use imaging::normalize::{BoundingBox, Bounds};

libfuzzer_sys::fuzz_target!(|input: ([u16; 2], [u32; 4])| {
    let ([width, height], limits) = input;
    let source_size = Size::new(width.max(1), height.max(1));
    let [max_pixels, max_side, max_width, max_height] = limits.map(|limit| u64::from(limit.max(1)));
    let bounds = Bounds {
        max_pixels: Some(max_pixels),
        max_side: Some(max_side),
        long_edge: None,
        bounding_box: Some(BoundingBox { width: max_width, height: max_height }),
    };
    let size = bounds.fit_size(source_size);
    assert!((1..=max_pixels).contains(&size.pixel_count()));
    assert!(u64::from(size.long_side()) <= max_side);
    assert!(u64::from(size.width) <= max_width && u64::from(size.height) <= max_height);
    assert!(size.fits_at(0, 0, source_size));
});
