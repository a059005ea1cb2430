//! Maps keys to paths under `attachments/v1`. Objects and aliases have the built-in backend's paths.

use std::path::{Path, PathBuf};

use crate::reference::{Digest, FileRef};

/// Staging files, under the root and under the cache root.
pub const STAGING_DIRECTORY: &str = "tmp";
/// Named aliases of file objects.
pub const ALIAS_DIRECTORY: &str = "files";
/// An empty directory for each alias, which distinguishes it from other files beside it.
const ALIAS_NAME_DIRECTORY: &str = "file-names";
/// The same for the aliases of a file in the trash.
const TRASHED_NAME_DIRECTORY: &str = "trash/file-names";
/// Cached request images, under the cache root. Some built-in backends keep theirs under the root.
pub const REQUEST_IMAGE_DIRECTORY: &str = "request-images";
/// Kept sources, under the cache root. It has no shards, because creating a directory takes a sync.
const SOURCE_DIRECTORY: &str = "sources";

/// Whether an object was saved as an image or as a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    /// Validated, and read whole.
    Image,
    /// Arbitrary bytes, with named aliases.
    File,
}

impl Kind {
    /// Every variant.
    pub const ALL: [Self; 2] = [Self::Image, Self::File];

    /// The name in the JavaScript API.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Image => "image",
            Self::File => "file",
        }
    }
}

/// A directory of entries that are named by digest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Collection {
    /// Stored objects.
    Objects(Kind),
    /// Collected objects, which a read or a save restores.
    Trash(Kind),
    /// Objects that failed verification and could not be repaired.
    Damaged,
    /// Markers for objects that the user erased. They block fetching and pushing.
    Erased(Kind),
    /// Empty markers for objects of which `doctor --repair` found no valid copy. They block nothing.
    Unavailable(Kind),
    /// Empty markers for references that misdescribe an intact object, keyed by the reference's fingerprint.
    MismatchedReferences,
    /// Empty records that one object was saved from a request image or a view of another.
    Derivations,
    /// The absolute path of each other harness home that uses the store, keyed by the digest of that path.
    Homes,
    /// The settings of each bucket that the store has written to, as JSON, keyed by the digest of that JSON.
    Buckets,
}

impl Collection {
    /// The collections that `gc --empty-trash` deletes from.
    pub const TRASH: [Self; 3] = [Self::Trash(Kind::Image), Self::Trash(Kind::File), Self::Damaged];
    /// The collections of stored objects.
    pub const OBJECTS: [Self; 2] = [Self::Objects(Kind::Image), Self::Objects(Kind::File)];
    /// The collections of erased markers.
    pub const ERASED: [Self; 2] = [Self::Erased(Kind::Image), Self::Erased(Kind::File)];

    pub(super) fn directory(self) -> &'static str {
        match self {
            Self::Objects(Kind::Image) => "objects",
            Self::Objects(Kind::File) => "file-objects",
            Self::Trash(Kind::Image) => "trash/objects",
            Self::Trash(Kind::File) => "trash/file-objects",
            Self::Damaged => "trash/damaged",
            Self::Erased(Kind::Image) => "erased",
            Self::Erased(Kind::File) => "erased-files",
            Self::Unavailable(Kind::Image) => "unavailable/objects",
            Self::Unavailable(Kind::File) => "unavailable/file-objects",
            Self::MismatchedReferences => "unavailable/references",
            Self::Derivations => "derived",
            Self::Homes => "homes",
            Self::Buckets => "buckets",
        }
    }
}

/// Identifies one entry of a backend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// The directory that holds the entry.
    pub collection: Collection,
    /// The digest of the object that the entry holds or describes.
    pub digest: Digest,
    /// In `Collection::Derivations` only: the object from which `digest` was derived.
    pub source: Option<Digest>,
}

impl Key {
    /// The key of `digest` in any collection but `Derivations`.
    pub fn new(collection: Collection, digest: Digest) -> Self {
        Self { collection, digest, source: None }
    }

    /// The key of a stored object.
    pub fn object(kind: Kind, digest: Digest) -> Self {
        Self::new(Collection::Objects(kind), digest)
    }

    /// The key of a stored image.
    pub fn image(digest: Digest) -> Self {
        Self::object(Kind::Image, digest)
    }

    /// The key of a stored file.
    pub fn file(digest: Digest) -> Self {
        Self::object(Kind::File, digest)
    }

    /// The key of the record that `digest` was derived from `source`.
    pub fn derivation(digest: Digest, source: Digest) -> Self {
        Self { collection: Collection::Derivations, digest, source: Some(source) }
    }

    /// Parses the last segment of an entry's path. Returns `None` for a name that the store does not
    /// generate.
    pub(super) fn parse(collection: Collection, file_name: &str) -> Option<Self> {
        if collection != Collection::Derivations {
            return Some(Self::new(collection, Digest::from_hex(file_name)?));
        }
        let (digest, source) = file_name.split_once('-')?;
        Some(Self::derivation(Digest::from_hex(digest)?, Digest::from_hex(source)?))
    }

