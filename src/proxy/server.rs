//! The proxy's process: one thread that accepts connections and moves bytes.

use std::{convert::Infallible, io, net, rc::Rc, time::Duration};

use hyper::{header::HeaderValue, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    net::TcpListener,
    task::{LocalSet, spawn_local},
    time::sleep,
};

use super::forward::Proxy;
use crate::{
    os::{self, files::Handle},
    supervisor::{Options, Supervisor},
};

/// How often the proxy looks whether its state folder is still there.
const STATE_CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// Accepting fails while descriptors are short, and trying again at once would only spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// Becomes the proxy that [`super::start`] has started.
pub fn main() -> io::Result<()> {
    os::detach()?;
    os::raise_open_limit();
    let (ipv6, ipv4) = os::take_handles()?;
    let supervisor = Supervisor::new(Options::default()).map_err(io::Error::other)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    LocalSet::new().block_on(&runtime, async {
        let (dir, ipv4) = (supervisor.proxy_dir(), listener(ipv4)?);
        let lock = dir.become_proxy(ipv4.local_addr()?.port()).map_err(io::Error::other)?;
        let Some(lock) = lock else { return Ok(()) };
        let proxy = Rc::new(Proxy::new(supervisor));
        // On a machine without IPv6, that handle is no socket.
        for listener in listener(ipv6).into_iter().chain([ipv4]) {
            spawn_local(accept(listener, proxy.clone()));
        }
        while !dir.is_removed(&lock) {
            sleep(STATE_CHECK_INTERVAL).await;
        }
        Ok(())
    })
}

fn listener(handle: Handle) -> io::Result<TcpListener> {
    let listener = net::TcpListener::from(handle);
    listener.local_addr()?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

async fn accept(listener: TcpListener, proxy: Rc<Proxy>) {
    loop {
        let Ok((stream, peer)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let Ok(peer) = HeaderValue::try_from(peer.ip().to_string()) else { continue };
        let proxy = proxy.clone();
        let service = service_fn(move |request| {
            let answer = proxy.clone().answer(request, peer.clone());
            async { Ok::<_, Infallible>(answer.await) }
        });
        let mut http = http1::Builder::new();
        // Names of headers have no case, but some clients know only the usual one.
        http.title_case_headers(true);
        spawn_local(http.serve_connection(TokioIo::new(stream), service).with_upgrades());
    }
}
