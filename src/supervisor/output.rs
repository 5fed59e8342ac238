//! The few lines of output that go with an answer.

use std::ops::ControlFlow;

use crate::{
    diagnose::{Analyser, Patterns, Problem},
    logs::{Colour, Cursor, Layout, Query, Tail, Text, Window},
    store::{Ending, Record},
    task::{Spec, State, compile_pattern},
};

/// The most output in one reply, unless the caller asks for more.
pub const BUDGET: usize = 8 * 1024;
/// How far back the cause of a failure is looked for.
const DIAGNOSED_BYTES: u64 = 256 * 1024;
const MOST_CAUSES: usize = 5;
/// The tail that follows the causes, for what a recogniser may have missed.
const LINES_AFTER_CAUSES: usize = 10;

/// Some output, and where to read on.
pub struct Excerpt {
    pub text: Option<String>,
    pub cursor: String,
}

/// The last lines of the record's run, from `from` on if that is given. A failed run's lead with
/// the cause.
pub fn excerpt(record: &Record, from: Option<u64>, lines: usize) -> Excerpt {
    let reader = record.output();
    let (start, until) = record.span_of(record.run).unwrap_or((record.log_start, None));
    let tail = |lines, max_bytes| {
        let window = Window::Last { from: from.unwrap_or(start), until };
        let page = reader.query(&Query { lines, max_bytes, ..plain_query(window) });
        let Text::Merged(text) = page.text else { return (String::new(), page.cursor) };
        // The last lines on disk are not the last if the disk filled up, or was cleaned.
        let is_cut_off = |ending: &&Ending| {
            page.skipped_bytes > 0 && reader.raw(ending.log_end.saturating_sub(1), 1).0.is_empty()
        };
        let saved = record.ending(record.run).filter(is_cut_off);
        (saved.map_or(text, |ending| ending.last_lines.clone()), page.cursor)
    };
    let (mut text, cursor) = tail(lines, BUDGET);
    let has_failed = record.ending(record.run).is_some_and(|it| it.end.state == State::Failed);
    let causes = if has_failed { causes(record, from.unwrap_or(start), until) } else { Vec::new() };
    let first_line = text.lines().next().unwrap_or_default();
    if causes
        .first()
        .is_some_and(|cause| !first_line.contains(&cause.message) || text.lines().count() >= lines)
    {
        let causes: Vec<_> = causes.iter().take(MOST_CAUSES).map(Problem::to_string).collect();
        let (tail, _) = tail(lines.min(LINES_AFTER_CAUSES), BUDGET / 4);
        text = format!("{}\n--- last lines ---\n{tail}", causes.join("\n"));
    }
    Excerpt { text: Some(text).filter(|text| !text.is_empty()), cursor: cursor.to_string() }
}

/// Merged, cleaned lines within the usual budget.
pub fn plain_query(window: Window) -> Query {
    Query {
        window,
        lines: usize::MAX,
        max_bytes: BUDGET,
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
    }
}

fn causes(record: &Record, start: u64, until: Option<u64>) -> Vec<Problem> {
    let reader = record.output().until(until.unwrap_or(u64::MAX), Tail::Finished);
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
