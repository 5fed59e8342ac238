//! The one way to end a tree: signal, wait, kill, and look again until nothing is left.

use std::{
    collections::HashSet,
    path::Path,
    process::Command,
    rc::Rc,
    time::{Duration, Instant},
};

use tokio::time::{sleep, timeout};

use super::{
    children::Children,
    driver::Keeper,
    lifecycle::{Event, Sweep},
    run::Run,
};
use crate::{os::Process, store::EventKind, task::Signal};

/// For a pipeline's last stage to write what it still has, as in `make > >(tee log)`.
const LEFTOVER_GRACE: Duration = Duration::from_millis(100);
/// A process that outlasts SIGKILL this long is in a stuck system call, or not ours to signal.
const KILL_PATIENCE: Duration = Duration::from_secs(5);
const SUDO_PATIENCE: Duration = Duration::from_secs(3);

/// How the ending of a tree went.
pub struct Swept {
    /// It took SIGKILL.
    pub forced: bool,
    /// The first few pids that could not be ended.
    pub stuck: Vec<u32>,
}

pub(super) async fn sweep(keeper: Rc<Keeper>, run: Rc<Run>, manner: Sweep) {
    // A restart's new definition is not the way to stop the old run; any other change is.
    let spec = if keeper.record().restarting { run.spec.clone() } else { keeper.spec().clone() };
    let patience = spec.stop_timeout.duration();
    let members = || run.members(&keeper);
    let nap = async |length| drop(timeout(length, keeper.children.deaths.notified()).await);
    let began = Instant::now();
    let mut stop_fault = None;
    let signal = match (manner, &spec.stop_command) {
        (Sweep::Leftovers, _) => {
            while began.elapsed() < LEFTOVER_GRACE && !members().is_empty() {
                nap(LEFTOVER_GRACE / 10).await;
            }
            None
        }
        (Sweep::Stop(signal), Some(text)) => {
            let limit = patience.max(Duration::from_secs(1));
            stop_fault = keeper.children.ask(run.helper(text), limit).await.err();
            if let Some(fault) = &stop_fault {
                let note = EventKind::Note(format!("has a stop_command that {fault}"));
                keeper.dir.record_event(&keeper.record(), note);
            }
            signal
        }
        (Sweep::Stop(signal), None) => signal,
    };
    let signal = signal.unwrap_or(spec.stop_signal);
    let send = async |processes: Vec<Process>, signal| {
        let denied = signal_each(processes, signal);
        if spec.sudo && !denied.is_empty() {
            // Whether it worked shows in the next look.
            let _ = keeper.children.run(kill_as_root(&run, &denied, signal), SUDO_PATIENCE).await;
        }
    };
    let Swept { forced, stuck } = end_tree(members, send, nap, signal, patience).await;
    // A zombie is no member, so the command's status may still be waiting to be collected.
    Children::reap(&keeper);
    keeper.handle(Event::Swept { forced, stuck, stop_fault });
}

/// Ends processes that have no keeper, as `members` finds them from one look to the next.
pub async fn end_all(
    members: impl Fn() -> Vec<Process>,
    signal: Signal,
    patience: Duration,
) -> Swept {
    let send = async |processes, signal| drop(signal_each(processes, signal));
    end_tree(members, send, sleep, signal, patience).await
}

/// Gives those that this user may not signal.
fn signal_each(mut processes: Vec<Process>, signal: Signal) -> Vec<Process> {
    processes.retain(|process| process.signal(signal.number()).is_err() && process.is_alive());
    processes
}

/// Through a shell, since `kill` need not exist as a program.
fn kill_as_root(run: &Run, processes: &[Process], signal: Signal) -> Command {
    let mut command = run.variables.program("sudo", Path::new("/"));
    command.args(["-n", "--", "sh", "-c", r#"kill "$0" "$@""#, &format!("-{}", signal.number())]);
    command.args(processes.iter().map(|process| process.pid.to_string()));
    command
}

async fn end_tree<Sent: Future<Output = ()>, Nap: Future<Output = ()>>(
    members: impl Fn() -> Vec<Process>,
    send: impl Fn(Vec<Process>, Signal) -> Sent,
    nap: impl Fn(Duration) -> Nap,
    signal: Signal,
    patience: Duration,
) -> Swept {
    let began = Instant::now();
    let mut asked = HashSet::new();
    let mut forced = false;
    loop {
        let mut members = members();
        let elapsed = began.elapsed();
        if members.is_empty() || elapsed > patience + KILL_PATIENCE {
            let stuck = members.iter().take(10).map(|it| it.pid).collect();
            return Swept { forced, stuck };
        }
        let is_first_round = asked.is_empty();
        if signal == Signal::KILL || (elapsed >= patience && !is_first_round) {
            forced = true;
            send(members, Signal::KILL).await;
        } else {
            // A newcomer whose parent is still with us is part of that parent's clean-up.
            let pids: HashSet<u32> = members.iter().map(|member| member.pid).collect();
            let is_orphan = |it: &Process| it.parent().is_none_or(|parent| !pids.contains(&parent));
            members.retain(|it| (is_first_round || is_orphan(it)) && asked.insert(it.clone()));
            send(members.clone(), signal).await;
            send(members, Signal::CONT).await;
        }
        nap((elapsed / 8).clamp(Duration::from_millis(2), Duration::from_millis(50))).await;
    }
}
