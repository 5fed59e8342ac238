//! What ensure means: one process for a name, whoever asks and however often.

use std::fs;

use serde_json::json;

use crate::support::{World, fetch, is_alive, pid, text};

const SERVER: &str = "fixture http 127.0.0.1:0";

#[test]
fn a_second_ensure_from_another_server_changes_nothing() {
    let world = World::new();
    let first = world.mcp().call("task_ensure", json!({ "name": "web", "command": SERVER }));
    assert_eq!((text(&first["status"]), text(&first["task"]["state"])), ("started", "ready"));
    assert_eq!(fetch(text(&first["task"]["url"])), pid(&first).to_string());
    assert!(first.get("output").is_none() && first.get("hint").is_none(), "{first}");

    let mut command = world.command(&["mcp"]);
    command.env("INHERITED", "differs");
    let mut mcp = crate::support::Mcp::start(command);
    for arguments in [json!({ "name": "web", "command": SERVER }), json!({ "name": "web" })] {
        let again = mcp.call("task_ensure", arguments);
        assert_eq!(again["status"], "already_running");
        assert_eq!((pid(&again), &again["task"]["url"]), (pid(&first), &first["task"]["url"]));
    }
}

#[test]
fn twenty_servers_at_once_yield_one_process() {
    let world = World::new();
    let arguments =
        json!({ "name": "web", "command": format!("echo $$ >> starts; exec {SERVER}") });
    let mut servers: Vec<_> = (0..20).map(|_| world.mcp()).collect();
    let calls: Vec<_> =
        servers.iter_mut().map(|mcp| mcp.begin("task_ensure", arguments.clone())).collect();
    let results: Vec<_> = servers.iter_mut().zip(calls).map(|(mcp, id)| mcp.finish(id)).collect();
    assert_eq!(results.iter().filter(|result| result["status"] == "started").count(), 1);
    for result in &results {
        assert_eq!(result["task"]["state"], "ready");
        assert_eq!(world.read("starts"), format!("{}\n", pid(result)));
    }
}

#[test]
fn a_change_restarts_and_is_named() {
    let world = World::new();
    fs::create_dir(world.project.join("sub")).unwrap();
    let mut mcp = world.mcp();
    let mut last = mcp.call("task_ensure", json!({ "name": "web", "command": SERVER }));
    for (mut change, changed) in [
        (json!({ "command": format!("{SERVER} announce") }), json!(["command"])),
        (json!({ "env": { "GREETING": "hi " } }), json!(["env"])),
        (json!({ "cwd": "sub" }), json!(["cwd"])),
        (json!({ "pty": true }), json!(["pty"])),
        (json!({ "env": {} }), json!(["env"])),
        (json!({ "force": true }), json!(null)),
    ] {
        change["name"] = "web".into();
        let result = mcp.call("task_ensure", change);
        assert_eq!((text(&result["status"]), &result["changed"]), ("restarted", &changed));
        assert!(!is_alive(pid(&last)));
        assert!(fetch(text(&result["task"]["url"])).ends_with(&pid(&result).to_string()));
        last = result;
    }
    assert_eq!(last["task"]["run"], 7);
}

#[test]
fn other_fields_apply_without_a_restart() {
    let world = World::new();
    let mut mcp = world.mcp();
    let first = mcp.call("task_ensure", json!({ "name": "web", "command": SERVER }));
    let stricter = json!({ "name": "web", "ready_command": "test -e go", "restart": "always", "wait_secs": 0 });
    let second = mcp.call("task_ensure", stricter);
    assert_eq!(
        (text(&second["status"]), text(&second["task"]["state"])),
        ("already_running", "starting")
    );

    let cleared = mcp.call("task_ensure", json!({ "name": "web", "ready_command": "" }));
    assert_eq!((pid(&cleared), text(&cleared["task"]["state"])), (pid(&first), "ready"));
}

