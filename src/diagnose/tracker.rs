//! Follows one command's output from build to build.

use super::{
    line_match::LineMatch,
    open_problems::{Finding, OpenProblems, Precision, Selection},
    partial_problem::PartialProblem,
    problem::{Location, Problem, shorten},
    rule::{Family, Role, ToolKind},
};

/// A location that is printed ahead of its problem applies for this many unrecognised lines.
const NEXT_LOCATION_LINES: u32 = 6;
const MAX_EVIDENCE_BYTES: usize = 80;

/// The state of one command's output.
#[derive(Clone, Default)]
pub(super) struct Tracker {
    phase: Phase,
    problems: OpenProblems,
    partial: Option<PartialProblem>,
    next_location: Option<(Location, u32)>,
    /// Whether a failed restart is being tried again. The build is under way until its outcome.
    retrying: bool,
}

/// The state of the build according to the markers alone, without regard to problems.
#[derive(Clone, Default)]
pub(super) enum Phase {
    #[default]
    Unmarked,
    Good(String),
    Reloaded,
    UnderWay(&'static Family),
}

impl Phase {
    /// Among several trackers, the phase with the highest value decides the diagnosis.
    pub fn priority(&self) -> u8 {
        match self {
            Phase::Unmarked => 0,
            Phase::Good(_) => 1,
            Phase::Reloaded => 2,
            Phase::UnderWay(_) => 3,
        }
    }
}

impl Tracker {
    pub fn feed(&mut self, line: &str, matched: Option<&LineMatch>) {
        let Some(matched) = matched else {
            self.next_location = self
                .next_location
                .take()
                .and_then(|(location, lines)| Some((location, lines.checked_sub(1)?)));
            if self.partial.as_mut().is_some_and(|partial| !partial.add_text(line)) {
                self.flush();
            }
            return;
        };
        if matched.watches {
            self.problems.note_watcher(matched.family);
        }
        if self.partial.as_mut().is_some_and(|partial| partial.add_match(matched)) {
            return;
        }
        self.flush();
        self.follow(matched);
    }

    /// Acts on a line that is no part of the problem before it.
    fn follow(&mut self, matched: &LineMatch) {
        let family = matched.family;
        match matched.role {
            Role::Begin => self.start(matched, Phase::UnderWay(family)),
            Role::Reload => self.start(matched, Phase::Reloaded),
            Role::Step => {
                self.problems.drop_ended(family);
                self.phase = Phase::UnderWay(family);
            }
            Role::Pass => {
                self.problems.supersede(family);
                self.succeed(matched.message);
            }
            Role::Done => {
                self.problems.end(family, Role::Done);
                self.succeed(matched.message);
            }
            Role::Restart => {
                self.retrying |= self.problems.drop_pinned();
                self.start(matched, Phase::UnderWay(family));
            }
            Role::RestartFailed => {
                self.fail(matched);
                self.problems.pin(family);
                (self.retrying, self.next_location) = (false, None);
            }
            Role::Ready | Role::Started => {
                if matched.role == Role::Started {
                    self.problems.drop_pinned();
                    self.retrying = false;
                }
                self.problems.drop_crashes(family);
                if !self.is_checked_by_another(family) {
                    self.succeed(matched.message);
                }
            }
            Role::Fail => self.fail(matched),
            Role::RequestOk => {
                self.problems.request_succeeded(matched.title.unwrap_or_default());
                if self.awaits_an_answer() {
                    self.succeed(&answer(matched));
                }
            }
            Role::ServerError => {
                // PHP logs the error itself on the request's line.
                let message = if matched.location.file.is_some() {
                    matched.message
                } else {
                    &answer(matched)
                };
                let problem = Problem::new(message, matched.location.clone());
                let summary = Finding {
                    problem,
                    family,
                    precision: Precision::Summary,
                    role: matched.role,
                    at: matched.at,
                };
                self.problems.request_failed(matched.title.unwrap_or_default(), summary);
            }
            Role::SourceError
            | Role::RuntimeError
            | Role::BrowserError
            | Role::Ignored
            | Role::Cause
            | Role::Logged
            | Role::Summary
            | Role::Heading
            | Role::Traceback
            | Role::Frame => self.open(matched),
            Role::NextLocation => {
                self.next_location = (!matched.location.is_in_library())
                    .then(|| (matched.location.clone(), NEXT_LOCATION_LINES))
            }
            Role::Detail | Role::Addition | Role::At | Role::Skip => {}
            Role::ClientError | Role::Benign => {}
        }
    }

    fn start(&mut self, matched: &LineMatch, phase: Phase) {
        self.problems.supersede(matched.family);
        self.next_location = None;
        self.phase = phase;
    }

