//! What an agent is told through its client's hooks.
//!
//! A model gives this text more weight than a tool's result, so it holds only names, states and
//! codes, and never a word that a task wrote.

mod advice;
mod payload;
mod shell;

use std::{env, fmt::Display, time::Duration};

use payload::HookEvent;
pub use payload::Payload;
use serde_json::{Value, json};

use crate::{
    api::filled,
    error::Result,
    supervisor::{Conversation, EndNotice, Supervisor},
};

const MAX_LISTED: usize = 10;

/// What to print for a client's event, if anything. A stop first gives running jobs `wait` to end.
pub async fn answer(
    supervisor: &Supervisor,
    payload: &Payload,
    wait: Duration,
) -> Result<Option<Value>> {
    // The event's `cwd` follows the agent's shell, while its server stays where it was launched.
    let cwd = env::var("CLAUDE_PROJECT_DIR").ok().or_else(|| payload.cwd.clone());
    let conversation =
        || supervisor.conversation(payload.session_id.clone().unwrap_or_default(), filled(&cwd));
    let sentences = match payload.event() {
        HookEvent::Start => {
            let conversation = conversation()?;
            let mut news = conversation.take_news();
            // The list says how a task that was restarted is doing now.
            news.retain(|end| !end.is_restarted);
            [running(&conversation), ended(&news)]
        }
        HookEvent::Prompt => [ended(&conversation()?.take_news()), None],
        HookEvent::BeforeTool => [advice::for_payload(payload), None],
        HookEvent::AfterTool => {
            let conversation = conversation()?;
            claim_started_jobs(&conversation, payload);
            // A subagent shares its parent's conversation, and must not use up the parent's news.
            let mut news =
                if payload.is_of_subagent() { Vec::new() } else { conversation.take_news() };
            news.retain(|end| !payload.has_notice(&end.text));
            [ended(&news), advice::for_payload(payload)]
        }
        HookEvent::Stop => return Ok(block_stop(&conversation()?, wait).await),
        HookEvent::Other => return Ok(None),
    };
    Ok(message(sentences).map(|text| {
        let event = &payload.hook_event_name;
        json!({ "hookSpecificOutput": { "hookEventName": event, "additionalContext": text } })
    }))
}

/// Keeps the agent going if a job of its has ended unobserved.
async fn block_stop(conversation: &Conversation, wait: Duration) -> Option<Value> {
    conversation.await_jobs(wait).await;
    let mut ends = conversation.take_blocking_ends();
    if ends.is_empty() {
        return None;
    }
    // The other news goes along, so that the next hook has none of this to repeat.
    let mut news = conversation.take_news();
    news.retain(|event| !ends.contains(event));
    ends.extend(news);
    Some(json!({ "decision": "block", "reason": message([ended(&ends)])? }))
}

/// Makes the jobs that the event's tool started this conversation's. The server could not: Gemini
/// CLI tells it no conversation, and Claude Code one that goes stale.
fn claim_started_jobs(conversation: &Conversation, payload: &Payload) {
    if payload.session_id.as_ref().is_some_and(|id| !id.is_empty()) && payload.may_start_jobs() {
        payload.tool_use_id.iter().for_each(|id| conversation.claim_jobs_of(id));
        payload.started().iter().for_each(|task| conversation.claim_run(task));
    }
}

fn running(conversation: &Conversation) -> Option<String> {
    let tasks = conversation.live_states().into_iter().map(|(name, state, is_foreign)| {
        let whose = if is_foreign { " (another conversation's job)" } else { "" };
        format!("{name} is {state}{whose}")
    });
    let tasks = list(&tasks.collect::<Vec<_>>())?;
    Some(format!("Already started here: {tasks}. task_list has the details."))
}

fn ended(ends: &[EndNotice]) -> Option<String> {
    let ends = list(&ends.iter().map(|end| &end.text).collect::<Vec<_>>())?;
    Some(format!("{ends}. {}", EndNotice::REMINDER))
}

fn list(items: &[impl Display]) -> Option<String> {
    let mut shown: Vec<_> = items.iter().take(MAX_LISTED).map(ToString::to_string).collect();
    if items.len() > MAX_LISTED {
        shown.push(format!("and {} more", items.len() - MAX_LISTED));
    }
    (!shown.is_empty()).then(|| shown.join("; "))
}

fn message(sentences: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    let lines: Vec<_> =
        sentences.into_iter().flatten().map(|it| format!("taskward: {it}")).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}
