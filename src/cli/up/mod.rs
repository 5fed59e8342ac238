//! `taskward up`.

mod verdicts;

use std::{cell::Cell, future::pending, pin::pin, time::Duration};

use console::style;
use futures_util::{FutureExt, future::FusedFuture};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{
    console::{Exit, Interruptions, in_shell_words, show_hint, warn},
    logs::{Feed, Following, Scope},
    tasks::Session,
};
use crate::{
    error::Result,
    supervisor::{Call, Caller, Inbox, Logs, Member, Stack, StoppedOwn, Task},
    task::{Name, Span, State, Timestamp},
};

const NOTICE_INTERVAL: Duration = Duration::from_millis(300);
/// For the output of the stopped tasks to be shown, where others run on.
const LAST_LINES: Duration = Duration::from_millis(300);
const LINES_OF_RUNNING_TASK: u32 = 10;
const LINES_OF_STARTED_TASK: u32 = 1000;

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
    /// Do not apply changes of the task file while in the foreground
    #[arg(long, conflicts_with = "detach")]
    no_reload: bool,
}

pub async fn run(arguments: Arguments, session: Session<'_>) -> Result<Exit> {
    let call = session.supervisor.own_call(&session.caller)?;
    if arguments.detach {
        let stack = call.up(&arguments.names).await?;
        let verdicts = arguments.await_verdicts(&session, &call, &stack).await;
        return Ok(verdicts.exit(arguments.wait_secs != Some(Duration::ZERO)));
    }
    // From before the first start, so that no Ctrl-C leaves a task behind.
    let mut interruptions = Interruptions::catch()?;
    let (since, inbox) = (Timestamp::now(), Inbox::without_ends());
    let stack = call.up(&arguments.names).await?;
    let exit = Cell::new(Exit::Good);
    let reload = async {
        if !arguments.no_reload {
            session.supervisor.reload_on_change().await;
        }
        pending().await
    };
    let mut attend = pin!(arguments.attend(&session, &call, &stack, since, &exit).fuse());
    let outcome = tokio::select! {
        never = reload => never,
        never = show_notices(&session, inbox) => never,
        attended = &mut attend => attended,
        () = interruptions.next() => {
            // Ends the line on which a terminal has echoed the key.
            console::user_attended_stderr().then(|| warn(""));
            Ok(())
        }
    };
    let exit = exit.get();
    let stopped = tokio::select! {
        stopped = stack.stop_own(&call) => stopped,
        // What they print as they stop is shown too.
        never = (&mut attend).then(|_| pending()) => never,
        () = interruptions.next_key() => {
            show_hint(Some("Some tasks may still be running; `taskward down` stops them all."));
            return Ok(Exit::Failed);
        }
    };
    if !attend.is_terminated() {
        let _ = timeout(LAST_LINES, attend).await;
    }
    show_stopped(&session, stopped?);
    outcome.map(|()| exit)
}

/// What a reload has done or has failed to do, and the like. Never returns.
async fn show_notices<T>(session: &Session<'_>, inbox: Inbox) -> T {
    let caller = Caller { inbox: Some(inbox.into()), is_passive: true, ..Caller::default() };
    loop {
        sleep(NOTICE_INTERVAL).await;
        for notice in session.supervisor.notices(&caller) {
            session.console.show(&json!({ "notices": [&notice] }), |_| {
                warn(format_args!("{} {}", style("==>").dim(), in_shell_words(&notice)));
            });
        }
    }
}

impl Arguments {
    /// Shows the verdicts and then the output, keeping `exit` true for whenever it is cut short.
    async fn attend(
        &self,
        session: &Session<'_>,
        call: &Call,
        stack: &Stack,
        since: Timestamp,
        exit: &Cell<Exit>,
    ) -> Result<()> {
        let verdicts = self.await_verdicts(session, call, stack).await;
        exit.set(verdicts.exit(false));
        let mut feeds = Vec::new();
        for member in &stack.members {
            let name = member.name().to_string();
            let known = verdicts.task(&name).cloned();
            let tail =
                if member.is_started() { LINES_OF_STARTED_TASK } else { LINES_OF_RUNNING_TASK };
            let record = call.state().task_dir(member.name()).read().ok().flatten();
            let start =
                record.filter(|_| member.is_started()).and_then(|it| it.output_since(since));
            let cursor = start.map(|it| it.to_string());
            let request = Logs { tail: Some(tail), cursor, timestamps: true, ..Logs::new(name) };
            feeds.push(Feed::open(session, request).await.knowing(known));
        }
        if !session.console.wants_json && verdicts.tasks.iter().any(|it| it.task.alive) {
            show_hint(Some(match stack.members.iter().any(Member::is_started) {
                true => "Ctrl-C stops what this started.",
                false => "Ctrl-C leaves them running; `taskward down` stops them.",
            }));
        }
        let scope = if self.names.is_empty() { Scope::Project } else { Scope::Named };
        let following = Following { scope, is_labelled: true, request: Logs::default() };
        let ended = following.run(session, feeds).await?;
        let is_good = |task: &Task| matches!(task.state, State::Completed | State::Stopped);
        if exit.get() == Exit::Good && !ended.iter().all(is_good) {
            exit.set(Exit::Failed);
        }
        Ok(())
    }
}

fn show_stopped(session: &Session, stopped: StoppedOwn) {
    let StoppedOwn { names, hint } = stopped;
    if !names.is_empty() {
        let names: Vec<_> = names.iter().map(Name::as_str).collect();
        session.console.show(&json!({ "status": "stopped", "names": names }), |_| {
            warn(format_args!("stopped {}", names.join(", ")));
        });
    }
    show_hint(hint.as_deref());
}
