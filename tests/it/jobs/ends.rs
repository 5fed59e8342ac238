//! Starting a job, and each way in which it can end.

use serde_json::{Value, json};

use super::{gate, start_gated};
use crate::support::{World, is_alive, kill, parent_of, pid, text};

/// One child stays in the job's group, and one leaves its session and ignores SIGTERM.
const BROOD: &str = "sleep 600 & echo $! > child; \
    fixture setsid sh -c 'trap \"\" TERM; echo $$ > stray; exec sleep 600' & \
    until [ -s stray ]; do sleep 0.01; done";

fn fate(result: &Value) -> Value {
    let task = &result["task"];
    json!([task["state"], task["exit_code"], task["signal"]])
}

fn assert_brood_is_gone(world: &World) {
    for file in ["child", "stray"] {
        assert!(!is_alive(world.await_line(file).parse().unwrap()), "the {file} lives on");
    }
}

#[test]
fn a_quick_job_answers_with_its_own_end() {
    let world = World::new();
    let mut mcp = world.mcp();
    for (command, end) in [
        ("true", json!(["completed", 0, null])),
        ("exit 3", json!(["failed", 3, null])),
        ("exit 124", json!(["failed", 124, null])),
        ("kill -TERM $$", json!(["failed", null, "SIGTERM"])),
        ("kill -KILL $$", json!(["failed", null, "SIGKILL"])),
        ("cat", json!(["completed", 0, null])),
    ] {
        let command = format!("echo $WORD; {command}");
        let arguments = json!({ "command": command, "env": { "WORD": "hi" }, "wait_secs": 60 });
        let ran = mcp.call("task_run", arguments);
        assert_eq!((fate(&ran), text(&ran["output"])), (end, "hi"), "{ran}");
        assert!(ran.get("hint").is_none() && ran.get("notices").is_none(), "{ran}");
    }
}

#[test]
fn a_stopped_job_is_stopped_even_if_it_exits_with_0() {
    let world = World::new();
    let mut mcp = world.mcp();
    let command = format!("trap 'exit 0' TERM; echo > trapped; {}", gate("job"));
    mcp.call("task_run", json!({ "name": "job", "command": command, "wait_secs": 0 }));
    world.await_line("trapped");
    let wait = mcp.begin("task_wait", json!({ "name": "job" }));
    assert_eq!(world.cli(&["stop", "job"]).code, 0);
    assert_eq!(fate(&mcp.finish(wait)), json!(["stopped", 0, null]));
    assert_eq!(world.cli(&["wait", "job"]).code, 1);
}

#[test]
fn a_job_whose_keeper_is_killed_is_lost_and_keeps_its_output() {
    let world = World::new();
    let mut mcp = world.mcp();
    let command = format!("echo so far; {}", gate("job"));
    let ran = mcp.call("task_run", json!({ "name": "job", "command": command, "wait_secs": 0 }));
    mcp.call("task_wait", json!({ "name": "job", "pattern": "so far" }));
    let wait = mcp.begin("task_wait", json!({ "name": "job" }));
    kill(parent_of(pid(&ran)));
    let waited = mcp.finish(wait);
    assert_eq!((fate(&waited), text(&waited["output"])), (json!(["lost", null, null]), "so far"));
    mcp.call("task_stop", json!({ "name": "job" }));
    assert!(!is_alive(pid(&ran)));
}

#[test]
fn a_timeout_ends_the_whole_tree_with_no_server_left() {
    let world = World::new();
    let command = format!("{BROOD}; trap 'exit 0' TERM; wait");
    let arguments = json!({ "name": "job", "command": command, "timeout_secs": 2, "wait_secs": 0 });
    world.mcp().call("task_run", arguments);
    let waited = world.mcp().call("task_wait", json!({ "name": "job" }));
    assert_eq!(waited["task"]["state"], "timed_out", "{waited}");
    assert!(text(&waited["task"]["reason"]).contains("timeout of 2s"), "{waited}");
    assert_brood_is_gone(&world);
    assert_ne!(world.cli(&["wait", "job"]).code, 0);
}

#[test]
fn the_task_file_gives_a_timeout_too() {
    let world = World::new();
    world.write("tasks.toml", "[tasks.slow]\nkind='job'\ncommand='sleep 600'\ntimeout='200ms'");
    let ensured = world.mcp().failure(json!({ "name": "slow" }));
    assert_eq!(fate(&ensured), json!(["timed_out", null, "SIGTERM"]));
}

#[test]
fn a_job_that_ends_takes_its_leftovers_along() {
    let world = World::new();
    let ran = world.mcp().call("task_run", json!({ "command": BROOD, "wait_secs": 60 }));
    assert_eq!(fate(&ran), json!(["completed", 0, null]));
    assert_brood_is_gone(&world);
}

#[test]
fn generated_names_are_readable_and_never_shared() {
    let world = World::new();
    let mut mcp = world.mcp();
    let calls = [(); 3].map(|()| mcp.begin("task_run", json!({ "command": "echo hello" })));
    let mut names = calls.map(|id| text(&mcp.finish(id)["task"]["name"]).to_owned());
    names.sort();
    assert_eq!(names, ["echo-hello", "echo-hello-2", "echo-hello-3"]);
}

#[test]
fn a_named_job_runs_once_at_a_time_and_is_a_task_like_any_other() {
    let world = World::new();
    let mut mcp = world.mcp();
    let first = start_gated(&mut mcp, "job", "echo done");
    let second = start_gated(&mut world.mcp(), "job", "echo done");
    assert_eq!((text(&second["status"]), pid(&second)), ("already_running", pid(&first)));
    let other = json!({ "name": "job", "command": "true" });
    assert!(mcp.refusal("task_run", other.clone(), "invalid_argument").contains("stop it first"));
    let listed = &mcp.call("task_list", json!({}))["tasks"][0];
    assert_eq!((text(&listed["kind"]), text(&listed["state"])), ("job", "running"));

    super::release(&world, "job");
    assert_eq!(mcp.call("task_run", other)["task"]["run"], 2);
    assert_eq!(mcp.call("task_logs", json!({ "name": "job", "previous": true }))["stdout"], "done");
}

#[test]
fn bad_arguments_start_nothing() {
    let world = World::new();
    let mut mcp = world.mcp();
    for arguments in [
        json!({ "command": " " }),
        json!({ "command": "true", "timeout_secs": -1 }),
        json!({ "command": "true", "wait_secs": 3601 }),
        json!({ "command": "true", "name": "a\nb" }),
    ] {
        mcp.refusal("task_run", arguments, "invalid_argument");
    }
    assert_eq!(mcp.call("task_list", json!({ "all": true }))["tasks"], json!([]));
}