    fn fail(&mut self, matched: &LineMatch) {
        self.open(matched);
        self.flush();
        self.problems.end(matched.family, Role::Fail);
        self.phase = Phase::Reloaded;
    }

    fn succeed(&mut self, evidence: &str) {
        self.phase = Phase::Good(shorten(evidence, MAX_EVIDENCE_BYTES));
    }

    /// Whether a checker is running. A server that its tests start says nothing of their outcome.
    fn is_checked_by_another(&self, family: &Family) -> bool {
        matches!(self.phase, Phase::UnderWay(busy) if busy != family && busy.kind == ToolKind::Checker)
    }

    /// Whether a successful request would show that the latest build works.
    fn awaits_an_answer(&self) -> bool {
        match self.phase {
            Phase::Unmarked | Phase::Reloaded => true,
            Phase::UnderWay(family) => {
                matches!(family.kind, ToolKind::Server | ToolKind::OnDemand)
            }
            Phase::Good(_) => false,
        }
    }

    fn open(&mut self, matched: &LineMatch) {
        let next_location = self.next_location.take().map(|(location, _)| location);
        self.partial = Some(PartialProblem::new(matched, next_location.as_ref()));
        // A file without a line heads a list of problems.
        self.next_location = next_location
            .filter(|location| location.line.is_none())
            .map(|location| (location, NEXT_LOCATION_LINES));
    }

    fn flush(&mut self) {
        if let Some(finding) = self.partial.take().and_then(PartialProblem::finish) {
            self.problems.add(finding);
        }
    }

    /// A copy in which the problem that is still being read is counted as open.
    pub fn flushed(&self) -> Tracker {
        let mut tracker = self.clone();
        tracker.flush();
        tracker
    }

    /// Forgets the build that an unprefixed marker of `family` has replaced.
    pub fn supersede(&mut self, family: &Family) {
        self.flush();
        self.problems.supersede(family);
        if !self.rebuilds() {
            self.phase = Phase::Unmarked;
        }
    }

    pub fn note_answer(&mut self, request: &str, status: u16) {
        self.flush();
        self.problems.request_succeeded(request);
        // A watcher's failed build stays failed, even if some request still succeeds.
        if self.awaits_an_answer() && !self.has_failed_build() {
            self.succeed(&format!("{request} answered {status}"));
        }
    }

    pub fn forget_problems(&mut self) {
        self.flush();
        if !self.problems.is_empty() && !self.has_failed_build() {
            // The end marker of a build with errors must not come to look like a success.
            self.phase = Phase::Unmarked;
            self.problems.clear();
        }
    }

    pub fn note_gap(&mut self) {
        self.problems.clear();
        *self = Tracker { problems: std::mem::take(&mut self.problems), ..Tracker::default() };
    }

    /// Leaves the outcome of the build that began here to another tracker.
    pub fn stop_waiting(&mut self) {
        if matches!(self.phase, Phase::Reloaded | Phase::UnderWay(_)) {
            self.phase = Phase::Unmarked;
        }
    }

    pub fn phase(&self) -> &Phase {
        &self.phase
    }

    pub fn problems(&self) -> &OpenProblems {
        &self.problems
    }

    pub fn rebuilds(&self) -> bool {
        !self.problems.watchers().is_empty()
    }

    pub fn on_demand(&self) -> bool {
        self.problems.watchers().iter().any(|family| family.kind == ToolKind::OnDemand)
    }

    pub fn polls(&self) -> bool {
        self.problems.watchers().iter().any(|family| family.kind == ToolKind::Server)
    }

    pub fn is_retrying(&self) -> bool {
        self.retrying
    }

    pub fn expects_end_marker(&self) -> bool {
        self.retrying || (matches!(self.phase, Phase::UnderWay(_)) && !self.awaits_an_answer())
    }

    pub fn has_failed_build(&self) -> bool {
        self.rebuilds()
            && (self.problems.has_build_problem()
                || (self.is_loading() && self.problems.has_error_without_request()))
    }

    pub fn findings(&self, selection: Selection) -> Vec<&Finding> {
        self.problems.select(selection, self.is_loading())
    }

    /// Whether a program is being loaded that cannot serve until that has succeeded.
    fn is_loading(&self) -> bool {
        matches!(self.phase, Phase::UnderWay(busy) if busy.kind != ToolKind::OnDemand)
    }
}

/// An access log's line, reduced to the request and its status.
fn answer(matched: &LineMatch) -> String {
    format!("{} answered {}", matched.title.unwrap_or_default(), matched.message)
}
