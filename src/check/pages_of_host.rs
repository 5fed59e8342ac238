//! The browser's part in the check of a task on a host, whose pages are loaded from this machine.

use indexmap::IndexMap;
use regex::Regex;
use tokio::time::Instant;

use super::{
    evidence::{Browser, Evidence},
    history::History,
    locate::Locator,
    page_loads::{Site, screenshot_path},
    summary,
    verdict::weigh,
};
use crate::{
    api::{CURSOR_SEPARATOR, Check, Checked, Hint, PageToLoad, Problem, Verdict},
    context::Call,
    http::Url,
    secrets::Secrets,
    store::TaskDir,
    task::Name,
};

const MAX_RETRIED: usize = 10;

/// One task's pages, with URLs that work from this machine.
pub struct PagesOfHost {
    pub task: Name,
    /// The folder that this machine keeps for the task.
    pub dir: TaskDir,
    pub pages: Vec<PageToLoad>,
    /// Those of all its servers.
    pub homes: Vec<Url>,
}

impl PagesOfHost {
    /// What the browser found in the check of the task of `dir` that ended at `cursor`.
    pub fn problems_at(dir: &TaskDir, cursor: &str) -> Vec<Problem> {
        let (cursors, problems) = History::read(dir).faults_in_browser;
        if cursors.split(CURSOR_SEPARATOR).any(|it| it == cursor) { problems } else { Vec::new() }
    }

    /// Adds to the host's answer what the browser sees.
    pub async fn load(
        self,
        call: &Call,
        request: &Check,
        checked: &mut Checked,
        secrets: &Secrets,
        limit: Instant,
    ) {
        let mut history = History::read(&self.dir);
        // The host has taken these for good, and does not name them again.
        let is_served = |page: &PageToLoad| {
            self.homes.iter().any(|home| page.url.starts_with(&(home.origin() + "/")))
        };
        let earlier = history.pages_to_retry.drain(..).filter(is_served);
        let mut pages = IndexMap::new();
        for page in earlier.chain(self.pages) {
            let known = pages.entry(page.url.clone()).or_insert_with(|| page.clone());
            let new = page.lazy_modules.into_iter().filter(|it| !known.lazy_modules.contains(it));
            known.lazy_modules.extend(new.collect::<Vec<_>>());
        }
        let pages = Vec::from_iter(pages.into_values());
        let mut site = Site {
            call,
            project: &call.project,
            project_ports: &Vec::from_iter(self.homes.iter().map(Url::port)),
            homes: self.homes,
            screenshot: (request.screenshot && checked.screenshot.is_none())
                .then(|| screenshot_path(call, self.task.as_str()))
                .flatten(),
        };
        let loads = site.load(&pages, &mut history.pages, limit).await;
        let screenshot = site.screenshot.map(|path| path.to_string_lossy().into_owned());
        checked.screenshot = checked.screenshot.take().or(screenshot);

        let last = loads.len().checked_sub(1).and_then(|index| pages.get(index));
        let directories = Vec::from_iter(last.map(|page| page.directory.clone()));
        let browser = Browser {
            loads: &loads,
            is_off: false,
            ignored: last.and_then(|page| Regex::new(page.ignore_pattern.as_ref()?).ok()),
            locator: &Locator { directories, ..Locator::default() },
        };
        let mut evidence = vec![Evidence::Success(checked.evidence.clone().unwrap_or_default())];
        evidence.extend(browser.explained_by(|seen, _| Evidence::Symptom(seen)));
        let finding = weigh(evidence, ("", Hint::CheckAgain));
        if finding.verdict != Verdict::Ok {
            history.pages_to_retry = pages.into_iter().take(MAX_RETRIED).collect();
        }
        let problems: Vec<_> = finding
            .masked_problems(secrets)
            .iter()
            .map(|problem| summary::of(&self.task, problem))
            .collect();
        history.faults_in_browser = (checked.cursor.clone().unwrap_or_default(), problems.clone());
        history.write(&self.dir);

        if finding.verdict > checked.verdict {
            checked.verdict = finding.verdict;
            checked.problems = problems;
            checked.hint = finding.hint.map(|hint| call.word(hint));
            checked.evidence = finding.evidence;
        } else if checked.verdict == Verdict::Ok {
            checked.evidence = finding.evidence;
        }
    }
}
