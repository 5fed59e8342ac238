//! The environment that a task gets, and the shell that runs its command.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    process::Command,
};

use serde::{Deserialize, Serialize};

use super::{bytes::Bytes, python, run_config::RunConfig};
use crate::{
    config,
    os::MARKER_VARIABLE,
    secrets::{Secret, Secrets},
    store::Project,
    task::{self, EnvValue, Kind, Name, Spec, client_variables},
};

/// Variables that an agent's client sets for its own use. A task does not inherit them.
const CLIENT_PREFIXES: [&str; 3] = ["CLAUDE_CODE_MESSAGING_", "CODEX_SANDBOX", "GEMINI_CLI_IDE_"];
const CLIENT_VARIABLES: [&str; 9] = [
    "CLAUDECODE",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_SSE_PORT",
    "CLAUDE_PID",
    "CODEX_THREAD_ID",
    "GEMINI_CLI",
    "GEMINI_CLI_NO_RELAUNCH",
    "NODE_CHANNEL_FD",
];
const DOTENV_FILES: [&str; 4] =
    [".env", ".env.local", ".env.development", ".env.development.local"];
const FALLBACK_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// What a task inherits from its caller. It is never written to disk.
#[derive(Clone, Serialize, Deserialize)]
pub struct Environment(Vec<(Bytes, Bytes)>);

/// The whole environment of one run.
#[derive(Clone)]
pub struct Variables(BTreeMap<OsString, OsString>);

impl Environment {
    /// This process's environment, with `path` as its `PATH`.
    pub fn inherit(path: &[PathBuf]) -> Self {
        let mut variables = Variables(env::vars_os().collect());
        let is_nested = variables.get(MARKER_VARIABLE).is_some();
        variables.0.retain(|name, value| {
            let name = name.to_string_lossy();
            let is_outer_port = name == "PORT" || config::is_task_variable(&&*name);
            !(CLIENT_VARIABLES.contains(&&*name)
                || CLIENT_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
                || client_variables::is_unset(&name, value)
                || (is_nested && is_outer_port))
        });
        variables.set_path(path);
        let bytes = |text: OsString| Bytes::from(text.into_encoded_bytes());
        Self(variables.0.into_iter().map(|(name, value)| (bytes(name), bytes(value))).collect())
    }

    pub fn get(&self, name: &str) -> Option<String> {
        let mut variables = self.0.iter().cloned().map(|(name, value)| (name.into(), value.into()));
        let (_, value): (OsString, OsString) = variables.find(|(known, _)| *known == *name)?;
        value.into_string().ok()
    }

    /// Later sources win: inherited variables, taskward's own, env files, `env`, a declared port.
    ///
    /// `state` and `root` are those of the task's project, and `port` is the run's own.
    pub fn for_task(
        &self,
        state: &Project,
        root: &Path,
        port: Option<u16>,
        config: &RunConfig,
    ) -> Variables {
        let inherited = self.0.iter().cloned().map(|(name, value)| (name.into(), value.into()));
        let mut variables = Variables(inherited.collect());
        let spec = &config.definition.spec;
        variables.set("PYTHONUNBUFFERED", "1");
        variables.set("PWD", &spec.cwd);
        if spec.kind == Kind::Service && !spec.pty && variables.get("AI_AGENT").is_none() {
            // With this, Vite and Next print the errors of a person's own browser. A task with a
            // terminal goes without, since vitest would then run once instead of watching.
            variables.set("AI_AGENT", "taskward");
        }
        if spec.pty && variables.get("TERM").is_none_or(|term| term == "dumb") {
            variables.set("TERM", "xterm-256color");
        }
        for (name, port) in &config.task_ports.all {
            variables.set(name.port_variable(), port.to_string());
        }
        for name in &config.upstream {
            let Ok(Some(other)) = state.task_dir(name).read() else { continue };
            let is_outdated = !other.state.is_active() && config.task_ports.all.contains_key(name);
            if let Some(port) = other.main_port().filter(|_| !is_outdated) {
                variables.set(name.port_variable(), port.to_string());
            }
            if let Some(url) = other.url {
                variables.set(name.url_variable(), url);
            }
        }
        let mut layers = config.env_files.clone();
        layers.push(spec.env.clone().into_iter().collect());
        if let Some(port) = port.or(config.task_ports.borrowed) {
            variables.set("PORT", port.to_string());
            layers.iter_mut().for_each(|layer| layer.retain(|(name, _)| name != "PORT"));
        }
        let inherited = variables.path();
        variables.set_path(&[project_bins(spec, root, &inherited), inherited].concat());
        config::apply_env(&mut variables.0, &layers);
        variables
    }
}

