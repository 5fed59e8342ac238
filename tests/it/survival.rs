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

/// A debug build panics when the run number overflows.
#[cfg(debug_assertions)]
#[test]
fn the_cause_of_a_keeper_s_panic_is_shown() {
    let world = World::new();
    let mut mcp = world.mcp();
    mcp.call("task_run", json!({ "name": "t", "command": "true", "wait_secs": 20 }));
    drop(world.succeed_keeper("t"));
    world.edit_record("t", |record| record["run"] = (u32::MAX - 1).into());
    // The restart, and so the panic, comes from a timer in a spawned task.
    let command = "until test -e go; do sleep 0.05; done; exit 3";
    let arguments = json!({ "name": "t", "command": command, "restart": "always", "wait_secs": 0 });
    let keeper = parent_of(pid(&mcp.call("task_ensure", arguments.clone())));
    world.write("go", "");
    eventually("the keeper has crashed", || !is_alive(keeper));
    let task = mcp.call("task_status", json!({ "name": "t" }))["task"].take();
    assert_eq!(json!([task["reason_code"], task["exit_code"]]), json!(["keeper_panicked", 3]));
    assert!(text(&task["reason"]).contains("overflow at src/keeper/"), "{task}");

    // The next keeper panics before it has written a record.
    let refusal = mcp.refusal("task_ensure", arguments, "internal");
    assert!(refusal.contains("overflow at src/keeper/"), "{refusal}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_keeper_answers_while_it_scans_the_watched_tree_and_misses_no_change() {
    let world = World::new();
    world.write("src/.gitignore", "");
    world.write("tasks.toml", "[tasks.t]\ncommand = 'echo up; exec sleep 600'\nwatch = ['**']");
    // A write lease holds up whoever opens the file, and so makes the scan as slow as we like.
    let lease = r#"$SIG{IO} = sub { print "opened\n" }; $| = 1; open F, "+<", "src/.gitignore";
        fcntl F, 1024, 1 or die $!; print "held\n"; sleep while 1"#;
    let mut mcp = world.mcp();
    let holder = format!("exec perl -e '{lease}'");
    mcp.call("task_ensure", json!({ "name": "lease", "command": holder, "ready_log": "held" }));
    mcp.call("task_ensure", json!({ "name": "t", "wait_secs": 0 }));
    let opened = mcp.call("task_wait", json!({ "name": "lease", "pattern": "opened" }));
    assert_eq!(opened["outcome"], "matched");

    let forced = mcp.call("task_ensure", json!({ "name": "t", "force": true, "wait_secs": 0 }));
    assert_eq!(
        json!([forced["task"]["run"], forced["task"]["waiting_for"]]),
        json!([2, "the scan of its watched files"])
    );
    mcp.call("task_stop", json!({ "name": "lease" }));
    mcp.call("task_wait", json!({ "name": "t", "pattern": "up" }));
    world.write("src/new", "");
    eventually("it has restarted", || world.json(&["status", "t"])["task"]["run"] == 3);
}

#[cfg(target_os = "linux")]
#[test]
fn a_keeper_that_watches_nothing_has_one_thread() {
    let world = World::new();
    let started = world.json(&["ensure", "t", "--", "fixture http 127.0.0.1:0"]);
    let threads = fs::read_dir(format!("/proc/{}/task", parent_of(pid(&started)))).unwrap();
    assert_eq!(threads.count(), 1);
}

#[test]
fn an_error_of_the_watcher_after_its_start_is_a_notice() {
    let world = World::new();
    world.write("src/a", "");
    world.write(
        "tasks.toml",
        "[tasks.t]\ncommand = 'echo up; exec sleep 600'\nready_log = 'up'\nwatch = ['src/**']",
    );
    // Linux lets a user namespace have its own limit on watches.
    let limit = "echo 20 > /proc/sys/user/max_inotify_watches";
    let unshared =
        |script: &str| world.command_of("unshare".as_ref(), &["-Ur", "sh", "-c", script]).output();
    if !unshared(limit).is_ok_and(|output| output.status.success()) {
        return eprintln!("skipped: no user namespaces");
    }
    assert!(unshared(&format!("{limit} && taskward ensure t")).unwrap().status.success());
    let mut mcp = world.mcp();
    assert_eq!(mcp.call("task_list", json!({})).get("notices"), None);
    (0..40).for_each(|n| fs::create_dir(world.project.join(format!("src/{n}"))).unwrap());
    eventually("there is a notice", || {
        mcp.call("task_list", json!({}))["notices"].to_string().contains("t notices changes late")
    });
}
