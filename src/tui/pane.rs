//! The output beside the list: that of one task, or of all of them merged.

use std::rc::Rc;

use bytesize::ByteSize;
use console::{Alignment, measure_text_width, pad_str};
use indexmap::IndexMap;
use ratatui_core::{
    layout::Size,
    style::{Color, Stylize},
    text::{Line, Span},
};
use tokio::sync::watch;

use super::{
    list::ListedTask,
    output::{LineReader, LineUpdate, TaskScreen, read_screen},
    scrollback::{Entry, Scrollback, Stream},
    target::Target,
    words,
    workers::Workers,
};
use crate::{
    api::{Batch, BoardTask, Task},
    error::Error,
    supervisor::{Projects, Supervisor},
    task::{State, Timestamp},
};

/// Red is left to mean failure.
const LABEL_COLOURS: [Color; 5] =
    [Color::Cyan, Color::Yellow, Color::Magenta, Color::Green, Color::Blue];
const MAX_LABEL_WIDTH: usize = 20;

#[derive(Clone, Default, PartialEq, Eq)]
pub enum Subject {
    #[default]
    Nothing,
    Task(Target),
    Merged(Projects),
}

#[derive(Default)]
pub struct Pane {
    pub subject: Subject,
    pub scrollback: Scrollback,
    sources: IndexMap<Target, Source>,
    lines: Workers<LineUpdate>,
    /// The start and the process of the run whose screen is being read, and the size that it has.
    screen_of: Option<(Option<String>, Option<u32>, Size)>,
    screens: Workers<Option<TaskScreen>>,
    pub screen: Option<TaskScreen>,
    /// It is not yet known whether the task has a screen.
    pub awaits_screen: bool,
}

/// One task whose lines the pane shows.
struct Source {
    number: usize,
    started_at: watch::Sender<Option<String>>,
    label: Option<Rc<Span<'static>>>,
    /// The run of its last line.
    run: Option<u32>,
    /// All that it printed before the pane opened has been read.
    has_caught_up: bool,
    unfinished: Option<Entry>,
    /// Ends whose notes wait for the unfinished line, which came before them.
    ends: Vec<Task>,
    error: Option<Error>,
}

impl Pane {
    pub fn new(subject: Subject) -> Self {
        Self { subject, ..Self::default() }
    }

    /// Starts reading those of the listed tasks that belong to the subject.
    pub fn sync(&mut self, supervisor: &Supervisor, tasks: &[ListedTask], size: Size) {
        self.scrollback.size = size;
        match &self.subject {
            Subject::Nothing => {}
            Subject::Task(target) => {
                if let Some(listed) = tasks.iter().find(|it| it.target == *target) {
                    self.read_lines(supervisor, listed, None);
                    self.read_screen(supervisor, listed, size);
                }
            }
            Subject::Merged(_) => {
                let widths = tasks.iter().map(|it| measure_text_width(&it.label));
                let width = widths.max().unwrap_or(0).min(MAX_LABEL_WIDTH);
                tasks.iter().for_each(|listed| self.read_lines(supervisor, listed, Some(width)));
            }
        }
    }

    fn read_lines(
        &mut self,
        supervisor: &Supervisor,
        listed: &ListedTask,
        label_width: Option<usize>,
    ) {
        let ListedTask { target, board: BoardTask { task, .. }, label, .. } = listed;
        if let Some(Source { started_at, .. }) = self.sources.get(target) {
            if *started_at.borrow() != task.started_at {
                started_at.send_replace(task.started_at.clone());
            }
            return;
        }
        let (sender, started_at) = watch::channel(task.started_at.clone());
        let (supervisor, target) = (supervisor.clone(), target.clone());
        let colour = LABEL_COLOURS[self.sources.len() % LABEL_COLOURS.len()];
        let padded = |width| pad_str(label, width, Alignment::Left, Some("…")).into_owned();
        let source = Source {
            number: self.sources.len(),
            started_at: sender,
            label: label_width.map(|width| Rc::new(padded(width).fg(colour))),
            run: None,
            has_caught_up: false,
            unfinished: None,
            ends: Vec::new(),
            error: None,
        };
        self.sources.insert(target.clone(), source);
        let reader = LineReader { supervisor, target, started_at, cursor: None, known: None };
        self.lines.spawn(|updates| reader.run(updates));
    }

    fn read_screen(&mut self, supervisor: &Supervisor, listed: &ListedTask, size: Size) {
        let ListedTask { target, board: BoardTask { task, .. }, .. } = listed;
        let wanted = task.alive.then(|| (task.started_at.clone(), task.pid, size));
        if wanted == self.screen_of {
            return;
        }
        self.awaits_screen = task.alive && self.screen_of.is_none();
        (self.screen_of, self.screens) = (wanted, Workers::default());
        if task.alive {
            self.screens
                .spawn(|updates| read_screen(supervisor.clone(), target.clone(), size, updates));
        } else {
            self.screen = None;
        }
    }

