//! What a released version has stored opens whole.

use std::path::Path;

use serde_json::{Value, json};

use crate::{
    served::{Served, token},
    steps::{assert_notice_of_job, ensure_web, listed, start_job, url, world_with},
    support::{Mcp, World, eventually, fetch, is_alive, kill, parent_of, pid, text},
};

/// The documented facts of a task that has ended, and its output.
fn stored_facts(mcp: &mut Mcp, name: &str) -> Value {
    let task = mcp.call("task_status", json!({ "name": name }))["task"].take();
    let fields = [
        "name",
        "command",
        "cwd",
        "alive",
        "state",
        "kind",
        "run",
        "started_at",
        "ended_at",
        "exit_code",
        "signal",
        "log_path",
    ];
    let logs = mcp.call("task_logs", json!({ "name": name, "timestamps": true }));
    json!([fields.map(|field| &task[field]), logs["stdout"], logs["stderr"]])
}

pub fn ended_tasks_keep_their_ends_and_logs(released: &Path, current: &Path) {
    let mut world = world_with(released);
    let mut old = world.mcp();
    let mut run = |mut job: Value| {
        job["wait_secs"] = 60.into();
        old.call("task_run", job)
    };
    let first = run(json!({ "name": "build", "command": "echo first run" }));
    run(json!({ "name": "build", "command": "echo second run; echo broke >&2; exit 3" }));
    run(json!({ "name": "api/v2 é", "command": "echo fine" }));
    run(json!({ "name": "killed", "command": "kill -KILL $$" }));
    run(json!({ "name": "slow", "command": "sleep 600", "timeout_secs": 0.1 }));
    start_job(&mut old, None);
    old.call("task_stop", json!({ "name": "job" }));
    let web = ensure_web(&mut old, None);
    old.call("task_wait", json!({ "name": "web", "pattern": "listening" }));
    kill(parent_of(pid(&web)));
    let names = ["api/v2 é", "build", "job", "killed", "slow", "web"];
    let before = names.map(|name| stored_facts(&mut old, name));
    drop(old);

    world.program = current.into();
    let mut mcp = world.mcp();
    assert_eq!(
        listed(&mut mcp, json!({ "all": true }), &["name", "state", "run"]),
        json!([
            ["api/v2 é", "completed", 1],
            ["build", "failed", 2],
            ["job", "stopped", 1],
            ["killed", "failed", 1],
            ["slow", "timed_out", 1],
            ["web", "lost", 1],
        ])
    );
    assert_eq!(names.map(|name| stored_facts(&mut mcp, name)), before);
    let previous = mcp.call("task_logs", json!({ "name": "build", "previous": true }));
    assert_eq!(previous["stdout"], "first run");
    let since = mcp.call("task_logs", json!({ "name": "build", "cursor": first["cursor"] }));
    assert_eq!((text(&since["stdout"]), text(&since["stderr"])), ("second run", "broke"));

    // The stored definition starts the lost service again, on its port and without its survivor.
    let again = mcp.call("task_ensure", json!({ "name": "web" }));
    assert_eq!((text(&again["previous"]["state"]), &again["task"]["run"]), ("lost", &json!(2)));
    assert_eq!(fetch(url(&web)), format!("hello{}", pid(&again)));
    assert!(!is_alive(pid(&web)));
}

pub fn an_unobserved_end_is_still_news(released: &Path, current: &Path) {
    let mut world = world_with(released);
    world.cli(&["run", "--name", "observed", "--wait-secs", "60", "--", "exit 4"]);
    start_job(&mut world.mcp(), None);
    world.write("go", "");
    eventually("the job has ended", || world.json(&["status", "job"])["task"]["alive"] == false);

    world.program = current.into();
    assert_notice_of_job(&mut world.mcp());
}

pub fn tokens_keep_their_scopes(released: &Path, current: &Path) {
    let mut world = world_with(released);
    let reader = token(&world, "reader", "read", &["--expires", "30d", "--project", "."]);
    let writer = token(&world, "writer", "write", &[]);
    let revoked = token(&world, "revoked", "write", &[]);
    assert_eq!(world.cli(&["token", "revoke", "revoked"]).code, 0);
    let before = token_facts(&world);

    world.program = current.into();
    assert_eq!((before.len(), token_facts(&world)), (2, before));
    let served = Served::start(&world, &[]);
    let job = json!({ "name": "job", "command": "echo done", "wait_secs": 60 });
    assert_eq!(served.call(&writer, "task_run", job.clone())["output"], "done");
    assert_eq!(served.call(&reader, "task_logs", json!({ "name": "job" }))["stdout"], "done");
    let refused = served.begin(&reader, "task_run", &job);
    assert_eq!(refused.status, 403);
    assert_eq!(served.rpc(&revoked, "ping", json!({})).status, 401);
}

fn token_facts(world: &World) -> Vec<[Value; 5]> {
    let fields = ["name", "scope", "project", "created_at", "expires_at"];
    let tokens = world.json(&["token", "list"])["tokens"].take();
    tokens.as_array().unwrap().iter().map(|it| fields.map(|field| it[field].clone())).collect()
}

pub fn settings_still_bind(released: &Path, current: &Path) {
    let mut world = world_with(released);
    world.settings(
        r#"
        [policy]
        read_only = false
        declared_only = false
        allow = ['sleep \d+']
        sudo = false

        [limits]
        live_tasks = 1
        log_limit = "2MiB"
        total_logs = "100MiB"
        retention = "2d"
        "#,
    );
    let job = |command| json!({ "command": command, "wait_secs": 0 });
    world.mcp().call("task_run", job("sleep 600"));

    for program in [released, current] {
        world.program = program.into();
        world.mcp().refusal("task_run", job("touch hit"), "not_allowed");
        world.mcp().refusal("task_run", job("sleep 601"), "limit");
    }
}
