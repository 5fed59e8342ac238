//! One run: its command, its process tree, and the capture of its output.

use std::{
    cell::{Cell, RefCell},
    io::{self, ErrorKind},
    os::fd::{AsFd, OwnedFd},
    process::Command,
    rc::Rc,
    time::Instant,
};

use tokio::{
    net::unix::pipe::{Receiver, Sender},
    task::{JoinSet, yield_now},
};

use super::{
    buffer::Buffer, clues::Clues, driver::Keeper, environment::Variables, input::Input,
    readiness::Attention,
};
use crate::{
    error::Error,
    logs::Stream,
    os::{self, Process, Pty, Terminal, Tree},
    task::{self, Kind, Reason, Signal, Spec},
};

const PTY_ROWS: u16 = 40;
const PTY_COLUMNS: u16 = 160;
/// Half of a usual pipe. With this much waiting, the task is about to be held up.
const FLOOD: usize = 32 * 1024;
/// A writer that is not ours may hold the pipe, and must not keep the run from ending.
const LONGEST_DRAIN: usize = 16 << 20;

pub struct Run {
    /// The command's process, which leads its own session and group.
    pub pid: u32,
    pub began: Instant,
    /// As it was at the start. The way to stop a run goes with the run.
    pub spec: Spec,
    pub variables: Variables,
    pub input: Input,
    pub clues: RefCell<Clues>,
    pub attention: Attention,
    is_reaped: Cell<bool>,
    tree: RefCell<Tree>,
    terminal: Option<OwnedFd>,
    outputs: Vec<Output>,
    pumps: RefCell<JoinSet<()>>,
}

struct Output {
    stream: Stream,
    source: Receiver,
}

/// The keeper's ends of a command's standard streams.
struct Ends {
    stdin: Option<OwnedFd>,
    outputs: Vec<(Stream, OwnedFd)>,
    terminal: Option<OwnedFd>,
}

impl Run {
    pub fn spawn(keeper: &Rc<Keeper>) -> Result<Rc<Self>, Reason> {
        let (spec, variables) = (keeper.spec().clone(), keeper.variables());
        let command = match &spec.command {
            task::Command::Shell(text) => variables.shell(text, &spec.cwd),
            task::Command::Argv(words) => {
                let mut command = variables.program(words.first().map_or("", |it| it), &spec.cwd);
                command.args(words.iter().skip(1));
                command
            }
        };
        let command = if spec.sudo { variables.as_root(&command, &spec) } else { command };
        let program = command.get_program().display().to_string();
        let run = Self::start(command, spec, variables, &keeper.record().marker);
        let run = Rc::new(run.map_err(|cause| match &keeper.spec().cwd {
            cwd if !cwd.is_dir() => Reason::DirectoryGone(cwd.clone()),
            _ => Reason::CannotRun { program, cause: cause.to_string() },
        })?);
        let mut pumps = JoinSet::new();
        for index in 0..run.outputs.len() {
            pumps.spawn_local(run.clone().pump(keeper.clone(), index));
        }
        let feeder = run.clone();
        pumps.spawn_local(async move { feeder.input.feed().await });
        run.pumps.replace(pumps);
        Ok(run)
    }

    /// Whatever can fail comes before the spawn, so that no process is left without an owner.
    fn start(
        mut command: Command,
        spec: Spec,
        variables: Variables,
        marker: &str,
    ) -> io::Result<Self> {
        let Ends { stdin, outputs, terminal } = connect(&mut command, &spec)?;
        // "Unchecked" admits a terminal, which reads and writes as a pipe does.
        let outputs = outputs.into_iter().map(|(stream, fd)| {
            Ok(Output { stream, source: Receiver::from_owned_fd_unchecked(nonblocking(fd)?)? })
        });
        let outputs = outputs.collect::<io::Result<_>>()?;
        let stdin =
            stdin.map(|fd| Sender::from_owned_fd_unchecked(nonblocking(fd)?)).transpose()?;
        let pid = command.spawn()?.id();
        Ok(Self {
            pid,
            began: Instant::now(),
            input: Input::new(stdin, if spec.pty { Terminal::Stdin } else { Terminal::None }),
            clues: RefCell::new(Clues::new(&spec)),
            attention: Attention::new(spec.kind),
            is_reaped: Cell::new(false),
            tree: RefCell::new(Tree::new(pid, marker)),
            terminal,
            outputs,
            pumps: RefCell::default(),
            spec,
            variables,
        })
    }

    pub fn members(&self, keeper: &Keeper) -> Vec<Process> {
        self.tree.borrow_mut().members(&keeper.children.helper_pids())
    }

