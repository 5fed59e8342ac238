//! The person's own browser.

use std::{
    env,
    ffi::{OsStr, OsString},
    io,
    process::{Command, Stdio},
};

use super::raw::{Terminal, isolate};

/// The program that opens a URL or a file. `BROWSER` names it, and `none` there asks for none.
pub fn browser_program() -> Option<OsString> {
    let usual = if env::consts::OS == "macos" { "open" } else { "xdg-open" };
    let program = env::var_os("BROWSER").filter(|it| !it.is_empty()).unwrap_or(usual.into());
    (program != "none").then_some(program)
}

/// Does not wait for the program.
pub fn open_with(program: &OsStr, address: impl AsRef<OsStr>) -> io::Result<()> {
    let mut browser = Command::new(program);
    browser.arg(address).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // In a session of its own, so that Ctrl-C in this terminal does not close the person's browser.
    isolate(&mut browser, Terminal::None);
    tokio::process::Command::from(browser).spawn().map(drop)
}
