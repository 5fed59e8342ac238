//! Entries on the screen. A task's lines go to standard output, and ours to standard error.

use std::{fmt::Write as _, io, io::Write};

use console::{Alignment, Color, Term, measure_text_width, pad_str, style, truncate_str};
use indexmap::IndexSet;
use serde_json::json;

use super::entries::{Content, Entry};
use crate::cli::{
    console::{Console, warn},
    render,
};

/// Red is left to mean failure.
const COLOURS: [Color; 5] = [Color::Cyan, Color::Yellow, Color::Magenta, Color::Green, Color::Blue];
const ERASE_LINE: &str = "\r\x1b[2K";

pub struct Printer {
    wants_json: bool,
    /// The names that lines begin with, in the order of their colours.
    labels: Option<IndexSet<String>>,
    shows_times: bool,
    terminal: Option<Term>,
    /// The task and text of the unfinished line that the output ends with.
    open: Option<(String, String)>,
    pending: String,
}

impl Printer {
    pub fn new(console: &Console, labels: Option<IndexSet<String>>, shows_times: bool) -> Self {
        Self {
            wants_json: console.wants_json,
            labels,
            shows_times,
            terminal: Some(Term::stdout()).filter(Term::is_term),
            open: None,
            pending: String::new(),
        }
    }

    pub fn print(&mut self, entries: Vec<Entry>) {
        for entry in entries {
            if self.wants_json { self.add_json(entry) } else { self.add_text(entry) }
        }
        self.flush();
    }

    fn add_json(&mut self, Entry { name, at, content }: Entry) {
        let (key, value) = match content {
            Content::Line(text) => ("line", json!(console::strip_ansi_codes(&text))),
            Content::Unfinished(text) => ("unfinished", json!(text)),
            Content::State(task) => ("task", json!(task)),
            Content::Remark(text) => ("hint", json!(text)),
        };
        let _ = writeln!(self.pending, "{}", json!({ "name": name, "at": at, key: value }));
    }

    fn add_text(&mut self, entry: Entry) {
        match &entry.content {
            Content::Line(text) => {
                self.write_line(&entry, text);
                self.pending.push('\n');
            }
            Content::Unfinished(text) => {
                self.write_line(&entry, text);
                self.open = Some((entry.name.clone(), text.clone()));
            }
            Content::State(task) => self.remark(&render::headline(task)),
            Content::Remark(text) => {
                let text = format!("{}: {text}", entry.name);
                self.remark(&style(text).dim().to_string());
            }
        }
    }

    /// Writes `text` over the open line on a terminal, and elsewhere continues that if it can.
    fn write_line(&mut self, entry: &Entry, text: &str) {
        if let Some((name, shown)) = self.open.take() {
            match text.strip_prefix(&shown) {
                _ if name != entry.name => self.pending.push('\n'),
                _ if self.terminal.is_some() => self.pending.push_str(ERASE_LINE),
                Some(rest) => return self.pending.push_str(rest),
                None => self.pending.push('\n'),
            }
        }
        let time = self.shows_times.then(|| format!("{} ", style(entry.at).dim()));
        let line = format!("{}{}{text}", self.label(&entry.name), time.unwrap_or_default());
        match (&self.terminal, &entry.content) {
            // A line that has wrapped could not be erased.
            (Some(terminal), Content::Unfinished(_)) => {
                let width = usize::from(terminal.size().1).saturating_sub(1);
                self.pending.push_str(&truncate_str(&line, width, "…"));
            }
            _ => self.pending.push_str(&line),
        }
    }

    fn label(&mut self, name: &str) -> String {
        let Some(labels) = &mut self.labels else { return String::new() };
        let place = labels.get_index_of(name).unwrap_or_else(|| labels.insert_full(name.into()).0);
        let width = labels.iter().map(|label| measure_text_width(label)).max().unwrap_or(0);
        let label = format!("{} |", pad_str(name, width, Alignment::Left, None));
        format!("{} ", style(label).fg(COLOURS[place % COLOURS.len()]))
    }

    fn remark(&mut self, text: &str) {
        self.close_line();
        warn(format_args!("{} {text}", style("==>").dim()));
    }

    fn close_line(&mut self) {
        if self.open.take().is_some() {
            self.pending.push('\n');
        }
        self.flush();
    }

    fn flush(&mut self) {
        let mut output = io::stdout().lock();
        let _ = output.write_all(self.pending.as_bytes()).and_then(|()| output.flush());
        self.pending.clear();
    }
}

impl Drop for Printer {
    fn drop(&mut self) {
        self.close_line();
    }
}
