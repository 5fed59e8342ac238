//! `taskward setup`.

use std::{
    env,
    io::{self, IsTerminal, Write},
    path::{Path, PathBuf},
};

use clap::ValueEnum;
use serde_json::{Value, json};

use super::{
    console::{Exit, say, show_hint, warn},
    tasks::Session,
};
use crate::{
    error::{Error, Result},
    os, setup,
    setup::{Action, BaseDirs, Client, Edit, Part, ProgramCopy, Request, Scope},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The client to register with. Without one, setup offers --user --guard for each that it finds
    client: Option<Client>,
    /// Also add the hooks that tell a working agent when a task breaks
    #[arg(long)]
    hooks: bool,
    /// Also add those hooks with the guard, which checks the app after the agent's edits
    #[arg(long)]
    guard: bool,
    /// Edit your own files, for every project, instead of this project's
    #[arg(long)]
    user: bool,
    /// Say what would change, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Take out the server and the hooks
    #[arg(long)]
    remove: bool,
}

/// All that one `setup` would change.
struct Plan {
    /// What the clients are told to run.
    program: PathBuf,
    /// The copy at `program`, if that has to be written.
    copy: Option<ProgramCopy>,
    clients: Vec<(Client, Vec<Edit>)>,
    /// The clients that were found, and whose files cannot be edited.
    skipped: Vec<(Client, Error)>,
    is_removal: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Planned,
    Applied,
}

pub fn run(arguments: Arguments, session: Session) -> Result<Exit> {
    let base_dirs = base_dirs(session.supervisor.project())?;
    let plan = arguments.plan(&base_dirs)?;
    let show =
        |plan: &Plan, stage| session.console.show(&plan.json(stage), |_| plan.describe(stage));
    if arguments.client.is_some() && !arguments.dry_run {
        plan.apply()?;
        show(&plan, Stage::Applied);
        return Ok(plan.exit());
    }

    show(&plan, Stage::Planned);
    if arguments.dry_run || session.console.wants_json || !plan.has_changes() {
        return Ok(plan.exit());
    }
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        show_hint(Some(&format!(
            "Nothing was changed. Run this in a terminal to confirm it, or name a client: `{}`",
            arguments.example(&plan)
        )));
        return Ok(plan.exit());
    }
    if !confirm("Make these changes?") {
        say("Nothing was changed.");
        return Ok(plan.exit());
    }
    // A client that is running may have saved its files while the question was open.
    let plan = arguments.plan(&base_dirs)?;
    plan.apply()?;
    show(&plan, Stage::Applied);
    Ok(plan.exit())
}

/// Enter alone is a yes, and the end of the input is a no.
fn confirm(question: &str) -> bool {
    let _ = write!(io::stdout(), "{question} [Y/n] ").and_then(|()| io::stdout().flush());
    let answer = io::stdin().lines().next().and_then(io::Result::ok);
    answer.is_some_and(|it| matches!(it.trim().to_lowercase().as_str(), "" | "y" | "yes"))
}

impl Arguments {
    fn plan(&self, base_dirs: &BaseDirs) -> Result<Plan> {
        let own = program()?;
        let copy = ProgramCopy::needed_for(&own, base_dirs);
        let program = copy.as_ref().map_or(own, |copy| copy.path.clone());
        let scope = if self.user || self.client.is_none() { Scope::User } else { Scope::Project };
        let (mut clients, mut skipped) = (Vec::new(), Vec::new());
        for client in self.clients(base_dirs)? {
            let action = self.action(client);
            match setup::plan(Request { client, scope, action, base_dirs, program: &program }) {
                Ok(edits) => clients.push((client, edits)),
                Err(error) if self.client.is_none() => skipped.push((client, error)),
                Err(error) => return Err(error),
            }
        }
        let copy = copy.filter(|copy| !self.remove && !clients.is_empty() && !copy.is_current());
        Ok(Plan { program, copy, clients, skipped, is_removal: self.remove })
    }

    fn clients(&self, base_dirs: &BaseDirs) -> Result<Vec<Client>> {
        if let Some(client) = self.client {
            return Ok(vec![client]);
        }
        let all = Client::value_variants().iter().copied();
        let found: Vec<_> = all.clone().filter(|client| client.is_installed(base_dirs)).collect();
        if found.is_empty() {
            let names: Vec<_> = all.map(|client| client.to_string()).collect();
            return Err(Error::invalid(format!(
                "no coding client was found; install one, or run `taskward setup CLIENT` with one of {}",
                names.join(", ")
            )));
        }
        Ok(found)
    }

    fn action(&self, client: Client) -> Action {
        let is_named = self.client.is_some();
        if self.remove {
            Action::Remove
        } else if !is_named && !client.has_hooks() {
            Action::Add
        } else if self.hooks && !self.guard {
            Action::AddWithHooks
        } else if self.guard || !is_named {
            Action::AddWithGuard
        } else {
            Action::Add
        }
    }

