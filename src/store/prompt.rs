//! Whether a task waits for input, as far as its output and its processes tell.

use std::{ops::ControlFlow, time::Duration};

use super::Record;
use crate::{
    logs::{Colour, Reader},
    os::{self, Process},
    task::{Kind, Timestamp},
};

/// What is followed by this much quiet may be a prompt.
pub const QUIET_AFTER_PROMPT: Duration = Duration::from_millis(100);
/// A line like `Name:` may also be one like `Connecting:`, whose rest is about to come.
const QUIET_AFTER_LABEL: Duration = Duration::from_secs(3);
/// The question of a menu is looked for this far above the last line.
const MENU_LINES: usize = 20;
/// Each with what to type in order to leave it without saving.
const EDITORS: [(&str, Option<&str>); 10] = [
    ("vi", Some(":cq")),
    ("vim", Some(":cq")),
    ("nvim", Some(":cq")),
    ("hx", Some(":cq!")),
    ("kak", Some(":q!")),
    ("nano", None),
    ("pico", None),
    ("emacs", None),
    ("joe", None),
    // Debian's name for whichever one is installed.
    ("editor", None),
];
/// With one of these, an editor runs a script and waits for nobody.
const BATCH_OPTIONS: [&str; 6] = ["-es", "-Es", "--headless", "-batch", "--batch", "--script"];
const PAGERS: [&str; 4] = ["less", "more", "most", "pager"];

/// What a task has stopped at.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Prompt {
    /// Its last output plainly asks for something.
    Question,
    /// Its last output may be a prompt, or the first half of a message.
    Possible,
    Editor {
        name: &'static str,
        quit: Option<&'static str>,
    },
    Pager {
        name: &'static str,
    },
}

impl Record {
    /// `None` unless the task is alive, quiet and idle.
    pub fn prompt(&self) -> Option<Prompt> {
        if !self.state.is_alive() || self.is_younger_than(QUIET_AFTER_PROMPT) {
            return None;
        }
        let (spec, reader) = (self.spec(), self.output());
        let last_output_at = reader.last_output_at().unwrap_or(self.started_at);
        let quiet = Timestamp::now().since(last_output_at.max(self.started_at));
        if quiet < QUIET_AFTER_PROMPT {
            return None;
        }
        let reads = spec.interactive || spec.pty || spec.kind == Kind::Service;
        let is_answered = reader.end() <= self.log_start.max(self.log_end_at_input.unwrap_or(0));
        let in_output = (reads && !is_answered).then(|| self.prompt_in(&reader, quiet)).flatten();
        if in_output.is_none() && spec.kind == Kind::Service && !spec.pty {
            return None;
        }
        let processes = self.processes().unwrap_or_default();
        let prompt = processes.iter().find_map(|it| editor_or_pager(it, spec.pty)).or(in_output);
        prompt.filter(|_| !os::any_runnable(&processes))
    }

    /// Whether more waiting is of no use until somebody answers.
    pub fn is_held_by_prompt(&self) -> bool {
        self.prompt().is_some_and(|prompt| prompt != Prompt::Possible)
    }

    /// An answered prompt stays unfinished on stderr while stdout goes on, so it must also come last.
    pub fn ends_in_prompt(&self) -> bool {
        let reader = self.output();
        last_unfinished(&reader).is_some_and(|line| !is_progress(line.trim()))
            || self.full_screen(&reader).is_some()
    }

    pub fn is_busy(&self) -> bool {
        os::any_runnable(&self.processes().unwrap_or_default())
    }

    fn prompt_in(&self, reader: &Reader, quiet: Duration) -> Option<Prompt> {
        if let Some(screen) = self.full_screen(reader) {
            // A service's dashboard rests like this all day.
            let at_rest = (self.spec().kind == Kind::Job).then_some(Prompt::Possible);
            let asks = screen.rows.last().is_some_and(|row| offers_yes_or_no(row));
            return if asks || is_menu(&screen.rows) { Some(Prompt::Question) } else { at_rest };
        }
        let mut lines = Vec::new();
        reader.lines(reader.last_lines_start(self.log_start, MENU_LINES), Colour::Drop, |line| {
            lines.extend(Some(line.text).filter(|text| !text.trim().is_empty()));
            ControlFlow::Continue(())
        });
        let unfinished = last_unfinished(reader);
        lines.extend(unfinished.clone());
        let last = lines.last()?.trim();
        if is_menu(&lines) || offers_yes_or_no(last) || (unfinished.is_some() && asks(last, quiet))
        {
            return Some(Prompt::Question);
        }
        let may_ask = match reader.unfinished() {
            Some(line) => !is_progress(line.trim()),
            None => last.trim_end_matches([':', ']', ')']).ends_with('?'),
        };
        may_ask.then_some(Prompt::Possible)
    }
}

