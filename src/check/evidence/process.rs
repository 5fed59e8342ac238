//! Evidence from the keeper: whether the task lives, listens and is healthy.

use super::{Context, Evidence, Source};
use crate::{
    api::Hint,
    check::settling::Awaited,
    diagnose::{Problem, Selection},
    error::excerpt,
    store::EndedRun,
    task::{Kind, Reason, State},
};

pub struct Processes;

impl Source for Processes {
    fn evidence(&self, context: &Context) -> Vec<Evidence> {
        let record = context.record;
        let waiting = |what: &str| {
            vec![Evidence::Missing(format!("still waiting for {what}"), Hint::CheckAgain)]
        };
        match (context.outstanding, record.ended_run(record.run)) {
            (Some(Awaited::Needed(what)), _) => return waiting(what),
            (Some(Awaited::Answer), _) if !context.has_answered => return waiting("it to serve"),
            (_, Some(ended)) if !record.state.is_alive() => return end(context, ended),
            _ => {}
        }
        // A port counts as closed until it serves again, but a silent server on it does listen.
        let is_back =
            |port| !record.listeners.silent_urls.is_empty() && record.ports.contains(port);
        let mut closed = record.listeners.closed_ports.iter();
        let closed = closed.find(|&port| !is_back(port)).map(|&port| Reason::ListenerLost(port));
        let fault = match &record.reason {
            reason if record.lacks_listener() || record.state == State::Unhealthy => {
                Some(reason.as_ref().map_or("it is unhealthy".into(), Reason::to_string))
            }
            _ => closed.map(|reason| reason.to_string()),
        };
        match fault {
            Some(fault) => vec![context.explain(fault, context.changed_at())],
            None if !record.listeners.silent_urls.is_empty() && !context.has_answered => {
                waiting("it to serve")
            }
            None if record.state == State::Ready
                && record.spec().declares_health()
                && !context.has_answered =>
            {
                vec![Evidence::Success("its health check passes".into())]
            }
            None => Vec::new(),
        }
    }
}

fn end(context: &Context, EndedRun { end, last_lines, .. }: &EndedRun) -> Vec<Evidence> {
    let reason = end.reason.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
    let (seen, is_job) = (format!("it {end}{reason}"), context.record.spec().kind == Kind::Job);
    // What a service logged before it was stopped, or before its source was fixed, is no cause.
    let causes = context.analyser.problems(Selection::All);
    let is_explained =
        end.state != State::Stopped && super::log::outdated_file(context, &causes).is_none();
    let last_line =
        last_lines.lines().rfind(|line| !line.trim().is_empty()).filter(|_| is_explained);
    let evidence = match end.state {
        State::Completed if is_job => Evidence::Success(seen),
        State::Stopped | State::Lost if is_job => Evidence::Missing(seen, Hint::RunAgain),
        _ if is_explained && !causes.is_empty() => {
            Evidence::Fault { problems: causes, seen: Some(seen) }
        }
        _ => Evidence::Fault {
            problems: vec![Problem::plain(&seen)],
            seen: last_line.map(|it| format!("last line: {}", excerpt(it, 200))),
        },
    };
    let is_down = !is_job && context.record.state != State::Backoff;
    [evidence].into_iter().chain(is_down.then_some(Evidence::Advice(Hint::NotRunning))).collect()
}
