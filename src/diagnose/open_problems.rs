//! The problems that are not yet resolved, and the events that resolve them.

use super::{
    families::TASK,
    problem::Problem,
    rule::{Family, Role, ToolKind},
};
use crate::task::Timestamp;

/// The first problems are the causes, so those past this many are dropped.
const MAX_PROBLEMS: usize = 100;

/// A problem, with what is known about where it came from.
#[derive(Clone)]
pub(super) struct Finding {
    pub problem: Problem,
    pub family: &'static Family,
    pub precision: Precision,
    /// That of its first line, and when that was printed.
    pub role: Role,
    pub at: Timestamp,
}

/// Which of the open problems are wanted.
#[derive(Clone, Copy)]
pub enum Selection {
    All,
    /// Those that were printed at or after this time.
    Since(Timestamp),
    /// The same, without the lines of an access log, which do not say why a request failed.
    CausesSince(Timestamp),
    /// Those that hold even if the server answers well, since what it serves is an earlier build.
    /// A compiler that is not known to watch counts from this time on.
    OfBuild(Timestamp),
    /// The uncaught errors of browsers, from this time on.
    OfBrowsers(Timestamp),
    /// Those from this time on that a new request would meet again: a file that does not compile,
    /// and the cause of a GET that has not succeeded since.
    OfFailingPages(Timestamp),
}

/// How precisely a finding names what is wrong, least precise first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Precision {
    Summary,
    Logged,
    RuntimeError,
    Source,
}

/// The unresolved problems in one command's output.
#[derive(Clone, Default)]
pub(super) struct OpenProblems {
    entries: Vec<Entry>,
    /// The tools that keep running and rebuild. Only their own markers resolve their problems.
    watchers: Vec<&'static Family>,
    /// The position of the latest finding, so that its cause can be inserted before it.
    latest: usize,
    /// A failed request that was logged ahead of its error.
    unattributed_request: Option<String>,
}

#[derive(Clone)]
struct Entry {
    finding: Finding,
    /// The marker that ended its build.
    ended_by: Option<Role>,
    /// The request that failed because of it.
    request: Option<String>,
    /// Whether it was reported after the last request.
    fresh: bool,
    /// Whether it made a restart fail. It then stays open whatever the old server prints.
    pinned: bool,
}

/// The problems of all commands, each once. Vague ones are left out if there are precise ones.
pub(super) fn report<'a>(commands: impl Iterator<Item = Vec<&'a Finding>>) -> Vec<Problem> {
    let mut findings: Vec<&Finding> = Vec::new();
    for own in commands {
        let own = own.into_iter();
        let best = own.clone().map(|finding| finding.precision.min(Precision::RuntimeError)).max();
        findings.extend(own.filter(|finding| Some(finding.precision) >= best));
    }
    if findings.iter().any(|finding| finding.precision > Precision::Summary) {
        findings.retain(|finding| finding.precision > Precision::Summary);
    }
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.precision));

    let mut problems: Vec<Problem> = Vec::new();
    for Finding { problem, .. } in findings {
        match problems.iter_mut().find(|known| known.is_same_as(problem)) {
            Some(known) => known.count = known.count.saturating_add(problem.count),
            None => problems.push(problem.clone()),
        }
    }
    problems.truncate(MAX_PROBLEMS);
    problems
}

impl OpenProblems {
    pub fn add(&mut self, finding: Finding) {
        if finding.precision >= Precision::RuntimeError {
            // Some watchers print nothing when a build begins; an error after an end is the only
            // sign.
            self.drop_ended(finding.family);
        }
        let effect = self.entries.get(self.latest).filter(|_| finding.role == Role::Cause);
        let (position, request) = match (effect, finding.precision) {
            (Some(effect), _) => (self.latest, effect.request.clone()),
            (None, Precision::Summary) => (self.entries.len(), None),
            (None, Precision::Logged) => (self.entries.len(), self.unattributed_request.clone()),
            (None, _) => (self.entries.len(), self.unattributed_request.take()),
        };
        let fresh = request.is_none();
        let entry = Entry { finding, ended_by: None, request, fresh, pinned: false };
        self.insert(position, entry);
    }

    /// Inserts an entry. It replaces a duplicate or, when the list is full, a less precise entry.
    fn insert(&mut self, mut position: usize, mut entry: Entry) {
        let Finding { problem, precision, .. } = &mut entry.finding;
        let mut known = self.entries.iter().map(|known| &known.finding);
        if let Some(duplicate) = known.clone().position(|known| known.problem.is_same_as(problem)) {
            if self.entries[duplicate].pinned {
                return;
            }
            problem.count = self.entries.remove(duplicate).finding.problem.count.saturating_add(1);
            position = position.min(duplicate);
        } else if known.len() == MAX_PROBLEMS {
            let Some(vaguer) = known.rposition(|known| known.precision < *precision) else {
                return;
            };
            self.entries.remove(vaguer);
        }
        self.latest = position.min(self.entries.len());
        self.entries.insert(self.latest, entry);
    }

    /// Drops the problems that a new build or a success of `family` makes obsolete.
    pub fn supersede(&mut self, family: &Family) {
        self.unattributed_request = None;
        self.drop_if(family, |_| true);
    }

    /// Drops the problems of builds that have ended.
    pub fn drop_ended(&mut self, family: &Family) {
        self.drop_if(family, |entry| entry.ended_by.is_some());
    }

    /// Drops the run-time errors of a process that has ended, now that another is up.
    pub fn drop_crashes(&mut self, family: &Family) {
        self.drop_if(family, |entry| {
            entry.ended_by == Some(Role::Fail) && entry.finding.precision < Precision::Source
        });
    }

