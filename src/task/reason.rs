//! Why a task is in its state, or why a run ended.

use std::{fmt, path::PathBuf};

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use super::{Name, Signal, Span, State, exit::Outcome};

/// A variant's name is both its stored tag and its documented code, so it never changes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[cfg_attr(test, derive(strum::VariantNames))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    DirectoryGone(PathBuf),
    CannotRun { program: String, cause: String },
    PortInUse { port: u16, holder: Option<(u32, String)> },
    CannotQueue(String),
    DependencyFailed { name: Name, fault: DependencyFault },

    NotReady { limit: Span, waiting_for: String },
    WrongPort { declared: u16, ports: Vec<u16>, command_names_port: bool },
    HealthCheckFailed { key: String, fault: String, debugging: Option<Debugging> },
    ListenerLost(u16),

    ShellSignal(Signal),
    DaemonEnded,
    Timeout(Option<Span>),
    MemoryLimit { used: u64, limit: u64 },

    StopRequested,
    UpEnded,
    EntryRemoved,
    Idle(Span),
    ProjectDeleted,
    StateDeleted,
    KeeperSignalled,
    StopIncomplete { pids: Vec<u32>, stopped_for: Option<Box<Reason>> },

    RestartRequested,
    DefinitionChanged(Vec<String>),
    FileChanged(String),
    RestartPending { last: Outcome, restart: u32, max_restarts: u32 },
    AwaitingChange(Outcome),
    GaveUp { max_restarts: u32, last: Option<Box<Reason>> },

    KeeperLost,
    KeeperPanicked(String),
    RestartLost,
    ShellLost,
    LaterVersion,

    // Another version gave this sentence, with no typed form that this version knows.
    Unknown(String),
}

/// A sign that someone is debugging a task, for which a failed health check does not restart it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Debugging {
    Attached,
    Debugger,
    Prompt,
}

/// What became of a dependency.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DependencyFault {
    Gone,
    InState(State),
    Ended(Outcome),
    /// It is up as it was, since one of its own failed before its restart.
    NotRestarted,
}

impl Reason {
    /// The stable word that results give as `reason_code`.
    pub fn code(&self) -> &'static str {
        self.into()
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DirectoryGone(path) => write!(f, "its directory {} is gone", path.display()),
            Self::CannotRun { program, cause } => write!(f, "cannot run {program}: {cause}"),
            Self::PortInUse { port, holder: None } => write!(f, "port {port} is in use"),
            Self::PortInUse { port, holder: Some((pid, name)) } => {
                write!(f, "port {port} is in use by pid {pid} ({name})")
            }
            Self::DependencyFailed { name, fault } => match fault {
                DependencyFault::Gone => write!(f, "its dependency {name} is gone"),
                DependencyFault::NotRestarted => {
                    write!(f, "its dependency {name} could not be restarted")
                }
                DependencyFault::InState(state) => write!(f, "its dependency {name} is {state}"),
                DependencyFault::Ended(outcome) => write!(f, "its dependency {name} {outcome}"),
            },
            Self::NotReady { limit, waiting_for } => {
                write!(f, "not ready within {limit}: waiting for {waiting_for}")
            }
            Self::WrongPort { declared, ports, command_names_port } => {
                let cure = if *command_names_port {
                    "see that $PORT reaches the server, or ensure again if that is slow"
                } else {
                    "make the command use $PORT"
                };
                let ports = list(ports);
                write!(f, "it listens on port {ports}, not on its declared port {declared}; {cure}")
            }
            Self::HealthCheckFailed { key, fault, debugging } => {
                write!(f, "{key} {fault}")?;
                let Some(debugging) = debugging else { return Ok(()) };
                f.write_str(match debugging {
                    Debugging::Attached => "; not restarted while someone is attached",
                    Debugging::Debugger => "; not restarted while it is under a debugger",
                    Debugging::Prompt => "; not restarted while it waits at a prompt",
                })
            }
            Self::ListenerLost(port) => write!(f, "it no longer serves on port {port}"),
            Self::ShellSignal(signal) => write!(f, "a shell gives this code for death by {signal}"),
            Self::DaemonEnded => write!(f, "the process that it left in the background ended"),
            Self::Timeout(None) => write!(f, "it ran past its timeout"),
            Self::Timeout(Some(limit)) => write!(f, "it ran past its timeout of {limit}"),
            Self::CannotQueue(cause) => write!(f, "cannot wait in its queue: {cause}"),
            Self::MemoryLimit { used, limit } => {
                let (used, limit) = (ByteSize(*used), ByteSize(*limit));
                write!(f, "it used {used} of memory, over its memory_limit of {limit}")
            }
            Self::StopRequested => write!(f, "stopped on request"),
            Self::UpEnded => write!(f, "stopped with the `up` that started it"),
            Self::EntryRemoved => write!(f, "its entry was removed from the task file"),
            Self::Idle(limit) => write!(f, "it was idle for {limit} (idle_timeout)"),
            Self::ProjectDeleted => write!(f, "its project folder was deleted"),
            Self::StateDeleted => write!(f, "its state was deleted"),
            Self::KeeperSignalled => {
                write!(f, "its keeper was told to end, by a person or a shutdown")
            }
            Self::StopIncomplete { pids, stopped_for } => {
                write!(f, "{}could not end pid {}", prefix(stopped_for.as_deref()), list(pids))
            }
            Self::RestartRequested => write!(f, "restarted on request"),
            Self::DefinitionChanged(keys) => write!(f, "restarted for a change of {}", list(keys)),
            Self::FileChanged(path) => write!(f, "{path} changed"),
            Self::RestartPending { last, restart, max_restarts } => {
                write!(f, "it {last}; restart {restart} of {max_restarts}")
            }
            Self::AwaitingChange(last) => {
                write!(f, "it {last}; it restarts when a watched file changes")
            }
            Self::GaveUp { max_restarts, last } => {
                let noun = if *max_restarts == 1 { "restart" } else { "restarts" };
                let last = prefix(last.as_deref());
                write!(f, "{last}gave up after {max_restarts} {noun} in a row (max_restarts)")
            }
            Self::KeeperLost => write!(f, "its keeper was killed, or the machine restarted"),
            Self::KeeperPanicked(cause) => {
                write!(f, "its keeper crashed, which is a bug in taskward: {cause}")
            }
            Self::RestartLost => write!(f, "not restarted: {}", Self::KeeperLost),
            Self::ShellLost => {
                write!(f, "the shell that kept it was killed, or the host restarted")
            }
            Self::LaterVersion => {
                write!(f, "a later version of taskward started it; upgrade taskward to use it")
            }
            Self::Unknown(sentence) => f.write_str(sentence),
        }
    }
}

