//! A path is not an identity: folders are deleted, made again and moved under a live task.

use std::{fs, os::unix::fs::symlink};

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{World, eventually, is_alive, parent_of, pid, signal};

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

#[test]
fn a_moved_project_has_one_copy_which_a_stop_reaches() {
    for leaves_link in [true, false] {
        let mut world = World::new();
        let first = pid(&ensure(&world));
        let moved = world.root.join("moved");
        fs::rename(&world.project, &moved).unwrap();
        if leaves_link {
            symlink(&moved, &world.project).unwrap();
        }
        world.project = moved;
        let second = pid(&ensure(&world));
        assert_eq!(world.json(&["stop", "--all"])["status"], "stopped");
        assert!(!is_alive(first) && !is_alive(second));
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
