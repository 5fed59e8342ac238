//! The problems that are not yet resolved, and the events that resolve them.

use std::path::Path;

use super::{
    problem::Problem,
    rule::{Family, Role, ToolKind},
};

/// The first problems are the causes, so those past this many are dropped.
const MAX_PROBLEMS: usize = 100;

/// A problem, with what is known about where it came from.
#[derive(Clone)]
pub(super) struct Finding {
    pub problem: Problem,
    pub family: &'static Family,
    pub precision: Precision,
    /// Whether it caused the finding before it.
    pub is_cause: bool,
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
    /// Whether a request has succeeded since.
    survived: bool,
    /// Whether it made a restart fail. It then stays open whatever the old server prints.
    pinned: bool,
}

/// The problems of all commands, each once. Vague ones are left out if there are precise ones.
pub(super) fn report<'a>(commands: impl Iterator<Item = &'a OpenProblems>) -> Vec<Problem> {
    let mut findings: Vec<&Finding> = Vec::new();
    for problems in commands {
        let own = problems.entries.iter().map(|entry| &entry.finding);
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
        let effect = self.entries.get(self.latest).filter(|_| finding.is_cause);
        let (position, request) = match (effect, finding.precision) {
            (Some(effect), _) => (self.latest, effect.request.clone()),
            (None, Precision::Summary) => (self.entries.len(), None),
            (None, Precision::Logged) => (self.entries.len(), self.unattributed_request.clone()),
            (None, _) => (self.entries.len(), self.unattributed_request.take()),
        };
        let fresh = request.is_none();
        let entry =
            Entry { finding, ended_by: None, request, fresh, survived: false, pinned: false };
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
            (entry.fresh, entry.survived) = (false, false);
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
        for entry in self.entries.iter_mut().filter(|entry| !entry.pinned) {
            (entry.survived, entry.fresh) = (entry.finding.precision < Precision::Source, false);
        }
    }

    /// Drops an on-demand tool's problems in `file`, which is relative to the tool's own root.
    pub fn drop_module(&mut self, file: &str) {
        self.entries.retain(|Entry { finding, pinned, .. }| {
            let is_its =
                finding.problem.file.as_ref().is_some_and(|it| Path::new(it).ends_with(file));
            *pinned || !(is_its && finding.family.kind.demand().is_some())
        });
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

    pub fn files(&self) -> impl Iterator<Item = &String> {
        self.entries.iter().filter_map(|entry| entry.finding.problem.file.as_ref())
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

    pub fn is_survived(&self) -> bool {
        self.entries.iter().all(|entry| entry.survived)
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
