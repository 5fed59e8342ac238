use super::*;
use crate::error::ErrorCode;

#[test]
fn a_search_resumes_after_its_match_or_before_an_unfinished_one() {
    let mut log = Fixture::with("ready 1\nnoise\nready 2\nrea");
    let find = |log: &Fixture, from| log.reader().find(&regex("^ready"), from);
    let first = find(&log, log.start());
    let second = find(&log, first.resume);
    let none = find(&log, second.resume);
    log.out("dy 3");
    let third = find(&log, none.resume);
    log.out("!\n");
    let whole = find(&log, third.resume);
    let lines = [first, second, none, third, whole].map(|found| found.line.unwrap_or_default());
    assert_eq!(lines, ["ready 1", "ready 2", "", "ready 3", "ready 3!"]);
}

#[test]
fn a_prompt_is_the_unfinished_line() {
    let mut log = Fixture::with("hello\n\x1b[?25h");
    assert_eq!(log.reader().unfinished(), None);
    log.out("\x1b[1mName?\x1b[0m ");
    assert_eq!(log.reader().unfinished().as_deref(), Some("Name? "));
    assert_eq!(log.reader().end_cursor().offset(), 6);
    assert_eq!(log.finished().unfinished(), None);
}

#[test]
fn lines_go_on_after_the_one_that_said_break() {
    let log = Fixture::with("a\na\nb\nc");
    let cursor = log.reader().lines(log.start(), Colour::Drop, |_| ControlFlow::Break(()));
    assert_eq!(lines_after(&log.reader(), cursor, Colour::Drop), ["a", "b"]);
}

#[test]
fn following_starts_at_the_last_lines() {
    let mut log = Fixture::with("a\nb\nhal");
    log.err("c\n");
    log.out("f\nd");
    let tail = |reader: Reader, from, count| {
        lines_after(&reader, reader.last_lines_start(from, count), Colour::Drop).join(" ")
    };
    assert_eq!(tail(log.reader(), 0, 0), "");
    assert_eq!(tail(log.reader(), 0, 1), "half");
    assert_eq!(tail(log.reader(), 2, usize::MAX), "b c half");
    assert_eq!(tail(log.finished(), 0, 2), "half d");
    assert_eq!(log.reader().raw(2, 6), (b"b\nhalc".to_vec(), 8));
}

#[test]
fn a_cursor_knows_its_log_and_refuses_other_text() {
    let log = Fixture::with("a\n");
    assert!(log.start().belongs_to(&log.log));
    assert!(!log.start().belongs_to(&Log { id: 1, ..log.log.clone() }));
    for text in ["", "12", "x-1", "1-2-3", "1-2-1-1", "1-2-3-1-0-0", "1-2-1-2-0-0", "fffffffff-0"] {
        assert_eq!(text.parse::<Cursor>().unwrap_err().code, ErrorCode::InvalidArgument, "{text}");
    }
    for text in ["beef-ffffffffffffffff", "beef-ffffffffffffffff-9-1-0-0", "beef-99-98-1-0-0"] {
        let cursor = text.parse().unwrap();
        assert_eq!(log.text(after(cursor)), "", "{text}");
        assert_eq!(log.text(grep("a", after(cursor))), "", "{text}");
    }
}
