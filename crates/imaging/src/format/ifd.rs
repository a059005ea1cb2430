//! Image file directories (IFDs), the tag structure of TIFF, BigTIFF and EXIF.
#![cfg_attr(not(feature = "tiff"), allow(dead_code, reason = "EXIF uses a subset"))]

use super::bytes::{decode_big_endian, get_slice, locate_subslice, read_slice};
use super::{Result, ensure, format_err};

pub const SHORT: u16 = 3;
const LONG: u16 = 4;
pub const RATIONAL: u16 = 5;
/// One entry for each possible tag.
const MAX_ENTRY_COUNT: usize = 1 << 16;

/// A byte range that starts with a TIFF header. All offsets are relative to its start.
#[derive(Clone, Copy)]
pub struct TiffReader<'a> {
    pub data: &'a [u8],
    pub is_little_endian: bool,
    pub is_big_tiff: bool,
}

#[derive(Clone, Copy)]
pub struct Ifd<'a> {
    pub reader: TiffReader<'a>,
    pub entry_bytes: &'a [u8],
    /// 0 for the last IFD of a chain.
    pub next_offset: u64,
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    reader: TiffReader<'a>,
    pub bytes: &'a [u8],
}

/// The values of one entry. A rational is two values: the numerator and the denominator.
#[derive(Clone, Copy)]
pub struct Values<'a> {
    reader: TiffReader<'a>,
    pub bytes: &'a [u8],
    value_len: usize,
}

impl<'a> TiffReader<'a> {
    /// Returns `None` unless `data` starts with a TIFF or BigTIFF signature.
    pub fn new(data: &'a [u8]) -> Option<Self> {
        let (is_little_endian, version) = match *data {
            [b'I', b'I', version @ (42 | 43), 0, ..] => (true, version),
            [b'M', b'M', 0, version @ (42 | 43), ..] => (false, version),
            _ => return None,
        };
        Some(Self { data, is_little_endian, is_big_tiff: version == 43 })
    }

    pub fn first_ifd_offset(self) -> Option<u64> {
        self.get_integer(self.offset_len() as u64, self.offset_len())
    }

    /// Reads the IFD at `offset`. Fails unless all of it is in bounds.
    pub fn read_ifd(self, offset: u64) -> Result<Ifd<'a>> {
        let count_field = read_slice(self.data, offset, self.count_len() as u64, "IFD")?;
        let entry_count = self.decode_integer(count_field);
        let entries_offset = offset + self.count_len() as u64;
        let entries_len = entry_count.saturating_mul(self.entry_len() as u64);
        let entry_bytes = read_slice(self.data, entries_offset, entries_len, "IFD")?;
        ensure!(
            entry_count <= MAX_ENTRY_COUNT as u64,
            "IFD at offset {offset}: entry count {entry_count} exceeds the limit of {MAX_ENTRY_COUNT}"
        );
        let next_field =
            read_slice(self.data, entries_offset + entries_len, self.offset_len() as u64, "IFD")?;
        Ok(Ifd { reader: self, entry_bytes, next_offset: self.decode_integer(next_field) })
    }

    /// Reads the entries of the IFD at `offset` that are in bounds, because metadata is often truncated.
    /// Returns `None` if `offset` is 0 or out of bounds.
    pub fn read_partial_ifd(self, offset: u64) -> Option<Ifd<'a>> {
        let declared_count = self.get_integer(offset, self.count_len()).filter(|_| offset > 0)?;
        let entries_offset = offset as usize + self.count_len();
        let available = &self.data[entries_offset..];
        let entry_count = (available.len() / self.entry_len()).min(declared_count as usize);
        let entry_bytes = &available[..entry_count * self.entry_len()];
        let next_offset = self.get_integer((entries_offset + entry_bytes.len()) as u64, self.offset_len());
        Some(Ifd { reader: self, entry_bytes, next_offset: next_offset.unwrap_or(0) })
    }

    /// Decodes an unsigned integer of up to 8 bytes in the file's byte order.
    pub fn decode_integer(self, bytes: &[u8]) -> u64 {
        if self.is_little_endian { decode_big_endian(bytes.iter().rev()) } else { decode_big_endian(bytes) }
    }

    fn get_integer(self, offset: u64, len: usize) -> Option<u64> {
        get_slice(self.data, offset, len as u64).map(|bytes| self.decode_integer(bytes))
    }

    /// The length of an offset field.
    pub fn offset_len(self) -> usize {
        if self.is_big_tiff { 8 } else { 4 }
    }

    /// The length of an IFD's entry count field.
    pub fn count_len(self) -> usize {
        if self.is_big_tiff { 8 } else { 2 }
    }

    fn entry_len(self) -> usize {
        4 + 2 * self.offset_len()
    }
}

