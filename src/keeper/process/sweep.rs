//! The one way to end a tree: signal, wait, kill, and scan again until nothing is left.

use std::{
    cell::RefCell,
    collections::HashSet,
    path::Path,
    process::Command,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use tokio::time::{sleep, timeout};

use super::{daemon::tops, run::Run, stop_order::StopOrder};
use crate::{
    keeper::{
        lifecycle::{Event, Sweep, Swept},
        live_task::LiveTask,
    },
    os::{self, Ownership, Process},
    store::LostRun,
    task::{Kind, Signal, Spec, SweepReport},
};

/// Time for a pipeline's last stage to write what it still has, as in `make > >(tee log)`.
const LEFTOVER_GRACE: Duration = Duration::from_millis(100);
/// A process that outlasts SIGKILL this long is in a stuck system call, or not ours to signal.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);
const SUDO_TIMEOUT: Duration = Duration::from_secs(3);
/// A process shows no marker until it has become its program, so one look can miss a newborn.
const SECOND_LOOK: Duration = Duration::from_millis(100);

/// `service` are the processes that the task is known to consist of, which its end need not name.
pub async fn sweep(task: &LiveTask, run: &Run, manner: Sweep, service: &[Process]) -> Event {
    // During a restart the task's definition is already the next run's, and does not apply here.
    let spec = if task.record().restarting { run.spec.clone() } else { task.spec().clone() };
    let stop_timeout = spec.stop_timeout.duration();
    let pause = async |length| drop(timeout(length, run.reaper.exits.notified()).await);
    let began = Instant::now();
    let mut stop_fault = None;
    let signal = match (manner, &spec.stop_command) {
        (Sweep::Leftovers, _) => {
            while began.elapsed() < LEFTOVER_GRACE && !run.members().is_empty() {
                pause(LEFTOVER_GRACE / 10).await;
            }
            None
        }
        (Sweep::Stop(signal), Some(text)) => {
            stop_fault = run.run_helper(text, stop_command_limit(&spec)).await.err();
            if let Some(fault) = &stop_fault {
                task.note(format!("has a stop_command that {fault}"));
            }
            signal
        }
        (Sweep::Stop(signal), None) => signal,
    };
    let signal = signal.unwrap_or(spec.stop_signal);
    let send_as_root = async |denied: Vec<u32>, signal: Signal| {
        if spec.sudo && !denied.is_empty() {
            // Whether it worked shows in the next scan.
            let _ = run.reaper.run(kill_as_root(run, &denied, signal), SUDO_TIMEOUT).await;
        }
    };
    let send = async |processes: Vec<Process>, signal| {
        send_as_root(signal_each(processes, signal), signal).await;
    };
    let signalled = RefCell::new(Vec::new());
    let end_hidden = async |signal: Signal| {
        let hidden = run.tree.borrow().hidden();
        let mut due = hidden.clone();
        due.retain(|&pid| !signalled.borrow().contains(&(pid, signal)));
        signalled.borrow_mut().extend(due.iter().map(|&pid| (pid, signal)));
        due.retain(|&pid| run.tree.borrow().signal_hidden(pid, signal.number()).is_err());
        send_as_root(due, signal).await;
        hidden
    };
    // A process that is being ended must not pass for a detached one when its parent dies.
    let members = || {
        let mut members = run.members();
        if run.adopt_holders_of_declared_port() {
            members = run.members();
        }
        task.ownership.borrow_mut().claim(&members);
        members
    };
    // A launcher may not have exited yet, so a stop also knows the server by its listener.
    let port = task
        .record()
        .main_port()
        .filter(|_| manner != Sweep::Leftovers && spec.kind == Kind::Service);
    let is_service = |it: &Process| {
        let listeners = || os::listeners_of(std::slice::from_ref(it));
        service.contains(it)
            || port.is_some_and(|port| listeners().iter().any(|it| it.address.port() == port))
    };
    let mut swept =
        end_tree(members, send, end_hidden, pause, signal, stop_timeout, is_service).await;
    name_released(&task.ownership.borrow(), &mut swept.processes);
    Event::Swept(Swept { stop_fault, ..swept })
}

pub fn stop_command_limit(spec: &Spec) -> Duration {
    spec.stop_timeout.duration().max(Duration::from_secs(1))
}

/// Ends the processes that outlived the keeper of a run. `None` if there were none.
pub async fn end_survivors(lost: &LostRun, signal: Option<Signal>) -> Option<Swept> {
    let ownership = Mutex::new(lost.ownership());
    let ownership = || ownership.lock().unwrap_or_else(PoisonError::into_inner);
    // One that has cleared its environment is known only by its parent, which may die first.
    let members = || {
        let members = os::survivors(&lost.marker, &mut ownership());
        ownership().claim(&members);
        members
    };
    if members().is_empty() {
        sleep(SECOND_LOOK).await;
        if members().is_empty() {
            return None;
        }
    }
    let send = async |processes, signal| drop(signal_each(processes, signal));
    let (signal, stop_timeout) = (signal.unwrap_or(lost.stop_signal), lost.stop_timeout.duration());
    let none_hidden = async |_| Vec::new();
    let mut swept = end_tree(members, send, none_hidden, sleep, signal, stop_timeout, |it| {
        lost.process.as_ref() == Some(it)
    })
    .await;
    name_released(&ownership(), &mut swept.processes);
    Some(swept)
}

fn name_released(ownership: &Ownership, report: &mut SweepReport) {
    for shared in ownership.shared() {
        report.released.push(shared.process.pid, || shared.label.clone());
    }
}

/// Returns the pids that this user may not signal.
fn signal_each(mut processes: Vec<Process>, signal: Signal) -> Vec<u32> {
    processes.retain(|process| process.signal(signal.number()).is_err() && process.is_alive());
    processes.iter().map(|process| process.pid).collect()
}

/// This goes through a shell, since `kill` need not exist as a program.
fn kill_as_root(run: &Run, pids: &[u32], signal: Signal) -> Command {
    let mut command = run.variables.program("sudo", Path::new("/"));
    command.args(["-n", "--", "sh", "-c", r#"kill "$0" "$@""#, &format!("-{}", signal.number())]);
    command.args(pids.iter().map(u32::to_string));
    command
}

/// `end_hidden` signals the processes that the system refuses to describe, and lists them.
async fn end_tree<
    Sent: Future<Output = ()>,
    Hidden: Future<Output = Vec<u32>>,
    Pause: Future<Output = ()>,
>(
    members: impl Fn() -> Vec<Process>,
    send: impl Fn(Vec<Process>, Signal) -> Sent,
    end_hidden: impl Fn(Signal) -> Hidden,
    pause: impl Fn(Duration) -> Pause,
    signal: Signal,
    stop_timeout: Duration,
    is_service: impl Fn(&Process) -> bool,
) -> Swept {
    let began = Instant::now();
    let mut order = StopOrder::new(signal, stop_timeout);
    let mut swept = Swept::default();
    // The processes that the report is to name as soon as they are signalled.
    let mut detached = None;
    loop {
        let members = members();
        let elapsed = began.elapsed();
        let is_first_round = detached.is_none();
        let is_kill = signal == Signal::KILL || (elapsed >= stop_timeout && !is_first_round);
        let mut left = end_hidden(if is_kill { Signal::KILL } else { signal }).await;
        left.extend(members.iter().map(|it| it.pid));
        if left.is_empty() || elapsed > stop_timeout + KILL_TIMEOUT {
            left.truncate(10);
            return Swept { stuck: left, ..swept };
        }
        let due = if is_kill { members.clone() } else { order.next_round(&members) };
        let detached = detached.get_or_insert_with(|| detached_among(&members));
        for process in due.iter().filter(|it| detached.remove(it) && !is_service(it)) {
            swept.processes.swept.push(process.pid, || process.program().label());
        }
        if is_kill {
            let have_held_out = !swept.forced && signal != Signal::KILL;
            for process in due.iter().filter(|_| have_held_out) {
                swept.processes.held_out.push(process.pid, || process.program().label());
            }
            swept.forced = true;
            send(due, Signal::KILL).await;
        } else {
            send(due.clone(), signal).await;
            // A suspended process could not act on a signal, not even on one that is passed on.
            send(if is_first_round { members } else { due }, Signal::CONT).await;
        }
        pause((elapsed / 8).clamp(Duration::from_millis(2), Duration::from_millis(50))).await;
    }
}

/// The members that have lost their parent, or have left its session.
fn detached_among(members: &[Process]) -> HashSet<Process> {
    let parent_label = |it: &Process| Some(Process::of(it.parent()?)?.program().label());
    // Each of PostgreSQL's workers has a session of its own, and has not detached for that.
    let leaders = members.iter().filter(|it| {
        it.session() == Some(it.pid) && parent_label(it) != Some(it.program().label())
    });
    tops(members).chain(leaders).cloned().collect()
}
