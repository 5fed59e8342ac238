//! The stream of changes to the list of tasks, with all else that a view shows of them.

use std::{path::Path, time::Duration};

use tokio::time::{Instant, sleep_until, timeout_at};

use super::{
    Caller, Supervisor,
    labels::label,
    measurements::Measurements,
    watch_tasks::{Projects, TaskChanges},
};
use crate::{
    api::{Board, BoardProject, Overview, ProjectTasks, Task},
    context::Call,
    error::Result,
};

/// How often live tasks are measured, and how soon a new run is measured for the second time.
const INTERVAL: Duration = Duration::from_secs(2);
const FIRST_INTERVAL: Duration = Duration::from_millis(300);
/// How long the first board waits for the hosts' tasks.
const HOSTS_WAIT: Duration = Duration::from_secs(1);
/// For each project.
const MAX_ENDED: usize = 20;

pub struct BoardChanges {
    call: Call,
    changes: TaskChanges,
    /// Absent until the tasks have been read for the first time.
    overview: Option<Result<Overview>>,
    measurements: Measurements,
    began: Instant,
    next_round: Instant,
    last: Option<Result<Board>>,
}

impl Supervisor {
    /// It sends no task a request, and reads a task's output only when that has grown.
    pub(crate) fn watch_board(&self, caller: &Caller, projects: Projects) -> Result<BoardChanges> {
        let call = self.call(caller)?;
        Ok(BoardChanges {
            changes: TaskChanges::new(call.clone(), projects),
            call,
            overview: None,
            measurements: Measurements::default(),
            began: Instant::now(),
            next_round: Instant::now() + INTERVAL,
            last: None,
        })
    }
}

impl BoardChanges {
    /// The board, as soon as it differs from what was last given. Safe to cancel.
    pub async fn next(&mut self) -> Result<Board> {
        if self.overview.is_none() {
            let _ = timeout_at(self.began + HOSTS_WAIT, self.changes.await_hosts()).await;
        }
        loop {
            let mut is_due: fn(&Task) -> bool = |_| false;
            tokio::select! {
                overview = self.changes.next() => self.overview = Some(overview),
                Some(()) = self.measurements.next_answer() => {
                    if self.measurements.lacks_usage() {
                        self.next_round = self.next_round.min(Instant::now() + FIRST_INTERVAL);
                    }
                }
                () = sleep_until(self.next_round) => {
                    self.next_round = Instant::now() + INTERVAL;
                    is_due = |task| task.alive;
                }
            }
            let Some(overview) = &self.overview else { continue };
            let projects = overview.iter().flat_map(|it| &it.projects);
            let tasks: Vec<_> =
                projects.flat_map(|it| shown(it).map(|task| (it.path.as_path(), task))).collect();
            self.measurements.begin(&self.call, &tasks, is_due);
            let board = overview.as_ref().map(|it| self.board(it)).map_err(Clone::clone);
            if self.last.as_ref() != Some(&board) {
                return self.last.insert(board).clone();
            }
        }
    }

    fn board(&self, Overview { projects, hint }: &Overview) -> Board {
        let has_content = |it: &&ProjectTasks| it.config_error.is_some() || shown(it).count() > 0;
        let projects: Vec<_> = projects.iter().filter(has_content).collect();
        let paths: Vec<&Path> = projects.iter().map(|it| it.path.as_path()).collect();
        let describe = |project: &ProjectTasks| {
            let tasks: Vec<_> = shown(project)
                .map(|task| self.measurements.describe(&project.path, task))
                .collect();
            BoardProject {
                path: project.path.clone(),
                label: label(&project.path, &paths),
                config_error: project.config_error.clone(),
                left_out: project.declared.len() + project.inline.len() - tasks.len(),
                tasks,
            }
        };
        Board { projects: projects.into_iter().map(describe).collect(), hint: hint.clone() }
    }
}

fn shown(ProjectTasks { declared, inline, .. }: &ProjectTasks) -> impl Iterator<Item = &Task> {
    let live = inline.iter().filter(|task| task.state.is_active()).count();
    declared.iter().chain(inline.iter().take(live + MAX_ENDED))
}
