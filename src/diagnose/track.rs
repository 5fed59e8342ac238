//! Follows one stream of output from build to build.

use super::{
    draft::Draft,
    ledger::{Finding, Grade, Ledger},
    mark::Mark,
    problem::{Place, Problem, shorten},
    rule::{Demand, Family, Nature, Role},
};

/// A place that is announced ahead of its problem holds for this many unrecognised lines.
const LEAD_LINES: u32 = 6;
const MAX_EVIDENCE_BYTES: usize = 80;
pub(super) const MAX_UNVERIFIED: usize = 16;

/// The state of one command's output.
#[derive(Clone, Default)]
pub(super) struct Track {
    phase: Phase,
    ledger: Ledger,
    draft: Option<Draft>,
    lead: Option<(Place, u32)>,
    unverified: Vec<String>,
    /// A restart that failed is being tried again, and only its outcome is news.
    retrying: bool,
}

/// What the markers say, problems aside.
#[derive(Clone, Default)]
pub(super) enum Phase {
    #[default]
    Unmarked,
    Good(String),
    Reloaded,
    UnderWay(&'static Family),
}

impl Phase {
    /// Among several tracks, the phase with the most doubt speaks for all.
    pub fn doubt(&self) -> u8 {
        match self {
            Phase::Unmarked => 0,
            Phase::Good(_) => 1,
            Phase::Reloaded => 2,
            Phase::UnderWay(_) => 3,
        }
    }
}

impl Track {
    pub fn feed(&mut self, line: &str, mark: Option<&Mark>) {
        let Some(mark) = mark else {
            self.lead =
                self.lead.take().and_then(|(place, lines)| Some((place, lines.checked_sub(1)?)));
            if self.draft.as_mut().is_some_and(|draft| !draft.absorb_text(line)) {
                self.flush();
            }
            return;
        };
        if mark.watches {
            self.ledger.note_watcher(mark.family);
        }
        if self.draft.as_mut().is_some_and(|draft| draft.absorb(mark)) {
            return;
        }
        self.flush();
        self.follow(mark);
    }

    /// Acts on a line that is no part of the problem before it.
    fn follow(&mut self, mark: &Mark) {
        let family = mark.family;
        match mark.role {
            Role::Begin => self.start(mark, Phase::UnderWay(family)),
            Role::Reload => self.start(mark, Phase::Reloaded),
            Role::Step => {
                self.ledger.drop_ended(family);
                self.phase = Phase::UnderWay(family);
            }
            Role::Pass => {
                self.ledger.supersede(family);
                self.unverified.clear();
                self.succeed(mark.message);
            }
            Role::Done => {
                self.ledger.end(family, Role::Done);
                self.succeed(mark.message);
            }
            Role::Restart => {
                self.retrying |= self.ledger.drop_pinned();
                self.start(mark, Phase::UnderWay(family));
            }
            Role::Stuck => {
                self.fail(mark);
                self.ledger.pin(family);
                (self.retrying, self.lead) = (false, None);
            }
            Role::Ready | Role::Started => {
                if mark.role == Role::Started {
                    self.ledger.drop_pinned();
                    self.retrying = false;
                }
                self.ledger.drop_crashes(family);
                if !self.is_checked_by_another(family) {
                    self.succeed(mark.message);
                }
            }
            Role::Fail => self.fail(mark),
            Role::Served => {
                self.ledger.served(mark.title.unwrap_or_default());
                if self.awaits_an_answer() {
                    self.succeed(&answer(mark));
                }
            }
            Role::Refused => {
                // PHP logs the error itself on the request's line.
                let message = if mark.place.file.is_some() { mark.message } else { &answer(mark) };
                let problem = Problem::new(message, mark.place.clone());
                let summary = Finding { problem, family, grade: Grade::Summary, is_cause: false };
                self.ledger.refused(mark.title.unwrap_or_default(), summary);
            }
            Role::Fault
            | Role::Thrown
            | Role::Cause
            | Role::Logged
            | Role::Summary
            | Role::Heading
            | Role::Traceback
            | Role::Frame => self.open(mark),
            Role::Lead => {
                self.lead = (!mark.place.is_in_library()).then(|| (mark.place.clone(), LEAD_LINES))
            }
            Role::Detail | Role::Addition | Role::At | Role::Skip => {}
            Role::Declined | Role::Benign => {}
        }
    }

