//! Table tests of the planners, and their in-memory fixtures.

mod doctor;
mod erase;
mod gc;
mod list;
mod push;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::history::{self, Attachment, Conversation, History};
use crate::maintenance::inventory::Inventory;
use crate::maintenance::references::References;
use crate::maintenance::scope::{Location, Scope, ScopedStore, StoreIndex, StoreState};
use crate::maintenance::{Gap, GapKind, ObjectId};
use crate::options::S3Options;
use crate::reference::Digest;
use crate::store::{Collection, Entry, Key, Kind};

const DIRECTORY: StoreIndex = 0;
const BUCKET: StoreIndex = 1;
const OTHER_DIRECTORY: StoreIndex = 2;
const BUCKET_NAME: &str = "s3://bucket/team";

const DIGEST: Digest = Digest([1; 32]);
const IMAGE: ObjectId = ObjectId { kind: Kind::Image, digest: DIGEST };
const FILE: ObjectId = ObjectId { kind: Kind::File, digest: DIGEST };
const OBJECT_BYTES: u64 = 100;

fn compute_time(age_days: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_hours(24 * (20_000 - age_days))
}

fn create_entry(key: Key, age_days: u64) -> Entry {
    Entry { key, bytes: OBJECT_BYTES, modified: compute_time(age_days), is_versioned: false }
}

fn create_marker(kind: Kind, age_days: u64) -> Entry {
    create_entry(Key::new(Collection::Erased(kind), DIGEST), age_days)
}

fn create_legacy_marker(age_days: u64) -> Entry {
    Entry { bytes: 0, ..create_marker(Kind::Image, age_days) }
}

fn create_inventory(entries: &[Entry]) -> Inventory {
    let mut inventory = Inventory::default();
    inventory.extend(entries.iter().copied());
    inventory
}

/// A selected directory with its bucket, and another profile's directory.
fn create_scope(gap_kind: Option<GapKind>) -> Scope {
    let s3 = S3Options { bucket: "bucket".into(), prefix: Some("/team/".into()), ..S3Options::default() };
    let locations =
        [Location::Directory("home".into()), Location::Bucket(s3), Location::Directory("disk".into())];
    let stores = locations.into_iter().enumerate().map(|(index, location)| ScopedStore {
        location,
        state: StoreState::Available,
        is_selected: index != OTHER_DIRECTORY,
        record_path: None,
    });
    let gaps = Vec::from_iter(gap_kind.map(|kind| Gap::new(kind, "cause", "remedy")));
    Scope { stores: stores.collect(), gaps, ..Scope::default() }
}

/// One conversation, `chat`, that attaches each of `objects` as `a.bin`.
fn create_references(objects: &[ObjectId]) -> References {
    let attachments = objects.iter().map(|object| Attachment {
        digest: object.digest,
        kind: if object.kind == Kind::Image { history::Kind::Image } else { history::Kind::File },
        name: Some("a.bin".into()),
        media_type: None,
        bytes: Some(OBJECT_BYTES),
        width: None,
        height: None,
    });
    let conversation =
        Conversation { id: "chat".into(), attachments: attachments.collect(), ..Conversation::default() };
    References::new(History {
        referenced: objects.iter().map(|object| object.digest).collect(),
        conversations: vec![conversation],
        log_count: 1,
        ..History::default()
    })
}
