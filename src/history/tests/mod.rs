//! Scans of generated homes.

mod databases;
mod directories;
mod formats;
mod logs;
mod profiles;
mod references;
mod segments;
mod stores;

use std::collections::HashSet;
use std::fs;
use std::io::Write as _;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::profile::resolve_configuration;
use super::{History, ScanTargets, scan};
use crate::reference::Digest;

const LOG_PATH: &str = "sessions/--work--/one/session.v4.jsonl.zstd";
const PLAIN_LOG_PATH: &str = "sessions/--work--/one/session.jsonl";

struct TestDirectory {
    path: PathBuf,
    _guard: tempfile::TempDir,
}

impl TestDirectory {
    fn new() -> Self {
        // The name has characters that are reserved in a URI.
        let guard = tempfile::Builder::new().prefix("a %41#é").tempdir().unwrap();
        Self { path: guard.path().canonicalize().unwrap(), _guard: guard }
    }

    fn with_file(name: &str, content: impl AsRef<[u8]>) -> Self {
        let directory = Self::new();
        directory.write_file(name, content);
        directory
    }

    /// Creates the parent directory of `name`, and returns the full path.
    fn create_parent(&self, name: &str) -> PathBuf {
        let path = self.path.join(name.replace('/', std::path::MAIN_SEPARATOR_STR));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn write_file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.create_parent(name);
        fs::write(&path, content).unwrap();
        path
    }

    fn scan_home(&self) -> History {
        self.scan_with_keep(&[])
    }

    fn scan_with_keep(&self, keep: &[PathBuf]) -> History {
        scan(&ScanTargets { keep: keep.into(), ..self.resolve_targets() }, &()).unwrap()
    }

    fn resolve_targets(&self) -> ScanTargets {
        let roots = resolve_configuration(&self.path).roots;
        ScanTargets { homes: vec![self.path.clone()], roots, keep: Vec::new() }
    }
}

fn open_database(path: impl AsRef<Path>) -> rusqlite::Connection {
    // Otherwise a scan in another test could replace the system calls of an open connection.
    #[cfg(unix)]
    super::sqlite::install_overrides().unwrap();
    rusqlite::Connection::open(path).unwrap()
}

fn create_digest(number: u32) -> Digest {
    Digest::of(&number.to_le_bytes())
}

/// An image block, with its keys in the harness's order.
fn create_image_block(number: u32) -> String {
    let fields = r#""mediaType":"image/png","width":640,"height":480,"bytes":1234"#;
    format!(
        r#"{{"type":"image","attachment":{{"attachmentId":"{}",{fields},"name":"{number}.png"}}}}"#,
        create_digest(number)
    )
}

fn create_header(session: &str) -> String {
    format!(
        "{}\n",
        json!({ "type": "session", "version": 0, "id": session, "createdAt": 1000, "cwd": "/work" })
    )
}

fn create_event(event_type: &str, time: u64, data: impl std::fmt::Display) -> String {
    format!("{{\"type\":\"{event_type}\",\"seq\":0,\"time\":{time},\"data\":{data}}}\n")
}

fn create_message(block: impl std::fmt::Display) -> String {
    format!(r#"{{"content":[{block}]}}"#)
}

fn create_text_block(text: impl ToString) -> Value {
    json!({ "type": "text", "text": text.to_string() })
}

/// The lines of a conversation with one message for each image.
fn create_log_lines(session: &str, images: &[u32]) -> Vec<String> {
    let messages = images
        .iter()
        .map(|&number| create_event("user/message", 2000, create_message(create_image_block(number))));
    [create_header(session)].into_iter().chain(messages).collect()
}

fn compress_zstd(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 3).unwrap();
    encoder.include_checksum(true).unwrap();
    encoder.write_all(text.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn compress_lines(lines: &[String]) -> Vec<u8> {
    lines.iter().flat_map(compress_zstd).collect()
}

fn compress_gzip(data: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    encoder.write_all(data.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn create_digests(numbers: &[u32]) -> HashSet<Digest> {
    numbers.iter().copied().map(create_digest).collect()
}

fn get_attached_digests(history: &History) -> HashSet<Digest> {
    let attachments = history.conversations.iter().flat_map(|conversation| &conversation.attachments);
    attachments.map(|attachment| attachment.digest).collect()
}

fn get_unreadable_paths(history: &History) -> Vec<&Path> {
    history.unreadable.iter().map(|entry| entry.path.as_path()).collect()
}

/// Asserts that nothing is unreadable, and that exactly the digests of `numbers` are referenced.
#[track_caller]
fn assert_references(history: &History, numbers: &[u32]) {
    assert!(history.unreadable.is_empty(), "{:?}", history.unreadable);
    assert_eq!(history.referenced, create_digests(numbers));
}
