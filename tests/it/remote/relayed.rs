//! A host that has taskward.

use serde_json::{Value, json};

use super::{Pair, WITHOUT_CHANNELS, next_notices};
use crate::support::{Mcp, eventually, fetch, is_alive, pid, text};

const STACK: &str = r#"
[tasks.seed]
host = "box"
kind = "job"
cwd = "app"
command = "echo seeded > seed"

[tasks.web]
host = "box"
cwd = "app"
command = "test -e seed && exec fixture http 127.0.0.1:$PORT announce"
port = "auto"
env_file = ".env"
depends_on = ["seed"]
"#;

fn with_stack() -> Pair {
    let pair = Pair::new();
    pair.there.write("app/.git", "");
    pair.here.write("tasks.toml", STACK);
    pair.here.replace(".env", "GREETING=hello");
    pair
}

#[test]
fn each_url_of_a_task_works_from_here_until_it_is_stopped() {
    let pair = Pair::new();
    let mut mcp = pair.here.mcp();
    let command = "GREETING=a fixture http 127.0.0.1:0 announce & GREETING=b fixture http 127.0.0.1:0 announce";
    let mut task = Value::Null;
    eventually("it has two URLs", || {
        task = mcp.call("task_ensure", json!({ "name": "dev", "command": command, "host": "box" }))
            ["task"]
            .take();
        task["urls"].is_array()
    });
    let urls: Vec<_> = task["urls"].as_array().unwrap().iter().map(text).collect();
    assert_eq!(urls[0], task["url"]);
    for port in task["ports"].as_array().unwrap() {
        assert!(urls.iter().all(|url| !url.ends_with(&format!(":{port}"))), "{task}");
    }
    pair.cut();
    let mut greetings: Vec<_> = urls.iter().map(|url| fetch(url).remove(0)).collect();
    greetings.sort_unstable();
    assert_eq!(greetings, ['a', 'b']);
    assert_eq!(mcp.call("task_status", json!({ "name": "dev" }))["task"]["urls"], task["urls"]);

    mcp.call("task_stop", json!({ "name": "dev" }));
    let is_closed = |url: &&str| std::net::TcpStream::connect(&url["http://".len()..]).is_err();
    eventually("the ports are given up", || urls.iter().all(is_closed));
}

#[test]
fn a_declared_task_runs_there_with_its_dependencies_and_this_machines_env_files() {
    let pair = with_stack();
    let mut mcp = Mcp::start(pair.here.command(&["mcp", "--declared-only", "--no-reload"]));
    assert_eq!(mcp.call("task_status", json!({ "name": "web" }))["task"]["state"], "declared");
    let web = mcp.call("task_ensure", json!({ "name": "web", "wait_secs": 60 }));
    let url = text(&web["task"]["url"]);
    assert_eq!(fetch(url), format!("hello{}", pid(&web)));
    assert!(!url.ends_with(&format!(":{}", web["task"]["ports"][0])), "{web}");
    assert_eq!(mcp.call("task_ensure", json!({ "name": "web" }))["status"], "already_running");
    assert_eq!(mcp.call("task_check", json!({}))["verdict"], "ok");

    pair.here.replace(".env", "GREETING=again");
    for place in [json!({}), json!({ "host": "box" })] {
        let tasks = mcp.call("task_list", place)["tasks"].take();
        let shown = |name| tasks.as_array().unwrap().iter().find(|it| it["name"] == name).unwrap();
        assert_eq!(
            (tasks.as_array().unwrap().len(), &shown("seed")["state"]),
            (2, &json!("completed"))
        );
        assert_eq!((text(&shown("web")["url"]), &shown("web")["stale"]), (url, &json!(true)));
    }
    let web = mcp.call("task_ensure", json!({ "name": "web", "wait_secs": 60 }));
    assert_eq!((&web["changed"], text(&web["task"]["url"])), (&json!(["env_file"]), url));
    pair.cut();
    assert_eq!(fetch(url), format!("again{}", pid(&web)));

    assert_eq!(mcp.call("task_stop", json!({ "all": true }))["names"], json!(["web"]));
    assert!(!is_alive(pid(&web)));
    let authority = url.trim_start_matches("http://");
    eventually("the port is given up", || std::net::TcpStream::connect(authority).is_err());
}

#[test]
fn up_starts_it_and_a_reload_follows_the_file() {
    let pair = with_stack();
    assert_eq!(pair.here.json(&["up", "-d"])["tasks"][0]["task"]["state"], "ready");
    let mut mcp = pair.here.mcp();
    let before = pid(&mcp.call("task_status", json!({ "name": "web" })));
    pair.here.write("tasks.toml", STACK.replace("test -e", "test -f"));
    assert!(next_notices(&mut mcp).contains("web was restarted: its command changed"));
    let after = pid(&mcp.call("task_wait", json!({ "name": "web", "until": "ready" })));
    assert_ne!(before, after);

    pair.here.write("tasks.toml", "[tasks.new]\nhost = 'box'\ncommand = 'echo > new; sleep 600'");
    eventually("the removed task is gone", || !is_alive(after));
    pair.there.await_line("new");
}

#[test]
fn input_and_cursors_work() {
    let pair = Pair::new();
    let mut mcp = pair.here.mcp();
    let ran = mcp.call(
        "task_run",
        json!({ "host": "box", "command": "cat", "interactive": true, "wait_secs": 0 }),
    );
    assert_eq!(
        mcp.call("task_input", json!({ "name": "cat", "input": "one", "wait_secs": 60 }))["output"],
        "one"
    );
    let page = mcp.call("task_logs", json!({ "name": "cat", "cursor": ran["cursor"] }));
    assert_eq!(page["stdout"], "one");
    assert_eq!(
        mcp.call("task_logs", json!({ "name": "cat", "cursor": page["cursor"] }))["stdout"],
        ""
    );
}

