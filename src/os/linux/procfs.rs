//! Reads processes from /proc. A process that ends during a read gives an empty result.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    io::Read,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::Path,
    sync::LazyLock,
    time::Duration,
};

use rustix::{
    param::clock_ticks_per_second,
    time::{ClockId, clock_gettime},
};

use crate::os::{
    identity::{Process, Status},
    platform::{CpuTime, StreamTarget},
    raw,
};

pub(in crate::os) const OWN_DESCRIPTORS: &str = "/proc/self/fd";

/// The boot and the pid namespace within which pids and start times mean something.
fn pid_scope() -> (&'static str, u64) {
    static SCOPE: LazyLock<(String, u64)> = LazyLock::new(|| {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let namespace = fs::metadata("/proc/self/ns/pid").map_or(0, |link| link.ino());
        (boot.trim().to_owned(), namespace)
    });
    (&SCOPE.0, SCOPE.1)
}

pub(in crate::os) fn status(pid: u32) -> Option<Status> {
    Stat::of(pid).map(|stat| stat.status)
}

pub(in crate::os) fn is_traced(pid: u32) -> bool {
    let status = read(&format!("/proc/{pid}/status"));
    let status = String::from_utf8_lossy(&status);
    status.lines().filter_map(|line| line.strip_prefix("TracerPid:")).any(|it| it.trim() != "0")
}

/// The time that has passed since a process's `started`.
pub(in crate::os) fn time_since(started: u64) -> Duration {
    let now = Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default();
    let millis = started.saturating_mul(1000) / clock_ticks_per_second();
    now.saturating_sub(Duration::from_millis(millis))
}

/// The bytes that a process has in memory or in swap, with all that it shares.
pub(in crate::os) fn most_memory(pid: u32) -> u64 {
    memory_fields(pid, "status", ["VmRSS:", "VmSwap:"]).unwrap_or(0)
}

/// The same, with each shared page divided among its users. Another user's process does not tell
/// that, and counts with the memory that is not mapped from a file.
pub(in crate::os) fn share_of_memory(pid: u32) -> u64 {
    let proportional = memory_fields(pid, "smaps_rollup", ["Pss:", "SwapPss:"]);
    proportional.or_else(|| memory_fields(pid, "status", ["RssAnon:", "VmSwap:"])).unwrap_or(0)
}

/// The sum of two lines such as `Pss:  120 kB`, in bytes.
fn memory_fields(pid: u32, file: &str, names: [&str; 2]) -> Option<u64> {
    let bytes = read(&format!("/proc/{pid}/{file}"));
    let text = String::from_utf8_lossy(&bytes);
    let field = |name| {
        let value = text.lines().find_map(|line| line.strip_prefix(name))?;
        value.trim().strip_suffix(" kB")?.parse::<u64>().ok()
    };
    Some(names.into_iter().filter_map(field).reduce(|a, b| a + b)? * 1024)
}

/// `None` unless the pid still means this process.
pub(super) fn stat_of(process: &Process) -> Option<Stat> {
    let stat = Stat::of(process.pid)?;
    (stat.status.process() == *process).then_some(stat)
}

pub(super) fn is_alive(process: &Process) -> bool {
    stat_of(process).is_some_and(|stat| !stat.status.is_zombie)
}

/// The `stat` file of a process or a thread.
pub(super) struct Stat {
    status: Status,
    state: char,
    /// A bit for each signal up to 31 that has a handler.
    caught_signals: u64,
    own_time: Duration,
    reaped_time: Duration,
}

impl Stat {
    pub fn of(pid: u32) -> Option<Self> {
        Self::read(&format!("/proc/{pid}/stat"))
    }

    pub fn cpu_time(&self) -> CpuTime {
        let pid = self.status.pid;
        CpuTime { pid, own: raw::cpu_clock(pid).unwrap_or(self.own_time), reaped: self.reaped_time }
    }

    /// `states` are letters as `ps` shows them.
    pub fn has_thread_in(&self, states: &[char]) -> bool {
        let pid = self.status.pid;
        let is_in_one = |thread| {
            let stat = Self::read(&format!("/proc/{pid}/task/{thread}/stat"));
            stat.is_some_and(|it| states.contains(&it.state))
        };
        states.contains(&self.state) || (self.status.has_threads && threads(pid).any(is_in_one))
    }

    pub fn catches(&self, signal: i32) -> bool {
        (1..32).contains(&signal) && self.caught_signals & (1 << (signal - 1)) != 0
    }

