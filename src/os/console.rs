//! The terminal and the signals of a command that a person runs.

use std::{future::poll_fn, io, task::Poll};

use rustix::{
    event::{PollFd, PollFlags, poll},
    io::retry_on_intr,
    stdio::{stdin, stdout},
    termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr},
};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// The signals that ask a command to end.
pub struct Interruptions(Vec<Signal>);

impl Interruptions {
    pub fn catch() -> io::Result<Self> {
        let kinds =
            [SignalKind::interrupt, SignalKind::terminate, SignalKind::hangup, SignalKind::quit];
        kinds.into_iter().map(|kind| signal(kind())).collect::<io::Result<_>>().map(Self)
    }

    /// Ctrl-C alone. A terminal that is closed sends several hang-ups, which must not count as a second Ctrl-C.
    pub async fn next_key(&mut self) {
        self.0[0].recv().await;
    }

    pub async fn next(&mut self) {
        poll_fn(|context| match self.0.iter_mut().any(|it| it.poll_recv(context).is_ready()) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        })
        .await;
    }
}

/// Keeps the terminal in raw mode until it is dropped.
pub struct RawMode {
    saved: Termios,
    resizes: Signal,
}

impl RawMode {
    pub fn enter() -> io::Result<Self> {
        let (saved, resizes) = (tcgetattr(stdin())?, signal(SignalKind::window_change())?);
        let mut raw = saved.clone();
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        Ok(Self { saved, resizes })
    }

    /// Waits until the terminal has another size.
    pub async fn resized(&mut self) -> Option<()> {
        self.resizes.recv().await
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = tcsetattr(stdin(), OptionalActions::Now, &self.saved);
    }
}

/// Rows and columns, if the terminal knows them.
pub fn terminal_size() -> Option<(u16, u16)> {
    let size = tcgetwinsize(stdin()).ok()?;
    (size.ws_row > 0 && size.ws_col > 0).then_some((size.ws_row, size.ws_col))
}

/// Wakes those threads of this process that wait for the terminal's size to change.
pub fn raise_resize() {
    let _ = signal_hook::low_level::raise(libc::SIGWINCH);
}

/// Blocks until nobody reads standard output any more. False if that cannot be told.
pub fn wait_until_stdout_is_closed() -> bool {
    let mut output = [PollFd::from_borrowed_fd(stdout(), PollFlags::empty())];
    retry_on_intr(|| poll(&mut output, None)).is_ok()
        && output[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
}
