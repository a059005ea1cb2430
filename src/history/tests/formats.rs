use super::*;

fn encode_utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// Returns files that may hide a reference, by name.
fn create_unsearchable_files() -> Vec<(&'static str, Vec<u8>)> {
    let log = compress_lines(&create_log_lines("two", &[2]));
    let tar = [b"old/log".as_slice(), &[0; 250], b"ustar", &[0; 250], &log].concat();
    let id_list = compress_zstd(format!("{} {}", create_digest(2), create_digest(3)));
    vec![
        ("old.zip", [b"PK\x03\x04\x14\0".as_slice(), &log].concat()),
        ("old.tar.gz", compress_gzip(&tar)),
        ("old.tar.zst", compress_zstd(&tar)),
        ("old.tar", tar),
        ("old.xz", b"\xfd7zXZ\0\0".to_vec()),
        ("no-signature.br", b"\x1b\x46\x03\xf8\x8d\x94\x6e\xde\x44".to_vec()),
        ("nested.gz", compress_gzip(compress_gzip("text"))),
        ("database.gz", compress_gzip("SQLite format 3\0")),
        ("truncated.gz", compress_gzip("text")[..12].to_vec()),
        ("truncated.zst", id_list[..id_list.len() - 9].to_vec()),
        ("self-extracting.sh", [[b'#'; 600].as_slice(), &compress_gzip("text")].concat()),
        ("corrupt.db", [b"SQLite format 3\0".as_slice(), &[7; 4096]].concat()),
        ("no-byte-order-mark.txt", encode_utf16("text")),
        ("sessions.db", vec![0; 4096]),
        ("empty.jsonl", Vec::new()),
        ("empty.sqlite", Vec::new()),
        ("sessions.cpython-312.pyc", b"\xcb\x0d\x0d\x0a\0\0\0\0\xe3".to_vec()),
    ]
}

#[test]
fn an_unsearchable_file_is_reported_in_a_log_root_and_in_a_keep_path() {
    for (name, data) in create_unsearchable_files() {
        let home = TestDirectory::new();
        let path = home.write_file(&format!("sessions/{name}"), &data);
        assert_eq!(get_unreadable_paths(&home.scan_home()), [&path]);

        let other = TestDirectory::new();
        let path = other.write_file(&format!("nested/{name}"), &data);
        for keep in [&other.path, &path] {
            let history = TestDirectory::new().scan_with_keep(std::slice::from_ref(keep));
            assert_eq!(get_unreadable_paths(&history), [&path]);
        }
    }
}

#[test]
fn an_unsearchable_file_is_ignored_elsewhere_in_a_home() {
    let home = TestDirectory::new();
    for (name, data) in create_unsearchable_files() {
        home.write_file(&format!("skills/ocr/.venv/{name}"), data);
    }
    assert_eq!(get_unreadable_paths(&home.scan_home()), [] as [&Path; 0]);
}

#[test]
fn a_corrupt_conversation_log_is_reported_anywhere_in_a_home() {
    let compressed = compress_gzip(create_log_lines("one", &[1]).concat());
    for (name, data) in [
        ("old.gz", compressed[..compressed.len() - 4].to_vec()),
        ("old/session.v4.jsonl.xz", b"\xfd7zXZ\0\0".to_vec()),
        ("sessions.db", vec![0; 4096]),
        ("storages/tasks.gz", compress_gzip("text")[..12].to_vec()),
    ] {
        let home = TestDirectory::new();
        let path = home.write_file(name, data);
        assert_eq!(get_unreadable_paths(&home.scan_home()), [&path]);
    }
}

#[test]
fn a_log_in_a_git_clone_gives_references_but_no_conversation_or_error() {
    let log = compress_lines(&create_log_lines("fixture", &[1]));
    let home =
        TestDirectory::with_file("skills/clone/tests/session.jsonl.zstd", [&log[..], b"corrupt"].concat());
    home.write_file("skills/clone/.git/HEAD", "");
    home.write_file(".git/HEAD", "");
    home.write_file("old/session.jsonl", create_header("one"));
    let history = home.scan_home();
    assert_references(&history, &[1]);
    let [conversation] = &history.conversations[..] else { panic!("{:?}", history.conversations) };
    assert_eq!(conversation.id, "one");
}

#[test]
fn a_log_without_a_header_is_reported() {
    let header = create_header("one");
    for data in [
        Vec::new(),
        compress_zstd(""),
        compress_zstd(&header)[..20].to_vec(),
        b"placeholder".to_vec(),
        encode_utf16(&format!("\u{feff}{header}")),
    ] {
        let home = TestDirectory::new();
        let path = home.write_file(LOG_PATH, data);
        assert_eq!(get_unreadable_paths(&home.scan_home()), [&path]);
    }
}

#[test]
fn lock_files_metadata_images_and_other_encodings_are_accepted_in_a_log_root() {
    let home = TestDirectory::new();
    for (name, data) in [
        ("session.lock", Vec::new()),
        ("session.v4.jsonl.zstd.1a2b.tmp", Vec::new()),
        ("._session.v4.jsonl.zstd", b"\0\x05\x16\x07".to_vec()),
        (".DS_Store", b"\0\0\0\x01Bud1".to_vec()),
        ("a.png", b"\x89PNG\r\n\x1a\n\0".to_vec()),
        ("latin-1.csv", [b"caf\xe9 ".as_slice(), create_digest(1).to_string().as_bytes()].concat()),
        ("utf-16.json", encode_utf16(&format!("\u{feff}{}", create_digest(2)))),
    ] {
        home.write_file(&format!("sessions/{name}"), data);
    }
    home.write_file("notes.txt", [vec![b' '; 600], encode_utf16(&create_digest(3).to_string())].concat());
    assert_references(&home.scan_home(), &[1, 2, 3]);
}

#[test]
fn an_archive_in_a_database_cell_is_reported_and_the_other_cells_are_searched() {
    let other = TestDirectory::new();
    let path = other.create_parent("app.db");
    let statements = format!(
        "CREATE TABLE a (b); INSERT INTO a VALUES (x'00ff01'), (x'504b03041400'), ('{}')",
        create_digest(1)
    );
    open_database(&path).execute_batch(&statements).unwrap();
    let history = TestDirectory::new().scan_with_keep(std::slice::from_ref(&path));
    assert_eq!(get_unreadable_paths(&history), [&path]);
    assert_eq!(history.referenced, create_digests(&[1]));
}
