//! The names that this server goes by. Any other `Host` may be a rebound name, and any other
//! `Origin` is another site's page, so both are refused before anything else is looked at.

use std::{net::SocketAddr, sync::Arc};

use axum::{
    Extension,
    extract::{Request, State},
    http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};

use super::{App, listener::Addresses, refusal::Refusal};
use crate::{
    error::{Error, Result, excerpt},
    http::Url,
};

/// The page loads its own files and nothing else, and no script can turn text into markup.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'";
const HEADERS: [(&str, &str); 7] = [
    ("content-security-policy", CONTENT_POLICY),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    // Asks a proxy to pass streams on as they come.
    ("x-accel-buffering", "no"),
];

pub struct Site {
    scheme: &'static str,
    url: String,
    public_urls: Vec<Url>,
}

pub async fn guard(
    State(app): State<Arc<App>>,
    Extension(addresses): Extension<Addresses>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match app.site.check(request.headers(), addresses.local) {
        Ok(()) => next.run(request).await,
        Err(error) => Refusal::new(StatusCode::FORBIDDEN, error).into_response(),
    };
    for (name, value) in HEADERS {
        let (name, value) = (HeaderName::from_static(name), HeaderValue::from_static(value));
        response.headers_mut().insert(name, value);
    }
    response
}

impl Site {
    pub fn new(scheme: &'static str, address: SocketAddr, public_urls: &[Url]) -> Result<Self> {
        if let Some(url) = public_urls.iter().find(|it| it.to_string() != it.origin() + "/") {
            return Err(Error::invalid(format!(
                "the public URL {url} has a path; give only {}, and serve from its root",
                url.origin()
            )));
        }
        let url = match public_urls.first() {
            Some(url) => url.origin(),
            None if address.ip().is_unspecified() => {
                format!("{scheme}://localhost:{}", address.port())
            }
            None => format!("{scheme}://{address}"),
        };
        Ok(Self { scheme, url, public_urls: public_urls.to_vec() })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    fn check(&self, headers: &HeaderMap, local: SocketAddr) -> Result<()> {
        let host = text(headers, &header::HOST).unwrap_or_default();
        let asked = format!("{}://{host}", self.scheme).parse::<Url>().ok();
        let Some(asked) = asked.filter(|it| self.is_own_host(it, local)) else {
            return Err(Error::not_allowed(format!(
                "the Host {:?} is not a name of this server; if it should be, start serve with \
                 --public-url",
                excerpt(&host, 100)
            )));
        };
        // Another port of this machine is another site: a task's own page, very likely.
        let is_own = |origin: Url| origin == asked || self.public_urls.contains(&origin);
        match text(headers, &header::ORIGIN) {
            Some(origin) if !origin.parse().is_ok_and(is_own) => Err(Error::not_allowed(format!(
                "the Origin {:?} is another site; if it is this server's own address, start serve \
                 with --public-url",
                excerpt(&origin, 100)
            ))),
            _ => Ok(()),
        }
    }

    /// On any port, since tunnels and containers map them.
    fn is_own_host(&self, asked: &Url, local: SocketAddr) -> bool {
        let reached = SocketAddr::new(local.ip().to_canonical(), local.port());
        let reached = format!("{}://{reached}", self.scheme).parse().ok();
        let mut own = self.public_urls.iter().chain(&reached);
        asked.is_local() || own.any(|url| url.hostname() == asked.hostname())
    }
}

/// Repeats of a header come out as a list, which is no host and no origin.
fn text(headers: &HeaderMap, name: &HeaderName) -> Option<String> {
    let all = headers.get_all(name).iter().map(|it| String::from_utf8_lossy(it.as_bytes()));
    Some(all.collect::<Vec<_>>().join(", ")).filter(|_| headers.contains_key(name))
}
