//! Finding a task's processes from its record, without its keeper's help.

use serde::{Deserialize, Serialize};

use super::Record;
use crate::{
    os::{self, Ownership, Process},
    task::{Signal, Span, State, SweepReport},
};

/// All that it takes to find and end the processes of a run whose keeper was killed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LostRun {
    pub run: u32,
    pub process: Option<Process>,
    pub adopted: Vec<Process>,
    pub marker: String,
    pub keep: Vec<String>,
    pub stop_signal: Signal,
    pub stop_timeout: Span,
    /// Absent once it has been run.
    pub stop_command: Option<String>,
}

impl LostRun {
    pub fn ownership(&self) -> Ownership {
        let mut ownership = Ownership::new(self.process.as_ref(), &self.keep);
        ownership.claim(&self.adopted);
        ownership
    }
}

impl Record {
    /// The processes of a live run. `None` if its keeper cannot be seen, as in another pid namespace.
    pub fn processes(&self) -> Option<Vec<Process>> {
        let keeper = self.keeper.as_ref().filter(|it| self.state.is_alive() && it.is_alive())?;
        let mut ownership = Ownership::new(self.process.as_ref(), &self.spec().keep);
        ownership.claim(&self.adopted);
        let below = os::descendants(keeper, &mut ownership);
        // Without a subreaper, a service that has gone into the background is not below its keeper.
        if below.is_empty() && !os::has_subreaper() && self.process.is_some() {
            return Some(os::survivors(&self.marker, &mut ownership));
        }
        Some(below)
    }

    /// The lost runs that may have left processes, oldest first.
    pub fn runs_to_clear(&self) -> Vec<LostRun> {
        let current = (self.state == State::Lost).then(|| self.as_lost_run());
        self.lost_runs.iter().cloned().chain(current).collect()
    }

    /// The current run, as it would have to be cleared if its keeper were killed.
    pub fn as_lost_run(&self) -> LostRun {
        let spec = self.spec();
        LostRun {
            run: self.run,
            process: self.process.clone(),
            adopted: self.adopted.clone(),
            marker: self.marker.clone(),
            keep: spec.keep.clone(),
            stop_signal: spec.stop_signal,
            stop_timeout: spec.stop_timeout,
            stop_command: spec.stop_command.clone().filter(|_| !self.has_run_stop_command),
        }
    }

    /// The stop commands that lost runs are still owed, each once. They then count as run.
    pub fn take_stop_commands(&mut self) -> Vec<String> {
        let owed = self.runs_to_clear().into_iter().filter_map(|lost| lost.stop_command);
        let mut commands: Vec<_> = owed.collect();
        commands.dedup();
        self.lost_runs.iter_mut().for_each(|lost| lost.stop_command = None);
        self.has_run_stop_command = self.state == State::Lost;
        commands
    }

    /// Notes that nothing is left of the lost `run`, and what became of its processes.
    pub fn note_cleared(&mut self, run: u32, processes: SweepReport) {
        self.lost_runs.retain(|lost| lost.run != run);
        let ended = self.history.iter_mut().find(|ended| ended.run == run);
        if let Some(ended) = ended.filter(|_| !processes.is_empty()) {
            ended.end.processes = processes;
        }
    }

    /// The processes that outlived the keeper of a lost run.
    pub fn survivors(&self) -> Vec<Process> {
        let of = |lost: &LostRun| os::survivors(&lost.marker, &mut lost.ownership());
        self.runs_to_clear().iter().flat_map(of).collect()
    }
}
