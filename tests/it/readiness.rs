//! The verdict on a service: found by itself, or by the conditions that it declares.

use std::net::TcpStream;

use serde_json::json;

use crate::support::{World, eventually, fetch, free_port, has_ipv6, kill, pid, text};

#[test]
fn the_url_is_of_whichever_address_was_taken() {
    let world = World::new();
    let mut mcp = world.mcp();
    let mut cases =
        vec![("127.0.0.1:0", "http://127.0.0.1:"), ("0.0.0.0:0 announce", "http://127.0.0.1:")];
    if has_ipv6() {
        cases.extend([("[::1]:0", "http://[::1]:"), ("[::]:0 announce", "http://127.0.0.1:")]);
    }
    for (address, origin) in cases {
        let command = format!("set -f; fixture http {address}; true");
        let task =
            mcp.call("task_ensure", json!({ "name": address, "command": command }))["task"].take();
        assert_eq!(task["url"], format!("{origin}{}", task["ports"][0]));
        assert!(!fetch(text(&task["url"])).is_empty());
    }
}

#[test]
fn a_passing_listener_is_not_the_answer() {
    let (world, port) = (World::new(), free_port());
    let command = format!("fixture flicker 127.0.0.1:{port}");
    let result = world.mcp().call("task_ensure", json!({ "name": "web", "command": command }));
    assert_eq!(result["task"]["url"], format!("http://127.0.0.1:{port}"));
    assert_eq!(result["task"]["ports"], json!([port]));
}

#[test]
fn a_port_that_speaks_no_http_is_ready_without_a_url() {
    let world = World::new();
    let result = world
        .mcp()
        .call("task_ensure", json!({ "name": "db", "command": "fixture tcp 127.0.0.1:0" }));
    assert_eq!((text(&result["task"]["state"]), result["task"].get("url")), ("ready", None));
    assert_eq!(result["task"]["ports"].as_array().unwrap().len(), 1);
}

#[test]
fn a_known_database_is_sent_nothing() {
    let world = World::new();
    let mut mcp = world.mcp();
    let command =
        "ln -s \"$(command -v fixture)\" redis-server; exec ./redis-server tcp 127.0.0.1:0";
    assert_eq!(
        mcp.call("task_ensure", json!({ "name": "db", "command": command }))["task"]["state"],
        "ready"
    );
    assert_eq!(mcp.call("task_logs", json!({ "name": "db" }))["stdout"], "");
}

#[test]
fn a_debugger_is_no_evidence() {
    let (world, port) = (World::new(), free_port());
    let command = format!(
        "echo 'Debugger listening on ws://127.0.0.1:{port}/id' >&2; fixture http 127.0.0.1:{port}"
    );
    let result = world.mcp().call("task_ensure", json!({ "name": "app", "command": command }));
    assert_eq!((text(&result["task"]["state"]), result["task"].get("ports")), ("running", None));
}

#[test]
fn an_announced_url_has_to_answer_and_any_status_will_do() {
    let world = World::new();
    world.write("status", "hang");
    let mut mcp = world.mcp();
    let arguments =
        json!({ "name": "web", "command": "fixture http 127.0.0.1:0 announce", "wait_secs": 0 });
    mcp.call("task_ensure", arguments);
    eventually("the probe hangs", || {
        let task = mcp.call("task_status", json!({ "name": "web" }))["task"].take();
        assert_eq!((text(&task["state"]), task.get("url")), ("starting", None));
        task["waiting_for"].as_str().is_some_and(|what| what.contains("an HTTP answer"))
    });
    world.write("status", "500");
    assert_eq!(
        mcp.call("task_ensure", json!({ "name": "web", "force": true }))["task"]["state"],
        "ready"
    );
}

