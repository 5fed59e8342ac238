//! What a check still has to wait for. A function of what was observed, with no effects.

use std::time::Duration;

use super::edits::{Edits, is_config};
use crate::{
    diagnose::{Build, Diagnosis},
    store::Record,
    task::{Kind, State, Timestamp},
};

/// Django and Flask look at their files once a second.
pub const POLL: Duration = Duration::from_millis(1250);
/// How long a watcher gets to react to a file that may be none of its business.
const NOTICE: Duration = POLL;
/// And to a file in its own language.
const NOTICE_OF_SOURCE: Duration = Duration::from_millis(2500);
/// On-demand tools hear of edits at once, and mostly say nothing.
const NOTICE_ON_DEMAND: Duration = Duration::from_millis(300);
/// How much longer a task that is at work gets, since it may be building without a word.
const SILENT_WORK: Duration = Duration::from_secs(15);
/// The same for a task with no reason to be building, which may never be idle.
const OTHER_WORK: Duration = Duration::from_secs(1);
/// Every check waits this long, for an edit that it could not see. tsc waits 250 ms.
const MIN_WAIT: Duration = Duration::from_millis(300);
/// No work and no new error for this long is the end of a burst.
pub const QUIET: Duration = Duration::from_millis(100);
/// How long a failed build that has fallen idle gets to print its other errors.
const REST_OF_ERRORS: Duration = Duration::from_secs(2);
/// How long an idle server may be without its listener, by itself and after a reload.
const LISTENER_GAP: Duration = Duration::from_secs(1);
const LISTENER_GAP_AFTER_RELOAD: Duration = Duration::from_secs(5);
/// A server that has been idle for this long may have reloaded without saying so.
const SILENT_RELOAD: Duration = Duration::from_secs(1);

/// A task at one moment of a check.
pub struct Snapshot<'a> {
    pub record: &'a Record,
    pub diagnosis: &'a Diagnosis,
    pub edits: &'a Edits,
    pub now: Timestamp,
    /// Since the check began.
    pub elapsed: Duration,
    /// Since its processes were last at work.
    pub idle: Duration,
}

#[derive(Debug, PartialEq)]
pub enum Awaited {
    /// There is no verdict without this.
    Needed(String),
    /// The end of a build or a start, for which a good answer to a request may stand in.
    Answer,
    /// This would only make the verdict surer or fuller.
    Wanted,
}

