//! `exec` and `env`, which no tool offers: one needs a terminal, and the other shows secrets.

use super::{Caller, Supervisor, route};
use crate::{
    api::{Run, Status},
    error::{Error, Result},
    local::TaskEnvironment,
    task::{Command, Spec},
};

impl Supervisor {
    /// The environment of the task `name`. The policy must allow `command`, if there is one to run in it.
    pub(crate) async fn environment_of(
        &self,
        caller: &Caller,
        name: &str,
        command: Option<Command>,
    ) -> Result<TaskEnvironment> {
        let call = &self.call(caller)?;
        if let Some(command) = command.clone() {
            command.check()?;
            let policy = call.policy()?;
            policy.permit_writing()?;
            policy.permit_undeclared("a one-off command")?;
            policy.permit_commands(&Spec { command, ..Spec::default() })?;
        }
        if let Some(route) = route::choose(call, &Status::new(name).into())? {
            return Err(Error::invalid(format!(
                "{name} runs on {}, and exec and env work only on this machine; {} with {} runs a job there",
                route.host.name,
                call.tool::<Run>(),
                caller.audience.argument("env_of"),
            )));
        }
        TaskEnvironment::of(call, &name.parse()?, command).await
    }
}
