//! The ports that a line of output names, with or without a URL.

use std::{fmt, net::IpAddr};

use super::purpose::Purpose;

/// A smaller number after a colon or "on" is a time or a count more often than a port.
const LOWEST_BARE_PORT: u16 = 1024;
const MAX_PATH_BYTES: usize = 300;
const SIDE_PATHS: [&str; 2] = ["/metrics", "/debug/pprof"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mention {
    pub port: u16,
    pub purpose: Purpose,
    pub url: Option<PrintedUrl>,
}

/// An http(s) URL with a port.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PrintedUrl {
    pub scheme: &'static str,
    /// In lower case. An IPv6 address has its brackets.
    pub host: String,
    pub port: u16,
    /// Empty, unless it is a base such as `/app/` or carries a token in its query.
    pub path: String,
}

impl Mention {
    pub fn all_in(line: &str) -> Vec<Self> {
        let (mut found, mut before) = (Vec::new(), String::new());
        for word in line.split_whitespace() {
            match Self::in_word(&before, word) {
                Some(mention) => {
                    found.push(mention);
                    before.clear();
                }
                None => before.extend([word, " "]),
            }
        }
        found
    }

    /// Adds what a later line says of the same port. A service often prints the URL of its metrics
    /// beside its own, so the likelier purpose wins.
    pub fn merge(&mut self, later: Self) {
        let rank = |it: &Self| it.url.as_ref().map(|url| (it.purpose < Purpose::Admin, url.rank()));
        if rank(&later) > rank(self) {
            self.url = later.url;
        }
        self.purpose = self.purpose.min(later.purpose);
    }

    fn in_word(before: &str, word: &str) -> Option<Self> {
        if let Some(port) = sign_in_port(word) {
            return Some(Self { port, purpose: Purpose::Private, url: None });
        }
        let purpose = |end| Purpose::in_output(&format!("{before}{}", &word[..end]));
        if let Some((start, url, path)) = PrintedUrl::find(word) {
            let is_side = SIDE_PATHS.iter().any(|it| path.trim_end_matches('/') == *it);
            let purpose = if is_side { purpose(start).max(Purpose::Side) } else { purpose(start) };
            let url = if is_side { PrintedUrl { path: String::new(), ..url } } else { url };
            return Some(Self { port: url.port, purpose, url: Some(url) });
        }
        let (start, port) = bare_port(before, word)?;
        Some(Self { port, purpose: purpose(start), url: None })
    }
}

impl PrintedUrl {
    pub fn address(&self) -> Option<IpAddr> {
        self.host.trim_matches(['[', ']']).parse().ok()
    }

    pub fn is_localhost(&self) -> bool {
        self.host == "localhost" || self.host.ends_with(".localhost")
    }

    /// Whether it leads to this machine wherever it is opened.
    pub fn is_local(&self) -> bool {
        self.is_localhost()
            || self.address().is_some_and(|it| it.is_loopback() || it.is_unspecified())
    }

    /// Of several URLs for one port, the first of the highest rank is kept.
    fn rank(&self) -> (bool, u8) {
        let host = match self.address() {
            Some(address) if address.is_unspecified() => 0,
            Some(address) if !address.is_loopback() => 1,
            _ => 2,
        };
        (self.path.contains("token="), host)
    }

    /// Where the URL begins in `word`, the URL, and the whole of its path.
    fn find(word: &str) -> Option<(usize, Self, &str)> {
        let (before, rest) = word.split_once("://")?;
        let scheme = ["http", "https"].into_iter().find(|scheme| before.ends_with(scheme))?;
        let host_end =
            if rest.starts_with('[') { rest.find(']')? + 1 } else { rest.find([':', '/'])? };
        let (host, rest) = rest.split_at(host_end);
        let (port, path) = split_port(rest.strip_prefix(':')?)?;
        let path = path.split(['"', '\'', '<', '>', ')']).next()?.trim_end_matches(['.', ',', ';']);
        let is_needed = (path.len() > 1 && path.ends_with('/')) || path.contains("token=");
        let is_kept = is_needed && path.starts_with('/') && path.len() <= MAX_PATH_BYTES;
        let kept = if is_kept { path.into() } else { String::new() };
        let url = Self { scheme, host: host.to_ascii_lowercase(), port, path: kept };
        Some((before.len() - scheme.len(), url, path))
    }
}

impl fmt::Display for PrintedUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}:{}{}", self.scheme, self.host, self.port, self.path)
    }
}

/// The port to which an OAuth provider is told to send the browser back.
fn sign_in_port(word: &str) -> Option<u16> {
    let target = word.split_once("redirect_uri=")?.1.split('&').next()?;
    let target = percent_encoding::percent_decode_str(target).decode_utf8_lossy();
    PrintedUrl::find(&target).map(|(_, url, _)| url.port)
}

/// Finds the number in "port 80", "port=8000", "on 8000" and "localhost:8000", and where it begins.
fn bare_port(before: &str, word: &str) -> Option<(usize, u16)> {
    let at_start_of_number = |&at: &usize| {
        word[at..].starts_with(|c: char| c.is_ascii_digit())
            && !word[..at].ends_with(|c: char| c.is_ascii_alphanumeric() || ".-/".contains(c))
    };
    word.char_indices().map(|(at, _)| at).filter(at_start_of_number).find_map(|at| {
        let (port, rest) = split_port(&word[at..])?;
        let goes_on = rest.trim_start_matches(['.', ':']).starts_with(char::is_alphanumeric);
        let lead = if word[..at].contains(char::is_alphanumeric) { &word[..at] } else { before };
        let mut names = lead.rsplit(|c: char| !c.is_ascii_alphanumeric());
        let name = names.find(|it| !it.is_empty()).unwrap_or_default().to_ascii_lowercase();
        let is_address = word[..at].ends_with(':') || ["on", "at", "address"].contains(&&*name);
        let is_port = name == "port" || (is_address && port >= LOWEST_BARE_PORT);
        (is_port && !goes_on).then_some((at, port))
    })
}

fn split_port(text: &str) -> Option<(u16, &str)> {
    let (digits, rest) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    Some((digits.parse().ok()?, rest))
}

#[cfg(test)]
mod tests {
    use super::{Purpose::*, *};

    #[test]
    fn a_line_names_ports_and_their_purposes() {
        let sign_in = "https://id.example/auth?redirect_uri=http%3A%2F%2Flocalhost%3A8976%2Fcb&a=1";
        for (line, expected) in [
            ("12:30:45 listening on port 80.", &[(80, Unstated)][..]),
            ("Listening on :8080, metrics on [::]:9090", &[(8080, Unstated), (9090, Side)]),
            ("{\"msg\":\"up\",\"port\":3000}", &[(3000, Unstated)]),
            ("see http://localhost:9000/metrics", &[(9000, Side)]),
            ("Debugger listening on ws://127.0.0.1:9230/1f", &[(9230, Private)]),
            ("Listening for transport dt_socket at address: 8787", &[(8787, Private)]),
            (sign_in, &[(8976, Private)]),
            ("imported 3000 rows on 12 cores in 2026-01-01T10:20:30.1234Z", &[]),
        ] {
            let found: Vec<_> =
                Mention::all_in(line).iter().map(|it| (it.port, it.purpose)).collect();
            assert_eq!(found, expected, "{line}");
        }
    }
}
