//! A run, with the state that its readiness and health checks share.

use std::{cell::RefCell, rc::Rc};

use super::{output::OutputFacts, schedule::Schedule};
use crate::{
    keeper::{live_task::LiveTask, process::Run},
    logs::Stream,
};

pub struct Monitor {
    pub task: Rc<LiveTask>,
    pub run: Run,
    pub schedule: Schedule,
    pub(super) output: RefCell<OutputFacts>,
}

impl Monitor {
    pub fn new(task: Rc<LiveTask>, run: Run) -> Self {
        let output = RefCell::new(OutputFacts::new(&run.spec));
        Self { task, schedule: Schedule::new(run.spec.kind), output, run }
    }

    pub fn scan_output(&self, stream: Stream, chunk: &[u8]) {
        self.schedule.note_output();
        if self.output.borrow_mut().scan(stream, chunk) {
            self.schedule.wake();
        }
    }
}
