//! The check of one task: wait, ask, wait for what the asking set off, judge.

use std::{pin::pin, time::Duration};

use indexmap::IndexSet;
use tokio::time::{Instant, sleep, timeout};

use super::{
    activity::Activity,
    demand,
    edits::Edits,
    judgement::{Case, Judgement},
    patience::{Awaited, LULL, Scene},
    transcript::Transcript,
    visit::{self, Reply, Visit},
};
use crate::{
    diagnose::{Demand, Diagnosis},
    error::{Error, Result},
    http::Url,
    keeper::{self, Request},
    logs::Cursor,
    store::{Record, Slot},
    supervisor::Call,
    task::Timestamp,
};

/// Processor use sends no events, so it is sampled.
const TICK: Duration = Duration::from_millis(30);
/// How much of the latest output is judged, and how much when the caller does not wait.
const JUDGED_BYTES: u64 = 2 << 20;
const GLANCED_BYTES: u64 = 256 << 10;
/// A request hangs when it has had no answer for this long.
const HANG: Duration = Duration::from_secs(10);
/// The same when the build is known to have failed, or the caller's time is up.
const SHORTEST_HANG: Duration = Duration::from_secs(1);
/// A server may log an error after it has answered with it.
const EXPLANATION: Duration = Duration::from_millis(500);
const MOST_MODULES: usize = 300;
const MODULE_BYTES: usize = 256 << 10;
/// Requests are made again when a rebuild overtook them, up to this many times in all.
const MOST_ROUNDS: usize = 3;

pub struct Inquiry {
    call: Call,
    slot: Slot,
    record: Record,
    path: Option<String>,
    transcript: Transcript,
    activity: Activity,
    edits: Edits,
    /// The first is of the page.
    visits: Vec<Visit>,
    began: Instant,
}

impl Inquiry {
    pub fn new(
        call: Call,
        slot: Slot,
        record: Record,
        path: Option<String>,
        cursor: Option<Cursor>,
    ) -> Self {
        Self {
            transcript: Transcript::new(&record, cursor),
            activity: Activity::new(),
            edits: Edits::default(),
            visits: Vec::new(),
            began: Instant::now(),
            call,
            slot,
            record,
            path,
        }
    }

    /// With no deadline, judges only what the task's files already say.
    pub async fn hold(mut self, deadline: Option<Instant>) -> Result<Judgement> {
        let outstanding = match deadline {
            Some(deadline) => self.investigate(deadline).await?,
            None => {
                self.transcript.read_on(&self.record, GLANCED_BYTES);
                self.scene(&self.diagnosis()).awaited()
            }
        };
        self.transcript.finish(&self.record);
        let diagnosis = self.diagnosis();
        let case = Case {
            scene: self.scene(&diagnosis),
            visits: &self.visits,
            has_path: self.path.is_some(),
            outstanding,
        };
        Ok(case.judge(self.transcript.cursor))
    }

    /// Returns what was still awaited when the time ran out.
    async fn investigate(&mut self, deadline: Instant) -> Result<Option<Awaited>> {
        self.find_edits().await?;
        // Waiting that is merely wanted leaves half of the time for the requests.
        let halfway = self.began + (deadline - self.began) / 2;
        let mut outstanding = self.settle(halfway, deadline).await?;
        for _ in 0..MOST_ROUNDS {
            if matches!(outstanding, Some(Awaited::Needed(_))) {
                break;
            }
            let build = |this: &Self| (this.record.run, this.diagnosis().timeline.began);
            let asked_of = build(self);
            self.ask(deadline).await?;
            if !self.visits.is_empty() {
                self.await_explanation(deadline).await?;
                outstanding = self.settle(halfway, deadline).await?;
            }
            while outstanding == Some(Awaited::Answer) && self.record.url.is_none() {
                if Instant::now() >= deadline {
                    return Ok(outstanding);
                }
                sleep(TICK).await;
                outstanding = self.settle(halfway, deadline).await?;
            }
            let is_unasked = self.visits.is_empty() && self.record.url.is_some();
            if build(self) == asked_of && !is_unasked {
                break;
            }
            self.visits.clear();
        }
        Ok(outstanding)
    }

    async fn find_edits(&mut self) -> Result<()> {
        let Record { project, started_at, .. } = self.record.clone();
        let directory = self.record.spec().cwd.clone();
        let search = move || Edits::find(&directory, &project, started_at);
        let found = tokio::task::spawn_blocking(search).await;
        self.edits = found.map_err(|cause| Error::internal(cause.to_string()))?;
        self.activity.sample(&self.record);
        let command = self.record.spec().command.to_string();
        let words = command.split_whitespace().take(20).map(str::to_owned);
        self.edits.learn_languages(self.activity.programs().chain(words));
        Ok(())
    }

    /// Waits for what is wanted until `soft`, and for what is needed until `deadline`.
    async fn settle(&mut self, soft: Instant, deadline: Instant) -> Result<Option<Awaited>> {
        loop {
            self.observe().await?;
            let awaited = self.scene(&self.diagnosis()).awaited();
            match &awaited {
                Some(Awaited::Needed(what)) if Instant::now() < deadline => {
                    self.call.show_progress(format!("{}: waiting for {what}", self.record.name));
                }
                Some(Awaited::Wanted) if Instant::now() < soft => {}
                _ => return Ok(awaited),
            }
            sleep(TICK).await;
        }
    }

