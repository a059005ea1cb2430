//! Finds the stores of a profile: this plugin's, and the built-in backend's, which serves when the plugin does not.

use std::path::Path;

use serde_json::{Map, Value};

use super::expression::{evaluate_field, evaluate_value, is_expression};
use super::layers::{Composition, HARNESS_SCOPE, PACKAGE_NAME};
use super::roots::{EXPRESSION_CAUSE, RELATIVE_CAUSE};
use super::rows::Row;
use super::{ProfileResolver, ProfileStore, UnresolvedKind};
use crate::options::{Environment, Options, expand_home, resolve_home, resolve_plugin_options};

const PLUGIN_ROW_ID: &str = "attachment-native";
const BUILT_IN_ROW_ID: &str = "attachment-local";
const HOME_KEY: &str = "dshHome";
const S3_KEY: &str = "s3";

const OTHER_USER_CAUSE: &str = "starts with `~`, but the harness home belongs to another user, as under sudo";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Usage {
    Active,
    Inactive,
    Replaced,
}

pub(super) fn add_stores(resolver: &mut ProfileResolver, composition: &Composition) {
    let filter_rows = |id: &str, package: &str| {
        let is_match = |row: &&Row| row.id == id || row.name.as_deref() == Some(package);
        let mut rows: Vec<_> = composition.rows.iter().filter(is_match).collect();
        // The row that the harness mounts comes first.
        rows.sort_by_key(|row| (row.is_disabled, row.name.is_none()));
        rows
    };
    let default_row = Row::default();
    let mut built_in_rows = filter_rows(BUILT_IN_ROW_ID, &format!("{HARNESS_SCOPE}dsh-{BUILT_IN_ROW_ID}"));
    if !built_in_rows.iter().any(|row| row.id == BUILT_IN_ROW_ID) {
        built_in_rows.push(&default_row);
    }
    let inherited_row =
        built_in_rows.iter().find(|row| row.id == BUILT_IN_ROW_ID).copied().unwrap_or(&default_row);

    // The harness ignores a patch for this plugin's row unless the profile lists the bundle. A profile
    // without one of the harness's own bundles is not one that the harness created.
    let bundle_names = &composition.bundle_names;
    let is_bundle_off = bundle_names.iter().any(|name| name.starts_with(HARNESS_SCOPE))
        && !bundle_names.iter().any(|name| name == PACKAGE_NAME);
    let mut can_be_active = composition.is_complete;
    let plugin_rows = filter_rows(PLUGIN_ROW_ID, &format!("{PACKAGE_NAME}/plugin"));
    for &row in &plugin_rows {
        let is_enabled = !row.is_disabled && (row.name.is_some() || !is_bundle_off);
        match resolve_location(resolver, row, inherited_row, &[HOME_KEY, S3_KEY]) {
            Some(options) => {
                let is_active = can_be_active && is_enabled && has_valid_options(row, resolver.home);
                add_store(resolver, row, options, if is_active { Usage::Active } else { Usage::Inactive });
                can_be_active &= !is_active;
            }
            None => can_be_active &= !is_enabled,
        }
    }
    for &row in &built_in_rows {
        if let Some(options) = resolve_location(resolver, row, &default_row, &[HOME_KEY]) {
            add_store(resolver, row, options, if can_be_active { Usage::Active } else { Usage::Inactive });
        }
        can_be_active = false;
    }
    // A store keeps the objects that were saved before a later layer replaced its config.
    for (rows, inherited_row, keys) in
        [(&plugin_rows, inherited_row, &[HOME_KEY, S3_KEY][..]), (&built_in_rows, &default_row, &[HOME_KEY])]
    {
        for row in rows.iter().flat_map(|row| &row.replaced_versions) {
            if let Some(options) = resolve_location(resolver, row, inherited_row, keys) {
                add_store(resolver, row, options, Usage::Replaced);
            }
        }
    }
}

/// Returns options in which only `keys` are set, or else records why they cannot be resolved.
fn resolve_location(
    resolver: &mut ProfileResolver,
    row: &Row,
    inherited_row: &Row,
    keys: &[&str],
) -> Option<Options> {
    let home = resolver.home;
    let mut evaluate_setting = |row: &Row, key: &str| {
        let value = evaluate_field(&row.config, key, home);
        let cause = match &value {
            None => EXPRESSION_CAUSE,
            // The store is still opened, relative to the caller's working directory.
            Some(Value::String(path))
                if key == HOME_KEY && expand_home(path).is_some_and(|path| path.is_relative()) =>
            {
                RELATIVE_CAUSE
            }
            Some(Value::String(path))
                if key == HOME_KEY && Path::new(path).starts_with("~") && has_other_owner(home) =>
            {
                OTHER_USER_CAUSE
            }
            Some(_) => return value,
        };
        resolver.add_unresolved(
            UnresolvedKind::Store,
            &row.file,
            format!("`{key}` of row {:?} {cause}", row.id),
        );
        value
    };
    let mut own_config = Map::new();
    let mut inherited_config = Map::new();
    for &key in keys {
        match evaluate_setting(row, key)? {
            Value::Null => inherited_config.insert(key.into(), evaluate_setting(inherited_row, key)?),
            value => own_config.insert(key.into(), value),
        };
    }
    resolve_plugin_options(&inherited_config.into(), &own_config.into(), true)
        .inspect_err(|error| {
            resolver.add_unresolved(UnresolvedKind::Store, &row.file, format!("in row {:?}, {error}", row.id))
        })
        .ok()
}

/// Whether `harness_home` and the directory to which `~` expands have different owners.
#[cfg(unix)]
fn has_other_owner(harness_home: &Path) -> bool {
    use std::os::unix::fs::MetadataExt as _;
    let get_owner = |path: &Path| Some(path.metadata().ok()?.uid());
    let user_home_owner = std::env::home_dir().and_then(|path| get_owner(&path));
    get_owner(harness_home).zip(user_home_owner).is_some_and(|(owner, user)| owner != user)
}

/// An elevated process on Windows keeps the user's home directory.
#[cfg(windows)]
fn has_other_owner(_: &Path) -> bool {
    false
}

/// An option whose expression cannot be evaluated is assumed to be valid.
fn has_valid_options(row: &Row, home: &Path) -> bool {
    let config = match &row.config {
        Value::Object(fields) if !is_expression(&row.config) => fields
            .iter()
            .map(|(key, value)| (key.clone(), evaluate_value(value, home).unwrap_or_default()))
            .collect(),
        config => config.clone(),
    };
    resolve_plugin_options(&Value::Null, &config, true).is_ok()
}

fn add_store(resolver: &mut ProfileResolver, row: &Row, options: Options, usage: Usage) {
    let (is_active, is_replaced) = (usage == Usage::Active, usage == Usage::Replaced);
    let home = match options.dsh_home.map(|path| resolve_home(Some(&path), &Environment::new())) {
        None => resolver.home.to_owned(),
        Some(Ok(home)) => home,
        Some(Err(error)) => return resolver.add_unresolved(UnresolvedKind::Store, &row.file, error),
    };
    let store =
        ProfileStore { profile: resolver.profile_name(), home, s3: options.s3, is_active, is_replaced };
    let stores = &mut resolver.configuration.stores;
    match stores
        .iter_mut()
        .find(|other| other.profile == store.profile && other.home == store.home && other.s3 == store.s3)
    {
        Some(other) => other.is_active |= is_active,
        None => stores.push(store),
    }
}
