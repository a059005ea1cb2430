//! The source cache: at most one entry for each stored image, named by the image's digest.
//!
//! Entries are not synced, so each ends in a checksum. As in the request image cache, only names that this
//! package generates are counted or deleted.

use std::io::{self, Read};

use super::disk::{Disk, delete_files};
use super::inventory::{FileInfo, list_recursive};
use super::{Local, platform};
use crate::error::Result;
use crate::reference::Digest;
use crate::store::{Checksum, Kind};
use imaging::memory;

const TRAILER_LEN: usize = size_of::<Checksum>();

/// The bytes of a source, hashed once for both the image's tag and the entry's trailer.
pub struct SourceEntry {
    data: Vec<u8>,
    checksum: Checksum,
}

impl SourceEntry {
    /// Hashes `data`.
    pub fn new(data: Vec<u8>) -> Self {
        Self { checksum: Checksum::of(&data), data }
    }

    /// The memory that the entry takes.
    pub fn byte_count(&self) -> u64 {
        self.data.capacity() as u64
    }

    /// Distinguishes this source from others.
    pub fn checksum_prefix(&self) -> [u8; 8] {
        (self.checksum.0 as u64).to_le_bytes()
    }

    /// Also covers `image`, so that an entry under another image's name fails verification.
    fn compute_trailer(&self, image: Digest) -> [u8; TRAILER_LEN] {
        Checksum::of(&[&image.0[..], &self.checksum.to_bytes()].concat()).to_bytes()
    }
}

impl Local {
    pub(in crate::store) async fn read_source(&self, image: Digest) -> Option<Vec<u8>> {
        self.run_read(|disk| {
            let path = disk.layout.source_path(image);
            let mut file = platform::open(&path).ok()?;
            let len = file.metadata().ok().filter(|metadata| metadata.is_file())?.len();
            let data_len = len.checked_sub(TRAILER_LEN as u64)?;
            let mut data = memory::try_with_capacity(data_len as usize).ok()?;
            let mut trailer = [0; TRAILER_LEN];
            (&file).take(data_len).read_to_end(&mut data).and_then(|_| file.read_exact(&mut trailer)).ok()?;
            let entry = SourceEntry::new(data);
            // An interrupted erasure may have written its marker and nothing else.
            if trailer != entry.compute_trailer(image) || disk.is_erased(Kind::Image, image).ok()? {
                return None;
            }
            let _ = platform::touch(&path);
            Some(entry.data)
        })
        .await
    }

    pub(in crate::store) async fn write_source(&self, image: Digest, entry: &SourceEntry) {
        let parts = [&entry.data[..], &entry.compute_trailer(image)];
        let target = self.layout().source_path(image);
        self.write_cache_file(image, &target, &parts, &self.0.source_quota).await;
    }

    /// Whether the image has an entry, intact or not.
    pub async fn has_source(&self, image: Digest) -> Result<bool> {
        let stat_entry = |disk: &Disk| Ok(disk.layout.source_path(image).is_file());
        self.run_listing(stat_entry).await
    }

    /// Durably removes the entries of `images`.
    pub async fn remove_sources(&self, images: impl IntoIterator<Item = Digest>) -> Result<()> {
        self.run_write(|disk| {
            let directory = disk.layout.source_directory();
            let paths = images.into_iter().map(|image| disk.layout.source_path(image));
            if directory.is_dir() { delete_files(&directory, paths) } else { Ok(()) }
        })
        .await
    }
}

impl Disk {
    pub fn list_source_files(&self) -> io::Result<Vec<FileInfo>> {
        let mut files = list_recursive(&self.layout.source_directory(), 1)?;
        files.retain(|file| file.metadata.is_file() && file.name().and_then(Digest::from_hex).is_some());
        Ok(files)
    }
}
