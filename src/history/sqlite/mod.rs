//! Reads an SQLite database cell by cell. Searching its raw bytes would miss a cell that spans pages.

mod sessions;
#[cfg(unix)]
mod syscalls;
mod tables;

use std::io::{self, Read as _};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use rusqlite::limits::Limit;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::conversation::Findings;
use super::create_data_error;
use super::files::{self, FileVersion, append_suffix};
use super::format::Format;
use super::progress::FileProgress;
use super::reader::FileReader;
use super::walk::SourceFile;
#[cfg(unix)]
pub(super) use syscalls::install_overrides;
use tables::TableScanner;

pub(super) const WAL_SUFFIX: &str = "-wal";
const SHM_SUFFIX: &str = "-shm";
const JOURNAL_SUFFIX: &str = "-journal";
/// The files that SQLite keeps beside a database, and reads with it.
pub(super) const SIDECAR_SUFFIXES: [&str; 3] = [WAL_SUFFIX, SHM_SUFFIX, JOURNAL_SUFFIX];
/// The directory beside a database in which the harness keeps cold archives.
pub(super) const COLD_DIRECTORY_SUFFIX: &str = ".cold";
/// The limit on a cell of a table that does not support incremental blob I/O.
const MAX_CELL_BYTES: i32 = 128 << 20;
const HEADER_BYTES: u64 = 100;
/// How long a database that changes during each attempt is retried.
const RETRY_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_INTERVAL: Duration = Duration::from_millis(5);

/// A file that holds the events of an idle session, in place of the database.
pub(super) struct ColdArchive {
    pub path: PathBuf,
    pub length: u64,
}

pub(super) fn is_database(path: &Path) -> bool {
    // If the file cannot be read, reading it as a source file reports the error.
    read_header(path).is_ok_and(|header| Format::from_header(&header) == Format::Sqlite)
}

pub(super) fn read_database(
    file: &SourceFile,
    reader: &mut FileReader,
    progress: &mut FileProgress,
    findings: &mut Findings,
) -> io::Result<()> {
    let scan_progress = reader.progress;
    let mut read_with_parameters = |uri_parameters| {
        let mut scanner = TableScanner::new(file, reader, progress);
        let outcome = open_connection(&file.path, uri_parameters)
            .and_then(|connection| scanner.scan_tables(&connection));
        *findings = Findings::default();
        scanner.add_findings(findings);
        outcome
    };
    let deadline = Instant::now() + RETRY_TIMEOUT;
    for attempt_index in 0.. {
        let state = DatabaseState::from_path(&file.path)?;
        // In WAL mode a read lock does not block writers. With a rollback journal it would fail the
        // application's commits, so the database is read without locks, and again if it has changed.
        let uri_parameters = match state {
            DatabaseState { has_wal: true, has_shm: true, .. } if attempt_index == 0 => {
                Some("readonly_shm=1")
            }
            // Without a parameter, even a read-only connection creates or rewrites the sidecars.
            _ if state.has_wal || (state.is_in_wal_mode() && attempt_index > 0) => {
                return read_with_parameters("");
            }
            DatabaseState { has_active_journal: true, .. } => None,
            _ => Some("immutable=1"),
        };
        if let Some(outcome) = uri_parameters.map(&mut read_with_parameters)
            && ((outcome.is_ok() && state.has_wal) || DatabaseState::from_path(&file.path)? == state)
        {
            return outcome;
        }
        if attempt_index > 0 && Instant::now() >= deadline {
            break;
        }
        scan_progress.check_cancellation()?;
        thread::sleep(RETRY_INTERVAL);
    }
    Err(io::Error::new(
        io::ErrorKind::ResourceBusy,
        "the database is being written, or a write to it was interrupted",
    ))
}

#[derive(PartialEq, Eq)]
struct DatabaseState {
    /// Includes the change counter, which is more precise than the modification time.
    header: Vec<u8>,
    version: FileVersion,
    has_wal: bool,
    has_shm: bool,
    /// SQLite completes the journal's header before it modifies the database, and clears it after the commit.
    has_active_journal: bool,
}

impl DatabaseState {
    fn from_path(path: &Path) -> io::Result<Self> {
        let has_sidecar = |suffix| match append_suffix(path, suffix).metadata() {
            Ok(metadata) if metadata.is_file() => Ok(true),
            Ok(_) => Err(io::Error::other(format!("its {suffix} file is not a regular file"))),
            Err(error) if is_missing_sidecar(&error) => Ok(false),
            Err(error) => Err(error),
        };
        Ok(Self {
            header: read_header(path)?,
            version: FileVersion::from(&path.metadata()?),
            has_wal: has_sidecar(WAL_SUFFIX)?,
            has_shm: has_sidecar(SHM_SUFFIX)?,
            has_active_journal: match read_header(&append_suffix(path, JOURNAL_SUFFIX)) {
                Err(error) if is_missing_sidecar(&error) => false,
                header => header?.first().is_some_and(|&byte| byte != 0),
            },
        })
    }

    fn is_in_wal_mode(&self) -> bool {
        const WRITE_VERSION_OFFSET: usize = 18;
        self.header.get(WRITE_VERSION_OFFSET) == Some(&2)
    }
}

/// The suffix may make a valid name too long.
fn is_missing_sidecar(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::InvalidFilename)
}

fn read_header(path: &Path) -> io::Result<Vec<u8>> {
    let mut header = Vec::new();
    files::open_file(path)?.take(HEADER_BYTES).read_to_end(&mut header)?;
    Ok(header)
}

fn open_connection(path: &Path, uri_parameters: &str) -> io::Result<Connection> {
    #[cfg(unix)]
    install_overrides()?;
    let encoded_path: String =
        path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
    let flags =
        OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(format!("file:{encoded_path}?{uri_parameters}"), flags)
        .map_err(to_io_error)?;
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_CELL_BYTES).map_err(to_io_error)?;
    // One transaction, so that a row cannot move between tables during the scan.
    connection.execute_batch("PRAGMA trusted_schema = OFF; BEGIN").map_err(to_io_error)?;
    Ok(connection)
}

/// The kind is `InvalidData` unless the database is only busy or inaccessible.
fn to_io_error(error: rusqlite::Error) -> io::Error {
    match error.sqlite_error_code() {
        // `Unknown` is SQLITE_ERROR, as for a schema that needs an extension.
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) => {
            create_data_error(error)
        }
        _ => io::Error::other(error),
    }
}
