//! All that the terminal UI knows, and what each command does to it.

use std::time::Instant;

use ratatui_core::layout::Rect;
use tokio::sync::mpsc::UnboundedSender;

use super::{
    actions::{Action, Actions},
    commands::Command,
    layout::{Layout, Placement},
    list::TaskList,
    message::Message,
    pane::{Pane, Subject},
    scrollback::Direction,
    target::Target,
    up::UpSession,
    words,
};
use crate::{
    api::BoardTask,
    os,
    supervisor::{Projects, Supervisor},
};

const MAX_MESSAGES: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Leaving {
    Quit,
    /// From `up --tui`, with the wish that its tasks go on.
    Detach,
}

/// Where the keys go.
pub enum Mode {
    Commands,
    Search(String),
    /// Enter was pressed before it was known whether the task has a terminal.
    AboutToType,
    TypeKeys(UnboundedSender<Vec<u8>>),
    TypeLine(UnboundedSender<Vec<u8>>, String),
    Help,
    /// With the tasks that quitting will stop.
    ConfirmQuit(Vec<String>),
}

pub struct App {
    supervisor: Supervisor,
    pub up: Option<UpSession>,
    pub list: TaskList,
    pub pane: Pane,
    pub actions: Actions,
    pub messages: Vec<Message>,
    pub mode: Mode,
    pub is_merged: bool,
    pub is_full_width: bool,
    pub layout: Layout,
    pub placement: Placement,
    pub leaving: Option<Leaving>,
}

impl App {
    pub fn new(supervisor: Supervisor, up: Option<UpSession>) -> Self {
        let mut messages = Vec::new();
        if let Some(up) = &up {
            for (name, error) in &up.stack.lock().refusals {
                let target = Target { project: supervisor.project(), name: name.to_string() };
                messages.push(Message::refusal(&target, error));
            }
        }
        Self {
            up,
            list: TaskList::new(&supervisor),
            pane: Pane::default(),
            actions: Actions::new(supervisor.clone()),
            messages,
            mode: Mode::Commands,
            is_merged: false,
            is_full_width: false,
            layout: Layout::default(),
            placement: Placement::default(),
            leaving: None,
            supervisor,
        }
    }

    /// Makes the pane read what is now chosen, at the size that it now has.
    pub fn sync(&mut self, area: Rect) {
        self.messages.retain(|it| it.until.is_none_or(|until| Instant::now() < until));
        self.layout = Layout::new(area, self.is_full_width);
        let subject = match self.list.chosen() {
            _ if self.is_merged => Subject::Merged(self.list.projects),
            Some(target) => Subject::Task(target.clone()),
            None => Subject::Nothing,
        };
        if subject != self.pane.subject {
            self.pane = Pane::new(subject);
        }
        self.pane.sync(&self.supervisor, &self.list.tasks, self.layout.output.as_size());
        if let (Mode::AboutToType, false, Some(target)) =
            (&self.mode, self.pane.awaits_screen, self.list.chosen())
        {
            let terminal = self.pane.screen.as_ref().map(|it| it.terminal.clone());
            let input = self.actions.open_input(target.clone(), terminal.clone());
            self.mode = match terminal {
                Some(_) => Mode::TypeKeys(input),
                None => Mode::TypeLine(input, String::new()),
            };
        }
    }

    /// Keys wait while it is not known what they are for.
    pub fn takes_input(&self) -> bool {
        self.list.is_loaded && !matches!(self.mode, Mode::AboutToType)
    }

    pub fn has_keyboard_passed(&self) -> bool {
        matches!(self.mode, Mode::TypeKeys(_))
    }

    /// Waits for news from any worker, and takes it in. Safe to cancel.
    pub async fn update(&mut self) {
        let notice = async { self.up.as_mut()?.notices.recv().await };
        tokio::select! {
            started = self.list.update() => {
                self.messages.retain(|it| it.about.as_ref().is_none_or(|it| !started.contains(it)));
            }
            () = self.pane.update() => {}
            message = self.actions.next() => self.messages.extend(message),
            Some(notice) = notice => self.messages.push(Message::plain(&notice).passing()),
        }
        self.messages.drain(..self.messages.len().saturating_sub(MAX_MESSAGES));
    }

    /// Ends all else, and gives the actions that must be seen to their ends.
    pub fn into_actions(self) -> Actions {
        self.actions
    }

