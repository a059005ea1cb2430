use rusqlite::{Connection, ToSql};

use super::*;
use crate::history::Origin;

/// Creates the schema of releases before 0.4, with one session.
fn create_database(home: &TestDirectory, pragmas: &str) -> Connection {
    let database = open_database(home.create_parent("sessions.db"));
    let schema = "CREATE TABLE sessions (id TEXT PRIMARY KEY, created_at, cwd, parent_session, origin);
        CREATE TABLE events (session_id, type, time, data);
        INSERT INTO sessions VALUES ('one', 1000, '/work', 'zero', 'subagent')";
    database.execute_batch(&format!("PRAGMA page_size = 512; {pragmas}; {schema}")).unwrap();
    database
}

fn insert_event(database: &Connection, event_type: &str, data: impl ToSql) {
    database.execute("INSERT INTO events VALUES ('one', ?, 2000, ?)", (event_type, data)).unwrap();
}

fn read_files(home: &TestDirectory) -> HashSet<(PathBuf, Vec<u8>)> {
    let paths = home.path.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

#[test]
fn cells_are_read_whole_whether_text_compressed_or_huge() {
    for pragmas in ["", "PRAGMA encoding = 'UTF-16le'"] {
        let home = TestDirectory::new();
        let database = create_database(&home, pragmas);
        let numbers: Vec<_> = (10..60).collect();
        let blocks: Vec<_> = numbers.iter().map(|&number| create_image_block(number)).collect();
        insert_event(&database, "user/message", create_message(blocks.join(",")));
        insert_event(&database, "user/message", compress_zstd(create_message(create_image_block(1))));
        insert_event(
            &database,
            "user/message",
            create_message(format!("{},{}", create_text_block("x".repeat(3 << 20)), create_image_block(2))),
        );
        insert_event(&database, "session/title", json!({ "title": "Images" }).to_string());
        drop(database);

        let history = home.scan_home();
        assert_references(&history, &[&numbers[..], &[1, 2]].concat());
        assert_eq!((get_attached_digests(&history), history.log_count), (history.referenced.clone(), 1));
        let [conversation] = &history.conversations[..] else { panic!("{:?}", history.conversations) };
        assert_eq!(
            (&*conversation.id, conversation.title.as_deref(), conversation.working_directory.as_deref()),
            ("one", Some("Images"), Some("/work"))
        );
        assert_eq!(
            (conversation.created_at, conversation.updated_at, conversation.origin),
            (Some(1000), Some(2000), Origin::Subagent)
        );
    }
}

#[test]
fn a_session_with_a_numeric_key_is_identified_by_session_key() {
    let home = TestDirectory::new();
    let rows = format!(
        "CREATE TABLE events (session_id, data); CREATE TABLE sessions (id INTEGER PRIMARY KEY, session_key, cwd);
        INSERT INTO sessions VALUES (7, 'one', NULL); INSERT INTO events VALUES (7, '{}'), (8, '{}')",
        create_image_block(1),
        create_image_block(2),
    );
    open_database(home.create_parent("logs")).execute_batch(&rows).unwrap();
    let history = home.scan_home();
    assert_references(&history, &[1, 2]);
    assert_eq!(
        (&*history.conversations[0].id, get_attached_digests(&history)),
        ("one", create_digests(&[1]))
    );
}

#[test]
fn every_table_of_any_database_is_searched() {
    let home = TestDirectory::new();
    let rows = format!(
        r#"CREATE TABLE "a ""b" ("c d" PRIMARY KEY, empty) WITHOUT ROWID; INSERT INTO "a ""b" VALUES ('{}', x'');
        CREATE TABLE sessions (id, note, size AS (length(note))); INSERT INTO sessions VALUES ('login', '{}');
        CREATE TABLE search_content (c0, empty); INSERT INTO search_content VALUES ('{}', x'');
        PRAGMA writable_schema = ON;
        INSERT INTO sqlite_schema VALUES ('table', 'search', 'search', 0, 'CREATE VIRTUAL TABLE search USING fts5(a)')"#,
        create_digest(1),
        create_digest(2),
        create_digest(3),
    );
    open_database(home.create_parent("plugin.db")).execute_batch(&rows).unwrap();
    let history = home.scan_home();
    assert_references(&history, &[1, 2, 3]);
    assert_eq!(history.log_count, 0);
}

#[test]
fn the_write_ahead_log_is_read_and_no_file_changes() {
    let live = TestDirectory::new();
    let database = create_database(&live, "PRAGMA journal_mode = WAL");
    insert_event(&database, "deleted", create_image_block(1));
    insert_event(&database, "user/message", create_image_block(2));
    database.execute("DELETE FROM events WHERE type = 'deleted'", []).unwrap();
    assert_references(&live.scan_home(), &[2]);

    // Windows cannot copy the locked files.
    let mut homes = Vec::new();
    if cfg!(unix) {
        let crashed = TestDirectory::new();
        for (path, data) in read_files(&live) {
            crashed.write_file(path.file_name().unwrap().to_str().unwrap(), data);
        }
        homes.push(crashed);
    }
    drop(database);
    homes.push(live);
    for home in homes {
        let before = read_files(&home);
        assert_references(&home.scan_home(), &[2]);
        assert!(read_files(&home) == before);
    }
}

#[test]
fn a_damaged_database_or_event_is_unreadable() {
    let message = create_message(create_image_block(1));
    let with_dictionary =
        zstd::bulk::Compressor::with_dictionary(3, message.as_bytes()).unwrap().compress(message.as_bytes());
    for data in [compress_zstd(&message)[..40].to_vec(), with_dictionary.unwrap(), vec![0xff; 40]] {
        let home = TestDirectory::new();
        insert_event(&create_database(&home, ""), "user/message", data);
        assert_eq!(home.scan_home().unreadable.len(), 1);
    }

    let home = TestDirectory::new();
    insert_event(&create_database(&home, ""), "user/message", message.repeat(20));
    let whole = fs::read(home.create_parent("sessions.db")).unwrap();
    let path = home.write_file("sessions.db", &whole[..whole.len() - 1024]);
    assert_eq!(get_unreadable_paths(&home.scan_home()), [path]);
}
