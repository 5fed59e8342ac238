//! One caller: it takes random steps, strikes in the middle of some, and judges every answer.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use rustix::process::Signal;
use serde_json::Value;

use super::{
    arena::Arena,
    census::{self, Process},
    dice::Dice,
    front_end::FrontEnd,
    script::{Call, Step},
};
use crate::support::{PATIENCE, signal};

/// Beyond `wait_secs`: for the strikes of other callers, and for a busy machine.
const ALLOWANCE: Duration = Duration::from_secs(14);
/// The refusals that a caller can earn by asking at the wrong moment.
const FAIR_REFUSALS: [&str; 8] = [
    "there is no task",
    "was purged meanwhile",
    "was never started",
    "fix that and ensure",
    "fix that and restart",
    "is running with another",
    " input",
    "the keeper ended before it answered",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// A server that is never killed, so that whatever it leaks adds up.
    Elder,
    Server,
    Shell,
}

pub struct Actor<'a> {
    arena: &'a Arena,
    role: Role,
    dice: Dice,
    server: Option<FrontEnd>,
}

enum Strike {
    KillFrontEnd,
    SuspendFrontEnd(Duration),
    Keeper(Signal),
    /// As soon as the task's record changes, which is in mid-start or mid-stop.
    BusyKeeper(Signal),
}

impl<'a> Actor<'a> {
    pub fn new(arena: &'a Arena, role: Role, dice: Dice) -> Self {
        Self { arena, role, dice, server: None }
    }

    pub fn server_pid(&self) -> Option<u32> {
        self.server.as_ref().map(FrontEnd::pid)
    }

    pub fn act(&mut self) {
        self.arena.count("operations", 1);
        match Step::random(&mut self.dice) {
            Step::Edit { path, content } => drop(self.arena.world.write(path, content)),
            Step::Call(call) => self.call(&call),
        }
    }

    fn call(&mut self, call: &Call) {
        let (strike, delay) = (self.choose_strike(), self.dice.millis_below(30));
        let doomed = self.doomed_by(call);
        let front_end = self.begin(call);
        sleep(if matches!(strike, None | Some(Strike::BusyKeeper(_))) {
            Duration::ZERO
        } else {
            delay
        });
        let name = call.name().unwrap_or("db");
        match strike {
            None => {}
            Some(Strike::KillFrontEnd) => return self.arena.count("front ends killed", 1),
            Some(Strike::SuspendFrontEnd(length)) => {
                self.arena.count("front ends suspended", 1);
                signal(front_end.pid(), Signal::STOP);
                sleep(length);
                signal(front_end.pid(), Signal::CONT);
            }
            Some(Strike::Keeper(signal)) => {
                self.arena.strike_keeper(&self.arena.record(name), signal);
            }
            Some(Strike::BusyKeeper(signal)) => {
                self.arena.strike_keeper(&self.next_record(name), signal);
            }
        }
        let wait = call.arguments["wait_secs"].as_f64().unwrap_or_default();
        // The stop of a lost task reads all of the machine's processes, however many there are.
        let allowance = if call.verb == "stop" { PATIENCE } else { ALLOWANCE };
        match front_end.answer(Duration::from_secs_f64(wait) + allowance) {
            Ok(answer) => self.judge(call, &answer, doomed),
            Err(cause) => return self.arena.fault(format!("no answer to {call:?}: {cause}")),
        }
        self.server = (self.role != Role::Shell).then_some(front_end);
    }

    fn choose_strike(&mut self) -> Option<Strike> {
        Some(match self.dice.below(100) {
            0..8 if self.role != Role::Elder => Strike::KillFrontEnd,
            8..11 => Strike::SuspendFrontEnd(self.dice.millis_below(300)),
            11..14 => Strike::Keeper(Signal::KILL),
            14..19 => Strike::BusyKeeper(Signal::KILL),
            19 => Strike::Keeper(Signal::STOP),
            20..22 => Strike::BusyKeeper(Signal::STOP),
            _ => return None,
        })
    }

    fn begin(&mut self, call: &Call) -> FrontEnd {
        if self.role == Role::Shell {
            return FrontEnd::shell(&self.arena.world, call);
        }
        let mut server = self.server.take().unwrap_or_else(|| FrontEnd::server(&self.arena.world));
        server.send(call);
        server
    }

    fn next_record(&self, name: &str) -> Value {
        let (first, began) = (self.arena.record(name), Instant::now());
        loop {
            let record = self.arena.record(name);
            if record != first || began.elapsed() > Duration::from_millis(100) {
                return record;
            }
            sleep(Duration::from_micros(200));
        }
    }

    /// What is alive before a stop must be gone after it, whatever is started meanwhile.
    fn doomed_by(&self, call: &Call) -> Vec<Process> {
        let mut doomed = if call.verb == "stop" { census::take(&self.arena.world) } else { vec![] };
        doomed.retain(|it| it.task().is_some_and(|task| call.name().is_none_or(|it| it == task)));
        doomed
    }

    fn judge(&self, call: &Call, answer: &Value, mut doomed: Vec<Process>) {
        let error = &answer["error"];
        let is_fair = |message: &str| FAIR_REFUSALS.iter().any(|words| message.contains(words));
        let is_unreadable = answer["hint"].as_str().is_some_and(|it| it.contains("corrupt"));
        if is_unreadable || !(error.is_null() || error["message"].as_str().is_some_and(is_fair)) {
            self.arena.fault(format!("{call:?} gave {answer}"));
        }
        self.arena.count(if error.is_null() { "answers" } else { "refusals" }, 1);
        self.arena.count("processes that a stop had to end", doomed.len());
        doomed.retain(Process::is_alive);
        if !doomed.is_empty() {
            self.arena.fault(format!("{call:?} gave {answer} and left {doomed:?}"));
        }
    }
}
