//! Jobs that wait for a slot in a queue.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Mcp, World, eventually, is_alive, kill, parent_of, pid, text};

/// Starts a job that notes its start, and runs until [`release`].
fn start(world: &World, mcp: &mut Mcp, name: &str, mut arguments: Value) -> Value {
    let root = world.root.display();
    let command =
        format!("echo {name} >>{root}/order; until test -e {root}/{name}.go; do sleep 0.02; done");
    (arguments["name"], arguments["command"], arguments["wait_secs"]) =
        (name.into(), command.into(), 0.into());
    mcp.call("task_run", arguments)
}

fn release(world: &World, name: &str) {
    world.write(world.root.join(format!("{name}.go")), "");
}

fn await_order(world: &World, order: &str) {
    let started = || world.read("../order").split_whitespace().collect::<Vec<_>>().join(" ");
    eventually(&format!("{order} have started"), || started() == order);
}

fn task(world: &World, name: &str) -> Value {
    world.json(&["status", name])["task"].clone()
}

fn await_wait(world: &World, name: &str, what: &str) {
    let expected = format!("a slot in the queue heavy ({what})");
    eventually(&expected, || task(world, name)["waiting_for"] == expected);
}

fn heavy() -> Value {
    json!({ "queue": "heavy" })
}

#[test]
fn jobs_of_all_projects_take_turns_in_the_order_of_their_calls() {
    let world = World::new();
    let (mut mcp, other) = (world.mcp(), world.other_project("other"));
    let first = start(&world, &mut mcp, "a", json!({ "queue": "heavy", "cwd": other }));
    assert_eq!(first["task"]["state"], "running");
    let second = start(&world, &mut mcp, "b", heavy());
    let held = format!("held by a in {}", other.display());
    assert_eq!(second["task"]["state"], "queued");
    assert_eq!(
        second["task"]["waiting_for"],
        format!("a slot in the queue heavy (place 1; {held})")
    );
    assert!(text(&second["hint"]).starts_with("Queued, and it starts by itself; task_wait"));
    for name in ["c", "d", "e"] {
        start(&world, &mut mcp, name, heavy());
    }
    await_wait(&world, "e", &format!("place 4; {held}"));

    let stored: Value = serde_json::from_slice(&fs::read(world.status_file("b")).unwrap()).unwrap();
    assert_eq!((&stored["state"], &stored["is_queued"]), (&json!("starting"), &json!(true)));

    // Another queue is not held up, and a job that is stopped gives up its place.
    assert_eq!(world.cli(&["run", "--queue", "light", "--", "true"]).code, 0);
    assert_eq!(mcp.call("task_stop", json!({ "name": "c" }))["status"], "stopped");
    await_wait(&world, "e", &format!("place 3; {held}"));
    release(&world, "a");
    await_wait(&world, "e", "place 2; held by b");
    ["b", "d", "e"].into_iter().for_each(|name| release(&world, name));
    assert_eq!(world.cli(&["wait", "e"]).code, 0);
    await_order(&world, "a b d e");
    assert_eq!(fs::read_dir(world.state().join("queues")).unwrap().count(), 0);
}

#[test]
fn the_settings_give_slots_and_catch_commands() {
    let world = World::new();
    world.settings("[queues.heavy]\nslots = 2\nmatch = ['until test']");
    let mut mcp = world.mcp();
    let states = ["a", "b", "c", "d"]
        .map(|name| start(&world, &mut mcp, name, json!({}))["task"]["state"].clone());
    assert_eq!(states, ["running", "running", "queued", "queued"]);
    await_wait(&world, "d", "place 2; held by a, b");
    // A service never waits, whatever its command.
    assert_eq!(
        world.cli(&["ensure", "web", "--", "fixture http 127.0.0.1:0 # until test"]).code,
        0
    );

    release(&world, "b");
    await_wait(&world, "d", "place 1; held by a, c");
    release(&world, "c");
    eventually("d runs", || task(&world, "d")["state"] == "running");
}

