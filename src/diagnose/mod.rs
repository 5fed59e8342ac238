//! Judges a task's latest build from its output: cleaned lines in, a [`Diagnosis`] out.
//!
//! A line loses its multiplexer's prefix (`prefix`) and is matched (`index`) against the tables of
//! `families`, which gives it a meaning (`mark`). Lines that describe a problem are put together
//! (`draft`), and the markers around them decide which problems still stand (`track`, `ledger`).

mod draft;
mod families;
mod index;
mod ledger;
mod mark;
mod prefix;
mod problem;
mod routes;
mod rule;
#[cfg(test)]
mod tests;
mod timeline;
mod track;

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use regex::Regex;

use index::recognise;
use ledger::Ledger;
use mark::Mark;
pub use problem::Problem;
use routes::FailingRoutes;
pub use rule::Demand;
use rule::Role;
pub use timeline::Timeline;
use track::{MAX_UNVERIFIED, Phase, Track};

use crate::task::Timestamp;

/// Longer lines are judged by their beginning.
const MAX_LINE_BYTES: usize = 2048;
/// Lines with further prefixes are judged as if they had none.
const MAX_PREFIXES: usize = 64;

/// What the output says of the latest build.
#[derive(Clone, Debug, PartialEq)]
pub struct Diagnosis {
    /// The judgement.
    pub build: Build,
    /// The tool printed its end marker, so no more is to come.
    pub concluded: bool,
    /// A build is at work whose tool always prints an end marker, even after errors.
    pub owes_an_end: bool,
    /// A watcher's build or reload failed, so the problems stand until its next one.
    pub build_failed: bool,
    /// The output shows a tool that rebuilds or reloads on edits.
    pub rebuilds: bool,
    /// That tool may find edits by looking at its files now and then.
    pub polls: bool,
    /// The tool compiles only what is requested, so `Good` says nothing of the rest.
    pub on_demand: Option<Demand>,
    /// Every problem arose at run time, and the server has answered a request well since.
    pub survived: bool,
    /// Files that an on-demand tool reported as changed or broken and has not vouched for since.
    /// Requesting them makes it speak.
    pub unverified: Vec<String>,
    /// Requests such as `GET /cart` whose last answer was a server error, in any build. Latest first.
    pub failing: Vec<String>,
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
    /// No marker speaks for it: there was none, or the last was a reload that promises no end marker.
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
        /// Each distinct problem once, cause first. Never empty.
        problems: Vec<Problem>,
    },
}

/// A task's own recognisers, which outrank the built-in ones.
#[derive(Clone, Debug, Default)]
pub struct Patterns {
    /// Marks a problem. The groups `message`, `file`, `line` and `column` are used if present.
    pub error: Option<Regex>,
    /// Marks a success, which clears the problems before it.
    pub ok: Option<Regex>,
}

/// Judges output as it arrives, in bounded memory.
#[derive(Clone)]
pub struct Analyser {
    cwd: PathBuf,
    patterns: Patterns,
    unprefixed: Track,
    prefixed: IndexMap<String, Track>,
    failing: FailingRoutes,
    timeline: Timeline,
}

impl Analyser {
    /// An analyser for a task that runs in `cwd`.
    pub fn new(cwd: &Path, patterns: Patterns) -> Analyser {
        Analyser {
            cwd: cwd.to_owned(),
            patterns,
            unprefixed: Track::default(),
            prefixed: IndexMap::new(),
            failing: FailingRoutes::default(),
            timeline: Timeline::default(),
        }
    }

    /// Takes the next cleaned line, from either stream, and the time at which it was printed.
    pub fn feed(&mut self, line: &str, at: Timestamp) {
        let line = line[..line.floor_char_boundary(MAX_LINE_BYTES)].trim_end();
        let (prefix, text) = prefix::split(line);
        let mark =
            self.patterns.recognise(text).or_else(|| prefix.and(self.patterns.recognise(line)));
        let mark = mark.or_else(|| recognise(text)).map(|mark| mark.relative_to(&self.cwd));
        let mark = mark.as_ref();
        if let Some(mark) = mark {
            self.timeline.note(prefix, mark, at);
        }

        // A prefix may be just a program's own log tag, so what frames the whole output frames it too.
        match prefix.and_then(|prefix| self.track_of(prefix)) {
            Some(track) => {
                track.feed(text, mark);
                if mark.is_some() && matches!(track.phase(), Phase::Good(_)) {
                    self.unprefixed.stop_waiting();
                }
            }
            None => {
                self.unprefixed.feed(text, mark);
                if let Some(mark) = mark.filter(|mark| mark.role.supersedes()) {
                    self.prefixed.values_mut().for_each(|track| track.supersede(mark.family));
                }
            }
        }
        if let Some(mark) = mark {
            self.note_request(mark);
        }
    }

