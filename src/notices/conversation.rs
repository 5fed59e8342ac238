//! One conversation's share of a project: its jobs, and the ends that it has yet to hear of.
//!
//! Marks in the journal make each end be told once. A conversation has one mark for its news, and
//! one for the ends that keep its agent from stopping. All share a third for jobs that nobody owns.

use std::{collections::HashSet, time::Duration};

use tokio::time::Instant;

use crate::{
    api::StartedRun,
    context::{Call, RunWaiter},
    keeper::Interest,
    store::{AfterEnd, Event, EventKind, Mark, Record, TaskDir, project_on_host},
    task::{Kind, Name, State},
};

pub struct Conversation {
    call: Call,
    id: String,
}

/// The end of a run, in words that hold nothing that the task wrote.
#[derive(PartialEq)]
pub struct EndNotice {
    pub text: String,
    pub is_restarted: bool,
}

impl EndNotice {
    /// The sentence that follows one or more of these.
    pub const REMINDER: &str = Event::REMINDER;
}

/// Which conversation a job belongs to.
#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Us,
    Nobody,
    Another,
}

impl Conversation {
    pub fn new(call: Call, id: String) -> Self {
        Self { call, id }
    }

    /// The live tasks by name, each with its state and whether it is another conversation's job.
    pub fn live_states(&self) -> Vec<(Name, State, bool)> {
        let describe = |(dir, it): (TaskDir, Record)| {
            (it.name.clone(), it.shown_state(), self.is_foreign(&dir, &it))
        };
        self.live_tasks().into_iter().map(describe).collect()
    }

    /// The unobserved ends that this conversation has not been told of.
    pub fn take_news(&self) -> Vec<EndNotice> {
        self.call.state().record_losses();
        self.take(&format!("news {}", self.id), |_, owner| owner != Owner::Another)
    }

    /// The unobserved ends of jobs that have not yet kept an agent from stopping.
    pub fn take_blocking_ends(&self) -> Vec<EndNotice> {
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
    fn live_tasks(&self) -> Vec<(TaskDir, Record)> {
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
    fn is_foreign(&self, dir: &TaskDir, record: &Record) -> bool {
        let starter = record.origin.conversation.as_deref();
        self.owner(dir, record.spec().kind, record.run, starter) == Owner::Another
    }

    /// Returns when the jobs of this conversation or of nobody have ended, or after `limit`. Their
    /// ends stay unobserved.
    pub async fn await_jobs(&self, limit: Duration) {
        if limit.is_zero() {
            return;
        }
        let deadline = Instant::now() + limit;
        for (dir, record) in self.live_tasks() {
            // A job that is waiting for input would never end.
            if record.spec().kind == Kind::Job
                && !self.is_foreign(&dir, &record)
                && record.prompt().is_none()
            {
                let mut waiter = RunWaiter::new(&self.call, dir, record, deadline);
                while waiter.next(Interest::State).await == Ok(true) {}
            }
        }
    }

    /// Makes the live jobs that the client's call `tool_use` started this conversation's.
    pub fn claim_jobs_of(&self, tool_use: &str) {
        for (dir, record) in self.live_tasks() {
            if record.origin.tool_use.as_deref() == Some(tool_use) {
                dir.set_owner(record.target_run(), &self.id);
            }
        }
    }

    /// Makes the run that a tool's result shows this conversation's, unless it has an owner.
    pub fn claim_run(&self, StartedRun { name, run, project, host }: &StartedRun) {
        let project = project.as_ref().unwrap_or(&self.call.project);
        let project = host.as_ref().map_or(project.clone(), |host| project_on_host(host, project));
        let dir = self.call.store().project(&project).task_dir(name);
        if dir.owner(*run).is_none() {
            dir.set_owner(*run, &self.id);
        }
    }

    /// Moves `mark` to the journal's end. Gives each task's last end on the way, if it is
    /// unobserved and `is_wanted`.
    fn take(&self, mark: &str, is_wanted: impl Fn(&Event, Owner) -> bool) -> Vec<EndNotice> {
        let store = self.call.store();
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
        let notice = |event: &Event| EndNotice {
            text: event.to_string(),
            is_restarted: event.after_end() == AfterEnd::Restart,
        };
        events.iter().rev().map(notice).collect()
    }

    /// A service concerns every conversation, whoever started it.
    fn owner(&self, dir: &TaskDir, kind: Kind, run: u32, starter: Option<&str>) -> Owner {
        match dir.owner(run).as_deref().or(starter).filter(|_| kind == Kind::Job) {
            None => Owner::Nobody,
            Some(id) if id == self.id => Owner::Us,
            Some(_) => Owner::Another,
        }
    }
}
