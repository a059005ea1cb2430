use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, Once};

use super::*;
use crate::history::{Observer, ProviderUpload, read_provider_uploads};

#[test]
fn the_store_the_caches_packages_and_the_upload_index_are_excluded() {
    let home = TestDirectory::new();
    let ignored = [
        "attachments/v1/files/a",
        "cache/attachments/a",
        "profiles/web/node_modules/a",
        "dsh-runtimes/python/a",
        "plugin/attachments/v1/objects/a",
        "llm-deepseek/files-v3.json",
    ];
    for name in ignored {
        home.write_file(name, create_digest(0).to_string());
    }
    let searched =
        [".hidden", "sessions/--work--/cache/a", "plugin/attachments/a", "llm-deepseek/notes.json"];
    for (number, name) in (1..).zip(searched) {
        home.write_file(name, create_digest(number).to_string());
    }
    assert_references(&home.scan_home(), &[1, 2, 3, 4]);
    assert_references(&home.scan_with_keep(std::slice::from_ref(&home.path)), &[1, 2, 3, 4]);
}

#[test]
fn every_home_and_every_keep_path_is_searched() {
    let harness_home = TestDirectory::with_file(LOG_PATH, compress_lines(&create_log_lines("one", &[1])));
    let store_home = TestDirectory::with_file("note", create_digest(2).to_string());
    let other = TestDirectory::with_file("directory/nested/note", create_digest(3).to_string());
    let mut targets = harness_home.resolve_targets();
    targets.homes.push(store_home.path.clone());
    targets.keep = vec![other.path.join("directory"), other.write_file("file", create_digest(4).to_string())];
    assert_references(&scan(&targets, &()).unwrap(), &[1, 2, 3, 4]);
}

#[test]
fn a_missing_keep_path_is_unreadable() {
    let home = TestDirectory::new();
    let keep = [home.path.join("missing")];
    assert_eq!(get_unreadable_paths(&home.scan_with_keep(&keep)), keep);
}

#[test]
fn keep_paths_are_reported_by_whether_they_hold_a_log_or_a_reference() {
    let home = TestDirectory::with_file(LOG_PATH, compress_lines(&create_log_lines("one", &[1])));
    let other = TestDirectory::with_file("logs/a/b", create_header("two"));
    fs::create_dir(other.path.join("empty")).unwrap();
    let keep = [
        other.path.join("empty"),
        other.write_file("gallery.json", "[]"),
        other.path.join("logs"),
        home.path.join("sessions"),
        other.write_file("refs.jsonl", create_image_block(2)),
        other.path.join("logs/a"),
    ];
    let history = home.scan_with_keep(&keep);
    assert_eq!(history.keep_paths_with_logs, keep[2..3]);
    assert_eq!(history.keep_paths_with_files, [&keep[1..3], &keep[4..5]].concat());
    assert_eq!(history.keep_paths_with_references, keep[3..5]);
}

#[test]
fn the_upload_index_gives_file_ids_and_expiry_times() {
    let home = TestDirectory::new();
    assert_eq!(read_provider_uploads(&home.path).unwrap(), []);
    let record = json!({
        "attachmentId": create_digest(1).to_string(), "variantId": create_digest(2).to_string(),
        "fileId": "file-1", "createdAt": 5, "expiresAt": 9,
    });
    home.write_file(
        "llm-deepseek/files-v3.json",
        json!({ "formatVersion": 3, "records": [record] }).to_string(),
    );
    let expected = ProviderUpload { digest: create_digest(1), file_id: "file-1".into(), expires_at: 9 };
    assert_eq!(read_provider_uploads(&home.path).unwrap(), [expected]);
    let path = home.write_file("llm-deepseek/files-v3.json", "{");
    assert_eq!(read_provider_uploads(&home.path).unwrap_err().path, path);
}

/// Runs its closure once, after the files are listed and before any is read.
struct StartObserver<F>(Once, F);

impl<F: Fn() + Sync> Observer for StartObserver<F> {
    fn report_progress(&self, _done: u64, _total: u64) {
        self.0.call_once(&self.1);
    }
}

#[test]
fn a_moved_log_is_rescanned_and_a_deleted_file_is_not_an_error() {
    let home = TestDirectory::with_file(LOG_PATH, compress_lines(&create_log_lines("one", &[1])));
    let temporary = home.write_file("storages/a.tmp", create_digest(2).to_string());
    let observer = StartObserver(Once::new(), || {
        fs::rename(home.path.join("sessions"), home.path.join("moved")).unwrap();
        fs::remove_file(&temporary).unwrap();
    });
    assert_references(&scan(&home.resolve_targets(), &observer).unwrap(), &[1]);
}

