//! A service that goes on after its command has exited with 0: what it consists of, and when it ends.

use std::{
    collections::HashSet,
    fs::File,
    io::Read,
    time::{Duration, Instant},
};

use super::run::Run;
use crate::{
    keeper::lifecycle::{LAUNCHER_LAG, Leftovers},
    os::{self, Process},
    store::Record,
    task::{Exit, Spec, State},
};

/// A process that was started just before the server's exit gets until this age to listen in its place.
const SUCCESSION_TIME: Duration = Duration::from_secs(3);
const LONGEST_SCRIPT: u64 = 64 * 1024;

#[derive(Default)]
pub struct Daemon {
    /// When the run first had a verdict. Nothing that is older is a successor.
    settled_at: Option<Instant>,
    ready_at: Option<Instant>,
    /// The ports at the last `ready`.
    ports: Vec<u16>,
    main_port: Option<u16>,
    /// The topmost process above each one that listens. Empty until one has been seen.
    servers: Vec<Process>,
    /// How the last of those ended, or else the last of any of the run's processes.
    exit: Option<Exit>,
}

/// Whether a service whose command has exited is still there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Life {
    Alive,
    /// Its server has gone, and a new process may be about to listen.
    AwaitingSuccessor,
    Ended,
}

impl Daemon {
    /// Notes the verdict in `record`. Tells whether that calls for [`Daemon::life`] to find the server.
    pub fn note_verdict(&mut self, record: &Record) -> bool {
        if record.state != State::Starting {
            self.settled_at.get_or_insert_with(Instant::now);
        }
        if record.state == State::Ready {
            self.ready_at.get_or_insert_with(Instant::now);
        }
        let mut ports = record.ports.clone();
        ports.retain(|port| !record.listeners.side_ports.contains(port));
        let is_new = record.state == State::Ready && !ports.is_empty() && ports != self.ports;
        if is_new {
            (self.ports, self.main_port) = (ports, record.main_port());
        }
        is_new
    }

    pub fn servers(&self) -> &[Process] {
        &self.servers
    }

    /// `None` unless the keeper was the parent, which without a subreaper it never is.
    pub fn exit(&self) -> Option<Exit> {
        self.exit
    }

    pub fn note_exit(&mut self, pid: u32, exit: Exit) {
        if self.servers.is_empty() || self.servers.iter().any(|server| server.pid == pid) {
            self.exit = Some(exit);
        }
    }

    /// What a service's command, which has just exited with 0, has left.
    pub fn leftovers(&mut self, run: &Run) -> Leftovers {
        let mut members = run.members();
        if run.adopt_holders_of_declared_port() {
            members = run.members();
        }
        // With no listener to go by, only the timing shows that the command was a launcher.
        let is_launcher = self.main_port.is_none()
            && (self.settled_at.is_none()
                || self.ready_at.is_some_and(|at| at.elapsed() < LAUNCHER_LAG));
        if members.is_empty() && is_launcher && adopt_named(run) {
            return Leftovers::Server;
        }
        self.servers = servers_among(&members, self.main_port.as_slice());
        if !self.servers.is_empty() {
            Leftovers::Server
        } else if !is_launcher && self.has_successor(&members) {
            (self.servers, self.exit) = (Vec::from_iter(run.process.clone()), Some(Exit::Code(0)));
            Leftovers::Server
        } else if members.is_empty() || self.has_lost_listener() {
            Leftovers::None
        } else if members.iter().all(|member| member.session() == Some(run.pid)) {
            Leftovers::InItsSession
        } else {
            Leftovers::Detached
        }
    }

    /// A service lives as long as its listener's process, or else as long as any of its processes.
    pub fn life(&mut self, run: &Run) -> Life {
        let members = run.members();
        if members.is_empty() {
            return Life::Ended;
        }
        let had_server = !self.servers.is_empty();
        let mut servers = match self.ports.is_empty() && !had_server {
            true => Vec::new(),
            false => servers_among(&members, &self.ports),
        };
        // One that has closed its listener may be finishing its work, or be about to listen again.
        let former = self.servers.iter().filter(|it| members.contains(it) && !servers.contains(it));
        servers.extend(former.cloned().collect::<Vec<_>>());
        if !servers.is_empty() || !had_server {
            // The status of a predecessor says nothing of how these will end.
            self.exit.take_if(|_| !servers.is_empty());
            self.servers = servers;
            Life::Alive
        } else if self.has_successor(&members) {
            Life::AwaitingSuccessor
        } else {
            Life::Ended
        }
    }

    /// This asks about the whole machine, since a container's listener is no member's.
    fn has_lost_listener(&self) -> bool {
        !self.ports.is_empty() && self.ports.iter().all(|&port| os::listeners_on(port).is_empty())
    }

    fn has_successor(&self, members: &[Process]) -> bool {
        let Some(settled_at) = self.settled_at else { return false };
        let limit = SUCCESSION_TIME.min(settled_at.elapsed());
        tops(members).any(|top| top.age().is_some_and(|age| age < limit))
    }
}

/// The members whose parent is no member.
pub(super) fn tops(members: &[Process]) -> impl Iterator<Item = &Process> {
    let pids: HashSet<u32> = members.iter().map(|member| member.pid).collect();
    members.iter().filter(move |it| it.parent().is_some_and(|parent| !pids.contains(&parent)))
}

/// The topmost member above each one that listens on one of `ports`, or on any if none is given.
/// That may be a loop or a reloader, which outlives the listener in order to start the next.
fn servers_among(members: &[Process], ports: &[u16]) -> Vec<Process> {
    let mut listeners = os::listeners_of(members);
    listeners.retain(|it| ports.is_empty() || ports.contains(&it.address.port()));
    let holders = listeners.iter().filter_map(|listener| Process::of(listener.pid?));
    let lineage: HashSet<u32> =
        holders.flat_map(|it| it.ancestors().into_iter().chain([it.pid])).collect();
    tops(members).filter(|top| lineage.contains(&top.pid)).cloned().collect()
}

/// Adopts the shared daemons that the command set out to start, as `ssh-agent` does. One that was
/// only started on the way, as sccache is by cargo, is not the service.
fn adopt_named(run: &Run) -> bool {
    let words = words_of_command(&run.spec);
    let is_named = |label: &str| label.split(' ').all(|word| words.contains(word));
    let shared = run.shared().into_iter().filter(|it| it.is_daemon() && is_named(&it.label));
    run.adopt(&shared.map(|it| it.process).collect::<Vec<_>>())
}

/// The words of the command, and of the small files that it names, which may be its scripts.
fn words_of_command(spec: &Spec) -> HashSet<String> {
    let command = spec.command.to_string();
    let read = |word: &str| {
        let path = spec.cwd.join(word.trim_matches(['"', '\'', ';']));
        path.metadata().ok().filter(|it| it.is_file() && it.len() <= LONGEST_SCRIPT)?;
        let mut text = String::new();
        File::open(path).ok()?.read_to_string(&mut text).ok().map(|_| text)
    };
    let scripts: Vec<String> = command.split_whitespace().take(32).filter_map(read).collect();
    let lines = scripts.iter().chain([&command]).flat_map(|text| text.lines());
    let phrases =
        lines.filter(|line| !line.trim_start().starts_with('#')).flat_map(str::split_whitespace);
    // An assignment such as `RUSTC_WRAPPER=sccache` starts nothing.
    let words = phrases
        .filter(|phrase| !phrase.contains('=') || phrase.contains('('))
        .flat_map(|phrase| phrase.split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c)));
    words.map(str::to_owned).collect()
}
