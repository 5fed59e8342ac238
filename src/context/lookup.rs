//! From a name to its task.

use super::Call;
use crate::{
    api::Ensure,
    error::{Error, ErrorCode, Result, nearest},
    keeper,
    store::{Project, Record, TaskDir},
    task::{Name, Spec},
    text::some_of,
};

const MAX_NAMES_SHOWN: usize = 20;

/// What a name turned out to mean.
pub enum FoundTask {
    Started(TaskDir, Box<Record>),
    /// In the task file, and never started.
    Declared(Name, Box<Spec>),
}

impl Call {
    /// The folder in which `name` is to be started: the project's, unless the task lives elsewhere.
    pub fn task_dir_for_start(&self, name: &Name) -> TaskDir {
        let own = self.state().task_dir(name);
        if own.has_keeper() == Ok(true) {
            return own;
        }
        self.under_former_roots(name)
            .find(|(_, record)| record.state.is_active())
            .map_or(own, |(dir, _)| dir)
    }

    /// The task that a call which starts nothing means by `name`.
    pub async fn find(&self, name: &str) -> Result<FoundTask> {
        let name: Name = name.parse()?;
        let dir = self.task_dir_for_start(&name);
        if let Some(record) = keeper::current(&dir).await? {
            return Ok(FoundTask::Started(dir, Box::new(record)));
        }
        let mut elsewhere: Vec<_> = self.under_former_roots(&name).take(1).collect();
        if elsewhere.is_empty() {
            if let Some(spec) = self.declarations().get(&name) {
                return Ok(FoundTask::Declared(name, Box::new(spec.clone())));
            }
            elsewhere.extend(
                self.external_tasks()?.into_iter().filter(|(_, record)| record.name == name),
            );
        }
        if elsewhere.len() > 1 {
            let projects: Vec<_> =
                elsewhere.iter().map(|(_, it)| it.project.to_string_lossy()).collect();
            let message = format!(
                "{name} is a task of {}; give cwd to choose one",
                projects.join(" and of ")
            );
            return Err(Error::new(ErrorCode::Ambiguous, message));
        }
        let (dir, record) = elsewhere.pop().ok_or_else(|| self.not_found(&name, ""))?;
        Ok(FoundTask::Started(dir, Box::new(record)))
    }

    /// [`Call::find`], for an operation that makes no sense on a task that never ran.
    pub async fn find_started(&self, name: &str) -> Result<(TaskDir, Record)> {
        match self.find(name).await? {
            FoundTask::Started(dir, record) => Ok((dir, *record)),
            FoundTask::Declared(name, _) => Err(Error::invalid(format!(
                "{name} is declared but was never started; {} starts it",
                self.tool::<Ensure>()
            ))),
        }
    }

    /// The project's task folders, with those of its live tasks that were recorded under another root.
    pub fn task_dirs(&self) -> Result<Vec<TaskDir>> {
        let mut dirs = self.state().task_dirs()?;
        for former in self.former_projects() {
            let is_ours =
                |dir: &TaskDir| dir.read().is_ok_and(|it| it.is_some_and(|it| self.owns(&it)));
            dirs.extend(former.active_task_dirs()?.into_iter().filter(is_ours));
        }
        Ok(dirs)
    }

    /// The tasks that were started from this project into others, if the call may reach them.
    pub fn external_tasks(&self) -> Result<Vec<(TaskDir, Record)>> {
        if self.has_cwd || self.caller.confined_to.is_some() {
            return Ok(Vec::new());
        }
        let read = |dir: TaskDir| dir.read().ok()?.map(|record| (dir, record));
        Ok(self.state().external_task_dirs()?.into_iter().filter_map(read).collect())
    }

    /// The error for an unknown name. It lists the known names, nearest first, and ends with
    /// `remedy`.
    pub fn not_found(&self, name: &Name, remedy: &str) -> Error {
        if let Some(error) =
            &self.declarations().error.as_ref().filter(|_| self.declarations().is_empty())
        {
            return Error::config(format!(
                "there is no task {name}, and the task file is invalid: {error}"
            ));
        }
        if let Some(members) = self.declarations().members(name.as_str()) {
            return Error::invalid(format!(
                "{name} is a group; name one of its tasks: {}",
                some_of(members.iter())
            ));
        }
        let mut dirs = self.state().task_dirs().unwrap_or_default();
        dirs.extend(self.external_tasks().into_iter().flatten().map(|(dir, _)| dir));
        let started = dirs.iter().take(1000).filter_map(|dir| Some(dir.read().ok()??.name));
        let declared = self.declarations().names().chain(self.declarations().file().groups.keys());
        let mut names: Vec<_> = declared.cloned().chain(started).collect();
        names.sort();
        names.dedup();
        let likeliest = nearest(name.as_str(), names.iter().map(Name::as_str)).map(str::to_owned);
        names.sort_by_key(|name| Some(name.as_str()) != likeliest.as_deref());
        let shown: Vec<_> = names.iter().take(MAX_NAMES_SHOWN).map(Name::as_str).collect();
        let known = match names.len() - shown.len() {
            _ if names.is_empty() => "it has no tasks".into(),
            0 => format!("its tasks are {}", shown.join(", ")),
            more => format!("its tasks are {} and {more} more", shown.join(", ")),
        };
        let message =
            format!("there is no task {name} in {}: {known}{remedy}", self.project.display());
        Error::new(ErrorCode::NotFound, message)
    }

    /// The tasks of this name that belong here, and were recorded before a task file appeared or
    /// vanished and so moved the project's root.
    fn under_former_roots<'a>(
        &'a self,
        name: &'a Name,
    ) -> impl Iterator<Item = (TaskDir, Record)> + 'a {
        self.former_projects().filter_map(|former| {
            let dir = former.task_dir(name);
            let record = dir.read().ok()??;
            self.owns(&record).then_some((dir, record))
        })
    }

    fn former_projects(&self) -> impl Iterator<Item = Project> {
        let root_can_move = self.caller.confined_to.is_none() && self.workspace.project.is_none();
        let roots =
            self.directory.ancestors().filter(move |root| root_can_move && *root != self.project);
        roots.map(|root| self.store().project(root)).filter(Project::exists)
    }

    fn owns(&self, record: &Record) -> bool {
        self.workspace.project_of(&record.origin.directory) == self.project
    }
}
