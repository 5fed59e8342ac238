//! The problems that a check would find, as far as a task's files show them.
//!
//! A view shows these for as long as it is open, so nothing here sends a request or stores anything.

use super::{Checker, QUICK_BYTES};
use crate::{
    api::{self, Check, Hint, KnownProblems},
    check::{
        evidence::{Context, Evidence, Log, Processes, Source},
        history::{Conclusion, History},
        summary::{self, MAX_PROBLEMS},
        verdict::weigh,
    },
    context::Call,
    diagnose::{Diagnosis, Problem, Selection, Timeline},
    error::Result,
    store::{Record, TaskDir, files},
    task::Timestamp,
    watch::changed_at,
};

/// Gives `earlier` back, without reading any output, if nothing has changed that it rests on.
pub fn known_problems(
    call: &Call,
    dir: &TaskDir,
    record: &Record,
    earlier: KnownProblems,
) -> Result<KnownProblems> {
    let versions = (record.revision, record.output().end(), History::written_at(dir));
    let basis = |problems: &[api::Problem]| {
        let file = problems.first().and_then(|it| it.file.as_ref());
        let edited_at = file.and_then(|file| changed_at(&record.project.join(file)));
        files::hash(format!("{versions:?} {edited_at:?}").as_bytes())
    };
    if earlier.basis == basis(&earlier.problems) {
        return Ok(earlier);
    }
    let task = (dir.clone(), record.clone());
    let mut checker = Checker::new(call.clone(), task, &Check::default(), None)?;
    // No edits are searched for here. A good verdict shows that earlier errors have been mended.
    checker.edits.latest = checker.history.last_ok;
    checker.output.read_on(record, QUICK_BYTES);
    checker.output.finish(record);
    let diagnosis = checker.diagnosis();
    let last_check = checker.check_of_latest_build(&diagnosis.timeline).map(|it| it.cursor.clone());
    let found = checker.known_problems(&diagnosis);
    let problems: Vec<_> =
        found.iter().take(MAX_PROBLEMS).map(|it| summary::of(&record.name, it)).collect();
    Ok(KnownProblems { basis: basis(&problems), problems, last_check })
}

impl Checker {
    fn known_problems(&self, diagnosis: &Diagnosis) -> Vec<Problem> {
        // The keeper gives a task a URL only once that has answered.
        let has_answered = self.record.state.is_alive() && self.record.url.is_some();
        let context = Context { has_answered, ..self.context(diagnosis) };
        let log = Log { has_gap: false, check_began: self.began.1 };
        let mut evidence = [Processes.evidence(&context), log.evidence(&context)].concat();
        for item in &mut evidence {
            if let Evidence::Fault { problems, .. } = item {
                *problems = self.located(std::mem::take(problems));
            }
        }
        if has_answered {
            let problems = self.problems_of_pages(&diagnosis.timeline);
            evidence.push(Evidence::Fault { problems, seen: None });
        }
        weigh(evidence, ("", Hint::CheckAgain)).problems
    }

    /// Those of the last check while they stand, or else of the requests that have failed since.
    fn problems_of_pages(&self, timeline: &Timeline) -> Vec<Problem> {
        if let Some(last) = self.check_of_latest_build(timeline).filter(|it| self.still_stands(it))
        {
            return last.problems.clone();
        }
        let checked_at = self.history.conclusion.as_ref().map(|it| it.at);
        let since = checked_at.unwrap_or(self.record.started_at);
        let logged = self.located(self.output.analyser.problems(Selection::OfFailingPages(since)));
        if self.is_edited_since(&logged, timeline.last_problem) { Vec::new() } else { logged }
    }

    fn check_of_latest_build(&self, timeline: &Timeline) -> Option<&Conclusion> {
        let built_at = timeline.began.max(timeline.ended).max(Some(self.record.started_at));
        self.history.conclusion.as_ref().filter(|it| Some(it.at) >= built_at)
    }

    /// Whether a check found problems, and nothing has happened since that may have cured them.
    fn still_stands(&self, last: &Conclusion) -> bool {
        let (failed, served) = (self.failed_paths.since(None), self.output.analyser.served());
        let is_cured =
            |request: &String| served.iter().any(|it| it.0 == *request && it.1 > last.at);
        !last.problems.is_empty()
            && (last.state, &last.ports) == (self.record.state, &self.record.ports)
            && !self.is_edited_since(&last.problems, Some(last.at))
            && (failed.is_empty() || !failed.iter().all(is_cured))
    }

    fn is_edited_since(&self, problems: &[Problem], time: Option<Timestamp>) -> bool {
        let file = problems.first().and_then(|it| it.file.as_ref());
        file.is_some_and(|file| changed_at(&self.record.project.join(file)) > time)
    }

    fn located(&self, problems: Vec<Problem>) -> Vec<Problem> {
        problems.into_iter().map(|problem| self.locator.locate(problem)).collect()
    }
}
