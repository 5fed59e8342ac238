//! What an agent is told through its client's hooks.
//!
//! A model gives this text more weight than a tool's result, so it holds only names, states and
//! codes, and never a word that a task wrote.

mod advice;
mod payload;
mod session;
mod shell;

use std::{fmt::Display, time::Duration};

use payload::Moment;
pub use payload::Payload;
use serde_json::{Value, json};
use session::Session;

use crate::{
    error::Result,
    store::{AfterEnd, Event},
    supervisor::Supervisor,
};

const MOST_LISTED: usize = 10;

/// What to print for a client's event, if anything. A stop first gives running jobs `wait` to end.
pub async fn answer(
    supervisor: &Supervisor,
    payload: &Payload,
    wait: Duration,
) -> Result<Option<Value>> {
    let session = || Session::new(supervisor, payload);
    let sentences = match payload.moment() {
        Moment::Start => {
            let session = session()?;
            let mut news = session.take_news();
            // The list says how a task that was restarted is doing now.
            news.retain(|event| event.after_end() != AfterEnd::Restart);
            [running(&session), ended(&news)]
        }
        Moment::Prompt => [ended(&session()?.take_news()), None],
        Moment::BeforeTool => [advice::on(payload), None],
        Moment::AfterTool => {
            let session = session()?;
            session.claim_started_jobs();
            // A subagent shares its parent's session, and must not use up the parent's news.
            let mut news = if payload.is_of_subagent() { Vec::new() } else { session.take_news() };
            news.retain(|event| !payload.has_notice(&event.to_string()));
            [ended(&news), advice::on(payload)]
        }
        Moment::Stop => return Ok(hold(&session()?, wait).await),
        Moment::Other => return Ok(None),
    };
    Ok(message(sentences).map(|text| {
        let event = &payload.hook_event_name;
        json!({ "hookSpecificOutput": { "hookEventName": event, "additionalContext": text } })
    }))
}

/// Keeps the agent going if a job of its has ended unobserved.
async fn hold(session: &Session<'_>, wait: Duration) -> Option<Value> {
    session.await_jobs(wait).await;
    let mut ends = session.take_holds();
    if ends.is_empty() {
        return None;
    }
    // The other news goes along, so that the next hook has none of this to repeat.
    let mut news = session.take_news();
    news.retain(|event| !ends.contains(event));
    ends.extend(news);
    Some(json!({ "decision": "block", "reason": message([ended(&ends)])? }))
}

fn running(session: &Session) -> Option<String> {
    let tasks = session.live_tasks().into_iter().map(|(dir, record)| {
        let whose =
            if session.is_foreign(&dir, &record) { " (another conversation's job)" } else { "" };
        format!("{} is {}{whose}", record.name, record.state)
    });
    let tasks = list(&tasks.collect::<Vec<_>>())?;
    Some(format!("Already started here: {tasks}. task_list has the details."))
}

fn ended(events: &[Event]) -> Option<String> {
    let ends = list(events)?;
    Some(format!("{ends}. {}", Event::REMINDER))
}

fn list(items: &[impl Display]) -> Option<String> {
    let mut shown: Vec<_> = items.iter().take(MOST_LISTED).map(ToString::to_string).collect();
    if items.len() > MOST_LISTED {
        shown.push(format!("and {} more", items.len() - MOST_LISTED));
    }
    (!shown.is_empty()).then(|| shown.join("; "))
}

fn message(sentences: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    let lines: Vec<_> =
        sentences.into_iter().flatten().map(|it| format!("taskward: {it}")).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}
