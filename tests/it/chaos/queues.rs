//! Jobs crowd one queue while they are stopped, and their keepers killed and suspended.

use std::{fs, thread};

use rustix::process::Signal;

use super::{arena::Arena, dice::Dice, setting};
use crate::support::eventually;

const CALLERS: u64 = 4;
/// Holds a lock on one of two files for as long as any of its processes lives. A job that outlives
/// its keeper hangs on, so the next one has to end it.
const JOB: &str = r#"
exec 8>slot-1 9>slot-2
flock -n 8 || flock -n 9 || flock -n 8 || flock -n 9 || echo "$TASKWARD_RUN" >>too-many
echo >>started
sleep "$1"
grep -qs 'State:.[RSDT]' /proc/$PPID/status || sleep 120
"#;

#[test]
fn no_more_jobs_run_than_there_are_slots_and_none_waits_for_ever() {
    let arena = Arena::new();
    let world = &arena.world;
    world.settings("[queues.heavy]\nslots = 2\nmatch = ['job.sh']");
    world.write("job.sh", JOB);
    let mut dice = Dice::new(setting("CHAOS_SEED", 1));
    let jobs = setting("CHAOS_OPERATIONS", 300) / 5 / CALLERS;
    let call = |caller: u64, mut dice: Dice| {
        for job in 0..jobs {
            let command = format!("exec bash job.sh {}", dice.pick(&["0", "0.05", "0.2"]));
            let name = format!("job-{caller}-{job}");
            assert_eq!(
                world.json(&["run", "--name", &name, "--wait-secs", "0", "--", &command])["status"],
                "started"
            );
            thread::sleep(dice.millis_below(200));
            let earlier = format!("job-{caller}-{}", job - dice.below(job.min(3) + 1));
            match dice.below(10) {
                0..3 => drop(arena.strike_keeper(&arena.record(&earlier), Signal::KILL)),
                3 => drop(arena.strike_keeper(&arena.record(&earlier), Signal::STOP)),
                4 => drop(world.cli(&["stop", &earlier])),
                _ => arena.resume_keepers(),
            }
        }
    };
    thread::scope(|scope| {
        for caller in 0..CALLERS {
            let dice = dice.split();
            scope.spawn(move || call(caller, dice));
        }
    });
    arena.resume_keepers();

    assert_eq!(
        world
            .cli(&["run", "--name", "last", "--wait-secs", "120", "--", "exec bash job.sh 0"])
            .code,
        0
    );
    eventually("no job is alive", || world.json(&["list", "--live"])["tasks"][0].is_null());
    eventually("the queue is empty", || {
        world.cli(&["run", "--", "exec bash job.sh 0"]);
        fs::read_dir(world.state().join("queues"))
            .unwrap()
            .flatten()
            .all(|it| it.file_name().as_encoded_bytes()[0] == b'.')
    });
    assert_eq!(world.read("too-many"), "");
    assert!(world.read("started").len() as u64 > jobs);
}
