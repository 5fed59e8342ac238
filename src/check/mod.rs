//! Whether the latest edit broke a running service.
//!
//! Each task gets a `checker`, which works in three steps:
//!
//! 1. It waits until the task has taken up the latest `edits` (`settling`), by its output
//!    (`output_analysis`) and its use of the processor (`activity`).
//! 2. It observes. It requests pages of the task's `servers` (`visit`): the front page, those that
//!    the edits have `touched` (`routing`, `users`), and the `failed_paths` of earlier checks. Pages
//!    with scripts are loaded in the browser (`page_loads`).
//! 3. Each source of `evidence` says what it makes of that, and the `verdict` weighs it all.
//!
//! The `summary` joins the verdicts of all tasks.
//!
//! Three times recur. `settled_until` is that of the last `ok`, and only later edits are in question.
//! `changed_at` is that of the latest edit. `built_at` is when the task last started or built.

mod activity;
mod checker;
mod declared_routes;
mod edits;
mod evidence;
mod failed_paths;
mod history;
mod locate;
mod output_analysis;
mod page_loads;
mod pages_of_host;
mod routing;
mod servers;
mod settling;
mod summary;
mod syntax;
mod touched;
mod users;
mod verdict;
mod visit;
mod vite;

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::Instant;

use self::{checker::Checker, summary::summarise};
pub use self::{
    checker::known_problems,
    edits::{Edits, has_extension, is_source},
    pages_of_host::PagesOfHost,
};
use crate::{
    api::{Check, Checked, DEFAULT_WAIT_SECS, deadline},
    context::Call,
    error::{Error, ErrorCode, Result, excerpt},
    http::Url,
    keeper,
    secrets::{Secret, Secrets},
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
    // They are asked for both before and after, since a service may end or start during the check.
    let dirs = Vec::from_iter(tasks.iter().map(|(dir, _)| dir.clone()));
    let mut secrets = if deadline.is_some() { secrets_of(&dirs).await } else { Vec::new() };
    let mut checkers = Vec::new();
    for (index, task) in tasks.into_iter().enumerate() {
        let path = request.path().filter(|_| server == Some(index)).map(str::to_owned);
        checkers.push(Checker::new(call.clone(), task, request, path)?);
    }
    match deadline {
        Some(deadline) => {
            checkers = tokio::select! {
                checkers = observe_all(call, request, checkers, deadline) => checkers?,
                error = call.cancelled() => return Err(error),
            }
        }
        None => checkers.iter_mut().for_each(Checker::read_output),
    }
    if deadline.is_some() {
        // A page may show what another task, such as its API, has answered.
        secrets.extend(secrets_of(&[dirs, call.state().active_task_dirs()?].concat()).await);
    }
    let secrets = Secrets::new(secrets);
    let builds: Vec<_> = checkers.iter().map(Checker::built_at).collect();
    let judge = |(index, checker): (usize, Checker)| {
        let others = builds.iter().enumerate().filter(|(other, _)| *other != index);
        checker.judge(others.map(|(_, &at)| at).max(), deadline.is_some(), &secrets)
    };
    let mut checked = summarise(call, checkers.into_iter().enumerate().map(judge).collect());
    checked.mask(&secrets);
    if !checked.pages.is_empty() {
        checked.secrets = secrets.all().into();
    }
    Ok(checked)
}

async fn secrets_of(dirs: &[TaskDir]) -> Vec<Secret> {
    const AT_ONCE: usize = 16;
    let mut secrets = Vec::new();
    for dirs in dirs.chunks(AT_ONCE) {
        secrets.extend(join_all(dirs.iter().map(keeper::secrets)).await.concat());
    }
    secrets
}

/// No page is requested until every task has rebuilt, since it may call the others.
async fn observe_all(
    call: &Call,
    request: &Check,
    mut checkers: Vec<Checker>,
    deadline: Instant,
) -> Result<Vec<Checker>> {
    // A task that was purged meanwhile is no longer one of the project's.
    let drop_purged = |checkers: Vec<Checker>, outcomes: Vec<Result<()>>| {
        let is_purged =
            |error: &Error| error.code == ErrorCode::NotFound && request.name().is_none();
        let kept =
            checkers.into_iter().zip(outcomes).filter(|(_, it)| !it.as_ref().is_err_and(is_purged));
        kept.map(|(checker, outcome)| outcome.map(|()| checker)).collect::<Result<Vec<_>>>()
    };
    let outcomes = join_all(checkers.iter_mut().map(|it| it.await_rebuild(deadline))).await;
    let mut checkers = drop_purged(checkers, outcomes)?;
    let records = call.state().active_task_dirs()?.into_iter().filter_map(|dir| dir.read().ok()?);
    let ports: Vec<_> = records.flat_map(|record| record.ports).collect();
    let outcomes = join_all(checkers.iter_mut().map(|it| it.observe(&ports, deadline))).await;
    drop_purged(checkers, outcomes)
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
    tasks.retain(|(_, record)| is_checked(record));
    Ok(tasks)
}

/// Whether a check of the whole project covers the task.
pub fn is_checked(record: &Record) -> bool {
    let has_just_failed = matches!(record.state, State::Failed | State::Lost)
        && Timestamp::now().since(record.last_active_at()) < RECENT_FAILURE;
    record.spec().kind == Kind::Service && (record.is_wanted() || has_just_failed)
}
