//! Which events in a watched folder restart a task.

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::PermissionsExt,
    process::Command,
    thread,
    time::{Duration, UNIX_EPOCH},
};

use crate::support::{World, eventually};

#[test]
fn a_touch_restarts_a_task_and_a_chmod_does_not() {
    let world = World::new();
    world.write("tasks.toml", "[tasks.t]\ncommand = 'exec sleep 600'\nwatch = ['*.txt']");
    let [chmodded, touched] = ["chmodded.txt", "touched.txt"].map(|name| world.write(name, ""));
    File::open(&touched).unwrap().set_modified(UNIX_EPOCH).unwrap();
    world.cli(&["ensure", "t"]);
    let task = || world.json(&["status", "t"])["task"].take();

    fs::set_permissions(&chmodded, Permissions::from_mode(0o755)).unwrap();
    // Nothing signals that no restart will come. The pause keeps the two changes in separate bursts.
    thread::sleep(Duration::from_secs(1));
    assert!(Command::new("touch").arg(&touched).status().unwrap().success());
    eventually("the touch restarts it", || task()["history"][0]["reason"] == "touched.txt changed");
    assert_eq!(task()["history"].as_array().unwrap().len(), 1, "{}", task());
}
