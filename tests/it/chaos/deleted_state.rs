//! The state folder is deleted under live tasks again and again, and callers race to start them.

use std::{fs, thread};

use rustix::process::Signal;
use serde_json::json;

use super::{
    arena::Arena,
    census::{self, Part},
    dice::Dice,
    front_end::FrontEnd,
    script::{self, Call},
    watchdog,
};
use crate::support::{PATIENCE, eventually};

const NAMES: [&str; 4] = ["db", "web", "a", "b"];
const DELETIONS: usize = 5;

#[test]
fn one_copy_of_each_task_remains_however_often_the_state_is_deleted() {
    let arena = Arena::new();
    let mut dice = Dice::new(super::setting("CHAOS_SEED", 1));
    let mut files = std::iter::repeat_with(|| script::task_file(&mut dice));
    arena.world.write("tasks.toml", files.find(|it| it.contains("tasks.web")).unwrap());

    // The watchdog reports any moment at which one name has two live runs.
    watchdog::watch(&arena, || {
        for _ in 0..DELETIONS {
            ensure_all_twice_at_once(&arena);
            for name in NAMES.into_iter().filter(|_| dice.one_in(3)) {
                arena.strike_keeper(&arena.record(name), Signal::STOP);
            }
            eventually("the state is deleted", || fs::remove_dir_all(arena.world.state()).is_ok());
        }
        ensure_all_twice_at_once(&arena);
    });
    for name in NAMES {
        let marker = arena.record(name)["marker"].take();
        let workers = census::take(&arena.world).into_iter().filter(|it| it.task() == Some(name));
        let is_recorded = |part| matches!(part, Part::Worker { run, .. } if marker == run);
        assert_eq!(workers.map(|it| is_recorded(it.part)).min(), Some(true), "{name}");
    }
    arena.world.json(&["stop", "--all"]);
    assert!(census::take(&arena.world).iter().all(|it| it.part == Part::Keeper));
    eventually("every keeper has gone", || census::take(&arena.world).is_empty());
    assert_eq!(arena.faults(), [""; 0]);
}

fn ensure_all_twice_at_once(arena: &Arena) {
    let ensure = |name: &str| {
        let mut arguments = json!({ "name": name, "wait_secs": 50 });
        if ["a", "b"].contains(&name) {
            arguments["command"] = script::worker("tree").into();
            arguments["env"] = json!({ "CHAOS_TASK": name });
            arguments["ready_log"] = script::READY.into();
        }
        let answer =
            FrontEnd::shell(&arena.world, &Call { verb: "ensure", arguments }).answer(PATIENCE);
        if !answer.as_ref().is_ok_and(|it| it["task"]["state"] == "ready") {
            arena.fault(format!("{name} gave {answer:?}"));
        }
    };
    thread::scope(|scope| {
        for name in NAMES.into_iter().chain(NAMES) {
            scope.spawn(move || ensure(name));
        }
    });
}
