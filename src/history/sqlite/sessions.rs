//! Builds conversations from the tables of the harness's SQLite backend.
//!
//! In harness 0.4 an event belongs to a segment, and a fork shares a prefix of each ancestor segment.
//! In earlier releases an event belongs to a session, which is treated here as a single segment.

use std::collections::HashMap;
use std::path::Path;

use super::tables::TableRow;
use super::{COLD_DIRECTORY_SUFFIX, ColdArchive};
use crate::history::conversation::Findings;
use crate::history::events::{EventIndex, Position};
use crate::history::files::append_suffix;
use crate::history::{Conversation, Origin, json};

/// Values of `events.codec`. 0 is JSON text.
pub(super) const CODEC_ZSTD: u64 = 1;
pub(super) const CODEC_COLD: u64 = 254;
pub(super) const CODEC_UNREADABLE: u64 = 255;

#[derive(PartialEq, Eq, Hash)]
enum SegmentKey {
    Number(u64),
    Text(String),
}

impl SegmentKey {
    /// Uses the first of `columns` that the row has.
    fn from_row(row: &TableRow, columns: &[&str]) -> Option<Self> {
        columns.iter().find_map(|column| {
            row.get_number(column)
                .map(Self::Number)
                .or_else(|| Some(Self::Text(row.get_text(column)?.into())))
        })
    }
}

struct Session {
    conversation: Conversation,
    head_segment: SegmentKey,
}

/// The events of `segment` before `end_position`, which a fork inherits.
struct InheritedPrefix {
    segment: SegmentKey,
    end_position: Position,
}

#[derive(Default)]
pub(super) struct SessionTables {
    sessions: Vec<Session>,
    events: HashMap<SegmentKey, EventIndex>,
    inherited_prefixes: HashMap<SegmentKey, Vec<InheritedPrefix>>,
    /// The paths are relative to the cold directory.
    cold_archives: Vec<ColdArchive>,
}

impl SessionTables {
    /// Returns the index of the segment that `row` belongs to, or `None` if it is not an event.
    pub fn get_event_index(&mut self, row: &TableRow) -> Option<&mut EventIndex> {
        if row.table != "events" {
            return None;
        }
        Some(self.events.entry(SegmentKey::from_row(row, &["segment_id", "session_id"])?).or_default())
    }

    /// Ignores a row without the expected columns: other programs use these table names too.
    pub fn read_metadata_row(&mut self, row: &TableRow) {
        match row.table {
            "sessions" => self.sessions.extend(parse_session(row)),
            "cold_segments" => self.cold_archives.extend(parse_cold_archive(row)),
            "segment_paths" => {
                if let Some(segment) = SegmentKey::from_row(row, &["segment_id"])
                    && let Some(ancestor) = SegmentKey::from_row(row, &["member_id"])
                    && let Some(end_position) = row.get_number("end_seq")
                    && ancestor != segment
                {
                    let prefix = InheritedPrefix { segment: ancestor, end_position };
                    self.inherited_prefixes.entry(segment).or_default().push(prefix);
                }
            }
            _ => {}
        }
    }

    pub fn add_findings(mut self, database_path: &Path, findings: &mut Findings) {
        for Session { mut conversation, head_segment } in self.sessions {
            let mut prefixes = self.inherited_prefixes.remove(&head_segment).unwrap_or_default();
            prefixes.sort_by_key(|prefix| prefix.end_position);
            conversation.updated_at = self.events.get(&head_segment).and_then(|index| index.updated_at);
            prefixes.push(InheritedPrefix { segment: head_segment, end_position: Position::MAX });
            for prefix in prefixes {
                if let Some(index) = self.events.get(&prefix.segment) {
                    index.extend_conversation(&mut conversation, prefix.end_position);
                }
            }
            conversation.logs.insert(database_path.to_owned());
            findings.conversations.push(conversation);
        }
        self.events.into_values().for_each(|index| findings.add_index(index));
        let cold_directory = append_suffix(database_path, COLD_DIRECTORY_SUFFIX);
        for archive in &mut self.cold_archives {
            archive.path = cold_directory.join(&archive.path);
        }
        findings.cold_archives = self.cold_archives;
    }
}

fn parse_session(row: &TableRow) -> Option<Session> {
    let conversation = if let Some(id) = row.get_text("session_id")
        && let Some(header) = row.get_text("header")
    {
        // A session with a corrupt header still has events.
        let header = json::parse_prefix::<json::SessionHeader>(header.as_bytes());
        Conversation { id: id.into(), ..header.map(Conversation::from).unwrap_or_default() }
    } else {
        row.get_cell("cwd")?;
        let parent = row.get_text("parent_session").map(String::from);
        Conversation {
            id: row.get_text("session_key").or(row.get_text("id"))?.into(),
            created_at: row.get_number("created_at"),
            working_directory: row.get_text("cwd").map(String::from),
            origin: Origin::from_header(row.get_text("origin"), parent.is_some()),
            parent,
            ..Conversation::default()
        }
    };
    Some(Session {
        conversation,
        head_segment: SegmentKey::from_row(row, &["head_segment_id", "id", "session_id"])?,
    })
}

fn parse_cold_archive(row: &TableRow) -> Option<ColdArchive> {
    Some(ColdArchive {
        path: format!("{}.jsonl.zst", row.get_text("archive")?).into(),
        length: row.get_number("bytes")?,
    })
}
