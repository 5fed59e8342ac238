//! What calls may do. This is a guard rail and no sandbox: an allowed command can do anything.

use regex::Regex;

use crate::{
    api::{Audience, Ensure, relay::SentPolicy},
    config::{self, Limits, Settings},
    error::{Error, Result, excerpt},
    store::Retention,
    task::{Span, Spec, compile_pattern},
};

/// A policy given by flags. It can only tighten the user's own, but its limits replace theirs.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Policy")]
#[non_exhaustive]
pub struct Restrictions {
    /// Refuse every call that starts, stops or sends anything
    #[arg(long)]
    pub read_only: bool,
    /// Run only what the task file declares, as it declares it
    #[arg(long)]
    pub declared_only: bool,
    /// Run only commands that one of these patterns matches as a whole
    #[arg(long, value_name = "REGEX")]
    pub allow: Vec<String>,
    /// The most tasks alive at once [default: 256]
    #[arg(long, value_name = "N")]
    pub live_tasks: Option<usize>,
    /// The most output kept for one task [default: 32MiB]
    #[arg(long, value_name = "SIZE", value_parser = config::parse_size)]
    pub log_limit: Option<u64>,
    /// The most output kept for all ended tasks [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = config::parse_size)]
    pub total_logs: Option<u64>,
    /// How long an ended task is kept [default: 7d]
    #[arg(long, value_name = "DURATION", value_parser = |text: &str| text.parse().map(Span::duration))]
    pub retention: Option<std::time::Duration>,
}

impl Restrictions {
    pub(super) fn check(&self) -> Result<()> {
        AllowList::new(&self.allow).map(drop)
    }
}

#[derive(Clone)]
pub struct Policy {
    pub limits: Limits,
    pub queues: config::Queues,
    is_declared_only: bool,
    is_read_only: bool,
    allows_sudo: bool,
    /// A command must pass each: the user's list, the flags', and those of a caller on another machine.
    allow_lists: Vec<AllowList>,
    /// Who reads its refusals.
    audience: Audience,
}

impl Policy {
    pub fn new(settings: Settings, flags: &Restrictions, audience: Audience) -> Result<Self> {
        let Settings { policy, limits, queues, .. } = settings;
        Ok(Self {
            queues,
            limits: Limits {
                live_tasks: flags.live_tasks.unwrap_or(limits.live_tasks),
                log_limit: flags.log_limit.unwrap_or(limits.log_limit),
                total_logs: flags.total_logs.unwrap_or(limits.total_logs),
                retention: flags.retention.map_or(limits.retention, Span::from),
            },
            is_declared_only: policy.declared_only || flags.declared_only,
            is_read_only: policy.read_only || flags.read_only,
            allows_sudo: policy.sudo,
            allow_lists: vec![AllowList::new(&policy.allow)?, AllowList::new(&flags.allow)?],
            audience,
        })
    }

    /// The policy for tasks on `host`, whose entry alone decides on sudo.
    pub fn on(&self, host: &config::Host) -> Self {
        Self { allows_sudo: host.sudo, ..self.clone() }
    }

    pub fn to_sent(&self) -> SentPolicy {
        let patterns = |list: &AllowList| list.0.iter().map(|(text, _)| text.clone()).collect();
        SentPolicy {
            declared_only: self.is_declared_only,
            allow: self.allow_lists.iter().map(patterns).collect(),
            sudo: self.allows_sudo,
        }
    }

    /// This machine's policy together with that of a caller on another machine.
    pub fn with_sent(mut self, sent: &SentPolicy) -> Result<Self> {
        self.is_declared_only |= sent.declared_only;
        self.allows_sudo = sent.sudo;
        for patterns in &sent.allow {
            self.allow_lists.push(AllowList::new(patterns)?);
        }
        Ok(self)
    }

    pub fn retention(&self) -> Retention {
        Retention { age: self.limits.retention, total_bytes: self.limits.total_logs }
    }

    pub fn permit_writing(&self) -> Result<()> {
        match self.is_read_only {
            true => Err(Error::not_allowed(
                "the policy is read-only; ask the user to do this, or to lift the policy",
            )),
            false => Ok(()),
        }
    }

    /// For a call that would run something other than the project's task file says.
    pub fn permit_undeclared(&self, what: &str) -> Result<()> {
        match self.is_declared_only {
            true => Err(Error::not_allowed(format!(
                "the policy is declared-only, which rules out {what}; call {} with just the name \
                 of a task in the task file",
                self.audience.tool::<Ensure>()
            ))),
            false => Ok(()),
        }
    }

    /// Checks every command that `spec` could come to run.
    pub fn permit_commands(&self, spec: &Spec) -> Result<()> {
        if spec.sudo && !self.allows_sudo {
            return Err(Error::not_allowed(
                "sudo is not allowed; the user can set sudo = true in config.toml, under [policy] \
                 for this machine or under [hosts.NAME] for a host",
            ));
        }
        let helpers =
            [&spec.ready_command, &spec.health_command, &spec.stop_command, &spec.on_exit];
        let mut commands =
            [spec.command.to_string()].into_iter().chain(helpers.into_iter().flatten().cloned());
        commands.try_for_each(|command| {
            self.allow_lists.iter().try_for_each(|list| list.permit(&command))
        })
    }
}

#[derive(Clone)]
struct AllowList(Vec<(String, Regex)>);

impl AllowList {
    fn new(patterns: &[String]) -> Result<Self> {
        let compile = |pattern: &String| {
            // The pattern must compile alone too, so that `a)|(b` cannot break out of the anchors.
            compile_pattern("allow", pattern)?;
            Ok((pattern.clone(), compile_pattern("allow", &format!(r"\A(?:{pattern})\z"))?))
        };
        patterns.iter().map(compile).collect::<Result<_>>().map(Self)
    }

    fn permit(&self, command: &str) -> Result<()> {
        if self.0.is_empty() || self.0.iter().any(|(_, whole)| whole.is_match(command)) {
            return Ok(());
        }
        let patterns: Vec<_> = self.0.iter().map(|(pattern, _)| pattern.as_str()).collect();
        Err(Error::not_allowed(format!(
            "the policy does not allow {:?}; the whole command must match one of: {}",
            excerpt(command, 120),
            excerpt(&patterns.join("  "), 400)
        )))
    }
}
