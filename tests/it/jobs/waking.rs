//! The routes that reach an agent whose turn is over: MCP tasks, the Codex queue and `on_exit`.

use std::{
    env,
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
};

use serde_json::{Value, json};

use super::{gate, in_thread, release, start_gated};
use crate::support::{Mcp, World, eventually, is_alive, kill, parent_of, pid, text};

fn tasks_client(world: &World) -> Mcp {
    let capabilities = json!({ "extensions": { "io.modelcontextprotocol/tasks": {} } });
    Mcp::start_stateless(world.command(&["mcp"]), capabilities)
}

fn wait_as_task(mcp: &mut Mcp, arguments: Value) -> String {
    let result = mcp.result("task_wait", arguments);
    assert_eq!((text(&result["resultType"]), text(&result["status"])), ("task", "working"));
    text(&result["taskId"]).to_owned()
}

fn poll(mcp: &mut Mcp, id: &str) -> Value {
    mcp.request("tasks/get", json!({ "taskId": id }))["result"].take()
}

#[test]
fn a_later_server_answers_for_the_run_that_was_waited_for() {
    let world = World::new();
    let name = "a-very-long-name-".repeat(5);
    let mut first = tasks_client(&world);
    let ran = start_gated(&mut first, &name, "echo first run; exit 3");
    assert!(text(&ran["hint"]).contains("to be woken"), "{ran}");
    let id = wait_as_task(&mut first, json!({ "name": name }));
    assert!(id.len() <= 128 && id.chars().all(|c| c.is_ascii_graphic()), "{id}");
    kill(first.server.id());

    let mut later = tasks_client(&world);
    assert_eq!(poll(&mut later, &id)["status"], "working");
    release(&world, &name);
    world.cli(&["run", "--name", &name, "--wait-secs", "0", "--", "echo second run; sleep 600"]);
    let polled = poll(&mut later, &id);
    let waited = &polled["result"]["structuredContent"];
    assert_eq!((text(&polled["status"]), text(&waited["output"])), ("completed", "first run"));
    assert_eq!((&waited["task"]["run"], &waited["task"]["exit_code"]), (&json!(1), &json!(3)));
    assert_eq!(waited.get("notices"), None);
}

#[test]
fn a_task_keeps_its_cursor_and_ends_when_the_job_is_lost() {
    let world = World::new();
    let mut mcp = tasks_client(&world);
    let command = "echo old; echo new; exec sleep 600";
    let ran = mcp.call("task_run", json!({ "name": "job", "command": command, "wait_secs": 0 }));
    mcp.call("task_wait", json!({ "name": "job", "pattern": "new" }));
    let cursor = mcp.call("task_wait", json!({ "name": "job", "pattern": "old" }))["cursor"].take();
    let id = wait_as_task(&mut mcp, json!({ "name": "job", "cursor": cursor }));
    kill(parent_of(pid(&ran)));
    let waited = &poll(&mut mcp, &id)["result"]["structuredContent"];
    assert_eq!((text(&waited["task"]["state"]), text(&waited["output"])), ("lost", "new"));
}

#[test]
fn cancelling_ends_the_wait_and_not_the_job() {
    let world = World::new();
    let mut mcp = tasks_client(&world);
    let ran = start_gated(&mut mcp, "job", "true");
    let id = wait_as_task(&mut mcp, json!({ "name": "job" }));
    assert_eq!(mcp.request("tasks/cancel", json!({ "taskId": id })).get("error"), None);
    assert_eq!(poll(&mut mcp, &id)["status"], "cancelled");
    assert!(is_alive(pid(&ran)));
    let again = wait_as_task(&mut mcp, json!({ "name": "job" }));
    release(&world, "job");
    assert_eq!(poll(&mut mcp, &id)["status"], "cancelled");
    assert_eq!(poll(&mut mcp, &again)["status"], "completed");
}

#[test]
fn every_other_wait_is_answered_directly() {
    let world = World::new();
    let mut mcp = tasks_client(&world);
    start_gated(&mut mcp, "job", "true");
    assert_eq!(
        mcp.call("task_wait", json!({ "name": "job", "wait_secs": 0 }))["outcome"],
        "timeout"
    );
    assert_eq!(
        mcp.call("task_wait", json!({ "name": "job", "until": "quiet" }))["outcome"],
        "quiet"
    );
    let senseless = json!({ "name": "job", "until": "exit", "pattern": "x" });
    mcp.refusal("task_wait", senseless, "invalid_argument");
    let mut plain = Mcp::start_stateless(world.command(&["mcp"]), json!({}));
    let wait = plain.begin("task_wait", json!({ "name": "job" }));
    release(&world, "job");
    assert_eq!(plain.finish(wait)["outcome"], "exited");
    assert_eq!(mcp.call("task_wait", json!({ "name": "job" }))["outcome"], "exited");
}

