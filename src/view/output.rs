//! The few lines of output that go with an answer.

use std::ops::ControlFlow;

use crate::{
    api::{Logs, PAGE_BYTES},
    context::Call,
    diagnose::{Analyser, Patterns, Problem},
    logs::{Colour, Cursor, Layout, LogState, Query, Text, Window},
    store::{EndedRun, Record},
    task::{Spec, State, compile_pattern},
};

/// Room for the line that says that earlier ones were left out.
const MARK_ROOM: usize = 64;
/// All that answers an input or follows a cursor is wanted, as far as the budget goes.
pub const ALL_LINES: usize = 1000;
/// How far back the cause of a failure is looked for.
const DIAGNOSED_BYTES: u64 = 256 * 1024;
const MAX_CAUSES: usize = 5;
/// The tail that follows the causes, for what a recogniser may have missed.
const LINES_AFTER_CAUSES: usize = 10;

/// Some output, and where to read on.
pub struct Excerpt {
    pub text: Option<String>,
    pub cursor: Cursor,
    /// Earlier lines were left out, and nothing in the text says so.
    is_cut: bool,
}

impl Excerpt {
    /// The text, for an answer whose reader would otherwise take it for the whole output.
    pub fn marked_text(&self, call: &Call) -> String {
        let mark = || format!("[earlier lines are in {}]\n", call.tool::<Logs>());
        let mark = if self.is_cut { mark() } else { String::new() };
        format!("{mark}{}", self.text.as_deref().unwrap_or_default())
    }
}

/// The last lines of the record's run, from `from` on if that is given. If the run failed,
/// the cause comes first.
pub fn excerpt(record: &Record, from: Option<u64>, lines: usize) -> Excerpt {
    let has_failed = record.ended_run(record.run).is_some_and(|it| it.end.state == State::Failed);
    let causes = if has_failed { causes(record, from) } else { Vec::new() };
    excerpt_after(&causes, record, from, lines)
}

/// The last lines, with `causes` before them. The causes are left out if the whole output is at
/// most two lines, or begins with the first cause.
pub fn excerpt_after(
    causes: &[Problem],
    record: &Record,
    from: Option<u64>,
    lines: usize,
) -> Excerpt {
    let plain = tail(record, from, lines, PAGE_BYTES - MARK_ROOM);
    let shown: Vec<_> = plain.text.iter().flat_map(|text| text.lines()).collect();
    let leads =
        |cause: &Problem| !plain.is_cut && (shown.len() <= 2 || shown[0].contains(&cause.message));
    if causes.first().is_none_or(leads) {
        return plain;
    }
    let mut parts: Vec<_> = causes.iter().take(MAX_CAUSES).map(Problem::to_string).collect();
    if causes.len() > MAX_CAUSES {
        parts.push(format!("and {} more", causes.len() - MAX_CAUSES));
    }
    parts.push("--- last lines ---".into());
    parts.extend(tail(record, from, lines.min(LINES_AFTER_CAUSES), PAGE_BYTES / 4).text);
    Excerpt { text: Some(parts.join("\n")), is_cut: false, ..plain }
}

fn tail(record: &Record, from: Option<u64>, lines: usize, max_bytes: usize) -> Excerpt {
    let (reader, (from, until)) = (record.output(), span(record, from));
    // One line more than is wanted shows whether there are earlier ones.
    let query = Query { lines: lines + 1, max_bytes, ..plain_query(Window::Last { from, until }) };
    if let Some(screen) = record.full_screen(&reader).filter(|_| reader.end() > from) {
        // What matters on a screen may be anywhere, so all of its rows are shown.
        let page = screen.page(&Query { lines: usize::MAX, ..query });
        let (Text::Merged(text) | Text::Split { stdout: text, .. }) = page.text;
        let text = Some(text).filter(|text| !text.is_empty());
        return Excerpt { text, cursor: page.cursor, is_cut: page.has_dropped_lines };
    }
    let page = reader.query(&query);
    // The last lines on disk are not the last if the disk filled up, or was cleaned.
    let is_cut_off = |ended: &&EndedRun| {
        page.skipped_bytes > 0 && reader.raw_lines(ended.log_end.saturating_sub(1), 1).0.is_empty()
    };
    let text = match (record.ended_run(record.run).filter(is_cut_off), &page.text) {
        (Some(ended), _) => &ended.last_lines,
        (None, Text::Merged(text) | Text::Split { stdout: text, .. }) => text,
    };
    let all: Vec<_> = text.split('\n').collect();
    let extra = all.len().saturating_sub(lines);
    Excerpt {
        text: Some(all[extra..].join("\n")).filter(|text| !text.is_empty()),
        cursor: page.cursor,
        is_cut: extra > 0 || page.has_dropped_lines,
    }
}

fn span(record: &Record, from: Option<u64>) -> (u64, Option<u64>) {
    let (start, until) = record.span_of(record.run).unwrap_or((record.log_start, None));
    (from.unwrap_or(start), until)
}

/// Merged, cleaned lines within the usual budget.
fn plain_query(window: Window) -> Query {
    Query {
        window,
        lines: usize::MAX,
        max_bytes: PAGE_BYTES,
        grep: None,
        context: 0,
        layout: Layout::Merged,
        timestamps: false,
        colour: Colour::Drop,
    }
}

/// The task's own recognisers. They were checked when they were declared.
pub fn patterns(spec: &Spec) -> Patterns {
    let compile = |field, pattern: &Option<String>| compile_pattern(field, pattern.as_ref()?).ok();
    Patterns {
        error: compile("error_pattern", &spec.error_pattern),
        ok: compile("ok_pattern", &spec.ok_pattern),
        ignore: compile("ignore_pattern", &spec.ignore_pattern),
    }
}

/// What the output of the record's run, from `from` on, says is wrong.
pub fn causes(record: &Record, from: Option<u64>) -> Vec<Problem> {
    let (start, until) = span(record, from);
    let reader = record.output().until(until.unwrap_or(u64::MAX), LogState::Finished);
    if start >= reader.end() {
        return Vec::new();
    }
    let mut analyser = Analyser::new(&record.spec().cwd, patterns(record.spec()));
    let from = Cursor::at(&record.log, start.max(reader.end().saturating_sub(DIAGNOSED_BYTES)));
    reader.lines(from, Colour::Drop, |line| {
        analyser.feed(&line.text, line.at);
        ControlFlow::Continue(())
    });
    analyser.diagnosis().problems().to_vec()
}