fn list(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

fn prefix(earlier: Option<&Reason>) -> String {
    earlier.map(|reason| format!("{reason}; ")).unwrap_or_default()
}

/// How a reason is stored and sent, flattened into its owner. Every version can read the
/// sentence, and falls back to it when it does not know the typed form.
#[serde_with::skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct StoredReason {
    reason: Option<String>,
    typed_reason: Option<Typed>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Typed {
    Known(Reason),
    #[serde(skip_serializing)]
    Later(serde::de::IgnoredAny),
}

impl StoredReason {
    /// For `#[serde(flatten, with = "StoredReason")]` on a `Reason` or an `Option<Reason>`.
    pub fn serialize<S: serde::Serializer>(
        field: &(impl Clone + Into<Option<Reason>>),
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let reason: Option<Reason> = field.clone().into();
        let sentence = reason.as_ref().map(Reason::to_string);
        let typed_reason = reason.filter(|it| !matches!(it, Reason::Unknown(_))).map(Typed::Known);
        Serialize::serialize(&Self { reason: sentence, typed_reason }, serializer)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<Reason>, D::Error> {
        let stored: Self = Deserialize::deserialize(deserializer)?;
        Ok(match stored.typed_reason {
            Some(Typed::Known(reason)) => Some(reason),
            Some(Typed::Later(_)) | None => stored.reason.map(Reason::Unknown),
        })
    }

    /// Like [`StoredReason::deserialize`], for a field that must have a reason.
    pub fn required<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Reason, D::Error> {
        Self::deserialize(deserializer)?.ok_or_else(|| serde::de::Error::missing_field("reason"))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::json;
    use strum::VariantNames;

    use super::*;
    use crate::task::End;

    #[test]
    fn the_manual_lists_exactly_the_codes() {
        let page = include_str!("../../docs/tools.md");
        let rows = page.lines().skip_while(|line| !line.starts_with("| `reason_code` |")).skip(2);
        let cells = rows.map_while(|row| row.split('|').nth(1));
        let documented: BTreeSet<_> =
            cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
        assert_eq!(documented, Reason::VARIANTS.iter().copied().collect());
    }

    #[test]
    fn a_reason_is_stored_as_a_sentence_and_as_a_type() {
        let end = End::because(State::Failed, Reason::ListenerLost(80));
        let stored = json!({
            "state": "failed",
            "reason": "it no longer serves on port 80",
            "typed_reason": { "listener_lost": 80 },
        });
        assert_eq!(json!(end), stored);
        assert_eq!(serde_json::from_value::<End>(stored).unwrap(), end);
    }

    #[test]
    fn a_reason_of_another_version_keeps_its_sentence() {
        for typed in [json!(null), json!("new"), json!({ "new": [1] }), json!({ "idle": {} })] {
            let stored = json!({ "state": "stopped", "reason": "stopped on request", "typed_reason": typed });
            let end: End = serde_json::from_value(stored).unwrap();
            assert_eq!(end.reason, Some(Reason::Unknown("stopped on request".into())));
        }
    }
}
