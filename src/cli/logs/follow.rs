//! Printing the output of tasks as it comes.

use std::{collections::HashMap, time::Duration};

use tokio::{
    sync::mpsc,
    task::spawn_blocking,
    time::{Instant, sleep_until},
};

use super::{
    entries::{Content, Entry, entries},
    printer::Printer,
};
use crate::{
    api::{Batch, Task},
    cli::console::output_closed,
    error::Result,
    supervisor::Following,
    task::Timestamp,
};

/// Long enough for a line that is written in pieces to get its end.
const PROMPT_DELAY: Duration = Duration::from_millis(250);
const QUEUED_BATCHES: usize = 4;

/// Prints until all of the tasks have ended, and returns those as they were last seen. Returns none
/// if the output was closed first.
pub async fn print_all(mut following: Following, mut printer: Printer) -> Result<Vec<Task>> {
    let (sender, mut queue) = mpsc::channel(QUEUED_BATCHES);
    // On a thread of its own, so that a reader who pauses does not hold up Ctrl-C.
    let printing = spawn_blocking(move || {
        while let Some(entries) = queue.blocking_recv() {
            printer.print(entries);
        }
    });
    let outcome = tokio::select! {
        outcome = send_entries(&mut following, sender) => outcome,
        () = output_closed() => return Ok(Vec::new()),
    };
    let _ = printing.await;
    outcome.map(|()| following.tasks().cloned().collect())
}

async fn send_entries(following: &mut Following, printer: mpsc::Sender<Vec<Entry>>) -> Result<()> {
    let mut prompts = Prompts::default();
    loop {
        let entries = tokio::select! {
            batches = following.next() => {
                let Some(batches) = batches? else { return Ok(()) };
                batches.iter().for_each(|batch| prompts.note(batch));
                entries(batches)
            }
            Some(entry) = prompts.next_due() => vec![entry],
        };
        if !entries.is_empty() && printer.send(entries).await.is_err() {
            return Ok(());
        }
    }
}

/// Each task's unfinished line, and when to show it unless it has been shown.
#[derive(Default)]
struct Prompts(HashMap<String, (String, Option<Instant>)>);

impl Prompts {
    fn note(&mut self, Batch { page, lines, .. }: &Batch) {
        let known = self.0.remove(&page.name).filter(|_| lines.is_empty());
        let Some(text) = page.unfinished.clone() else { return };
        let due = match known {
            Some((shown, None)) if shown == text => None,
            Some((_, Some(due))) => Some(due),
            _ => Some(Instant::now() + PROMPT_DELAY),
        };
        self.0.insert(page.name.clone(), (text, due));
    }

    /// `None` if there is none to show.
    async fn next_due(&mut self) -> Option<Entry> {
        let waiting = self.0.iter_mut().filter(|(_, (_, due))| due.is_some());
        let (name, (text, due)) = waiting.min_by_key(|(_, (_, due))| *due)?;
        sleep_until((*due)?).await;
        *due = None;
        Some(Entry {
            name: name.clone(),
            at: Timestamp::now(),
            content: Content::Unfinished(text.clone()),
        })
    }
}