/// A pager without a terminal only copies its input.
fn editor_or_pager(process: &Process, has_terminal: bool) -> Option<Prompt> {
    let program = process.program();
    let is_batch = || process.command_line().split(' ').any(|word| BATCH_OPTIONS.contains(&word));
    let editor = EDITORS.into_iter().find(|(name, _)| program.is_named(name) && !is_batch());
    let pager = PAGERS.into_iter().find(|name| has_terminal && program.is_named(name));
    editor
        .map(|(name, quit)| Prompt::Editor { name, quit })
        .or(pager.map(|name| Prompt::Pager { name }))
}

fn last_unfinished(reader: &Reader) -> Option<String> {
    let (last, _) = reader.raw(reader.end().saturating_sub(1), 1);
    reader.unfinished().filter(|_| last != b"\n")
}

/// Three dots alone are Python's prompt for the rest of a statement.
fn is_progress(line: &str) -> bool {
    line.ends_with(['.', '%', '…']) && line != "..."
}

fn offers_yes_or_no(line: &str) -> bool {
    let line = line.trim_end_matches([':', ']', ')', '?', ' ']).to_ascii_lowercase();
    ["y/n", "yes/no"].iter().any(|end| line.ends_with(end))
}

/// Whether an unfinished line asks for something.
fn asks(line: &str, quiet: Duration) -> bool {
    let line = line.to_ascii_lowercase();
    let has_any = |words: &[&str]| words.iter().any(|word| line.contains(word));
    // A question may be followed by its choices or its default, as in `Ok to proceed? (y)`.
    let after_question = line.rsplit_once('?').map(|(_, rest)| rest.trim());
    let is_label = line.ends_with([':', '>', '›']);
    line.starts_with("? ")
        || after_question.is_some_and(|rest| rest.is_empty() || rest.ends_with([')', ']', ':']))
        || has_any(&["press enter", "press return", "press any key"])
        || line.ends_with("pdb)")
        || (is_label && has_any(&["password", "passphrase", "enter ", "select ", "choose "]))
        || (is_label && quiet >= QUIET_AFTER_LABEL)
}

/// Whether `lines` end in a question with its choices below it, as Inquirer and Clack draw one.
fn is_menu(lines: &[String]) -> bool {
    let is_question = |line: &String| line.starts_with("? ") || line.starts_with("◆ ");
    let Some(question) = lines.iter().rposition(is_question) else { return false };
    let choices = &lines[question + 1..];
    choices.iter().any(|line| line.starts_with(['❯', '>']))
        || choices.last().is_some_and(|line| line.trim() == "└")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_question_is_told_from_the_first_half_of_a_message() {
        for line in
            ["Ok to proceed? (y)", "? Name ›", "Password:", "(Pdb)", "Press Enter to go on..."]
        {
            assert!(asks(line, Duration::ZERO), "{line}");
        }
        for line in ["Connecting:", "Loading the model", "Apply? (Y/n) applying", "GET /?a=1"] {
            assert!(!asks(line, Duration::ZERO), "{line}");
        }
        assert!(asks("Name:", QUIET_AFTER_LABEL) && !asks("Loading", QUIET_AFTER_LABEL));
    }

    #[test]
    fn a_menu_counts_until_it_is_answered() {
        let is_menu = |text: &str| is_menu(&text.lines().map(String::from).collect::<Vec<_>>());
        assert!(is_menu("? Pick one\n  Vue\n❯ React") && is_menu("◆  Pick one\n│  ● Vue\n└"));
        assert!(!is_menu("? Pick one React\nStarting") && !is_menu("◇  Pick one\n│  Vue\n└  Done"));
    }
}
