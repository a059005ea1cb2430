use super::*;
use crate::maintenance::plan::CopyState::{self, Absent, Damaged, Intact, Unreadable, Unverified};
use crate::maintenance::plan::{BucketCopy, FindingKind, ObjectCheck, Step, check_doctor_scope, plan_doctor};

const COPY_AGE_DAYS: u64 = 5;

/// The state of one referenced object.
struct Fixture {
    check: ObjectCheck,
    inventories: [Inventory; 3],
}

impl Fixture {
    fn new(object: ObjectId, [local, trash, bucket]: [CopyState; 3]) -> Self {
        let buckets = vec![BucketCopy { store: BUCKET, state: bucket }];
        let check = ObjectCheck { local, trash, buckets, ..ObjectCheck::new(object) };
        let list_copy = |state| {
            create_inventory((state != Absent).then(|| create_entry(object.key(), COPY_AGE_DAYS)).as_slice())
        };
        Self { check, inventories: [local, bucket, Absent].map(list_copy) }
    }

    fn with_entry(mut self, store: StoreIndex, entry: Entry) -> Self {
        self.inventories[store].extend([entry]);
        self
    }

    #[track_caller]
    fn assert_plan(self, expected_findings: &[FindingKind], expected_steps: &[Step]) {
        let references = create_references(&[self.check.object]);
        let result = plan_doctor(
            &create_scope(None),
            &references,
            &self.inventories,
            std::slice::from_ref(&self.check),
        );
        let findings: Vec<_> = result.findings.iter().map(|finding| finding.kind).collect();
        assert_eq!(findings, expected_findings, "{:?}", self.check);
        assert_eq!(result.plan.into_steps(), expected_steps, "{:?}", self.check);
    }
}

#[test]
fn the_copies_of_an_image_decide_its_finding_and_its_repair() {
    let mark = || Step::MarkUnavailable { object: IMAGE };
    let restore =
        || Step::ReplaceObject { object: IMAGE, source_store: DIRECTORY, source_key: IMAGE.trash_key() };
    let fetch = || Step::ReplaceObject { object: IMAGE, source_store: BUCKET, source_key: IMAGE.key() };
    let upload = || Step::Upload { bucket: BUCKET, key: IMAGE.key() };
    // The states are those of the directory, the trash and the bucket.
    for (states, finding, steps) in [
        ([Intact, Absent, Absent], None, vec![]),
        ([Intact, Absent, Unverified], None, vec![]),
        ([Absent, Absent, Intact], None, vec![]),
        ([Absent, Absent, Absent], Some(FindingKind::Missing), vec![mark()]),
        ([Absent, Intact, Absent], Some(FindingKind::Missing), vec![restore()]),
        ([Absent, Intact, Damaged], Some(FindingKind::Damaged), vec![restore(), upload()]),
        ([Absent, Absent, Damaged], Some(FindingKind::Damaged), vec![mark()]),
        ([Intact, Absent, Damaged], Some(FindingKind::Damaged), vec![upload()]),
        ([Damaged, Absent, Intact], Some(FindingKind::Damaged), vec![fetch()]),
        ([Damaged, Absent, Damaged], Some(FindingKind::Damaged), vec![mark()]),
        ([Unreadable, Absent, Absent], Some(FindingKind::Damaged), vec![]),
        ([Absent, Unreadable, Absent], Some(FindingKind::Damaged), vec![]),
    ] {
        Fixture::new(IMAGE, states).assert_plan(finding.as_slice(), &steps);
    }
}

#[test]
fn a_missing_file_and_an_object_in_another_store_are_notes() {
    Fixture::new(FILE, [Absent; 3]).assert_plan(&[FindingKind::MissingFile], &[]);
    let fixture = Fixture::new(IMAGE, [Absent; 3]).with_entry(OTHER_DIRECTORY, create_entry(IMAGE.key(), 0));
    fixture.assert_plan(&[FindingKind::InOtherStore], &[]);
}

#[test]
fn a_marker_is_cleared_only_if_it_no_longer_applies() {
    use FindingKind::{ErasedInBucket, IncompleteErasure, Missing, StaleMarker};
    let new_marker = create_marker(Kind::Image, COPY_AGE_DAYS - 1);
    let old_marker = create_marker(Kind::Image, COPY_AGE_DAYS + 1);
    let new_legacy = create_legacy_marker(COPY_AGE_DAYS - 1);
    let old_legacy = create_legacy_marker(COPY_AGE_DAYS + 1);
    let unavailable = create_entry(IMAGE.unavailable_key(), 0);
    for (store, marker, states, finding, is_cleared) in [
        (DIRECTORY, new_marker, [Absent; 3], None, false),
        (DIRECTORY, new_legacy, [Absent; 3], None, false),
        (DIRECTORY, new_legacy, [Intact, Absent, Absent], Some(StaleMarker), true),
        (DIRECTORY, old_marker, [Intact, Absent, Absent], Some(StaleMarker), true),
        (DIRECTORY, new_marker, [Intact, Absent, Absent], Some(IncompleteErasure), false),
        (DIRECTORY, new_legacy, [Damaged, Absent, Absent], Some(IncompleteErasure), false),
        (DIRECTORY, old_marker, [Absent, Intact, Absent], Some(IncompleteErasure), false),
        (DIRECTORY, old_marker, [Absent, Absent, Intact], Some(IncompleteErasure), false),
        (DIRECTORY, new_legacy, [Absent, Absent, Intact], Some(IncompleteErasure), false),
        (DIRECTORY, old_legacy, [Absent, Absent, Intact], Some(IncompleteErasure), false),
        (DIRECTORY, unavailable, [Absent, Absent, Damaged], None, false),
        (DIRECTORY, unavailable, [Absent, Absent, Intact], None, true),
        (BUCKET, new_marker, [Absent; 3], None, false),
        (BUCKET, new_marker, [Intact, Absent, Absent], Some(ErasedInBucket), false),
        (BUCKET, old_marker, [Absent, Absent, Intact], Some(IncompleteErasure), false),
        (BUCKET, new_legacy, [Absent, Absent, Intact], Some(StaleMarker), true),
    ] {
        let step = is_cleared.then_some(Step::ClearMarker { store, marker });
        Fixture::new(IMAGE, states)
            .with_entry(store, marker)
            .assert_plan(finding.as_slice(), step.as_slice());
    }
    let fixture = Fixture::new(IMAGE, [Absent; 3]).with_entry(DIRECTORY, create_marker(Kind::File, 0));
    fixture.assert_plan(&[Missing], &[Step::MarkUnavailable { object: IMAGE }]);
}