#[test]
fn an_id_that_names_no_run_is_refused() {
    let world = World::new();
    let mut mcp = tasks_client(&world);
    start_gated(&mut mcp, "job", "true");
    let purged = wait_as_task(&mut mcp, json!({ "name": "job" }));
    mcp.call("task_stop", json!({ "name": "job", "purge": true }));
    start_gated(&mut mcp, "job", "true");
    for id in [&purged, "", "nonsense", "a_1.b_2/0/1/@0", "../x/1/@1"] {
        for method in ["tasks/get", "tasks/cancel"] {
            assert_eq!(
                mcp.request(method, json!({ "taskId": id }))["error"]["code"],
                -32602,
                "{id}"
            );
        }
    }
}

/// A server with `--wake codex`, whose `codex` writes its arguments to `queued`, then runs `then`.
fn codex_server(world: &World, then: &str) -> Mcp {
    let script = format!("#!/bin/sh\n(IFS='|'; echo \"$*\") >> queued\n{then}\n");
    let program = world.write(world.root.join("bin/codex"), script);
    fs::set_permissions(program, Permissions::from_mode(0o755)).unwrap();
    let mut command = world.command(&["mcp", "--wake", "codex"]);
    command.env("PATH", format!("{}/bin:{}", world.root.display(), env::var("PATH").unwrap()));
    Mcp::start(command)
}

#[test]
fn codex_gets_fixed_text_in_the_thread_that_started_the_job() {
    let world = World::new();
    let mut mcp = in_thread(codex_server(&world, ""), "ann");
    let ran = start_gated(&mut mcp, "job", "echo words of the task; exit 9");
    assert!(text(&ran["hint"]).contains("a message will tell you"), "{ran}");
    let keeper = parent_of(pid(&ran));
    release(&world, "job");
    in_thread(mcp, "bo").call("task_logs", json!({ "name": "job" }));
    eventually("the keeper has left", || !is_alive(keeper));
    assert_eq!(
        world.read("queued"),
        "queue|--thread|ann|--message|taskward: the job \"job\" failed with exit code 9. Read the \
         output with task_logs; an exit is not proof that the work is right.\n"
    );
}

#[test]
fn codex_is_not_woken_for_what_it_knows() {
    let world = World::new();
    let mut mcp = codex_server(&world, "");
    let threadless = start_gated(&mut mcp, "threadless", "true");
    assert!(text(&threadless["hint"]).contains("nothing wakes you"), "{threadless}");
    let mut mcp = in_thread(mcp, "ann");
    let [read, stopped] = ["read", "stopped"].map(|name| start_gated(&mut mcp, name, "true"));
    let keepers = [threadless, read, stopped].map(|ran| parent_of(pid(&ran)));
    let wait = mcp.begin("task_wait", json!({ "name": "read" }));
    release(&world, "read");
    mcp.finish(wait);
    mcp.call("task_stop", json!({ "name": "stopped" }));
    release(&world, "threadless");
    eventually("the keepers have left", || !keepers.into_iter().any(is_alive));
    assert_eq!(world.read("queued"), "");
}

#[test]
fn a_queue_that_fails_is_reported() {
    let world = World::new();
    let mut mcp = in_thread(codex_server(&world, "exit 3"), "ann");
    let keeper = parent_of(pid(&start_gated(&mut mcp, "job", "true")));
    release(&world, "job");
    eventually("the keeper has left", || !is_alive(keeper));
    let notices = mcp.call("task_list", json!({}))["notices"].take();
    assert_eq!(notices[1], "job ended, and codex queue failed with exit code 3");
}

#[test]
fn on_exit_gets_each_outcome_in_its_environment() {
    let world = World::new();
    let on_exit = "echo $TASK_RUN,$TASK_STATE,$TASK_EXIT_CODE,$TASK_SIGNAL,$OWN > $TASK_NAME.end";
    let entry = |name: &str, rest: &str| {
        format!("[tasks.{name}]\nkind='job'\nenv.OWN='own'\non_exit='{on_exit}'\n{rest}\n")
    };
    let cases = [
        ("good", "command='true'", "1,completed,0,,own"),
        ("bad", "command='exit 6'", "1,failed,6,,own"),
        ("slow", "command='sleep 600'\ntimeout=0.1", "1,timed_out,,SIGTERM,own"),
        ("unwanted", "command='sleep 600'", "1,stopped,,SIGTERM,own"),
    ];
    world.write("tasks.toml", cases.map(|(name, rest, _)| entry(name, rest)).concat());
    for (name, ..) in cases {
        world.cli(&["ensure", name, "--wait-secs", "0"]);
    }
    world.cli(&["stop", "unwanted"]);
    for (name, _, outcome) in cases {
        assert_eq!(world.await_line(&format!("{name}.end")), outcome);
    }
}

#[test]
fn a_slow_or_failing_on_exit_changes_nothing_of_the_end() {
    let world = World::new();
    let entry =
        format!("[tasks.job]\nkind='job'\ncommand='true'\non_exit='{}; exit 8'", gate("bye"));
    world.write("tasks.toml", entry);
    let mut mcp = world.mcp();
    assert_eq!(mcp.call("task_ensure", json!({ "name": "job" }))["task"]["state"], "completed");
    world.write("bye.go", "");
    eventually("the failure is reported", || {
        let listing = mcp.call("task_list", json!({}));
        assert_eq!(listing["tasks"][0]["state"], "completed");
        listing["notices"] == json!(["job ended, and its on_exit failed with exit code 8"])
    });
}
