//! Jobs on a host without taskward: `jobs.sh` keeps them there, and this side interprets its files.

mod copy;
mod host;
mod job;
mod read;
mod shared;
mod write;

use std::path::Path;

pub use self::{
    host::{JOBS_SCRIPT, path_word},
    shared::SharedShell,
};
use self::{
    host::{Location, Shell},
    job::{Job, Key},
};
use super::{
    exchange::OnStarted,
    hosts::Host,
    session::{Session, SessionError, program_words},
};
use crate::{
    api::{
        Answer, Check, Ensure, Input, Request, Run,
        relay::{Address, Ask, HostAnswer, Message, VERSION, encode},
    },
    context::Call,
    error::{Error, ErrorCode, Result, excerpt},
    store::{Checkout, Record},
};

/// One attempt at a request.
struct Attempt<'a> {
    call: &'a Call,
    host: &'a Host,
    shell: Shell<'a>,
    at: Location,
    checkout: Option<&'a Checkout>,
}

/// Whether the host has taskward now.
pub async fn finds_taskward(host: &Host, session: &mut Session) -> Result<bool, SessionError> {
    let search = format!("for it in {}; do command -v \"$it\" && field; done", program_words(host));
    Ok(!Shell(session).call(&search).await?.is_empty())
}

/// What the relay would have answered, as far as a shell can.
pub async fn answer(
    call: &Call,
    host: &Host,
    session: &mut Session,
    message: &Message,
    on_started: OnStarted<'_>,
) -> Result<HostAnswer, SessionError> {
    let mut shell = Shell(session);
    let (starts, cwd) = match &message.ask {
        Ask::Tool(request) => (request.starts(), request.place().cwd()),
        _ => (false, None),
    };
    let at = match (shell.locate(message.dir.as_deref(), cwd).await, cwd.map(Path::new)) {
        // The jobs of a project outlast its folder.
        (Err(SessionError::Refused(_)), Some(project))
            if !starts && !shell.jobs(&Key::project(project)).await?.is_empty() =>
        {
            Location { directory: project.into(), project: project.into() }
        }
        (at, _) => at?,
    };
    let mut attempt = Attempt { call, host, shell, at, checkout: message.checkout.as_ref() };
    let value = match &message.ask {
        Ask::Tool(request) => {
            encode(&attempt.perform(request.clone(), &message.id, on_started).await?)
        }
        Ask::Show(addresses) => {
            let jobs = attempt.shell.jobs(&Key::default()).await?;
            let show =
                |address| jobs.iter().find(|it| it.address() == address).map(|it| it.task(call));
            encode(&addresses.iter().map(show).collect::<Vec<_>>())
        }
        Ask::Watch { task, .. } => encode(&attempt.watch(task).await?),
        _ => return Err(attempt.needs_taskward("a service")),
    };
    Ok(HostAnswer { value, project: attempt.at.project })
}

impl Attempt<'_> {
    async fn perform(
        &mut self,
        request: Request,
        id: &str,
        on_started: OnStarted<'_>,
    ) -> Result<Answer, SessionError> {
        Ok(match request {
            Request::Run(run) if run.entry().is_some() => {
                return Err(self.needs_taskward("a declared job, or env_of,"));
            }
            Request::Run(run) => Answer::Run(self.run(run, id, on_started).await?),
            Request::Stop(stop) => Answer::Stop(self.stop(stop).await?),
            Request::List(list) => Answer::List(self.list(list).await?),
            Request::Status(status) => Answer::Status(self.status(status).await?),
            Request::Logs(logs) => Answer::Logs(self.logs(logs).await?),
            Request::Wait(wait) => Answer::Wait(self.wait(wait).await?),
            Request::Ensure(_) => return Err(self.needs_taskward(&self.call.tool::<Ensure>())),
            Request::Input(_) => return Err(self.needs_taskward(&self.call.tool::<Input>())),
            Request::Check(_) => return Err(self.needs_taskward(&self.call.tool::<Check>())),
        })
    }

    async fn find(&mut self, name: &str) -> Result<Job, SessionError> {
        self.look_at(&Address { project: self.at.project.clone(), name: name.parse()? }).await
    }

    async fn look_at(&mut self, address: &Address) -> Result<Job, SessionError> {
        if let Some(job) = self.shell.jobs(&Key::of(address)).await?.pop() {
            return Ok(job);
        }
        let Address { project, name } = address;
        let jobs = self.shell.jobs(&Key::project(project)).await?;
        let known =
            match Vec::from_iter(jobs.iter().map(|it| it.address().name.as_str())).join(", ") {
                names if names.is_empty() => "it has no tasks".into(),
                names => format!("its tasks are {}", excerpt(&names, 400)),
            };
        let message = format!("there is no task {name} in {}: {known}", project.display());
        Err(Error::new(ErrorCode::NotFound, message).into())
    }

    /// With all the output that the job had when it was looked at.
    async fn record(&mut self, job: &Job) -> Result<Record, SessionError> {
        copy::update(self.call, self.host, &mut self.shell, job).await
    }

    fn needs_taskward(&self, what: &str) -> SessionError {
        let program = self.host.entry.program.as_deref();
        let place = program.map_or("on its PATH".into(), |path| format!("at {path}"));
        SessionError::Refused(Error::invalid(format!(
            "{what} needs taskward on the host, and there is none {place}, or was none when the \
             job began; install {VERSION} there (`cargo install --path .` in its source, or copy \
             this binary to ~/.local/bin if the systems match), or set program in [hosts.{}]. \
             Without it, {} runs plain jobs",
            self.host.name,
            self.call.tool::<Run>()
        )))
    }
}
