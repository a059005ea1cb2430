//! Finds the log and storage roots that a row configures.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::expression::{evaluate_field, is_expression};
use super::layers::HARNESS_SCOPE;
use super::rows::Row;
use super::{ProfileResolver, ReferenceRoot, RootKind, UnresolvedKind, UnresolvedRoot};
use crate::options::{Environment, resolve_home};
use crate::reference::Digest;

/// A directory backend has a `root`. A database backend has a `path`, except the session backend of 0.4.
const PATH_KEYS: [&str; 2] = ["root", "path"];

pub(super) fn add_roots(resolver: &mut ProfileResolver, row: &Row) {
    let name = row.name.as_deref().unwrap_or_default();
    let matches_row = |pattern: &str| row.id.contains(pattern) || name.contains(pattern);
    // Spilled tool results expire before the objects that they cite, so their root need not be resolved.
    let is_spill = matches_row("spill-local");
    // The bundle `sdk-minimal` names its log row `sessions`.
    let kind = if matches_row("session-persistence") || (row.id == "sessions" && name.is_empty()) {
        RootKind::Logs
    } else if is_spill || matches_row("storage-") {
        RootKind::Storage
    } else {
        return;
    };

    let mut has_path = false;
    for key in PATH_KEYS {
        for replaced in &row.replaced_versions {
            if let Ok(Some(path)) = resolve_path(&replaced.config, key, resolver.home) {
                add_root(resolver, ReferenceRoot { path, kind, is_required: false });
            }
        }
        let outcome = resolve_path(&row.config, key, resolver.home);
        has_path |= outcome != Ok(None);
        match outcome {
            Ok(Some(path)) => {
                add_root(resolver, ReferenceRoot { path, kind, is_required: !row.is_disabled && !is_spill })
            }
            Err(cause) if !is_spill => {
                let setting = if is_expression(&row.config) { &row.config } else { &row.config[key] };
                let root = UnresolvedRoot { kind, fingerprint: Digest::of(setting.to_string().as_bytes()) };
                resolver.add_unresolved(
                    UnresolvedKind::Root(root),
                    &row.file,
                    format!("`{key}` of row {:?} {cause}", row.id),
                );
            }
            _ => {}
        }
    }
    if !has_path
        && !row.is_disabled
        && name.contains("session-persistence")
        && !name.starts_with(HARNESS_SCOPE)
    {
        let cause = format!("the log backend {name:?} has no `root` or `path`");
        let root =
            UnresolvedRoot { kind, fingerprint: Digest::of(format!("{name}{}", row.config).as_bytes()) };
        resolver.add_unresolved(UnresolvedKind::Root(root), &row.file, cause);
    }
}

fn add_root(resolver: &mut ProfileResolver, root: ReferenceRoot) {
    if !resolver.configuration.roots.contains(&root) {
        resolver.configuration.roots.push(root);
    }
}

/// Returns `None` if `key` is not set. An error continues a sentence that names the key.
fn resolve_path(config: &Value, key: &str, home: &Path) -> Result<Option<PathBuf>, &'static str> {
    match evaluate_field(config, key, home).ok_or(EXPRESSION_CAUSE)? {
        Value::Null => Ok(None),
        Value::String(text) if text == ":memory:" => Ok(None),
        // Unlike `dshHome`, a root that starts with `~` is not expanded by the harness.
        Value::String(text) if Path::new(&text).is_relative() => Err(RELATIVE_CAUSE),
        Value::String(text) => {
            resolve_home(Some(&text), &Environment::new()).map(Some).or(Err("is not a valid path"))
        }
        _ => Err("is not a string"),
    }
}

pub(super) const EXPRESSION_CAUSE: &str = "is a !!js expression that only the harness can evaluate";
pub(super) const RELATIVE_CAUSE: &str = "is relative to the harness's working directory";
