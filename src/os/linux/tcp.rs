//! The kernel's table of TCP sockets.
//!
//! Netlink can ask for listeners alone, while /proc/net/tcp walks every bucket of every
//! connection, which takes milliseconds. The layouts are those of sock_diag(7).

use std::{
    fs, io,
    net::{IpAddr, SocketAddr},
};

use rustix::{
    buffer::spare_capacity,
    io::retry_on_intr,
    net::{
        AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink, recv, send,
        socket_with,
    },
};

const ESTABLISHED: u8 = 1;
const TIME_WAIT: u8 = 6;
const CLOSE: u8 = 7;
const LISTEN: u8 = 10;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const HEADER_SIZE: usize = 16;
const REQUEST_SIZE: usize = HEADER_SIZE + 56;
/// The kernel fills at most this much, or a page, for each read.
const REPLY_SIZE: usize = 64 << 10;

#[derive(Debug, PartialEq)]
pub(super) struct Socket {
    pub local: SocketAddr,
    pub peer: SocketAddr,
    /// 0 if no process has it open.
    pub inode: u64,
    /// For a listener, the connections that it has yet to accept.
    pub receive_queue: u32,
    state: u8,
}

impl Socket {
    pub fn is_open(&self) -> bool {
        self.state == ESTABLISHED
    }

    pub fn is_time_wait(&self) -> bool {
        self.state == TIME_WAIT
    }

    pub fn has_local_peer(&self) -> bool {
        self.peer.ip() == self.local.ip() || self.peer.ip().to_canonical().is_loopback()
    }
}

/// A set of TCP states, with a bit for each.
#[derive(Clone, Copy)]
pub(super) struct States(u32);

impl States {
    pub const LISTENING: Self = Self(1 << LISTEN);
    pub const ESTABLISHED: Self = Self(1 << ESTABLISHED);
    /// From the first handshake to the end of TIME_WAIT.
    pub const CONNECTED: Self = Self(0xffe & !(1 << LISTEN | 1 << CLOSE));

    fn contains(self, state: u8) -> bool {
        self.0.checked_shr(state.into()).is_some_and(|bits| bits & 1 == 1)
    }
}

/// The sockets of this network namespace that are in one of `states`.
pub(super) fn sockets(states: States) -> Vec<Socket> {
    [(libc::AF_INET, "/proc/net/tcp"), (libc::AF_INET6, "/proc/net/tcp6")]
        .into_iter()
        // Sandboxes refuse netlink, and some kernels lack the module.
        .flat_map(|(family, table)| {
            query_netlink(family, states).unwrap_or_else(|_| read_proc(table, states))
        })
        .collect()
}

fn query_netlink(family: i32, states: States) -> io::Result<Vec<Socket>> {
    let (kind, protocol) = (SocketType::DGRAM, Some(netlink::SOCK_DIAG));
    let kernel = socket_with(AddressFamily::NETLINK, kind, SocketFlags::CLOEXEC, protocol)?;
    send(&kernel, &request(family, states), SendFlags::empty())?;

    let mut sockets = Vec::new();
    let mut reply = Vec::with_capacity(REPLY_SIZE);
    loop {
        reply.clear();
        retry_on_intr(|| recv(&kernel, spare_capacity(&mut reply), RecvFlags::empty()))?;
        let mut rest = reply.as_slice();
        loop {
            let (kind, body) = next_message(&mut rest).ok_or(io::ErrorKind::InvalidData)?;
            if kind != SOCK_DIAG_BY_FAMILY {
                // Both the end of the list and a refusal carry an error number.
                return match bytes(body, 0).map_or(0, i32::from_ne_bytes) {
                    0 => Ok(sockets),
                    error => Err(io::Error::from_raw_os_error(error.saturating_neg())),
                };
            }
            sockets.extend(decode(body));
            if rest.is_empty() {
                break;
            }
        }
    }
}

/// An `nlmsghdr` and an `inet_diag_req_v2`.
fn request(family: i32, states: States) -> [u8; REQUEST_SIZE] {
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16;
    let mut request = [0; REQUEST_SIZE];
    request[0..4].copy_from_slice(&(REQUEST_SIZE as u32).to_ne_bytes());
    request[4..6].copy_from_slice(&SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    request[6..8].copy_from_slice(&flags.to_ne_bytes());
    request[16] = family as u8;
    request[17] = libc::IPPROTO_TCP as u8;
    request[20..24].copy_from_slice(&states.0.to_ne_bytes());
    request
}

/// Takes one message off `rest`, and gives its type and body.
fn next_message<'a>(rest: &mut &'a [u8]) -> Option<(u16, &'a [u8])> {
    let length = u32::from_ne_bytes(bytes(rest, 0)?) as usize;
    let message = (u16::from_ne_bytes(bytes(rest, 4)?), rest.get(HEADER_SIZE..length)?);
    *rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
    Some(message)
}

/// Reads an `inet_diag_msg`.
fn decode(body: &[u8]) -> Option<Socket> {
    let [family, state] = bytes(body, 0)?;
    let address = |host_at, port_at| {
        let host = match i32::from(family) {
            libc::AF_INET => IpAddr::from(bytes::<4>(body, host_at)?),
            _ => IpAddr::from(bytes::<16>(body, host_at)?),
        };
        Some(SocketAddr::new(host, u16::from_be_bytes(bytes(body, port_at)?)))
    };
    let inode = u32::from_ne_bytes(bytes(body, 68)?).into();
    let receive_queue = u32::from_ne_bytes(bytes(body, 56)?);
    Some(Socket { local: address(8, 4)?, peer: address(24, 6)?, inode, receive_queue, state })
}

fn bytes<const N: usize>(from: &[u8], at: usize) -> Option<[u8; N]> {
    from.get(at..)?.first_chunk().copied()
}

fn read_proc(table: &str, states: States) -> Vec<Socket> {
    let text = fs::read_to_string(table).unwrap_or_default();
    text.lines().filter_map(parse_row).filter(|socket| states.contains(socket.state)).collect()
}

fn parse_row(row: &str) -> Option<Socket> {
    let mut columns = row.split_whitespace().skip(1);
    Some(Socket {
        local: parse_address(columns.next()?)?,
        peer: parse_address(columns.next()?)?,
        state: u8::from_str_radix(columns.next()?, 16).ok()?,
        receive_queue: u32::from_str_radix(columns.next()?.split_once(':')?.1, 16).ok()?,
        inode: columns.nth(4)?.parse().ok()?,
    })
}

/// The host is printed as 32-bit words in the machine's own byte order.
fn parse_address(text: &str) -> Option<SocketAddr> {
    let (host, port) = text.split_once(':')?;
    let word = |at| u32::from_str_radix(host.get(at..at + 8)?, 16).ok().map(u32::to_ne_bytes);
    let octets = (0..host.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let host = match octets.len() {
        4 => IpAddr::from(bytes::<4>(&octets, 0)?),
        _ => IpAddr::from(bytes::<16>(&octets, 0)?),
    };
    Some(SocketAddr::new(host, u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_socket_table() {
        let row = b"0: 0100007F:1F90 00000000:0000 0A 0:0 0:0 0 0 0 4711";
        crate::fuzz::fuzz(
            &[&row[..], &request(libc::AF_INET, States::LISTENING).repeat(2)],
            |bytes| {
                let row = String::from_utf8_lossy(bytes);
                assert!(parse_row(&row).is_none() || row.split_whitespace().count() >= 10);
                let mut rest = bytes;
                while let Some((_, body)) = next_message(&mut rest) {
                    assert_eq!(decode(body).is_some(), body.len() >= 72);
                }
            },
        );
    }
}
