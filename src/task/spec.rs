//! A task's definition, as text: nothing in it is expanded or inherited.

use std::{collections::BTreeMap, fmt, num::NonZeroU16, ops::Not, path::PathBuf, str::FromStr};

use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Name, Signal, Span};
use crate::error::{Error, Result, excerpt};

/// Everything that a task file or a call can say about a task.
///
/// A new key must be left out of the JSON while it is unset, since that is how [`super::SpecKeys`]
/// and older hosts tell whether a task uses it.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spec {
    pub command: Command,
    pub description: Option<String>,
    pub kind: Kind,
    /// Absolute, except for a task on another host, where it stays as written.
    pub cwd: PathBuf,
    pub env: BTreeMap<String, EnvValue>,
    /// Absolute paths. Later files win, and `env` wins over all of them.
    pub env_file: Vec<PathBuf>,
    /// Those of `env_file` that need not exist.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub optional_env_files: Vec<PathBuf>,
    /// The task whose ports and dependencies' variables a job gets. Only a call can ask for that.
    pub env_of: Option<Name>,
    pub port: Option<Port>,
    /// In place of `port`, a template that gives it at each start.
    pub port_template: Option<String>,
    /// A URL, or a path on the task's own port. `$PORT` expands.
    pub ready_http: Option<String>,
    pub ready_log: Option<String>,
    pub ready_command: Option<String>,
    pub ready_timeout: Span,
    pub health_http: Option<String>,
    pub health_command: Option<String>,
    pub health_interval: Span,
    pub depends_on: Vec<Name>,
    /// As a dependency, the job does not run again once it has completed.
    #[serde(skip_serializing_if = "Not::not")]
    pub once: bool,
    pub restart: Restart,
    pub max_restarts: u32,
    /// Globs, relative to `cwd`.
    pub watch: Vec<String>,
    pub stop_signal: Signal,
    pub stop_timeout: Span,
    pub stop_command: Option<String>,
    /// Programs that are released, as the well-known shared daemons are.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keep: Vec<String>,
    pub timeout: Option<Span>,
    pub idle_timeout: Option<Span>,
    /// The queue in which a job waits for a slot, in place of one that its command matches.
    pub queue: Option<Name>,
    /// Bytes, for all of a run's processes together.
    pub memory_limit: Option<u64>,
    pub pty: bool,
    /// A job's stdin stays open, as a service's always does.
    pub interactive: bool,
    /// A job runs under `sudo -n`. Only a call can ask for that.
    pub sudo: bool,
    pub autostart: bool,
    /// Bytes on disk; the user's limit applies when this is absent or higher.
    pub log_limit: Option<u64>,
    /// Whether secrets are replaced in its output. They are unless this is false.
    pub mask_secrets: Option<bool>,
    pub on_exit: Option<String>,
    pub error_pattern: Option<String>,
    pub ok_pattern: Option<String>,
    pub ignore_pattern: Option<String>,
    /// Paths that every check requests.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub check_paths: Vec<String>,
    /// Whether a check loads its pages in a browser. It does unless this is false.
    pub browser: Option<bool>,
    pub host: Option<String>,
}

impl Default for Spec {
    fn default() -> Self {
        Self {
            command: Command::Shell(String::new()),
            description: None,
            kind: Kind::Service,
            cwd: PathBuf::new(),
            env: BTreeMap::new(),
            env_file: Vec::new(),
            optional_env_files: Vec::new(),
            env_of: None,
            port: None,
            port_template: None,
            ready_http: None,
            ready_log: None,
            ready_command: None,
            ready_timeout: Span::from_secs(120),
            health_http: None,
            health_command: None,
            health_interval: Span::from_secs(10),
            depends_on: Vec::new(),
            once: false,
            restart: Restart::Never,
            max_restarts: 5,
            watch: Vec::new(),
            stop_signal: Signal::TERM,
            stop_timeout: Span::from_secs(5),
            stop_command: None,
            keep: Vec::new(),
            timeout: None,
            idle_timeout: None,
            queue: None,
            memory_limit: None,
            pty: false,
            interactive: false,
            sudo: false,
            autostart: true,
            log_limit: None,
            mask_secrets: None,
            on_exit: None,
            error_pattern: None,
            ok_pattern: None,
            ignore_pattern: None,
            check_paths: Vec::new(),
            browser: None,
            host: None,
        }
    }
}

impl Spec {
    pub fn declares_port(&self) -> bool {
        self.port.is_some() || self.port_template.is_some()
    }

    pub fn declares_health(&self) -> bool {
        self.health_http.is_some() || self.health_command.is_some()
    }
}

/// Whether a task is meant to stay up or to end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// Meant to stay up.
    Service,
    /// Meant to end.
    Job,
}

/// When a task that ended by itself is started again.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Restart {
    /// Leave it ended.
    Never,
    /// After any end but exit code 0.
    #[value(alias = "on-failure")]
    OnFailure,
    /// After every end.
    Always,
}

/// Stored as the number that a call gives: 0 is `Auto`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "u16", into = "u16")]
pub enum Port {
    Auto,
    Fixed(u16),
}

impl From<u16> for Port {
    fn from(number: u16) -> Self {
        if number == 0 { Self::Auto } else { Self::Fixed(number) }
    }
}

impl From<Port> for u16 {
    fn from(port: Port) -> Self {
        match port {
            Port::Auto => 0,
            Port::Fixed(number) => number,
        }
    }
}

