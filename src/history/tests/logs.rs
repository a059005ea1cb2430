use super::*;
use crate::history::window::{CONTEXT_BYTES, WINDOW_BYTES};
use crate::history::{Attachment, Conversation, Kind, Origin};

#[test]
fn a_log_gives_the_same_conversation_in_every_encoding() {
    let mut lines = create_log_lines("one", &[1, 1]);
    lines.push(create_event("session/title", 3000, json!({ "title": "First" })));
    lines.push(create_event("session/title", 4000, json!({ "title": "Second" })));
    lines.push(create_event("session/title-llm-request", 5000, json!({ "title": "No title", "time": 9 })));
    lines.push(create_event("tool/result", 6000, create_message(create_text_block(create_digest(2)))));
    let skippable = b"\x50\x2a\x4d\x18\x01\0\0\0x".to_vec();
    let encodings = [
        lines.concat().into_bytes(),
        compress_lines(&lines),
        [skippable, compress_lines(&lines)].concat(),
        lines.iter().flat_map(compress_gzip).collect(),
        compress_gzip(compress_lines(&lines)),
    ];
    for encoded in encodings {
        let home = TestDirectory::new();
        let path = home.write_file("any name", encoded);
        let history = home.scan_home();
        assert_references(&history, &[1, 2]);
        let attachment = Attachment {
            digest: create_digest(1),
            kind: Kind::Image,
            name: Some("1.png".into()),
            media_type: Some("image/png".into()),
            bytes: Some(1234),
            width: Some(640),
            height: Some(480),
        };
        let expected = Conversation {
            id: "one".into(),
            title: Some("Second".into()),
            working_directory: Some("/work".into()),
            created_at: Some(1000),
            updated_at: Some(6000),
            attachments: [attachment].into(),
            mentions: [create_digest(2)].into(),
            logs: [path].into(),
            ..Conversation::default()
        };
        assert_eq!((history.conversations, history.log_count), (vec![expected], 1));
    }
}

