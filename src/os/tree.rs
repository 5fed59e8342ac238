//! Which processes belong to a run.
//!
//! Below a subreaper the answer is exact: all that descend from the keeper. Without one, orphans
//! go to init, and are recognised by having been seen before, by their session or by the marker
//! in their environment. Only a process that sheds all three between two scans escapes.
//!
//! A task may start tasks, so keepers nest. Their trees belong to their own runs. Of the rest,
//! [`Ownership`] leaves out the shared programs.

use std::{cell::OnceCell, collections::HashSet, ffi::OsString};

use super::{
    detach::KEEPER_ARGUMENT,
    identity::{Process, Status},
    native::{self, platform},
    ownership::{Found, Ownership},
    process::lineage,
    program::Program,
};

/// Holds a value unique to one run, which all of the run's processes inherit.
pub const MARKER_VARIABLE: &str = "TASKWARD_RUN";

/// The processes of one run, as its keeper sees them.
pub struct Tree {
    marker: Marker,
    /// All that the last scan found.
    known: HashSet<Process>,
    /// The sessions that members made, and that were still in use at the last scan.
    sessions: HashSet<u32>,
}

impl Tree {
    /// `root` is the run's command: an isolated child of this process, not yet reaped.
    pub fn new(root: u32, marker: &str) -> Self {
        Self {
            marker: Marker::new(marker),
            known: Process::of(root).into_iter().collect(),
            sessions: HashSet::from([root]),
        }
    }

    /// The run's living processes, less the trees of `except`, the keeper's other children.
    pub fn members(&mut self, ownership: &mut Ownership, except: &[u32]) -> Vec<Process> {
        let Some(keeper) = native::status(std::process::id()) else { return Vec::new() };
        let has_subreaper = platform().has_subreaper();
        let mut scan = || match has_subreaper {
            true => Walk::new(except).below(&keeper).oldest_first(),
            false => self.recognise(&keeper, except),
        };
        let found = scan();
        let members = ownership.select(&found);
        // A process that forks and exits during a scan hides its child from that scan alone.
        // Only a walk below a subreaper that finds nothing at all has ruled that out.
        let is_certain = !members.is_empty() || (has_subreaper && found.is_empty());
        if is_certain { members } else { ownership.select(&scan()) }
    }

    fn recognise(&mut self, keeper: &Status, except: &[u32]) -> Vec<Found> {
        let mut walk = Walk::new(except);
        let mut candidates = walk.all_processes().to_vec();
        candidates.retain(|status| status.pid != keeper.pid);
        for unknown in candidates.iter().filter(|status| !self.known.contains(&status.process())) {
            // A session's number is free for reuse once the session is empty.
            self.sessions.remove(&unknown.pid);
        }
        for status in candidates {
            let is_member = self.known.contains(&status.process())
                || self.sessions.contains(&status.session)
                || (status.started >= keeper.started && self.marker.matches(&status));
            if is_member && !lineage(status.clone()).any(|above| except.contains(&above.pid)) {
                walk.visit(status);
            }
        }
        walk.add_sessions();

        let is_ours = |status: &&Status| {
            status.session == status.pid || self.sessions.contains(&status.session)
        };
        let statuses = walk.found.iter().map(|found| &found.status);
        let sessions: Vec<u32> = statuses.filter(is_ours).map(|it| it.session).collect();
        let found = walk.oldest_first();
        if !found.is_empty() {
            self.sessions.clear();
        }
        self.sessions.extend(sessions);
        self.known.extend(found.iter().map(|found| found.status.process()));
        self.known.retain(|process| process.status().is_some());
        found
    }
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

/// A run's entry in the environment.
struct Marker(OsString);

impl Marker {
    fn new(value: &str) -> Self {
        Self(format!("{MARKER_VARIABLE}={value}").into())
    }

    /// Whether the process has the marker, other than through a keeper that the run started.
    ///
    /// A keeper above it that lacks the marker does not matter: that is the run's own keeper, or
    /// an outer one that has adopted the run's orphans.
    fn matches(&self, status: &Status) -> bool {
        let is_inner_keeper = |above: Status| is_keeper(above.pid) && self.is_on(above.pid);
        self.is_on(status.pid)
            && status.process().is_alive()
            && !lineage(status.clone()).any(is_inner_keeper)
    }

    fn is_on(&self, pid: u32) -> bool {
        platform().environment(pid).contains(&self.0)
    }
}

pub(super) fn is_keeper(pid: u32) -> bool {
    platform().arguments(pid).get(1).is_some_and(|argument| argument == KEEPER_ARGUMENT)
}

/// One scan of the processes, which gathers whole trees of them.
struct Walk<'a> {
    except: &'a [u32],
    seen: HashSet<u32>,
    found: Vec<Found>,
    /// Every process of the machine, read only if nothing cheaper will do.
    all_processes: OnceCell<Vec<Status>>,
}

impl<'a> Walk<'a> {
    fn new(except: &'a [u32]) -> Self {
        Self { except, seen: HashSet::new(), found: Vec::new(), all_processes: OnceCell::new() }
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
        let mut next = 0;
        while let Some(&Status { pid, session, .. }) = self.found.get(next).map(|it| &it.status) {
            next += 1;
            if pid == session {
                let members =
                    self.all_processes().iter().filter(|status| status.session == session);
                for member in members.cloned().collect::<Vec<_>>() {
                    self.visit(member);
                }
            }
        }
    }

    fn children(&self, parent: &Status) -> Vec<Status> {
        let is_child = |status: &Status| status.parent == parent.pid;
        match platform().children(parent) {
            Some(pids) => pids.into_iter().filter_map(native::status).filter(is_child).collect(),
            None => {
                self.all_processes().iter().filter(|status| is_child(status)).cloned().collect()
            }
        }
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
