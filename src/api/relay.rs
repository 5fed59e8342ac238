//! What taskward says to taskward on another machine: one line of JSON for each message.
//!
//! Fields and variants are only ever added. A host that is sent something it does not know refuses
//! the message, since ignoring a part of it would do something other than what was asked.

use std::{collections::HashMap, path::PathBuf};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Measured, Request, hint::WakeRoute, streams::ReadOutput, task::Task};
use crate::{
    error::{Error, Result},
    store::{Checkout, Event, Position},
    task::{EnvValue, Name, Spec, Timestamp},
};

/// Changes only if adding is not enough.
pub const PROTOCOL: u32 = 1;
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A line that turns the session into [`Channels`](crate::channels::Channels), each of which then
/// begins with a greeting of its own.
pub const USE_CHANNELS: &[u8] = b"channels\n";

/// The host's first line, which has this form in every protocol.
#[derive(Serialize, Deserialize)]
pub struct Greeting {
    pub protocol: u32,
    pub version: String,
    /// The host knows [`USE_CHANNELS`], [`Ask::Read`], [`Ask::TunnelToPort`], and what
    /// [`Message::fit_to_host_without_channels`] removes.
    #[serde(default)]
    pub has_channels: bool,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Serialize, Deserialize)]
pub struct Message {
    /// The same in every repetition.
    pub id: String,
    /// The host's default directory.
    pub dir: Option<String>,
    #[serde(rename = "terms")]
    pub policy: SentPolicy,
    pub conversation: Option<String>,
    pub wake: WakeRoute,
    #[serde(rename = "is_onlooker")]
    pub is_passive: bool,
    #[serde(default)]
    pub is_for_person: bool,
    /// Who asks, if the request writes.
    pub checkout: Option<Checkout>,
    pub entries: Option<Entries>,
    pub ask: Ask,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ask {
    /// Answered with the tool's result.
    Tool(Request),
    /// Answered with a [`Batch`](super::Batch).
    Read(ReadOutput),
    /// Answered with an `Option<Task>` for each.
    Show(Vec<Address>),
    /// Takes each task's last measurement, and is answered with an `Option<Measured>` for each.
    Measure(Vec<(Address, Measured)>),
    /// Applies the entries to the live tasks of this project that came from them.
    Reload(PathBuf),
    /// Answered with [`Watched`] when there is news of the task, or it is over.
    Watch { task: Address, since: Timestamp, position: Position },
    /// After its answer, the stream is a connection to the task's URL.
    Tunnel(Address),
    /// The same, to any port that the task listens on.
    TunnelToPort { task: Address, port: u16 },
    /// Answered with whether the task runs on a terminal.
    Terminal { name: String, cwd: Option<String>, action: Option<TerminalAction> },
}

/// What a person does to a task's terminal.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TerminalAction {
    Keys(Vec<u8>),
    Resize {
        rows: u16,
        columns: u16,
    },
    /// A resize that lasts for [`SIZE_HOLD_TIME`], so that it ends even if its viewer is cut off.
    HoldSize(crate::terminal::HoldSize),
}

pub const SIZE_HOLD_TIME: std::time::Duration = std::time::Duration::from_secs(6);

/// The caller's policy, which holds on the host too. Read-only is enforced before sending.
#[derive(Clone, Serialize, Deserialize)]
pub struct SentPolicy {
    pub declared_only: bool,
    pub allow: Vec<Vec<String>>,
    pub sudo: bool,
}

/// A task on the host.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub project: PathBuf,
    pub name: Name,
}

/// The part of a task file that concerns a request.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entries {
    pub path: PathBuf,
    pub tasks: IndexMap<Name, Spec>,
    pub env_files: HashMap<PathBuf, Result<EnvFile>>,
}

/// The variables of an env file, in order.
pub type EnvFile = Vec<(String, EnvValue)>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// A sign of life, each second, with what the request is waiting for.
    Beat(String),
    /// The tasks that the request has started, so that they are remembered even if no answer arrives.
    Started(Vec<(Address, Task)>),
    Done(HostAnswer),
    Refused(Error),
}

#[derive(Serialize, Deserialize)]
pub struct HostAnswer {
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
    /// Adds this address to `task`, as the host showed it.
    pub fn label(&self, task: &mut Task, host: &str) {
        task.restore_state();
        task.host.get_or_insert_with(|| host.into());
        task.project = Some(self.project.to_string_lossy().into_owned());
    }
}

impl Message {
    /// Removes what such a host would refuse, and a request can do without.
    pub fn fit_to_host_without_channels(&mut self) {
        (self.is_for_person, self.checkout) = (false, None);
        if let Ask::Tool(Request::Stop(stop)) = &mut self.ask {
            stop.only_own = false;
        }
    }

    /// Reads a message, all of it or none.
    pub fn parse(line: &[u8]) -> Result<Self> {
        let too_old = |unknown: String| {
            Error::invalid(format!(
                "taskward {VERSION} does not know {unknown}; upgrade taskward on this host to the \
                 version of the calling machine"
            ))
        };
        let sent: Value = serde_json::from_slice(line).unwrap_or_default();
        let message =
            Self::deserialize(&sent).map_err(|cause| too_old(format!("this request ({cause})")))?;
        match first_dropped(&sent, &encode(&message)) {
            Some(key) => Err(too_old(format!("{key:?}"))),
            None => Ok(message),
        }
    }
}

impl Ask {
    /// Whether it starts, stops or sends anything.
    pub fn writes(&self) -> bool {
        match self {
            Self::Tool(request) => request.writes(),
            ask => matches!(ask, Self::Reload(_) | Self::Terminal { action: Some(_), .. }),
        }
    }

    /// Whether it may be sent again after a cut. Keys have no receipt, and would be typed twice.
    pub fn is_repeatable(&self) -> bool {
        !matches!(self, Self::Terminal { action: Some(TerminalAction::Keys(_)), .. })
    }
}

/// Paths were checked to be UTF-8, so nothing here can fail to serialise.
pub fn encode(message: &impl Serialize) -> Value {
    serde_json::to_value(message).unwrap_or_default()
}

pub fn decode<T: DeserializeOwned>(mut value: Value) -> Result<T> {
    add_unknown_reason_codes(&mut value);
    serde_json::from_value(value).map_err(|cause| {
        Error::internal(format!(
            "the host's answer is not one that taskward {VERSION} knows ({cause}); upgrade \
             taskward on this machine to the host's version"
        ))
    })
}

/// A host that knows no `reason_code` gives only the sentence, which is never parsed.
fn add_unknown_reason_codes(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(add_unknown_reason_codes),
        Value::Object(fields) => {
            if fields.get("reason").is_some_and(Value::is_string) && fields.contains_key("run") {
                fields.entry("reason_code").or_insert("unknown".into());
            }
            fields.values_mut().for_each(add_unknown_reason_codes);
        }
        _ => {}
    }
}

/// The first key of `sent` that says something and is missing from `kept`.
fn first_dropped<'a>(sent: &'a Value, kept: &Value) -> Option<&'a str> {
    let is_empty = |value: &Value| match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => matches!(value, Value::Null | Value::Bool(false)),
    };
    sent.as_object()?.iter().find_map(|(key, value)| match kept.get(key) {
        Some(kept) => first_dropped(value, kept),
        None => (!is_empty(value)).then_some(key),
    })
}
