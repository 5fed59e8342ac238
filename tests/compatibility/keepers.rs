//! One version controls the running keepers of another.

use std::path::Path;

use serde_json::json;

use crate::{
    steps::{
        Follower, SERVER, assert_keeper_is, complete_mcp_task, ensure_web, listed, start_job,
        tasks_client, url, world_with,
    },
    support::{eventually, fetch, is_alive, kill, pid, text},
};

pub fn tasks_are_read_and_stopped(starter: &Path, successor: &Path) {
    let mut world = world_with(starter);
    let web = ensure_web(&mut world.mcp(), None);
    let job = start_job(&mut world.mcp(), None);
    world.cli(&["run", "--name", "done", "--wait-secs", "60", "--", "echo broke >&2; exit 4"]);
    assert_keeper_is(starter, &web);

    world.program = successor.into();
    let mut mcp = world.mcp();
    assert_eq!(
        listed(&mut mcp, json!({}), &["name", "kind", "state", "exit_code"]),
        json!([
            ["done", "job", "failed", 4],
            ["job", "job", "running", null],
            ["web", "service", "ready", null],
        ])
    );
    let status = mcp.call("task_status", json!({ "name": "web" }));
    for field in ["command", "cwd", "run", "pid", "started_at", "url", "ports"] {
        assert_eq!(status["task"][field], web["task"][field], "{field}");
    }
    assert_eq!(mcp.call("task_logs", json!({ "name": "job" }))["stdout"], "begun");
    assert_eq!(mcp.call("task_logs", json!({ "name": "done" }))["stderr"], "broke");

    assert_eq!(mcp.call("task_stop", json!({ "name": "job" }))["status"], "stopped");
    assert_eq!(world.json(&["down"])["names"], json!(["web"]));
    assert!(!is_alive(pid(&job)) && !is_alive(pid(&web)));

    world.program = starter.into();
    assert_eq!(world.json(&["status", "web"])["task"]["state"], "stopped");
}

pub fn a_service_is_found_checked_restarted_and_stopped(released: &Path, current: &Path) {
    let mut world = world_with(released);
    let first = ensure_web(&mut world.mcp(), None);

    world.program = current.into();
    let mut mcp = world.mcp();
    let found = ensure_web(&mut mcp, None);
    assert_eq!((text(&found["status"]), pid(&found)), ("already_running", pid(&first)));
    assert_eq!(found["task"].get("stale"), None);
    assert_keeper_is(released, &found);

    assert_eq!(mcp.call("task_check", json!({ "name": "web" }))["verdict"], "ok");
    world.write("status", "500");
    assert_eq!(mcp.call("task_check", json!({ "name": "web" }))["verdict"], "broken");
    world.write("status", "200");

    let second = world.json(&["restart", "web"]);
    assert_eq!((text(&second["status"]), &second["task"]["run"]), ("restarted", &json!(2)));
    assert_eq!(fetch(url(&first)), format!("hello{}", pid(&second)));

    let third = mcp.call("task_ensure", json!({ "name": "web", "env": { "GREETING": "again" } }));
    assert_eq!((text(&third["status"]), &third["changed"]), ("restarted", &json!(["env"])));
    assert_eq!(fetch(url(&first)), format!("again{}", pid(&third)));

    assert_eq!(mcp.call("task_stop", json!({ "name": "web" }))["status"], "stopped");
    assert!(![first, second, third].iter().map(pid).any(is_alive));
}

pub fn a_job_is_read_followed_fed_and_awaited(released: &Path, current: &Path) {
    let mut world = world_with(released);
    let mut old = world.mcp();
    let command = "echo one; while read -r line; do echo \"got $line\"; done; echo bye >&2; exit 3";
    old.call(
        "task_run",
        json!({ "name": "job", "command": command, "interactive": true, "wait_secs": 0 }),
    );
    let begun = old.call("task_wait", json!({ "name": "job", "pattern": "one" }));
    assert_keeper_is(released, &begun);
    drop(old);

    world.program = current.into();
    let mut mcp = world.mcp();
    let follower = Follower::start(&world, "job");
    assert_eq!(follower.next_line(), "one");
    mcp.call("task_input", json!({ "name": "job", "input": "two" }));
    assert_eq!(follower.next_line(), "got two");
    let cursor = &begun["cursor"];
    assert_eq!(
        mcp.call("task_logs", json!({ "name": "job", "cursor": cursor }))["stdout"],
        "got two"
    );
    let matched = mcp.call("task_wait", json!({ "name": "job", "pattern": ".", "cursor": cursor }));
    assert_eq!((text(&matched["outcome"]), text(&matched["output"])), ("matched", "got two"));

    let wait = mcp.begin("task_wait", json!({ "name": "job", "wait_secs": 3600 }));
    mcp.call("task_input", json!({ "name": "job", "eof": true }));
    let waited = mcp.finish(wait);
    assert_eq!((text(&waited["outcome"]), &waited["task"]["exit_code"]), ("exited", &json!(3)));
    assert_eq!(waited["output"], "one\ngot two\nbye");
    assert_eq!(follower.next_line(), "bye");
    follower.assert_ends();
    assert_eq!(world.cli(&["wait", "job"]).code, 3);
}

