//! `taskward up`, and the other commands that start several tasks.

mod verdicts;
mod with_tui;

use std::{cell::Cell, future::pending, pin::pin, time::Duration};

use console::style;
use futures_util::{FutureExt, future::FusedFuture};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{
    console::{Exit, catch_interruptions, say, show_hint, warn},
    logs::{Printer, line_form, print_all},
    render,
    tasks::Session,
};
use crate::{
    api::{DEFAULT_WAIT_SECS, Ensure, Logs, Place, ReadOutput, Stopped, Task, wait_length},
    error::{Error, Result},
    supervisor::{Caller, Inbox, Stack, StackTask, Subscription},
    task::{Span, State, Timestamp},
};

const NOTICE_INTERVAL: Duration = Duration::from_millis(300);
/// How long to go on printing after the stop. Following does not end by itself while tasks that
/// this `up` did not start are running.
const LAST_LINES_WAIT: Duration = Duration::from_millis(300);
const LINES_OF_RUNNING_TASK: u32 = 10;
const LINES_OF_STARTED_TASK: u32 = 1000;
const STOP_CUT_SHORT: &str = "Some tasks may still be running; `taskward down` stops them all.";

#[derive(clap::Args)]
pub struct Arguments {
    /// Tasks to start, with their dependencies (default: every autostart task)
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Return when every task has a verdict, and leave them running
    #[arg(long, short)]
    detach: bool,
    /// Longest wait for the verdicts (default: no limit with --detach, else 10)
    #[arg(long, value_name = "SECS", value_parser = |text: &str| text.parse().map(Span::duration))]
    wait_secs: Option<Duration>,
    /// Leave their dependencies alone: start none, and run no job
    #[arg(long)]
    no_deps: bool,
    /// Do not apply changes of the task file while in the foreground
    #[arg(long, conflicts_with = "detach")]
    no_reload: bool,
    /// Show the tasks in the terminal UI; quitting it stops what this started
    #[arg(long, conflicts_with = "detach")]
    tui: bool,
}

#[derive(clap::Args)]
pub struct Resume {
    /// Longest wait for the verdicts (default: 25)
    #[arg(long, value_name = "SECS")]
    wait_secs: Option<f64>,
}

pub async fn run(arguments: Arguments, session: Session<'_>) -> Result<Exit> {
    let options = Ensure { no_deps: arguments.no_deps, ..Ensure::default() };
    if arguments.detach {
        return arguments.run_detached(&session, &options).await;
    }
    if arguments.tui {
        return with_tui::run(&arguments, &session, &options).await;
    }
    // Signals are caught before the first start, so that Ctrl-C cannot leave a task behind.
    let mut interruptions = catch_interruptions()?;
    let (since, inbox) = (Timestamp::now(), Inbox::without_ends());
    let stack =
        session.supervisor.ensure_several(&session.caller, &arguments.names, &options).await?;
    let exit = Cell::new(Exit::Success);
    let mut progress = pin!(arguments.show_progress(&session, &stack, since, &exit).fuse());
    let outcome = tokio::select! {
        never = arguments.reload(&session) => never,
        never = tell_notices(&session, inbox, |notice| show_notice(&session, &notice)) => never,
        shown = &mut progress => shown,
        () = interruptions.next() => {
            // Ends the line on which a terminal has echoed the key.
            console::user_attended_stderr().then(|| warn(""));
            Ok(())
        }
    };
    let exit = exit.get();
    let stopped = tokio::select! {
        stopped = stack.stop_own() => stopped,
        // What they print as they stop is shown too.
        never = (&mut progress).then(|_| pending()) => never,
        () = interruptions.next_key() => {
            show_hint(Some(STOP_CUT_SHORT));
            return Ok(Exit::Failed);
        }
    };
    if !progress.is_terminated() {
        let _ = timeout(LAST_LINES_WAIT, progress).await;
    }
    show_stopped(&session, stopped?);
    outcome.map(|()| exit)
}

/// `start` and `restart`: an ensure of one task, and else an `up --detach`.
pub async fn ensure_several(
    (names, options): (Vec<String>, Ensure),
    session: Session<'_>,
) -> Result<Exit> {
    // The members of a group share one run of their jobs, as several names do.
    let names = session.supervisor.without_groups(&session.caller, &options.place, &names)?;
    if let [name] = &names[..] {
        return session.ensure(Ensure { name: name.clone(), ..options }).await;
    }
    if options.command.is_some() || options.env.is_some() || options.place != Place::default() {
        return Err(Error::invalid(
            "a command, --env, --cwd and --host are for one task; give one name",
        ));
    }
    let wait_secs = Some(wait_length(options.wait_secs, DEFAULT_WAIT_SECS)?);
    let no_deps = options.no_deps;
    let arguments =
        Arguments { names, detach: true, wait_secs, no_deps, no_reload: false, tui: false };
    arguments.run_detached(&session, &options).await
}

