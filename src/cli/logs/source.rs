//! Where one task's output comes from.

use std::time::Duration;

use tokio::time::sleep;

use crate::{
    error::Result,
    keeper::{Follower, Interest},
    logs::{Colour, Query, Reader, Text},
    store::TaskDir,
    supervisor::{Call, Caller, LogPage, Logs, Status, Supervisor, Task, Wait},
};

/// More than any log holds, with room for sums.
const UNBOUNDED_BYTES: usize = usize::MAX / 1024;
/// The most that one operation gives.
const MOST_LINES: u32 = 1000;
const MOST_BYTES: usize = 32 * 1024;
/// A wait ends at once on an unfinished line, or on a task in backoff.
const WAIT_PAUSE: Duration = Duration::from_millis(200);

pub enum Source {
    /// A task of this machine: in colour, with no budget, and with events from its keeper.
    Files(Box<Files>),
    /// Any other, through the operations that reach every host.
    Operations(Box<Operations>),
}

pub struct Files {
    call: Call,
    dir: TaskDir,
    follower: Follower,
    read_to: u64,
}

pub struct Operations {
    supervisor: Supervisor,
    caller: Caller,
    /// As the last wait left it.
    task: Option<Task>,
}

impl Source {
    pub async fn open(supervisor: &Supervisor, caller: &Caller, request: &Logs) -> Self {
        match Files::open(supervisor, caller, request).await {
            Some(files) => Self::Files(Box::new(files)),
            None => Self::Operations(Box::new(Operations {
                supervisor: supervisor.clone(),
                caller: caller.clone(),
                task: None,
            })),
        }
    }

    pub async fn page(&mut self, request: &Logs) -> Result<LogPage> {
        match self {
            Self::Files(files) => files.page(request).await,
            Self::Operations(it) => {
                let wants_more = request.cursor.is_none() && request.tail > Some(MOST_LINES);
                let request = Logs {
                    merged: true,
                    tail: request.tail.map(|lines| lines.clamp(1, MOST_LINES)),
                    max_bytes: request.max_bytes.or(Some(MOST_BYTES)),
                    ..request.clone()
                };
                let mut page = it.supervisor.perform_for(&it.caller, request).await?;
                let lines = page.output.as_deref().unwrap_or_default().lines().count();
                if wants_more && lines >= MOST_LINES as usize {
                    page.hint = Some(format!("Only the last {MOST_LINES} lines can be shown."));
                }
                Ok(page)
            }
        }
    }

    /// The task as it was last seen, after how it stood at the end of each run from `first_run` on.
    pub async fn states(&mut self, request: &Logs, first_run: Option<u32>) -> Result<Vec<Task>> {
        match self {
            Self::Files(files) => {
                let record = files.follower.record();
                let runs = first_run.unwrap_or(record.run).min(record.run)..=record.run;
                let known =
                    runs.filter(|&run| run == record.run || record.ended_run(run).is_some());
                Ok(known
                    .map(|run| Task::of(&files.call, &record.clone().at_end_of_run(run)))
                    .collect())
            }
            Self::Operations(it) => {
                if it.task.is_none() {
                    let place = request.place.clone();
                    let status = Status { name: request.name.clone(), place };
                    let report = it.supervisor.perform_for(&it.caller, status).await?;
                    it.task = Some(report.task.summary);
                }
                Ok(it.task.iter().cloned().collect())
            }
        }
    }

    /// Returns when there may be output after the request's cursor, or another state.
    pub async fn changed(&mut self, request: &Logs) -> Result<()> {
        match self {
            Self::Files(files) => files.follower.changed(Interest::Output(files.read_to)).await,
            Self::Operations(it) => {
                sleep(WAIT_PAUSE).await;
                let any_line = Wait {
                    pattern: Some("^".into()),
                    cursor: request.cursor.clone(),
                    place: request.place.clone(),
                    ..Wait::new(&request.name)
                };
                it.task = Some(it.supervisor.perform_for(&it.caller, any_line).await?.task);
                Ok(())
            }
        }
    }
}

impl Files {
    /// `None` leaves every other case, and every refusal, to the operations.
    async fn open(supervisor: &Supervisor, caller: &Caller, request: &Logs) -> Option<Self> {
        if request.place.host.is_some() || request.max_bytes.is_some() {
            return None;
        }
        let call = supervisor.call(caller, &request.place).ok()?;
        let (dir, record) = call.find_started(&request.name).await.ok()?;
        let has_moved = call.declarations().get(&record.name).is_some_and(|it| it.host.is_some());
        let is_here =
            record.state.is_active() || (!has_moved && record.log.newest_file().is_some());
        let follower = Follower::new(dir.clone(), record);
        is_here.then_some(Self { call, dir, follower, read_to: 0 })
    }

    /// Holds no run that the record does not know of, so that an end is told before what follows it.
    fn output(&mut self) -> Reader {
        loop {
            let reader = self.follower.record().output();
            match self.dir.read() {
                Ok(Some(later)) if later.run > self.follower.record().run => {
                    self.follower = Follower::new(self.dir.clone(), later);
                }
                _ => return reader,
            }
        }
    }

    async fn page(&mut self, request: &Logs) -> Result<LogPage> {
        let reader = self.output();
        let record = self.follower.record();
        let (query, run) = Logs { tail: None, merged: true, ..request.clone() }.query(record)?;
        let page = reader.query(&Query {
            lines: request.tail.map_or(query.lines, |lines| lines.max(1) as usize),
            max_bytes: UNBOUNDED_BYTES,
            colour: if console::colors_enabled() { Colour::Keep } else { Colour::Drop },
            ..query
        });
        if request.cursor.is_none() {
            self.call.touch(&self.dir, record).await;
        }
        if !page.more {
            self.read_to = reader.end();
            self.call.observe(&self.dir, record, run);
        }
        Ok(LogPage {
            hint: page.hint(),
            output: if let Text::Merged(text) = page.text { Some(text) } else { None },
            unfinished: page.unfinished,
            cursor: Some(page.cursor.to_string()),
            truncated: page.truncated,
            more: page.more,
            skipped_bytes: Some(page.skipped_bytes).filter(|&bytes| bytes > 0),
            ..LogPage::default()
        })
    }
}
