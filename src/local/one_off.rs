//! One-off commands, which run with the directory, variables and ports of a task.

use std::{collections::BTreeMap, ffi::OsString, process};

use super::{run_config::run_config, task_ports::PortLookup, terminal_path};
use crate::{
    api::Hint,
    config,
    context::{Call, Desired, canonical_directory},
    error::{Error, Result},
    keeper::{Environment, RunConfig, Variables},
    store::{Definition, Record},
    task::{Command, Kind, Name, Overlay, Spec},
};

/// What a one-off command gets from a task.
pub struct TaskEnvironment {
    config: RunConfig,
    variables: Variables,
    /// Names a variable that is empty because its task is not running.
    pub hint: Option<String>,
}

/// `job` in the directory of the task `name`, with that one's variables below its own.
pub fn with_env_of(call: &Call, name: &Name, mut job: Spec) -> Result<Spec> {
    let last = call.task_dir_for_start(name).read()?;
    if last.is_none() && call.declarations().get(name).is_none() {
        return Err(call.not_found(name, ""));
    }
    let desired = Desired::resolve(call, name, last.as_ref(), &Overlay::default())?;
    let Spec { cwd, mut env, env_file, optional_env_files, env_of, host, .. } =
        desired.definition.spec;
    if let Some(host) = host {
        return Err(Error::invalid(format!(
            "{name} is declared for the host {host}; give that host, or none"
        )));
    }
    env.append(&mut job.env);
    let env_of = env_of.or_else(|| Some(name.clone()));
    Ok(Spec { cwd, env, env_file, optional_env_files, env_of, ..job })
}

/// What the run's keeper would have given its `stop_command`. The inherited part is gone with that
/// keeper, and the caller's own stands in.
pub async fn variables_of_lost_run(call: &Call, record: &Record) -> Result<Variables> {
    call.policy()?.permit_commands(record.spec())?;
    let mut desired = Desired::load(record.definition.clone(), call.declarations())?;
    call.declarations().read_pipes(record.spec(), &mut desired.env_files).await?;
    let task_ports = PortLookup::default().for_task(call, &desired).await?;
    let config = RunConfig { task_ports, ..run_config(call, desired)? };
    let path = terminal_path::inherited(call, &record.name, &record.spec().cwd).await;
    let environment = Environment::inherit(&path);
    let state = call.store().project(&record.project);
    Ok(environment.for_task(&state, &record.project, record.port, &config))
}

impl TaskEnvironment {
    /// The environment of the task `name`, for `command` or else for a person to read. Starts nothing.
    pub async fn of(call: &Call, name: &Name, command: Option<Command>) -> Result<Self> {
        let mut job = Spec { kind: Kind::Job, ..Spec::default() };
        job.command = command.unwrap_or(job.command);
        let job = with_env_of(call, name, job)?;
        let path = terminal_path::inherited(call, name, &job.cwd).await;
        let mut desired = Desired::load(Definition::inline(job), call.declarations())?;
        call.declarations().read_pipes(&desired.definition.spec, &mut desired.env_files).await?;
        call.declarations().check_task_variables(name, &desired.env_files)?;
        config::check_demands(name, &desired.definition.spec, &desired.env_files, &[])?;
        let task_ports = PortLookup::default().for_task(call, &desired).await?;
        let config = RunConfig { task_ports, ..run_config(call, desired)? };
        let variables =
            Environment::inherit(&path).for_task(&call.state(), &call.project, None, &config);
        let hint = missing_variable(&config, &variables).map(|hint| call.word(hint));
        Ok(Self { config, variables, hint })
    }

    /// The command that it was made for.
    pub fn command(&self) -> Result<process::Command> {
        let spec = &self.config.definition.spec;
        canonical_directory(&spec.cwd)?;
        Ok(self.variables.command(&spec.command, &spec.cwd))
    }

    /// The variables that come from the task's definition and from ports, without inherited ones.
    pub fn declared(&self) -> BTreeMap<String, OsString> {
        let RunConfig { definition, env_files, upstream, task_ports, .. } = &self.config;
        let own =
            env_files.iter().flatten().map(|(name, _)| name).chain(definition.spec.env.keys());
        own.cloned()
            .chain(task_ports.borrowed.map(|_| "PORT".into()))
            .chain(task_ports.all.keys().chain(upstream).map(Name::port_variable))
            .chain(upstream.iter().map(Name::url_variable))
            .filter_map(|name| self.variables.get(&name).map(|value| (name, value.to_owned())))
            .collect()
    }
}

/// A variable that the values refer to, and that its task gives only while it runs.
fn missing_variable(config: &RunConfig, variables: &Variables) -> Option<Hint> {
    let required = config::required_task_variables(&config.definition.spec, &config.env_files);
    required.filter(|variable| variables.get(variable).is_none()).find_map(|variable| {
        let gives = |it: &&Name| it.port_variable() == variable || it.url_variable() == variable;
        let task = config.upstream.iter().find(gives)?.clone();
        Some(Hint::VariableEmpty { variable: variable.into(), task })
    })
}
