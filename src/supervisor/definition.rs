//! What a task is meant to be: its entry or last definition, overlaid with a call's arguments.

use std::path::Path;

use super::{
    Call,
    declarations::{Declarations, EnvFile},
};
use crate::{
    config,
    error::Result,
    store::{Definition, Overlay, Record, files},
    task::{self, Command, EnvValue, Kind, Name, Spec, State},
};

/// A definition, with the content of its env files.
pub struct Wanted {
    pub definition: Definition,
    pub env_files: Vec<Vec<(String, EnvValue)>>,
}

impl Wanted {
    pub fn inline(spec: Spec) -> Result<Self> {
        Self::load(Definition::inline(spec), config::read_env_file)
    }

    /// The definition of `name` after a call that gives `given`.
    pub fn resolve(
        call: &Call,
        name: &Name,
        last: Option<&Record>,
        given: &Overlay,
    ) -> Result<Self> {
        let declarations = call.declarations();
        let standing = last.filter(|record| record.state != State::Stopped && !record.leaving);
        if let Some(entry) = declarations.get(name) {
            let earlier =
                standing.map(|record| record.definition.overlay.clone()).unwrap_or_default();
            return Self::declared(declarations, entry, given.clone().over(earlier));
        }
        let command = given.command.clone().map(Command::Shell);
        let mut definition = match (last, &command) {
            (None, None) => return Err(call.not_found(name, "; give a command to start a new one")),
            (Some(last), _)
                if command.as_ref().is_none_or(|it| is_same(it, &last.spec().command)) =>
            {
                last.definition.clone()
            }
            (last, _) => {
                let cwd = last.map_or(&call.directory, |last| &last.spec().cwd).clone();
                Definition::inline(Spec { cwd, ..Spec::default() })
            }
        };
        if declarations.is_current && definition.source.as_ref() == Some(&declarations.path) {
            // Its entry was removed, and so it is an inline task from here on.
            (definition.source, definition.overlay) = (None, Overlay::default());
            definition.spec.depends_on.retain(|name| declarations.get(name).is_some());
        }
        if call.has_cwd && definition.source.is_none() {
            definition.spec.cwd.clone_from(&call.directory);
        }
        if command.is_some()
            && definition.source.is_none()
            && !last.is_some_and(|it| it.state.is_kept())
        {
            (definition.spec.kind, definition.spec.timeout) = (Kind::Service, None);
        }
        if given.env.is_some() && definition.source.is_none() {
            definition.spec.env.clear();
        }
        given.apply(&mut definition.spec);
        Self::load(definition, |path| declarations.env_file(path))
    }

    fn declared(declarations: &Declarations, entry: &Spec, overlay: Overlay) -> Result<Self> {
        let overlay = overlay.beyond(entry);
        let mut spec = entry.clone();
        overlay.apply(&mut spec);
        let source = Some(declarations.path.clone());
        let definition = Definition { spec, source, overlay, env_digest: None };
        Self::load(definition, |path| declarations.env_file(path))
    }

    fn load(mut definition: Definition, read: impl Fn(&Path) -> Result<EnvFile>) -> Result<Self> {
        let read = definition.spec.env_file.iter().map(|path| read(path));
        let env_files = read.collect::<Result<Vec<_>>>()?;
        let digest = || files::hash(&serde_json::to_vec(&env_files).unwrap_or_default());
        definition.env_digest = env_files.iter().any(|file| !file.is_empty()).then(digest);
        Ok(Self { definition, env_files })
    }

    /// The fields in which it differs from `running` and that only a restart can apply.
    pub fn changes_from(&self, running: &Definition) -> Vec<String> {
        let (new, old) = (&self.definition.spec, &running.spec);
        let differences = [
            ("command", !is_same(&new.command, &old.command)),
            ("cwd", new.cwd != old.cwd),
            ("env", new.env != old.env),
            ("env_file", self.definition.env_digest != running.env_digest),
            ("port", new.port != old.port),
            ("pty", new.pty != old.pty),
            ("kind", new.kind != old.kind),
            ("sudo", new.sudo != old.sudo),
            ("host", new.host != old.host),
        ];
        differences
            .into_iter()
            .filter(|(_, differs)| *differs)
            .map(|(field, _)| field.into())
            .collect()
    }
}