#[test]
fn an_erasure_ends_when_the_bucket_that_it_marked_has_the_object_and_no_marker() {
    let marker = create_marker(Kind::Image, 0);
    let create_fixture = || {
        let mut fixture = Fixture::new(IMAGE, [Absent, Absent, Intact]).with_entry(DIRECTORY, marker);
        fixture.check.erasure_record.buckets.push(BUCKET_NAME.into());
        fixture
    };
    create_fixture()
        .assert_plan(&[FindingKind::StaleMarker], &[Step::ClearMarker { store: DIRECTORY, marker }]);
    create_fixture().with_entry(BUCKET, marker).assert_plan(&[FindingKind::IncompleteErasure], &[]);
}

#[test]
fn a_mismatch_marks_the_reference_and_not_the_object() {
    let fingerprint = create_references(&[IMAGE]).get_blocks(IMAGE)[0].to_reference().fingerprint();
    let create_fixture = || {
        let mut fixture = Fixture::new(IMAGE, [Intact, Absent, Absent]);
        fixture.check.mismatched_fingerprints.insert(fingerprint);
        fixture
    };
    create_fixture()
        .assert_plan(&[FindingKind::Mismatched], &[Step::MarkMismatched { digest: DIGEST, fingerprint }]);
    let marker = create_entry(Key::new(Collection::MismatchedReferences, fingerprint), 0);
    create_fixture().with_entry(DIRECTORY, marker).assert_plan(&[], &[]);
}

#[test]
fn only_a_gap_in_the_selected_store_refuses() {
    for (gap_kind, hides_selected_store, expected) in [
        (GapKind::UnreachableStore, true, [true, true]),
        (GapKind::UnreachableStore, false, [false, false]),
        (GapKind::UnresolvedStore, true, [false, true]),
        (GapKind::UnreadableFile, false, [false, false]),
    ] {
        let mut scope = create_scope(Some(gap_kind));
        scope.gaps[0].hides_selected_store = hides_selected_store;
        assert_eq!(
            [false, true].map(|repair| check_doctor_scope(&scope, repair).is_err()),
            expected,
            "{gap_kind:?}"
        );
    }
}

#[test]
fn a_marker_in_one_bucket_hides_no_damage_elsewhere() {
    use FindingKind::{ErasedInBucket, IncompleteErasure};
    const SECOND_BUCKET: StoreIndex = 2;
    let mark = || vec![Step::MarkUnavailable { object: IMAGE }];
    let fetch = Step::ReplaceObject { object: IMAGE, source_store: SECOND_BUCKET, source_key: IMAGE.key() };
    let upload = Step::Upload { bucket: SECOND_BUCKET, key: IMAGE.key() };
    for (states, second_bucket, finding, steps) in [
        ([Damaged, Absent, Absent], None, ErasedInBucket, mark()),
        ([Damaged, Absent, Intact], None, IncompleteErasure, mark()),
        ([Damaged, Absent, Absent], Some(Intact), ErasedInBucket, vec![fetch]),
        ([Intact, Absent, Damaged], Some(Damaged), IncompleteErasure, vec![upload]),
    ] {
        let mut fixture = Fixture::new(IMAGE, states).with_entry(BUCKET, create_marker(Kind::Image, 0));
        fixture.check.buckets.extend(second_bucket.map(|state| BucketCopy { store: SECOND_BUCKET, state }));
        fixture.assert_plan(&[FindingKind::Damaged, finding], &steps);
    }
}

#[test]
fn an_intact_alias_repairs_its_file() {
    let steps = [
        Step::RestoreFromAlias { digest: DIGEST },
        Step::AddAliases { digest: DIGEST, names: ["a.bin".into()].into() },
    ];
    for (local, finding) in [(Damaged, FindingKind::Damaged), (Absent, FindingKind::MissingFile)] {
        let mut fixture = Fixture::new(FILE, [local, Absent, Absent]);
        fixture.check.has_intact_alias = true;
        fixture.assert_plan(&[finding], &steps);
    }
}
