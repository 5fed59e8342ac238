//! Accepts connections, and limits their number and how slow they may be.

use std::{convert::Infallible, io::ErrorKind, net::SocketAddr, sync::Arc, time::Duration};

use axum::{Router, extract::Request};
use hyper::{
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, copy, sink},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_io_timeout::TimeoutWriter;

use super::tls::Acceptor;
use crate::error::{Error, ErrorCode, Result};

const MAX_CONNECTIONS: usize = 512;
/// For a TLS handshake, and for each request's head. It also ends an idle connection.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEAD_BYTES: usize = 64 << 10;
/// How long a client may leave an answer unread.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
/// Accepting fails while descriptors are short, and trying again at once would only spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
/// How many of the surplus connections are told why they are closed, and how long each is given.
const MAX_BUSY_RESPONSES: usize = 32;
const BUSY_RESPONSE_TIMEOUT: Duration = Duration::from_secs(1);
const BUSY_RESPONSE: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\n\
    Connection: close\r\nContent-Length: 0\r\n\r\n";

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    tls: Option<Acceptor>,
}

/// The socket addresses of a request's connection.
#[derive(Clone, Copy)]
pub struct Addresses {
    pub local: SocketAddr,
    pub peer: SocketAddr,
}

impl Listener {
    pub async fn bind(address: SocketAddr, tls: Option<Acceptor>) -> Result<Self> {
        let failure = |cause: std::io::Error| match cause.kind() {
            ErrorKind::AddrInUse => Error::new(
                ErrorCode::PortInUse,
                format!("{address} is in use; give --listen another port, or 0 for a free one"),
            ),
            _ => Error::invalid(format!(
                "cannot listen on {address}: {cause}; give --listen another address"
            )),
        };
        let socket = TcpListener::bind(address).await.map_err(failure)?;
        Ok(Self { address: socket.local_addr().map_err(failure)?, socket, tls })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    pub async fn serve(self, router: Router) -> Infallible {
        let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        let busy_permits = Arc::new(Semaphore::new(MAX_BUSY_RESPONSES));
        loop {
            let Ok((stream, peer)) = self.socket.accept().await else {
                sleep(ACCEPT_PAUSE).await;
                continue;
            };
            if let Ok(permit) = permits.clone().try_acquire_owned() {
                let addresses =
                    Addresses { local: stream.local_addr().unwrap_or(self.address), peer };
                let connection =
                    serve_connection(stream, self.tls.clone(), addresses, router.clone());
                tokio::spawn(async move { (connection.await, permit) });
            } else if let (None, Ok(permit)) = (&self.tls, busy_permits.clone().try_acquire_owned())
            {
                tokio::spawn(async move {
                    (timeout(BUSY_RESPONSE_TIMEOUT, respond_busy(stream)).await, permit)
                });
            }
        }
    }
}

async fn serve_connection(
    stream: TcpStream,
    tls: Option<Acceptor>,
    addresses: Addresses,
    router: Router,
) {
    let _ = stream.set_nodelay(true);
    let Some(tls) = tls else { return serve_http(stream, addresses, router).await };
    if let Ok(Ok(secured)) = timeout(HEAD_TIMEOUT, tls.accept(stream)).await {
        serve_http(secured, addresses, router).await;
    }
}

async fn serve_http(
    stream: impl AsyncRead + AsyncWrite + Send,
    addresses: Addresses,
    router: Router,
) {
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(WRITE_TIMEOUT));
    let router = TowerToHyperService::new(router);
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(addresses);
        router.call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
    let _ = http.serve_connection(TokioIo::new(Box::pin(stream)), service).await;
}

/// Sends a 503, and then reads the request. Closing with it unread would reset the connection, and
/// the client would lose the response.
async fn respond_busy(mut stream: TcpStream) -> std::io::Result<u64> {
    stream.write_all(BUSY_RESPONSE).await?;
    stream.shutdown().await?;
    copy(&mut stream, &mut sink()).await
}
