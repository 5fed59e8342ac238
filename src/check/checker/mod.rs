//! The check of one task: wait for the rebuild, observe the app, and collect the evidence.

mod judging;
mod known_problems;
mod modules;
mod pages;
mod requests;
mod vitepress;

use std::{collections::HashMap, path::PathBuf, time::Duration};

use tokio::time::{Instant, sleep};

pub use self::{judging::Judgement, known_problems::known_problems};
use super::{
    activity::Activity,
    edits::Edits,
    evidence::{Http, PageLoad},
    failed_paths::FailedPaths,
    history::History,
    locate::Locator,
    output_analysis::OutputAnalysis,
    routing::App,
    servers::{Server, servers},
    settling::{Awaited, Snapshot},
    users::Users,
};
use crate::{
    api::{Check, PageToLoad},
    browser,
    context::Call,
    diagnose::Diagnosis,
    error::{Error, Result},
    keeper,
    logs::Cursor,
    store::{Record, TaskDir},
    task::Timestamp,
    view::runs_elsewhere,
};

/// Processor use sends no events, so it is sampled.
const TICK: Duration = Duration::from_millis(30);
/// How much of the latest output is judged, and how much when the caller does not wait.
const JUDGED_BYTES: u64 = 2 << 20;
const QUICK_BYTES: u64 = 256 << 10;
/// A server may log an error after it has answered with it.
const EXPLANATION: Duration = Duration::from_millis(500);
const LONGEST_SEARCH: Duration = Duration::from_secs(5);
/// The app is observed again when a rebuild overtook that, up to this many times in all.
const MAX_ROUNDS: usize = 5;

pub struct Checker {
    call: Call,
    dir: TaskDir,
    record: Record,
    path: Option<String>,
    cursor: Option<Cursor>,
    uses_browser: bool,
    wants_screenshot: bool,
    began: (Instant, Timestamp),
    /// Edits up to this time have had a good verdict, or the caller has left them behind.
    settled_until: Timestamp,

    history: History,
    failed_paths: FailedPaths,
    output: OutputAnalysis,
    activity: Activity,
    edits: Edits,
    users: Users,
    locator: Locator,
    outstanding: Option<Awaited>,

    servers: Vec<Server>,
    compiles_on_demand: bool,
    http: Http,
    /// For each server, the modules that its pages load only later and that an edit concerns.
    lazy_modules: HashMap<usize, Vec<String>>,
    pages: Vec<PageToLoad>,
    loads: Vec<PageLoad>,
    screenshot: Option<PathBuf>,
}

impl Checker {
    /// `path` is the request's, if it is meant for this task.
    pub fn new(
        call: Call,
        (dir, record): (TaskDir, Record),
        request: &Check,
        path: Option<String>,
    ) -> Result<Self> {
        let (cursor, failed_paths, history) =
            (request.cursor_for(&record)?, FailedPaths::read(&dir), History::read(&dir));
        let settled_until = history.last_check.filter(|_| cursor.is_some()).max(history.last_ok);
        Ok(Self {
            uses_browser: request.browser.or(record.spec().browser) != Some(false),
            wants_screenshot: request.screenshot,
            began: (Instant::now(), Timestamp::now()),
            settled_until: settled_until
                .map_or(record.started_at, |time| time.max(record.started_at)),
            output: OutputAnalysis::new(&record, cursor),
            activity: Activity::new(),
            edits: Edits::default(),
            users: Users::among(Vec::new()),
            locator: Locator {
                project: record.project.clone(),
                directories: vec![record.spec().cwd.clone()],
                ..Locator::default()
            },
            outstanding: None,
            servers: Vec::new(),
            compiles_on_demand: false,
            http: Http { has_path: path.is_some(), ..Http::default() },
            lazy_modules: HashMap::new(),
            pages: Vec::new(),
            loads: Vec::new(),
            screenshot: None,
            call,
            dir,
            record,
            path,
            cursor,
            history,
            failed_paths,
        })
    }

    /// For a caller who does not wait: takes only what the task's files already say.
    pub fn read_output(&mut self) {
        self.output.read_on(&self.record, QUICK_BYTES);
        self.outstanding = self.awaited();
    }

    /// Finds the edits, and waits until the task has taken them up.
    pub async fn await_rebuild(&mut self, deadline: Instant) -> Result<()> {
        if runs_elsewhere(&self.record).is_some() {
            return Ok(());
        }
        if self.uses_browser && self.call.caller.remote.is_none() && !self.history.pages.is_empty()
        {
            browser::warm_up(self.call.store(), &self.record.project).await;
        }
        self.find_edits(deadline).await?;
        self.settle(deadline).await
    }

