//! The `PATH` of the user's terminal, for a caller that was started from a desktop or at login.

use std::{
    env, fs,
    path::{Path, PathBuf},
    time::Duration,
};

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::login_shell::{self, NoAnswer};
use crate::{
    context::Call,
    keeper::{own_path, project_bins},
    os,
    store::{Lock, files},
    task::{Name, Spec},
};

/// How long an answer is used. A profile can read files that [`PROFILES`] does not list.
const ANSWER_LIFETIME: Duration = Duration::from_secs(3600);
const FAILURE_LIFETIME: Duration = Duration::from_secs(300);
const FILE_LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);
const SYSTEM_FOLDERS: [&str; 4] = ["/usr", "/bin", "/sbin", "/snap"];
/// What usually decides a shell's `PATH`, relative to the home folder.
const PROFILES: [&str; 17] = [
    ".profile",
    ".bash_profile",
    ".bash_login",
    ".bashrc",
    ".zshenv",
    ".zprofile",
    ".zshrc",
    ".zlogin",
    ".config/zsh/.zshrc",
    ".config/fish/config.fish",
    ".config/fish/conf.d",
    ".config/fish/fish_variables",
    ".config/mise/config.toml",
    ".nvm/alias/default",
    "/etc/profile",
    "/etc/profile.d",
    "/etc/paths.d",
];
/// By these, a version manager gives a terminal another `PATH` in one folder than elsewhere.
const VERSION_FILES: [&str; 6] =
    [".nvmrc", ".node-version", ".python-version", ".tool-versions", "mise.toml", ".mise.toml"];

/// What one shell last said in one folder.
#[derive(Default, Serialize, Deserialize)]
struct Remembered {
    /// A hash of the times and sizes of the files that decide the answer.
    stamp: u64,
    /// After a failure, those of the answer before.
    folders: Vec<PathBuf>,
    has_failed: bool,
    /// How many of the folders existed. An upgrade or a reboot removes some managers' folders.
    existing: usize,
}

/// The `PATH` that a run in `cwd` inherits. The agents are told if the shell was too slow for `task`.
pub async fn inherited(call: &Call, task: &Name, cwd: &Path) -> Vec<PathBuf> {
    let own = own_path();
    if comes_from_terminal(&own) {
        return own;
    }
    merge(own, &of_terminal(call, task, cwd).await)
}

/// The `PATH` of a run that this process has just started. Empty if the task may set its own.
pub async fn of_run(call: &Call, task: &Name, spec: &Spec) -> Vec<PathBuf> {
    if spec.sudo || spec.env.contains_key("PATH") || !spec.env_file.is_empty() {
        return Vec::new();
    }
    let inherited = inherited(call, task, &spec.cwd).await;
    let mut folders = IndexSet::<_>::from_iter(project_bins(spec, &call.project, &inherited));
    folders.extend(inherited);
    folders.into_iter().collect()
}

/// Such a `PATH` is left as it is, since the user may have taken a folder out on purpose.
fn comes_from_terminal(path: &[PathBuf]) -> bool {
    let is_system = |folder: &PathBuf| SYSTEM_FOLDERS.iter().any(|it| folder.starts_with(it));
    env::var_os("TERM").is_some_and(|it| !it.is_empty() && it != "dumb")
        && !path.iter().all(is_system)
}

/// `own` in its order, with each folder that it lacks ahead of those that follow that in `terminal`.
fn merge(mut own: Vec<PathBuf>, terminal: &[PathBuf]) -> Vec<PathBuf> {
    let mut place = own.len();
    for folder in IndexSet::<&PathBuf>::from_iter(terminal).into_iter().rev() {
        match own.iter().position(|it| it == folder) {
            Some(found) => place = place.min(found),
            None => own.insert(place, folder.clone()),
        }
    }
    own
}

async fn of_terminal(call: &Call, task: &Name, cwd: &Path) -> Vec<PathBuf> {
    let named = env::var_os("SHELL").filter(|it| !it.is_empty()).map(PathBuf::from);
    let Some((shell, home)) = named.or_else(os::account_shell).zip(env::home_dir()) else {
        return Vec::new();
    };
    let pins = version_files(cwd, &call.project);
    let directory = pins.first().and_then(|it| it.parent()).unwrap_or(&home).to_owned();
    let stamp = stamp(PROFILES.iter().map(|name| home.join(name)).chain(pins));
    let folder = call.store().shell_paths_dir();
    let file = folder.join(files::id("", format!("{:?}", [&shell, &home, &directory]).as_bytes()));
    let current = || Remembered::read(&file).filter(|it| it.is_current(&file, stamp));
    if let Some(answer) = current() {
        return answer.folders;
    }
    // Of many callers at once, one asks and the others read its answer.
    let _lock = Lock::take(&file.with_extension("lock")).await;
    if let Some(answer) = current() {
        return answer.folders;
    }
    let asked = login_shell::path(&shell, &directory).await;
    if asked == Err(NoAnswer::TooSlow) {
        let (shell, limit) = (shell.display(), login_shell::TIME_LIMIT.as_secs());
        let text = format!(
            "may not find the programs of the user's terminal, since {shell} took over {limit} s to \
             read its profile; PATH in the task's env can name their folders"
        );
        call.note(task, text);
    }
    let has_failed = asked.is_err();
    let folders = asked.unwrap_or_else(|_| Remembered::read(&file).unwrap_or_default().folders);
    let answer = Remembered { stamp, has_failed, existing: count_existing(&folders), folders };
    let _ = serde_json::to_vec(&answer).map(|text| files::write(&file, text));
    files::remove_older(&folder, FILE_LIFETIME);
    answer.folders
}

impl Remembered {
    fn read(file: &Path) -> Option<Self> {
        serde_json::from_str(&files::read(file).ok()??).ok()
    }

    fn is_current(&self, file: &Path, stamp: u64) -> bool {
        let lifetime = if self.has_failed { FAILURE_LIFETIME } else { ANSWER_LIFETIME };
        self.stamp == stamp
            && files::age(file).is_some_and(|age| age < lifetime)
            && self.existing == count_existing(&self.folders)
    }
}

/// Those from `cwd` up to the project's root, nearest first.
fn version_files(cwd: &Path, project: &Path) -> Vec<PathBuf> {
    let dirs = cwd.ancestors().filter(|dir| *dir == cwd || dir.starts_with(project));
    dirs.flat_map(|dir| VERSION_FILES.map(|name| dir.join(name))).filter(|it| it.exists()).collect()
}

fn stamp(paths: impl Iterator<Item = PathBuf>) -> u64 {
    let version = |path| fs::metadata(path).ok().map(|it| (it.modified().ok(), it.len()));
    files::hash(format!("{:?}", paths.map(version).collect::<Vec<_>>()).as_bytes())
}

fn count_existing(folders: &[PathBuf]) -> usize {
    folders.iter().filter(|folder| folder.exists()).count()
}
