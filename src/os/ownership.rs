//! Which of a run's descendants are its own, and which are released because they serve others.
//!
//! A process is released if it is in the table of shared programs or in the task's `keep`, and so
//! is all that it starts. It stays released whatever it does later.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsString,
};

use super::{
    identity::{Process, Status},
    native::platform,
    program::Program,
    shared::{Role, SharedProgram},
};

/// The rules for one run, and what earlier scans have decided.
#[derive(Default)]
pub struct Ownership {
    keep: Vec<String>,
    /// The run's command, which leads its session.
    root: Option<Process>,
    /// These are the run's whatever programs they run.
    claimed: HashSet<Process>,
    /// The released processes at the last scan.
    released: HashSet<Process>,
    /// The sessions in which there were only released processes at the last scan.
    released_sessions: HashSet<u32>,
    /// The programs that this run has released, without their descendants.
    shared: Vec<Shared>,
}

/// A program that was released.
#[derive(Clone, Debug)]
pub struct Shared {
    pub process: Process,
    pub label: String,
    row: Option<&'static SharedProgram>,
}

/// A living process that a scan found.
pub(super) struct Found {
    pub status: Status,
    pub program: Program,
}

impl Shared {
    /// False for a browser or an editor, which no service consists of.
    pub fn is_daemon(&self) -> bool {
        self.row.is_none_or(|row| matches!(row.role, Role::Daemon | Role::Server))
    }
}

impl Ownership {
    pub fn new(root: Option<&Process>, keep: &[String]) -> Self {
        let mut ownership = Self::default();
        ownership.begin_run(root, keep);
        ownership
    }

    /// Goes on to a keeper's next run. What the earlier ones released is still below that keeper.
    pub fn begin_run(&mut self, root: Option<&Process>, keep: &[String]) {
        (self.root, self.claimed) = (root.cloned(), root.into_iter().cloned().collect());
        self.shared.clear();
        self.set_keep(keep);
    }

    pub fn set_keep(&mut self, keep: &[String]) {
        keep.clone_into(&mut self.keep);
    }

    /// Makes `processes` the run's own from now on, with all that is below them.
    pub fn claim(&mut self, processes: &[Process]) {
        self.claimed.extend(processes.iter().cloned());
        self.shared.retain(|shared| !processes.contains(&shared.process));
    }

    pub(super) fn claims(&self, process: &Process) -> bool {
        self.claimed.contains(process)
    }

    /// The programs that this run has released, as of the last scan.
    pub fn shared(&self) -> &[Shared] {
        &self.shared
    }

    /// The living processes that this run has released, as of the last scan.
    pub fn released(&self) -> Vec<Process> {
        self.released.iter().filter(|it| self.is_of_this_run(it)).cloned().collect()
    }

    pub fn has_released(&self, pid: u32) -> bool {
        self.released.iter().any(|process| process.pid == pid)
    }

    /// The run's own among `found`, in the same order.
    pub(super) fn select(&mut self, found: &[Found]) -> Vec<Process> {
        let scan = Scan::new(found);
        let mut released = HashSet::new();
        // An orphan is judged after the daemon that it may stem from, which is older.
        for top in found.iter().filter(|it| scan.parent(it).is_none()) {
            let mut pending = vec![(top, Above::Own)];
            while let Some((next, above)) = pending.pop() {
                let judged = self.judge(next, above, &scan);
                if judged == Above::Released {
                    released.insert(next.status.process());
                }
                pending.extend(scan.children(next).map(|child| (child, judged)));
            }
        }
        let (theirs, own): (Vec<_>, Vec<_>) =
            found.iter().map(|it| &it.status).partition(|it| released.contains(&it.process()));
        self.released_sessions = theirs.iter().map(|it| it.session).collect();
        for session in own.iter().map(|it| it.session).chain(self.root.iter().map(|it| it.pid)) {
            self.released_sessions.remove(&session);
        }
        // A scan can miss a process that is changing its parent, so only the dead are forgotten.
        self.released.retain(|it| scan.get(it.pid).is_none() && it.is_alive());
        self.released.extend(released);
        self.shared.retain(|shared| self.released.contains(&shared.process));
        own.into_iter().map(Status::process).collect()
    }

