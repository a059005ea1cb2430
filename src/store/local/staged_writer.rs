//! Writes an object to a staging file in chunks, hashing them.

use std::io::{self, Write};
use std::path::Path;

use sha2::{Digest as _, Sha256};
use tempfile::TempPath;
use tokio::sync::{Semaphore, SemaphorePermit};
use twox_hash::XxHash3_128;

use super::Local;
use super::source::{FileLocation, FileSource};
use super::staging::StagedFile;
use crate::error::Result;
use crate::reference::Digest;
use crate::store::{Checksum, Reader};

/// A writer without a permit closes its file between chunks, so streams cannot exhaust file descriptors.
static OPEN_WRITER_PERMITS: Semaphore = Semaphore::const_new(32);

/// A staged file and the digest of its content. Dropping the writer removes the file.
pub struct StagedWriter {
    local: Local,
    file: IdleFile,
    hasher: Sha256,
    checksum_hasher: Box<XxHash3_128>,
    len: u64,
}

enum IdleFile {
    Open { staged: StagedFile, _permit: SemaphorePermit<'static> },
    Closed(TempPath),
}

impl IdleFile {
    fn new(staged: StagedFile) -> Self {
        match OPEN_WRITER_PERMITS.try_acquire() {
            Ok(_permit) => Self::Open { staged, _permit },
            Err(_) => Self::Closed(staged.close()),
        }
    }

    fn path(&self) -> &Path {
        match self {
            Self::Open { staged, .. } => staged.path(),
            Self::Closed(path) => path,
        }
    }

    fn into_staged(self) -> io::Result<StagedFile> {
        match self {
            Self::Open { staged, .. } => Ok(staged),
            Self::Closed(path) => StagedFile::reopen(path),
        }
    }
}

impl Local {
    pub(in crate::store) async fn create_staged_writer(&self) -> Result<StagedWriter> {
        let file = self.run_write(|disk| disk.staging.create_file().map(IdleFile::new)).await?;
        Ok(StagedWriter {
            local: self.clone(),
            file,
            hasher: Sha256::new(),
            checksum_hasher: Box::default(),
            len: 0,
        })
    }
}

impl StagedWriter {
    /// Appends `bytes`. A failure consumes the writer, since its file may hold part of them.
    pub async fn append(self, bytes: &[u8]) -> Result<Self> {
        let Self { local, file, mut hasher, mut checksum_hasher, len } = self;
        let write = local.run_write(|_| {
            let staged = file.into_staged()?;
            staged.file().write_all(bytes)?;
            hasher.update(bytes);
            checksum_hasher.write(bytes);
            Ok(IdleFile::new(staged))
        });
        Ok(Self { file: write.await?, local, hasher, checksum_hasher, len: len + bytes.len() as u64 })
    }

    /// The digest of the bytes appended so far.
    pub fn digest(&self) -> Digest {
        self.hasher.clone().into()
    }

    /// The checksum of the bytes appended so far.
    pub fn checksum(&self) -> Checksum {
        Checksum(self.checksum_hasher.finish_128())
    }

    /// The number of bytes appended so far.
    pub fn byte_count(&self) -> u64 {
        self.len
    }

    /// The reader is valid until the writer is dropped.
    pub(in crate::store) fn create_reader(&self) -> Reader {
        let source = FileSource {
            local: self.local.clone(),
            location: FileLocation::Path(self.file.path().to_owned()),
        };
        Reader::new(source, self.len, self.digest())
    }

    pub(super) fn into_staged(self) -> io::Result<StagedFile> {
        self.file.into_staged()
    }
}
