//! A throwaway machine for each test, and small tools for looking at it.

mod mcp;
mod world;

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    process::Command,
    sync::atomic::{AtomicU16, Ordering},
    thread,
    time::{Duration, Instant},
};

pub use mcp::Mcp;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
pub use world::World;

/// Only a broken build ever waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Waits for something that gives no event to wait on.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "timed out waiting until {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// The text at `value`, which must be a string.
#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}"))
}

/// The pid in a result's task.
#[track_caller]
pub fn pid(result: &Value) -> u32 {
    result["task"]["pid"].as_u64().unwrap_or_else(|| panic!("no pid in {result}")) as u32
}

fn ps(field: &str, pid: u32) -> String {
    let output = Command::new("ps").args(["-o", field, "-p", &pid.to_string()]).output().unwrap();
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

/// False for a zombie.
pub fn is_alive(pid: u32) -> bool {
    !matches!(ps("stat=", pid).chars().next(), None | Some('Z'))
}

/// The parent of a task's command is its keeper.
pub fn parent_of(pid: u32) -> u32 {
    ps("ppid=", pid).parse().unwrap()
}

pub fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

/// Sends SIGKILL, and returns when the process is gone.
pub fn kill(pid: u32) {
    signal(pid, Signal::KILL);
    eventually("the killed process is gone", || !is_alive(pid));
}

/// A port that no other test, and neither the system nor `"auto"`, will hand out.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let base = 10_000 + (std::process::id() % 90) as u16 * 100;
    let mut candidates = std::iter::repeat_with(|| base + NEXT.fetch_add(1, Ordering::Relaxed));
    // Trying to listen would lend the socket to any child that another test forks meanwhile.
    candidates.find(|&port| TcpStream::connect(("127.0.0.1", port)).is_err()).unwrap()
}

/// Whether taskward has to do without a subreaper, as on macOS.
pub fn is_portable() -> bool {
    cfg!(not(target_os = "linux")) || std::env::var_os("TASKWARD_PORTABLE").is_some()
}

pub fn has_ipv6() -> bool {
    TcpListener::bind("[::1]:0").is_ok()
}

/// The body of the answer to a GET of a URL that has no path.
#[track_caller]
pub fn fetch(url: &str) -> String {
    let authority = url.strip_prefix("http://").unwrap();
    let mut stream = TcpStream::connect(authority).unwrap();
    write!(stream, "GET / HTTP/1.0\r\nHost: {authority}\r\n\r\n").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer.split_once("\r\n\r\n").unwrap().1.to_owned()
}
