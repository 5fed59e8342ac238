//! Looking at jobs that `sh` keeps, and waiting for them. A shell has no events, so waits look again.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use super::{
    Attempt,
    job::{Job, Key},
};
use crate::{
    api::{
        DEFAULT_WAIT_SECS, Hint, List, Listing, LogPage, Logs, Outcome, QUIET, Report, Status,
        Until, Wait, Waited, deadline, legend, parse_cursor,
        relay::{Address, Watched},
    },
    error::Result,
    logs::Cursor,
    remote::session::SessionError,
    store::{AfterEnd, Event, EventKind, Position},
    task::{Kind, State},
    view::log_page,
};

const MIN_POLL: Duration = Duration::from_millis(20);
const MAX_POLL: Duration = Duration::from_millis(500);
const FORWARDER_POLL: Duration = Duration::from_secs(1);

impl Attempt<'_> {
    pub async fn list(&mut self, request: List) -> Result<Listing, SessionError> {
        let key = if request.all { Key::default() } else { Key::project(&self.at.project) };
        let jobs = self.shell.jobs(&key).await?;
        let mut tasks: Vec<_> = jobs.iter().map(|job| job.task(self.call)).collect();
        tasks.retain(|task| request.admits(task) && (request.all || task.state != State::Stopped));
        Ok(Listing { legend: legend(&tasks), tasks, config_error: None, hint: None })
    }

    pub async fn status(&mut self, request: Status) -> Result<Report, SessionError> {
        let job = self.find(&request.name).await?;
        Ok(Report::of(job.task(self.call), Some(&self.record(&job).await?)))
    }

    pub async fn logs(&mut self, request: Logs) -> Result<LogPage, SessionError> {
        if request.since.is_some() {
            return Err(self.needs_taskward("--since"));
        }
        let job = self.find(&request.name).await?;
        let mut page = log_page(self.call, &request, &self.record(&job).await?)?;
        if request.timestamps && request.cursor.is_none() {
            page.hint = Some(self.call.word(Hint::TimesAreOfFetching));
        }
        Ok(page)
    }

    pub async fn wait(&mut self, request: Wait) -> Result<Waited, SessionError> {
        let (pattern, deadline) =
            (request.pattern()?, deadline(request.wait_secs, DEFAULT_WAIT_SECS)?);
        let mut job = self.find(&request.name).await?;
        let mut record = self.record(&job).await?;
        let cursor = parse_cursor(request.cursor.as_deref(), &record)?;
        let mut searched = cursor.unwrap_or_else(|| Cursor::at(&record.log, record.log_start));
        let (began, mut last_output) = (Instant::now(), (record.log_end, Instant::now()));
        let outcome = loop {
            if let Some(pattern) = &pattern {
                let found = record.output().find(pattern, searched);
                if let Some(line) = found.line {
                    return Ok(Waited::matched(job.task(self.call), &line, found.resume));
                }
                searched = found.resume;
            }
            if record.log_end != last_output.0 {
                last_output = (record.log_end, Instant::now());
            }
            match request.until() {
                _ if !job.is_alive() => break Outcome::Exited,
                Until::Ready => return Err(self.needs_taskward("readiness")),
                Until::Quiet if last_output.1.elapsed() >= QUIET => break Outcome::Quiet,
                _ if Instant::now() >= deadline => break Outcome::Timeout,
                Until::Exit => job = self.await_end(job, deadline).await?,
                _ => job = self.look_again(&job, began, deadline).await?,
            }
            record = self.record(&job).await?;
        };
        Ok(Waited::of(self.call, job.task(self.call), &record, outcome, cursor))
    }

    /// The job once it has ended, or as it is at `deadline`.
    pub async fn await_end(
        &mut self,
        mut job: Job,
        deadline: Instant,
    ) -> Result<Job, SessionError> {
        let began = Instant::now();
        while job.is_alive() && Instant::now() < deadline {
            job = self.look_again(&job, began, deadline).await?;
        }
        Ok(job)
    }

    async fn look_again(
        &mut self,
        last: &Job,
        began: Instant,
        deadline: Instant,
    ) -> Result<Job, SessionError> {
        self.call.show_progress(format!("{}: running", last.address().name));
        let pause = (began.elapsed() / 4).clamp(MIN_POLL, MAX_POLL);
        sleep_until(deadline.min(Instant::now() + pause)).await;
        // A run that has begun since is not the one that is waited for.
        Ok(self.look_at(last.address()).await?.up_to(last.latest.number))
    }

    /// Returns when the job is over.
    pub async fn watch(&mut self, address: &Address) -> Result<Watched, SessionError> {
        loop {
            let job = self.look_at(address).await?;
            let Some(end) = job.latest.end.clone() else {
                sleep(FORWARDER_POLL).await;
                continue;
            };
            let event = (end.state != State::Stopped).then(|| Event {
                at: job.now,
                project: address.project.clone(),
                name: address.name.clone(),
                kind: Kind::Job,
                run: job.latest.number,
                log: 0,
                conversation: None,
                news: EventKind::Ended { end, sequel: AfterEnd::None },
            });
            let (task, news) = (job.task(self.call), Vec::from_iter(event));
            return Ok(Watched { task, news, position: Position::default() });
        }
    }
}
