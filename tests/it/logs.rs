//! `task_logs`, and the output that goes with other answers.

mod cursors;
mod storage;

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use crate::support::{Mcp, World, text};

/// Runs a job named `job` to its end.
fn run(mcp: &mut Mcp, command: &str) -> Value {
    let ran = mcp.call("task_run", json!({ "name": "job", "command": command, "wait_secs": 50 }));
    assert_eq!(ran["task"]["alive"], false, "{ran}");
    ran
}

/// Starts `job` as a shell that runs what [`order`] sends it.
fn start_shell(mcp: &mut Mcp) -> Value {
    let shell = r#"while read -r order; do eval "$order"; done"#;
    let arguments =
        json!({ "name": "job", "command": shell, "ready_command": "true", "force": true });
    mcp.call("task_ensure", arguments)
}

/// Has the shell run `command`, and waits until the keeper has counted all that it printed.
fn order(mcp: &mut Mcp, command: &str, last_line: &str) {
    let cursor = logs(mcp, json!({}))["cursor"].take();
    mcp.call("task_input", json!({ "name": "job", "input": command, "wait_secs": 0 }));
    let pattern = format!("^{last_line}$");
    let wait = json!({ "name": "job", "pattern": pattern, "cursor": cursor, "wait_secs": 50 });
    assert_eq!(mcp.call("task_wait", wait)["outcome"], "matched");
}

fn logs(mcp: &mut Mcp, mut arguments: Value) -> Value {
    arguments["name"] = "job".into();
    mcp.call("task_logs", arguments)
}

fn log_file(mcp: &mut Mcp) -> PathBuf {
    text(&mcp.call("task_status", json!({ "name": "job" }))["task"]["log_path"]).into()
}

