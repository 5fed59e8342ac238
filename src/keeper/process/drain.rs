//! A small process that reads on where a run's output is still held open after the run's end.
//!
//! A released daemon may have inherited that output, and would die of writing to a closed pipe.

use std::{io, thread};

use crate::{
    os::{self, PipeReader, Process},
    store::Store,
};

/// Follows the keeper's argument, so that no sweep takes this process for a part of a run.
pub const DRAIN_ARGUMENT: &str = "drain";

/// Hands one or two pipes to a detached process, which exits when their writers have closed them.
pub fn hand_over(pipes: &[&PipeReader], store: &Store) -> io::Result<()> {
    let Some((last, others)) = pipes.split_last() else { return Ok(()) };
    let mut command = os::detached_command()?;
    // The state folder only tells `running` whose it is.
    command.arg(DRAIN_ARGUMENT).arg(store.root()).env_clear();
    let first = others.first().map(|pipe| pipe.handle()).transpose()?;
    // The keeper's one reaper collects the child.
    os::spawn_with_handles(command, first, last.handle()?).map(drop)
}

/// Those that the tasks of `store` have left. Scans the machine.
pub fn running(store: &Store) -> Vec<Process> {
    os::detached_with(&[DRAIN_ARGUMENT.as_ref(), store.root().as_os_str()])
}

/// The whole life of that process.
pub fn main() -> io::Result<()> {
    let (first, second) = os::take_handles()?;
    thread::scope(|scope| {
        scope.spawn(|| os::discard_until_closed(first));
        os::discard_until_closed(second);
    });
    Ok(())
}
