use std::{
    fs::{self, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::Path,
};

use super::*;
use crate::os::files::is_private_dir;

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().mode() & 0o777
}

#[test]
fn the_format_is_the_documented_one() {
    let mut log = Fixture::new(NO_LIMIT);
    log.writer = Writer::open(log.log.clone(), 0x1234, NO_LIMIT);
    assert!(!log.log.dir.exists());
    let before = crate::task::Timestamp::now();
    log.out("ab");
    log.err("c\n");
    let data = log.log.dir.join("0000000000001234.log");
    assert_eq!(log.log.newest_file().as_ref(), Some(&data));
    assert_eq!(fs::read(&data).unwrap(), b"abc\n");
    let index = fs::read(data.with_extension("idx")).unwrap();
    let words: Vec<u64> = index.as_chunks().0.iter().map(|&w| u64::from_le_bytes(w)).collect();
    assert_eq!([words[0], words[1] & 0xff, words[2], words[3] & 0xff], [0x1234, 2, 0x1236, 1 | 4]);
    assert!(words[1] >> 8 >= before.millis());
    assert_eq!(log.reader().last_output_at().unwrap().millis(), words[3] >> 8);
    assert_eq!(log.log.bytes_on_disk(), 36);
    let paths = [log.log.dir.parent().unwrap(), &log.log.dir, &data, &data.with_extension("idx")];
    assert_eq!(paths.map(mode), [0o700, 0o700, 0o600, 0o600]);
}

#[test]
fn rotation_keeps_most_of_the_limit_and_reports_the_rest() {
    let mut log = Fixture::new(64 * 1024);
    (0..50).for_each(|step| log.out(numbered(step * 1000..(step + 1) * 1000)));
    assert!((56 * 1024..=64 * 1024).contains(&log.log.bytes_on_disk()));
    let (raw, next) = log.reader().raw(0, usize::MAX);
    assert!(numbered(0..50_000).as_bytes().ends_with(&raw));
    assert_eq!(log.page(after(log.start())).skipped_bytes, next - raw.len() as u64);
    assert_eq!(log.page(last(50)).skipped_bytes, 0);
    log.writer.set_limit(16 * 1024);
    assert!(log.log.bytes_on_disk() <= 16 * 1024);
    log.out("on\n");
    assert!(log.text(last(2)).ends_with("on"));
}

#[test]
fn many_runs_share_a_segment() {
    let mut log = Fixture::new(NO_LIMIT);
    for run in 0..100 {
        log.writer = Writer::open(log.log.clone(), 0, NO_LIMIT);
        log.out(format!("run {run}"));
    }
    assert_eq!(lines_after(&log.finished(), log.start(), Colour::Drop).len(), 100);
    assert_eq!(fs::read_dir(&log.log.dir).unwrap().count(), 2);
}

#[test]
fn a_snapshot_outlives_its_files() {
    let log = Fixture::with("kept\n");
    let reader = log.reader();
    log.log.remove().unwrap();
    assert_eq!(merged(&reader.query(&last(9))), "kept");
    log.log.remove().unwrap();
}

#[test]
fn capture_resumes_after_a_cleaner() {
    let cleaners: [fn(&Log) -> std::io::Result<()>; 4] = [
        |log| fs::remove_dir_all(&log.dir),
        |log| fs::remove_dir_all(log.dir.parent().unwrap()),
        |log| fs::remove_file(log.data_path(0)),
        |log| fs::remove_file(log.index_path(0)),
    ];
    for cleaner in cleaners {
        let mut log = Fixture::with("gone\nhal");
        let partial = log.reader().end_cursor();
        cleaner(&log.log).unwrap();
        assert_eq!(log.page(last(9)).skipped_bytes, 8);
        log.out("f\nback\n");
        for (query, skipped) in [(last(9), 8), (after(log.start()), 8), (after(partial), 3)] {
            let page = log.page(query);
            assert_eq!((merged(&page), page.skipped_bytes), ("f\nback", skipped));
        }
    }
}

