//! One request and its answer, over as many sessions as that takes.

use std::{
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{
    hosts::Host,
    link::{self, STALL_TIMEOUT},
    pending::PendingRequestId,
    session::{Mode, Session, SessionError},
    shell,
};
use crate::{
    api::{
        Task,
        relay::{Address, Ask, HostAnswer, Message, Reply, encode},
    },
    context::Call,
    error::{Error, ErrorCode, Result},
};

/// A host that has said nothing for this long is unreachable.
pub const REACH_TIMEOUT: Duration = Duration::from_secs(9);
/// A shorter attempt would time out before ssh could say why it failed, and we would lose its
/// reason.
const SHORTEST_ATTEMPT: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const MAX_PAUSE: Duration = Duration::from_secs(1);
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// On a host with an older taskward, each is an SSH session of its own.
const MAX_IDLE: usize = 4;

/// Learns of each task that a request has started, before the answer.
pub type OnStarted<'a> = &'a (dyn Fn(Mode, Address, Task) + Sync);

/// Sends `message`, and reconnects if the connection drops. Returns the answer, and whether
/// taskward or a shell gave it. `needed` says which of the two keeps the task, if that is known.
pub async fn exchange(
    call: &Call,
    host: &Host,
    mut needed: Option<Mode>,
    mut message: Message,
    on_started: OnStarted<'_>,
) -> Result<(HostAnswer, Mode)> {
    let pending = PendingRequestId::of(call.store(), host, &message);
    let earlier_id = pending.as_ref().and_then(PendingRequestId::take);
    let may_have_started = earlier_id.is_some();
    message.id = earlier_id.unwrap_or(message.id);
    let (began, wait_secs) = (Instant::now(), wait_secs_of(&mut message.clone()).copied());
    let (mut heard_at, mut pause, mut was_sent) = (Instant::now(), FIRST_PAUSE, false);
    let waits_for = match &message.ask {
        Ask::Read(read) if read.after.is_some() => Duration::MAX,
        _ => wait_secs.and_then(|it| Duration::try_from_secs_f64(it).ok()).unwrap_or_default(),
    };
    let mut deadline = heard_at + REACH_TIMEOUT;
    let reason = loop {
        let wanted = needed.unwrap_or(Mode::Relay);
        let opened = match take_idle(host, wanted) {
            Some(session) => Ok(session),
            None => link::open(call, host, wanted, deadline).await,
        };
        let fault = match opened {
            Err(fault) => fault,
            // A shell would say that there is no such task.
            Ok(session) if needed.is_some_and(|it| it != session.mode) => {
                SessionError::Refused(Error::invalid(format!(
                    "taskward is gone from {}, where it keeps this task; install it there again",
                    host.name
                )))
            }
            Ok(mut session) => {
                let (sent_at, mode) = (Instant::now(), session.mode);
                (needed, was_sent) = (Some(mode), true);
                if mode == Mode::Relay && !session.has_channels {
                    message.fit_to_host_without_channels();
                }
                let outcome = match mode {
                    // The caller takes null to mean that the host cannot do this.
                    _ if matches!(message.ask, Ask::Read(_)) && !session.has_channels => {
                        Ok(HostAnswer { value: Value::Null, project: PathBuf::new() })
                    }
                    Mode::Relay => ask_relay(call, &mut session, &message, on_started).await,
                    Mode::Shell => {
                        shell::answer(call, host, &mut session, &message, on_started).await
                    }
                };
                match outcome {
                    Ok(answer) => {
                        keep_idle(host, session);
                        return Ok((answer, mode));
                    }
                    Err(SessionError::Refused(error)) => {
                        keep_idle(host, session);
                        let text = format!("on {}: {}", host.name, error.message);
                        return Err(Error::new(error.code, text));
                    }
                    Err(cut) => {
                        if session.heard_at > sent_at + SHORTEST_ATTEMPT / 2 {
                            (heard_at, pause) = (session.heard_at, FIRST_PAUSE);
                        }
                        idle_sessions().retain(|(idle, _)| idle != host);
                        cut
                    }
                }
            }
        };
        deadline = heard_at + REACH_TIMEOUT;
        // A call that was going to wait anyway also waits for the end of a stall.
        if link::exists(host, needed.unwrap_or(wanted)).await {
            deadline = deadline.max(began + waits_for.min(heard_at + STALL_TIMEOUT - began));
        }
        match fault {
            SessionError::Refused(error) => return Err(error),
            SessionError::Disconnected(reason) if !was_sent || !message.ask.is_repeatable() => {
                break reason;
            }
            SessionError::Disconnected(reason)
                if Instant::now() + pause + SHORTEST_ATTEMPT > deadline =>
            {
                break reason;
            }
            SessionError::Disconnected(_) => {
                call.show_progress(format!("reconnecting to {}", host.name))
            }
        }
        sleep(pause).await;
        pause = MAX_PAUSE.min(pause * 2);
        if let (Some(whole @ 0.0..), Some(rest)) = (wait_secs, wait_secs_of(&mut message)) {
            *rest = (whole - began.elapsed().as_secs_f64()).max(0.0);
        }
    };
    let remedy = match pending.filter(|_| was_sent || may_have_started) {
        Some(pending) => {
            pending.keep(&message.id)?;
            "the job may have started; repeat this very call, which will not start it twice"
        }
        None => "this says nothing of its tasks, so try again when it is back",
    };
    let text = format!("cannot reach {}: {}; {remedy}", host.name, reason.trim_end_matches('.'));
    Err(Error::new(ErrorCode::Unreachable, text))
}

/// Sends a message that asks for a tunnel, and gives the session that has become that. Nothing has
/// gone through it before, so it can be asked for again until a stall is over.
pub async fn open_tunnel(call: &Call, host: &Host, message: &Message) -> Option<Session> {
    let began = Instant::now();
    loop {
        let attempt = async {
            let mut session =
                link::open(call, host, Mode::Relay, Instant::now() + REACH_TIMEOUT).await?;
            if session.mode != Mode::Relay {
                return Ok(None);
            }
            ask_relay(call, &mut session, message, &|_, _, _| {}).await.map(|_| Some(session))
        };
        match attempt.await {
            Err(SessionError::Disconnected(_))
                if began.elapsed() < STALL_TIMEOUT && link::exists(host, Mode::Relay).await =>
            {
                sleep(MAX_PAUSE).await
            }
            outcome => return outcome.ok().flatten(),
        }
    }
}

/// One attempt, with taskward on the host.
async fn ask_relay(
    call: &Call,
    session: &mut Session,
    message: &Message,
    on_started: OnStarted<'_>,
) -> Result<HostAnswer, SessionError> {
    session.send(format!("{}\n", encode(message)).as_bytes()).await?;
    loop {
        match session.receive().await? {
            Reply::Beat(progress) => call.show_progress(progress),
            Reply::Started(tasks) => {
                tasks
                    .into_iter()
                    .for_each(|(address, task)| on_started(Mode::Relay, address, task));
            }
            Reply::Done(answer) => return Ok(answer),
            Reply::Refused(error) => return Err(error.into()),
        }
    }
}

fn wait_secs_of(message: &mut Message) -> Option<&mut f64> {
    if let Ask::Tool(request) = &mut message.ask { request.wait_secs_mut() } else { None }
}

/// Open sessions that are not in use. Reusing one makes a call cost a single round trip.
fn idle_sessions() -> MutexGuard<'static, Vec<(Host, Session)>> {
    static IDLE: Mutex<Vec<(Host, Session)>> = Mutex::new(Vec::new());
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn take_idle(host: &Host, wanted: Mode) -> Option<Session> {
    let mut idle = idle_sessions();
    idle.retain_mut(|(_, session)| session.is_open());
    // A shell never stands in for taskward, which may have been installed since.
    let index = idle.iter().rposition(|(it, session)| it == host && session.mode == wanted)?;
    Some(idle.remove(index).1)
}

fn keep_idle(host: &Host, session: Session) {
    let mut idle = idle_sessions();
    if idle.iter().filter(|(it, kept)| it == host && kept.mode == session.mode).count() < MAX_IDLE {
        idle.push((host.clone(), session));
        tokio::spawn(async {
            sleep(IDLE_TIMEOUT).await;
            idle_sessions().retain(|(_, session)| session.heard_at.elapsed() < IDLE_TIMEOUT);
        });
    }
}
