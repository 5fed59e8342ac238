//! One run: its command, its process tree, and its standard streams.

use std::{
    cell::{Cell, RefCell},
    io,
    process::{Command, Stdio},
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{drain, input::Input, output::Output, reaper::Reaper, terminal};
use crate::{
    error::Error,
    keeper::{environment::Variables, live_task::LiveTask},
    logs::{Content, Stream},
    os::{self, PipeReader, Process, Pty, Shared, Terminal, Tree},
    secrets::Secrets,
    task::{Exit, Kind, Reason, Signal, Spec},
    terminal::{HoldSize, Size},
};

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
    pub(super) tree: RefCell<Tree>,
    task: Rc<LiveTask>,
    terminal: Option<Box<terminal::Terminal>>,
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
        let command = variables.command(&spec.command, &spec.cwd);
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
        let marker_file = os::open_marker_file(&task.record().marker);
        let pid = command.spawn().map_err(failure)?.id();
        drop(marker_file);
        let (began, is_reaped) = (Instant::now(), Cell::new(false));
        let tree = RefCell::new(Tree::new(pid, &task.record().marker));
        let process = Process::of(pid);
        task.ownership.borrow_mut().begin_run(process.as_ref(), &spec.keep);
        let secrets = Arc::new(variables.secrets(&spec));
        let stdout = Output::new(Stream::Stdout, stdout, secrets.clone());
        let stderr = stderr.map(|pipe| Output::new(Stream::Stderr, pipe, secrets.clone()));
        let terminal = pty.map(|pty| Box::new(terminal::Terminal::new(pty, task.clone())));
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
            terminal,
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
        let foreground = self.pty().and_then(Pty::foreground_group);
        os::signal_group(foreground.unwrap_or(self.pid), signal.number())
    }

    /// Refuses input that the terminal would silently cut.
    pub fn check_line_lengths(&self, input: &[u8]) -> Result<(), Error> {
        let longest = input.split(|byte| b"\r\n".contains(byte)).map(<[u8]>::len).max();
        match self.pty().and_then(Pty::line_limit) {
            Some(limit) if longest > Some(limit) => Err(Error::limit(format!(
                "the task's terminal takes lines of up to {limit} bytes; split the line, or run the task without pty"
            ))),
            _ => Ok(()),
        }
    }

    fn pty(&self) -> Option<&Pty> {
        self.terminal.as_ref().map(|terminal| &terminal.pty)
    }

    pub fn resize(&self, rows: u16, columns: u16) -> io::Result<()> {
        let change = self.terminal.as_ref().zip(Size::new(rows, columns));
        change.map_or(Ok(()), |(terminal, size)| terminal.resize(size))
    }

    pub fn hold_size(&self, connection: u64, hold: HoldSize) -> io::Result<()> {
        self.terminal.as_ref().map_or(Ok(()), |terminal| terminal.hold_size(connection, hold))
    }

    pub fn release_size(&self, connection: u64) -> io::Result<()> {
        self.terminal.as_ref().map_or(Ok(()), |terminal| terminal.release_size(connection))
    }

    /// Feeds the input and logs the output. `scan` gets the output with its secrets, and must keep
    /// nothing for readers. It also gets the rows that appear on a full screen.
    pub async fn transfer(&self, scan: impl Fn(Stream, &[u8])) {
        let scan_rows = |rows: &[u8]| scan(Stream::Stdout, &[b"\n", rows].concat());
        let accept = |stream, chunk: &[u8]| self.accept(stream, chunk, &scan_rows);
        let stderr = async {
            let Some(stderr) = &self.stderr else { return };
            stderr.pump(&scan, &accept).await;
        };
        let transcript = async {
            let Some(terminal) = &self.terminal else { return };
            Box::pin(terminal.transcribe(&scan_rows)).await;
        };
        let stdout = self.stdout.pump(&scan, &accept);
        tokio::join!(biased; stdout, stderr, self.input.feed(), transcript);
    }

    /// The one way by which output, once it is masked, reaches the log and the terminal.
    fn accept(&self, stream: Stream, chunk: &[u8], on_rows: &impl Fn(&[u8])) {
        match &self.terminal {
            Some(terminal) => self.input.answer(&terminal.show(chunk, on_rows)),
            None => self.task.append_output(Content::Lines, stream, chunk),
        }
    }

    /// Logs what the ended tree has left in its pipes, and hands over those that stay open.
    pub fn drain(&self) {
        let accept = |stream, chunk: &[u8]| self.accept(stream, chunk, &|_| {});
        let outputs = [&self.stdout].into_iter().chain(&self.stderr);
        let still_open: Vec<_> = outputs.filter_map(|it| it.drain(accept)).collect();
        self.terminal.iter().for_each(|terminal| terminal.close());
        if let Err(cause) = drain::hand_over(&still_open, self.task.dir.store()) {
            self.task.note(format!("left a process whose output nothing reads now: {cause}"));
        }
    }
}

fn connect(command: &mut Command, spec: &Spec) -> io::Result<Streams> {
    if spec.pty {
        let (pty, theirs) = Pty::open(Size::DEFAULT.rows.get(), Size::DEFAULT.columns.get())?;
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
