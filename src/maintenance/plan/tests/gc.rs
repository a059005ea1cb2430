use super::*;
use crate::history::profile::{RootKind, UnresolvedRoot};
use crate::maintenance::plan::{GcOptions, Step, plan_gc};

fn plan_steps(entries: &[Entry], referenced: &[ObjectId], options: &GcOptions) -> Vec<Step> {
    let references = create_references(referenced);
    plan_gc(&create_scope(None), &references, &create_inventory(entries), options, compute_time(0))
        .unwrap()
        .into_steps()
}

#[test]
fn only_old_unreferenced_objects_are_collected() {
    let create_move =
        |days| vec![Step::MoveToTrash { object: IMAGE, bytes: OBJECT_BYTES, cutoff: compute_time(days) }];
    for (age_days, referenced, older_than, expected) in [
        (36, &[][..], None, create_move(35)),
        (35, &[], None, vec![]),
        (400, &[IMAGE], None, vec![]),
        (400, &[FILE], None, vec![]),
        (3, &[], Some(2.0), create_move(2)),
        (0, &[], Some(0.0), vec![]),
        (400, &[], Some(f64::INFINITY), vec![]),
    ] {
        let options = GcOptions { older_than, ..GcOptions::default() };
        let steps = plan_steps(&[create_entry(IMAGE.key(), age_days)], referenced, &options);
        assert_eq!(steps, expected, "age {age_days}, older_than {older_than:?}, referenced {referenced:?}");
    }
}

#[test]
fn the_trash_restores_referenced_objects_and_expires_the_others() {
    let expired = create_entry(FILE.trash_key(), 31);
    let restore = || {
        vec![Step::RestoreFromTrash { object: FILE, names: ["a.bin".into()].into(), cited_names: [].into() }]
    };
    let delete = |entry: Entry| vec![Step::DeleteExpired { key: entry.key, cutoff: compute_time(30) }];
    let record = create_entry(Key::derivation(Digest([2; 32]), DIGEST), 31);
    for (name, entries, referenced, empty_trash, expected) in [
        ("expired", vec![expired], &[][..], true, delete(expired)),
        ("not asked", vec![expired], &[], false, vec![]),
        ("recent", vec![create_entry(FILE.trash_key(), 29)], &[], true, vec![]),
        ("referenced", vec![expired], &[FILE], true, restore()),
        ("referenced and present", vec![expired, create_entry(FILE.key(), 1)], &[FILE], true, vec![]),
        ("referenced and erased", vec![expired, create_legacy_marker(1)], &[FILE], true, vec![]),
        ("image erased", vec![expired, create_marker(Kind::Image, 1)], &[FILE], true, restore()),
        ("unused record", vec![record], &[], true, delete(record)),
        ("record of an object", vec![record, create_entry(IMAGE.key(), 1)], &[], true, vec![]),
    ] {
        assert_eq!(
            plan_steps(&entries, referenced, &GcOptions { empty_trash, ..GcOptions::default() }),
            expected,
            "{name}"
        );
    }
}

#[test]
fn gaps_that_hide_references_refuse_and_keep_lifts_only_its_own() {
    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Keep {
        Empty,
        References,
        Log,
    }
    use GapKind::*;
    for (gap_kind, log_count, keep, expected) in [
        (Some(UnreadableFile), 1, Keep::Log, Some(UnreadableFile)),
        (Some(UnreadableConfiguration), 1, Keep::Log, Some(UnreadableConfiguration)),
        (Some(UnreachableHome), 1, Keep::Log, Some(UnreachableHome)),
        (Some(SkippedPath), 1, Keep::Empty, None),
        (Some(UnresolvedStore), 1, Keep::Empty, None),
        (Some(UnreachableStore), 1, Keep::Empty, None),
        (None, 0, Keep::Empty, Some(NoLogs)),
        (None, 0, Keep::References, None),
    ] {
        let references = References::new(History {
            log_count,
            keep_paths_with_logs: Vec::from_iter((keep == Keep::Log).then(|| "kept".into())),
            keep_paths_with_references: Vec::from_iter((keep == Keep::References).then(|| "kept".into())),
            ..History::default()
        });
        let options = GcOptions { keep: vec!["kept".into()], ..GcOptions::default() };
        let result =
            plan_gc(&create_scope(gap_kind), &references, &Inventory::default(), &options, compute_time(0));
        assert_eq!(result.err().map(|refusal| refusal.gaps[0].kind), expected, "{gap_kind:?} with {keep:?}");
    }
}

#[test]
fn each_distinct_unresolved_root_needs_its_own_keep_path() {
    use RootKind::{Logs, Storage};
    // A root is its kind and its setting. The counts are of the paths with logs, and of those with any file.
    for (roots, log_path_count, file_path_count, expected) in [
        (&[(Logs, 1)][..], 0, 1, false),
        (&[(Logs, 1)], 1, 1, true),
        (&[(Logs, 1), (Logs, 1)], 1, 1, true),
        (&[(Logs, 1), (Logs, 2)], 1, 2, false),
        (&[(Logs, 1), (Logs, 2)], 2, 2, true),
        (&[(Storage, 1)], 0, 0, false),
        (&[(Logs, 1), (Storage, 2)], 1, 1, false),
        (&[(Logs, 1), (Storage, 2)], 1, 2, true),
    ] {
        let gaps = roots.iter().map(|&(kind, setting)| Gap {
            root: Some(UnresolvedRoot { kind, fingerprint: Digest([setting; 32]) }),
            ..Gap::new(GapKind::UnresolvedRoot, "cause", "remedy")
        });
        let scope = Scope { gaps: gaps.collect(), ..create_scope(None) };
        let references = References::new(History {
            log_count: 1,
            keep_paths_with_logs: vec!["kept".into(); log_path_count],
            keep_paths_with_files: vec!["kept".into(); file_path_count],
            ..History::default()
        });
        let result =
            plan_gc(&scope, &references, &Inventory::default(), &GcOptions::default(), compute_time(0));
        assert_eq!(result.is_ok(), expected, "{roots:?} with {log_path_count} and {file_path_count}");
    }
}

#[test]
fn the_caches_are_cleared_before_an_image_is_deleted() {
    let options = GcOptions { empty_trash: true, ..GcOptions::default() };
    for key in [IMAGE.trash_key(), Key::new(Collection::Damaged, DIGEST)] {
        let expected = [
            Step::ClearCache { store: DIRECTORY, images: [DIGEST].into() },
            Step::ClearCache { store: OTHER_DIRECTORY, images: [DIGEST].into() },
            Step::DeleteExpired { key, cutoff: compute_time(30) },
        ];
        assert_eq!(plan_steps(&[create_entry(key, 31)], &[], &options), expected);
        assert_eq!(plan_steps(&[create_entry(key, 29)], &[], &options), []);
    }
}
