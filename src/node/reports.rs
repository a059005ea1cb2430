//! The results of the maintenance methods. An optional list is absent when it would be empty.

use std::collections::HashMap;

use napi_derive::napi;

use super::{AttachmentId, ImageMediaType};
use crate::reference::Digest;
use crate::{history, maintenance, store};

#[napi(object, object_from_js = false)]
pub struct ListedObject {
    pub attachment_id: AttachmentId,
    #[napi(ts_type = "'image' | 'file'")]
    pub kind: &'static str,
    pub bytes: f64,
    /// When it was last saved, as ISO 8601.
    pub saved_at: String,
    pub names: Vec<String>,
    /// The ids of the conversations that attach or mention it.
    pub conversations: Vec<String>,
    pub media_type: Option<ImageMediaType>,
    pub width: Option<u32>,
    pub height: Option<u32>,
    /// Set for an image, or a file that is one, on this machine.
    pub has_location: Option<bool>,
}

impl From<maintenance::ListedObject> for ListedObject {
    fn from(listed: maintenance::ListedObject) -> Self {
        Self {
            attachment_id: listed.object.digest.to_string(),
            kind: listed.object.kind.as_str(),
            bytes: listed.bytes as f64,
            saved_at: listed.saved_at,
            names: listed.names,
            conversations: listed.conversations,
            media_type: listed.media_type.map(|media_type| media_type.as_str()),
            width: listed.size.map(|size| size.width),
            height: listed.size.map(|size| size.height),
            has_location: listed.has_location,
        }
    }
}

#[napi(object, object_from_js = false)]
pub struct Problem {
    pub attachment_id: AttachmentId,
    #[napi(ts_type = "'missing' | 'damaged' | 'mismatched' | 'stale-marker' | 'incomplete-erasure'")]
    pub kind: &'static str,
    pub conversations: Vec<String>,
}

/// A finding of `doctor` that is not a problem.
#[napi(object, object_from_js = false)]
pub struct DoctorNote {
    pub attachment_id: AttachmentId,
    #[napi(ts_type = "'missing-file' | 'in-other-store' | 'erased-in-bucket'")]
    pub kind: &'static str,
    pub conversations: Vec<String>,
}

#[napi(object, object_from_js = false)]
pub struct DoctorReport {
    /// The problems that remain, after the repair if there was one.
    pub problems: Vec<Problem>,
    /// The images and attached files on this machine that carry coordinates.
    pub with_location: Vec<AttachmentId>,
    pub notes: Option<Vec<DoctorNote>>,
}

impl From<maintenance::DoctorReport> for DoctorReport {
    fn from(report: maintenance::DoctorReport) -> Self {
        let mut problems = Vec::new();
        let mut notes = Vec::new();
        for maintenance::Finding { digest, kind, conversations } in report.findings {
            let attachment_id = digest.to_string();
            if kind.is_problem() {
                problems.push(Problem { attachment_id, kind: kind.as_str(), conversations });
            } else {
                notes.push(DoctorNote { attachment_id, kind: kind.as_str(), conversations });
            }
        }
        Self { problems, with_location: to_ids(report.with_location), notes: omit_if_empty(notes) }
    }
}

/// An upload that the model's provider keeps.
#[napi(object, object_from_js = false)]
pub struct ProviderUpload {
    pub attachment_id: AttachmentId,
    pub file_id: String,
    /// Milliseconds since 1970.
    pub expires_at: f64,
}

#[napi(object, object_from_js = false)]
pub struct EraseReport {
    /// The named objects and their families.
    pub erased: Vec<AttachmentId>,
    pub conversations: Vec<String>,
    /// The members of `erased` that were not named.
    pub related: Option<Vec<AttachmentId>>,
    /// The buckets that keep deleted objects as old versions.
    pub versioned_buckets: Option<Vec<String>>,
    /// The uploads that have not expired yet.
    pub provider_uploads: Option<Vec<ProviderUpload>>,
}

