//! What a run's output says about its readiness, picked up as it passes.

use std::{sync::LazyLock, time::Instant};

use memchr::{
    memchr,
    memmem::{self, Finder},
    memrchr,
};
use regex::Regex;

use super::{mention::Mention, purpose::Purpose, quiet::SETTLED_QUIET};
use crate::{
    logs::{Stream, strip_escapes},
    task::{Spec, compile_pattern},
};

/// Past this much output, a large chunk is bulk output and is not scanned.
const STARTUP_BYTES: usize = 1 << 20;
const LARGE_CHUNK: usize = 4096;
const LONGEST_LINE: usize = 4096;
/// More than a run can have endpoints.
const MAX_MENTIONS: usize = 64;
/// How PostgreSQL and Redis, and MySQL and MongoDB, say that they serve.
const BANNERS: [&str; 3] =
    ["eady to accept connections", "ready for connections", "aiting for connections"];
const SERVING_WORDS: [&str; 3] = ["listening", "ready", "serving"];
/// Those of Python, Ruby, Node, Go and C, as the whole of an unfinished line.
const DEBUGGER_PROMPTS: [&str; 12] = [
    "(Pdb)", "(Pdb+)", "(Pdb++)", "ipdb>", "(byebug)", "(rdbg)", "(ruby)", "debug>", "(dlv)",
    "(gdb)", "(lldb)", ">>>",
];
/// These name the object that they stopped in, as in `[1] pry(#<Cart>)>`.
const CONSOLE_PROMPTS: [&str; 2] = ["pry(", "irb("];
/// Only a line that holds one of these is parsed.
static NEEDLES: LazyLock<[Finder; 10]> = LazyLock::new(|| {
    [
        "://",
        " connections",
        "isten",
        " port",
        "Port",
        "\"port",
        "PORT",
        "localhost:",
        ".0.1:",
        ".0.0:",
    ]
    .map(Finder::new)
});

#[derive(Default)]
pub struct OutputFacts {
    /// The ports that it has named, each with its place in the order of all that it ever named.
    pub mentions: Vec<(Mention, usize)>,
    /// The mentions of these are kept, however many others follow.
    pub open_ports: Vec<u16>,
    /// A database has said that it accepts connections.
    pub has_banner: bool,
    /// A debugger has prompted, and has had no answer. Other threads may have printed since.
    pub has_debugger_prompt: bool,
    /// `ready_log`, until it has matched.
    pub ready_log: Option<Regex>,
    talked_at: Option<Instant>,
    scanned: usize,
    /// The unfinished line of each stream.
    partial: [Vec<u8>; 2],
}

impl OutputFacts {
    pub fn new(spec: &Spec) -> Self {
        let ready_log =
            spec.ready_log.as_ref().and_then(|it| compile_pattern("ready_log", it).ok());
        Self { ready_log, ..Self::default() }
    }

    /// Whether the chunk held a new fact.
    pub fn scan(&mut self, stream: Stream, chunk: &[u8]) -> bool {
        self.scanned = self.scanned.saturating_add(chunk.len());
        let mut text = std::mem::take(&mut self.partial[stream as usize]);
        if self.scanned > STARTUP_BYTES && chunk.len() > LARGE_CHUNK && self.ready_log.is_none() {
            return false;
        }
        self.note_talk(chunk);
        text.extend_from_slice(chunk);
        let mut is_news =
            self.ready_log.take_if(|pattern| pattern.is_match(&strip_escapes(&text))).is_some();
        let whole = memrchr(b'\n', &text).map_or(0, |last| last + 1);
        for line in lines_with_needles(&text[..whole]) {
            is_news |= self.read_line(&strip_escapes(&line[..line.len().min(LONGEST_LINE)]));
        }
        self.partial[stream as usize] =
            text[whole.max(text.len().saturating_sub(LONGEST_LINE))..].into();
        self.has_debugger_prompt |= is_debugger_prompt(chunk);
        is_news
    }

    pub fn mention_of(&self, port: u16) -> Option<&(Mention, usize)> {
        self.mentions.iter().find(|(mention, _)| mention.port == port)
    }

    /// Whether it has lately printed something that does not say that it serves.
    pub fn is_talking(&self) -> bool {
        self.talked_at.is_some_and(|at| at.elapsed() < SETTLED_QUIET)
    }

    fn note_talk(&mut self, chunk: &[u8]) {
        let last = chunk.trim_ascii_end().rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
        let last = &last[..last.len().min(LONGEST_LINE)];
        // An access log shows our own request.
        if last.is_empty() || memmem::find(last, b"GET /").is_some() {
            return;
        }
        let last = String::from_utf8_lossy(last).to_ascii_lowercase();
        let says_it_serves = SERVING_WORDS.iter().any(|word| last.contains(word))
            && Purpose::in_output(&last) < Purpose::Admin;
        self.talked_at = if says_it_serves { None } else { Some(Instant::now()) };
    }

