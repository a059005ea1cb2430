//! Reads one file in any supported format, and decides whether a failure could hide a reference.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::MultiGzDecoder;
use memchr::memmem;
use zstd::stream::raw::Decoder;

use super::conversation::{Conversation, Findings};
use super::events::{EventIndex, Position};
use super::format::{Format, ZSTD_MAGIC};
use super::log_names::{NameClass, is_append_target};
use super::progress::{Progress, ProgressReader};
use super::walk::{Area, SourceFile};
use super::window::{WINDOW_BYTES, Window, for_each_window};
use super::zstd_frames::{Truncation, ZstdFrameReader};
use super::{create_data_error, files, sqlite};

/// The decoder and the buffer of one thread.
pub(super) struct FileReader<'a> {
    pub progress: &'a Progress<'a>,
    zstd_decoder: Decoder<'static>,
    window_buffer: Vec<u8>,
}

impl<'a> FileReader<'a> {
    pub fn new(progress: &'a Progress<'a>) -> io::Result<Self> {
        Ok(Self { progress, zstd_decoder: Decoder::new()?, window_buffer: vec![0; WINDOW_BYTES] })
    }

    /// Adds the content of `file` to `findings`. Fails if the file may hold references that were not found.
    pub fn read_file(&mut self, file: &SourceFile, findings: &mut Findings) -> io::Result<()> {
        let outcome = self.search_file(file, findings);
        if file.area == Area::GitClone {
            findings.conversations.clear();
            findings.cold_archives.clear();
        }
        let Err(error) = outcome else { return Ok(()) };
        let is_log = file.name_class == NameClass::HarnessLog || findings.has_conversations();
        let is_ignorable = match error.kind() {
            _ if is_log || error.raw_os_error().is_some() => false,
            io::ErrorKind::Unsupported if findings.is_container => file.area < Area::Storage,
            io::ErrorKind::Unsupported => file.area < Area::Keep,
            // flate2 reports corrupt input with the last two kinds.
            io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput | io::ErrorKind::UnexpectedEof => {
                file.area <= Area::Home
            }
            _ => false,
        };
        if !is_ignorable {
            return Err(error);
        }
        if file.area == Area::Storage || (file.area == Area::Home && findings.is_container) {
            findings.skip_cause = Some(error);
        }
        Ok(())
    }

    fn search_file(&mut self, file: &SourceFile, findings: &mut Findings) -> io::Result<()> {
        let progress = self.progress.track_file(file.version.length);
        // An empty file is not opened: it may be a new database that this process is about to lock.
        if file.version.length == 0 {
            return check_empty_file(file);
        }
        let source = match files::open_file(&file.path) {
            Err(error) if files::is_absent(&file.path, &error) => return Ok(()),
            result => result?,
        };
        let mut input = BufReader::with_capacity(128 << 10, ProgressReader { source, progress });
        if Format::from_header(input.fill_buf()?) == Format::Sqlite {
            let ProgressReader { source, mut progress } = input.into_inner();
            drop(source);
            return sqlite::read_database(file, self, &mut progress, findings);
        }

        let mut index = EventIndex::default();
        let mut conversation = None;
        let mut is_empty = true;
        let truncation =
            if is_append_target(&file.path) { Truncation::Allowed } else { Truncation::Rejected };
        let outcome = self.read_stream(&mut input, truncation, |window| {
            if window.is_first() {
                conversation = Conversation::from_log_header(window.text);
                is_empty = window.text.trim_ascii().is_empty();
            }
            if conversation.is_some() {
                index.index_log_lines(window);
            } else if file.area == Area::Storage {
                index.index_archived_sessions(window);
            }
            index.index_references(window, None)
        });
        if let Some(mut conversation) = conversation {
            index.extend_conversation(&mut conversation, Position::MAX);
            conversation.updated_at = index.updated_at;
            conversation.logs.insert(file.path.clone());
            findings.conversations.push(conversation);
        }
        findings.add_index(index);

        let expects_header = file.area == Area::Logs && file.name_class == NameClass::HarnessLog;
        match outcome? {
            Format::Utf8Text if is_empty => check_empty_file(file),
            Format::Utf8Text if expects_header && !findings.has_conversations() => {
                Err(create_data_error("the log does not start with a session header"))
            }
            Format::Utf8Text => Ok(()),
            Format::LegacyText | Format::WideText | Format::ImageOrMetadata | Format::SqliteWalIndex
                if file.name_class == NameClass::Other =>
            {
                Ok(())
            }
            format => {
                findings.is_container =
                    matches!(format, Format::Archive(_) | Format::Gzip | Format::Zstd | Format::Sqlite);
                Err(create_format_error(format))
            }
        }
    }

    /// Decompresses `input` and calls `visit` with each window. Returns the format of the decompressed bytes.
    pub fn read_stream(
        &mut self,
        input: &mut dyn BufRead,
        truncation: Truncation,
        mut visit: impl FnMut(&Window) -> io::Result<()>,
    ) -> io::Result<Format> {
        // Both decoders apply to a zstd log that was gzipped.
        let mut gzip_reader;
        let input: &mut dyn BufRead = if Format::from_header(input.fill_buf()?) == Format::Gzip {
            gzip_reader = BufReader::with_capacity(64 << 10, MultiGzDecoder::new(input));
            &mut gzip_reader
        } else {
            input
        };
        let is_zstd = Format::from_header(input.fill_buf()?) == Format::Zstd;
        let mut zstd_reader;
        let input: &mut dyn Read = if is_zstd {
            zstd_reader = ZstdFrameReader::new(input, &mut self.zstd_decoder, truncation)?;
            &mut zstd_reader
        } else {
            input
        };

        let mut format = Format::Utf8Text;
        for_each_window(input, &mut self.window_buffer, |window| {
            self.progress.check_cancellation()?;
            if window.is_first() {
                format = Format::from_header(window.text);
            }
            // A file that starts as text may continue with compressed data.
            if matches!(format, Format::Utf8Text | Format::LegacyText)
                && (memchr::memchr(0, window.text).is_some()
                    || (!is_zstd && memmem::find(window.text, ZSTD_MAGIC).is_some()))
            {
                format = Format::Binary;
            }
            visit(window)
        })?;
        Ok(format)
    }
}

/// The harness never publishes an empty log, so one is the result of a failed copy, a sync tool or a crash.
fn check_empty_file(file: &SourceFile) -> io::Result<()> {
    if file.area >= Area::Keep && file.name_class != NameClass::Other {
        return Err(create_data_error("the log is empty"));
    }
    Ok(())
}

pub(super) fn create_format_error(format: Format) -> io::Error {
    let message = match format {
        Format::Archive(name) => format!("the {name} format cannot be searched; extract it first"),
        Format::Gzip | Format::Zstd | Format::Sqlite => {
            "it holds a nested database or compressed stream; extract it first".into()
        }
        Format::LegacyText | Format::WideText => "the log is not UTF-8".into(),
        _ => "it is damaged, or its format is not text, zstd, gzip or SQLite".into(),
    };
    io::Error::new(io::ErrorKind::Unsupported, message)
}
