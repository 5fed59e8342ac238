//! Records and keepers of other versions, imitated by editing a status file.

use std::fs;

use serde_json::json;

use crate::support::{World, eventually, is_alive, kill, parent_of, pid, text};

#[test]
fn a_record_with_a_later_value_is_listed_and_otherwise_left_alone() {
    for field in
        ["/state", "/history/0/end/state", "/definition/spec/kind", "/definition/spec/restart"]
    {
        let world = World::new();
        let mut mcp = world.mcp();
        mcp.call("task_run", json!({ "name": "t", "command": "true", "wait_secs": 20 }));
        drop(world.succeed_keeper("t"));
        let written = world.edit_record("t", |record| {
            *record.pointer_mut(field).unwrap() = "hibernating".into();
            record["started_at"] = "2001-01-01T00:00:00Z".into();
            record["history"][0]["ended_at"] = "2001-01-01T00:00:00Z".into();
        });

        let listing = mcp.call("task_list", json!({}));
        let task = &listing["tasks"][0];
        assert_eq!(
            json!([
                task["name"],
                task["command"],
                task["state"],
                task["alive"],
                task["reason_code"]
            ]),
            json!(["t", "true", "unknown", false, "later_version"]),
            "{field}: {listing}"
        );
        assert!(text(&task["reason"]).contains("upgrade") && listing["hint"].is_null());
        for tool in ["task_ensure", "task_run"] {
            let refusal = mcp.refusal(tool, json!({ "name": "t", "command": "true" }), "internal");
            assert!(refusal.contains("upgrade") && !refusal.contains("corrupt"), "{refusal}");
        }
        assert_eq!(mcp.call("task_stop", json!({ "name": "t" }))["status"], "already_stopped");
        // The keeper of another task prunes as it leaves.
        let other =
            mcp.call("task_ensure", json!({ "name": "u", "command": "sleep 600", "wait_secs": 0 }));
        let keeper = parent_of(pid(&other));
        mcp.call("task_stop", json!({ "name": "u" }));
        eventually("its keeper has left", || !is_alive(keeper));
        assert_eq!(fs::read_to_string(world.status_file("t")).unwrap(), written);

        mcp.call("task_stop", json!({ "name": "t", "purge": true }));
        assert_eq!(mcp.call("task_list", json!({}))["tasks"], json!([]));
    }
}

/// A live task whose keeper has nothing more to write.
fn start_in_a_later_state(world: &World) -> u32 {
    let started = world
        .mcp()
        .call("task_run", json!({ "name": "t", "command": "exec sleep 600", "wait_secs": 0 }));
    world.edit_record("t", |record| record["state"] = "hibernating".into());
    pid(&started)
}

#[test]
fn a_live_task_of_a_later_version_is_not_started_twice_and_can_be_stopped() {
    let world = World::new();
    let process = start_in_a_later_state(&world);
    let mut mcp = world.mcp();
    mcp.refusal("task_ensure", json!({ "name": "t", "force": true }), "internal");
    let task = mcp.call("task_list", json!({}))["tasks"][0].take();
    assert_eq!(
        json!([task["state"], task["alive"], task["pid"]]),
        json!(["unknown", true, process])
    );
    assert_eq!(mcp.call("task_stop", json!({ "name": "t" }))["status"], "stopped");
    assert!(!is_alive(process));
}

#[test]
fn a_later_version_s_task_without_a_keeper_is_called_neither_lost_nor_stopped() {
    let world = World::new();
    let process = start_in_a_later_state(&world);
    kill(parent_of(process));
    let listing = world.json(&["list"]);
    let refusal = world.json(&["stop", "t"]);
    kill(process);
    assert_eq!(listing["tasks"][0]["state"], "unknown");
    assert!(text(&refusal["error"]["message"]).contains("upgrade"), "{refusal}");
}

#[test]
fn a_keeper_that_does_not_know_a_key_is_stale_and_is_replaced_by_the_next_ensure() {
    let world = World::new();
    let entry = "[tasks.t]\ncommand = 'echo up $$; exec sleep 600'\nready_log = 'up'\n";
    world.write("tasks.toml", entry);
    let first = world.json(&["ensure", "t"]);
    let old_keeper = parent_of(pid(&first));
    world.edit_record("t", |record| {
        record["keeper_keys"] = text(&record["keeper_keys"]).replace(" on_exit", "").into();
    });
    assert!(world.json(&["list"])["tasks"][0]["stale"].is_null(), "the key is not in use");

    world.write("tasks.toml", format!("{entry}on_exit = 'echo ran > hook'"));
    assert_eq!(world.json(&["list"])["tasks"][0]["stale"], true);
    let second = world.json(&["ensure", "t"]);
    assert_eq!(
        json!([
            second["status"],
            second["changed"],
            second["task"]["run"],
            second["task"]["stale"]
        ]),
        json!(["restarted", ["on_exit"], 2, null])
    );
    assert!(parent_of(pid(&second)) != old_keeper && !is_alive(pid(&first)));

    let mut mcp = world.mcp();
    let since = mcp.call("task_logs", json!({ "name": "t", "cursor": first["cursor"] }));
    assert_eq!(since["stdout"], format!("up {}", pid(&second)));
    let previous = mcp.call("task_logs", json!({ "name": "t", "previous": true }));
    assert_eq!(previous["stdout"], format!("up {}", pid(&first)));
    mcp.call("task_stop", json!({ "name": "t" }));
    assert_eq!(world.await_line("hook"), "ran");
}

#[test]
fn logs_without_names_shows_the_other_tasks() {
    let world = World::new();
    for name in ["later", "plain"] {
        world.cli(&["run", "--name", name, "--wait-secs", "60", "--", "echo done"]);
    }
    world.edit_record("later", |record| record["state"] = "paused".into());
    let shown = world.cli(&["logs"]);
    assert_eq!((shown.code, &*shown.stdout), (0, "plain | done\n"), "{shown:?}");
}
