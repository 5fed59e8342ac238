//! A host that has only a shell.

use serde_json::json;

use super::{Pair, start_gated};
use crate::support::{is_alive, kill, pid, text};

#[test]
fn logs_have_streams_cursors_and_runs() {
    let pair = Pair::new();
    let mut mcp = pair.here.mcp();
    let command = "gate() { until [ -e $1 ]; do sleep 0.05; done; }; echo one >&2; gate a; \
                   printf 'two\\nhal'; gate b; printf 'f\\n\\033[31mred\\033[0m\\n'";
    mcp.call(
        "task_run",
        json!({ "host": "bare", "name": "j", "command": command, "wait_secs": 0 }),
    );
    let first = mcp.call("task_wait", json!({ "name": "j", "pattern": "^one", "wait_secs": 60 }));
    pair.there.write("a", "");
    mcp.call("task_wait", json!({ "name": "j", "pattern": "^hal", "wait_secs": 60 }));
    assert_eq!(mcp.call("task_wait", json!({ "name": "j", "until": "quiet" }))["outcome"], "quiet");
    assert_eq!(mcp.call("task_wait", json!({ "name": "j", "wait_secs": 0 }))["outcome"], "timeout");
    let page = mcp.call("task_logs", json!({ "name": "j", "cursor": first["cursor"] }));
    assert_eq!((&page["stdout"], &page["unfinished"]), (&json!("two"), &json!("hal")));

    pair.there.write("b", "");
    let mut mcp = pair.here.mcp();
    assert_eq!(
        mcp.call("task_wait", json!({ "name": "j", "wait_secs": 60 }))["output"],
        "one\ntwo\nhalf\nred"
    );
    assert_eq!(
        mcp.call("task_logs", json!({ "name": "j", "cursor": page["cursor"] }))["stdout"],
        "half\nred"
    );

    let second = mcp.call(
        "task_run",
        json!({ "host": "bare", "name": "j", "command": "echo new", "wait_secs": 60 }),
    );
    assert_eq!((&second["task"]["run"], &second["output"]), (&json!(2), &json!("new")));
    let page =
        mcp.call("task_logs", json!({ "name": "j", "previous": true, "grep": "^(one|two)" }));
    assert_eq!((&page["stdout"], &page["stderr"]), (&json!("two"), &json!("one")));
    assert_eq!(pair.here.cli(&["logs", "-f", "j"]).stdout.lines().next(), Some("new"));
}

#[test]
fn a_flood_is_capped_and_its_loss_is_told() {
    let pair = Pair::with("[limits]\nlog_limit = '1MiB'", "");
    let mut mcp = pair.here.mcp();
    let command = "until [ -e go ]; do sleep 0.05; done; seq 300000; seq 300000 >&2; echo > done";
    let ran = mcp.call(
        "task_run",
        json!({ "host": "bare", "name": "j", "command": command, "wait_secs": 0 }),
    );
    pair.there.write("go", "");
    // A call meanwhile would fetch output before the host has dropped it.
    pair.there.await_line("done");
    assert_eq!(
        mcp.call("task_wait", json!({ "name": "j", "wait_secs": 60 }))["task"]["exit_code"],
        0
    );
    let page = mcp.call("task_logs", json!({ "name": "j", "tail": 1 }));
    assert_eq!((&page["stdout"], &page["stderr"]), (&json!("300000"), &json!("300000")));
    let page = mcp.call("task_logs", json!({ "name": "j", "cursor": ran["cursor"] }));
    assert!(page["skipped_bytes"].as_u64() > Some(3_000_000), "{page}");

    let run = pair.there.state().join("shell").read_dir().unwrap().next().unwrap().unwrap();
    let sizes = run.path().read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().len());
    assert!(sizes.sum::<u64>() <= 512 * 1024);
}

#[test]
fn a_job_that_left_no_exit_code_is_lost_and_its_output_remains() {
    let pair = Pair::new();
    let mut mcp = pair.here.mcp();
    let job = pid(&start_gated(&mut mcp, &pair, "bare"));
    mcp.call("task_wait", json!({ "name": "job", "pattern": "begun" }));
    let run = pair.there.state().join("shell").read_dir().unwrap().next().unwrap().unwrap();
    let facts = std::fs::read_to_string(run.path().join("facts")).unwrap();
    let runner = facts.lines().find_map(|line| line.strip_prefix("runner ")?.split(' ').next());
    kill(runner.unwrap().parse().unwrap());
    assert_eq!(mcp.call("task_status", json!({ "name": "job" }))["task"]["state"], "running");
    kill(job);
    let report = mcp.call("task_status", json!({ "name": "job" }));
    assert_eq!((&report["task"]["state"], &report["output"]), (&json!("lost"), &json!("begun")));
    assert!(report["task"]["exit_code"].is_null() && report["legend"]["lost"].is_string());
}

#[test]
fn what_a_job_leaves_behind_is_ended_and_a_stubborn_job_is_killed() {
    let pair = Pair::new();
    let mut mcp = pair.here.mcp();
    let ran = mcp.call(
        "task_run",
        json!({ "host": "bare", "command": "sleep 600 & echo $!", "wait_secs": 60 }),
    );
    assert!(!is_alive(text(&ran["output"]).parse().unwrap()));

    let command = "trap '' TERM; echo > deaf; sleep 600";
    let ran = mcp.call(
        "task_run",
        json!({ "host": "bare", "name": "j", "command": command, "wait_secs": 0 }),
    );
    pair.there.await_line("deaf");
    assert_eq!(mcp.call("task_stop", json!({ "name": "j" }))["forced"], true);
    assert!(!is_alive(pid(&ran)));
}

#[test]
fn what_needs_taskward_says_how_to_install_it() {
    let pair = Pair::new();
    let mut mcp = pair.here.mcp();
    start_gated(&mut mcp, &pair, "bare");
    for (tool, arguments) in [
        ("task_ensure", json!({ "host": "bare", "name": "web", "command": "sleep 600" })),
        ("task_run", json!({ "host": "bare", "command": "cat", "pty": true })),
        ("task_input", json!({ "name": "job", "input": "x" })),
        ("task_check", json!({ "name": "job" })),
    ] {
        assert!(mcp.refusal(tool, arguments, "invalid_argument").contains("cargo install"));
    }
}
