use super::*;
use crate::maintenance::plan::{ListOptions, SortOrder, select_objects};

#[test]
fn filters_combine_and_the_order_is_by_date_or_size() {
    let inventory = create_inventory(&[
        create_entry(IMAGE.key(), 50),
        Entry { bytes: 999, ..create_entry(Key::image(Digest([2; 32])), 40) },
        create_entry(Key::file(Digest([3; 32])), 1),
    ]);
    for (options, expected) in [
        (ListOptions::default(), Some(&[3, 2, 1][..])),
        (ListOptions { sort: SortOrder::Size, ..ListOptions::default() }, Some(&[2, 3, 1])),
        (ListOptions { unreferenced: true, ..ListOptions::default() }, Some(&[3, 2])),
        (ListOptions { unreferenced: true, older_than: Some(35.0), ..ListOptions::default() }, Some(&[2])),
        (ListOptions { conversation: Some("ha".into()), ..ListOptions::default() }, Some(&[1])),
        (ListOptions { conversation: Some("none".into()), ..ListOptions::default() }, None),
    ] {
        let objects =
            select_objects(&create_references(&[IMAGE]), &inventory, &options, compute_time(0)).ok();
        let numbers =
            objects.map(|objects| objects.iter().map(|(object, _)| object.digest.0[0]).collect::<Vec<_>>());
        assert_eq!(numbers.as_deref(), expected);
    }
}
