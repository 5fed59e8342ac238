//! An http or https URL, holding nothing that could alter a request.

use std::{
    fmt::{self, Display},
    net::{IpAddr, Ipv6Addr},
    str::FromStr,
};

use crate::error::{Error, Result, excerpt};

const LONGEST: usize = 8192;

/// Where a probe goes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Url {
    pub(super) scheme: Scheme,
    pub(super) host: Host,
    port: u16,
    /// The path and query: visible ASCII that begins with a slash.
    pub(super) target: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Scheme {
    Http,
    Https,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Host {
    Address(IpAddr),
    /// In lower case.
    Name(String),
}

impl Url {
    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn is_local(&self) -> bool {
        match &self.host {
            Host::Address(address) => address.is_loopback() || address.is_unspecified(),
            Host::Name(name) => name == "localhost" || name.ends_with(".localhost"),
        }
    }

    /// The host's name or address, as a resolver takes it.
    pub fn hostname(&self) -> String {
        self.host.to_string().replace(['[', ']'], "")
    }

    /// The same URL, through a port of this machine.
    pub fn through(&self, port: u16) -> Self {
        Self { host: Host::Address([127, 0, 0, 1].into()), port, ..self.clone() }
    }

    /// The scheme, host and port, with no final slash.
    pub fn origin(&self) -> String {
        format!("{}://{}", self.scheme.name(), self.authority())
    }

    /// The same server's `path`, taken from the root whatever it looks like.
    pub fn join(&self, path: &str) -> Result<Self> {
        let target = target(path).map_err(|reason| refusal(path, "path", reason))?;
        Ok(Self { target, ..self.clone() })
    }

    pub(super) fn authority(&self) -> String {
        if self.port == self.scheme.default_port() {
            self.host.to_string()
        } else {
            format!("{}:{}", self.host, self.port)
        }
    }

    fn parse(text: &str) -> Result<Self, &'static str> {
        let (scheme, rest) = text.split_once("://").unwrap_or_default();
        let scheme = [Scheme::Http, Scheme::Https]
            .into_iter()
            .find(|known| scheme.eq_ignore_ascii_case(known.name()))
            .ok_or("it must begin with http:// or https://, as in http://localhost:3000/health")?;
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        if authority.contains('@') {
            return Err("a user name or password is not supported; leave it out");
        }
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !authority.ends_with(']') => (host, parse_port(port)?),
            _ => (authority, scheme.default_port()),
        };
        Ok(Self { scheme, host: Host::parse(host)?, port, target: target(path)? })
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

impl Scheme {
    fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Https => "https",
        }
    }

    fn default_port(self) -> u16 {
        match self {
            Self::Http => 80,
            Self::Https => 443,
        }
    }
}

impl Host {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let bracketed = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        let fits_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
        if let Some(Ok(address)) = bracketed.map(Ipv6Addr::from_str) {
            Ok(Self::Address(address.into()))
        } else if let Ok(address) = text.parse() {
            Ok(Self::Address(IpAddr::V4(address)))
        } else if (1..=253).contains(&text.len()) && text.bytes().all(fits_name) {
            Ok(Self::Name(text.to_ascii_lowercase()))
        } else {
            Err("the host must be a name or an address, such as localhost, 127.0.0.1 or [::1]")
        }
    }
}

impl Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
            Self::Address(IpAddr::V4(address)) => address.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}

fn parse_port(text: &str) -> Result<u16, &'static str> {
    let port = text.parse().ok().filter(|&port| port != 0 && !text.starts_with('+'));
    port.ok_or("the port must be a number from 1 to 65535")
}

/// Makes `path` fit for a request line. Escapes already in it are kept, and a fragment is dropped.
fn target(path: &str) -> Result<String, &'static str> {
    let path = path.split_once('#').map_or(path, |(path, _fragment)| path);
    let mut target = String::from("/");
    for byte in path.strip_prefix('/').unwrap_or(path).bytes() {
        if byte.is_ascii_graphic() && !br#""<>\^`{|}"#.contains(&byte) {
            target.push(byte.into());
        } else {
            target.push_str(&format!("%{byte:02X}"));
        }
        if target.len() > LONGEST {
            return Err("the path is longer than 8192 bytes; shorten it");
        }
    }
    Ok(target)
}

fn refusal(text: &str, what: &str, reason: &str) -> Error {
    Error::invalid(format!("{:?} is not a usable {what}: {reason}", excerpt(text, 100)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_url() {
        let seeds =
            ["HTTP://a.localhost:80?q#f", "https://[::1]:8443/é %41", "http://10.0.0.1//x\r\n"];
        crate::fuzz::fuzz_text(&seeds, |text| {
            let Ok(url) = text.parse::<Url>() else { return };
            assert!(url.to_string().bytes().all(|byte| byte.is_ascii_graphic()));
            assert_eq!(url.to_string().parse(), Ok(url));
        });
    }
}
