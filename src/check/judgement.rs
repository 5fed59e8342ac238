//! From what a checker found to the verdict on one task.

use std::time::Duration;

use super::{
    on_demand,
    settling::{Awaited, POLL, Snapshot},
    visit::{Reply, Visit},
};
use crate::{
    api::{Hint, Verdict},
    diagnose::{Build, Demand, Problem},
    error::excerpt,
    logs::Cursor,
    store::EndedRun,
    task::{Kind, Name, State, Timestamp},
    watch::changed_at,
};

/// A run-time error older than this says little of a server that answers well now.
const OLD_ERROR: Duration = Duration::from_secs(60);

/// All that is known of a task at the end of its check.
pub struct Evidence<'a> {
    pub snapshot: Snapshot<'a>,
    /// The first is of the page.
    pub visits: &'a [Visit],
    pub unparsable: &'a [Problem],
    pub has_path: bool,
    /// What had not come when the time ran out.
    pub outstanding: Option<Awaited>,
}

pub struct Judgement {
    pub task: Name,
    pub finding: Finding,
    pub cursor: Cursor,
    /// When it last started or built.
    pub built_at: Timestamp,
    /// An edit in its language that it did not take up, and the finding if that was meant for it.
    pub missed: Option<(Timestamp, Finding)>,
}

pub struct Finding {
    pub verdict: Verdict,
    pub problems: Vec<Problem>,
    pub evidence: Option<String>,
    pub hint: Option<Hint>,
}

