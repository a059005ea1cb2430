use std::collections::BTreeSet;

use super::*;
use crate::error::{Code, Error};
use crate::maintenance::plan::{EraseRequest, Step, plan_erase};

fn to_digests(numbers: &[u8]) -> BTreeSet<Digest> {
    numbers.iter().map(|&number| Digest([number; 32])).collect()
}

/// `entries` are in the other profile's directory.
fn plan_digests(scope: &Scope, entries: &[Entry], request: &EraseRequest) -> Result<BTreeSet<Digest>, Code> {
    let inventories = [Inventory::default(), Inventory::default(), create_inventory(entries)];
    let result = plan_erase(scope, &create_references(&[IMAGE]), &inventories, request);
    result.map(|plan| plan.digests).map_err(|failure| Error::from(failure).code)
}

#[test]
fn an_id_needs_a_copy_or_an_earlier_erasure() {
    for (collection, is_found) in [
        (Collection::Objects(Kind::Image), true),
        (Collection::Objects(Kind::File), true),
        (Collection::Trash(Kind::File), true),
        (Collection::Damaged, true),
        (Collection::Erased(Kind::Image), true),
        (Collection::Unavailable(Kind::Image), false),
    ] {
        let request = EraseRequest { targets: [DIGEST].into(), ..EraseRequest::default() };
        let result =
            plan_digests(&create_scope(None), &[create_entry(Key::new(collection, DIGEST), 0)], &request);
        assert_eq!(
            result,
            if is_found { Ok(request.targets) } else { Err(Code::NotFound) },
            "{collection:?}"
        );
    }
}

#[test]
fn only_gaps_that_hide_copies_refuse() {
    use GapKind::*;
    for (gap_kind, is_refused) in [
        (UnresolvedStore, true),
        (UnreachableStore, true),
        (UnreadableConfiguration, true),
        (UnreachableHome, true),
        (UnreadableFile, false),
        (UnresolvedRoot, false),
    ] {
        let request =
            EraseRequest { targets: [DIGEST].into(), unlisted_copies: [DIGEST].into(), confirmed: None };
        let result = plan_digests(&create_scope(Some(gap_kind)), &[], &request);
        assert_eq!(result.err(), is_refused.then_some(Code::WriteFailed), "{gap_kind:?}");
    }
}

#[test]
fn a_family_is_the_ancestors_and_all_their_descendants() {
    // 1 -> 2 -> 3, 1 -> 4 <- 5 and 6 <-> 7. The object 2 is gone.
    let edges = [[1, 2], [2, 3], [1, 4], [5, 4], [6, 7], [7, 6]];
    let records = edges.map(|[source, derived]| Key::derivation(Digest([derived; 32]), Digest([source; 32])));
    let objects = to_digests(&[1, 3, 4, 5, 6, 7, 8]).into_iter().map(Key::image);
    let entries: Vec<_> = objects.chain(records).map(|key| create_entry(key, 0)).collect();
    for (target, confirmed, expected) in [
        (1, None, Ok(&[1, 3, 4][..])),
        (3, None, Ok(&[1, 3, 4])),
        (5, None, Ok(&[4, 5])),
        (4, None, Ok(&[1, 3, 4, 5])),
        (6, None, Ok(&[6, 7])),
        (8, None, Ok(&[8])),
        (2, None, Err(Code::NotFound)),
        (5, Some(&[4, 5][..]), Ok(&[4, 5])),
        (5, Some(&[5]), Err(Code::WriteFailed)),
    ] {
        let request = EraseRequest {
            targets: to_digests(&[target]),
            confirmed: confirmed.map(to_digests),
            ..EraseRequest::default()
        };
        assert_eq!(
            plan_digests(&create_scope(None), &entries, &request),
            expected.map(to_digests),
            "target {target}"
        );
    }
}

#[test]
fn every_store_is_marked_before_any_deletion() {
    let request =
        EraseRequest { targets: [DIGEST].into(), unlisted_copies: [DIGEST].into(), confirmed: None };
    let plan = plan_erase(&create_scope(None), &create_references(&[FILE]), &[], &request).unwrap().plan;
    let format_step = |step: &Step| match step {
        Step::MarkErased { store, record, .. } => format!("mark {store} {:?}", record.buckets),
        Step::DeleteCopies { store, names, .. } => format!("delete {store} {names:?}"),
        Step::ClearCache { store, .. } => format!("clear {store}"),
        other => panic!("unexpected step {other:?}"),
    };
    let stages: Vec<_> =
        plan.stages.iter().map(|stage| stage.steps.iter().map(format_step).collect::<Vec<_>>()).collect();
    assert_eq!(
        stages,
        [
            &["mark 1 []"][..],
            &[r#"mark 0 ["s3://bucket/team"]"#, r#"mark 2 ["s3://bucket/team"]"#],
            &[r#"delete 0 {"a.bin"}"#, r#"delete 2 {"a.bin"}"#],
            &["clear 0", "clear 2"],
            &[r#"delete 1 {"a.bin"}"#],
        ]
    );
    assert!(plan.stages[0].is_required && plan.stages[1].is_required);
}
