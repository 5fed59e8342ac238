//! The clients, and where each keeps its servers and hooks.

use std::{
    collections::HashMap,
    env,
    ffi::{OsStr, OsString},
    fmt,
    path::{Path, PathBuf},
};

use clap::ValueEnum;

use crate::{os::files, task::client_variables::PASSED_ON};

/// A coding client that can run an MCP server.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Client {
    /// Claude Code
    Claude,
    /// Codex
    Codex,
    /// Gemini CLI
    Gemini,
    /// Cursor
    Cursor,
    /// Visual Studio Code
    Vscode,
    /// opencode
    Opencode,
}

/// Whether a registration is for one project or for all of the user's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Project,
    User,
}

/// The folders and variables that decide where the clients' files are.
#[derive(Clone)]
pub struct BaseDirs {
    pub project: PathBuf,
    pub home: PathBuf,
    /// The environment, for the variables that move a client's folder, such as `CODEX_HOME`.
    pub env: HashMap<OsString, OsString>,
}

impl BaseDirs {
    /// The folder that `variable` names, or else `default` in the home folder.
    pub(super) fn folder(&self, variable: &str, default: &str) -> PathBuf {
        let moved = self.env.get(OsStr::new(variable)).map(PathBuf::from);
        moved.filter(|path| path.is_absolute()).unwrap_or_else(|| self.home.join(default))
    }

    fn has_command(&self, name: &str) -> bool {
        let mut folders = self.env.get(OsStr::new("PATH")).into_iter().flat_map(env::split_paths);
        folders.any(|folder| files::is_executable(&folder.join(name)))
    }
}

impl Client {
    /// Whether the client's command is on `PATH`, or the user has a folder of its settings.
    pub fn is_installed(self, base_dirs: &BaseDirs) -> bool {
        let command = if self == Self::Vscode { "code".to_owned() } else { self.to_string() };
        // Claude Code's servers are in the home folder itself, and its hooks in its own folder.
        let (servers, hooks) = self.user_files(base_dirs);
        let folder = hooks.as_ref().or(servers.first()).and_then(|file| file.parent());
        base_dirs.has_command(&command) || folder.is_some_and(Path::is_dir)
    }

    /// Whether the client can run `taskward hook`.
    pub fn has_hooks(self) -> bool {
        matches!(self, Self::Claude | Self::Codex | Self::Gemini)
    }

    pub(super) fn hook_events(self) -> &'static [&'static str] {
        match self {
            // Claude Code sends `PostToolUseFailure` in place of `PostToolUse` when a tool fails.
            Self::Claude => {
                &["SessionStart", "UserPromptSubmit", "PostToolUse", "PostToolUseFailure", "Stop"]
            }
            Self::Gemini => &["SessionStart", "BeforeAgent", "AfterTool", "AfterAgent"],
            _ => &["SessionStart", "UserPromptSubmit", "PostToolUse", "Stop"],
        }
    }

    /// The variables that the server's entry must name, or else the client would not pass them on.
    pub(super) fn stripped_variables(self) -> &'static [&'static str] {
        match self {
            Self::Codex => &PASSED_ON,
            // Gemini CLI drops the names that look secret, such as those with AUTH or CERT.
            Self::Gemini => {
                &["SSH_AUTH_SOCK", "XAUTHORITY", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"]
            }
            Self::Cursor => &["SSH_AUTH_SOCK", "TASKWARD_HOME", "TASKWARD_LOG_DIR"],
            Self::Claude | Self::Vscode | Self::Opencode => &[],
        }
    }

    pub(super) fn project_files(self, base_dirs: &BaseDirs) -> Files {
        let at = |path| base_dirs.project.join(path);
        match self {
            Self::Claude => (vec![at(".mcp.json")], Some(at(".claude/settings.json"))),
            Self::Codex => self.user_files(base_dirs),
            Self::Gemini => (vec![at(".gemini/settings.json")], Some(at(".gemini/settings.json"))),
            Self::Cursor => (vec![at(".cursor/mcp.json")], None),
            Self::Vscode => (vec![at(".vscode/mcp.json")], None),
            Self::Opencode => {
                ([base_dirs.project.clone(), at(".opencode")].map(opencode_files).concat(), None)
            }
        }
    }

    pub(super) fn user_files(self, base_dirs: &BaseDirs) -> Files {
        let folder = |variable, default| base_dirs.folder(variable, default);
        let config = folder("XDG_CONFIG_HOME", ".config");
        match self {
            Self::Claude => (
                vec![folder("CLAUDE_CONFIG_DIR", "").join(".claude.json")],
                Some(folder("CLAUDE_CONFIG_DIR", ".claude").join("settings.json")),
            ),
            Self::Codex => {
                let codex = folder("CODEX_HOME", ".codex");
                (vec![codex.join("config.toml")], Some(codex.join("hooks.json")))
            }
            Self::Gemini => {
                let settings = folder("GEMINI_CLI_HOME", "").join(".gemini/settings.json");
                (vec![settings.clone()], Some(settings))
            }
            Self::Cursor => (vec![base_dirs.home.join(".cursor/mcp.json")], None),
            Self::Vscode => {
                let data = match env::consts::OS {
                    "macos" => base_dirs.home.join("Library/Application Support"),
                    _ => config,
                };
                (vec![data.join("Code/User/mcp.json")], None)
            }
            Self::Opencode => (opencode_files(config.join("opencode")).into(), None),
        }
    }
}

/// The files that can hold a client's servers, and the one for its hooks.
type Files = (Vec<PathBuf>, Option<PathBuf>);

fn opencode_files(folder: PathBuf) -> [PathBuf; 2] {
    ["opencode.json", "opencode.jsonc"].map(|name| folder.join(name))
}

/// As it is typed on the command line.
impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.pad(value.get_name()))
    }
}
