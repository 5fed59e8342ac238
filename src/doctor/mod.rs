//! Checks of taskward's own files and of the project. Each is made whatever became of the others,
//! and none changes anything.

mod browser;
mod finding;
mod proxy;

use std::path::{Path, PathBuf};

use bytesize::ByteSize;
pub use finding::{Finding, Level};

use crate::{
    access::Tokens,
    config::{self, Settings},
    context::{Folders, Options, Workspace},
    error::{Error, Result},
    keeper, os, remote,
    store::{Record, Store, TaskDir},
    task::State,
    text::{count, summary},
    watch::FileWatcher,
};

const FEWEST_DESCRIPTORS: u64 = 1024;
/// The old default of Linux, which one editor and one dev server use up.
const TOO_FEW_WATCHES: u64 = 8192;
const LEAST_FREE_BYTES: u64 = 64 << 20;

/// Also gives the project, if one can be found.
pub async fn examine(options: Options) -> (Vec<Finding>, Option<PathBuf>) {
    let folders = Folders::find(options.home.clone());
    let mut findings = match &folders {
        Ok(folders) => own_files(folders).await,
        Err(error) => vec![Finding::refusal("state", error)],
    };
    findings.push(descriptors());
    // Finding the project takes no state, and the real one may be what is broken.
    let options = Options { home: Some("/nonexistent".into()), ..options };
    match Workspace::open(options, Path::new(".")) {
        Ok(workspace) => {
            // A fault in the settings is reported under its own topic.
            let settings =
                folders.and_then(|it| Settings::load(&it.settings_file)).unwrap_or_default();
            let project = workspace.project_of(&workspace.own_directory());
            let path = workspace.task_file(&project);
            findings.extend([watching(&path), Finding::ok("project", project.to_string_lossy())]);
            findings.extend(task_file(&path, &settings));
            (findings, Some(project))
        }
        Err(error) => {
            findings.push(Finding::refusal("project", &error));
            (findings, None)
        }
    }
}

async fn own_files(Folders { state, settings_file, log_base }: &Folders) -> Vec<Finding> {
    let (store, settings) = (Store::open(state.clone()), Settings::load(settings_file));

    let log_root = store.as_ref().ok().and_then(|it| it.recorded_log_root(log_base.as_deref()));
    let log_root = log_root.or(log_base.clone()).unwrap_or_else(os::default_log_base);
    let mut findings = vec![
        match &store {
            Ok(_) => folder("state", state, "TASKWARD_HOME"),
            Err(error) => Finding::refusal("state", error),
        },
        folder("logs", &log_root, "TASKWARD_LOG_DIR"),
    ];
    match &settings {
        Ok(settings) => findings.extend(describe(settings, settings_file)),
        Err(error) => findings.push(Finding::refusal("settings", error)),
    }
    if let Ok(store) = store {
        let limit = settings.unwrap_or_default().limits.live_tasks;
        findings
            .extend(tasks(&store, limit).unwrap_or_else(|it| vec![Finding::refusal("tasks", &it)]));
        findings.push(browser::examine(&store).await);
        findings.push(proxy::examine(&store));
        let hosts = remote::linked_hosts(&store).await;
        if !hosts.is_empty() {
            findings.push(Finding::ok(
                "hosts",
                format!("a shared session is open to {}", hosts.join(", ")),
            ));
        }
    }
    let tokens = Tokens::beside(settings_file).list();
    findings.extend(tokens.err().map(|error| Finding::refusal("tokens", &error)));
    findings
}

/// A folder that is yet to be made is judged by the one that it would be made in.
fn folder(topic: &'static str, path: &Path, variable: &str) -> Finding {
    let nearest = path.ancestors().find(|it| it.exists()).unwrap_or(path);
    let free = os::files::free_space(nearest);
    let elsewhere = format!("or name another folder in {variable}");
    if !os::files::is_writable_dir(nearest) {
        let message = format!("{} is not a folder that you can write to", nearest.display());
        return Finding::problem(topic, message, format!("make it one, {elsewhere}"));
    }
    let room = free.map(|bytes| format!(", {} free", ByteSize(bytes))).unwrap_or_default();
    let made = if nearest == path { "" } else { " (made on first use)" };
    let message = format!("{}{made}{room}", path.display());
    match free.is_some_and(|bytes| bytes < LEAST_FREE_BYTES) {
        true => Finding::problem(topic, message, format!("free some disk space, {elsewhere}")),
        false => Finding::ok(topic, message),
    }
}

