//! Saves files, and reads files and objects as streams.

use std::sync::Arc;

use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result};
use crate::reference::{Digest, FileRef};
use crate::runtime::{MemoryReservation, reserve_input_memory, run_until_cancelled};
use crate::store::{Content, Kind, Reader, StagedWriter, Store, find_sources};
use imaging::memory;

/// Creates stream writers and readers, which do no I/O until their first call.
pub struct FileService {
    store: Arc<Store>,
}

impl FileService {
    pub(super) fn new(store: Arc<Store>) -> Self {
        Self { store }
    }

    /// `name` is sanitized when the file is stored.
    pub fn create_writer(&self, name: Option<String>) -> FileWriter {
        FileWriter { store: self.store.clone(), name, staged_writer: Mutex::default() }
    }

    /// The reader opens the file's alias, and verifies the digest at the end of the stream.
    pub fn create_file_reader(&self, file: FileRef) -> ObjectReader {
        ObjectReader {
            digest: file.digest,
            file: Some(file),
            store: self.store.clone(),
            reader: Mutex::default(),
        }
    }

    /// The reader accepts an image or a file, and also verifies the digest before the first chunk.
    pub fn create_object_reader(&self, digest: Digest) -> ObjectReader {
        ObjectReader { digest, file: None, store: self.store.clone(), reader: Mutex::default() }
    }
}

/// A copy of a caller's bytes, charged to the input memory budget.
pub struct InputChunk {
    data: Vec<u8>,
    _reservation: MemoryReservation,
}

impl InputChunk {
    /// Fails if the input memory budget is exhausted.
    pub fn copy_from(bytes: &[u8]) -> Result<Self> {
        let _reservation = reserve_input_memory(bytes.len() as u64)?;
        Ok(Self { data: memory::try_concat(&[bytes]).map_err(Error::write_failed)?, _reservation })
    }
}

/// Stages a file chunk by chunk. Calls must not overlap, and only `discard` may follow an error.
pub struct FileWriter {
    store: Arc<Store>,
    name: Option<String>,
    /// Created on first use.
    staged_writer: Mutex<Option<StagedWriter>>,
}

impl FileWriter {
    /// Appends `chunk` to the staging file.
    pub async fn write_chunk(self: Arc<Self>, chunk: InputChunk) -> Result<()> {
        let writer = self.take_staged_writer().await?.append(&chunk.data).await?;
        *self.staged_writer.lock().await = Some(writer);
        Ok(())
    }

    /// Appends `last_chunk` and stores the file. Cancellation leaves no file, unless the object is
    /// already published, in which case the save completes.
    pub async fn commit(&self, last_chunk: InputChunk, cancel_token: &CancellationToken) -> Result<FileRef> {
        let save = async {
            let writer = self.take_staged_writer().await?.append(&last_chunk.data).await?;
            drop(last_chunk);
            let digest = writer.digest();
            let len = writer.byte_count();
            let sources = find_sources(len, || writer.checksum());
            self.store.save(Kind::File, digest, Content::Staged(writer), &sources).await?;
            Ok(FileRef::new(digest, len, self.name.as_deref()))
        };
        let file = run_until_cancelled(cancel_token, Box::pin(save)).await?;
        self.store.add_alias(&file).await.map(|()| file)
    }

    /// Deletes the staging file, if there is one.
    pub async fn discard(self: Arc<Self>) -> Result<()> {
        let writer = self.staged_writer.lock().await.take();
        tokio::task::block_in_place(|| drop(writer));
        Ok(())
    }

    async fn take_staged_writer(&self) -> Result<StagedWriter> {
        let writer = self.staged_writer.lock().await.take();
        match writer {
            Some(writer) => Ok(writer),
            None => self.store.create_staged_writer().await,
        }
    }
}

/// Reads an object chunk by chunk. It holds no file descriptor between calls, so it needs no closing.
pub struct ObjectReader {
    store: Arc<Store>,
    digest: Digest,
    file: Option<FileRef>,
    /// Opened on first use.
    reader: Mutex<Option<Reader>>,
}

impl ObjectReader {
    /// Returns up to `max_len` bytes. An empty result means that the object has ended and is verified.
    pub async fn read_chunk(self: Arc<Self>, max_len: u64) -> Result<Vec<u8>> {
        let read = async {
            let mut slot = self.reader.lock().await;
            let reader = match (slot.take(), &self.file) {
                (Some(reader), _) => reader,
                (None, Some(file)) => self.store.open_file(file).await?,
                (None, None) => self.store.open_object(self.digest).await?,
            };
            let mut chunk = Vec::new();
            slot.insert(reader).read_chunk(max_len, &mut chunk).await.map(|_| chunk)
        };
        read.await.map_err(|error| error.with_digest(self.digest))
    }
}
