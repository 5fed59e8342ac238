//! The stream of several tasks' lines and ends, across restarts.

use std::{collections::HashMap, time::Duration};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use indexmap::IndexMap;
use tokio::time::{Instant, sleep_until};

use super::{
    Caller, Supervisor,
    feed::Feed,
    watch_tasks::{Projects, TaskChanges},
};
use crate::{
    api::{Batch, LogPage, Logs, Overview, ReadOutput, Task},
    context::Call,
    error::{Error, ErrorCode, Result},
    task::{Name, Spec, State, Timestamp},
};

/// Once all tasks have ended, how long one that a reload is about to start is waited for.
const RELOAD_WAIT: Duration = Duration::from_secs(3);

/// A task to follow.
pub struct Subscription {
    pub read: ReadOutput,
    /// How the follower last heard of the task, so that it is not told the same again.
    pub known: Option<Task>,
}

pub struct Following {
    call: Call,
    first: Vec<Batch>,
    /// Each gives its feed back with the next batches.
    live: FuturesUnordered<BoxFuture<'static, (Feed, Result<Vec<Batch>>)>>,
    /// Where to go on, should a task that has ended start again.
    ended: HashMap<String, ReadOutput>,
    /// Every followed name, with its task as it was last seen.
    known: IndexMap<String, Option<Task>>,
    /// How to read the project's tasks that start later, if they are to be followed too.
    new_tasks: Option<ReadOutput>,
    /// Absent where the tasks are those of a directory on a host.
    changes: Option<TaskChanges>,
    began: Timestamp,
    last_ended: Instant,
}

impl Supervisor {
    /// Follows tasks in one place. Fails if the first lines of any of them cannot be read.
    pub(crate) async fn follow(
        &self,
        caller: &Caller,
        subscriptions: Vec<Subscription>,
        new_tasks: Option<ReadOutput>,
    ) -> Result<Following> {
        let place = subscriptions.first().map(|it| it.read.logs.place.clone()).unwrap_or_default();
        let call = self.call_at(caller, &place)?;
        let mut following = Following {
            changes: place.host().is_none().then(|| TaskChanges::new(call.clone(), Projects::Own)),
            call,
            first: Vec::new(),
            live: FuturesUnordered::new(),
            ended: HashMap::new(),
            known: IndexMap::new(),
            new_tasks,
            began: Timestamp::now(),
            last_ended: Instant::now(),
        };
        for Subscription { read, known } in subscriptions {
            let first_run = known.as_ref().and_then(|task| task.run);
            following.known.insert(read.logs.name.clone(), known);
            let mut feed = Feed::new(following.call.clone(), ReadOutput { first_run, ..read });
            let batches = feed.next_batches().await?;
            let batches = following.accept_batches(feed, batches);
            following.first.extend(batches);
        }
        Ok(following)
    }
}

impl Following {
    /// The next batches, whose `states` are only those that are news. `None` once all of the tasks
    /// have ended. Safe to cancel.
    pub async fn next(&mut self) -> Result<Option<Vec<Batch>>> {
        if !self.first.is_empty() {
            return Ok(Some(std::mem::take(&mut self.first)));
        }
        loop {
            if self.live.is_empty()
                && let Some(Ok(overview)) = self.changes.as_mut().map(TaskChanges::look)
            {
                self.follow_started(overview);
            }
            if self.live.is_empty() && !self.expects_reload() {
                return Ok(None);
            }
            let expects_starts = self.new_tasks.is_some() || !self.ended.is_empty();
            let changed =
                async { self.changes.as_mut().filter(|_| expects_starts)?.next().await.ok() };
            tokio::select! {
                Some((feed, outcome)) = self.live.next() => {
                    return match outcome {
                        Ok(batches) => Ok(Some(self.accept_batches(feed, batches))),
                        Err(error) if self.live.is_empty() => Err(error),
                        Err(error) => Ok(Some(vec![self.drop_feed(feed, error)])),
                    };
                }
                Some(overview) = changed => self.follow_started(overview),
                () = sleep_until(self.last_ended + RELOAD_WAIT), if self.live.is_empty() => {}
            }
        }
    }