    fn start(&mut self, mark: &Mark, phase: Phase) {
        if mark.family.nature.demand().is_some() {
            for file in self.ledger.files().chain(&mark.place.file) {
                self.unverified.retain(|known| known != file);
                self.unverified.insert(0, file.clone());
            }
            self.unverified.truncate(MAX_UNVERIFIED);
        }
        self.ledger.supersede(mark.family);
        self.lead = None;
        self.phase = phase;
    }

    fn fail(&mut self, mark: &Mark) {
        self.open(mark);
        self.flush();
        self.ledger.end(mark.family, Role::Fail);
        self.phase = Phase::Reloaded;
    }

    fn succeed(&mut self, evidence: &str) {
        self.phase = Phase::Good(shorten(evidence, MAX_EVIDENCE_BYTES));
    }

    /// Whether a checker is at work: a server that its tests start says nothing of their outcome.
    fn is_checked_by_another(&self, family: &Family) -> bool {
        matches!(self.phase, Phase::UnderWay(busy) if busy != family && busy.nature == Nature::Checker)
    }

    /// Whether a good answer to a request is news of the latest build.
    fn awaits_an_answer(&self) -> bool {
        match self.phase {
            Phase::Unmarked | Phase::Reloaded => true,
            Phase::UnderWay(family) => {
                matches!(family.nature, Nature::Server | Nature::OnDemand(_))
            }
            Phase::Good(_) => false,
        }
    }

    fn open(&mut self, mark: &Mark) {
        let lead = self.lead.take().map(|(place, _)| place);
        self.draft = Some(Draft::new(mark, lead.as_ref()));
        // A file without a line heads a list of problems.
        self.lead = lead.filter(|place| place.line.is_none()).map(|place| (place, LEAD_LINES));
    }

    fn flush(&mut self) {
        if let Some(finding) = self.draft.take().and_then(Draft::finish) {
            self.ledger.add(finding);
        }
    }

    /// A copy in which the problem still being read counts.
    pub fn flushed(&self) -> Track {
        let mut track = self.clone();
        track.flush();
        track
    }

    /// Forgets the build that a marker of `family` in the surrounding output has replaced.
    pub fn supersede(&mut self, family: &Family) {
        self.flush();
        self.ledger.supersede(family);
        if !self.rebuilds() {
            self.phase = Phase::Unmarked;
        }
    }

    pub fn note_answer(&mut self, request: &str, status: u16) {
        self.flush();
        self.ledger.served(request);
        // What a watcher failed to build is not cured by whatever else still answers.
        if self.awaits_an_answer() && !self.has_failed_build() {
            self.succeed(&format!("{request} answered {status}"));
        }
    }

    pub fn clear_module(&mut self, file: &str) {
        self.flush();
        self.ledger.drop_module(file);
    }

    pub fn dismiss(&mut self) {
        self.flush();
        if !self.ledger.is_empty() && !self.has_failed_build() {
            // The end marker of a build with errors must not come to look like a success.
            self.phase = Phase::Unmarked;
            self.ledger.clear();
        }
    }

    pub fn skip(&mut self) {
        self.ledger.clear();
        *self = Track { ledger: std::mem::take(&mut self.ledger), ..Track::default() };
    }

    /// Leaves the outcome of the build that began here to another track.
    pub fn stop_waiting(&mut self) {
        if matches!(self.phase, Phase::Reloaded | Phase::UnderWay(_)) {
            self.phase = Phase::Unmarked;
        }
    }

    pub fn phase(&self) -> &Phase {
        &self.phase
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub fn unverified(&self) -> &[String] {
        &self.unverified
    }

    pub fn rebuilds(&self) -> bool {
        !self.ledger.watchers().is_empty()
    }

    pub fn on_demand(&self) -> Option<Demand> {
        self.ledger.watchers().iter().find_map(|family| family.nature.demand())
    }

    pub fn polls(&self) -> bool {
        self.ledger.watchers().iter().any(|family| family.nature == Nature::Server)
    }

    pub fn is_retrying(&self) -> bool {
        self.retrying
    }

    pub fn owes_an_end(&self) -> bool {
        self.retrying || (matches!(self.phase, Phase::UnderWay(_)) && !self.awaits_an_answer())
    }

    pub fn has_failed_build(&self) -> bool {
        let is_loading =
            matches!(self.phase, Phase::UnderWay(busy) if busy.nature.demand().is_none());
        self.rebuilds()
            && (self.ledger.blames_the_build() || (is_loading && self.ledger.has_unrequested()))
    }
}

/// An access log's line, without its noise.
fn answer(mark: &Mark) -> String {
    format!("{} answered {}", mark.title.unwrap_or_default(), mark.message)
}