impl Snapshot<'_> {
    pub fn awaited(&self) -> Option<Awaited> {
        if let Some(restart) = &self.record.pending_restart {
            return needed(&restart.waiting_for);
        }
        if self.record.restarting || self.record.state == State::Stopping {
            return needed(if self.record.restarting { "its restart" } else { "it to stop" });
        }
        if !self.record.state.is_alive() {
            return self.restart();
        }
        if self.is_silent() {
            let is_at_work = self.idle < SILENT_RELOAD && self.elapsed < SILENT_WORK;
            return self.reaction().or(is_at_work.then_some(Awaited::Wanted));
        }
        self.start()
            .or_else(|| self.reaction())
            .or_else(|| self.build())
            .or_else(|| self.service())
            .or_else(|| self.first_poll())
            .or_else(|| self.calm())
    }

    /// Whether anything makes the task take up edits.
    pub fn reloads(&self) -> bool {
        self.diagnosis.rebuilds || !self.record.spec().watch.is_empty()
    }

    /// Whether all that is missing is an answer from a server that listens. An endless loop looks
    /// like a start that never ends, so only a request can tell.
    fn is_silent(&self) -> bool {
        let (record, diagnosis) = (self.record, self.diagnosis);
        let is_building =
            diagnosis.expects_end_marker && matches!(diagnosis.build, Build::UnderWay);
        record.spec().kind == Kind::Service
            && record.url.is_none()
            && !record.listeners.silent_urls.is_empty()
            && (record.owes_answer || record.state == State::Ready)
            && !is_building
            && !self.is_broken()
    }

    fn restart(&self) -> Option<Awaited> {
        let edit = self.edits.latest.filter(|&at| at > self.record.started_at)?;
        let is_coming =
            self.record.restart_at.is_some() || (self.reloads() && self.since(edit) < NOTICE);
        needed("its restart").filter(|_| self.record.state == State::Backoff && is_coming)
    }

    fn start(&self) -> Option<Awaited> {
        if self.record.spec().kind == Kind::Job && !self.reloads() {
            return if self.is_broken() { self.calm() } else { needed("it to end") };
        }
        let what = self.record.waiting_for.as_deref();
        let what = what.or((self.record.state == State::Starting).then_some("its start"))?;
        match self.record.owes_answer && self.idle >= SILENT_RELOAD {
            _ if self.is_broken() => None,
            true => Some(Awaited::Answer),
            false => needed(what),
        }
    }

    /// The watcher's reaction to the latest edit.
    fn reaction(&self) -> Option<Awaited> {
        let timeline = &self.diagnosis.timeline;
        let caught_up = timeline.caught_up_to().max(Some(self.record.started_at));
        let edit = self.edits.latest.filter(|&at| Some(at) >= caught_up)?;
        let source = self.edits.of_source(&self.record.spec().cwd).next();
        let source = source.filter(|edit| Some(edit.at) >= caught_up);
        let is_config = self.edits.files.first().is_some_and(|edit| is_config(&edit.path));
        let notice = match (self.diagnosis.on_demand, source) {
            (true, _) if !is_config && !self.diagnosis.timeline.has_several_watchers() => {
                NOTICE_ON_DEMAND
            }
            (_, Some(_)) => NOTICE_OF_SOURCE,
            (_, None) => NOTICE,
        };
        // An edit during a build is taken up when that has ended.
        let waited = self.since(timeline.ended.map_or(edit, |ended| ended.max(edit)));
        let is_expected = self.reloads() || source.is_some();
        let work = if is_expected { SILENT_WORK } else { OTHER_WORK };
        if waited >= notice && (self.idle >= QUIET || waited >= notice + work) {
            return None;
        }
        if is_expected { needed("it to notice the edit") } else { Some(Awaited::Wanted) }
    }

    fn build(&self) -> Option<Awaited> {
        let Diagnosis { build, has_end_marker, expects_end_marker, timeline, .. } = self.diagnosis;
        let is_within = |at: Option<Timestamp>, span| at.is_some_and(|at| self.since(at) < span);
        match build {
            Build::UnderWay
                if !expects_end_marker
                    && self.record.url.is_some()
                    && self.idle >= SILENT_RELOAD =>
            {
                Some(Awaited::Answer)
            }
            Build::UnderWay => needed("its build to end"),
            Build::Broken { .. } if *expects_end_marker && !has_end_marker => {
                let span = if self.idle < QUIET { SILENT_WORK } else { REST_OF_ERRORS };
                is_within(timeline.last_problem, span).then_some(Awaited::Wanted)
            }
            Build::Silent if self.idle < QUIET && is_within(timeline.began, SILENT_WORK) => {
                needed("its reload")
            }
            _ => None,
        }
    }

    /// The listener and the health that a reload takes away for a while.
    fn service(&self) -> Option<Awaited> {
        let (record, began) = (self.record, self.diagnosis.timeline.began);
        let since_reload = began.map_or(Duration::MAX, |at| self.since(at));
        if self.diagnosis.build_failed {
            None
        } else if record.lacks_listener() {
            let is_at_work = self.idle < LISTENER_GAP && self.elapsed < SILENT_WORK;
            let is_reloading = since_reload < LISTENER_GAP_AFTER_RELOAD && !self.is_broken();
            if is_reloading {
                needed("its listener")
            } else {
                is_at_work.then_some(Awaited::Wanted)
            }
        } else {
            let is_due = since_reload < record.spec().health_interval.duration() + NOTICE;
            let is_stale = record.state == State::Unhealthy && record.spec().declares_health();
            needed("its next health check").filter(|_| is_stale && is_due && !self.is_broken())
        }
    }

    /// A polling watcher never notices an edit from before its first look at the file, and Django
    /// first looks at one that it failed to load a whole poll later. The caller's fix must not be lost.
    fn first_poll(&self) -> Option<Awaited> {
        let span = if self.diagnosis.build_failed { POLL } else { MIN_WAIT };
        let is_early = self.since(self.diagnosis.timeline.latest()?) < span;
        (self.diagnosis.polls && is_early && self.has_just_built()).then_some(Awaited::Wanted)
    }

    /// The end of whatever it is printing or doing.
    fn calm(&self) -> Option<Awaited> {
        let timeline = &self.diagnosis.timeline;
        let is_active =
            self.idle < QUIET || timeline.latest().is_some_and(|at| self.since(at) < QUIET);
        let is_patient =
            self.elapsed < OTHER_WORK || (self.has_just_built() && self.elapsed < SILENT_WORK);
        // A tool that compiles on demand has nothing more to do once it has noted the edit.
        let has_noted_edit = self.diagnosis.on_demand
            && self
                .edits
                .latest
                .is_some_and(|at| self.since(at) < NOTICE && timeline.began >= Some(at));
        ((self.elapsed < MIN_WAIT && !has_noted_edit) || (is_active && is_patient))
            .then_some(Awaited::Wanted)
    }

    fn has_just_built(&self) -> bool {
        self.diagnosis.timeline.began.is_some_and(|at| self.since(at) < SILENT_WORK)
    }

    fn is_broken(&self) -> bool {
        matches!(self.diagnosis.build, Build::Broken { .. })
    }

    fn since(&self, earlier: Timestamp) -> Duration {
        self.now.since(earlier)
    }
}

fn needed(what: &str) -> Option<Awaited> {
    Some(Awaited::Needed(what.to_owned()))
}
