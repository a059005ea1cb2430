//! Assertions about sources and views, for the target of each format.

use imaging::format::Strictness;
use imaging::view::{RequestedRegion, Source, ViewPlan, ViewRequest, Views};

use crate::{MAX_PIXELS, THREAD_COUNT, check_peak_memory};

/// Asserts that no view of `data` panics and, if it `is_valid`, that its kept source gives the same regions.
pub fn check_views(data: &[u8], is_valid: bool) {
    let encoded = Source::encode(data);
    let Ok(file) = Source::from_file(data, Strictness::Lenient) else { return };
    let request = create_request(data.len(), file.describe().frame_count);
    let expected = render_views(&file, request);
    let Some(encoded) = encoded.ok().filter(|_| is_valid) else { return };
    let source = Source::from_encoded(&encoded).expect("the source of a valid file parses");
    assert_eq!(source.describe(), file.describe());
    // A later frame or page of a valid file may still be unsupported, and one may overlap metadata.
    if let Some(expected) = expected
        && let Some(actual) = render_views(&source, request)
    {
        let list_regions = |views: &Views| views.views.iter().map(|view| view.region).collect::<Vec<_>>();
        assert_eq!(list_regions(&actual), list_regions(&expected));
    }
}

/// The request is derived from `file_len`, so that every input remains a plain image file.
fn create_request(file_len: usize, frame_count: u32) -> ViewRequest {
    let start = (file_len % 7) as f64 / 7.0;
    let region =
        RequestedRegion { left: start, top: start / 2.0, width: 0.4, height: 0.3, is_relative: true };
    ViewRequest {
        region: file_len.is_multiple_of(3).then_some(region),
        frame: file_len.is_multiple_of(2).then_some((file_len / 2 % frame_count as usize) as f64),
        max_pixels: 100 << (file_len % 5),
        limit: 2,
        ..ViewRequest::default()
    }
}

fn render_views(source: &Source, request: ViewRequest) -> Option<Views> {
    let plan = ViewPlan::new(source, request).ok()?;
    let info = source.describe();
    let estimate = plan.estimate_job(THREAD_COUNT).ok()?;
    let is_small = plan.iter_page_sizes().all(|size| size.pixel_count() <= MAX_PIXELS)
        && estimate.pixel_count <= 4 * MAX_PIXELS
        && (!info.is_animated || info.size.pixel_count() * u64::from(info.frame_count) <= 4 * MAX_PIXELS);
    let render =
        || check_peak_memory("render_views", estimate.memory_bytes, || plan.render_views(&|| Ok(())));
    let views = is_small.then(render)?.ok()?;
    assert!(views.views.iter().all(|view| view.size.pixel_count() <= request.max_pixels));
    Some(views)
}
