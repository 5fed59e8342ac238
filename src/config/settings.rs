//! The user's `config.toml`: policy, limits, queues, hosts and OAuth. No project's file can change them.

use std::{collections::BTreeMap, path::Path};

use serde_json::{Value, json};

use super::{
    document::{self, Node, Parsed},
    keys::{Keys, Setting},
    oauth::OAuth,
    queues::Queues,
    text,
    values::{Size, Text},
};
use crate::{
    error::Result,
    task::{Span, compile_pattern},
};

/// Everything in the user's `config.toml`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Settings {
    pub policy: Policy,
    pub limits: Limits,
    pub queues: Queues,
    pub hosts: BTreeMap<String, Host>,
    pub oauth: Option<OAuth>,
}

impl Settings {
    /// A missing file gives the defaults.
    pub fn load(path: &Path) -> Result<Self> {
        match text::read(path)? {
            Some(text) => document::parse(&text, path, Self::read),
            None => Ok(Self::default()),
        }
    }
}

/// What calls may do. This guards against mistakes, and is not a sandbox.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Policy {
    pub read_only: bool,
    pub declared_only: bool,
    /// Valid regular expressions, one of which must match the whole command. Empty allows all.
    pub allow: Vec<String>,
    pub sudo: bool,
}

/// How much of the machine tasks may take.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Limits {
    pub live_tasks: usize,
    /// Bytes on disk for one task.
    pub log_limit: u64,
    /// Bytes on disk for all ended tasks.
    pub total_logs: u64,
    pub retention: Span,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            live_tasks: 256,
            log_limit: 32 << 20,
            total_logs: 1 << 30,
            retention: Span::from_secs(7 * 24 * 3600),
        }
    }
}

/// Another machine, or a container, that runs tasks.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Host {
    pub ssh: Option<String>,
    pub ssh_args: Vec<String>,
    pub dir: Option<String>,
    pub program: Option<String>,
    pub exec: Vec<String>,
    pub sudo: bool,
}

/// A table whose absent keys have defaults.
trait Section: Default + 'static {
    fn keys() -> Keys<Self>;
}

impl<T: Section> Setting for T {
    fn read(node: Node) -> Parsed<Self> {
        Self::keys().read(node, Self::default())
    }

    fn schema() -> Value {
        Self::keys().schema()
    }
}

impl Section for Settings {
    fn keys() -> Keys<Self> {
        Keys::<Self>::new()
            .key("policy", "What calls may do.", |all, policy| all.policy = policy)
            .key("limits", "How much tasks may take.", |all, limits| all.limits = limits)
            .key("queues", "How many jobs may run at once.", |all, queues| all.queues = queues)
            .key("hosts", "Other places to run tasks.", |all, hosts| all.hosts = hosts)
            .key("oauth", "Whose JWTs serve admits.", |all, oauth| all.oauth = Some(oauth))
    }
}

impl Section for Policy {
    #[rustfmt::skip]
    fn keys() -> Keys<Self> {
        Keys::<Self>::new()
            .key("read_only", "Refuse every call that starts, stops or types into a task.",
                |policy, flag| policy.read_only = flag)
            .key("declared_only", "Run only what a task file declares, as it declares it.",
                |policy, flag| policy.declared_only = flag)
            .key("allow", "Regular expressions, one of which must match the whole command.",
                |policy, Allow(patterns)| policy.allow = patterns)
            .key("sudo", "Let jobs on this machine run under sudo.",
                |policy, flag| policy.sudo = flag)
    }
}

impl Section for Limits {
    #[rustfmt::skip]
    fn keys() -> Keys<Self> {
        Keys::<Self>::new()
            .key("live_tasks", "The most tasks alive at once.",
                |limits, count: u32| limits.live_tasks = count as usize)
            .key("log_limit", "The most output kept for one task.",
                |limits, Size(bytes)| limits.log_limit = bytes)
            .key("total_logs", "The most output kept for all ended tasks.",
                |limits, Size(bytes)| limits.total_logs = bytes)
            .key("retention", "How long an ended task is kept.",
                |limits, span| limits.retention = span)
    }
}

impl Section for Host {
    #[rustfmt::skip]
    fn keys() -> Keys<Self> {
        Keys::<Self>::new()
            .key("ssh", "The destination to give to ssh.",
                |host, Text(destination)| host.ssh = destination)
            .key("ssh_args", "More arguments for ssh.",
                |host, Words(words)| host.ssh_args = words)
            .key("dir", "The default directory there.",
                |host, Text(path)| host.dir = path)
            .key("program", "Where taskward is, if not on the PATH there.",
                |host, Text(path)| host.program = path)
            .key("exec", "A command prefix to use instead of ssh.",
                |host, Words(words)| host.exec = words)
            .key("sudo", "Let jobs there run under sudo.",
                |host, flag| host.sudo = flag)
    }
}

impl Setting for BTreeMap<String, Host> {
    fn read(node: Node) -> Parsed<Self> {
        let named = |entry: Node| {
            let host = Host::read(entry)?;
            if !host.exec.is_empty() && (host.ssh.is_some() || !host.ssh_args.is_empty()) {
                return Err(
                    entry.key_error("exec replaces ssh and ssh_args; keep one or the other")
                );
            }
            if host.ssh.as_deref().unwrap_or(entry.key).starts_with('-') {
                let message = "an ssh destination cannot start with -; put options in ssh_args";
                return Err(entry.key_error(message));
            }
            Ok((entry.key.to_owned(), host))
        };
        node.entries()?.into_iter().map(named).collect()
    }

    fn schema() -> Value {
        json!({ "type": "object", "additionalProperties": Host::schema() })
    }
}

/// The patterns of `allow`. An empty one is kept, since dropping it could allow every command.
struct Allow(Vec<String>);

impl Setting for Allow {
    fn read(node: Node) -> Parsed<Self> {
        let pattern = |item: Node| {
            let pattern = String::read(item)?;
            item.locate(compile_pattern("allow", &pattern)).map(|_| pattern)
        };
        node.items().map(pattern).collect::<Parsed<_>>().map(Self)
    }

    fn schema() -> Value {
        Vec::<String>::schema()
    }
}

/// A list of arguments, or one string that is split as a shell would split it.
struct Words(Vec<String>);

impl Setting for Words {
    fn read(node: Node) -> Parsed<Self> {
        match node.scalar() {
            Some(text) => shlex::split(&text).ok_or_else(|| node.expected("a list of arguments")),
            None => Vec::read(node),
        }
        .map(Self)
    }

    fn schema() -> Value {
        Vec::<String>::schema()
    }
}
