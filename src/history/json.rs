//! The JSON records of a log that are parsed.

use serde::de::{DeserializeOwned, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::Kind;

/// The first line of a log, or the `header` column of the SQLite backend.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SessionHeader {
    /// `session` in a JSONL log. Absent in the database and in a cold archive.
    pub r#type: Option<String>,
    pub id: LossyString,
    pub is_seeded: Option<bool>,
    pub created_at: Option<Value>,
    pub cwd: Option<LossyString>,
    pub parent_session: Option<LossyString>,
    pub origin: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct TitleEvent {
    pub r#type: String,
    pub data: TitleData,
}

#[derive(Deserialize)]
pub(super) struct TitleData {
    pub title: LossyString,
}

#[derive(Deserialize)]
pub(super) struct AttachmentBlock {
    pub r#type: Kind,
    pub attachment: AttachmentRef,
}

/// Plugins create references too, so a numeric field may hold any JSON value.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct AttachmentRef {
    pub attachment_id: String,
    pub name: Option<LossyString>,
    pub media_type: Option<LossyString>,
    pub bytes: Option<Value>,
    pub width: Option<Value>,
    pub height: Option<Value>,
}

pub(super) fn to_unsigned(value: Option<Value>) -> Option<u64> {
    value?.as_u64()
}

/// Parses the value at the start of `text`, and ignores the bytes after it.
pub(super) fn parse_prefix<T: DeserializeOwned>(text: &[u8]) -> Option<T> {
    T::deserialize(&mut serde_json::Deserializer::from_slice(text)).ok()
}

/// A JavaScript string without its lone surrogates, which truncation produces and `String` rejects.
pub(super) struct LossyString(pub String);

impl From<LossyString> for String {
    fn from(text: LossyString) -> Self {
        text.0
    }
}

impl<'de> Deserialize<'de> for LossyString {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct LossyStringVisitor;

        impl Visitor<'_> for LossyStringVisitor {
            type Value = LossyString;

            fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                formatter.write_str("a string")
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<LossyString, E> {
                Ok(LossyString(bytes.utf8_chunks().map(|chunk| chunk.valid()).collect()))
            }
        }

        deserializer.deserialize_bytes(LossyStringVisitor)
    }
}
