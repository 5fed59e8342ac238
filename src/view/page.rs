//! A page of a task's log.

use super::elsewhere::logs_elsewhere;
use crate::{
    api::{Hint, LogPage, Logs},
    context::Call,
    error::Result,
    logs::{Page, Query, Reader, Stream, Text, Window},
    store::Record,
};

/// The answer to `request`, from the task's log.
pub fn log_page(call: &Call, request: &Logs, record: &Record) -> Result<LogPage> {
    let (query, run) = request.query(record)?;
    let (page, hint) = read_page(record, &record.output(), &query, run);
    Ok(describe(call, &page, hint, request.page(page.text.clone())))
}

/// The last lines of a full-screen program are its screen. Where the log's files were deleted, the
/// page has the lines that the record kept of `run`.
pub fn read_page(
    record: &Record,
    reader: &Reader,
    query: &Query,
    run: u32,
) -> (Page, Option<Hint>) {
    let wants_last_lines = matches!(query.window, Window::Last { .. }) && query.grep.is_none();
    if wants_last_lines
        && run == record.run
        && let Some(screen) = record.full_screen(reader)
    {
        return (screen.page(query), None);
    }
    let page = reader.query(query);
    let is_deleted = page.skipped_bytes > 0 && record.log.newest_file().is_none();
    let ended = record.ended_run(run).filter(|_| is_deleted && wants_last_lines);
    match ended.and_then(|it| last_within(&it.last_lines, query)) {
        Some(lines) => {
            let origins =
                vec![(Stream::Stdout, record.last_active_at()); lines.split('\n').count()];
            (
                Page { text: Text::Merged(lines.into()), origins, ..page },
                logs_elsewhere(record).or(Some(Hint::LogFilesDeleted)),
            )
        }
        None => {
            let hint = page.has_earlier_matches.then_some(Hint::EarlierMatches);
            (page, hint.or_else(|| logs_elsewhere(record)))
        }
    }
}

/// Adds all but the text of `page` to `answer`.
pub fn describe(call: &Call, page: &Page, hint: Option<Hint>, answer: LogPage) -> LogPage {
    LogPage {
        unfinished: page.unfinished.clone(),
        cursor: Some(page.cursor.to_string()),
        truncated: page.truncated,
        more: page.more,
        skipped_bytes: Some(page.skipped_bytes).filter(|&bytes| bytes > 0),
        hint: hint.map(|hint| call.word(hint)),
        ..answer
    }
}

/// As many of the last lines of `text` as `query` allows, unless that is none.
fn last_within<'a>(text: &'a str, query: &Query) -> Option<&'a str> {
    let starts = text.rmatch_indices('\n').map(|(newline, _)| newline + 1).chain([0]);
    let tails = starts.take(query.lines).map(|start| &text[start..]);
    tails.take_while(|tail| tail.len() <= query.max_bytes).last()
}
