//! The check of one task: wait, ask, wait for what the asking set off, judge.

mod requests;

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{
    activity::Activity,
    edits::Edits,
    failed_paths::FailedPaths,
    judgement::{Evidence, Judgement},
    output_analysis::OutputAnalysis,
    settling::{Awaited, Snapshot},
    visit::{Reply, Visit},
};
use crate::{
    context::Call,
    diagnose::{Diagnosis, Problem},
    error::{Error, Result},
    keeper,
    logs::Cursor,
    store::{Record, TaskDir},
    task::Timestamp,
};

/// Processor use sends no events, so it is sampled.
const TICK: Duration = Duration::from_millis(30);
/// How much of the latest output is judged, and how much when the caller does not wait.
const JUDGED_BYTES: u64 = 2 << 20;
const QUICK_BYTES: u64 = 256 << 10;
/// A server may log an error after it has answered with it.
const EXPLANATION: Duration = Duration::from_millis(500);
/// Requests are made again when a rebuild overtook them, up to this many times in all.
const MAX_ROUNDS: usize = 3;

pub struct Checker {
    call: Call,
    dir: TaskDir,
    record: Record,
    path: Option<String>,
    output: OutputAnalysis,
    failed_paths: FailedPaths,
    activity: Activity,
    edits: Edits,
    /// The first is of the page.
    visits: Vec<Visit>,
    /// The faults in scripts that were served without complaint.
    unparsable: Vec<Problem>,
    began: Instant,
}

impl Checker {
    pub fn new(
        call: Call,
        dir: TaskDir,
        record: Record,
        path: Option<String>,
        cursor: Option<Cursor>,
    ) -> Self {
        let failed_paths = FailedPaths::read(&dir);
        Self {
            output: OutputAnalysis::new(&record, cursor, failed_paths.since(cursor)),
            failed_paths,
            activity: Activity::new(),
            edits: Edits::default(),
            visits: Vec::new(),
            unparsable: Vec::new(),
            began: Instant::now(),
            call,
            dir,
            record,
            path,
        }
    }

    /// With no deadline, judges only what the task's files already say.
    pub async fn run(mut self, deadline: Option<Instant>) -> Result<Judgement> {
        let outstanding = match deadline {
            Some(deadline) => self.investigate(deadline).await?,
            None => {
                self.output.read_on(&self.record, QUICK_BYTES);
                self.snapshot(&self.diagnosis()).awaited()
            }
        };
        self.output.finish(&self.record);
        let diagnosis = self.diagnosis();
        self.remember(&diagnosis);
        let evidence = Evidence {
            snapshot: self.snapshot(&diagnosis),
            visits: &self.visits,
            unparsable: &self.unparsable,
            has_path: self.path.is_some(),
            outstanding,
        };
        Ok(evidence.judge(self.output.cursor))
    }

    /// Stores for the next check what became of the caller's paths.
    fn remember(&self, diagnosis: &Diagnosis) {
        let cured = self.output.recalled.iter().filter(|it| !diagnosis.failing.contains(it));
        // A failed build or a lost listener is no fault of the path's.
        let failed = self.visits.first().filter(|page| {
            let is_its_fault = !diagnosis.build_failed && !matches!(page.reply, Reply::Failed(_));
            self.path.is_some() && page.is_failure() && is_its_fault
        });
        self.failed_paths.update(cured, failed.map(|page| (page.request(), self.output.cursor)));
    }

    /// Returns what was still awaited when the time ran out.
    async fn investigate(&mut self, deadline: Instant) -> Result<Option<Awaited>> {
        self.find_edits().await?;
        // Waiting that is merely wanted leaves half of the time for the requests.
        let halfway = self.began + (deadline - self.began) / 2;
        let mut outstanding = self.settle(halfway, deadline).await?;
        for _ in 0..MAX_ROUNDS {
            if matches!(outstanding, Some(Awaited::Needed(_))) {
                break;
            }
            let asked_of = self.build();
            self.ask(deadline).await?;
            if self.visits.is_empty() {
                break;
            }
            self.await_explanation(deadline).await?;
            outstanding = self.settle(halfway, deadline).await?;
            if self.build() == asked_of {
                break;
            }
            self.visits.clear();
            self.unparsable.clear();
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
            let awaited = self.snapshot(&self.diagnosis()).awaited();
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
        let record = keeper::look(&self.dir).await?;
        self.record = record.ok_or_else(|| self.call.not_found(&self.record.name, ""))?;
        self.activity.sample(&self.record);
        self.output.read_on(&self.record, JUDGED_BYTES);
        Ok(())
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

    /// Tells one build from the next.
    fn build(&self) -> (u32, Option<Timestamp>) {
        (self.record.run, self.diagnosis().timeline.began)
    }

    fn diagnosis(&self) -> Diagnosis {
        self.output.analyser.diagnosis()
    }

    fn snapshot<'a>(&'a self, diagnosis: &'a Diagnosis) -> Snapshot<'a> {
        Snapshot {
            record: &self.record,
            diagnosis,
            edits: &self.edits,
            now: Timestamp::now(),
            elapsed: self.began.elapsed(),
            idle: self.activity.idle(),
        }
    }
}
