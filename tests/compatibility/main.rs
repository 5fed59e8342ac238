//! The current binary against each released one. README.md says what is promised.
//!
//! These tests have a harness of their own, since Rust's cannot decide at run time to report a
//! test as ignored.
#![allow(clippy::unwrap_used)]

#[allow(dead_code, reason = "the integration tests use the rest")]
#[path = "../it/access/served.rs"]
mod served;
#[allow(dead_code, reason = "the integration tests use the rest")]
#[path = "../it/support/mod.rs"]
mod support;

mod hosts;
mod keepers;
mod state;
mod steps;

use std::{
    path::{Path, PathBuf},
    process::{Command, ExitCode, Stdio},
    sync::{Arc, OnceLock},
};

use libtest_mimic::{Arguments, Completion, Trial};

/// The exit status with which `build` says that the commit is not in the history.
const NOT_IN_HISTORY: i32 = 77;

/// A test of two binaries, in the order in which it meets them: the one that starts the tasks and
/// the one that takes over, or the one on this machine and the one on the host.
type Test = fn(&Path, &Path);

macro_rules! tests {
    ($($test:path),* $(,)?) => { &[$((stringify!($test), $test)),*] };
}

const RELEASED_FIRST: &[(&str, Test)] = tests![
    keepers::a_service_is_found_checked_restarted_and_stopped,
    keepers::a_job_is_read_followed_fed_and_awaited,
    keepers::a_terminal_takes_input_and_signals,
    keepers::a_declared_stack_is_left_alone_and_keeps_its_restart_policy,
    keepers::an_mcp_task_is_answered,
    state::ended_tasks_keep_their_ends_and_logs,
    state::an_unobserved_end_is_still_news,
    state::tokens_keep_their_scopes,
    state::settings_still_bind,
    hosts::remote_tasks_outlast_an_upgrade_of_this_machine,
    hosts::a_queued_job_is_starting_to_the_released_version,
    hosts::an_mcp_task_for_a_remote_job_outlasts_an_upgrade,
];

const BOTH_ORDERS: &[(&str, Test)] = tests![
    keepers::tasks_are_read_and_stopped,
    hosts::a_service_is_reached_through_its_forwarded_url,
    hosts::a_job_is_run_read_followed_and_awaited,
    hosts::a_declared_entry_runs_with_its_dependency,
    hosts::the_end_of_a_job_is_a_notice,
];

#[derive(Clone, Copy)]
enum Order {
    ReleasedFirst,
    CurrentFirst,
}

struct Release {
    commit: &'static str,
    build: OnceLock<Build>,
}

enum Build {
    Binary(PathBuf),
    NotInHistory,
    Failed,
}

fn main() -> ExitCode {
    let lines = include_str!("releases").lines().filter(|line| !line.starts_with('#'));
    let mut trials = Vec::new();
    for commit in lines.filter_map(|line| line.split_whitespace().next()) {
        let release = Arc::new(Release { commit, build: OnceLock::new() });
        for &(name, test) in RELEASED_FIRST.iter().chain(BOTH_ORDERS) {
            trials.push(trial(release.clone(), name, test, Order::ReleasedFirst));
        }
        for &(name, test) in BOTH_ORDERS {
            trials.push(trial(release.clone(), name, test, Order::CurrentFirst));
        }
    }
    assert!(!trials.is_empty(), "tests/compatibility/releases names no commit");
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn trial(release: Arc<Release>, name: &str, test: Test, order: Order) -> Trial {
    let commit = &release.commit[..7];
    let name = match order {
        Order::ReleasedFirst => format!("{commit}_then_current::{name}"),
        Order::CurrentFirst => format!("current_then_{commit}::{name}"),
    };
    Trial::ignorable_test(name, move || {
        let released = match release.build.get_or_init(|| build(release.commit)) {
            Build::Binary(path) => path,
            Build::NotInHistory => {
                return Ok(Completion::ignored_with("the commit is not in the git history"));
            }
            Build::Failed => return Err("tests/compatibility/build failed; see above".into()),
        };
        let current = Path::new(env!("CARGO_BIN_EXE_taskward"));
        match order {
            Order::ReleasedFirst => test(released, current),
            Order::CurrentFirst => test(current, released),
        }
        Ok(Completion::Completed)
    })
}

fn build(commit: &str) -> Build {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/compatibility/build");
    let output = Command::new(script).arg(commit).stderr(Stdio::inherit()).output().unwrap();
    match output.status.code() {
        Some(0) => Build::Binary(str::from_utf8(&output.stdout).unwrap().trim_end().into()),
        Some(NOT_IN_HISTORY) => Build::NotInHistory,
        _ => Build::Failed,
    }
}
