//! `taskward resume`, after what a shutdown or a crash does to tasks and their keepers.

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{World, eventually, is_alive, kill, parent_of, pid, signal, text};

const SERVICE: &str = "echo up; exec sleep 600";

/// The pids of a new service's command and of its keeper.
fn start(world: &World, name: &str, command: &str) -> (u32, u32) {
    let process = pid(&world.json(&["ensure", name, "--ready-log", "up", "--", command]));
    (process, parent_of(process))
}

fn task(world: &World, name: &str) -> Value {
    world.json(&["status", name])["task"].take()
}

fn await_end(process: u32) {
    eventually("the process has ended", || !is_alive(process));
}

/// The names of what `resume` starts, all of which must come up.
fn resume(world: &World) -> Vec<String> {
    let answer = world.json(&["resume"]);
    let tasks = answer["tasks"].as_array().unwrap();
    assert!(answer["errors"].is_null(), "{answer}");
    assert!(tasks.iter().all(|it| it["task"]["state"] == "ready"), "{answer}");
    tasks.iter().map(|it| text(&it["task"]["name"]).into()).collect()
}

#[test]
fn a_service_is_resumed_however_the_machine_took_it_down() {
    let world = World::new();
    let (process, keeper) = start(&world, "crash", SERVICE);
    kill(keeper);
    kill(process);

    let (_, keeper) = start(&world, "keeper-first", SERVICE);
    signal(keeper, Signal::TERM);
    await_end(keeper);

    let (process, keeper) = start(&world, "process-first", "trap 'exit 0' TERM; echo up; read");
    // Suspended, the keeper finds the exit and its own signal at once.
    signal(keeper, Signal::STOP);
    signal(process, Signal::TERM);
    await_end(process);
    signal(keeper, Signal::TERM);
    signal(keeper, Signal::CONT);
    await_end(keeper);

    let (process, keeper) = start(&world, "slow", "trap '' TERM; echo up; exec sleep 600");
    signal(keeper, Signal::TERM);
    eventually("it is stopping", || task(&world, "slow")["state"] == "stopping");
    kill(keeper);
    kill(process);

    assert_eq!(resume(&world), ["crash", "keeper-first", "process-first", "slow"]);
    assert_eq!(world.cli(&["resume"]).stdout, "nothing to resume\n");
}

#[test]
fn a_service_whose_end_is_on_record_before_its_keeper_is_signalled_is_resumed() {
    let world = World::new();
    // The hook runs after the end, and signals the keeper as a slow shutdown would.
    let entry = "ready_log = 'up'\non_exit = 'kill $(cat keeper)'";
    world.write("tasks.toml", format!("[tasks.web]\ncommand = '{SERVICE}'\n{entry}"));
    let process = pid(&world.json(&["ensure", "web"]));
    let keeper = parent_of(process);
    world.write("keeper", keeper.to_string());
    signal(process, Signal::TERM);
    await_end(keeper);
    world.write("keeper", "");
    assert_eq!(task(&world, "web")["signal"], "SIGTERM");
    assert_eq!(resume(&world), ["web"]);
}

#[test]
fn jobs_and_what_was_stopped_or_failed_by_itself_stay_down() {
    let world = World::new();
    world.json(&["run", "--name", "job", "--wait-secs", "0", "--", SERVICE]);
    let job = pid(&world.json(&["status", "job"]));
    kill(parent_of(job));
    kill(job);

    start(&world, "stopped", SERVICE);
    world.cli(&["stop", "stopped"]);

    for (name, how) in [("lost", Signal::KILL), ("signalled", Signal::TERM)] {
        let (_, keeper) = start(&world, name, SERVICE);
        signal(keeper, how);
        await_end(keeper);
        world.cli(&["stop", name]);
    }

    let (process, keeper) = start(&world, "stopping", "trap '' TERM; echo up; exec sleep 600");
    let mut stop = world.command(&["stop", "stopping"]).spawn().unwrap();
    eventually("it is stopping", || task(&world, "stopping")["state"] == "stopping");
    stop.kill().and_then(|()| stop.wait()).unwrap();
    kill(keeper);
    kill(process);

    let (process, keeper) = start(&world, "killed", SERVICE);
    signal(process, Signal::TERM);
    await_end(keeper);

    assert_eq!(resume(&world), [""; 0]);
}

#[test]
fn every_project_comes_back_in_order_as_it_ran_and_without_its_jobs() {
    let world = World::new();
    world.write(
        "tasks.toml",
        r#"[tasks.api]
        command = "echo api $MODE >> order; echo up; exec sleep 600"
        ready_log = "up"
        depends_on = ["migrate"]
        [tasks.migrate]
        kind = "job"
        command = "echo migrate >> order"
        depends_on = ["db"]
        [tasks.db]
        command = "sleep 0.2; echo db >> order; echo up; exec sleep 600"
        ready_log = "up""#,
    );
    let other = world.other_project("second");
    let entry = |command| format!("[tasks.web]\ncommand = '{command}'\nready_log = 'up'");
    world.write(other.join("tasks.toml"), entry("false"));
    let config = world.write(other.join("dev.toml"), entry(SERVICE));
    let started = [
        world.json(&["ensure", "api", "--env", "MODE=given"]),
        world.json(&["status", "db"]),
        world.json(&["ensure", "web", "--config", config.to_str().unwrap()]),
    ];
    for keeper in started.map(|it| parent_of(pid(&it))) {
        signal(keeper, Signal::TERM);
        await_end(keeper);
    }
    world.write("order", "");
    // However long the machine was off, they are not forgotten.
    world.edit_record("db", |it| it["history"][0]["ended_at"] = "2001-01-01T00:00:00Z".into());
    world.cli(&["list"]);

    assert_eq!(resume(&world), ["db", "api", "web"]);
    assert_eq!(world.read("order"), "db\napi given\n");
}