/// `resume`, in every project unless `--project` has named one.
pub async fn resume(
    arguments: Resume,
    is_project_named: bool,
    session: Session<'_>,
) -> Result<Exit> {
    let wait_secs = Some(wait_length(arguments.wait_secs, DEFAULT_WAIT_SECS)?);
    let only = is_project_named.then(|| session.supervisor.project());
    let stack = session.supervisor.resume(&session.caller, only).await?;
    if stack.members.is_empty() && stack.refusals.is_empty() && !session.console.wants_json {
        say("nothing to resume");
    }
    let detached = Arguments {
        names: Vec::new(),
        detach: true,
        wait_secs,
        no_deps: true,
        no_reload: false,
        tui: false,
    };
    let verdicts = detached.await_verdicts(&session, &stack).await;
    Ok(verdicts.exit(wait_secs != Some(Duration::ZERO)))
}

/// What a reload has done or has failed to do, and the like. Never returns.
async fn tell_notices<T>(session: &Session<'_>, inbox: Inbox, tell: impl Fn(String)) -> T {
    let caller = Caller {
        inbox: Some(inbox.into()),
        is_passive: true,
        audience: session.caller.audience,
        ..Caller::default()
    };
    loop {
        sleep(NOTICE_INTERVAL).await;
        session.supervisor.notices(&caller, None).into_iter().for_each(&tell);
    }
}

fn show_notice(session: &Session, notice: &str) {
    session.console.show(&json!({ "notices": [notice] }), |_| {
        warn(format_args!("{} {notice}", style("==>").dim()));
    });
}

impl Arguments {
    async fn run_detached(&self, session: &Session<'_>, options: &Ensure) -> Result<Exit> {
        let stack =
            session.supervisor.ensure_several(&session.caller, &self.names, options).await?;
        let verdicts = self.await_verdicts(session, &stack).await;
        Ok(verdicts.exit(self.wait_secs != Some(Duration::ZERO)))
    }

    /// Never returns.
    async fn reload<T>(&self, session: &Session<'_>) -> T {
        if !self.no_reload {
            session.supervisor.reload_on_change().await;
        }
        pending().await
    }

    /// Shows the verdicts and then the output. It updates `exit` as it goes, since Ctrl-C may
    /// cancel it at any point.
    async fn show_progress(
        &self,
        session: &Session<'_>,
        stack: &Stack,
        since: Timestamp,
        exit: &Cell<Exit>,
    ) -> Result<()> {
        let verdicts = self.await_verdicts(session, stack).await;
        exit.set(verdicts.exit(false));
        let subscription = |member: &StackTask| {
            let (name, is_started) = (member.name().as_str(), member.is_started());
            let tail = Some(if is_started { LINES_OF_STARTED_TASK } else { LINES_OF_RUNNING_TASK });
            let (logs, since) = (Logs { tail, ..Logs::new(name) }, is_started.then_some(since));
            let read = ReadOutput { logs, form: line_form(), since, ..ReadOutput::default() };
            Subscription { read, known: verdicts.task(name).cloned() }
        };
        if !session.console.wants_json && verdicts.tasks.iter().any(|it| it.task.alive) {
            show_hint(Some(match stack.members.iter().any(StackTask::is_started) {
                true => "Ctrl-C stops what this started.",
                false => "Ctrl-C leaves them running; `taskward down` stops them.",
            }));
        }
        let subscriptions = stack.members.iter().map(subscription).collect();
        let new_tasks = self
            .names
            .is_empty()
            .then(|| ReadOutput { form: line_form(), ..ReadOutput::default() });
        let following =
            session.supervisor.follow(&session.caller, subscriptions, new_tasks).await?;
        let labels = stack.members.iter().map(|member| member.name().to_string()).collect();
        let ended =
            print_all(following, Printer::new(session.console, Some(labels), false)).await?;
        let is_good = |task: &Task| matches!(task.state, State::Completed | State::Stopped);
        if exit.get() == Exit::Success && !ended.iter().all(is_good) {
            exit.set(Exit::Failed);
        }
        Ok(())
    }
}

fn show_stopped(session: &Session, Stopped { names, cleanup, hint, .. }: Stopped) {
    if let Some(names) = names.filter(|names| !names.is_empty()) {
        session.console.show(&json!({ "status": "stopped", "names": names }), |_| {
            warn(format_args!("stopped {}", names.join(", ")));
            render::cleanup(&cleanup);
        });
    }
    show_hint(hint.as_deref());
}
