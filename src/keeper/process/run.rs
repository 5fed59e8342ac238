//! One run: its command, its process tree, and its standard streams.

use std::{
    cell::{Cell, RefCell},
    io,
    process::{Command, Stdio},
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{drain, input::Input, output::Output, reaper::Reaper};
use crate::{
    error::Error,
    keeper::{environment::Variables, live_task::LiveTask},
    logs::Stream,
    os::{self, PipeReader, Process, Pty, Shared, Terminal, Tree},
    secrets::Secrets,
    task::{self, Exit, Kind, Reason, Signal, Spec},
};

const PTY_ROWS: u16 = 40;
const PTY_COLUMNS: u16 = 160;

pub struct Run {
    /// The command's process, which leads its own session and group.
    pub pid: u32,
    pub process: Option<Process>,
    pub began: Instant,
    /// The definition that the run was started with.
    pub spec: Spec,
    pub variables: Variables,
    pub secrets: Arc<Secrets>,
    pub input: Input,
    pub(super) reaper: Rc<Reaper>,
    is_reaped: Cell<bool>,
    tree: RefCell<Tree>,
    task: Rc<LiveTask>,
    pty: Option<Pty>,
    stdout: Output,
    /// A terminal merges this into `stdout`.
    stderr: Option<Output>,
}

/// The keeper's ends of a command's standard streams.
struct Streams {
    input: Input,
    stdout: PipeReader,
    stderr: Option<PipeReader>,
    pty: Option<Pty>,
}

impl Run {
    pub fn spawn(task: Rc<LiveTask>, reaper: Rc<Reaper>) -> Result<Self, Reason> {
        let (spec, variables) = (task.spec().clone(), task.variables());
        let command = match &spec.command {
            task::Command::Shell(text) => variables.shell(text, &spec.cwd),
            task::Command::Argv(words) => {
                let mut command = variables.program(words.first().map_or("", |it| it), &spec.cwd);
                command.args(words.iter().skip(1));
                command
            }
        };
        let mut command = if spec.sudo { variables.as_root(&command, &spec) } else { command };
        let program = command.get_program().display().to_string();
        let failure = |cause: io::Error| {
            if spec.cwd.is_dir() {
                Reason::CannotRun { program: program.clone(), cause: cause.to_string() }
            } else {
                Reason::DirectoryGone(spec.cwd.clone())
            }
        };
        // Whatever can fail comes before the spawn, so that no process is left without an owner.
        let Streams { input, stdout, stderr, pty } =
            connect(&mut command, &spec).map_err(failure)?;
        let pid = command.spawn().map_err(failure)?.id();
        let (began, is_reaped) = (Instant::now(), Cell::new(false));
        let tree = RefCell::new(Tree::new(pid, &task.record().marker));
        let process = Process::of(pid);
        task.ownership.borrow_mut().begin_run(process.as_ref(), &spec.keep);
        let secrets = Arc::new(variables.secrets(&spec));
        let stdout = Output::new(Stream::Stdout, stdout, secrets.clone());
        let stderr = stderr.map(|pipe| Output::new(Stream::Stderr, pipe, secrets.clone()));
        Ok(Self {
            pid,
            process,
            task,
            began,
            spec,
            variables,
            secrets,
            input,
            reaper,
            is_reaped,
            tree,
            pty,
            stdout,
            stderr,
        })
    }

    /// The run's living processes, oldest first. Released programs and their descendants are none.
    pub fn members(&self) -> Vec<Process> {
        let mut ownership = self.task.ownership.borrow_mut();
        ownership.set_keep(&self.task.spec().keep);
        self.tree.borrow_mut().members(&mut ownership, &self.reaper.helper_pids())
    }

    /// The programs that the run has released, as of the last call of [`Run::members`].
    pub(super) fn shared(&self) -> Vec<Shared> {
        self.task.ownership.borrow().shared().to_vec()
    }

    /// Takes released processes back, since they are the service. Tells whether there were any.
    pub(super) fn adopt(&self, processes: &[Process]) -> bool {
        if !processes.is_empty() {
            self.task.ownership.borrow_mut().claim(processes);
            self.task.change(|record| record.adopted.extend_from_slice(processes));
        }
        !processes.is_empty()
    }

    /// Whatever the run has started to listen on its declared port is its service.
    pub(super) fn adopt_holders_of_declared_port(&self) -> bool {
        let Some(port) = self.task.record().port else { return false };
        let mut released = self.task.ownership.borrow().released();
        if released.is_empty() {
            return false;
        }
        // A shared socket counts for the first process that has it, which should be the master.
        released.sort_by(Process::by_age);
        let mut listeners = os::listeners_of(&released);
        listeners.retain(|listener| listener.address.port() == port);
        released.retain(|process| listeners.iter().any(|it| it.pid == Some(process.pid)));
        self.adopt(&released)
    }

    /// Runs a shell command with the run's directory and environment. See [`Reaper::run_capturing`].
    pub async fn run_helper(&self, text: &str, limit: Duration) -> Result<(), String> {
        let command = self.variables.shell(text, &self.spec.cwd);
        self.reaper.run_capturing(command, self.secrets.clone(), limit).await
    }

    /// The command's exit status, if it is among `reaped`. After that its pid may be reused, so
    /// this finds a status only once.
    pub fn take_exit(&self, reaped: &[(u32, Exit)]) -> Option<Exit> {
        let (_, exit) = reaped.iter().find(|(pid, _)| *pid == self.pid)?;
        if self.is_reaped.replace(true) { None } else { Some(*exit) }
    }

    /// Signals the foreground group, as a terminal would, or else every process of a daemon.
    pub fn signal_foreground(&self, signal: Signal) -> io::Result<()> {
        if self.is_reaped.get() {
            return self.members().iter().try_for_each(|member| member.signal(signal.number()));
        }
        let foreground = self.pty.as_ref().and_then(Pty::foreground_group);
        os::signal_group(foreground.unwrap_or(self.pid), signal.number())
    }

    /// Refuses input that the terminal would silently cut.
    pub fn check_line_lengths(&self, input: &[u8]) -> Result<(), Error> {
        let longest = input.split(|byte| b"\r\n".contains(byte)).map(<[u8]>::len).max();
        match self.pty.as_ref().and_then(Pty::line_limit) {
            Some(limit) if longest > Some(limit) => Err(Error::limit(format!(
                "the task's terminal takes lines of up to {limit} bytes; split the line, or run the task without pty"
            ))),
            _ => Ok(()),
        }
    }

    pub fn resize(&self, rows: u16, columns: u16) -> io::Result<()> {
        self.pty.iter().try_for_each(|pty| pty.resize(rows, columns))
    }

    /// Feeds the input and passes on the output, until all streams are closed. `on_unmasked` sees
    /// secrets too, and must keep nothing for readers.
    pub async fn transfer(
        &self,
        on_unmasked: impl Fn(Stream, &[u8]),
        on_output: impl Fn(Stream, &[u8]),
    ) {
        let stderr = async {
            let Some(stderr) = &self.stderr else { return };
            stderr.pump(&on_unmasked, &on_output).await;
        };
        tokio::join!(biased; self.stdout.pump(&on_unmasked, &on_output), stderr, self.input.feed());
    }

    /// Passes on what the ended tree has left in its pipes, and hands over those that stay open.
    pub fn drain(&self, on_output: impl Fn(Stream, &[u8])) {
        let outputs = [&self.stdout].into_iter().chain(&self.stderr);
        let still_open: Vec<_> = outputs.filter_map(|it| it.drain(&on_output)).collect();
        if let Err(cause) = drain::hand_over(&still_open, self.task.dir.store()) {
            self.task.note(format!("left a process whose output nothing reads now: {cause}"));
        }
    }
}

fn connect(command: &mut Command, spec: &Spec) -> io::Result<Streams> {
    if spec.pty {
        let (pty, theirs) = Pty::open(PTY_ROWS, PTY_COLUMNS)?;
        command.stdin(theirs.try_clone()?).stdout(theirs.try_clone()?).stderr(theirs);
        os::isolate(command, Terminal::Stdin);
        let input = Input::new(Some(os::pipe_writer(pty.handle()?)?), Terminal::Stdin);
        return Ok(Streams {
            input,
            stdout: PipeReader::new(pty.handle()?)?,
            stderr: None,
            pty: Some(pty),
        });
    }
    let ((stdout, their_stdout), (stderr, their_stderr)) = (io::pipe()?, io::pipe()?);
    command.stdin(Stdio::null()).stdout(their_stdout).stderr(their_stderr);
    os::isolate(command, Terminal::None);
    let mut stdin = None;
    // Watchers such as esbuild's exit when their stdin ends.
    if spec.kind == Kind::Service || spec.interactive {
        let (theirs, ours) = io::pipe()?;
        command.stdin(theirs);
        stdin = Some(os::pipe_writer(ours.into())?);
    }
    Ok(Streams {
        input: Input::new(stdin, Terminal::None),
        stdout: PipeReader::new(stdout.into())?,
        stderr: Some(PipeReader::new(stderr.into())?),
        pty: None,
    })
}
