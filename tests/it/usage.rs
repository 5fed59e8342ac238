//! The processor use that a status gives.

use serde_json::json;

use crate::support::{World, eventually};

#[test]
fn cpu_percent_follows_a_task_from_idle_to_busy_and_back() {
    let world = World::new();
    let mut mcp = world.mcp();
    let command = "read go; echo > busy; until [ -e rest ]; do :; done; read never";
    mcp.call(
        "task_run",
        json!({ "name": "t", "command": command, "interactive": true, "wait_secs": 0 }),
    );
    let cpu_percent = || world.json(&["status", "t"])["task"]["cpu_percent"].as_f64().unwrap();
    eventually("it is idle", || cpu_percent() == 0.0);
    world.cli(&["input", "t", "go", "--wait-secs", "0"]);
    world.await_line("busy");
    eventually("it is busy", || (10.0..150.0).contains(&cpu_percent()));
    world.write("rest", "");
    eventually("it is idle again", || cpu_percent() == 0.0);
}
