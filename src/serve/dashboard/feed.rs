//! One task's output as it comes, at a pace that a page can draw.
//!
//! It is read from the log's files, so however slow the page is, the task never waits for it. A
//! page that falls behind is taken to the latest lines, and told how much it missed.

use std::{ops::ControlFlow, sync::Arc, time::Duration};

use axum::{
    Extension,
    extract::{Query, State, rejection::QueryRejection},
    response::Response,
};
use futures_util::stream;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{task::spawn_blocking, time::sleep};

use super::{Target, push};
use crate::{
    error::{Error, excerpt},
    keeper::{Follower, Interest},
    logs::{Colour, Cursor, Stream},
    remote::Route,
    serve::{App, grant::Grant, refusal::Refusal},
    store::{Record, TaskDir},
    supervisor::Logs,
    task::Timestamp,
};

/// A page begins with this many lines, and is sent no more than this at once.
const BATCH_LINES: usize = 1000;
const BATCH_BYTES: usize = 256 << 10;
/// A page that is further behind than this goes on from the last few lines.
const LONGEST_BACKLOG: u64 = 512 << 10;
const LINES_AFTER_GAP: usize = 200;
const LONGEST_LINE: usize = 8000;
const REST: Duration = Duration::from_millis(50);
const REST_PER_LINE: Duration = Duration::from_micros(250);
/// A task with no keeper can only be polled.
const REST_WHEN_ENDED: Duration = Duration::from_millis(250);

#[derive(Deserialize)]
pub struct Request {
    #[serde(flatten)]
    target: Target,
    cursor: Option<String>,
}

struct Feed {
    dir: TaskDir,
    follower: Follower,
    cursor: Option<Cursor>,
    /// The record's revision and the log's end, when all of it had been sent.
    caught_up: Option<(u64, u64)>,
    rest: Duration,
}

#[derive(Serialize)]
struct Batch {
    /// The output that was passed over before these lines.
    skipped_bytes: u64,
    lines: Vec<Row>,
    /// A line that has no end yet, such as a prompt.
    unfinished: Option<String>,
}

/// Text whose only escapes are SGR, whether it is of stderr, its time in milliseconds, and its run.
#[derive(Serialize)]
struct Row(String, bool, u64, Option<u32>);

pub async fn follow(
    State(app): State<Arc<App>>,
    Extension(grant): Extension<Grant>,
    request: Result<Query<Request>, QueryRejection>,
) -> Result<Response, Refusal> {
    let Query(Request { target, cursor }) = request.map_err(|it| Error::invalid(it.body_text()))?;
    let call = app.supervisor.own_call(&grant.passive_caller_in(&target.project)?)?;
    if let Some(route) = Route::of(&call, &Logs::new(&target.name))? {
        let (name, host) = (target.name, route.host.name);
        let message =
            format!("this task runs on {host}; `taskward logs` shows the output of {name}");
        return Err(Error::invalid(message).into());
    }
    let (dir, record) = call.find_started(&target.name).await?;
    let cursor = cursor.as_deref().map(str::parse).transpose()?;
    let follower = Follower::new(dir.clone(), record);
    let feed = Feed { dir, follower, cursor, caught_up: None, rest: Duration::ZERO };
    Ok(push(stream::unfold(feed, |mut feed| async { Some((feed.next_batch().await?, feed)) })))
}

impl Feed {
    /// `None` once the task has been purged.
    async fn next_batch(&mut self) -> Option<Value> {
        sleep(self.rest).await;
        self.await_news().await?;
        let (record, from) = (self.follower.record().clone(), self.cursor);
        let (dir, revision) = (self.dir.clone(), record.revision);
        let (batch, cursor, end) = spawn_blocking(move || read(&dir, record, from)).await.ok()?;
        (self.cursor, self.caught_up) = (Some(cursor), end.map(|end| (revision, end)));
        self.rest = REST.max(REST_PER_LINE * batch.lines.len() as u32);
        let mut message = json!(batch);
        message["cursor"] = cursor.to_string().into();
        Some(message)
    }

    async fn await_news(&mut self) -> Option<()> {
        let Some((revision, end)) = self.caught_up else { return Some(()) };
        loop {
            self.follower.changed(Interest::Output(end)).await.ok()?;
            let record = self.follower.record();
            if (record.revision, record.output().end()) != (revision, end) {
                return Some(());
            }
            sleep(REST_WHEN_ENDED).await;
        }
    }
}

/// The next lines, the cursor after them, and the log's end if they reach it.
fn read(dir: &TaskDir, record: Record, from: Option<Cursor>) -> (Batch, Cursor, Option<u64>) {
    let output = record.output();
    // Read after the log, so that it knows of every run in that.
    let latest = dir.read().ok().flatten().filter(|it| it.log.id == record.log.id);
    let record = &latest.unwrap_or(record);
    let (start, skipped_bytes) = match from.filter(|cursor| cursor.belongs_to(&record.log)) {
        None => (output.last_lines_start(0, BATCH_LINES), 0),
        Some(cursor) if output.end().saturating_sub(cursor.offset()) > LONGEST_BACKLOG => {
            match output.last_lines_start(cursor.offset(), LINES_AFTER_GAP) {
                start if start.offset() > cursor.offset() => {
                    (start, start.offset() - cursor.offset())
                }
                _ => (cursor, 0),
            }
        }
        Some(cursor) => (cursor, 0),
    };
    let (mut lines, mut bytes, mut is_full) = (Vec::new(), 0, false);
    let cursor = output.lines(start, Colour::Keep, |line| {
        let (text, is_stderr) = (excerpt(&line.text, LONGEST_LINE), line.stream == Stream::Stderr);
        bytes += text.len();
        lines.push(Row(text, is_stderr, line.at.millis(), run_at(record, line.at)));
        is_full = lines.len() >= BATCH_LINES || bytes >= BATCH_BYTES;
        if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    let unfinished = if is_full { None } else { output.unfinished() };
    (Batch { skipped_bytes, lines, unfinished }, cursor, (!is_full).then(|| output.end()))
}

/// `None` for a run that is too old for the record's history.
fn run_at(record: &Record, time: Timestamp) -> Option<u32> {
    let past = record.history.iter().map(|ending| (ending.run, ending.started_at));
    let mut runs = [(record.run, record.started_at)].into_iter().chain(past);
    runs.find(|&(_, started_at)| started_at <= time).map(|(run, _)| run)
}
