//! A small HTTP/1.1 client for probes: one GET on one connection, never through a proxy.

mod answer;
#[cfg(feature = "tls")]
mod tls;
mod url;

use std::{
    io::{self, ErrorKind},
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
};

pub use answer::Answer;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::{TcpStream, lookup_host},
};
pub use url::Url;
use url::{Host, Scheme};

/// Asks for `url` and returns at the end of the answer's head. The caller sets the time limit.
pub async fn get(url: &Url) -> Result<Answer, Failure> {
    let mut stream: Box<dyn Stream> = match url.scheme {
        Scheme::Http => Box::new(connect(url).await?),
        // Boxed so that plain probes do not carry the handshake's large state.
        #[cfg(feature = "tls")]
        Scheme::Https => Box::new(Box::pin(tls::secure(connect(url).await?, url)).await?),
        #[cfg(not(feature = "tls"))]
        Scheme::Https => return Err(Failure::TlsUnsupported),
    };
    let request = format!(
        "GET {} HTTP/1.1\r\nHost: {}\r\nUser-Agent: taskward\r\nAccept: text/html,*/*\r\n\
         Connection: close\r\n\r\n",
        url.target,
        url.authority(),
    );
    stream.write_all(request.as_bytes()).await?;
    stream.flush().await?;
    Answer::read(stream).await
}

/// Why there was no answer.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("the connection was refused")]
    Refused,
    #[error("the server closed the connection without an answer")]
    Closed,
    #[error("the server's answer is not HTTP")]
    NotHttp,
    #[error("https needs a taskward built with the `tls` feature")]
    #[cfg_attr(feature = "tls", expect(dead_code))]
    TlsUnsupported,
    #[error("{0}")]
    Other(String),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::ConnectionRefused => Self::Refused,
            ErrorKind::ConnectionReset
            | ErrorKind::ConnectionAborted
            | ErrorKind::BrokenPipe
            | ErrorKind::UnexpectedEof => Self::Closed,
            _ => Self::Other(error.to_string()),
        }
    }
}

/// A connection, with or without TLS.
trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

/// Connects to the first of the host's addresses that accepts.
async fn connect(url: &Url) -> Result<TcpStream, Failure> {
    let mut failure = None;
    for address in addresses(url).await? {
        match TcpStream::connect(address).await {
            // Asked often enough for a closed local port, the kernel picks that same port for
            // our end, and the socket connects to itself. A reset frees the port at once.
            Ok(stream) if stream.local_addr()? == address => {
                stream.set_zero_linger()?;
                failure = Some(Failure::Refused);
            }
            Ok(stream) => return Ok(stream),
            // A refusal says more than that the machine lacks the other address family.
            Err(_) if failure == Some(Failure::Refused) => {}
            Err(error) => failure = Some(error.into()),
        }
    }
    Err(failure.unwrap_or_else(|| Failure::Other(format!("{} has no address", url.host))))
}

/// Local names and literal addresses skip the resolver, which would cost the keeper a thread.
async fn addresses(url: &Url) -> Result<Vec<SocketAddr>, Failure> {
    let at = |host: IpAddr| SocketAddr::new(host, url.port());
    let loopback = || vec![at(Ipv4Addr::LOCALHOST.into()), at(Ipv6Addr::LOCALHOST.into())];
    match &url.host {
        Host::Address(host) if host.is_unspecified() => Ok(loopback()),
        Host::Address(host) => Ok(vec![at(*host)]),
        Host::Name(_) if url.is_local() => Ok(loopback()),
        Host::Name(name) => match lookup_host((name.as_str(), url.port())).await {
            Ok(found) => Ok(found.collect()),
            Err(error) => Err(Failure::Other(format!("cannot resolve {name}: {error}"))),
        },
    }
}
