//! A command that is still running, on a pipe or on a terminal of its own.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::fd::OwnedFd,
    process::{Child, Command, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
};

use rustix::{
    fs::{Mode, OFlags, open},
    process::Signal,
    pty::{grantpt, ptsname, unlockpt},
    termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize},
};

use super::beside;
use crate::support::{PATIENCE, World, eventually, signal};

pub struct Running {
    child: Child,
    input: Option<File>,
    chunks: Receiver<Vec<u8>>,
    output: Vec<u8>,
    /// How much of the output earlier expectations have passed.
    passed: usize,
}

impl Running {
    /// With both outputs in one pipe.
    pub fn piped(world: &World, arguments: &[&str]) -> Self {
        let (reader, writer) = io::pipe().unwrap();
        let mut command = world.command(arguments);
        command.stdin(Stdio::piped()).stdout(writer.try_clone().unwrap()).stderr(writer);
        let mut child = command.spawn().unwrap();
        let input = OwnedFd::from(child.stdin.take().unwrap()).into();
        Self::new(child, input, reader)
    }

    pub fn on_terminal(world: &World, arguments: &[&str]) -> Self {
        Self::on_terminal_with(world, |command| command.arg("taskward").args(arguments))
    }

    /// `finish` adds the program and its arguments.
    pub fn on_terminal_with(
        world: &World,
        finish: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Self {
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let master = File::from(open("/dev/ptmx", flags, Mode::empty()).unwrap());
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let path = ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
        let slave = open(&path, flags, Mode::empty()).unwrap();
        set_size(&master, 30, 100);
        // A session's leader makes the terminal its own by opening it.
        let mut command = beside(world, "fixture");
        command.args(["setsid", "sh", "-c", r#"exec "$@" <>"$0" >&0 2>&0"#, &path]);
        let child = finish(command.env("TERM", "xterm").stdin(slave)).spawn().unwrap();
        Self::new(child, master.try_clone().unwrap(), master)
    }

    fn new(child: Child, input: File, mut output: impl Read + Send + 'static) -> Self {
        let (sender, chunks) = mpsc::channel();
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut buffer) {
                let _ = sender.send(buffer[..length].to_vec());
            }
        });
        Self { child, input: Some(input), chunks, output: Vec::new(), passed: 0 }
    }

    /// Waits for `text` to appear after what was last expected.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> &mut Self {
        loop {
            if let Some(at) = memchr::memmem::find(&self.output[self.passed..], text.as_bytes()) {
                self.passed += at + text.len();
                return self;
            }
            match self.chunks.recv_timeout(PATIENCE) {
                Ok(chunk) => self.output.extend(chunk),
                Err(_) => panic!("no {text:?} in {:?}", String::from_utf8_lossy(&self.output)),
            }
        }
    }

    pub fn send(&mut self, keys: &str) -> &mut Self {
        self.input.as_ref().unwrap().write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn close_input(&mut self) {
        self.input = None;
    }

    pub fn signal(&self, which: Signal) {
        signal(self.child.id(), which);
    }

    pub fn resize(&self, rows: u16, columns: u16) {
        set_size(self.input.as_ref().unwrap(), rows, columns);
    }

    pub fn is_raw(&self) -> bool {
        let modes = tcgetattr(self.input.as_ref().unwrap()).unwrap().local_modes;
        !modes.contains(LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG)
    }

    /// The exit status, and all of the output.
    #[track_caller]
    pub fn finish(&mut self) -> (i32, String) {
        eventually("the command ends", || self.child.try_wait().unwrap().is_some());
        self.output.extend(self.chunks.iter().flatten());
        let code = self.child.wait().unwrap().code().unwrap();
        (code, String::from_utf8_lossy(&self.output).into_owned())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn set_size(master: &File, rows: u16, columns: u16) {
    let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    tcsetwinsize(master, size).unwrap();
}
