use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::RngSeed,
};

use super::*;

fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

/// Bytes that are rich in whole and broken escapes and characters.
fn terminal_bytes() -> impl Strategy<Value = Vec<u8>> {
    const PIECES: &str = "\n|\n|\n|\r|\r\n|\x08|a|a\na\n|bc |é|✓|\u{9b}|\x1b|\x1b[|\x1b]|\x1bc|;|9|\
        \x1b[A|\x1b[3A|\x1b[2B|\x1b[4C|\x1b[G|\x1b[K|\x1b[1K|\x1b[2K|\x1b[J|\x1b[H|\x1b[31m|\x1b[m";
    let known = select(PIECES.split('|').map(Vec::from).collect::<Vec<_>>());
    vec(prop_oneof![6 => known, 1 => vec(any::<u8>(), 1..3)], 0..60).prop_map(|all| all.concat())
}

fn any_stream() -> impl Strategy<Value = Stream> {
    select(&Stream::BOTH[..])
}

fn any_layout() -> impl Strategy<Value = Layout> {
    select(&[Layout::Split, Layout::Merged][..])
}

fn texts(page: &Page) -> Vec<&str> {
    match &page.text {
        Text::Split { stdout, stderr } => vec![stdout, stderr],
        Text::Merged(text) => vec![text],
    }
}

#[derive(Debug, Clone)]
enum Step {
    /// Some whole lines, and perhaps the beginning of another.
    Write(Stream, usize, bool),
    Restart,
    Read {
        lines: usize,
        max_bytes: usize,
    },
}

fn steps(longest_write: usize) -> impl Strategy<Value = Vec<Step>> {
    let write = (any_stream(), 0..longest_write, any::<bool>());
    let step = prop_oneof![
        8 => write.prop_map(|(stream, lines, partial)| Step::Write(stream, lines, partial)),
        1 => Just(Step::Restart),
        3 => (1..9_usize, 200..400_usize).prop_map(|(lines, max_bytes)| Step::Read { lines, max_bytes }),
    ];
    vec(step, 1..40)
}

/// A log of words that all differ, and the lines that it should read as.
struct Model {
    log: Fixture,
    limit: u64,
    words: usize,
    open: [String; 2],
    lines: Vec<(Stream, String)>,
}

impl Model {
    fn new(limit: u64) -> Self {
        Self { log: Fixture::new(limit), limit, words: 0, open: <_>::default(), lines: Vec::new() }
    }

    fn write(&mut self, stream: Stream, lines: usize, partial: bool) {
        let mut chunk = String::new();
        for line in 0..lines + usize::from(partial) {
            self.words += 1;
            let word = format!("<{:06}>", self.words);
            chunk += &word;
            self.open[stream.index()] += &word;
            if line < lines {
                chunk.push('\n');
                self.lines.push((stream, std::mem::take(&mut self.open[stream.index()])));
            }
        }
        self.log.writer.append(stream, chunk.as_bytes());
    }

    fn restart(&mut self) {
        // Unfinished lines are ordered by their times, which the model does not know.
        if self.open.iter().all(|line| !line.is_empty()) {
            self.write(Stdout, 1, false);
        }
        for stream in Stream::BOTH {
            let line = std::mem::take(&mut self.open[stream.index()]);
            self.lines.extend((!line.is_empty()).then_some((stream, line)));
        }
        self.log.writer = Writer::open(self.log.log.clone(), self.log.writer.end(), self.limit);
    }

    /// Takes the steps, then reads to the end. Gives the lines read and the bytes skipped,
    /// which between them must account for every byte written.
    fn follow(&mut self, steps: &[Step]) -> (Vec<String>, u64) {
        let (mut cursor, mut read, mut skipped) = (self.log.start(), Vec::new(), 0);
        let mut newlines = 0;
        let mut read_on = |reader: Reader, lines, max_bytes| {
            let page = reader.query(&Query { lines, max_bytes, ..after(cursor) });
            read.extend(merged(&page).lines().map(str::to_owned));
            skipped += page.skipped_bytes;
            let newlines_after = |at: Cursor| {
                memchr::memchr_iter(b'\n', &reader.raw(at.position, usize::MAX).0).count()
            };
            newlines += newlines_after(cursor) - newlines_after(page.cursor);
            cursor = page.cursor;
            page.more
        };
        for step in steps {
            match *step {
                Step::Write(stream, lines, partial) => self.write(stream, lines, partial),
                Step::Restart => self.restart(),
                Step::Read { lines, max_bytes } => _ = read_on(self.log.reader(), lines, max_bytes),
            }
            assert!(self.log.log.bytes_on_disk() <= self.limit);
        }
        self.restart();
        while read_on(self.log.finished(), 7, 8192) {}
        assert_eq!((read.concat().len() + newlines) as u64 + skipped, self.log.writer.end());
        (read, skipped)
    }

    /// What grep would print of one section.
    fn grep(&self, section: Section, pattern: &regex::Regex, context: usize) -> Vec<&str> {
        let in_section = self.lines.iter().filter(|(stream, _)| section.contains(stream));
        let lines: Vec<&str> = in_section.map(|(_, line)| line.as_str()).collect();
        let matches: Vec<usize> =
            (0..lines.len()).filter(|&n| pattern.is_match(lines[n])).collect();
        let near = |&n: &usize| n.saturating_sub(context)..lines.len().min(n + context + 1);
        let shown: std::collections::BTreeSet<usize> = matches.iter().flat_map(near).collect();
        shown.into_iter().map(|n| lines[n]).collect()
    }
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn any_bytes_split_anywhere_clean_to_the_same_text(
        bytes in terminal_bytes(),
        cuts in vec(any::<Index>(), 0..6),
    ) {
        let mut cuts: Vec<usize> = cuts.iter().map(|cut| cut.index(bytes.len() + 1)).collect();
        cuts.extend([0, bytes.len()]);
        cuts.sort_unstable();
        let mut log = Fixture::new(NO_LIMIT);
        for piece in cuts.windows(2) {
            log.out(&bytes[piece[0]..piece[1]]);
            log.err("\x1b[31mother\n");
        }
        let mut lines = Vec::new();
        log.finished().lines(log.start(), Colour::Drop, |line| {
            lines.extend((line.stream == Stdout).then_some(line.text));
            ControlFlow::Continue(())
        });
        prop_assert_eq!(lines.join("\n"), clean(&bytes));
        prop_assert!(!lines.concat().contains(|c: char| c.is_control() && c != '\t'));
    }

