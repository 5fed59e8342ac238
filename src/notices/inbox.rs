//! The notices that go with an answer.

use std::time::{Duration, Instant};

use indexmap::IndexSet;

use crate::{
    api::List,
    context::{Call, Inbox, InboxState},
    error::excerpt,
    store::{Event, EventKind, Mark, TaskDir},
    task::Kind,
};

const MAX_NOTICES: usize = 10;
/// How many of the events from before the inbox existed are considered.
const MAX_OLD_EVENTS: usize = 30;
/// The pause after a search for killed keepers, for each task: about 200 times what it took.
const PAUSE_PER_TASK: Duration = Duration::from_millis(2);

/// The notices that `inbox` has not had. `shown_error` is a fault of the task file that the answer
/// itself holds.
pub fn collect(call: &Call, inbox: &Inbox, shown_error: Option<&str>) -> Vec<String> {
    let (mut state, project) = (inbox.state(), call.state());
    if state.next_search.is_none_or(|next| next <= Instant::now()) {
        let tasks = project.record_losses() as u32;
        state.next_search = Some(Instant::now() + PAUSE_PER_TASK * tasks);
    }
    let events = project.events(&mut state.position);
    let (old, new): (Vec<_>, Vec<_>) = events.iter().partition(|event| event.at < inbox.since);
    let mut notices = IndexSet::new();
    for event in old.iter().skip(old.len().saturating_sub(MAX_OLD_EVENTS)).chain(&new) {
        let dir = event.task_dir(call.store());
        if is_news(inbox, event, &dir, call, &state) {
            notices.insert(describe(event, call));
        }
    }
    let mut notices: Vec<_> = notices.into_iter().collect();
    if notices.len() > MAX_NOTICES {
        let earlier = notices.drain(..=notices.len() - MAX_NOTICES).count();
        notices.insert(
            0,
            format!(
                "{earlier} earlier notices are left out; {} has the states",
                call.tool::<List>()
            ),
        );
    }
    let error = call.declarations().error.as_ref().map(|error| error.message.clone());
    if inbox.tells_of_invalid_file
        && std::mem::replace(&mut state.config_error, error.clone()) != error
    {
        notices.extend(
            error
                .filter(|error| Some(error.as_str()) != shown_error)
                .map(|error| format!("the task file is invalid, and is not applied: {error}")),
        );
    }
    notices
}

fn is_news(inbox: &Inbox, event: &Event, dir: &TaskDir, call: &Call, state: &InboxState) -> bool {
    let caller = &call.caller;
    if caller.confined_to.as_ref().is_some_and(|own| *own != event.project) {
        return false;
    }
    let EventKind::Ended { .. } = event.news else { return event.at >= inbox.since };
    let is_missed = || {
        event.is_recent()
            && !dir.has_mark(Mark::Seen, event.run)
            && !dir.has_mark(Mark::Notified, event.run)
            && !event.is_purged(dir)
    };
    let is_news = inbox.tells_of_ends
        && state.reported.get(&dir.id()) != Some(&(event.log, event.run))
        && (event.kind == Kind::Service
            || dir.belongs_to(
                event.run,
                event.conversation.as_deref(),
                caller.conversation.as_deref(),
            ))
        && (event.at >= inbox.since || is_missed());
    if is_news && !caller.is_passive {
        dir.mark(Mark::Notified, event.run);
    }
    is_news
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
