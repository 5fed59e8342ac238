//! Notices: what has happened that one caller has not been told.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use indexmap::IndexSet;

use super::{Call, Caller, Supervisor};
use crate::{
    error::excerpt,
    store::{Event, EventKind, Mark, Position, TaskDir},
    task::{Kind, Timestamp},
};

const MOST_NOTICES: usize = 10;
/// Of what ended while nobody was connected, only this much is still news.
const MOST_OLD_EVENTS: usize = 30;
/// The rest after a look for killed keepers: about 200 times its cost.
const REST_PER_TASK: Duration = Duration::from_millis(2);

/// One conversation's place in its project's events.
pub struct Inbox {
    since: Timestamp,
    tells_of_ends: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    position: Position,
    /// For each slot, the log and the last run whose end an answer has reported.
    reported: HashMap<String, (u32, u32)>,
    config_error: Option<String>,
    next_search: Option<Instant>,
}

impl Inbox {
    pub fn new() -> Self {
        Self { since: Timestamp::now(), tells_of_ends: true, state: Mutex::default() }
    }

    /// For a caller that follows the tasks, and so sees their ends.
    pub fn without_ends() -> Self {
        Self { tells_of_ends: false, ..Self::new() }
    }

    pub(super) fn skip(&self, dir: &TaskDir, run: u32) {
        if let Ok(record) = dir.read() {
            // A task on another host has no log here, and its events say 0.
            self.state().reported.insert(dir.id(), (record.map_or(0, |it| it.log.id), run));
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn collect(&self, call: &Call) -> Vec<String> {
        let (mut state, project) = (self.state(), call.state());
        if state.next_search.is_none_or(|next| next <= Instant::now()) {
            let tasks = project.record_losses() as u32;
            state.next_search = Some(Instant::now() + REST_PER_TASK * tasks);
        }
        let events = project.events(&mut state.position);
        let (old, new): (Vec<_>, Vec<_>) = events.iter().partition(|event| event.at < self.since);
        let mut notices = IndexSet::new();
        for event in old.iter().skip(old.len().saturating_sub(MOST_OLD_EVENTS)).chain(&new) {
            let dir = event.task_dir(call.supervisor.store());
            if self.is_news(event, &dir, call, &state) {
                notices.insert(describe(event, call));
            }
        }
        let mut notices: Vec<_> = notices.into_iter().collect();
        if notices.len() > MOST_NOTICES {
            let earlier = notices.drain(..=notices.len() - MOST_NOTICES).count();
            notices.insert(
                0,
                format!("{earlier} earlier notices are left out; task_list has the states"),
            );
        }
        let error = call.declarations().error.as_ref().map(|error| error.message.clone());
        if std::mem::replace(&mut state.config_error, error.clone()) != error {
            notices.extend(
                error.map(|error| format!("the task file is invalid, and is not applied: {error}")),
            );
        }
        notices
    }

    fn is_news(&self, event: &Event, dir: &TaskDir, call: &Call, state: &State) -> bool {
        let caller = &call.caller;
        if caller.confined_to.as_ref().is_some_and(|own| *own != event.project) {
            return false;
        }
        let EventKind::Ended { .. } = event.news else { return event.at >= self.since };
        let is_missed = || {
            event.is_recent()
                && !dir.has_mark(Mark::Seen, event.run)
                && !dir.has_mark(Mark::Notified, event.run)
                && !event.is_purged(dir)
        };
        let is_news = self.tells_of_ends
            && state.reported.get(&dir.id()) != Some(&(event.log, event.run))
            && (event.kind == Kind::Service
                || dir.belongs_to(
                    event.run,
                    event.conversation.as_deref(),
                    caller.conversation.as_deref(),
                ))
            && (event.at >= self.since || is_missed());
        if is_news && !caller.is_passive {
            dir.mark(Mark::Notified, event.run);
        }
        is_news
    }
}

impl Supervisor {
    /// The caller's notices, each given once.
    pub(crate) fn notices(&self, caller: &Caller) -> Vec<String> {
        match (&caller.inbox, self.own_call(caller)) {
            (Some(inbox), Ok(call)) => inbox.collect(&call),
            _ => Vec::new(),
        }
    }
}

fn describe(event: &Event, call: &Call) -> String {
    let mut text = event.to_string();
    if let EventKind::Ended { end, .. } = &event.news
        && let Some(reason) =
            end.reason.as_ref().filter(|_| end.exit.is_none_or(|it| it.signal().is_some()))
    {
        text = format!("{text} ({reason})");
    }
    if event.project != call.project {
        text = format!("in {}: {text}", event.project.display());
    }
    excerpt(&text, 600)
}
