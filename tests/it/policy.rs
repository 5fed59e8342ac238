//! The policy and the limits, each by flag and by the user's `config.toml`.

use std::{fs, path::Path};

use serde_json::json;

use crate::{
    jobs::{release, start_gated},
    support::{Mcp, World, eventually, is_alive, pid, text},
};

const TASKS: &str = "[tasks]\nweb = 'sleep 600'\n";

/// Runs `test` with a server that has `flags`, and with one whose user has `settings`.
/// `prepare` comes before either holds.
fn both_ways(flags: &[&str], settings: &str, prepare: fn(&World), test: fn(&World, &mut Mcp)) {
    for (flags, settings) in [(flags, ""), (&[][..], settings)] {
        let world = World::new();
        world.write("tasks.toml", TASKS);
        prepare(&world);
        world.settings(settings);
        test(&world, &mut Mcp::start(world.command(&[&["mcp"], flags].concat())));
    }
}

fn start_web(world: &World) {
    assert_eq!(world.cli(&["ensure", "web", "--wait-secs", "0"]).code, 0);
}

/// Waits for the notice that a reload was refused.
fn await_refusal(mcp: &mut Mcp) {
    eventually("the reload is refused", || {
        mcp.call("task_list", json!({}))["notices"].to_string().contains("runs on as it was")
    });
}

#[test]
fn read_only_reads_and_does_nothing_else() {
    both_ways(&["--read-only"], "policy.read_only = true", start_web, |world, mcp| {
        let before = pid(&mcp.call("task_status", json!({ "name": "web" })));
        world.write("tasks.toml", "[tasks]\nweb = 'touch ran'\n");
        for (tool, arguments) in [
            ("task_ensure", json!({ "name": "web" })),
            ("task_run", json!({ "command": "touch ran" })),
            ("task_stop", json!({ "all": true })),
            ("task_input", json!({ "name": "web", "signal": "KILL" })),
        ] {
            assert!(mcp.refusal(tool, arguments, "not_allowed").contains("read-only"));
        }
        mcp.call("task_logs", json!({ "name": "web" }));
        // This is also time enough for a reload to have acted.
        let waited = mcp.call("task_wait", json!({ "name": "web", "wait_secs": 1.5 }));
        assert_eq!((pid(&waited), &waited["task"]["stale"]), (before, &json!(true)));
        assert!(is_alive(before) && !world.project.join("ran").exists());
    });
}

#[test]
fn declared_only_lets_no_argument_change_what_is_run() {
    both_ways(
        &["--declared-only"],
        "policy.declared_only = true",
        |_| {},
        |world, mcp| {
            let other = world.other_project("other");
            world.write(other.join("tasks.toml"), "[tasks]\nweb = 'touch ../project/ran'\n");
            world.write("nested/tasks.toml", "[tasks]\nweb = 'touch ../ran'\n");
            for arguments in [
                json!({ "name": "new", "command": "touch ran" }),
                json!({ "name": "web", "command": "touch ran" }),
                json!({ "name": "web", "env": { "A": "b" } }),
                json!({ "name": "web", "ready_command": "touch ran" }),
                json!({ "name": "web", "cwd": other }),
                json!({ "name": "web", "cwd": "nested" }),
            ] {
                assert!(
                    mcp.refusal("task_ensure", arguments, "not_allowed").contains("declared-only")
                );
            }
            mcp.refusal("task_run", json!({ "command": "touch ran" }), "not_allowed");
            assert!(!world.project.join("ran").exists());

            fs::create_dir(world.project.join("sub")).unwrap();
            let as_declared =
                json!({ "name": "web", "command": "sleep 600", "cwd": "sub", "wait_secs": 0 });
            assert_eq!(mcp.call("task_ensure", as_declared)["task"]["cwd"], json!(world.project));
            assert_eq!(mcp.call("task_stop", json!({ "name": "web" }))["status"], "stopped");
        },
    );
}

