//! Where the cause of a stall can be known, the answer says it.

use serde_json::{Value, json};

use crate::support::{Mcp, World, eventually, text};

/// Longer than the tests' patience, so that only a known cause can end the call.
const FOR_EVER: u32 = 3600;

fn ensure(mcp: &mut Mcp, mut arguments: Value) -> Value {
    let fields = arguments.as_object_mut().unwrap();
    fields.entry("name").or_insert("dev".into());
    fields.entry("wait_secs").or_insert(FOR_EVER.into());
    mcp.call("task_ensure", arguments)
}

#[track_caller]
fn assert_hint(answer: &Value, words: &str) {
    assert!(answer["hint"].as_str().is_some_and(|hint| hint.contains(words)), "{answer}");
}

#[test]
fn a_service_at_a_question_says_so_until_it_is_answered() {
    let command = "printf 'Apply the migrations? (Y/n) '; read answer; sleep 600";
    for declared in [json!({}), json!({ "port": 0 }), json!({ "port": 0, "pty": true })] {
        let world = World::new();
        let (mut mcp, mut arguments) = (world.mcp(), declared);
        arguments["command"] = command.into();
        for _ in 0..2 {
            let asked = ensure(&mut mcp, arguments.clone());
            assert_hint(&asked, "task_input");
            assert!(text(&asked["output"]).contains("migrations?"), "{asked}");
        }
        mcp.call("task_input", json!({ "name": "dev", "input": "y", "wait_secs": 0.5 }));
        eventually("the question is over", || world.json(&["status", "dev"])["hint"].is_null());
    }
}

#[test]
fn a_dependency_at_a_question_is_named() {
    let world = World::new();
    world.write(
        "tasks.toml",
        "tasks.migrate = { command = 'read -p \"Reset? [y/N] \"', kind = 'job', pty = true }
        tasks.api = { command = 'sleep 600', depends_on = ['migrate'] }
        tasks.dev = { command = 'sleep 600', depends_on = ['api'] }",
    );
    assert_hint(&ensure(&mut world.mcp(), json!({})), "needs migrate, which seems to be waiting");
}

#[test]
fn half_a_message_does_not_end_the_wait() {
    let world = World::new();
    let command = "printf 'Connecting: '; sleep 1; echo up; sleep 600";
    let ensured = ensure(&mut world.mcp(), json!({ "command": command, "ready_log": "up" }));
    assert_eq!((&ensured["task"]["state"], &ensured["hint"]), (&"ready".into(), &Value::Null));
}

#[test]
fn a_ready_line_in_a_buffer_points_at_pty_which_cures_it() {
    let world = World::new();
    let mut mcp = world.mcp();
    let command = "echo banner; { echo listening; sleep 600; } | grep listening";
    let mut arguments = json!({ "command": command, "ready_log": "listening", "wait_secs": 0 });
    eventually("pty is named", || {
        ensure(&mut mcp, arguments.clone())["hint"].as_str().is_some_and(|it| it.contains("pty"))
    });
    (arguments["pty"], arguments["wait_secs"]) = (true.into(), FOR_EVER.into());
    assert_eq!(ensure(&mut mcp, arguments)["task"]["state"], "ready");
}

#[test]
fn a_task_that_writes_what_it_watches_hears_of_the_file() {
    let world = World::new();
    let command = "sleep 1.5; date +%s%N > built.txt; sleep 600";
    let entry = format!("[tasks.dev]\ncommand = '{command}'\nport = 'auto'\nwatch = ['*.txt']");
    world.write("tasks.toml", entry);
    assert_hint(&ensure(&mut world.mcp(), json!({})), "built.txt");
    eventually("a later caller hears of it too", || {
        world.json(&["status", "dev"])["hint"].as_str().is_some_and(|it| it.contains("built.txt"))
    });
}

#[test]
fn a_missing_program_is_named_with_where_it_was_looked_for() {
    let world = World::new();
    world.write("node_modules/.bin/other", "");
    let mut mcp = world.mcp();
    let mut run = |command: &str| {
        mcp.call("task_run", json!({ "name": "job", "command": command, "wait_secs": 60 }))
    };
    let ran = run("true && sh -c 'no-such-tool build'");
    assert_hint(&ran, "no-such-tool was not found on the task's PATH (");
    assert_hint(&ran, "/node_modules/.bin:");
    assert_hint(&world.json(&["wait", "job"]), "no-such-tool was not found");
    assert_hint(&run("./scripts/dev"), "./scripts/dev was not found; the command began in /");
    assert_hint(&run("exit 127"), "usually means");
    assert_eq!(run("no-such-tool || exit 1")["hint"], Value::Null);
    assert_hint(&mcp.failure(json!({ "name": "dev", "command": "no-such-tool" })), "PATH (");
}

#[test]
fn live_lists_only_what_runs_and_an_ended_task_has_its_duration() {
    let world = World::new();
    world.write("tasks.toml", "[tasks.declared]\ncommand = 'true'");
    let mut mcp = world.mcp();
    let ran = mcp.call("task_run", json!({ "command": "sleep 0.2", "wait_secs": 60 }));
    assert!(ran["task"]["duration_secs"].as_f64().unwrap() > 0.0, "{ran}");
    assert!(world.cli(&["list", "--live"]).stdout.starts_with("no live tasks"));

    let live = ensure(&mut mcp, json!({ "command": "sleep 600", "wait_secs": 0 }));
    assert_eq!(live["task"]["duration_secs"], Value::Null);
    for listing in
        [mcp.call("task_list", json!({ "live": true })), world.json(&["list", "--live", "--all"])]
    {
        let names: Vec<_> =
            listing["tasks"].as_array().unwrap().iter().map(|it| &it["name"]).collect();
        assert_eq!(names, ["dev"]);
    }
}

#[test]
fn the_same_command_under_a_second_name_points_at_the_first() {
    let world = World::new();
    let mut mcp = world.mcp();
    let first = ensure(&mut mcp, json!({ "name": "shop", "command": "fixture http 127.0.0.1:0" }));
    let second = ensure(&mut mcp, json!({ "command": "fixture  http '127.0.0.1:0'" }));
    assert_hint(&second, &format!("as shop, at {}", text(&first["task"]["url"])));
    assert_eq!(ensure(&mut mcp, json!({}))["hint"], Value::Null);

    world.write("other/file", "");
    let elsewhere = json!({ "name": "far", "command": "fixture http 127.0.0.1:0", "cwd": "other" });
    assert_eq!(ensure(&mut mcp, elsewhere)["hint"], Value::Null);
}
