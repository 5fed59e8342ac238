//! Which processes are a task's to end, how it ends them, and what it says of that.

mod identity;
mod launchers;
mod reports;
mod shared;
mod signals;

use std::{env, os::unix::fs::symlink};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{World, is_alive};

/// Shell text that waits until the test writes the file `go`.
const UNTIL_GO: &str = "until [ -e go ]; do sleep 0.02; done";

/// Puts bash into the project under another name, which its processes then have.
fn stand_in(world: &World, name: &str) {
    let path = env::var_os("PATH").unwrap();
    let bash = env::split_paths(&path).map(|dir| dir.join("bash")).find(|it| it.exists()).unwrap();
    symlink(bash, world.project.join(name)).unwrap();
}

/// A process that the world's end would leave running. It is killed when this is dropped.
struct Bystander(u32);

impl Bystander {
    /// The one that writes its pid to `file`.
    fn from(world: &World, file: &str) -> Self {
        Self(world.await_line(file).parse().unwrap())
    }

    fn is_alive(&self) -> bool {
        is_alive(self.0)
    }
}

impl Drop for Bystander {
    fn drop(&mut self) {
        if self.is_alive() {
            let _ = kill_process(Pid::from_raw(self.0 as i32).unwrap(), Signal::KILL);
        }
    }
}

/// A world with the script `stay`, which writes its pid to the file that it is given, and stays.
fn world_with_stay() -> World {
    let world = World::new();
    world.write("stay", "echo $$ > \"$1\"; while [ -e stay ]; do sleep 0.1; done");
    world
}

/// Shell text that starts `stay` detached under the name `program`, and waits until it runs.
fn detached(program: &str, file: &str, arguments: &str) -> String {
    format!(
        "(fixture setsid {program} stay {file} {arguments} &); until [ -s {file} ]; do sleep 0.02; done"
    )
}
