//! The one way to end a tree: signal, wait, kill, and look again until nothing is left.

use std::{
    collections::HashSet,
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
use crate::{os::Process, store::News, task::Signal};

/// For a pipeline's last stage to write what it still has, as in `make > >(tee log)`.
const LEFTOVER_GRACE: Duration = Duration::from_millis(100);
/// A process that outlasts SIGKILL this long is in a stuck system call, or not ours to signal.
const KILL_PATIENCE: Duration = Duration::from_secs(5);

/// How the ending of a tree went.
pub struct Swept {
    /// It took SIGKILL.
    pub forced: bool,
    /// What could not be ended, in words.
    pub stuck: Option<String>,
}

pub(super) async fn sweep(keeper: Rc<Keeper>, run: Rc<Run>, manner: Sweep) {
    // A restart's new definition is not the way to stop the old run; any other change is.
    let spec = if keeper.record().restarting { run.spec.clone() } else { keeper.spec().clone() };
    let patience = spec.stop_timeout.duration();
    let members = || run.members(&keeper);
    let nap = async |length| drop(timeout(length, keeper.children.deaths.notified()).await);
    let began = Instant::now();
    let signal = match (manner, &spec.stop_command) {
        (Sweep::Leftovers, _) => {
            while began.elapsed() < LEFTOVER_GRACE && !members().is_empty() {
                nap(LEFTOVER_GRACE / 10).await;
            }
            None
        }
        (Sweep::Stop(signal), Some(text)) => {
            let limit = patience.max(Duration::from_secs(1));
            if let Err(fault) = keeper.children.run(run.helper(text), limit).await {
                let note = News::Note(format!("has a stop_command that {fault}"));
                keeper.slot.announce(&keeper.record(), note);
            }
            signal
        }
        (Sweep::Stop(signal), None) => signal,
    };
    let signal = signal.unwrap_or(spec.stop_signal);
    let Swept { forced, stuck } = end_tree(members, nap, signal, patience).await;
    // A zombie is no member, so the command's status may still be waiting to be collected.
    Children::reap(&keeper);
    keeper.handle(Event::Swept { forced, stuck });
}

/// Ends processes that have no keeper, as `members` finds them from one look to the next.
pub async fn end_all(
    members: impl Fn() -> Vec<Process>,
    signal: Signal,
    patience: Duration,
) -> Swept {
    end_tree(members, sleep, signal, patience).await
}

async fn end_tree<Nap: Future<Output = ()>>(
    members: impl Fn() -> Vec<Process>,
    nap: impl Fn(Duration) -> Nap,
    signal: Signal,
    patience: Duration,
) -> Swept {
    let began = Instant::now();
    let mut asked = HashSet::new();
    let mut forced = false;
    loop {
        let members = members();
        let elapsed = began.elapsed();
        if members.is_empty() || elapsed > patience + KILL_PATIENCE {
            let pids: Vec<_> = members.iter().take(10).map(|it| it.pid.to_string()).collect();
            let stuck =
                (!pids.is_empty()).then(|| format!("could not end pid {}", pids.join(", ")));
            return Swept { forced, stuck };
        }
        let is_first_round = asked.is_empty();
        if signal == Signal::KILL || (elapsed >= patience && !is_first_round) {
            forced = true;
            members.iter().for_each(|member| drop(member.signal(Signal::KILL.number())));
        } else {
            // A newcomer whose parent is still with us is part of that parent's clean-up.
            let pids: HashSet<u32> = members.iter().map(|member| member.pid).collect();
            let is_orphan = |it: &Process| it.parent().is_none_or(|parent| !pids.contains(&parent));
            for member in members {
                if !asked.contains(&member) && (is_first_round || is_orphan(&member)) {
                    let _ = member.signal(signal.number());
                    let _ = member.signal(Signal::CONT.number());
                    asked.insert(member);
                }
            }
        }
        nap((elapsed / 8).clamp(Duration::from_millis(2), Duration::from_millis(50))).await;
    }
}