impl From<maintenance::EraseReport> for EraseReport {
    fn from(report: maintenance::EraseReport) -> Self {
        let mut versioned_buckets = Vec::new();
        let mut provider_uploads = Vec::new();
        for copy in report.remaining {
            match copy {
                maintenance::RemainingCopy::BucketVersions { store } => versioned_buckets.push(store),
                maintenance::RemainingCopy::ProviderUpload(upload) => provider_uploads.push(ProviderUpload {
                    attachment_id: upload.digest.to_string(),
                    file_id: upload.file_id,
                    expires_at: upload.expires_at as f64,
                }),
            }
        }
        Self {
            erased: to_ids(report.erased),
            conversations: report.conversations,
            related: omit_if_empty(to_ids(report.related)),
            versioned_buckets: omit_if_empty(versioned_buckets),
            provider_uploads: omit_if_empty(provider_uploads),
        }
    }
}

#[napi(object, object_from_js = false)]
pub struct CollectedObject {
    pub attachment_id: AttachmentId,
    pub bytes: f64,
}

#[napi(object, object_from_js = false)]
pub struct GcReport {
    pub applied: bool,
    /// What moved to the trash or, in a dry run, would.
    pub collected: Vec<CollectedObject>,
    pub bytes: f64,
}

impl From<maintenance::GcReport> for GcReport {
    fn from(maintenance::GcReport { is_applied, collected }: maintenance::GcReport) -> Self {
        let objects = collected.iter().map(|object| CollectedObject {
            attachment_id: object.digest.to_string(),
            bytes: object.bytes as f64,
        });
        let bytes = collected.iter().map(|object| object.bytes).sum::<u64>() as f64;
        Self { applied: is_applied, collected: objects.collect(), bytes }
    }
}

#[napi(object, object_from_js = false)]
pub struct Conversation {
    pub id: String,
    pub title: Option<String>,
    /// The working directory.
    pub folder: Option<String>,
    /// Milliseconds since 1970.
    pub updated_at: Option<f64>,
    #[napi(ts_type = "('subagent' | 'fork' | 'side' | 'rewind' | 'imported' | 'archived')[]")]
    pub labels: Option<Vec<&'static str>>,
}

impl From<history::Conversation> for Conversation {
    fn from(conversation: history::Conversation) -> Self {
        let mut labels = Vec::from_iter(conversation.origin.label());
        labels.extend((!conversation.imported_files.is_empty()).then_some("imported"));
        labels.extend(conversation.is_archived.then_some("archived"));
        Self {
            id: conversation.id,
            title: conversation.title,
            folder: conversation.working_directory,
            updated_at: conversation.updated_at.or(conversation.created_at).map(|time| time as f64),
            labels: omit_if_empty(labels),
        }
    }
}

/// A store, home or file that a command could not see.
#[napi(object, object_from_js = false)]
pub struct ScopeGap {
    #[napi(
        ts_type = "'unreadable-file' | 'unresolved-root' | 'no-logs' | 'unresolved-store' | 'unreachable-store' | 'unreadable-configuration' | 'unreachable-home' | 'unselected-store' | 'skipped-path'"
    )]
    pub kind: &'static str,
    pub message: String,
    pub remedy: String,
}

impl From<maintenance::Gap> for ScopeGap {
    fn from(gap: maintenance::Gap) -> Self {
        Self { kind: gap.kind.as_str(), message: gap.message, remedy: gap.remedy }
    }
}

/// What a user needs to interpret a method's result.
#[napi(object, object_from_js = false)]
pub struct HomeDetails {
    pub conversations: Vec<Conversation>,
    /// By id, for the objects that `doctor` and `erase` report.
    pub names: HashMap<String, String>,
    /// The harness homes that were searched.
    pub homes: Vec<String>,
    /// The directories and buckets that the method covered.
    pub stores: Vec<String>,
    /// What could not be seen, but did not block the method.
    pub gaps: Vec<ScopeGap>,
    /// The text of each gap, and of each repair that failed.
    pub warnings: Vec<String>,
    /// What `doctor` repaired, or `gc` takes out of the trash.
    pub restored: Vec<AttachmentId>,
    /// What `doctor` marked as unavailable, or `gc` deletes from the trash.
    pub dropped: Vec<AttachmentId>,
    /// The members of `dropped` that are intact: `doctor` marked only their mismatched references.
    pub mismatched: Vec<AttachmentId>,
}

