//! The usage, the problems and the staleness of a board's tasks, from the machines that run them.
//!
//! Each machine is asked on the side, so that neither a long log nor a slow host delays other news.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::{Path, PathBuf},
};

use tokio::task::JoinSet;

use super::off_thread;
use crate::{
    api::{BoardTask, Measured, Task, relay::Address},
    check,
    context::{Call, staleness},
    error::Result,
    local,
    remote::{self, Mode, RemoteTasks},
    task::State,
};

/// A project, and the host of some of its tasks. `None` is this machine.
type Place = (PathBuf, Option<String>);
/// The tasks of one place as they stood when it was asked, with its answer.
type Round = (Place, Vec<Task>, Result<Vec<Option<Measured>>>);

#[derive(Default)]
pub struct Measurements {
    /// By project and name, with the task as it stood then.
    latest: HashMap<(PathBuf, String), (Task, Result<Measured>)>,
    asked: HashSet<Place>,
    rounds: JoinSet<Round>,
}

impl Measurements {
    /// Begins to measure those of `tasks` that `is_due` accepts, or whose state has changed, and
    /// forgets all tasks that are not among them.
    pub fn begin(&mut self, call: &Call, tasks: &[(&Path, &Task)], is_due: fn(&Task) -> bool) {
        let shown: HashSet<_> = tasks.iter().map(|(path, task)| (*path, &task.name)).collect();
        self.latest.retain(|(path, name), _| shown.contains(&(path, name)));
        let mut places = BTreeMap::<Place, Vec<Task>>::new();
        for &(path, task) in tasks.iter().filter(|(_, task)| is_measurable(task)) {
            let last = self.last_of_run(path, task);
            if is_due(task) || last.is_none_or(|(then, _)| then.state != task.state) {
                places.entry((path.into(), task.host.clone())).or_default().push(task.clone());
            }
        }
        for (place, tasks) in places {
            if !self.asked.insert(place.clone()) {
                continue;
            }
            let with_last = |task: &Task| {
                let last = self.last_of_run(&place.0, task).and_then(|it| it.1.clone().ok());
                let on_host = task.host.as_ref().and(task.project.as_ref());
                let project = on_host.map_or_else(|| place.0.clone(), PathBuf::from);
                Ok((Address { project, name: task.name.parse()? }, last.unwrap_or_default()))
            };
            let (call, asked) = (call.clone(), tasks.iter().map(with_last).collect::<Result<_>>());
            self.rounds.spawn(off_thread(async move {
                let answer = async { measure_at(&call, &place, asked?).await }.await;
                (place, tasks, answer)
            }));
        }
    }

    /// Waits for the answer of one place. `None` if none is due. Safe to cancel.
    pub async fn next_answer(&mut self) -> Option<()> {
        let (place, tasks, answer) = self.rounds.join_next().await?.ok()?;
        self.asked.remove(&place);
        for (index, task) in tasks.into_iter().enumerate() {
            let own = answer.as_ref().map(|all| all.get(index).cloned().flatten());
            let own = own.map(Option::unwrap_or_default).map_err(Clone::clone);
            self.latest.insert((place.0.clone(), task.name.clone()), (task, own));
        }
        Some(())
    }

    /// Whether a live task has been measured only once, which gives no usage yet.
    pub fn lacks_usage(&self) -> bool {
        let mut all = self.latest.values().filter(|(task, _)| task.alive);
        all.any(|(_, it)| it.as_ref().is_ok_and(|it| it.meter.is_some() && it.usage.is_none()))
    }

    /// `task`, with what was last measured of its run.
    pub fn describe(&self, project: &Path, task: &Task) -> BoardTask {
        let last = self.last_of_run(project, task).filter(|_| is_measurable(task)).map(|it| &it.1);
        let measured = last.and_then(|it| it.as_ref().ok()).filter(|it| Some(it.run) == task.run);
        let staleness = measured.and_then(|it| it.staleness.clone()).filter(|_| task.alive);
        let problems = measured.map(|it| [&it.known.problems, &it.in_browser]);
        BoardTask {
            task: Task {
                stale: measured.map_or(task.stale, |_| staleness.is_some()),
                ..task.clone()
            },
            problems: problems
                .into_iter()
                .flatten()
                .find(|it| !it.is_empty())
                .cloned()
                .unwrap_or_default(),
            usage: measured.and_then(|it| it.usage).filter(|_| task.alive),
            staleness,
            unmeasured: last.and_then(|it| Some(it.as_ref().err()?.message.clone())),
        }
    }

    fn last_of_run(&self, project: &Path, task: &Task) -> Option<&(Task, Result<Measured>)> {
        let last = self.latest.get(&(project.into(), task.name.clone()));
        last.filter(|(then, _)| (&then.host, &then.started_at) == (&task.host, &task.started_at))
    }
}

/// Of a task that was stopped or has done its work, there is nothing to know.
fn is_measurable(task: &Task) -> bool {
    (task.state.is_active() && task.state != State::Stopping) || task.state == State::Failed
}

async fn measure_at(
    call: &Call,
    (project, host): &Place,
    tasks: Vec<(Address, Measured)>,
) -> Result<Vec<Option<Measured>>> {
    let call = call.in_project(project)?;
    let Some(host) = host else {
        return Ok(tasks.into_iter().map(|(task, last)| measure(&call, &task, last)).collect());
    };
    let mut entries = RemoteTasks::of(&call).own();
    entries.retain(|it| it.host == *host && it.mode == Mode::Relay);
    // A host without taskward cannot measure its jobs.
    if entries.is_empty() {
        return Ok(Vec::new());
    }
    let mut answers = remote::measure(&call, host, tasks.clone()).await?;
    for ((address, _), answer) in tasks.iter().zip(&mut answers) {
        if let Some(Measured { known, in_browser, .. }) = answer
            && let Some(cursor) = &known.last_check
            && let Some(entry) = entries.iter().find(|it| it.address == *address)
        {
            *in_browser = check::PagesOfHost::problems_at(&entry.marks(call.store()), cursor);
        }
    }
    Ok(answers)
}

/// Measures a task of this machine, in a call of its project. `None` if it is gone.
pub fn measure(call: &Call, task: &Address, last: Measured) -> Option<Measured> {
    let dir = call.store().project(&task.project).task_dir(&task.name);
    let record = dir.read().ok()??;
    let last = if last.run == record.run { last } else { Measured::default() };
    let known = check::known_problems(call, &dir, &record, last.known).ok()?;
    let mut measured =
        Measured { run: record.run, known, staleness: staleness(call, &record), ..last };
    local::measure_usage(&record, &mut measured);
    Some(measured)
}
