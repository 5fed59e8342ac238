//! Judging the latest build by its output, at the right time.

use std::fs;

use serde_json::json;

use super::{ECHO, TYPE_ERROR, WATCHER, assert_verdict, check, messages, print, start};
use crate::support::{World, text};

#[test]
fn a_check_at_once_after_an_edit_waits_for_the_rebuild() {
    let world = World::new();
    world.write("source.txt", "");
    let mut mcp = world.mcp();
    start(&mut mcp, "types", &format!("NOTICE=0.4 BUILD=1.5\n{WATCHER}"));
    assert_verdict(&check(&mut mcp, json!({})), "ok", "Found 0 errors");

    world.write("source.txt", TYPE_ERROR);
    let broken = check(&mut mcp, json!({}));
    let message = "TS2322: Type 'string' is not a 'number'.";
    let problem = json!({ "task": "types", "message": message, "file": "src/a.ts", "line": 3, "column": 7, "count": 1 });
    assert_eq!((&broken["verdict"], &broken["problems"]), (&json!("broken"), &json!([problem])));
    // The build is still the failed one, whatever the caller has seen of it.
    assert_eq!(messages(&check(&mut mcp, json!({ "cursor": broken["cursor"] }))), [message]);

    // A file that is moved into place keeps its old time of modification.
    let old = fs::File::create(world.root.join("fixed")).unwrap();
    old.set_modified(std::time::UNIX_EPOCH).unwrap();
    fs::rename(world.root.join("fixed"), world.project.join("source.txt")).unwrap();
    let fixed = check(&mut mcp, json!({}));
    assert_verdict(&fixed, "ok", "Found 0 errors");
    assert!(fixed.to_string().len() < 200, "{fixed}");
}

#[test]
fn an_edit_during_a_build_is_judged_by_the_next_one() {
    let world = World::new();
    world.write("source.txt", "");
    let mut mcp = world.mcp();
    let command = format!(
        "BUILD=2\n{}",
        WATCHER.replace("    sleep \"${BUILD", "    echo read; sleep \"${BUILD")
    );
    mcp.call("task_ensure", json!({ "name": "types", "command": command, "ready_log": "^read" }));

    world.write("source.txt", TYPE_ERROR);
    assert_eq!(messages(&check(&mut mcp, json!({}))).len(), 1);
}

#[test]
fn a_build_that_outlasts_the_wait_is_unknown() {
    let world = World::new();
    let mut mcp = world.mcp();
    start(&mut mcp, "types", ECHO);
    print(&mut mcp, "types", "Found 0 errors. Watching for file changes.");
    print(&mut mcp, "types", "File change detected. Starting incremental compilation...");

    for wait_secs in [0.0, 0.5] {
        let checked = check(&mut mcp, json!({ "wait_secs": wait_secs }));
        assert_verdict(&checked, "unknown", "still waiting for its build to end");
    }
}

#[test]
fn ignored_files_are_no_edits() {
    let world = World::new();
    world.write(".gitignore", "generated/\n");
    world.write("generated/a.ts", "");
    world.write("a.ts", "");
    let mut mcp = world.mcp();
    start(&mut mcp, "types", "cat # tsc");
    print(&mut mcp, "types", "Starting compilation in watch mode...\nFound 0 errors. Watching");

    world.write("generated/a.ts", "edited");
    assert_eq!(check(&mut mcp, json!({}))["hint"], json!(null));
    world.write("a.ts", "edited");
    let checked = check(&mut mcp, json!({}));
    assert_verdict(&checked, "ok", "Found 0 errors");
    assert_eq!(checked["hint"], "a.ts set off no rebuild.");
}

#[test]
fn an_error_in_a_file_that_has_changed_since_is_not_repeated() {
    let world = World::new();
    let mut mcp = world.mcp();
    start(&mut mcp, "types", ECHO);
    print(&mut mcp, "types", TYPE_ERROR);
    assert_eq!(messages(&check(&mut mcp, json!({}))).len(), 1);

    world.write("src/a.ts", "fixed");
    let checked = check(&mut mcp, json!({}));
    assert_verdict(&checked, "unknown", "src/a.ts changed after its error was reported");
}

