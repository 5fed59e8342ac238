//! The programs and the stack of `examples/`.

use std::{env, fs, path::Path};

use serde_json::json;

use super::{beside, succeed};
use crate::support::{Mcp, World, fetch};

#[test]
fn the_stack_comes_up_and_ends_in_a_working_url() {
    let world = World::new();
    for file in ["tasks.toml", "main.rs"] {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/stack").join(file);
        world.write(Path::new("examples/stack").join(file), fs::read(source).unwrap());
    }
    let mut up = world.command(&["up", "-d", "--project", "examples/stack"]);
    // Under rustup, `rustc` finds its toolchain through these.
    up.envs(env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("RUSTUP_")));
    if env::var_os("RUSTUP_HOME").is_none() {
        up.envs(env::home_dir().map(|home| ("RUSTUP_HOME", home.join(".rustup"))));
    }
    let ran = up.output().unwrap();
    let shown = String::from_utf8_lossy(&ran.stdout);
    assert!(ran.status.success(), "{ran:?}");

    let row = shown.lines().find(|row| row.starts_with("page")).unwrap();
    let url = row.split_whitespace().last().unwrap();
    let visits =
        |page: String| page.split_once("\"visits\":").unwrap().1[..1].parse::<u8>().unwrap();
    assert_eq!(visits(fetch(url)) + 1, visits(fetch(url)));
    let stopped = succeed(&world, &["down", "--project", "examples/stack"]);
    assert_eq!(stopped, "stopped page, api, store\n");
}

#[test]
fn the_library_supervises_from_another_program() {
    let world = World::new();
    let ran = beside(&world, "embed").output().unwrap();
    let expected = "example-clock: Started, ready\nexample-clock: AlreadyRunning, ready\n\
                    the job printed \"working\" and failed with Some(3)\n";
    assert_eq!(String::from_utf8_lossy(&ran.stdout), expected, "{ran:?}");
    assert_eq!(world.json(&["list", "--all"])["tasks"], json!([]));
}

#[test]
fn the_library_serves_mcp_from_another_program() {
    let world = World::new();
    world.write("tasks.toml", "[tasks]\nweb = 'fixture http 127.0.0.1:0'");
    let mut mcp = Mcp::start(beside(&world, "mcp_server"));
    assert_eq!(mcp.call("task_ensure", json!({ "name": "web" }))["task"]["state"], "ready");
    mcp.refusal("task_run", json!({ "command": "true" }), "not_allowed");
}
