//! Which project a call means, and which tasks it can reach.

use std::{fs, os::unix::fs::symlink};

use serde_json::json;

use crate::support::{Mcp, World, fetch, pid, text};

const SERVER: &str = "fixture http 127.0.0.1:0";

#[test]
fn subdirectories_and_links_are_one_project_and_worktrees_are_two() {
    let world = World::new();
    world.write("src/deep/file", "");
    symlink(&world.project, world.root.join("link")).unwrap();
    world.write("../worktree/.git", "gitdir: elsewhere");
    let ensure = |dir: &str| {
        let mut command = world.command(&["mcp"]);
        command.current_dir(world.root.join(dir));
        Mcp::start(command).call("task_ensure", json!({ "name": "web", "command": SERVER }))
    };
    let first = ensure("project");
    assert_eq!([pid(&ensure("project/src/deep")), pid(&ensure("link"))], [pid(&first); 2]);
    let second = ensure("worktree");
    assert_ne!(fetch(text(&second["task"]["url"])), fetch(text(&first["task"]["url"])));
}

#[test]
fn long_paths_and_odd_names_work() {
    let world = World::new();
    let long = world.other_project(&["é".repeat(50), "x y".repeat(50), "z".repeat(120)].join("/"));
    let mut command = world.command(&["mcp"]);
    command.current_dir(&long).env("TASKWARD_HOME", long.join("state"));
    let mut mcp = Mcp::start(command);
    let names = ["..", "api/v2", "web:dev", "café", "Web", "web", "$(touch x)", &"n".repeat(100)];
    for name in names {
        assert_eq!(
            mcp.call("task_ensure", json!({ "name": name, "command": SERVER }))["status"],
            "started"
        );
    }
    assert_eq!(
        mcp.call("task_stop", json!({ "all": true }))["names"].as_array().unwrap().len(),
        names.len()
    );
}

#[test]
fn a_name_reaches_what_was_started_from_here_and_nothing_else() {
    let world = World::new();
    let (one, two, foreign) =
        (world.other_project("one"), world.other_project("two"), world.other_project("foreign"));
    world.cli(&["ensure", "secret", "--project", foreign.to_str().unwrap(), "--", SERVER]);
    let mut mcp = world.mcp();
    let started =
        mcp.call("task_ensure", json!({ "name": "web", "command": SERVER, "cwd": "../one" }));
    assert_eq!(started["task"]["project"], json!(one));
    assert_eq!(pid(&mcp.call("task_status", json!({ "name": "web" }))), pid(&started));
    assert!(mcp.refusal("task_stop", json!({ "name": "secret" }), "not_found").contains("web"));
    mcp.refusal("task_ensure", json!({ "name": "web" }), "not_found");

    mcp.call("task_ensure", json!({ "name": "web", "command": SERVER, "cwd": two }));
    let message = mcp.refusal("task_stop", json!({ "name": "web" }), "ambiguous");
    assert!(message.contains(one.to_str().unwrap()) && message.contains(two.to_str().unwrap()));
    assert_eq!(mcp.call("task_list", json!({}))["tasks"].as_array().unwrap().len(), 2);
    assert_eq!(mcp.call("task_list", json!({ "all": true }))["tasks"].as_array().unwrap().len(), 3);
}

#[test]
fn a_live_task_stays_put_when_a_task_file_appears_or_vanishes() {
    let world = World::new();
    let sub = world.write("sub/file", "").parent().unwrap().to_owned();
    let mut command = world.command(&["mcp", "--no-reload"]);
    command.current_dir(&sub);
    let mut mcp = Mcp::start(command);
    let before = mcp.call("task_ensure", json!({ "name": "before", "command": SERVER }));
    world.write("sub/tasks.toml", "[tasks]");
    let during = mcp.call("task_ensure", json!({ "name": "during", "command": SERVER }));
    for _ in 0..2 {
        for (name, started) in [("before", &before), ("during", &during)] {
            assert_eq!(
                pid(&mcp.call("task_ensure", json!({ "name": name, "command": SERVER }))),
                pid(started)
            );
        }
        assert_eq!(mcp.call("task_list", json!({}))["tasks"].as_array().unwrap().len(), 2);
        let _ = fs::remove_file(sub.join("tasks.toml"));
    }
}

#[test]
fn a_nested_project_does_not_reach_the_outer_one() {
    let world = World::new();
    world.write("sub/tasks.toml", "[tasks]");
    let mut mcp = world.mcp();
    let outer = mcp.call("task_ensure", json!({ "name": "web", "command": SERVER }));
    let inner = mcp.call("task_ensure", json!({ "name": "web", "command": SERVER, "cwd": "sub" }));
    assert_eq!(inner["status"], "started");
    assert_ne!(pid(&inner), pid(&outer));
}

#[test]
fn a_named_task_file_brings_its_own_project() {
    let world = World::new();
    let file = world.write("../elsewhere/dev.toml", format!("[tasks]\nweb = '{SERVER}'"));
    let result = world.json(&["ensure", "web", "--config", file.to_str().unwrap()]);
    assert_eq!(
        (text(&result["task"]["state"]), &result["task"]["cwd"]),
        ("ready", &json!(world.root.join("elsewhere")))
    );
    assert_eq!(world.json(&["list"])["tasks"], json!([]));
}

#[test]
fn the_tasks_of_a_deleted_project_can_be_read_and_purged_but_not_started() {
    let world = World::new();
    let gone = world.other_project("gone");
    let mut mcp = world.mcp();
    let job = json!({ "name": "job", "command": "echo result", "cwd": gone, "wait_secs": 60 });
    mcp.call("task_run", job.clone());
    std::fs::remove_dir_all(&gone).unwrap();
    assert_eq!(mcp.call("task_logs", json!({ "name": "job", "cwd": gone }))["stdout"], "result");
    assert!(mcp.refusal("task_run", job, "invalid_argument").contains("does not exist"));
    assert_eq!(world.cli(&["stop", "job", "--purge", "--project", gone.to_str().unwrap()]).code, 0);
    mcp.refusal("task_logs", json!({ "name": "job" }), "not_found");
}