/// What a call says of a task's port. Reads a number, 0 or `auto`, and the empty text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
#[non_exhaustive]
pub enum PortChoice {
    /// This port, which must be free.
    Fixed(NonZeroU16),
    /// Any free port, the same each time.
    Auto,
    /// No declared port.
    Clear,
}

impl PortChoice {
    pub(crate) fn port(self) -> Option<Port> {
        match self {
            Self::Fixed(number) => Some(Port::Fixed(number.get())),
            Self::Auto => Some(Port::Auto),
            Self::Clear => None,
        }
    }
}

impl FromStr for PortChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim() {
            "" => Ok(Self::Clear),
            "0" | "auto" => Ok(Self::Auto),
            number => number.parse().map(Self::Fixed).map_err(|_| {
                let shown = excerpt(text, 40);
                Error::invalid(format!(
                    "{shown} is not a port; use 1 to 65535, or 0 for a free one"
                ))
            }),
        }
    }
}

impl TryFrom<Value> for PortChoice {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self> {
        value.as_str().map_or_else(|| value.to_string().parse(), str::parse)
    }
}

impl From<PortChoice> for Value {
    fn from(choice: PortChoice) -> Self {
        choice.port().map_or("".into(), |port| u16::from(port).into())
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Command {
    Shell(String),
    /// A program and its arguments, with no shell in between.
    Argv(Vec<String>),
}

impl Command {
    const MAX_BYTES: usize = 64 * 1024;

    /// Also true for a list of arguments and its shell text, which a caller may have copied.
    pub fn is_same(&self, other: &Self) -> bool {
        self == other || self.to_string().trim() == other.to_string().trim()
    }

    /// Shell text that runs the command with more arguments: where it has `$@`, or else at its end.
    pub fn with_arguments(&self, arguments: &[String]) -> Result<String> {
        let (own, added) = (self.to_string(), Self::Argv(arguments.to_vec()));
        if matches!(self, Self::Shell(text) if text.contains("$@") || text.contains("${@")) {
            return Ok(format!("set -- {added}; {own}"));
        }
        let own = own.trim_end();
        // After `;` the arguments would run as a command, and after `#` they would be lost.
        let last_line = own.lines().last().unwrap_or_default();
        let has_comment = shlex::split(&format!("{last_line} +"))
            .is_some_and(|words| words.last().is_none_or(|last| last != "+"));
        if has_comment || (own.ends_with([';', '&']) && !own.ends_with(r"\;")) {
            return Err(Error::invalid(
                "arguments cannot follow the end of this job's command; put \"$@\" where they belong",
            ));
        }
        Ok(format!("{own} {added}"))
    }

    /// Refuses a command that could never be run.
    pub fn check(&self) -> Result<()> {
        let words = match self {
            Self::Shell(text) => std::slice::from_ref(text),
            Self::Argv(words) => words,
        };
        if words.first().is_none_or(|program| program.trim().is_empty()) {
            Err(Error::invalid("the command is empty; give one such as \"npm run dev\""))
        } else if words.iter().map(String::len).sum::<usize>() > Self::MAX_BYTES {
            Err(Error::limit("the command is longer than 64 KiB; put it in a script and run that"))
        } else if words.iter().any(|word| word.contains('\0')) {
            Err(Error::invalid(
                "the command holds a NUL byte, which no program can receive; remove it",
            ))
        } else {
            Ok(())
        }
    }
}

/// Shell text with the same meaning, quoted only where it has to be.
impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shell(text) => f.write_str(text),
            Self::Argv(words) => {
                let is_plain = |c: char| c.is_alphanumeric() || "_-+=/.,:@%".contains(c);
                let quote = |word: &String| {
                    if !word.is_empty() && word.chars().all(is_plain) {
                        word.clone()
                    } else {
                        format!("'{}'", word.replace('\'', r"'\''"))
                    }
                };
                f.write_str(&words.iter().map(quote).collect::<Vec<_>>().join(" "))
            }
        }
    }
}

/// A call's values are always literal; only the task file has templates.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum EnvValue {
    Literal(String),
    /// Holds a reference, such as `${VAR}`.
    Template {
        template: String,
    },
}

/// Refuses a variable that no process could be given. The value stays out of the message.
pub fn check_env(name: &str, value: &str) -> Result<()> {
    /// Linux refuses to start a program with a longer `NAME=value`.
    const MAX_BYTES: usize = 128 * 1024 - 2;
    let shown = excerpt(name, 40);
    if name.is_empty() || name.contains(['=', '\0']) {
        Err(Error::invalid(format!("{shown:?} cannot name a variable; use letters, digits and _")))
    } else if value.contains('\0') {
        Err(Error::invalid(format!("the value of {shown} holds a NUL byte; remove it")))
    } else if name.len() + value.len() > MAX_BYTES {
        Err(Error::limit(format!("the value of {shown} is over 128 KiB; pass it in a file")))
    } else {
        Ok(())
    }
}

/// Compiles the regular expression given as `field`, with `^` and `$` matching at line ends.
pub fn compile_pattern(field: &str, pattern: &str) -> Result<Regex> {
    const MAX_BYTES: usize = 16 * 1024;
    if pattern.len() > MAX_BYTES {
        return Err(Error::limit(format!("{field} is longer than 16 KiB; use a shorter pattern")));
    }
    RegexBuilder::new(pattern).multi_line(true).build().map_err(|error| {
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Error::invalid(format!(
            "{field} {:?} is not a valid regular expression ({cause}); put \\ before a literal ( [ * + ? or .",
            excerpt(pattern, 80)
        ))
    })
}
