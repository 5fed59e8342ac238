//! Every project and task that a grant may see, pushed whenever it changes.

use std::{sync::Arc, time::Duration};

use axum::{Extension, extract::State, response::Response};
use futures_util::stream;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{problems::Problems, push};
use crate::{
    api::{Overview, ProjectTasks},
    error::Result,
    serve::{App, refusal::Refusal},
    supervisor::{Grant, Projects, Scope, TaskChanges, off_thread},
    task::Timestamp,
};

/// Problems and gauges change while the tasks' states do not.
const REFRESH: Duration = Duration::from_millis(400);
/// For each project.
const MAX_ENDED: usize = 20;

struct Board {
    app: Arc<App>,
    grant: Grant,
    changes: TaskChanges,
    problems: Problems,
    overview: Option<Result<Overview>>,
    shown: Value,
}

pub async fn watch(
    State(app): State<Arc<App>>,
    Extension(grant): Extension<Grant>,
) -> Result<Response, Refusal> {
    let changes = app.supervisor.watch_tasks(&grant.passive_caller(), Projects::All)?;
    let board = Board {
        app,
        grant,
        changes,
        problems: Problems::default(),
        overview: None,
        shown: Value::Null,
    };
    Ok(push(stream::unfold(board, |mut board| {
        off_thread(async { Some((board.next_change().await, board)) })
    })))
}

impl Board {
    async fn next_change(&mut self) -> Value {
        loop {
            let overview = match self.overview.take() {
                Some(last) => timeout(REFRESH, self.changes.next()).await.unwrap_or(last),
                None => {
                    self.changes.await_hosts().await;
                    self.changes.next().await
                }
            };
            let mut current = match &overview {
                Ok(overview) => self.render(overview).await,
                Err(error) => json!({ "error": error }),
            };
            self.overview = Some(overview);
            if current != self.shown {
                self.shown = current.clone();
                current["now"] = Timestamp::now().millis().into();
                return current;
            }
        }
    }

    async fn render(&mut self, overview: &Overview) -> Value {
        self.app.gauges.keep_running(&self.app.supervisor);
        self.problems.begin_round();
        let mut projects = Vec::new();
        for project in &overview.projects {
            projects.extend(self.project(project).await);
        }
        let read_only = match self.grant.scope {
            Scope::Read => Some("this token has only the read scope".into()),
            Scope::Write => self
                .app
                .supervisor
                .permit_writing(&self.grant.passive_caller())
                .err()
                .map(|it| it.message),
        };
        json!({
            "holder": self.grant.holder.to_string(),
            "read_only": read_only,
            "home": std::env::home_dir().filter(|home| home.to_str().is_some()),
            "hint": overview.hint,
            "projects": projects,
        })
    }

    /// `None` if there is nothing to show of it.
    async fn project(&mut self, project: &ProjectTasks) -> Option<Value> {
        let ProjectTasks { path, config_error, declared, inline } = project;
        let caller = self.grant.passive_caller_in(path).ok()?;
        let shown = inline.iter().filter(|task| task.state.is_active()).count() + MAX_ENDED;
        let mut rows = Vec::new();
        for task in declared.iter().chain(inline.iter().take(shown)) {
            let mut row = json!(task);
            row["problems"] =
                json!(self.problems.of(&self.app.supervisor, &caller, (path, task)).await);
            let run = task.run.filter(|_| task.alive && task.host.is_none());
            row["usage"] =
                json!(run.and_then(|run| self.app.gauges.history(path, &task.name, run)));
            rows.push(row);
        }
        let (is_empty, left_out) =
            (rows.is_empty() && config_error.is_none(), inline.len().saturating_sub(shown));
        (!is_empty).then(|| json!({ "path": path, "config_error": config_error, "left_out": left_out, "tasks": rows }))
    }
}
