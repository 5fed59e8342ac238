//! Reading a task's output: one page, or step by step for a follower.

use std::time::Duration;

use tokio::time::timeout;

use crate::{
    api::{Batch, Hint, LogPage, Logs, ReadOutput, Seen, Task},
    context::{Call, FoundTask, RunEnd},
    error::Result,
    keeper::{self, Follower, Interest, Request},
    logs::Text,
    store::{Record, TaskDir},
    view::{self, log_page},
};

/// The files alone give an answer, so a suspended keeper is not waited for.
const KEEPER_TIMEOUT: Duration = Duration::from_millis(500);

pub async fn logs(call: &Call, request: &Logs) -> Result<LogPage> {
    let FoundTask::Started(dir, record) = call.find(&request.name).await? else {
        return Ok(never_started(call, request));
    };
    let record = with_unstored_output(call, &dir, *record).await;
    let page = log_page(call, request, &record)?;
    if !page.more {
        call.mark_output_read(RunEnd::of(&dir, &record, request.run_of(&record)).as_ref());
    }
    Ok(page)
}

/// Reads one task's output. It stays with that task, whatever its name comes to mean.
pub enum OutputReader {
    Started(TaskDir, Box<Follower>),
    Declared(Box<Task>),
}

impl OutputReader {
    pub async fn open(call: &Call, name: &str) -> Result<Self> {
        Ok(match call.find(name).await? {
            FoundTask::Started(dir, record) => {
                let record = with_unstored_output(call, &dir, *record).await;
                Self::Started(dir.clone(), Follower::new(dir, record).into())
            }
            FoundTask::Declared(name, spec) => {
                Self::Declared(Task::declared(call, &call.project, &name, &spec).into())
            }
        })
    }

    /// Safe to cancel.
    pub async fn read(&mut self, call: &Call, read: &ReadOutput) -> Result<Batch> {
        let (dir, follower) = match self {
            Self::Started(dir, follower) => (dir, follower),
            Self::Declared(task) => {
                let page = never_started(call, &read.logs);
                return Ok(Batch { page, states: vec![(**task).clone()], ..Batch::default() });
            }
        };
        let reader = loop {
            let record = follower.record();
            let reader = record.output();
            let now =
                Seen { revision: record.revision, state: record.state, log_end: reader.end() };
            if read.after == Some(now) {
                call.await_change(follower, Interest::Output(now.log_end)).await?;
            } else if dir.read().ok().flatten().is_some_and(|later| later.run > record.run) {
                // The log may hold a run that the record does not know of yet.
                follower.reread()?;
            } else {
                break reader;
            }
        };
        let record = follower.record();
        let batch = view::batch(call, read, record, &reader)?;
        if !batch.page.more {
            call.mark_output_read(RunEnd::of(dir, record, read.logs.run_of(record)).as_ref());
        }
        Ok(batch)
    }
}

/// The record as the keeper has it. Only the keeper knows of output that it could not store.
async fn with_unstored_output(call: &Call, dir: &TaskDir, record: Record) -> Record {
    if !record.state.is_alive() || call.caller.is_passive {
        return record;
    }
    let reply = timeout(KEEPER_TIMEOUT, keeper::ask(dir, &Request::Touch)).await;
    reply.ok().and_then(|it| it.ok()?.into_record().ok()?).unwrap_or(record)
}

fn never_started(call: &Call, request: &Logs) -> LogPage {
    LogPage {
        hint: Some(call.word(Hint::NeverStarted)),
        ..request.page(Text::Merged(String::new()))
    }
}
