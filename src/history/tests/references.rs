use super::*;
use crate::history::references::{find_references, find_wide_references};
use crate::history::window::{CONTEXT_BYTES, WINDOW_BYTES};

/// Replaces `HH` with the shard and `HEX` with the hex digits of digest 1.
fn expand_template(template: &str) -> String {
    let hex = create_digest(1).to_hex();
    template.replace("HEX", &hex).replace("HH", &hex[..2])
}

fn find_digests(text: &str) -> Vec<Digest> {
    find_references(text.as_bytes(), 0..text.len()).iter().map(|reference| reference.digest).collect()
}

#[test]
fn ids_and_store_paths_are_found_in_any_escaping_and_at_any_alignment() {
    for template in [
        "sha256:HEX",
        "sha256:HEX0",
        "?id=sha256%3AHEX&",
        r"sha256\u003aHEX",
        "/home/a/.dsh/attachments/v1/objects/HH/HEX",
        "files/HH/HEX/report.pdf",
        "file-objects/HH/HEX",
        r"C:\dsh\objects\HH\HEX",
        r"objects\\HH\\HEX",
        r"objects\\\\\\\\HH\\\\\\\\HEX",
        r"objects\/HH\/HEX",
        r"objects\u002FHH\u002FHEX",
        r"objects\\u005cHH\\u005cHEX",
        "objects%2FHH%2FHEX",
        "objects%255CHH%255CHEX",
        "objects&#x2F;HH&#x2F;HEX",
        "cat HH//HEX",
    ] {
        for padding in 0..130 {
            let text = " ".repeat(padding) + &expand_template(template);
            assert_eq!(find_digests(&text), [create_digest(1)], "{text}");
        }
    }
    assert_eq!(find_digests(&expand_template("objects/HH/HEX").to_uppercase()), [create_digest(1)]);
}

#[test]
fn other_hashes_are_not_references() {
    for template in ["HEX", "sha512:HEX", "objects/zz/HEX", "objects/HHHEX", "sha256:HH", "HEXHEXHEX"] {
        assert_eq!(find_digests(&expand_template(template)), [], "{template}");
    }
}

#[test]
fn wide_references_are_found_at_any_alignment() {
    let text = expand_template("sha256:HEX");
    let encodings: [Vec<u8>; 3] = [
        text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        text.chars().flat_map(|character| u32::from(character).to_le_bytes()).collect(),
    ];
    for encoded in encodings {
        for padding in 0..230 {
            assert_eq!(
                find_wide_references(&[vec![b' '; padding], encoded.clone()].concat()),
                [create_digest(1)]
            );
        }
    }
}

#[test]
fn a_path_is_found_at_every_offset_around_a_window_boundary() {
    let path = expand_template(r"objects\\HH\\HEX");
    for boundary in [WINDOW_BYTES - CONTEXT_BYTES, WINDOW_BYTES, 2 * WINDOW_BYTES - 3 * CONTEXT_BYTES] {
        for offset in boundary - path.len()..=boundary {
            let text = " ".repeat(offset) + &path + &" ".repeat(2 * CONTEXT_BYTES);
            assert_references(&TestDirectory::with_file("storages/automation.json", text).scan_home(), &[1]);
        }
    }
}

#[test]
fn a_path_reference_gives_the_name_of_its_alias() {
    let hex = create_digest(1).to_hex();
    for (separator, tail, expected) in [
        ("/", "/report.csv", Some("report.csv")),
        ("/", "/Q3 report (1).csv, and say more.", Some("Q3 report (1).csv")),
        ("/", r#"/a.tar.gz\" and"#, Some("a.tar.gz")),
        ("/", r"/Makefile\nnext.txt", Some("Makefile")),
        (r"\\", r"\\notes.txt).", Some("notes.txt")),
        ("/", r"\nnext.txt", None),
        ("/", "/..", None),
        ("/", "", None),
    ] {
        let text = format!("files{separator}{}{separator}{hex}{tail}", &hex[..2]);
        let history = TestDirectory::with_file("notes.txt", &text).scan_home();
        assert_references(&history, &[1]);
        let names: Vec<_> = history.cited_names.values().flatten().map(String::as_str).collect();
        assert_eq!(names, expected.as_slice(), "{text}");
    }
}
