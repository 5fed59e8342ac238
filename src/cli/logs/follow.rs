//! Following several tasks at once.

use std::{
    collections::HashMap,
    time::{Duration, SystemTime},
};

use tokio::{
    sync::mpsc,
    task::{JoinSet, spawn_blocking},
    time::{Instant, interval},
};

use super::{Feed, feed::Entry, printer::Printer};
use crate::{
    cli::{console::output_closed, tasks::Session},
    error::{ErrorCode, Result},
    store::Record,
    supervisor::{Call, Logs, Task},
    task::Timestamp,
};

/// A task with no keeper has nobody to tell of its start.
const LOOKOUT_INTERVAL: Duration = Duration::from_millis(300);
/// How long a task that is about to start is waited for, once all others have ended.
const HANDOVER: Duration = Duration::from_secs(3);
const PAGES_QUEUED: usize = 4;

/// Which tasks join in when they start later.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Named,
    Project,
}

pub struct Following {
    pub scope: Scope,
    /// Each line begins with its task's name.
    pub is_labelled: bool,
    pub request: Logs,
}

impl Following {
    /// Prints the feeds until all of their tasks have ended, and returns those as they were last
    /// seen. Returns none if the output was closed first.
    pub async fn run(&self, session: &Session<'_>, mut feeds: Vec<Feed>) -> Result<Vec<Task>> {
        let mut lookout = Lookout::new(session, &self.request);
        let mut first = Vec::new();
        for feed in &mut feeds {
            first.extend(feed.begin().await?);
        }
        first.sort_by_key(|entry| entry.at);

        let labels = self.is_labelled.then_some(&feeds[..]);
        let mut printer = Printer::new(session.console, labels, self.request.timestamps);
        let (sender, mut pages) = mpsc::channel(PAGES_QUEUED);
        // On a thread of its own, so that a reader who pauses does not hold up Ctrl-C.
        let printing = spawn_blocking(move || {
            printer.print(first);
            while let Some(entries) = pages.blocking_recv() {
                printer.print(entries);
            }
        });
        let ended = tokio::select! {
            ended = self.attend(session, feeds, &mut lookout, sender) => ended,
            () = output_closed() => return Ok(Vec::new()),
        };
        let _ = printing.await;
        Ok(ended?.iter().filter_map(|feed| feed.known().cloned()).collect())
    }

    async fn attend(
        &self,
        session: &Session<'_>,
        feeds: Vec<Feed>,
        lookout: &mut Lookout,
        printer: mpsc::Sender<Vec<Entry>>,
    ) -> Result<Vec<Feed>> {
        let mut names: Vec<_> = feeds.iter().map(|feed| feed.name().to_owned()).collect();
        let mut live: JoinSet<_> =
            feeds.into_iter().map(|feed| follow(feed, Vec::new(), printer.clone())).collect();
        let mut ended = Vec::<Feed>::new();
        let mut ticks = interval(LOOKOUT_INTERVAL);
        let mut busy_at = Instant::now();
        while !live.is_empty()
            || (busy_at.elapsed() < HANDOVER && self.expects_more(lookout, &names))
        {
            let was_busy = !live.is_empty();
            tokio::select! {
                Some(Ok((feed, outcome))) = live.join_next() => match outcome {
                    Ok(()) => {
                        ended.push(feed);
                        lookout.seen.clear();
                    }
                    Err(error) if live.is_empty() => return Err(error),
                    Err(error) => {
                        if error.code == ErrorCode::NotFound {
                            // It was purged, so a later task of its name is a newcomer.
                            names.retain(|name| name != feed.name());
                            lookout.seen.clear();
                        }
                        let _ = printer.send(vec![feed.remark(error.message)]).await;
                    }
                },
                _ = ticks.tick() => {}
            }
            if was_busy {
                busy_at = Instant::now();
            }
            for record in lookout.changed() {
                let (name, start) = (record.name.to_string(), Some(record.started_at.to_string()));
                let is_behind = |feed: &Feed| {
                    feed.name() == name && feed.known().is_some_and(|it| it.started_at < start)
                };
                let mut feed = if let Some(place) = ended.iter().position(is_behind) {
                    let mut feed = ended.swap_remove(place);
                    feed.reopen(session, &record).await;
                    feed
                } else if self.scope == Scope::Project
                    && record.started_at >= lookout.since
                    && !names.contains(&name)
                {
                    names.push(name.clone());
                    let whole = Logs { name, tail: Some(u32::MAX), ..self.request.clone() };
                    let cursor = record.output_since(lookout.since).map(|it| it.to_string());
                    Feed::open(session, Logs { timestamps: true, cursor, ..whole }).await
                } else {
                    continue;
                };
                let first = feed.begin().await;
                let first = first.unwrap_or_else(|error| vec![feed.remark(error.message)]);
                live.spawn(follow(feed, first, printer.clone()));
            }
        }
        Ok(ended)
    }

    /// Whether a reload has yet to start an entry, as it does after stopping one that was renamed.
    fn expects_more(&self, lookout: &Lookout, followed: &[String]) -> bool {
        let call =
            lookout.call.as_ref().filter(|it| self.scope == Scope::Project && it.state().is_up());
        call.is_some_and(|call| {
            let declarations = call.supervisor.declarations(&call.project);
            declarations
                .tasks()
                .any(|(name, spec)| spec.autostart && !followed.contains(&name.to_string()))
        })
    }
}

async fn follow(
    mut feed: Feed,
    first: Vec<Entry>,
    printer: mpsc::Sender<Vec<Entry>>,
) -> (Feed, Result<()>) {
    let _ = printer.send(first).await;
    let outcome = feed.follow(&printer).await;
    (feed, outcome)
}

/// Notices the starts of the project's tasks on this machine.
struct Lookout {
    call: Option<Call>,
    since: Timestamp,
    /// When each task's folder had last changed, which spares reading the records.
    seen: HashMap<String, SystemTime>,
}

impl Lookout {
    fn new(session: &Session, request: &Logs) -> Self {
        let call = session.supervisor.call(&session.caller, &request.place).ok();
        let call = call.filter(|_| request.place.host.is_none());
        Self { call, since: Timestamp::now(), seen: HashMap::new() }
    }

    /// The records that have changed since they were last given.
    fn changed(&mut self) -> Vec<Record> {
        let dirs = self.call.iter().flat_map(|call| call.state().task_dirs().unwrap_or_default());
        let changed = dirs.filter_map(|dir| {
            let modified = dir.path().metadata().and_then(|it| it.modified()).ok()?;
            if self.seen.get(&dir.id()) == Some(&modified) {
                return None;
            }
            let record = dir.read().ok()??;
            self.seen.insert(dir.id(), modified);
            Some(record)
        });
        changed.collect()
    }
}