impl Evidence<'_> {
    pub fn judge(&self, cursor: Cursor) -> Judgement {
        let Snapshot { record, diagnosis, .. } = self.snapshot;
        let finding = (self.failed_request())
            .or_else(|| self.unfinished())
            .or_else(|| self.ended())
            .or_else(|| self.unparsable())
            .or_else(|| self.logged())
            .or_else(|| self.keeper_problem().map(|problem| Finding::broken(vec![problem])))
            .or_else(|| self.untried())
            .or_else(|| self.last_seen_failing())
            .unwrap_or_else(|| self.proven());
        let built_at = diagnosis.timeline.latest().unwrap_or(record.started_at);
        let missed = self.missed(&finding, built_at);
        Judgement { task: record.name.clone(), finding, cursor, built_at, missed }
    }

    fn failed_request(&self) -> Option<Finding> {
        let visit = self.visits.iter().find(|visit| visit.is_failure())?;
        if !self.snapshot.record.state.is_alive() || self.snapshot.record.started_at > visit.at {
            return None;
        }
        let (diagnosis, mut problems) = (self.snapshot.diagnosis, self.problems().to_vec());
        if diagnosis.build_failed || diagnosis.timeline.faulted >= Some(visit.at) {
            problems.extend(problems.is_empty().then(|| Problem::plain(&visit.describe())));
        } else {
            problems.insert(0, Problem::plain(&visit.describe()));
        }
        let is_told = problems[0].message == visit.describe();
        Some(Finding {
            evidence: (!is_told).then(|| visit.describe()),
            ..Finding::broken(problems)
        })
    }

    fn unfinished(&self) -> Option<Finding> {
        let pending = self.visits.iter().find(|visit| matches!(visit.reply, Reply::Pending));
        let evidence = match (&self.outstanding, pending) {
            (Some(Awaited::Needed(what)), _) => format!("still waiting for {what}"),
            (Some(Awaited::Answer), _) => "still waiting for it to serve".into(),
            (_, Some(visit)) if !self.snapshot.diagnosis.build_failed => visit.describe(),
            _ => return None,
        };
        Some(Finding::unknown(evidence, Hint::CheckAgain))
    }

    fn ended(&self) -> Option<Finding> {
        let record = self.snapshot.record;
        let EndedRun { end, last_lines, .. } =
            record.ended_run(record.run).filter(|_| !record.state.is_alive())?;
        let reason = end.reason.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
        let end_text = format!("it {end}{reason}");
        if record.spec().kind == Kind::Job {
            match end.state {
                State::Completed => return Some(Finding::ok(end_text)),
                State::Stopped | State::Lost => {
                    return Some(Finding::unknown(end_text, Hint::RunAgain));
                }
                _ => {}
            }
        }
        // What a service logged before it was stopped, or before its source was fixed, is no cause.
        let is_explained = end.state != State::Stopped && self.outdated_file().is_none();
        let mut finding = match self.problems() {
            causes @ [_, ..] if is_explained => {
                Finding { evidence: Some(end_text), ..Finding::broken(causes.to_vec()) }
            }
            _ => {
                let last = last_lines.lines().rfind(|line| !line.trim().is_empty());
                let evidence = last
                    .filter(|_| is_explained)
                    .map(|it| format!("last line: {}", excerpt(it, 200)));
                Finding { evidence, ..Finding::broken(vec![Problem::plain(&end_text)]) }
            }
        };
        if record.spec().kind == Kind::Service && record.state != State::Backoff {
            finding.hint = Some(Hint::NotRunning);
        }
        Some(finding)
    }

    fn unparsable(&self) -> Option<Finding> {
        (!self.unparsable.is_empty()).then(|| Finding::broken(self.unparsable.to_vec()))
    }

    /// The problems in the output, unless they may be history.
    fn logged(&self) -> Option<Finding> {
        let Snapshot { diagnosis, edits, now, .. } = self.snapshot;
        let mut problems = Some(self.problems().to_vec()).filter(|it| !it.is_empty())?;
        if let Some(keeper_problem) = self.keeper_problem().filter(|_| !diagnosis.build_failed) {
            problems.push(keeper_problem);
            return Some(Finding::broken(problems));
        }
        if let Some(file) = self.outdated_file() {
            let evidence = format!("{} changed after its error was reported", excerpt(file, 80));
            return Some(Finding::unknown(evidence, self.stale_code_hint()));
        }
        let is_answering = self.visits.first().and_then(Visit::status).is_some();
        let Some(faulted) =
            diagnosis.timeline.faulted.filter(|_| diagnosis.survived && is_answering)
        else {
            return Some(Finding::broken(problems));
        };
        let hint = Hint::ErrorsMayBeOld;
        let is_old = now.since(faulted) > OLD_ERROR
            || edits.files.first().is_some_and(|edit| edit.at > faulted);
        let verdict = if is_old { Verdict::Unknown } else { Verdict::Broken };
        Some(Finding { verdict, problems, ..Finding::unknown(self.visits[0].describe(), hint) })
    }

    /// What the keeper has found wrong with a live task.
    fn keeper_problem(&self) -> Option<Problem> {
        let record = self.snapshot.record;
        let has_problem = record.lacks_listener() || record.state == State::Unhealthy;
        let reason = record.reason.as_ref().map_or("it is unhealthy".into(), ToString::to_string);
        has_problem.then(|| Problem::plain(&reason))
    }

    /// The verdict `unknown`, if the code in question was never run.
    fn untried(&self) -> Option<Finding> {
        let Snapshot { record, diagnosis, edits, .. } = self.snapshot;
        match self.visits.first() {
            None if self.has_path && record.url.is_none() => {
                Some(Finding::unknown("it has no URL to ask".into(), Hint::NeedsNoPath))
            }
            None if self.has_path => {
                Some(Finding::unknown("nothing was requested".into(), Hint::NeedsWait))
            }
            Some(page @ Visit { reply: Reply::Status(404), .. }) if self.has_path => {
                Some(Finding::unknown(page.describe(), Hint::NeedsExistingPath))
            }
            Some(page) if page.is_fallback && self.has_path => {
                Some(Finding::unknown(page.describe(), Hint::NeedsExistingPath))
            }
            Some(page) if page.status().is_none() => {
                Some(Finding::unknown(page.describe(), Hint::ReadLogs))
            }
            Some(_) if diagnosis.on_demand == Some(Demand::Pages) && !self.has_path => {
                let directory = &record.spec().cwd;
                let file =
                    edits.of_source(directory)?.path.strip_prefix(directory).ok()?.to_str()?;
                let evidence = format!("{} may not have been compiled", excerpt(file, 80));
                (!on_demand::is_plain_page(file))
                    .then(|| Finding::unknown(evidence, self.stale_code_hint()))
            }
            _ => None,
        }
    }

    /// A route's failure outlasts a reload. It is not repeated unasked, since even a GET may act.
    fn last_seen_failing(&self) -> Option<Finding> {
        let failing = &self.snapshot.diagnosis.failing;
        let page = failing.iter().find(|request| request.starts_with("GET "));
        let request = excerpt(page.or(failing.first())?, 200);
        let evidence = match failing.len() - 1 {
            0 => format!("{request} failed when last requested"),
            more => format!("{request} and {more} more failed when last requested"),
        };
        Some(Finding::unknown(evidence, Hint::RepeatRequest(request)))
    }

    fn proven(&self) -> Finding {
        let page = self.visits.first().map(Visit::describe);
        let others = self.visits.iter().skip(1).filter(|visit| visit.is_success()).count();
        let page = page.map(|page| match (self.snapshot.diagnosis.on_demand, others) {
            (_, 0) => page,
            (Some(Demand::Modules), _) => format!("{page}; modules compiled: {others}"),
            _ => format!("{page}; edited pages served: {others}"),
        });
        let record = self.snapshot.record;
        match (page, &self.snapshot.diagnosis.build) {
            (Some(page), _) => Finding::ok(page),
            (None, Build::Good { evidence }) => Finding::ok(evidence.clone()),
            (None, _) if record.state == State::Ready && record.spec().declares_health() => {
                Finding::ok("its health check passes".into())
            }
            (None, _) if record.url.is_some() => {
                Finding::unknown("nothing was requested".into(), Hint::NeedsWait)
            }
            (None, _) => Finding::unknown(
                "no error, but no success marker or HTTP answer either".into(),
                Hint::NeedsOkPattern,
            ),
        }
    }

    fn missed(&self, finding: &Finding, built_at: Timestamp) -> Option<(Timestamp, Finding)> {
        let Snapshot { record, diagnosis, edits, .. } = self.snapshot;
        let directory = &record.spec().cwd;
        let edit = edits.of_source(directory)?;
        if finding.verdict != Verdict::Ok || diagnosis.on_demand.is_some() {
            return None;
        }
        // A polling watcher does not see what happens before its first look at a file.
        let is_blind_spot = diagnosis.polls
            && Some(edit.at) > diagnosis.timeline.caught_up_to()
            && edit.at < built_at.plus(POLL);
        let file = excerpt(&edit.path.strip_prefix(directory).ok()?.to_string_lossy(), 50);
        let finding = if is_blind_spot || (edit.at > built_at && !self.snapshot.reloads()) {
            Finding::unknown(
                format!("{file} changed, and it did not reload"),
                self.stale_code_hint(),
            )
        } else if edit.at > built_at {
            // A watcher knows best which files are part of its build.
            let hint = Some(Hint::NoRebuild { file });
            Finding { hint, ..Finding::ok(finding.evidence.clone()?) }
        } else {
            return None;
        };
        Some((edit.at, finding))
    }

    /// The file of the first problem, if it was edited after that was reported.
    fn outdated_file(&self) -> Option<&str> {
        let file = self.problems().first()?.file.as_deref()?;
        let edited_at = changed_at(&self.snapshot.record.spec().cwd.join(file))?;
        (Some(edited_at) > self.snapshot.diagnosis.timeline.faulted).then_some(file)
    }

    fn stale_code_hint(&self) -> Hint {
        match self.snapshot.diagnosis.on_demand {
            Some(_) => Hint::NeedsPageThatUsesFile,
            None => Hint::MayRunOldCode,
        }
    }

    fn problems(&self) -> &[Problem] {
        self.snapshot.diagnosis.problems()
    }
}

impl Finding {
    fn ok(evidence: String) -> Self {
        Self { verdict: Verdict::Ok, problems: Vec::new(), evidence: Some(evidence), hint: None }
    }

    fn unknown(evidence: String, hint: Hint) -> Self {
        Self { verdict: Verdict::Unknown, hint: Some(hint), ..Self::ok(evidence) }
    }

    fn broken(problems: Vec<Problem>) -> Self {
        Self { verdict: Verdict::Broken, problems, evidence: None, hint: None }
    }
}
