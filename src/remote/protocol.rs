//! What taskward says to taskward on another machine: one line of JSON for each message.
//!
//! Fields and variants are only ever added. A far side that is sent something it does not know
//! refuses the request, since ignoring a part of it would do something other than what was asked.

use std::{collections::HashMap, path::PathBuf};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::hosts::Host;
use crate::{
    error::{Error, Result},
    os,
    store::{Event, Position},
    supervisor::{Call, EnvFile, SentPolicy, Task, WakeRoute},
    task::{Name, Spec, Timestamp},
};

/// Changes only if adding is not enough.
pub const PROTOCOL: u32 = 1;
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The far side's first line, which has this form in every protocol.
#[derive(Serialize, Deserialize)]
pub struct Greeting {
    pub protocol: u32,
    pub version: String,
}

#[serde_with::skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct Request {
    /// The same in every repetition.
    pub id: String,
    /// The host's default directory.
    pub dir: Option<String>,
    pub terms: SentPolicy,
    pub conversation: Option<String>,
    pub wake: WakeRoute,
    #[serde(rename = "is_onlooker")]
    pub is_passive: bool,
    pub entries: Option<Entries>,
    pub ask: Ask,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ask {
    /// Answered with the tool's result.
    Tool { name: String, arguments: Value },
    /// Answered with an `Option<Task>` for each.
    Show(Vec<Address>),
    /// Applies the entries to the live tasks of this project that came from them.
    Reload(PathBuf),
    /// Answered with [`Watched`] when there is news of the task, or it is over.
    Watch { task: Address, since: Timestamp, position: Position },
    /// After its answer, the session is a connection to the task's URL.
    Tunnel(Address),
}

/// A task on the host.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub project: PathBuf,
    pub name: Name,
}

/// The part of a task file that concerns a request.
#[derive(Serialize, Deserialize)]
pub struct Entries {
    pub path: PathBuf,
    pub tasks: IndexMap<Name, Spec>,
    pub env_files: HashMap<PathBuf, Result<EnvFile>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// A sign of life, each second, with what the request is waiting for.
    Beat(String),
    /// What the request has set in motion, so that it is remembered even if no answer arrives.
    Started(Vec<(Address, Task)>),
    Done(Answer),
    Refused(Error),
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub value: Value,
    /// The project of those tasks in `value` that name none.
    pub project: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub struct Watched {
    pub task: Task,
    pub news: Vec<Event>,
    pub position: Position,
}

impl Address {
    /// Has `task`, as the host showed it, say where it is.
    pub fn label(&self, task: &mut Task, host: &str) {
        task.host.get_or_insert_with(|| host.into());
        task.project = Some(self.project.to_string_lossy().into_owned());
    }
}

impl Request {
    pub fn new(call: &Call, host: &Host, ask: Ask) -> Result<Self> {
        Ok(Self {
            id: unique(),
            dir: host.entry.dir.clone(),
            terms: call.policy()?.on(&host.entry).terms(),
            conversation: call.caller.conversation.clone(),
            wake: call.caller.wake,
            is_passive: call.caller.is_passive,
            entries: None,
            ask,
        })
    }

    /// Adds the task file's entries for `host` that `wanted` accepts, and all that those need.
    pub fn with_entries(self, call: &Call, host: &Host, wanted: impl Fn(&Name) -> bool) -> Self {
        let declarations = call.declarations();
        let is_there = |spec: &Spec| spec.host.as_ref() == Some(&host.name);
        let chosen = declarations.tasks().filter(|(name, spec)| is_there(spec) && wanted(name));
        let names =
            chosen.flat_map(|(name, spec)| [vec![name.clone()], declarations.upstream(spec)]);
        let entry = |name| declarations.get(&name).cloned().map(|spec| (name, spec));
        let tasks: IndexMap<_, _> = names.flatten().filter_map(entry).collect();
        let paths = tasks.values().flat_map(|spec| &spec.env_file);
        let env_files = paths.map(|path| (path.clone(), declarations.env_file(path))).collect();
        Self {
            entries: Some(Entries { path: declarations.path.clone(), tasks, env_files }),
            ..self
        }
    }
}

/// A text that no other call of this function gives, on any machine.
pub fn unique() -> String {
    format!("{:016x}{:016x}", os::random(), os::random())
}

/// Paths were checked to be UTF-8, so nothing here can fail to serialise.
pub fn encode(message: &impl Serialize) -> Value {
    serde_json::to_value(message).unwrap_or_default()
}

pub fn decode<T: DeserializeOwned>(value: Value) -> Result<T> {
    serde_json::from_value(value).map_err(|cause| {
        Error::internal(format!(
            "the host's answer is not one that taskward {VERSION} knows ({cause}); upgrade \
             taskward on this machine to the host's version"
        ))
    })
}

/// Reads a part of a request, all of it or none. The error names what was not understood.
pub fn understand<T: Serialize + DeserializeOwned>(sent: &Value) -> Result<T, String> {
    let message = T::deserialize(sent).map_err(|cause| format!("this request ({cause})"))?;
    match first_dropped(sent, &encode(&message)) {
        Some(key) => Err(format!("{key:?}")),
        None => Ok(message),
    }
}

/// The first key of `sent` that says something and is missing from `kept`.
fn first_dropped<'a>(sent: &'a Value, kept: &Value) -> Option<&'a str> {
    let is_idle = |value: &Value| match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => matches!(value, Value::Null | Value::Bool(false)),
    };
    sent.as_object()?.iter().find_map(|(key, value)| match kept.get(key) {
        Some(kept) => first_dropped(value, kept),
        None => (!is_idle(value)).then_some(key),
    })
}
