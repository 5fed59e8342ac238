//! What front ends and keepers say to each other: one line of JSON each way.
//!
//! A keeper may be older than its front end, so variants and fields are only ever added.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use super::run_config::{Dependency, RunConfig};
use super::{bytes::Bytes, environment::Environment};
use crate::{
    error::Error,
    logs::Log,
    os::Meter,
    secrets::Secret,
    store::{Origin, Record, TaskDir},
    task::{Name, Reason, Signal, StoredReason},
    terminal::HoldSize,
};

/// The first message to a new keeper, which is always of the sender's own version.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub dir: TaskDir,
    pub name: Name,
    pub project: PathBuf,
    pub log: Log,
    /// The last run that the front end knew of when it decided to start one.
    pub after_run: Option<u32>,
    pub config: RunConfig,
    pub starter: Starter,
}

/// The caller on whose behalf a task runs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Starter {
    pub origin: Origin,
    pub environment: Environment,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Answer at once, which also counts as a use of the task.
    Touch,
    /// Check the task's listeners, then answer.
    Look,
    /// Write the status file again, since it could not be read.
    Republish,
    /// Only asks for the record. Unlike `Touch`, it is no use of the task.
    Describe,
    /// Answer when the record is past `revision`, or the log past `log_end`.
    Await {
        revision: u64,
        log_end: Option<u64>,
        eager: bool,
    },
    Stop {
        #[serde(
            flatten,
            serialize_with = "StoredReason::serialize",
            deserialize_with = "StoredReason::required"
        )]
        reason: Reason,
        signal: Option<Signal>,
    },
    /// Without a starter, the task keeps its environment.
    Restart {
        #[serde(
            flatten,
            serialize_with = "StoredReason::serialize",
            deserialize_with = "StoredReason::required"
        )]
        reason: Reason,
        #[serde(rename = "orders")]
        config: Box<RunConfig>,
        #[serde(rename = "patron")]
        starter: Option<Box<Starter>>,
        /// The run goes on until the config's needs are met, and stays if one of them fails.
        #[serde(default)]
        needs_first: bool,
    },
    /// Changes what needs no restart.
    Update {
        #[serde(rename = "orders")]
        config: Box<RunConfig>,
    },
    /// The answer's `log_end` is from before the task could react.
    Input {
        bytes: Bytes,
        signal: Option<Signal>,
        eof: bool,
    },
    Resize {
        rows: u16,
        columns: u16,
    },
    /// A resize that lasts only as long as the connection.
    HoldSize(HoldSize),
    /// Answered with [`Reply::Secrets`]. It does not count as a use of the task.
    Secrets,
    /// Answered with [`Reply::CpuBaseline`]. It does not count as a use of the task.
    CpuBaseline,
    /// Never answered. A person is attached for as long as the connection lasts.
    Attach,
}

/// What a follower wants to hear of, beyond changes of the record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interest {
    State,
    /// Also makes the keeper check for readiness often.
    Readiness,
    /// Output past this offset.
    Output(u64),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Done {
        record: Box<Record>,
        unread_input: usize,
    },
    /// What is masked in the output of the current run.
    Secrets(Vec<Secret>),
    /// A recent reading of the run's processor time.
    CpuBaseline(Meter),
    Refused(Error),
    /// This keeper is not, or no longer, the one to ask.
    Gone,
}

/// Paths were checked to be UTF-8, so nothing here can fail to serialise. If it did, the other
/// side would refuse the empty line.
pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).unwrap_or_default();
    line.push(b'\n');
    line
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    /// Keepers of format 1 may run for months, so these must be sent as they are for ever.
    #[test]
    fn requests_keep_their_first_form() {
        for line in [
            r#""touch""#,
            r#""look""#,
            r#""republish""#,
            r#"{"await":{"revision":7,"log_end":12,"eager":true}}"#,
            r#"{"stop":{"reason":"asked","signal":"SIGINT"}}"#,
            r#"{"input":{"bytes":"yes\n","signal":null,"eof":false}}"#,
            r#"{"input":{"bytes":[255],"signal":"SIGINT","eof":true}}"#,
            r#"{"resize":{"rows":24,"columns":80}}"#,
        ] {
            let request: Request = serde_json::from_str(line).unwrap();
            assert_eq!(encode(&request), format!("{line}\n").into_bytes());
        }
    }

    #[test]
    fn run_configs_keep_every_field_of_their_first_form() {
        fn assert_within(first: &Value, current: &Value) {
            match first.as_object() {
                Some(fields) => {
                    fields.iter().for_each(|(name, it)| assert_within(it, &current[name]))
                }
                None => assert_eq!(first, current),
            }
        }
        let line = r#"{"restart":{"reason":"changed",
            "orders":{"definition":{"spec":{"command":"make","cwd":"/"},"env_digest":1},"port":80,
                "env_files":[[["A","b"]]],"needs":[{"name":"db","run":1}],"upstream":["db"],
                "log_limit":9,"retention":{"age":"1day","total_bytes":9}},
            "patron":{"origin":{"directory":"/","project":"/"},"environment":[["A",[255]]]}}}"#;
        let request: Request = serde_json::from_str(line).unwrap();
        assert_within(
            &serde_json::from_str(line).unwrap(),
            &serde_json::to_value(request).unwrap(),
        );
    }
}
