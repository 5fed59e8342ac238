//! Judges a task's latest build from its output: cleaned lines in, a [`Diagnosis`] out.
//!
//! `prefix` splits off the prefix of a tool such as concurrently. `matcher` finds the rule in
//! `families` that the rest matches, which gives a `line_match`. `partial_problem` joins the lines
//! that describe one problem. A `tracker` for each prefix follows the markers, the lines that show
//! a build's start or end, and keeps the `open_problems` up to date.

mod families;
mod line_match;
mod matcher;
mod open_problems;
mod partial_problem;
mod prefix;
mod problem;
mod recent_requests;
mod rule;
#[cfg(test)]
mod tests;
mod timeline;
mod tracker;

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use regex::Regex;

use line_match::LineMatch;
use matcher::recognise;
use open_problems::OpenProblems;
pub use open_problems::Selection;
pub use problem::{Problem, is_in_library};
use recent_requests::RecentRequests;
use rule::Role;
pub use timeline::Timeline;
use tracker::{Phase, Tracker};

use crate::task::Timestamp;

/// Longer lines are judged by their beginning.
const MAX_LINE_BYTES: usize = 2048;
/// Past this many different prefixes, lines are judged as if they had none.
const MAX_PREFIXES: usize = 64;

/// What the output says of the latest build.
#[derive(Clone, Debug, PartialEq)]
pub struct Diagnosis {
    /// The state of the latest build.
    pub build: Build,
    /// The tool printed its end marker, so no more is to come.
    pub has_end_marker: bool,
    /// A build is running whose tool always prints an end marker, even after errors.
    pub expects_end_marker: bool,
    /// A watcher's build or reload failed, so the problems stand until its next one.
    pub build_failed: bool,
    /// The output shows a tool that rebuilds or reloads on edits.
    pub rebuilds: bool,
    /// That tool may find edits by polling, and so react late.
    pub polls: bool,
    /// The tool compiles only what is requested, so `Good` says nothing of the rest.
    pub on_demand: bool,
    /// Requests such as `GET /cart` whose last answer was a server error, in any build, with
    /// the time of that. Latest first.
    pub failing: Vec<(String, Timestamp)>,
    /// When all this was printed.
    pub timeline: Timeline,
}

impl Diagnosis {
    /// Empty unless the build is broken.
    pub fn problems(&self) -> &[Problem] {
        if let Build::Broken { problems } = &self.build { problems } else { &[] }
    }
}

/// The state of the latest build, reload or test run.
#[derive(Clone, Debug, PartialEq)]
pub enum Build {
    /// Nothing is known: there was no marker, or the last was a reload that prints no end marker.
    Silent,
    /// It has begun, and has shown neither its end nor an error.
    UnderWay,
    /// It succeeded.
    Good {
        /// The success marker.
        evidence: String,
    },
    /// It failed.
    Broken {
        /// Each distinct problem once, causes first. It is never empty.
        problems: Vec<Problem>,
    },
}

/// A task's own patterns, which are tried before the built-in rules.
#[derive(Clone, Debug, Default)]
pub struct Patterns {
    /// Matches a problem. The groups `message`, `file`, `line` and `column` are used if present.
    pub error: Option<Regex>,
    /// Matches a success, which clears the problems before it.
    pub ok: Option<Regex>,
    /// Matches a line that is no problem, whatever it looks like.
    pub ignore: Option<Regex>,
}

/// Judges output as it arrives, in bounded memory.
#[derive(Clone)]
pub struct Analyser {
    cwd: PathBuf,
    patterns: Patterns,
    unprefixed: Tracker,
    prefixed: IndexMap<String, Tracker>,
    /// A reload clears the errors that these logged, but does not show that they work again.
    failing: RecentRequests,
    served: RecentRequests,
    timeline: Timeline,
}

impl Analyser {
    /// An analyser for a task that runs in `cwd`.
    pub fn new(cwd: &Path, patterns: Patterns) -> Analyser {
        Analyser {
            cwd: cwd.to_owned(),
            patterns,
            unprefixed: Tracker::default(),
            prefixed: IndexMap::new(),
            failing: RecentRequests::default(),
            served: RecentRequests::default(),
            timeline: Timeline::default(),
        }
    }

