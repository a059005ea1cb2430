//! Queues the requests to one bucket, and fails them together if its server is unreachable.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use futures_util::{StreamExt, stream};
use object_store::ObjectStoreExt;
use object_store::path::Path;
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use super::connection::{Client, Connection};
use super::download::DownloadSource;
use super::errors::convert_request_error;
use crate::lock_mutex;
use crate::options::{Environment, S3Options};

/// For each [`Queue`].
const MAX_CONCURRENT_REQUESTS: usize = 32;
/// Each one holds up to three parts in memory.
const MAX_CONCURRENT_BUFFERED_UPLOADS: usize = 8;

/// Each kind of request has its own queue, so that a download never waits for an upload.
#[derive(Clone, Copy)]
pub enum Queue {
    Uploads,
    Downloads,
    Metadata,
}

/// A response, with the slot that its request occupies in a [`Queue`].
pub struct QueuedResponse<T> {
    pub response: T,
    pub permit: OwnedSemaphorePermit,
}

pub struct Download {
    pub source: DownloadSource,
    pub len: u64,
}

struct ConnectionFailure {
    error: io::Error,
    finished_at: Instant,
}

pub struct Bucket {
    options: S3Options,
    environment: Environment,
    connection: OnceCell<Connection>,
    last_connection_failure: Mutex<Option<ConnectionFailure>>,
    queue_slots: [Arc<Semaphore>; 3],
    buffer_slots: Semaphore,
}

impl Bucket {
    pub fn new(options: S3Options, environment: Environment) -> Self {
        Self {
            options,
            environment,
            connection: OnceCell::new(),
            last_connection_failure: Mutex::new(None),
            queue_slots: std::array::from_fn(|_| Arc::new(Semaphore::new(MAX_CONCURRENT_REQUESTS))),
            buffer_slots: Semaphore::new(MAX_CONCURRENT_BUFFERED_UPLOADS),
        }
    }

    #[cfg(test)]
    pub fn with_client(options: S3Options, client: impl object_store::ObjectStore) -> Self {
        let connection = Connection {
            client: Arc::new(client),
            liveness: Arc::default(),
            prefix: super::KeyPrefix::new(&options),
            legacy_prefix: None,
        };
        Self { connection: OnceCell::from(connection), ..Self::new(options, Environment::new()) }
    }

    /// Callers that waited for the same attempt share its error, so that their timeouts do not add up.
    pub async fn get_or_connect(&self) -> io::Result<&Connection> {
        let requested_at = Instant::now();
        let copy_error = |error: &io::Error| io::Error::new(error.kind(), error.to_string());
        let connect = || async {
            if let Some(failure) = &*lock_mutex(&self.last_connection_failure)
                && failure.finished_at > requested_at
            {
                return Err(copy_error(&failure.error));
            }
            Box::pin(Connection::open(&self.options, &self.environment)).await.inspect_err(|error| {
                let failure = ConnectionFailure { error: copy_error(error), finished_at: Instant::now() };
                *lock_mutex(&self.last_connection_failure) = Some(failure);
            })
        };
        self.connection.get_or_try_init(connect).await
    }

    /// Whether a request has timed out, and the server has not answered since.
    pub fn has_timed_out(&self) -> bool {
        self.connection.get().is_some_and(|connection| connection.liveness.has_timed_out())
    }

    /// Waits for permission to read an upload's bytes into memory. Fails if the server becomes unreachable.
    pub async fn acquire_buffer_permit(&self) -> io::Result<SemaphorePermit<'_>> {
        let liveness = &self.get_or_connect().await?.liveness;
        liveness.run_while_reachable(self.buffer_slots.acquire()).await?.map_err(io::Error::other)
    }

    pub async fn send_request<'a, T, F>(
        &'a self,
        start_request: impl FnOnce(&'a Client) -> F,
    ) -> io::Result<T>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let Connection { client, liveness, .. } = self.get_or_connect().await?;
        let result = liveness.run_while_reachable(start_request(client)).await?;
        result.map_err(|error| convert_request_error(&error))
    }

    /// Waits for a slot in `queue` first. An unreachable server fails all the waiting requests together.
    pub async fn send_queued_request<'a, T, F>(
        &'a self,
        queue: Queue,
        start_request: impl FnOnce(&'a Client) -> F,
    ) -> io::Result<QueuedResponse<T>>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let Connection { client, liveness, .. } = self.get_or_connect().await?;
        let queued_request = async {
            let slots = self.queue_slots[queue as usize].clone();
            let permit = slots.acquire_owned().await.map_err(io::Error::other)?;
            let response = start_request(client).await.map_err(|error| convert_request_error(&error))?;
            Ok(QueuedResponse { response, permit })
        };
        liveness.run_while_reachable(queued_request).await?
    }

    /// The download occupies its slot until its source is dropped.
    pub async fn start_download(&self, path: &Path) -> io::Result<Download> {
        let liveness = self.get_or_connect().await?.liveness.clone();
        let QueuedResponse { response, permit } =
            self.send_queued_request(Queue::Downloads, |client| client.get(path)).await?;
        let len = response.meta.size;
        let state = (response.into_stream(), liveness, permit);
        let chunks = stream::try_unfold(state, |(mut chunks, liveness, permit)| async move {
            let chunk = liveness.run_while_reachable(chunks.next()).await?.transpose();
            let chunk = chunk.map_err(|error| convert_request_error(&error))?;
            Ok(chunk.map(|chunk| (chunk, (chunks, liveness, permit))))
        });
        Ok(Download { source: DownloadSource::new(chunks.boxed()), len })
    }
}