    /// The tasks as they were last seen.
    pub fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.known.values().flatten()
    }

    /// Keeps of the batches' states those that are news, and goes on reading unless the task is over.
    fn accept_batches(&mut self, feed: Feed, mut batches: Vec<Batch>) -> Vec<Batch> {
        let known = self.known.entry(feed.read.logs.name.clone()).or_default();
        for batch in &mut batches {
            batch.states.retain(|task| is_news(known.replace(task.clone()), task));
        }
        if feed.is_live() {
            self.start_reading(feed);
        } else {
            self.ended.insert(feed.read.logs.name.clone(), feed.read);
            self.note_end();
        }
        batches
    }

    /// Drops a feed that has failed, and gives the batch that says why.
    fn drop_feed(&mut self, feed: Feed, error: Error) -> Batch {
        let name = feed.read.logs.name;
        if error.code == ErrorCode::NotFound {
            // It was purged, so a later task of its name is a newcomer.
            self.known.shift_remove(&name);
        } else {
            self.known.insert(name.clone(), None);
        }
        self.note_end();
        Batch {
            page: LogPage { name, hint: Some(error.message), ..LogPage::default() },
            ..Batch::default()
        }
    }

    fn note_end(&mut self) {
        self.last_ended = Instant::now();
        // The task may have started again before this, in a change that was passed over.
        self.changes.iter_mut().for_each(TaskChanges::repeat);
    }

    fn start_reading(&mut self, mut feed: Feed) {
        self.live.push(
            async {
                let outcome = feed.next_batches().await;
                (feed, outcome)
            }
            .boxed(),
        );
    }

    /// Begins to read the tasks that have started again, or for the first time.
    fn follow_started(&mut self, overview: Overview) {
        let (own, began) = (self.call.project.clone(), Some(self.began.to_string()));
        let projects = overview.projects.into_iter().filter(|it| it.path == own);
        for task in projects.flat_map(|it| it.declared.into_iter().chain(it.inline)) {
            let read = match self.known.get_mut(&task.name) {
                Some(Some(last)) if last.started_at < task.started_at => {
                    let is_same_log = last.host == task.host && last.run < task.run;
                    let Some(read) = self.ended.remove(&task.name) else { continue };
                    if is_same_log {
                        ReadOutput { after: None, ..read }
                    } else {
                        self.read_from_start(read, &task)
                    }
                }
                None if task.started_at >= began
                    && let Some(read) = self.new_tasks.clone() =>
                {
                    self.read_from_start(read, &task)
                }
                _ => continue,
            };
            self.start_reading(Feed::new(self.call.renewed(), read));
        }
    }

    /// Changes `read` to give all that `task` has printed since the following began.
    fn read_from_start(&mut self, read: ReadOutput, task: &Task) -> ReadOutput {
        self.known.insert(task.name.clone(), None);
        let logs =
            Logs { name: task.name.clone(), cursor: None, tail: Some(u32::MAX), ..read.logs };
        ReadOutput { logs, form: read.form, since: Some(self.began), ..ReadOutput::default() }
    }

    /// Whether a reload has yet to start an entry, as it does after stopping one that was renamed.
    fn expects_reload(&self) -> bool {
        let call = self.call.renewed();
        let is_new = |(name, spec): (&Name, &Spec)| {
            spec.autostart && !self.known.contains_key(name.as_str())
        };
        self.last_ended.elapsed() < RELOAD_WAIT
            && self.new_tasks.is_some()
            && self.changes.is_some()
            && call.state().is_up()
            && call.declarations().tasks().any(is_new)
    }
}

fn is_news(known: Option<Task>, task: &Task) -> bool {
    match (known.filter(|it| it.run == task.run).map(|it| it.state), task.state) {
        (_, State::Declared | State::Queued | State::Starting | State::Stopping) => false,
        // The run's end was told with its backoff.
        (Some(State::Backoff), state) => state == State::Stopped,
        (before, state) => before != Some(state),
    }
}
