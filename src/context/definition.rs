//! What a task is meant to be: its entry or last definition, overlaid with a call's arguments.

use super::{Call, declarations::Declarations, owner::other_owner};
use crate::{
    api::{Ensure, relay::EnvFile},
    error::Result,
    store::{Definition, Record, files},
    task::{Command, Kind, Name, Overlay, Spec, Staleness, State},
};

/// A definition, with the content of its env files.
pub struct Desired {
    pub definition: Definition,
    pub env_files: Vec<EnvFile>,
}

impl Desired {
    /// The definition of `name` after a call that gives `given`.
    pub fn resolve(
        call: &Call,
        name: &Name,
        last: Option<&Record>,
        given: &Overlay,
    ) -> Result<Self> {
        let declarations = call.declarations();
        if let Some(entry) = declarations.get(name) {
            let has_lasted = |record: &&Record| match entry.kind {
                Kind::Service => {
                    record.interrupted || (record.state != State::Stopped && !record.leaving)
                }
                // It lasts one run, which a call that gives nothing must not restart.
                Kind::Job => record.stays_alive() && *given == Overlay::default(),
            };
            let earlier =
                last.filter(has_lasted).map(|it| it.intended_definition().overlay.clone());
            let earlier = earlier.unwrap_or_default();
            return Self::declared(declarations, entry, given.clone().over(earlier));
        }
        let command = given.command.clone().map(Command::Shell);
        let mut definition = match (last, &command) {
            (None, None) => {
                let remedy = format!("; {} with a command starts a new one", call.tool::<Ensure>());
                return Err(call.not_found(name, &remedy));
            }
            (Some(last), _)
                if command.as_ref().is_none_or(|it| it.is_same(&last.spec().command)) =>
            {
                last.intended_definition().clone()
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
            && !last.is_some_and(|it| it.state.is_active())
        {
            (definition.spec.kind, definition.spec.timeout) = (Kind::Service, None);
        }
        if given.env.is_some() && definition.source.is_none() {
            definition.spec.env.clear();
        }
        given.apply(&mut definition.spec);
        Self::load(definition, declarations)
    }

    pub fn declared(declarations: &Declarations, entry: &Spec, overlay: Overlay) -> Result<Self> {
        let overlay = overlay.beyond(entry);
        let mut spec = entry.clone();
        overlay.apply(&mut spec);
        let source = Some(declarations.path.clone());
        let definition = Definition { spec, source, overlay, env_digest: None };
        Self::load(definition, declarations)
    }

    /// Reads its env files, but no named pipe. What a pipe serves is thus never a change.
    pub fn load(mut definition: Definition, declarations: &Declarations) -> Result<Self> {
        let env_files = declarations.env_files(&definition.spec)?;
        let pipes = definition.spec.env_file.iter().filter(|path| declarations.is_pipe(path));
        let mut content = serde_json::to_vec(&env_files).unwrap_or_default();
        let mut is_empty = env_files.iter().all(Vec::is_empty);
        for path in pipes {
            content.extend(path.as_os_str().as_encoded_bytes());
            is_empty = false;
        }
        definition.env_digest = (!is_empty).then(|| files::hash(&content));
        Ok(Self { definition, env_files })
    }

    /// The fields in which it differs from `running` and that only a restart can apply.
    pub fn changes_from(&self, running: &Definition) -> Vec<String> {
        let (new, old) = (&self.definition.spec, &running.spec);
        let differences = [
            ("command", !new.command.is_same(&old.command)),
            ("cwd", new.cwd != old.cwd),
            ("env", new.env != old.env),
            ("env_file", self.definition.env_digest != running.env_digest),
            ("env_of", new.env_of != old.env_of),
            ("port", new.port != old.port || new.port_template != old.port_template),
            ("pty", new.pty != old.pty),
            ("mask_secrets", new.mask_secrets != old.mask_secrets),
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

/// Whether `name` is a `once` job that has completed as it is declared now, and is not running.
pub fn is_done_once(call: &Call, name: &Name) -> bool {
    let declarations = call.declarations();
    declarations.get(name).filter(|entry| entry.once).is_some_and(|entry| {
        let dir = call.task_dir_for_start(name);
        let desired = Desired::declared(declarations, entry, Overlay::default());
        !dir.read().is_ok_and(|record| record.is_some_and(|it| it.state.is_alive()))
            && desired.is_ok_and(|it| dir.has_completed(&call.project, &it.definition))
    })
}

/// A live dependency that is no longer on the port that the task was given.
pub fn moved_dependency<'a>(call: &Call, record: &'a Record) -> Option<&'a Name> {
    let has_moved = |(name, port): &(&Name, &u16)| {
        let dir = call.store().project(&record.project).task_dir(name);
        let other = dir.read().ok().flatten().filter(|it| it.state.is_alive());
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
    staleness(call, record).is_some()
}

/// Why it [`is_stale`].
pub fn staleness(call: &Call, record: &Record) -> Option<Staleness> {
    let declarations = call.declarations();
    if !record.state.is_active() || record.project != call.project {
        return None;
    }
    if let Some(name) = moved_dependency(call, record) {
        return Some(Staleness::DependencyMoved { name: name.clone() });
    }
    let Some(entry) = declarations.get(&record.name) else {
        let was_declared = record.definition.source.as_ref() == Some(&declarations.path);
        return (declarations.is_current && was_declared).then_some(Staleness::EntryRemoved);
    };
    match (changed_keys(call, record), record.keeper_keys.missing_for(entry)) {
        (keys, _) if !keys.is_empty() => Some(match other_owner(call, record) {
            Some(owner) => Staleness::OtherOwner { owner },
            None => Staleness::EntryChanged { keys },
        }),
        (_, keys) if !keys.is_empty() => Some(Staleness::OldKeeper { keys }),
        _ => None,
    }
}

/// Whether the task's entry has changed in a way that only a new run can follow.
pub fn entry_differs(call: &Call, record: &Record) -> bool {
    !changed_keys(call, record).is_empty()
}

fn changed_keys(call: &Call, record: &Record) -> Vec<String> {
    let (declarations, running) = (call.declarations(), &record.definition);
    let may_differ = |entry: &&Spec| **entry != running.spec || !entry.env_file.is_empty();
    let desired = declarations
        .get(&record.name)
        .filter(may_differ)
        .and_then(|entry| Desired::declared(declarations, entry, running.overlay.clone()).ok());
    desired.map(|desired| desired.changes_from(running)).unwrap_or_default()
}
