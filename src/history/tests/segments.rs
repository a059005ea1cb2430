//! The SQLite backend of harness 0.4.

use rusqlite::{Connection, ToSql};

use super::*;
use crate::history::Origin;

const DATABASE_PATH: &str = "sessions/.segments/sessions.sqlite";
const ARCHIVE_PATH: &str = "sessions/.segments/sessions.sqlite.cold/0a1b.jsonl.zst";

/// Creates the columns that a scan reads, with the session `parent` in segment 1.
fn create_database(home: &TestDirectory) -> Connection {
    let database = open_database(home.create_parent(DATABASE_PATH));
    let schema = "PRAGMA journal_mode = WAL;
        CREATE TABLE events (segment_id, seq, type, time, codec, data);
        CREATE TABLE sessions (session_key INTEGER PRIMARY KEY, session_id, header, head_segment_id, cwd AS (header ->> 'cwd'));
        CREATE TABLE segment_paths (segment_id, member_id, end_seq, PRIMARY KEY (segment_id, member_id)) WITHOUT ROWID;
        CREATE TABLE cold_segments (segment_id, archive, bytes)";
    database.execute_batch(schema).unwrap();
    insert_session(&database, 1, create_session_header("parent", false));
    database
}

fn create_session_header(id: &str, is_seeded: bool) -> Value {
    json!({ "version": 4, "id": id, "createdAt": 1000, "cwd": "/work", "isSeeded": is_seeded })
}

fn insert_session(database: &Connection, segment: u32, header: Value) {
    let values = (header["id"].as_str(), header.to_string(), segment);
    database
        .execute("INSERT INTO sessions (session_id, header, head_segment_id) VALUES (?, ?, ?)", values)
        .unwrap();
    database.execute("INSERT INTO segment_paths VALUES (?1, ?1, 9007199254740991)", [segment]).unwrap();
}

fn insert_event(
    database: &Connection,
    segment: u32,
    seq: u32,
    event_type: &str,
    codec: u32,
    data: impl ToSql,
) {
    database
        .execute(
            "INSERT INTO events VALUES (?1, ?2, ?3, 2000 + ?2, ?4, ?5)",
            (segment, seq, event_type, codec, data),
        )
        .unwrap();
}

/// Moves the only event of `parent`, which attaches image 1, to a cold archive.
fn archive_parent(home: &TestDirectory, database: &Connection) -> PathBuf {
    let lines = [
        format!("{}\n", create_session_header("parent", false)),
        create_event("user/message", 2000, create_message(create_image_block(1))),
    ];
    let archive = compress_zstd(lines.concat());
    insert_event(database, 1, 0, "user/message", 254, [0_u8; 0]);
    database.execute("INSERT INTO cold_segments VALUES (1, '0a1b', ?)", [archive.len() as u32]).unwrap();
    home.write_file(ARCHIVE_PATH, archive)
}

#[test]
fn a_fork_has_the_events_of_its_ancestors_up_to_the_fork_point() {
    let home = TestDirectory::new();
    let database = create_database(&home);
    insert_event(&database, 1, 0, "user/message", 1, compress_zstd(create_message(create_image_block(1))));
    insert_event(&database, 1, 1, "session/title", 0, r#"{"title":"Before"}"#);
    insert_event(&database, 1, 2, "user/message", 0, create_message(create_image_block(2)));
    insert_event(&database, 1, 3, "session/title", 1, compress_zstd(r#"{"title":"After"}"#));
    insert_session(&database, 2, create_session_header("child", true));
    database.execute("INSERT INTO segment_paths VALUES (2, 1, 2)", []).unwrap();
    insert_event(&database, 2, 2, "user/message", 0, create_message(create_image_block(3)));
    // No session has this segment.
    insert_event(&database, 9, 0, "user/message", 0, create_message(create_image_block(4)));

    let history = home.scan_home();
    assert_references(&history, &[1, 2, 3, 4]);
    let [child, parent] = &history.conversations[..] else { panic!("{:?}", history.conversations) };
    for (conversation, origin, title, numbers) in
        [(child, Origin::Fork, "Before", [1, 3]), (parent, Origin::User, "After", [1, 2])]
    {
        assert_eq!(conversation.origin, origin);
        assert_eq!(conversation.title.as_deref(), Some(title));
        assert_eq!(conversation.working_directory.as_deref(), Some("/work"));
        let digests: HashSet<_> = conversation.attachments.iter().map(|block| block.digest).collect();
        assert_eq!(digests, create_digests(&numbers));
    }
    assert_eq!(parent.updated_at, Some(2003));
}

#[test]
fn a_cold_archive_is_part_of_its_conversation() {
    let home = TestDirectory::new();
    archive_parent(&home, &create_database(&home));
    let keep = [home.path.join(DATABASE_PATH)];
    for history in [home.scan_home(), TestDirectory::new().scan_with_keep(&keep)] {
        assert_references(&history, &[1]);
        assert_eq!(get_attached_digests(&history), create_digests(&[1]));
        let [conversation] = &history.conversations[..] else { panic!("{:?}", history.conversations) };
        assert!(conversation.is_archived);
    }
}

#[test]
fn a_truncated_or_missing_cold_archive_is_unreadable() {
    let home = TestDirectory::new();
    let path = archive_parent(&home, &create_database(&home));
    fs::write(&path, compress_zstd(create_session_header("parent", false).to_string())).unwrap();
    assert_eq!(get_unreadable_paths(&home.scan_home()), [&path]);
    fs::remove_file(&path).unwrap();
    assert_eq!(get_unreadable_paths(&home.scan_home()), [&path]);
}

#[test]
fn an_unknown_codec_is_unreadable() {
    let home = TestDirectory::new();
    insert_event(&create_database(&home), 1, 0, "user/message", 2, b"encoded");
    assert_eq!(get_unreadable_paths(&home.scan_home()), [home.create_parent(DATABASE_PATH)]);
}
