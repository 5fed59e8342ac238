//! Races, each held still at the moment that matters.

use std::{
    fs::{self, File},
    path::Path,
    process::{Child, Stdio},
};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::census::is_suspended;
use crate::support::{World, eventually, is_alive, kill, parent_of, pid, signal, text};

/// It ends after a stop signal only once the file `go` exists.
const LINGERS: &str =
    "trap 'until test -e go; do sleep 0.02; done; exit' TERM; echo up; while :; do sleep 0.1; done";
const ENDS_ON_GO: &str = "until test -e go; do sleep 0.02; done; exit 3";

#[test]
fn a_wait_resumes_a_suspended_keeper() {
    let world = World::new();
    let started = world.json(&["run", "--name", "t", "--wait-secs", "0", "--", ENDS_ON_GO]);
    suspend(parent_of(pid(&started)));
    world.write("go", "");
    assert_eq!(world.json(&["wait", "t", "--wait-secs", "30"])["task"]["exit_code"], 3);
}

#[test]
fn a_keeper_suspended_after_writing_its_end_holds_up_neither_start_nor_purge() {
    for (words, run) in [(&["ensure", "t"][..], Some(2)), (&["stop", "t", "--purge"], None)] {
        let world = World::new();
        let keeper = resting_keeper(&world);
        suspend(keeper);
        // It will leave as soon as it wakes, and the record is as if it had said so already.
        signal(keeper, Signal::TERM);
        let path = world.status_file("t");
        let mut record = read(&path);
        record["state"] = "stopped".into();
        fs::write(&path, record.to_string()).unwrap();

        let answer = world.json(words);
        assert_eq!(answer.get("error"), None);
        assert_eq!((answer["task"]["run"].as_u64(), path.exists()), (run, run.is_some()));
    }
}

#[test]
fn a_reload_that_set_out_before_a_stop_does_not_undo_it() {
    let world = World::new();
    let task_file = |version: u32| {
        let keys = format!("ready_log = 'up'\nstop_timeout = 60\nenv = {{ V = '{version}' }}");
        world.write("tasks.toml", format!("[tasks.t]\ncommand = {LINGERS:?}\n{keys}"));
    };
    task_file(1);
    let mut mcp = world.mcp();
    mcp.call("task_ensure", json!({ "name": "t" }));
    let path = world.status_file("t");
    let is_reloading = || File::open(path.with_file_name("turn")).unwrap().try_lock().is_err();

    // The reload needs this after it has decided to restart the task, and before it does so.
    let admission = File::open(world.state().join("admission")).unwrap();
    admission.lock().unwrap();
    task_file(2);
    eventually("the reload has the turn", is_reloading);
    let stop = begin(&world, &["stop", "t"]);
    eventually("it is stopping", || read(&path)["state"] == "stopping");
    admission.unlock().unwrap();
    eventually("the reload is over", || !is_reloading());
    world.write("go", "");

    assert_eq!(finish(stop)["status"], "stopped");
    assert_eq!((&read(&path)["state"], &read(&path)["run"]), (&json!("stopped"), &json!(1)));
}

#[test]
fn a_stop_that_a_purge_overtakes_succeeds_and_leaves_a_namesake_alone() {
    for has_namesake in [false, true] {
        let world = World::new();
        let start = ["ensure", "t", "--ready-log", "up", "--", LINGERS];
        let keeper = parent_of(pid(&world.json(&start)));
        let stop = begin(&world, &["stop", "t"]);
        eventually("it is stopping", || read(&world.status_file("t"))["state"] == "stopping");
        suspend(stop.id());
        // So that no answer about the end is waiting for the stop when it wakes.
        kill(keeper);
        world.write("go", "");
        world.json(&["stop", "t", "--purge"]);
        let namesake = has_namesake.then(|| pid(&world.json(&start)));
        signal(stop.id(), Signal::CONT);

        let stopped = finish(stop);
        assert_eq!(stopped["status"], "stopped", "{stopped}");
        assert!(namesake.is_none_or(is_alive));
    }
}