pub fn a_terminal_takes_input_and_signals(released: &Path, current: &Path) {
    let mut world = world_with(released);
    let command = "trap 'exit 5' INT; read -r line; test -t 0 && echo \"got $line\"; \
                   while :; do sleep 0.05; done";
    world.cli(&["run", "--name", "repl", "--pty", "--wait-secs", "0", "--", command]);

    world.program = current.into();
    let mut mcp = world.mcp();
    mcp.call("task_input", json!({ "name": "repl", "input": "hello" }));
    let answered = mcp.call("task_wait", json!({ "name": "repl", "pattern": "^got" }));
    assert_eq!(answered["output"], "got hello");
    assert_keeper_is(released, &answered);
    mcp.call("task_input", json!({ "name": "repl", "signal": "INT" }));
    assert_eq!(mcp.call("task_wait", json!({ "name": "repl" }))["task"]["exit_code"], 5);
}

/// The entry sets many keys, since a key that is stored differently would read as a change.
pub fn a_declared_stack_is_left_alone_and_keeps_its_restart_policy(
    released: &Path,
    current: &Path,
) {
    let mut world = world_with(released);
    world.write(".env", "GREETING=hello");
    let tasks = format!(
        r#"
        [tasks.seed]
        kind = "job"
        command = ["sh", "-c", "echo seeded >> seeds"]
        timeout = "1h"

        [tasks.web]
        command = "{SERVER}"
        description = "The site"
        port = "auto"
        env = {{ MODE = "test" }}
        env_file = ".env"
        depends_on = ["seed"]
        ready_http = "/"
        ready_log = "listening"
        health_http = "/"
        health_interval = "1m"
        restart = "on_failure"
        max_restarts = 3
        watch = ["src/**"]
        stop_signal = "HUP"
        stop_timeout = "30s"
        stop_command = "echo asked > stop-command"
        idle_timeout = "1h"
        log_limit = "2MiB"
        on_exit = "true"
        "#
    );
    world.write("tasks.toml", tasks);
    assert_eq!(world.cli(&["up", "-d"]).code, 0);
    let first = world.json(&["status", "web"]);

    world.program = current.into();
    let mut mcp = world.mcp();
    assert_eq!(
        listed(&mut mcp, json!({}), &["name", "state", "stale"]),
        json!([["seed", "completed", null], ["web", "ready", null]])
    );
    assert_eq!(world.cli(&["up", "-d"]).code, 0);
    let found = mcp.call("task_ensure", json!({ "name": "web" }));
    assert_eq!((text(&found["status"]), pid(&found)), ("already_running", pid(&first)));
    assert_eq!(world.read("seeds"), "seeded\n");

    kill(pid(&first));
    eventually("it is ready again", || {
        listed(&mut mcp, json!({}), &["name", "state", "restarts"])[1] == json!(["web", "ready", 1])
    });
    let second = mcp.call("task_status", json!({ "name": "web" }));
    assert_keeper_is(released, &second);
    assert_eq!(fetch(url(&first)), format!("hello{}", pid(&second)));

    assert_eq!(world.json(&["down"])["names"], json!(["web"]));
    assert_eq!(world.read("stop-command"), "asked\n");
}

pub fn an_mcp_task_is_answered(released: &Path, current: &Path) {
    let mut world = world_with(released);
    let cursor = start_job(&mut world.mcp(), None)["cursor"].take();
    let wait = json!({ "name": "job", "cursor": cursor });
    let id = tasks_client(&world).result("task_wait", wait)["taskId"].take();

    world.program = current.into();
    assert_eq!(complete_mcp_task(&world, text(&id), &world)["output"], "ended");
}
