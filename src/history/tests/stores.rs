//! The stores of profiles.

use std::io::ErrorKind;

use super::profiles::{PATCH_PATH, get_unresolved_kinds, write_bundle_list};
use super::*;
use crate::history::profile::{UnresolvedKind, resolve_active_store};

const BUILT_IN_PATCH: &str = "- id: attachment-local\n  config:\n    dshHome: !!js dshHomePath('built-in')\n";
const PLUGIN_PATCH: &str = "- id: attachment-native
  config:
    dshHome: !!js dshHomePath('plugin')
    s3: { bucket: images, prefix: }
";

/// Describes each store as its directory in the home, its bucket, and `*` if it is active.
fn describe_stores(home: &TestDirectory) -> Vec<String> {
    let stores = resolve_configuration(&home.path).stores;
    let descriptions = stores.iter().map(|store| {
        let directory = store.home.strip_prefix(&home.path).unwrap().display();
        let bucket = store.s3.as_ref().map_or("", |s3| &s3.bucket);
        format!("{directory}:{bucket}{}", if store.is_active { "*" } else { "" })
    });
    descriptions.collect()
}

#[test]
fn the_built_in_store_is_active_unless_the_plugin_row_is_enabled_and_valid() {
    let plugin_is_active = ["plugin:images*", "built-in:"];
    let built_in_is_active = ["plugin:images", "built-in:*"];
    for (last_line, expected) in [
        ("", plugin_is_active),
        ("    maxImageBytes: !!js 5 * 1024", plugin_is_active),
        ("    maxImageBytes: 0x100", plugin_is_active),
        ("    maxImageBytes: '5'", built_in_is_active),
        ("    maxImageByte: 5", built_in_is_active),
        ("  disabled: true", built_in_is_active),
    ] {
        let home = TestDirectory::with_file(PATCH_PATH, [BUILT_IN_PATCH, PLUGIN_PATCH, last_line].concat());
        assert_eq!(describe_stores(&home), expected, "{last_line}");
        assert_eq!(get_unresolved_kinds(&home), []);
    }
    let home = TestDirectory::with_file(PATCH_PATH, [BUILT_IN_PATCH, PLUGIN_PATCH].concat());
    write_bundle_list(&home, &["@deepseek-ai/dsh-base", "dsh-attachment-native"]);
    assert_eq!(describe_stores(&home), plugin_is_active);
    write_bundle_list(&home, &["@deepseek-ai/dsh-base"]);
    assert_eq!(describe_stores(&home), built_in_is_active);
}

#[test]
fn a_later_layer_replaces_the_whole_config_and_unset_options_are_inherited() {
    let home = TestDirectory::with_file(PATCH_PATH, [BUILT_IN_PATCH, PLUGIN_PATCH].concat());
    home.write_file("cordis.patch.yml", "- { id: attachment-native, config: { allowWebp: false } }");
    assert_eq!(describe_stores(&home), ["built-in:*", "plugin:images"]);
}

#[test]
fn every_profile_is_resolved() {
    let home = TestDirectory::new();
    assert_eq!(describe_stores(&home), [":*"]);
    home.write_file("profiles/headless/cordis.patch.yml", BUILT_IN_PATCH);
    home.write_file(PATCH_PATH, PLUGIN_PATCH);
    assert_eq!(describe_stores(&home), ["built-in:*", "plugin:images*", ":"]);
    assert_eq!(resolve_active_store(&home.path, "web").unwrap().home, home.path.join("plugin"));
}

#[test]
fn a_location_that_cannot_be_resolved_is_reported() {
    for patch in [
        "- id: attachment-native\n  config: !!js pick()",
        "- { id: attachment-native, config: { s3: { bucket: !!js pick() } } }",
        "- { id: attachment-native, config: { s3: { buckett: images } } }",
        "- { id: attachment-local, config: { dshHome: !!js pick() } }\n- { id: attachment-native, config: {} }",
    ] {
        let home = TestDirectory::with_file(PATCH_PATH, patch);
        assert_eq!(get_unresolved_kinds(&home), [UnresolvedKind::Store], "{patch}");
        assert_eq!(resolve_active_store(&home.path, "web").unwrap_err().kind(), ErrorKind::InvalidData);
    }
    let home =
        TestDirectory::with_file(PATCH_PATH, "- { id: attachment-native, config: { dshHome: ./store } }");
    assert_eq!(get_unresolved_kinds(&home), [UnresolvedKind::Store]);
    home.write_file(PATCH_PATH, "- id: [");
    assert_eq!(resolve_active_store(&home.path, "web").unwrap_err().kind(), ErrorKind::InvalidData);
}

#[test]
fn an_unknown_profile_is_an_error_that_lists_the_profiles() {
    let home = TestDirectory::with_file(PATCH_PATH, "[]");
    home.write_file("profiles/node_modules/a", "");
    for name in ["wbe", "node_modules", "..", ""] {
        let error = resolve_active_store(&home.path, name).unwrap_err();
        assert!(error.kind() == ErrorKind::NotFound && error.to_string().ends_with("has: web."), "{error}");
    }
}