    async fn observe(&mut self) -> Result<()> {
        // Where the keeper is out of reach, as in a sandbox, the file has to do.
        let looked = keeper::ask(&self.slot, &Request::Look).await.and_then(|it| it.into_record());
        let record = match looked {
            Ok(Some(record)) => Some(record),
            _ => self.slot.read()?,
        };
        self.record = record.ok_or_else(|| self.call.not_found(&self.record.name, ""))?;
        self.activity.sample(&self.record);
        self.transcript.read_on(&self.record, JUDGED_BYTES);
        Ok(())
    }

    /// Requests the page, and whatever else makes an on-demand tool compile the edits.
    async fn ask(&mut self, deadline: Instant) -> Result<()> {
        let diagnosis = self.diagnosis();
        // A token in the query may be good for one use only.
        let home = self.record.url.as_ref().and_then(|url| url.split('?').next()?.parse().ok());
        let is_settled =
            diagnosis.build_failed && diagnosis.on_demand.is_none() && self.path.is_none();
        let Some(home): Option<Url> = home.filter(|_| !is_settled) else { return Ok(()) };
        let page = self.path.as_ref().map_or(Ok(home.clone()), |path| home.join(path))?;
        let body = self.visit(&page, deadline).await?;
        match diagnosis.on_demand {
            Some(Demand::Modules) => self.load_modules(&home, &body, &diagnosis, deadline).await?,
            Some(Demand::Pages) if self.path.is_none() => {
                for route in demand::edited_pages(&self.edits, &self.record.spec().cwd) {
                    if self.visits.iter().all(|visit| visit.path != route) {
                        self.visit(&home.join(&route)?, deadline).await?;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Loads the files in doubt, and then all that the page imports, as a browser would.
    async fn load_modules(
        &mut self,
        home: &Url,
        page: &str,
        diagnosis: &Diagnosis,
        deadline: Instant,
    ) -> Result<()> {
        let directory = self.record.spec().cwd.clone();
        let named = diagnosis
            .problems()
            .iter()
            .filter_map(|it| it.file.as_ref())
            .chain(&diagnosis.unverified);
        let files: IndexSet<String> =
            (named.map(String::as_str).filter(|it| demand::is_module(it)))
                .chain(demand::edited_modules(&self.edits, &directory))
                .filter(|file| directory.join(file).is_file())
                .map(str::to_owned)
                .collect();
        let base = home.to_string().split_off(home.origin().len());
        let path_of =
            |file: &String| format!("{}/{}", base.trim_end_matches('/'), demand::escape(file));
        let mut paths: IndexSet<String> = files.iter().map(path_of).collect();
        paths.extend(demand::imports(page).map(demand::without_time));
        for index in 0..MOST_MODULES {
            let is_stuck =
                self.visits.last().is_some_and(|it| !matches!(it.reply, Reply::Status(_)));
            let Some(path) = paths.get_index(index).filter(|_| !is_stuck) else { break };
            let Ok(url) = home.join(path) else { continue };
            let code = self.visit(&url, deadline).await?;
            // What Vite does not know, it answers with the front page.
            let is_compiled = !code.trim_start().starts_with('<')
                && self.visits.last().is_some_and(|visit| visit.success().is_some());
            if let Some(file) = files.get_index(index).filter(|_| is_compiled) {
                self.transcript.analyser.note_compiled(file);
            }
            paths.extend(demand::imports(&code).map(demand::without_time));
        }
        Ok(())
    }

    /// Requests `url`, and returns the body if there may be imports in it.
    async fn visit(&mut self, url: &Url, deadline: Instant) -> Result<String> {
        let Diagnosis { on_demand, build_failed, .. } = self.diagnosis();
        let body_bytes = if on_demand == Some(Demand::Modules) { MODULE_BYTES } else { 0 };
        let (at, began) = (Timestamp::now(), Instant::now());
        self.call.show_progress(format!("{}: waiting for {url}", self.record.name));
        let mut request = pin!(visit::fetch(url, body_bytes));
        let (reply, body) = loop {
            if let Ok(answer) = timeout(TICK, &mut request).await {
                break answer;
            }
            self.activity.sample(&self.record);
            let (waited, is_late) = (began.elapsed(), Instant::now() >= deadline);
            let is_idle = self.activity.idle() >= LULL;
            let is_compiling = on_demand.is_some() && !is_idle;
            let limit = if is_late || (build_failed && is_idle) { SHORTEST_HANG } else { HANG };
            if waited >= limit && !is_compiling && (is_idle || waited >= HANG) {
                break (Reply::Hung(waited), String::new());
            } else if is_late {
                break (Reply::Pending, String::new());
            }
        };
        let visit = Visit::new(url, at, reply);
        if let Reply::Status(status @ ..500) = visit.reply {
            self.transcript.analyser.note_answer(&format!("GET {}", visit.path), status);
        }
        self.visits.push(visit);
        Ok(body)
    }

    /// Gives the server time to log why a request failed, and the keeper time to store that.
    async fn await_explanation(&mut self, deadline: Instant) -> Result<()> {
        let failed_at = self.visits.iter().find(|visit| visit.is_failure()).map(|visit| visit.at);
        let limit = deadline.min(Instant::now() + EXPLANATION);
        loop {
            sleep(TICK).await;
            self.observe().await?;
            if self.diagnosis().timeline.faulted >= failed_at || Instant::now() >= limit {
                return Ok(());
            }
        }
    }

    fn diagnosis(&self) -> Diagnosis {
        self.transcript.analyser.diagnosis()
    }

    fn scene<'a>(&'a self, diagnosis: &'a Diagnosis) -> Scene<'a> {
        Scene {
            record: &self.record,
            diagnosis,
            edits: &self.edits,
            now: Timestamp::now(),
            elapsed: self.began.elapsed(),
            idle: self.activity.idle(),
        }
    }
}
