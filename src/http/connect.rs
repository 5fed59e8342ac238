//! Opens the TCP connection to a URL's host.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
};

use tokio::net::{TcpStream, lookup_host};

use super::{Failure, Url};

/// Connects to the first of the host's addresses that accepts.
pub async fn connect(url: &Url) -> Result<TcpStream, Failure> {
    let mut failure = Failure::Other(format!("{} has no address", url.hostname()));
    for address in addresses(url).await? {
        match connect_to(address).await {
            Ok(stream) => return Ok(stream),
            // A refusal is more telling than a later error about a missing address family.
            Err(_) if failure == Failure::Refused => {}
            Err(error) => failure = Failure::from(&error),
        }
    }
    Err(failure)
}

pub async fn connect_to(address: SocketAddr) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address).await?;
    // When a closed local port is tried often enough, the kernel picks that same port for our end,
    // and the socket connects to itself. Closing with a reset frees the port at once.
    if stream.local_addr()? == address {
        stream.set_zero_linger()?;
        return Err(io::ErrorKind::ConnectionRefused.into());
    }
    Ok(stream)
}

/// Local names and literal addresses skip the resolver, which would cost the keeper a thread.
async fn addresses(url: &Url) -> Result<Vec<SocketAddr>, Failure> {
    let host = url.hostname();
    let at = |address: IpAddr| SocketAddr::new(address, url.port());
    match host.parse::<IpAddr>() {
        Ok(address) if !address.is_unspecified() => Ok(vec![at(address)]),
        _ if url.is_local() => {
            Ok(vec![at(Ipv4Addr::LOCALHOST.into()), at(Ipv6Addr::LOCALHOST.into())])
        }
        _ => match lookup_host((host.as_str(), url.port())).await {
            Ok(found) => Ok(found.collect()),
            Err(error) => Err(Failure::Other(format!("cannot resolve {host}: {error}"))),
        },
    }
}
