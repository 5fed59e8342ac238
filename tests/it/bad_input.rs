//! Bad arguments and a damaged machine give a clear error, and harm no other task.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use serde_json::json;

use crate::support::{Mcp, World, is_alive, pid, text};

#[test]
fn each_fault_is_named_and_nothing_is_started() {
    let world = World::new();
    let mut mcp = world.mcp();
    let bystander =
        mcp.call("task_ensure", json!({ "name": "web", "command": "sleep 600", "wait_secs": 0 }));
    let invalid = "invalid_argument";
    for (tool, arguments, code, words) in [
        ("task_ensure", json!({ "name": "web", "command": " " }), invalid, "the command is empty"),
        ("task_ensure", json!({ "name": "web", "command": "a\0b" }), invalid, "NUL"),
        ("task_ensure", json!({ "name": "web", "command": "x".repeat(65537) }), "limit", "64 KiB"),
        ("task_ensure", json!({ "name": "web", "cwd": "missing" }), invalid, "does not exist"),
        ("task_ensure", json!({ "name": "web", "cwd": "a\0b" }), invalid, "cannot be used"),
        (
            "task_ensure",
            json!({ "name": "web", "ready_log": "(" }),
            invalid,
            "not a valid regular expression",
        ),
        (
            "task_ensure",
            json!({ "name": "web", "ready_http": "localhost" }),
            invalid,
            "not an http(s) URL",
        ),
        (
            "task_ensure",
            json!({ "name": "web", "env": { "A=B": "c" } }),
            invalid,
            "cannot name a variable",
        ),
        (
            "task_ensure",
            json!({ "name": "web", "env": { "A": [1] } }),
            invalid,
            "env.A must be a string",
        ),
        ("task_ensure", json!({ "name": "web", "port": 70000 }), invalid, "not a port"),
        (
            "task_ensure",
            json!({ "name": "web", "restart": "often" }),
            invalid,
            "never, on_failure, always",
        ),
        ("task_ensure", json!({ "name": "web", "wait_secs": 3601 }), invalid, "0 to 3600"),
        (
            "task_ensure",
            json!({ "name": "web", "comand": "x" }),
            invalid,
            "did you mean \"command\"",
        ),
        ("task_ensure", json!({ "name": "", "command": "x" }), invalid, "is empty"),
        ("task_ensure", json!({ "name": "a\nb", "command": "x" }), invalid, "control character"),
        ("task_ensure", json!({ "name": "n".repeat(101), "command": "x" }), invalid, "too long"),
        ("task_ensure", json!({ "command": "x" }), invalid, "\"name\" is missing"),
        (
            "task_ensure",
            json!({ "name": "wbe" }),
            "not_found",
            "its tasks are web; task_ensure with",
        ),
        ("task_status", json!({ "name": "wbe" }), "not_found", "its tasks are web"),
        ("task_stop", json!({}), invalid, "give the name"),
        ("task_stop", json!({ "name": "web", "signal": "STOPPP" }), invalid, "not a signal"),
        ("task_logs", json!({ "name": "web", "tail": 0 }), invalid, "1 to 1000"),
        (
            "task_logs",
            json!({ "name": "web", "tail": "many" }),
            invalid,
            "tail must be a whole number",
        ),
        ("task_logs", json!({ "name": "web", "cursor": "nonsense" }), invalid, "cursor"),
    ] {
        let message = mcp.refusal(tool, arguments, code);
        assert!(message.contains(words) && message.len() < 400, "{message}");
    }
    assert!(is_alive(pid(&bystander)));
    assert_eq!(mcp.call("task_list", json!({ "all": true }))["tasks"].as_array().unwrap().len(), 1);
}

#[test]
fn ordinary_slips_are_accepted() {
    let world = World::new();
    let mut mcp = world.mcp();
    let arguments = json!({
        "name": 7, "command": "echo $N $B; read never", "env": { "N": 1.5, "B": true }, "ready_log": "true",
        "wait_secs": "30", "force": "False", "port": null, "cwd": "", "host": "", "restart": "on-failure",
    });
    assert_eq!(mcp.call("task_ensure", arguments)["task"]["state"], "ready");
    assert_eq!(
        mcp.call("task_logs", json!({ "name": "7", "tail": "20", "context": 1.0 }))["stdout"],
        "1.5 true"
    );
}