    /// Takes the task's terminal back to the pane's size, which another viewer may have changed.
    pub fn reread_screen(&mut self) {
        self.screen_of.iter_mut().for_each(|(_, _, size)| *size = Size::ZERO);
    }

    /// Waits for more output, and takes it in. Safe to cancel.
    pub async fn update(&mut self) {
        tokio::select! {
            update = self.lines.next(), if self.scrollback.has_room() => self.add_lines(update),
            screen = self.screens.next() => (self.screen, self.awaits_screen) = (screen, false),
        }
    }

    fn add_lines(&mut self, (target, batch): LineUpdate) {
        let Some(source) = self.sources.get_mut(&target) else { return };
        source.error = batch.as_ref().err().cloned();
        let Ok(batch) = batch else { return };
        let is_live = source.has_caught_up;
        source.has_caught_up |= !batch.page.more;
        self.scrollback.set_unfinished(Vec::new());
        for (is_stderr, count) in [(false, batch.redrawn.stdout), (true, batch.redrawn.stderr)] {
            self.scrollback.remove_latest(Stream { source: source.number, is_stderr }, count);
        }
        let entries = source.entries(batch);
        // Live lines are not sorted, since a host with a slow clock would have its own hidden.
        if is_live || source.label.is_none() {
            self.scrollback.append(entries);
        } else {
            self.scrollback.merge(entries);
        }
        let unfinished = self.sources.values().filter_map(|it| it.unfinished.clone());
        self.scrollback.set_unfinished(unfinished.collect());
    }

    /// Earlier output and searches are shown as lines, even for a task with a screen.
    pub fn shown_screen(&self) -> Option<&vt100::Screen> {
        let is_at_present = self.scrollback.is_following() && self.scrollback.search.is_none();
        self.screen.as_ref().filter(|_| is_at_present).map(|it| &it.screen)
    }

    pub fn visible_lines(&self, height: u16) -> Vec<Line<'static>> {
        self.scrollback.visible(height.into())
    }

    pub fn has_caught_up(&self) -> bool {
        self.sources.values().all(|source| source.has_caught_up)
    }

    /// Why output cannot be read at present.
    pub fn error(&self) -> Option<&Error> {
        self.sources.values().find_map(|source| source.error.as_ref())
    }
}

impl Source {
    /// The batch's lines, with a note at each gap, new run and end.
    fn entries(&mut self, Batch { page, lines, states, .. }: Batch) -> Vec<Entry> {
        let (mut entries, now) = (Vec::new(), Timestamp::now());
        if let Some(bytes) = page.skipped_bytes {
            let text = format!("{} skipped; see `taskward logs`", ByteSize(bytes));
            entries.push(self.note(&text, lines.first().map_or(now, |line| line.at)));
        }
        let earlier_ends = std::mem::take(&mut self.ends);
        let mut ends = earlier_ends.into_iter().chain(states).filter(has_ended).peekable();
        for line in lines {
            if line.run.is_some() && line.run != self.run {
                while let Some(ended) = ends.next_if(|task| task.run < line.run) {
                    entries.push(self.end_note(&ended));
                }
                if let Some((_, run)) = std::mem::replace(&mut self.run, line.run).zip(line.run) {
                    entries.push(self.note(&format!("run {run}"), line.at));
                }
            }
            let stream = Some(Stream { source: self.number, is_stderr: line.is_stderr });
            entries.push(Entry { stream, ..self.entry(line.text, line.at) });
        }
        match page.unfinished {
            Some(_) => self.ends = ends.collect(),
            None => entries.extend(ends.map(|ended| self.end_note(&ended))),
        }
        self.unfinished = page.unfinished.map(|text| self.entry(text, now));
        entries
    }

    fn end_note(&self, task: &Task) -> Entry {
        let at = task.ended_at.clone().and_then(|time| time.try_into().ok());
        let text =
            words::exit(task).map_or(task.state.to_string(), |it| format!("{}, {it}", task.state));
        self.note(&text, at.unwrap_or_else(Timestamp::now))
    }

    fn note(&self, text: &str, at: Timestamp) -> Entry {
        self.entry(format!("\x1b[2m── {text} ──"), at)
    }

    fn entry(&self, text: String, at: Timestamp) -> Entry {
        Entry { text, at, label: self.label.clone(), stream: None }
    }
}

fn has_ended(task: &Task) -> bool {
    !task.state.is_alive() && task.state != State::Declared
}
