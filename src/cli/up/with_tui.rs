//! `taskward up --tui`: the same start and the same stop, with the terminal UI in between.

use std::{cell::Cell, future::pending};

use tokio::sync::{mpsc::unbounded_channel, watch};

use super::{Arguments, STOP_CUT_SHORT, show_stopped, tell_notices};
use crate::{
    api::Ensure,
    cli::{
        console::{Exit, catch_interruptions, show_hint, warn},
        tasks::Session,
        tui::require_person,
    },
    error::Result,
    supervisor::Inbox,
    tui::{self, Leaving, SharedStack, UpSession},
};

pub async fn run(arguments: &Arguments, session: &Session<'_>, options: &Ensure) -> Result<Exit> {
    require_person(session)?;
    // Signals are caught before the first start, so that Ctrl-C cannot leave a task behind.
    let (mut interruptions, inbox) = (catch_interruptions()?, Inbox::beside_board());
    let stack =
        session.supervisor.ensure_several(&session.caller, &arguments.names, options).await?;
    let (sender, notices) = unbounded_channel();
    let tell = |notice| drop(sender.send(notice));
    let grown_stack = SharedStack::new(stack.clone());
    let up = UpSession { stack: grown_stack.clone(), notices };
    let exit = Cell::new(Exit::Success);
    let judge = async {
        exit.set(arguments.await_verdicts(session, &stack).await.exit(false));
        pending().await
    };
    let leaving = tokio::select! {
        never = arguments.reload(session) => never,
        never = tell_notices(session, inbox, tell) => never,
        never = judge => never,
        leaving = tui::run(session.supervisor.clone(), Some(up), &mut interruptions) => leaving,
    };
    for (name, error) in &stack.refusals {
        warn(format_args!("{name} was not started: {error}"));
    }
    if leaving == Ok(Leaving::Detach) {
        show_hint(Some(
            "The tasks go on; `taskward tui` shows them, and `taskward down` stops them.",
        ));
        return Ok(exit.get());
    }
    let stack = grown_stack.lock().clone();
    let (_progress, shown) = watch::channel("stopping what this started".to_owned());
    tokio::select! {
        stopped = session.console.spin(stack.stop_own(), shown) => show_stopped(session, stopped?),
        () = interruptions.next_key() => {
            show_hint(Some(STOP_CUT_SHORT));
            return Ok(Exit::Failed);
        }
    }
    leaving.map(|_| exit.get())
}