    /// Whether the line held a banner or a new URL. A bare port is not worth a check of its own,
    /// since an access log names a new one in every line.
    fn read_line(&mut self, line: &str) -> bool {
        let mut is_news = !self.has_banner && BANNERS.iter().any(|banner| line.contains(banner));
        self.has_banner |= is_news;
        for found in Mention::all_in(line) {
            if let Some((known, _)) = self.mentions.iter_mut().find(|(it, _)| it.port == found.port)
            {
                let url = known.url.clone();
                known.merge(found);
                is_news |= known.url != url;
            } else {
                is_news |= found.url.is_some() && self.mentions.len() < MAX_MENTIONS;
                self.add(found);
            }
        }
        is_news
    }

    fn add(&mut self, mention: Mention) {
        let order = self.mentions.last().map_or(0, |(_, order)| order + 1);
        if self.mentions.len() >= MAX_MENTIONS {
            let worth = |it: &Mention| (self.open_ports.contains(&it.port), it.url.is_some());
            let least = (0..self.mentions.len()).min_by_key(|&at| worth(&self.mentions[at].0));
            self.mentions.remove(least.unwrap_or_default());
        }
        self.mentions.push((mention, order));
    }
}

/// Whether `chunk` ends in one.
fn is_debugger_prompt(chunk: &[u8]) -> bool {
    let line = &chunk[memrchr(b'\n', chunk).map_or(0, |last| last + 1)..];
    if line.is_empty() || line.len() > LONGEST_LINE {
        return false;
    }
    let line = strip_escapes(line);
    DEBUGGER_PROMPTS.contains(&line.trim())
        || (line.ends_with("> ") && CONSOLE_PROMPTS.iter().any(|it| line.contains(it)))
}

fn lines_with_needles(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut lines = Vec::new();
    for needle in NEEDLES.iter() {
        let mut from = 0;
        while let Some(at) = needle.find(&text[from..]).map(|at| from + at) {
            let start = memrchr(b'\n', &text[..at]).map_or(0, |it| it + 1);
            from = memchr(b'\n', &text[at..]).map_or(text.len(), |end| at + end);
            lines.push((start, from));
        }
    }
    lines.sort_unstable();
    lines.dedup();
    lines.into_iter().map(|(start, end)| &text[start..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn urls(output: &str, chunk_size: usize) -> Vec<String> {
        let mut facts = OutputFacts::default();
        for chunk in output.as_bytes().chunks(chunk_size) {
            facts.scan(Stream::Stdout, chunk);
        }
        facts.mentions.iter().filter_map(|(it, _)| Some(it.url.as_ref()?.to_string())).collect()
    }

    #[test]
    fn urls_are_found_however_they_are_dressed_or_split() {
        let output = "  Local: \x1b[36mhttp://localhost:\x1b[1m5173\x1b[22m/\x1b[39m\n\
            Serving on (http://[::]:8000/) ... see https://example.com/docs\n\
            {\"url\":\"https://127.0.0.1:8443/app/\"}\n\
            open http://localhost:8888/lab?token=abc.\n\
            again http://127.0.0.1:5173/other/\n\
            Debugger listening on ws://127.0.0.1:9230/1f\n";
        let expected = [
            "http://localhost:5173",
            "http://[::]:8000",
            "https://127.0.0.1:8443/app/",
            "http://localhost:8888/lab?token=abc",
        ];
        for chunk_size in [1, 7, 4096] {
            assert_eq!(urls(output, chunk_size), expected);
        }
    }

    #[test]
    fn the_most_useful_url_of_a_port_is_kept_through_any_number_of_other_ports() {
        let mut output =
            "http://0.0.0.0:5000\nhttp://10.0.0.5:5000\nhttp://localhost:5000\n".to_owned();
        output.extend((40_000..41_000).map(|port| format!("127.0.0.1:{port} connected\n")));
        output += "http://localhost:6000\n";
        assert_eq!(urls(&output, 100), ["http://localhost:5000", "http://localhost:6000"]);
    }

    #[test]
    fn fuzz_announcements() {
        let seeds =
            ["\x1b[1mhttp://[::]:80/a/\n", "(https://h:1?token=x).\ndt_socket at address: 5\n"];
        crate::fuzz::fuzz_text(&seeds, |output| {
            let output = &output[..output.floor_char_boundary(LONGEST_LINE)];
            assert!(urls(output, LONGEST_LINE).iter().all(|url| !url.contains(char::is_control)));
        });
    }
}
