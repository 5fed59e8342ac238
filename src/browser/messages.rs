//! What a caller and the helper say to each other: one line of JSON each way on a connection.
//!
//! ```text
//! browser/VERSION/sock      the helper's socket
//!                 lock      held by whoever is starting the helper
//!                 profiles  names the temporary folder that holds the browser's profile
//! ```

use std::{io, path::PathBuf};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::report::PageRequest;
use crate::{os::Socket, store::Store};

/// The second argument of the helper.
pub const HELPER_ARGUMENT: &str = "browser";
pub const SOCKET: &str = "sock";

/// `programs` are the browsers that the caller accepts, the best first.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Answered with a `Result<PageReport, Unavailable>`. Closing the connection cancels it.
    Load { programs: Vec<PathBuf>, page: PageRequest },
    /// Not answered.
    WarmUp { programs: Vec<PathBuf>, project: PathBuf },
    /// Answered with [`Running`].
    Status,
}

#[derive(Serialize, Deserialize)]
pub struct Running {
    pub helper_pid: u32,
    /// The browser, unless none has started.
    pub program: Option<PathBuf>,
}

/// Each version has its own helper, so these messages need not stay compatible.
pub fn helper_dir(store: &Store) -> PathBuf {
    store.root().join("browser").join(env!("CARGO_PKG_VERSION"))
}

pub async fn send(socket: &mut Socket, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    socket.write_all(&line).await
}

pub async fn receive<T: DeserializeOwned>(socket: &mut Socket) -> io::Result<T> {
    let mut line = String::new();
    BufReader::new(socket).read_line(&mut line).await?;
    Ok(serde_json::from_str(&line)?)
}
