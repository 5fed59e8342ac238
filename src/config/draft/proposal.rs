//! A task that a reader proposes.

#[derive(Default, Clone)]
pub struct Proposal {
    pub name: String,
    /// The file that it came from.
    pub source: String,
    pub command: String,
    /// The command, followed by the scripts or recipes that it is known to run.
    pub runs: String,
    /// Relative to the project's root, and empty for the root itself.
    pub cwd: String,
    pub is_workspace: bool,
    pub role: Role,
    pub replaces: Replaces,
    /// It runs the scripts of the workspaces.
    pub runs_workspaces: bool,
    /// It runs in containers what other sources run directly.
    pub builds_application: bool,
    pub port: PortPlan,
    pub env: Vec<(String, String)>,
    pub env_file: Option<String>,
    /// The install jobs that must complete first.
    pub depends_on: Vec<String>,
    /// Further lines of its table.
    pub lines: Vec<&'static str>,
}

#[derive(Default, Clone, PartialEq)]
pub enum Role {
    #[default]
    Service,
    /// A service that a bare `up` does not start, for this reason.
    Manual(String),
    Job,
    /// A job that runs once, and is declared only if another task needs it.
    Install,
    /// It may not work, for this reason, and so is written as a comment.
    Unsure(&'static str),
}

/// Which services of later sources would only start the same servers again. Those of a folder that
/// its command names always count.
#[derive(Default, Clone, Copy, PartialEq)]
pub enum Replaces {
    #[default]
    Nothing,
    OwnFolder,
    /// All in its folder and below.
    Everything,
}

#[derive(Default, Clone, Copy, PartialEq)]
pub enum PortPlan {
    /// None is declared, and taskward finds the one that the task opens.
    #[default]
    Detected,
    Auto,
    Fixed(u16),
    /// The command takes any port, but the project's other services may expect it on this one.
    Usual(u16),
    /// It may or may not read `PORT`, so that is set to this and not declared.
    Offered(u16),
    /// The env file sets `PORT`.
    FromEnvFile,
}

pub const RUN_FIRST: &str = "# To run it before a service, name it in that one's depends_on.";

impl Proposal {
    pub fn unsure_unless(self, is_sure: bool, why: &'static str) -> Self {
        if is_sure { self } else { Self { role: Role::Unsure(why), ..self } }
    }

    pub fn is_started(&self) -> bool {
        self.role == Role::Service
    }
}
