//! What a run's output says about its readiness, picked up as it passes.

use std::sync::LazyLock;

use memchr::{memchr, memmem::Finder, memrchr};
use regex::Regex;

use crate::{
    logs::{Stream, strip_escapes},
    task::{Spec, compile_pattern},
};

/// Past this much output, a large chunk is bulk output and is not scanned.
const STARTUP_BYTES: usize = 1 << 20;
const LARGE_CHUNK: usize = 4096;
const LONGEST_LINE: usize = 4096;
const MAX_PORTS: usize = 32;
/// How PostgreSQL and Redis, and MySQL and MongoDB, say that they serve.
const BANNERS: [&str; 3] =
    ["eady to accept connections", "ready for connections", "aiting for connections"];
const DEBUGGER_LINES: [&str; 3] =
    ["Debugger listening on", "DevTools listening on", "dt_socket at address"];
/// Only a line that holds one of these is parsed.
static NEEDLES: LazyLock<[Finder; 3]> =
    LazyLock::new(|| ["://", " connections", "dt_socket"].map(Finder::new));

#[derive(Default)]
pub struct OutputFacts {
    /// The first URL printed for each port, in order.
    pub announcements: Vec<Announcement>,
    pub debugger_ports: Vec<u16>,
    /// A database has said that it accepts connections.
    pub has_banner: bool,
    /// `ready_log`, until it has matched.
    pub ready_log: Option<Regex>,
    scanned: usize,
    /// The unfinished line of each stream.
    partial: [Vec<u8>; 2],
}

/// An http(s) URL with a port that the task printed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Announcement {
    pub scheme: &'static str,
    pub host: String,
    pub port: u16,
    /// Empty, unless it is a base such as `/app/` or carries a token in its query.
    pub path: String,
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
        let before = self.summary();
        text.extend_from_slice(chunk);
        self.ready_log.take_if(|pattern| pattern.is_match(&strip_escapes(&text)));
        let whole = memrchr(b'\n', &text).map_or(0, |last| last + 1);
        for needle in NEEDLES.iter() {
            let mut rest = &text[..whole];
            while let Some(at) = needle.find(rest) {
                let start = memrchr(b'\n', &rest[..at]).map_or(0, |it| it + 1);
                let end = at + memchr(b'\n', &rest[at..]).unwrap_or(rest.len() - at);
                self.read_line(&strip_escapes(&rest[start..end.min(start + LONGEST_LINE)]));
                rest = &rest[end..];
            }
        }
        self.partial[stream as usize] =
            text[whole.max(text.len().saturating_sub(LONGEST_LINE))..].into();
        self.summary() != before
    }

    pub fn announcement(&self, port: u16) -> Option<&Announcement> {
        self.announcements.iter().find(|announcement| announcement.port == port)
    }

    fn read_line(&mut self, line: &str) {
        self.has_banner |= BANNERS.iter().any(|banner| line.contains(banner));
        if DEBUGGER_LINES.iter().any(|words| line.contains(words)) {
            let port = line.rsplit(':').next().and_then(|rest| split_port(rest.trim_start()));
            let is_new = |port: &u16| !self.debugger_ports.contains(port);
            let port = port.map(|(port, _)| port).filter(is_new);
            self.debugger_ports.extend(port.filter(|_| self.debugger_ports.len() < MAX_PORTS));
            return;
        }
        for found in line.split_whitespace().filter_map(Announcement::parse) {
            if self.announcement(found.port).is_none() && self.announcements.len() < MAX_PORTS {
                self.announcements.push(found);
            }
        }
    }

    fn summary(&self) -> (usize, usize, bool, bool) {
        (
            self.announcements.len(),
            self.debugger_ports.len(),
            self.has_banner,
            self.ready_log.is_some(),
        )
    }
}

impl Announcement {
    fn parse(word: &str) -> Option<Self> {
        let (before, rest) = word.split_once("://")?;
        let scheme = ["http", "https"].into_iter().find(|scheme| before.ends_with(scheme))?;
        let host_end =
            if rest.starts_with('[') { rest.find(']')? + 1 } else { rest.find([':', '/'])? };
        let (host, rest) = rest.split_at(host_end);
        let (port, path) = split_port(rest.strip_prefix(':')?)?;
        let path = path.split(['"', '\'', '<', '>', ')']).next()?.trim_end_matches(['.', ',', ';']);
        let is_needed = (path.len() > 1 && path.ends_with('/')) || path.contains("token=");
        let path = if is_needed && path.starts_with('/') && path.len() <= 300 { path } else { "" };
        Some(Self { scheme, host: host.to_ascii_lowercase(), port, path: path.into() })
    }
}

fn split_port(text: &str) -> Option<(u16, &str)> {
    let (digits, rest) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    Some((digits.parse().ok()?, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn urls(output: &str, chunk_size: usize) -> Vec<String> {
        let mut facts = OutputFacts::default();
        for chunk in output.as_bytes().chunks(chunk_size) {
            facts.scan(Stream::Stdout, chunk);
        }
        let show =
            |it: &Announcement| format!("{}://{}:{}{}", it.scheme, it.host, it.port, it.path);
        facts.announcements.iter().map(show).collect()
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
    fn debuggers_name_their_ports() {
        let mut facts = OutputFacts::default();
        let output = "Debugger listening on ws://127.0.0.1:9230/1f\n\
            Listening for transport dt_socket at address: 8787\n";
        assert!(facts.scan(Stream::Stderr, output.as_bytes()));
        assert_eq!(facts.debugger_ports, [9230, 8787]);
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