#[test]
fn a_new_command_starts_afresh_in_the_same_directory() {
    let world = World::new();
    fs::create_dir(world.project.join("sub")).unwrap();
    let mut mcp = world.mcp();
    mcp.call(
        "task_ensure",
        json!({ "name": "web", "command": SERVER, "cwd": "sub", "env": { "GREETING": "hi " } }),
    );
    let second =
        mcp.call("task_ensure", json!({ "name": "web", "command": format!("{SERVER} announce") }));
    assert_eq!(second["task"]["cwd"], json!(world.project.join("sub")));
    assert_eq!(fetch(text(&second["task"]["url"])), pid(&second).to_string());
}

#[test]
fn an_overlay_on_an_entry_lasts_until_the_task_is_stopped() {
    let world = World::new();
    world.write("tasks.toml", format!("[tasks.web]\ncommand = '{SERVER}'\nenv.GREETING = 'file '"));
    let mut mcp = world.mcp();
    let mut greeting = |arguments| fetch(text(&mcp.call("task_ensure", arguments)["task"]["url"]));
    assert!(
        greeting(json!({ "name": "web", "env": { "GREETING": "call " } })).starts_with("call ")
    );
    assert!(greeting(json!({ "name": "web" })).starts_with("call "));
    assert!(greeting(json!({ "name": "web", "force": true })).starts_with("call "));
    world.cli(&["stop", "web"]);
    assert!(greeting(json!({ "name": "web" })).starts_with("file "));
}

#[test]
fn a_dead_task_reads_as_dead_and_its_next_start_says_how_it_ended() {
    let world = World::new();
    let mut mcp = world.mcp();
    let command = "sleep 600 & echo $! > helper; test -e fixed || { echo 'Error: no config' >&2; exit 3; }; wait";
    let failed = mcp.failure(json!({ "name": "web", "command": command }));
    assert_eq!(
        (&failed["task"]["exit_code"], &failed["task"]["alive"]),
        (&json!(3), &json!(false))
    );
    assert_eq!(failed["output"], "Error: no config");
    assert!(!is_alive(world.await_line("helper").parse().unwrap()));

    world.write("fixed", "");
    let again = mcp.call("task_ensure", json!({ "name": "web", "wait_secs": 0 }));
    assert_eq!(again["status"], "started");
    assert_eq!(
        (text(&again["previous"]["state"]), &again["previous"]["exit_code"]),
        ("failed", &json!(3))
    );
    assert!(again.get("notices").is_none(), "{again}");
}

#[test]
fn signals_are_reported_as_signals() {
    let world = World::new();
    let mut mcp = world.mcp();
    let direct = mcp.failure(json!({ "name": "a", "command": "kill -9 $$" }));
    assert_eq!(
        (text(&direct["task"]["signal"]), direct["task"].get("exit_code")),
        ("SIGKILL", None)
    );
    let behind_a_shell =
        mcp.failure(json!({ "name": "b", "command": "sh -c 'kill -9 $$'; exit $?" }));
    assert_eq!(behind_a_shell["task"]["exit_code"], 137);
    assert!(text(&behind_a_shell["task"]["reason"]).contains("SIGKILL"));
}

#[test]
fn a_service_that_exits_well_is_completed_and_no_success() {
    let world = World::new();
    let result = world
        .mcp()
        .failure(json!({ "name": "once", "command": "echo done", "restart": "on_failure" }));
    assert_eq!(
        (text(&result["task"]["state"]), &result["task"]["exit_code"]),
        ("completed", &json!(0))
    );
    assert!(text(&result["hint"]).contains("task_run"));
}

#[test]
fn a_daemon_lives_as_long_as_what_it_left() {
    let world = World::new();
    let mut mcp = world.mcp();
    let result = mcp.call(
        "task_ensure",
        json!({ "name": "d", "command": format!("fixture setsid {SERVER} &") }),
    );
    assert_eq!(result["task"]["state"], "ready");
    crate::support::kill(fetch(text(&result["task"]["url"])).parse().unwrap());
    assert_eq!(mcp.call("task_wait", json!({ "name": "d" }))["outcome"], "exited");
}