impl Variables {
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    pub fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.0.insert(name.into(), value.into());
    }

    /// The port of a dependency.
    pub fn port_of(&self, name: &Name) -> Option<u16> {
        self.get(&name.port_variable())?.to_str()?.parse().ok()
    }

    /// What to mask in the output of a task that has these variables.
    pub fn secrets(&self, spec: &Spec) -> Secrets {
        if spec.mask_secrets == Some(false) {
            return Secrets::new(Vec::new());
        }
        let texts = self.0.iter().filter_map(|(name, value)| name.to_str().zip(value.to_str()));
        let given = texts.flat_map(|(name, value)| Secret::all_in(name, value));
        Secrets::new(given.chain(secrets_in_dotenv_files(&spec.cwd)).collect())
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(OsStr::new(name));
    }

    pub fn command(&self, command: &task::Command, cwd: &Path) -> Command {
        match command {
            task::Command::Shell(text) => self.shell(text, cwd),
            task::Command::Argv(words) => {
                let mut command = self.program(words.first().map_or("", |it| it), cwd);
                command.args(words.iter().skip(1));
                command
            }
        }
    }

    /// Agents write bash, so `sh` is only the fallback.
    pub fn shell(&self, text: &str, cwd: &Path) -> Command {
        let dirs = self.path().into_iter().chain(env::split_paths(FALLBACK_PATH));
        let mut shells = dirs.filter(|dir| dir.is_absolute()).map(|dir| dir.join("bash"));
        let shell = shells.find(|shell| shell.is_file()).unwrap_or_else(|| "/bin/sh".into());
        let mut command = self.program(shell, cwd);
        let text = self.restoring_loader_variables(&mut command) + text;
        command.arg("-c");
        if text.starts_with(['-', '+']) {
            command.arg("--");
        }
        command.arg(text);
        command
    }

    /// macOS removes `DYLD_*` when it starts one of its own programs, such as its shells. Each goes
    /// to `shell` under another name too, and the returned commands put it back.
    fn restoring_loader_variables(&self, shell: &mut Command) -> String {
        let is_plain = |name: &str| name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
        let mut commands = String::new();
        for (name, value) in &self.0 {
            if let Some(name) = name.to_str().filter(|it| it.starts_with("DYLD_") && is_plain(it)) {
                shell.env(format!("TASKWARD_{name}"), value);
                commands +=
                    &format!(r#"export {name}="$TASKWARD_{name}"; unset TASKWARD_{name}; "#);
            }
        }
        commands
    }

    pub fn program(&self, program: impl AsRef<OsStr>, cwd: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.0).current_dir(cwd);
        command
    }

    /// `command` under sudo, which is told the names of the task's variables and never a value.
    pub fn as_root(&self, command: &Command, spec: &Spec) -> Command {
        let mut sudo = self.program("sudo", &spec.cwd);
        sudo.arg("-n").args(spec.env.keys().map(|name| format!("--preserve-env={name}")));
        sudo.arg("--").arg(command.get_program()).args(command.get_args());
        sudo
    }

    fn path(&self) -> Vec<PathBuf> {
        env::split_paths(self.get("PATH").unwrap_or(FALLBACK_PATH.as_ref())).collect()
    }

    fn set_path(&mut self, folders: &[PathBuf]) {
        // A folder whose name holds a colon cannot be on a PATH at all.
        let fits = |dir: &&PathBuf| env::join_paths([dir]).is_ok();
        if let Ok(path) = env::join_paths(folders.iter().filter(fits)) {
            self.set("PATH", path);
        }
    }
}

/// This process's `PATH`.
pub fn own_path() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_else(|| FALLBACK_PATH.into())).collect()
}

/// Many programs load these files themselves, so their values never pass through the environment.
fn secrets_in_dotenv_files(directory: &Path) -> impl Iterator<Item = Secret> {
    // Reading a named pipe would take its content away from the program.
    let files = DOTENV_FILES.map(|name| directory.join(name)).into_iter().filter(|it| it.is_file());
    let variables = files.flat_map(|path| config::read_env_file(&path).unwrap_or_default());
    variables.flat_map(|(name, value)| match value {
        EnvValue::Literal(text) | EnvValue::Template { template: text } => {
            Secret::all_in(&name, &text)
        }
    })
}

/// The folders of the project's own programs, which go before the `inherited` ones.
pub fn project_bins(spec: &Spec, project: &Path, inherited: &[PathBuf]) -> Vec<PathBuf> {
    let dirs = spec.cwd.ancestors().filter(|dir| *dir == spec.cwd || dir.starts_with(project));
    let mut bins = Vec::from_iter(dirs.clone().map(|dir| dir.join("node_modules/.bin")));
    if let [environment] = &python::candidates(spec, project, inherited)[..] {
        // The tools of a workspace's own environment serve its members too.
        let outer = dirs.map(|dir| dir.join(".venv")).filter(|it| it != environment);
        bins.extend([environment.clone()].into_iter().chain(outer).map(|it| it.join("bin")));
    }
    bins.retain(|bin| bin.is_dir());
    bins
}
