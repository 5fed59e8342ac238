//! A stop leaves nothing of the task, and touches nothing else.

use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{World, is_alive, parent_of, pid, signal, text};

#[test]
fn no_kind_of_child_escapes() {
    let world = World::new();
    world.write("child", "echo $$ > \"$1\"; exec sleep 600");
    world.write("deaf", "trap '' TERM; echo $$ > deaf.pid; while :; do sleep 1; done");
    let children = [
        ("plain", "sh child plain &"),
        ("session", "fixture setsid sh child session &"),
        ("orphan", "(sh child orphan &);"),
        ("both", "(fixture setsid sh child both &);"),
        ("bare", "(env -i /bin/sh child bare &);"),
        ("deaf.pid", "sh deaf &"),
        ("all", "(fixture setsid env -i /bin/sh child all &);"),
    ];
    let command: String = children.iter().map(|(_, start)| format!("{start} ")).collect();
    world.write("tasks.toml", format!("[tasks.t]\ncommand = '{command} wait'\nstop_timeout = 0.5"));
    let mut stranger =
        Command::new("sleep").arg("600").current_dir(&world.project).spawn().unwrap();
    let mut mcp = world.mcp();
    let sibling = mcp
        .call("task_ensure", json!({ "name": "sibling", "command": "sleep 600", "wait_secs": 0 }));
    let started = mcp.call("task_ensure", json!({ "name": "t", "wait_secs": 0 }));
    let pids: Vec<u32> =
        children.iter().map(|(file, _)| world.await_line(file).parse().unwrap()).collect();

    let stopped = mcp.call("task_stop", json!({ "name": "t" }));
    let left: Vec<_> =
        pids.into_iter().chain([pid(&started)]).filter(|&pid| is_alive(pid)).collect();
    let is_stranger_alive = stranger.try_wait().unwrap().is_none();
    stranger.kill().unwrap();
    stranger.wait().unwrap();
    assert_eq!(json!([stopped["status"], stopped["forced"]]), json!(["stopped", true]));
    assert_eq!(left, [0u32; 0]);
    assert!(is_stranger_alive && is_alive(pid(&sibling)));
    assert_eq!(
        mcp.call("task_stop", json!({ "name": "t" })),
        json!({ "status": "already_stopped", "name": "t" })
    );
}

#[test]
fn last_words_and_the_exit_code_are_kept_but_the_task_leaves_the_list() {
    let world = World::new();
    let mut mcp = world.mcp();
    let command = "trap 'echo bye; exit 4' INT; echo up; read never";
    mcp.call("task_ensure", json!({ "name": "t", "command": command, "ready_log": "up" }));
    assert_eq!(mcp.call("task_stop", json!({ "name": "t", "signal": "INT" })).get("forced"), None);
    let status = mcp.call("task_status", json!({ "name": "t" }));
    assert_eq!(
        (text(&status["task"]["state"]), &status["task"]["exit_code"]),
        ("stopped", &json!(4))
    );
    assert_eq!(status["output"], "up\nbye");
    assert_eq!(mcp.call("task_list", json!({})), json!({ "tasks": [] }));

    mcp.call("task_stop", json!({ "name": "t", "purge": true }));
    assert!(!std::path::Path::new(text(&status["task"]["log_path"])).exists());
    mcp.refusal("task_logs", json!({ "name": "t" }), "not_found");
}

#[test]
fn a_suspended_task_and_a_suspended_keeper_still_stop_gracefully() {
    let world = World::new();
    let mut mcp = world.mcp();
    let task = pid(
        &mcp.call("task_ensure", json!({ "name": "t", "command": "fixture http 127.0.0.1:0" }))
    );
    signal(task, Signal::STOP);
    signal(parent_of(task), Signal::STOP);
    assert_eq!(
        mcp.call("task_stop", json!({ "name": "t" })),
        json!({ "status": "stopped", "name": "t" })
    );
    assert!(!is_alive(task));
}

#[test]
fn the_stop_command_comes_first_and_sees_the_environment() {
    let world = World::new();
    world.write(
        "tasks.toml",
        r#"[tasks.t]
        command = "trap 'echo signal >> order; exit' USR1; echo up; read never"
        ready_log = "up"
        env.WHAT = "container"
        stop_signal = "USR1"
        stop_command = "echo $WHAT >> order""#,
    );
    world.cli(&["ensure", "t"]);
    assert_eq!(world.cli(&["stop", "t"]).code, 0);
    assert_eq!(world.read("order"), "container\nsignal\n");
}

