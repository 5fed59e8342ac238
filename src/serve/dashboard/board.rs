//! Every project and task that a grant may see, pushed whenever it changes.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{Extension, extract::State, response::Response};
use futures_util::stream;
use serde_json::{Value, json};
use tokio::{task::JoinSet, time::sleep};

use super::{problems::Problems, push};
use crate::{
    error::Result,
    remote::{self, HostListing},
    serve::{App, Scope, grant::Grant},
    supervisor::{Call, List, Perform, Task},
    task::Timestamp,
};

/// Keepers tell nobody of a new task, and a killed one tells nobody anything, so the files are read.
const INTERVAL: Duration = Duration::from_millis(400);
/// However many tasks there are, reading them takes at most about this share of the time.
const REST_PER_READ: u32 = 10;
/// For each project.
const MOST_ENDED: usize = 20;

struct Board {
    app: Arc<App>,
    grant: Grant,
    problems: Problems,
    hosts: Hosts,
    shown: Value,
    rest: Duration,
}

/// The tasks on other hosts, asked for on the side so that a slow host holds up no local news.
#[derive(Default)]
struct Hosts {
    latest: Option<Vec<HostListing>>,
    asking: JoinSet<Vec<HostListing>>,
}

impl Hosts {
    /// Waits only for the first answer.
    async fn update(&mut self, call: &Call) {
        if let Some(Ok(host_listings)) = self.asking.try_join_next() {
            self.latest = Some(host_listings);
        }
        if self.latest.is_none() {
            self.latest = Some(remote::survey(call.clone()).await);
        } else if self.asking.is_empty() {
            self.asking.spawn(remote::survey(call.clone()));
        }
    }

    fn host_listings(&self) -> impl Iterator<Item = &HostListing> {
        self.latest.iter().flatten()
    }

    /// Whether the task's host has failed to say how it is.
    fn is_silent_on(&self, project: &Path, name: &str) -> bool {
        let mut silent =
            self.host_listings().filter(|it| it.project == project && it.tasks.is_err());
        silent.any(|it| it.names.iter().any(|asked| asked == name))
    }
}

pub async fn watch(State(app): State<Arc<App>>, Extension(grant): Extension<Grant>) -> Response {
    let board = Board {
        app,
        grant,
        problems: Problems::default(),
        hosts: Hosts::default(),
        shown: Value::Null,
        rest: Duration::ZERO,
    };
    push(stream::unfold(board, |mut board| async { Some((board.next_change().await, board)) }))
}

impl Board {
    async fn next_change(&mut self) -> Value {
        loop {
            sleep(self.rest).await;
            let supervisor = &self.app.supervisor;
            if let Ok(call) = supervisor.own_call(&self.grant.passive_caller()) {
                self.hosts.update(&call).await;
            }
            let began = Instant::now();
            let mut current = self.survey().await.unwrap_or_else(|error| json!({ "error": error }));
            self.rest = INTERVAL.max(began.elapsed() * REST_PER_READ);
            if current != self.shown {
                self.shown = current.clone();
                current["now"] = Timestamp::now().millis().into();
                return current;
            }
        }
    }

    async fn survey(&mut self) -> Result<Value> {
        let (supervisor, caller) = (self.app.supervisor.clone(), self.grant.passive_caller());
        self.app.gauges.keep_running(supervisor.store());
        self.problems.begin_round();
        let call = supervisor.own_call(&caller)?;
        let listing = List { all: true, ..List::default() }.perform(&call).await?;
        let mut by_project = BTreeMap::from([(call.project.clone(), Vec::new())]);
        for task in listing.tasks.into_iter().filter(|task| task.host.is_none()) {
            let project = task.project.as_ref().map_or(call.project.clone(), PathBuf::from);
            by_project.entry(project).or_default().push(task);
        }
        for HostListing { project, tasks, .. } in self.hosts.host_listings() {
            by_project.entry(project.clone()).or_default().extend(tasks.iter().flatten().cloned());
        }
        let hints = listing
            .hint
            .into_iter()
            .chain(self.hosts.host_listings().filter_map(HostListing::hint));
        let hint = hints.reduce(|first, second| format!("{first} {second}"));
        let mut projects = Vec::new();
        for (path, tasks) in by_project {
            projects.extend(self.project(&path, tasks).await?);
        }
        let read_only = match call.policy().and_then(|policy| policy.permit_writing()) {
            _ if self.grant.scope == Scope::Read => {
                Some("this token has only the read scope".into())
            }
            outcome => outcome.err().map(|error| error.message),
        };
        Ok(json!({
            "holder": self.grant.holder.to_string(),
            "read_only": read_only,
            "home": std::env::home_dir().filter(|home| home.to_str().is_some()),
            "hint": hint,
            "projects": projects,
        }))
    }

    /// Its declared tasks in file order, then the other live ones, then the latest to have ended.
    async fn project(&mut self, path: &Path, mut known: Vec<Task>) -> Result<Option<Value>> {
        let (supervisor, caller) = (&self.app.supervisor, self.grant.passive_caller_in(path)?);
        let call = supervisor.own_call(&caller)?;
        let declarations = call.declarations();
        // A row is known by its name, so it shows the task that a call means by that name.
        known.sort_by_cached_key(|it| {
            let is_live = it.state.is_active();
            (
                it.name.clone(),
                Reverse((is_live, is_live && it.host.is_none(), it.started_at.clone())),
            )
        });
        known.dedup_by(|later, first| later.name == first.name);
        let mut tasks = Vec::new();
        for (name, spec) in declarations.tasks() {
            let is_unknown = self.hosts.is_silent_on(path, name.as_str())
                || (spec.host.is_some() && caller.confined_to.is_some());
            match known.iter().position(|task| task.name == name.as_str()) {
                Some(index) => tasks.push(known.remove(index)),
                None if is_unknown => {}
                None => tasks.push(Task::declared(&call, path, name, spec)),
            }
        }
        let (live, mut ended): (Vec<_>, Vec<_>) =
            known.into_iter().partition(|it| it.state.is_active());
        ended.sort_by_key(|task| Reverse(task.started_at.clone()));
        let left_out = ended.drain(MOST_ENDED.min(ended.len())..).count();

        let mut rows = Vec::new();
        for mut task in tasks.into_iter().chain(live).chain(ended) {
            // The page counts it from `started_at`, so that an unchanged board need not be sent.
            task.uptime_secs = 0;
            let mut row = json!(task);
            row["problems"] = json!(self.problems.of(supervisor, &caller, (path, &task)).await);
            let run = task.run.filter(|_| task.alive && task.host.is_none());
            row["usage"] =
                json!(run.and_then(|run| self.app.gauges.history(path, &task.name, run)));
            rows.push(row);
        }
        let error = declarations.error.as_ref().map(|error| &error.message);
        let is_empty = rows.is_empty() && error.is_none();
        let project =
            json!({ "path": path, "config_error": error, "left_out": left_out, "tasks": rows });
        Ok(Some(project).filter(|_| !is_empty))
    }
}