#[test]
fn a_namesake_does_not_repeat_the_revisions_that_a_waiter_may_have_seen() {
    let world = World::new();
    let [first, second] = [(); 2].map(|()| {
        world.json(&["run", "--name", "t", "--wait-secs", "0", "--", "exec sleep 600"]);
        let revision = read(&world.status_file("t"))["revision"].take();
        world.json(&["stop", "t", "--purge"]);
        revision
    });
    assert_ne!(first, second);
}

#[test]
fn a_waiter_that_slept_through_a_new_start_gets_the_end_of_its_own_run() {
    let world = World::new();
    let mut mcp = world.mcp();
    let arguments = json!({ "name": "t", "command": ENDS_ON_GO, "wait_secs": 50 });
    mcp.meta = json!({ "progressToken": 1 });
    let run = mcp.begin("task_run", arguments);
    eventually("the call is waiting", || {
        mcp.request("ping", json!({}));
        mcp.others.iter().any(|it| it["params"]["message"] == "t: running")
    });
    suspend(mcp.server.id());
    world.write("go", "");
    world.json(&["wait", "t"]);
    world.json(&["run", "--name", "t", "--wait-secs", "0", "--", "sleep 600"]);
    signal(mcp.server.id(), Signal::CONT);
    let task = mcp.finish(run)["task"].take();
    assert_eq!((&task["run"], &task["exit_code"]), (&json!(1), &json!(3)));
}

#[test]
fn a_stop_clears_the_socket_of_a_keeper_that_was_killed_between_runs() {
    let world = World::new();
    kill(resting_keeper(&world));
    let path = world.status_file("t");
    assert!(path.with_file_name("sock").exists());
    world.json(&["stop", "t"]);
    assert!(!path.with_file_name("sock").exists());
}

#[test]
fn a_lost_task_is_not_pruned_while_its_processes_live() {
    let world = World::new();
    let started = world.json(&["ensure", "t", "--wait-secs", "0", "--", "exec sleep 600"]);
    kill(parent_of(pid(&started)));
    world.mcp().call("task_list", json!({}));
    world.settings("[limits]\nretention = 0.001");
    world.json(&["list"]);
    let stopped = world.json(&["stop", "t"]);
    if is_alive(pid(&started)) {
        kill(pid(&started));
    }
    assert_eq!(text(&stopped["status"]), "stopped");
}

#[test]
fn a_purge_removes_what_a_killed_writer_left_half_written() {
    let world = World::new();
    world.json(&["run", "--name", "t", "--wait-secs", "30", "--", "true"]);
    let litter = world.write(world.status_file("t").with_file_name(".tmpAbCdEf"), "{");
    world.json(&["stop", "t", "--purge"]);
    assert!(!litter.parent().unwrap().exists());
}

/// The keeper of a task `t` that is between runs.
fn resting_keeper(world: &World) -> u32 {
    world.write("tasks.toml", "[tasks.t]\ncommand = 'exit 3'\nwatch = ['never']");
    assert_eq!(world.json(&["ensure", "t"])["task"]["state"], "backoff");
    read(&world.status_file("t"))["keeper"]["pid"].as_u64().unwrap() as u32
}

fn suspend(pid: u32) {
    signal(pid, Signal::STOP);
    eventually("the process is suspended", || is_suspended(pid));
}

fn read(status_file: &Path) -> Value {
    serde_json::from_slice(&fs::read(status_file).unwrap()).unwrap()
}

fn begin(world: &World, words: &[&str]) -> Child {
    world.command(&["--json"]).args(words).stdout(Stdio::piped()).spawn().unwrap()
}

fn finish(command: Child) -> Value {
    serde_json::from_slice(&command.wait_with_output().unwrap().stdout).unwrap()
}
