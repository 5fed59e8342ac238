//! A task's output from a host, step by step, for a follower.

use std::time::Duration;

use tokio::time::sleep;

use super::{
    exchange::exchange,
    forward::{forward, message_with_entry, record_task},
    registry::{Claim, RemoteTasks},
    route::Route,
    session::Mode,
};
use crate::{
    api::{
        Batch, Hint, Line, Logs, MAX_LINES, MAX_PAGE_BYTES, Operation, Place, ReadOutput, Seen,
        Status, Wait,
        relay::{Ask, decode},
    },
    context::Call,
    error::Result,
    task::Timestamp,
};

/// A wait for any line ends at once on an unfinished one, or on a task in backoff.
const POLL_PAUSE: Duration = Duration::from_millis(200);

pub struct OutputReader {
    route: Route,
    /// The host cannot answer [`Ask::Read`], so it is asked through the tools.
    uses_tools: bool,
}

impl OutputReader {
    pub fn new(route: Route) -> Self {
        Self { uses_tools: route.mode == Some(Mode::Shell), route }
    }

    pub async fn read(&mut self, call: &Call, read: &ReadOutput) -> Result<Batch> {
        if !self.uses_tools
            && let Some(batch) = self.read_directly(call, read.clone()).await?
        {
            return Ok(batch);
        }
        self.uses_tools = true;
        self.read_through_tools(call, read).await
    }

    async fn read_directly(&self, call: &Call, mut read: ReadOutput) -> Result<Option<Batch>> {
        let Route { host, cwd, mode, .. } = &self.route;
        read.logs.place = Place { cwd: cwd.clone(), host: None };
        let (is_previous, message) =
            (read.logs.previous, message_with_entry(call, &self.route, Ask::Read(read))?);
        let (sent, mode) = exchange(call, host, *mode, message, &|_, _, _| {}).await?;
        let mut batch: Option<Batch> = decode(sent.value)?;
        if let Some((task, earlier)) =
            batch.as_mut().and_then(|batch| batch.states.split_last_mut())
        {
            let address = record_task(call, host, mode, &sent.project, task, Claim::Saw)?;
            earlier.iter_mut().for_each(|task| address.label(task, &host.name));
            let entry = RemoteTasks::of(call)
                .entry_dir(&host.name, &address)
                .entry()
                .filter(|_| !is_previous);
            call.mark_output_read(entry.and_then(|it| it.run_end(call.store(), task)).as_ref());
        }
        Ok(batch)
    }

    /// The state is asked for first, so that the page holds all the output of a task that has ended.
    async fn read_through_tools(&self, call: &Call, read: &ReadOutput) -> Result<Batch> {
        let Logs { name, cursor, tail, max_bytes, .. } = &read.logs;
        let task = if let Some(seen) = read.after {
            sleep(if seen.state.is_active() { POLL_PAUSE } else { 10 * POLL_PAUSE }).await;
            let any_line =
                Wait { pattern: Some("^".into()), cursor: cursor.clone(), ..Wait::new(name) };
            self.perform(call, any_line).await?.task
        } else {
            self.perform(call, Status::new(name)).await?.task.summary
        };
        // Times put the lines of several tasks in order, but a shell does not know them.
        let timestamps = read.logs.timestamps || self.route.mode != Some(Mode::Shell);
        let request = Logs {
            merged: true,
            timestamps,
            tail: tail.map(|lines| lines.clamp(1, MAX_LINES)),
            max_bytes: max_bytes.or(Some(MAX_PAGE_BYTES)),
            ..read.logs.clone()
        };
        let mut page = self.perform(call, request).await?;
        let lines = split_lines(&page.output.take().unwrap_or_default(), timestamps);
        if cursor.is_none() && *tail > Some(MAX_LINES) && lines.len() >= MAX_LINES as usize {
            page.hint = Some(call.word(Hint::LinesLimited(MAX_LINES)));
        }
        let seen = (!page.more).then_some(Seen { revision: 0, state: task.state, log_end: 0 });
        let states = Vec::from_iter(seen.map(|_| task));
        Ok(Batch { page, lines, states, seen, ..Batch::default() })
    }

    async fn perform<O: Operation>(&self, call: &Call, request: O) -> Result<O::Answer> {
        forward(call, &self.route, request.into()).await?.try_into()
    }
}

fn split_lines(text: &str, has_times: bool) -> Vec<Line> {
    let mut at = Timestamp::now();
    let line = |line: &str| {
        let timed = line
            .split_once(' ')
            .filter(|_| has_times)
            .and_then(|(time, rest)| Some((time.to_owned().try_into().ok()?, rest)));
        let (time, text) = timed.unwrap_or((at, line));
        at = time;
        Line { text: text.into(), is_stderr: false, at, run: None }
    };
    text.lines().map(line).collect()
}
