//! The audit log: one line of JSON for each write, made before the write is attempted.

use std::{fs, io::Write, net::SocketAddr, path::PathBuf};

use serde_json::{Map, Value, json};

use super::grant::Grant;
use crate::{
    error::{Error, Result, excerpt},
    store::{Lock, Store, files},
    task::Timestamp,
};

/// Past this the log becomes `audit.log.1`, in place of the one before.
const LARGEST: u64 = 1 << 20;
const LONGEST_VALUE: usize = 1000;
const MOST_ARGUMENTS: usize = 20;

pub struct Audit {
    path: PathBuf,
}

/// A write, as it was asked for.
pub struct AuditEntry<'a> {
    pub from: SocketAddr,
    pub tool: &'a str,
    pub arguments: &'a Value,
}

impl Audit {
    pub fn new(store: &Store) -> Self {
        Self { path: store.root().join("audit.log") }
    }

    pub fn record(&self, grant: &Grant, entry: &AuditEntry) -> Result<()> {
        let mut line = json!({
            "at": Timestamp::now(),
            "token": grant.holder.to_string(),
            "from": entry.from.ip().to_canonical(),
            "tool": entry.tool,
            "arguments": summary(entry.arguments),
        });
        if let Some(project) = &grant.project {
            line["project"] = project.to_string_lossy().into();
        }
        self.rotate()?;
        let mut file = files::open(&self.path, files::private().append(true))?;
        // One write, so that the lines of several servers do not mix.
        file.write_all(format!("{line}\n").as_bytes())
            .map_err(|cause| Error::state("record the call in", &self.path, &cause))
    }

    fn rotate(&self) -> Result<()> {
        let is_full = || self.path.metadata().is_ok_and(|it| it.len() >= LARGEST);
        // Asked again under the lock, or a second server would put an empty log over the full one.
        if is_full()
            && let Some(_lock) = Lock::try_take(&self.path.with_extension("lock"))?
            && is_full()
        {
            fs::rename(&self.path, self.path.with_extension("log.1"))
                .map_err(|cause| Error::state("rotate", &self.path, &cause))?;
        }
        Ok(())
    }
}

/// Bounded, and without the two kinds of value that are often secret.
fn summary(arguments: &Value) -> Map<String, Value> {
    let shown = |name: &str, value: &Value| match (name, value) {
        ("env", Value::Object(variables)) => {
            let names: Vec<_> = variables.keys().map(String::as_str).collect();
            excerpt(&names.join(" "), LONGEST_VALUE).into()
        }
        ("env" | "input", _) | (_, Value::Array(_) | Value::Object(_)) => "(withheld)".into(),
        (_, Value::String(text)) => excerpt(text, LONGEST_VALUE).into(),
        (_, scalar) => scalar.clone(),
    };
    let given = arguments.as_object().into_iter().flatten().take(MOST_ARGUMENTS);
    given.map(|(name, value)| (excerpt(name, 40), shown(name, value))).collect()
}
