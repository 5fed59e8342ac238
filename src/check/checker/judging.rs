//! From what a checker has observed to its judgement, and to what the next check needs to know.

use std::path::PathBuf;

use super::Checker;
use crate::{
    api::{Hint, PageToLoad, Verdict},
    check::{
        edits::is_template,
        evidence::{
            Browser, Context, Evidence, Freshness, Log, PageLoad, Processes, Reaction, Source,
            built_at,
        },
        history::Conclusion,
        verdict::{Finding, weigh},
        visit::{Purpose, Reply, Visit},
    },
    context::is_stale,
    diagnose::Diagnosis,
    error::excerpt,
    logs::Cursor,
    secrets::Secrets,
    task::{Name, Timestamp},
    view::{output::patterns, runs_elsewhere},
};

/// What one task's check has come to.
pub struct Judgement {
    pub task: Name,
    pub finding: Finding,
    pub cursor: Cursor,
    pub screenshot: Option<PathBuf>,
    /// What a caller on another machine has yet to load in its browser.
    pub pages: Vec<PageToLoad>,
}

impl Checker {
    /// When the task last started or built.
    pub fn built_at(&self) -> Timestamp {
        built_at(&self.context(&self.diagnosis()))
    }

    /// `others_built_at` is when another of the checked tasks last started or built.
    pub fn judge(
        mut self,
        others_built_at: Option<Timestamp>,
        has_observed: bool,
        secrets: &Secrets,
    ) -> Judgement {
        self.output.finish(&self.record);
        let mut evidence = match runs_elsewhere(&self.record) {
            Some(hint) => vec![Evidence::Missing("it cannot be observed from here".into(), hint)],
            None => self.evidence(has_observed),
        };
        evidence.retain(
            |it| !matches!(it, Evidence::UnclaimedEdit(at, _) if Some(*at) <= others_built_at),
        );
        for item in &mut evidence {
            if let Evidence::Fault { problems, .. } = item {
                *problems =
                    problems.drain(..).map(|problem| self.locator.locate(problem)).collect();
            }
        }
        let mut finding = weigh(
            evidence,
            match self.record.url {
                Some(_) => ("nothing was requested", Hint::NeedsWait),
                None => {
                    ("no error, but no success marker or HTTP answer either", Hint::NeedsOkPattern)
                }
            },
        );
        if finding.verdict == Verdict::Broken {
            self.point_to_edit(&mut finding);
        }
        if has_observed {
            self.remember(&finding, secrets);
        }
        let pages = if self.call.caller.remote.is_some() && self.uses_browser {
            self.pages
        } else {
            Vec::new()
        };
        Judgement {
            task: self.record.name,
            finding,
            cursor: self.output.cursor,
            screenshot: self.screenshot,
            pages,
        }
    }

    /// A hang or a blank page has no place, and a removed export shows in another file than the
    /// one that was edited.
    fn point_to_edit(&self, finding: &mut Finding) {
        let edits = self.edits.after(self.settled_until);
        let edited: Vec<_> = edits.map(|edit| self.locator.shown(&edit.path)).collect();
        let files: Vec<_> = finding.problems.iter().filter_map(|it| it.file.clone()).collect();
        let has_worked = self.history.last_ok == Some(self.settled_until);
        match (&edited[..], finding.problems.last_mut()) {
            ([only], Some(_)) if files.is_empty() && has_worked && self.record.is_wanted() => {
                finding.problems[0].file = Some(only.clone());
            }
            // The stack of a template's error has only the code that renders it.
            ([only], Some(last))
                if has_worked
                    && is_template(only.as_ref())
                    && !files.contains(only)
                    && last.message.contains("Template") =>
            {
                (last.file, last.line, last.column) = (Some(only.clone()), None, None);
            }
            ([newest, ..], _) if !files.iter().any(|file| edited.contains(file)) => {
                finding.hint.get_or_insert(Hint::LastEditWas(excerpt(newest, 80)));
            }
            _ => {}
        }
    }