#[test]
fn a_start_whose_answer_was_lost_does_not_run_twice() {
    let pair = Pair::new();
    let mut mcp = pair.here.mcp();
    let job = json!({ "host": "box", "command": "echo ran >> runs; echo done", "wait_secs": 60 });
    pair.there.write("../deaf", "");
    assert!(mcp.refusal("task_run", job.clone(), "unreachable").contains("may have started"));
    pair.there.await_line("runs");
    pair.open();
    let ran = mcp.call("task_run", job.clone());
    assert_eq!((&ran["status"], &ran["output"]), (&json!("started"), &json!("done")));
    assert_eq!(pair.there.read("runs"), "ran\n");

    mcp.call("task_run", job);
    assert_eq!(pair.there.read("runs"), "ran\nran\n");
}

#[test]
fn another_version_says_which_side_to_upgrade() {
    let greet = |protocol| format!("echo '{{\"protocol\":{protocol},\"version\":\"9.9\"}}'; cat");
    let real = env!("CARGO_BIN_EXE_taskward");
    let later_request = format!(
        "while read -r line; do echo \"$line\" | sed 's/\"all\":/\"novel\":/'; done | {real} relay \
         | {WITHOUT_CHANNELS}"
    );
    for (script, code, cure) in [
        (greet(2), "internal", "upgrade taskward on this machine to 9.9"),
        (greet(0), "internal", "box has taskward 9.9, which is too old; upgrade it there"),
        (
            "echo 'no such command' >&2; exit 2".into(),
            "internal",
            "no such command); upgrade it there",
        ),
        (
            later_request,
            "invalid_argument",
            "does not know \"novel\"; upgrade taskward on this host",
        ),
    ] {
        let pair = Pair::new();
        pair.program("taskward", &format!("#!/bin/sh\n{script}"));
        let message =
            pair.here.mcp().refusal("task_list", json!({ "host": "box", "all": true }), code);
        assert!(message.contains(cure), "{message}");
    }
}

#[test]
fn up_waits_through_a_restart() {
    let pair = with_stack();
    let before = pid(&pair.here.json(&["up", "-d"])["tasks"][0]);
    pair.here.write("tasks.toml", STACK.replace("test -e", "test -f"));
    let web = pair.here.json(&["up", "-d"])["tasks"][0].take();
    assert_eq!(web["task"]["state"], "ready", "{web}");
    assert_ne!(pid(&web), before);
}

#[test]
fn declared_only_refuses_a_cwd_there() {
    let pair = with_stack();
    let mut mcp = Mcp::start(pair.here.command(&["mcp", "--declared-only", "--no-reload"]));
    let stray = json!({ "name": "seed", "host": "box", "cwd": pair.there.other_project("other") });
    assert!(mcp.refusal("task_ensure", stray, "not_allowed").contains("declared-only"));
}

#[test]
fn a_plain_list_has_the_latest_hundred_ended_jobs_of_a_host() {
    let pair = Pair::new();
    let mut mcp = pair.here.mcp();
    for number in 0..102 {
        let name = format!("j{number}");
        mcp.call(
            "task_run",
            json!({ "name": name, "host": "box", "command": "true", "wait_secs": 60 }),
        );
    }
    for request in [json!({}), json!({ "host": "box" })] {
        let listed = mcp.call("task_list", request);
        let tasks = listed["tasks"].as_array().unwrap();
        assert_eq!(tasks.len(), 100);
        assert!(tasks.iter().all(|task| task["name"] != "j0" && task["name"] != "j1"));
        assert_eq!(text(&listed["hint"]).matches("2 older ended tasks").count(), 1);
    }
    let all = mcp.call("task_list", json!({ "all": true }));
    assert_eq!(all["tasks"].as_array().unwrap().len(), 102);
}

#[test]
fn a_list_of_all_has_the_remote_tasks_of_other_projects() {
    let pair = with_stack();
    pair.here.json(&["up", "-d"]);
    let other = pair.here.other_project("other");
    let mut mcp = pair.here.mcp();
    assert_eq!(mcp.call("task_list", json!({ "cwd": other }))["tasks"], json!([]));
    let tasks = mcp.call("task_list", json!({ "cwd": other, "all": true }))["tasks"].take();
    let web = tasks.as_array().unwrap().iter().find(|it| it["name"] == "web").unwrap();
    assert_eq!((text(&web["host"]), text(&web["state"])), ("box", "ready"));
}

#[test]
fn a_check_and_a_stop_across_machines_name_their_tasks() {
    let pair = with_stack();
    let near = "[tasks.near]\ncommand = 'fixture http 127.0.0.1:$PORT announce'\nport = 'auto'";
    pair.here.write("tasks.toml", format!("{STACK}{near}"));
    pair.here.json(&["up", "-d"]);
    let mut mcp = pair.here.mcp();
    let checked = mcp.call("task_check", json!({}));
    let evidence = text(&checked["evidence"]);
    assert!(evidence.starts_with("near: ") && evidence.contains("; web: "), "{checked}");

    pair.shut();
    let message = pair.here.mcp().refusal("task_stop", json!({ "all": true }), "unreachable");
    assert!(message.starts_with("stopped near, but web was not stopped"), "{message}");
    pair.open();
}
