//! What a keeper does by itself, with no client connected.

use std::{fs, net::TcpStream};

use serde_json::{Value, json};

use crate::support::{World, eventually, fetch, is_alive, kill, pid, text};

fn declare(keys: &str) -> World {
    let world = World::new();
    world.write("tasks.toml", format!("[tasks.t]\n{keys}"));
    world
}

/// The task, once `holds`. A list reads only files, and so is no call on the task.
#[track_caller]
fn await_task(world: &World, holds: impl Fn(&Value) -> bool) -> Value {
    let mut task = Value::Null;
    eventually("the task is as expected", || {
        task = world.json(&["list"])["tasks"][0].take();
        holds(&task)
    });
    task
}

#[test]
fn a_crashed_service_comes_back_with_the_environment_that_it_had() {
    let world =
        declare("command = 'fixture http 127.0.0.1:$PORT'\nport = 'auto'\nrestart = 'on_failure'");
    assert!(
        world
            .command(&["ensure", "t"])
            .env("GREETING", "inherited ")
            .output()
            .unwrap()
            .status
            .success()
    );
    let first = world.json(&["status", "t"]);
    kill(pid(&first));
    let second = await_task(&world, |task| task["run"] == 2 && task["state"] == "ready");
    assert_eq!((&second["restarts"], &second["url"]), (&json!(1), &first["task"]["url"]));
    assert!(fetch(text(&second["url"])).starts_with("inherited "));
}

#[test]
fn a_crash_loop_is_given_up_with_the_reason() {
    let world =
        declare("command = 'echo run >> runs; exit 2'\nrestart = 'always'\nmax_restarts = 2");
    let mut mcp = world.mcp();
    assert_eq!(mcp.failure(json!({ "name": "t" }))["task"]["exit_code"], 2);
    let task = await_task(&world, |task| task["run"] == 3 && task["state"] == "failed");
    assert!(
        text(&task["reason"]).contains("gave up after 2 restarts") && task["exit_code"] == 2,
        "{task}"
    );
    assert_eq!(world.read("runs").lines().count(), 3);
}

#[test]
fn a_stop_ends_the_restarts() {
    let world = declare("command = 'exit 1'\nrestart = 'always'\nmax_restarts = 100");
    world.cli(&["ensure", "t"]);
    assert_eq!(world.json(&["stop", "t"])["status"], "stopped");
    assert!(["stopped", "failed"].contains(&text(&world.json(&["status", "t"])["task"]["state"])));
    assert_eq!(world.json(&["stop", "t"])["status"], "already_stopped");
}

#[test]
fn failing_health_checks_make_it_unhealthy_until_they_pass() {
    let world = declare(
        "command = 'fixture http 127.0.0.1:0'\nhealth_http = '/health'\nhealth_interval = '30ms'",
    );
    let first = world.json(&["ensure", "t"]);
    world.write("status", "503");
    assert_eq!(
        await_task(&world, |task| task["state"] == "unhealthy")["reason"],
        "health_http got status 503"
    );
    world.write("status", "200");
    assert_eq!(await_task(&world, |task| task["state"] == "ready")["pid"], pid(&first));
}

#[test]
fn under_a_restart_policy_an_unhealthy_task_is_restarted() {
    let world = declare(
        "command = 'rm -f sick; exec fixture http 127.0.0.1:0'\nhealth_command = '! test -e sick'\n\
         health_interval = '30ms'\nrestart = 'on_failure'",
    );
    let first = world.json(&["ensure", "t"]);
    world.write("sick", "");
    await_task(&world, |task| task["run"] == 2 && task["state"] == "ready");
    assert!(!is_alive(pid(&first)));
    assert!(
        text(&world.json(&["status", "t"])["task"]["history"][0]["reason"])
            .contains("health_command")
    );
}

#[test]
fn a_watched_file_restarts_it_even_after_a_crash() {
    let world =
        declare("command = '. src/main.sh; exec fixture http 127.0.0.1:0'\nwatch = ['**/*.sh']");
    world.write(".gitignore", "build/\n");
    world.write("src/main.sh", "true");
    world.cli(&["ensure", "t"]);
    world.write("build/ignored.sh", "");
    world.write("src/new/folder/file.sh", "");
    await_task(&world, |task| task["run"].as_u64() > Some(1) && task["state"] == "ready");
    assert_eq!(
        world.json(&["status", "t"])["task"]["history"][0]["reason"],
        "src/new/folder/file.sh changed"
    );

    world.write("src/main.sh", "exit 1");
    assert_eq!(await_task(&world, |task| task["state"] == "backoff")["exit_code"], 1);
    world.write("src/main.sh", "export GREETING=fixed");
    assert!(
        fetch(text(&await_task(&world, |task| task["state"] == "ready")["url"]))
            .starts_with("fixed")
    );
}

#[test]
fn an_idle_task_stops_though_its_own_health_checks_go_on() {
    let world = declare(
        "command = 'fixture http 127.0.0.1:0'\nidle_timeout = '400ms'\nhealth_http = '/'\nhealth_interval = '50ms'",
    );
    world.cli(&["ensure", "t"]);
    assert!(
        text(&await_task(&world, |task| task["state"] == "stopped")["reason"]).contains("idle")
    );
}

#[test]
fn an_open_connection_keeps_a_task_from_being_idle() {
    let world = World::new();
    world.write(
        "tasks.toml",
        "[tasks]\nused = { command = 'fixture tcp 127.0.0.1:0', idle_timeout = 2 }\n\
         clock = { command = 'sleep 600', idle_timeout = 3 }",
    );
    let port = world.json(&["ensure", "used"])["task"]["ports"][0].as_u64().unwrap() as u16;
    let connection = TcpStream::connect(("127.0.0.1", port)).unwrap();
    world.cli(&["ensure", "clock", "--wait-secs", "0"]);
    eventually("a longer timeout has passed", || {
        world.json(&["list"])["tasks"][1]["state"] == "stopped"
    });
    assert_eq!(world.json(&["list"])["tasks"][0]["state"], "ready");
    drop(connection);
    await_task(&world, |task| task["state"] == "stopped");
}

#[test]
fn a_task_stops_when_its_project_folder_is_deleted() {
    let world = World::new();
    let doomed = world.other_project("doomed");
    let started = world.mcp().call(
        "task_ensure",
        json!({ "name": "t", "command": "sleep 600", "cwd": doomed, "wait_secs": 0 }),
    );
    fs::remove_dir_all(doomed).unwrap();
    assert_eq!(world.json(&["wait", "t"])["task"]["reason"], "its project folder was deleted");
    assert!(!is_alive(pid(&started)));
}

#[test]
fn a_task_that_writes_what_it_watches_is_told_so() {
    let world = World::new();
    let command = "while :; do date +%N > out.txt; sleep 0.3; done";
    world.write(
        "tasks.toml",
        format!("[tasks.t]\ncommand = '{command}'\nwatch = ['*.txt']\nready_log = 'never'"),
    );
    let ensured = world.json(&["ensure", "t", "--wait-secs", "60"]);
    assert!(ensured["hint"].to_string().contains("out.txt changed; if it writes"), "{ensured}");
}
