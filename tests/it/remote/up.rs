//! `up` and its reloads, with entries on a host.

use rustix::process::Signal;

use super::Pair;
use crate::cli::Running;

const NEAR: &str = "[tasks.near]\ncommand = 'echo up; sleep 600'\nready_log = 'up'\n";

fn with_far(command: &str) -> String {
    format!("{NEAR}[tasks.far]\nhost = 'box'\ncommand = '{command}'\nready_log = 'up'")
}

#[test]
fn a_task_that_a_typo_broke_comes_back_when_that_is_mended() {
    let pair = Pair::new();
    pair.here.write("tasks.toml", with_far("echo up; sleep 600"));
    let mut up = Running::piped(&pair.here, &["up"]);
    up.expect("far  | up");
    pair.here.replace("tasks.toml", &with_far("exit 3"));
    up.expect("far  failed  exit code 3");
    pair.here.replace("tasks.toml", &with_far("echo up again; sleep 600"));
    up.expect("far  | up again").signal(Signal::INT);
    up.finish();
    assert_eq!(pair.there.json(&["status", "far"])["task"]["state"], "stopped");
}

#[test]
fn ctrl_c_stops_what_a_reload_added_and_names_what_that_had_detached() {
    let pair = Pair::new();
    pair.here.write("tasks.toml", NEAR);
    let mut up = Running::piped(&pair.here, &["up"]);
    up.expect("near | up");
    pair.here.replace("tasks.toml", &with_far("(sleep 601 &); echo up; exec sleep 600"));
    up.expect("far  | up").signal(Signal::INT);
    up.expect("stopped far, near").expect("also ended: ").finish();
    assert_eq!(pair.there.json(&["status", "far"])["task"]["state"], "stopped");
}
