//! Noting that a caller has learned of the end of a run, so that no notice or hook repeats it.

use super::call::Call;
use crate::store::{Mark, Record, TaskDir};

/// A run that has ended, on this machine or on a host.
pub struct RunEnd {
    /// The folder that holds the marks. For a task on a host, it holds nothing else.
    pub dir: TaskDir,
    /// The id of the log, as the task's events give it.
    pub log: u32,
    pub run: u32,
    /// The conversation that started the run.
    pub starter: Option<String>,
}

impl RunEnd {
    /// `None` unless `run` has ended.
    pub fn of(dir: &TaskDir, record: &Record, run: u32) -> Option<Self> {
        record.ended_run(run)?;
        let starter = record.origin.conversation.clone();
        Some(Self { dir: dir.clone(), log: record.log.id, run, starter })
    }

    /// `None` unless the record's current run has ended.
    pub fn of_current(dir: &TaskDir, record: &Record) -> Option<Self> {
        Self::of(dir, record, record.run)
    }
}

impl Call {
    /// Notes that the answer holds the run's output, read after it ended.
    pub fn mark_output_read(&self, end: Option<&RunEnd>) {
        let Some(RunEnd { dir, run, starter, .. }) = end else { return };
        let asker = self.caller.conversation.as_deref();
        if !self.caller.is_passive && dir.belongs_to(*run, starter.as_deref(), asker) {
            dir.mark(Mark::Seen, *run);
        }
    }

    /// Notes that the answer says how the run ended, so that the caller needs no notice of it.
    pub fn suppress_notice(&self, end: Option<&RunEnd>) {
        if let (Some(inbox), Some(end)) = (&self.caller.inbox, end) {
            inbox.state().reported.insert(end.dir.id(), (end.log, end.run));
        }
    }

    /// Notes that the answer holds both the run's output and how it ended.
    pub fn mark_end_reported(&self, end: Option<RunEnd>) {
        self.mark_output_read(end.as_ref());
        self.suppress_notice(end.as_ref());
    }
}