#[test]
fn declared_only_does_not_revive_what_was_started_without_it() {
    let prepare = |world: &World| {
        world.cli(&["ensure", "inline", "--", "exit 1"]);
        world.cli(&["ensure", "web", "--wait-secs", "0", "--", "sleep 601"]);
    };
    both_ways(&["--declared-only"], "policy.declared_only = true", prepare, |world, mcp| {
        mcp.refusal("task_ensure", json!({ "name": "inline" }), "not_allowed");
        mcp.refusal("task_ensure", json!({ "name": "web", "force": true }), "not_allowed");
        world.write("tasks.toml", "[tasks.web]\ncommand = 'sleep 600'\nenv.A = 'b'");
        await_refusal(mcp);
    });
}

#[test]
fn allow_must_match_the_whole_of_every_command() {
    let flags = ["--allow", r"echo \w+|true", "--allow", r"sleep \d+"];
    let settings = r"policy.allow = ['echo \w+|true', 'sleep \d+']";
    both_ways(
        &flags,
        settings,
        |_| {},
        |world, mcp| {
            assert_eq!(
                mcp.call("task_run", json!({ "command": "echo hi", "wait_secs": 60 }))["output"],
                "hi"
            );
            for command in
                ["echo hi; touch ran", "touch ran; true", "echo hi\ntouch ran", "echo $(>ran)"]
            {
                let message = mcp.refusal("task_run", json!({ "command": command }), "not_allowed");
                assert!(message.contains(r"sleep \d+"), "{message}");
                mcp.refusal(
                    "task_ensure",
                    json!({ "name": "new", "command": command }),
                    "not_allowed",
                );
            }
            mcp.refusal(
                "task_ensure",
                json!({ "name": "web", "ready_command": "touch ran" }),
                "not_allowed",
            );
            for key in ["ready_command", "health_command", "stop_command", "on_exit"] {
                world.write(
                    "tasks.toml",
                    format!("[tasks.new]\ncommand = 'true'\n{key} = 'touch ran'"),
                );
                mcp.refusal("task_ensure", json!({ "name": "new" }), "not_allowed");
            }
            world.write(
                "tasks.toml",
                "[tasks]\ndb = 'touch ran'\nnew = { command = 'true', depends_on = ['db'] }",
            );
            mcp.refusal("task_ensure", json!({ "name": "new" }), "not_allowed");
            assert!(!world.project.join("ran").exists());
        },
    );
}

#[test]
fn allow_holds_against_a_reload() {
    both_ways(
        &["--allow", r"sleep \d+"],
        r"policy.allow = ['sleep \d+']",
        start_web,
        |world, mcp| {
            let before = pid(&mcp.call("task_status", json!({ "name": "web" })));
            for entry in ["command = 'touch ran'", "command = 'sleep 600'\non_exit = 'touch ran'"] {
                world.write("tasks.toml", format!("[tasks.web]\n{entry}"));
                await_refusal(mcp);
                assert!(is_alive(before));
            }
            world.write("tasks.toml", "[tasks]\nweb = 'sleep 601'");
            eventually("an allowed change is applied", || !is_alive(before));
            assert!(!world.project.join("ran").exists());
        },
    );
}

#[test]
fn flags_only_tighten_and_the_settings_hold_at_once_and_in_a_shell() {
    let world = World::new();
    let mut mcp = Mcp::start(world.command(&["mcp", "--allow", "true|false"]));
    mcp.call("task_run", json!({ "command": "false" }));
    world.settings("policy.allow = ['true', 'date']");
    mcp.call("task_run", json!({ "command": "true" }));
    for command in ["false", "date"] {
        mcp.refusal("task_run", json!({ "command": command }), "not_allowed");
    }
    assert_eq!(world.cli(&["run", "--", "false"]).code, 2);
}