impl From<maintenance::Details> for HomeDetails {
    fn from(details: maintenance::Details) -> Self {
        Self {
            conversations: details.conversations.into_iter().map(Conversation::from).collect(),
            names: details.names.into_iter().map(|(digest, name)| (digest.to_string(), name)).collect(),
            homes: details.homes.iter().map(|home| home.display().to_string()).collect(),
            stores: details.stores,
            warnings: details.gaps.iter().map(ToString::to_string).chain(details.step_errors).collect(),
            gaps: details.gaps.into_iter().map(ScopeGap::from).collect(),
            restored: to_ids(details.restored),
            dropped: to_ids(details.dropped),
            mismatched: to_ids(details.mismatched),
        }
    }
}

/// An object that a read would fail on.
#[napi(object, object_from_js = false)]
pub struct DamagedObject {
    pub attachment_id: AttachmentId,
    #[napi(ts_type = "'image' | 'file'")]
    pub kind: &'static str,
    #[napi(ts_type = "AttachmentErrorCode")]
    pub code: &'static str,
    pub message: String,
}

/// What a pass over every object found.
#[napi(object, object_from_js = false)]
pub struct SweepReport {
    /// The number of objects in the pass.
    pub checked: f64,
    /// The bytes that were found intact or, by `push`, uploaded.
    pub bytes: f64,
    pub damaged: Vec<DamagedObject>,
    /// The objects that `push` kept out of the bucket because they are erased.
    pub erased: Option<Vec<AttachmentId>>,
}

impl From<maintenance::SweepReport> for SweepReport {
    fn from(report: maintenance::SweepReport) -> Self {
        let damaged =
            report.damaged.into_iter().map(|maintenance::DamagedObject { object, error }| DamagedObject {
                attachment_id: object.digest.to_string(),
                kind: object.kind.as_str(),
                code: error.code.as_str(),
                message: error.message,
            });
        Self {
            checked: report.checked_count as f64,
            bytes: report.bytes as f64,
            damaged: damaged.collect(),
            erased: omit_if_empty(to_ids(report.erased.iter().map(|object| object.digest))),
        }
    }
}

/// A number of files and their total length.
#[napi(object, object_from_js = false)]
pub struct Tally {
    pub count: f64,
    pub bytes: f64,
}

impl From<store::Tally> for Tally {
    fn from(tally: store::Tally) -> Self {
        Self { count: tally.count as f64, bytes: tally.bytes as f64 }
    }
}

/// The disk usage of the store on this machine.
#[napi(object, object_from_js = false)]
pub struct StoreStats {
    pub images: Tally,
    pub files: Tally,
    /// File names. Most are hard links, which take no space of their own.
    pub aliases: Tally,
    /// Request images, the built-in backend's included.
    pub cache: Tally,
    /// Sources that are kept for views.
    pub sources: Tally,
    pub staging: Tally,
    pub trash: Tally,
}

impl From<store::Stats> for StoreStats {
    fn from(stats: store::Stats) -> Self {
        Self {
            images: stats.images.into(),
            files: stats.files.into(),
            aliases: stats.aliases.into(),
            cache: stats.cache.into(),
            sources: stats.sources.into(),
            staging: stats.staging.into(),
            trash: stats.trash.into(),
        }
    }
}

fn to_ids(digests: impl IntoIterator<Item = Digest>) -> Vec<AttachmentId> {
    digests.into_iter().map(|digest| digest.to_string()).collect()
}

fn omit_if_empty<T>(items: Vec<T>) -> Option<Vec<T>> {
    (!items.is_empty()).then_some(items)
}
