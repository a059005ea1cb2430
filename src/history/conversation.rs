//! Conversations, and the merging of several logs of one conversation.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use super::events::EventIndex;
use super::sqlite::ColdArchive;
use super::{History, json};
use crate::reference::Digest;

/// One session of the harness. A fork or a subagent is a separate conversation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Conversation {
    /// The session id.
    pub id: String,
    /// The latest title. Like the other strings here, it may contain control characters.
    pub title: Option<String>,
    /// The `cwd` of the session.
    pub working_directory: Option<String>,
    /// The id of the conversation that started this one. A plain fork may not record it.
    pub parent: Option<String>,
    /// How the conversation was started.
    pub origin: Origin,
    /// Whether the user archived it, or the SQLite backend moved it to a cold archive.
    pub is_archived: bool,
    /// In milliseconds since the Unix epoch.
    pub created_at: Option<u64>,
    /// The time of the last event, in milliseconds since the Unix epoch.
    pub updated_at: Option<u64>,
    /// The distinct attachment blocks. An object occurs once for each name or description.
    pub attachments: BTreeSet<Attachment>,
    /// The file cards of an imported chat, which have no object. They are not in `attachments`.
    pub imported_files: BTreeSet<Digest>,
    /// The digests that occur in the log only outside attachment blocks.
    pub mentions: BTreeSet<Digest>,
    /// The files and databases that hold the conversation.
    pub logs: BTreeSet<PathBuf>,
}

/// How a conversation was started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    /// By the user, with no parent.
    #[default]
    User,
    /// By an agent.
    Subagent,
    /// As a copy of another conversation's events.
    Fork,
    /// As a side conversation of the parent.
    Side,
    /// By rewinding the parent to an earlier message.
    Rewind,
}

impl Origin {
    pub(super) fn from_header(origin: Option<&str>, is_derived: bool) -> Self {
        match origin {
            Some("subagent") => Self::Subagent,
            Some("side") => Self::Side,
            Some("rewind") => Self::Rewind,
            _ if is_derived => Self::Fork,
            _ => Self::User,
        }
    }

    /// The label to print after a title. [`Origin::User`] has none.
    pub fn label(self) -> Option<&'static str> {
        match self {
            Self::User => None,
            Self::Subagent => Some("subagent"),
            Self::Fork => Some("fork"),
            Self::Side => Some("side"),
            Self::Rewind => Some("rewind"),
        }
    }
}

/// The `type` of an attachment block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// An image that is sent to the model.
    Image,
    /// Arbitrary bytes with a name.
    File,
}

/// The fields of an attachment block. A number is `None` if it is absent, negative or fractional.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Attachment {
    /// The digest in `attachmentId`.
    pub digest: Digest,
    /// Selects the collection that holds the object.
    pub kind: Kind,
    /// The display name.
    pub name: Option<String>,
    /// The MIME type of an image.
    pub media_type: Option<String>,
    /// The length of the object.
    pub bytes: Option<u64>,
    /// The width of an image, in pixels.
    pub width: Option<u64>,
    /// The height of an image, in pixels.
    pub height: Option<u64>,
}

impl From<json::SessionHeader> for Conversation {
    fn from(header: json::SessionHeader) -> Self {
        // In harness 0.4 a plain fork has `isSeeded` and no `parentSession`.
        let is_derived = header.is_seeded == Some(true) || header.parent_session.is_some();
        Self {
            id: header.id.into(),
            created_at: json::to_unsigned(header.created_at),
            working_directory: header.cwd.map(String::from),
            origin: Origin::from_header(header.origin.as_deref(), is_derived),
            parent: header.parent_session.map(String::from),
            ..Self::default()
        }
    }
}

impl Conversation {
    /// Returns `None` unless `text` starts with the header of a JSONL log or of a cold archive.
    pub(super) fn from_log_header(text: &[u8]) -> Option<Self> {
        let header: json::SessionHeader = json::parse_prefix(text)?;
        let is_archived =
            header.r#type.is_none() && header.is_seeded.is_some() && header.created_at.is_some();
        (is_archived || header.r#type.as_deref() == Some("session"))
            .then(|| Self { is_archived, ..header.into() })
    }

    /// One conversation has several logs after a format migration, an archival or a manual copy.
    fn merge(&mut self, mut other: Self) {
        if other.updated_at >= self.updated_at {
            std::mem::swap(self, &mut other);
        }
        self.title = self.title.take().or(other.title);
        self.is_archived |= other.is_archived;
        self.attachments.extend(other.attachments);
        self.imported_files.extend(other.imported_files);
        self.mentions.extend(other.mentions);
        self.logs.extend(other.logs);
    }

    /// Leaves each digest in only one of `imported_files`, `attachments` and `mentions`.
    fn remove_overlaps(&mut self) {
        self.attachments
            .retain(|block| block.kind == Kind::Image || !self.imported_files.contains(&block.digest));
        for digest in self.attachments.iter().map(|block| &block.digest).chain(&self.imported_files) {
            self.mentions.remove(digest);
        }
    }
}

/// The content of one or more files, before conversations are merged.
#[derive(Default)]
pub(super) struct Findings {
    referenced: Vec<Digest>,
    archived_session_ids: Vec<String>,
    pub conversations: Vec<Conversation>,
    /// The archives that hold events of the databases that were read.
    pub cold_archives: Vec<ColdArchive>,
    /// Whether the file is an archive or another format that holds files, and cannot be searched.
    pub is_container: bool,
    /// Why the file was not searched, if that deserves a warning and no refusal.
    pub skip_cause: Option<std::io::Error>,
    cited_names: Vec<(Digest, String)>,
}

impl Findings {
    /// Adds every reference of `index`, whether or not a conversation includes it.
    pub fn add_index(&mut self, index: EventIndex) {
        self.referenced.extend(index.digests());
        self.archived_session_ids.extend(index.archived_session_ids);
        self.cited_names.extend(index.cited_names);
    }

    pub fn has_conversations(&self) -> bool {
        !self.conversations.is_empty()
    }

    pub fn has_references(&self) -> bool {
        !self.referenced.is_empty()
    }

    pub fn merge(&mut self, other: Self) {
        self.referenced.extend(other.referenced);
        self.cited_names.extend(other.cited_names);
        self.archived_session_ids.extend(other.archived_session_ids);
        self.conversations.extend(other.conversations);
    }

    pub fn into_history(self) -> History {
        let mut conversations_by_id = BTreeMap::<String, Conversation>::new();
        for conversation in self.conversations {
            conversations_by_id.entry(conversation.id.clone()).or_default().merge(conversation);
        }
        for session_id in &self.archived_session_ids {
            if let Some(conversation) = conversations_by_id.get_mut(session_id) {
                conversation.is_archived = true;
            }
        }
        let mut conversations: Vec<_> = conversations_by_id.into_values().collect();
        conversations.iter_mut().for_each(Conversation::remove_overlaps);
        let log_paths: HashSet<_> =
            conversations.iter().flat_map(|conversation| &conversation.logs).collect();
        let mut cited_names = BTreeMap::<_, BTreeSet<_>>::new();
        for (digest, name) in self.cited_names {
            cited_names.entry(digest).or_default().insert(name);
        }
        History {
            cited_names,
            referenced: HashSet::from_iter(self.referenced),
            log_count: log_paths.len(),
            conversations,
            ..History::default()
        }
    }
}
