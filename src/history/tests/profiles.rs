//! The log and storage roots of profiles.

use super::*;
use crate::history::profile::UnresolvedKind;

pub(super) const PATCH_PATH: &str = "profiles/web/cordis.patch.yml";

fn create_root_patch(root: impl std::fmt::Display) -> String {
    format!("- id: session-persistence-jsonl\n  config:\n    root: {root}\n")
}

fn create_log_directory(number: u32) -> TestDirectory {
    TestDirectory::with_file("log", compress_lines(&create_log_lines("one", &[number])))
}

pub(super) fn write_bundle_list(home: &TestDirectory, bundles: &[&str]) {
    home.write_file(
        "profiles/web/package.json",
        json!({ "dsh": { "profile": { "bundles": bundles } } }).to_string(),
    );
}

pub(super) fn get_unresolved_kinds(home: &TestDirectory) -> Vec<UnresolvedKind> {
    resolve_configuration(&home.path).unresolved.iter().map(|entry| entry.kind).collect()
}

#[test]
fn the_roots_of_every_layer_are_searched_including_replaced_ones() {
    let disks = [1, 2, 3, 4].map(create_log_directory);
    let home = TestDirectory::with_file(PATCH_PATH, create_root_patch(json!(disks[0].path)));
    home.write_file("cordis.patch.yml", create_root_patch(json!(disks[1].path)));
    write_bundle_list(&home, &["@deepseek-ai/dsh-base", "single", "@scope/list"]);
    let write_bundle = |directory: &str, patch: Value| {
        home.write_file(
            &format!("{directory}/package.json"),
            json!({ "dsh": { "bundle": { "patch": patch } } }).to_string(),
        );
    };
    write_bundle("profiles/web/node_modules/single", json!("a.yml"));
    home.write_file("profiles/web/node_modules/single/a.yml", create_root_patch(json!(disks[2].path)));
    write_bundle("profiles/node_modules/@scope/list", json!(["./a.yml", "./b.yml"]));
    home.write_file(
        "profiles/node_modules/@scope/list/a.yml",
        "- insert: [{ id: group, group: true, config: [] }]",
    );
    let row = json!({ "name": "@deepseek-ai/dsh-session-persistence-sqlite", "config": { "path": disks[3].path.join("log") } });
    home.write_file(
        "profiles/node_modules/@scope/list/b.yml",
        json!([{ "id": "group", "insert": [row] }]).to_string(),
    );
    assert_eq!(get_unresolved_kinds(&home), []);
    assert_references(&home.scan_home(), &[1, 2, 3, 4]);
}

#[test]
fn includes_are_followed_with_their_patches() {
    let disks = [1, 2].map(create_log_directory);
    let patches = json!([{ "id": "logs", "config": { "root": disks[0].path } }]);
    let include =
        json!({ "name": "cordis:include", "config": { "path": "./more%20rows/a.yml", "patches": patches } });
    let home = TestDirectory::with_file(PATCH_PATH, json!([{ "insert": [include] }]).to_string());
    home.write_file(
        "profiles/web/more rows/a.yml",
        "- { id: logs, name: '@deepseek-ai/dsh-session-persistence-jsonl' }
- { name: '@deepseek-ai/cordis-plugin-include', config: { path: b.json } }",
    );
    assert_eq!(get_unresolved_kinds(&home), [UnresolvedKind::Configuration]);

    let storage = json!([{ "name": "@deepseek-ai/dsh-storage-json", "config": { "root": disks[1].path } }]);
    home.write_file("profiles/web/more rows/b.json", storage.to_string());
    assert_eq!(get_unresolved_kinds(&home), []);
    assert_references(&home.scan_home(), &[1, 2]);

    home.write_file(
        "profiles/web/more rows/b.json",
        r#"[{ "name": "cordis:include", "config": { "path": "b.json" } }]"#,
    );
    assert_eq!(get_unresolved_kinds(&home), [UnresolvedKind::Configuration]);
}

#[test]
fn path_helpers_are_evaluated() {
    for expression in [
        "dshHomePath('cache', \"a,b\")",
        "dshPath('cache', `a,b`,)",
        "dshHomePath( 'data', '../cache/', '/a,b' );",
    ] {
        let home = TestDirectory::with_file(PATCH_PATH, create_root_patch(format!("!!js {expression}")));
        assert_references(&home.scan_home(), &[]);
        home.write_file("cache/a,b/log", create_digest(1).to_string());
        assert_references(&home.scan_home(), &[1]);
    }
}

#[test]
fn a_root_outside_the_home_must_have_files_unless_its_row_is_disabled() {
    let disk = TestDirectory::new();
    for root in [disk.path.clone(), disk.path.join("missing")] {
        let patch = create_root_patch(json!(root));
        assert_eq!(get_unreadable_paths(&TestDirectory::with_file(PATCH_PATH, &patch).scan_home()), [&root]);
        assert_references(&TestDirectory::with_file(PATCH_PATH, patch + "  disabled: true").scan_home(), &[]);

        let row = json!({ "id": "storage-json", "config": { "root": root } });
        for (is_disabled, error_count) in [(false, 1), (true, 0)] {
            let patch = json!([{ "insert": [{ "group": true, "disabled": is_disabled, "config": [row] }] }]);
            assert_eq!(
                TestDirectory::with_file(PATCH_PATH, patch.to_string()).scan_home().unreadable.len(),
                error_count
            );
        }
    }
}

#[test]
fn a_root_that_only_the_harness_can_resolve_is_unresolved() {
    let roots = [
        "./logs",
        "~/logs",
        "[]",
        "!!js process.cwd() + '/logs'",
        "!!js dshHomePath('a' + 'b')",
        "!!js dshHomePath('a') + dshHomePath('b')",
        "!!js dshHomePath(`${name}`)",
        "!!js process.env.UNSET_IN_TESTS ?? dshHomePath('logs')",
    ];
    let other_backend =
        "- insert: [{ name: dsh-session-persistence-postgres, config: { url: a } }]".to_owned();
    for patch in roots.map(create_root_patch).into_iter().chain([other_backend]) {
        let kinds = get_unresolved_kinds(&TestDirectory::with_file(PATCH_PATH, &patch));
        assert!(matches!(kinds[..], [UnresolvedKind::Root(_)]), "{patch}: {kinds:?}");
    }
    let home = TestDirectory::new();
    write_bundle_list(&home, &["not-installed"]);
    assert!(matches!(get_unresolved_kinds(&home)[..], [UnresolvedKind::Root(_)]));
}

#[test]
fn a_malformed_configuration_file_is_unresolved() {
    let alias_bomb: String =
        (1..30).map(|level| format!("- &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1)).collect();
    for patch in [
        "- id: [".into(),
        "id: a".into(),
        "[]\n---\n[]".into(),
        "[".repeat(100_000),
        format!("- &a0 x\n{alias_bomb}"),
    ] {
        let home = TestDirectory::with_file(PATCH_PATH, patch);
        let unresolved = resolve_configuration(&home.path).unresolved;
        let [entry] = &unresolved[..] else { panic!("{unresolved:?}") };
        assert_eq!(entry.kind, UnresolvedKind::Configuration);
        assert_eq!(entry.file, home.create_parent(PATCH_PATH));
    }
    for patch in [json!("missing.yml"), json!([1])] {
        let manifest = json!({ "dsh": { "bundle": { "patch": patch } } });
        let home =
            TestDirectory::with_file("profiles/web/node_modules/logs/package.json", manifest.to_string());
        write_bundle_list(&home, &["logs"]);
        assert_eq!(get_unresolved_kinds(&home), [UnresolvedKind::Configuration]);
    }
}