    /// A shell command with the run's directory and environment.
    pub fn helper(&self, text: &str) -> Command {
        self.variables.shell(text, &self.spec.cwd)
    }

    /// Once the command is reaped, its pid may be anybody's.
    pub fn is_command(&self, pid: u32) -> bool {
        pid == self.pid && !self.is_reaped.get()
    }

    pub fn note_command_reaped(&self) {
        self.is_reaped.set(true);
    }

    /// Signals what a terminal would: the foreground group. A daemon has only its processes.
    pub fn signal_foreground(&self, keeper: &Keeper, signal: Signal) -> io::Result<()> {
        let foreground = self.terminal.as_ref().and_then(|it| os::foreground_group(it.as_fd()));
        if self.is_reaped.get() {
            self.members(keeper).iter().try_for_each(|member| member.signal(signal.number()))
        } else {
            os::signal_group(foreground.unwrap_or(self.pid), signal.number())
        }
    }

    /// Refuses input that the terminal would silently cut.
    pub fn check_line_lengths(&self, input: &[u8]) -> Result<(), Error> {
        let longest = input.split(|byte| b"\r\n".contains(byte)).map(<[u8]>::len).max();
        match self.terminal.as_ref().and_then(|it| os::line_limit(it.as_fd())) {
            Some(limit) if longest > Some(limit) => Err(Error::limit(format!(
                "the task's terminal takes lines of up to {limit} bytes; split the line, or run the task without pty"
            ))),
            _ => Ok(()),
        }
    }

    pub fn resize(&self, rows: u16, columns: u16) -> io::Result<()> {
        self.terminal.iter().try_for_each(|terminal| os::resize(terminal.as_fd(), rows, columns))
    }

    /// Takes in what the ended tree has left in its pipes, and stops reading them.
    pub fn drain(&self, keeper: &Keeper) {
        self.pumps.take();
        let mut buffer = [0; 4096];
        for output in &self.outputs {
            for _ in 0..LONGEST_DRAIN / buffer.len() {
                // Past the runtime, which may not have heard of these bytes yet.
                let Ok(count @ 1..) = rustix::io::read(&output.source, &mut buffer) else { break };
                keeper.capture(output.stream, &buffer[..count]);
            }
        }
    }

    async fn pump(self: Rc<Self>, keeper: Rc<Keeper>, index: usize) {
        let Output { stream, source } = &self.outputs[index];
        let (mut buffer, mut is_wide) = (Buffer::default(), false);
        while source.readable().await.is_ok() {
            let chunk = match source.try_io(|| buffer.read(source)) {
                Ok(chunk @ [_, ..]) => chunk,
                Err(error) if error.kind() == ErrorKind::WouldBlock => continue,
                // The end of a pipe, or the error that marks the end of a terminal.
                _ => return,
            };
            keeper.capture(*stream, chunk);
            let is_clue = self.clues.borrow_mut().scan(*stream, chunk);
            self.attention.note_output(is_clue);
            if chunk.len() >= FLOOD && !std::mem::replace(&mut is_wide, true) {
                os::widen_pipe(source.as_fd());
            }
            // A flood on one stream must not starve the other, or the socket.
            yield_now().await;
        }
    }
}

fn nonblocking(fd: OwnedFd) -> io::Result<OwnedFd> {
    rustix::io::ioctl_fionbio(&fd, true)?;
    Ok(fd)
}

fn connect(command: &mut Command, spec: &Spec) -> io::Result<Ends> {
    if spec.pty {
        let Pty { master, slave } = Pty::open(PTY_ROWS, PTY_COLUMNS)?;
        command.stdin(slave.try_clone()?).stdout(slave.try_clone()?).stderr(slave);
        os::isolate(command, Terminal::Stdin);
        let outputs = vec![(Stream::Stdout, master.try_clone()?)];
        return Ok(Ends { stdin: Some(master.try_clone()?), outputs, terminal: Some(master) });
    }
    let ((stdout, their_stdout), (stderr, their_stderr)) = (io::pipe()?, io::pipe()?);
    command.stdin(std::process::Stdio::null()).stdout(their_stdout).stderr(their_stderr);
    os::isolate(command, Terminal::None);
    let mut stdin = None;
    // Watchers such as esbuild's exit when their stdin ends.
    if spec.kind == Kind::Service || spec.interactive {
        let (theirs, ours) = io::pipe()?;
        command.stdin(theirs);
        stdin = Some(ours.into());
    }
    let outputs = vec![(Stream::Stdout, stdout.into()), (Stream::Stderr, stderr.into())];
    Ok(Ends { stdin, outputs, terminal: None })
}
