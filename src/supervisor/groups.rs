//! A request that names a group of the task file is one request for each of its members.

use futures_util::future::{BoxFuture, join_all};
use tokio::time::Instant;

use crate::{
    api::{
        Answer, DEFAULT_WAIT_SECS, Ensure, EnsureStatus, Ensured, Hint, Request, Stop, StopStatus,
        Stopped, deadline,
    },
    context::Call,
    error::{Error, Result},
    task::{Kind, Name, Overlay, State},
};

pub type Performing<'a> = BoxFuture<'a, Result<Answer>>;

/// `members` come after what they depend on. `perform` does a request for one task.
pub async fn perform_on_members<'a>(
    call: &Call,
    request: Request,
    members: Vec<Name>,
    perform: impl Fn(Request) -> Performing<'a>,
) -> Result<Answer> {
    match request {
        Request::Ensure(request) => {
            ensure(call, request, members, perform).await.map(Answer::Ensure)
        }
        Request::Stop(request) => stop(call, request, members, perform).await.map(Answer::Stop),
        other => perform(other).await,
    }
}

/// Answers for the member that needs attention most, or else for the last.
async fn ensure<'a>(
    call: &Call,
    request: Ensure,
    members: Vec<Name>,
    perform: impl Fn(Request) -> Performing<'a>,
) -> Result<Ensured> {
    let group = &request.name;
    if request.overlay()? != Overlay::default() {
        return Err(Error::invalid(format!(
            "{group} is a group, which has no definition to change; name one of its tasks"
        )));
    }
    let deadline = deadline(request.wait_secs, DEFAULT_WAIT_SECS)?;
    let mut answers = Vec::new();
    for name in &members {
        let wait_secs = Some(deadline.saturating_duration_since(Instant::now()).as_secs_f64());
        let one = Ensure { name: name.to_string(), wait_secs, ..request.clone() };
        let ensured = Ensured::try_from(perform(one.into()).await?)?;
        if ensured.status == EnsureStatus::Failed {
            return Ok(ensured);
        }
        answers.push(ensured);
    }
    let urgency = |Ensured { task, hint, status, .. }: &Ensured| {
        let is_unfinished = matches!(task.state, State::Queued | State::Starting)
            || (task.alive && task.kind == Kind::Job);
        let is_changed = *status != EnsureStatus::AlreadyRunning;
        (task.state == State::Unhealthy, is_unfinished, hint.is_some(), task.alive, is_changed)
    };
    let mut ensured = answers
        .into_iter()
        .max_by_key(urgency)
        .ok_or_else(|| Error::internal("a group has no member"))?;
    ensured.hint.get_or_insert_with(|| call.word(Hint::Group { name: group.clone(), members }));
    Ok(ensured)
}

/// Stops `members`, dependants first and the others together. What they depend on stays. If one
/// cannot be stopped, the rest still are.
pub async fn stop<'a>(
    call: &Call,
    request: Stop,
    mut members: Vec<Name>,
    perform: impl Fn(Request) -> Performing<'a>,
) -> Result<Stopped> {
    request.name_or_all()?;
    let depth = |name: &Name| call.declarations().depth(name).unwrap_or(0);
    members.sort_by_cached_key(depth);
    members.reverse();
    let mut answers = Vec::new();
    for together in members.chunk_by(|a, b| depth(a) == depth(b)) {
        let one = |name: &Name| Stop { name: Some(name.to_string()), ..request.clone() };
        let stops: Vec<_> = together.iter().map(|name| perform(one(name).into())).collect();
        answers.extend(join_all(stops).await);
    }
    let (mut whole, mut outcome) = (Stop { all: true, ..Stop::default() }.answer(&[]), Ok(()));
    for (name, answer) in members.iter().zip(answers) {
        match answer.and_then(Stopped::try_from) {
            Ok(stopped) => {
                if stopped.status == StopStatus::Stopped {
                    whole.status = StopStatus::Stopped;
                    whole.names.get_or_insert_default().push(name.to_string());
                }
                whole.forced |= stopped.forced;
                whole.cleanup.extend(stopped.cleanup);
                whole.hint =
                    whole.hint.into_iter().chain(stopped.hint).reduce(|a, b| format!("{a} {b}"));
            }
            Err(error) => outcome = outcome.and(Err(error)),
        }
    }
    outcome.map(|()| whole)
}
