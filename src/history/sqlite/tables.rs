//! Searches every cell of every table.

use std::io::{self, BufRead, BufReader};

use rusqlite::types::ValueRef;
use rusqlite::{Connection, MAIN_DB, Row};

use super::sessions::{CODEC_COLD, CODEC_UNREADABLE, CODEC_ZSTD, SessionTables};
use super::to_io_error;
use crate::history::conversation::Findings;
use crate::history::create_data_error;
use crate::history::events::{EventIndex, TITLE_EVENT_TYPE};
use crate::history::format::Format;
use crate::history::progress::FileProgress;
use crate::history::reader::{FileReader, create_format_error};
use crate::history::walk::{Area, SourceFile};
use crate::history::window::Window;
use crate::history::zstd_frames::Truncation;

/// A larger cell is streamed instead of loaded.
const MAX_LOADED_BYTES: usize = 1 << 20;

pub(super) struct TableScanner<'a, 'r, 'p> {
    file: &'a SourceFile,
    reader: &'a mut FileReader<'r>,
    progress: &'a mut FileProgress<'p>,
    sessions: SessionTables,
    /// The cells that are not in an event row.
    other_cells: EventIndex,
}

impl<'a, 'r, 'p> TableScanner<'a, 'r, 'p> {
    pub fn new(
        file: &'a SourceFile,
        reader: &'a mut FileReader<'r>,
        progress: &'a mut FileProgress<'p>,
    ) -> Self {
        Self {
            file,
            reader,
            progress,
            sessions: SessionTables::default(),
            other_cells: EventIndex::default(),
        }
    }

    pub fn add_findings(self, findings: &mut Findings) {
        findings.add_index(self.other_cells);
        self.sessions.add_findings(&self.file.path, findings);
    }

    pub fn scan_tables(&mut self, connection: &Connection) -> io::Result<()> {
        // A virtual table has no root page; its content is in ordinary tables.
        let query = "SELECT name FROM sqlite_schema WHERE type = 'table' AND rootpage > 0";
        let mut outcome = Ok(());
        for table in query_strings(connection, query, []).map_err(to_io_error)? {
            // A failure in one table does not hide the references in the others.
            outcome = outcome.and(self.scan_table(connection, &table));
        }
        outcome
    }

    fn scan_table(&mut self, connection: &Connection, table: &str) -> io::Result<()> {
        let column_query = "SELECT name FROM pragma_table_xinfo(?) WHERE hidden <> 2";
        let columns = query_strings(connection, column_query, [table]).map_err(to_io_error)?;
        let query =
            build_row_query(table, &columns, supports_blob_io(connection, table).map_err(to_io_error)?);
        let mut statement = connection.prepare(&query).map_err(to_io_error)?;
        let mut rows = statement.query([]).map_err(to_io_error)?;
        let mut outcome = Ok(());
        while let Some(row) = rows.next().map_err(to_io_error)? {
            self.reader.progress.check_cancellation()?;
            match self.scan_row(connection, &TableRow { table, columns: &columns, row }) {
                Err(error) if error.kind() == io::ErrorKind::FileTooLarge => return Err(error),
                row_outcome => outcome = outcome.and(row_outcome),
            }
        }
        outcome
    }

