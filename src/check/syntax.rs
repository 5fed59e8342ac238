//! The syntax of plain JavaScript, which Vite passes on unparsed, so that only a browser would
//! refuse it. The task's own Node is asked instead.

use std::{path::Path, process::Stdio, time::Duration};

use tokio::{io::AsyncWriteExt, process::Command, time::timeout};

use crate::diagnose::Problem;

const PATIENCE: Duration = Duration::from_secs(10);

/// The first fault in `code`, the script `file` as it was served. None of it is run.
pub async fn fault_in(node: &Path, file: &str, code: &str) -> Option<Problem> {
    let fault = parse_as("module", node, code).await?;
    // A classic script may do what a module may not.
    parse_as("commonjs", node, code).await?;
    Some(Problem { file: Some(file.into()), ..fault })
}

async fn parse_as(kind: &str, node: &Path, code: &str) -> Option<Problem> {
    let mut command = Command::new(node);
    command.args(["--input-type", kind, "--check"]).env_clear().kill_on_drop(true);
    let mut parser =
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().ok()?;
    let parsed = async {
        parser.stdin.take()?.write_all(code.as_bytes()).await.ok()?;
        parser.wait_with_output().await.ok()
    };
    let report = timeout(PATIENCE, parsed).await.ok()??.stderr;
    let report = String::from_utf8_lossy(&report);
    let message = report.lines().rfind(|line| line.starts_with("SyntaxError"))?;
    let line = report.lines().find_map(|line| line.strip_prefix("[stdin]:")?.parse().ok());
    Some(Problem { line, ..Problem::plain(message) })
}
