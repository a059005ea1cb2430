//! Progress reporting and cancellation.

use std::io::{self, Read};
use std::sync::{Mutex, PoisonError};

pub(super) const CANCELLED_MESSAGE: &str = "the scan was cancelled";

/// Receives the progress of a scan, from several threads. `()` ignores it.
pub trait Observer: Sync {
    /// Both values count bytes on disk. `total` increases if files change during the scan.
    fn report_progress(&self, _done: u64, _total: u64) {}

    /// Polled frequently. After it has returned `true`, it must keep returning `true`.
    fn is_cancelled(&self) -> bool {
        false
    }
}

impl Observer for () {}

#[derive(Default)]
struct ByteCounts {
    done: u64,
    total: u64,
}

pub(super) struct Progress<'a> {
    observer: &'a dyn Observer,
    /// The lock is held during a report, so that reports arrive in order.
    counts: Mutex<ByteCounts>,
}

impl<'a> Progress<'a> {
    pub fn new(observer: &'a dyn Observer) -> Self {
        Self { observer, counts: Mutex::default() }
    }

    pub fn add_total(&self, byte_count: u64) {
        self.update_counts(|counts| counts.total += byte_count);
    }

    fn update_counts(&self, update: impl FnOnce(&mut ByteCounts)) {
        let mut counts = self.counts.lock().unwrap_or_else(PoisonError::into_inner);
        update(&mut counts);
        self.observer.report_progress(counts.done, counts.total);
    }

    /// The error's kind is not `Interrupted`, because readers retry on that kind.
    pub fn check_cancellation(&self) -> io::Result<()> {
        if self.observer.is_cancelled() { Err(io::Error::other(CANCELLED_MESSAGE)) } else { Ok(()) }
    }

    pub fn track_file(&self, file_length: u64) -> FileProgress<'_> {
        FileProgress { progress: self, remaining_bytes: file_length }
    }
}

/// The progress of one file. Dropping it counts the unread bytes as done.
pub(super) struct FileProgress<'a> {
    progress: &'a Progress<'a>,
    remaining_bytes: u64,
}

impl FileProgress<'_> {
    pub fn add_done(&mut self, byte_count: u64) {
        let byte_count = byte_count.min(self.remaining_bytes);
        if byte_count > 0 {
            self.remaining_bytes -= byte_count;
            self.progress.update_counts(|counts| counts.done += byte_count);
        }
    }
}

impl Drop for FileProgress<'_> {
    fn drop(&mut self) {
        self.add_done(self.remaining_bytes);
    }
}

/// Adds the bytes that are read from `source` to `progress`.
pub(super) struct ProgressReader<'a, R> {
    pub source: R,
    pub progress: FileProgress<'a>,
}

impl<R: Read> Read for ProgressReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.source.read(buffer).inspect(|&byte_count| self.progress.add_done(byte_count as u64))
    }
}
