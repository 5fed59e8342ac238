//! Talking to a job.

use serde_json::{Value, json};

use super::{gate, start_gated};
use crate::support::{Mcp, World, eventually, kill, text};

const GREETER: &str = "while printf 'name> '; read -r name; do echo \"hi $name\"; done; echo bye";

/// Starts the task `job` with `mode`, which is `interactive` or `pty`.
fn start(mcp: &mut Mcp, mode: &str, command: &str, wait_secs: u32) -> Value {
    let arguments =
        json!({ "name": "job", "command": command, mode: true, "wait_secs": wait_secs });
    mcp.call("task_run", arguments)
}

/// Waits longer than the tests' patience, so that only the task's falling quiet can end the call.
fn send(mcp: &mut Mcp, mut arguments: Value) -> Value {
    (arguments["name"], arguments["wait_secs"]) = ("job".into(), 3600.into());
    mcp.call("task_input", arguments)
}

fn end(mcp: &mut Mcp) -> Value {
    mcp.call("task_wait", json!({ "name": "job" }))
}

#[test]
fn a_prompt_is_shown_and_each_answer_holds_only_what_its_input_caused() {
    let world = World::new();
    let mut mcp = world.mcp();
    let ran = start(&mut mcp, "interactive", GREETER, 3600);
    assert_eq!(text(&ran["output"]).trim_end(), "name>");
    assert!(text(&ran["hint"]).contains("waiting for input"), "{ran}");
    for name in ["Ann", "$(café) 'x' \\"] {
        let answer = send(&mut mcp, json!({ "input": name }));
        assert_eq!(text(&answer["output"]).trim_end(), format!("hi {name}\nname>"));
    }
    assert_eq!(send(&mut mcp, json!({ "eof": true }))["output"], "bye");
    assert_eq!(end(&mut mcp)["task"]["state"], "completed");
    let late =
        mcp.refusal("task_input", json!({ "name": "job", "input": "x" }), "invalid_argument");
    assert!(late.contains("completed"), "{late}");
}

#[test]
fn a_question_is_taken_for_a_prompt_and_progress_is_not() {
    for (printed, is_prompt) in [("Overwrite it? [y/N]\\n", true), ("building...", false)] {
        let world = World::new();
        let mut mcp = world.mcp();
        start(&mut mcp, "interactive", &format!("printf '{printed}'; read"), 0);
        mcp.call("task_wait", json!({ "name": "job", "pattern": "." }));
        let waited = mcp.call("task_wait", json!({ "name": "job", "wait_secs": 0.2 }));
        assert_eq!(text(&waited["hint"]).contains("task_input"), is_prompt, "{waited}");
    }
}

#[test]
fn neither_an_answered_prompt_nor_progress_ends_the_answer_of_a_busy_task() {
    for first in ["begun\\n", "working..."] {
        let world = World::new();
        let mut mcp = world.mcp();
        let work = "SECONDS=0; while ((SECONDS < 2)); do :; done";
        let command = format!("printf '> ' >&2; read; printf '{first}'; {work}; echo done; read");
        start(&mut mcp, "interactive", &command, 3600);
        let answer = send(&mut mcp, json!({ "input": "go" }));
        assert!(text(&answer["output"]).ends_with("done"), "{answer}");
    }
}

#[test]
fn a_job_takes_input_after_its_first_server_was_killed() {
    for mode in ["interactive", "pty"] {
        let world = World::new();
        let mut first = world.mcp();
        start(&mut first, mode, GREETER, 3600);
        kill(first.server.id());
        let mut mcp = world.mcp();
        let answer = send(&mut mcp, json!({ "input": "Bo" }));
        assert!(text(&answer["output"]).contains("hi Bo\n"), "{answer}");
        let ran = world.cli(&["input", "job", "Cy", "--wait-secs", "60"]);
        assert!(ran.stdout.contains("hi Cy\n") && !ran.stdout.contains("Bo"), "{ran:?}");
        send(&mut mcp, json!({ "eof": true }));
        assert_eq!(end(&mut mcp)["task"]["exit_code"], 0);
    }
}

