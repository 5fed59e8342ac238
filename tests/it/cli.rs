//! The command line, as people use it: through pipes, and on a real terminal.

mod attach;
mod doctor;
mod examples;
mod habits;
mod logs;
mod project;
mod running;
mod shell;
mod up;

use std::process::Command;

pub use running::Running;

use crate::support::{World, text};

/// A task that prints each line of its input.
const ECHO: &str = "while read -r line; do echo \"got $line\"; done";

#[track_caller]
fn succeed(world: &World, arguments: &[&str]) -> String {
    let ran = world.cli(arguments);
    assert_eq!(ran.code, 0, "{ran:?}");
    ran.stdout
}

#[track_caller]
fn state(world: &World, name: &str) -> String {
    text(&world.json(&["status", name])["task"]["state"]).to_owned()
}

/// Another program, in the directory and environment that taskward would have.
fn beside(world: &World, program: &str) -> Command {
    let model = world.command(&[]);
    let mut command = Command::new(program);
    command.current_dir(&world.project).env_clear();
    command.envs(model.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command
}
