//! From a host's name to the command that gives a shell there.

use std::{
    collections::BTreeSet,
    env,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use super::{aliases::aliases, session::Mode, shell::JOBS_SCRIPT};
use crate::{
    config::{self, Settings},
    context::Call,
    error::{Error, ErrorCode, Result, excerpt},
    os::{self, Terminal},
    store::{Store, files},
};

/// ssh takes the first value of an option, so nothing can undo these.
const FIXED_OPTIONS: [&str; 3] = ["BatchMode=yes", "RemoteCommand=none", "ClearAllForwardings=yes"];
/// `ssh_args` can override these. ssh uses the user's master connection if that is open, and never
/// becomes one, which would pass our options on to the user's own logins. The timeout is shorter
/// than ours, so that ssh reports its own reason first.
const DEFAULT_OPTIONS: [&str; 3] = ["ControlMaster=no", "ConnectTimeout=7", "ConnectionAttempts=1"];

/// Which connection `ssh` takes.
#[derive(Clone, Copy)]
pub enum Connection {
    /// The user's master connection if one is open, and else a new one.
    Usual,
    New,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Host {
    pub name: String,
    pub entry: config::Host,
    /// Where `exec` runs, as `docker compose exec` needs.
    project: PathBuf,
    store: Store,
}

impl Host {
    pub fn named(call: &Call, name: &str) -> Result<Self> {
        if call.caller.confined_to.is_some() {
            return Err(Error::not_allowed(
                "this access is bound to a project on this machine, and reaches no other host",
            ));
        }
        let host = |entry| Self {
            name: name.into(),
            entry,
            project: call.project.clone(),
            store: call.store().clone(),
        };
        let mut settings = call.workspace.settings()?;
        if let Some(entry) = settings.hosts.remove(name) {
            return Ok(host(entry));
        }
        let known = known_hosts(&settings);
        if known.contains(name) {
            return Ok(host(config::Host::default()));
        }
        let known = match Vec::from_iter(known).join(", ") {
            names if names.is_empty() => "there are none".into(),
            names => format!("those are {}", excerpt(&names, 600)),
        };
        Err(Error::invalid(format!(
            "{:?} is not a known host: {known}; the user can add it to ~/.ssh/config, or as \
             [hosts.NAME] to {}",
            excerpt(name, 60),
            call.workspace.folders.settings_file.display()
        )))
    }

    /// The host that a task was started on, which the user may have removed since.
    pub fn of_task(call: &Call, name: &str) -> Result<Self> {
        Self::named(call, name).map_err(|error| match error.code {
            ErrorCode::InvalidArgument => Error::invalid(format!(
                "{name} is no longer a known host; add it again, or forget the task by stopping it \
                 with purge"
            )),
            _ => error,
        })
    }

    /// The folder of the session that is shared with this host, as it is configured now.
    pub fn link_dir(&self, mode: Mode) -> PathBuf {
        // A command prefix may lead elsewhere from another project.
        let project = (!self.entry.exec.is_empty()).then_some(&self.project);
        // A shell has the functions of the version of taskward that opened it.
        let script = if mode == Mode::Shell { JOBS_SCRIPT } else { "" };
        let key = format!("{}{:?}{project:?}{script}", self.name, self.entry);
        links_dir(&self.store).join(files::id(&self.name, key.as_bytes()))
    }

    /// Runs `sh` there. That word is all that the login shell sees, whichever shell that is.
    pub fn shell(&self, connection: Connection) -> Command {
        let mut command = match &self.entry.exec[..] {
            [] => match connection {
                Connection::Usual => self.ssh(&[]),
                Connection::New => self.ssh(&["-o", "ControlPath=none"]),
            },
            [program, arguments @ ..] => {
                let mut command = Command::new(program);
                command.args(arguments);
                command
            }
        };
        command.arg("sh").current_dir(if self.project.is_dir() {
            &self.project
        } else {
            Path::new("/")
        });
        // A jump host's ssh gets none of our options, but without a terminal it cannot prompt.
        os::isolate(&mut command, Terminal::None);
        command
    }

    /// Whether the user has a master connection open to this host.
    pub async fn has_master(&self) -> bool {
        if !self.entry.exec.is_empty() {
            return false;
        }
        let mut check = tokio::process::Command::from(self.ssh(&["-O", "check"]));
        check.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true);
        check.status().await.is_ok_and(|status| status.success())
    }

    fn ssh(&self, first_arguments: &[&str]) -> Command {
        let mut ssh = Command::new("ssh");
        ssh.env("SSH_ASKPASS_REQUIRE", "never").args(first_arguments);
        ssh.args(FIXED_OPTIONS.iter().flat_map(|option| ["-o", option]));
        ssh.args(
            config_that_ssh_misses().iter().flat_map(|path| ["-F".as_ref(), path.as_os_str()]),
        );
        ssh.args(&self.entry.ssh_args);
        ssh.args(DEFAULT_OPTIONS.iter().flat_map(|option| ["-o", option]));
        ssh.args(["-T", "--", self.entry.ssh.as_ref().unwrap_or(&self.name)]);
        ssh
    }
}

pub fn links_dir(store: &Store) -> PathBuf {
    store.root().join("links")
}

/// The names that a `host` may have.
pub fn known_hosts(settings: &Settings) -> BTreeSet<String> {
    let aliases = env::home_dir().as_deref().map(aliases).unwrap_or_default();
    aliases.into_iter().chain(settings.hosts.keys().cloned()).collect()
}

/// The configuration under `HOME`, if ssh would miss it: ssh goes by the account's home instead.
fn config_that_ssh_misses() -> Option<PathBuf> {
    let home = env::home_dir()?;
    let config = Some(home.join(".ssh/config")).filter(|path| path.is_file())?;
    (os::account_home()?.canonicalize().ok() != home.canonicalize().ok()).then_some(config)
}
