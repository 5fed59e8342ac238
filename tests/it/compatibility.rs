//! What programs and stored data rely on. See tests/compatibility/README.md before changing any.

use std::{
    env, fs,
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
};

use regex::Regex;
use serde_json::{Value, json};

use crate::support::{World, text};

fn recorded(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/compatibility").join(name)
}

#[track_caller]
fn assert_snapshot(name: &str, current: &str) {
    if env::var_os("UPDATE_SNAPSHOTS").is_some() {
        fs::write(recorded(name), current).unwrap();
    }
    let is_same = fs::read_to_string(recorded(name)).unwrap() == current;
    assert!(
        is_same,
        "{name} differs; run with UPDATE_SNAPSHOTS=1, and check that the diff only adds"
    );
}

#[test]
fn the_tools_are_as_recorded() {
    let tools = World::new().mcp().request("tools/list", json!({}))["result"]["tools"].take();
    assert_snapshot("tools.json", &format!("{tools:#}\n"));
}

#[test]
fn the_help_of_every_command_is_as_recorded() {
    assert_snapshot("help.txt", &help_pages(&World::new(), &[]));
}

/// The help of `command`, followed by that of every command below it.
fn help_pages(world: &World, command: &[&str]) -> String {
    let title = [&["taskward"], command].concat().join(" ");
    let ran = world.cli(&[command, &["--help"]].concat());
    assert!(ran.code == 0 && ran.stdout.contains(&format!("Usage: {title}")), "{title}: {ran:?}");

    let names = listed_commands(&ran.stdout);
    let takes_command =
        ran.stdout.lines().any(|line| line.starts_with("Usage:") && line.ends_with("<COMMAND>"));
    assert_eq!(!names.is_empty(), takes_command, "{title} seems to list {names:?}");

    let mut pages = format!("$ {title} --help\n{}\n", ran.stdout);
    for name in names {
        pages += &help_pages(world, &[command, &[name]].concat());
    }
    pages
}

/// A command's row is recognised by its shape, since the headings above the rows vary.
fn listed_commands(page: &str) -> Vec<&str> {
    let row = Regex::new(r"(?m)^  ([a-z][a-z-]*)  +\S").unwrap();
    let names = row.captures_iter(page).map(|row| row.get(1).unwrap().as_str());
    names.filter(|name| *name != "help").collect()
}

/// Git keeps no modes, and the records hold the place of the logs.
fn install(from: &Path, to: &Path, logs: &Path) {
    if from.is_dir() {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(to).unwrap();
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            install(&entry.path(), &to.join(entry.file_name()), logs);
        }
        return;
    }
    let content = fs::read(from).unwrap();
    let placed =
        str::from_utf8(&content).map(|text| text.replace("@LOGS@", logs.to_str().unwrap()));
    fs::write(to, placed.map_or(content.clone(), String::into_bytes)).unwrap();
    fs::set_permissions(to, fs::Permissions::from_mode(0o600)).unwrap();
}

#[test]
fn a_state_of_format_1_opens_whole() {
    let world = World::new();
    let logs = world.root.join("logs");
    install(&recorded("format-1/state"), &world.state(), &logs);
    install(&recorded("format-1/logs"), &logs, &logs);
    install(&recorded("format-1/settings"), &world.home.join(".config/taskward"), &logs);
    let mut mcp =
        crate::support::Mcp::start(world.command(&["mcp", "--project", "/", "--no-reload"]));

    let listing = mcp.call("task_list", json!({ "all": true }));
    let summary =
        |task: &Value| json!([task["name"], task["state"], task["exit_code"], task["run"]]);
    let tasks: Vec<_> = listing["tasks"].as_array().unwrap().iter().map(summary).collect();
    assert_eq!(json!(tasks), json!([["build", "failed", 3, 2], ["web:dev", "lost", null, 1]]));

    let last = mcp.call("task_logs", json!({ "name": "build" }));
    assert_eq!([text(&last["stdout"]), text(&last["stderr"])], ["second run", "it broke"]);
    assert_eq!(
        mcp.call("task_logs", json!({ "name": "build", "previous": true }))["stdout"],
        "first run"
    );
    let cursor = fs::read_to_string(recorded("format-1/cursor-after-first-run")).unwrap();
    let since = mcp.call("task_logs", json!({ "name": "build", "cursor": cursor.trim() }));
    assert_eq!((&since["stdout"], &since["stderr"]), (&last["stdout"], &last["stderr"]));

    let again = mcp.call("task_ensure", json!({ "name": "web:dev" }));
    assert_eq!((text(&again["previous"]["state"]), &again["task"]["run"]), ("lost", &json!(2)));
    assert_eq!(
        mcp.call("task_logs", json!({ "name": "web:dev" }))["stdout"],
        "hello from format 1"
    );
    assert!(world.cli(&["token", "list"]).stdout.contains("ci"));
}