    fn judge(&mut self, found: &Found, above: Above, scan: &Scan) -> Above {
        let (status, process) = (&found.status, found.status.process());
        if self.claimed.contains(&process) {
            return Above::Claimed;
        }
        // What a claimed daemon had started was released with it, and is judged afresh.
        let was_released = above != Above::Claimed
            && (self.released.contains(&process)
                || (status.session != status.pid
                    && self.released_sessions.contains(&status.session)));
        let is_known = self.shared.iter().any(|shared| shared.process == process);
        if above == Above::Released || is_known {
            return Above::Released;
        }
        if scan.parent(found).is_none() && self.stems_from_shared(found) {
            return Above::Released;
        }
        // One that was released below another, as a browser below its opener, is named once it
        // stands alone.
        let is_of_earlier_run = was_released && !self.is_of_this_run(&process);
        match if is_of_earlier_run { None } else { self.recognise(found, scan) } {
            Some(shared) => {
                self.shared.push(shared);
                Above::Released
            }
            None if was_released => Above::Released,
            None => above,
        }
    }

    fn is_of_this_run(&self, process: &Process) -> bool {
        self.root.as_ref().is_none_or(|root| process.by_age(root).is_gt())
    }

    fn recognise(&self, found: &Found, scan: &Scan) -> Option<Shared> {
        let Found { status, program } = found;
        let parent = scan.parent(found);
        let is_attached = parent.is_some_and(|it| it.status.session == status.session);
        let has_own_session =
            !is_attached && self.root.as_ref().is_none_or(|root| root.pid != status.session);
        let row = SharedProgram::find(program, parent.map(|it| &it.program))
            .filter(|row| row.role != Role::Daemon || has_own_session)
            .filter(|row| row.role != Role::Desktop || variable(status, "MOZ_HEADLESS").is_none());
        let label = match row {
            Some(row) => row.label,
            None => self.keep.iter().find(|name| program.is_named(name))?,
        };
        let is_opened = [Some(found), parent].into_iter().flatten().any(|it| {
            SharedProgram::find(&it.program, None).is_some_and(|row| row.role == Role::Opener)
        });
        let is_worker = || parent.is_some_and(|it| it.program.label() == program.label());
        let is_the_service = is_attached && !is_opened && (is_worker() || scan.is_whole_run(found));
        (!is_the_service).then(|| Shared { process: status.process(), label: label.into(), row })
    }

    /// Whether an orphan was started below a released program, as by a person who works in tmux.
    fn stems_from_shared(&self, orphan: &Found) -> bool {
        // macOS hides the environment of its own programs. Such an orphan gets the benefit of doubt.
        let may_be_anyones = || {
            !platform().has_subreaper()
                && self.root.as_ref().is_none_or(|root| root.pid != orphan.status.session)
                && platform().environment(orphan.status.pid).is_empty()
        };
        self.shared.iter().any(|shared| {
            let Some((row, daemon)) = shared.row.zip(shared.process.status()) else { return false };
            // The daemon has the value that the run had, and gives its children another.
            let is_set_by_it = |name| match variable(&orphan.status, name) {
                Some(value) => Some(value) != variable(&daemon, name),
                None => may_be_anyones(),
            };
            row.companion.is_some_and(|name| orphan.program.is_named(name))
                || row.variable.is_some_and(is_set_by_it)
        })
    }
}

/// What is known of the processes above one.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Above {
    Own,
    Claimed,
    Released,
}

/// The processes of one scan, with the links between them.
struct Scan<'a> {
    by_pid: HashMap<u32, &'a Found>,
    by_parent: HashMap<u32, Vec<&'a Found>>,
}

impl<'a> Scan<'a> {
    fn new(found: &'a [Found]) -> Self {
        let mut by_parent = HashMap::<_, Vec<_>>::new();
        found.iter().for_each(|it| by_parent.entry(it.status.parent).or_default().push(it));
        Self { by_pid: found.iter().map(|it| (it.status.pid, it)).collect(), by_parent }
    }

    fn get(&self, pid: u32) -> Option<&'a Found> {
        self.by_pid.get(&pid).copied()
    }

    fn parent(&self, child: &Found) -> Option<&'a Found> {
        self.get(child.status.parent)
    }

    fn children(&self, parent: &Found) -> impl Iterator<Item = &'a Found> {
        self.by_parent.get(&parent.status.pid).into_iter().flatten().copied()
    }

    /// Whether nothing but shells is above `found`, and they run nothing else.
    fn is_whole_run(&self, found: &Found) -> bool {
        let mut above = std::iter::successors(self.parent(found), |it| self.parent(it));
        above.all(|it| it.program.is_shell() && self.children(it).count() == 1)
    }
}

fn variable(status: &Status, name: &str) -> Option<OsString> {
    let prefix = format!("{name}=");
    let mut entries = platform().environment(status.pid).into_iter();
    entries.find(|entry| entry.as_encoded_bytes().starts_with(prefix.as_bytes()))
}