#[test]
fn a_timeout_starts_with_the_job() {
    let world = World::new();
    world.write("tasks.toml", "[tasks.b]\nkind = 'job'\nqueue = 'heavy'\ntimeout = '100ms'\ncommand = 'touch ran; sleep 600'");
    start(&world, &mut world.mcp(), "a", heavy());
    assert_eq!(world.cli(&["ensure", "b", "--wait-secs", "0.5"]).code, 124);
    assert_eq!(
        (&task(&world, "b")["state"], &task(&world, "b")["uptime_secs"]),
        (&json!("queued"), &json!(0))
    );
    release(&world, "a");
    assert_eq!(world.json(&["wait", "b"])["task"]["state"], "timed_out");
}

#[test]
fn the_next_job_first_ends_what_a_killed_keeper_left() {
    let world = World::new();
    let mut mcp = world.mcp();
    let holder = pid(&start(&world, &mut mcp, "a", heavy()));
    start(&world, &mut mcp, "b", heavy());
    let command = format!("! ps -o stat= -p {holder} | grep -qv Z");
    mcp.call(
        "task_run",
        json!({ "name": "c", "queue": "heavy", "command": command, "wait_secs": 0 }),
    );

    let waiter: Value = serde_json::from_slice(&fs::read(world.status_file("b")).unwrap()).unwrap();
    kill(waiter["keeper"]["pid"].as_u64().unwrap() as u32);
    await_wait(&world, "c", "place 1; held by a");
    kill(parent_of(holder));
    assert_eq!(world.cli(&["wait", "c"]).code, 0);
    assert!(!is_alive(holder));
    assert_eq!([&task(&world, "a")["state"], &task(&world, "b")["state"]], ["lost", "lost"]);
}

#[test]
fn a_job_lends_its_slot_to_the_jobs_that_it_starts() {
    let world = World::new();
    let run = |name: &str, flags: &str, command: &str| {
        world.write(format!("{name}.sh"), command);
        format!("taskward run --name {name} {flags} --wait-secs 0 -- sh {name}.sh; ")
    };
    let alone = "mkdir busy && sleep 0.2 && rmdir busy";
    let inner = run("x", "--queue heavy", alone) + &run("y", "--queue heavy", alone);
    let middle = run("middle", "", &(inner + "taskward wait x && taskward wait y"));
    world.cli(&[
        "run",
        "--name",
        "outer",
        "--queue",
        "heavy",
        "--",
        &(middle + "taskward wait middle"),
    ]);
    assert_eq!(world.cli(&["wait", "outer", "--wait-secs", "60"]).code, 0);
    assert!(!world.project.join("busy").exists());
}

#[test]
fn an_inner_job_keeps_the_slot_when_the_outer_one_ends() {
    let world = World::new();
    let inner = "taskward run --name inner --queue heavy --wait-secs 0 -- sleep 600; true";
    world.cli(&["run", "--name", "outer", "--queue", "heavy", "--", inner]);
    assert_eq!(world.cli(&["wait", "outer"]).code, 0);
    start(&world, &mut world.mcp(), "next", heavy());
    await_wait(&world, "next", "place 1; held by inner");
    world.cli(&["stop", "inner"]);
    await_order(&world, "next");
    assert_eq!(fs::read_dir(world.state().join("queues")).unwrap().count(), 1);
}

#[test]
fn a_queue_that_cannot_work_is_refused() {
    let world = World::new();
    assert!(world.cli(&["run", "--queue", "a\tb", "--", "true"]).stderr.contains("queue is named"));
    world.write("tasks.toml", "[tasks.web]\ncommand = 'x'\nqueue = 'heavy'");
    assert!(world.cli(&["validate"]).stderr.contains("tasks.toml:3:1: "));
    world.write("tasks.toml", "");
    for (settings, fault) in
        [("slots = 0", "give 1 or more"), ("match = ['(']", "not a valid regular")]
    {
        world.settings(&format!("[queues.heavy]\n{settings}"));
        assert!(world.cli(&["run", "--", "true"]).stderr.contains(fault), "{settings}");
    }
}
