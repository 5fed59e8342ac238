//! Starts one browser process, and ends it.

use std::{
    io,
    path::{Path, PathBuf},
    process::{Child, Stdio},
    time::Duration,
};

use serde_json::json;
use tempfile::TempDir;
use tokio::{io::AsyncReadExt, process::ChildStderr, task::spawn_local, time::timeout};

use super::cdp::Session;
use crate::{error::excerpt, os};

const START_TIME: Duration = Duration::from_secs(30);

const FLAGS: &[&str] = &[
    "--headless",
    "--remote-debugging-pipe",
    "--no-startup-window",
    "--window-size=1280,800",
    "--disable-gpu",
    // Pages that use WebGL would throw without it.
    "--enable-unsafe-swiftshader",
    // A container's /dev/shm is too small.
    "--disable-dev-shm-usage",
    "--mute-audio",
    "--block-new-web-contents",
    "--deny-permission-prompts",
    // The browser itself must not use the network, the keychain or the user's attention.
    "--disable-background-networking",
    "--disable-breakpad",
    "--disable-component-extensions-with-background-pages",
    "--disable-component-update",
    "--disable-default-apps",
    "--disable-extensions",
    "--disable-quic",
    "--disable-sync",
    "--no-default-browser-check",
    "--no-first-run",
    "--password-store=basic",
    "--use-mock-keychain",
    // Every tab runs at full speed, and a page that was left keeps no connection.
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
    "--disable-back-forward-cache",
    "--disable-features=BackForwardCache,HttpsUpgrades,MediaRouter,OptimizationHints,Translate",
];

/// Dropping it ends the browser and removes its profile.
pub struct Browser {
    pub program: PathBuf,
    pub connection: Session,
    process: Child,
    _profile: TempDir,
}

impl Browser {
    pub async fn launch(program: &Path, profiles: &Path) -> io::Result<Self> {
        // The system may have cleaned its temporary folder since the helper began.
        if !os::files::is_private_dir(profiles) {
            os::files::create_private_dir(profiles)?;
        }
        let profile = os::files::private_temp_dir(profiles, "profile-")?;
        let (ours, theirs) = os::socket_pair()?;
        let mut process = os::command_with_debugging_pipe(program, theirs)
            .args(FLAGS)
            // Chromium refuses to run as root with its sandbox.
            .args(os::is_root().then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            // Crash reports go here, whatever the profile is.
            .env("XDG_CONFIG_HOME", profile.path())
            .stderr(Stdio::piped())
            .spawn()?;
        let stderr = process.stderr.take().map(ChildStderr::from_std);
        let connection = Session::over(ours);
        let browser = Self { program: program.into(), connection, process, _profile: profile };
        let complaint = spawn_local(complaint(stderr.transpose()?));

        match timeout(START_TIME, browser.connection.call("Browser.getVersion", json!({}))).await {
            Ok(Ok(_)) => Ok(browser),
            Ok(Err(_)) => {
                drop(browser);
                let said = timeout(Duration::from_secs(1), complaint).await;
                let said = said.ok().and_then(Result::ok).flatten();
                Err(io::Error::other(said.unwrap_or_else(|| "it ended at once".into())))
            }
            Err(_) => Err(io::Error::other("it did not answer within 30 s")),
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // The leader is not yet reaped, so the group's number is still its own.
        let _ = os::signal_group(self.process.id(), os::SIGKILL);
        let _ = self.process.wait();
    }
}

/// Reads the browser's errors to their end, and gives the line that best explains a failed start.
async fn complaint(stderr: Option<ChildStderr>) -> Option<String> {
    let (mut stderr, mut start) = (stderr?, Vec::new());
    let _ = (&mut stderr).take(16 << 10).read_to_end(&mut start).await;
    let _ = tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await;
    let start = String::from_utf8_lossy(&start);
    let mut lines = start.lines().filter(|line| !line.trim().is_empty());
    let line = lines.clone().find(|line| line.contains("FATAL")).or(lines.next_back())?;
    let message = line.split_once("] ").map_or(line, |(_, message)| message);
    Some(excerpt(message.trim(), 160).to_string())
}