#[test]
fn a_service_that_watch_restarts_is_judged_by_its_new_run() {
    let world = World::new();
    let good = "exec fixture http 127.0.0.1:0";
    world.write("serve.sh", good);
    world.write("tasks.toml", "[tasks.web]\ncommand = 'sleep 0.5; . ./serve.sh'\nwatch = ['*.sh']");
    let mut mcp = world.mcp();
    mcp.call("task_ensure", json!({ "name": "web" }));

    for _ in 0..2 {
        world.write("serve.sh", "echo 'error: no such handler'; exit 1");
        assert_eq!(messages(&check(&mut mcp, json!({}))), ["error: no such handler"]);
        world.write("serve.sh", good);
        assert_verdict(&check(&mut mcp, json!({})), "ok", "GET / answered 200");
    }
}

#[test]
fn noise_is_no_problem_and_silence_no_success() {
    let world = World::new();
    let mut mcp = world.mcp();
    start(&mut mcp, "tool", "cat >&2");
    print(&mut mcp, "tool", "lint: 0 errors\nwarning: unused variable\nloaded error.html");
    let checked = check(&mut mcp, json!({}));
    assert_eq!((&checked["verdict"], &checked["problems"]), (&json!("unknown"), &json!([])));

    print(&mut mcp, "tool", "GET /error 200");
    assert_verdict(&check(&mut mcp, json!({})), "ok", "GET /error answered 200");
}

#[test]
fn done_after_an_error_is_no_success_even_past_a_cursor() {
    let world = World::new();
    let mut mcp = world.mcp();
    start(&mut mcp, "css", ECHO);
    print(&mut mcp, "css", "CssSyntaxError: Unclosed block\nDone in 12ms.");
    let broken = check(&mut mcp, json!({}));
    assert_eq!(messages(&broken), ["CssSyntaxError: Unclosed block"]);
    assert_ne!(check(&mut mcp, json!({ "cursor": broken["cursor"] }))["verdict"], "ok");
}

#[test]
fn a_tasks_own_patterns_extend_the_recognisers() {
    let world = World::new();
    let patterns = r"error_pattern = '^oops (?<file>\S+)@(?<line>\d+) (?<message>.*)'";
    world.write(
        "tasks.toml",
        format!("[tasks.own]\ncommand = 'cat'\nok_pattern = '^all fine'\n{patterns}"),
    );
    let mut mcp = world.mcp();
    mcp.call("task_ensure", json!({ "name": "own" }));

    print(&mut mcp, "own", "oops a.x@4 too sour\noops a.x@4 too sour");
    let problem =
        json!({ "task": "own", "message": "too sour", "file": "a.x", "line": 4, "count": 2 });
    assert_eq!(check(&mut mcp, json!({}))["problems"], json!([problem]));
    print(&mut mcp, "own", "all fine");
    assert_verdict(&check(&mut mcp, json!({})), "ok", "all fine");
}

#[test]
fn the_reply_stays_small_whatever_was_printed() {
    let world = World::new();
    let mut mcp = world.mcp();
    start(&mut mcp, "tool", ECHO);
    let frames = "    at run (/app/node_modules/lib/index.js:1:1)\n".repeat(200);
    print(
        &mut mcp,
        "tool",
        &format!("TypeError: {}\n{frames}    at f (/app/a.js:2:3)", "é".repeat(5000)),
    );
    let one = check(&mut mcp, json!({}));
    assert_eq!((messages(&one).len(), &one["problems"][0]["file"]), (1, &json!("/app/a.js")));
    assert!(one.to_string().len() < 1024, "{one}");

    let errors: Vec<_> = (1..=40).map(|line| format!("a.ts({line},1): error TS1: No.")).collect();
    print(&mut mcp, "tool", &errors.join("\n"));
    let many = check(&mut mcp, json!({}));
    assert_eq!((messages(&many).len(), &many["problems"][0]["line"]), (10, &json!(1)));
    assert!(text(&many["hint"]).starts_with("At least 30 more"), "{many}");
}

#[test]
fn an_old_error_does_not_outlive_a_flood_nor_hide_a_new_one() {
    let world = World::new();
    let mut mcp = world.mcp();
    let command =
        "echo 'error: early'; yes \"$(printf %0999d 0)\" | head -n 3000; echo 'error: late'; cat";
    mcp.call("task_ensure", json!({ "name": "tool", "command": command, "ready_log": "late" }));
    for wait_secs in [0, 50] {
        assert_eq!(messages(&check(&mut mcp, json!({ "wait_secs": wait_secs }))), ["error: late"]);
    }
}
