//! What macOS does not show is unknown. On Linux these run in the portable mode.

use std::{
    env,
    io::Read,
    net::TcpListener,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::{
    environment::{output_of, script},
    support::{Mcp, World, eventually, fetch, free_port, is_alive, kill, pid, text},
};

fn portable_server(world: &World) -> Mcp {
    let mut server = world.command(&["mcp"]);
    server.env("TASKWARD_PORTABLE", "1");
    Mcp::start(server)
}

#[test]
fn a_daemon_is_measured_and_its_unseen_end_is_no_success() {
    let world = World::new();
    let mut mcp = portable_server(&world);
    let command =
        "fixture setsid fixture http 127.0.0.1:$PORT & until [ -e go ]; do sleep 0.02; done";
    let arguments = json!({ "name": "t", "command": command, "port": 0, "ready_http": "/" });
    let ensured = mcp.call("task_ensure", arguments);
    world.write("go", "");
    eventually("the command has exited", || !is_alive(pid(&ensured)));
    let status = mcp.call("task_status", json!({ "name": "t" }));
    assert!(status["task"]["memory_bytes"].as_u64() > Some(0), "{status}");

    kill(fetch(text(&ensured["task"]["url"])).parse().unwrap());
    let ended = mcp.call("task_wait", json!({ "name": "t", "wait_secs": 60 }))["task"].take();
    let found = [&ended["state"], &ended["reason_code"], &ended["exit_code"]];
    assert_eq!(found, [&json!("failed"), &json!("daemon_ended"), &Value::Null]);
}

#[test]
fn a_silent_server_is_idle_only_once_its_short_requests_have_ceased() {
    let world = World::new();
    let address = format!("127.0.0.1:{}", free_port());
    let entry = format!("command = 'fixture http {address} >/dev/null'\nidle_timeout = 6");
    world.write("tasks.toml", format!("[tasks.t]\n{entry}"));
    portable_server(&world).call("task_ensure", json!({ "name": "t" }));
    let began = Instant::now();
    eventually("it has answered for longer than its idle_timeout", || {
        fetch(&format!("http://{address}"));
        began.elapsed() > Duration::from_secs(8)
    });
    eventually("it is stopped", || world.json(&["list"])["tasks"][0]["reason_code"] == "idle");
}

#[test]
fn a_database_behind_a_proxy_of_the_users_is_sent_nothing() {
    let (world, port) = (World::new(), free_port());
    let mut mcp = portable_server(&world);
    let command = "echo up; exec sleep 600 # docker run postgres";
    let arguments = json!({ "name": "db", "command": command, "port": port, "wait_secs": 0 });
    mcp.call("task_ensure", arguments);
    mcp.call("task_wait", json!({ "name": "db", "pattern": "up" }));
    let proxy = TcpListener::bind(("127.0.0.1", port)).unwrap();

    let waited = mcp.call("task_wait", json!({ "name": "db", "until": "ready", "wait_secs": 60 }));
    assert_eq!(waited["task"]["state"], "ready", "{waited}");
    proxy.set_nonblocking(true).unwrap();
    for mut client in proxy.incoming().map_while(Result::ok) {
        assert_eq!(client.read(&mut [0]).unwrap_or(0), 0);
    }
}

#[test]
fn a_loader_variable_reaches_the_command_through_a_shell_that_drops_it() {
    let world = World::new();
    let shell = script(&world, "bin/bash", "unset DYLD_LIBRARY_PATH; exec /bin/sh \"$@\"");
    let mut server = world.command(&["mcp"]);
    let path = format!("{}:{}", shell.parent().unwrap().display(), env::var("PATH").unwrap());
    server.env("PATH", path).env("DYLD_LIBRARY_PATH", "/it's $here");
    let command = "echo \"$DYLD_LIBRARY_PATH\" ${TASKWARD_DYLD_LIBRARY_PATH-only}";
    assert_eq!(output_of(server, command), "/it's $here only");
}
