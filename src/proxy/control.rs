//! Starting and stopping the proxy's process.

use std::{
    io::{self, ErrorKind},
    net::{Ipv4Addr, Ipv6Addr, TcpListener},
    time::Duration,
};

use tokio::time::{sleep, timeout};

use crate::{
    error::{Error, ErrorCode, Result},
    os,
    supervisor::{ProxyRecord, Supervisor},
};

pub const DEFAULT_PORT: u16 = 8276;
const PATIENCE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(5);
/// A proxy that was just killed keeps its port for a moment, and a free port may be taken for IPv6.
const BIND_ATTEMPTS: usize = 20;

/// Starts the proxy, and says whether that was needed. Port 0 picks a free one.
pub async fn start(supervisor: &Supervisor, port: Option<u16>) -> Result<(ProxyRecord, bool)> {
    let dir = supervisor.proxy_dir();
    let _lock = dir.lock().await?;
    if let Some(running) = dir.running() {
        return match port.is_none_or(|port| [0, running.port].contains(&port)) {
            true => Ok((running, false)),
            false => Err(Error::invalid(format!(
                "the proxy is running on port {}; run `taskward proxy stop` first",
                running.port
            ))),
        };
    }
    // The ports are bound here, so that a failure has someone to tell.
    let (ipv4, ipv6) = listen(port.unwrap_or(DEFAULT_PORT)).await?;
    dir.forget();
    let failure = |cause| Error::io("start the proxy", &cause);
    let mut command = os::detached_command().map_err(failure)?;
    command.arg(super::ARGUMENT).envs(supervisor.folder_variables());
    os::spawn_detached(command, ipv6.map(Into::into), ipv4.into()).map_err(failure)?;
    let running = poll(|| dir.running()).await.ok_or_else(|| {
        Error::internal("the proxy did not come up in 10 s; `taskward doctor` may show why")
    })?;
    Ok((running, true))
}

/// Ends the proxy, and says whether it was running. No task is touched.
pub async fn stop(supervisor: &Supervisor) -> Result<bool> {
    let dir = supervisor.proxy_dir();
    if dir.last_started().is_none() {
        return Ok(false);
    }
    let _lock = dir.lock().await?;
    let running = dir.running();
    if let Some(ProxyRecord { process, .. }) = &running {
        // It has nothing to save, and this signal also ends one that is suspended.
        process.signal(os::SIGKILL).map_err(|cause| Error::io("stop the proxy", &cause))?;
        poll(|| (!dir.is_alive() && !process.is_alive()).then_some(())).await.ok_or_else(|| {
            Error::internal(
                "the proxy did not end; if this shell is in a sandbox, run the command outside it",
            )
        })?;
    }
    dir.forget();
    Ok(running.is_some())
}

async fn poll<T>(probe: impl Fn() -> Option<T>) -> Option<T> {
    let polling = async {
        loop {
            match probe() {
                Some(found) => return found,
                None => sleep(POLL).await,
            }
        }
    };
    timeout(PATIENCE, polling).await.ok()
}

async fn listen(port: u16) -> Result<(TcpListener, Option<TcpListener>)> {
    for _ in 0..BIND_ATTEMPTS {
        match bind_loopback(port) {
            Ok(listeners) => return Ok(listeners),
            Err(cause) if cause.kind() == ErrorKind::AddrInUse => sleep(POLL).await,
            Err(cause) => {
                let message = format!("cannot listen on port {port}: {cause}; give another --port");
                return Err(Error::invalid(message));
            }
        }
    }
    let holder = os::port_holder(port, &os::LOCALHOST);
    let holder = holder.map(|it| format!(" by {} (pid {})", it.name(), it.pid)).unwrap_or_default();
    let message = format!("port {port} is in use{holder}; give another --port");
    Err(Error::new(ErrorCode::PortInUse, message))
}

/// A browser tries both families, so another program must not have the port in either.
fn bind_loopback(port: u16) -> io::Result<(TcpListener, Option<TcpListener>)> {
    let ipv4 = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    match TcpListener::bind((Ipv6Addr::LOCALHOST, ipv4.local_addr()?.port())) {
        Err(cause) if cause.kind() == ErrorKind::AddrInUse => Err(cause),
        ipv6 => Ok((ipv4, ipv6.ok())),
    }
}
