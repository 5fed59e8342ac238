//! The functions of `jobs.sh`, called over a session.

use std::{path::PathBuf, time::Duration};

use memchr::memmem;
use tokio::time::{Instant, sleep};

use super::job::{Job, Key, Meta};
use crate::{
    error::{Error, Result, excerpt},
    remote::session::{Session, SessionError},
    task::{EnvValue, Signal, Spec},
};

pub const JOBS_SCRIPT: &str = include_str!("jobs.sh");
/// Two runs of two streams, each with four segments that may run over by half.
const SEGMENTS_PER_LIMIT: u64 = 24;
const MAX_BLOCK_BYTES: u64 = 64 * 1024;
const MIN_STOP_POLL: Duration = Duration::from_millis(20);
const MAX_STOP_POLL: Duration = Duration::from_millis(250);

pub struct Shell<'a>(pub &'a mut Session);

/// A call's place on the host.
pub struct Location {
    pub directory: PathBuf,
    pub project: PathBuf,
}

/// What a stop came to.
pub struct StopOutcome {
    pub was_alive: bool,
    pub forced: bool,
    /// The pids that it could not end.
    pub stuck: String,
}

impl Shell<'_> {
    pub async fn locate(
        &mut self,
        dir: Option<&str>,
        cwd: Option<&str>,
    ) -> Result<Location, SessionError> {
        let steps = [dir, cwd].map(|step| step.filter(|it| !it.is_empty()).unwrap_or("."));
        // `cd -` would mean the last directory.
        let word = |step: &str| path_word(if step == "-" { "./-" } else { step });
        let fields = self.texts(&format!("locate {} {}", word(steps[0]), word(steps[1]))).await?;
        match &fields[..] {
            [_, _, directory, project] => {
                Ok(Location { directory: directory.into(), project: project.into() })
            }
            _ => {
                let shown = excerpt(steps[usize::from(!fields.is_empty())], 400);
                let message =
                    format!("the directory {shown:?} cannot be entered; name one that exists");
                Err(Error::invalid(message).into())
            }
        }
    }

    /// The jobs with such a key, each with the runs that are kept of it.
    pub async fn jobs(&mut self, key: &Key) -> Result<Vec<Job>, SessionError> {
        Ok(Job::parse_all(&self.texts(&format!("show {}", quote(&key.pattern()))).await?))
    }

    /// Starts a run in `folder`, unless somebody else has.
    pub async fn start(
        &mut self,
        folder: &str,
        meta: &Meta,
        spec: &Spec,
        log_limit: u64,
    ) -> Result<(), SessionError> {
        let segment = (log_limit / SEGMENTS_PER_LIMIT).max(2);
        let block = MAX_BLOCK_BYTES.min(segment / 2);
        let timeout = spec.timeout.map(|it| whole_secs(it.duration())).unwrap_or_default();
        let runner = format!(
            "{JOBS_SCRIPT}job=$root/{folder} segment={segment} block={block} batch={}\nkeep {} '{timeout}' </dev/null",
            segment / 2 / block,
            quote(&launcher(folder, meta, spec))
        );
        let sudo = if spec.sudo { "sudo yes\n" } else { "" };
        let facts = format!("{sudo}token {}\nmeta {}", meta.request, serde_json::json!(meta));
        let fields =
            self.texts(&format!("start {folder} {} {}", quote(&facts), quote(&runner))).await?;
        let fault = "cannot write to ~/.local/state/taskward; free some space, or make it writable";
        if fields.is_empty() { Err(Error::internal(fault).into()) } else { Ok(()) }
    }

    pub async fn stop(
        &mut self,
        folder: &str,
        signal: Signal,
    ) -> Result<StopOutcome, SessionError> {
        let signal = signal.to_string().replacen("SIG", "", 1);
        let folder = quote(folder);
        let begun = self.texts(&format!("stop {folder} {signal}")).await?;
        let [was_alive, sweeper] = &begun[..] else {
            return Err(Error::internal("the host's shell could not begin the stop").into());
        };
        let began = Instant::now();
        loop {
            sleep((began.elapsed() / 4).clamp(MIN_STOP_POLL, MAX_STOP_POLL)).await;
            let outcome = self.texts(&format!("stopped {folder} {}", quote(sweeper))).await?;
            if let [forced, stuck] = &outcome[..] {
                let (was_alive, forced) = (!was_alive.is_empty(), !forced.is_empty());
                return Ok(StopOutcome { was_alive, forced, stuck: stuck.trim().into() });
            }
        }
    }

    pub async fn remove(&mut self, folders: &[String]) -> Result<(), SessionError> {
        let words = folders.iter().map(|folder| quote(folder)).collect::<Vec<_>>().join(" ");
        if !words.is_empty() {
            self.call(&format!("remove {words}")).await?;
        }
        Ok(())
    }

    /// The fields that `command` prints. The shell has read all of it before it runs any.
    pub async fn call(&mut self, command: &str) -> Result<Vec<Vec<u8>>, SessionError> {
        self.0.send(command_text(command, &self.0.mark).as_bytes()).await?;
        let reply = self.0.read_until(reply_end(&self.0.mark).as_bytes()).await?;
        let separator = format!("{}:", self.0.mark);
        let starts: Vec<_> = memmem::find_iter(&reply, &separator).chain([reply.len()]).collect();
        Ok(starts.windows(2).map(|at| reply[at[0] + separator.len()..at[1]].to_vec()).collect())
    }

    async fn texts(&mut self, command: &str) -> Result<Vec<String>, SessionError> {
        let fields = self.call(command).await?;
        Ok(fields.iter().map(|field| String::from_utf8_lossy(field).into_owned()).collect())
    }
}

