//! What an agent is told through its client's hooks.
//!
//! A model gives this text more weight than a tool's result, so it holds only names, states and
//! codes. The one exception is the `guard`'s quotation of an error.

mod action;
mod advice;
mod guard;
mod payload;
mod shell;

use std::{env, fmt::Display, path::Path, time::Duration};

use payload::HookEvent;
pub use payload::Payload;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    api::filled,
    error::{Error, Result},
    supervisor::{Agent, Conversation, EndNotice, Guard, Occasion, Supervisor},
};

const MAX_LISTED: usize = 10;
/// How long a stop waits for the guard's check, and how long a wake after the turn does.
const STOP_WAIT: Duration = Duration::from_secs(10);
const WAKE_WAIT: Duration = Duration::from_secs(120);

/// The options of `taskward hook`.
#[derive(Default)]
pub struct Settings {
    /// How long a stop waits for running jobs.
    pub wait: Duration,
    pub is_guarding: bool,
}

/// What to print for a client's event, if anything. A failure of the guard goes to `complain`, and
/// does not cost the other news.
pub async fn answer(
    supervisor: &Supervisor,
    payload: &Payload,
    settings: &Settings,
    complain: impl Fn(Error),
) -> Result<Option<Value>> {
    let mut alert = None;
    if settings.is_guarding {
        alert = guard_sentence(supervisor, payload).await.map_err(complain).unwrap_or_default();
    }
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
            [running(&conversation), ended(&news), alert]
        }
        HookEvent::Prompt => [ended(&conversation()?.take_news()), alert, None],
        HookEvent::BeforeTool => [advice::for_payload(payload), None, None],
        HookEvent::AfterTool => {
            let conversation = conversation()?;
            claim_started_jobs(&conversation, payload);
            // A subagent shares its parent's conversation, and must not use up the parent's news.
            let mut news =
                if payload.is_of_subagent() { Vec::new() } else { conversation.take_news() };
            news.retain(|end| !payload.has_notice(&end.text));
            [ended(&news), alert, advice::for_payload(payload)]
        }
        HookEvent::Stop => {
            // An agent that has a fault to mend can wait for its jobs at its next stop.
            let wait = if alert.is_some() { Duration::ZERO } else { settings.wait };
            let reason = message([unobserved_ends(&conversation()?, wait).await, alert]);
            return Ok(reason.map(|reason| json!({ "decision": "block", "reason": reason })));
        }
        HookEvent::Other => return Ok(None),
    };
    Ok(message(sentences).map(|text| {
        let event = &payload.hook_event_name;
        json!({ "hookSpecificOutput": { "hookEventName": event, "additionalContext": text } })
    }))
}

/// The text with which Claude Code wakes its model, for a check that outlasted the stop's wait.
pub async fn late_alert(supervisor: &Supervisor, payload: &Payload) -> Result<Option<String>> {
    let (began, guard) = (Instant::now(), open_guard(supervisor, payload)?);
    // The stop's own hook runs beside this one, and goes first: a headless client cannot be woken.
    guard.await_hold(began + STOP_WAIT + Duration::from_secs(1)).await;
    guard.await_checks(began + WAKE_WAIT).await;
    Ok(message([guard.take_alert(Occasion::Stopping)?.as_ref().map(guard::news)]))
}

async fn guard_sentence(supervisor: &Supervisor, payload: &Payload) -> Result<Option<String>> {
    Ok(match payload.event() {
        HookEvent::Start | HookEvent::Prompt | HookEvent::AfterTool => {
            open_guard(supervisor, payload)?
                .take_alert(Occasion::Working)?
                .as_ref()
                .map(guard::news)
        }
        HookEvent::Stop => {
            let guard = open_guard(supervisor, payload)?;
            guard.await_checks(Instant::now() + STOP_WAIT).await;
            guard.take_alert(Occasion::Stopping)?.as_ref().map(guard::hold)
        }
        HookEvent::BeforeTool | HookEvent::Other => None,
    })
}

/// `CLAUDE_PROJECT_DIR` is of no use here: it stays behind when an agent moves into a worktree.
fn open_guard(supervisor: &Supervisor, payload: &Payload) -> Result<Guard> {
    let cwd = filled(&payload.cwd).map_or_else(|| supervisor.project(), |it| Path::new(it).into());
    let session = payload.session_id.clone().unwrap_or_default();
    let agent = Agent { session, subagent: payload.agent_id.clone() };
    supervisor.guard(agent, &cwd, &action::of(payload, &cwd))
}

/// The jobs that have ended unobserved, after giving those that still run `wait` to end.
async fn unobserved_ends(conversation: &Conversation, wait: Duration) -> Option<String> {
    conversation.await_jobs(wait).await;
    let mut ends = conversation.take_blocking_ends();
    if ends.is_empty() {
        return None;
    }
    // The other news goes along, so that the next hook has none of this to repeat.
    let mut news = conversation.take_news();
    news.retain(|event| !ends.contains(event));
    ends.extend(news);
    ended(&ends)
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
