//! What a command cannot see, and its refusal to act without it.

use std::fmt;

use crate::error::{Code, Error};
use crate::history::profile::UnresolvedRoot;

/// The most gaps that the message of a refusal describes.
const MAX_DESCRIBED_GAPS: usize = 5;

/// The category of a [`Gap`], which decides the commands that it blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GapKind {
    /// A file or directory that may hold references cannot be searched.
    UnreadableFile,
    /// A profile's log root is known only to a running harness.
    UnresolvedRoot,
    /// No conversation log was found, so the references are probably elsewhere.
    NoLogs,
    /// A profile's `dshHome` or `s3` is known only to a running harness.
    UnresolvedStore,
    /// A directory or a bucket cannot be listed.
    UnreachableStore,
    /// A profile's configuration cannot be read, which hides its stores and its log roots.
    UnreadableConfiguration,
    /// A harness home that uses the store cannot be read.
    UnreachableHome,
    /// A profile uses a store that `list` and `doctor` do not show.
    UnselectedStore,
    /// A path was not searched, but is unlikely to hold references. It blocks no command.
    SkippedPath,
}

impl GapKind {
    /// The name in the JavaScript API.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::UnreadableFile => "unreadable-file",
            Self::UnresolvedRoot => "unresolved-root",
            Self::NoLogs => "no-logs",
            Self::UnresolvedStore => "unresolved-store",
            Self::UnreachableStore => "unreachable-store",
            Self::UnreadableConfiguration => "unreadable-configuration",
            Self::UnreachableHome => "unreachable-home",
            Self::UnselectedStore => "unselected-store",
            Self::SkippedPath => "skipped-path",
        }
    }

    pub(super) fn hides_references(self) -> bool {
        !matches!(
            self,
            Self::UnresolvedStore | Self::UnreachableStore | Self::UnselectedStore | Self::SkippedPath
        )
    }

    pub(super) fn hides_copies(self) -> bool {
        matches!(
            self,
            Self::UnresolvedStore
                | Self::UnreachableStore
                | Self::UnreadableConfiguration
                | Self::UnreachableHome
        )
    }
}

/// A part of the scope that cannot be resolved or read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    /// The category.
    pub kind: GapKind,
    /// A sentence that names the path, profile or bucket, and the cause.
    pub message: String,
    /// A sentence that says how to close the gap.
    pub remedy: String,
    /// Whether it may hide the selected directory or one of its buckets.
    pub(super) hides_selected_store: bool,
    /// Set if `kind` is `UnresolvedRoot`.
    pub(super) root: Option<UnresolvedRoot>,
}

impl Gap {
    pub(super) fn new(kind: GapKind, message: impl fmt::Display, remedy: impl Into<String>) -> Self {
        let message = format!("{}.", message.to_string().trim_end_matches('.'));
        Self { kind, message, remedy: remedy.into(), hides_selected_store: false, root: None }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.message, self.remedy)
    }
}

/// A command changed nothing, because it could not see every reference or every copy.
#[derive(Clone, Debug)]
pub struct Refusal {
    /// The code of the error that the caller gets.
    pub code: Code,
    /// A sentence such as "Nothing was erased."
    pub summary: &'static str,
    /// The gaps that block the command. Never empty.
    pub gaps: Vec<Gap>,
}

impl Refusal {
    /// Fails if `gaps` yields any gap.
    pub(super) fn check_gaps<'a>(
        code: Code,
        summary: &'static str,
        gaps: impl IntoIterator<Item = &'a Gap>,
    ) -> Result<(), Self> {
        let gaps: Vec<_> = gaps.into_iter().cloned().collect();
        if gaps.is_empty() { Ok(()) } else { Err(Self { code, summary, gaps }) }
    }
}

/// Why a command has no report.
#[derive(Debug)]
pub enum Failure {
    /// The planner refused.
    Refused(Refusal),
    /// An id is invalid, or I/O failed.
    Error(Error),
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let Refusal { code, summary, gaps } = match failure {
            Failure::Refused(refusal) => refusal,
            Failure::Error(error) => return error,
        };
        let mut sentences = vec![summary.to_owned()];
        sentences.extend(gaps.iter().take(MAX_DESCRIBED_GAPS).map(Gap::to_string));
        if gaps.len() > MAX_DESCRIBED_GAPS {
            sentences.push(format!("Further causes: {}.", gaps.len() - MAX_DESCRIBED_GAPS));
        }
        Self::new(code, sentences.join(" "))
    }
}
