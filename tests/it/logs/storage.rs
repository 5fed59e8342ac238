//! The files of a log: their limits, and what happens when they cannot be written.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use serde_json::json;

use super::{log_file, logs, order, run, start_shell};
use crate::support::{Mcp, World, eventually, text};

fn log_folder(mcp: &mut Mcp) -> PathBuf {
    log_file(mcp).parent().unwrap().to_owned()
}

fn size(folder: &Path) -> u64 {
    fs::read_dir(folder).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum()
}

#[test]
fn a_flood_keeps_to_the_limit_and_keeps_its_end() {
    let world = World::new();
    world.settings("limits.log_limit = '1MiB'");
    let mut mcp = world.mcp();
    assert_eq!(run(&mut mcp, "seq 2000000")["task"]["exit_code"], 0);

    assert!((800 << 10..=1 << 20).contains(&size(&log_folder(&mut mcp))));
    assert_eq!(logs(&mut mcp, json!({ "tail": 2 }))["stdout"], "1999999\n2000000");
}

#[test]
fn the_files_of_pruned_tasks_are_deleted_and_those_of_live_ones_are_not() {
    for limit in ["retention = '1s'", "total_logs = '1MiB'"] {
        let world = World::new();
        let mut mcp = world.mcp();
        let live = json!({ "name": "live", "command": "seq 200000; cat", "ready_log": "^200000" });
        mcp.call("task_ensure", live);
        run(&mut mcp, "seq 200000");
        let folder = log_folder(&mut mcp);

        world.settings(&format!("limits.{limit}"));
        eventually("the log is pruned", || {
            mcp.call("task_run", json!({ "name": "later", "command": "true" }));
            !folder.exists()
        });
        assert_eq!(mcp.call("task_logs", json!({ "name": "live", "grep": "^1$" }))["stdout"], "1");
    }
}

#[test]
fn capture_resumes_after_a_cleaner_and_the_gap_is_reported() {
    let world = World::new();
    let mut mcp = world.mcp();
    let cursor = start_shell(&mut mcp)["cursor"].take();
    order(&mut mcp, "echo lost", "lost");
    fs::remove_dir_all(log_folder(&mut mcp).parent().unwrap()).unwrap();
    order(&mut mcp, "echo kept", "kept");

    for arguments in [json!({ "cursor": cursor }), json!({})] {
        let page = logs(&mut mcp, arguments);
        assert_eq!((text(&page["stdout"]), &page["skipped_bytes"]), ("kept", &json!(5)), "{page}");
    }
}

#[test]
fn the_last_lines_of_an_ended_task_outlive_its_files() {
    let world = World::new();
    let mut mcp = world.mcp();
    run(&mut mcp, "seq 1000; exit 4");
    fs::remove_dir_all(log_folder(&mut mcp)).unwrap();

    let page = logs(&mut mcp, json!({}));
    assert!(text(&page["stdout"]).ends_with("999\n1000"), "{page}");
    assert!(text(&page["hint"]).contains("deleted"), "{page}");
    assert_eq!(logs(&mut mcp, json!({ "tail": 2 }))["stdout"], "999\n1000");
}

#[test]
fn a_foreign_folder_is_neither_written_nor_read_and_blocks_nothing() {
    let plants: [fn(&Path, &Path); 2] = [
        |foreign, folder| symlink(foreign, folder).unwrap(),
        |foreign, folder| {
            fs::set_permissions(foreign, fs::Permissions::from_mode(0o777)).unwrap();
            fs::rename(foreign, folder).unwrap();
        },
    ];
    for plant in plants {
        let world = World::new();
        let mut mcp = world.mcp();
        let cursor = start_shell(&mut mcp)["cursor"].take();
        order(&mut mcp, "echo planted", "planted");
        let (folder, foreign) = (log_folder(&mut mcp), world.root.join("foreign"));
        fs::create_dir(&foreign).unwrap();
        for file in fs::read_dir(&folder).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), foreign.join(file.file_name())).unwrap();
        }
        fs::remove_dir_all(&folder).unwrap();
        plant(&foreign, &folder);
        let planted = size(&folder);

        // Far more than a pipe holds, so that the task gets through only if it is drained.
        let input = "seq 1000000 1499999; echo >through";
        mcp.call("task_input", json!({ "name": "job", "input": input }));
        world.await_line("through");
        mcp.call("task_wait", json!({ "name": "job", "until": "quiet" }));
        let page = logs(&mut mcp, json!({ "cursor": cursor }));
        assert_eq!((text(&page["stdout"]), size(&folder)), ("", planted));
        assert_eq!(page["skipped_bytes"], 4_000_008, "{page}");

        fs::remove_dir_all(&folder).unwrap();
        order(&mut mcp, "echo kept", "kept");
        let page = logs(&mut mcp, json!({ "cursor": cursor }));
        assert_eq!((text(&page["stdout"]), &page["skipped_bytes"]), ("kept", &json!(4_000_008)));
    }
}

/// A limit on the size of files makes writes fail as they do on a full disk.
#[test]
fn writes_that_fail_leave_a_gap_and_the_task_runs_to_its_end() {
    let world = World::new();
    let script = "trap '' XFSZ; ulimit -f 64; exec taskward run --name job --wait-secs 50 -- 'seq 100000 399999'";
    let output = world.command_of(Path::new("sh"), &["-c", script]).output().unwrap();
    assert!(output.status.success(), "{output:?}");

    let mut mcp = world.mcp();
    assert_eq!(mcp.call("task_status", json!({ "name": "job" }))["task"]["exit_code"], 0);
    let page = logs(&mut mcp, json!({ "grep": "never" }));
    assert!(page["skipped_bytes"].as_u64().is_some_and(|bytes| bytes > 0), "{page}");
}