    /// Notes a build's end. Under a watcher, a second `Done` with no error in between ends a new,
    /// clean build. Without a watcher it comes from a wrapper around the same build.
    pub fn end(&mut self, family: &Family, marker: Role) {
        if marker == Role::Done && !self.watchers.is_empty() {
            self.drop_if(family, |entry| entry.ended_by == Some(Role::Done));
        }
        self.entries.iter_mut().for_each(|entry| entry.ended_by = Some(marker));
    }

    /// Keeps the problems of a failed restart of `family` open until [`Self::drop_pinned`].
    pub fn pin(&mut self, family: &Family) {
        for entry in
            self.entries.iter_mut().filter(|it| !it.belongs_to_other_tool(family, &self.watchers))
        {
            (entry.pinned, entry.request) = (true, None);
            entry.fresh = false;
        }
    }

    /// Drops the problems of a failed restart, and returns whether there were any.
    pub fn drop_pinned(&mut self) -> bool {
        self.entries.extract_if(.., |entry| entry.pinned).count() > 0
    }

    /// Attributes a failed request to the errors just before it, or else to the next error.
    pub fn request_failed(&mut self, request: &str, summary: Finding) {
        let explained = self.entries.iter().any(|entry| entry.fresh);
        self.entries.retain(|entry| {
            let Finding { problem, precision, .. } = &entry.finding;
            let is_replaced = explained
                || (*precision == Precision::Summary && !problem.is_same_as(&summary.problem));
            !(is_replaced && entry.request.as_deref() == Some(request))
        });
        self.add(summary);
        for entry in self.entries.iter_mut().filter(|entry| entry.fresh) {
            (entry.request, entry.fresh) = (Some(request.to_owned()), false);
        }
        self.unattributed_request = (!explained).then(|| request.to_owned());
    }

    /// A successful request resolves the problems that made the same request fail, and no others.
    pub fn request_succeeded(&mut self, request: &str) {
        self.unattributed_request = None;
        self.entries.retain(|entry| entry.request.as_deref() != Some(request));
        self.entries.iter_mut().for_each(|entry| entry.fresh = false);
    }

    /// `is_loading` says that an exception now keeps the program from starting.
    pub fn select(&self, selection: Selection, is_loading: bool) -> Vec<&Finding> {
        let is_selected = |entry: &&Entry| match selection {
            Selection::All => true,
            Selection::Since(time) => entry.finding.at >= time,
            Selection::CausesSince(time) => {
                let Finding { role, problem, at, .. } = &entry.finding;
                *at >= time && (*role != Role::ServerError || problem.file.is_some())
            }
            Selection::OfBuild(time) => self.is_of_build(entry, time, is_loading),
            Selection::OfBrowsers(time) => {
                entry.finding.role == Role::BrowserError && entry.finding.at >= time
            }
            Selection::OfFailingPages(time) => {
                let is_of_get = entry.request.as_ref().is_some_and(|it| it.starts_with("GET "));
                entry.finding.at >= time
                    && (is_of_get || entry.finding.precision == Precision::Source)
            }
        };
        self.entries.iter().filter(is_selected).map(|entry| &entry.finding).collect()
    }

    fn is_of_build(&self, entry: &Entry, since: Timestamp, is_loading: bool) -> bool {
        let Finding { problem, family, precision, at, .. } = &entry.finding;
        let is_failure = entry.ended_by.is_some()
            || (*precision == Precision::Source && problem.file.is_some())
            || (is_loading && *precision >= Precision::RuntimeError && entry.request.is_none());
        let is_on_demand = |family: &&Family| family.kind == ToolKind::OnDemand;
        // An on-demand tool never says that an error is gone, but fails each request that meets it.
        let is_watched = match self.watchers.iter().any(is_on_demand) {
            true => self.watchers.contains(family),
            false => !self.watchers.is_empty(),
        };
        entry.pinned
            || **family == TASK
            || (is_failure && !is_on_demand(family) && (is_watched || *at >= since))
    }

    pub fn clear(&mut self) {
        *self = OpenProblems {
            watchers: std::mem::take(&mut self.watchers),
            ..OpenProblems::default()
        };
    }

    pub fn note_watcher(&mut self, family: &'static Family) {
        if !self.watchers.contains(&family) {
            self.watchers.push(family);
        }
    }

    pub fn watchers(&self) -> &[&'static Family] {
        &self.watchers
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn is_concluded(&self) -> bool {
        let mut entries = self.entries.iter();
        entries.clone().any(|entry| entry.ended_by.is_some())
            && entries.all(|entry| {
                entry.ended_by.is_some() || entry.finding.precision == Precision::Summary
            })
    }

    /// Whether a compiler reported a problem, or a build's end marker followed one.
    pub fn has_build_problem(&self) -> bool {
        self.entries
            .iter()
            .any(|it| it.finding.precision == Precision::Source || it.ended_by.is_some())
    }

    /// Whether an exception is open that is not attributed to any request.
    pub fn has_error_without_request(&self) -> bool {
        self.entries
            .iter()
            .any(|it| it.finding.precision >= Precision::RuntimeError && it.request.is_none())
    }

    /// Drops the entries that meet the condition and that a marker of `family` can resolve.
    fn drop_if(&mut self, family: &Family, condition: impl Fn(&Entry) -> bool) {
        self.entries.retain(|entry| {
            entry.pinned || entry.belongs_to_other_tool(family, &self.watchers) || !condition(entry)
        });
    }
}

impl Entry {
    /// Whether it belongs to another tool, so that a marker of `family` cannot resolve it.
    fn belongs_to_other_tool(&self, family: &Family, watchers: &[&'static Family]) -> bool {
        let Finding { family: owner, precision, .. } = self.finding;
        owner != family
            && precision == Precision::Source
            && (family.kind == ToolKind::Checker || watchers.contains(&owner))
    }
}
