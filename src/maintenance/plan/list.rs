//! Selects and orders the objects that `list` shows.

use std::cmp::Reverse;
use std::path::PathBuf;
use std::time::SystemTime;

use super::subtract_days;
use crate::error::{Code, Error, Result};
use crate::maintenance::ObjectId;
use crate::maintenance::inventory::Inventory;
use crate::maintenance::references::References;
use crate::store::Entry;

/// The order of a listing.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum SortOrder {
    /// Most recently saved first.
    #[default]
    Date,
    /// Largest first.
    Size,
}

/// The options of `list`. An object is listed if it passes every filter that is set.
#[derive(Default)]
pub struct ListOptions {
    /// The order of the result.
    pub sort: SortOrder,
    /// A substring of a conversation's id.
    pub conversation: Option<String>,
    /// Only objects that nothing refers to.
    pub unreferenced: bool,
    /// Only objects that carry coordinates.
    pub with_location: bool,
    /// The minimum number of days since an object was last saved.
    pub older_than: Option<f64>,
    /// More files and directories to search for references.
    pub keep: Vec<PathBuf>,
}

/// Applies every filter but `with_location`, which needs the objects' bytes.
pub fn select_objects(
    references: &References,
    inventory: &Inventory,
    options: &ListOptions,
    now: SystemTime,
) -> Result<Vec<(ObjectId, Entry)>> {
    let id_part = options.conversation.as_deref();
    if let Some(id_part) = id_part
        && !references.history.conversations.iter().any(|conversation| conversation.id.contains(id_part))
    {
        return Err(Error::new(Code::NotFound, format!("No conversation's id contains {id_part:?}.")));
    }
    let cutoff = options.older_than.map(|days| subtract_days(now, days));
    let is_in_conversation = |object: &ObjectId, id_part| {
        references.find_conversation_ids([object.digest]).iter().any(|id| id.contains(id_part))
    };
    let mut objects: Vec<_> = inventory
        .list_objects()
        .filter(|(object, _)| !(options.unreferenced && references.is_referenced(object.digest)))
        .filter(|(object, _)| id_part.is_none_or(|id_part| is_in_conversation(object, id_part)))
        .filter(|(_, entry)| cutoff.is_none_or(|cutoff| entry.modified < cutoff))
        .map(|(object, entry)| (object, *entry))
        .collect();
    let is_by_size = options.sort == SortOrder::Size;
    objects.sort_by_key(|(_, entry)| Reverse((is_by_size.then_some(entry.bytes), entry.modified)));
    Ok(objects)
}
