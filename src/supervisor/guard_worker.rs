//! The detached process that checks one project for the guard. It leaves when nothing is left to do.

use std::{
    collections::BTreeSet,
    env,
    fs::File,
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use tokio::{task::spawn_blocking, time::sleep};

use super::dispatch::perform;
use crate::{
    api::{Check, Checked},
    context::{Call, Caller, Options, Workspace},
    error::{Error, Result},
    guard::{Change, GuardedProject},
    os,
    task::Timestamp,
};

pub const ARGUMENT: &str = "guard";

/// Edits that follow each other more closely than this are one burst.
const QUIET: Duration = Duration::from_millis(400);
const POLL_INTERVAL: Duration = Duration::from_millis(40);
const LONGEST_CHECK: Duration = Duration::from_secs(60);
/// How often a check is repeated because files changed during it with no hook to say so.
const MAX_REPEATS: usize = 2;

pub fn start(project: &GuardedProject) -> Result<()> {
    let spawn = || {
        let mut command = os::detached_command()?;
        command.arg(ARGUMENT).arg(project.root());
        command.args(project.call().workspace.folders.named_home());
        os::spawn_detached(command, None, File::open("/dev/null")?.into())
    };
    spawn().map_err(|cause| Error::io("start the guard's check", &cause))
}

/// Becomes the worker that [`start`] has started.
pub fn main() -> io::Result<()> {
    os::detach()?;
    let mut arguments = env::args_os().skip(3).map(PathBuf::from);
    let options =
        Options { project: arguments.next(), home: arguments.next(), ..Options::default() };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let caller = Caller { is_passive: true, ..Caller::default() };
        let call = Call::new(&Workspace::open(options, Path::new("/"))?, &caller, None)?;
        work(&GuardedProject::of(call)).await
    });
    outcome.map_err(io::Error::other)
}

async fn work(project: &GuardedProject) -> Result<()> {
    // A hook that reports while the lock is held starts no worker, so look again after letting go.
    while project.read().has_work() {
        let Some(_lock) = project.take_worker_lock()? else { break };
        search(project).await?;
        if project.read().needs_check {
            check_latest(project).await?;
        }
    }
    Ok(())
}

/// Checks until a check has seen the files as they still are, and records that one.
async fn check_latest(project: &GuardedProject) -> Result<()> {
    let (mut repeats, mut changed_last_time) = (0, BTreeSet::new());
    loop {
        let checked = tokio::select! {
            checked = check_when_quiet(project) => checked,
            outcome = await_edit(project) => {
                outcome?;
                (repeats, changed_last_time) = (0, BTreeSet::new());
                continue;
            }
        };
        // A command that is still running may have changed files, and so may the app itself.
        let changes = search(project).await?;
        let changed: BTreeSet<_> = changes.iter().map(|it| it.path.clone()).collect();
        let is_by_app = |it: &Change| {
            changed_last_time.contains(&it.path) && (it.is_of_data() || it.path.is_dir())
        };
        let written_by_app: BTreeSet<_> =
            changes.into_iter().filter(is_by_app).map(|it| it.path).collect();
        let is_overtaken = changed != written_by_app && repeats < MAX_REPEATS;
        project.update(|state| state.written_by_app.extend(written_by_app))?;
        if !is_overtaken && add_unless_edited(project, checked.as_ref()).await? {
            return Ok(());
        }
        (repeats, changed_last_time) = (repeats + 1, changed);
    }
}

async fn check_when_quiet(project: &GuardedProject) -> Option<Checked> {
    let age = project.read().last_change().map_or(QUIET, |at| Timestamp::now().since(at));
    sleep(QUIET.saturating_sub(age)).await;
    let request = Check { wait_secs: Some(LONGEST_CHECK.as_secs_f64()), ..Check::default() };
    perform(&project.call().renewed(), request).await.ok()
}

/// Makes the searches that hooks ask for, and returns when there is a new change.
async fn await_edit(project: &GuardedProject) -> Result<()> {
    let last_change = project.read().last_change();
    loop {
        sleep(POLL_INTERVAL).await;
        if project.read().is_search_due() {
            search(project).await?;
            if project.read().last_change() != last_change {
                return Ok(());
            }
        }
    }
}

/// Records the check, unless a hook that has reported meanwhile has brought a change.
async fn add_unless_edited(project: &GuardedProject, checked: Option<&Checked>) -> Result<bool> {
    let last_change = project.read().last_change();
    while !project.add_check(checked)? {
        search(project).await?;
        if project.read().last_change() != last_change {
            return Ok(false);
        }
    }
    Ok(true)
}

async fn search(project: &GuardedProject) -> Result<Vec<Change>> {
    let project = project.clone();
    let search = spawn_blocking(move || project.search());
    search.await.map_err(|cause| Error::internal(cause.to_string()))?
}