    /// Requests the app's pages, and loads those with scripts in the browser.
    pub async fn observe(&mut self, project_ports: &[u16], deadline: Instant) -> Result<()> {
        for _ in 0..MAX_ROUNDS {
            if matches!(self.outstanding, Some(Awaited::Needed(_)))
                || runs_elsewhere(&self.record).is_some()
                || (self.has_failed_build() && self.path.is_none())
            {
                return Ok(());
            }
            let build = self.build();
            self.find_servers();
            if self.servers.is_empty() {
                return Ok(());
            }
            self.request_pages(deadline).await?;
            self.load_pages(project_ports, deadline).await;
            self.await_explanation(deadline).await?;
            if self.build() == build && self.failed_at().is_none() {
                return Ok(());
            }
            self.settle(deadline).await?;
            if self.build() == build {
                return Ok(());
            }
            self.http = Http { has_path: self.path.is_some(), ..Http::default() };
            (self.pages, self.loads) = (Vec::new(), Vec::new());
        }
        self.outstanding = Some(Awaited::Needed("it to stop rebuilding".into()));
        Ok(())
    }

    async fn find_edits(&mut self, deadline: Instant) -> Result<()> {
        let Record { project, started_at, .. } = self.record.clone();
        let (directory, limit) = (
            self.record.spec().cwd.clone(),
            self.halfway(deadline).min(self.began.0 + LONGEST_SEARCH),
        );
        let search = move || Edits::find(&directory, &project, started_at, limit.into_std());
        self.edits = tokio::task::spawn_blocking(search)
            .await
            .map_err(|cause| Error::internal(cause.to_string()))?;
        self.activity.sample(&self.record);
        let command = self.record.spec().command.to_string();
        let words = command.split_whitespace().take(20).map(str::to_owned);
        self.edits.learn_languages(self.activity.programs().chain(words));
        self.users = Users::among(self.edits.sources.clone());
        if !self.edits.is_incomplete {
            // The first check has no list of the files to compare with.
            if !self.history.knows_sources() {
                self.history
                    .assume_sources(self.users.named_but_absent(&self.edits.changed_folders));
            }
            self.edits.add(self.history.deletions(&self.edits.sources, started_at));
        }
        self.locator.edited = self.edits.files.iter().map(|edit| edit.path.clone()).collect();
        self.locator.sources.clone_from(&self.edits.sources);
        Ok(())
    }

    fn find_servers(&mut self) {
        self.servers = servers(&self.record, &self.activity, self.path.is_some());
        let mut directories = self.servers.iter().map(|server| &server.directory);
        self.compiles_on_demand =
            self.diagnosis().on_demand || directories.any(|it| App::at(it).is_some());
        self.locator.directories.extend(self.servers.iter().map(|server| server.directory.clone()));
        self.locator.directories.dedup();
    }

    /// Waiting that is merely wanted leaves half of the time for observing.
    fn halfway(&self, deadline: Instant) -> Instant {
        self.began.0 + (deadline - self.began.0) / 2
    }

    async fn settle(&mut self, deadline: Instant) -> Result<()> {
        loop {
            self.refresh().await?;
            self.outstanding = self.awaited();
            match &self.outstanding {
                Some(Awaited::Needed(what)) if Instant::now() < deadline => {
                    self.call.show_progress(format!("{}: waiting for {what}", self.record.name));
                }
                Some(Awaited::Wanted) if Instant::now() < self.halfway(deadline) => {}
                _ => return Ok(()),
            }
            sleep(TICK).await;
        }
    }

    async fn refresh(&mut self) -> Result<()> {
        let record = keeper::look(&self.dir).await?;
        self.record = record.ok_or_else(|| self.call.not_found(&self.record.name, ""))?;
        self.activity.sample(&self.record);
        self.output.read_on(&self.record, JUDGED_BYTES);
        Ok(())
    }

    /// When the first request failed, of the check's own or of a page's.
    fn failed_at(&self) -> Option<Timestamp> {
        let has_failed = |load: &&PageLoad| {
            load.outcome
                .as_ref()
                .is_ok_and(|it| it.answered.iter().any(|(_, status)| *status >= 500))
        };
        let own = self.http.visits.iter().find(|visit| visit.is_failure()).map(|visit| visit.at);
        own.or(self.loads.iter().find(has_failed).map(|load| load.at))
    }

    /// Gives the server time to log why a request failed, and the keeper time to store that.
    async fn await_explanation(&mut self, deadline: Instant) -> Result<()> {
        let limit = deadline.min(Instant::now() + EXPLANATION);
        loop {
            sleep(TICK).await;
            self.refresh().await?;
            if self.diagnosis().timeline.last_problem >= self.failed_at() || Instant::now() >= limit
            {
                return Ok(());
            }
        }
    }

    fn has_failed_build(&self) -> bool {
        let diagnosis = self.diagnosis();
        diagnosis.build_failed && !self.context(&diagnosis).build_problems().is_empty()
    }

    /// Tells one build from the next.
    fn build(&self) -> (u32, Option<Timestamp>) {
        (self.record.run, self.diagnosis().timeline.began)
    }

    fn diagnosis(&self) -> Diagnosis {
        self.output.analyser.diagnosis()
    }

    fn awaited(&self) -> Option<Awaited> {
        let (diagnosis, elapsed) = (&self.diagnosis(), self.began.0.elapsed());
        Snapshot {
            record: &self.record,
            diagnosis,
            edits: &self.edits,
            now: Timestamp::now(),
            elapsed,
            idle: self.activity.idle(),
        }
        .awaited()
    }
}
