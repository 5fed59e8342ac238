//! What `serve` says of tasks on other hosts.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::served::{Served, token};
use crate::support::{World, is_alive, pid, text};

/// This machine, the host, a project other than that of `serve`, and the pid of its `far` there.
fn with_far_task() -> (World, World, PathBuf, u32) {
    let (here, there) = (World::new(), World::new());
    let home = format!("HOME={}", there.home.display());
    here.settings(&format!("[hosts.box]\nexec = ['env', {home:?}]\ndir = {:?}", there.project));
    let project = here.other_project("shop");
    here.write(
        project.join("tasks.toml"),
        "[tasks.far]\nhost = 'box'\ncommand = 'echo up; sleep 600'",
    );
    let far = here.mcp().call("task_ensure", json!({ "name": "far", "cwd": project }));
    (here, there, project, pid(&far))
}

#[test]
fn the_board_files_a_remote_task_under_the_project_that_started_it() {
    let (here, _there, project, far) = with_far_task();
    let (served, writer) = (Served::start(&here, &[]), token(&here, "w", "write", &[]));
    let board = served.events(&writer).board();
    assert_eq!(board["projects"].as_array().unwrap().len(), 1, "{board}");
    assert_eq!(board["projects"][0]["path"], json!(project));
    let row = &board["projects"][0]["tasks"][0];
    assert_eq!((text(&row["host"]), &row["alive"]), ("box", &json!(true)));

    let logs = json!({ "project": project, "name": "far" });
    assert_eq!(served.follow(&writer, &logs).output()["lines"][0][0], "up");
    let stop = json!({ "project": project, "name": "far", "action": "stop" });
    assert_eq!(served.post(&writer, "/api/act", &stop.to_string()).status, 200);
    assert!(!is_alive(far));

    here.mcp().call("task_ensure", json!({ "name": "far", "cwd": project, "wait_secs": 0 }));
    here.settings("[hosts.box]\nexec = ['false']");
    let restarted = Served::start(&here, &[]);
    let board = restarted.events(&writer).board();
    assert_eq!(board["projects"], json!([]));
    assert!(text(&board["hint"]).starts_with("Left out: far"), "{board}");
}

#[test]
fn a_bound_token_neither_hears_of_remote_tasks_nor_trips_over_them() {
    let (here, _there, project, far) = with_far_task();
    let bound = token(&here, "bound", "write", &["--project", project.to_str().unwrap()]);
    let served = Served::start(&here, &[]);
    assert_eq!(served.call(&bound, "task_list", json!({ "all": true })), json!({ "tasks": [] }));
    let board = served.events(&bound).board();
    assert_eq!((&board["projects"], &board["hint"]), (&json!([]), &Value::Null));

    served.call(
        &bound,
        "task_run",
        json!({ "command": "sleep 600", "name": "near", "wait_secs": 0 }),
    );
    assert_eq!(served.call(&bound, "task_stop", json!({ "all": true }))["names"], json!(["near"]));
    assert!(is_alive(far));
}
