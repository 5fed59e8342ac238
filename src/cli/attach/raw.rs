//! Keys to a task's terminal and its output back, byte for byte.

use tokio::io::{AsyncReadExt, AsyncWriteExt, stdin, stdout};

use super::screen::Screen;
use crate::{
    api::Task,
    error::{Error, Result},
    os::{self, RawMode},
    supervisor::{Following, Terminal},
};

/// Returns the task if it has ended, and nothing if the person has detached.
pub async fn attach(terminal: &Terminal, output: Following, detach: u8) -> Result<Option<Task>> {
    // The screen is declared first, so that it is dropped, and so restored, after raw mode ends.
    let mut screen = Screen::default();
    let mut raw_mode =
        RawMode::enter().map_err(|cause| Error::io("take over the terminal", &cause))?;
    let follow_size = async {
        while raw_mode.resized().await.is_some() {
            resize(terminal).await;
        }
    };
    tokio::select! {
        ended = show_output(terminal, output, &mut screen) => ended,
        detached = send_keys(terminal, detach) => detached.map(|()| None),
        () = follow_size => Ok(None),
    }
}

async fn show_output(
    terminal: &Terminal,
    mut output: Following,
    screen: &mut Screen,
) -> Result<Option<Task>> {
    let (mut stdout, mut sized_for) = (stdout(), None);
    while let Some(batches) = output.next().await? {
        let pid = output.tasks().next().and_then(|task| task.pid);
        if std::mem::replace(&mut sized_for, pid) != pid {
            resize(terminal).await;
        }
        for bytes in batches.iter().map(|batch| &batch.bytes).filter(|it| !it.is_empty()) {
            screen.note(bytes);
            if stdout.write_all(bytes).await.and(stdout.flush().await).is_err() {
                return Ok(None);
            }
        }
    }
    Ok(output.tasks().next().cloned())
}

/// Returns on the detach key, or when the terminal is gone.
async fn send_keys(terminal: &Terminal, detach: u8) -> Result<()> {
    let (mut keyboard, mut buffer) = (stdin(), [0; 4096]);
    while let Ok(length @ 1..) = keyboard.read(&mut buffer).await {
        let keys = buffer[..length].split(|&key| key == detach).next().unwrap_or_default();
        if !keys.is_empty() {
            terminal.send_keys(keys).await?;
        }
        if keys.len() < length {
            break;
        }
    }
    Ok(())
}

pub async fn resize(terminal: &Terminal) {
    if let Some((rows, columns)) = os::terminal_size() {
        terminal.resize(rows, columns).await;
    }
}