    fn evidence(&self, has_observed: bool) -> Vec<Evidence> {
        let (diagnosis, command_lines) =
            (self.diagnosis(), Vec::from_iter(self.activity.command_lines()));
        let context = self.context(&diagnosis);
        let browser = Browser {
            loads: &self.loads,
            is_off: !self.uses_browser && !self.pages.is_empty(),
            ignored: patterns(self.record.spec()).ignore,
            locator: &self.locator,
        };
        let log = Log { has_gap: self.output.has_gap, check_began: self.began.1 };
        let serves_modules = |server: usize| {
            self.http.visits.iter().any(|it| it.server == server && it.has_scripts())
        };
        let plain_servers = self.servers.iter().enumerate().filter(|(index, _)| {
            self.compiles_on_demand && !serves_modules(*index) && self.servers.len() > 1
        });
        let freshness = Freshness {
            users: &self.users,
            server_started_at: self.servers.iter().filter_map(|it| it.started_at).max(),
            history: &self.history,
            compiles_on_demand: self.compiles_on_demand || diagnosis.on_demand,
            locator: &self.locator,
            plain_servers: plain_servers.map(|(_, server)| server).collect(),
            command_lines: &command_lines,
            is_stale: is_stale(&self.call, &self.record),
        };
        let mut sources: Vec<&dyn Source> = vec![&self.http, &Processes, &browser, &log];
        if has_observed {
            sources.push(&freshness);
        }
        let mut evidence: Vec<_> = sources.iter().flat_map(|it| it.evidence(&context)).collect();
        let has_fault =
            evidence.iter().any(|it| matches!(it, Evidence::Fault { .. } | Evidence::Symptom(_)));
        if let Some(first) =
            self.http.visits.first().filter(|_| !has_fault && !freshness.compiles_on_demand)
        {
            let reaction = Reaction {
                lines: &self.output.last_lines,
                until: first.at,
                server_started_at: freshness.server_started_at,
                ignored: browser.ignored,
            };
            evidence.extend(reaction.evidence(&context));
        }
        evidence
    }

    pub(super) fn context<'a>(&'a self, diagnosis: &'a Diagnosis) -> Context<'a> {
        Context {
            record: &self.record,
            edits: &self.edits,
            analyser: &self.output.analyser,
            diagnosis,
            outstanding: self.outstanding.as_ref(),
            settled_until: self.settled_until,
            has_answered: self
                .http
                .visits
                .iter()
                .any(|it| it.status().is_some() && it.at >= self.record.started_at),
        }
    }

    /// Stores for the next check what this one has found.
    fn remember(&mut self, finding: &Finding, secrets: &Secrets) {
        let verdict = finding.verdict;
        let has_fault =
            |load: &&PageLoad| load.outcome.as_ref().is_ok_and(|it| !it.faults.is_empty());
        let faulty_load = self.loads.iter().find(has_fault);
        // A lost listener is no fault of a path's.
        let pages = self
            .http
            .visits
            .iter()
            .filter(|it| matches!(it.purpose, Purpose::Named | Purpose::Page));
        let pages = pages.filter(|it| !matches!(it.reply, Reply::Failed(_) | Reply::Pending));
        let has_failed =
            |it: &Visit| it.is_failure() || faulty_load.is_some_and(|load| load.label == it.path());
        // While the app is broken, a page that answers may not have been loaded in the browser.
        let outcomes = pages
            .map(|it| (it.request(), has_failed(it)))
            .filter(|(_, has_failed)| *has_failed || verdict != Verdict::Broken);
        self.failed_paths.update(outcomes, self.output.cursor);
        self.history.conclusion = Some(Conclusion {
            at: Timestamp::now(),
            cursor: self.output.cursor.to_string(),
            state: self.record.state,
            ports: self.record.ports.clone(),
            problems: finding.masked_problems(secrets),
        });
        // A cursor leaves behind the edits before its own check, not those before the guard's.
        if !self.call.caller.is_passive {
            self.history.last_check = Some(self.began.1);
        }
        if verdict == Verdict::Ok {
            self.history.note_ok(self.began.1, &self.edits.sources);
        }
        self.history.write(&self.dir);
    }
}
