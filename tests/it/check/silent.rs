//! Telling an HTTP server that hangs from a listener of another protocol.

use serde_json::{Value, json};

use super::{assert_verdict, check, messages, start};
use crate::support::{Mcp, World, eventually, kill, text};

/// It prints a success marker and no URL.
const SERVER: &str = "echo listening; exec fixture http 127.0.0.1:${PORT:-0}";

#[track_caller]
fn assert_hangs(mcp: &mut Mcp) {
    let checked = check(mcp, json!({ "wait_secs": 8 }));
    assert!(messages(&checked)[0].starts_with("GET / hangs"), "{checked}");
}

fn ensure(mcp: &mut Mcp, command: &str) -> Value {
    let arguments = json!({ "name": "web", "command": command, "port": "auto", "force": true, "wait_secs": 60 });
    mcp.call("task_ensure", arguments)
}

#[test]
fn a_server_that_hangs_after_a_restart_is_broken_and_ensure_says_so() {
    let world = World::new();
    let mut mcp = world.mcp();
    ensure(&mut mcp, SERVER);
    world.write("status", "hang");
    let ensured = ensure(&mut mcp, SERVER);
    assert!(text(&ensured["hint"]).contains("has not answered"), "{ensured}");
    assert_eq!(check(&mut mcp, json!({ "wait_secs": 0 }))["verdict"], "unknown");
    assert_hangs(&mut mcp);

    world.write("status", "200");
    assert_verdict(&check(&mut mcp, json!({})), "ok", "GET / answered 200");
}

#[test]
fn a_server_is_remembered_across_a_stop_and_on_another_port() {
    let world = World::new();
    let mut mcp = world.mcp();
    start(&mut mcp, "web", SERVER);
    mcp.call("task_stop", json!({ "name": "web" }));
    world.write("status", "hang");
    start(&mut mcp, "web", SERVER);
    assert_hangs(&mut mcp);
}

#[test]
fn a_server_that_its_own_watcher_brings_back_hung_is_broken() {
    let world = World::new();
    let mut mcp = world.mcp();
    let server = "fixture http 127.0.0.1:$PORT";
    let pause = "until [ -e status ]; do sleep 0.1; done";
    ensure(&mut mcp, &format!("{server} & echo $! >pid; wait 2>/dev/null; {pause}; {SERVER}"));
    kill(world.await_line("pid").parse().unwrap());
    eventually("it is down", || world.json(&["status", "web"])["task"]["state"] == "running");
    world.write("status", "hang");
    eventually("it is back without a URL", || {
        let task = &world.json(&["status", "web"])["task"];
        task["state"] == "ready" && task["url"].is_null()
    });
    assert_hangs(&mut mcp);
}

#[test]
fn check_paths_mark_a_listener_that_never_answered_as_a_server() {
    let world = World::new();
    world.write("status", "hang");
    world.write("tasks.toml", format!("[tasks.web]\ncommand = '{SERVER}'\ncheck_paths = ['/']"));
    let mut mcp = world.mcp();
    mcp.call("task_ensure", json!({ "name": "web", "wait_secs": 60 }));
    assert_hangs(&mut mcp);
}

#[test]
fn another_protocol_is_sent_nothing_even_where_another_command_served_http() {
    let world = World::new();
    let mut mcp = world.mcp();
    ensure(&mut mcp, SERVER);
    let ensured = ensure(&mut mcp, "echo listening; exec fixture tcp 127.0.0.1:$PORT >received");
    assert!(ensured["hint"].is_null(), "{ensured}");
    let received = world.read("received");
    assert_verdict(&check(&mut mcp, json!({})), "ok", "listening");
    assert_eq!(world.read("received"), received);
}
