//! Serializes marker segments.

use super::frame::Frame;
use super::huffman::TableDefinition;
use super::segments::DHT;

/// If two components have the same id, all are renumbered from 1.
pub fn write_frame_header(output: &mut Vec<u8>, frame: &Frame) {
    let should_renumber = frame.has_duplicate_ids();
    let entries = frame.components.iter().zip(1..=u8::MAX).flat_map(|(component, new_id)| {
        let factors = (component.sampling.width << 4 | component.sampling.height) as u8;
        [if should_renumber { new_id } else { component.id }, factors, component.quantization_table]
    });
    let entries: Vec<_> = entries.collect();
    let [height, width] = [frame.size.height, frame.size.width].map(|side| (side as u16).to_be_bytes());
    let component_count = frame.components.len() as u8;
    write_segment(output, frame.marker, &[&[frame.precision], &height, &width, &[component_count], &entries]);
}

pub fn write_huffman_table(output: &mut Vec<u8>, table: &TableDefinition) {
    write_segment(output, DHT, &[&[table.slot], table.code_counts, table.symbols]);
}

/// The payload is the concatenation of `fields`.
pub fn write_segment(output: &mut Vec<u8>, marker: u8, fields: &[&[u8]]) {
    let len = 2 + fields.iter().map(|field| field.len()).sum::<usize>();
    output.extend([0xff, marker]);
    output.extend((len as u16).to_be_bytes());
    fields.iter().for_each(|field| output.extend_from_slice(field));
}
