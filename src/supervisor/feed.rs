//! One task's output, batch after batch, from wherever the task is.

use super::{Caller, Supervisor, route};
use crate::{
    api::{Batch, OutputForm, ReadOutput, Seen},
    context::Call,
    error::Result,
    local,
    logs::strip_escapes,
    remote,
};

/// After the first batch, which has the `tail` that was asked for.
const BATCH_LINES: u32 = 1000;

pub struct Feed {
    call: Call,
    /// Chosen by the first read.
    source: Option<Source>,
    /// Moves on with every batch.
    pub read: ReadOutput,
    has_more: bool,
}

enum Source {
    Here(local::OutputReader),
    Host(Box<remote::OutputReader>),
}

impl Supervisor {
    /// One batch of a task's output.
    pub(crate) async fn read_output(&self, caller: &Caller, read: ReadOutput) -> Result<Batch> {
        Feed::new(self.call_at(caller, &read.logs.place)?, read).next_batch().await
    }
}

impl Feed {
    pub fn new(call: Call, read: ReadOutput) -> Self {
        Self { call, source: None, read, has_more: false }
    }

    /// Whether there is more to read or to wait for. A pane also waits for an ended task to start.
    pub fn is_live(&self) -> bool {
        let goes_on = |seen: Seen| seen.state.is_active() || self.read.form == OutputForm::Pane;
        self.has_more || self.read.after.is_some_and(goes_on)
    }

    /// The next batches for a follower, who must get no line twice.
    pub async fn next_batches(&mut self) -> Result<Vec<Batch>> {
        let is_tail = self.read.logs.cursor.is_none()
            && matches!(self.read.form, OutputForm::Plain | OutputForm::Coloured);
        let mut batch = self.next_batch().await?;
        let may_end_mid_line =
            |seen: &mut Seen| is_tail && seen.state.is_active() && batch.page.unfinished.is_none();
        if self.read.after.take_if(may_end_mid_line).is_none() {
            return Ok(vec![batch]);
        }
        // The last lines include an unfinished one, which will come again when it is whole.
        let next = self.next_batch().await?;
        batch
            .lines
            .pop_if(|line| Some(strip_escapes(line.text.as_bytes())) == next.page.unfinished);
        Ok(vec![batch, next])
    }

    /// At first the last lines, and from then on what follows them, once there is any.
    pub async fn next_batch(&mut self) -> Result<Batch> {
        let (call, read) = (&self.call, &mut self.read);
        let source = match &mut self.source {
            Some(source) => source,
            none => none.insert(match route::choose(call, &read.logs.clone().into())? {
                Some(route) => Source::Host(remote::OutputReader::new(route).into()),
                None => Source::Here(local::OutputReader::open(call, &read.logs.name).await?),
            }),
        };
        let mut batch = match source {
            Source::Here(reader) => reader.read(call, read).await?,
            Source::Host(reader) => Box::pin(reader.read(call, read)).await?,
        };
        if read.logs.tail == Some(0) {
            batch.lines.clear();
        }
        (read.logs.cursor, read.logs.tail) = (batch.page.cursor.clone(), Some(BATCH_LINES));
        read.first_run = batch.states.last().and_then(|task| task.run).or(read.first_run);
        (read.after, self.has_more) = (batch.seen, batch.page.more);
        Ok(batch)
    }
}
