//! `task_check` and `taskward check`, with scripted tools.

mod builds;
mod edits;
mod servers;
mod silent;

use serde_json::{Value, json};

use crate::support::{Mcp, World, eventually, text};

/// Polls `source.txt` as a compiler would, and prints it as the errors of a build. `NOTICE` and
/// `BUILD` are the seconds that it takes over each.
const WATCHER: &str = r#"
echo 'Starting compilation in watch mode...'
while :; do
    built=$(cat source.txt)
    sleep "${BUILD:-0}"
    if [ -z "$built" ]; then count=0; else echo "$built"; count=1; fi
    echo "Found $count errors. Watching for file changes."
    until [ "$(cat source.txt)" != "$built" ]; do sleep 0.2; done
    sleep "${NOTICE:-0}"
    echo 'File change detected. Starting incremental compilation...'
done
"#;
/// Prints what it is sent, as it is.
const ECHO: &str = "cat";
const TYPE_ERROR: &str = "src/a.ts(3,7): error TS2322: Type 'string' is not a 'number'.";

fn start(mcp: &mut Mcp, name: &str, command: &str) -> Value {
    mcp.call("task_ensure", json!({ "name": name, "command": command, "wait_secs": 60 }))
}

fn check(mcp: &mut Mcp, mut arguments: Value) -> Value {
    if arguments["wait_secs"].is_null() {
        arguments["wait_secs"] = 50.into();
    }
    let mut checked = mcp.call("task_check", arguments);
    checked.as_object_mut().unwrap().remove("notices");
    checked
}

/// Has an [`ECHO`] task print these lines.
fn print(mcp: &mut Mcp, name: &str, lines: &str) {
    let cursor = mcp.call("task_logs", json!({ "name": name }))["cursor"].take();
    mcp.call("task_input", json!({ "name": name, "input": format!("{lines}\n."), "wait_secs": 0 }));
    let wait = json!({ "name": name, "pattern": r"^\.$", "cursor": cursor, "wait_secs": 60 });
    assert_eq!(mcp.call("task_wait", wait)["outcome"], "matched");
}

#[track_caller]
fn assert_verdict(checked: &Value, verdict: &str, evidence: &str) {
    assert_eq!(
        (text(&checked["verdict"]), &checked["evidence"]),
        (verdict, &json!(evidence)),
        "{checked}"
    );
}

#[track_caller]
fn messages(checked: &Value) -> Vec<&str> {
    assert_eq!(checked["verdict"], "broken", "{checked}");
    checked["problems"].as_array().unwrap().iter().map(|it| text(&it["message"])).collect()
}

#[test]
fn without_a_name_every_service_is_checked_and_the_worst_decides() {
    let world = World::new();
    let mut mcp = world.mcp();
    assert_verdict(&check(&mut mcp, json!({})), "unknown", "no service is running");
    start(&mut mcp, "web", "fixture http 127.0.0.1:0");
    start(&mut mcp, "css", ECHO);
    mcp.call("task_run", json!({ "name": "job", "command": "echo 'error: no service'; false" }));

    let silent = check(&mut mcp, json!({}));
    assert_verdict(
        &silent,
        "unknown",
        "css: no error, but no success marker or HTTP answer either",
    );
    print(&mut mcp, "css", "Done in 5ms.");
    let good = check(&mut mcp, json!({}));
    assert_verdict(&good, "ok", "css: Done in 5ms.; web: GET / answered 200");
    assert!(good.to_string().len() < 200, "{good}");

    print(&mut mcp, "css", "Error: out of colours");
    let broken = check(&mut mcp, json!({ "cursor": good["cursor"] }));
    assert_eq!(
        broken["problems"],
        json!([{ "task": "css", "message": "Error: out of colours", "count": 1 }])
    );
    assert_eq!(check(&mut mcp, json!({ "cursor": broken["cursor"] }))["problems"], json!([]));
}

#[test]
fn a_service_that_has_just_died_is_not_left_out() {
    let world = World::new();
    let mut mcp = world.mcp();
    start(&mut mcp, "web", "fixture http 127.0.0.1:0");
    start(&mut mcp, "worker", "read -r; echo 'TypeError: queue is undefined' >&2; exit 3");
    mcp.call("task_input", json!({ "name": "worker", "input": "" }));

    for arguments in [json!({}), json!({ "name": "worker" })] {
        let checked = check(&mut mcp, arguments);
        assert_eq!(messages(&checked), ["TypeError: queue is undefined"]);
        assert!(text(&checked["evidence"]).ends_with("it failed with exit code 3"), "{checked}");
    }
    mcp.call("task_stop", json!({ "name": "web" }));
    assert!(messages(&check(&mut mcp, json!({ "name": "web" })))[0].starts_with("it was stopped"));
}

