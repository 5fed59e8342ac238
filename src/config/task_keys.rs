//! Every key of a `[tasks.NAME]` table.

use std::sync::LazyLock;

use super::{
    keys::Keys,
    values::{
        Env, Glob, PagePath, Pattern, Period, PortValue, ProbeUrl, ProgramName, Script, Size, Text,
        add_env_files,
    },
};
use crate::task::Spec;

/// Paths are left as written, for the task file to resolve.
#[rustfmt::skip]
pub static TASK_KEYS: LazyLock<Keys<Spec>> = LazyLock::new(|| Keys::<Spec>::new()
    .key("command", "Shell text, or a list of a program and its arguments to run with no shell.",
        |spec, command| spec.command = command)
    .key("description", "What the task is for.",
        |spec, Text(text)| spec.description = text)
    .key("kind", "A service (the default) is meant to stay up; a job is meant to end.",
        |spec, kind| spec.kind = kind)
    .key("cwd", "The working directory, relative to this file. Default: this file's folder.",
        |spec, Text(path)| spec.cwd = path.unwrap_or_default().into())
    .key("env", "Variables for this task. ${VAR} and ${VAR:-default} expand.",
        |spec, Env(env)| spec.env = env)
    .key("env_file", "Files of NAME=value lines, relative to this file. Later ones win.",
        add_env_files)
    .key("port", "The port that the task listens on, \"auto\" for a free one, or a variable. Exported as PORT.",
        |spec, port| match port {
            PortValue::Given(port) => spec.port = Some(port),
            PortValue::Template(template) => spec.port_template = Some(template),
        })
    .key("ready_http", "Ready once this URL, or this path on the task's port, answers.",
        |spec, ProbeUrl(url)| spec.ready_http = url)
    .key("ready_log", "Ready once the output matches this regular expression.",
        |spec, Pattern(pattern)| spec.ready_log = pattern)
    .key("ready_command", "Ready once this shell command exits with 0.",
        |spec, Script(text)| spec.ready_command = text)
    .key("ready_timeout", "How long it may take to be ready before it is unhealthy. Default: 2m.",
        |spec, Period(span)| spec.ready_timeout = span)
    .key("health_http", "A URL, or a path on the task's port, that must keep answering.",
        |spec, ProbeUrl(url)| spec.health_http = url)
    .key("health_command", "A shell command that must keep exiting with 0.",
        |spec, Script(text)| spec.health_command = text)
    .key("health_interval", "The time between health checks. Default: 10s.",
        |spec, Period(span)| spec.health_interval = span)
    .key("depends_on", "Tasks to bring up first: services until ready, jobs until completed. With no command, the entry is a group of them.",
        |spec, names| spec.depends_on = names)
    .key("once", "As a dependency, a job does not run again after it has completed, until its definition changes.",
        |spec, once| spec.once = once)
    .key("restart", "When to start it again after it ends by itself. Default: never.",
        |spec, restart| spec.restart = restart)
    .key("max_restarts", "Restarts in a row before it is left failed. Default: 5.",
        |spec, count| spec.max_restarts = count)
    .key("watch", "Globs, relative to cwd. A change to a matching file restarts the task.",
        |spec, globs| spec.watch = non_empty(globs, |Glob(glob)| glob))
    .key("stop_signal", "The signal that asks it to stop. Default: TERM.",
        |spec, signal| spec.stop_signal = signal)
    .key("stop_timeout", "How long it may take to stop before it is killed. Default: 5s.",
        |spec, span| spec.stop_timeout = span)
    .key("stop_command", "A shell command that stops what signals cannot reach, such as a container.",
        |spec, Script(text)| spec.stop_command = text)
    .key("keep", "Names of programs that it starts for others too, and that its end leaves running.",
        |spec, names| spec.keep = non_empty(names, |ProgramName(name)| name))
    .key("timeout", "The longest that a run may last.",
        |spec, Period(span)| spec.timeout = Some(span))
    .key("idle_timeout", "Stop it after this long with no output, connection or call.",
        |spec, Period(span)| spec.idle_timeout = Some(span))
    .key("queue", "The queue, shared by all projects, in which a job waits for a slot.",
        |spec, name| spec.queue = Some(name))
    .key("memory_limit", "The most memory that its processes may use together. Past it, the run fails.",
        |spec, Size(bytes)| spec.memory_limit = Some(bytes))
    .key("pty", "Run it on a terminal instead of pipes. Default: false.",
        |spec, pty| spec.pty = pty)
    .key("autostart", "Whether a bare `up` starts it. Default: true for services, false for jobs.",
        |spec, autostart| spec.autostart = autostart)
    .key("log_limit", "The most output to keep on disk, up to the user's own limit (32MiB).",
        |spec, Size(bytes)| spec.log_limit = Some(bytes))
    .key("mask_secrets", "Whether keys, tokens and passwords in its output become [NAME]. Default: true.",
        |spec, masks: bool| spec.mask_secrets = Some(masks).filter(|_| !masks))
    .key("on_exit", "A shell command to run when a run ends.",
        |spec, Script(text)| spec.on_exit = text)
    .key("error_pattern", "A regular expression for output that means the task is broken.",
        |spec, Pattern(pattern)| spec.error_pattern = pattern)
    .key("ok_pattern", "A regular expression for output that means it works again.",
        |spec, Pattern(pattern)| spec.ok_pattern = pattern)
    .key("ignore_pattern", "A regular expression for errors that a check passes over, in output or in a page.",
        |spec, Pattern(pattern)| spec.ignore_pattern = pattern)
    .key("check_paths", "Paths that every check requests with GET, such as [\"/cart\", \"/api/items\"].",
        |spec, paths| spec.check_paths = non_empty(paths, |PagePath(path)| path))
    .key("browser", "Whether a check loads its pages in a headless browser. Default: true.",
        |spec, browser: bool| spec.browser = Some(browser).filter(|_| !browser))
    .key("host", "The host to run it on, from the user's config.toml or ~/.ssh/config.",
        |spec, Text(host)| spec.host = host)
);

/// The items of a list that were not left empty.
fn non_empty<T, U>(items: Vec<T>, content: fn(T) -> Option<U>) -> Vec<U> {
    items.into_iter().filter_map(content).collect()
}
