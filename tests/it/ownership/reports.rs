//! Nothing is ended or spared in silence, and an ordinary end names nothing.

use serde_json::json;

use super::{Bystander, detached, stand_in, world_with_stay};
use crate::support::{World, kill, parent_of, pid};

#[test]
fn a_job_s_end_names_what_it_swept_and_what_it_released() {
    let world = world_with_stay();
    ["straggler", "sccache"].iter().for_each(|it| stand_in(&world, it));
    let command = [detached("./straggler", "swept", "secret"), detached("./sccache", "kept", "")];
    let ran = world
        .mcp()
        .call("task_run", json!({ "name": "t", "command": command.join("; "), "wait_secs": 60 }));
    let [swept, kept] = ["swept", "kept"].map(|file| Bystander::from(&world, file));
    assert_eq!(ran["task"]["swept"], json!([format!("straggler (pid {})", swept.0)]));
    assert_eq!(ran["task"]["released"], json!([format!("sccache (pid {})", kept.0)]));
    assert!(
        world
            .cli(&["status", "t"])
            .stderr
            .contains(&format!("also ended: straggler (pid {})", swept.0))
    );
}

#[test]
fn a_forced_stop_names_only_what_held_out() {
    let world = World::new();
    world.write("stubborn", "trap '' TERM; echo $$ > pid; echo up; read never");
    let command = "bash stubborn <&0 & sleep 600";
    world.write(
        "tasks.toml",
        format!("[tasks.t]\ncommand = {command:?}\nready_log = 'up'\nstop_timeout = 2"),
    );
    world.json(&["ensure", "t"]);
    let held_out = [format!("bash stubborn (pid {})", world.await_line("pid"))];
    assert_eq!(
        world.json(&["stop", "t"]),
        json!({ "status": "stopped", "name": "t", "forced": true, "held_out": held_out })
    );
}

#[test]
fn a_restart_and_the_clearing_of_a_lost_run_name_what_they_swept() {
    for is_lost in [false, true] {
        let world = world_with_stay();
        let command = format!(
            "[ -e pid ] || {{ {}; }}; echo up; exec sleep 600",
            detached("bash", "pid", "")
        );
        let first = world.json(&["ensure", "t", "--ready-log", "up", "--", &command]);
        let swept = Bystander::from(&world, "pid");
        if is_lost {
            kill(parent_of(pid(&first)));
        }
        let previous = &world.json(&["restart", "t"])["previous"];
        assert_eq!(previous["swept"], json!([format!("bash stay (pid {})", swept.0)]));
    }
}

#[test]
fn a_long_list_is_cut_and_counted() {
    let world = World::new();
    let command = "for i in {1..20}; do sleep 600 & done";
    let swept = world.json(&["run", "--wait-secs", "60", "--", command])["task"]["swept"].take();
    assert_eq!((swept.as_array().unwrap().len(), &swept[8]), (9, &json!("12 more")));
}
