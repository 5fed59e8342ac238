//! Who gets a stop's signal, and when. The aim is that each process gets it once.
//!
//! Wrappers such as npm pass a signal on, and a master lets its workers finish. So the signal goes
//! to the top process, and to a child once its parent has gone or is a shell, which passes nothing
//! on. When half of the time is over, it goes to whatever has had none.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use crate::{
    os::{self, Process, StreamTarget},
    task::Signal,
};

/// Time for a wrapper to pass the signal on, and for a pipeline's stage to exit at its input's end.
const REACTION_TIME: Duration = Duration::from_millis(250);
/// These wait for their child after Ctrl-C, and count on the terminal to have signalled it too.
const WAITS_AFTER_KEYBOARD_SIGNAL: [&str; 6] = ["make", "gmake", "go", "time", "uv", "just"];
/// These pass a signal on to their child alone. Others, such as pnpm, may signal all below them.
const SIGNALS_ONLY_ITS_CHILD: [&str; 10] =
    ["npm", "npx", "yarn", "bun", "make", "gmake", "just", "uv", "tini", "sudo"];

pub struct StopOrder {
    signal: Signal,
    half_time: Instant,
    round: u32,
    entries: HashMap<Process, Entry>,
}

struct Entry {
    /// The round in which it was first seen. Those of the first round were there before the stop.
    seen_in: u32,
    signalled_in: Option<u32>,
    /// Since when nothing above it or before it in a pipeline has held it back.
    free_since: Option<Instant>,
    /// Another process of the run has written to its input.
    is_downstream: bool,
    /// Present if it has a handler, and a process above it may pass the signal on.
    before: Option<Before>,
}

/// How a process was before anything was signalled.
struct Before {
    label: String,
    cpu_time: Duration,
}

/// What a process shows of having got the signal from another.
enum Relayed {
    No,
    Perhaps,
    Certainly,
}

/// The members of one round, by pid, with the pid of each one's parent.
struct Family<'a>(HashMap<u32, (&'a Process, u32)>);

impl StopOrder {
    pub fn new(signal: Signal, stop_timeout: Duration) -> Self {
        let half_time = Instant::now() + stop_timeout / 2;
        Self { signal, half_time, round: 0, entries: HashMap::new() }
    }

    /// The processes to signal now, parents first. `members` are oldest first.
    pub fn next_round(&mut self, members: &[Process]) -> Vec<Process> {
        let family = Family::of(members);
        let written = written_pipes(members);
        self.add_entries(members, &family);
        let mut due = Vec::new();
        for member in members {
            // A writer below it is waiting for it to go first.
            let is_upstream = |writer| !family.lineage(writer).any(|it| it == member);
            let is_fed = match member.stream(0) {
                StreamTarget::Pipe(input) => {
                    written.iter().any(|&(pipe, writer)| pipe == input && is_upstream(writer))
                }
                _ => false,
            };
            if self.is_due(member, &family, is_fed) {
                self.entries
                    .entry(member.clone())
                    .and_modify(|it| it.signalled_in = Some(self.round));
                due.push(member.clone());
            }
        }
        self.round += 1;
        due
    }

    fn add_entries(&mut self, members: &[Process], family: &Family) {
        for member in members {
            self.entries.entry(member.clone()).or_insert_with(|| Entry {
                seen_in: self.round,
                signalled_in: None,
                free_since: None,
                is_downstream: false,
                before: if self.round == 0 {
                    Before::of(member, family, self.signal)
                } else {
                    None
                },
            });
        }
    }

    fn is_due(&mut self, member: &Process, family: &Family, is_fed: bool) -> bool {
        let Some(entry) = self.entries.get(member).filter(|it| it.signalled_in.is_none()) else {
            return false;
        };
        let is_free = family.parent(member).is_none_or(|it| self.leaves_to_us(it, entry, family));
        // What a living parent starts after the stop has begun is part of that parent's clean-up.
        let is_overdue = Instant::now() >= self.half_time && (is_free || entry.seen_in == 0);
        let Some(entry) = self.entries.get_mut(member) else { return false };
        // The later stages of a pipeline go last, or the first would die of a closed pipe.
        entry.is_downstream |= is_fed;
        if !is_overdue && (!is_free || is_fed) {
            return false;
        }
        let has_had_time =
            entry.free_since.get_or_insert_with(Instant::now).elapsed() >= REACTION_TIME;
        // While its parent lives, a wrapper or a trap may still be about to signal it.
        let must_wait =
            entry.is_downstream || (entry.before.is_some() && family.parent(member).is_some());
        match entry.before.as_ref().map_or(Relayed::No, |it| it.compare(member, self.signal)) {
            Relayed::Certainly => false,
            Relayed::Perhaps => is_overdue,
            Relayed::No => is_overdue || has_had_time || !must_wait,
        }
    }

