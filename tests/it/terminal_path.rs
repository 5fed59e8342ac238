//! A task finds the programs that the user's terminal would find.

use std::process::Command;

use serde_json::json;

use crate::{
    environment::{output_of, script},
    support::{Mcp, World},
};

/// A server as a desktop starts it.
fn from_desktop(world: &World) -> Command {
    let mut server = world.command(&["mcp"]);
    server.env("PATH", "/usr/bin:/bin").env("SHELL", "/bin/bash");
    server
}

/// A world with a `uname` in `~/old` and in `~/new`, which prints the name of its folder.
fn with_two_versions() -> World {
    let world = World::new();
    for version in ["old", "new"] {
        script(&world, format!("../home/{version}/uname"), &format!("echo {version}"));
    }
    world
}

#[test]
fn the_profiles_program_comes_before_the_systems_and_the_shell_is_asked_once_for_each_change() {
    let world = with_two_versions();
    world.write("../home/.bash_profile", "echo asked >> ~/../project/asked; printf Welcome");
    for (version, times) in [("old", 1), ("new", 2)] {
        let profile =
            format!("[[ $- == *i* ]] || return; PATH=~/{version}:$PATH # {}", "x".repeat(times));
        world.write("../home/.bashrc", profile);
        for _ in 0..2 {
            assert_eq!(output_of(from_desktop(&world), "sh -c uname"), version);
        }
        assert_eq!(world.read("asked").lines().count(), times);
    }
}

#[test]
fn a_callers_own_order_stands() {
    let world = with_two_versions();
    world.write("../home/.bash_profile", "PATH=~/new:$PATH");
    let home = world.home.display();
    for (path, term, expected) in [
        (format!("{home}/old:/usr/bin:/bin"), "", "old"),
        (format!("{home}/old:{home}/new:/usr/bin:/bin"), "", "old"),
        (format!("/usr/bin:/bin:{home}/old:{home}/new"), "", "system"),
        // In a terminal, the user has switched back to the system's.
        (format!("{home}/other:/usr/bin:/bin"), "xterm", "system"),
        ("/usr/bin:/bin".into(), "xterm", "new"),
    ] {
        let mut server = from_desktop(&world);
        server.env("PATH", &path).env("TERM", term);
        assert_eq!(
            output_of(server, "uname | grep -x -e old -e new || echo system"),
            expected,
            "{path}"
        );
    }
}

#[test]
fn a_version_that_the_project_pins_is_used() {
    let world = with_two_versions();
    world.write("../home/.bash_profile", "PATH=~/$(cat .nvmrc || echo new):$PATH");
    assert_eq!(output_of(from_desktop(&world), "uname"), "new");
    world.write(".nvmrc", "old");
    assert_eq!(output_of(from_desktop(&world), "uname"), "old");
}

#[test]
fn a_profile_that_replaces_the_interactive_shell_still_gives_the_login_path() {
    let world = with_two_versions();
    world.write("../home/.bash_profile", "PATH=~/new:$PATH");
    world.write("../home/.bashrc", "exec false");
    assert_eq!(output_of(from_desktop(&world), "uname"), "new");
}

#[test]
fn a_profile_that_hangs_is_reported_once_and_its_last_answer_is_used() {
    let world = with_two_versions();
    world.write("../home/.bash_profile", "PATH=~/new:$PATH");
    assert_eq!(output_of(from_desktop(&world), "uname"), "new");
    world.write("../home/.bash_profile", "echo asked >> ~/../project/asked; sleep 600");
    let mut mcp = Mcp::start(from_desktop(&world));
    for is_first in [true, false] {
        let result = mcp.call("task_run", json!({ "command": "uname", "wait_secs": 30 }));
        assert_eq!(result["output"], "new");
        assert_eq!(result["notices"].to_string().contains("took over 5 s"), is_first, "{result}");
    }
    assert_eq!(world.read("asked"), "asked\n");
}
