//! Processes that look like the tasks and are none of their business.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Child, Stdio},
};

use super::{arena::Arena, script::NAMES};

/// Notes every signal that can be caught, and lasts until its stdin is closed.
const WITNESS: &str = r#"
    for signal in HUP INT QUIT TERM CONT USR1 USR2; do
        trap "echo $signal to $$ >> $HOME/signalled" $signal
    done
    echo waiting
    while read -r _ || (($? > 128)); do :; done"#;

pub struct Strangers<'a> {
    arena: &'a Arena,
    /// In the tasks' folder, with their environment, and in the front ends' process group.
    neighbour: Child,
    /// Another project, whose tasks have the same names.
    sibling: PathBuf,
}

impl<'a> Strangers<'a> {
    pub fn gather(arena: &'a Arena) -> Self {
        let world = &arena.world;
        let mut neighbour = world.command_of(Path::new("bash"), &["-c", WITNESS, "worker.sh"]);
        neighbour.env("TASKWARD_RUN", "0").stdin(Stdio::piped()).stdout(Stdio::null());
        let sibling = world.other_project("sibling");
        for name in NAMES {
            let words = ["ensure", name, "--ready-log", "waiting", "--", WITNESS];
            assert!(world.command(&words).current_dir(&sibling).output().unwrap().status.success());
        }
        Self { arena, neighbour: neighbour.spawn().unwrap(), sibling }
    }

    pub fn check(&mut self) {
        let world = &self.arena.world;
        if let Ok(signals) = fs::read_to_string(world.home.join("signalled")) {
            self.arena.fault(format!("strangers were signalled: {signals}"));
        }
        let listing = world.json(&["list", "--project", self.sibling.to_str().unwrap()]);
        let tasks = listing["tasks"].as_array().unwrap();
        let untouched = tasks.iter().filter(|it| it["alive"] == true && it["run"] == 1).count();
        if untouched != NAMES.len() || self.neighbour.try_wait().unwrap().is_some() {
            self.arena.fault(format!("a stranger was ended: {listing}"));
        }
    }
}

impl Drop for Strangers<'_> {
    fn drop(&mut self) {
        // This closes its stdin first.
        let _ = self.neighbour.wait();
    }
}
