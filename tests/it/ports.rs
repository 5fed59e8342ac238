//! Declared and automatic ports.

use std::{collections::HashSet, fs, net::TcpListener, process::Command};

use serde_json::{Value, json};

use crate::support::{World, fetch, free_port, text};

const SERVER: &str = "fixture http 127.0.0.1:$PORT";

fn port(result: &Value) -> u16 {
    result["task"]["ports"][0].as_u64().unwrap() as u16
}

#[test]
fn a_taken_port_names_its_holder_and_leaves_it_alone() {
    let world = World::new();
    let holder = TcpListener::bind("127.0.0.1:0").unwrap();
    let arguments = json!({ "name": "web", "command": "touch started", "port": holder.local_addr().unwrap().port() });
    let mut mcp = world.mcp();
    let message = mcp.refusal("task_ensure", arguments, "port_in_use");
    assert!(message.contains(&format!("pid {}", std::process::id())), "{message}");
    assert!(!world.project.join("started").exists());
    assert_eq!(mcp.call("task_list", json!({ "all": true }))["tasks"], json!([]));
}

#[test]
fn a_port_of_another_task_names_that_task_even_before_it_listens() {
    let (world, promised) = (World::new(), free_port());
    let other = world.other_project("other");
    let mut mcp = world.mcp();
    let found = mcp.call(
        "task_ensure",
        json!({ "name": "api", "command": "fixture http 127.0.0.1:0", "cwd": other }),
    );
    mcp.call("task_ensure", json!({ "name": "slow", "command": "sleep 600", "port": promised, "cwd": other, "wait_secs": 0 }));
    for (port, name) in [(port(&found), "api"), (promised, "slow")] {
        let message = mcp.refusal(
            "task_ensure",
            json!({ "name": "web", "command": SERVER, "port": port }),
            "port_in_use",
        );
        assert!(message.contains(&format!("the task {name} of {}", other.display())), "{message}");
    }
    mcp.call("task_stop", json!({ "name": "slow" }));
    assert_eq!(
        port(
            &mcp.call("task_ensure", json!({ "name": "web", "command": SERVER, "port": promised }))
        ),
        promised
    );
}

#[test]
fn a_task_keeps_its_port_across_a_restart_and_can_give_it_up() {
    let (world, fixed) = (World::new(), free_port());
    let mut mcp = world.mcp();
    let command = "fixture http 127.0.0.1:${PORT:-0}";
    mcp.call("task_ensure", json!({ "name": "web", "command": command, "port": fixed }));
    assert_eq!(port(&mcp.call("task_ensure", json!({ "name": "web", "force": true }))), fixed);
    let cleared = mcp.call("task_ensure", json!({ "name": "web", "port": "" }));
    assert_eq!(cleared["changed"], json!(["port"]));
    assert_eq!(
        port(&mcp.call("task_ensure", json!({ "name": "b", "command": SERVER, "port": fixed }))),
        fixed
    );
}

#[test]
fn an_automatic_port_is_stable_and_moves_only_when_it_is_taken() {
    let world = World::new();
    let mut mcp = world.mcp();
    let arguments = json!({ "name": "web", "command": SERVER, "port": 0 });
    let first = port(&mcp.call("task_ensure", arguments.clone()));
    mcp.call("task_stop", json!({ "name": "web" }));
    assert_eq!(port(&mcp.call("task_ensure", arguments.clone())), first);
    mcp.call("task_stop", json!({ "name": "web" }));
    let _stranger = TcpListener::bind(("127.0.0.1", first)).unwrap();
    assert_ne!(port(&mcp.call("task_ensure", arguments)), first);
}

#[test]
fn racing_tasks_never_get_the_same_port() {
    let (world, contested) = (World::new(), free_port());
    let mut servers: Vec<_> = (0..8).map(|_| world.mcp()).collect();
    let mut race = |port: u16| {
        let begin = |(index, mcp): (usize, &mut crate::support::Mcp)| {
            let command = format!("echo $PORT >> ports-{port}; exec {SERVER}");
            mcp.begin(
                "task_ensure",
                json!({ "name": format!("{port}-{index}"), "command": command, "port": port }),
            )
        };
        let calls: Vec<_> = servers.iter_mut().enumerate().map(begin).collect();
        servers.iter_mut().zip(calls).for_each(|(mcp, id)| drop(mcp.receive(id)));
        world.read(&format!("ports-{port}"))
    };
    assert_eq!(race(0).lines().collect::<HashSet<_>>().len(), 8);
    assert_eq!(race(contested), format!("{contested}\n"));
}

#[test]
fn a_task_that_ignores_its_port_is_told_so_at_once() {
    let world = World::new();
    let arguments = json!({ "name": "web", "command": "fixture http 127.0.0.1:0 announce", "port": 0, "wait_secs": 600 });
    let result = world.mcp().call("task_ensure", arguments);
    assert_eq!(result["task"]["state"], "unhealthy");
    assert!(
        text(&result["task"]["reason"])
            .contains(&format!("listens on port {}, not on", port(&result)))
    );
    assert!(!fetch(text(&result["task"]["url"])).is_empty());
}

#[test]
fn a_declared_port_counts_whoever_owns_the_socket() {
    let (world, port) = (World::new(), free_port());
    let mut mcp = world.mcp();
    mcp.call(
        "task_ensure",
        json!({ "name": "box", "command": "sleep 600", "port": port, "wait_secs": 0 }),
    );
    let fixture =
        std::path::Path::new(env!("CARGO_BIN_EXE_taskward")).with_file_name("examples/fixture");
    let mut proxy =
        Command::new(fixture).args(["http", &format!("127.0.0.1:{port}")]).spawn().unwrap();
    let ready = mcp.call("task_ensure", json!({ "name": "box" }));
    mcp.call("task_stop", json!({ "name": "box" }));
    let has_survived = proxy.try_wait().unwrap().is_none();
    proxy.kill().unwrap();
    proxy.wait().unwrap();
    assert_eq!(ready["task"]["url"], format!("http://127.0.0.1:{port}"));
    assert!(has_survived);
}

#[test]
fn an_ended_task_holds_neither_port_nor_place_while_its_keeper_is_still_leaving() {
    let (world, promised) = (World::new(), free_port());
    world.settings("limits.live_tasks = 1");
    let mut mcp = world.mcp();
    let arguments = |name| json!({ "name": name, "command": SERVER, "port": promised });
    mcp.call("task_ensure", arguments("old"));
    let entry = fs::read_dir(world.state().join("live")).unwrap().next().unwrap().unwrap().path();
    mcp.call("task_stop", json!({ "name": "old" }));

    // This process stands in for a keeper that has written the end and got no further.
    let _lock = world.succeed_keeper("old");
    fs::write(entry, "").unwrap();
    assert_eq!(port(&mcp.call("task_ensure", arguments("new"))), promised);
}

#[test]
fn a_port_that_one_call_chose_does_not_become_the_automatic_one() {
    let world = World::new();
    let mut mcp = world.mcp();
    let mut start_on = |port: u16| {
        let started =
            mcp.call("task_ensure", json!({ "name": "web", "command": SERVER, "port": port }));
        mcp.call("task_stop", json!({ "name": "web" }));
        self::port(&started)
    };
    let automatic = start_on(0);
    start_on(automatic ^ 1);
    assert_eq!(start_on(0), automatic);
}