#[test]
fn blocks_count_in_every_kind_of_event_and_any_key_order() {
    let file = json!({ "attachment": { "name": "{\"a\".pdf", "bytes": -1, "attachmentId": create_digest(5).to_string() }, "type": "file" });
    let lines = [
        create_header("one"),
        create_event(
            "agent/inbox/spliced",
            1,
            format!(r#"{{"inserted":[{}]}}"#, create_message(create_image_block(1))),
        ),
        create_event(
            "tool/result",
            2,
            format!(r#"{{"message":{}}}"#, create_message(create_message(create_image_block(2)))),
        ),
        create_event("assistant/chunk", 3, format!(r#"{{"chunk":{{"block":{}}}}}"#, create_image_block(3))),
        create_event(
            "tool/ptc-dispatch",
            4,
            create_message(create_image_block(4).replace("\":", "\": ").replace("4.png", r"cut \ud83d")),
        ),
        create_event("user/message", 5, create_message(file)),
    ];
    let history = TestDirectory::with_file(LOG_PATH, compress_lines(&lines)).scan_home();
    assert_eq!(get_attached_digests(&history), create_digests(&[1, 2, 3, 4, 5]));
    let find_attachment = |number| {
        history.conversations[0]
            .attachments
            .iter()
            .find(|conversation| conversation.digest == create_digest(number))
            .unwrap()
    };
    assert_eq!(find_attachment(4).name.as_deref(), Some("cut "));
    assert_eq!(
        (find_attachment(5).kind, find_attachment(5).name.as_deref(), find_attachment(5).bytes),
        (Kind::File, Some("{\"a\".pdf"), None)
    );
}

#[test]
fn quoted_json_bare_references_and_other_files_only_mention() {
    let mut lines = create_log_lines("one", &[1]);
    lines.push(create_event(
        "tool/result",
        1,
        json!({ "value": { "attachmentId": create_digest(2).to_string() } }),
    ));
    lines.push(create_event("tool/result", 2, create_message(create_text_block(create_image_block(3)))));
    lines.push(create_event(
        "tool/result",
        3,
        create_message(create_text_block(create_event("session/title", 4, json!({ "title": "x" })))),
    ));
    let home = TestDirectory::with_file(LOG_PATH, compress_lines(&lines));
    home.write_file("storages/gallery.json", create_image_block(4));
    home.write_file("notes.bin", format!("\0{}0 {}", create_digest(5), &create_digest(6).to_string()[..70]));
    let history = home.scan_home();
    assert_references(&history, &[1, 2, 3, 4, 5]);
    assert_eq!((get_attached_digests(&history), history.log_count), (create_digests(&[1]), 1));
    assert_eq!(history.conversations[0].title, None);
}

#[test]
fn generations_of_a_log_are_one_conversation() {
    let home = TestDirectory::with_file(
        "sessions/--work--/one/session.jsonl.zstd",
        compress_lines(&create_log_lines("one", &[1])),
    );
    let mut migrated = create_log_lines("one", &[1, 2]);
    migrated.push(create_event("session/title", 3000, json!({ "title": "Later" })));
    home.write_file(LOG_PATH, compress_lines(&migrated));
    let history = home.scan_home();
    let [conversation] = &history.conversations[..] else { panic!("{:?}", history.conversations) };
    assert_eq!(conversation.title.as_deref(), Some("Later"));
    assert_eq!(conversation.attachments.len(), 2);
    assert_eq!(history.log_count, 2);
}

#[test]
fn the_header_gives_the_origin() {
    for (origin, expected) in [
        (None, Origin::Fork),
        (Some("subagent"), Origin::Subagent),
        (Some("side"), Origin::Side),
        (Some("rewind"), Origin::Rewind),
    ] {
        let header = json!({ "type": "session", "id": "child", "parentSession": "one", "origin": origin });
        let history = TestDirectory::with_file(PLAIN_LOG_PATH, header.to_string()).scan_home();
        assert_eq!(history.conversations[0].origin, expected);
        assert_eq!(history.conversations[0].parent.as_deref(), Some("one"));
    }
}

#[test]
fn the_workspace_storage_marks_a_conversation_as_archived() {
    let home = TestDirectory::with_file(PLAIN_LOG_PATH, create_header("one"));
    home.write_file("sessions/--work--/two/session.jsonl", create_header("two"));
    home.write_file(
        "storages/workspace.json",
        format!("{:#}", json!({ "global": { "archivedSessionIds": ["two", "deleted"] } })),
    );
    let flags: Vec<_> =
        home.scan_home().conversations.iter().map(|conversation| conversation.is_archived).collect();
    assert_eq!(flags, [false, true]);
}

#[test]
fn file_cards_of_imported_turns_are_not_attachments() {
    let create_file_block = |number| json!({ "type": "file", "attachment": { "attachmentId": create_digest(number).to_string(), "name": "a.pdf" } });
    let lines = [
        create_header("one"),
        create_event(
            "user/message",
            1,
            create_message(format!("{},{}", create_file_block(1), create_image_block(2))),
        ),
        create_event(
            "assistant/message",
            2,
            json!({ "message": { "source": { "provider": "deepseek-chat-export" } } }),
        ),
        create_event("user/message", 3, create_message(create_file_block(3))),
        create_event("turn/end", 4, json!({ "reason": { "error": { "code": "DEEPSEEK_EXPORT_NO_REPLY" } } })),
        create_event("user/message", 5, create_message(create_file_block(4))),
        create_event(
            "tool/result",
            6,
            create_message(create_text_block(r#""provider":"deepseek-chat-export""#)),
        ),
    ];
    let history = TestDirectory::with_file(LOG_PATH, compress_lines(&lines)).scan_home();
    assert_references(&history, &[1, 2, 3, 4]);
    assert_eq!(get_attached_digests(&history), create_digests(&[2, 4]));
    assert_eq!(history.conversations[0].imported_files, [create_digest(1), create_digest(3)].into());
    assert!(history.conversations[0].mentions.is_empty());
}

#[test]
fn a_block_is_found_across_a_window_boundary() {
    // Steps shorter than `sha256:` put each part of the block across each boundary.
    for boundary in [WINDOW_BYTES - CONTEXT_BYTES, WINDOW_BYTES] {
        for offset in (boundary - 400..boundary + 5).step_by(5) {
            let padding = create_text_block("x".repeat(offset - 100));
            let line = create_event(
                "user/message",
                1,
                create_message(format!("{padding},{},{padding}", create_image_block(1))),
            );
            assert_eq!(
                get_attached_digests(
                    &TestDirectory::with_file(PLAIN_LOG_PATH, create_header("one") + &line).scan_home()
                ),
                create_digests(&[1]),
                "at {offset}"
            );
        }
    }
}

#[test]
fn a_truncated_log_gives_its_complete_frames() {
    let whole = compress_lines(&create_log_lines("one", &[1]));
    let all = compress_lines(&create_log_lines("one", &[1, 2]));
    for length in compress_zstd(create_header("one")).len()..all.len() {
        let history = TestDirectory::with_file(LOG_PATH, &all[..length]).scan_home();
        assert!(history.unreadable.is_empty(), "at {length}: {:?}", history.unreadable);
        assert!(
            length < whole.len() || get_attached_digests(&history).contains(&create_digest(1)),
            "at {length}"
        );
    }
}

#[test]
fn damage_before_the_last_frame_never_hides_an_id_silently() {
    let lines = create_log_lines("one", &[1, 2]);
    let intact = compress_lines(&lines);
    let last_frame = compress_lines(&lines[..2]).len();
    for index in 0..last_frame {
        let flip_bits = |bits: u8| [&intact[..index], &[intact[index] ^ bits], &intact[index + 1..]].concat();
        let truncated_then_appended = [&intact[..index.max(1)], &intact[last_frame..]].concat();
        for (damaged, required) in
            [(flip_bits(0x01), &[1, 2][..]), (flip_bits(0x40), &[1, 2]), (truncated_then_appended, &[2])]
        {
            let history = TestDirectory::with_file(LOG_PATH, damaged).scan_home();
            assert!(
                history.referenced.is_superset(&create_digests(required)) || history.unreadable.len() == 1,
                "at {index}"
            );
        }
    }
}

#[test]
fn references_before_a_corrupt_frame_are_counted() {
    let home = TestDirectory::new();
    let path = home.write_file(
        LOG_PATH,
        [compress_lines(&create_log_lines("one", &[1])), b"not a frame".to_vec()].concat(),
    );
    let history = home.scan_home();
    assert_eq!(
        (get_unreadable_paths(&history), get_attached_digests(&history)),
        (vec![&*path], create_digests(&[1]))
    );
}

#[test]
fn a_decompression_bomb_is_streamed_and_too_many_ids_are_refused() {
    let bomb = [
        compress_zstd(create_header("one")),
        compress_zstd(vec![b' '; 1 << 20]).repeat(256),
        compress_zstd(create_image_block(1)),
    ]
    .concat();
    assert_eq!(
        get_attached_digests(&TestDirectory::with_file(LOG_PATH, bomb).scan_home()),
        create_digests(&[1])
    );

    let id_list: String = (0..1_100_000).map(|number| format!("sha256:{number:064x}")).collect();
    let history = TestDirectory::with_file(LOG_PATH, compress_zstd(id_list)).scan_home();
    assert!(history.unreadable.len() == 1 && history.referenced.len() < 1_100_000);
}
