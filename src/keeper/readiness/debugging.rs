//! Whether someone is debugging a run. A server at a breakpoint fails its health checks.

use std::{rc::Rc, slice};

use super::{
    monitor::Monitor,
    purpose::{Purpose, is_ephemeral},
};
use crate::{
    os::{self, Process},
    store::Prompt,
    task::Debugging,
};

pub fn sign(monitor: &Monitor) -> Option<Debugging> {
    let (task, members) = (&monitor.task, monitor.run.members());
    let is_at_prompt = || {
        monitor.output.borrow().has_debugger_prompt
            || task.record().prompt().is_some_and(|prompt| prompt != Prompt::Possible)
    };
    if Rc::strong_count(&task.attachment) > 1 {
        Some(Debugging::Attached)
    } else if members.iter().any(|it| it.is_traced() || has_debugger_connected(monitor, it)) {
        Some(Debugging::Debugger)
    } else {
        is_at_prompt().then_some(Debugging::Prompt)
    }
}

/// Node, debugpy and the JVM are debugged through a port, and are not traced.
fn has_debugger_connected(monitor: &Monitor, process: &Process) -> bool {
    let is_for_debugger = |&port: &u16| {
        let mentioned = monitor.output.borrow().mention_of(port).map(|(it, _)| it.purpose);
        // debugpy is always connected to itself, on a port of the system's choosing.
        let presumed = Purpose::in_process(process, port).max(Purpose::of_number(port));
        let purpose = mentioned.max(presumed.filter(|_| !is_ephemeral(port)));
        purpose == Some(Purpose::Private) && !monitor.task.record().ports.contains(&port)
    };
    let listeners = os::listeners_of(slice::from_ref(process));
    let ports: Vec<_> =
        listeners.iter().map(|it| it.address.port()).filter(is_for_debugger).collect();
    os::connections_to(&ports).iter().any(|connection| connection.open)
}
