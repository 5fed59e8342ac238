//! Whether the latest edit broke a running service.
//!
//! Each task gets a `checker`, which follows its output (`output_analysis`) and its processes
//! (`activity`) until nothing is left to wait for (`settling`) after the latest `edits`. It then
//! makes requests (`visit`, `on_demand`). The `judgement` is a function of that evidence and of
//! the `failed_paths` of earlier checks, and the `summary` joins the judgements of all tasks.

mod activity;
mod checker;
mod edits;
mod failed_paths;
mod judgement;
mod on_demand;
mod output_analysis;
mod settling;
mod summary;
mod syntax;
mod visit;

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::Instant;

use self::{checker::Checker, summary::summarise};
use crate::{
    api::{Check, Checked, DEFAULT_WAIT_SECS, deadline},
    context::Call,
    error::{Error, ErrorCode, Result, excerpt},
    http::Url,
    keeper,
    store::{Record, TaskDir},
    task::{Kind, State, Timestamp},
};

/// A service that an edit has killed is no longer live, and is the very thing to report.
const RECENT_FAILURE: Duration = Duration::from_secs(600);

pub async fn check(call: &Call, request: &Check) -> Result<Checked> {
    let deadline = deadline(request.wait_secs, DEFAULT_WAIT_SECS)?;
    let deadline = (deadline > Instant::now()).then_some(deadline);
    let tasks = match request.name() {
        Some(name) => vec![call.find_started(name).await?],
        None => services(call).await?,
    };
    let server = server_of_path(request, &tasks)?;
    let mut checks = Vec::new();
    for (index, (dir, record)) in tasks.into_iter().enumerate() {
        let path = request.path().filter(|_| server == Some(index)).map(str::to_owned);
        let cursor = request.cursor_for(&record)?;
        checks.push(Checker::new(call.clone(), dir, record, path, cursor).run(deadline));
    }
    let mut judgements = tokio::select! {
        judgements = join_all(checks) => judgements,
        error = call.cancelled() => return Err(error),
    };
    if request.name().is_none() {
        // A task that was purged meanwhile is no longer one of the project's.
        judgements.retain(|it| !it.as_ref().is_err_and(|error| error.code == ErrorCode::NotFound));
    }
    Ok(summarise(call, judgements.into_iter().collect::<Result<_>>()?))
}

/// Which of `tasks` is asked for the path.
fn server_of_path(request: &Check, tasks: &[(TaskDir, Record)]) -> Result<Option<usize>> {
    let Some(path) = request.path() else { return Ok(None) };
    if path.parse::<Url>().is_ok() {
        return Err(Error::invalid(format!(
            "path is the URL {:?}; only the task itself is asked, so give a path such as /about",
            excerpt(path, 100)
        )));
    }
    "http://localhost".parse::<Url>()?.join(path)?;
    let servers: Vec<_> = (0..tasks.len()).filter(|&it| tasks[it].1.url.is_some()).collect();
    if servers.len() > 1 {
        let names: Vec<_> = servers.iter().map(|&it| tasks[it].1.name.as_str()).collect();
        let message = format!("path could be of {}; give name", names.join(" or of "));
        return Err(Error::new(ErrorCode::Ambiguous, message));
    }
    // A server that is reloading has no URL for the moment.
    let has_listened = |(_, it): &(TaskDir, Record)| it.port.is_some() || it.lacks_listener();
    Ok(servers.first().copied().or_else(|| tasks.iter().position(has_listened)).or(Some(0)))
}

/// The project's services that are live, or that failed a short while ago.
async fn services(call: &Call) -> Result<Vec<(TaskDir, Record)>> {
    let mut tasks = call.external_tasks()?;
    for dir in call.task_dirs()? {
        tasks.extend(keeper::current(&dir).await?.map(|record| (dir, record)));
    }
    tasks.retain(|(_, record)| {
        let has_just_failed = || {
            matches!(record.state, State::Failed | State::Lost)
                && Timestamp::now().since(record.last_known()) < RECENT_FAILURE
        };
        record.spec().kind == Kind::Service && (record.is_wanted() || has_just_failed())
    });
    Ok(tasks)
}
