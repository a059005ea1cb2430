//! Applies patches to a tree of rows, by the rules of the harness's loader.

use std::path::{Path, PathBuf};

use serde_json::Value;

/// One plugin of a profile.
#[derive(Default)]
pub(super) struct Row {
    pub id: String,
    /// The package. `None` if the row is only patched, as those of the harness's own bundles are:
    /// they are in its installation, which a home does not link to.
    pub name: Option<String>,
    /// `false` if `disabled` is an expression, since the row may then be in use.
    pub is_disabled: bool,
    pub config: Value,
    /// The file that set `config`.
    pub file: PathBuf,
    /// This row in each earlier layer that set `config`. Only `id`, `config` and `file` are set.
    pub replaced_versions: Vec<Row>,
    parent_index: Option<usize>,
    /// Whether a patch has replaced the list of rows that held this one.
    is_removed: bool,
}

/// A parent precedes its children.
#[derive(Default)]
pub(super) struct RowTree {
    rows: Vec<Row>,
}

impl RowTree {
    /// Appends the rows of `entries`, if it is an array.
    pub fn insert_rows(&mut self, entries: &Value, parent_index: Option<usize>, file: &Path) {
        for entry in get_items(entries).iter().filter(|entry| entry.is_object()) {
            let id = entry["id"].as_str().unwrap_or_default().into();
            let name = entry["name"].as_str().map(String::from);
            self.rows.push(Row { id, name, parent_index, file: file.to_owned(), ..Row::default() });
            self.override_fields(self.rows.len() - 1, entry, file);
        }
    }

    pub fn apply_patches(&mut self, patches: &Value, file: &Path) {
        for patch in get_items(patches) {
            let target_index = patch["id"].as_str().map(|id| self.find_or_add_row(id, file));
            if !patch["insert"].is_null() {
                self.insert_rows(&patch["insert"], target_index, file);
            } else if let Some(index) = target_index {
                // In a patch, `name` is a precondition.
                let names = patch["name"].as_str().zip(self.rows[index].name.as_deref());
                if names.is_none_or(|(expected, actual)| expected == actual) {
                    self.override_fields(index, patch, file);
                }
            }
        }
    }

    /// Returns the rows. Those in a disabled or replaced group are disabled.
    pub fn into_rows(mut self) -> Vec<Row> {
        for index in 0..self.rows.len() {
            let is_parent_disabled =
                self.rows[index].parent_index.is_some_and(|parent| self.rows[parent].is_disabled);
            let row = &mut self.rows[index];
            row.is_disabled |= is_parent_disabled || row.is_removed;
        }
        self.rows
    }

    fn find_or_add_row(&mut self, id: &str, file: &Path) -> usize {
        self.rows.iter().rposition(|row| row.id == id && !row.is_removed).unwrap_or_else(|| {
            self.rows.push(Row { id: id.into(), file: file.to_owned(), ..Row::default() });
            self.rows.len() - 1
        })
    }

    /// A `config` replaces the whole earlier one.
    fn override_fields(&mut self, index: usize, fields: &Value, file: &Path) {
        let row = &mut self.rows[index];
        if let Some(disabled) = fields.get("disabled") {
            row.is_disabled = disabled == true;
        }
        let Some(config) = fields.get("config") else { return };
        let replaced = Row {
            id: row.id.clone(),
            config: std::mem::replace(&mut row.config, config.clone()),
            file: std::mem::replace(&mut row.file, file.to_owned()),
            ..Row::default()
        };
        row.replaced_versions.extend((!replaced.config.is_null()).then_some(replaced));
        self.remove_descendants(index);
        // A group's `config` is a list of rows, and a preset has one in `plugins`.
        self.insert_rows(config, Some(index), file);
        self.insert_rows(&config["plugins"], Some(index), file);
    }

    fn remove_descendants(&mut self, ancestor_index: usize) {
        for index in ancestor_index + 1..self.rows.len() {
            let parent_index = self.rows[index].parent_index;
            self.rows[index].is_removed |=
                parent_index.is_some_and(|parent| parent == ancestor_index || self.rows[parent].is_removed);
        }
    }
}

/// Returns no items unless `value` is an array.
pub(super) fn get_items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
