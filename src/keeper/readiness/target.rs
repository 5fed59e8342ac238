//! The URL by which a listener is sure to be reached, and no other server.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use tokio::{net::lookup_host, time::timeout};

use super::mention::PrintedUrl;
use crate::os::{self, LOCALHOST, Listener};

const RESOLVER_WAIT: Duration = Duration::from_secs(1);

/// A host for a URL, and the address to which it leads.
pub struct Target {
    pub host: String,
    pub address: SocketAddr,
}

/// The listeners on one port.
pub struct Sockets {
    port: u16,
    ours: Vec<Listener>,
    others: Vec<Listener>,
}

impl Sockets {
    pub fn beside(port: u16, ours: Vec<Listener>) -> Self {
        let mut others = os::listeners_on(port);
        others.retain(|other| ours.iter().all(|own| own.address != other.address));
        Self { port, ours, others }
    }

    /// The targets to try, in order. Cookies and allowed origins go by name, so a printed host
    /// comes first where it is sure to work.
    pub async fn targets(&self, printed: Option<&PrintedUrl>) -> Vec<Target> {
        let mut targets = self.by_address();
        if let Some(url) = printed {
            let addresses = self.resolve(url).await;
            let own = addresses.iter().find(|&&it| self.is_ours(it));
            if let Some(&own) = own.filter(|_| !addresses.iter().any(|&it| self.is_others(it))) {
                let address = SocketAddr::new(own, self.port);
                targets.insert(0, Target { host: url.host.clone(), address });
            }
        }
        targets
    }

    /// Those that every local client can reach come first.
    pub fn by_address(&self) -> Vec<Target> {
        let bound = self.ours.iter().map(|it| it.address.ip().to_canonical());
        let mut addresses: Vec<_> = LOCALHOST.into_iter().filter(|&it| self.is_ours(it)).collect();
        addresses.extend(bound.filter(|it| !it.is_unspecified() && !LOCALHOST.contains(it)));
        // An address that is ours exactly stays ours beside another's wildcard.
        let is_exact = |it: IpAddr| self.ours.iter().any(|own| own.address.ip() == it);
        addresses.sort_by_key(|&it| self.is_others(it) && !is_exact(it));
        let target = |address: IpAddr| Target {
            host: if address.is_ipv6() { format!("[{address}]") } else { address.to_string() },
            address: SocketAddr::new(address, self.port),
        };
        addresses.into_iter().map(target).collect()
    }

    pub fn has_others(&self) -> bool {
        !self.others.is_empty()
    }

    /// Whether a client that opens `url` may arrive at another server on the same port.
    pub fn is_shared(&self, url: &PrintedUrl) -> bool {
        match url.address() {
            Some(address) => self.is_others(address) && !self.is_ours(address),
            None => url.is_localhost() && LOCALHOST.iter().any(|&it| self.is_others(it)),
        }
    }

    /// The resolver costs the keeper a thread for a while, so it is asked only where it must be.
    async fn resolve(&self, url: &PrintedUrl) -> Vec<IpAddr> {
        if let Some(address) = url.address() {
            return Vec::from_iter(Some(address).filter(|it| !it.is_unspecified()));
        }
        // Not every machine gives `localhost` an IPv6 address, but browsers do for names below it.
        if url.is_localhost() && (self.is_ours(LOCALHOST[0]) || url.host != "localhost") {
            return LOCALHOST.into();
        }
        if self.is_shared(url) {
            return Vec::new();
        }
        match timeout(RESOLVER_WAIT, lookup_host((url.host.as_str(), self.port))).await {
            Ok(Ok(found)) => found.map(|it| it.ip()).collect(),
            _ => Vec::new(),
        }
    }

    fn is_ours(&self, address: IpAddr) -> bool {
        self.ours.iter().any(|it| it.accepts(address)) && os::is_own_address(address)
    }

    fn is_others(&self, address: IpAddr) -> bool {
        self.others.iter().any(|it| it.accepts(address))
    }
}