    /// Takes the next cleaned line, from either stream, and the time at which it was printed.
    pub fn feed(&mut self, line: &str, at: Timestamp) {
        let line = line[..line.floor_char_boundary(MAX_LINE_BYTES)].trim_end();
        let (prefix, text) = prefix::split(line);
        let matched =
            self.patterns.recognise(text).or_else(|| prefix.and(self.patterns.recognise(line)));
        let matched = matched
            .or_else(|| recognise(text))
            .map(|matched| LineMatch { at, ..matched.relative_to(&self.cwd) });
        let matched = matched.as_ref();
        if let Some(matched) = matched {
            self.timeline.note(prefix, matched, at);
        }

        // A prefix may be just a program's own log tag, so a marker without a prefix also applies
        // to the prefixed lines, and a prefixed success ends a build that began without one.
        match prefix.and_then(|prefix| self.tracker_of(prefix)) {
            Some(tracker) => {
                tracker.feed(text, matched);
                if matched.is_some() && matches!(tracker.phase(), Phase::Good(_)) {
                    self.unprefixed.stop_waiting();
                }
            }
            None => {
                self.unprefixed.feed(text, matched);
                if let Some(matched) = matched.filter(|matched| matched.role.supersedes()) {
                    self.prefixed
                        .values_mut()
                        .for_each(|tracker| tracker.supersede(matched.family));
                }
            }
        }
        if let Some(matched) = matched {
            self.note_request(matched);
        }
    }

    fn note_request(&mut self, matched: &LineMatch) {
        let Some(title) = matched.title else { return };
        let request = &format!("{title}{}", matched.query.unwrap_or_default());
        match matched.role {
            // A failed build fails every request, and a marker will show when it is repaired.
            Role::ServerError if !self.trackers().any(|tracker| tracker.has_failed_build()) => {
                self.failing.add(request, matched.at);
            }
            Role::RequestOk => {
                self.failing.remove(request);
                self.served.add(request, matched.at);
            }
            Role::ClientError => self.failing.remove(request),
            _ => {}
        }
    }

    /// The requests that the access log shows to have succeeded lately, with their times.
    pub fn served(&self) -> Vec<(String, Timestamp)> {
        self.served.latest_first()
    }

    /// Records a successful request, such as `GET /`, which the server may not have logged.
    pub fn note_answer(&mut self, request: &str, status: u16) {
        self.failing.remove(request);
        let without_query = request.split('?').next().unwrap_or_default();
        self.trackers().for_each(|tracker| tracker.note_answer(without_query, status));
    }

    /// Drops the problems so far, except those of a watcher's build that is still failed.
    pub fn forget_problems(&mut self) {
        self.failing = RecentRequests::default();
        self.trackers().for_each(Tracker::forget_problems);
    }

    /// Prepares for a gap in the output, by forgetting everything except which watchers are
    /// running.
    pub fn note_gap(&mut self) {
        self.failing = RecentRequests::default();
        self.trackers().for_each(Tracker::note_gap);
    }

    /// The diagnosis so far. With several tools, the worst state decides.
    pub fn diagnosis(&self) -> Diagnosis {
        let trackers = self.flushed();
        let problems = report(&trackers, Selection::All);
        let build = match trackers.iter().map(Tracker::phase).max_by_key(|phase| phase.priority()) {
            _ if !problems.is_empty() => Build::Broken { problems },
            _ if trackers.iter().any(Tracker::is_retrying) => Build::UnderWay,
            Some(Phase::UnderWay(_)) => Build::UnderWay,
            Some(Phase::Good(evidence)) => Build::Good { evidence: evidence.clone() },
            _ => Build::Silent,
        };
        let mut broken = trackers.iter().map(Tracker::problems).filter(|open| !open.is_empty());
        let is_broken = matches!(build, Build::Broken { .. });
        Diagnosis {
            has_end_marker: matches!(build, Build::Good { .. })
                || (is_broken && broken.all(OpenProblems::is_concluded)),
            build,
            expects_end_marker: trackers.iter().any(Tracker::expects_end_marker),
            build_failed: trackers.iter().any(Tracker::has_failed_build),
            failing: self.failing.latest_first(),
            timeline: self.timeline.clone(),
            rebuilds: trackers.iter().any(Tracker::rebuilds),
            polls: trackers.iter().any(Tracker::polls),
            on_demand: trackers.iter().any(Tracker::on_demand),
        }
    }

    /// The open problems that `selection` picks, each once, causes first.
    pub fn problems(&self, selection: Selection) -> Vec<Problem> {
        report(&self.flushed(), selection)
    }

    fn flushed(&self) -> Vec<Tracker> {
        self.prefixed.values().chain([&self.unprefixed]).map(Tracker::flushed).collect()
    }

    fn trackers(&mut self) -> impl Iterator<Item = &mut Tracker> {
        self.prefixed.values_mut().chain([&mut self.unprefixed])
    }

    fn tracker_of(&mut self, prefix: &str) -> Option<&mut Tracker> {
        if !self.prefixed.contains_key(prefix) && self.prefixed.len() < MAX_PREFIXES {
            self.prefixed.insert(prefix.to_owned(), Tracker::default());
        }
        self.prefixed.get_mut(prefix)
    }
}

fn report(trackers: &[Tracker], selection: Selection) -> Vec<Problem> {
    open_problems::report(trackers.iter().map(|tracker| tracker.findings(selection)))
}
