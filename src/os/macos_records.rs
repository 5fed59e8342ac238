//! Decodes the kernel records of macOS for which `libc` has no type.
//!
//! The offsets are those of <sys/sysctl.h> and <sys/proc_info.h>, the same on Intel and ARM. This
//! makes no system call, so that its tests run on Linux too.

use std::{
    ffi::{OsStr, OsString},
    net::{IpAddr, Ipv4Addr, SocketAddr},
    os::unix::ffi::OsStrExt,
};

use super::platform::TcpState;

#[derive(Debug, PartialEq)]
pub(super) struct ProcessRecord {
    pub name: String,
    pub parent: u32,
    /// In microseconds since 1970.
    pub started: u64,
    pub state: u32,
}

impl ProcessRecord {
    /// Reads a `kinfo_proc`.
    pub fn decode(record: &[u8]) -> Option<Self> {
        let (seconds, micros) = (u64::from_ne_bytes(field(record, 0)?), number(record, 8)?);
        let name = field::<17>(record, 243)?;
        Some(Self {
            name: String::from_utf8_lossy(name.split(|&byte| byte == 0).next()?).into_owned(),
            parent: number(record, 560)?,
            started: seconds.checked_mul(1_000_000)?.checked_add(micros.into())?,
            state: (*record.get(36)?).into(),
        })
    }
}

/// The signals with a handler in a `kinfo_proc`. The lowest bit stands for signal 1.
pub(super) fn caught_signals(record: &[u8]) -> Option<u32> {
    number(record, 236)
}

#[derive(Debug, Default)]
pub(super) struct CommandLine {
    pub arguments: Vec<OsString>,
    pub environment: Vec<OsString>,
}

impl CommandLine {
    /// Reads `KERN_PROCARGS2`: the count of arguments, the program's path, padding, and then the
    /// arguments and the environment, with nothing to show where one ends and the other begins.
    ///
    /// A program that sets its title, as Node's `process.title` does, overwrites its arguments and
    /// leaves the count too high. The environment may hold secrets, so final arguments that read
    /// like `NAME=value` are taken for a part of it.
    pub fn decode(record: &[u8]) -> Self {
        let Some((count, text)) = number(record, 0).zip(record.get(4..)) else {
            return Self::default();
        };
        let after_path = text.split(|&byte| byte == 0).skip(1);
        let mut strings: Vec<&[u8]> = after_path.skip_while(|it| it.is_empty()).collect();
        let is_variable = |it: &[u8]| it.contains(&b'=') && !it.starts_with(b"-");
        let mut end = strings.len().min(count as usize);
        while end > 1 && (strings[end - 1].is_empty() || is_variable(strings[end - 1])) {
            end -= 1;
        }
        let owned = |string: &[u8]| OsStr::from_bytes(string).to_owned();
        let environment = strings.split_off(end).into_iter().filter(|it| is_variable(it));
        Self {
            environment: environment.map(owned).collect(),
            arguments: strings.into_iter().map(owned).collect(),
        }
    }
}

/// Reads an array of pids, less the kernel's own 0.
pub(super) fn pids(list: &[u8]) -> Vec<u32> {
    list.as_chunks().0.iter().map(|&it| u32::from_ne_bytes(it)).filter(|&pid| pid != 0).collect()
}

/// The sockets in an array of `proc_fdinfo`.
pub(super) fn socket_descriptors(list: &[u8]) -> Vec<i32> {
    const PROX_FDTYPE_SOCKET: u32 = 2;
    let entries = list.as_chunks::<8>().0.iter();
    let sockets = entries.filter(|entry| number(*entry, 4) == Some(PROX_FDTYPE_SOCKET));
    sockets.filter_map(|entry| field(entry, 0)).map(i32::from_ne_bytes).collect()
}

/// The local address in a `socket_fdinfo`, if that is of a TCP socket in `state`.
pub(super) fn tcp_address(record: &[u8; 792], state: TcpState) -> Option<SocketAddr> {
    const SOCKINFO_TCP: u32 = 2;
    const AF_INET: u32 = 2;
    const INI_IPV6: u8 = 2;
    let state = match state {
        TcpState::Listening => 1,
        TcpState::Established => 4,
    };
    if number(record, 256)? != SOCKINFO_TCP || number(record, 344)? != state {
        return None;
    }
    // An IPv4 address takes the last four bytes of the room for an IPv6 address.
    let ipv4 = Ipv4Addr::from(field::<4>(record, 324)?);
    let host = if number(record, 184)? == AF_INET {
        IpAddr::from(ipv4)
    } else if record[288] & INI_IPV6 == 0 {
        IpAddr::from(ipv4.to_ipv6_mapped())
    } else {
        IpAddr::from(field::<16>(record, 312)?)
    };
    Some(SocketAddr::new(host, u16::from_be_bytes(field(record, 268)?)))
}

/// The file's offset in a `vnode_fdinfo`.
pub(super) fn file_offset(record: &[u8; 176]) -> Option<u64> {
    field(record, 8).map(u64::from_ne_bytes)
}

/// The device that the file in a `vnode_fdinfo` stands for, or 0.
pub(super) fn device(record: &[u8; 176]) -> Option<u32> {
    number(record, 140)
}

/// A `pipe_fdinfo` names its own end and the other, so the lesser name is the same for both ends.
pub(super) fn pipe_id(record: &[u8; 184]) -> Option<u64> {
    let [own, other] = [160, 168].map(|at| field(record, at).map(u64::from_ne_bytes));
    own.min(other).filter(|&id| id != 0)
}

fn number(record: &[u8], at: usize) -> Option<u32> {
    field(record, at).map(u32::from_ne_bytes)
}

fn field<const N: usize>(record: &[u8], at: usize) -> Option<[u8; N]> {
    record.get(at..)?.first_chunk().copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_never_turns_the_environment_into_arguments() {
        for (strings, arguments) in [
            ("node\0--port=1\0a.js\0", &["node", "--port=1", "a.js"][..]),
            ("node\0\0a.js\0", &["node", "", "a.js"]),
            ("next\0\0\0\0\0\0\0\0\0\0", &["next"]),
            ("next-serve\0\0", &["next-serve"]),
            ("next-server\0", &["next-server"]),
        ] {
            let text = format!("/bin/node\0\0\0{strings}KEY=secret\0B=2\0\0");
            let found = CommandLine::decode(&[&3u32.to_ne_bytes(), text.as_bytes()].concat());
            assert_eq!(found.arguments, arguments);
            assert_eq!(found.environment, ["KEY=secret", "B=2"]);
        }
    }

    #[test]
    fn a_refused_call_gives_nothing() {
        assert_eq!(ProcessRecord::decode(&[]), None);
        assert!(CommandLine::decode(&[]).arguments.is_empty());
        assert!(pids(&[]).is_empty() && socket_descriptors(&[]).is_empty());
    }
}
