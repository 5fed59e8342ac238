//! The output that goes with an answer is whole, or says that it is not.

use serde_json::json;

use crate::support::{World, text};

#[test]
fn lines_and_causes_that_are_left_out_are_marked() {
    let world = World::new();
    let mut mcp = world.mcp();
    let mut output = |command: &str| {
        text(&mcp.call("task_run", json!({ "command": command, "wait_secs": 30 }))["output"])
            .to_owned()
    };
    assert!(output("seq 40").starts_with("1\n2\n"));
    assert!(output("seq 41").starts_with("[earlier lines are in task_logs]\n2\n"));
    let mut long_lines = |count| output(&format!("printf '%03000d\\n' $(seq {count})"));
    assert!(long_lines(5).starts_with("000"));
    assert!(long_lines(30).starts_with("[earlier lines are in task_logs]\n000"));
    let errors = output(
        "echo checking; for n in $(seq 9); do echo \"a.ts($n,1): error TS1005: expected.\"; done; exit 1",
    );
    assert!(errors.contains("\nand 4 more\n"), "{errors}");
}

#[test]
fn a_wait_with_a_cursor_gives_all_that_followed_it() {
    let world = World::new();
    let mut mcp = world.mcp();
    let started = mcp.call(
        "task_run",
        json!({ "name": "t", "command": "read go; seq 300", "interactive": true, "wait_secs": 0 }),
    );
    mcp.call("task_input", json!({ "name": "t", "input": "go", "wait_secs": 0 }));
    let waited = mcp.call("task_wait", json!({ "name": "t", "cursor": started["cursor"] }));
    assert_eq!(text(&waited["output"]).lines().count(), 300);
}

#[test]
fn a_line_that_a_terminal_would_cut_is_refused() {
    let world = World::new();
    let mut mcp = world.mcp();
    mcp.call(
        "task_run",
        json!({ "name": "t", "command": "head -1 | wc -c", "pty": true, "wait_secs": 0 }),
    );
    mcp.refusal("task_input", json!({ "name": "t", "input": "x".repeat(5000) }), "limit");
    mcp.call("task_input", json!({ "name": "t", "input": "x".repeat(1000), "wait_secs": 0 }));
    assert!(text(&mcp.call("task_wait", json!({ "name": "t" }))["output"]).ends_with("1001"));
}
