//! The contract of [`Backend`]. Each test runs on the disk and on a bucket.

use std::time::{Duration, SystemTime};

use super::*;

const IMAGES: Collection = Collection::Objects(Kind::Image);

/// Calls `test` with each backend, and with a separate disk that supplies staged writers and readers.
fn run_on_each_backend(test: impl AsyncFn(&dyn Backend, &Local)) {
    let directory = tempfile::tempdir().unwrap();
    let create_local = |name: &str| Local::new(directory.path().join(name));
    let backends: &[(&str, Arc<dyn Backend>)] = &[
        ("local", Arc::new(create_local("tested"))),
        #[cfg(feature = "s3")]
        ("s3", s3::create_in_memory_backend()),
    ];
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_time().build().unwrap();
    for (name, backend) in backends {
        println!("backend: {name}");
        runtime.block_on(test(&**backend, &create_local("source")));
    }
}

async fn put_image(backend: &dyn Backend, data: &[u8]) -> Key {
    let key = Key::image(Digest::of(data));
    backend.put(key, Content::Bytes(data.to_vec().into())).await.unwrap();
    key
}

async fn list_keys(backend: &dyn Backend, collection: Collection) -> Vec<Key> {
    backend.list(collection).await.unwrap().iter().map(|entry| entry.key).collect()
}

fn get_error_code<T>(result: Result<T>) -> Option<Code> {
    result.err().map(|error| error.code)
}

#[test]
fn every_content_variant_round_trips_at_any_length() {
    run_on_each_backend(async |backend, source| {
        for len in [0, 1, (8 << 20) + 1] {
            for variant_index in 0..3 {
                let data = vec![variant_index; len];
                let key = Key::image(Digest::of(&data));
                let content = match variant_index {
                    0 => Content::Bytes(data.clone().into()),
                    1 => Content::Staged(
                        source.create_staged_writer().await.unwrap().append(&data).await.unwrap(),
                    ),
                    _ => Content::Reader(source.open(put_image(source, &data).await).await.unwrap()),
                };
                backend.put(key, content).await.unwrap();
                assert!(backend.read(key, ANY_LENGTH).await.unwrap() == data);
                assert_eq!(backend.verify(key, ANY_LENGTH).await.unwrap(), len as u64);
            }
        }
        assert_eq!(source.collect_stats().await.unwrap().staging.count, 0);
    });
}

#[test]
fn a_reader_returns_chunks_of_the_requested_size() {
    run_on_each_backend(async |backend, _| {
        let mut reader = backend.open(put_image(backend, b"abcde").await).await.unwrap();
        let mut chunks = Vec::new();
        let mut buffer = Vec::new();
        while reader.read_chunk(2, &mut buffer).await.unwrap() {
            chunks.push(String::from_utf8(buffer.clone()).unwrap());
        }
        assert_eq!(chunks, ["ab", "cd", "e"]);
    });
}

#[test]
fn reads_detect_damage_and_a_wrong_length_and_put_repairs() {
    run_on_each_backend(async |backend, _| {
        let key = Key::image(Digest::of(b"right"));
        backend.put(key, Content::Bytes("wrong".into())).await.unwrap();
        assert_eq!(get_error_code(backend.read(key, ANY_LENGTH).await), Some(Code::Corrupt));
        assert_eq!(get_error_code(backend.verify(key, ANY_LENGTH).await), Some(Code::Corrupt));
        put_image(backend, b"right").await;
        assert_eq!(backend.read(key, 5..=5).await.unwrap(), b"right");
        assert_eq!(get_error_code(backend.read(key, 4..=4).await), Some(Code::Corrupt));
    });
}

#[test]
fn put_rejects_a_damaged_reader() {
    run_on_each_backend(async |backend, source| {
        for len in [5, 9 << 20] {
            let key = Key::image(Digest::of(&vec![1; len]));
            source.put(key, Content::Bytes(vec![2; len].into())).await.unwrap();
            let result = backend.put(key, Content::Reader(source.open(key).await.unwrap())).await;
            assert_eq!(get_error_code(result), Some(Code::Corrupt));
        }
        assert_eq!(list_keys(backend, IMAGES).await, []);
    });
}

#[test]
fn an_erased_marker_applies_to_its_kind_and_a_legacy_marker_to_both() {
    run_on_each_backend(async |backend, _| {
        let key = put_image(backend, b"secret").await;
        backend.delete(key).await.unwrap();
        backend.delete(key).await.unwrap();
        assert!(backend.stat(key).await.unwrap().is_none());

        let create_record = || ErasureRecord::default().to_content().unwrap();
        let create_empty = || Content::Bytes(Bytes::new());
        for (collection, content, expected) in [
            (Collection::Unavailable(Kind::Image), create_empty(), [Code::NotFound, Code::NotFound]),
            (Collection::Erased(Kind::Image), create_record(), [Code::Erased, Code::NotFound]),
            (Collection::Erased(Kind::File), create_record(), [Code::NotFound, Code::Erased]),
            (Collection::Erased(Kind::Image), create_empty(), [Code::Erased, Code::Erased]),
        ] {
            backend.put(key.with_collection(collection), content).await.unwrap();
            let results = [backend.open(key).await, backend.open(Key::file(key.digest)).await];
            assert_eq!(results.map(get_error_code), expected.map(Some), "{collection:?}");
            backend.delete(key.with_collection(collection)).await.unwrap();
        }
    });
}

#[test]
fn list_returns_one_collection_in_key_order_with_lengths() {
    run_on_each_backend(async |backend, _| {
        let mut expected = [(put_image(backend, b"a").await, 1), (put_image(backend, b"bb").await, 2)];
        expected.sort();
        let derivation = Key::derivation(expected[0].0.digest, expected[1].0.digest);
        backend.put(derivation, Content::Bytes(Bytes::new())).await.unwrap();

        let entries = backend.list(IMAGES).await.unwrap();
        assert_eq!(entries.iter().map(|entry| (entry.key, entry.bytes)).collect::<Vec<_>>(), expected);
        assert_eq!(list_keys(backend, Collection::Objects(Kind::File)).await, []);
        assert_eq!(list_keys(backend, Collection::Derivations).await, [derivation]);
    });
}

#[test]
fn a_repeated_put_updates_the_modification_time() {
    run_on_each_backend(async |backend, _| {
        let key = put_image(backend, b"a").await;
        tokio::time::sleep(Duration::from_millis(20)).await;
        let start_time = SystemTime::now();
        let read_modified = async || backend.stat(key).await.unwrap().unwrap().modified;
        assert!(read_modified().await < start_time);
        put_image(backend, b"a").await;
        assert!(read_modified().await >= start_time);
    });
}