    fn note_request(&mut self, mark: &Mark) {
        let Some(request) = mark.title else { return };
        match mark.role {
            // A failed build fails every request, and its repair has a marker of its own.
            Role::Refused if !self.tracks().any(|track| track.has_failed_build()) => {
                self.failing.failed(request);
            }
            Role::Served | Role::Declined => self.failing.answered(request),
            _ => {}
        }
    }

    /// Takes a good answer to a request, such as `GET /`, which the server may not have logged.
    pub fn note_answer(&mut self, request: &str, status: u16) {
        self.failing.answered(request);
        self.tracks().for_each(|track| track.note_answer(request, status));
    }

    /// Takes a request that is known to have failed, which the server may not have logged.
    pub fn note_failure(&mut self, request: &str) {
        self.failing.failed(request);
    }

    /// Drops what an on-demand tool said of `file`, for it has compiled it since without a word.
    pub fn clear_module(&mut self, file: &str) {
        self.tracks().for_each(|track| track.clear_module(file));
    }

    /// Drops the problems so far, except those of a watcher's build that is still failed.
    pub fn dismiss(&mut self) {
        self.failing = FailingRoutes::default();
        self.tracks().for_each(Track::dismiss);
    }

    /// Prepares for a gap in the output: all is forgotten but which tools are at work.
    pub fn skip(&mut self) {
        self.failing = FailingRoutes::default();
        self.tracks().for_each(Track::skip);
    }

    /// The judgement so far. With several tools, the worst of them decides.
    pub fn diagnosis(&self) -> Diagnosis {
        let tracks: Vec<Track> =
            self.prefixed.values().chain([&self.unprefixed]).map(Track::flushed).collect();
        let problems = ledger::report(tracks.iter().map(Track::ledger));
        let build = match tracks.iter().map(Track::phase).max_by_key(|phase| phase.doubt()) {
            _ if !problems.is_empty() => Build::Broken { problems },
            _ if tracks.iter().any(Track::is_retrying) => Build::UnderWay,
            Some(Phase::UnderWay(_)) => Build::UnderWay,
            Some(Phase::Good(evidence)) => Build::Good { evidence: evidence.clone() },
            _ => Build::Silent,
        };
        let mut broken = tracks.iter().map(Track::ledger).filter(|ledger| !ledger.is_empty());
        let is_broken = matches!(build, Build::Broken { .. });
        Diagnosis {
            concluded: matches!(build, Build::Good { .. })
                || (is_broken && broken.clone().all(Ledger::is_concluded)),
            survived: is_broken && broken.all(Ledger::is_survived),
            build,
            owes_an_end: tracks.iter().any(Track::owes_an_end),
            build_failed: tracks.iter().any(Track::has_failed_build),
            failing: self.failing.latest_first(),
            timeline: self.timeline.clone(),
            rebuilds: tracks.iter().any(Track::rebuilds),
            polls: tracks.iter().any(Track::polls),
            on_demand: tracks.iter().find_map(Track::on_demand),
            unverified: tracks
                .iter()
                .flat_map(Track::unverified)
                .take(MAX_UNVERIFIED)
                .cloned()
                .collect(),
        }
    }

    fn tracks(&mut self) -> impl Iterator<Item = &mut Track> {
        self.prefixed.values_mut().chain([&mut self.unprefixed])
    }

    fn track_of(&mut self, prefix: &str) -> Option<&mut Track> {
        if !self.prefixed.contains_key(prefix) && self.prefixed.len() < MAX_PREFIXES {
            self.prefixed.insert(prefix.to_owned(), Track::default());
        }
        self.prefixed.get_mut(prefix)
    }
}
