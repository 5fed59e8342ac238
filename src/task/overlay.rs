//! What a call says of a task, laid over the task's definition.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Command, EnvValue, PortChoice, Restart, Spec};

/// The part of a definition that a call can give. An empty value clears its field.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Overlay {
    pub command: Option<String>,
    pub env: Option<BTreeMap<String, String>>,
    pub port: Option<PortChoice>,
    pub ready_http: Option<String>,
    pub ready_log: Option<String>,
    pub ready_command: Option<String>,
    pub restart: Option<Restart>,
    pub pty: Option<bool>,
}

impl Overlay {
    /// Whether it changes what is run, rather than how that is watched.
    pub fn alters_commands(&self) -> bool {
        self.command.is_some() || self.env.is_some() || self.ready_command.is_some()
    }

    /// Combines two overlays. Where both set a field, this one wins.
    pub fn over(self, earlier: Self) -> Self {
        Self {
            command: self.command.or(earlier.command),
            env: self.env.or(earlier.env),
            port: self.port.or(earlier.port),
            ready_http: self.ready_http.or(earlier.ready_http),
            ready_log: self.ready_log.or(earlier.ready_log),
            ready_command: self.ready_command.or(earlier.ready_command),
            restart: self.restart.or(earlier.restart),
            pty: self.pty.or(earlier.pty),
        }
    }

    /// Drops the fields that only repeat `entry`, so that a later edit of the entry takes effect.
    pub fn beyond(self, entry: &Spec) -> Self {
        let differs = |given: Option<String>, own: &Option<String>| {
            given.filter(|given| given != own.as_deref().unwrap_or_default())
        };
        let is_new = |(name, value): &(String, String)| {
            entry.env.get(name) != Some(&EnvValue::Literal(value.clone()))
        };
        let env = self.env.map(|env| env.into_iter().filter(is_new).collect::<BTreeMap<_, _>>());
        Self {
            command: self
                .command
                .filter(|text| !entry.command.is_same(&Command::Shell(text.clone()))),
            env: env.filter(|env| !env.is_empty()),
            port: self
                .port
                .filter(|choice| choice.port() != entry.port || entry.port_template.is_some()),
            ready_http: differs(self.ready_http, &entry.ready_http),
            ready_log: differs(self.ready_log, &entry.ready_log),
            ready_command: differs(self.ready_command, &entry.ready_command),
            restart: self.restart.filter(|restart| *restart != entry.restart),
            pty: self.pty.filter(|pty| *pty != entry.pty),
        }
    }

    pub fn apply(&self, spec: &mut Spec) {
        let set = |field: &mut Option<String>, given: &Option<String>| {
            if let Some(text) = given {
                *field = Some(text.clone()).filter(|text| !text.is_empty());
            }
        };
        if let Some(command) =
            self.command.clone().map(Command::Shell).filter(|it| !it.is_same(&spec.command))
        {
            spec.command = command;
        }
        let literals = self
            .env
            .iter()
            .flatten()
            .map(|(name, value)| (name.clone(), EnvValue::Literal(value.clone())));
        spec.env.extend(literals);
        if let Some(choice) = self.port {
            (spec.port, spec.port_template) = (choice.port(), None);
        }
        set(&mut spec.ready_http, &self.ready_http);
        set(&mut spec.ready_log, &self.ready_log);
        set(&mut spec.ready_command, &self.ready_command);
        spec.restart = self.restart.unwrap_or(spec.restart);
        spec.pty = self.pty.unwrap_or(spec.pty);
    }
}
