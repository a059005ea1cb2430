//! Reads the orientation, colour space and GPS coordinates from EXIF, which may be truncated.

use super::Orientation;
use super::ifd::{Entry, Ifd, RATIONAL, SHORT, TiffReader};

pub const SIGNATURES: [&[u8]; 2] = [b"II*\0", b"MM\0*"];

pub const ORIENTATION: u16 = 0x112;
pub const GPS_IFD: u16 = 0x8825;
pub const EXIF_IFD: u16 = 0x8769;
const COLOUR_SPACE: u16 = 0xa001;
const INTEROPERABILITY_IFD: u16 = 0xa005;
const INTEROPERABILITY_INDEX: u16 = 1;
/// `GPSLatitude`, `GPSLongitude`, `GPSDestLatitude` and `GPSDestLongitude`.
const COORDINATE_TAGS: [u16; 4] = [2, 4, 20, 22];

/// Returns the orientation in IFD0, or upright if it is missing or invalid.
pub fn read_orientation(exif: Option<&[u8]>) -> Orientation {
    let value = exif.and_then(read_ifd0).and_then(|ifd0| read_scalar(ifd0, ORIENTATION));
    value.and_then(Orientation::from_exif).unwrap_or(Orientation::UPRIGHT)
}

/// DCF declares Adobe RGB as `ColorSpace` 0xffff with interoperability index `R03`. Some cameras
/// write `ColorSpace` 2 instead.
pub fn declares_adobe_rgb(exif: &[u8]) -> bool {
    let Some(exif_ifd) = read_ifd0(exif).and_then(|ifd0| read_sub_ifd(ifd0, EXIF_IFD)) else { return false };
    match read_scalar(exif_ifd, COLOUR_SPACE) {
        Some(2) => true,
        Some(0xffff) => read_sub_ifd(exif_ifd, INTEROPERABILITY_IFD)
            .and_then(|ifd| ifd.find_entry(INTEROPERABILITY_INDEX))
            .is_some_and(|entry| entry.value_field().starts_with(b"R03")),
        _ => false,
    }
}

/// Returns the IFDs that may point to a GPS IFD: IFD0, the thumbnail's IFD1 and the Exif IFD.
pub fn list_gps_parents(exif: &[u8]) -> impl Iterator<Item = Ifd<'_>> {
    let ifd0 = read_ifd0(exif);
    let ifd1 = ifd0.and_then(|ifd0| ifd0.reader.read_partial_ifd(ifd0.next_offset));
    let exif_ifd = ifd0.and_then(|ifd0| read_sub_ifd(ifd0, EXIF_IFD));
    ifd0.into_iter().chain(ifd1).chain(exif_ifd)
}

/// Reads the IFD that `tag` points to.
pub fn read_sub_ifd(parent: Ifd, tag: u16) -> Option<Ifd> {
    let entry = parent.find_entry(tag)?;
    // In BigTIFF, a 32-bit pointer occupies only half of the value field.
    let offset = if parent.reader.is_big_tiff { entry.get_values(1)?.get(0)? } else { entry.value_offset() };
    parent.reader.read_partial_ifd(offset)
}

/// Whether `gps_ifd` has a coordinate that is nonzero or unreadable. Cameras without a GPS fix and
/// tools that redact locations write zeros.
pub fn has_coordinates(gps_ifd: Ifd) -> bool {
    let is_zero = |entry: Entry| {
        // The values are degrees, minutes and seconds.
        let values = entry.get_values(3).filter(|_| entry.field_type() == RATIONAL);
        entry.value_count() == 0
            || values.is_some_and(|values| values.iter().step_by(2).all(|numerator| numerator == 0))
    };
    gps_ifd.entries().any(|entry| COORDINATE_TAGS.contains(&entry.tag()) && !is_zero(entry))
}

fn read_ifd0(exif: &[u8]) -> Option<Ifd<'_>> {
    let reader = TiffReader::new(exif.strip_prefix(b"Exif\0\0").unwrap_or(exif))?;
    reader.read_partial_ifd(reader.first_ifd_offset().filter(|_| !reader.is_big_tiff)?)
}

/// Reads a SHORT tag, which some phones write as LONG.
fn read_scalar(ifd: Ifd, tag: u16) -> Option<u32> {
    let entry = ifd.find_entry(tag)?;
    let len = if entry.field_type() == SHORT { 2 } else { 4 };
    Some(ifd.reader.decode_integer(&entry.value_field()[..len]) as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG: u16 = 4;

    /// Creates a big-endian IFD with one entry that has one value.
    fn create_ifd(tag: u16, field_type: u16, value_field: u32) -> Vec<u8> {
        let entry =
            [&tag.to_be_bytes()[..], &field_type.to_be_bytes(), &[0, 0, 0, 1], &value_field.to_be_bytes()];
        [&[0, 1][..], &entry.concat(), &[0; 4]].concat()
    }

    fn create_exif(ifd0: &[u8], trailing_data: &[u8]) -> Vec<u8> {
        [b"MM\0*\0\0\0\x08", ifd0, trailing_data].concat()
    }

    #[test]
    fn reads_short_or_long_orientation_within_range() {
        let read_value = |field_type, value_field| {
            read_orientation(Some(&create_exif(&create_ifd(ORIENTATION, field_type, value_field), &[])))
                .to_exif()
        };
        assert_eq!([read_value(SHORT, 6 << 16), read_value(LONG, 8), read_value(SHORT, 9 << 16)], [6, 8, 1]);
    }

    #[test]
    fn treats_truncated_exif_as_upright() {
        let exif = create_exif(&create_ifd(ORIENTATION, SHORT, 6 << 16), &[]);
        assert!((0..22).all(|len| read_orientation(Some(&exif[..len])) == Orientation::UPRIGHT));
    }

    #[test]
    fn detects_only_nonzero_coordinates() {
        let has_location = |tag, degrees: u8| {
            let gps_data = [create_ifd(tag, RATIONAL, 44), vec![0, 0, 0, degrees, 0, 0, 0, 1]].concat();
            let exif = create_exif(&create_ifd(GPS_IFD, LONG, 26), &gps_data);
            has_coordinates(read_sub_ifd(read_ifd0(&exif).unwrap(), GPS_IFD).unwrap())
        };
        assert_eq!(
            [has_location(2, 51), has_location(4, 1), has_location(2, 0), has_location(0, 51)],
            [true, true, false, false]
        );
    }
}