    fn scan_row(&mut self, connection: &Connection, row: &TableRow) -> io::Result<()> {
        self.sessions.read_metadata_row(row);
        let event_index = self.sessions.get_event_index(row);
        let is_event = event_index.is_some();
        let index = event_index.unwrap_or(&mut self.other_cells);
        let mut sequence_number = 0;
        let mut is_title = false;
        let mut codec = None;
        if is_event {
            index.updated_at = index.updated_at.max(row.get_number("time"));
            sequence_number = row.get_number("seq").unwrap_or_default();
            is_title = row.get_text("type") == Some(TITLE_EVENT_TYPE);
            codec = row.get_number("codec");
        }

        let mut outcome = Ok(());
        let mut row_bytes = 0;
        for (column_index, column) in row.columns.iter().enumerate() {
            let is_event_data = is_event && column == "data";
            let mut index_window = |window: &Window| {
                if is_title && is_event_data && window.is_first() {
                    index.index_title(window.text, sequence_number);
                }
                if self.file.area == Area::Storage {
                    index.index_archived_sessions(window);
                }
                index.index_references(window, Some(sequence_number))
            };
            let cell = row.row.get_ref(column_index).map_err(to_io_error)?;
            row_bytes += cell.as_bytes().map_or(0, <[u8]>::len);
            let mut blob_reader;
            let input: &mut dyn BufRead = match cell {
                ValueRef::Null | ValueRef::Integer(_) | ValueRef::Real(_) => continue,
                ValueRef::Text(text) => {
                    index_window(&Window::from_slice(text))?;
                    continue;
                }
                ValueRef::Blob([]) if is_event_data && codec == Some(CODEC_COLD) => continue,
                ValueRef::Blob([])
                    if let Some(rowid) = row.row.get(row.columns.len()).map_err(to_io_error)? =>
                {
                    let blob =
                        connection.blob_open(MAIN_DB, row.table, column, rowid, true).map_err(to_io_error)?;
                    blob_reader = BufReader::new(blob);
                    &mut blob_reader
                }
                ValueRef::Blob(blob) => &mut { blob },
            };
            let cell_outcome =
                self.reader.read_stream(input, Truncation::Rejected, index_window).and_then(|format| {
                    if is_event_data { check_event_data(format, codec) } else { check_blob(format) }
                });
            outcome = outcome.and(cell_outcome.map_err(|error| {
                io::Error::new(error.kind(), format!("table {:?}, column {column:?}: {error}", row.table))
            }));
        }
        self.progress.add_done(row_bytes as u64);
        outcome
    }
}

fn check_event_data(format: Format, codec: Option<u64>) -> io::Result<()> {
    match codec {
        // The harness keeps the original bytes of such an event in another table.
        Some(CODEC_UNREADABLE) => Ok(()),
        Some(codec) if codec > CODEC_ZSTD => Err(create_data_error(format!("codec {codec} is unknown"))),
        _ if format == Format::Utf8Text => Ok(()),
        _ => Err(create_data_error("the event is neither UTF-8 nor zstd-compressed UTF-8")),
    }
}

/// Unrecognized blobs are accepted, because databases keep keys, hashes and indexes in them.
fn check_blob(format: Format) -> io::Result<()> {
    match format {
        Format::Archive(_) | Format::Gzip | Format::Zstd | Format::Sqlite => Err(create_format_error(format)),
        _ => Ok(()),
    }
}

/// Incremental blob I/O needs row ids and no generated column, and returns text in the database's encoding.
fn supports_blob_io(connection: &Connection, table: &str) -> rusqlite::Result<bool> {
    let query = "SELECT NOT wr AND (SELECT encoding = 'UTF-8' FROM pragma_encoding)
        AND NOT EXISTS (SELECT 1 FROM pragma_table_xinfo(?1) WHERE hidden OR name LIKE '_rowid_')
        FROM pragma_table_list(?1) WHERE schema = 'main'";
    connection.query_one(query, [table], |row| row.get(0))
}

/// Selects `columns`, with an empty blob in place of each cell that is to be streamed, and then the row id.
fn build_row_query(table: &str, columns: &[String], supports_blob_io: bool) -> String {
    let quote_name = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
    let build_expression = |column: String| {
        if supports_blob_io {
            format!("iif(octet_length({column}) > {MAX_LOADED_BYTES}, x'', {column})")
        } else {
            column
        }
    };
    let expressions: Vec<_> = columns.iter().map(|column| build_expression(quote_name(column))).collect();
    let rowid = if supports_blob_io { "_rowid_" } else { "NULL" };
    format!("SELECT {}, {rowid} FROM {} NOT INDEXED", expressions.join(", "), quote_name(table))
}

fn query_strings(
    connection: &Connection,
    query: &str,
    parameters: impl rusqlite::Params,
) -> rusqlite::Result<Vec<String>> {
    connection.prepare(query)?.query_map(parameters, |row| row.get(0))?.collect()
}

/// A row whose cells are accessed by column name. A getter returns `None` for an absent column or another type.
pub(super) struct TableRow<'a> {
    pub table: &'a str,
    columns: &'a [String],
    row: &'a Row<'a>,
}

impl TableRow<'_> {
    pub fn get_cell(&self, column: &str) -> Option<ValueRef<'_>> {
        self.row.get_ref(self.columns.iter().position(|name| name == column)?).ok()
    }

    pub fn get_text(&self, column: &str) -> Option<&str> {
        self.get_cell(column)?.as_str().ok()
    }

    pub fn get_number(&self, column: &str) -> Option<u64> {
        self.get_cell(column)?.as_i64().ok()?.try_into().ok()
    }
}
