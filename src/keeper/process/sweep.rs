//! The one way to end a tree: signal, wait, kill, and scan again until nothing is left.

use std::{
    collections::HashSet,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use tokio::time::{sleep, timeout};

use super::run::Run;
use crate::{
    keeper::{
        lifecycle::{Event, Sweep},
        live_task::LiveTask,
    },
    os::Process,
    task::Signal,
};

/// Time for a pipeline's last stage to write what it still has, as in `make > >(tee log)`.
const LEFTOVER_GRACE: Duration = Duration::from_millis(100);
/// A process that outlasts SIGKILL this long is in a stuck system call, or not ours to signal.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);
const SUDO_TIMEOUT: Duration = Duration::from_secs(3);

/// How the ending of a tree went.
pub struct Swept {
    /// It took SIGKILL.
    pub forced: bool,
    /// The first few pids that could not be ended.
    pub stuck: Vec<u32>,
}

pub async fn sweep(task: &LiveTask, run: &Run, manner: Sweep) -> Event {
    // During a restart the task's definition is already the next run's, and does not apply here.
    let spec = if task.record().restarting { run.spec.clone() } else { task.spec().clone() };
    let stop_timeout = spec.stop_timeout.duration();
    let members = || run.members();
    let pause = async |length| drop(timeout(length, run.reaper.exits.notified()).await);
    let began = Instant::now();
    let mut stop_fault = None;
    let signal = match (manner, &spec.stop_command) {
        (Sweep::Leftovers, _) => {
            while began.elapsed() < LEFTOVER_GRACE && !members().is_empty() {
                pause(LEFTOVER_GRACE / 10).await;
            }
            None
        }
        (Sweep::Stop(signal), Some(text)) => {
            let limit = stop_timeout.max(Duration::from_secs(1));
            stop_fault = run.run_helper(text, limit).await.err();
            if let Some(fault) = &stop_fault {
                task.note(format!("has a stop_command that {fault}"));
            }
            signal
        }
        (Sweep::Stop(signal), None) => signal,
    };
    let signal = signal.unwrap_or(spec.stop_signal);
    let send = async |processes: Vec<Process>, signal| {
        let denied = signal_each(processes, signal);
        if spec.sudo && !denied.is_empty() {
            // Whether it worked shows in the next scan.
            let _ = run.reaper.run(kill_as_root(run, &denied, signal), SUDO_TIMEOUT).await;
        }
    };
    let Swept { forced, stuck } = end_tree(members, send, pause, signal, stop_timeout).await;
    Event::Swept { forced, stuck, stop_fault }
}

/// Ends processes that have no keeper, as `members` finds them in each scan.
pub async fn end_all(
    members: impl Fn() -> Vec<Process>,
    signal: Signal,
    stop_timeout: Duration,
) -> Swept {
    let send = async |processes, signal| drop(signal_each(processes, signal));
    end_tree(members, send, sleep, signal, stop_timeout).await
}

/// Returns the processes that this user may not signal.
fn signal_each(mut processes: Vec<Process>, signal: Signal) -> Vec<Process> {
    processes.retain(|process| process.signal(signal.number()).is_err() && process.is_alive());
    processes
}

/// This goes through a shell, since `kill` need not exist as a program.
fn kill_as_root(run: &Run, processes: &[Process], signal: Signal) -> Command {
    let mut command = run.variables.program("sudo", Path::new("/"));
    command.args(["-n", "--", "sh", "-c", r#"kill "$0" "$@""#, &format!("-{}", signal.number())]);
    command.args(processes.iter().map(|process| process.pid.to_string()));
    command
}

async fn end_tree<Sent: Future<Output = ()>, Pause: Future<Output = ()>>(
    members: impl Fn() -> Vec<Process>,
    send: impl Fn(Vec<Process>, Signal) -> Sent,
    pause: impl Fn(Duration) -> Pause,
    signal: Signal,
    stop_timeout: Duration,
) -> Swept {
    let began = Instant::now();
    let mut signalled = HashSet::new();
    let mut forced = false;
    loop {
        let mut members = members();
        let elapsed = began.elapsed();
        if members.is_empty() || elapsed > stop_timeout + KILL_TIMEOUT {
            let stuck = members.iter().take(10).map(|it| it.pid).collect();
            return Swept { forced, stuck };
        }
        let is_first_round = signalled.is_empty();
        if signal == Signal::KILL || (elapsed >= stop_timeout && !is_first_round) {
            forced = true;
            send(members, Signal::KILL).await;
        } else {
            // A new process whose parent is still alive is part of that parent's clean-up.
            let pids: HashSet<u32> = members.iter().map(|member| member.pid).collect();
            let is_orphan = |it: &Process| it.parent().is_none_or(|parent| !pids.contains(&parent));
            members.retain(|it| (is_first_round || is_orphan(it)) && signalled.insert(it.clone()));
            send(members.clone(), signal).await;
            send(members, Signal::CONT).await;
        }
        pause((elapsed / 8).clamp(Duration::from_millis(2), Duration::from_millis(50))).await;
    }
}
