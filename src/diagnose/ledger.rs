//! The problems that still stand, and what takes each off the books.

use std::path::Path;

use super::{
    problem::Problem,
    rule::{Family, Nature, Role},
};

/// The first problems are the causes, so those past this many are dropped.
const MAX_PROBLEMS: usize = 100;

/// A problem as it was read.
#[derive(Clone)]
pub(super) struct Finding {
    pub problem: Problem,
    pub family: &'static Family,
    pub grade: Grade,
    /// It caused the finding before it.
    pub is_cause: bool,
}

/// How much a finding tells, least first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Grade {
    Summary,
    Logged,
    Thrown,
    Source,
}

/// The standing problems of one stream of output.
#[derive(Clone, Default)]
pub(super) struct Ledger {
    entries: Vec<Entry>,
    /// Tools that stay and rebuild. Only they can say that their problems are gone.
    watchers: Vec<&'static Family>,
    /// Where the latest finding went, for its cause to go before it.
    latest: usize,
    /// A failed request that was logged ahead of its error.
    unexplained: Option<String>,
}

#[derive(Clone)]
struct Entry {
    finding: Finding,
    /// The marker that ended its build.
    ended_by: Option<Role>,
    /// The request that it failed.
    request: Option<String>,
    /// It was reported since the last request.
    fresh: bool,
    /// A request has been answered well since.
    survived: bool,
    /// It failed a restart, and stands whatever the old server goes on to say.
    pinned: bool,
}

/// The problems of all ledgers, each once, without the vaguer ones if there are better.
pub(super) fn report<'a>(ledgers: impl Iterator<Item = &'a Ledger>) -> Vec<Problem> {
    let mut findings: Vec<&Finding> = Vec::new();
    for ledger in ledgers {
        let own = ledger.entries.iter().map(|entry| &entry.finding);
        let best = own.clone().map(|finding| finding.grade.min(Grade::Thrown)).max();
        findings.extend(own.filter(|finding| Some(finding.grade) >= best));
    }
    if findings.iter().any(|finding| finding.grade > Grade::Summary) {
        findings.retain(|finding| finding.grade > Grade::Summary);
    }
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.grade));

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

impl Ledger {
    pub fn add(&mut self, finding: Finding) {
        if finding.grade >= Grade::Thrown {
            // Some watchers begin a build without a word: an error after the end is the only sign.
            self.drop_ended(finding.family);
        }
        let effect = self.entries.get(self.latest).filter(|_| finding.is_cause);
        let (position, request) = match (effect, finding.grade) {
            (Some(effect), _) => (self.latest, effect.request.clone()),
            (None, Grade::Summary) => (self.entries.len(), None),
            (None, Grade::Logged) => (self.entries.len(), self.unexplained.clone()),
            (None, _) => (self.entries.len(), self.unexplained.take()),
        };
        let fresh = request.is_none();
        let entry =
            Entry { finding, ended_by: None, request, fresh, survived: false, pinned: false };
        self.insert(position, entry);
    }

    /// Inserts an entry in place of its twin or, when the books are full, of a vaguer one.
    fn insert(&mut self, mut position: usize, mut entry: Entry) {
        let Finding { problem, grade, .. } = &mut entry.finding;
        let mut known = self.entries.iter().map(|known| &known.finding);
        if let Some(twin) = known.clone().position(|known| known.problem.is_same_as(problem)) {
            if self.entries[twin].pinned {
                return;
            }
            problem.count = self.entries.remove(twin).finding.problem.count.saturating_add(1);
            position = position.min(twin);
        } else if known.len() == MAX_PROBLEMS {
            let Some(vaguer) = known.rposition(|known| known.grade < *grade) else { return };
            self.entries.remove(vaguer);
        }
        self.latest = position.min(self.entries.len());
        self.entries.insert(self.latest, entry);
    }

    /// Drops what a new build or a success of `family` makes history.
    pub fn supersede(&mut self, family: &Family) {
        self.unexplained = None;
        self.drop_if(family, |_| true);
    }

    /// Drops the problems of builds that have ended.
    pub fn drop_ended(&mut self, family: &Family) {
        self.drop_if(family, |entry| entry.ended_by.is_some());
    }