fn numbers(text: &str) -> Vec<u32> {
    text.lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn a_reply_is_what_a_terminal_would_have_left_and_the_file_is_raw() {
    let world = World::new();
    let raw = "\x1b[31mred\x1b[0m\n10%\r55%\r100%\na: busy\nb: busy\n\x1b[2A\x1b[2Ka: done\n\
               \x1b[2Kb: done\n\x1b[2J\x1b[Hafter the clear\nsame\nsame\nsame\n";
    world.write("raw", raw);
    let mut mcp = world.mcp();
    run(&mut mcp, "cat raw");

    let page = logs(&mut mcp, json!({}));
    let clean = "red\n100%\na: done\nb: done\nafter the clear\nsame [×3]";
    assert_eq!((text(&page["stdout"]), text(&page["stderr"])), (clean, ""));
    assert_eq!(logs(&mut mcp, json!({ "tail": 2 }))["stdout"], "after the clear\nsame [×3]");
    assert_eq!(fs::read_to_string(log_file(&mut mcp)).unwrap(), raw);
}

#[test]
fn grep_searches_the_whole_run_through_its_colours() {
    let world = World::new();
    let mut mcp = world.mcp();
    run(&mut mcp, r"seq 5; printf 'ne\e[1medle\n'; seq 6 200000; echo needle");

    let page = logs(&mut mcp, json!({ "grep": "needle", "context": 1 }));
    assert_eq!(page["stdout"], "5\nneedle\n6\n--\n200000\nneedle");
    let message =
        mcp.refusal("task_logs", json!({ "name": "job", "grep": "(" }), "invalid_argument");
    assert!(message.contains("grep"), "{message}");
}

#[test]
fn merged_previous_timestamps_grep_and_max_bytes_work_together() {
    let world = World::new();
    let mut mcp = world.mcp();
    start_shell(&mut mcp);
    mcp.refusal("task_logs", json!({ "name": "job", "previous": true }), "invalid_argument");
    for (line, stream) in [("old 1", 1), ("old 2", 2), ("other", 1), ("old 3", 1), ("old 4", 2)] {
        order(&mut mcp, &format!("echo {line} >&{stream}"), line);
    }
    start_shell(&mut mcp);
    order(&mut mcp, "echo old but new", "old but new");

    assert_eq!(logs(&mut mcp, json!({}))["stdout"], "old but new");
    let split = logs(&mut mcp, json!({ "previous": true }));
    assert_eq!(
        (text(&split["stdout"]), text(&split["stderr"])),
        ("old 1\nother\nold 3", "old 2\nold 4")
    );

    let mut all = json!({ "previous": true, "merged": true, "timestamps": true, "grep": "old" });
    let whole = logs(&mut mcp, all.clone());
    let (times, lines): (Vec<_>, Vec<_>) =
        text(&whole["output"]).lines().map(|line| line.split_once(' ').unwrap()).unzip();
    assert_eq!(lines, ["old 1", "old 2", "old 3", "old 4"]);
    assert!(times.is_sorted() && times[0].contains(':'), "{whole}");

    let budget = text(&whole["output"]).len() - 1;
    all["max_bytes"] = budget.into();
    let cut = logs(&mut mcp, all);
    assert!(
        text(&cut["output"]).len() <= budget && text(&cut["output"]).ends_with("old 4"),
        "{cut}"
    );
    assert_eq!(cut["truncated"], true);
}

#[test]
fn a_line_of_50_mb_leaves_room_for_its_neighbours() {
    let world = World::new();
    world.settings("limits.log_limit = '64MiB'");
    let mut mcp = world.mcp();
    let ran =
        run(&mut mcp, r"echo before; head -c 52428800 /dev/zero | tr '\0' x; printf '\nafter\n'");

    let page = logs(&mut mcp, json!({}));
    let [before, long, after] = text(&page["stdout"]).lines().collect::<Vec<_>>()[..] else {
        panic!("not three lines: {page}")
    };
    assert_eq!((before, after, &page["truncated"]), ("before", "after", &json!(true)));
    assert!(long.contains("[cut: line of 52428800 bytes]"), "{long}");
    assert!(text(&page["stdout"]).len().max(text(&ran["output"]).len()) <= 8192);
}

#[test]
fn any_bytes_give_valid_text_within_any_budget() {
    let world = World::new();
    world.write(
        "raw",
        [&b"bad \xff\xfe end\n"[..], "é€😀".repeat(20_000).as_bytes(), b"\xe2\x82"].concat(),
    );
    let mut mcp = world.mcp();
    run(&mut mcp, "cat raw; cat raw >&2");

    assert!(text(&logs(&mut mcp, json!({}))["stdout"]).starts_with("bad \u{fffd}\u{fffd} end\n"));
    for (asked, budget) in [(1, 1), (7, 7), (101, 101), (4099, 4099), (1 << 20, 32 << 10)] {
        let page = logs(&mut mcp, json!({ "max_bytes": asked }));
        assert!(text(&page["stdout"]).len() + text(&page["stderr"]).len() <= budget, "{page}");
        assert_eq!(page["truncated"], true);
    }
}

#[test]
fn a_failure_leads_with_its_cause() {
    let world = World::new();
    let frame = |line| format!("    at next (/app/node_modules/router/index.js:{line}:1)\n");
    let frames: String = (1..80).map(frame).collect();
    let place = world.project.join("server.js");
    world.write(
        "crash",
        format!("TypeError: db is undefined\n    at main ({}:4:9)\n{frames}", place.display()),
    );
    let mut mcp = world.mcp();
    let command = "seq 100; cat crash; exit 1";

    let ensured = mcp.failure(json!({ "name": "web", "command": command }));
    for failed in [ensured, run(&mut mcp, command)] {
        let output = text(&failed["output"]);
        assert!(output.starts_with("server.js:4:9: TypeError: db is undefined\n"), "{output}");
        assert!(output.len() < 1024, "{output}");
    }
}

#[test]
fn a_search_says_when_it_leaves_matches_out() {
    let world = World::new();
    let mut mcp = world.mcp();
    mcp.call("task_run", json!({ "name": "job", "command": "seq 500", "wait_secs": 60 }));
    let mut hint =
        |grep| mcp.call("task_logs", json!({ "name": "job", "grep": grep }))["hint"].take();
    assert!(text(&hint("[05]$")).contains("raise tail"));
    assert!(hint("0$").is_null(), "these are just 50");
    assert!(world.cli(&["logs", "job", "--grep", "1"]).stderr.contains("raise --tail"));
}
