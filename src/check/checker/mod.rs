//! The check of one task: wait for the rebuild, observe the app, and collect the evidence.

mod modules;
mod requests;

use std::{collections::HashMap, path::PathBuf, time::Duration};

use tokio::time::{Instant, sleep};

use super::{
    activity::Activity,
    edits::Edits,
    evidence::{
        Browser, Context, Evidence, Freshness, Http, Log, PageLoad, Processes, Source, built_at,
    },
    failed_paths::FailedPaths,
    history::History,
    locate::Locator,
    output_analysis::OutputAnalysis,
    page_loads::{Site, screenshot_path},
    routing::App,
    servers::{Server, servers},
    settling::{Awaited, Snapshot},
    users::Users,
    verdict::{Finding, weigh},
    visit::{Purpose, Reply, Visit},
};
use crate::{
    api::{Check, Hint, PageToLoad, Verdict},
    browser::{self, Unavailable},
    context::{Call, is_stale},
    diagnose::Diagnosis,
    error::{Error, Result, excerpt},
    keeper,
    logs::Cursor,
    store::{Record, TaskDir},
    task::{Name, Timestamp},
    view::output::patterns,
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
const MAX_ROUNDS: usize = 3;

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
    /// `path` is the request's, if it is meant for this task.
    pub fn new(
        call: Call,
        (dir, record): (TaskDir, Record),
        request: &Check,
        path: Option<String>,
    ) -> Result<Self> {
        let (cursor, failed_paths, history) =
            (request.cursor_for(&record)?, FailedPaths::read(&dir), History::read(&dir));
        let settled_until = if cursor.is_some() { history.last_check } else { history.last_ok };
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
                || (self.has_failed_build() && self.path.is_none())
            {
                break;
            }
            let build = self.build();
            self.find_servers();
            if self.servers.is_empty() {
                break;
            }
            self.request_pages(deadline).await?;
            self.load_pages(project_ports, deadline).await;
            self.await_explanation(deadline).await?;
            if self.build() == build && self.failed_at().is_none() {
                break;
            }
            self.settle(deadline).await?;
            if self.build() == build {
                break;
            }
            self.http = Http { has_path: self.path.is_some(), ..Http::default() };
            (self.pages, self.loads) = (Vec::new(), Vec::new());
        }
        Ok(())
    }

    /// When the task last started or built.
    pub fn built_at(&self) -> Timestamp {
        built_at(&self.context(&self.diagnosis()))
    }

    /// `others_built_at` is when another of the checked tasks last started or built.
    pub fn judge(mut self, others_built_at: Option<Timestamp>, has_observed: bool) -> Judgement {
        self.output.finish(&self.record);
        let mut evidence = self.evidence(has_observed);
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
        let last_edit = self.edits.after(self.settled_until).next();
        if finding.verdict == Verdict::Broken && finding.problems.iter().all(|it| it.file.is_none())
        {
            finding.hint =
                finding.hint.or(last_edit
                    .map(|it| Hint::LastEditWas(excerpt(&self.locator.shown(&it.path), 80))));
        }
        if has_observed {
            self.remember(finding.verdict);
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
        let last_load = self
            .loads
            .iter()
            .filter(|it| it.outcome.as_ref().is_ok_and(|it| !it.faults.is_empty()))
            .map(|_| Timestamp::now())
            .next();
        let log = Log {
            has_gap: self.output.has_gap,
            own_browser_until: last_load.or(self.history.last_browser_fault),
        };
        let serves_modules = |server: usize| {
            self.http.visits.iter().any(|it| it.server == server && it.has_scripts())
        };
        let plain_servers = self.servers.iter().enumerate().filter(|(index, _)| {
            diagnosis.on_demand && !serves_modules(*index) && self.servers.len() > 1
        });
        let freshness = Freshness {
            users: &self.users,
            locator: &self.locator,
            plain_servers: plain_servers.map(|(_, server)| server).collect(),
            command_lines: &command_lines,
            is_stale: is_stale(&self.call, &self.record),
        };
        let mut sources: Vec<&dyn Source> = vec![&self.http, &Processes, &browser, &log];
        if has_observed {
            sources.push(&freshness);
        }
        sources.iter().flat_map(|source| source.evidence(&context)).collect()
    }

    fn context<'a>(&'a self, diagnosis: &'a Diagnosis) -> Context<'a> {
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
    fn remember(&mut self, verdict: Verdict) {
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
        let history = &mut self.history;
        history.last_check = Some(self.began.1);
        history.last_ok =
            history.last_ok.max(history.last_check.filter(|_| verdict == Verdict::Ok));
        history.last_browser_fault =
            faulty_load.map(|_| Timestamp::now().plus(EXPLANATION)).or(history.last_browser_fault);
        history.write(&self.dir);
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

    async fn load_pages(&mut self, project_ports: &[u16], deadline: Instant) {
        let is_wanted = |(position, it): &(usize, &Visit)| {
            it.has_scripts() || (self.wants_screenshot && *position == 0 && it.is_shown_page())
        };
        let mut lazy_modules = self.lazy_modules.clone();
        let page = |(_, visit): (usize, &Visit)| PageToLoad {
            task: self.record.name.to_string(),
            url: visit.url.to_string(),
            lazy_modules: lazy_modules.remove(&visit.server).unwrap_or_default(),
            directory: self.locator.shown(&self.servers[visit.server].directory).into(),
            is_after_edit: self.edits.after(self.settled_until).next().is_some(),
            ignore_pattern: self.record.spec().ignore_pattern.clone(),
        };
        self.pages = self.http.visits.iter().enumerate().filter(is_wanted).map(page).collect();
        let is_decided = self.http.visits.iter().any(Visit::is_failure) && !self.wants_screenshot;
        if self.uses_browser && !is_decided && self.call.caller.remote.is_none() {
            let mut site = Site {
                call: &self.call,
                project: &self.record.project,
                homes: self.servers.iter().map(|server| server.home.clone()).collect(),
                project_ports,
                screenshot: self
                    .wants_screenshot
                    .then(|| screenshot_path(&self.call, self.record.name.as_str()))
                    .flatten(),
            };
            self.loads = site.load(&self.pages, &mut self.history.pages, deadline).await;
            self.screenshot = site.screenshot;
        }
        let has_no_browser = self
            .loads
            .first()
            .is_none_or(|it| matches!(it.outcome, Err(Unavailable::NotInstalled)));
        if has_no_browser && !is_decided {
            self.parse_scripts().await;
        }
        for (request, status) in
            self.loads.iter().flat_map(|it| &it.outcome).flat_map(|it| &it.answered)
        {
            if *status < 500 {
                self.output.analyser.note_answer(request, *status);
            }
        }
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
            if self.diagnosis().timeline.faulted >= self.failed_at() || Instant::now() >= limit {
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
