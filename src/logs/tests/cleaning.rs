use super::*;

#[test]
fn leaves_what_a_terminal_would() {
    for (raw, expected) in [
        ("\x1b[1;31merror\x1b[0m: no\r\nnext\r\r\n", "error: no\nnext"),
        ("10%\r50%\r100%\ndone\n", "100%\ndone"),
        ("downloading\r           \rok\n", "ok"),
        ("hello\rJ\n", "Jello"),
        ("Building [==>  ]\r\x1b[KCompiling\n", "Compiling"),
        ("wait\x1b[2K\x1b[1Gready\n", "ready"),
        ("spin |\x08/\x08-\x08ok\n", "spin ok"),
        ("a\x1b[3Cb\n", "a   b"),
        ("kept\nA 0\nB 0\n\x1b[2AA 1\nB 1\nend\n", "kept\nA 1\nB 1\nend"),
        ("kept\n1\n2\n3\n\x1b[1A\x1b[K\x1b[1A\x1b[K\x1b[1A\x1b[Kdone\n", "kept\ndone"),
        ("kept\n1\n2\n\x1b[2F\x1b[Jdone\n", "kept\ndone"),
        ("a wait\nb wait\n\x1b[2A\x1b[2K\ra done\r\x1b[2Bend\n", "a done\nb wait\nend"),
        ("\x1b[9;1H\x1b[J> \x1b[9;1H\x1b[J> \x1b7\x1b[9;9Hright\x1b81+1\n", "> 1+1   right"),
        ("\x1b[1;1Hpassed\x1b[1;1Hf\x1b[1;3Hil\n", "failed"),
        ("\x1b[9Atop\n", "top"),
        ("\x1b]0;title\x07\x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\\x1b(B\n", "link"),
        ("\x1b]0;never ended\nnext\n", "\nnext"),
        ("a\0\x07\u{9b}\x7f\tb°\n\x1b[?25h", "a\tb°"),
    ] {
        assert_eq!(clean(raw.as_bytes()), expected, "{raw:?}");
    }
    assert_eq!(clean(b"caf\xe9 \xff\n"), "caf\u{fffd} \u{fffd}");
    assert_eq!(strip_escapes(b"\x1b[32m1\r2\x1b[0m\r\n3"), "12\n3");
}

#[test]
fn no_clear_erases_history() {
    for clear in ["\x1b[2J\x1b[3J\x1b[H", "\x1bc", "\x1b[1;1H\x1b[0J", "\x1b[H\x1b[2J"] {
        let cleaned = |before, after| clean(format!("{before}{clear}{after}").as_bytes());
        assert_eq!(cleaned("old\n", "new\n"), "old\nnew");
        assert_eq!(cleaned("old\n", "1\n\x1b[5A\x1b[Jnew\n"), "old\nnew");
        assert_eq!(cleaned("old", "1\r\x1b[2Knew\n"), "old new");
    }
}

#[test]
fn a_redraw_keeps_the_other_stream_and_earlier_repeats() {
    let mut log = Fixture::with("same\nsame\nsame\n");
    log.err("warning\n");
    log.out("\x1b[A\x1b[Kother\n");
    assert_eq!(log.text(last(9)), "same [×2]\nwarning\nother");
}

#[test]
fn kept_colours_are_whole_on_each_line_and_nothing_else_survives() {
    let log = Fixture::with(
        "\x1b[?25l\x1b]0;t\x07\x1b[31ma\nb\x1b[39mc\n\x1b[1;38;5;9mxx\r\x1b[22;48:2::1:2:3my\n",
    );
    let expected = [
        "\x1b[0;31ma\x1b[0m",
        "\x1b[0;31mb\x1b[0mc",
        "\x1b[0;38;5;9;48;2;1;2;3my\x1b[0;1;38;5;9mx\x1b[0m",
    ];
    assert_eq!(lines_after(&log.reader(), log.start(), Colour::Keep), expected);
    assert_eq!(log.text(grep("^bc$", Query { colour: Colour::Keep, ..last(9) })), expected[1]);
}

#[test]
fn an_endless_progress_bar_is_its_last_state() {
    let bar: String = (0..=50_000).map(|step| format!("\rstep {step}")).collect();
    let page = Fixture::with(format!("start\n{bar}\n")).page(last(9));
    assert_eq!((merged(&page), page.truncated), ("start\nstep 50000", false));
}

#[test]
fn the_writer_remembers_the_last_lines_of_its_run() {
    let mut log = Fixture::with("earlier run\n");
    log.writer.begin_run();
    log.out("\x1b[31mhal");
    log.err("oops\noops\n");
    log.out("f\nprompt> ");
    assert_eq!(log.writer.last_lines(), "oops [×2]\nhalf\nprompt> ");
    log.out(numbered(0..5000));
    assert_eq!(log.writer.last_lines(), numbered(4980..5000).trim_end());
    log.out("é".repeat(9000) + "\nend\n");
    let lines = log.writer.last_lines();
    assert!(lines.len() <= 1536 && lines.starts_with('…') && lines.ends_with("é\nend"), "{lines}");
}
