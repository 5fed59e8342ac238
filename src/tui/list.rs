//! The list of tasks, and which of them is chosen.

use std::path::PathBuf;

use ratatui_core::style::Stylize;
use tokio::sync::mpsc::Sender;

use super::{
    message::Message,
    scrollback::Direction,
    target::{Target, person},
    workers::Workers,
};
use crate::{
    api::{Board, BoardProject, BoardTask},
    error::Result,
    supervisor::{Projects, Supervisor},
};

pub struct ListedTask {
    pub target: Target,
    pub board: BoardTask,
    /// Its project, in a few words.
    pub heading: String,
    /// Its name, with the project's unless that is the own one.
    pub label: String,
}

pub struct TaskList {
    pub projects: Projects,
    own_project: PathBuf,
    pub title: String,
    /// The own project's come first.
    pub tasks: Vec<ListedTask>,
    /// What is wrong with a task file, and what is missing from the list.
    pub warnings: Vec<Message>,
    pub is_loaded: bool,
    /// It stays when its task leaves the list, so that no key goes to another task by surprise.
    chosen: Option<Target>,
    updates: Workers<Result<Board>>,
}

impl TaskList {
    pub fn new(supervisor: &Supervisor) -> Self {
        let own_project = supervisor.project();
        let mut list = Self {
            projects: Projects::Own,
            title: own_project.file_name().unwrap_or_default().to_string_lossy().into(),
            own_project,
            tasks: Vec::new(),
            warnings: Vec::new(),
            is_loaded: false,
            chosen: None,
            updates: Workers::default(),
        };
        list.show(supervisor, Projects::Own);
        list
    }

    pub fn show(&mut self, supervisor: &Supervisor, projects: Projects) {
        (self.projects, self.updates) = (projects, Workers::default());
        if projects == Projects::Own {
            self.tasks.retain(|it| it.target.project == self.own_project);
            self.chosen.take_if(|it| it.project != self.own_project);
        }
        self.updates.spawn(|updates| watch(supervisor.clone(), projects, updates));
    }

    /// Until the person does anything, this is the first task, even one whose host answers late.
    pub fn chosen(&self) -> Option<&Target> {
        self.chosen.as_ref().or(self.tasks.first().map(|it| &it.target))
    }

    pub fn is_own(&self, target: &Target) -> bool {
        target.project == self.own_project
    }

    pub fn keep_choice(&mut self) {
        self.chosen = self.chosen().cloned();
    }

    pub fn chosen_index(&self) -> Option<usize> {
        self.tasks.iter().position(|it| Some(&it.target) == self.chosen())
    }

    pub fn chosen_task(&self) -> Option<&BoardTask> {
        Some(&self.tasks[self.chosen_index()?].board)
    }

    pub fn choose(&mut self, index: usize) {
        if let Some(listed) = self.tasks.get(index) {
            self.chosen = Some(listed.target.clone());
        }
    }

    pub fn step(&mut self, direction: Direction) {
        self.choose(match (self.chosen_index(), direction) {
            (None, _) => 0,
            (Some(index), Direction::Up) => index.saturating_sub(1),
            (Some(index), Direction::Down) => index + 1,
        });
    }

    /// Waits for a change, and gives the tasks that have started with it. Safe to cancel.
    pub async fn update(&mut self) -> Vec<Target> {
        let board = self.updates.next().await;
        let Board { mut projects, hint } =
            board.unwrap_or_else(|error| Board { projects: Vec::new(), hint: Some(error.message) });
        projects.sort_by_key(|project| project.path != self.own_project);
        let errors = projects.iter().filter_map(|project| project.config_error.as_deref());
        let errors = errors.map(|text| Message::labelled("Invalid task file: ".red().bold(), text));
        self.warnings = errors.chain(hint.as_deref().map(Message::plain)).collect();
        let tasks = projects.into_iter().flat_map(|it| self.listed_tasks(it)).collect();
        let before = std::mem::replace(&mut self.tasks, tasks);
        self.is_loaded = true;
        let has_started = |now: &&ListedTask| {
            let is_earlier = |it: &ListedTask| {
                it.target == now.target && it.board.task.started_at < now.board.task.started_at
            };
            now.board.task.alive && before.iter().any(is_earlier)
        };
        self.tasks.iter().filter(has_started).map(|it| it.target.clone()).collect()
    }

    fn listed_tasks(
        &self,
        BoardProject { path, label, tasks, .. }: BoardProject,
    ) -> Vec<ListedTask> {
        let listed = |board: BoardTask| ListedTask {
            target: Target { project: path.clone(), name: board.task.name.clone() },
            heading: label.clone(),
            label: match path == self.own_project {
                true => board.task.name.clone(),
                false => format!("{label}: {}", board.task.name),
            },
            board,
        };
        tasks.into_iter().map(listed).collect()
    }
}

async fn watch(supervisor: Supervisor, projects: Projects, updates: Sender<Result<Board>>) {
    match supervisor.watch_board(&person(), projects) {
        Ok(mut changes) => while updates.send(changes.next().await).await.is_ok() {},
        Err(error) => drop(updates.send(Err(error)).await),
    }
}
