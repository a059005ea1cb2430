//! The file methods. `js/streams.ts` connects the writers and readers to async iterables.

use std::{path::PathBuf, sync::Arc};

use napi::bindgen_prelude::{Array, FromNapiValue, JsObjectValue, Object, ToNapiValue, Uint8ArraySlice};
use napi::{Env, JsValue, Result, Unknown, sys};
use napi_derive::napi;

use super::call::{Call, Promise};
use super::errors::{create_type_error, read_object, throw_on_error};
use super::images::read_digest;
use super::{AttachmentId, NativeStore};
use crate::options::to_safe_integer;
use crate::reference::{Digest, FileRef};
use crate::service::{self, InputChunk};

/// The chunk length that the harness's built-in backend yields.
const CHUNK_LEN: usize = 64 << 10;
const CHUNKS_PER_READ: usize = 8;

/// A plain JSON reference to a stored file.
#[napi(object, object_from_js = false)]
pub struct FileAttachmentRef {
    pub attachment_id: AttachmentId,
    pub name: String,
    pub bytes: f64,
}

impl From<FileRef> for FileAttachmentRef {
    fn from(file: FileRef) -> Self {
        let bytes = file.bytes.unwrap_or_default() as f64;
        Self { attachment_id: file.digest.to_string(), name: file.name().to_owned(), bytes }
    }
}

#[napi]
impl NativeStore {
    #[napi]
    pub fn resolve_file_host_path(&self, env: Env, reference: Unknown) -> Result<Option<PathBuf>> {
        Ok(self.service.host_paths.resolve_file_path(read_file_ref(env, reference)?))
    }

    #[napi]
    pub fn create_file_writer(&self, name: Option<String>) -> FileWriter {
        FileWriter(Arc::new(self.service.files.create_writer(name)))
    }

    #[napi]
    pub fn create_file_reader(&self, env: Env, reference: Unknown) -> Result<ObjectReader> {
        Ok(ObjectReader(Arc::new(self.service.files.create_file_reader(read_file_ref(env, reference)?))))
    }

    #[napi]
    pub fn create_object_reader(&self, env: Env, id: String) -> Result<ObjectReader> {
        let digest = throw_on_error(env, Digest::parse(&id))?;
        Ok(ObjectReader(Arc::new(self.service.files.create_object_reader(digest))))
    }
}

#[napi]
pub struct FileWriter(Arc<service::FileWriter>);

#[napi]
impl FileWriter {
    #[napi]
    pub fn write_chunk(&self, call: &Call, chunk: &[u8]) -> Result<Promise<()>> {
        let chunk = throw_on_error(call.env, InputChunk::copy_from(chunk))?;
        call.spawn_write(self.0.clone().write_chunk(chunk))
    }

    #[napi]
    pub fn commit(&self, call: &Call, last_chunk: &[u8]) -> Result<Promise<FileAttachmentRef>> {
        let writer = self.0.clone();
        let last_chunk = InputChunk::copy_from(last_chunk);
        let token = call.token.clone();
        call.spawn_write(async move { Ok(writer.commit(last_chunk?, &token).await?.into()) })
    }

    #[napi]
    pub fn discard(&self, call: &Call) -> Result<Promise<()>> {
        call.spawn_write(self.0.clone().discard())
    }
}

#[napi]
pub struct ObjectReader(Arc<service::ObjectReader>);

#[napi]
impl ObjectReader {
    /// An empty array means that the object has ended and is verified.
    #[napi(ts_return_type = "Promise<Uint8Array<ArrayBuffer>[]>")]
    pub fn read_chunks(&self, call: &Call) -> Result<Promise<ChunkArray>> {
        call.spawn_read(self.0.clone().read_chunk((CHUNKS_PER_READ * CHUNK_LEN) as u64), ChunkArray)
    }
}

/// Converts to copies on V8's heap. V8 collects those sooner than external buffers, which bounds the
/// memory of a long stream.
pub struct ChunkArray(Vec<u8>);

#[allow(unsafe_code, reason = "napi's conversion trait")]
impl ToNapiValue for ChunkArray {
    unsafe fn to_napi_value(raw_env: sys::napi_env, Self(bytes): Self) -> Result<sys::napi_value> {
        let env = Env::from_raw(raw_env);
        let chunks = bytes.chunks(CHUNK_LEN).map(|chunk| Uint8ArraySlice::copy_from(&env, chunk));
        Ok(Array::from_vec(&env, chunks.collect::<Result<_>>()?)?.raw())
    }
}

fn read_file_ref(env: Env, reference: Unknown) -> Result<FileRef> {
    let digest = read_digest(env, reference)?;
    let object: Object = read_object(env, reference, "ref")?;
    let name = String::from_unknown(object.get_named_property("name")?).unwrap_or_default();
    let bytes = f64::from_unknown(object.get_named_property("bytes")?);
    let bytes = bytes.map_err(|_| create_type_error(env, "ref.bytes must be a number.".to_owned()))?;
    throw_on_error(env, FileRef::from_reference(digest, to_safe_integer(bytes), name))
}
