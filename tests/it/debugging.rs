//! A server that fails its health check is not restarted under the person who is debugging it.

use std::net::TcpStream;

use serde_json::Value;

use crate::{
    cli::Running,
    support::{World, eventually, free_port, text},
};

/// The task is up once it has printed "began", and its check fails once the file `paused` exists.
fn with_task(command: &str) -> World {
    let world = World::new();
    let health = "health_command = 'echo >>checks; test ! -e paused'\nhealth_interval = '50ms'";
    let keys = format!("{health}\nrestart = 'on_failure'\nready_log = 'began'");
    world.write("tasks.toml", format!("[tasks.t]\ncommand = '{command}'\n{keys}"));
    // An ensure would not wait for a task that shows a prompt.
    world.cli(&["ensure", "t", "--wait-secs", "0"]);
    assert_eq!(world.cli(&["wait", "t", "--until", "ready"]).code, 0);
    world
}

fn task(world: &World) -> Value {
    world.json(&["list"])["tasks"][0].take()
}

#[track_caller]
fn assert_left_alone(world: &World, why: &str) {
    world.write("paused", "");
    world.write("checks", "");
    eventually("many checks have failed", || world.read("checks").len() > 8);
    let task = task(world);
    assert_eq!((text(&task["state"]), task["run"].as_u64()), ("unhealthy", Some(1)), "{task}");
    assert!(text(&task["reason"]).ends_with(why), "{task}");
}

#[track_caller]
fn assert_restarted(world: &World) {
    eventually("it is restarted", || task(world)["run"] != 1);
}

#[test]
fn at_a_prompt_until_that_is_answered_though_other_output_follows() {
    let world =
        with_task(r#"echo began; printf "(Pdb) "; while sleep 0.05; do echo GET / >&2; done"#);
    assert_left_alone(&world, "not restarted while it waits at a prompt");
    world.cli(&["input", "t", "continue", "--wait-secs", "0"]);
    assert_restarted(&world);
}

#[test]
fn half_a_message_is_no_prompt() {
    let world = with_task("echo began; printf Loading; sleep 600");
    world.write("paused", "");
    assert_restarted(&world);
}

#[test]
fn while_someone_is_attached() {
    let world = with_task("echo began; cat");
    let mut attach = Running::piped(&world, &["attach", "t"]);
    attach.send("hello\n").expect("hello");
    assert_left_alone(&world, "not restarted while someone is attached");
    attach.close_input();
    assert_restarted(&world);
}

#[test]
fn while_a_debugger_is_connected_to_its_port() {
    let address = format!("127.0.0.1:{}", free_port());
    let world = with_task(&format!(
        "echo Debugger listening on ws://{address}; echo began; exec fixture tcp {address}"
    ));
    let mut debugger = None;
    eventually("it listens", || {
        debugger = TcpStream::connect(&address).ok();
        debugger.is_some()
    });
    assert_left_alone(&world, "not restarted while it is under a debugger");
    drop(debugger);
    assert_restarted(&world);
}
