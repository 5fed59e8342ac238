//! One conversation's share of a project: its jobs, and the ends that it has yet to hear of.
//!
//! "Once" follows from marks in the journal. A conversation has one for its news and one for its
//! holds, and all share a third for the holds of jobs that nobody owns.

use std::{collections::HashSet, env, time::Duration};

use tokio::time::Instant;

use super::Payload;
use crate::{
    error::Result,
    store::{AfterEnd, Event, EventKind, Mark, Record, TaskDir},
    supervisor::{Call, Caller, Place, Supervisor},
    task::Kind,
};

pub struct Session<'a> {
    call: Call,
    payload: &'a Payload,
    id: &'a str,
}

/// Whose business an end is.
#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Us,
    Nobody,
    Another,
}

impl<'a> Session<'a> {
    pub fn new(supervisor: &Supervisor, payload: &'a Payload) -> Result<Self> {
        // The event's `cwd` follows the agent's shell, while its server stays where it was launched.
        let cwd = env::var("CLAUDE_PROJECT_DIR").ok().or_else(|| payload.cwd.clone());
        let caller = Caller { is_passive: true, ..Caller::default() };
        let call = supervisor.call(&caller, &Place { cwd, ..Place::default() })?;
        Ok(Self { call, payload, id: payload.session_id.as_deref().unwrap_or_default() })
    }

    /// The unobserved ends that this conversation has not been told of.
    pub fn take_news(&self) -> Vec<Event> {
        self.call.state().record_losses();
        self.take(&format!("news {}", self.id), |_, owner| owner != Owner::Another)
    }

    /// The unobserved ends of jobs that have not yet kept an agent from stopping.
    pub fn take_holds(&self) -> Vec<Event> {
        self.call.state().record_losses();
        let marks = [(format!("holds {}", self.id), Owner::Us), ("holds".into(), Owner::Nobody)];
        let take = |(mark, whose): (String, Owner)| {
            self.take(&mark, |event, owner| {
                owner == whose && event.kind == Kind::Job && event.after_end() != AfterEnd::Restart
            })
        };
        marks.into_iter().flat_map(take).collect()
    }

    /// The project's live tasks, with those that were started from it into others.
    pub fn live_tasks(&self) -> Vec<(TaskDir, Record)> {
        let project = self.call.state();
        let dirs = [project.active_task_dirs(), project.external_task_dirs()]
            .into_iter()
            .flatten()
            .flatten();
        let read = |dir: TaskDir| dir.read().ok()?.map(|record| (dir, record));
        let mut tasks: Vec<_> = dirs.filter_map(read).filter(|it| it.1.state.is_active()).collect();
        tasks.sort_by(|a, b| a.1.name.cmp(&b.1.name));
        tasks
    }

    /// Whether it is a job of another conversation.
    pub fn is_foreign(&self, dir: &TaskDir, record: &Record) -> bool {
        let starter = record.origin.conversation.as_deref();
        self.owner(dir, record.spec().kind, record.run, starter) == Owner::Another
    }

    /// Returns when the jobs that could hold this conversation have ended, or after `limit`.
    pub async fn await_jobs(&self, limit: Duration) {
        if limit.is_zero() {
            return;
        }
        let deadline = Instant::now() + limit;
        for (dir, record) in self.live_tasks() {
            if record.spec().kind == Kind::Job && !self.is_foreign(&dir, &record) {
                self.call.await_end(dir, record, deadline).await;
            }
        }
    }

    /// Makes the jobs that the event's tool started this conversation's. The server could not:
    /// Gemini CLI tells it no conversation, and Claude Code one that goes stale.
    pub fn claim_started_jobs(&self) {
        if self.id.is_empty() || !self.payload.may_start_jobs() {
            return;
        }
        for (dir, record) in self.live_tasks() {
            if record.origin.tool_use.is_some()
                && record.origin.tool_use == self.payload.tool_use_id
            {
                dir.set_owner(record.target_run(), self.id);
            }
        }
        if let Some(started) = self.payload.started() {
            let project = started.project(&self.call.project);
            let dir = self.call.supervisor.store().project(&project).task_dir(&started.name);
            if dir.owner(started.run).is_none() {
                dir.set_owner(started.run, self.id);
            }
        }
    }

    /// Moves `mark` to the journal's end. Gives each task's last end on the way, if it is
    /// unobserved and `is_wanted`.
    fn take(&self, mark: &str, is_wanted: impl Fn(&Event, Owner) -> bool) -> Vec<Event> {
        let store = self.call.supervisor.store();
        let mut tasks = HashSet::new();
        let mut events = self.call.state().take_events(mark);
        events.reverse();
        events.retain(|event| {
            let dir = event.task_dir(store);
            let owner = || self.owner(&dir, event.kind, event.run, event.conversation.as_deref());
            // A note may hold any text, so only ends pass.
            matches!(event.news, EventKind::Ended { .. })
                && event.is_recent()
                && !dir.has_mark(Mark::Seen, event.run)
                && is_wanted(event, owner())
                && tasks.insert(dir.id())
                && !event.is_purged(&dir)
        });
        events.reverse();
        events
    }

    /// A service is everybody's business, whoever started it.
    fn owner(&self, dir: &TaskDir, kind: Kind, run: u32, starter: Option<&str>) -> Owner {
        match dir.owner(run).as_deref().or(starter).filter(|_| kind == Kind::Job) {
            None => Owner::Nobody,
            Some(id) if id == self.id => Owner::Us,
            Some(_) => Owner::Another,
        }
    }
}