#[test]
fn a_task_that_was_started_by_a_task_is_not_swept_with_it() {
    let world = World::new();
    let mut mcp = world.mcp();
    let command = "taskward ensure inner -- fixture http 127.0.0.1:0; read never";
    mcp.call(
        "task_ensure",
        json!({ "name": "outer", "command": command, "ready_log": "inner +ready" }),
    );
    assert_eq!(mcp.call("task_status", json!({ "name": "outer" }))["task"].get("ports"), None);
    assert_eq!(mcp.call("task_stop", json!({ "name": "outer" })).get("forced"), None);
    assert_eq!(mcp.call("task_ensure", json!({ "name": "inner" }))["status"], "already_running");
}

#[test]
fn a_task_that_forks_500_children_while_it_is_stopped_leaves_none() {
    let world = World::new();
    world.write(
        "tasks.toml",
        r#"[tasks.t]
        command = "trap 'for i in {1..500}; do sleep 600 & echo $! >> pids; done; exit' TERM; echo up; read never"
        ready_log = "up"
        stop_timeout = 20"#,
    );
    world.cli(&["ensure", "t"]);
    assert_eq!(world.cli(&["stop", "t"]).code, 0);
    let pids = world.read("pids").lines().collect::<Vec<_>>().join(",");
    let states =
        Command::new("ps").args(["-o", "stat=,comm=", "-p", &pids]).output().unwrap().stdout;
    let states = String::from_utf8(states).unwrap();
    assert_eq!(pids.split(',').count(), 500);
    assert!(states.lines().all(|line| line.starts_with('Z')), "{states}");
}

#[test]
fn all_means_this_project_only() {
    let world = World::new();
    let mut mcp = world.mcp();
    let mut start = |name, cwd| {
        mcp.call(
            "task_ensure",
            json!({ "name": name, "command": "sleep 600", "cwd": cwd, "wait_secs": 0 }),
        )
    };
    let (own, other) =
        (start("a", world.project.clone()), start("b", world.other_project("other")));
    assert_eq!(
        mcp.call("task_stop", json!({ "all": true })),
        json!({ "status": "stopped", "names": ["a"] })
    );
    assert!(!is_alive(pid(&own)) && is_alive(pid(&other)));
}

#[test]
fn a_stop_that_overtakes_a_restart_is_the_reason() {
    let world = World::new();
    let command = "trap 'echo > asked' TERM; echo up; until [ -e go ]; do sleep 0.05; done";
    world.write(
        "tasks.toml",
        format!("[tasks.t]\ncommand = {command:?}\nready_log = 'up'\nstop_timeout = 60"),
    );
    let mut mcp = world.mcp();
    mcp.call("task_ensure", json!({ "name": "t" }));
    mcp.call("task_ensure", json!({ "name": "t", "force": true, "wait_secs": 0 }));
    world.await_line("asked");
    mcp.call("task_stop", json!({ "name": "t", "signal": "KILL" }));
    let task = mcp.call("task_status", json!({ "name": "t" }))["task"].take();
    assert_eq!((&task["run"], &task["reason"]), (&json!(1), &json!("stopped on request")));
}

#[test]
fn a_stop_command_that_failed_is_told_of() {
    let world = World::new();
    world.write(
        "tasks.toml",
        "[tasks.t]\ncommand = 'exec sleep 600'\nstop_command = 'echo no engine >&2; false'",
    );
    world.json(&["ensure", "t", "--wait-secs", "0"]);
    let said = world.cli(&["down"]).stderr;
    assert!(
        said.contains("the stop_command of t failed with exit code 1: \"no engine\""),
        "{said}"
    );
    assert!(world.cli(&["list"]).stdout.contains("stopped on request"));

    let started = world.json(&["ensure", "t", "--wait-secs", "0"]);
    crate::support::kill(crate::support::parent_of(pid(&started)));
    let stopped = world.json(&["stop", "t"]);
    assert!(stopped["hint"].to_string().contains("exit code 1: \\\"no engine"), "{stopped}");
    assert!(!is_alive(pid(&started)));
}

#[test]
fn the_stop_command_of_a_lost_task_runs_once_with_its_variables() {
    let world = World::new();
    world.write(".env", "BOX=shop");
    world.write(
        "tasks.toml",
        "[tasks.t]\ncommand = 'exec fixture http 127.0.0.1:$PORT'\nport = 'auto'\nenv_file = '.env'\n\
         stop_command = 'echo $BOX $PORT >>stopped'",
    );
    let lose = || {
        let started = world.json(&["ensure", "t"]);
        crate::support::kill(crate::support::parent_of(pid(&started)));
        crate::support::kill(pid(&started));
        format!("shop {}\n", started["task"]["ports"][0])
    };
    let line = lose();
    assert_eq!(world.json(&["stop", "t"]), json!({ "status": "stopped", "name": "t" }));
    assert_eq!(world.json(&["down"])["status"], "already_stopped");
    lose();
    assert_eq!(world.read("stopped"), line);
    assert_eq!(world.json(&["ensure", "t"])["task"]["state"], "ready");
    assert_eq!(world.read("stopped"), line.repeat(2));
}