/// What makes a shell run `command`, and then print [`reply_end`]. It ends in [`command_end`].
pub fn command_text(command: &str, mark: &str) -> String {
    format!("{{ {command}; }} </dev/null 2>/dev/null; {}", command_end(mark))
}

pub fn command_end(mark: &str) -> String {
    format!("printf %s. {mark}\n")
}

pub fn reply_end(mark: &str) -> String {
    format!("{mark}.")
}

/// The script of the shell that becomes the job. It arrives on a pipe, so no value is on disk.
fn launcher(folder: &str, meta: &Meta, spec: &Spec) -> String {
    let is_identifier = |name: &str| {
        !name.starts_with(|c: char| c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let (mut exports, mut others) = (String::new(), String::new());
    for (name, value) in &spec.env {
        let EnvValue::Literal(value) = value else { continue };
        let assignments = if is_identifier(name) { &mut exports } else { &mut others };
        assignments.push_str(&format!(" {}", quote(&format!("{name}={value}"))));
    }
    // The programs are looked up before the job's own PATH applies.
    let mut words = String::new();
    if !others.is_empty() {
        words += &format!("\"$(command -v env)\" --{others} ");
    }
    if spec.sudo {
        let kept = spec.env.keys().map(|name| quote(&format!("--preserve-env={name}")) + " ");
        words += &format!("\"$(command -v sudo || echo sudo)\" -n {}-- ", String::from_iter(kept));
    }
    format!(
        "{JOBS_SCRIPT}{{\njob=$root/{folder}\nenlist\ncd -- {} || exit\n\
         set -- {words}\"$(command -v bash || command -v sh)\" -c -- {}\n\
         export PYTHONUNBUFFERED=1{exports} TASKWARD_JOB={}\nexec \"$@\" </dev/null\n}}",
        quote(&spec.cwd.to_string_lossy()),
        quote(&spec.command.to_string()),
        meta.request
    )
}

/// POSIX `sleep` takes no fraction.
fn whole_secs(length: Duration) -> String {
    length.as_secs_f64().ceil().to_string()
}

/// One word that means exactly `text`. A shell cannot be given a NUL byte at all.
fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''").replace('\0', "\u{fffd}"))
}

/// Like [`quote`], but a leading `~` is the home folder there.
pub fn path_word(path: &str) -> String {
    match path.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')) {
        Some(rest) => format!("\"$HOME\"{}", quote(rest)),
        None => quote(path),
    }
}