    /// Drops the run-time errors of a process that has ended, now that another is up.
    pub fn drop_crashes(&mut self, family: &Family) {
        self.drop_if(family, |entry| {
            entry.ended_by == Some(Role::Fail) && entry.finding.grade < Grade::Source
        });
    }

    /// Notes a build's end. Under a watcher, a second `Done` with no error in between is a new
    /// build's; elsewhere it is only a wrapper's.
    pub fn end(&mut self, family: &Family, marker: Role) {
        if marker == Role::Done && !self.watchers.is_empty() {
            self.drop_if(family, |entry| entry.ended_by == Some(Role::Done));
        }
        self.entries.iter_mut().for_each(|entry| entry.ended_by = Some(marker));
    }

    /// Keeps the problems of a failed restart of `family` on the books.
    pub fn pin(&mut self, family: &Family) {
        for entry in self.entries.iter_mut().filter(|it| !it.is_beyond(family, &self.watchers)) {
            (entry.pinned, entry.request) = (true, None);
            (entry.fresh, entry.survived) = (false, false);
        }
    }

    /// Drops the problems of a failed restart, and tells whether there were any.
    pub fn drop_pinned(&mut self) -> bool {
        self.entries.extract_if(.., |entry| entry.pinned).count() > 0
    }

    /// Blames a failed request on the errors just before it, else on the next.
    pub fn refused(&mut self, request: &str, summary: Finding) {
        let explained = self.entries.iter().any(|entry| entry.fresh);
        self.entries.retain(|entry| {
            let Finding { problem, grade, .. } = &entry.finding;
            let is_replaced =
                explained || (*grade == Grade::Summary && !problem.is_same_as(&summary.problem));
            !(is_replaced && entry.request.as_deref() == Some(request))
        });
        self.add(summary);
        for entry in self.entries.iter_mut().filter(|entry| entry.fresh) {
            (entry.request, entry.fresh) = (Some(request.to_owned()), false);
        }
        self.unexplained = (!explained).then(|| request.to_owned());
    }

    /// A good answer clears what failed the same request, and nothing else.
    pub fn served(&mut self, request: &str) {
        self.unexplained = None;
        self.entries.retain(|entry| entry.request.as_deref() != Some(request));
        for entry in self.entries.iter_mut().filter(|entry| !entry.pinned) {
            (entry.survived, entry.fresh) = (entry.finding.grade < Grade::Source, false);
        }
    }

    /// Drops what an on-demand tool reported of a file, named from the tool's own root.
    pub fn drop_module(&mut self, file: &str) {
        self.entries.retain(|Entry { finding, pinned, .. }| {
            let is_its =
                finding.problem.file.as_ref().is_some_and(|it| Path::new(it).ends_with(file));
            *pinned || !(is_its && finding.family.nature.demand().is_some())
        });
    }

    pub fn clear(&mut self) {
        *self = Ledger { watchers: std::mem::take(&mut self.watchers), ..Ledger::default() };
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
            && entries
                .all(|entry| entry.ended_by.is_some() || entry.finding.grade == Grade::Summary)
    }

    /// Whether a compiler reported a problem, or a build's end marker followed one.
    pub fn blames_the_build(&self) -> bool {
        self.entries.iter().any(|it| it.finding.grade == Grade::Source || it.ended_by.is_some())
    }

    /// Whether an exception is on the books that no request accounts for.
    pub fn has_unrequested(&self) -> bool {
        self.entries.iter().any(|it| it.finding.grade >= Grade::Thrown && it.request.is_none())
    }

    pub fn is_survived(&self) -> bool {
        self.entries.iter().all(|entry| entry.survived)
    }

    /// Drops the entries that `family` can speak for and that meet the condition.
    fn drop_if(&mut self, family: &Family, condition: impl Fn(&Entry) -> bool) {
        self.entries.retain(|entry| {
            entry.pinned || entry.is_beyond(family, &self.watchers) || !condition(entry)
        });
    }
}

impl Entry {
    /// Whether it is another tool's, for which `family` cannot speak.
    fn is_beyond(&self, family: &Family, watchers: &[&'static Family]) -> bool {
        let Finding { family: owner, grade, .. } = self.finding;
        owner != family
            && grade == Grade::Source
            && (family.nature == Nature::Checker || watchers.contains(&owner))
    }
}