#[test]
fn a_wait_for_readiness_sees_a_listener_that_came_in_silence() {
    let world = World::new();
    let mut mcp = world.mcp();
    let port = free_port();
    let command = format!("read go; exec fixture http 127.0.0.1:{port} >/dev/null 2>&1");
    mcp.call("task_ensure", json!({ "name": "w", "command": command }));
    mcp.call("task_input", json!({ "name": "w", "input": "go", "wait_secs": 0 }));
    eventually("it listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    let waited = mcp.call("task_wait", json!({ "name": "w", "until": "ready", "wait_secs": 0 }));
    assert_eq!((&waited["task"]["ports"], waited.get("hint")), (&json!([port]), None));
}

#[test]
fn a_settled_task_is_running_until_a_listener_comes_and_again_when_that_goes() {
    let world = World::new();
    let mut mcp = world.mcp();
    let command = "echo watching; read go; fixture http 127.0.0.1:0; read never";
    let settled = mcp.call("task_ensure", json!({ "name": "w", "command": command }));
    assert_eq!(
        (text(&settled["task"]["state"]), text(&settled["output"])),
        ("running", "watching")
    );
    let in_vain = mcp.call("task_wait", json!({ "name": "w", "until": "ready", "wait_secs": 0 }));
    assert!(text(&in_vain["hint"]).starts_with("It listens on no port"));

    mcp.call("task_input", json!({ "name": "w", "input": "go", "wait_secs": 0 }));
    let ready = mcp.call("task_wait", json!({ "name": "w", "until": "ready" }));
    kill(fetch(text(&ready["task"]["url"])).parse().unwrap());
    let after = mcp.call("task_ensure", json!({ "name": "w" }));
    assert_eq!((text(&after["task"]["state"]), after["task"].get("url")), ("running", None));
    assert!(text(&after["task"]["reason"]).contains("no longer serves"));
}

#[test]
fn every_declared_condition_must_hold() {
    let world = World::new();
    world.write("status", "503");
    let mut mcp = world.mcp();
    let arguments = json!({
        "name": "web", "command": "fixture http 127.0.0.1:$PORT & read go; printf '\\033[1mall\\033[0m set'; wait",
        "port": 0, "ready_log": "all set", "ready_http": "/health", "ready_command": "test -e migrated", "wait_secs": 0,
    });
    mcp.call("task_ensure", arguments);
    let awaits = |what: &str| {
        eventually(what, || {
            let task = world.json(&["status", "web"])["task"].take();
            assert_eq!(task["state"], "starting");
            task["waiting_for"].as_str().is_some_and(|text| text.contains(what))
        });
    };
    awaits("ready_log");
    mcp.call("task_input", json!({ "name": "web", "input": "go", "wait_secs": 0 }));
    awaits("ready_http, which got status 503");
    world.write("status", "200");
    awaits("ready_command, which failed with exit code 1");
    world.write("migrated", "");
    let ready = mcp.call("task_ensure", json!({ "name": "web" }));
    assert_eq!(ready["task"]["state"], "ready");
    assert!(!fetch(text(&ready["task"]["url"])).is_empty());
}

#[test]
fn a_task_that_misses_its_ready_timeout_is_unhealthy_until_it_is_ready() {
    let world = World::new();
    world.write(
        "tasks.toml",
        "[tasks.slow]\ncommand = 'sleep 600'\nready_command = 'test -e go'\nready_timeout = 0.2",
    );
    let mut mcp = world.mcp();
    let late = mcp.call("task_ensure", json!({ "name": "slow" }));
    assert_eq!(late["task"]["state"], "unhealthy");
    assert!(text(&late["task"]["reason"]).contains("not ready within 200ms"), "{late}");
    world.write("go", "");
    let ready = mcp.call("task_wait", json!({ "name": "slow", "until": "ready" }));
    assert_eq!((text(&ready["outcome"]), pid(&ready)), ("ready", pid(&late)));
}

#[test]
fn running_out_of_time_is_an_answer_that_says_what_is_missing() {
    let (world, port) = (World::new(), free_port());
    let arguments =
        json!({ "name": "slow", "command": "sleep 600", "port": port, "wait_secs": 0.1 });
    let mut mcp = world.mcp();
    eventually("the hint names the port", || {
        let result = mcp.call("task_ensure", arguments.clone());
        assert_eq!(
            (text(&result["task"]["state"]), &result["task"]["alive"]),
            ("starting", &json!(true))
        );
        text(&result["hint"]).contains(&format!("a listener on port {port}"))
    });
}

#[test]
fn a_reloader_that_is_stuck_on_an_error_is_not_waited_out() {
    let world = World::new();
    let command =
        "echo starting; echo compiling; echo 'src/a.ts(3,7): error TS1005: expected.'; read never";
    let result = world.mcp().call(
        "task_ensure",
        json!({ "name": "web", "command": command, "port": 0, "wait_secs": 600 }),
    );
    assert_eq!(result["task"]["state"], "starting");
    assert!(
        text(&result["output"]).starts_with("src/a.ts:3:7:")
            && text(&result["hint"]).contains("printed an error"),
        "{result}"
    );
}

#[test]
fn a_url_that_answers_from_the_start_counts_only_for_a_task_with_no_listener() {
    let world = World::new();
    let mut mcp = world.mcp();
    let server = "fixture http 127.0.0.1:0";
    let other = mcp.call("task_ensure", json!({ "name": "other", "command": server }));
    let mut ensure = |name, command| {
        let arguments =
            json!({ "name": name, "command": command, "ready_http": other["task"]["url"] });
        mcp.call("task_ensure", arguments)["task"].take()
    };
    let silent = ensure("silent", "sleep 600");
    assert_eq!((text(&silent["state"]), &silent["url"]), ("ready", &other["task"]["url"]));
    let moved = ensure("moved", server);
    assert_eq!(fetch(text(&moved["url"])), moved["pid"].to_string());
}

#[test]
fn a_url_that_comes_to_answer_counts_whoever_serves_it() {
    let world = World::new();
    world.write("status", "502");
    let mut mcp = world.mcp();
    let proxy = json!({ "name": "proxy", "command": "fixture http 127.0.0.1:0" });
    let url = mcp.call("task_ensure", proxy)["task"]["url"].take();
    let arguments =
        json!({ "name": "app", "command": "sleep 600", "ready_http": url, "wait_secs": 0 });
    mcp.call("task_ensure", arguments.clone());
    eventually("it is refused", || {
        mcp.call("task_ensure", arguments.clone())["hint"].to_string().contains("502")
    });
    world.write("status", "200");
    let task = mcp.call("task_ensure", json!({ "name": "app" }))["task"].take();
    assert_eq!((text(&task["state"]), &task["url"]), ("ready", &url));
}

#[test]
fn a_probe_that_fails_is_quoted() {
    let world = World::new();
    let mut mcp = world.mcp();
    let probe = "seq 100000; echo 'no such role' >&2; sleep 600 & exit 2";
    let arguments =
        json!({ "name": "db", "command": "sleep 600", "ready_command": probe, "wait_secs": 0 });
    eventually("the probe has failed", || {
        text(&mcp.call("task_ensure", arguments.clone())["hint"])
            .contains("code 2: \"no such role\"")
    });
}
