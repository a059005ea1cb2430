//! Extracts references, attachment blocks and titles from events, by searching instead of parsing each line.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::LazyLock;

use memchr::memmem::{self, Finder};
use serde::de::DeserializeOwned;

use super::references::{ReferenceMatch, find_references, find_wide_references, parse_cited_name};
use super::window::{CONTEXT_BYTES, Window};
use super::{Attachment, Conversation, Kind, json};
use crate::reference::Digest;

pub(super) const TITLE_EVENT_TYPE: &str = "session/title";
/// Bounds the memory that a decompression bomb can allocate.
const MAX_DIGEST_COUNT: usize = 1 << 20;

static TITLE_FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(TITLE_EVENT_TYPE));
static ARCHIVED_KEY_FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new("\"archivedSessionIds\":"));
/// Each turn of an imported chat ends with a reply from this provider, or with such an error code.
static IMPORT_FINDERS: LazyLock<[Finder; 2]> = LazyLock::new(|| {
    [r#""provider":"deepseek-chat-export""#, r#""code":"DEEPSEEK_EXPORT_"#].map(Finder::new)
});

/// Orders events: a byte offset in a JSONL log, or a sequence number in a database.
pub(super) type Position = u64;

/// The content of a sequence of events. Positions are kept because a fork inherits only a prefix.
#[derive(Default)]
pub(super) struct EventIndex {
    /// The first position of each digest.
    digests: BTreeMap<Digest, Position>,
    /// The first position of each block.
    attachments: BTreeMap<Attachment, Position>,
    titles: BTreeMap<Position, String>,
    has_file_blocks: bool,
    last_imported_position: Option<Position>,
    pub updated_at: Option<u64>,
    pub archived_session_ids: Vec<String>,
    pub cited_names: BTreeSet<(Digest, String)>,
}

impl EventIndex {
    pub fn digests(&self) -> impl Iterator<Item = Digest> {
        self.digests.keys().copied()
    }

    /// Adds the references and attachment blocks of `window`. `sequence_number` is that of a database row.
    pub fn index_references(&mut self, window: &Window, sequence_number: Option<u64>) -> io::Result<()> {
        let to_position = |index: usize| sequence_number.unwrap_or(window.stream_offset + index as u64);
        for reference in find_references(window.text, window.range.clone()) {
            let position = to_position(reference.index);
            insert_minimum(&mut self.digests, reference.digest, position);
            self.cited_names
                .extend(parse_cited_name(window.text, &reference).map(|name| (reference.digest, name)));
            if let Some(attachment) = parse_attachment(window.text, &reference) {
                self.has_file_blocks |= attachment.kind == Kind::File;
                insert_minimum(&mut self.attachments, attachment, position);
            }
        }
        if memchr::memchr(0, window.text).is_some() {
            for digest in find_wide_references(window.text) {
                insert_minimum(&mut self.digests, digest, to_position(0));
            }
        }
        if self.has_file_blocks {
            let last_index = IMPORT_FINDERS.iter().flat_map(|finder| find_matches(finder, window)).max();
            self.last_imported_position = self.last_imported_position.max(last_index.map(to_position));
        }
        if self.digests.len().max(self.attachments.len()).max(self.cited_names.len()) > MAX_DIGEST_COUNT {
            let message = format!("it holds more than {MAX_DIGEST_COUNT} distinct references");
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
        }
        Ok(())
    }

    /// Records the last title and the time of the last event in a window of a JSONL log.
    pub fn index_log_lines(&mut self, window: &Window) {
        let last_title_event = find_matches(&TITLE_FINDER, window)
            .filter(|index| window.text.get(index + TITLE_EVENT_TYPE.len()) == Some(&b'"'))
            .filter_map(|index| parse_enclosing_object::<json::TitleEvent>(window.text, index))
            .filter(|event| event.r#type == TITLE_EVENT_TYPE)
            .last();
        if let Some(event) = last_title_event {
            // A fork of a JSONL log is a copy, so earlier titles are not needed.
            self.titles.insert(0, event.data.title.into());
        }
        let text = &window.text[window.range.start..];
        let mut line_ends = memchr::memrchr_iter(b'\n', &text[..window.range.len()]);
        self.updated_at =
            line_ends.find_map(|index| parse_event_time(&text[index + 1..])).or(self.updated_at);
    }

    /// Records the title in the `data` of a title event.
    pub fn index_title(&mut self, data: &[u8], sequence_number: u64) {
        if let Some(data) = json::parse_prefix::<json::TitleData>(data) {
            self.titles.insert(sequence_number, data.title.into());
        }
    }

    /// Records the ids that the workspace storage lists as archived.
    pub fn index_archived_sessions(&mut self, window: &Window) {
        for index in find_matches(&ARCHIVED_KEY_FINDER, window).take(1) {
            let value = &window.text[index + ARCHIVED_KEY_FINDER.needle().len()..];
            self.archived_session_ids = json::parse_prefix(value).unwrap_or_default();
        }
    }

    /// Adds the events before `end_position` to `conversation`. Call it for ancestors first.
    pub fn extend_conversation(&self, conversation: &mut Conversation, end_position: Position) {
        let digests = self.digests.iter().filter(|&(_, &position)| position < end_position);
        conversation.mentions.extend(digests.map(|(digest, _)| digest));
        for (attachment, &position) in
            self.attachments.iter().filter(|&(_, &position)| position < end_position)
        {
            if attachment.kind == Kind::File && Some(position) <= self.last_imported_position {
                conversation.imported_files.insert(attachment.digest);
            } else {
                conversation.attachments.insert(attachment.clone());
            }
        }
        if let Some((_, title)) = self.titles.range(..end_position).next_back() {
            conversation.title = Some(title.clone());
        }
    }
}

fn insert_minimum<K: Ord>(positions: &mut BTreeMap<K, Position>, key: K, position: Position) {
    let minimum = positions.entry(key).or_insert(position);
    *minimum = position.min(*minimum);
}

/// Returns the indexes in `window.range` at which the needle of `finder` starts.
fn find_matches(finder: &Finder, window: &Window) -> impl Iterator<Item = usize> {
    let start = window.range.start;
    let end = window.text.len().min(window.range.end + finder.needle().len() - 1);
    finder.find_iter(&window.text[start..end]).map(move |offset| start + offset)
}

/// Parses the nearest object of type `T` that opens before `index`.
fn parse_enclosing_object<T: DeserializeOwned>(text: &[u8], index: usize) -> Option<T> {
    const MAX_ATTEMPTS: usize = 8;
    let context = &text[index.saturating_sub(CONTEXT_BYTES)..text.len().min(index + CONTEXT_BYTES)];
    memchr::memrchr_iter(b'{', &context[..index.min(CONTEXT_BYTES)])
        .filter(|&brace_index| context[brace_index + 1..].trim_ascii_start().starts_with(b"\""))
        .take(MAX_ATTEMPTS)
        .find_map(|brace_index| json::parse_prefix(&context[brace_index..]))
}

fn parse_attachment(text: &[u8], reference: &ReferenceMatch) -> Option<Attachment> {
    // In JSON that is embedded in a string, the quotes are escaped and do not match.
    let before_value = text[..reference.index].strip_suffix(b"\"sha256:")?.trim_ascii_end();
    before_value.strip_suffix(b":")?.trim_ascii_end().strip_suffix(b"\"attachmentId\"")?;
    let block: json::AttachmentBlock = parse_enclosing_object(text, reference.index)?;
    let fields = block.attachment;
    (fields.attachment_id == reference.digest.to_string()).then(|| Attachment {
        digest: reference.digest,
        kind: block.r#type,
        name: fields.name.map(String::from),
        media_type: fields.media_type.map(String::from),
        bytes: json::to_unsigned(fields.bytes),
        width: json::to_unsigned(fields.width),
        height: json::to_unsigned(fields.height),
    })
}

/// Reads only the start of `line`: the harness writes `time` before `data`, whose length is unbounded.
fn parse_event_time(line: &[u8]) -> Option<u64> {
    const TIME_KEY: &[u8] = b"\"time\":";
    let line_start = &line[..line.len().min(128)];
    let value = &line_start[memmem::find(line_start, TIME_KEY)? + TIME_KEY.len()..];
    json::parse_prefix(&value[..memchr::memchr2(b',', b'}', value)?])
}
