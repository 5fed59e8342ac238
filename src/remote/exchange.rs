//! One request and its answer, over as many sessions as that takes.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::{Instant, sleep};

use super::{
    hosts::Host,
    protocol::{Address, Answer, Ask, Reply, Request, encode},
    receipt::PendingRequestId,
    session::{Fault, Mode, Session},
    shell,
};
use crate::{
    error::{Error, ErrorCode, Result},
    supervisor::{Call, DEFAULT_WAIT_SECS, Ensure, Perform, Task, Wait},
};

/// A host that has said nothing for this long is unreachable.
pub const REACH: Duration = Duration::from_secs(9);
/// An attempt with less time than this would only replace ssh's reason with our own.
const SHORTEST_ATTEMPT: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const IDLE_LIFE: Duration = Duration::from_secs(60);
/// sshd allows ten sessions on one connection.
const MOST_IDLE: usize = 4;

/// Learns of each task that a request has started, before the answer.
pub type Witness<'a> = &'a (dyn Fn(Mode, Address, Task) + Sync);

/// The answer, and what gave it. `needed` is what keeps the task, where that is known.
pub async fn exchange(
    call: &Call,
    host: &Host,
    mut needed: Option<Mode>,
    mut request: Request,
    witness: Witness<'_>,
) -> Result<(Answer, Mode)> {
    let (store, pool) = (call.supervisor.store(), call.supervisor.sessions());
    let pending = PendingRequestId::about(store, host, &request);
    let earlier_id = pending.as_ref().and_then(PendingRequestId::take);
    let is_in_doubt = earlier_id.is_some();
    request.id = earlier_id.unwrap_or(request.id);
    let wait_ends = wait_of(&request).map(|wait| Instant::now() + wait);
    let (mut heard_at, mut pause, mut was_sent) = (Instant::now(), FIRST_PAUSE, false);
    let reason = loop {
        let wanted = needed.unwrap_or(Mode::Relay);
        let opened = match pool.take(host, wanted) {
            Some(session) => Ok(session),
            None => Session::open(store, host, wanted, heard_at + REACH).await,
        };
        let fault = match opened {
            Err(fault) => fault,
            // A shell would say that there is no such task.
            Ok(session) if needed.is_some_and(|it| it != session.mode) => {
                Fault::Refused(Error::invalid(format!(
                    "taskward is gone from {}, where it keeps this task; install it there again",
                    host.name
                )))
            }
            Ok(mut session) => {
                let (sent_at, mode) = (Instant::now(), session.mode);
                (needed, was_sent) = (Some(mode), true);
                let outcome = match mode {
                    Mode::Relay => ask(call, &mut session, &request, witness).await,
                    Mode::Shell => shell::answer(call, host, &mut session, &request, witness).await,
                };
                match outcome {
                    Ok(answer) => {
                        pool.put(host, session);
                        return Ok((answer, mode));
                    }
                    Err(Fault::Refused(error)) => {
                        pool.put(host, session);
                        let message = format!("on {}: {}", host.name, error.message);
                        return Err(Error::new(error.code, message));
                    }
                    Err(cut) => {
                        if session.heard_at > sent_at + SHORTEST_ATTEMPT / 2 {
                            (heard_at, pause) = (session.heard_at, FIRST_PAUSE);
                        }
                        pool.idle().retain(|idle| idle.host != *host);
                        cut
                    }
                }
            }
        };
        match fault {
            Fault::Refused(error) => return Err(error),
            Fault::Cut(reason) if !was_sent => break reason,
            Fault::Cut(reason) if heard_at.elapsed() + pause + SHORTEST_ATTEMPT > REACH => {
                break reason;
            }
            Fault::Cut(_) => call.show_progress(format!("reconnecting to {}", host.name)),
        }
        sleep(pause).await;
        pause *= 2;
        if let (Some(end), Ask::Tool { arguments, .. }) = (wait_ends, &mut request.ask) {
            arguments["wait_secs"] = (end - Instant::now()).as_secs_f64().into();
        }
    };
    let cure = match pending.filter(|_| was_sent || is_in_doubt) {
        Some(pending) => {
            pending.keep(&request.id)?;
            "the job may have started; repeat this very call, which will not start it twice"
        }
        None => "this says nothing of its tasks, so try again when it is back",
    };
    let message = format!("cannot reach {}: {}; {cure}", host.name, reason.trim_end_matches('.'));
    Err(Error::new(ErrorCode::Unreachable, message))
}

/// One attempt, with taskward on the host.
pub async fn ask(
    call: &Call,
    session: &mut Session,
    request: &Request,
    witness: Witness<'_>,
) -> Result<Answer, Fault> {
    session.send(format!("{}\n", encode(request)).as_bytes()).await?;
    loop {
        match session.receive().await? {
            Reply::Beat(progress) => call.show_progress(progress),
            Reply::Started(tasks) => {
                tasks.into_iter().for_each(|(address, task)| witness(Mode::Relay, address, task));
            }
            Reply::Done(answer) => return Ok(answer),
            Reply::Refused(error) => return Err(error.into()),
        }
    }
}

/// How long the request may wait, if that is long enough to matter in a repetition.
fn wait_of(request: &Request) -> Option<Duration> {
    let Ask::Tool { name, arguments } = &request.ask else { return None };
    let default = [Ensure::TOOL, Wait::TOOL].contains(&&**name).then_some(DEFAULT_WAIT_SECS);
    let secs = arguments["wait_secs"].as_f64().or(default)?;
    Duration::try_from_secs_f64(secs)
        .ok()
        .filter(|wait| Instant::now().checked_add(*wait).is_some())
}

/// Sessions between two requests. With one of these, a call costs a single round trip.
#[derive(Clone, Default)]
pub struct Pool(Arc<Mutex<Vec<Idle>>>);

struct Idle {
    host: Host,
    session: Session,
}

impl Pool {
    fn idle(&self) -> MutexGuard<'_, Vec<Idle>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take(&self, host: &Host, wanted: Mode) -> Option<Session> {
        let mut idle = self.idle();
        idle.retain_mut(|it| it.session.is_open());
        // A shell never stands in for taskward, which may have been installed since.
        let fits = |it: &Idle| it.host == *host && it.session.mode == wanted;
        let index = idle.iter().rposition(fits)?;
        Some(idle.remove(index).session)
    }

    fn put(&self, host: &Host, session: Session) {
        let mut idle = self.idle();
        if idle.iter().filter(|it| it.host == *host && it.session.mode == session.mode).count()
            < MOST_IDLE
        {
            idle.push(Idle { host: host.clone(), session });
            let pool = Arc::downgrade(&self.0);
            tokio::spawn(async move {
                sleep(IDLE_LIFE).await;
                if let Some(pool) = pool.upgrade() {
                    Self(pool).idle().retain(|it| it.session.heard_at.elapsed() < IDLE_LIFE);
                }
            });
        }
    }
}