fn describe(Settings { policy, limits, hosts, .. }: &Settings, path: &Path) -> [Finding; 2] {
    let facts = [
        (!path.exists()).then(|| "absent, so the defaults apply".into()),
        policy.read_only.then(|| "read-only".into()),
        policy.declared_only.then(|| "declared-only".into()),
        (!policy.allow.is_empty())
            .then(|| count(policy.allow.len(), "allowed pattern", "allowed patterns")),
        (!hosts.is_empty()).then(|| count(hosts.len(), "host", "hosts")),
    ];
    let facts: Vec<String> = facts.into_iter().flatten().collect();
    let facts = if facts.is_empty() { String::new() } else { format!(" ({})", facts.join(", ")) };
    let limits = format!(
        "{} live tasks, {} of log for each; ended ones kept for {}, {} in all",
        limits.live_tasks,
        ByteSize(limits.log_limit),
        limits.retention,
        ByteSize(limits.total_logs)
    );
    [Finding::ok("settings", format!("{}{facts}", path.display())), Finding::ok("limits", limits)]
}

/// Those of every project.
fn tasks(store: &Store, limit: usize) -> Result<Vec<Finding>> {
    let (mut findings, mut live, mut ended) = (Vec::new(), 0, 0);
    for project in store.projects()? {
        for dir in project.task_dirs()? {
            match dir.read() {
                Ok(None) => {}
                Ok(Some(record)) if record.state.is_active() => live += 1,
                Ok(Some(record)) => {
                    ended += 1;
                    findings.extend((record.state == State::Lost).then(|| lost(&record)));
                }
                Err(error) => findings.push(unreadable(&dir, &error)),
            }
        }
    }
    let message = format!("{live} alive and {ended} ended, in all projects");
    let tally = match live < limit {
        true => Finding::ok("tasks", message),
        false => Finding::problem(
            "tasks",
            format!("{message}, so no other can start"),
            "stop one (`taskward list --all`), or raise limits.live_tasks in config.toml",
        ),
    };
    findings.insert(0, tally);
    for drain in keeper::running_drains(store) {
        let message = format!("pid {} reads and drops the output of a released daemon", drain.pid);
        findings.push(Finding::ok("tasks", message));
    }
    Ok(findings)
}

fn lost(record: &Record) -> Finding {
    let (name, project) = (record.name.as_str(), record.project.to_string_lossy());
    let words = shlex::try_join([name, "--project", &project]).unwrap_or_default();
    let message = format!("{name} of {project} was lost");
    let survivors = record.survivors();
    if survivors.is_empty() {
        let fix = format!("start it again, or forget it with `taskward stop --purge {words}`");
        return Finding::warning("tasks", message, fix);
    }
    let pids: Vec<_> = survivors.iter().map(|process| process.pid.to_string()).collect();
    let message = format!("{message}, and left running: pid {}", pids.join(", "));
    Finding::problem("tasks", message, format!("run `taskward stop {words}`"))
}

/// Only the record knew the task's name, so the fix cannot.
fn unreadable(dir: &TaskDir, error: &Error) -> Finding {
    let folder = dir.path().to_string_lossy();
    let fix = match dir.has_keeper() {
        _ if dir.read_later_version().is_some() => "upgrade taskward".into(),
        Ok(false) => {
            format!(
                "forget the task with `rm -r {}`",
                shlex::try_quote(&folder).unwrap_or_default()
            )
        }
        Ok(true) => "it is alive, and writes that again at `taskward status NAME`".into(),
        Err(_) => format!("make {folder} readable"),
    };
    Finding { fix: Some(fix), ..Finding::refusal("tasks", error) }
}

fn descriptors() -> Finding {
    let Some(limit) = os::files::open_limit() else {
        return Finding::ok("open files", "no limit");
    };
    let message = format!("{limit} for each process");
    match limit < FEWEST_DESCRIPTORS {
        true => Finding::warning(
            "open files",
            format!("{message}, which tasks inherit and dev servers outgrow"),
            "run `ulimit -n 4096` in your shell's profile",
        ),
        false => Finding::ok("open files", message),
    }
}

/// Tries a real watch, since the limits say nothing of how much other programs have taken.
fn watching(file: &Path) -> Finding {
    let mut watcher = FileWatcher::new(|| ());
    watcher.set(&[file.to_owned()]);
    match (watcher.degraded(), os::watch_limits()) {
        (Some(why), _) => Finding::explained("watching", Level::Warning, &why),
        (None, None) => Finding::ok("watching", "works"),
        (None, Some((instances, watches))) => {
            let message = format!("works; inotify allows {instances} instances, {watches} watches");
            let fix = "run `sudo sysctl fs.inotify.max_user_watches=524288`";
            match watches <= TOO_FEW_WATCHES {
                true => Finding::warning("watching", message, fix),
                false => Finding::ok("watching", message),
            }
        }
    }
}

fn task_file(path: &Path, settings: &Settings) -> Vec<Finding> {
    match config::validate(path, &remote::known_hosts(settings)) {
        Ok(None) => vec![Finding::ok("task file", "none; `taskward init` drafts one")],
        Ok(Some(valid)) => {
            let message = format!("{}, with {}", path.display(), summary(&valid.tasks));
            let warning = |text: &String| Finding::explained("task file", Level::Warning, text);
            [Finding::ok("task file", message)]
                .into_iter()
                .chain(valid.warnings.iter().map(warning))
                .collect()
        }
        Err(error) => vec![Finding::refusal("task file", &error)],
    }
}