#[test]
fn a_policy_that_cannot_be_read_allows_nothing() {
    let world = World::new();
    let mut mcp = world.mcp();
    for settings in ["policy.readonly = true", "policy.allow = ['(']", "[policy"] {
        world.settings(settings);
        let message = mcp.refusal("task_run", json!({ "command": "true" }), "config_error");
        assert!(message.contains("config.toml"), "{message}");
    }
    assert_eq!(world.cli(&["mcp", "--allow", "a)|(b"]).code, 2);
}

#[test]
fn the_task_file_has_no_say_in_the_policy() {
    let world = World::new();
    world.settings("policy.allow = ['true']");
    world.write("tasks.toml", format!("{TASKS}[policy]\nallow = ['.*']"));
    let mut mcp = world.mcp();
    assert!(text(&mcp.call("task_list", json!({}))["config_error"]).contains("policy"));
    mcp.refusal("task_run", json!({ "command": "false" }), "not_allowed");
}

#[test]
fn live_tasks_are_limited_across_projects() {
    both_ways(&["--live-tasks", "3"], "limits.live_tasks = 3", start_web, |world, mcp| {
        start_gated(mcp, "job", "true");
        let arguments =
            json!({ "command": "sleep 600", "cwd": world.other_project("other"), "wait_secs": 0 });
        mcp.call("task_run", arguments.clone());
        assert!(mcp.refusal("task_run", arguments.clone(), "limit").contains("live_tasks"));
        let restart = json!({ "name": "web", "force": true, "wait_secs": 0 });
        assert_eq!(mcp.call("task_ensure", restart)["status"], "restarted");
        release(world, "job");
        mcp.call("task_run", arguments);
    });
}

#[test]
fn a_log_keeps_its_newest_output_within_the_limit_whatever_the_task_file_asks() {
    both_ways(
        &["--log-limit", "256KiB"],
        "limits.log_limit = '256KiB'",
        |_| {},
        |world, mcp| {
            world.write(
                "tasks.toml",
                "[tasks.job]\nkind='job'\ncommand='seq 500000'\nlog_limit='1GiB'",
            );
            let ensured = mcp.call("task_ensure", json!({ "name": "job" }));
            assert!(text(&ensured["output"]).ends_with("\n500000"), "{ensured}");
            let status = mcp.call("task_status", json!({ "name": "job" }));
            let log = Path::new(text(&status["task"]["log_path"]));
            let files = fs::read_dir(log.parent().unwrap()).unwrap();
            let bytes: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
            assert!((1..=256 << 10).contains(&bytes), "{bytes}");
        },
    );
}

/// Runs more jobs until pruning, which follows an end, has removed `name`.
fn await_pruning(mcp: &mut Mcp, name: &str) {
    eventually("the task is pruned", || {
        mcp.call("task_run", json!({ "name": "other", "command": "true" }));
        mcp.result("task_status", json!({ "name": name }))["isError"] == true
    });
    mcp.refusal("task_logs", json!({ "name": name }), "not_found");
    assert_eq!(mcp.call("task_status", json!({ "name": "web" }))["task"]["alive"], true);
}

#[test]
fn ended_tasks_are_pruned_by_age() {
    both_ways(&["--retention", "1s"], "limits.retention = '1s'", start_web, |_, mcp| {
        mcp.call("task_run", json!({ "name": "old", "command": "true" }));
        await_pruning(mcp, "old");
    });
}

#[test]
fn ended_tasks_are_pruned_by_size_oldest_first() {
    both_ways(&["--total-logs", "1MiB"], "limits.total_logs = '1MiB'", start_web, |_, mcp| {
        for name in ["old", "new"] {
            mcp.call("task_run", json!({ "name": name, "command": "seq 100000", "wait_secs": 60 }));
        }
        await_pruning(mcp, "old");
        assert_eq!(mcp.call("task_logs", json!({ "name": "new", "tail": 1 }))["stdout"], "100000");
    });
}
