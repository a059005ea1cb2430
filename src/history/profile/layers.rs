//! Loads a profile's files in the harness's order: the bundles' patches, the profile's, then the home's.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::expression::evaluate_field;
use super::rows::{Row, RowTree, get_items};
use super::yaml::parse_yaml;
use super::{ProfileResolver, RootKind, UnresolvedKind, UnresolvedRoot};
use crate::history::{create_data_error, files};
use crate::reference::Digest;

pub(super) const HARNESS_SCOPE: &str = "@deepseek-ai/";
pub(super) const PACKAGE_NAME: &str = env!("CARGO_PKG_NAME");
const PATCH_FILE_NAME: &str = "cordis.patch.yml";
const MANIFEST_FILE_NAME: &str = "package.json";
const MAX_FILE_BYTES: u64 = 4 << 20;
/// Ends a cycle of includes.
const MAX_INCLUDE_COUNT: usize = 64;

pub(super) struct Composition {
    pub rows: Vec<Row>,
    /// The profile's `dsh.profile.bundles`.
    pub bundle_names: Vec<String>,
    /// Whether every file was loaded.
    pub is_complete: bool,
}

pub(super) fn compose_rows(resolver: &mut ProfileResolver) -> Composition {
    let mut loader = LayerLoader { resolver, is_complete: true, include_count: 0 };
    let mut tree = RowTree::default();
    let mut bundle_names = Vec::new();
    let mut patch_files = Vec::new();
    let home = loader.resolver.home;
    if let Some(directory) = loader.resolver.directory {
        let root_file = directory.join("cordis.yml");
        tree.insert_rows(&loader.load_list(&root_file).unwrap_or_default(), None, &root_file);
        let manifest = loader.load_manifest(directory);
        let names = get_items(&manifest["dsh"]["profile"]["bundles"]).iter().filter_map(Value::as_str);
        bundle_names.extend(names.map(String::from));
        for name in &bundle_names {
            patch_files.extend(loader.find_bundle_patches(directory, name));
        }
        patch_files.push(directory.join(PATCH_FILE_NAME));
    }
    patch_files.push(home.join(PATCH_FILE_NAME));
    for file in patch_files {
        tree.apply_patches(&loader.load_list(&file).unwrap_or_default(), &file);
    }
    let rows = loader.expand_includes(tree, loader.resolver.directory.unwrap_or(home));
    Composition { rows, bundle_names, is_complete: loader.is_complete }
}

/// Records each failure as an unresolved entry, and continues with the other files.
struct LayerLoader<'a, 'r> {
    resolver: &'a mut ProfileResolver<'r>,
    is_complete: bool,
    include_count: usize,
}

impl LayerLoader<'_, '_> {
    fn record_failure(&mut self, file: &Path, cause: impl std::fmt::Display) {
        self.is_complete = false;
        self.resolver.add_unresolved(UnresolvedKind::Configuration, file, cause);
    }

    /// Returns `None` for an absent file, and null after a failure.
    fn load_file(&mut self, file: &Path, parse: impl Fn(&str) -> io::Result<Value>) -> Option<Value> {
        let text = files::read_text_file(file, MAX_FILE_BYTES).transpose()?;
        Some(text.and_then(|text| parse(&text)).unwrap_or_else(|error| {
            self.record_failure(file, error);
            Value::Null
        }))
    }

    fn load_manifest(&mut self, directory: &Path) -> Value {
        self.load_file(&directory.join(MANIFEST_FILE_NAME), |text| Ok(serde_json::from_str(text)?))
            .unwrap_or_default()
    }

    fn load_list(&mut self, file: &Path) -> Option<Value> {
        self.load_file(file, |text| match parse_yaml(text)? {
            list @ (Value::Array(_) | Value::Null) => Ok(list),
            _ => Err(create_data_error("its top level is not a list")),
        })
    }