#[test]
fn a_service_is_checked_while_its_leftovers_are_ended_unless_it_was_asked_to_stop() {
    let world = World::new();
    let command = "trap '' TERM; until [ -e done ]; do sleep 0.1; done & read -r; exit 3";
    world.write("tasks.toml", format!("[tasks.worker]\ncommand = {command:?}\nstop_timeout = 60"));
    let mut mcp = world.mcp();
    let await_stopping = || {
        eventually("it is stopping", || world.json(&["list"])["tasks"][0]["state"] == "stopping");
    };
    let glance_while_stopping = |mcp: &mut Mcp| {
        await_stopping();
        let checked = check(mcp, json!({ "wait_secs": 0 }));
        let done = world.write("done", "");
        mcp.call("task_wait", json!({ "name": "worker" }));
        std::fs::remove_file(done).unwrap();
        checked
    };

    mcp.call("task_ensure", json!({ "name": "worker" }));
    mcp.call("task_input", json!({ "name": "worker", "input": "", "wait_secs": 0 }));
    assert_verdict(&glance_while_stopping(&mut mcp), "unknown", "still waiting for it to stop");

    mcp.call("task_ensure", json!({ "name": "worker" }));
    mcp.begin("task_stop", json!({ "name": "worker" }));
    await_stopping();
    mcp.call("task_input", json!({ "name": "worker", "input": "", "wait_secs": 0 }));
    assert_verdict(&glance_while_stopping(&mut mcp), "unknown", "no service is running");
}

#[test]
fn a_job_is_waited_for_and_judged_by_its_end() {
    let world = World::new();
    let mut mcp = world.mcp();
    let mut judge = |command: &str| {
        mcp.call("task_run", json!({ "name": "job", "command": command, "wait_secs": 0 }));
        check(&mut mcp, json!({ "name": "job" }))
    };
    assert_verdict(&judge("echo no luck; exit 1"), "broken", "last line: no luck");
    assert_verdict(&judge("echo 'ERROR: retrying' >&2"), "ok", "it completed with exit code 0");
    assert_eq!(
        messages(&judge("echo 'Built in 2s'; sleep 1; exit 2")),
        ["it failed with exit code 2"]
    );
}

#[test]
fn bad_arguments_are_refused() {
    let world = World::new();
    let mut mcp = world.mcp();
    let cursor = start(&mut mcp, "a", "fixture http 127.0.0.1:0")["cursor"].take();
    start(&mut mcp, "b", "fixture http 127.0.0.1:0");
    for (arguments, code, part) in [
        (json!({ "name": "c" }), "not_found", "its tasks are"),
        (json!({ "path": "/x" }), "ambiguous", "give name"),
        (json!({ "name": "a", "path": "x".repeat(9000) }), "invalid_argument", "shorten it"),
        (json!({ "cursor": "soon" }), "invalid_argument", "not a cursor"),
        (json!({ "name": "b", "cursor": cursor }), "invalid_argument", "not one of b"),
        (json!({ "wait_secs": -1 }), "invalid_argument", "0 to 3600"),
    ] {
        let message = mcp.refusal("task_check", arguments, code);
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn the_command_prints_places_and_exits_by_the_verdict() {
    let world = World::new();
    let mut mcp = world.mcp();
    start(&mut mcp, "types", ECHO);
    assert_eq!(world.cli(&["check"]).code, 124);

    print(&mut mcp, "types", TYPE_ERROR);
    let broken = world.cli(&["check", "types"]);
    let expected = "[types] src/a.ts:3:7: TS2322: Type 'string' is not a 'number'.\nbroken\n";
    assert_eq!((broken.code, broken.stdout.as_str()), (1, expected));

    print(&mut mcp, "types", "Found 0 errors. Watching for file changes.");
    let good = world.cli(&["check"]);
    assert_eq!((good.code, good.stdout.as_str()), (0, "ok: Found 0 errors\n"));
    assert_eq!(world.json(&["check"]), check(&mut mcp, json!({})));
    assert_eq!(world.cli(&["check", "nothing"]).code, 2);
}

#[test]
fn the_nine_tools_are_described_in_10_kib() {
    let world = World::new();
    let listed = world.mcp().request("tools/list", json!({}));
    let tools = listed["result"]["tools"].as_array().unwrap();
    let shown = |tool: &Value| json!({ "name": tool["name"], "description": tool["description"], "inputSchema": tool["inputSchema"] });
    let size = Value::from_iter(tools.iter().map(shown)).to_string().len();
    assert_eq!(tools.len(), 9);
    assert!(size <= 10 * 1024, "{size} bytes");
}

#[test]
fn a_task_that_is_purged_during_a_check_of_the_project_is_left_out() {
    let world = World::new();
    let mut mcp = world.mcp();
    for name in ["kept", "purged"] {
        start(&mut mcp, name, "fixture http 127.0.0.1:0");
    }
    let stall = world.stall_check("purged");
    let call = mcp.begin("task_check", json!({ "wait_secs": 50 }));
    let stall = std::fs::File::create(stall).unwrap();
    assert_eq!(world.json(&["stop", "purged", "--purge"])["status"], "stopped");
    drop(stall);
    let checked = mcp.finish(call);
    assert_eq!(
        (&checked["verdict"], &checked["evidence"]),
        (&json!("ok"), &json!("GET / answered 200"))
    );
}
