//! Decodes one frame onto a transparent canvas.

use weezl::{BitOrder, LzwStatus, decode::Decoder};

use super::blocks::Frame;
use crate::format::{Channels, Plane, Region, Result};

/// Returns `region` of the canvas, which must not start to the right of the frame or below it.
pub fn decode_frame(frame: &Frame, region: Region) -> Result<Plane> {
    let mut lzw_data = Vec::new();
    frame.copy_lzw_data(&mut lzw_data);
    let mut indices = Plane::new(frame.size, Channels::Grey)?;
    let mut decoder = Decoder::new(BitOrder::Lsb, frame.min_code_size);
    let (mut input_offset, mut output_offset) = (0, 0);
    while output_offset < indices.data.len() {
        let result = decoder.decode_bytes(&lzw_data[input_offset..], &mut indices.data[output_offset..]);
        // A clear code produces no output, so only the status indicates the end.
        if !matches!(result.status, Ok(LzwStatus::Ok)) {
            break;
        }
        input_offset += result.consumed_in;
        output_offset += result.consumed_out;
    }

    let colours = build_colour_table(frame);
    let mut plane = Plane::new(region.size(), Channels::Rgba)?;
    let mut canvas_rows: Vec<_> = plane.data.as_chunks_mut().0.chunks_mut(region.width as usize).collect();
    // The first row and the row step of each pass.
    let passes: &[_] = if frame.is_interlaced { &[[0, 8], [4, 8], [2, 4], [1, 2]] } else { &[[0, 1]] };
    let row_order = passes
        .iter()
        .flat_map(|&[first_row, row_step]| (first_row..frame.size.height).step_by(row_step as usize));
    for (y, row) in row_order.zip(indices.data.chunks(indices.row_len())) {
        let canvas_row = canvas_rows.get_mut((frame.top - region.top + y) as usize);
        let visible_pixels = canvas_row
            .and_then(|canvas_row| canvas_row.get_mut((frame.left - region.left) as usize..))
            .unwrap_or_default();
        for (pixel, &index) in visible_pixels.iter_mut().zip(row) {
            *pixel = colours[usize::from(index)];
        }
    }
    Ok(plane)
}

fn build_colour_table(frame: &Frame) -> [[u8; 4]; 256] {
    const BLACK_AND_WHITE: &[u8] = &[0, 0, 0, 255, 255, 255];
    let palette = if frame.palette.is_empty() { BLACK_AND_WHITE } else { frame.palette };
    let mut colours = [[0, 0, 0, 255]; 256];
    for (colour, &[red, green, blue]) in colours.iter_mut().zip(palette.as_chunks().0) {
        *colour = [red, green, blue, 255];
    }
    if let Some(index) = frame.transparent_index {
        colours[usize::from(index)] = [0; 4];
    }
    colours
}
