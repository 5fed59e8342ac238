//! What the guard knows of one project, and how that changes. Nothing here reads a file.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{
    authors::{Agent, Calls, Change},
    faults::{Alert, Fault, Occasion, Shown, is_same},
};
use crate::{
    api::{Checked, Verdict},
    task::Timestamp,
};

const MAX_CHANGES: usize = 300;
const MAX_FAULTS: usize = 20;

/// The services that a check covers, by name.
pub type Services = BTreeMap<String, Service>;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Service {
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    #[serde(default)]
    pub has_earlier_run: bool,
}

#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub calls: Calls,
    /// How many searches for changes the hooks have asked for, and how many of those are done.
    pub searches_asked: u64,
    pub searches_done: u64,
    /// The time of the newest change that a search has found.
    pub searched_until: Option<Timestamp>,
    /// The files that the app writes whenever it is checked. Searches pass over them.
    pub written_by_app: BTreeSet<PathBuf>,
    /// The changes on which no check has given a verdict, oldest first.
    changes: Vec<Change>,
    /// The faults may be out of date, and the worker is to check again.
    pub needs_check: bool,
    /// The services as they were at their last check.
    checked: Services,
    faults: Vec<Fault>,
    shown: Vec<Shown>,
}

impl State {
    pub fn add_changes(&mut self, changes: impl IntoIterator<Item = Change>) {
        for change in changes {
            self.needs_check = true;
            if !self.changes.contains(&change) {
                self.changes.push(change);
            }
        }
        self.changes.sort_by_key(|change| change.at);
        self.changes.drain(..self.changes.len().saturating_sub(MAX_CHANGES));
    }

    pub fn last_change(&self) -> Option<Timestamp> {
        self.changes.last().map(|change| change.at)
    }

    /// Whether one was started, restarted or stopped since the last check.
    pub fn have_changed(&self, services: &Services) -> bool {
        self.checked != *services
    }

    pub fn has_work(&self) -> bool {
        self.needs_check || self.is_search_due()
    }

    /// Whether a hook has reported since the last search began.
    pub fn is_search_due(&self) -> bool {
        self.searches_done < self.searches_asked
    }

    /// Whether the worker may yet find something that keeps `agent` from stopping.
    pub fn is_pending_for(&self, agent: &Agent) -> bool {
        let is_concerned = || self.has_open_edits(agent) || self.has_due(agent, Occasion::Stopping);
        self.is_search_due() || (self.needs_check && is_concerned())
    }

    /// Whether `agent` has made a change on which no check has given a verdict.
    pub fn has_open_edits(&self, agent: &Agent) -> bool {
        self.changes.iter().any(|change| self.calls.is_work_of(agent, change))
    }

    /// Whether `change` may have mended a fault. An app may write its data all the time.
    pub fn is_overtaken_by(&self, change: &Change) -> bool {
        !change.is_of_data() || self.faults.iter().any(|fault| fault.points_at(&change.path))
    }

    pub fn has_due(&self, agent: &Agent, occasion: Occasion) -> bool {
        self.faults.iter().any(|it| it.is_due(agent, occasion, &self.calls, &self.shown))
    }

    /// The first fault that `agent` has yet to hear of, which then stands for all of them. Nothing
    /// while later edits are unchecked.
    pub fn take_alert(
        &mut self,
        agent: &Agent,
        occasion: Occasion,
        project: &Path,
    ) -> Option<Alert> {
        if self.needs_check {
            return None;
        }
        let Self { faults, calls, shown, .. } = self;
        let mut due: Vec<_> =
            faults.iter_mut().filter(|it| it.is_due(agent, occasion, calls, shown)).collect();
        due.iter_mut().for_each(|fault| fault.note_heard(agent, occasion));
        // A problem without a place is often only the wrapper of one that has a place.
        let first = due.iter().find(|it| it.problem.file.is_some()).or(due.first());
        first.map(|fault| fault.alert(project, due.len() - 1))
    }

    /// Takes the outcome of the worker's check, which covered all changes so far. A check that was
    /// refused has none.
    pub fn add_check(&mut self, checked: Option<&Checked>, services: Services) {
        let problems = checked.map_or(&[][..], |it| &it.problems);
        let is_ok = checked.is_some_and(|it| it.verdict == Verdict::Ok);
        let is_broken = |task: &str| problems.iter().any(|it| it.task == task);
        // An edit that the app has not taken up yet may still break it, as at its next restart.
        let has_verdict = is_ok || !problems.is_empty();
        let changes = if has_verdict { std::mem::take(&mut self.changes) } else { Vec::new() };

        let mut faults = Vec::new();
        for problem in problems {
            let known = self.faults.iter().find(|it| is_same(&it.problem, problem)).cloned();
            let fault = known.unwrap_or_else(|| {
                let ended_at = services.get(&problem.task).and_then(|it| it.ended_at);
                let came_before = |change: &&Change| ended_at.is_none_or(|end| change.at <= end);
                let changes: Vec<_> = changes.iter().filter(came_before).cloned().collect();
                Fault {
                    problem: problem.clone(),
                    is_current: true,
                    had_worked: self.had_worked(&problem.task, &changes),
                    changes,
                    told: BTreeSet::new(),
                    held: BTreeSet::new(),
                }
            });
            faults.push(Fault { problem: problem.clone(), is_current: true, ..fault });
        }
        // A fault that is no longer seen may only be hidden, by another fault or by missing
        // evidence. If it were forgotten, it would come back as the work of whoever edited last.
        for fault in std::mem::take(&mut self.faults) {
            let may_be_hidden = is_broken(&fault.problem.task)
                || checked.is_none()
                || (!is_ok && fault.changes.is_empty());
            if may_be_hidden && !problems.iter().any(|it| is_same(it, &fault.problem)) {
                faults.push(Fault { is_current: false, ..fault });
            }
        }
        faults.truncate(MAX_FAULTS);
        self.faults = faults;
        self.shown.retain(|it| is_broken(&it.problem.task));
        (self.checked, self.needs_check) = (services, false);
    }

    /// Takes the answer to someone's own check of `services`.
    pub fn add_answer(&mut self, checked: &Checked, services: Services, session: Option<&str>) {
        if checked.verdict == Verdict::Ok {
            self.faults.retain(|it| !services.contains_key(&it.problem.task));
            self.shown.retain(|it| !services.contains_key(&it.problem.task));
        }
        for problem in &checked.problems {
            let sessions = session.into_iter().map(str::to_owned).collect();
            self.shown.push(Shown { problem: problem.clone(), at: Timestamp::now(), sessions });
        }
        self.shown.drain(..self.shown.len().saturating_sub(MAX_FAULTS));
        for (name, service) in services {
            self.checked.entry(name).or_insert(service);
        }
    }

    /// Notes that the answers since `time` went to `session`, whose server may not know its name.
    pub fn claim_answers(&mut self, session: &str, time: Timestamp) {
        for shown in self.shown.iter_mut().filter(|it| it.at >= time) {
            shown.sessions.insert(session.to_owned());
        }
    }

    /// Whether the last check before `changes` found nothing wrong with `task`.
    fn had_worked(&self, task: &str, changes: &[Change]) -> bool {
        let first = changes.first().map(|change| change.at);
        self.checked.contains_key(task)
            && !self.faults.iter().any(|it| it.is_current && it.problem.task == task)
            && !self.shown.iter().any(|it| it.problem.task == task && Some(it.at) < first)
    }
}
