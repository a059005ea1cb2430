//! Compares the codec with libjpeg-turbo, as bundled in the sharp development dependency.

use std::io::Write;
use std::process::{Command, Stdio};

use super::decode::decode_frame;
use super::frame::Frame;
use super::{FlatPredictor, compute_libjpeg_len, encode, encode_flat};
use crate::format::{Channels, Plane, Raster, Region, Scale, Size, Strictness, ycbcr};

/// Odd, so that blocks cross the right and bottom edges.
const IMAGE_SIZE: Size = Size { width: 403, height: 301 };

fn run_libjpeg(arguments: &[&str], input: &[u8]) -> Vec<u8> {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../__test__/support/libjpeg.mjs");
    let mut command = Command::new("node");
    let mut child =
        command.arg(script).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    output.stdout
}

/// `options` holds the JSON members of sharp's JPEG options.
fn create_jpeg(options: &str) -> Vec<u8> {
    let Size { width, height } = IMAGE_SIZE;
    run_libjpeg(&["draw", &format!(r#"{{ "width": {width}, "height": {height}, {options} }}"#)], &[])
}

fn decode_planes(file: &[u8], scale: Scale, thread_count: usize) -> [Vec<u8>; 3] {
    let mut outputs = [const { Vec::new() }; 3];
    let mut append_band = |band| {
        let Raster::YCbCr { planes, .. } = band else { panic!("expected a YCbCr band") };
        outputs.iter_mut().zip(planes).for_each(|(output, plane)| output.extend(plane.data));
        Ok(())
    };
    let frame = Frame::parse(file).unwrap();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap();
    pool.install(|| {
        decode_frame(file, &frame, Strictness::Strict, scale, Region::from_size(frame.size), &mut append_band)
    })
    .unwrap();
    outputs
}

#[derive(Debug)]
struct AbsoluteError {
    mean: f64,
    max: u8,
}

fn measure_error(actual: &[u8], expected: &[u8]) -> AbsoluteError {
    assert_eq!(actual.len(), expected.len());
    let differences = actual.iter().zip(expected).map(|(actual, expected)| actual.abs_diff(*expected));
    let mean = differences.clone().map(f64::from).sum::<f64>() / actual.len() as f64;
    AbsoluteError { mean, max: differences.max().unwrap() }
}

/// The mean of each complete block, in a plane that was decoded at `scale`.
fn compute_block_means(samples: &[u8], scale: Scale) -> Vec<u8> {
    let width = scale.apply(IMAGE_SIZE).width;
    let side = scale.eighths();
    let compute_mean = |x: u32, y: u32| {
        let offsets =
            (0..side * side).map(|index| (y * side + index / side) * width + x * side + index % side);
        (offsets.map(|offset| u32::from(samples[offset as usize])).sum::<u32>() / (side * side)) as u8
    };
    (0..IMAGE_SIZE.height / 8)
        .flat_map(|y| (0..IMAGE_SIZE.width / 8).map(move |x| compute_mean(x, y)))
        .collect()
}

#[test]
fn decoding_differs_from_libjpeg_only_by_rounding() {
    for options in
        [r#""quality": 98"#, r#""optimiseCoding": false"#, r#""progressive": true"#, r#""mozjpeg": true"#]
    {
        let file = create_jpeg(&format!(r#"{options}, "chromaSubsampling": "4:4:4""#));
        let planes = decode_planes(&file, Scale::FULL, 4);
        let rows = planes.each_ref().map(|samples| ycbcr::Rows { samples, width: IMAGE_SIZE.width as usize });
        let mut rgb = vec![0; 3 * IMAGE_SIZE.pixel_count() as usize];
        ycbcr::to_rgb(rows, false, &mut rgb);
        let error = measure_error(&rgb, &run_libjpeg(&["decode"], &file));
        assert!(error.mean < 0.1 && error.max <= 3, "{options}: {error:?}");
    }
}

#[test]
fn scaled_decoding_is_independent_of_coding_process_and_thread_count() {
    let [sequential, progressive] =
        [false, true].map(|is_progressive| create_jpeg(&format!(r#""progressive": {is_progressive}"#)));
    let reference = ycbcr::from_rgb(&run_libjpeg(&["decode"], &sequential), IMAGE_SIZE.width, false).unwrap();
    let expected_means = compute_block_means(&reference[0].data, Scale::FULL);
    for eighths in [1, 2, 3, 4, 5, 6, 8] {
        let scale = Scale::from_min_fraction(f64::from(eighths) / 8.0);
        let planes = decode_planes(&sequential, scale, 1);
        assert!(planes == decode_planes(&sequential, scale, 4), "{eighths}");
        assert!(planes == decode_planes(&progressive, scale, 2), "{eighths}");
        let error = measure_error(&compute_block_means(&planes[0], scale), &expected_means);
        assert!(error.max <= 1, "{eighths}: {error:?}");
    }
}

#[test]
fn libjpeg_decodes_the_encoder_output() {
    let data = run_libjpeg(&["decode"], &create_jpeg(r#""quality": 100, "chromaSubsampling": "4:4:4""#));
    let rgb = Plane { size: IMAGE_SIZE, channels: Channels::Rgb, data };
    let baseline = encode(&Raster::Packed(rgb.clone()), 85).unwrap();
    let [fine, coarse] = [1, 12].map(|step| encode_flat(&rgb, step).unwrap());
    for (file, max_mean_error) in [(baseline, 2.7), (fine, 0.7), (coarse, 2.7)] {
        let error = measure_error(&run_libjpeg(&["decode"], &file), &rgb.data);
        assert!(error.mean < max_mean_error, "expected below {max_mean_error}: {error:?}");
        assert!(decode_planes(&file, Scale::FULL, 1) == decode_planes(&file, Scale::FULL, 4));
    }
}

#[test]
fn flat_encoder_keeps_solid_blocks_between_detailed_ones() {
    // A row has more blocks than one EOBRUN token can end.
    let mut rgb = Plane::new(Size::new(40_001u32, 19u32), Channels::Rgb).unwrap();
    rgb.data.fill(201);
    let row_len = rgb.row_len();
    for offset in [0, 3 * 36_000, 9 * row_len - 3, 19 * row_len - 3] {
        rgb.data[offset..][..3].copy_from_slice(&[250, 20, 90]);
    }
    let error = measure_error(&run_libjpeg(&["decode"], &encode_flat(&rgb, 1).unwrap()), &rgb.data);
    assert!(error.mean < 0.001 && error.max <= 4, "{error:?}");
}

#[test]
fn predictions_match_the_files() {
    let data = run_libjpeg(&["decode"], &create_jpeg(r#""quality": 100, "chromaSubsampling": "4:4:4""#));
    let rgb = Plane { size: IMAGE_SIZE, channels: Channels::Rgb, data };
    let prediction = FlatPredictor::new(&rgb).unwrap().predict_step(8).unwrap();
    let file = encode_flat(&rgb, 8).unwrap();
    let decoded = run_libjpeg(&["decode"], &file);
    let squared_errors =
        decoded.iter().zip(&rgb.data).map(|(actual, expected)| f64::from(actual.abs_diff(*expected)).powi(2));
    let error_ratio = prediction.error / (squared_errors.sum::<f64>() / decoded.len() as f64);
    assert!((0.85..1.15).contains(&error_ratio), "{error_ratio}");

    let baseline_len = compute_libjpeg_len(&Raster::Packed(rgb), 85).unwrap();
    for (predicted_len, file) in [(prediction.len, file), (baseline_len, create_jpeg(r#""quality": 85"#))] {
        let len_ratio = predicted_len as f64 / file.len() as f64;
        assert!((0.97..1.03).contains(&len_ratio), "{predicted_len} bytes, expected {}", file.len());
    }
}

#[test]
fn standard_huffman_tables_match_libjpeg() {
    let file = create_jpeg(r#""optimiseCoding": false"#);
    for table in super::standard_tables::HUFFMAN_TABLES {
        let definition = [&[table.slot], table.code_counts, table.symbols].concat();
        assert!(memchr::memmem::find(&file, &definition).is_some(), "table {:#04x}", table.slot);
    }
}
