//! Which task a request names, and whether it may start that task.

use hyper::{
    HeaderMap, Method, Request,
    header::{ACCEPT, HOST, ORIGIN, REFERER, UPGRADE},
};

/// Who has made a request, as far as its headers say.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sender {
    /// A person, the task's own page, or a program that is no browser.
    User,
    OtherSite,
    /// An open page that tries to get its WebSocket or event stream back. It does so for as long
    /// as the task is stopped, and would undo every stop.
    ReconnectingPage,
}

/// The one label before `.localhost` in the `Host`, in lower case. The port may be any, since
/// tunnels and containers map it.
pub fn label<B>(request: &Request<B>) -> Option<String> {
    let mut hosts = request.headers().get_all(HOST).iter();
    let host = hosts.next()?.to_str().ok()?;
    // A request with a whole URL takes this for a proxy to other hosts.
    if hosts.next().is_some() || request.uri().authority().is_some() {
        return None;
    }
    let (name, port) = host.split_once(':').unwrap_or((host, ""));
    let (label, domain) = name.split_once('.')?;
    let is_valid = domain.eq_ignore_ascii_case("localhost")
        && port.bytes().all(|byte| byte.is_ascii_digit())
        && (1..=63).contains(&label.len())
        && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    is_valid.then(|| label.to_ascii_lowercase())
}

pub fn sender(headers: &HeaderMap) -> Sender {
    let values = |name: &str| headers.get_all(name).into_iter().map(|it| it.to_str().unwrap_or(""));
    let own_origin = format!("http://{}", values(HOST.as_str()).next().unwrap_or_default());
    let is_own_url = |url: &str| {
        let (origin, path) = url.split_at_checked(own_origin.len()).unwrap_or_default();
        origin.eq_ignore_ascii_case(&own_origin) && (path.is_empty() || path.starts_with('/'))
    };
    let has_site = headers.contains_key("sec-fetch-site");
    // An older browser sends no `Sec-Fetch-Site`, and no `Origin` with a GET.
    let mut urls = values(ORIGIN.as_str()).chain(values(REFERER.as_str()).filter(|_| !has_site));
    let is_own = values("sec-fetch-site").all(|site| ["none", "same-origin"].contains(&site))
        && urls.all(is_own_url);
    let is_stream = headers.contains_key(UPGRADE) || accepts(headers, "text/event-stream");
    match is_own {
        false => Sender::OtherSite,
        true if is_stream && (has_site || headers.contains_key(ORIGIN)) => Sender::ReconnectingPage,
        true => Sender::User,
    }
}

/// Whether a browser will show the answer, and can repeat the request without harm.
pub fn is_navigation<B>(request: &Request<B>) -> bool {
    request.method() == Method::GET
        && request.headers().get("sec-fetch-mode").is_some_and(|mode| mode == "navigate")
}

pub fn accepts(headers: &HeaderMap, media_type: &str) -> bool {
    headers.get(ACCEPT).and_then(|it| it.to_str().ok()).is_some_and(|it| it.contains(media_type))
}