    /// The command that does, for the first client of `plan`, what was offered for it.
    fn example(&self, plan: &Plan) -> String {
        let client = plan.clients.first().map_or(Client::Claude, |(client, _)| *client);
        let flag = match self.action(client) {
            Action::Add => "",
            Action::AddWithHooks => " --hooks",
            Action::AddWithGuard => " --guard",
            Action::Remove => " --remove",
        };
        format!("taskward setup {client} --user{flag}")
    }
}

impl Plan {
    fn has_changes(&self) -> bool {
        let mut edits = self.clients.iter().flat_map(|(_, edits)| edits);
        self.copy.is_some() || edits.any(|edit| !edit.changed.is_empty())
    }

    /// The copy comes first, so that no client is told of a program that is not there.
    fn apply(&self) -> Result<()> {
        self.copy.iter().try_for_each(ProgramCopy::write)?;
        self.clients.iter().try_for_each(|(_, edits)| setup::apply(edits))
    }

    fn exit(&self) -> Exit {
        self.skipped.first().map_or(Exit::Success, |(_, error)| error.into())
    }

    fn json(&self, stage: Stage) -> Value {
        let files = self.clients.iter().flat_map(|(_, edits)| edits);
        let files =
            files.map(|it| json!({ "path": it.path().to_string_lossy(), "changed": parts(it) }));
        let mut answer = json!({
            "program": self.program.to_string_lossy(),
            "dry_run": stage == Stage::Planned,
            "files": Vec::from_iter(files),
        });
        if self.copy.is_some() {
            answer["copied"] = true.into();
        }
        for (client, error) in &self.skipped {
            answer["skipped"][client.to_string()] = json!(error);
        }
        answer
    }

    fn describe(&self, stage: Stage) {
        if let Some(copy) = &self.copy {
            let verb = if stage == Stage::Planned { "would copy" } else { "copied" };
            say(format_args!("{verb} taskward to {}", copy.path.display()));
        }
        for (client, edits) in &self.clients {
            self.describe_client(*client, edits, stage);
        }
        for (client, error) in &self.skipped {
            warn(format_args!("skipped {client}: {}", error.message));
        }
    }

    fn describe_client(&self, client: Client, edits: &[Edit], stage: Stage) {
        let changed: Vec<_> = edits.iter().filter(|edit| !edit.changed.is_empty()).collect();
        if changed.is_empty() {
            let paths: Vec<_> = edits.iter().map(|edit| edit.path().to_string_lossy()).collect();
            let how = if self.is_removal { "not" } else { "already" };
            say(format_args!("taskward is {how} registered in {}", paths.join(", ")));
        }
        let (verb, link) = match (self.is_removal, stage) {
            (false, Stage::Applied) => ("registered", "in"),
            (false, Stage::Planned) => ("would register", "in"),
            (true, Stage::Applied) => ("removed", "from"),
            (true, Stage::Planned) => ("would remove", "from"),
        };
        for edit in &changed {
            let (parts, path) = (parts(edit).join(" and the "), edit.path().display());
            say(format_args!("{verb} the {parts} {link} {path}"));
        }
        if stage == Stage::Planned || (changed.is_empty() && self.copy.is_none()) {
            return;
        }
        let adds_hooks =
            !self.is_removal && changed.iter().any(|it| it.changed.contains(&Part::Hooks));
        if client == Client::Codex && adds_hooks {
            show_hint(Some("Restart codex, and trust the new hooks there."));
        } else {
            show_hint(Some(&format!("Restart {client} for this to take effect.")));
        }
    }
}

fn parts(edit: &Edit) -> Vec<String> {
    edit.changed.iter().map(Part::to_string).collect()
}

pub fn base_dirs(project: PathBuf) -> Result<BaseDirs> {
    let home = env::home_dir().filter(|home| home.is_absolute());
    let home = home.ok_or_else(|| Error::config("there is no home folder; set HOME"))?;
    Ok(BaseDirs { project, home, env: env::vars_os().collect() })
}

/// This program, by its link on `PATH` if it has one: a package manager keeps that across upgrades.
pub fn program() -> Result<PathBuf> {
    let own = os::installed_program().map_err(|cause| Error::io("find this program", &cause))?;
    Ok(program_on_path().filter(|found| is_same_file(found, &own)).unwrap_or(own))
}

/// What a shell would run for `taskward`.
pub fn program_on_path() -> Option<PathBuf> {
    let folders = env::var_os("PATH")?;
    let mut candidates = env::split_paths(&folders).map(|folder| folder.join("taskward"));
    candidates.find(|path| path.is_absolute() && path.is_file())
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}