    fn read(path: &str) -> Option<Self> {
        Self::parse(&String::from_utf8_lossy(&read(path)))
    }

    fn parse(text: &str) -> Option<Self> {
        // The name may hold anything, parentheses and spaces included.
        let (pid, rest) = text.split_once(" (")?;
        let (name, rest) = rest.rsplit_once(") ")?;
        let fields: Vec<&str> = rest.split(' ').take(32).collect();
        // Numbered as in proc_pid_stat(5).
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        let time = |user, system| {
            let ticks = field(user)?.checked_add(field(system)?)?;
            Some(Duration::from_millis(ticks.checked_mul(1000)? / clock_ticks_per_second()))
        };
        let (state, threads) = (*fields.first()?, field(20)?);
        let status = Status {
            pid: pid.parse().ok()?,
            scope: pid_scope(),
            name: name.to_owned(),
            parent: field(4)?.try_into().ok()?,
            session: field(6)?.try_into().ok()?,
            started: field(22)?,
            // The state is the first thread's, which others may outlive.
            is_zombie: matches!(state, "Z" | "X") && threads <= 1,
            has_threads: threads > 1,
        };
        Some(Self {
            status,
            state: state.chars().next()?,
            caught_signals: field(34).unwrap_or_default(),
            own_time: time(14, 15)?,
            reaped_time: time(16, 17)?,
        })
    }
}

pub(super) fn pids() -> Vec<u32> {
    numbered_entries("/proc".to_owned()).collect()
}

/// `None` if the kernel was built without these lists.
pub(super) fn children(&Status { pid, has_threads, .. }: &Status) -> Option<Vec<u32>> {
    static ARE_LISTED: LazyLock<bool> =
        LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
    let of_thread = |thread| -> Vec<u32> {
        let list = read(&format!("/proc/{pid}/task/{thread}/children"));
        String::from_utf8_lossy(&list).split(' ').filter_map(|child| child.parse().ok()).collect()
    };
    ARE_LISTED.then(|| {
        if has_threads { threads(pid).flat_map(of_thread).collect() } else { of_thread(pid) }
    })
}

/// A file of strings that each end in a NUL.
pub(super) fn strings(pid: u32, file: &str) -> Vec<OsString> {
    read(&format!("/proc/{pid}/{file}"))
        .split_inclusive(|&byte| byte == 0)
        .map(|string| OsStr::from_bytes(string.strip_suffix(b"\0").unwrap_or(string)).to_owned())
        .collect()
}

pub(super) fn stream(pid: u32, number: u8) -> StreamTarget {
    let target = fs::read_link(format!("/proc/{pid}/fd/{number}")).unwrap_or_default();
    let pipe = || target.to_str()?.strip_prefix("pipe:[")?.strip_suffix(']')?.parse().ok();
    if target == Path::new("/dev/null") {
        StreamTarget::Null
    } else {
        pipe().map_or(StreamTarget::Other, StreamTarget::Pipe)
    }
}

pub(super) fn socket_inodes(pid: u32) -> impl Iterator<Item = u64> {
    numbered_entries(format!("/proc/{pid}/fd")).filter_map(move |descriptor| {
        let target = fs::read_link(format!("/proc/{pid}/fd/{descriptor}")).ok()?;
        target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
    })
}

fn threads(pid: u32) -> impl Iterator<Item = u32> {
    numbered_entries(format!("/proc/{pid}/task"))
}

fn numbered_entries(dir: String) -> impl Iterator<Item = u32> {
    let entries = fs::read_dir(dir).into_iter().flatten().map_while(Result::ok);
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// These files report a size of 0, so `fs::read` would make many tiny reads.
fn read(path: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(1024);
    match File::open(path).and_then(|file| file.take(u64::MAX).read_to_end(&mut bytes)) {
        Ok(_) => bytes,
        Err(_) => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A process chooses its own name.
    #[test]
    fn fuzz_process_name() {
        crate::fuzz::fuzz_text(&["a) Z 9 9 9 (b", "\n) "], |name| {
            let fields = "S 2 3 4 0 -1 0 0 0 0 0 1 1 1 1 20 0 1 0 777 0";
            let status = Stat::parse(&format!("1 ({name}) {fields}")).unwrap().status;
            assert_eq!((&*status.name, status.parent, status.started), (name, 2, 777));
            assert!(!status.is_zombie);
        });
    }
}
