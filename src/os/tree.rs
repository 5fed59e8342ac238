//! Which processes belong to a run.
//!
//! Below a subreaper the answer is exact: all that descend from the keeper. Without one, orphans
//! go to init, and are recognised by having been seen before, by their session or by their
//! [`Marker`]. Only a process that sheds all three between two scans escapes.
//!
//! A task may start tasks, so keepers nest. Their trees belong to their own runs. Of the rest,
//! [`Ownership`] leaves out the shared programs.

use std::{
    cell::OnceCell,
    collections::HashSet,
    time::{Duration, Instant},
};

use rustix::process::kill_process;

use super::{
    detach::KEEPER_ARGUMENT,
    identity::{Process, Status, kernel_pid, session_of, unless_gone},
    marker::Marker,
    native::{self, platform},
    ownership::{Found, Ownership},
    process::{kernel_signal, lineage},
    program::Program,
};

/// No pid is reused this quickly, so a process that is not the run's is not read again meanwhile.
const OUTSIDER_MEMORY: Duration = Duration::from_secs(1);
/// A process shows no marker while it is becoming its program.
const NEWBORN_AGE: Duration = Duration::from_millis(200);

/// The processes of one run, as its keeper sees them.
pub struct Tree {
    root: u32,
    marker: Marker,
    /// All that the last scan found.
    known: HashSet<Process>,
    /// The sessions that members made, and that were still in use at the last scan.
    sessions: HashSet<u32>,
    /// The processes that were found not to be members, and when the first of them was.
    outsiders: (HashSet<u32>, Instant),
    /// The children of the keeper and of members that the system refused to describe.
    hidden: HashSet<u32>,
}

impl Tree {
    /// `root` is the run's command: an isolated child of this process, not yet reaped.
    pub fn new(root: u32, marker: &str) -> Self {
        Self {
            root,
            marker: Marker::new(marker),
            known: Process::of(root).into_iter().collect(),
            sessions: HashSet::from([root]),
            outsiders: (HashSet::new(), Instant::now()),
            hidden: HashSet::new(),
        }
    }

    /// The run's living processes, less the trees of `except`, the keeper's other children.
    pub fn members(&mut self, ownership: &mut Ownership, except: &[u32]) -> Vec<Process> {
        let Some(keeper) = native::status(std::process::id()) else { return Vec::new() };
        let has_subreaper = platform().has_subreaper();
        let mut scan = || {
            let mut walk = match has_subreaper {
                true => Walk::new(except).below(&keeper),
                false => self.recognise(&keeper, except),
            };
            self.hidden.extend(walk.hidden.drain(..));
            self.hidden.retain(|&pid| is_hidden_in(self.root, pid));
            walk.oldest_first()
        };
        let found = scan();
        let members = ownership.select(&found);
        // A process that forks and exits during a scan hides its child from that scan alone.
        // Only a walk below a subreaper that finds nothing at all has ruled that out.
        let is_certain = !members.is_empty() || (has_subreaper && found.is_empty());
        if is_certain { members } else { ownership.select(&scan()) }
    }

    /// The processes in the command's session that the system hides, as Linux does with `hidepid`.
    /// They are no members, since they have no identity. This is as of the last scan.
    pub fn hidden(&self) -> Vec<u32> {
        self.hidden.iter().copied().collect()
    }

    /// Signals one of [`Tree::hidden`]. Its session, checked just before, shows that it is the run's.
    pub fn signal_hidden(&self, pid: u32, signal: i32) -> std::io::Result<()> {
        match kernel_pid(pid).filter(|_| is_hidden_in(self.root, pid)) {
            Some(pid) => unless_gone(kill_process(pid, kernel_signal(signal)?)),
            None => Ok(()),
        }
    }

    fn recognise<'a>(&mut self, keeper: &Status, except: &'a [u32]) -> Walk<'a> {
        if self.outsiders.1.elapsed() > OUTSIDER_MEMORY {
            self.outsiders = (HashSet::new(), Instant::now());
        }
        let is_candidate = |pid: &u32| *pid != keeper.pid && !self.outsiders.0.contains(pid);
        let pids = platform().pids().into_iter().filter(is_candidate);
        let candidates: Vec<Status> = pids.filter_map(native::status).collect();
        for unknown in candidates.iter().filter(|status| !self.known.contains(&status.process())) {
            // A session's number is free for reuse once the session is empty.
            self.sessions.remove(&unknown.pid);
        }
        let mut walk = Walk::new(except).below(keeper);
        for status in candidates {
            if walk.seen.contains(&status.pid) {
                continue;
            }
            let is_member = self.known.contains(&status.process())
                || self.sessions.contains(&status.session)
                || (status.started >= keeper.started && self.marker.matches(&status));
            if !is_member && native::time_since(status.started) > NEWBORN_AGE {
                self.outsiders.0.insert(status.pid);
            } else if is_member && !lineage(status.clone()).any(|it| except.contains(&it.pid)) {
                walk.visit(status);
            }
        }
        walk.add_sessions();

        let statuses = || walk.found.iter().map(|found| &found.status);
        let is_ours = |status: &&Status| {
            status.session == status.pid || self.sessions.contains(&status.session)
        };
        let sessions: Vec<u32> = statuses().filter(is_ours).map(|it| it.session).collect();
        if !walk.found.is_empty() {
            self.sessions.clear();
        }
        self.sessions.extend(sessions);
        self.known.extend(statuses().map(Status::process));
        self.known.retain(|process| process.status().is_some());
        self.outsiders.0.retain(|pid| !walk.seen.contains(pid));
        walk
    }
}

