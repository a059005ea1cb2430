use super::*;
use crate::maintenance::plan::{Step, plan_push, plan_push_rollback};

#[test]
fn push_uploads_what_the_bucket_lacks_unless_it_is_erased() {
    #[derive(Debug, PartialEq)]
    enum Decision {
        Upload,
        Present,
        Erased,
    }
    use Decision::*;
    let file = create_entry(FILE.key(), 1);
    for (name, local_marker, remote_entry, expected) in [
        ("absent", None, None, Upload),
        ("present", None, Some(file), Present),
        ("truncated", None, Some(Entry { bytes: 1, ..file }), Upload),
        ("unavailable", Some(create_entry(FILE.unavailable_key(), 0)), None, Upload),
        ("legacy marker beside it", Some(create_legacy_marker(0)), None, Upload),
        ("erased locally", Some(create_marker(Kind::File, 0)), None, Erased),
        ("erased in the bucket", None, Some(create_marker(Kind::File, 0)), Erased),
        ("legacy marker in the bucket", None, Some(create_legacy_marker(0)), Erased),
        (
            "only the image erased",
            Some(create_marker(Kind::Image, 0)),
            Some(create_marker(Kind::Image, 0)),
            Upload,
        ),
    ] {
        let local = create_inventory(&[&[file], local_marker.as_slice()].concat());
        let push_plan = plan_push(&local, BUCKET, &create_inventory(remote_entry.as_slice()));
        let decision = match (&push_plan.plan.into_steps()[..], &push_plan.erased[..]) {
            ([Step::Upload { bucket: BUCKET, key }], []) if *key == file.key => Upload,
            ([], []) => Present,
            ([], [FILE]) => Erased,
            other => panic!("{name}: {other:?}"),
        };
        assert_eq!(decision, expected, "{name}");
    }
}

#[test]
fn derivation_records_are_uploaded_before_objects() {
    let keys = [Key::derivation(DIGEST, Digest([2; 32])), IMAGE.key()];
    let plan =
        plan_push(&create_inventory(&keys.map(|key| create_entry(key, 0))), BUCKET, &Inventory::default())
            .plan;
    let stages: Vec<_> = plan.stages.into_iter().map(|stage| stage.steps).collect();
    assert_eq!(stages, keys.map(|key| vec![Step::Upload { bucket: BUCKET, key }]));
}

#[test]
fn an_upload_is_rolled_back_only_if_its_kind_was_erased_meanwhile() {
    let plan = plan_push_rollback(&[IMAGE, FILE], BUCKET, &create_inventory(&[create_marker(Kind::File, 0)]));
    assert_eq!(plan.into_steps(), [Step::RollBackUpload { bucket: BUCKET, object: FILE }]);
}
