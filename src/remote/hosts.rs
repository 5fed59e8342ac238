//! From a host's name to the command that gives a shell there.

use std::{
    collections::BTreeSet,
    env,
    path::{Path, PathBuf},
    process::Command,
};

use super::aliases::aliases;
use crate::{
    config::{self, Settings},
    context::Call,
    error::{Error, ErrorCode, Result, excerpt},
    os::{self, Terminal},
    store::{Store, files},
};

/// ssh takes the first value of an option, so nothing can undo these.
const FIXED_OPTIONS: [&str; 3] = ["BatchMode=yes", "RemoteCommand=none", "ClearAllForwardings=yes"];
/// `ssh_args` can override these. The timeouts are shorter than ours, so that ssh reports its own
/// reason first.
const DEFAULT_OPTIONS: [&str; 6] = [
    "ControlMaster=auto",
    "ControlPersist=300",
    "ConnectTimeout=7",
    "ConnectionAttempts=1",
    "ServerAliveInterval=2",
    "ServerAliveCountMax=2",
];
/// A socket's path has 104 bytes, of which its name and ssh's suffix take 67.
const MAX_SOCKET_FOLDER_BYTES: usize = 36;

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
    pub fn link_dir(&self) -> PathBuf {
        // A command prefix may lead elsewhere from another project.
        let project = (!self.entry.exec.is_empty()).then_some(&self.project);
        let key = format!("{}{:?}{project:?}", self.name, self.entry);
        links_dir(&self.store).join(files::id(&self.name, key.as_bytes()))
    }

    /// Runs `sh` there. That word is all that the login shell sees, whichever shell that is.
    pub fn shell(&self) -> Result<Command> {
        let mut command = match &self.entry.exec[..] {
            [] => self.ssh()?,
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
        Ok(command)
    }

    fn ssh(&self) -> Result<Command> {
        let mut ssh = Command::new("ssh");
        ssh.env("SSH_ASKPASS_REQUIRE", "never");
        ssh.args(FIXED_OPTIONS.iter().flat_map(|option| ["-o", option]));
        ssh.args(
            config_that_ssh_misses().iter().flat_map(|path| ["-F".as_ref(), path.as_os_str()]),
        );
        ssh.args(&self.entry.ssh_args);
        ssh.args(DEFAULT_OPTIONS.iter().flat_map(|option| ["-o", option]));
        // %C covers the address, port and user, but not a key or a jump host.
        let variant = files::hash(format!("{}{:?}", self.name, self.entry).as_bytes()) as u32;
        let socket = socket_folder(&self.store)?.join(format!("{variant:08x}%C"));
        ssh.arg("-o").arg(format!("ControlPath={}", socket.display()));
        ssh.args(["-T", "--", self.entry.ssh.as_ref().unwrap_or(&self.name)]);
        Ok(ssh)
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

/// A private folder whose path is short, and means nothing special to ssh.
fn socket_folder(store: &Store) -> Result<PathBuf> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-".contains(c);
    let usual = store.log_root(None)?;
    match usual.to_str() {
        Some(path) if path.len() <= MAX_SOCKET_FOLDER_BYTES && path.chars().all(is_plain) => {
            Ok(usual)
        }
        _ => store.log_root(Some(Path::new("/tmp"))),
    }
}

/// The configuration under `HOME`, if ssh would miss it: ssh goes by the account's home instead.
fn config_that_ssh_misses() -> Option<PathBuf> {
    let home = env::home_dir()?;
    let config = Some(home.join(".ssh/config")).filter(|path| path.is_file())?;
    (os::account_home()?.canonicalize().ok() != home.canonicalize().ok()).then_some(config)
}
