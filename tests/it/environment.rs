//! What a task gets.

use std::{
    ffi::OsStr,
    fs,
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::Path,
    process::Command,
};

use serde_json::json;

use crate::support::{Mcp, World, eventually, text};

pub fn output_of(server: Command, command: &str) -> String {
    let result =
        Mcp::start(server).call("task_run", json!({ "command": command, "wait_secs": 30 }));
    assert_eq!(result["task"]["state"], "completed", "{result}");
    text(&result["output"]).to_owned()
}

pub fn script(world: &World, path: impl AsRef<Path>, body: &str) -> std::path::PathBuf {
    let path = world.write(path, format!("#!/bin/sh\n{body}\n"));
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    // A child that another test forks may hold the file open for writing for a moment.
    eventually("the script can be run", || Command::new(&path).arg("-h").output().is_ok());
    path
}

#[test]
fn the_callers_environment_arrives_less_the_clients_plumbing_and_stays_off_the_disk() {
    let world = World::new();
    let mut server = world.command(&["mcp"]);
    server
        .env("ANTHROPIC_API_KEY", "inherited-secret")
        .env("CLAUDE_CODE_MESSAGING_TOKEN", "plumbing");
    server.env("ODD", OsStr::from_bytes(b"\xff"));
    let command = "echo ${#ANTHROPIC_API_KEY} ${CLAUDE_CODE_MESSAGING_TOKEN-gone} $PYTHONUNBUFFERED $(printf %s \"$ODD\" | od -An -tx1)";
    assert_eq!(output_of(server, command), "16 gone 1 ff");
    let search =
        Command::new("grep").args(["-rqs", "inherited-secret"]).arg(&world.root).status().unwrap();
    assert!(!search.success());
}

#[test]
fn declared_values_are_never_shown() {
    let world = World::new();
    let mut mcp = world.mcp();
    let ensured = mcp.call(
        "task_ensure",
        json!({ "name": "t", "command": "sleep 600", "env": { "KEY": "hunter2" }, "wait_secs": 0 }),
    );
    let shown = [
        ensured,
        mcp.call("task_status", json!({ "name": "t" })),
        mcp.call("task_list", json!({})),
    ];
    assert!(!json!(shown).to_string().contains("hunter2"));
}

#[test]
fn the_projects_own_programs_come_first() {
    let world = World::new();
    script(&world, "node_modules/.bin/date", "echo from node_modules");
    script(&world, ".venv/bin/uname", "echo from venv");
    assert_eq!(output_of(world.command(&["mcp"]), "date; uname"), "from node_modules\nfrom venv");
}

#[test]
fn a_task_has_bash_its_own_session_default_signals_and_no_stray_descriptors() {
    let world = World::new();
    let probe = "[[ a == a ]] && echo bash; [ $(ps -o pgid= -p $$) = $$ ] && echo leader; \
        bash -c 'kill -INT $$; echo ignored'; { true >&7; } 2>/dev/null && echo stray; true";
    world.write("probe", probe);
    let careless_parent =
        "trap '' INT; exec 7>leak; exec taskward run --name t --wait-secs 30 -- '. ./probe'";
    assert!(
        world
            .command_of(Path::new("sh"), &["-c", careless_parent])
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_eq!(world.json(&["logs", "t"])["stdout"], "bash\nleader");
}

#[test]
fn a_services_stdin_stays_open_and_a_jobs_is_at_its_end() {
    let world = World::new();
    assert_eq!(world.json(&["ensure", "watcher", "--", "cat"])["task"]["state"], "running");
    assert_eq!(output_of(world.command(&["mcp"]), "cat; echo ended"), "ended");
}

#[test]
fn words_after_the_dashes_keep_their_meaning() {
    let world = World::new();
    let result = world.json(&[
        "run",
        "--wait-secs",
        "30",
        "--",
        "printf",
        "[%s]",
        "a b",
        "$HOME",
        "it's",
        "",
    ]);
    assert_eq!(result["output"], "[a b][$HOME][it's][]");
    assert_eq!(result["task"]["command"], r"printf '[%s]' 'a b' '$HOME' 'it'\''s' ''");
}

#[test]
fn a_files_variables_are_layered_and_only_a_declared_port_outranks_them() {
    let world = World::new();
    world.write(".env", "A=dotenv\nB=dotenv\nPORT=1\n");
    world.write(
        "tasks.toml",
        r#"[env]
        B = "file"
        [tasks.t]
        kind = "job"
        command = ["sh", "-c", "echo $A $B $C; test $D = :$PORT && test $PORT -gt 1"]
        env_file = ".env"
        port = "auto"
        env = { C = "${MISSING:-default}-$A-$word", D = ":${PORT}" }"#,
    );
    let result = world.mcp().call("task_ensure", json!({ "name": "t" }));
    assert_eq!(
        (text(&result["task"]["state"]), text(&result["output"])),
        ("completed", "dotenv file default-dotenv-$word")
    );
}