/// A live dependency that is no longer on the port that the task was given.
pub fn moved_dependency<'a>(call: &Call, record: &'a Record) -> Option<&'a Name> {
    let has_moved = |(name, port): &(&Name, &u16)| {
        let slot = call.supervisor.store().project(&record.project).slot(name);
        let other = slot.read().ok().flatten().filter(|it| it.state.is_alive());
        other.is_some_and(|it| {
            it.main_port().is_some_and(|now| now != **port) && !it.ports.contains(port)
        })
    };
    record
        .upstream_ports
        .iter()
        .filter(|_| record.state.is_alive())
        .find(has_moved)
        .map(|(name, _)| name)
}

/// Whether a live task no longer runs as a new start would have it.
pub fn is_stale(call: &Call, record: &Record) -> bool {
    let declarations = call.declarations();
    if !record.state.is_kept() || record.project != call.project {
        return false;
    }
    match declarations.get(&record.name) {
        _ if moved_dependency(call, record).is_some() => true,
        Some(_) => entry_differs(call, record),
        None => {
            declarations.is_current && record.definition.source.as_ref() == Some(&declarations.path)
        }
    }
}

/// Whether the task's entry has changed in a way that only a new run can follow.
pub fn entry_differs(call: &Call, record: &Record) -> bool {
    let (declarations, running) = (call.declarations(), &record.definition);
    let wanted = declarations
        .get(&record.name)
        .and_then(|entry| Wanted::declared(declarations, entry, running.overlay.clone()).ok());
    wanted.is_some_and(|wanted| !wanted.changes_from(running).is_empty())
}

/// A caller may well give back the text that it was shown for a list of arguments.
fn is_same(a: &Command, b: &Command) -> bool {
    a == b || a.to_string().trim() == b.to_string().trim()
}

impl Overlay {
    /// Refuses what could never be run.
    pub(super) fn check(&self) -> Result<()> {
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        for text in self.command.clone().into_iter().chain(given(&self.ready_command)) {
            Command::Shell(text).check()?;
        }
        self.env.iter().flatten().try_for_each(|(name, value)| task::check_env(name, value))?;
        given(&self.ready_log).map(|it| task::compile_pattern("ready_log", &it)).transpose()?;
        given(&self.ready_http).map_or(Ok(()), |it| config::check_probe_url("ready_http", &it))
    }

    /// Whether it changes what is run, rather than how that is watched.
    pub(super) fn alters_commands(&self) -> bool {
        self.command.is_some() || self.env.is_some() || self.ready_command.is_some()
    }

    fn over(self, earlier: Self) -> Self {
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

    /// Drops what only repeats `entry`, so that a later edit of the entry takes effect.
    pub(super) fn beyond(self, entry: &Spec) -> Self {
        let differs = |given: Option<String>, own: &Option<String>| {
            given.filter(|given| given != own.as_deref().unwrap_or_default())
        };
        let is_new = |(name, value): &(String, String)| {
            entry.env.get(name) != Some(&EnvValue::Literal(value.clone()))
        };
        let env = self.env.map(|env| {
            env.into_iter().filter(is_new).collect::<std::collections::BTreeMap<_, _>>()
        });
        Self {
            command: self
                .command
                .filter(|text| !is_same(&Command::Shell(text.clone()), &entry.command)),
            env: env.filter(|env| !env.is_empty()),
            port: self.port.filter(|choice| choice.port() != entry.port),
            ready_http: differs(self.ready_http, &entry.ready_http),
            ready_log: differs(self.ready_log, &entry.ready_log),
            ready_command: differs(self.ready_command, &entry.ready_command),
            restart: self.restart.filter(|restart| *restart != entry.restart),
            pty: self.pty.filter(|pty| *pty != entry.pty),
        }
    }

    pub(super) fn apply(&self, spec: &mut Spec) {
        let set = |field: &mut Option<String>, given: &Option<String>| {
            if let Some(text) = given {
                *field = Some(text.clone()).filter(|text| !text.is_empty());
            }
        };
        if let Some(command) =
            self.command.clone().map(Command::Shell).filter(|it| !is_same(it, &spec.command))
        {
            spec.command = command;
        }
        let literals = self
            .env
            .iter()
            .flatten()
            .map(|(name, value)| (name.clone(), EnvValue::Literal(value.clone())));
        spec.env.extend(literals);
        spec.port = self.port.map_or(spec.port, |choice| choice.port());
        set(&mut spec.ready_http, &self.ready_http);
        set(&mut spec.ready_log, &self.ready_log);
        set(&mut spec.ready_command, &self.ready_command);
        spec.restart = self.restart.unwrap_or(spec.restart);
        spec.pty = self.pty.unwrap_or(spec.pty);
    }
}
