//! An http or https URL in a normal form, so that two spellings of one URL compare equal.

use std::{
    fmt::{self, Display},
    net::{IpAddr, Ipv6Addr},
    str::FromStr,
};

use hyper::{Uri, http::uri::Scheme};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::error::{Error, Result, excerpt};

const MAX_TARGET_BYTES: usize = 8192;

/// The ASCII characters that a request line cannot hold. `%` is left alone, which keeps escapes.
#[rustfmt::skip]
const ESCAPED: &AsciiSet = &CONTROLS
    .add(b' ').add(b'"').add(b'<').add(b'>').add(b'\\').add(b'^').add(b'`').add(b'{').add(b'|').add(b'}');

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Url {
    scheme: Scheme,
    /// In lower case. An IPv6 address has its brackets.
    host: String,
    port: u16,
    target: String,
}

impl Url {
    pub fn is_https(&self) -> bool {
        self.scheme == Scheme::HTTPS
    }

    /// The host's name or address, as a resolver takes it.
    pub fn hostname(&self) -> String {
        self.host.replace(['[', ']'], "")
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The path and query: visible ASCII that begins with a slash.
    pub fn target(&self) -> &str {
        &self.target
    }

    pub fn is_local(&self) -> bool {
        match self.hostname().parse::<IpAddr>() {
            Ok(address) => address.is_loopback() || address.is_unspecified(),
            Err(_) => self.host == "localhost" || self.host.ends_with(".localhost"),
        }
    }

    /// The scheme, host and port, with no final slash.
    pub fn origin(&self) -> String {
        format!("{}://{}", self.scheme, self.authority())
    }

    pub(super) fn authority(&self) -> String {
        if self.port == default_port(&self.scheme) {
            self.host.clone()
        } else {
            format!("{}:{}", self.host, self.port)
        }
    }

    /// The same URL, reached through a port of this machine.
    pub fn via_local_port(&self, port: u16) -> Self {
        Self { host: "127.0.0.1".into(), port, ..self.clone() }
    }

    /// The URL of `path` on the same server. `path` starts at the root, with or without a slash.
    pub fn join(&self, path: &str) -> Result<Self> {
        let url = format!("{}/{}", self.origin(), path.strip_prefix('/').unwrap_or(path));
        Self::parse(&url).map_err(|reason| refusal(path, "path", reason))
    }

    fn parse(text: &str) -> Result<Self, &'static str> {
        const BAD_FORM: &str = "it must look like http://localhost:3000/health or https://[::1]/";
        const TOO_LONG: &str = "the path is longer than 8192 bytes; shorten it";
        let text = utf8_percent_encode(text, ESCAPED).to_string();
        let uri: Uri = text.parse().or(Err(if text.len() > MAX_TARGET_BYTES {
            TOO_LONG
        } else {
            BAD_FORM
        }))?;
        let scheme = uri.scheme().filter(|it| [Scheme::HTTP, Scheme::HTTPS].contains(it));
        let (scheme, authority) = scheme.cloned().zip(uri.authority()).ok_or(BAD_FORM)?;
        if authority.as_str().contains('@') {
            return Err("a user name or password is not supported; leave it out");
        }
        let host = normal_host(authority.host()).ok_or(BAD_FORM)?;
        let port = match authority.port_u16() {
            None if authority == authority.host() => default_port(&scheme),
            Some(port) if *authority == format!("{}:{port}", authority.host()) && port != 0 => port,
            _ => return Err("the port must be a number from 1 to 65535"),
        };
        let target = uri.path_and_query().map_or("/".into(), ToString::to_string);
        if target.len() > MAX_TARGET_BYTES {
            return Err(TOO_LONG);
        }
        Ok(Self { scheme, host, port, target })
    }
}

impl FromStr for Url {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text.trim()).map_err(|reason| refusal(text, "URL", reason))
    }
}

impl Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.origin(), self.target)
    }
}

fn default_port(scheme: &Scheme) -> u16 {
    if *scheme == Scheme::HTTPS { 443 } else { 80 }
}

/// `Uri` also accepts hosts that no resolver does, such as `a;b` and `[x]`.
fn normal_host(host: &str) -> Option<String> {
    if let Some(address) = host.strip_prefix('[') {
        return Some(format!("[{}]", address.strip_suffix(']')?.parse::<Ipv6Addr>().ok()?));
    }
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    let is_name = (1..=253).contains(&host.len()) && host.bytes().all(is_allowed);
    is_name.then(|| host.to_ascii_lowercase())
}

fn refusal(text: &str, what: &str, reason: &str) -> Error {
    // What stands before an `@` may be a password.
    let shown = text.rsplit_once('@').map_or(text.into(), |(_, rest)| format!("…@{rest}"));
    Error::invalid(format!("{:?} is not a usable {what}: {reason}", excerpt(&shown, 100)))
}
