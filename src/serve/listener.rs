//! Accepts connections, and bounds how many there are and how long they may dawdle.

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

const MOST_CONNECTIONS: usize = 512;
/// For a TLS handshake, and for each request's head. It also ends an idle connection.
const HEAD_TIME: Duration = Duration::from_secs(10);
const LONGEST_HEAD: usize = 64 << 10;
/// How long a client may leave an answer unread.
const STALL_TIME: Duration = Duration::from_secs(30);
/// Accepting fails while descriptors are short, and trying again at once would only spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
/// How many of the surplus connections are told why they are closed, and how long each is given.
const MOST_APOLOGIES: usize = 32;
const APOLOGY_TIME: Duration = Duration::from_secs(1);
const APOLOGY: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\n\
    Connection: close\r\nContent-Length: 0\r\n\r\n";

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    tls: Option<Acceptor>,
}

/// The two ends of a request's connection.
#[derive(Clone, Copy)]
pub struct Ends {
    pub ours: SocketAddr,
    pub theirs: SocketAddr,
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
        let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
        let apologies = Arc::new(Semaphore::new(MOST_APOLOGIES));
        loop {
            let Ok((stream, theirs)) = self.socket.accept().await else {
                sleep(ACCEPT_PAUSE).await;
                continue;
            };
            if let Ok(place) = places.clone().try_acquire_owned() {
                let ends = Ends { ours: stream.local_addr().unwrap_or(self.address), theirs };
                let connection = attend(stream, self.tls.clone(), ends, router.clone());
                tokio::spawn(async move { (connection.await, place) });
            } else if let (None, Ok(place)) = (&self.tls, apologies.clone().try_acquire_owned()) {
                tokio::spawn(
                    async move { (timeout(APOLOGY_TIME, apologise(stream)).await, place) },
                );
            }
        }
    }
}

async fn attend(stream: TcpStream, tls: Option<Acceptor>, ends: Ends, router: Router) {
    let _ = stream.set_nodelay(true);
    let Some(tls) = tls else { return converse(stream, ends, router).await };
    if let Ok(Ok(secured)) = timeout(HEAD_TIME, tls.accept(stream)).await {
        converse(secured, ends, router).await;
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Send, ends: Ends, router: Router) {
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(STALL_TIME));
    let router = TowerToHyperService::new(router);
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(ends);
        router.call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME).max_buf_size(LONGEST_HEAD);
    let _ = http.serve_connection(TokioIo::new(Box::pin(stream)), service).await;
}

/// Reads on afterwards: closing with the request unread would reset the connection, answer and all.
async fn apologise(mut stream: TcpStream) -> std::io::Result<u64> {
    stream.write_all(APOLOGY).await?;
    stream.shutdown().await?;
    copy(&mut stream, &mut sink()).await
}
