//! A path is not an identity: folders are deleted, made again and moved under a live task.

use std::{fs, os::unix::fs::symlink, path::PathBuf};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{
    World, eventually, fetch, free_port, is_alive, kill, parent_of, pid, signal, text,
};

/// It fails if an earlier copy is alive.
const ONLY_COPY: &str = "[ -s pid ] && ps -o stat= -p $(cat pid) | grep -qv Z && exit 9; \
    trap 'sleep 0.2; exit' TERM; echo $$ > pid; echo up; read never";

fn ensure(world: &World) -> Value {
    let ensured = world.json(&["ensure", "t", "--ready-log", "up", "--", ONLY_COPY]);
    assert_eq!(ensured["task"]["state"], "ready", "{ensured}");
    ensured
}

#[test]
fn after_the_state_is_deleted_the_old_copy_ends_before_the_new_one_starts() {
    let world = World::new();
    let keeper = parent_of(pid(&ensure(&world)));
    signal(keeper, Signal::STOP);
    fs::remove_dir_all(world.state()).unwrap();
    let second = pid(&ensure(&world));
    eventually("the old keeper has gone", || !is_alive(keeper));

    let status = world.json(&["status", "t"]);
    assert_eq!((pid(&status), &status["task"]["state"]), (second, &"ready".into()));
    assert_eq!(world.json(&["stop", "t"])["status"], "stopped");
    assert!(!is_alive(second));
}

#[test]
fn a_copy_whose_state_is_deleted_stops_by_itself_and_makes_no_folder() {
    let world = World::new();
    let keeper = parent_of(pid(&ensure(&world)));
    fs::remove_dir_all(world.state()).unwrap();
    eventually("the keeper has gone", || !is_alive(keeper));
    assert!(!world.state().exists());
}

#[test]
fn a_namesake_in_another_state_folder_is_left_alone() {
    let world = World::new();
    let first = pid(&ensure(&world));
    let elsewhere = |words: &[&str]| {
        let mut command = world.command(words);
        assert!(
            command
                .env("TASKWARD_HOME", world.root.join("other"))
                .output()
                .unwrap()
                .status
                .success()
        );
    };
    elsewhere(&["ensure", "t", "--ready-log", "up", "--", "echo up; read never"]);
    elsewhere(&["stop", "t"]);
    assert!(is_alive(first));
}

/// Moves the project, and lets the world's commands run in its new place.
fn move_project(world: &mut World) -> PathBuf {
    let moved = world.root.join("moved");
    fs::rename(&world.project, &moved).unwrap();
    std::mem::replace(&mut world.project, moved)
}

#[test]
fn a_project_that_is_moved_behind_a_link_keeps_its_tasks() {
    let mut world = World::new();
    let mut from_before = world.mcp();
    let first = pid(&ensure(&world));
    let former = move_project(&mut world);
    symlink(&world.project, former).unwrap();

    let again = ensure(&world);
    assert_eq!((pid(&again), &again["status"]), (first, &"already_running".into()));
    assert_eq!(pid(&from_before.call("task_status", json!({ "name": "t" }))), first);
    assert_eq!(world.json(&["stop", "--all"])["names"], json!(["t"]));
    assert!(!is_alive(first));
    assert_eq!(world.json(&["logs", "t"])["stdout"], "up");
}

#[test]
fn a_server_from_before_a_move_finds_the_tasks_that_were_started_after_it() {
    let mut world = World::new();
    let mut from_before = world.mcp();
    let former = move_project(&mut world);
    symlink(&world.project, former).unwrap();
    let first = pid(&ensure(&world));
    assert_eq!(pid(&from_before.call("task_ensure", json!({ "name": "t" }))), first);
}

#[test]
fn a_project_that_is_moved_with_no_link_gets_a_new_copy_after_the_old_one() {
    let mut world = World::new();
    let first = pid(&ensure(&world));
    move_project(&mut world);
    assert_ne!(pid(&ensure(&world)), first);
}

#[test]
fn the_old_copy_s_port_is_no_obstacle_and_a_stop_needs_no_state() {
    let world = World::new();
    let port = free_port().to_string();
    let words = ["ensure", "t", "--port", &port, "--", "exec fixture http 127.0.0.1:$PORT"];
    world.json(&words);
    fs::remove_dir_all(world.state()).unwrap();
    let second = world.json(&words);
    assert_eq!(fetch(text(&second["task"]["url"])), pid(&second).to_string());

    signal(parent_of(pid(&second)), Signal::STOP);
    fs::remove_dir_all(world.state()).unwrap();
    assert_eq!(world.json(&["stop", "t"])["status"], "stopped");
    assert!(!is_alive(pid(&second)));
}

#[test]
fn a_folder_that_is_made_again_gets_a_run_of_its_own_at_once() {
    let world = World::new();
    let first = pid(&ensure(&world));
    fs::remove_dir_all(&world.project).unwrap();
    world.other_project("project");
    let second = ensure(&world);
    assert_eq!((text(&second["status"]), is_alive(first)), ("started", false));
    assert_eq!(ensure(&world)["status"], "already_running");
}

/// A lost run whose survivor holds out until the test lets it go.
fn lose_a_stubborn_run(world: &World) -> u32 {
    let command = "trap 'echo > asked' TERM; echo up; exec &> /dev/null; until [ -e go ]; do sleep 0.05; done; rm go";
    let entry = format!("[tasks.t]\ncommand = {command:?}\nready_log = 'up'\nstop_timeout = 600");
    world.write("tasks.toml", entry);
    let survivor = pid(&world.json(&["ensure", "t"]));
    kill(parent_of(survivor));
    survivor
}

#[test]
fn no_start_waits_past_wait_secs_for_the_survivors_of_a_lost_run() {
    for is_being_stopped in [false, true] {
        let world = World::new();
        let survivor = lose_a_stubborn_run(&world);
        let (mut mcp, mut other) = (world.mcp(), world.mcp());
        if is_being_stopped {
            other.begin("task_stop", json!({ "name": "t" }));
            world.await_line("asked");
        }
        for _ in 0..2 {
            let task =
                mcp.call("task_ensure", json!({ "name": "t", "wait_secs": 0.1 }))["task"].take();
            assert_eq!(task["waiting_for"], "the processes of its lost run to end");
        }
        assert!(is_alive(survivor));
        world.write("go", "");
        assert_eq!(mcp.call("task_ensure", json!({ "name": "t" }))["task"]["state"], "ready");
        assert!(!is_alive(survivor));
    }
}

#[test]
fn survivors_are_not_forgotten_when_the_run_that_clears_them_is_lost_or_stopped() {
    for is_lost in [true, false] {
        let world = World::new();
        let survivor = lose_a_stubborn_run(&world);
        world.json(&["ensure", "t", "--wait-secs", "0"]);
        if is_lost {
            let record: Value =
                serde_json::from_slice(&fs::read(world.status_file("t")).unwrap()).unwrap();
            kill(record["keeper"]["pid"].as_u64().unwrap() as u32);
        }
        assert_eq!(world.json(&["stop", "t", "--signal", "KILL"])["status"], "stopped");
        assert!(!is_alive(survivor));
    }
}

#[test]
fn a_task_stops_when_its_project_is_deleted_though_the_path_is_made_again() {
    let world = World::new();
    let keeper = parent_of(pid(&ensure(&world)));
    signal(keeper, Signal::STOP);
    fs::remove_dir_all(&world.project).unwrap();
    world.other_project("project");
    signal(keeper, Signal::CONT);
    assert_eq!(world.json(&["wait", "t"])["task"]["reason_code"], "project_deleted");
}
