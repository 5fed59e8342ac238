//! The detached process that holds the browser's pipe and serves callers.

use std::{
    cell::{Cell, RefCell},
    env, fs, io,
    path::{Path, PathBuf},
    rc::Rc,
    time::Duration,
};

use tempfile::TempDir;
use tokio::{
    io::AsyncReadExt,
    sync::Mutex,
    task::{JoinSet, LocalSet},
    time::{Instant, sleep},
};

use super::{
    cdp::Failure,
    contexts::{Context, Contexts, IDLE_LIFE},
    launch::Browser,
    messages::{Request, Running, SOCKET, receive, send},
    report::{PageReport, PageRequest, Unavailable},
    visit::visit,
};
use crate::{
    os::{self, Socket, SocketListener, files::FileId},
    store::files,
};

/// How often the helper looks whether it should end.
const TICK: Duration = Duration::from_millis(500);
const PROFILES_PREFIX: &str = "taskward-browser-";

/// Becomes the helper that a caller has started.
pub fn main() -> io::Result<()> {
    os::detach()?;
    let (_, listener) = os::take_handles()?;
    let dir = PathBuf::from(env::args_os().nth(3).unwrap_or_default());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let profiles = profiles_folder(&dir);
    let helper = Rc::new(Helper {
        profiles: profiles.as_ref().map(|it| it.path().to_owned()).map_err(ToString::to_string),
        current: RefCell::default(),
        starting: Mutex::default(),
        used_at: Cell::new(Instant::now()),
    });
    LocalSet::new().block_on(&runtime, async {
        helper.serve(&dir.join(SOCKET), SocketListener::from_std(listener.into())?).await
    })
}

/// Makes a folder for the browser's profile, and removes the one that a killed helper has left.
fn profiles_folder(dir: &Path) -> io::Result<TempDir> {
    let record = dir.join("profiles");
    if let Ok(Some(left)) = files::read(&record)
        && left.contains(PROFILES_PREFIX)
        && os::files::is_private_dir(left.as_ref())
    {
        files::remove(left.as_ref());
    }
    let folder = os::files::private_temp_dir(&env::temp_dir(), PROFILES_PREFIX)?;
    files::replace(&record, folder.path().as_os_str().as_encoded_bytes())?;
    Ok(folder)
}

struct Helper {
    /// The folder for profiles, or why there is none.
    profiles: Result<PathBuf, String>,
    current: RefCell<Option<Rc<Contexts>>>,
    starting: Mutex<()>,
    used_at: Cell<Instant>,
}

impl Helper {
    async fn serve(self: Rc<Self>, socket: &Path, listener: SocketListener) -> io::Result<()> {
        let own_socket = FileId::of(&fs::metadata(socket)?);
        let mut callers = JoinSet::new();
        while !own_socket.is_gone_from(socket) {
            while callers.try_join_next().is_some() {}
            if callers.is_empty() && self.used_at.get().elapsed() >= IDLE_LIFE {
                files::remove(socket);
                break;
            }
            if let Some(contexts) = self.current.borrow().as_ref() {
                contexts.close_unused();
            }
            tokio::select! {
                Ok((caller, _)) = listener.accept() => {
                    callers.spawn_local(self.clone().answer(caller));
                }
                () = sleep(TICK) => {}
            }
        }
        callers.shutdown().await;
        self.current.take();
        Ok(())
    }

    async fn answer(self: Rc<Self>, mut caller: Socket) {
        match receive(&mut caller).await {
            Ok(Request::Load { programs, page }) => self.load(&programs, &page, &mut caller).await,
            Ok(Request::WarmUp { programs, project }) => {
                if let Ok(contexts) = self.browser(&programs).await {
                    let _ = contexts.of(&project).warm_up().await;
                }
            }
            Ok(Request::Status) => {
                let program = self.alive().map(|it| it.browser.program.clone());
                let _ =
                    send(&mut caller, &Running { helper_pid: std::process::id(), program }).await;
                return;
            }
            Err(_) => return,
        }
        self.used_at.set(Instant::now());
    }

    /// A browser or a tab that dies during the load is replaced once.
    async fn load(&self, programs: &[PathBuf], page: &PageRequest, caller: &mut Socket) {
        let deadline = Instant::now() + page.time_limit;
        let mut may_retry = true;
        let reason = loop {
            let contexts = match self.browser(programs).await {
                Ok(contexts) => contexts,
                Err(reason) => break reason,
            };
            match load_in(&contexts.of(&page.project), page, deadline, caller).await {
                Ok(()) => return,
                Err(Failure::Gone) if may_retry => may_retry = false,
                Err(failure) => break failure.to_string(),
            }
        };
        let _ = send(caller, &Err::<PageReport, _>(Unavailable::Failed(reason))).await;
    }

    fn alive(&self) -> Option<Rc<Contexts>> {
        self.current.borrow().clone().filter(|it| it.browser.connection.is_open())
    }

    /// The running browser if it is one of `programs`, and else the first of those that starts.
    async fn browser(&self, programs: &[PathBuf]) -> Result<Rc<Contexts>, String> {
        let _turn = self.starting.lock().await;
        if let Some(contexts) = self.alive().filter(|it| programs.contains(&it.browser.program)) {
            return Ok(contexts);
        }
        let profiles = self.profiles.as_ref();
        let profiles = profiles.map_err(|it| format!("cannot make a browser profile: {it}"))?;
        let mut first_failure = None;
        for program in programs {
            match Browser::launch(program, profiles).await {
                Ok(browser) => {
                    let contexts = Rc::new(Contexts::new(browser));
                    self.current.replace(Some(contexts.clone()));
                    return Ok(contexts);
                }
                Err(cause) => {
                    first_failure
                        .get_or_insert(format!("cannot start {}: {cause}", program.display()));
                }
            }
        }
        Err(first_failure.unwrap_or_default())
    }
}

/// Sends the report before it leaves the page, so that the caller does not wait for that.
async fn load_in(
    context: &Context,
    page: &PageRequest,
    deadline: Instant,
    caller: &mut Socket,
) -> Result<(), Failure> {
    let mut tab = context.take_tab().await?;
    let report = tokio::select! {
        report = visit(&mut tab, page, deadline) => Some(report),
        _ = caller.read_u8() => None,
    };
    let is_reusable =
        matches!(&report, Some(Ok(report)) if report.is_settled && !report.has_hang());
    if let Some(Ok(report)) = &report {
        let _ = send(caller, &Ok::<_, Unavailable>(report)).await;
    }
    context.give_back(tab, is_reusable, &page.own_origins).await;
    report.transpose().map(drop)
}
