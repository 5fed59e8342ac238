//! What `task_check` makes of each task, asked again only when the task has something new.
//!
//! This is the quick form, which reads the output and sends the task no request.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use crate::{
    api::{Check, Logs, Problem, Task},
    error::Result,
    supervisor::{Caller, Supervisor},
    task::State,
};

/// How often a task that keeps printing is judged.
const INTERVAL: Duration = Duration::from_secs(2);
/// The time that one round may take. What it leaves out, the next one does.
const ROUND_BUDGET: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Problems {
    this_round: HashMap<(PathBuf, String), Judged>,
    last_round: HashMap<(PathBuf, String), Judged>,
    spent: Duration,
}

struct Judged {
    /// The start of the run that was judged, and its state.
    of: (Option<String>, State),
    /// Where its output ended, and since when it has been seen to end there.
    cursor: Option<String>,
    quiet_since: Instant,
    at: Instant,
    problems: Vec<Problem>,
}

impl Problems {
    /// Forgets the tasks that the last round did not ask about.
    pub fn begin_round(&mut self) {
        *self = Self { last_round: std::mem::take(&mut self.this_round), ..Self::default() };
    }

    pub async fn of(
        &mut self,
        supervisor: &Supervisor,
        caller: &Caller,
        (project, task): (&Path, &Task),
    ) -> Vec<Problem> {
        let can_have_any = task.state.is_active() || task.state == State::Failed;
        if !can_have_any || task.state == State::Stopping || task.host.is_some() {
            return Vec::new();
        }
        let key = (project.to_owned(), task.name.clone());
        let mut known = self.last_round.remove(&key).filter(|it| it.of == start_and_state(task));
        let is_due = known.as_ref().is_none_or(|it| task.alive && it.at.elapsed() >= INTERVAL);
        if is_due && self.spent < ROUND_BUDGET {
            let began = Instant::now();
            known = judge(supervisor, caller, task, known).await.ok();
            self.spent += began.elapsed();
        }
        let problems = known.as_ref().map(|it| it.problems.clone()).unwrap_or_default();
        self.this_round.extend(known.map(|judged| (key, judged)));
        problems
    }
}

async fn judge(
    supervisor: &Supervisor,
    caller: &Caller,
    task: &Task,
    known: Option<Judged>,
) -> Result<Judged> {
    let last_line = Logs { tail: Some(1), merged: true, ..Logs::new(&task.name) };
    let cursor = supervisor.perform_for(caller, last_line).await?.cursor;
    let known = known.filter(|it| it.cursor == cursor);
    let quiet_since = known.as_ref().map_or_else(Instant::now, |it| it.quiet_since);
    // A verdict can also change with time alone, in the moments after the last output.
    let problems = match known.filter(|_| quiet_since.elapsed() > 5 * INTERVAL) {
        Some(known) => known.problems,
        None => {
            let check = Check { wait_secs: Some(0.0), ..Check::new(&task.name) };
            supervisor.perform_for(caller, check).await?.problems
        }
    };
    Ok(Judged { of: start_and_state(task), cursor, quiet_since, at: Instant::now(), problems })
}

fn start_and_state(task: &Task) -> (Option<String>, State) {
    (task.started_at.clone(), task.state)
}