#[test]
fn a_command_that_cannot_start_fails_with_the_reason_and_no_invented_code() {
    let world = World::new();
    world.write("tasks.toml", "[tasks.argv]\ncommand = ['no-such-program']");
    let mut mcp = world.mcp();
    let task = mcp.failure(json!({ "name": "argv" }))["task"].take();
    assert!(
        text(&task["reason"]).contains("cannot run no-such-program")
            && task.get("exit_code").is_none(),
        "{task}"
    );
    let shell = mcp.failure(json!({ "name": "shell", "command": "no-such-program" }));
    assert!(
        shell["task"]["exit_code"] == 127 && text(&shell["output"]).contains("not found"),
        "{shell}"
    );
}

#[test]
fn a_state_folder_that_cannot_be_written_is_named() {
    let world = World::new();
    let mut command = world.command(&["ensure", "web", "--", "touch started"]);
    let output =
        command.env("TASKWARD_HOME", world.write("a-file", "").join("state")).output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(message.contains("a-file/state") && message.contains("TASKWARD_HOME"), "{message}");
    assert!(!output.status.success() && !world.project.join("started").exists());
}

#[test]
fn a_corrupt_status_is_healed_by_its_keeper_or_else_purged() {
    let world = World::new();
    let mut mcp = world.mcp();
    let live =
        mcp.call("task_ensure", json!({ "name": "live", "command": "fixture http 127.0.0.1:0" }));
    mcp.call("task_run", json!({ "name": "ended", "command": "true", "wait_secs": 30 }));
    drop(world.succeed_keeper("ended"));
    for path in ["live", "ended"].map(|name| world.status_file(name)) {
        fs::write(path, b"{\"name\": \xff").unwrap();
    }
    assert_eq!(pid(&mcp.call("task_ensure", json!({ "name": "live" }))), pid(&live));
    assert!(mcp.refusal("task_status", json!({ "name": "ended" }), "internal").contains("purge"));
    let listing = mcp.call("task_list", json!({}));
    assert!(
        listing["tasks"][0]["name"] == "live" && text(&listing["hint"]).contains("corrupt"),
        "{listing}"
    );
    mcp.call("task_stop", json!({ "name": "ended", "purge": true }));
    assert_eq!(mcp.call("task_list", json!({})).get("hint"), None);
}

#[test]
fn a_state_of_a_later_format_is_refused() {
    let world = World::new();
    world.write(world.state().join("format"), "2\n");
    assert!(world.cli(&["list"]).stderr.contains("upgrade taskward"));
}

#[test]
fn state_and_logs_are_for_their_owner_alone() {
    fn assert_private(path: &Path) -> usize {
        let mode = path.symlink_metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{} has mode {mode:o}", path.display());
        1 + fs::read_dir(path)
            .into_iter()
            .flatten()
            .map(|entry| assert_private(&entry.unwrap().path()))
            .sum::<usize>()
    }
    let world = World::new();
    let mut mcp =
        Mcp::start(world.command_of(Path::new("sh"), &["-c", "umask 0; exec taskward mcp"]));
    mcp.call(
        "task_ensure",
        json!({ "name": "web", "command": "fixture http 127.0.0.1:$PORT announce", "port": 0 }),
    );
    let status = mcp.call("task_status", json!({ "name": "web" }));
    let log_root = Path::new(text(&status["task"]["log_path"])).ancestors().nth(2).unwrap();
    assert_eq!(log_root.parent().unwrap(), world.log_base());
    assert!(assert_private(&world.state()) > 8 && assert_private(log_root) > 2);
}

#[test]
fn bad_usage_is_refused_as_json_if_that_was_asked_for() {
    let error = World::new().json(&["ensure"])["error"].take();
    assert_eq!(error["code"], "invalid_argument");
    assert!(error["message"].to_string().contains("<NAME>"), "{error}");
}