fn is_hidden_in(session: u32, pid: u32) -> bool {
    native::status(pid).is_none() && session_of(pid) == Some(session)
}

/// The run's living processes below its keeper, for a front end.
///
/// Without a subreaper this misses daemons, which [`survivors`] finds by their marker.
pub fn descendants(keeper: &Process, ownership: &mut Ownership) -> Vec<Process> {
    let Some(status) = keeper.status() else { return Vec::new() };
    let mut walk = Walk::new(&[]).below(&status);
    if !platform().has_subreaper() {
        walk.add_sessions();
    }
    // This is checked last, to prove that the pid meant this keeper throughout the scan.
    if keeper.is_alive() { ownership.select(&walk.oldest_first()) } else { Vec::new() }
}

/// What is left of a run whose keeper was killed, less the calling process. Scans the machine.
///
/// A process that has cleared its environment is found only below one that `ownership` claims.
pub fn survivors(marker: &str, ownership: &mut Ownership) -> Vec<Process> {
    let marker = Marker::new(marker);
    let mut walk = Walk::new(&[]);
    let is_top = |it: &&Status| ownership.claims(&it.process()) || marker.matches(it);
    let tops: Vec<_> = walk.all_processes().iter().filter(is_top).cloned().collect();
    tops.into_iter().for_each(|status| walk.visit(status));
    walk.add_sessions();
    walk.found.retain(|found| found.status.pid != std::process::id());
    ownership.select(&walk.oldest_first())
}

/// One scan of the processes, which gathers whole trees of them.
struct Walk<'a> {
    except: &'a [u32],
    seen: HashSet<u32>,
    found: Vec<Found>,
    /// The children whose status could not be read.
    hidden: Vec<u32>,
    /// Every process of the machine, read only if nothing cheaper will do.
    all_processes: OnceCell<Vec<Status>>,
}

impl<'a> Walk<'a> {
    fn new(except: &'a [u32]) -> Self {
        let (seen, found, hidden, all_processes) = Default::default();
        Self { except, seen, found, hidden, all_processes }
    }

    /// Gathers all that descends from `keeper`.
    fn below(mut self, keeper: &Status) -> Self {
        // A process that dies during the walk hands its children to the keeper, whose list has
        // been read by then. So an empty result counts only once that list shows no new child.
        loop {
            let before = self.seen.len();
            for child in self.children(keeper) {
                self.visit(child);
            }
            if self.seen.len() == before || (before > 0 && !self.found.is_empty()) {
                return self;
            }
            if self.found.is_empty() {
                self.all_processes.take();
            }
        }
    }

    /// Gathers `top` and all that descends from it.
    fn visit(&mut self, top: Status) {
        let mut pending = vec![top];
        while let Some(status) = pending.pop() {
            let is_excepted =
                [status.pid, status.session].iter().any(|it| self.except.contains(it));
            if !self.seen.insert(status.pid) || is_excepted {
                continue;
            }
            let program = Program::of(&status);
            if program.argument(1) == Some(KEEPER_ARGUMENT) {
                continue;
            }
            pending.extend(self.children(&status));
            if !status.is_zombie {
                self.found.push(Found { status, program });
            }
        }
    }

    /// Gathers the rest of each session that a gathered process leads: a process joins a session
    /// only by being forked from a member.
    fn add_sessions(&mut self) {
        let sessions = OnceCell::new();
        let read_sessions = || -> Vec<_> {
            platform().pids().into_iter().map(|pid| (pid, session_of(pid))).collect()
        };
        let mut next = 0;
        while let Some(&Status { pid, session, .. }) = self.found.get(next).map(|it| &it.status) {
            next += 1;
            if pid == session {
                let all = sessions.get_or_init(read_sessions).iter();
                let members = all.filter(|it| it.1 == Some(session)).map(|it| it.0);
                for member in members.filter_map(native::status).filter(|it| it.session == session)
                {
                    self.visit(member);
                }
            }
        }
    }

    fn children(&mut self, parent: &Status) -> Vec<Status> {
        let is_child = |status: &Status| status.parent == parent.pid;
        let Some(pids) = platform().children(parent) else {
            return self.all_processes().iter().filter(|it| is_child(it)).cloned().collect();
        };
        let mut children = Vec::new();
        for pid in pids {
            match native::status(pid) {
                Some(status) => children.extend(Some(status).filter(is_child)),
                None => self.hidden.push(pid),
            }
        }
        children
    }

    fn all_processes(&self) -> &[Status] {
        self.all_processes
            .get_or_init(|| platform().pids().into_iter().filter_map(native::status).collect())
    }

    fn oldest_first(mut self) -> Vec<Found> {
        self.found.sort_by_key(|found| (found.status.started, found.status.pid));
        self.found
    }
}