    pub fn perform(&mut self, command: Command) {
        self.list.keep_choice();
        let (scrollback, page) =
            (&mut self.pane.scrollback, usize::from(self.layout.output.height));
        match command {
            Command::Arrow(direction) if self.is_full_width => scrollback.scroll(direction, 1),
            Command::Arrow(direction) | Command::Step(direction) => {
                self.list.step(direction);
                self.messages.clear();
            }
            Command::Choose(index) => {
                self.list.choose(index);
                self.messages.clear();
                self.is_merged = false;
            }
            Command::Start => self.begin(Action::Start),
            Command::Stop => self.begin(Action::Stop),
            Command::Restart => self.begin(Action::Restart),
            Command::Check => self.begin(Action::Check),
            Command::Details => {
                let details = self.list.chosen_task().map(Message::details);
                let about = self.list.chosen().cloned();
                self.messages = Vec::from_iter(details.map(|it| Message { about, ..it }));
            }
            Command::Open(index) => self.open_url(index),
            Command::Type => self.begin_typing(),
            Command::Search => self.mode = Mode::Search(String::new()),
            Command::FindNext(direction) => scrollback.find_next(direction),
            Command::Page(direction) => self.scroll(direction, page.saturating_sub(1).max(1)),
            Command::HalfPage(direction) => self.scroll(direction, page.div_ceil(2)),
            Command::ToStart => scrollback.scroll_to_start(),
            Command::TogglePause if scrollback.is_following() => scrollback.pause(),
            Command::ToEnd | Command::TogglePause => scrollback.follow(),
            Command::ToggleMerged => self.is_merged = !self.is_merged,
            Command::ToggleAllProjects => {
                let is_all = self.list.projects == Projects::All;
                self.list
                    .show(&self.supervisor, if is_all { Projects::Own } else { Projects::All });
            }
            Command::ToggleFullWidth => self.is_full_width = !self.is_full_width,
            Command::Back => self.go_back(),
            Command::Help => self.mode = Mode::Help,
            Command::Quit => self.quit(),
        }
    }

    pub fn scroll(&mut self, direction: Direction, rows: usize) {
        self.list.keep_choice();
        self.pane.scrollback.scroll(direction, rows);
    }

    pub fn end_search(&mut self) {
        self.pane.scrollback.search = None;
        self.pane.scrollback.follow();
    }

    fn quit(&mut self) {
        let Some(up) = &self.up else { return self.leaving = Some(Leaving::Quit) };
        let doomed = up.stack.lock().names_to_stop();
        let live = self.list.tasks.iter().filter(|it| it.board.task.state.is_active());
        let own = live.map(|it| &it.target).filter(|it| self.list.is_own(it));
        let names = own
            .map(|it| it.name.clone())
            .filter(|name| doomed.iter().any(|it| it.as_str() == name));
        self.mode = Mode::ConfirmQuit(names.collect());
    }

    /// Undoes one thing, the most fleeting first.
    fn go_back(&mut self) {
        if !self.messages.is_empty() {
            self.messages.clear();
        } else if self.pane.scrollback.search.is_some() || !self.pane.scrollback.is_following() {
            self.end_search();
        } else if self.is_full_width {
            self.is_full_width = false;
        } else {
            self.is_merged = false;
        }
    }

    fn begin(&mut self, action: Action) {
        let Some(target) = self.list.chosen().cloned() else { return };
        self.messages.clear();
        if matches!(action, Action::Start | Action::Restart) {
            self.end_search();
        }
        let is_active = self.list.chosen_task().is_some_and(|it| it.task.state.is_active());
        let action = if action == Action::Restart && !is_active { Action::Start } else { action };
        let stack =
            self.up.as_ref().filter(|_| self.list.is_own(&target)).map(|up| up.stack.clone());
        self.actions.begin(target, action, stack);
    }

    fn begin_typing(&mut self) {
        let (Some(target), Some(BoardTask { task, .. })) =
            (self.list.chosen(), self.list.chosen_task())
        else {
            return;
        };
        self.messages.clear();
        if let Err(error) = self.supervisor.permit_writing(&target.caller()) {
            self.messages.push(Message::refusal(target, &error));
        } else if !task.alive {
            let text = format!("{} is {}, so it takes no input.", task.name, task.state);
            self.messages.push(Message { about: Some(target.clone()), ..Message::plain(&text) });
        } else {
            (self.mode, self.is_merged) = (Mode::AboutToType, false);
            self.end_search();
        }
    }

    fn open_url(&mut self, index: usize) {
        let Some(listed) = self.list.chosen_task() else { return };
        let text = match (words::urls(&listed.task).get(index), os::browser_program()) {
            (None, _) => format!("{} has no URL that has answered.", listed.task.name),
            (Some(url), None) => format!("BROWSER is none; open {url} yourself."),
            (Some(url), Some(program)) => match os::open_with(&program, url) {
                Ok(()) => return,
                Err(cause) => {
                    format!("{} did not start ({cause}); open {url} yourself.", program.display())
                }
            },
        };
        self.messages =
            vec![Message { about: self.list.chosen().cloned(), ..Message::plain(&text) }];
    }
}
