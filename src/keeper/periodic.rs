//! The checks that a keeper makes every few seconds, whatever the phase.

use std::{rc::Rc, time::Duration};

use super::{driver::Keeper, lifecycle::Event};
use crate::{
    os,
    task::{Reason, State},
};

/// This is the only timer of an idle keeper. Together with a stop that takes its usual 5 s, the
/// task of a deleted project is gone within 10 s.
const INTERVAL: Duration = Duration::from_millis(4800);
/// How often a busy run's processor time is read.
const BUSY_INTERVAL: Duration = Duration::from_millis(800);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(50);

/// Never returns.
pub async fn run(keeper: &Rc<Keeper>) {
    let task = &keeper.task;
    let mut redefinitions = task.redefinitions.subscribe();
    let mut is_busy = true;
    loop {
        let idle_timeout = task.spec().idle_timeout;
        let pause = idle_timeout
            .map_or(INTERVAL, |it| (it.duration() / 4).clamp(SHORTEST_INTERVAL, INTERVAL));
        tokio::select! {
            () = pause_and_read_cpu(keeper, pause, &mut is_busy) => {}
            _ = redefinitions.changed() => continue,
        }
        if task.is_unsaved() {
            let _ = task.save();
        }
        if let Some(monitor) = keeper.monitor() {
            monitor.schedule.wake();
            keeper.check_daemon();
        }
        let is_ending = task.record().state == State::Stopping || keeper.is_over();
        if !is_ending && let Some(reason) = reason_to_stop(keeper) {
            keeper.handle(Event::Stop { reason: reason.clone(), signal: None });
            task.note(format!("was stopped: {reason}"));
        }
    }
}

/// Reads the processor time at the end of the pause, and also during it while the run is busy.
async fn pause_and_read_cpu(keeper: &Keeper, mut pause: Duration, is_busy: &mut bool) {
    while !pause.is_zero() {
        let step = if *is_busy { pause.min(BUSY_INTERVAL) } else { pause };
        os::sleep_without_wakeups(step).await;
        pause -= step;
        let processes = keeper.task.record().processes().unwrap_or_default();
        *is_busy = keeper.cpu.borrow_mut().read(&processes);
    }
}

fn reason_to_stop(keeper: &Keeper) -> Option<Reason> {
    let (task, record) = (&keeper.task, keeper.task.record());
    if let Some(reason) = task.reason_to_leave() {
        return Some(reason);
    }
    let limit = record.spec().idle_timeout?;
    let is_idle = keeper.is_up() && task.idle.measure(&record.ports) >= limit.duration();
    is_idle.then_some(Reason::Idle(limit))
}
