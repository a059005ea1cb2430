//! Filters and orders a listing for the gallery.

use std::cmp::Reverse;
use std::collections::HashMap;

use crate::history::Conversation;
use crate::maintenance::ListedObject;

/// The order of the gallery's rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GalleryOrder {
    /// One row for each conversation of an object. The latest conversation is first, and objects without one
    /// are last.
    Conversation,
    /// Most recently saved first.
    Date,
    /// Largest first.
    Size,
    /// By first name, ignoring case. Unnamed objects are last.
    Name,
}

/// One tile of the gallery.
#[derive(Clone, Copy)]
pub struct RowIndexes {
    /// An index into the listing.
    pub object: usize,
    /// An index into the conversations. Set only for `GalleryOrder::Conversation`.
    pub conversation: Option<usize>,
}

/// Whether a name contains `lowercase_text`, or the id starts with it.
pub fn matches_search(listed: &ListedObject, lowercase_text: &str) -> bool {
    /// A shorter word, such as "cafe", is more likely to be part of a name.
    const MIN_ID_DIGITS: usize = 8;
    let digits = lowercase_text.trim_start_matches("sha256:");
    lowercase_text.is_empty()
        || listed.names.iter().any(|name| name.to_lowercase().contains(lowercase_text))
        || (digits.len() >= MIN_ID_DIGITS && listed.object.digest.to_hex().starts_with(digits))
}

/// `objects` is sorted by date, and `selected` holds ascending indexes into it. Every sort is stable.
pub fn order_rows(
    objects: &[ListedObject],
    selected: &[usize],
    conversations: &[Conversation],
    order: GalleryOrder,
) -> Vec<RowIndexes> {
    let mut rows: Vec<_> = selected.iter().map(|&object| RowIndexes { object, conversation: None }).collect();
    match order {
        GalleryOrder::Date => {}
        GalleryOrder::Size => rows.sort_by_key(|row| Reverse(objects[row.object].bytes)),
        GalleryOrder::Name => rows.sort_by_cached_key(|row| {
            let name = objects[row.object].names.first();
            (name.is_none(), name.map(|name| name.to_lowercase()))
        }),
        GalleryOrder::Conversation => rows = group_by_conversation(objects, rows, conversations),
    }
    rows
}

fn group_by_conversation(
    objects: &[ListedObject],
    rows: Vec<RowIndexes>,
    conversations: &[Conversation],
) -> Vec<RowIndexes> {
    let indexes_by_id: HashMap<_, _> =
        conversations.iter().enumerate().map(|(index, conversation)| (&conversation.id, index)).collect();
    let mut grouped_rows = Vec::new();
    for row in rows {
        let ids = &objects[row.object].conversations;
        grouped_rows.extend(ids.is_empty().then_some(row));
        grouped_rows
            .extend(ids.iter().map(|id| RowIndexes { conversation: indexes_by_id.get(id).copied(), ..row }));
    }
    let get_time = |index: usize| conversations[index].updated_at.or(conversations[index].created_at);
    grouped_rows.sort_by_key(|row| Reverse(row.conversation.map(|index| (get_time(index), index))));
    grouped_rows
}
