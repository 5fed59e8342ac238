//! One step of a task's output for a follower, in each of its forms.

use std::ops::ControlFlow;

use super::{
    page::{describe, read_page},
    redraws::HeldLines,
};
use crate::{
    api::{Batch, Line, LogPage, Logs, OutputForm, ReadOutput, Seen, Task, filled},
    context::Call,
    error::{Result, excerpt},
    logs::{Colour, Cursor, Query, Reader, Stream, Text, Window},
    store::Record,
    task::Timestamp,
    terminal::{whole_length, without_queries},
};

/// More than any log holds, with room for sums.
const UNBOUNDED_BYTES: usize = usize::MAX / 1024;
/// The most that a pane or a terminal is sent at once.
const BATCH_BYTES: usize = 256 << 10;
const PANE_LINES: usize = 1000;
const MAX_PANE_LINE_CHARS: usize = 8000;
/// A pane that is further behind than this goes on from the last few lines.
const MAX_BACKLOG_BYTES: u64 = 512 << 10;
/// How many lines come before the live output: on a terminal, and in a pane after a gap.
const RECENT_LINES: usize = 200;

/// The answer to `read`. `record` must know of every run in `reader`.
pub fn batch(call: &Call, read: &ReadOutput, record: &Record, reader: &Reader) -> Result<Batch> {
    let cursor = filled(&read.logs.cursor).map(str::parse::<Cursor>).transpose()?;
    let mut batch = match read.form {
        OutputForm::Plain | OutputForm::Coloured => queried_lines(call, read, record, reader)?,
        OutputForm::Pane => pane_lines(record, reader, cursor),
        OutputForm::Raw => raw_bytes(record, reader, cursor),
    };
    batch.page.name.clone_from(&read.logs.name);
    if !batch.page.more {
        let runs = read.first_run.unwrap_or(record.run).min(record.run)..=record.run;
        let known = runs.filter(|&run| run == record.run || record.ended_run(run).is_some());
        batch.states =
            known.map(|run| Task::of(call, &record.clone().at_end_of_run(run))).collect();
        batch.seen =
            Some(Seen { revision: record.revision, state: record.state, log_end: reader.end() });
    }
    Ok(batch)
}

fn queried_lines(
    call: &Call,
    read: &ReadOutput,
    record: &Record,
    reader: &Reader,
) -> Result<Batch> {
    let logs = &read.logs;
    let (query, run) =
        Logs { tail: None, merged: true, timestamps: false, ..logs.clone() }.query(record)?;
    let start = read.since.and_then(|time| record.output_since(time));
    let query = Query {
        window: match (query.window, start) {
            (Window::Last { .. }, Some(start)) => Window::After(start),
            (window, _) => window,
        },
        lines: logs.lines(u32::MAX).map_or(query.lines, |lines| lines.max(1) as usize),
        max_bytes: if logs.max_bytes.is_some() { query.max_bytes } else { UNBOUNDED_BYTES },
        colour: if read.form == OutputForm::Coloured { Colour::Keep } else { Colour::Drop },
        ..query
    };
    let (page, hint) = read_page(record, reader, &query, run);
    let (Text::Merged(text) | Text::Split { stdout: text, .. }) = &page.text;
    let lines = text.split('\n').zip(&page.origins);
    Ok(Batch {
        lines: lines.map(|(text, &(stream, at))| line(record, text.into(), stream, at)).collect(),
        page: describe(call, &page, hint, LogPage::default()),
        ..Batch::default()
    })
}

fn pane_lines(record: &Record, reader: &Reader, from: Option<Cursor>) -> Batch {
    let mut batch = Batch::default();
    let from = from.filter(|cursor| cursor.belongs_to(&record.log));
    let mut start = from.unwrap_or_else(|| reader.last_lines_start(0, PANE_LINES));
    if from.is_some() && reader.end().saturating_sub(start.offset()) > MAX_BACKLOG_BYTES {
        let recent = reader.last_lines_start(start.offset(), RECENT_LINES);
        if recent.offset() > start.offset() {
            batch.page.skipped_bytes = Some(recent.offset() - start.offset());
            start = recent;
        }
    }
    let (mut held, start) = match from {
        Some(cursor) if cursor == start => HeldLines::at(record, reader, cursor),
        _ => (HeldLines::default(), start),
    };
    let mut bytes = 0;
    let cursor = reader.lines(start, Colour::Keep, |it| {
        if held.has(&it) {
            return ControlFlow::Continue(());
        }
        let text = excerpt(&it.text, MAX_PANE_LINE_CHARS);
        bytes += text.len();
        batch.lines.push(line(record, text, it.stream, it.at));
        batch.page.more = batch.lines.len() >= PANE_LINES || bytes >= BATCH_BYTES;
        if batch.page.more { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    batch.redrawn = held.redrawn();
    batch.screen = record.full_screen(reader).map(|screen| screen.rows);
    batch.page.cursor = Some(cursor.to_string());
    batch.page.unfinished = if batch.page.more { None } else { reader.unfinished() };
    batch
}

fn raw_bytes(record: &Record, reader: &Reader, from: Option<Cursor>) -> Batch {
    let (bytes, end) = match from {
        Some(cursor) => reader.raw(cursor.offset(), BATCH_BYTES),
        None => opening_bytes(record, reader),
    };
    let more = end < reader.end();
    let (bytes, end) = if record.answers_queries || from.is_none() {
        // A query that is cut off would not be recognised, so it waits for the next batch.
        let whole = whole_length(&bytes);
        let cut_off = &bytes[whole..];
        let start = end.saturating_sub(cut_off.len() as u64);
        match reader.raw(start, cut_off.len()) == (cut_off.into(), end) {
            true => (without_queries(&bytes[..whole]), start),
            false => (without_queries(&bytes), end),
        }
    } else {
        (bytes, end)
    };
    let cursor = Some(Cursor::at(&record.log, end).to_string());
    Batch { bytes, page: LogPage { cursor, more, ..LogPage::default() }, ..Batch::default() }
}

/// What a terminal is shown first, and the offset from which it goes on.
fn opening_bytes(record: &Record, reader: &Reader) -> (Vec<u8>, u64) {
    let start = reader.last_lines_start(record.log_start, RECENT_LINES).offset();
    let start = start.max(reader.end().saturating_sub(BATCH_BYTES as u64));
    let (mut bytes, end) = reader.raw_lines(start, BATCH_BYTES);
    let terminal = record.state.is_alive().then(|| reader.terminal(&record.log, record.log_start));
    let Some((emulator, end)) = terminal.flatten() else { return (bytes, end) };
    if emulator.is_full_screen() {
        bytes.clear();
    } else {
        // The repaint erases the screen, so what is on it is first scrolled into the history.
        bytes.extend(b"\r\n".repeat(emulator.size().rows.get().into()));
    }
    bytes.extend(emulator.repaint());
    (bytes, end)
}

fn line(record: &Record, text: String, stream: Stream, at: Timestamp) -> Line {
    let past = record.history.iter().map(|ended| (ended.run, ended.started_at));
    let mut runs = [(record.run, record.started_at)].into_iter().chain(past);
    let run = runs.find(|&(_, started_at)| started_at <= at).map(|(run, _)| run);
    Line { text, is_stderr: stream == Stream::Stderr, at, run }
}
