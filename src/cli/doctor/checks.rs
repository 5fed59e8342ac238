//! The doctor's questions. Each is asked whatever became of the others.

use std::{
    env,
    path::{Path, PathBuf},
};

use bytesize::ByteSize;
use rustix::process::{Resource, getrlimit};

use super::{Finding, Level};
use crate::{
    cli::{
        render::count,
        setup::{is_same_file, places, program, program_on_path},
        task_file,
    },
    config::Settings,
    error::{Error, Result},
    os,
    serve::Tokens,
    setup::{self, Status},
    store::{Record, Store, TaskDir},
    supervisor::{self, Caller, Options, Supervisor},
    task::State,
    watch::FileWatcher,
};

const FEWEST_DESCRIPTORS: u64 = 1024;
/// The old default of Linux, which one editor and one dev server use up.
const TOO_FEW_WATCHES: u64 = 8192;
const LEAST_FREE_BYTES: u64 = 64 << 20;

pub fn all(options: Options) -> Vec<Finding> {
    let mut findings = version();
    match supervisor::homes(options.home.clone()) {
        Ok((state, settings)) => findings.extend(own_files(state, &settings.join("config.toml"))),
        Err(error) => findings.push(Finding::refusal("state", &error)),
    }
    let tokens = Supervisor::new(options.clone()).map(|it| Tokens::of(&it).list());
    findings.extend(tokens.ok().and_then(Result::err).map(|it| Finding::refusal("tokens", &it)));
    findings.push(descriptors());
    findings.extend(project(options).unwrap_or_else(|it| vec![Finding::refusal("project", &it)]));
    findings
}

fn version() -> Vec<Finding> {
    let own = match program() {
        Ok(own) => own,
        Err(error) => return vec![Finding::refusal("program", &error)],
    };
    let (version, system) = (env!("CARGO_PKG_VERSION"), env::consts::OS);
    let this = format!("taskward {version} for {system} {}, {}", env::consts::ARCH, own.display());
    let other = program_on_path().filter(|found| !is_same_file(found, &own)).map(|found| {
        let message = format!("the taskward on PATH is another one, {}", found.display());
        Finding::warning("program", message, "remove one of the two, or reorder PATH")
    });
    [Finding::ok("program", this)].into_iter().chain(other).collect()
}

fn own_files(state: PathBuf, settings_file: &Path) -> Vec<Finding> {
    let (store, settings) = (Store::open(state.clone()), Settings::load(settings_file));
    let log_base = env::var_os("TASKWARD_LOG_DIR").and_then(|it| std::path::absolute(it).ok());
    let log_root = store.as_ref().ok().and_then(|it| it.recorded_log_root(log_base.as_deref()));
    let log_root = log_root.or(log_base).unwrap_or_else(env::temp_dir);
    let mut findings = vec![
        match &store {
            Ok(_) => folder("state", &state, "TASKWARD_HOME"),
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
    }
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
    let Some(limit) = getrlimit(Resource::Nofile).current else {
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

fn project(options: Options) -> Result<Vec<Finding>> {
    let settings = Settings::load(&supervisor::homes(options.home.clone())?.1.join("config.toml"));
    // A fault in them is reported under its own topic.
    let settings = settings.unwrap_or_default();
    // Finding the project takes no state, and the real one may be what is broken.
    let supervisor = Supervisor::new(Options { home: Some("/nonexistent".into()), ..options })?;
    let project = supervisor.own_call(&Caller::default())?.project;
    let path = supervisor.task_file(&project);
    let mut findings = vec![watching(&path), Finding::ok("project", project.to_string_lossy())];
    match task_file::examine(&path, &settings) {
        Ok(None) => findings.push(Finding::ok("task file", "none; `taskward init` drafts one")),
        Ok(Some(valid)) => {
            let message = format!("{}, with {}", path.display(), task_file::summary(&valid.tasks));
            findings.push(Finding::ok("task file", message));
            let warning = |text: &String| Finding::explained("task file", Level::Warning, text);
            findings.extend(valid.warnings.iter().map(warning));
        }
        Err(error) => findings.push(Finding::refusal("task file", &error)),
    }
    match places(project).map(|places| setup::inspect(&places)) {
        Ok(found) if found.is_empty() => {
            findings.push(Finding::ok("clients", "none; `taskward setup CLIENT` registers one"));
        }
        Ok(found) => findings.extend(found.iter().map(registration)),
        Err(error) => findings.push(Finding::refusal("clients", &error)),
    }
    Ok(findings)
}

fn registration(found: &setup::Finding) -> Finding {
    let entry = format!("{}: {} in {}", found.client, found.part, found.path.display());
    let runs = |program: &Path, fault| format!("{entry}, naming {}, {fault}", program.display());
    let fix = format!("run `{}`", found.setup_command());
    match &found.status {
        Status::Registered(other) if program().is_ok_and(|own| !is_same_file(other, &own)) => {
            Finding::warning("clients", runs(other, "which is not this taskward"), fix)
        }
        Status::Registered(_) => Finding::ok("clients", &entry),
        Status::ProgramMissing(other) => {
            Finding::problem("clients", runs(other, "which is gone or not executable"), fix)
        }
        Status::ProgramNotAbsolute(other) => {
            Finding::warning("clients", runs(other, "which a desktop's PATH may lack"), fix)
        }
        Status::Unparsable(error) => Finding::refusal("clients", error),
    }
}
