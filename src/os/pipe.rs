//! A parent's ends of the pipes, or of the terminal, of a child. None of them blocks.

use std::{
    fs::File,
    io::{self, ErrorKind},
    mem::MaybeUninit,
    os::fd::AsFd,
    path::Path,
    process::{Command, Stdio},
};

use tokio::net::unix::pipe::Receiver;
pub use tokio::net::unix::pipe::Sender as PipeWriter;

use super::{files::Handle, native, raw};

pub fn pipe_writer(handle: Handle) -> io::Result<PipeWriter> {
    rustix::io::ioctl_fionbio(&handle, true)?;
    // The checked form refuses a terminal, which reads and writes as a pipe does.
    PipeWriter::from_owned_fd_unchecked(handle)
}

/// Runs `program` in a session of its own, with `socket` as its descriptors 3 and 4, where a
/// browser reads commands and writes answers.
pub fn command_with_debugging_pipe(program: &Path, socket: Handle) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", r#"exec "$0" "$@" 3<&0 4>&0 </dev/null"#]).arg(program);
    command.stdin(socket).stdout(Stdio::null());
    raw::isolate(&mut command, raw::Terminal::None);
    command
}

/// Reads and drops all that comes through a pipe or a terminal, until its writers have closed it.
pub fn discard_until_closed(handle: Handle) {
    let _ = rustix::io::ioctl_fionbio(&handle, false);
    // A terminal reports its end as an error.
    let _ = io::copy(&mut File::from(handle), &mut io::sink());
}

pub struct PipeReader(Receiver);

impl PipeReader {
    pub fn new(handle: Handle) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&handle, true)?;
        Receiver::from_owned_fd_unchecked(handle).map(Self)
    }

    /// Waits for bytes and passes them to `consume`. Gives their number, which is 0 at the end.
    pub async fn read(&self, buffer: &mut ReadBuffer, consume: impl FnOnce(&[u8])) -> usize {
        while self.0.readable().await.is_ok() {
            match self.0.try_io(|| Ok(rustix::io::read(&self.0, buffer.space())?.0)) {
                Ok(chunk @ [_, ..]) => {
                    consume(chunk);
                    return chunk.len();
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                // A terminal reports its end as an error.
                _ => break,
            }
        }
        0
    }

    /// Reads what is there now, even if the runtime has not yet seen it arrive.
    pub fn read_now(&self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::io::read(&self.0, buffer)?)
    }

    pub fn handle(&self) -> io::Result<Handle> {
        self.0.as_fd().try_clone_to_owned()
    }

    /// Lets the pipe hold more, where the system can, so that heavy output takes fewer wake-ups.
    pub fn enlarge(&self) {
        native::enlarge_pipe(self.0.as_fd());
    }
}

/// It is left uninitialised, so it takes only as much memory as the largest read has filled.
#[derive(Default)]
pub struct ReadBuffer(Vec<u8>);

impl ReadBuffer {
    /// The space is aligned to a page. A large allocation begins 16 bytes into one, and AMD's
    /// processors copy a pipe's pages to such an address several times slower.
    fn space(&mut self) -> &mut [MaybeUninit<u8>] {
        const SIZE: usize = 512 * 1024;
        const PAGE: usize = 4096;
        self.0.reserve_exact(SIZE + PAGE);
        let start = self.0.as_ptr().addr().wrapping_neg() % PAGE;
        &mut self.0.spare_capacity_mut()[start..start + SIZE]
    }
}
