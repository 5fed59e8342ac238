use super::*;

#[test]
fn a_tail_counts_each_stream_when_split() {
    let mut log = Fixture::new(NO_LIMIT);
    log.err("early error\n");
    log.out(numbered(0..100_000) + "prompt> ");
    let page = log.page(Query { layout: Layout::Split, ..last(2) });
    assert_eq!(page.text, split("line 99999\nprompt> ", "early error"));
    assert!(!page.truncated);
    assert_eq!(log.text(last(2)), "line 99999\nprompt> ");
}

#[test]
fn a_tail_keeps_to_its_run() {
    let mut log = Fixture::with("first\nunended");
    let second = log.writer.begin_run();
    log.out("second\n");
    let window = |from, until| log.text(Query { window: Window::Last { from, until }, ..last(9) });
    assert_eq!(window(second, None), "second");
    assert_eq!(window(0, Some(second)), "first\nunended");
    assert_eq!(window(2, None), "rst\nunended\nsecond");
    assert_eq!(window(u64::MAX, None), "");
}

#[test]
fn identical_lines_fold_and_the_count_is_true() {
    let log = Fixture::with(format!("start\n{}not same\n\n\n\nend\n", "same\n".repeat(100_000)));
    assert_eq!(log.text(last(50)), "start\nsame [×100000]\nnot same\n\nend");
    assert_eq!(log.text(last(4)), "same [×100000]\nnot same\n\nend");
    assert_eq!(log.text(after(log.start())), log.text(last(50)));

    let page = Fixture::with("same\n".repeat(1_000_000)).page(last(50));
    assert!(page.truncated && merged(&page).ends_with(" or more]"), "{page:?}");
}

#[test]
fn a_tail_looks_past_redraws() {
    let frames: String = (0..500).map(|n| format!("\x1b[2Aa {n}\nb {n}\n")).collect();
    let log = Fixture::with(format!("start\n\n\n{frames}"));
    assert_eq!(log.text(last(5)), "start\na 499\nb 499");
}

#[test]
fn a_huge_line_is_cut_and_spares_its_neighbours() {
    let half = "é".repeat(500_000);
    let log = Fixture::with(format!("before\n<{half}needle{half}>\nafter\n"));
    for query in [last(9), after(log.start())] {
        let page = log.page(query);
        let lines: Vec<&str> = merged(&page).lines().collect();
        assert!(page.truncated && merged(&page).len() <= 8192);
        assert_eq!((lines[0], lines[2]), ("before", "after"));
        assert!(lines[1].starts_with("<é") && lines[1].ends_with("é>"));
        assert!(lines[1].contains("é…[cut: line of 2000008 bytes]…é"));
    }
    assert!(log.text(grep("needle", last(9))).contains("éneedleé"));
    assert!(log.reader().find(&regex("needle"), log.start()).line.unwrap().contains("needle"));
}

#[test]
fn a_small_budget_drops_the_oldest_lines_of_the_larger_stream() {
    let mut log = Fixture::with(numbered(0..10));
    log.err("oops\n");
    let page = log.page(Query { max_bytes: 20, layout: Layout::Split, ..last(9) });
    assert_eq!((page.text, page.truncated), (split("line 8\nline 9", "oops"), true));
}

#[test]
fn a_forward_read_stops_rather_than_cut_a_line_that_would_fit() {
    let [first, second] = ["a", "b"].map(|letter| letter.repeat(5000));
    let log = Fixture::with(format!("{first}\n{second}\n"));
    let page = log.page(after(log.start()));
    assert_eq!((merged(&page), page.more, page.truncated), (&*first, true, false));
    let page = log.page(after(page.cursor));
    assert_eq!((merged(&page), page.more), (&*second, false));
}

#[test]
fn an_unfinished_line_is_held_back_and_comes_whole() {
    let mut log = Fixture::with("one\ncompiling... ");
    log.err("warning\n");
    let page = log.page(after(log.start()));
    assert_eq!(
        (merged(&page), page.unfinished.as_deref()),
        ("one\nwarning", Some("compiling... "))
    );
    assert_eq!(page.cursor, log.reader().end_cursor());
    assert_eq!(merged(&log.finished().query(&after(page.cursor))), "compiling... ");
    log.out("done\n");
    assert_eq!(log.text(after(page.cursor)), "compiling... done");
}

#[test]
fn grep_sees_cleaned_lines_anywhere_with_their_context() {
    let mut log = Fixture::with(numbered(0..3) + "\x1b[31merror\x1b[0m: one\r\n");
    log.out(numbered(3..30_000) + "err");
    log.err("aside\n");
    log.out("or: two\n".to_owned() + &numbered(30_000..60_000) + "xxxor: three\rerr\n");
    log.out(numbered(60_000..70_000));
    for window in [last(50), after(log.start())] {
        let query = grep(r"^error: \w+$", window);
        assert_eq!(log.text(query.clone()), "error: one\nerror: two\nerror: three");
        let page = log.page(Query { context: 1, layout: Layout::Split, ..query });
        let stdout = "line 2\nerror: one\nline 3\n--\nline 29999\nerror: two\nline 30000\n--\n\
                      line 59999\nerror: three\nline 60000";
        assert_eq!((page.text, page.cursor), (split(stdout, ""), log.reader().end_cursor()));
    }
    assert_eq!(log.text(grep(r"\Aline 5000\z", last(9))), "line 5000");
    assert_eq!(log.text(grep("line", last(2))), "line 69998\nline 69999");
}

#[test]
fn the_last_match_shows_however_much_context_is_asked_for() {
    let log = Fixture::with(numbered(0..100));
    let query = grep("line 50", Query { context: usize::MAX, ..last(3) });
    assert_eq!(log.text(query), "line 50\nline 51\nline 52");
}

#[test]
fn timestamps_lead_each_line() {
    let log = Fixture::with("a\na\n");
    let at = log.reader().last_output_at().unwrap();
    assert_eq!(log.text(Query { timestamps: true, ..last(9) }), format!("{at} a [×2]"));
}
