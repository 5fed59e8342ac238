//! What an event says that its agent did to files.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    payload::{HookEvent, Payload},
    shell,
};
use crate::supervisor::Action;

/// Any other tool may change files, since a server or a later client can add one that does.
#[rustfmt::skip]
const READING_TOOLS: [&str; 23] = [
    "Read", "Glob", "Grep", "WebFetch", "WebSearch", "TodoWrite", "ToolSearch", "update_plan",
    "view_image", "read_file", "read_many_files", "list_directory", "glob", "grep_search",
    "google_web_search", "web_fetch", "write_todos", "task_list", "task_status", "task_logs",
    "AskUserQuestion", "ExitPlanMode", "ask_user",
];
const EDITING_TOOLS: [&str; 6] =
    ["Write", "Edit", "MultiEdit", "NotebookEdit", "write_file", "replace"];
/// The lines of Codex's patches that name a file.
const PATCH_HEADERS: [&str; 4] =
    ["*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "];
const MAX_PATHS: usize = 100;

pub fn of(payload: &Payload, cwd: &Path) -> Action {
    match payload.event() {
        HookEvent::Start | HookEvent::Prompt => Action::BeganTurn,
        HookEvent::AfterTool => of_tool(payload, cwd),
        HookEvent::Stop => Action::Stopping,
        HookEvent::BeforeTool | HookEvent::Other => Action::ChangedNothing,
    }
}

fn of_tool(payload: &Payload, cwd: &Path) -> Action {
    let name = payload.bare_tool_name();
    let is_edit = EDITING_TOOLS.contains(&name);
    if READING_TOOLS.contains(&name) || (is_edit && payload.has_failed()) {
        return Action::ChangedNothing;
    }
    let texts = |keys: [&'static str; 2]| keys.into_iter().filter_map(|key| payload.argument(key));
    let patched = texts(["command", "input"]).flat_map(str::lines);
    let patched =
        patched.filter_map(|line| PATCH_HEADERS.iter().find_map(|it| line.strip_prefix(it)));
    let paths = texts(["file_path", "notebook_path"]).chain(patched).take(MAX_PATHS);
    let paths: Vec<PathBuf> = paths.map(|path| cwd.join(path)).collect();
    if is_edit && !paths.is_empty() {
        return Action::Edited(paths);
    }
    let has_checked =
        name == "task_check" || payload.shell_command().is_some_and(|it| runs_check(&it));
    Action::Ran { paths, duration: payload.duration_ms.map(Duration::from_millis), has_checked }
}

fn runs_check(command: &str) -> bool {
    let mut commands = shell::statements(command).into_iter().flat_map(|it| it.commands);
    commands.any(|words| words[0] == "taskward" && words.iter().any(|word| word == "check"))
}
