//! Jobs on a host without taskward: `jobs.sh` keeps them there, and all judgement is made here.

mod copy;
mod host;
mod job;
mod read;
mod write;

use std::path::Path;

use serde_json::Value;

pub use self::host::{LIBRARY, path_word};
use self::{
    host::{Location, Shell},
    job::{Job, Key},
};
use super::{
    exchange::Witness,
    hosts::Host,
    protocol::{Address, Answer, Ask, Request, VERSION, decode, encode},
    session::{Fault, Session},
};
use crate::{
    error::{Error, ErrorCode, excerpt},
    store::Record,
    supervisor::{Call, List, Logs, Perform, Run, Status, Stop, Wait},
};

/// One attempt at a request.
struct Attempt<'a> {
    call: &'a Call,
    host: &'a Host,
    shell: Shell<'a>,
    at: Location,
}

/// What the relay would have answered, as far as a shell can.
pub async fn answer(
    call: &Call,
    host: &Host,
    session: &mut Session,
    request: &Request,
    witness: Witness<'_>,
) -> Result<Answer, Fault> {
    let mut shell = Shell(session);
    let (tool, cwd) = match &request.ask {
        Ask::Tool { name, arguments } => (name.as_str(), arguments["cwd"].as_str()),
        _ => ("", None),
    };
    let at = match (shell.locate(request.dir.as_deref(), cwd).await, cwd.map(Path::new)) {
        // The jobs of a project outlast its folder.
        (Err(Fault::Refused(_)), Some(project))
            if tool != Run::TOOL && !shell.jobs(&Key::project(project)).await?.is_empty() =>
        {
            Location { directory: project.into(), project: project.into() }
        }
        (at, _) => at?,
    };
    let mut attempt = Attempt { call, host, shell, at };
    let value = match &request.ask {
        Ask::Tool { name, arguments } => {
            attempt.tool(name, arguments.clone(), &request.id, witness).await?
        }
        Ask::Show(addresses) => {
            let jobs = attempt.shell.jobs(&Key::default()).await?;
            let show =
                |address| jobs.iter().find(|it| it.address() == address).map(|it| it.task(call));
            encode(&addresses.iter().map(show).collect::<Vec<_>>())
        }
        Ask::Watch { task, .. } => encode(&attempt.watch(task).await?),
        Ask::Reload(_) | Ask::Tunnel(_) => return Err(attempt.needs_taskward("a service")),
    };
    Ok(Answer { value, project: attempt.at.project })
}

impl Attempt<'_> {
    async fn tool(
        &mut self,
        name: &str,
        arguments: Value,
        id: &str,
        witness: Witness<'_>,
    ) -> Result<Value, Fault> {
        Ok(match name {
            Run::TOOL => encode(&self.run(decode(arguments)?, id, witness).await?),
            Stop::TOOL => encode(&self.stop(decode(arguments)?).await?),
            List::TOOL => encode(&self.list(decode(arguments)?).await?),
            Status::TOOL => encode(&self.status(decode(arguments)?).await?),
            Logs::TOOL => encode(&self.logs(decode(arguments)?).await?),
            Wait::TOOL => encode(&self.wait(decode(arguments)?).await?),
            _ => return Err(self.needs_taskward(name)),
        })
    }

    async fn find(&mut self, name: &str) -> Result<Job, Fault> {
        self.look_at(&Address { project: self.at.project.clone(), name: name.parse()? }).await
    }

    async fn look_at(&mut self, address: &Address) -> Result<Job, Fault> {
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
    async fn record(&mut self, job: &Job) -> Result<Record, Fault> {
        copy::update(self.call, self.host, &mut self.shell, job).await
    }

    fn needs_taskward(&self, what: &str) -> Fault {
        let program = self.host.entry.program.as_deref();
        let place = program.map_or("on its PATH".into(), |path| format!("at {path}"));
        Fault::Refused(Error::invalid(format!(
            "{what} needs taskward on the host, and there is none {place}, or was none when the \
             job began; install {VERSION} there (`cargo install --path .` in its source, or copy \
             this binary to ~/.local/bin if the systems match), or set program in [hosts.{}]. \
             Without it, task_run runs plain jobs",
            self.host.name
        )))
    }
}
