//! A restart runs a service's jobs while the old run is still up.

use serde_json::json;

use crate::support::{World, eventually, kill, pid, text};

const TASKS: &str = r#"
[tasks.migrate]
kind = "job"
command = "until [ -s status ]; do sleep 0.02; done; echo no such table; exit $(cat status)"

[tasks.api]
command = "exec fixture http 127.0.0.1:$PORT"
port = "auto"
depends_on = ["migrate"]

[tasks.web]
command = "exec fixture http 127.0.0.1:$PORT"
port = "auto"
depends_on = ["api"]
"#;

/// A world whose API is up, and its pid. The next migration waits for a `status` to exit with.
fn with_api_up() -> (World, u32) {
    let world = World::new();
    world.write("tasks.toml", TASKS);
    world.write("status", "0");
    let api = pid(&world.json(&["ensure", "api"]));
    world.write("status", "");
    (world, api)
}

#[test]
fn a_failed_job_leaves_the_service_up_and_says_so() {
    let (world, old) = with_api_up();
    world.write("status", "3");
    let mut mcp = world.mcp();
    let request = json!({ "name": "api", "env": { "A": "1" } });
    let message = mcp.refusal("task_ensure", request.clone(), "dependency_failed");
    assert!(
        message.starts_with("api was not restarted and is still up, since migrate"),
        "{message}"
    );
    assert!(message.contains("no such table"), "{message}");
    let status = mcp.call("task_status", json!({ "name": "api" }));
    assert_eq!((pid(&status), text(&status["task"]["state"])), (old, "ready"));
    assert!(text(&status["hint"]).contains("migrate failed before the restart"), "{status}");

    world.write("status", "0");
    let restarted = mcp.call("task_ensure", request);
    assert_eq!((text(&restarted["status"]), &restarted["changed"]), ("restarted", &json!(["env"])));
    assert_eq!((&restarted["task"]["run"], restarted.get("hint")), (&json!(2), None));
}

#[test]
fn a_restart_outlasts_the_call_and_is_waited_for() {
    let (world, old) = with_api_up();
    let ran = world.cli(&["restart", "api", "--wait-secs", "0.2"]);
    assert!(ran.code == 124 && ran.stderr.contains("still the old run"), "{ran:?}");
    let mut mcp = world.mcp();
    let again = mcp.call("task_ensure", json!({ "name": "api", "wait_secs": 0 }));
    assert_eq!((pid(&again), text(&again["task"]["waiting_for"])), (old, "migrate"));
    let brief = json!({ "name": "api", "until": "ready", "wait_secs": 0.1 });
    assert_eq!(mcp.call("task_wait", brief)["outcome"], "timeout");

    let wait = mcp.begin("task_wait", json!({ "name": "api", "until": "ready" }));
    world.write("status", "0");
    let waited = mcp.finish(wait);
    assert_eq!((text(&waited["outcome"]), &waited["task"]["run"]), ("ready", &json!(2)));
    assert_eq!(world.json(&["status", "migrate"])["task"]["run"], 2);
}

#[test]
fn a_stop_calls_it_off() {
    let (world, _) = with_api_up();
    world.cli(&["restart", "api", "--wait-secs", "0"]);
    assert_eq!(world.json(&["stop", "api"])["status"], "stopped");
    world.write("status", "0");
    assert_eq!(world.cli(&["wait", "migrate"]).code, 0);
    let task = world.json(&["status", "api"])["task"].take();
    assert_eq!((text(&task["state"]), &task["run"]), ("stopped", &json!(1)));
}

#[test]
fn it_goes_on_when_the_old_run_dies_meanwhile() {
    let (world, old) = with_api_up();
    world.cli(&["restart", "api", "--wait-secs", "0"]);
    kill(old);
    eventually("the next run waits", || world.json(&["status", "api"])["task"]["run"] == 2);
    world.write("status", "0");
    assert_eq!(world.json(&["wait", "api", "--until", "ready"])["outcome"], "ready");
}

#[test]
fn a_dependant_does_not_take_the_old_run_for_the_new() {
    let (world, _) = with_api_up();
    world.cli(&["restart", "api", "--wait-secs", "0"]);
    assert_eq!(world.json(&["ensure", "web", "--wait-secs", "0.2"])["task"]["waiting_for"], "api");
    let mut mcp = world.mcp();
    let wait = mcp.begin("task_wait", json!({ "name": "web" }));
    world.write("status", "3");
    assert_eq!(mcp.finish(wait)["task"]["reason"], "its dependency api could not be restarted");
}

#[test]
fn a_reload_tells_of_a_restart_that_was_called_off() {
    let (world, old) = with_api_up();
    world.write("status", "3");
    let mut mcp = world.mcp();
    mcp.call("task_ensure", json!({ "name": "api" }));
    world.replace("tasks.toml", &TASKS.replacen("exec fixture", "A=1 exec fixture", 1));
    eventually("the notice has come", || {
        let notices = mcp.call("task_list", json!({}))["notices"].to_string();
        notices.contains("was not restarted and is still up: its dependency migrate")
    });
    let status = world.json(&["status", "api"]);
    assert_eq!((pid(&status), &status["task"]["stale"]), (old, &json!(true)));
}
