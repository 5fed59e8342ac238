//! Evidence from loading pages in a browser.

use regex::Regex;

use super::{Context, Evidence, Source};
use crate::{
    api::Hint,
    browser::{Fault, FaultKind, PageReport, Unavailable},
    check::locate::Locator,
    diagnose::{Problem, Selection},
    error::excerpt,
    task::Timestamp,
};

pub struct PageLoad {
    /// The page's path.
    pub label: String,
    pub at: Timestamp,
    pub outcome: Result<PageReport, Unavailable>,
    /// `None` if no browser has seen it before.
    pub had_content: Option<bool>,
    pub is_after_edit: bool,
}

pub struct Browser<'a> {
    pub loads: &'a [PageLoad],
    /// There are pages with scripts, and the browser is turned off.
    pub is_off: bool,
    pub ignored: Option<Regex>,
    pub locator: &'a Locator,
}

impl Source for Browser<'_> {
    fn evidence(&self, context: &Context) -> Vec<Evidence> {
        let mut evidence = self.explained_by(|seen, at| context.explain(seen, at));
        // A dev server that logs a page's error may know its place where the page does not.
        let since = self.loads.first().map(|load| Selection::Since(load.at));
        let logged = since.map(|since| context.analyser.problems(since)).unwrap_or_default();
        for item in &mut evidence {
            let Evidence::Fault { problems, .. } = item else { continue };
            for problem in problems.iter_mut().filter(|it| it.file.is_none()) {
                let is_same =
                    |it: &&Problem| it.file.is_some() && it.message.contains(&problem.message);
                *problem = logged.iter().find(is_same).unwrap_or(problem).clone();
            }
        }
        evidence
    }
}

impl Browser<'_> {
    /// `explain` looks for the cause of a failed request in the server's log.
    pub fn explained_by(&self, explain: impl Fn(String, Timestamp) -> Evidence) -> Vec<Evidence> {
        let mut evidence = Vec::new();
        for load in self.loads {
            match &load.outcome {
                Ok(report) => evidence.extend(self.of_page(load, report, &explain)),
                Err(Unavailable::Failed(why)) => {
                    evidence.push(Evidence::Missing(
                        format!("no browser could load {}: {}", load.label, excerpt(why, 200)),
                        Hint::BrowserFailed,
                    ));
                }
                Err(Unavailable::NotInstalled) => {
                    return vec![Evidence::Remark(
                        "no browser looked, since none is installed".into(),
                    )];
                }
            }
        }
        match self.loads.len() {
            0 if self.is_off => evidence.push(Evidence::Remark("no browser looked".into())),
            0 => {}
            1 => evidence.push(Evidence::Remark("loaded in a browser".into())),
            count => evidence.push(Evidence::Remark(format!("{count} pages loaded in a browser"))),
        }
        evidence
    }

    fn of_page(
        &self,
        load: &PageLoad,
        report: &PageReport,
        explain: impl Fn(String, Timestamp) -> Evidence,
    ) -> Option<Evidence> {
        let is_kept =
            |fault: &&Fault| !self.ignored.as_ref().is_some_and(|it| it.is_match(&fault.message));
        let (page, faults) = (&load.label, Vec::from_iter(report.faults.iter().filter(is_kept)));
        // One cause shows in several ways, of which the earliest in this order is the nearest to it.
        let rank = |fault: &Fault| match fault.kind {
            FaultKind::ServerError { .. } => 0,
            FaultKind::Exception | FaultKind::Hang => 1,
            FaultKind::Overlay => 2,
            FaultKind::ScriptFailed => 3,
        };
        let nearest = faults.iter().map(|fault| rank(fault)).min();
        let mut causes: Vec<_> =
            faults.into_iter().filter(|fault| Some(rank(fault)) == nearest).collect();
        if let Some(script) = &report.missing_script
            && !causes.is_empty()
            && causes.iter().all(|fault| self.may_lack_script(fault))
        {
            let what =
                format!("{}, after {} did not load", causes[0].message, excerpt(script, 120));
            return Some(Evidence::Missing(what, Hint::NeedsThirdParty));
        }
        let logged = report.logged_errors.iter().filter(is_kept);
        let seen = match causes.first().map(|fault| &fault.kind) {
            Some(FaultKind::ServerError { request, status }) => {
                let seen = format!("{request} answered {status}, for {page}");
                if let logged @ Evidence::Fault { .. } = explain(seen.clone(), load.at) {
                    return Some(logged);
                }
                seen
            }
            Some(_) => format!("in a browser, at {page}"),
            None if !report.is_settled => {
                let what = match report.unanswered.first() {
                    Some(request) => {
                        format!("{page} had no answer to {} yet", excerpt(request, 80))
                    }
                    None => format!("{page} was still loading in the browser"),
                };
                return Some(Evidence::Missing(what, Hint::CheckAgain));
            }
            None if let Some(url) = &report.left_for => {
                return Some(Evidence::Missing(
                    format!("{page} leaves for {}", excerpt(url, 80)),
                    Hint::BrowserFailed,
                ));
            }
            None if !report.is_blank || load.had_content == Some(false) => return None,
            None if logged.clone().next().is_some() => {
                causes.extend(logged.take(1));
                format!("{page} is blank in a browser")
            }
            None if load.had_content.is_some() => {
                return Some(Evidence::Symptom(format!(
                    "{page} is blank in a browser, and was not before"
                )));
            }
            None => {
                return load.is_after_edit.then(|| {
                    Evidence::Missing(format!("{page} is blank in a browser"), Hint::PageMayBeEmpty)
                });
            }
        };
        Some(Evidence::Fault {
            problems: causes.into_iter().map(|fault| self.problem(fault)).collect(),
            seen: Some(seen),
        })
    }

    /// Whether it is a name that is not defined, outside the files that were edited.
    fn may_lack_script(&self, fault: &Fault) -> bool {
        let file =
            self.locator.choose(&fault.places).map(|(file, _)| self.locator.project.join(file));
        fault.message.ends_with("is not defined")
            && file.is_none_or(|it| !self.locator.edited.contains(&it))
    }

    fn problem(&self, fault: &Fault) -> Problem {
        let problem = Problem { count: fault.count, ..Problem::plain(&fault.message) };
        match self.locator.choose(&fault.places) {
            Some((file, place)) => {
                let file = self.locator.project.join(file).to_string_lossy().into_owned();
                Problem { file: Some(file), line: place.line, column: place.column, ..problem }
            }
            None => problem,
        }
    }
}