    fn find_bundle_patches(&mut self, profile_directory: &Path, bundle_name: &str) -> Vec<PathBuf> {
        let mut candidates =
            profile_directory.ancestors().map(|parent| parent.join("node_modules").join(bundle_name));
        // A package that cannot be accessed is selected, so that loading it reports the error.
        let Some(package) =
            candidates.find(|package| !matches!(package.join(MANIFEST_FILE_NAME).try_exists(), Ok(false)))
        else {
            // These bundles keep their logs and objects in the home.
            if !bundle_name.starts_with(HARNESS_SCOPE) && bundle_name != PACKAGE_NAME {
                let manifest_file = profile_directory.join(MANIFEST_FILE_NAME);
                let cause = format!("bundle {bundle_name:?} is not installed");
                let root =
                    UnresolvedRoot { kind: RootKind::Logs, fingerprint: Digest::of(bundle_name.as_bytes()) };
                self.resolver.add_unresolved(UnresolvedKind::Root(root), &manifest_file, cause);
            }
            return Vec::new();
        };
        let manifest = self.load_manifest(&package);
        let entries = match &manifest["dsh"]["bundle"]["patch"] {
            Value::Null => &[],
            Value::Array(entries) => entries.as_slice(),
            entry => std::slice::from_ref(entry),
        };
        let mut patch_files = Vec::new();
        for entry in entries {
            match entry.as_str().map(|name| package.join(name.trim_start_matches('/'))) {
                Some(file) if matches!(file.try_exists(), Ok(false)) => {
                    self.record_failure(&file, "the bundle's patch does not exist")
                }
                Some(file) => patch_files.push(file),
                None => self.record_failure(
                    &package.join(MANIFEST_FILE_NAME),
                    "dsh.bundle.patch is not a path or a list of paths",
                ),
            }
        }
        patch_files
    }

    /// Returns the rows of `tree`, and those of the files that it includes.
    fn expand_includes(&mut self, tree: RowTree, base_directory: &Path) -> Vec<Row> {
        let mut rows = Vec::new();
        for row in tree.into_rows() {
            if row
                .name
                .as_deref()
                .is_some_and(|name| name == "cordis:include" || name.ends_with("plugin-include"))
            {
                rows.extend(self.load_include(&row, base_directory));
            }
            rows.push(row);
        }
        rows
    }

    fn load_include(&mut self, include: &Row, base_directory: &Path) -> Vec<Row> {
        let path = evaluate_field(&include.config, "path", self.resolver.home);
        let file = path.as_ref().and_then(Value::as_str).map(|path| resolve_file_url(path, base_directory));
        self.include_count += 1;
        if self.include_count > MAX_INCLUDE_COUNT {
            self.record_failure(
                &include.file,
                format!("the includes form a cycle or exceed {MAX_INCLUDE_COUNT} files"),
            );
            return Vec::new();
        }
        let entries = file
            .as_ref()
            .and_then(|file| self.load_list(file).or_else(|| include.config.get("initial").cloned()));
        let Some((file, entries)) = file.zip(entries) else {
            if !include.is_disabled {
                self.record_failure(
                    &include.file,
                    format!("the file that row {:?} includes cannot be found", include.id),
                );
            }
            return Vec::new();
        };
        // An included file has its own namespace of ids, which only `patches` addresses.
        let mut tree = RowTree::default();
        tree.insert_rows(&entries, None, &file);
        tree.apply_patches(&include.config["patches"], &include.file);
        let mut rows = self.expand_includes(tree, file.parent().unwrap_or(base_directory));
        rows.iter_mut().for_each(|row| row.is_disabled |= include.is_disabled);
        rows
    }
}

/// Resolves the `path` of an include, which is a URL reference.
fn resolve_file_url(reference: &str, base_directory: &Path) -> PathBuf {
    let scheme = if cfg!(windows) { "file:///" } else { "file://" };
    let path = reference.strip_prefix(scheme).unwrap_or(reference);
    base_directory.join(&*percent_encoding::percent_decode_str(path).decode_utf8_lossy())
}
