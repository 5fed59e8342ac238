//! What `task_check` makes of each task, asked again only when the task has something new.
//!
//! This is the quick form, which reads the output and sends the task no request.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use crate::{
    error::Result,
    supervisor::{
        Caller, Supervisor, Task,
        check::{Check, Problem},
    },
    task::{State, Timestamp},
};

/// How often a task that keeps printing is judged.
const INTERVAL: Duration = Duration::from_secs(2);
/// The time that one round may take. What it leaves out, the next one does.
const ROUND: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Problems {
    this_round: HashMap<(PathBuf, String), Finding>,
    last_round: HashMap<(PathBuf, String), Finding>,
    spent: Duration,
}

struct Finding {
    /// The start of the run that was judged, and its state.
    of: (Option<String>, State),
    log_end: u64,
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
        let mut known = self.last_round.remove(&key).filter(|it| it.of == standing(task));
        let is_due = known.as_ref().is_none_or(|it| task.alive && it.at.elapsed() >= INTERVAL);
        if is_due && self.spent < ROUND {
            let began = Instant::now();
            known = judge(supervisor, caller, task, known).await.ok();
            self.spent += began.elapsed();
        }
        let problems = known.as_ref().map(|it| it.problems.clone()).unwrap_or_default();
        self.this_round.extend(known.map(|finding| (key, finding)));
        problems
    }
}

async fn judge(
    supervisor: &Supervisor,
    caller: &Caller,
    task: &Task,
    known: Option<Finding>,
) -> Result<Finding> {
    let (_, record) = supervisor.own_call(caller)?.find_started(&task.name).await?;
    let output = record.output();
    let log_end = output.end();
    // A verdict can also change with time alone, in the moments after the last output.
    let is_settled =
        output.last_output_at().is_none_or(|at| Timestamp::now().since(at) > 5 * INTERVAL);
    let problems = match known.filter(|it| it.log_end == log_end && is_settled) {
        Some(known) => known.problems,
        None => {
            let check = Check { wait_secs: Some(0.0), ..Check::new(&task.name) };
            supervisor.perform_for(caller, check).await?.problems
        }
    };
    Ok(Finding { of: standing(task), log_end, at: Instant::now(), problems })
}

fn standing(task: &Task) -> (Option<String>, State) {
    (task.started_at.clone(), task.state)
}
