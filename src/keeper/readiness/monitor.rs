//! A run, with the state that its readiness and health checks share.

use std::{cell::RefCell, rc::Rc};

use super::{declared_port::DeclaredPort, output::OutputFacts, schedule::Schedule};
use crate::{
    http::Url,
    keeper::{live_task::LiveTask, process::Run},
    logs::Stream,
};

pub struct Monitor {
    pub task: Rc<LiveTask>,
    pub run: Run,
    pub schedule: Schedule,
    pub(super) output: RefCell<OutputFacts>,
    pub(super) declared_port: RefCell<Option<DeclaredPort>>,
    /// The listeners that may be asked for the path of `ready_http` or `health_http`.
    pub(super) origins: RefCell<Vec<Url>>,
}

impl Monitor {
    pub fn new(task: Rc<LiveTask>, run: Run, declared_port: Option<DeclaredPort>) -> Self {
        let output = RefCell::new(OutputFacts::new(&run.spec));
        let (declared_port, origins) = (RefCell::new(declared_port), RefCell::default());
        Self { task, schedule: Schedule::new(run.spec.kind), output, declared_port, origins, run }
    }

    pub fn note_input(&self, bytes: &[u8]) {
        if bytes.iter().any(|byte| b"\r\n".contains(byte)) {
            self.output.borrow_mut().has_debugger_prompt = false;
        }
    }

    pub fn scan_output(&self, stream: Stream, chunk: &[u8]) {
        self.schedule.note_output();
        if self.output.borrow_mut().scan(stream, chunk) {
            self.schedule.wake();
        }
    }
}