#[test]
fn a_log_that_was_read_while_being_rewritten_is_read_again() {
    struct RewritingObserver(Once, TestDirectory);
    impl Observer for RewritingObserver {
        fn report_progress(&self, done: u64, _total: u64) {
            if done > 0 {
                self.0.call_once(|| {
                    drop(self.1.write_file(LOG_PATH, compress_lines(&create_log_lines("one", &[1]))))
                });
            }
        }
    }
    let observer = RewritingObserver(Once::new(), TestDirectory::with_file(LOG_PATH, [0; 10]));
    assert_references(&scan(&observer.1.resolve_targets(), &observer).unwrap(), &[1]);
}

#[test]
fn progress_rises_to_the_size_of_the_files() {
    struct ProgressRecorder(Mutex<Vec<(u64, u64)>>);
    impl Observer for ProgressRecorder {
        fn report_progress(&self, done: u64, total: u64) {
            self.0.lock().unwrap().push((done, total));
        }
    }
    let home = TestDirectory::with_file("a", vec![b' '; 1_000_000]);
    home.write_file("b.zst", [b"\x28\xb5\x2f\xfd".as_slice(), &[0xff; 499_996]].concat());
    let recorder = ProgressRecorder(Mutex::default());
    scan(&home.resolve_targets(), &recorder).unwrap();
    let reports = recorder.0.into_inner().unwrap();
    assert!(reports.len() > 4 && reports.is_sorted());
    assert_eq!(reports.last(), Some(&(1_500_000, 1_500_000)));
}

#[test]
fn cancelling_stops_a_scan_inside_a_file() {
    struct CancelAfterPolls(AtomicUsize);
    impl Observer for CancelAfterPolls {
        fn is_cancelled(&self) -> bool {
            self.0.fetch_add(1, Ordering::Relaxed) > 50
        }
    }
    let home = TestDirectory::with_file(LOG_PATH, compress_zstd(vec![b' '; 1 << 20]).repeat(1000));
    let observer = CancelAfterPolls(AtomicUsize::new(0));
    let error = scan(&home.resolve_targets(), &observer).unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::Interrupted);
    assert!(observer.0.into_inner() < 100);
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::symlink;
    use std::process::Command;

    use super::*;

    #[test]
    fn symlinks_are_followed_once() {
        let home = TestDirectory::new();
        let disk = TestDirectory::with_file(LOG_PATH, compress_lines(&create_log_lines("one", &[1])));
        symlink(disk.path.join("sessions"), home.create_parent("sessions")).unwrap();
        symlink(disk.path.join(LOG_PATH), home.create_parent("again")).unwrap();
        symlink(&home.path, disk.create_parent("sessions/loop")).unwrap();
        let history = home.scan_home();
        assert_references(&history, &[1]);
        assert_eq!(history.log_count, 1);
    }

    #[test]
    fn a_dangling_link_is_unreadable_where_logs_could_be() {
        for name in
            ["sessions", "sessions/--work--", LOG_PATH, "old", "plugin/logs.sqlite", "storages/automation"]
        {
            let home = TestDirectory::new();
            let link = home.create_parent(name);
            symlink(home.path.join("unmounted"), &link).unwrap();
            assert_eq!(get_unreadable_paths(&home.scan_home()), [link]);
        }
        let home = TestDirectory::new();
        symlink("gone", home.create_parent("skills/old")).unwrap();
        symlink("cycle", home.create_parent("skills/cycle")).unwrap();
        assert_references(&home.scan_home(), &[]);
    }

    #[test]
    fn a_link_from_sessions_to_an_empty_mount_point_is_unreadable() {
        let home = TestDirectory::new();
        let mount_point = TestDirectory::new();
        symlink(&mount_point.path, home.create_parent("sessions")).unwrap();
        assert_eq!(get_unreadable_paths(&home.scan_home()), [home.path.join("sessions")]);
    }

    #[test]
    fn fifos_and_devices_do_not_block_a_scan() {
        let home = TestDirectory::new();
        let create_fifo =
            |name| assert!(Command::new("mkfifo").arg(home.create_parent(name)).status().unwrap().success());
        create_fifo(LOG_PATH);
        symlink("/dev/zero", home.create_parent("zero")).unwrap();
        assert_references(&home.scan_home(), &[]);

        open_database(home.create_parent("db")).execute_batch("CREATE TABLE a (b)").unwrap();
        create_fifo("db-wal");
        create_fifo("cordis.patch.yml");
        assert_eq!(resolve_configuration(&home.path).unresolved.len(), 1);
        let expected = ["db", LOG_PATH].map(|name| home.path.join(name));
        assert_eq!(get_unreadable_paths(&home.scan_with_keep(&expected[1..])), expected);
    }
}
