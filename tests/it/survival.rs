//! What is still true after a front end or a keeper is killed, or the machine restarts.

use std::{fs, process::Command};

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

use crate::support::{World, eventually, fetch, is_alive, kill, parent_of, pid, signal, text};

#[test]
fn output_and_exit_code_outlive_every_front_end() {
    let world = World::new();
    let mut mcp = world.mcp();
    let command = "seq 1 250; until test -e go; do sleep 0.05; done; seq 251 500; exit 7";
    let started =
        mcp.call("task_ensure", json!({ "name": "t", "command": command, "ready_log": "^250$" }));
    let ancestors = std::iter::successors(Some(pid(&started)), |&pid| {
        Some(parent_of(pid)).filter(|&it| it > 1)
    });
    assert!(
        ancestors.take(20).all(|ancestor| ancestor != mcp.server.id()),
        "a client that walks the tree would find it"
    );
    kill_process_group(Pid::from_child(&mcp.server), Signal::KILL).unwrap();
    drop(mcp);
    world.write("go", "");
    eventually("the task has ended with no front end alive", || !is_alive(pid(&started)));

    let mut mcp = world.mcp();
    assert_eq!(mcp.call("task_wait", json!({ "name": "t" }))["task"]["exit_code"], 7);
    let lines: Vec<_> = (1..=500).map(|line| line.to_string()).collect();
    assert_eq!(
        mcp.call("task_logs", json!({ "name": "t", "tail": 1000 }))["stdout"],
        lines.join("\n")
    );
}

#[test]
fn a_killed_keeper_gives_lost_and_the_next_start_makes_no_second_copy() {
    let world = World::new();
    let mut mcp = world.mcp();
    let arguments = json!({ "name": "web", "command": "echo hello; fixture http 127.0.0.1:$PORT; true", "port": 0 });
    let first = mcp.call("task_ensure", arguments.clone());
    let server: u32 = fetch(text(&first["task"]["url"])).parse().unwrap();
    kill(parent_of(pid(&first)));

    let lost = mcp.call("task_status", json!({ "name": "web" }));
    assert_eq!((text(&lost["task"]["state"]), &lost["task"]["alive"]), ("lost", &json!(false)));
    assert!(
        ["exit_code", "signal", "url"].iter().all(|field| lost["task"].get(field).is_none()),
        "{lost}"
    );
    assert!(text(&lost["hint"]).contains(&format!("{server} (fixture)")), "{lost}");
    assert!(lost["legend"]["lost"].is_string());
    assert_eq!(lost["task"]["reason_code"], "keeper_lost");
    assert_eq!(lost["output"], "hello");

    let second = mcp.call("task_ensure", arguments);
    assert_eq!(
        (text(&second["previous"]["state"]), &second["task"]["url"]),
        ("lost", &first["task"]["url"])
    );
    assert_eq!(second["previous"]["reason_code"], "keeper_lost");
    assert!(!is_alive(server) && !is_alive(pid(&first)));
}

#[test]
fn a_stop_clears_what_a_killed_keeper_left_and_a_waiter_hears_of_the_loss() {
    let world = World::new();
    let mut mcp = world.mcp();
    let command = "(fixture setsid sh -c 'echo $$ > daemon; exec sleep 600' &); sleep 600";
    let started = mcp.call("task_run", json!({ "name": "t", "command": command, "wait_secs": 0 }));
    let daemon = world.await_line("daemon").parse().unwrap();
    let wait = mcp.begin("task_wait", json!({ "name": "t" }));
    kill(parent_of(pid(&started)));
    assert_eq!(mcp.finish(wait)["task"]["state"], "lost");
    assert_eq!(mcp.call("task_stop", json!({ "name": "t" }))["status"], "stopped");
    assert!(!is_alive(daemon) && !is_alive(pid(&started)));
}

#[test]
fn a_reused_pid_is_never_signalled() {
    for after_reboot in [false, true] {
        let world = World::new();
        let started = world.json(&["ensure", "t", "--wait-secs", "0", "--", "exec sleep 600"]);
        kill(parent_of(pid(&started)));
        kill(pid(&started));
        let mut stranger = Command::new("sleep").arg("600").spawn().unwrap();
        let path = world.status_file("t");
        let mut record: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        for process in ["process", "keeper"] {
            record[process]["pid"] = stranger.id().into();
            if after_reboot {
                record[process]["boot"] = "an earlier boot".into();
            } else {
                // A pid is never reused within one tick of the clock, as this test might do.
                record[process]["started"] = 1.into();
            }
        }
        fs::write(path, record.to_string()).unwrap();

        let state = world.json(&["list"])["tasks"][0]["state"].take();
        let stopped = world.json(&["stop", "t"])["status"].take();
        let again = world.json(&["ensure", "t", "--wait-secs", "0"])["status"].take();
        let has_survived = stranger.try_wait().unwrap().is_none();
        stranger.kill().unwrap();
        stranger.wait().unwrap();
        assert_eq!(
            [text(&state), text(&stopped), text(&again)],
            ["lost", "already_stopped", "started"]
        );
        assert!(has_survived);
    }
}

#[test]
fn a_keeper_that_is_asked_to_end_stops_its_task_first() {
    let world = World::new();
    let started = world.json(&["ensure", "t", "--wait-secs", "0", "--", "sleep 600"]);
    signal(parent_of(pid(&started)), Signal::TERM);
    let ended = world.json(&["wait", "t"])["task"].take();
    assert_eq!((text(&ended["state"]), text(&ended["signal"])), ("stopped", "SIGTERM"));
}

#[test]
fn replacing_the_binary_disturbs_neither_servers_nor_keepers() {
    let world = World::new();
    let installed = world.root.join("taskward");
    let install = || {
        let _ = fs::remove_file(&installed);
        assert!(
            Command::new("cp")
                .arg(env!("CARGO_BIN_EXE_taskward"))
                .arg(&installed)
                .status()
                .unwrap()
                .success()
        );
    };
    install();
    let mut old = crate::support::Mcp::start(world.command_of(&installed, &["mcp"]));
    let before =
        old.call("task_ensure", json!({ "name": "a", "command": "fixture http 127.0.0.1:0" }));
    install();
    assert_eq!(
        old.call("task_ensure", json!({ "name": "b", "command": "fixture http 127.0.0.1:0" }))["status"],
        "started"
    );
    let mut new = crate::support::Mcp::start(world.command_of(&installed, &["mcp"]));
    assert_eq!(pid(&new.call("task_ensure", json!({ "name": "a" }))), pid(&before));
    assert_eq!(new.call("task_stop", json!({ "all": true }))["names"], json!(["b", "a"]));
}
