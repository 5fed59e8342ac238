//! A task's record, as callers see it.

use std::path::Path;

use crate::{
    api::{Cleanup, PastRun, Task},
    context::{Call, is_stale},
    error::excerpt,
    store::{EndedRun, Record},
    task::{Name, Reason, Spec, State, Timestamp},
};

/// A script given as a command would otherwise come back with every answer.
const MAX_COMMAND_CHARS: usize = 1000;

impl Task {
    pub(crate) fn of(call: &Call, record: &Record) -> Self {
        let alive = record.is_alive();
        let ended = record.ended_run(record.run).filter(|_| !alive);
        let past = ended.map(PastRun::from);
        let (exit_code, signal, ended_at, cleanup) =
            past.map(|it| (it.exit_code, it.signal, it.ended_at, it.cleanup)).unwrap_or_default();
        let task = Self {
            alive,
            uptime_secs: if alive && !record.is_queued {
                Timestamp::now().since(record.started_at).as_secs()
            } else {
                0
            },
            state: record.shown_state(),
            pid: record.process.as_ref().map(|it| it.pid).or_else(|| ended?.pid),
            run: Some(record.run),
            exit_code,
            signal,
            reason: record.reason.as_ref().map(Reason::to_string),
            reason_code: record.reason.as_ref().map(|it| it.code().into()),
            waiting_for: record
                .awaited()
                .map(Into::into)
                .filter(|_| record.state == State::Starting || record.pending_restart.is_some()),
            url: record.url.clone(),
            named_url: call.named_url(record),
            urls: record.listeners.urls.clone(),
            ports: record.ports.clone(),
            started_at: Some(record.started_at.to_string()),
            ended_at,
            duration_secs: ended.and_then(EndedRun::duration).map(|it| it.as_millis() as f64 / 1e3),
            cleanup,
            restarts: Some(record.restarts).filter(|&count| count > 0),
            stale: is_stale(call, record),
            ..Self::declared(call, &record.project, &record.name, record.spec())
        };
        if call.caller.remote.is_some() { task.for_any_version() } else { task }
    }

    pub(crate) fn declared(call: &Call, project: &Path, name: &Name, spec: &Spec) -> Self {
        Self {
            name: name.to_string(),
            command: excerpt(&spec.command.to_string(), MAX_COMMAND_CHARS),
            cwd: spec.cwd.to_string_lossy().into_owned(),
            alive: false,
            uptime_secs: 0,
            state: State::Declared,
            is_queued: false,
            kind: spec.kind,
            description: spec.description.as_deref().map(|text| excerpt(text, 200)),
            pid: None,
            run: None,
            exit_code: None,
            signal: None,
            reason: None,
            reason_code: None,
            waiting_for: None,
            url: None,
            named_url: None,
            urls: Vec::new(),
            ports: Vec::new(),
            started_at: None,
            ended_at: None,
            duration_secs: None,
            cleanup: Cleanup::default(),
            restarts: None,
            stale: false,
            project: (project != call.own_project).then(|| project.to_string_lossy().into_owned()),
            host: spec.host.clone(),
        }
    }
}
