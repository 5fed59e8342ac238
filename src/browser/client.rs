//! The caller's side: reaches the helper, and starts it if there is none.

use std::{
    env, io,
    path::{Path, PathBuf},
    time::Duration,
};

use tokio::time::{Instant, timeout, timeout_at};

use super::{
    installed::Choice,
    messages::{HELPER_ARGUMENT, Request, Running, SOCKET, helper_dir, receive, send},
    report::{PageReport, PageRequest, Unavailable},
};
use crate::{
    os::{self, Socket},
    store::{Lock, Store},
};

/// How long a helper may take over what needs no browser.
const ANSWER_TIME: Duration = Duration::from_secs(1);
const ATTEMPTS: usize = 3;

/// The helper outlives its caller, so it gets neither secrets nor the marker of a task's run.
const KEPT_VARIABLES: [&str; 15] = [
    "HOME",
    "TMPDIR",
    "PATH",
    "LANG",
    "TZ",
    "LD_LIBRARY_PATH",
    "FONTCONFIG_FILE",
    "XDG_RUNTIME_DIR",
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    os::PORTABLE_VARIABLE,
];

/// Loads a page, waits for it to settle, and leaves it. It is safe to cancel.
pub async fn load(store: &Store, request: &PageRequest) -> Result<PageReport, Unavailable> {
    let programs = Choice::from_environment().programs()?;
    let (dir, deadline) = (helper_dir(store), Instant::now() + request.time_limit);
    let attempts = async {
        for _ in 0..ATTEMPTS {
            let mut socket = connect_or_start(&dir).await.map_err(|cause| {
                Unavailable::Failed(format!("cannot start the browser's helper: {cause}"))
            })?;
            let time_limit = deadline.saturating_duration_since(Instant::now());
            let page = PageRequest { time_limit, ..request.clone() };
            // The helper may have been killed, or may just have ended for being idle.
            if send(&mut socket, &Request::Load { programs: programs.clone(), page }).await.is_ok()
                && let Ok(answer) = receive(&mut socket).await
            {
                return answer;
            }
        }
        Err(Unavailable::Failed("the browser's helper ended before it answered".into()))
    };
    let too_late = || Unavailable::Failed("the browser did not answer in time".into());
    timeout_at(deadline + ANSWER_TIME / 2, attempts).await.unwrap_or_else(|_| Err(too_late()))
}

/// Starts the browser and the project's context, without waiting for either.
pub async fn warm_up(store: &Store, project: &Path) {
    let Ok(programs) = Choice::from_environment().programs() else { return };
    let request = Request::WarmUp { programs, project: PathBuf::from(project) };
    let asking = async { send(&mut connect_or_start(&helper_dir(store)).await?, &request).await };
    // The load that follows reports any failure.
    let _ = timeout(ANSWER_TIME, asking).await;
}

/// The helper, if there is one. Asking neither starts it nor keeps it alive.
pub async fn running(store: &Store) -> Option<Running> {
    let mut socket = os::connect_in(&helper_dir(store), SOCKET).await.ok()?;
    send(&mut socket, &Request::Status).await.ok()?;
    timeout(ANSWER_TIME, receive(&mut socket)).await.ok()?.ok()
}

async fn connect_or_start(dir: &Path) -> io::Result<Socket> {
    if let Ok(socket) = os::connect_in(dir, SOCKET).await {
        return Ok(socket);
    }
    // Without the lock, each of many callers at once would start a helper.
    let _lock = Lock::take(&dir.join("lock")).await.map_err(|it| io::Error::other(it.message))?;
    if let Ok(socket) = os::connect_in(dir, SOCKET).await {
        return Ok(socket);
    }
    let listener = os::bind_in(dir, SOCKET)?;
    let mut command = os::detached_command()?;
    command.arg(HELPER_ARGUMENT).arg(dir).env_clear();
    command.envs(KEPT_VARIABLES.iter().filter_map(|name| Some((name, env::var_os(name)?))));
    os::spawn_detached(command, None, listener.into_std()?.into())?;
    os::connect_in(dir, SOCKET).await
}
