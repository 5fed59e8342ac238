//! Keys to a task's terminal and its output back, byte for byte.

use regex::bytes::Regex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, stdin, stdout},
    signal::unix::{SignalKind, signal},
};

use super::terminal::{self, RawTerminal};
use crate::{
    error::{Error, ErrorCode, Result},
    keeper::{self, Follower, Interest, Request},
    store::{Record, TaskDir},
    supervisor::{Call, Task},
};

const REPLAYED_LINES: usize = 200;
const CHUNK_BYTES: usize = 256 * 1024;
/// Questions to the terminal, whose answers the task would now take for typing.
const QUERIES: &str =
    r"\x1b\[[0-9;?>=]*(c|n|\$p)|\x1b\[(\?u|>0?q|1[4-9]t)|\x1b\][0-9;]+\?(\x07|\x1b\\)";

/// Returns the task if it has ended, and nothing if the person has detached.
pub async fn attach(call: &Call, dir: TaskDir, record: Record, detach: u8) -> Result<Option<Task>> {
    let failure = |cause| Error::io("take over the terminal", &cause);
    let mut resizes = signal(SignalKind::window_change()).map_err(failure)?;
    let mut terminal = RawTerminal::enter().map_err(failure)?;
    let follow_size = async {
        while resizes.recv().await.is_some() {
            resize(&dir).await;
        }
    };
    tokio::select! {
        ended = show_output(call, &dir, record, &mut terminal) => ended,
        detached = send_keys(call, &dir, detach) => detached.map(|()| None),
        () = follow_size => Ok(None),
    }
}

async fn show_output(
    call: &Call,
    dir: &TaskDir,
    record: Record,
    terminal: &mut RawTerminal,
) -> Result<Option<Task>> {
    let reader = record.output();
    let start = reader.last_lines_start(record.log_start, REPLAYED_LINES).offset();
    let start = start.max(reader.end().saturating_sub(CHUNK_BYTES as u64));
    let (recent, mut offset) = reader.raw(start, CHUNK_BYTES);
    let mut bytes = match Regex::new(QUERIES) {
        Ok(queries) => queries.replace_all(&recent, &[][..]).into_owned(),
        Err(_) => recent,
    };
    let (mut follower, mut output, mut sized) =
        (Follower::new(dir.clone(), record), stdout(), None);
    loop {
        let record = follower.record();
        // Each run has a new terminal.
        if record.process != sized {
            sized.clone_from(&record.process);
            resize(dir).await;
        }
        if bytes.is_empty() {
            (bytes, offset) = record.output().raw(offset, CHUNK_BYTES);
        }
        if !bytes.is_empty() {
            terminal.note(&bytes);
            if output.write_all(&bytes).await.and(output.flush().await).is_err() {
                return Ok(None);
            }
            bytes.clear();
        } else if record.state.is_active() {
            follower.changed(Interest::Output(offset)).await?;
        } else {
            call.observe(dir, record, record.run);
            return Ok(Some(Task::of(call, record)));
        }
    }
}

/// Returns on the detach key, or when the terminal is gone.
async fn send_keys(call: &Call, dir: &TaskDir, detach: u8) -> Result<()> {
    let (mut keyboard, mut buffer) = (stdin(), [0; 4096]);
    while let Ok(length @ 1..) = keyboard.read(&mut buffer).await {
        let keys = buffer[..length].split(|&key| key == detach).next().unwrap_or_default();
        if !keys.is_empty() {
            // A new call each time, so that a tightened policy holds at once.
            call.supervisor.own_call(&call.caller)?.policy()?.permit_writing()?;
            let input = Request::Input { bytes: keys.to_vec().into(), signal: None, eof: false };
            match keeper::ask(dir, &input).await?.into_record() {
                // Between two runs there is nobody to type to.
                Err(error) if error.code != ErrorCode::InvalidArgument => return Err(error),
                _ => {}
            }
        }
        if keys.len() < length {
            break;
        }
    }
    Ok(())
}

/// A task that has no terminal just now gets the size with its next run.
async fn resize(dir: &TaskDir) {
    if let Some((rows, columns)) = terminal::size() {
        let _ = keeper::ask(dir, &Request::Resize { rows, columns }).await;
    }
}