    /// Whether `parent` will not pass the signal on to the child that has the entry `child`.
    fn leaves_to_us(&self, parent: &Process, child: &Entry, family: &Family) -> bool {
        let signalled_in = |process| self.entries.get(process)?.signalled_in;
        if !self.signal.is_from_keyboard() {
            return signalled_in(parent).is_some_and(|round| round >= child.seen_in)
                && parent.program().is_shell();
        }
        // A shell survives such a signal while it waits, so one that a wrapper signals stays too.
        let program = parent.program();
        family.lineage(parent).filter_map(signalled_in).any(|round| round >= child.seen_in)
            && (program.is_shell()
                || WAITS_AFTER_KEYBOARD_SIGNAL.iter().any(|name| program.is_named(name)))
    }
}

impl Before {
    /// `None` for a process that a second signal cannot harm, or that only we can signal.
    fn of(process: &Process, family: &Family, signal: Signal) -> Option<Self> {
        let catches = |it: &Process| it.catches(signal.number());
        let mut links = family.lineage(process).zip(family.ancestors(process));
        let may_relay = |(child, parent): (&Process, &Process)| {
            let program = parent.program();
            let stops_short =
                child != process && SIGNALS_ONLY_ITS_CHILD.iter().any(|it| program.is_named(it));
            catches(parent)
                && !stops_short
                && (!program.is_shell() || is_background_job(child, parent))
        };
        // A shell changes its handlers as it goes, so they would show nothing.
        if !catches(process) || process.program().is_shell() {
            return None;
        }
        links.any(may_relay).then(|| Self {
            label: process.program().label(),
            cpu_time: os::cpu_time(std::slice::from_ref(process)),
        })
    }

    fn compare(&self, process: &Process, signal: Signal) -> Relayed {
        let only = std::slice::from_ref(process);
        if !process.catches(signal.number()) && process.program().label() == self.label {
            // Its handler was for one use, so a second signal would end it on the spot.
            Relayed::Certainly
        } else if os::any_runnable(only) || os::cpu_time(only) != self.cpu_time {
            // The system does not count signals, but one that is caught always wakes the process.
            Relayed::Perhaps
        } else {
            Relayed::No
        }
    }
}

impl<'a> Family<'a> {
    fn of(members: &'a [Process]) -> Self {
        Self(members.iter().map(|it| (it.pid, (it, it.parent().unwrap_or_default()))).collect())
    }

    fn parent(&self, child: &Process) -> Option<&'a Process> {
        self.0.get(&self.0.get(&child.pid)?.1).map(|(parent, _)| *parent)
    }

    /// `process` and the members above it, nearest first.
    fn lineage(&self, process: &'a Process) -> impl Iterator<Item = &'a Process> {
        std::iter::successors(Some(process), |child| self.parent(child)).take(self.0.len())
    }

    fn ancestors(&self, process: &'a Process) -> impl Iterator<Item = &'a Process> {
        self.lineage(process).skip(1)
    }
}

/// A shell gives its background jobs no input. While it waits for one, its traps run at once.
fn is_background_job(child: &Process, shell: &Process) -> bool {
    child.stream(0) == StreamTarget::Null && shell.stream(0) != StreamTarget::Null
}

/// The pipes that members have as their output or their error output, each with its writer.
fn written_pipes(members: &[Process]) -> Vec<(u64, &Process)> {
    let streams = members.iter().flat_map(|it| [(it.stream(1), it), (it.stream(2), it)]);
    let pipe = |(target, writer)| match target {
        StreamTarget::Pipe(pipe) => Some((pipe, writer)),
        _ => None,
    };
    streams.filter_map(pipe).collect()
}
