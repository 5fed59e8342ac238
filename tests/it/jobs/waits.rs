//! Waiting for an end, readiness, a pattern or quiet.

use serde_json::{Value, json};

use super::{gate, release, start_gated};
use crate::support::{World, is_alive, pid, text};

fn outcome(waited: &Value) -> (&str, &str) {
    (text(&waited["outcome"]), text(&waited["output"]))
}

#[test]
fn every_waiter_gets_the_end() {
    let world = World::new();
    start_gated(&mut world.mcp(), "job", "echo last words; exit 7");
    let mut mcp = world.mcp();
    let waits: Vec<_> =
        (0..100).map(|_| mcp.begin("task_wait", json!({ "name": "job" }))).collect();
    world.write("job.go", "");
    for wait in waits {
        let waited = mcp.finish(wait);
        assert_eq!(outcome(&waited), ("exited", "last words"));
        assert_eq!(waited["task"]["exit_code"], 7);
    }
    assert_eq!(world.cli(&["wait", "job"]).code, 7);
}

/// The waits outlast the tests' patience, so that a missed event fails.
#[test]
fn no_wake_up_is_lost_however_the_event_and_the_call_fall() {
    let world = World::new();
    let mut mcp = world.mcp();
    for round in 0..40 {
        let name = format!("job{round}");
        let then = if round % 2 == 0 { "true" } else { "exec sleep 600" };
        let command = format!("sleep 0.00{}; echo mark; {then}", round / 4);
        mcp.call("task_run", json!({ "name": name, "command": command, "wait_secs": 0 }));
        let (pattern, end) = if round % 2 == 0 { ("", "exited") } else { ("^mark$", "matched") };
        let arguments = json!({ "name": name, "pattern": pattern, "wait_secs": 3600 });
        assert_eq!(outcome(&mcp.call("task_wait", arguments)), (end, "mark"));
    }
}

#[test]
fn a_match_is_sought_from_the_start_of_the_run_or_from_the_cursor() {
    let world = World::new();
    let mut mcp = world.mcp();
    let command =
        format!("echo step 1; {}; echo step 2 >&2; printf 'Name: '; sleep 600", gate("job"));
    mcp.call("task_run", json!({ "name": "job", "command": command, "wait_secs": 0 }));
    let first = mcp.call("task_wait", json!({ "name": "job", "pattern": r"step \d" }));
    assert_eq!(outcome(&first), ("matched", "step 1"));

    let mut onward = json!({ "name": "job", "pattern": r"step \d", "cursor": first["cursor"] });
    let wait = mcp.begin("task_wait", onward.clone());
    onward["wait_secs"] = 0.into();
    assert_eq!(outcome(&mcp.call("task_wait", onward)), ("timeout", ""));
    world.write("job.go", "");
    assert_eq!(outcome(&mcp.finish(wait)), ("matched", "step 2"));
    let prompt = mcp.call("task_wait", json!({ "name": "job", "pattern": "^Name:" }));
    assert_eq!(prompt["outcome"], "matched");
}

#[test]
fn a_wait_for_readiness_returns_with_the_url() {
    let world = World::new();
    let mut mcp = world.mcp();
    let command = format!("{}; exec fixture http 127.0.0.1:$PORT", gate("web"));
    mcp.call(
        "task_ensure",
        json!({ "name": "web", "command": command, "port": 0, "wait_secs": 0 }),
    );
    let wait = mcp.begin("task_wait", json!({ "name": "web", "until": "ready" }));
    world.write("web.go", "");
    let waited = mcp.finish(wait);
    assert_eq!(waited["outcome"], "ready");
    assert!(text(&waited["task"]["url"]).starts_with("http://"), "{waited}");
    assert_eq!(world.cli(&["wait", "web", "--until", "ready", "--wait-secs", "0"]).code, 0);
}

#[test]
fn quiet_comes_only_after_the_last_output() {
    let world = World::new();
    let mut mcp = world.mcp();
    let command = "for n in 1 2 3 4 5 6 7 8; do echo $n; sleep 0.2; done; exec sleep 600";
    mcp.call("task_run", json!({ "name": "job", "command": command, "wait_secs": 0 }));
    let waited = mcp.call("task_wait", json!({ "name": "job", "until": "quiet" }));
    assert_eq!(outcome(&waited), ("quiet", "1\n2\n3\n4\n5\n6\n7\n8"));
    let at_once = json!({ "name": "job", "until": "quiet", "wait_secs": 0 });
    assert_eq!(mcp.call("task_wait", at_once)["outcome"], "quiet");
}

#[test]
fn every_wait_ends_when_the_task_does() {
    let world = World::new();
    let mut mcp = world.mcp();
    start_gated(&mut mcp, "job", "true");
    let waits =
        [json!({ "name": "job", "until": "ready" }), json!({ "name": "job", "pattern": "x" })];
    let waits = waits.map(|arguments| mcp.begin("task_wait", arguments));
    release(&world, "job");
    let quiet = mcp.begin("task_wait", json!({ "name": "job", "until": "quiet" }));
    for wait in waits.into_iter().chain([quiet]) {
        assert_eq!(mcp.finish(wait)["outcome"], "exited");
    }
    assert_eq!(world.cli(&["wait", "job", "--pattern", "x"]).code, 1);
}

#[test]
fn running_out_of_time_or_being_cancelled_leaves_the_job_running() {
    let world = World::new();
    let mut mcp = world.mcp();
    let ran = start_gated(&mut mcp, "job", "true");
    let waited = mcp.call("task_wait", json!({ "name": "job", "wait_secs": 0.05 }));
    assert_eq!(waited["outcome"], "timeout");
    assert!(text(&waited["hint"]).contains("nothing wakes you"), "{waited}");
    let wait = mcp.begin("task_wait", json!({ "name": "job" }));
    mcp.notify("notifications/cancelled", json!({ "requestId": wait }));
    assert_eq!(world.cli(&["wait", "job", "--wait-secs", "0.05"]).code, 124);
    assert!(is_alive(pid(&ran)));

    // The cancelled wait has shown the end to nobody.
    release(&world, "job");
    assert_eq!(
        mcp.call("task_list", json!({}))["notices"],
        json!(["job completed with exit code 0"])
    );
}

#[test]
fn a_wait_that_makes_no_sense_is_refused() {
    let world = World::new();
    let mut mcp = world.mcp();
    start_gated(&mut mcp, "job", "true");
    for arguments in [
        json!({ "name": "job", "until": "match" }),
        json!({ "name": "job", "until": "exit", "pattern": "x" }),
        json!({ "name": "job", "pattern": "(" }),
        json!({ "name": "job", "cursor": "nonsense" }),
    ] {
        mcp.refusal("task_wait", arguments, "invalid_argument");
    }
    assert!(mcp.refusal("task_wait", json!({ "name": "jbo" }), "not_found").contains("job"));
}

#[test]
fn an_empty_optional_argument_is_as_if_left_out() {
    let world = World::new();
    let mut mcp = world.mcp();
    mcp.call(
        "task_ensure",
        json!({ "name": "t", "command": "echo up; sleep 600", "wait_secs": 0 }),
    );
    let wait = json!({ "name": "t", "pattern": "up", "until": "", "cursor": "", "wait_secs": "", "host": "" });
    assert_eq!(mcp.call("task_wait", wait)["outcome"], "matched");
    let ensure =
        json!({ "name": "t", "command": "", "pty": "", "force": "", "cwd": "", "wait_secs": 0 });
    assert_eq!(mcp.call("task_ensure", ensure)["status"], "already_running");
}
