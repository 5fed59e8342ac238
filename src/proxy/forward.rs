//! Passes one request to its task, and the response back. Bodies stream in both directions.

use std::rc::Rc;

use http_body_util::{Either, Empty};
use hyper::{
    HeaderMap, Request, Response, StatusCode, Version,
    body::{Body, Incoming},
    header::{
        CONNECTION, CONTENT_LENGTH, EXPECT, HOST, HeaderName, HeaderValue, TRANSFER_ENCODING,
        UPGRADE,
    },
    upgrade::{self, OnUpgrade},
};
use hyper_util::rt::TokioIo;
use tokio::{io::copy_bidirectional, task::spawn_local};

use super::{
    guard,
    page::{Format, Page, PageBody},
    pool::{Connection, Pool, PooledBody, RequestBody},
    waiting,
};
use crate::supervisor::Supervisor;

/// Counts how often a request has come through, since a task may send it back here.
const HOPS: HeaderName = HeaderName::from_static("x-taskward-hops");
const MAX_HOPS: u32 = 5;
const KEEP_ALIVE: HeaderName = HeaderName::from_static("keep-alive");
const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

pub struct Proxy {
    supervisor: Supervisor,
    pool: Rc<Pool>,
}

impl Proxy {
    pub fn new(supervisor: Supervisor) -> Self {
        Self { supervisor, pool: Rc::default() }
    }

    /// `peer` is the client's address.
    pub async fn answer(
        self: Rc<Self>,
        mut request: Request<Incoming>,
        peer: HeaderValue,
    ) -> Response<Either<PooledBody, PageBody>> {
        let format = Format::of(request.headers());
        let refuse = |page: Page| page.into_response(format).map(Either::Right);
        let Some(label) = guard::label(&request) else { return refuse(Page::unknown_host()) };
        if count_hop(request.headers_mut()) > MAX_HOPS {
            return refuse(Page::forwarding_loop(&label));
        }
        let is_upgrade = request.headers().contains_key(UPGRADE);
        let client_upgrade = is_upgrade.then(|| upgrade::on(&mut request));
        let (mut response, connection) = match self.send(&label, for_task(request, peer)).await {
            Ok(sent) => sent,
            Err(page) => return refuse(page),
        };
        *response.version_mut() = Version::HTTP_11;
        match client_upgrade.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
            Some(client) => drop(spawn_local(tunnel(client, upgrade::on(&mut response)))),
            None => remove_connection_headers(response.headers_mut()),
        }
        response
            .map(|body| Either::Left(PooledBody::new(body, self.pool.clone(), label, connection)))
    }

    async fn send(
        &self,
        label: &str,
        mut request: Request<RequestBody>,
    ) -> Result<(Response<Incoming>, Connection), Page> {
        // The task may close an idle connection just as it is used. A request then goes over a new
        // one, if it was not sent or can be repeated without harm.
        if let Some(mut connection) = self.pool.take(label) {
            let copy = copy_if_repeatable(&request);
            match connection.try_send_request(request).await {
                Ok(response) => return Ok((response, connection)),
                Err(mut failure) => match failure.take_message().or(copy) {
                    Some(again) => request = again,
                    None => return Err(Page::no_answer(label, &failure.into_error())),
                },
            }
        }
        // Boxed, since the future is large and every request would hold room for it.
        let mut connection = Box::pin(waiting::connect(&self.supervisor, label, &request)).await?;
        match connection.send_request(request).await {
            Ok(response) => Ok((response, connection)),
            Err(cause) => Err(Page::no_answer(label, &cause)),
        }
    }
}

/// `Host` and `Origin` stay as they are, since dev servers compare the two.
fn for_task(mut request: Request<Incoming>, peer: HeaderValue) -> Request<RequestBody> {
    *request.version_mut() = Version::HTTP_11;
    let headers = request.headers_mut();
    if !headers.contains_key(UPGRADE) {
        remove_connection_headers(headers);
    }
    // hyper tells the client to continue as soon as the body is read.
    headers.remove(EXPECT);
    if let Some(host) = headers.get(HOST).cloned() {
        headers.entry(FORWARDED_HOST).or_insert(host);
    }
    headers.entry(FORWARDED_PROTO).or_insert(HeaderValue::from_static("http"));
    headers.entry(FORWARDED_FOR).or_insert(peer);
    request.map(Either::Left)
}

fn count_hop(headers: &mut HeaderMap) -> u32 {
    let Some(before) = headers.insert(HOPS, HeaderValue::from_static("1")) else { return 1 };
    let before = before.to_str().ok().and_then(|text| text.parse::<u32>().ok());
    let hops = before.unwrap_or(0).saturating_add(1);
    headers.insert(HOPS, hops.into());
    hops
}

/// Removes the headers that are meant for one connection alone. hyper frames each body anew by
/// `Transfer-Encoding`, so that one stays, and rules out a length.
fn remove_connection_headers(headers: &mut HeaderMap) {
    if let Some(names) = headers.remove(CONNECTION) {
        headers.remove(KEEP_ALIVE);
        for name in names.to_str().unwrap_or_default().split(',') {
            headers.remove(name.trim());
        }
    }
    if headers.contains_key(TRANSFER_ENCODING) {
        headers.remove(CONTENT_LENGTH);
    }
}

fn copy_if_repeatable(request: &Request<RequestBody>) -> Option<Request<RequestBody>> {
    if !request.method().is_idempotent() || !request.body().is_end_stream() {
        return None;
    }
    let mut copy = Request::new(Either::Right(Empty::new()));
    *copy.method_mut() = request.method().clone();
    *copy.uri_mut() = request.uri().clone();
    *copy.headers_mut() = request.headers().clone();
    Some(copy)
}

/// Carries a WebSocket, or any other protocol that both sides have switched to.
async fn tunnel(client: OnUpgrade, task: OnUpgrade) {
    if let Ok((client, task)) = tokio::try_join!(client, task) {
        let _ = copy_bidirectional(&mut TokioIo::new(client), &mut TokioIo::new(task)).await;
    }
}
