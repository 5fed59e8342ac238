//! Signal numbers and names, and the signals that a keeper receives.

use std::io;

use signal_hook::consts::{SIGCHLD, SIGHUP, SIGXFSZ};
pub use signal_hook::{
    consts::{SIGCONT, SIGINT, SIGKILL, SIGQUIT, SIGTERM},
    low_level::signal_name,
};
use tokio::io::AsyncReadExt;

use super::socket::{Socket, socket_pair};

/// Receives a set of signals, which then no longer have their default effect.
pub struct SignalListener(Socket);

impl SignalListener {
    /// For the end of a child. It also takes two signals that must not end a keeper: a hang-up,
    /// and the one for a log that has grown past `ulimit -f`.
    pub fn child_exits() -> io::Result<Self> {
        Self::new(&[SIGCHLD, SIGHUP, SIGXFSZ])
    }

    /// For requests that this process end.
    pub fn termination() -> io::Result<Self> {
        Self::new(&[SIGTERM, SIGINT])
    }

    /// Waits for one or more signals. `None` if no more can come.
    pub async fn next(&mut self) -> Option<()> {
        matches!(self.0.read(&mut [0; 64]).await, Ok(1..)).then_some(())
    }

    fn new(signals: &[i32]) -> io::Result<Self> {
        let (reader, writer) = socket_pair()?;
        for &signal in signals {
            signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?;
        }
        Ok(Self(reader))
    }
}