#[test]
fn a_terminal_is_real_and_its_echo_is_not_the_answer() {
    let world = World::new();
    let mut mcp = world.mcp();
    let command =
        "[ -t 0 -a -t 1 ] && printf 'tty> '; read -r x </dev/tty; sleep 0.6; echo got $x; read";
    assert_eq!(text(&start(&mut mcp, "pty", command, 3600)["output"]).trim_end(), "tty>");
    assert_eq!(send(&mut mcp, json!({ "input": "it" }))["output"], "it\ngot it");
}

#[test]
fn text_arrives_exactly_and_eof_ends_it_in_mid_line() {
    for mode in ["interactive", "pty"] {
        let world = World::new();
        let mut mcp = world.mcp();
        start(&mut mcp, mode, "cat > got", 0);
        mcp.call("task_input", json!({ "name": "job", "input": "one\ntwo\n", "wait_secs": 0 }));
        mcp.call("task_input", json!({ "name": "job", "input": "", "wait_secs": 0 }));
        send(&mut mcp, json!({ "input": "thré", "newline": false, "eof": true }));
        assert_eq!(end(&mut mcp)["task"]["state"], "completed");
        assert_eq!(world.read("got"), "one\ntwo\n\nthré", "{mode}");
    }
}

#[test]
fn a_signal_reaches_the_process_group() {
    let world = World::new();
    let mut mcp = world.mcp();
    let command = "trap 'echo caught' INT; sh -c 'echo > up; exec sleep 600'; exit 5";
    mcp.call("task_run", json!({ "name": "job", "command": command, "wait_secs": 0 }));
    world.await_line("up");
    assert_eq!(send(&mut mcp, json!({ "signal": "INT" }))["output"], "caught");
    assert_eq!(end(&mut mcp)["task"]["exit_code"], 5);
}

#[test]
fn a_task_that_does_not_read_blocks_nobody_and_loses_nothing() {
    let world = World::new();
    let mut mcp = world.mcp();
    start(&mut mcp, "interactive", &format!("{}; wc -c", gate("job")), 0);
    let mebibyte =
        json!({ "name": "job", "input": "x".repeat(1 << 20), "newline": false, "wait_secs": 0 });
    for _ in 0..2 {
        let answer = mcp.call("task_input", mebibyte.clone());
        assert!(text(&answer["hint"]).contains("not reading"), "{answer}");
    }
    assert!(mcp.refusal("task_input", mebibyte, "limit").contains("has not read"));
    assert_eq!(mcp.call("task_status", json!({ "name": "job" }))["task"]["state"], "running");
    world.write("job.go", "");
    send(&mut mcp, json!({ "eof": true }));
    assert_eq!(text(&end(&mut mcp)["output"]).trim(), (2 << 20).to_string());
}

#[test]
fn input_to_a_task_that_closed_its_stdin_is_refused_once_that_is_known() {
    let world = World::new();
    let mut mcp = world.mcp();
    start(&mut mcp, "interactive", "exec <&-; echo > closed; exec sleep 600", 0);
    world.await_line("closed");
    let arguments = json!({ "name": "job", "input": "x", "wait_secs": 0 });
    eventually("input is refused", || {
        mcp.result("task_input", arguments.clone())["isError"] == true
    });
    assert!(mcp.refusal("task_input", arguments, "invalid_argument").contains("stdin is closed"));
}

#[test]
fn input_that_cannot_arrive_is_refused() {
    let world = World::new();
    let mut mcp = world.mcp();
    start_gated(&mut mcp, "job", "true");
    for (arguments, code, cause) in [
        (json!({ "name": "job", "input": "x" }), "invalid_argument", "interactive"),
        (json!({ "name": "job" }), "invalid_argument", "nothing to send"),
        (json!({ "name": "job", "signal": "NOPE" }), "invalid_argument", "NOPE"),
        (json!({ "name": "job", "input": "x".repeat((1 << 20) + 1) }), "limit", "1 MiB"),
    ] {
        let message = mcp.refusal("task_input", arguments, code);
        assert!(message.contains(cause), "{message}");
    }
}
