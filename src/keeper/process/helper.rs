//! What a helper command, such as a probe or a `stop_command`, came to, in words.

use std::{future::pending, io, process::Command, sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::{task::yield_now, time::timeout};

use crate::{
    error::excerpt,
    logs::strip_escapes,
    os::{PipeReader, ReadBuffer},
    secrets::{Masker, Secrets},
    task::{Exit, Span},
};

const TAIL_BYTES: usize = 2048;
/// How long a failed helper's output is read on, since a process that it left may hold the pipe.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(100);

/// `exit` is absent if the helper ran past `limit`. An error reads like "failed with exit code 1".
pub fn outcome(exit: Option<Exit>, limit: Duration) -> Result<(), String> {
    match exit {
        Some(exit) if exit.is_success() => Ok(()),
        Some(exit) => Err(format!("failed with {exit}")),
        None => Err(format!("did not end within {}", Span::from(limit))),
    }
}

/// Has `run` run `command`, and adds to its error the last line that the command printed.
pub async fn quoting_output<Ran: Future<Output = Result<(), String>>>(
    mut command: Command,
    secrets: Arc<Secrets>,
    run: impl FnOnce(Command) -> Ran,
) -> Result<(), String> {
    let mut connect = || {
        let (ours, theirs) = io::pipe()?;
        command.stdout(theirs.try_clone()?).stderr(theirs);
        PipeReader::new(ours.into())
    };
    let output = connect().map_err(|cause| format!("could not start: {cause}"))?;
    let (mut masker, mut tail) = (Masker::new(secrets), Vec::new());
    let outcome = tokio::select! {
        outcome = run(command) => outcome,
        never = read_tail(&output, &mut masker, &mut tail).then(|()| pending()) => never,
    };
    let Err(fault) = outcome else { return Ok(()) };
    let _ = timeout(DRAIN_TIMEOUT, read_tail(&output, &mut masker, &mut tail)).await;
    masker.release(|bytes| tail.extend(bytes));
    Err(match strip_escapes(&tail).lines().map(str::trim).rfind(|line| !line.is_empty()) {
        Some(line) => format!("{fault}: {:?}", excerpt(line, 160)),
        None => fault,
    })
}

/// Reads to the end, and keeps the last bytes in `tail`.
async fn read_tail(output: &PipeReader, masker: &mut Masker, tail: &mut Vec<u8>) {
    let mut buffer = ReadBuffer::default();
    while output.read(&mut buffer, |chunk| masker.push(chunk, |it| tail.extend(it))).await > 0 {
        tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
        // A helper that never stops printing must not starve its own timeout.
        yield_now().await;
    }
}
