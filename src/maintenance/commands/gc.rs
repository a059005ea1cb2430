//! `gc`: collects the selected directory. It never contacts a bucket, which other machines may depend on.

use std::sync::Arc;
use std::time::SystemTime;

use super::{COMMAND_END, CommandResult, Details, SCAN_END};
use crate::error::Error;
use crate::maintenance::executor::{Execution, execute_plan};
use crate::maintenance::ids::list_id_collections;
use crate::maintenance::inventory::StoreHandle;
use crate::maintenance::plan::{Step, plan_gc};
use crate::maintenance::progress::scale_progress;
use crate::maintenance::references::create_unreadable_gap;
use crate::maintenance::scope::{Extent, SELECTED_DIRECTORY};
use crate::maintenance::{Gap, GapKind, GcOptions, Maintenance, Progress};
use crate::reference::Digest;
use crate::store::Collection;

/// An object that `gc` moves to the trash.
pub struct CollectedObject {
    /// The digest of its bytes.
    pub digest: Digest,
    /// The stored length.
    pub bytes: u64,
}

/// What `gc` did or, in a dry run, would do.
pub struct GcReport {
    /// False for a dry run.
    pub is_applied: bool,
    /// The images, then the files, each in order of digest.
    pub collected: Vec<CollectedObject>,
}

impl Maintenance {
    /// Plans a collection and, with `options.apply`, executes it.
    pub async fn collect_garbage(
        self: Arc<Self>,
        options: GcOptions,
        progress: Progress,
    ) -> CommandResult<GcReport> {
        let start_time = SystemTime::now();
        let local = self.store.local_backend();
        // Without the lock, a second `gc` could replace an expired trash entry with an object that was just
        // saved, between this one's check of the entry's age and its deletion.
        let _lock = if options.apply { local.lock_trash().await? } else { None };
        let mut scope = self.resolve_scope(Extent::SelectedStore).await;
        let references =
            self.scan_references(&mut scope, &options.keep, scale_progress(&progress, 0, SCAN_END)).await?;
        let collections = [list_id_collections(), vec![Collection::Derivations]].concat();
        let inventory = StoreHandle::Directory(local.clone()).list_inventory(&collections).await?;
        let plan = plan_gc(&scope, &references, &inventory, &options, start_time)?;

        let Execution { completed, failed } = if options.apply {
            execute_plan(plan, &self.open_stores(&scope), &scale_progress(&progress, SCAN_END, COMMAND_END))
                .await
        } else {
            Execution { completed: plan.into_steps(), failed: Vec::new() }
        };
        // The other gaps hide only copies, which have no bearing on the plan.
        scope.gaps.retain(|gap| matches!(gap.kind, GapKind::UnresolvedRoot | GapKind::SkippedPath));
        for gap in scope.gaps.iter_mut().filter(|gap| gap.kind == GapKind::UnresolvedRoot) {
            gap.remedy = "One of the --keep paths is assumed to be that root.".to_owned();
        }
        scope.gaps.extend(references.history.skipped.iter().map(|file| Gap {
            kind: GapKind::SkippedPath,
            remedy: "Any reference in it was not counted.".to_owned(),
            ..create_unreadable_gap(file, self.store.harness_home())
        }));
        let mut details = Details::new(scope, &[SELECTED_DIRECTORY], references, []);
        let mut collected = Vec::new();
        for step in completed {
            match step {
                Step::MoveToTrash { object, bytes, .. } => {
                    collected.push(CollectedObject { digest: object.digest, bytes })
                }
                Step::RestoreFromTrash { object, .. } => _ = details.restored.insert(object.digest),
                Step::DeleteExpired { key, .. } if key.collection != Collection::Derivations => {
                    details.dropped.insert(key.digest);
                }
                _ => {}
            }
        }
        if let Some(first) = failed.first() {
            let message = format!(
                "gc is incomplete. Moved to the trash: {}; restored: {}; deleted: {}; failed: {}. {}",
                collected.len(),
                details.restored.len(),
                details.dropped.len(),
                failed.len(),
                first.error.message
            );
            return Err(Error { message, ..first.error.clone() }.into());
        }
        Ok((GcReport { is_applied: options.apply, collected }, details))
    }
}