    #[test]
    fn any_page_keeps_to_its_budget_and_moves_on(
        writes in vec((any_stream(), terminal_bytes()), 1..4),
        (lines, max_bytes, context) in (1..9_usize, 0..120_usize, 0..3_usize),
        (layout, timestamps) in (any_layout(), any::<bool>()),
        colour in select(&[Colour::Drop, Colour::Keep][..]),
        grep in proptest::option::of(Just(regex("a"))),
    ) {
        let mut log = Fixture::new(NO_LIMIT);
        writes.iter().for_each(|(stream, bytes)| log.writer.append(*stream, bytes));
        let base = Query { max_bytes, grep, context, layout, timestamps, colour, ..last(lines) };
        let size = |page: &Page| texts(page).concat().len();
        prop_assert!(size(&log.finished().query(&base)) <= max_bytes);
        let (mut cursor, mut more) = (log.start(), true);
        while more {
            let page = log.finished().query(&Query { window: Window::After(cursor), ..base.clone() });
            prop_assert!(page.cursor != cursor || !page.more);
            prop_assert!(size(&page) <= max_bytes);
            (cursor, more) = (page.cursor, page.more);
        }
        prop_assert_eq!(cursor, log.finished().end_cursor());
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn cursor_reads_give_every_line_once(steps in steps(8)) {
        // This limit is small enough to rotate, and large enough to drop nothing.
        let mut model = Model::new(4096);
        let (read, skipped) = model.follow(&steps);
        let written: Vec<String> = model.lines.into_iter().map(|(_, line)| line).collect();
        prop_assert_eq!((read, skipped), (written, 0));
    }

    #[test]
    fn what_rotation_drops_is_counted_and_nothing_repeats(steps in steps(8), limit in 0..600_u64) {
        let mut model = Model::new(limit);
        let (read, _) = model.follow(&steps);
        let words = regex(r"<\d+>");
        let mut seen: Vec<&str> = read.iter().flat_map(|l| words.find_iter(l)).map(|w| w.as_str()).collect();
        seen.sort_unstable();
        prop_assert!(seen.is_sorted_by(|a, b| a < b));
    }
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn tails_and_searches_agree_with_a_plain_filter(
        steps in steps(1500),
        (lines, context, layout) in (4..30_usize, 0..4_usize, any_layout()),
        pattern in select(&["", "><", r"[05]000>$", r"^<\d+777", "absent"][..]),
    ) {
        let mut model = Model::new(1 << 19);
        for step in steps {
            match step {
                Step::Write(stream, lines, partial) => model.write(stream, lines * (lines % 2), partial),
                _ => model.restart(),
            }
        }
        model.restart();
        let grep = (!pattern.is_empty()).then(|| regex(pattern));
        let query = Query { grep, context, layout, max_bytes: 1 << 20, ..last(lines) };
        let window = Window::After(model.log.start());
        let all = model.log.finished().query(&Query { window, lines: usize::MAX, ..query.clone() });
        let tail = model.log.finished().query(&query);
        for (place, &section) in layout.sections().iter().enumerate() {
            let expected = model.grep(section, &regex(pattern), context);
            let shown = |page| texts(page)[place].lines().filter(|l| *l != "--").collect::<Vec<_>>();
            prop_assert_eq!(shown(&tail), &expected[expected.len().saturating_sub(lines)..]);
            prop_assert_eq!(shown(&all), expected);
        }
    }
}

#[test]
fn fuzz_terminal_output() {
    let seeds = [
        "a\r\x1b[2Kb\n\x1b[1Ac\x1b[4C✓\x08\n",
        "\x1b]8;;u\x07\x1b[38;5;1ma\na\na\n\x1b[2J\x1b[H\x1bMb",
    ];
    let log = std::cell::RefCell::new(Fixture::new(1 << 20));
    crate::fuzz::fuzz(&seeds, |bytes| {
        let mut log = log.borrow_mut();
        let from = log.writer.begin_run();
        log.out(bytes);
        let lines = lines_after(&log.finished(), Cursor::at(&log.log, from), Colour::Drop);
        assert_eq!(lines.join("\n"), clean(bytes));
        let window = Window::Last { from, until: None };
        for (grep, colour) in [(None, Colour::Keep), (Some(regex("a")), Colour::Drop)] {
            let query = Query { window, grep, colour, max_bytes: 200, ..last(5) };
            assert!(merged(&log.finished().query(&query)).len() <= 200);
        }
    });
}

/// A caller may send anything as a cursor.
#[test]
fn fuzz_cursor() {
    let mut log = Fixture::with("one\ntw");
    log.err("é\nthr");
    log.out("o\n");
    crate::fuzz::fuzz_text(&["beef-6-2-2-0-0", "beef-c-8-2-3-3", "1-ffffffffffffffff"], |text| {
        let Ok(cursor) = text.parse::<Cursor>() else { return };
        assert_eq!(cursor.to_string().parse(), Ok(cursor));
        assert!(log.text(after(cursor)).len() < 100);
    });
}
