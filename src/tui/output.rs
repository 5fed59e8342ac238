//! The workers that read a task's output for a pane: as lines, or as the screen of its terminal.

use std::{mem::take, sync::Arc, time::Duration};

use ratatui_core::layout::Size;
use tokio::{
    sync::{mpsc::Sender, watch},
    time::sleep,
};

use super::target::Target;
use crate::{
    api::{Batch, Logs, OutputForm, ReadOutput, Status, Task},
    error::{ErrorCode, Result},
    supervisor::{Following, Subscription, Supervisor, Terminal},
    terminal::{self, Emulator, refit::refit},
};

/// Nobody can read faster than this, and a task that prints without pause costs less.
const PAUSE: Duration = Duration::from_millis(20);
const RETRY_PAUSE: Duration = Duration::from_secs(2);
const MAX_BATCHES_BEHIND: u32 = 4;
/// The first lines to fetch from a host that cannot stream output.
const FIRST_LINES: u32 = 1000;

/// Reads one task's lines, through all of its runs.
pub struct LineReader {
    pub supervisor: Supervisor,
    pub target: Target,
    /// When the task last started, as the list has it.
    pub started_at: watch::Receiver<Option<String>>,
    pub cursor: Option<String>,
    pub known: Option<Task>,
}

pub type LineUpdate = (Target, Result<Batch>);

impl LineReader {
    /// An ended task is not read again until the list shows that it has started.
    pub async fn run(mut self, updates: Sender<LineUpdate>) -> Option<()> {
        loop {
            let listed = self.started_at.borrow().clone();
            match self.read_to_end(&updates).await {
                Err(error) if error.code != ErrorCode::NotFound => {
                    updates.send((self.target.clone(), Err(error))).await.ok()?;
                    sleep(RETRY_PAUSE).await;
                    continue;
                }
                Err(_purged) => (self.cursor, self.known) = (None, None),
                Ok(()) => {}
            }
            let read = listed.max(self.known.as_ref().and_then(|task| task.started_at.clone()));
            self.started_at.wait_for(|latest| *latest > read).await.ok()?;
        }
    }

    async fn read_to_end(&mut self, updates: &Sender<LineUpdate>) -> Result<()> {
        let (cursor, tail) = (self.cursor.clone(), Some(FIRST_LINES));
        let logs = Logs { cursor, tail, ..Logs::new(&self.target.name) };
        let read = ReadOutput { logs, form: OutputForm::Pane, ..ReadOutput::default() };
        let subscription = Subscription { read, known: self.known.clone() };
        let mut following = follow(&self.supervisor, &self.target, subscription).await?;
        while let Some(batches) = following.next().await? {
            self.known = following.tasks().next().cloned();
            for batch in batches {
                let has_ended = batch.seen.is_some_and(|seen| !seen.state.is_active());
                self.cursor.clone_from(&batch.page.cursor);
                if updates.send((self.target.clone(), Ok(batch))).await.is_err() || has_ended {
                    return Ok(());
                }
            }
            sleep(PAUSE).await;
        }
        Ok(())
    }
}

/// A live task's terminal, and what it shows.
pub struct TaskScreen {
    pub terminal: Arc<Terminal>,
    pub screen: vt100::Screen,
}

/// Holds the terminal of one run at this size, and sends its screen whenever that changes. Sends
/// `None` if there is no such screen.
pub async fn read_screen(
    supervisor: Supervisor,
    target: Target,
    size: Size,
    updates: Sender<Option<TaskScreen>>,
) -> Option<()> {
    loop {
        let outcome = show_terminal(&supervisor, &target, size, &updates).await;
        updates.send(None).await.ok()?;
        outcome.err().filter(|error| error.code == ErrorCode::Unreachable)?;
        sleep(RETRY_PAUSE).await;
    }
}

async fn show_terminal(
    supervisor: &Supervisor,
    target: &Target,
    size: Size,
    updates: &Sender<Option<TaskScreen>>,
) -> Result<()> {
    let caller = target.caller();
    // A resize acts on the task, so under a read-only policy its lines are shown instead.
    supervisor.permit_writing(&caller)?;
    let Some(size) = terminal::Size::new(size.height, size.width) else { return Ok(()) };
    let Some(terminal) = supervisor.terminal(&caller, &Status::new(&target.name)).await? else {
        return Ok(());
    };
    let terminal = Arc::new(terminal);
    let hold = terminal.hold_size(size).await;
    tokio::select! {
        () = hold => Ok(()),
        outcome = send_screens(supervisor, target, &terminal, size, updates) => outcome,
    }
}

async fn send_screens(
    supervisor: &Supervisor,
    target: &Target,
    terminal: &Arc<Terminal>,
    size: terminal::Size,
    updates: &Sender<Option<TaskScreen>>,
) -> Result<()> {
    let logs = Logs::new(&target.name);
    let read = ReadOutput { logs, form: OutputForm::Raw, ..ReadOutput::default() };
    let open = || follow(supervisor, target, Subscription { read: read.clone(), known: None });
    let (mut following, mut emulator, mut behind) = (open().await?, Emulator::new(size), 0);
    let mut is_opening = true;
    while let Some(batches) = following.next().await? {
        for batch in &batches {
            let refitted = take(&mut is_opening).then(|| refit(&batch.bytes, size)).flatten();
            emulator.process(refitted.as_ref().unwrap_or(&batch.bytes));
        }
        // The keeper has answered the queries and logged the rows, so they would only pile up here.
        drop((emulator.take_answers(), emulator.take_scrolled_rows()));
        let shown = TaskScreen { terminal: terminal.clone(), screen: emulator.screen().clone() };
        let _ = updates.send(Some(shown)).await;
        behind = if batches.iter().any(|batch| batch.page.more) { behind + 1 } else { 0 };
        if behind == MAX_BATCHES_BEHIND {
            // A new reader begins with a repaint of the present screen.
            (following, emulator, behind) = (open().await?, Emulator::new(size), 0);
            is_opening = true;
        }
        sleep(PAUSE).await;
    }
    Ok(())
}

async fn follow(
    supervisor: &Supervisor,
    target: &Target,
    subscription: Subscription,
) -> Result<Following> {
    supervisor.follow(&target.caller(), vec![subscription], None).await
}
