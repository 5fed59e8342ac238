//! Sends the request and reads the answer, through hyper.

use std::time::Duration;

use http_body_util::{BodyExt, Empty};
use hyper::{
    HeaderMap, Request,
    body::{Bytes, Incoming},
    client::conn::http1,
    header,
};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpStream, task::JoinSet, time::timeout};

use super::{
    Failure, Url,
    connect::connect,
    write_first::{Stream, WriteFirstStream},
};

/// hyper's own limit would let one large page add 400 KiB to a keeper.
const MAX_BUFFER_BYTES: usize = 32 * 1024;
const DRAIN_TIME: Duration = Duration::from_secs(1);
const MAX_DRAIN_BYTES: usize = 16 << 20;

/// Requests `url`, and returns once the headers have come. The caller sets the time limit.
///
/// A server on this machine may have any certificate, since dev servers sign their own.
pub async fn get(url: &Url) -> Result<Response, Failure> {
    get_on(connect(url).await?, url).await
}

/// Like [`get`], on a connection that the caller has opened.
pub async fn get_on(stream: TcpStream, url: &Url) -> Result<Response, Failure> {
    let (own, peer) = stream
        .local_addr()
        .and_then(|own| Ok((own.ip(), stream.peer_addr()?.ip())))
        .map_err(|it| Failure::from(&it))?;
    let is_local = peer == own || peer.to_canonical().is_loopback();
    send(stream, url, if is_local { Trust::Any } else { Trust::System }).await
}

/// Like [`get`], for an answer that must be authentic. Only a loopback URL may have any certificate.
pub async fn get_verified(url: &Url) -> Result<Response, Failure> {
    send(connect(url).await?, url, if url.is_local() { Trust::Any } else { Trust::System }).await
}

/// Which certificates are accepted.
pub(super) enum Trust {
    Any,
    System,
}

#[cfg_attr(not(feature = "tls"), expect(unused_variables))]
async fn send(stream: TcpStream, url: &Url, trust: Trust) -> Result<Response, Failure> {
    if !url.is_https() {
        return exchange(Box::new(stream), url).await;
    }
    // The handshake is boxed so that plain probes do not carry its large state.
    #[cfg(feature = "tls")]
    return exchange(Box::new(Box::pin(super::tls::handshake(stream, url, trust)).await?), url)
        .await;
    #[cfg(not(feature = "tls"))]
    Err(Failure::TlsUnsupported)
}

pub(super) async fn exchange(stream: Box<dyn Stream>, url: &Url) -> Result<Response, Failure> {
    let request = Request::get(url.target())
        .header(header::HOST, url.authority())
        .header(header::USER_AGENT, "taskward")
        .header(header::ACCEPT, "text/html,*/*")
        .header(header::CONNECTION, "close")
        .body(Empty::<Bytes>::new())
        .map_err(|error| Failure::Other(error.to_string()))?;
    let (stream, mut first_status) = WriteFirstStream::new(stream);
    let (mut sender, connection) = http1::Builder::new()
        .title_case_headers(true)
        .ignore_invalid_headers_in_responses(true)
        .max_buf_size(MAX_BUFFER_BYTES)
        .handshake(TokioIo::new(stream))
        .await?;
    let mut driver = JoinSet::new();
    driver.spawn(connection);
    let (status, headers, body) = match sender.send_request(request).await {
        Ok(response) => {
            let (head, body) = response.into_parts();
            (head.status.as_u16(), head.headers, Some(body))
        }
        // hyper rejects some answers that browsers accept, such as HTTP/1.0 with chunks.
        // Their status is all that a probe needs.
        Err(error) if error.is_parse() => {
            (first_status.try_recv().or(Err(Failure::NotHttp))?, HeaderMap::new(), None)
        }
        Err(error) => return Err(error.into()),
    };
    Ok(Response { status, headers, body, _driver: driver })
}

/// A server's answer, with its body still unread. Dropping it closes the connection.
pub struct Response {
    pub status: u16,
    headers: HeaderMap,
    body: Option<Incoming>,
    _driver: JoinSet<hyper::Result<()>>,
}

impl Response {
    /// A header's value, or nothing if it is missing or is not text.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// The first `limit` bytes of the body, or as many as came before the connection ended.
    ///
    /// This waits for those bytes without a time limit. It then discards the rest for up to a
    /// second, so that the server logs no broken pipe.
    pub async fn body(mut self, limit: usize) -> Vec<u8> {
        let mut body = Vec::new();
        while body.len() < limit
            && let Some(chunk) = self.next_chunk().await
        {
            body.extend_from_slice(&chunk);
        }
        body.truncate(limit);
        let _ = timeout(DRAIN_TIME, self.drain()).await;
        body
    }

    async fn drain(&mut self) {
        let mut drained = 0;
        while drained < MAX_DRAIN_BYTES
            && let Some(chunk) = self.next_chunk().await
        {
            drained += chunk.len();
        }
    }

    /// The next part of the body, or `None` at its end.
    pub async fn next_chunk(&mut self) -> Option<Bytes> {
        self.body.as_mut()?.frame().await?.ok()?.into_data().ok()
    }
}