impl<'a> Ifd<'a> {
    pub fn offset(self) -> u64 {
        (locate_subslice(self.reader.data, self.entry_bytes).start - self.reader.count_len()) as u64
    }

    pub fn entry_count(self) -> usize {
        self.entry_bytes.len() / self.reader.entry_len()
    }

    pub fn entries(self) -> impl Iterator<Item = Entry<'a>> {
        let reader = self.reader;
        self.entry_bytes.chunks_exact(reader.entry_len()).map(move |bytes| Entry { reader, bytes })
    }

    pub fn find_entry(self, tag: u16) -> Option<Entry<'a>> {
        self.entries().find(|entry| entry.tag() == tag)
    }

    /// Returns `None` if `tag` is absent. Fails if its values are out of bounds.
    pub fn read_values(self, tag: u16) -> Result<Option<Values<'a>>> {
        self.find_entry(tag).map(Entry::read_values).transpose()
    }

    /// Returns the first value of `tag`, saturated to 32 bits.
    pub fn read_u32(self, tag: u16) -> Result<Option<u32>> {
        let value = self.read_values(tag)?.and_then(|values| values.get(0));
        Ok(value.map(|value| value.try_into().unwrap_or(u32::MAX)))
    }

    /// As [`read_u32`](Self::read_u32), but an unreadable tag counts as absent.
    pub fn get_u32(self, tag: u16) -> Option<u32> {
        self.read_u32(tag).ok()?
    }

    /// Returns the values of `tag`, if they are `N` readable fractions or integers.
    pub fn get_numbers<const N: usize>(self, tag: u16) -> Option<[f64; N]> {
        let entry = self.find_entry(tag).filter(|entry| entry.value_count() == N as u64)?;
        let values = entry.get_values(N as u64)?;
        // An offset of zero is a placeholder, and no value starts inside the header.
        if locate_subslice(self.reader.data, values.bytes).start < 2 * self.reader.offset_len() {
            return None;
        }
        let mut numbers = [0.0; N];
        for (index, number) in numbers.iter_mut().enumerate() {
            *number = match entry.field_type() {
                SHORT | LONG => values.get(index)? as f64,
                RATIONAL => values.get(2 * index)? as f64 / values.get(2 * index + 1)? as f64,
                _ => return None,
            };
        }
        numbers.iter().all(|number| number.is_finite()).then_some(numbers)
    }
}

impl<'a> Entry<'a> {
    pub fn tag(self) -> u16 {
        self.reader.decode_integer(&self.bytes[..2]) as u16
    }

    pub fn field_type(self) -> u16 {
        self.reader.decode_integer(&self.bytes[2..4]) as u16
    }

    pub fn value_count(self) -> u64 {
        self.reader.decode_integer(&self.bytes[4..][..self.reader.offset_len()])
    }

    /// The last field of the entry: the values if they fit in it, and otherwise their offset.
    pub fn value_field(self) -> &'a [u8] {
        &self.bytes[4 + self.reader.offset_len()..]
    }

    /// The value field, interpreted as an offset.
    pub fn value_offset(self) -> u64 {
        self.reader.decode_integer(self.value_field())
    }

    /// Returns the first `max_count` values, or `None` if they are out of bounds.
    pub fn get_values(self, max_count: u64) -> Option<Values<'a>> {
        let (value_len, element_len) = match self.field_type() {
            3 | 8 => (2, 2),
            4 | 9 | 11 | 13 => (4, 4),
            5 | 10 => (4, 8),
            12 | 16..=18 => (8, 8),
            _ => (1, 1),
        };
        let is_inline = self.value_count().saturating_mul(element_len) <= self.value_field().len() as u64;
        let len = self.value_count().min(max_count).saturating_mul(element_len);
        let bytes = match is_inline {
            true => get_slice(self.value_field(), 0, len)?,
            false => get_slice(self.reader.data, self.value_offset(), len)?,
        };
        Some(Values { reader: self.reader, bytes, value_len })
    }

    fn read_values(self) -> Result<Values<'a>> {
        self.get_values(u64::MAX).ok_or_else(|| {
            format_err!(
                "tag {} is truncated: {} values at offset {} exceed the file length {}",
                self.tag(),
                self.value_count(),
                self.value_offset(),
                self.reader.data.len()
            )
        })
    }
}

impl Values<'_> {
    pub fn get(self, index: usize) -> Option<u64> {
        self.bytes.chunks_exact(self.value_len).nth(index).map(|bytes| self.reader.decode_integer(bytes))
    }

    pub fn iter(self) -> impl DoubleEndedIterator<Item = u64> + ExactSizeIterator {
        self.bytes.chunks_exact(self.value_len).map(move |bytes| self.reader.decode_integer(bytes))
    }
}