#[test]
fn a_full_disk_leaves_a_gap() {
    if !Path::new("/dev/full").exists() {
        return;
    }
    let mut log = Fixture::with("before\ncut sh");
    log.writer.fill_disk();
    log.out("ort\nlost\n");
    let page = log.page(after(log.start()));
    assert_eq!((merged(&page), page.skipped_bytes), ("before\ncut sh", 9));
    assert_eq!(log.writer.last_lines(), "before\ncut short\nlost");
    log.out("after\n");
    let next = log.page(after(page.cursor));
    assert_eq!((merged(&next), next.skipped_bytes), ("after", 0));
    assert_eq!(log.text(grep("sh$|^after", last(9))), "cut sh\nafter");
}

#[test]
fn a_damaged_index_is_a_gap_and_is_not_appended_to() {
    for damage in [&[][..], &[0xff; 7], &[0xff; 32]] {
        let mut log = Fixture::with("gone\n");
        fs::write(log.log.index_path(0), damage).unwrap();
        log.writer = Writer::open(log.log.clone(), 0, NO_LIMIT);
        log.out("new\n");
        let page = log.page(after(log.start()));
        assert_eq!((merged(&page), page.skipped_bytes), ("new", 5), "{damage:?}");
    }
}

#[test]
fn a_folder_that_is_not_private_is_neither_written_nor_read() {
    let mut log = Fixture::with("planted\n");
    let dir = log.log.dir.clone();
    let root = dir.parent().unwrap();
    for folder in [root, &dir] {
        let size = log.log.bytes_on_disk();
        fs::set_permissions(folder, Permissions::from_mode(0o755)).unwrap();
        log.writer = Writer::open(log.log.clone(), log.writer.end(), NO_LIMIT);
        log.out("secret\n");
        assert_eq!((log.text(last(9)).as_str(), log.log.newest_file()), ("", None));
        fs::set_permissions(folder, Permissions::from_mode(0o700)).unwrap();
        assert_eq!(log.log.bytes_on_disk(), size);
    }
    log.out("resumed\n");
    let page = log.page(last(9));
    assert_eq!((merged(&page), page.skipped_bytes), ("planted\nresumed", 14));
}

#[test]
fn a_linked_root_is_not_used_or_emptied() {
    let mut log = Fixture::with("theirs\n");
    let root = log.log.dir.parent().unwrap().to_owned();
    let elsewhere = root.with_file_name("elsewhere");
    fs::rename(&root, &elsewhere).unwrap();
    symlink(&elsewhere, &root).unwrap();
    assert!(
        is_private_dir(&elsewhere) && !is_private_dir(&root) && !is_private_dir(&root.join(""))
    );
    log.writer = Writer::open(log.log.clone(), 0, NO_LIMIT);
    log.out("secret\n");
    assert!(log.log.remove().is_err());
    assert_eq!(fs::read(elsewhere.join("task/0000000000000000.log")).unwrap(), b"theirs\n");
}

#[test]
fn another_users_folder_is_not_private() {
    let folder = TempDir::new().unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o700)).unwrap();
    assert!(is_private_dir(folder.path()));
    // Only root can give a folder away.
    if std::os::unix::fs::chown(&folder, Some(54321), None).is_ok() {
        assert!(!is_private_dir(folder.path()));
    }
}

#[test]
fn a_reader_beside_a_busy_writer_misses_nothing() {
    let Fixture { log, mut writer, _folder } = Fixture::new(1 << 20);
    let written = numbered(0..40_000);
    let (mut cursor, mut read) = (Cursor::at(&log, 0), String::new());
    std::thread::scope(|scope| {
        let chunks = written.as_bytes().chunks(37);
        let writing = scope.spawn(|| chunks.for_each(|chunk| writer.append(Stdout, chunk)));
        let mut was_finished = false;
        while !was_finished {
            was_finished = writing.is_finished();
            cursor = Reader::open(&log, 0, LogState::Growing).lines(cursor, Colour::Drop, |line| {
                read.extend([&line.text, "\n"]);
                ControlFlow::Continue(())
            });
        }
    });
    assert!(read == written);
}
