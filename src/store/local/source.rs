//! Reads a local file in chunks. The file is reopened for each chunk, so an idle reader holds no descriptor.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;

use async_trait::async_trait;
use sha2::{Digest as _, Sha256};
use tokio::task::{block_in_place, yield_now};

use super::{Disk, Local, ignore_not_found, platform};
use crate::error::{Error, Result};
use crate::reference::Digest;
use crate::store::reader::{Source, verify_digest, verify_length};
use crate::store::{Backend, Key, LengthRange, Reader};
use imaging::memory;

/// Small enough to be hashed while still in the CPU cache.
const HASH_CHUNK_BYTES: u64 = 256 << 10;
/// The most bytes that are read between two cancellation points.
const CANCELLATION_INTERVAL_BYTES: u64 = 8 << 20;

pub enum FileLocation {
    Entry(Key),
    /// An alias or a staging file.
    Path(PathBuf),
    /// An alias that is being read. If `gc` removes it meanwhile, the rest comes from its object.
    OpenedAlias(PathBuf, Key),
}

impl FileLocation {
    fn open(&self, disk: &Disk) -> Result<File> {
        let open = |path| ignore_not_found(platform::open(path)).map_err(Error::read_failed);
        match self {
            Self::Entry(key) => disk.open(*key),
            Self::Path(path) => open(path)?.ok_or_else(Error::not_found),
            Self::OpenedAlias(path, key) => open(path)?.map_or_else(|| disk.open(*key), Ok),
        }
    }

    fn open_regular_file(&self, disk: &Disk) -> Result<OpenFile> {
        let file = self.open(disk)?;
        let metadata = file.metadata().map_err(Error::read_failed)?;
        if !metadata.is_file() {
            return Err(Error::read_failed(io::Error::other("its path is not a regular file")));
        }
        Ok(OpenFile { file, len: metadata.len() })
    }
}

struct OpenFile {
    file: File,
    len: u64,
}

pub struct FileSource {
    pub local: Local,
    pub location: FileLocation,
}

impl Local {
    pub(super) async fn open_reader(&self, location: FileLocation, expected: Digest) -> Result<Reader> {
        let len = self.run_read(|disk| location.open_regular_file(disk)).await?.len;
        let location = match location {
            FileLocation::Path(alias) => FileLocation::OpenedAlias(alias, Key::file(expected)),
            other => other,
        };
        Ok(Reader::new(FileSource { local: self.clone(), location }, len, expected))
    }

    /// Verifies an entry, and returns its length. An entry that fits in one chunk is opened only once.
    pub(super) async fn read_and_verify(
        &self,
        key: Key,
        length_range: &LengthRange,
        mut output: Option<&mut Vec<u8>>,
    ) -> Result<u64> {
        let single_chunk_read = self.run_read(|disk| {
            let OpenFile { file, len } = FileLocation::Entry(key).open_regular_file(disk)?;
            verify_length(len, length_range)?;
            if len > CANCELLATION_INTERVAL_BYTES {
                return Ok(None);
            }
            let mut hasher = Sha256::new();
            let hashed = reserve_output(output.as_deref_mut(), len)
                .and_then(|()| hash_range(&file, len, &mut hasher, output.as_deref_mut()));
            hashed.map_err(Error::read_failed)?;
            verify_digest(hasher, key.digest).map(|()| Some(len))
        });
        match single_chunk_read.await? {
            Some(len) => Ok(len),
            None => self.open(key).await?.check_length(length_range)?.read_to_end(output).await,
        }
    }
}

#[async_trait]
impl Source for FileSource {
    async fn read(
        &mut self,
        range: Range<u64>,
        hasher: &mut Sha256,
        mut output: Option<&mut Vec<u8>>,
    ) -> Result<()> {
        let Self { local: Local(local), location } = self;
        // `output` is allocated only while the permit is held, so queued reads use no memory.
        let _permit = local.read_permits.acquire().await;
        for start in range.clone().step_by(CANCELLATION_INTERVAL_BYTES as usize) {
            if start > 0 {
                yield_now().await;
            }
            block_in_place(|| {
                let mut file = location.open(&local.disk)?;
                let mut read_chunk = || {
                    reserve_output(output.as_deref_mut(), range.end - range.start)?;
                    file.seek(SeekFrom::Start(start))?;
                    hash_range(
                        &file,
                        CANCELLATION_INTERVAL_BYTES.min(range.end - start),
                        hasher,
                        output.as_deref_mut(),
                    )
                };
                read_chunk().map_err(Error::read_failed)
            })?;
        }
        Ok(())
    }
}

fn reserve_output(output: Option<&mut Vec<u8>>, len: u64) -> io::Result<()> {
    if let Some(output) = output.filter(|output| output.capacity() < len as usize) {
        *output = memory::try_with_capacity(len as usize)?;
    }
    Ok(())
}

/// Hashes the next `len` bytes, or as many as there are, and appends them to `output`.
pub fn hash_range(
    file: &File,
    len: u64,
    hasher: &mut Sha256,
    output: Option<&mut Vec<u8>>,
) -> io::Result<()> {
    let keeps_bytes = output.is_some();
    let mut scratch = Vec::with_capacity(if keeps_bytes { 0 } else { len.min(HASH_CHUNK_BYTES) as usize });
    let buffer = output.unwrap_or(&mut scratch);
    for offset in (0..len).step_by(HASH_CHUNK_BYTES as usize) {
        let start = buffer.len();
        file.take(HASH_CHUNK_BYTES.min(len - offset)).read_to_end(buffer)?;
        hasher.update(&buffer[start..]);
        if !keeps_bytes {
            buffer.clear();
        }
    }
    Ok(())
}
