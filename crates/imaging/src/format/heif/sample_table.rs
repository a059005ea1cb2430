//! The `stbl` box: where the samples of a track are.

use super::extent::Extent;
use super::field_reader::FieldReader;
use crate::format::animation::check_frame_limit;
use crate::format::boxes::find_box;
use crate::format::{Result, ensure, format_err};

/// Returns at least one sample. `body` is that of the `stbl` box.
pub fn read_samples<'a>(file: &'a [u8], body: &[u8]) -> Result<Vec<Extent<'a>>> {
    let open_table = |box_type: &[u8; 4], name| {
        let table =
            find_box(body, box_type).ok_or_else(|| format_err!("{name} is missing from the track"))?;
        let mut reader = FieldReader::new(table.body, name);
        reader.read_full_box_header().map(|_| reader)
    };
    let mut lens = open_table(b"stsz", "stsz box")?;
    let common_len = lens.read_uint(4)?;
    let sample_count = lens.read_uint(4)? as usize;
    ensure!(sample_count > 0, "stsz box: sample count is 0, and fragmented sequences are not supported");
    check_frame_limit(sample_count - 1)?;

    let (mut offsets, offset_len) = match open_table(b"co64", "co64 box") {
        Ok(offsets) => (offsets, 8),
        Err(_) => (open_table(b"stco", "stco box")?, 4),
    };
    let chunk_count = offsets.read_uint(4)?;
    let mut runs = open_table(b"stsc", "stsc box")?;
    let run_count = runs.read_uint(4)? as usize;
    // Each run has its first chunk, counted from 1, the sample count of each chunk, and a sample entry.
    let runs = runs.read_bytes(run_count.saturating_mul(12))?.as_chunks::<4>().0.as_chunks::<3>().0;
    let mut runs = runs.iter().map(|run| run.map(u32::from_be_bytes)).peekable();

    let mut samples = Vec::with_capacity(sample_count);
    let mut samples_per_chunk = 0;
    for chunk_number in 1..=chunk_count {
        if let Some([_, count, _]) = runs.next_if(|&[first_chunk, ..]| u64::from(first_chunk) <= chunk_number)
        {
            samples_per_chunk = count as usize;
        }
        let mut offset = offsets.read_uint(offset_len)?;
        for _ in 0..samples_per_chunk.min(sample_count - samples.len()) {
            let len = if common_len > 0 { common_len } else { lens.read_uint(4)? };
            samples.push(Extent::new(file, offset, len));
            offset = offset.saturating_add(len);
        }
    }
    ensure!(
        samples.len() == sample_count,
        "stsc box: the chunks hold {} samples, expected {sample_count}",
        samples.len()
    );
    Ok(samples)
}
