//! Servers and shells make random calls while front ends and keepers are killed and suspended.
//!
//! `CHAOS_SEED` and `CHAOS_OPERATIONS` choose another run than the short one. A seed fixes what
//! each caller does and when it strikes, but not how the system schedules them.
#![cfg(target_os = "linux")]

mod actor;
mod arena;
mod audit;
mod census;
mod deleted_state;
mod dice;
mod front_end;
mod queues;
mod races;
mod script;
mod strangers;
mod watchdog;

use std::{env, thread};

use actor::{Actor, Role};
use arena::Arena;
use audit::Audit;
use dice::Dice;
use strangers::Strangers;

const ROLES: [Role; 5] = [Role::Elder, Role::Server, Role::Server, Role::Shell, Role::Shell];
/// Between rounds everything comes to rest, which is when a leak shows.
const ROUND: u64 = 150;

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |it| it.parse().unwrap())
}

#[test]
fn every_promise_holds_while_front_ends_and_keepers_are_struck() {
    let (seed, operations) = (setting("CHAOS_SEED", 1), setting("CHAOS_OPERATIONS", 300));
    let arena = Arena::new();
    let mut strangers = Strangers::gather(&arena);
    let mut audit = Audit::begin(&arena);
    let mut dice = Dice::new(seed);
    let mut actors = ROLES.map(|role| Actor::new(&arena, role, dice.split()));

    for done in (0..operations).step_by(ROUND as usize) {
        let share = ROUND.min(operations - done).div_ceil(ROLES.len() as u64);
        let sightings = watchdog::watch(&arena, || {
            thread::scope(|scope| {
                for actor in &mut actors {
                    scope.spawn(move || (0..share).for_each(|_| actor.act()));
                }
            });
            arena.resume_keepers();
            audit.find_leaks(actors.iter().filter_map(Actor::server_pid).collect());
            audit.stop_everything();
        });
        audit.compare_with_ledger(&sightings);
        arena.end_shared_daemons();
        strangers.check();
        let faults = arena.faults();
        assert!(faults.is_empty(), "seed {seed}, from operation {done}:\n{}", faults.join("\n"));
    }
    println!("seed {seed}: {:#?}", arena.tally());
}
