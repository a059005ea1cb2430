//! Runs a scan: lists the files, reads them in parallel, and repeats for the files that changed.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{io, panic, thread};

use super::conversation::Findings;
use super::progress::{CANCELLED_MESSAGE, Observer, Progress};
use super::reader::FileReader;
use super::sqlite::ColdArchive;
use super::walk::{self, Listing, SourceFile};
use super::{History, ScanTargets, Unreadable, create_data_error};

/// Each thread may hold a zstd window of 128 MiB, although the harness's logs need only 2 MiB.
const MAX_THREADS: usize = 4;
/// A running harness appends continuously, so rescanning may never converge.
const MAX_PASSES: usize = 4;

/// Searches `targets` for references and conversations.
///
/// Fails only if a thread cannot start, or with [`io::ErrorKind::Interrupted`] when cancelled.
pub fn scan(targets: &ScanTargets, observer: &dyn Observer) -> io::Result<History> {
    let progress = Progress::new(observer);
    let mut findings = Findings::default();
    let mut records = HashMap::<PathBuf, ReadRecord>::new();
    let mut listing = Listing::default();

    // One pass can miss a log that is moved or rewritten meanwhile, so changed files are read again.
    for pass_index in 0..MAX_PASSES {
        listing = walk::list_files(targets, &progress);
        let is_pending =
            |file: &&SourceFile| records.get(&file.path).is_none_or(|record| record.is_stale(file));
        let pending_files: Vec<_> = listing.files.iter().filter(is_pending).collect();
        if pending_files.is_empty() && pass_index > 0 {
            break;
        }
        for mut result in read_files(pending_files, &progress)? {
            let record = ReadRecord {
                file: result.file.clone(),
                is_reread: records.contains_key(&result.file.path),
                is_log: result.findings.has_conversations(),
                has_references: result.findings.has_references(),
                cold_archives: std::mem::take(&mut result.findings.cold_archives),
                error: result.error,
                skip_cause: result.findings.skip_cause.take(),
            };
            records.insert(result.file.path.clone(), record);
            findings.merge(result.findings);
        }
    }
    if observer.is_cancelled() {
        return Err(io::Error::new(io::ErrorKind::Interrupted, CANCELLED_MESSAGE));
    }

    let mut skipped = std::mem::take(&mut listing.skipped);
    skipped.extend(listing.files.iter().filter_map(|file| {
        Some(Unreadable { error: records.get_mut(&file.path)?.skip_cause.take()?, path: file.path.clone() })
    }));
    let list_index_sets = |predicate: fn(&SourceFile, &ReadRecord) -> bool| -> BTreeSet<_> {
        let is_match = |file: &&SourceFile| {
            !file.keep_indexes.is_empty()
                && records.get(&file.path).is_some_and(|record| predicate(file, record))
        };
        listing.files.iter().filter(is_match).map(|file| &file.keep_indexes).collect()
    };
    let to_paths =
        |indexes: BTreeSet<usize>| indexes.into_iter().map(|index| targets.keep[index].clone()).collect();
    Ok(History {
        keep_paths_with_logs: to_paths(select_disjoint_indexes(&list_index_sets(|file, record| {
            !file.is_in_root && record.is_log
        }))),
        keep_paths_with_files: to_paths(select_disjoint_indexes(&list_index_sets(|file, _| {
            !file.is_in_root
        }))),
        keep_paths_with_references: to_paths(
            list_index_sets(|_, record| record.has_references).into_iter().flatten().copied().collect(),
        ),
        skipped,
        unreadable: collect_unreadable(listing, records),
        ..findings.into_history()
    })
}

/// Returns the indexes in `index_sets`, except those that share a set with a lower index that is returned.
fn select_disjoint_indexes(index_sets: &BTreeSet<&BTreeSet<usize>>) -> BTreeSet<usize> {
    let mut selected = BTreeSet::new();
    for index in BTreeSet::from_iter(index_sets.iter().copied().flatten().copied()) {
        if index_sets.iter().all(|set| !set.contains(&index) || set.is_disjoint(&selected)) {
            selected.insert(index);
        }
    }
    selected
}

/// The outcome of the latest read of a file.
struct ReadRecord {
    file: SourceFile,
    is_reread: bool,
    is_log: bool,
    has_references: bool,
    cold_archives: Vec<ColdArchive>,
    skip_cause: Option<io::Error>,
    error: Option<io::Error>,
}

impl ReadRecord {
    /// A log that is being appended to is read at most twice: later references are to recently saved objects.
    fn is_stale(&self, current: &SourceFile) -> bool {
        let has_changed =
            current.version != self.file.version || current.wal_version != self.file.wal_version;
        let is_appended = current.version.length > self.file.version.length || current.wal_version.is_some();
        has_changed && !(self.is_reread && self.error.is_none() && is_appended)
    }
}

/// Returns the failures of the last listing and of its files, one for each path.
fn collect_unreadable(listing: Listing, mut records: HashMap<PathBuf, ReadRecord>) -> Vec<Unreadable> {
    // An archive's name is a UUID, so it also identifies the archive for a copy of the database.
    let names_and_lengths: HashSet<_> =
        listing.files.iter().map(|file| (file.path.file_name(), file.version.length)).collect();
    let mut errors = BTreeMap::new();
    for record in listing.files.iter().filter_map(|file| records.remove(&file.path)) {
        for archive in record.cold_archives {
            if !names_and_lengths.contains(&(archive.path.file_name(), archive.length)) {
                let message = format!("the database expects a cold archive of {} bytes here", archive.length);
                errors.insert(archive.path, create_data_error(message));
            }
        }
        errors.extend(record.error.map(|error| (record.file.path, error)));
    }
    errors.extend(listing.unreadable.into_iter().map(|entry| (entry.path, entry.error)));
    errors.into_iter().map(|(path, error)| Unreadable { path, error }).collect()
}

struct ReadResult<'a> {
    file: &'a SourceFile,
    findings: Findings,
    error: Option<io::Error>,
}

fn read_files<'a>(mut files: Vec<&'a SourceFile>, progress: &Progress) -> io::Result<Vec<ReadResult<'a>>> {
    // Largest first, so that the threads finish together.
    files.sort_by_key(|file| std::cmp::Reverse(file.version.length));
    progress.add_total(files.iter().map(|file| file.version.length).sum());
    let next_index = AtomicUsize::new(0);
    let run_worker = || {
        let mut reader = FileReader::new(progress)?;
        let mut results = Vec::new();
        while progress.check_cancellation().is_ok()
            && let Some(&file) = files.get(next_index.fetch_add(1, Ordering::Relaxed))
        {
            let mut findings = Findings::default();
            let error = reader.read_file(file, &mut findings).err();
            results.push(ReadResult { file, findings, error });
        }
        io::Result::Ok(results)
    };

    let core_count = thread::available_parallelism().map_or(1, NonZero::get);
    let thread_count = core_count.min(MAX_THREADS).min(files.len());
    thread::scope(|scope| {
        let spawn_worker =
            |_| thread::Builder::new().name("dsh-history".into()).spawn_scoped(scope, run_worker);
        let workers = (1..thread_count).map(spawn_worker).collect::<io::Result<Vec<_>>>()?;
        let mut results = run_worker()?;
        for worker in workers {
            results.extend(worker.join().unwrap_or_else(|payload| panic::resume_unwind(payload))?);
        }
        Ok(results)
    })
}