    /// The key of the same digest in `collection`.
    pub fn with_collection(self, collection: Collection) -> Self {
        Self::new(collection, self.digest)
    }

    /// `None` unless this is the key of a stored object.
    pub fn kind(self) -> Option<Kind> {
        if let Collection::Objects(kind) = self.collection { Some(kind) } else { None }
    }

    /// The entry's path below the root, or below a bucket's prefix.
    pub(super) fn relative_path(self) -> String {
        let path = format_sharded_path(self.collection.directory(), self.digest);
        match self.source {
            Some(source) => format!("{path}-{}", source.to_hex()),
            None => path,
        }
    }
}

/// The directories of one store.
#[derive(Clone)]
pub struct Layout {
    /// The parent of `attachments/` and `cache/`.
    pub home: PathBuf,
    /// `attachments/v1`, which holds the durable data.
    pub root: PathBuf,
    /// `cache/attachments`, which holds what can be rebuilt.
    pub cache_root: PathBuf,
}

impl Layout {
    /// Computes paths only.
    pub fn new(home: PathBuf) -> Self {
        let root = join_segments(&home, "attachments/v1");
        Self { root, cache_root: join_segments(&home, "cache/attachments"), home }
    }

    /// The path of an entry's file.
    pub fn entry_path(&self, key: Key) -> PathBuf {
        join_segments(&self.root, &key.relative_path())
    }

    /// The path that has a file's bytes under the file's own name.
    pub fn alias_path(&self, file: &FileRef) -> PathBuf {
        self.alias_directory(file.digest).join(file.name())
    }

    /// The directory that holds the shards of `collection`.
    pub fn collection_directory(&self, collection: Collection) -> PathBuf {
        join_segments(&self.root, collection.directory())
    }

    pub(super) fn alias_directory(&self, digest: Digest) -> PathBuf {
        join_segments(&self.root, &format_sharded_path(ALIAS_DIRECTORY, digest))
    }

    pub(super) fn alias_name_directory(&self, digest: Digest) -> PathBuf {
        join_segments(&self.root, &format_sharded_path(ALIAS_NAME_DIRECTORY, digest))
    }

    pub(super) fn trashed_name_directory(&self, digest: Digest) -> PathBuf {
        join_segments(&self.root, &format_sharded_path(TRASHED_NAME_DIRECTORY, digest))
    }

    pub(super) fn source_directory(&self) -> PathBuf {
        self.cache_root.join(SOURCE_DIRECTORY)
    }

    pub(super) fn source_path(&self, image: Digest) -> PathBuf {
        self.source_directory().join(image.to_hex())
    }

    pub(super) fn request_image_path(&self, variant: Digest) -> PathBuf {
        join_segments(&self.cache_root, &format_sharded_path(REQUEST_IMAGE_DIRECTORY, variant))
    }
}

fn format_sharded_path(directory: &str, digest: Digest) -> String {
    let hex = digest.to_hex();
    format!("{directory}/{}/{hex}", &hex[..2])
}

/// Joins segment by segment, so that Windows paths get their own separator.
fn join_segments(root: &Path, relative_path: &str) -> PathBuf {
    let mut path = root.to_owned();
    path.extend(relative_path.split('/'));
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    const EMPTY_HEX: &str = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

    #[test]
    fn objects_and_aliases_have_the_paths_of_the_built_in_backend() {
        let layout = Layout::new("home".into());
        let digest = Digest::of(b"");
        let expand = |path: &str| PathBuf::from(format!("home/{}", path.replace('#', EMPTY_HEX)));
        assert_eq!(layout.entry_path(Key::image(digest)), expand("attachments/v1/objects/e3/#"));
        assert_eq!(layout.entry_path(Key::file(digest)), expand("attachments/v1/file-objects/e3/#"));
        let file = FileRef::new(digest, 0, Some("a.txt"));
        assert_eq!(layout.alias_path(&file), expand("attachments/v1/files/e3/#/a.txt"));
        assert_eq!(layout.request_image_path(digest), expand("cache/attachments/request-images/e3/#"));
    }

    #[test]
    fn markers_and_the_trash_have_stable_paths() {
        for (collection, directory) in [
            (Collection::Erased(Kind::Image), "erased"),
            (Collection::Erased(Kind::File), "erased-files"),
            (Collection::Trash(Kind::Image), "trash/objects"),
            (Collection::Trash(Kind::File), "trash/file-objects"),
            (Collection::Damaged, "trash/damaged"),
        ] {
            let key = Key::new(collection, Digest::of(b""));
            assert_eq!(key.relative_path(), format!("{directory}/e3/{EMPTY_HEX}"));
        }
    }

    #[test]
    fn a_derivation_key_round_trips_through_its_file_name() {
        let key = Key::derivation(Digest::of(b""), Digest::of(b"source"));
        let path = key.relative_path();
        let file_name = path.strip_prefix("derived/e3/").unwrap();
        assert_eq!(Key::parse(Collection::Derivations, file_name), Some(key));
        assert_eq!(Key::parse(Collection::Derivations, EMPTY_HEX), None);
        assert_eq!(Key::parse(Collection::Damaged, file_name), None);
    }
}
