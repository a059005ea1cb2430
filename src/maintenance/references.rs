//! Scans the scope for references, and indexes them by object.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use tokio::sync::Semaphore;
use tokio::task::{block_in_place, spawn_blocking};
use tokio_util::sync::CancellationToken;

use super::scope::{Scope, is_harness_home};
use super::{Gap, GapKind, Maintenance, ObjectId, Progress};
use crate::error::{Error, Result};
use crate::history::{self, Attachment, Conversation, History, ScanTargets, Unreadable};
use crate::reference::{Digest, UnverifiedImageRef};
use crate::store::Kind;

/// One scan at a time, since each uses several cores.
static SCAN_PERMITS: Semaphore = Semaphore::const_new(1);

/// An attachment block in a conversation.
#[derive(Clone)]
pub struct Block {
    /// An index into `History::conversations`.
    pub conversation_index: usize,
    pub attachment: Attachment,
}

impl Block {
    /// What the block says of its object. A file has no media type or size.
    pub fn to_reference(&self) -> UnverifiedImageRef {
        let Attachment { digest, bytes, width, height, .. } = self.attachment;
        let media_type = self.attachment.media_type.clone().unwrap_or_default();
        UnverifiedImageRef { digest, media_type, bytes, width, height }
    }
}

#[derive(Default)]
pub struct References {
    /// The attachments of its conversations have been moved to `blocks`.
    pub history: History,
    blocks: BTreeMap<ObjectId, Vec<Block>>,
    /// The indexes of the conversations that attach or mention each digest.
    conversation_indexes: BTreeMap<Digest, BTreeSet<usize>>,
}

impl References {
    pub fn new(mut history: History) -> Self {
        let mut references = Self::default();
        for (conversation_index, conversation) in history.conversations.iter_mut().enumerate() {
            let attachments = std::mem::take(&mut conversation.attachments);
            let attached = attachments.iter().map(|attachment| &attachment.digest);
            for &digest in attached.chain(&conversation.mentions).chain(&conversation.imported_files) {
                references.conversation_indexes.entry(digest).or_default().insert(conversation_index);
            }
            for attachment in attachments {
                let kind = match attachment.kind {
                    history::Kind::Image => Kind::Image,
                    history::Kind::File => Kind::File,
                };
                let object = ObjectId { kind, digest: attachment.digest };
                references.blocks.entry(object).or_default().push(Block { conversation_index, attachment });
            }
        }
        Self { history, ..references }
    }

    /// Whether any scanned file has the id or a store path of `digest`.
    pub fn is_referenced(&self, digest: Digest) -> bool {
        self.history.referenced.contains(&digest)
    }

    /// The objects that attachment blocks refer to.
    pub fn list_attached_objects(&self) -> impl Iterator<Item = ObjectId> {
        self.blocks.keys().copied()
    }

    pub fn get_blocks(&self, object: ObjectId) -> &[Block] {
        self.blocks.get(&object).map_or(&[], Vec::as_slice)
    }

    pub fn list_names(&self, object: ObjectId) -> BTreeSet<String> {
        self.get_blocks(object).iter().filter_map(|block| block.attachment.name.clone()).collect()
    }

    /// The ids of the conversations that attach or mention any of `digests`.
    pub fn find_conversation_ids(&self, digests: impl IntoIterator<Item = Digest>) -> Vec<String> {
        let index_sets = digests.into_iter().filter_map(|digest| self.conversation_indexes.get(&digest));
        self.to_conversation_ids(index_sets.flat_map(|indexes| indexes.iter().copied()))
    }

    /// Sorts `indexes` and removes duplicates.
    pub fn to_conversation_ids(&self, indexes: impl IntoIterator<Item = usize>) -> Vec<String> {
        let conversations: &[Conversation] = &self.history.conversations;
        BTreeSet::from_iter(indexes).into_iter().map(|index| conversations[index].id.clone()).collect()
    }
}

struct ScanObserver {
    progress: Progress,
    cancellation: CancellationToken,
}

impl history::Observer for ScanObserver {
    fn report_progress(&self, done: u64, total: u64) {
        (self.progress)(done, total);
    }

    fn is_cancelled(&self) -> bool {
        self.cancellation.is_cancelled()
    }
}

impl Maintenance {
    /// Searches the homes and roots of `scope` and the paths in `keep`, and adds a gap for each unreadable
    /// file.
    pub(super) async fn scan_references(
        &self,
        scope: &mut Scope,
        keep: &[PathBuf],
        progress: Progress,
    ) -> Result<References> {
        let _permit = SCAN_PERMITS.acquire().await;
        let targets =
            ScanTargets { homes: scope.homes.clone(), roots: scope.roots.clone(), keep: keep.to_vec() };
        let observer = ScanObserver { progress, cancellation: CancellationToken::new() };
        let _cancel_on_drop = observer.cancellation.clone().drop_guard();
        let scan = spawn_blocking(move || history::scan(&targets, &observer));
        let mut history = scan.await.map_err(io::Error::from).flatten().map_err(Error::read_failed)?;
        Ok(block_in_place(|| {
            let harness_home = self.store.harness_home();
            let unrelated_files =
                history.unreadable.extract_if(.., |file| is_unrelated_file(file, scope, keep));
            history.skipped.extend(unrelated_files);
            scope
                .gaps
                .extend(history.unreadable.iter().map(|file| create_unreadable_gap(file, harness_home)));
            References::new(history)
        }))
    }
}

/// Whether `file` is inaccessible, and only shares a directory with a store, as in the root of a disk.
fn is_unrelated_file(file: &Unreadable, scope: &Scope, keep: &[PathBuf]) -> bool {
    let contains_file = |directory: &PathBuf| {
        file.path.starts_with(directory)
            || directory.canonicalize().is_ok_and(|path| file.path.starts_with(path))
    };
    let (harness_homes, store_homes): (Vec<_>, Vec<_>) =
        scope.homes.iter().partition(|home| is_harness_home(home));
    let roots = scope.roots.iter().map(|root| &root.path);
    file.error.raw_os_error().is_some()
        && !harness_homes.is_empty()
        && store_homes.into_iter().any(|home| contains_file(home) && file.path != *home)
        && !harness_homes.into_iter().chain(roots).chain(keep).any(contains_file)
}

/// The message gives the path relative to `harness_home`, if it is below that.
pub fn create_unreadable_gap(Unreadable { path, error }: &Unreadable, harness_home: &Path) -> Gap {
    let canonical_home = harness_home.canonicalize().unwrap_or_else(|_| harness_home.to_owned());
    let relative_path = path.strip_prefix(canonical_home).or(path.strip_prefix(harness_home)).ok();
    let path = relative_path.filter(|path| !path.as_os_str().is_empty()).unwrap_or(path);
    let remedy = match error.kind() {
        ErrorKind::Unsupported => "Unpack or convert it, or move it elsewhere.",
        ErrorKind::InvalidData => "Restore it, or move it elsewhere.",
        ErrorKind::NotFound => "Mount its disk, or correct the path.",
        ErrorKind::ResourceBusy => {
            "Retry when the program that writes to it is idle. After a crash, run that program once."
        }
        _ => "Check its permissions and its disk.",
    };
    Gap::new(GapKind::UnreadableFile, format!("{path:?} cannot be read: {error}"), remedy)
}
